//! The project's files: its root, snapshots of it, and worktrees.

pub mod clock;
mod git;
mod index;
mod item;
mod overlap;
mod presence;
mod project;
mod restamp;
mod restore;
mod snapshot;
mod status;
mod walk;
mod worktree;

pub use git::run as run_git;
pub use git::{Blobs, REPOSITORY_VARIABLES, head_position};
pub use item::{ContentId, Item, MAX_FILE_BYTES, has_real_parent, read_plain_file};
pub use presence::FolderPresence;
pub use project::{GitDirs, Project};
pub use restore::restore;
pub use snapshot::{Copies, PathChange, Snapshot, SnapshotScan};
pub use status::FileStatus;
pub use worktree::Worktree;
