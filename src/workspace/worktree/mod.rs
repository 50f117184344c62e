//! The git worktrees that clyde makes for sessions.

mod base;
mod checkout;
mod creation;
mod dependencies;
mod detour;
mod ignored;
mod inherited;
mod losses;
mod moves;
mod naming;
mod plan;
mod ports;
mod removal;
mod restamp;
mod target;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
pub use moves::WorktreeMove;
pub use naming::session_branches;
pub use plan::{WorktreeChoices, WorktreePlan, lock_worktrees};
pub use ports::PORTS_IN_BLOCK;
pub use removal::WorktreeRemains;

use super::item::as_path;
use super::project::first_line;
use super::{ContentId, GitDirs, git, walk};

const BRANCH_PREFIX: &str = "clyde/";
/// These files lie in a worktree's git folder. This one names the branch that was made for it.
const BRANCH_FILE: &str = "clyde-branch";
/// The last commit that was not made in a worktree of clyde's.
const START_FILE: &str = "clyde-start";
/// The commit that the worktree began with.
const BASE_FILE: &str = "clyde-base";
/// The branch that was checked out where the worktree came from.
const SOURCE_FILE: &str = "clyde-source";
/// The paths that `worktrees.setup` changed, each ended by a zero byte.
const SETUP_FILE: &str = "clyde-setup";
/// The worktree's folder, as its sessions know it.
const ROOT_FILE: &str = "clyde-root";
/// The first of the worktree's ports.
const PORT_FILE: &str = "clyde-port";
/// In the repository's git folder: holds a note of each worktree's branch.
const BRANCH_NOTES: &str = "clyde-worktrees";

pub struct Worktree {
    pub root: PathBuf,
}

impl Worktree {
    /// Mends git's links after the main checkout has moved, those of submodules too.
    pub fn repair(&self, main: &Path) {
        if GitDirs::of(&self.root).is_some() || !self.root.is_dir() {
            return;
        }
        let mend = |inside: &Path| {
            let folder = self.root.join(inside);
            let args = ["worktree".as_ref(), "repair".as_ref(), folder.as_os_str()];
            let _ = git::run(&main.join(inside), &args);
        };
        mend("".as_ref());
        for folder in self.checkouts().unwrap_or_default() {
            if GitDirs::of(&folder).is_none() {
                folder.strip_prefix(&self.root).into_iter().for_each(mend);
            }
        }
    }

    /// Whether clyde made it for the checkout at `main`, wherever it lies now. It may be gone.
    pub fn is_made_by_clyde(&self, main: &Path, worktrees: &Path) -> bool {
        crate::files::resolve(&self.root).parent() == Some(worktrees)
            || GitDirs::of(main).is_some_and(|git| branch_note(&git.common, &self.root).exists())
    }

    /// The worktree and the folders in it that have a `.git`, innermost first.
    fn checkouts(&self) -> Result<Vec<PathBuf>> {
        let listing = walk::list(&self.root, &[])?;
        let folders = listing.all().into_iter().rev().filter(|(_, found)| found.has_git);
        let folders = folders.map(|(path, _)| self.root.join(as_path(path)));
        Ok(folders.chain([self.root.clone()]).filter(|it| it.join(".git").exists()).collect())
    }
}

/// A branch that clyde named goes with its worktree. One that the user named stays until it is merged.
fn is_named_by_clyde(branch: &str) -> bool {
    branch.starts_with(BRANCH_PREFIX) || branch.starts_with("clyde-")
}

fn note(git: &GitDirs, file: &str) -> Option<String> {
    first_line(&git.own.join(file))?.to_str().filter(|text| !text.starts_with('-')).map(Into::into)
}

/// The file that names a worktree's branch. It outlasts `git worktree remove`.
fn branch_note(common: &Path, root: &Path) -> PathBuf {
    common.join(BRANCH_NOTES).join(ContentId::of(root.as_os_str().as_bytes()).hex())
}
