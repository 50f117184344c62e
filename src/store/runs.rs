//! The shape of the journal: a tree of runs.
//!
//! A run is a line of entries that one writer added in a row. A fork, a rewind or a sub-agent
//! starts a new one on a base entry. An entry's id is its run and its place in it, so its parent is
//! the id before or the run's base, a history is a few ranges of ids, and ids grow along it.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

pub const PLACE_BITS: u32 = 24;
const PLACES: i64 = 1 << PLACE_BITS;

impl EntryId {
    pub(super) fn run(self) -> i64 {
        self.0 >> PLACE_BITS
    }
}

/// Entries of one run, from `first` to `last` inclusive.
#[derive(Clone, Copy)]
pub struct RunSpan {
    pub first: EntryId,
    pub last: EntryId,
}

impl RunSpan {
    pub const ALL: Self = Self { first: EntryId(0), last: EntryId(i64::MAX) };

    pub fn of_run(run: i64) -> Self {
        Self { first: EntryId(run << PLACE_BITS), last: EntryId((run << PLACE_BITS) + PLACES - 1) }
    }

    pub fn up_to(last: EntryId) -> Self {
        Self { last, ..Self::of_run(last.run()) }
    }

    pub fn bounds(self) -> [EntryId; 2] {
        [self.first, self.last]
    }
}

/// The parent of a run's first entry.
pub fn base_of(db: &Connection, run: i64) -> Result<Option<EntryId>> {
    let mut query =
        db.prepare_cached("SELECT base FROM runs WHERE id = ?1 AND ifnull(base, 0) < ?2")?;
    let base =
        query.query_row(params![run, RunSpan::of_run(run).first], |row| row.get(0)).optional()?;
    base.context(
        "part of this conversation is gone: it was deleted, or `clyde doctor` will say why",
    )
}

/// The base of every run that has one.
pub fn bases(db: &Connection) -> Result<HashMap<i64, EntryId>> {
    let mut query = db.prepare("SELECT id, base FROM runs WHERE base < id << ?")?;
    Ok(query.query_map([PLACE_BITS], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

pub fn parent_of(db: &Connection, entry: EntryId) -> Result<Option<EntryId>> {
    if entry.0 % PLACES == 0 { base_of(db, entry.run()) } else { Ok(Some(EntryId(entry.0 - 1))) }
}

/// The history of `head`, oldest first.
pub fn spans(db: &Connection, mut head: Option<EntryId>) -> Result<Vec<RunSpan>> {
    let mut spans = Vec::new();
    while let Some(last) = head {
        spans.push(RunSpan::up_to(last));
        head = base_of(db, last.run())?;
    }
    spans.reverse();
    Ok(spans)
}

/// Where one writer is in the tree.
#[derive(Clone)]
pub struct Cursor {
    pub session: i64,
    /// The tool call, if the writer is its sub-agent.
    pub agent_call: Option<String>,
    pub head: Option<EntryId>,
    /// The last entry that it wrote.
    pub tip: Option<EntryId>,
}

impl Cursor {
    pub fn new(session: i64, agent_call: Option<&str>, head: Option<EntryId>) -> Self {
        Self { session, agent_call: agent_call.map(String::from), head, tip: None }
    }

    /// Moves past `count` new ids in a row, at least one, and returns the first.
    pub fn advance(&mut self, db: &Connection, count: usize) -> Result<EntryId> {
        let count = count as i64;
        ensure!(count <= PLACES, "more than {PLACES} entries cannot be added at once");
        let first = match self.head {
            Some(head) if self.head == self.tip && head.0 % PLACES + count < PLACES => head.0 + 1,
            base => {
                db.prepare_cached("INSERT INTO runs (session, base, agent_call) VALUES (?, ?, ?)")?
                    .execute(params![self.session, base, self.agent_call])?;
                RunSpan::of_run(db.last_insert_rowid()).first.0
            }
        };
        self.head = Some(EntryId(first + count - 1));
        self.tip = self.head;
        Ok(EntryId(first))
    }
}

/// Ids grow along any one history, and a store never uses one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EntryId(pub i64);

impl ToSql for EntryId {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for EntryId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}
