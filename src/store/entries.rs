//! Entries, and their rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Store;
use super::columns::{DAMAGED, compressed, digest, json_in, time_in};
use super::runs::{self, EntryId, RunSpan};
use crate::conversation::{MAX_NESTING, Message, Prefix, Role, is_shallow};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    /// A recorded break. `basis` names the model and settings that the prefix was made from.
    Prefix {
        prefix: Arc<Prefix>,
        basis: String,
    },
    Message(Arc<Message>),
    /// One piece of session state, such as the goal or the to-do list. Null removes it.
    State {
        key: String,
        value: Value,
    },
    /// A break that replaces the messages before `kept_from` (all, if `None`) with a summary.
    Compaction {
        summary: String,
        kept_from: Option<EntryId>,
    },
    /// Empties the conversation. The prefix and state stay.
    Clear,
}

/// An entry with its place and time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedEntry {
    pub id: EntryId,
    pub at: Timestamp,
    pub entry: Entry,
}

/// One of the user's messages.
#[derive(Clone, Debug)]
pub struct UserRequest {
    pub id: EntryId,
    /// The head as it was before this message.
    pub before: Option<EntryId>,
    pub message: Arc<Message>,
}

/// The `kind` column, which lets a query pass over a row without reading its body.
pub mod kind {
    pub const REQUEST: u8 = 0;
    pub const REPLY: u8 = 1;
    /// Any other message: tool results and context.
    pub const FEEDBACK: u8 = 2;
    pub const STATE: u8 = 3;
    pub const PREFIX: u8 = 4;
    pub const COMPACTION: u8 = 5;
    pub const CLEAR: u8 = 6;
}

/// The columns that `logged_in` reads.
pub const SELECT: &str = "SELECT id, at, body, prefix, carried FROM entries";

impl Store {
    /// Every entry from the first up to `head`, across compactions.
    pub fn history(&self, head: Option<EntryId>) -> Result<Vec<(EntryId, Entry)>> {
        Ok(self.log(head)?.into_iter().map(|logged| (logged.id, logged.entry)).collect())
    }

    pub fn entry(&self, id: EntryId) -> Result<LoggedEntry> {
        self.database.read(|db| get(db, id))
    }

    /// Like `history`, with the time of each entry.
    pub fn log(&self, head: Option<EntryId>) -> Result<Vec<LoggedEntry>> {
        self.database.read(|db| log(db, head, ""))
    }

    /// The last `count` messages, compactions and clears up to `head`. Nothing older is read.
    pub fn latest(&self, head: Option<EntryId>, count: usize) -> Result<Vec<LoggedEntry>> {
        self.database.read(|db| {
            let (state, prefix) = (kind::STATE, kind::PREFIX);
            let mut query = db.prepare(&format!(
                "{SELECT} WHERE id BETWEEN ? AND ? AND kind NOT IN ({state}, {prefix}) ORDER BY id DESC"
            ))?;
            let mut log = Vec::new();
            for span in runs::spans(db, head)?.into_iter().rev() {
                let rows = query.query_and_then(span.bounds(), |row| logged_in(db, row))?;
                for logged in rows.take(count - log.len()) {
                    log.push(logged?);
                }
            }
            log.reverse();
            Ok(log)
        })
    }

    /// The ids of the user's messages up to `head`, in order. Their bodies are not read.
    pub fn request_ids(&self, head: Option<EntryId>) -> Result<Vec<EntryId>> {
        self.database.read(|db| {
            let mut query = db.prepare_cached(
                "SELECT id FROM entries WHERE id BETWEEN ? AND ? AND kind = ? ORDER BY id",
            )?;
            let mut ids = Vec::new();
            for RunSpan { first, last } in runs::spans(db, head)? {
                for id in query.query_map(params![first, last, kind::REQUEST], |row| row.get(0))? {
                    ids.push(id?);
                }
            }
            Ok(ids)
        })
    }

    /// The user's messages up to `head`, oldest first, across compactions.
    pub fn requests(&self, head: Option<EntryId>) -> Result<Vec<UserRequest>> {
        self.database.read(|db| {
            let mut requests = Vec::new();
            for LoggedEntry { id, entry, .. } in
                log(db, head, &format!("AND kind = {}", kind::REQUEST))?
            {
                if let Entry::Message(message) = entry {
                    requests.push(UserRequest { id, before: runs::parent_of(db, id)?, message });
                }
            }
            Ok(requests)
        })
    }
}

pub fn log(db: &Connection, head: Option<EntryId>, filter: &str) -> Result<Vec<LoggedEntry>> {
    let mut query =
        db.prepare(&format!("{SELECT} WHERE id BETWEEN ? AND ? {filter} ORDER BY id"))?;
    let mut log = Vec::new();
    for span in runs::spans(db, head)? {
        for logged in query.query_and_then(span.bounds(), |row| logged_in(db, row))? {
            log.push(logged?);
        }
    }
    Ok(log)
}

pub fn get(db: &Connection, id: EntryId) -> Result<LoggedEntry> {
    let mut query = db.prepare_cached(&format!("{SELECT} WHERE id = ?"))?;
    query.query_and_then([id], |row| logged_in(db, row))?.next().context(DAMAGED)?
}

pub fn last_in(db: &Connection, run: i64) -> Result<Option<EntryId>> {
    let mut query = db.prepare_cached("SELECT max(id) FROM entries WHERE id BETWEEN ? AND ?")?;
    Ok(query.query_row(RunSpan::of_run(run).bounds(), |row| row.get(0))?)
}

pub fn exists(db: &Connection, id: EntryId) -> Result<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM entries WHERE id = ?")?.exists([id])?)
}

pub fn logged_in(db: &Connection, row: &Row<'_>) -> Result<LoggedEntry> {
    let entry = match row.get::<_, Option<i64>>(3)? {
        None => json_in(row, 2)?,
        Some(digest) => {
            let mut query = db.prepare_cached("SELECT body FROM prefixes WHERE digest = ?")?;
            let prefix = query.query_and_then([digest], |row| json_in(row, 0))?.next();
            Entry::Prefix { prefix: prefix.context(DAMAGED)??, basis: row.get(2)? }
        }
    };
    Ok(LoggedEntry { id: row.get(0)?, at: time_in(row, 1)?, entry })
}

pub fn insert(db: &Connection, logged: &LoggedEntry, carried: Option<&Carried>) -> Result<()> {
    let (body, prefix) = match &logged.entry {
        Entry::Prefix { prefix, basis } => (basis.clone().into(), Some(insert_prefix(db, prefix)?)),
        entry => (compressed(serde_json::to_string(entry)?)?, None),
    };
    ensure!(logged.entry.is_shallow(), "JSON nested over {MAX_NESTING} deep cannot be saved");
    let carried = carried.map(serde_json::to_string).transpose()?;
    let (kind, at) = (logged.entry.kind(), logged.at.as_microsecond());
    db.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)")?
        .execute(params![logged.id, kind, at, prefix, carried, body])?;
    Ok(())
}

/// Most sessions of a project start with the same prefix, which is stored once.
fn insert_prefix(db: &Connection, prefix: &Prefix) -> Result<i64> {
    let body = serde_json::to_string(prefix)?;
    let digest = digest(&body);
    db.execute("INSERT OR IGNORE INTO prefixes VALUES (?, ?)", params![digest, body])?;
    Ok(digest)
}

impl LoggedEntry {
    /// Changes its id, and any that it names.
    pub fn renumber(&mut self, new: impl Fn(EntryId) -> EntryId) {
        self.id = new(self.id);
        if let Entry::Compaction { kept_from: Some(kept), .. } = &mut self.entry {
            *kept = new(*kept);
        }
    }
}

impl Entry {
    pub fn message(&self) -> Option<&Arc<Message>> {
        if let Self::Message(message) = self { Some(message) } else { None }
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Message(message) if message.is_request() => kind::REQUEST,
            Self::Message(message) if message.role == Role::Assistant => kind::REPLY,
            Self::Message(_) => kind::FEEDBACK,
            Self::State { .. } => kind::STATE,
            Self::Prefix { .. } => kind::PREFIX,
            Self::Compaction { .. } => kind::COMPACTION,
            Self::Clear => kind::CLEAR,
        }
    }

    fn is_shallow(&self) -> bool {
        match self {
            Self::Message(message) => message.tool_calls().all(|call| is_shallow(&call.input)),
            Self::State { value, .. } => is_shallow(value),
            Self::Prefix { prefix, .. } => {
                prefix.tools.iter().all(|tool| is_shallow(&tool.input_schema))
            }
            Self::Compaction { .. } | Self::Clear => true,
        }
    }
}

/// What outlasts a compaction or a clear. It is stored with one, so that nothing older is read.
#[derive(Serialize, Deserialize)]
pub struct Carried {
    pub prefix: Option<EntryId>,
    pub state: BTreeMap<String, Value>,
    pub messages: Vec<EntryId>,
}
