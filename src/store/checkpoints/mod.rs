//! What the project's files held before and after each of the user's messages.

mod attribution;
mod history;
mod recorder;
mod records;
mod reversal;
mod store;
mod turn;

use std::path::{Path, PathBuf};

pub use history::{Contents, FileHistory, RecordedEdit};
pub use recorder::Checkpoints;
pub use records::{ChangeCause, CheckpointRecord, FileStep, RecordId, RecordKind};
pub use reversal::Reversal;

use crate::workspace::Project;

pub struct CheckpointOptions<'a> {
    /// `None` for an incognito session, whose checkpoints reach no named file.
    pub folder: Option<PathBuf>,
    pub project: &'a Project,
    pub home: &'a Path,
    pub session_uuid: &'a str,
    pub max_bytes: u64,
}
