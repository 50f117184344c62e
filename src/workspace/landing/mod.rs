//! What syncing and landing do to a repository, by way of git.

mod branch_move;
mod carrying;
mod check;
mod check_writes;
mod checkout;
mod hooks;
mod intent;
mod log;
mod markers;
mod remote;
mod replaced;
mod resolutions;
mod saved;
mod status;
mod target;
mod trees;
mod unlanded;

pub use branch_move::TargetLock;
pub use check_writes::CheckWrites;
pub use checkout::{Checkout, CommitSummary};
pub use hooks::GitHooks;
pub use log::{LandingLog, LandingOutcome, LandingRecord};
pub use markers::MarkerCheck;
pub use remote::GitRemote;
pub use resolutions::RebaseStop;
pub use saved::HeldWorktree;
pub use status::CheckoutStatus;
pub use target::LandingTarget;
pub use trees::named;
pub use unlanded::UnlandedFile;

/// A commit's id as people read it.
pub fn short(commit: &str) -> &str {
    commit.get(..9).unwrap_or(commit)
}
