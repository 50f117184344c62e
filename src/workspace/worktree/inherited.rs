//! The uncommitted files that a worktree was given when it was made.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{SETUP_FILE, START_FILE, Worktree, note};
use crate::workspace::item::as_path;
use crate::workspace::{Copies, GitDirs, Item, PathChange, Snapshot, git};

impl Worktree {
    /// The changes from the commit that it came from to `start`, its first files, at the paths that
    /// are still not as in that commit. They come with the content that only a conversion has.
    pub fn inherited(&self, start: &Snapshot) -> Result<(Vec<PathChange>, Copies)> {
        if GitDirs::of(&self.root).is_none() {
            return Ok(Default::default());
        }
        let (changed, untracked) = self.differences()?;
        let (mut committed, converted) = self.files_in("".as_ref(), &changed, start)?;
        for path in git::records(&untracked) {
            committed.entry(as_path(path).to_owned()).or_insert(Item::Absent);
        }
        for path in self.setup_paths() {
            committed.remove(&path);
        }
        let change = |(path, before): (PathBuf, Item)| {
            let after = start.item(&path);
            (after.has_bytes() && after.identity() != before.identity() && !start.is_ignored(&path))
                .then_some(PathChange { path, before, after })
        };
        Ok((committed.into_iter().filter_map(change).collect(), converted))
    }

    /// The paths that are not as in the commit that it came from.
    pub fn changed_paths(&self) -> Result<HashSet<PathBuf>> {
        let (changed, untracked) = self.differences()?;
        let paths = git::records(&changed).skip(1).step_by(2).chain(git::records(&untracked));
        Ok(paths.map(|path| as_path(path).to_owned()).collect())
    }

    /// How many files `git status` lists.
    pub fn uncommitted_count(&self) -> Result<usize> {
        let status = ["status", "--porcelain", "-z", "-uall", "--no-renames"];
        Ok(git::records(&git::run(&self.root, &status)?).count())
    }

    /// Notes as the set-up's own the changed paths that were not among `earlier`.
    pub fn note_setup(&self, earlier: &HashSet<PathBuf>) -> Result<()> {
        let file = GitDirs::of(&self.root).context("its repository is gone")?.own.join(SETUP_FILE);
        let mut noted = fs::read(&file).unwrap_or_default();
        for path in self.changed_paths()?.difference(earlier) {
            noted.extend(path.as_os_str().as_bytes().iter().chain(&[0]));
        }
        Ok(fs::write(file, noted)?)
    }

    /// A raw diff from its files to the commit that it came from, and its untracked files.
    fn differences(&self) -> Result<(Vec<u8>, Vec<u8>)> {
        let start = GitDirs::of(&self.root).and_then(|git| note(&git, START_FILE));
        let Some(start) = start.and_then(|start| git::commit(&self.root, &start)) else {
            return Ok(Default::default());
        };
        let diff = ["diff-index", "-R", "-z", "--no-renames", "--ignore-submodules", &start, "--"];
        let others = ["ls-files", "-z", "--others", "--exclude-standard"];
        Ok((git::run(&self.root, &diff)?, git::run(&self.root, &others)?))
    }
}
