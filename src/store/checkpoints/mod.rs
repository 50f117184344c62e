//! What the project's files held before and after each of the user's messages.

mod attribution;
mod cleaning;
mod command;
mod earlier;
mod edit;
mod foreseen;
mod halves;
mod history;
mod kept;
mod only_copies;
mod pending;
mod recorder;
mod records;
mod repairs;
mod reversal;
mod set_aside;
mod store;
mod sync;
pub mod three_way;
mod turn;
mod versions;
mod zones;

use std::path::{Path, PathBuf};

pub use earlier::EarlierFiles;
pub use edit::{EarlierVersion, FileEdit, LargeSource};
pub use foreseen::{ForeseenChanges, NamedWrite};
pub use history::{Contents, FileHistory, NetChanges, StoredSnapshot, last_path_of};
pub use pending::PendingOperation;
pub use recorder::{Checkpoints, CommandRecorder};
pub use records::{ChangeCause, CheckpointRecord, FileStep, RecordId, RecordKind};
pub use reversal::{Reversal, ReversalMode};
pub use set_aside::SetAsideFiles;
pub use versions::{FileVersion, VersionSource};

use crate::workspace::Project;

pub struct CheckpointOptions<'a> {
    /// `None` for an incognito session, whose checkpoints reach no named file.
    pub folder: Option<PathBuf>,
    pub project: &'a Project,
    pub home: &'a Path,
    pub session_uuid: &'a str,
    pub max_bytes: u64,
}
