//! Removing a worktree, so that at any moment it is whole or gone.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{BRANCH_FILE, Worktree, branch_note, is_named_by_clyde, note};
use crate::workspace::project::first_line;
use crate::workspace::transfer::remove_tree;
use crate::workspace::{GitDirs, Permit, TrashEntry, git};

/// All that there is of a worktree. It is listed first, since the files say where the rest is.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorktreeRemains {
    root: OsString,
    /// The main repository's git folder.
    common: Option<OsString>,
    /// The folders in which git keeps it and its submodules.
    records: Vec<OsString>,
    branch: Option<String>,
    /// Whether its commits could be looked at. Otherwise a branch with unmerged ones stays.
    was_present: bool,
    /// Nobody has worked in it, so its branch goes whoever named that.
    #[serde(default)]
    is_unused: bool,
    /// What of its files goes to the trash.
    #[serde(default)]
    pub trash: Option<TrashEntry>,
}

impl Worktree {
    pub fn remains(&self, main: &Path) -> WorktreeRemains {
        let common = GitDirs::of(&self.root).or_else(|| GitDirs::of(main)).map(|git| git.common);
        let checkouts = self.checkouts().unwrap_or_default();
        let inside = checkouts.iter().filter_map(|folder| GitDirs::of(folder)).map(|git| git.own);
        let listed = common.iter().flat_map(|it| fs::read_dir(it.join("worktrees"))).flatten();
        let mut records: Vec<_> = inside.chain(listed.flatten().map(|it| it.path())).collect();
        // A `.git` file could name any repository, so git's record must name the folder back.
        records.retain(|own| {
            let named = GitDirs::at(own).recorded_root();
            named.is_some_and(|named| named.starts_with(&self.root))
        });
        let in_record = |own: &PathBuf| note(&GitDirs::at(own), BRANCH_FILE);
        let noted =
            || Some(first_line(&branch_note(common.as_ref()?, &self.root))?.to_str()?.into());
        WorktreeRemains {
            root: self.root.clone().into(),
            branch: records
                .iter()
                .find_map(in_record)
                .or_else(noted)
                .filter(|it: &String| !it.is_empty() && !it.starts_with('-')),
            common: common.map(Into::into),
            records: records.into_iter().map(Into::into).collect(),
            was_present: self.root.exists(),
            is_unused: false,
            trash: None,
        }
    }
}

impl WorktreeRemains {
    pub fn root(&self) -> &Path {
        self.root.as_ref()
    }

    /// Makes the removal keep a branch that has unmerged commits.
    pub fn sparing_commits(self) -> Self {
        Self { was_present: false, ..self }
    }

    /// Makes the removal take the branch too, for a worktree whose creation has failed.
    pub fn unused(self) -> Self {
        Self { is_unused: true, ..self }
    }

    pub(super) fn branch(&self) -> Option<String> {
        self.branch.clone()
    }

    /// Its branch, if that is still there.
    pub fn branch_left(&self) -> Option<&str> {
        let (common, branch) = self.common.as_ref().zip(self.branch.as_ref())?;
        let show = ["--git-dir=.", "show-ref", "-q", "--verify", &format!("refs/heads/{branch}")];
        git::run(common.as_ref(), &show).ok().map(|_| branch.as_str())
    }

    fn withdrawn(&self) -> PathBuf {
        self.root().with_added_extension("deleted")
    }

    /// Takes the files from their place in one step, so that nothing can read half of them.
    pub fn withdraw(&self, _: &Permit) -> Result<()> {
        if !self.root().exists() {
            return Ok(());
        }
        fs::rename(self.root(), self.withdrawn())
            .with_context(|| format!("cannot remove {}", self.root().display()))
    }

    pub(super) fn remove_records(&self) -> Result<()> {
        Ok(self.records.iter().try_for_each(|record| remove_tree(record.as_ref()))?)
    }

    /// Removes git's records, the branch and the withdrawn files. It can be repeated.
    pub fn clear_away(&self) -> Result<()> {
        self.remove_records()?;
        if let Some(common) = self.common.as_ref().map(Path::new) {
            if let Some(branch) = &self.branch {
                // Git refuses if the branch has been checked out elsewhere, and then it should stay.
                let deletion = if self.was_present && (self.is_unused || is_named_by_clyde(branch))
                {
                    "-D"
                } else {
                    "-d"
                };
                let _ = git::run(common, &["--git-dir=.", "branch", deletion, branch]);
            }
            let _ = fs::remove_file(branch_note(common, self.root()));
        }
        let files = self.withdrawn();
        match &self.trash {
            Some(trash) => trash.fill_from(&files).with_context(|| {
                format!(
                    "cannot move {} to the trash, so its ignored files stay there",
                    files.display()
                )
            }),
            None => remove_tree(&files).with_context(|| {
                format!("cannot remove all of {}, which nothing needs any more", files.display())
            }),
        }
    }
}
