//! Running sessions side by side with nobody to ask: those that the settings declare, or trials.

mod folders;
mod job;
mod schedule;
mod selection;
mod trials;
mod verify;
mod work;

pub use job::{Job, JobEvent, JobOutcome, JobRow};
pub use schedule::JobRunner;
pub use selection::{JobSelection, select};
pub use trials::{Trial, trials};
