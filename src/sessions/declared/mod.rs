//! Running sessions side by side: those that the settings declare, or trials.

mod assignment;
mod budgets;
mod folders;
mod items;
pub mod kubernetes;
mod planning;
mod queue;
mod schedule;
mod selection;
mod trials;
mod work;

pub(super) use assignment::MARK;
pub use assignment::{
    Assignment, AssignmentAction, AssignmentEvent, AssignmentOutcome, AssignmentRecord,
    AssignmentSummary, FolderUse, VerifyStatus,
};
pub(super) use budgets::budget_of;
pub(super) use folders::lock_folder;
pub use queue::{LockedQueue, QueueEntry, QueuedSession, hand_on, queued};
pub use schedule::{Scheduler, set_aside};
pub use selection::{AssignmentChoice, declared_names, member_names, members, select};
pub use trials::{TrialRequest, is_trial, rivals, trials};
