//! The declared sessions that `up --bg` has yet to start.
//!
//! No process looks after them. They are kept in a file for each project, and each session that
//! ends its work starts those that can now run.

mod rows;
mod state;

pub use rows::{QueuedSession, queued};
pub use state::{LockedQueue, QueueEntry, hand_on};
