//! Finding damage in the store, and saving what can be read of a damaged one.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use rusqlite::types::Value;
use rusqlite::{Connection, OpenFlags, params, params_from_iter};

use super::entries::{Entry, LoggedEntry};
use super::location::Location;
use super::lock::{Holders, Lock};
use super::names::free_name;
use super::runs::{EntryId, PLACE_BITS, RunSpan};
use super::window::Fold;
use super::{Session, SessionSetup, Store, database, entries, index, sessions};
use crate::conversation::{Block, Context, Message};

/// The tables that are not made from others, each with the integer that orders it.
const TABLES: [(&str, &str); 5] = [
    ("sessions", "id"),
    ("runs", "id"),
    ("entries", "id"),
    ("prefixes", "digest"),
    ("charges", "session"),
];

const PAGE_BYTES: usize = 4_096;

#[derive(Debug)]
pub struct Salvage {
    pub sessions: usize,
    /// Entries that could not be read. Each is now a note that says so.
    pub lost_entries: usize,
    /// Where the damaged database has been put.
    pub damaged: PathBuf,
}

impl Store {
    /// What is wrong with the store, if anything. It reads all of it.
    pub fn check(&self) -> Vec<String> {
        let faults = self.database.read(|db| {
            let mut check = db.prepare("PRAGMA integrity_check(10)")?;
            let mut faults: Vec<String> =
                check.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
            faults.retain(|fault| fault != "ok");
            for session in sessions::select(db, "", [])? {
                if Fold::load(db, session.head).and(entries::log(db, session.head, "")).is_err() {
                    faults.push(format!("part of the session {} cannot be read", session.name));
                }
            }
            faults.extend(index::check(db).err().map(|_| "the search index is damaged".into()));
            Ok(faults)
        });
        faults.unwrap_or_else(|error| vec![format!("{error:#}")])
    }

    /// Replaces the store in `folder` with a sound one that has all that could be read. A
    /// conversation that lost its name is put in `project`. This process must have closed it.
    pub fn salvage(folder: &Path, project: &Path) -> Result<Salvage> {
        let location = Location::in_folder(folder);
        let _lock = Lock::of_schema(&location.locks())?;
        if Holders::read(&location.locks()).count() > 0 {
            bail!("sessions are running; close them all, so that the store can be replaced");
        }
        let mut old = open_damaged(&location.file)?;
        let is_newer = database::version(&old).is_ok_and(|found| found > database::VERSION);
        ensure!(!is_newer, "the store was written by a newer clyde; run `clyde update`");

        let drafts = tempfile::tempdir_in(folder)?;
        if old.prepare("SELECT body FROM entries").is_err() {
            old = with_new_first_page(&location.file, drafts.path())?.unwrap_or(old);
        }
        let draft = Store::open(drafts.path())?;
        let lost_entries = draft.database.write(|new| {
            TABLES.iter().try_for_each(|(table, key)| copy_table(&old, new, table, key))?;
            mend_sessions(new, project)?;
            mend_entries(new)
        })?;
        draft.index()?;
        let sessions = draft.list(None)?.len();
        draft.database.directly(|new| database::empty_log(new))?;
        drop((old, draft));

        let stamp = Timestamp::now().as_millisecond();
        let damaged = location.file.with_extension(format!("damaged-{stamp}.db"));
        let swap = || -> std::io::Result<()> {
            fs::rename(&location.file, &damaged)?;
            for suffix in ["db-wal", "db-shm"] {
                let file = location.file.with_extension(suffix);
                if file.exists() {
                    fs::rename(file, damaged.with_extension(suffix))?;
                }
            }
            fs::rename(Location::in_folder(drafts.path()).file, &location.file)
        };
        swap().with_context(|| format!("cannot replace {}", location.file.display()))?;
        Ok(Salvage { sessions, lost_entries, damaged })
    }
}

/// Read-only, so that the file stays as it is for better tools.
fn open_damaged(file: &Path) -> Result<Connection> {
    let db = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    // With this, SQLite reads on in a file that has been cut short.
    let _ = db.execute_batch("PRAGMA writable_schema = ON");
    Ok(db)
}

/// The first page says where each table starts. They start in the same places in every store, or
/// in every one that has been vacuumed, so a copy can be read with the first page of an empty one.
fn with_new_first_page(file: &Path, scratch: &Path) -> Result<Option<Connection>> {
    let (empty, copy) = (scratch.join("empty.db"), scratch.join("copy.db"));
    for step in [database::MIGRATIONS[0], "VACUUM"] {
        Connection::open(&empty)?.execute_batch(&format!("PRAGMA journal_mode = WAL; {step}"))?;
        let mut page = fs::read(&empty)?;
        page.truncate(PAGE_BYTES);
        // Without a size or a list of free pages, SQLite goes by the length of the file.
        page[28..40].fill(0);
        fs::copy(file, &copy).context("cannot copy the store to mend it")?;
        let _ = fs::copy(file.with_extension("db-wal"), copy.with_extension("db-wal"));
        fs::File::options().write(true).open(&copy)?.write_all(&page)?;
        let db = open_damaged(&copy)?;
        let has_body = "SELECT typeof(body) IN ('text', 'blob') FROM entries";
        if db.query_row(has_body, [], |row| row.get(0)).unwrap_or(false) {
            return Ok(Some(db));
        }
    }
    Ok(None)
}

/// Reads forwards to a bad page, leaps ever further until a read works, and reads back from there.
fn copy_table(old: &Connection, new: &Connection, table: &str, key: &str) -> Result<()> {
    let scan =
        |clauses: &str| old.prepare(&format!("SELECT {key}, * FROM {table} WHERE {key} {clauses}"));
    let (Ok(mut forwards), Ok(mut backwards)) =
        (scan(">= ? ORDER BY 1"), scan("BETWEEN ? AND ? ORDER BY 1 DESC"))
    else {
        return Ok(());
    };
    let columns = forwards.column_count();
    let slots = vec!["?"; columns - 1].join(", ");
    let mut insert = new.prepare(&format!("INSERT OR IGNORE INTO {table} VALUES ({slots})"))?;
    // Returns the last key that was read, and whether the scan reached its end.
    let mut copy =
        |scan: &mut rusqlite::Statement<'_>, bounds: &[i64]| -> Result<(Option<i64>, bool)> {
            let (mut rows, mut last) = (scan.query(params_from_iter(bounds))?, None);
            loop {
                let row = match rows.next() {
                    Ok(Some(row)) => row,
                    ended => return Ok((last, ended.is_ok())),
                };
                last = last.max(row.get(0).ok());
                let values =
                    (1..columns).map(|column| Value::try_from(row.get_ref_unwrap(column)).ok());
                if let Some(values) = values.collect::<Option<Vec<_>>>() {
                    insert.execute(params_from_iter(values))?;
                }
            }
        };

    let (mut read_to, mut leap) = (i64::MIN, 0i128);
    loop {
        let from = i64::try_from(i128::from(read_to) + leap).unwrap_or(i64::MAX);
        let (last, is_done) = copy(&mut forwards, &[from])?;
        let last = last.filter(|&last| last >= from);
        if leap > 1 && (is_done || last.is_some()) {
            copy(&mut backwards, &[read_to, from])?;
        }
        if is_done || from == i64::MAX {
            return Ok(());
        }
        (read_to, leap) = last.map_or((read_to, (leap * 2).max(1)), |last| (last, 1));
    }
}

/// Drops rows that make no sense, and names each conversation that has no session.
fn mend_sessions(db: &Connection, project: &Path) -> Result<()> {
    db.execute_batch(&format!(
        "UPDATE sessions SET setup = '{{}}' WHERE NOT json_valid(setup);
         UPDATE runs SET base = NULL WHERE base >= id << {PLACE_BITS};
         INSERT OR IGNORE INTO runs SELECT head >> {PLACE_BITS}, id, iif(origin >> {PLACE_BITS} < head >> {PLACE_BITS}, origin, NULL), NULL
             FROM sessions WHERE head NOT NULL;
         INSERT OR IGNORE INTO runs (id, session) SELECT DISTINCT id >> {PLACE_BITS}, -(id >> {PLACE_BITS}) FROM entries;
         INSERT OR IGNORE INTO runs (id) SELECT base >> {PLACE_BITS} FROM runs WHERE base NOT NULL"
    ))?;
    let ids: Vec<i64> = db
        .prepare("SELECT id FROM sessions")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    for id in ids {
        if sessions::get(db, id).is_err() {
            db.execute("DELETE FROM sessions WHERE id = ?", [id])?;
        }
    }
    let mut nameless = db.prepare(
        "SELECT session, max(id) FROM runs
         WHERE session NOT NULL AND session NOT IN (SELECT id FROM sessions) AND agent_call IS NULL GROUP BY 1",
    )?;
    let nameless: Vec<(i64, i64)> =
        nameless.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    for (id, run) in nameless {
        let name = free_name(db, project, "recovered")?;
        let head = entries::last_in(db, run)?;
        let session = Session { head, ..Session::new(project, name, SessionSetup::default()) };
        // Its runs, charges and forks know it by its old id.
        let new = sessions::insert(db, &session, None)?;
        db.execute("UPDATE sessions SET id = ? WHERE id = ?", params![id, new])?;
    }
    Ok(())
}

/// Puts a note in place of each entry that is missing or unreadable, and returns their number.
fn mend_entries(db: &Connection) -> Result<usize> {
    let note = Context::new("lost", "A message here was lost when the session store was damaged.");
    let note = Entry::Message(Message::user(vec![Block::Context(note)]).into());
    let mut ends = db.prepare(&format!(
        "SELECT max(entry) FROM (SELECT id AS entry FROM entries UNION ALL SELECT head FROM sessions
             UNION ALL SELECT base FROM runs) WHERE entry NOT NULL GROUP BY entry >> {PLACE_BITS}"
    ))?;
    let ends: Vec<EntryId> = ends.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut lost = 0;
    for span in ends.into_iter().map(RunSpan::up_to) {
        for id in (span.first.0..=span.last.0).map(EntryId) {
            let is_sound = entries::get(db, id).is_ok_and(|logged| {
                !logged.entry.is_boundary() || Fold::load(db, Some(id)).is_ok()
            });
            if !is_sound {
                db.execute("DELETE FROM entries WHERE id = ?", [id])?;
                entries::insert(
                    db,
                    &LoggedEntry { id, at: Timestamp::now(), entry: note.clone() },
                    None,
                )?;
                lost += 1;
            }
        }
        index::note_new(db, span.first)?;
    }
    Ok(lost)
}
