//! One SQLite database of sessions and their journal.

pub mod checkpoints;
mod columns;

mod activity;
mod charges;
mod database;
mod entries;
mod excerpts;
mod hosts;
mod index;
mod journal;
mod location;
mod lock;
mod names;
mod postings;
mod projects;
mod query;
mod record;
mod removal;
mod repair;
mod runs;
mod search;
mod sessions;
mod shards;
mod state;
mod waiting;
mod window;
mod words;

use std::path::Path;
use std::sync::Arc;

pub use activity::{ActiveSession, Activity, ActivitySummary, StoredActivity};
use anyhow::Result;
pub use charges::Charge;
use database::Database;
pub use database::NewerStore;
pub use entries::{Entry, LoggedEntry, UserRequest};
pub use journal::{Journal, LANDING_TOPIC, SubagentJournals, is_from_landing};
use location::Location;
pub use lock::SessionHeld;
pub use names::{NameTaken, checked_name};
pub use projects::has_moved;
pub use record::{JournalPlace, SessionRecord};
pub use removal::PendingDeletion;
pub use repair::Salvage;
pub use runs::EntryId;
pub use search::{SearchHit, SessionMatch};
pub use sessions::{
    Extent, FOLDER_MARK, GENERATED_NAME_MARK, NewSession, POD_MARK, Session, SessionSetup,
};
pub use state::SessionState;
pub use waiting::{StoreBusy, WAITING, has_given_up, observe_waits, report_wait, without_waiting};
pub use window::{CLEARED_RESULTS, Window};

/// Clones share one connection.
#[derive(Clone)]
pub struct Store {
    database: Arc<Database>,
}

impl Store {
    /// Opens, creates or migrates the store in `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        crate::files::create_private_dir(folder)?;
        Ok(Self { database: Database::open(Location::in_folder(folder))?.into() })
    }

    /// Like `open`, but creates nothing: where there is no store, the result is an empty one.
    pub fn open_existing(folder: &Path) -> Result<Self> {
        let location = Location::in_folder(folder);
        match location.file.try_exists() {
            Ok(false) => Self::in_memory(),
            _ => Ok(Self { database: Database::open(location)?.into() }),
        }
    }

    pub fn in_memory() -> Result<Self> {
        Ok(Self { database: Database::in_memory()?.into() })
    }

    /// The database, unless it is in memory.
    pub fn file(&self) -> Option<&Path> {
        self.location().map(|location| location.file.as_path())
    }

    /// What the user should hear about where the store is, such as on a network file system.
    pub fn notice(&self) -> Option<String> {
        self.location()?.notice()
    }

    fn location(&self) -> Option<&Location> {
        self.database.location.as_ref()
    }
}
