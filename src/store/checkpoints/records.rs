//! The history of a session's files: one record for each turn, merge or rewind that changed them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, Params, Row, params};
use serde::{Deserialize, Serialize};

use super::store::{CheckpointStore, NEXT_USE};
use crate::store::EntryId;
use crate::workspace::{ContentId, GitRef, IndexChanges, Item, PathChange, clock};

/// Flags that are stored in the same column as a step's cause.
pub(super) const IGNORED: i64 = 16;
pub(super) const NAMED: i64 = 32;
const MAX_NOT_COVERED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RecordId(pub(super) i64);

#[derive(Debug)]
pub struct CheckpointRecord {
    pub id: RecordId,
    /// The UUID of the session, or a name for the forks of deleted ones.
    pub session: String,
    /// The message that opened it or, for a rewind, the newest entry at the time.
    pub position: EntryId,
    pub root: PathBuf,
    pub facts: RecordDetails,
    /// Whether its steps were dropped to keep the checkpoints under their size limit.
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
    /// Whether a command had git stash, reset or clean files. Old records do not say.
    pub discards: Option<bool>,
    /// Whether another session was changing the same folder.
    pub shared: bool,
    /// Set while the turn is open. It holds what the comparison at the turn's end needs.
    pub open: Option<TurnProgress>,
    /// Where it keeps files, below the checkpoints' folder.
    pub folder: Option<String>,
    /// It holds the only copy of something that clyde took out of the project.
    pub is_precious: bool,
    /// What git had before the turn, and not after it.
    pub lost_refs: Vec<GitRef>,
    pub repositories: Vec<SavedRepository>,
    /// What it did to git's index.
    pub index: Option<IndexChanges>,
    /// What the older files outside the project held that commands moved or removed.
    pub taken_from_outside: BTreeSet<[u8; 20]>,
    /// Some of the caches and build output that commands changed.
    pub not_covered: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedRepository {
    /// Its git folder, relative to the project if it lies within.
    pub folder: OsString,
    pub number: usize,
}

impl RecordDetails {
    pub(super) fn leave_out(&mut self, path: &Path) {
        let is_listed = self.not_covered.iter().any(|listed| path.starts_with(listed));
        if !is_listed && self.not_covered.len() < MAX_NOT_COVERED {
            self.not_covered.insert(path.display().to_string());
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RecordKind {
    #[default]
    Turn,
    /// Reversed the record `from` and all after it.
    Rewind { from: Option<RecordId> },
    /// Brought in the files of the session with this UUID, whose work began at the commit `base`.
    Merge { fork: String, base: Option<String> },
    /// What a rebase did to the files of earlier records. A rewind keeps it.
    Sync,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TurnProgress {
    /// When the baseline was begun.
    pub began: i64,
    /// The latest use of any record at that moment.
    pub since: Option<i64>,
    pub head: Option<String>,
    /// From when to when each changing call ran.
    pub calls: Vec<(i64, i64)>,
    /// Whether any of them could change files that it did not name.
    pub ran_command: bool,
    /// How many commands ran, and how many of them announced their writes.
    pub commands: u32,
    pub watched: u32,
}

impl TurnProgress {
    pub fn has_unwatched(&self) -> bool {
        self.ran_command && self.watched < self.commands.max(1)
    }
}

#[derive(Clone, Debug)]
pub struct FileStep {
    pub change: PathChange,
    pub cause: ChangeCause,
    /// A command changed it, and git ignores it.
    pub is_ignored: bool,
    /// A command's text names it, as opposed to a program writing it of its own accord.
    pub is_named: bool,
}

impl FileStep {
    pub fn new(change: PathChange, cause: ChangeCause) -> Self {
        Self { change, cause, is_ignored: false, is_named: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeCause {
    /// An editing tool, a merge or a rewind: certainly this session.
    Edit = 0,
    /// It happened while a command ran unwatched whose text names the path, and left no new content.
    Command = 1,
    /// It happened during the turn, but while none of its calls ran.
    Outside = 2,
    /// A command brought the file from a place that no checkpoint covers.
    MovedIn = 3,
    /// A command announced it.
    Watched = 4,
    /// It happened while a command ran that nothing watched.
    Doubtful = 5,
    /// A command and another program both wrote the file.
    Mixed = 6,
    /// It happened while a watched command ran, which did not announce it.
    Foreign = 7,
}

impl ChangeCause {
    pub fn may_be_own(self) -> bool {
        !matches!(self, Self::Outside | Self::Foreign)
    }
}

pub(super) fn insert(
    db: &Connection,
    session: &str,
    position: EntryId,
    root: &Path,
    facts: &RecordDetails,
    snapshot: Option<ContentId>,
) -> Result<RecordId> {
    let insert = format!(
        "INSERT INTO records (session, position, root, facts, snapshot, used)
        VALUES (?, ?, ?, ?, ?, {NEXT_USE})"
    );
    let (root, facts) = (root.as_os_str().as_bytes(), serde_json::to_string(facts)?);
    let snapshot = snapshot.map(|id| id.0);
    db.execute(&insert, params![session, position.0, root, facts, snapshot, clock::now()])?;
    Ok(RecordId(db.last_insert_rowid()))
}

pub(super) fn set_snapshot(db: &Connection, record: RecordId, snapshot: ContentId) -> Result<()> {
    db.execute("UPDATE records SET snapshot = ? WHERE id = ?", params![snapshot.0, record.0])?;
    Ok(())
}

/// A turn that is no longer open lets go of its baseline.
pub(super) fn update(db: &Connection, record: RecordId, facts: &RecordDetails) -> Result<()> {
    let update = format!(
        "UPDATE records SET facts = ?, used = {NEXT_USE}, snapshot = iif(?, snapshot, NULL) WHERE id = ?"
    );
    let row = params![serde_json::to_string(facts)?, clock::now(), facts.open.is_some(), record.0];
    db.prepare_cached(&update)?.execute(row)?;
    Ok(())
}

/// Returns the step's row.
pub(super) fn add_step(db: &Connection, record: RecordId, step: &FileStep) -> Result<i64> {
    let PathChange { path, before, after } = &step.change;
    let path = path.as_os_str().as_bytes();
    let row = params![record.0, path, before.encode(), after.encode(), step.cause as i64];
    Ok(db.prepare_cached("INSERT INTO steps VALUES (?, ?, ?, ?, ?)")?.insert(row)?)
}

/// A step that changed nothing is removed. One that is `Mixed` stays so.
pub(super) fn finish_step(
    db: &Connection,
    row: i64,
    after: Item,
    cause: Option<ChangeCause>,
) -> Result<()> {
    let update = "UPDATE steps SET after = ?, cause = iif(cause = ?, cause, ifnull(?, cause)) WHERE rowid = ?";
    let values = params![after.encode(), ChangeCause::Mixed as i64, cause.map(|it| it as i64), row];
    db.prepare_cached(update)?.execute(values)?;
    db.prepare_cached("DELETE FROM steps WHERE rowid = ? AND before = after")?.execute([row])?;
    Ok(())
}

pub(super) fn drop_step(db: &Connection, row: i64) -> Result<()> {
    db.prepare_cached("DELETE FROM steps WHERE rowid = ?")?.execute([row])?;
    Ok(())
}

/// Removes the step if it began with nothing.
pub(super) fn drop_creation(db: &Connection, row: i64) -> Result<()> {
    let mut delete = db.prepare_cached("DELETE FROM steps WHERE rowid = ? AND before = ?")?;
    delete.execute(params![row, Item::Absent.encode()])?;
    Ok(())
}

/// The rows and changes of the steps that have left `placeholder`.
pub(super) fn unfinished_steps(
    db: &Connection,
    record: RecordId,
    placeholder: Item,
) -> Result<Vec<(i64, PathChange)>> {
    let mut select = db.prepare("SELECT rowid, * FROM steps WHERE record = ? AND after = ?")?;
    let read = |row: &Row<'_>| Ok((row.get(0)?, step_in(row)?.change));
    select.query_and_then(params![record.0, placeholder.encode()], read)?.collect()
}

/// Adds a flag to the chosen steps that no editing tool made.
pub(super) fn mark(
    db: &Connection,
    record: RecordId,
    flag: i64,
    is_chosen: impl Fn(&PathChange) -> bool,
) -> Result<()> {
    let mut select = db.prepare_cached("SELECT rowid, * FROM steps WHERE record = ? AND cause")?;
    let read = |row: &Row<'_>| Ok((row.get(0)?, step_in(row)?.change));
    let rows: Vec<(i64, _)> = select.query_and_then([record.0], read)?.collect::<Result<_>>()?;
    for (row, _) in rows.iter().filter(|(_, change)| is_chosen(change)) {
        db.prepare_cached("UPDATE steps SET cause = cause | ? WHERE rowid = ?")?
            .execute([flag, *row])?;
    }
    Ok(())
}

pub(super) fn remove(db: &Connection, record: RecordId) -> Result<()> {
    db.prepare_cached("DELETE FROM steps WHERE record = ?")?.execute([record.0])?;
    db.prepare_cached("DELETE FROM records WHERE id = ?")?.execute([record.0])?;
    Ok(())
}

/// Oldest first.
pub(super) fn select(
    db: &Connection,
    condition: &str,
    values: impl Params,
) -> Result<Vec<CheckpointRecord>> {
    let mut select =
        db.prepare_cached(&format!("SELECT * FROM records WHERE {condition} ORDER BY id"))?;
    let records = select.query_and_then(values, |row| {
        Ok(CheckpointRecord {
            id: RecordId(row.get("id")?),
            session: row.get("session")?,
            position: EntryId(row.get("position")?),
            root: path_in(row, "root")?,
            facts: serde_json::from_str(&row.get::<_, String>("facts")?)?,
            dropped: row.get("dropped")?,
            snapshot: row.get::<_, Option<_>>("snapshot")?.map(ContentId),
        })
    });
    records?.collect()
}

pub(super) fn path_in(row: &Row<'_>, column: &str) -> rusqlite::Result<PathBuf> {
    Ok(OsString::from_vec(row.get(column)?).into())
}

pub(super) fn step_in(row: &Row<'_>) -> Result<FileStep> {
    use ChangeCause::{Command, Doubtful, Edit, Foreign, Mixed, MovedIn, Outside, Watched};
    let item = |column| row.get(column).map(Item::decode);
    let change =
        PathChange { path: path_in(row, "path")?, before: item("before")?, after: item("after")? };
    let stored: i64 = row.get("cause")?;
    let mut causes = [Edit, Command, MovedIn, Watched, Doubtful, Mixed, Foreign].into_iter();
    let cause =
        causes.find(|cause| *cause as i64 == stored & !(IGNORED | NAMED)).unwrap_or(Outside);
    Ok(FileStep { change, cause, is_ignored: stored & IGNORED != 0, is_named: stored & NAMED != 0 })
}

impl CheckpointStore {
    /// Oldest first.
    pub fn records(&self, session: &str) -> Result<Vec<CheckpointRecord>> {
        select(&self.db(), "session = ?", [session])
    }

    /// In the order in which they happened.
    pub fn steps(&self, record: RecordId) -> Result<Vec<FileStep>> {
        let db = self.db();
        let mut select =
            db.prepare_cached("SELECT * FROM steps WHERE record = ? ORDER BY rowid")?;
        select.query_and_then([record.0], step_in)?.collect()
    }

    /// No record has this id yet, and every later one has at least this.
    pub fn next_record(&self) -> Result<RecordId> {
        let query = "SELECT ifnull(max(id), 0) + 1 FROM records";
        Ok(RecordId(self.db().query_row(query, [], |row| row.get(0))?))
    }

    pub fn latest_use(&self) -> Result<i64> {
        Ok(self.db().query_row("SELECT ifnull(max(used), 0) FROM records", [], |row| row.get(0))?)
    }

    /// Whether another session has recorded anything in, above or below `root` after that use.
    pub fn was_shared(&self, session: &str, root: &Path, since: i64) -> Result<bool> {
        let others = select(&self.db(), "used > ? AND session != ?", params![since, session])?;
        Ok(others.iter().any(|other| other.root.starts_with(root) || root.starts_with(&other.root)))
    }
}
