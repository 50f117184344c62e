//! Which session each of an editor's threads runs.
//!
//! A thread's id is the UUID of the session that it began with. The protocol cannot change an id,
//! so when `/fork` or `/resume` moves the thread to another session, a file records that.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::Paths;
use crate::files::{self, Readers};

/// Separates a UUID from the number that makes another thread id of it.
const SEPARATOR: char = '~';

/// Returns the UUID of the session that the thread runs.
pub fn session_of(paths: &Paths, thread: &str) -> String {
    let first = || thread.split(SEPARATOR).next().unwrap_or(thread).into();
    std::fs::read_to_string(record(paths, thread)).unwrap_or_else(|_| first())
}

/// Returns an id that opens the session. Its UUID will not do if that thread has moved on.
pub fn id_for(paths: &Paths, uuid: &str) -> String {
    let numbered = (1..u32::MAX).map(|number| format!("{uuid}{SEPARATOR}{number}"));
    let mut ids = std::iter::once(uuid.to_owned()).chain(numbered);
    ids.find(|id| session_of(paths, id) == uuid).unwrap_or_default()
}

/// The record outlasts the session. Without it, a thread that is deleted twice would take the
/// session that it began with too.
pub fn note_move(paths: &Paths, thread: &str, uuid: &str) -> Result<()> {
    files::replace(&record(paths, thread), uuid.as_bytes(), Readers::OwnerOnly)
}

/// An editor may send any text as an id, so the file is named by its digest.
fn record(paths: &Paths, thread: &str) -> PathBuf {
    paths.clyde_home.join("threads").join(&blake3::hash(thread.as_bytes()).to_hex()[..32])
}
