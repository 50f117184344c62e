//! How a session has resolved conflicts, so that a landing that then fails need not ask again.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::checkout::Checkout;
use super::intent::{is_id, open_to_append};
use super::status::CheckoutStatus;
use crate::workspace::read_plain_file;

/// In the worktree's git folder: a line for each, with its key and the trees before and after.
const FILE: &str = "clyde-resolved";

/// The conflicts at which a rebase has stopped.
pub struct RebaseStop<'a> {
    git: &'a Checkout,
    paths: BTreeSet<PathBuf>,
    /// A digest of every side of the conflicts.
    key: String,
    /// The tree of the files, markers and all.
    files: String,
}

impl<'a> RebaseStop<'a> {
    pub fn of(git: &'a Checkout, status: &CheckoutStatus) -> Result<Self> {
        Ok(Self {
            git,
            paths: status.unmerged.iter().map(|(path, _)| path.clone()).collect(),
            key: blake3::hash(&git.read(&["ls-files", "--unmerged", "-z"])?).to_string(),
            files: git.tree_with("HEAD", status.uncommitted())?,
        })
    }

    /// Applies the earlier resolution of these conflicts, if the files that it changed are as they
    /// were then. Returns whether it did.
    pub fn repeat(&self) -> Result<bool> {
        let noted = read_plain_file(&self.git.git_dirs()?.own.join(FILE), u64::MAX >> 1);
        let noted = String::from_utf8(noted.unwrap_or_default()).unwrap_or_default();
        let trees = noted.lines().rev().find_map(|line| line.strip_prefix(&self.key));
        let trees = trees.and_then(|trees| trees.trim().split_once(' '));
        let Some((before, after)) = trees.filter(|it| is_id(it.0) && is_id(it.1)) else {
            return Ok(false);
        };
        // Git may have dropped the trees since.
        let changed_to = |tree| {
            let changes = self.git.changes(before, tree).ok()?;
            Some(&BTreeSet::from_iter(changes.into_iter().map(|it| it.path)) - &self.paths)
        };
        let added = self.git.changes(&self.files, after).unwrap_or_default();
        if !self.git.obstacles(&added).is_empty() {
            return Ok(false);
        }
        match changed_to(after).zip(changed_to(&self.files)) {
            Some((edited, moved)) if edited.is_disjoint(&moved) => {
                edited
                    .union(&self.paths)
                    .try_for_each(|path| self.git.take_version(after, path))?;
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    /// Remembers the resolution, which must be staged.
    pub fn remember(&self) -> Result<()> {
        let line = format!("\n{} {} {}", self.key, self.files, self.git.staged_tree()?);
        Ok(open_to_append(&self.git.git_dirs()?.own.join(FILE))?.write_all(line.as_bytes())?)
    }

    /// Forgets the resolutions, once the work has landed or the user may want them made afresh.
    pub fn forget_all(git: &Checkout) {
        let _ = git.git_dirs().map(|git| std::fs::remove_file(git.own.join(FILE)));
    }
}
