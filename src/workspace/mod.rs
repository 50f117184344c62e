//! The project's files: its root, snapshots of it, its repository, and worktrees.

mod blame;
pub mod clock;
mod events;
pub mod generated;
mod git;
mod gitignore;
mod guard;
mod index;
mod item;
pub mod landing;
mod output;
mod overlap;
mod pattern;
mod presence;
mod priority;
mod project;
mod refs;
mod repository_copy;
mod restore;
mod scan;
mod snapshot;
mod staging;
mod status;
mod tracked;
pub mod transfer;
mod trash;
mod walk;
mod worktree;

pub use blame::{BlamedCommit, blame};
pub use events::{FileEvent, FileEvents};
pub use git::{
    Blobs, REPOSITORY_VARIABLES, committed_content, committed_content_with, git_in,
    is_large_and_committed, run_inert as run_git,
};
pub use gitignore::IgnoreCheck;
pub use guard::{LossConsent, Losses, Permit, permit};
pub use item::{ContentId, Item, MAX_FILE_BYTES, has_real_parent, read_plain_file};
pub use output::{files_added_by_hand, unbuilt_files};
pub use overlap::beside;
pub use presence::{FolderPresence, is_open_for_writing};
pub use priority::Priority;
pub use project::{GitDirs, Project, folder_identity};
pub use refs::{GitRef, abandoned_refs, head_position, list_refs, missing_refs};
pub use repository_copy::{RepositoryCopy, RepositoryState};
pub use restore::{
    ContentKeeper, NewContent, add_missing_folders, draft_of, restore, take_obstructed,
};
pub use scan::SnapshotScan;
pub use snapshot::{Copies, PathChange, Snapshot};
pub use staging::{EarlierIndex, IndexChanges, IndexReversal};
pub use status::{FileKind, FileStatus};
pub use tracked::{TrackedFiles, is_quick_to_compare, may_have_staged_changes, short_status};
pub use trash::TrashEntry;
pub use walk::files_not_ignored;
pub use worktree::{
    PORTS_IN_BLOCK, Worktree, WorktreeChoices, WorktreeMove, WorktreePlan, WorktreeRemains,
    lock_worktrees, session_branches,
};
