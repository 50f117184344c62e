//! Noticing that `git worktree move` has taken a worktree elsewhere.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{BRANCH_FILE, ROOT_FILE, Worktree, branch_note, note};
use crate::files;
use crate::workspace::GitDirs;
use crate::workspace::project::{MAIN_CHECKOUT_FILE, first_line};

pub struct WorktreeMove {
    pub from: PathBuf,
    pub to: PathBuf,
    git: GitDirs,
}

impl WorktreeMove {
    /// Those of a repository's worktrees that are not where their sessions have them.
    pub fn all(repository: &GitDirs, worktrees: &Path) -> Vec<Self> {
        let of_record = |own: PathBuf| {
            // 0.1.0 noted no folder. Git names its record after the first one.
            let from = first_line(&own.join(ROOT_FILE)).or_else(|| {
                let name = own.file_name().filter(|_| own.join(MAIN_CHECKOUT_FILE).exists())?;
                Some(worktrees.join(name))
            });
            let from = from.filter(|from| !from.exists())?;
            let git = GitDirs { own: files::resolve(&own), common: repository.common.clone() };
            // The home folder may have moved with the project, and git then knows neither place.
            let beside = Worktree { root: worktrees.join(from.file_name()?) };
            if git.recorded_root().is_none_or(|root| !root.exists())
                && first_line(&beside.root.join(".git"))?.file_name() == own.file_name()
            {
                beside.repair(repository.common.parent()?);
            }
            let to = git.recorded_root()?;
            (GitDirs::of(&to)?.own == git.own).then_some(Self { from, to, git })
        };
        let records = files::children(&repository.common.join("worktrees"));
        records.into_iter().filter_map(of_record).collect()
    }

    /// Records the new place in git's folder. Call it once the sessions have been updated.
    pub fn finish(&self) -> Result<()> {
        let [old, new] = [&self.from, &self.to].map(|root| branch_note(&self.git.common, root));
        new.parent().map(fs::create_dir_all).transpose()?;
        fs::write(new, note(&self.git, BRANCH_FILE).unwrap_or_default())?;
        let _ = fs::remove_file(old);
        Ok(fs::write(self.git.own.join(ROOT_FILE), self.to.as_os_str().as_bytes())?)
    }
}
