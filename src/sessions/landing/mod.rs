//! Bringing a worktree's work up to date with its target, and onto it.
//!
//! All of it runs inside the session, as `/sync` or `/land`, since a commit message, a conflict and
//! a failure are each a turn. `workspace/landing/` does what concerns git alone.

mod checking;
mod committing;
mod delivery;
mod inherited;
mod options;
mod ownership;
mod plan;
mod preview;
mod prompts;
mod pull_request;
mod rebasing;
mod report;
mod run;
mod turn_changes;
mod undo;
mod verification;

pub(super) use delivery::carry_out;
pub use options::LandOptions;
pub use plan::LandingPlan;
pub use preview::LandingPreview;
pub use report::summary;
pub use undo::LandingUndo;
pub use verification::LandingCheck;
