//! Sessions as branches of the files as well as the conversation.

mod creation;
pub mod diff;
mod folder;
pub mod hunks;
mod ignored;
mod landing_recovery;
pub mod listing;
pub mod merge;
pub mod operations;
mod patch;
mod put_away;
mod renames;
pub mod rewind;
mod undo;
mod unmerged;
mod work;
mod worktrees;

pub use creation::{NewWorktree, WorktreeRequest, create_worktree, set_up};
pub use folder::{folder_of, history_at, history_of, parent_of};
pub(super) use landing_recovery::{PUT_BACK, recover_landing};
pub(super) use undo::UNDO_MARK;
pub use unmerged::UnmergedWork;
pub use worktrees::{discard_worktree, follow_worktrees, forget, own_worktree, reopen, scrub};

use crate::store::checkpoints::three_way;
