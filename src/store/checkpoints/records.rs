//! The history of a session's files: one record for each turn, merge or rewind that changed them.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::store::CheckpointStore;
use crate::store::EntryId;
use crate::workspace::{ContentId, Item, PathChange, clock};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RecordId(i64);

#[derive(Debug)]
pub struct CheckpointRecord {
    pub id: RecordId,
    /// The message that opened it or, for a rewind, the newest entry at the time.
    pub position: EntryId,
    pub root: PathBuf,
    pub facts: RecordDetails,
    /// Whether the size cap has taken its steps.
    pub dropped: bool,
    /// For an open turn, its baseline. For a merge, the fork's files.
    pub(super) snapshot: Option<ContentId>,
}

impl CheckpointRecord {
    pub fn is_rewind(&self) -> bool {
        matches!(self.facts.kind, RecordKind::Rewind { .. })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RecordDetails {
    pub kind: RecordKind,
    /// Why some of the turn's changes may be missing.
    pub partial: Option<String>,
    pub head_moved: bool,
    /// Whether another session was changing the same folder.
    pub shared: bool,
    /// Until the turn's last comparison, what that needs.
    pub open: Option<TurnProgress>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RecordKind {
    #[default]
    Turn,
    /// Reversed the record `from` and all after it.
    Rewind { from: Option<RecordId> },
    /// Brought in the files of the session with this UUID.
    Merge { fork: String },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TurnProgress {
    /// When the baseline was begun.
    pub began: i64,
    pub head: Option<String>,
    /// From when to when each changing call ran.
    pub calls: Vec<(i64, i64)>,
    /// Whether any of them could change files that it did not name.
    pub ran_command: bool,
}

#[derive(Clone, Debug)]
pub struct FileStep {
    pub change: PathChange,
    pub cause: ChangeCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeCause {
    /// An editing tool, a merge or a rewind: certainly this session.
    Edit = 0,
    /// It happened while one of the session's calls ran.
    Command = 1,
    /// It happened during the turn, but while none of its calls ran.
    Outside = 2,
    /// A command brought the file from a place that no checkpoint covers.
    MovedIn = 3,
}

pub(super) fn insert(
    db: &Connection,
    session: &str,
    position: EntryId,
    root: &Path,
    facts: &RecordDetails,
    snapshot: Option<ContentId>,
) -> Result<RecordId> {
    let insert = "INSERT INTO records (session, position, root, facts, snapshot, used)
        VALUES (?, ?, ?, ?, ?, ?)";
    let (root, facts) = (root.as_os_str().as_bytes(), serde_json::to_string(facts)?);
    let snapshot = snapshot.map(|id| id.0);
    db.execute(insert, params![session, position.0, root, facts, snapshot, clock::now()])?;
    Ok(RecordId(db.last_insert_rowid()))
}

pub(super) fn set_snapshot(db: &Connection, record: RecordId, snapshot: ContentId) -> Result<()> {
    db.execute("UPDATE records SET snapshot = ? WHERE id = ?", params![snapshot.0, record.0])?;
    Ok(())
}

/// A turn that is no longer open lets go of its baseline.
pub(super) fn update(db: &Connection, record: RecordId, facts: &RecordDetails) -> Result<()> {
    let update =
        "UPDATE records SET facts = ?, used = ?, snapshot = iif(?, snapshot, NULL) WHERE id = ?";
    let row = params![serde_json::to_string(facts)?, clock::now(), facts.open.is_some(), record.0];
    db.prepare_cached(update)?.execute(row)?;
    Ok(())
}

/// Returns the step's row.
pub(super) fn add_step(db: &Connection, record: RecordId, step: &FileStep) -> Result<i64> {
    let PathChange { path, before, after } = &step.change;
    let path = path.as_os_str().as_bytes();
    let row = params![record.0, path, before.encode(), after.encode(), step.cause as i64];
    Ok(db.prepare_cached("INSERT INTO steps VALUES (?, ?, ?, ?, ?)")?.insert(row)?)
}

pub(super) fn finish_step(db: &Connection, row: i64, after: Item) -> Result<()> {
    let mut update = db.prepare_cached("UPDATE steps SET after = ? WHERE rowid = ?")?;
    update.execute(params![after.encode(), row])?;
    db.prepare_cached("DELETE FROM steps WHERE rowid = ? AND before = after")?.execute([row])?;
    Ok(())
}

fn path_in(row: &Row<'_>, column: &str) -> rusqlite::Result<PathBuf> {
    Ok(OsString::from_vec(row.get(column)?).into())
}

impl CheckpointStore {
    /// Oldest first.
    pub fn records(&self, session: &str) -> Result<Vec<CheckpointRecord>> {
        let db = self.db();
        let mut select =
            db.prepare_cached("SELECT * FROM records WHERE session = ? ORDER BY id")?;
        let records = select.query_and_then([session], |row| {
            Ok(CheckpointRecord {
                id: RecordId(row.get("id")?),
                position: EntryId(row.get("position")?),
                root: path_in(row, "root")?,
                facts: serde_json::from_str(&row.get::<_, String>("facts")?)?,
                dropped: row.get("dropped")?,
                snapshot: row.get::<_, Option<_>>("snapshot")?.map(ContentId),
            })
        });
        records?.collect()
    }

    /// In the order in which they happened.
    pub fn steps(&self, record: RecordId) -> Result<Vec<FileStep>> {
        let db = self.db();
        let mut select =
            db.prepare_cached("SELECT * FROM steps WHERE record = ? ORDER BY rowid")?;
        let steps = select.query_and_then([record.0], |row| {
            let item = |column| row.get(column).map(Item::decode);
            let (before, after) = (item("before")?, item("after")?);
            let cause = match row.get("cause")? {
                0 => ChangeCause::Edit,
                1 => ChangeCause::Command,
                3 => ChangeCause::MovedIn,
                _ => ChangeCause::Outside,
            };
            Ok(FileStep {
                change: PathChange { path: path_in(row, "path")?, before, after },
                cause,
            })
        });
        steps?.collect()
    }

    /// Whether another session has recorded anything in, above or below `root` since that time.
    pub fn was_shared(&self, session: &str, root: &Path, since: i64) -> Result<bool> {
        let db = self.db();
        let mut select = db.prepare("SELECT root FROM records WHERE used >= ? AND session != ?")?;
        let others = select.query_map(params![since, session], |row| path_in(row, "root"))?;
        let others = others.collect::<Result<Vec<_>, _>>()?;
        Ok(others.iter().any(|other| other.starts_with(root) || root.starts_with(other)))
    }
}
