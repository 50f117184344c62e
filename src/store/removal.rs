//! Deleting sessions, so that forks stay whole and the rest is in no file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use rusqlite::Connection;

use super::lock::Lock;
use super::runs::RunSpan;
use super::waiting::{LONGEST_SLEEP, PATIENCE, sleep};
use super::{EntryId, Session, Store, charges, database, entries, index, projects, sessions};

/// Removed in one transaction, which other writers wait for.
const ENTRIES_AT_ONCE: i64 = 5_000;

/// A session that nobody can open, because it is about to be deleted.
pub struct PendingDeletion {
    uuid: String,
    _lock: Option<Arc<Lock>>,
}

impl Store {
    /// Fails if the session is running.
    pub fn condemn(&self, session: &Session) -> Result<PendingDeletion> {
        let _lock = self.lock(session, "Close it before you delete it")?;
        Ok(PendingDeletion { uuid: session.uuid.clone(), _lock })
    }

    /// Gives a session whose folder is gone to another project.
    pub fn take_in(&self, session: &Session, project: &Path) -> Result<Session> {
        let _lock = self.lock(session, "Close it first")?;
        self.database.write(|db| {
            let id = sessions::required_id(db, session)?;
            projects::assign(db, id, &session.name, project)?;
            sessions::get(db, id)
        })
    }

    /// A deleted session's entries stay for as long as a fork has them.
    pub fn has_entry(&self, entry: EntryId) -> Result<bool> {
        self.database.read(|db| entries::exists(db, entry))
    }

    /// The owner of the checkpoints that this store's deleted sessions have left to their forks.
    pub fn heirs(&self) -> String {
        let file = self.file().unwrap_or("".as_ref());
        format!(
            "forks in {}",
            projects::identity(file).unwrap_or_else(|| file.display().to_string())
        )
    }

    /// Removes the session. Its text goes with the next `scrub`, which serves any number of deletes.
    pub fn delete(&self, condemned: PendingDeletion) -> Result<()> {
        self.database
            .write(|db| sessions::id_of(db, &condemned.uuid)?.map_or(Ok(()), |id| remove(db, id)))
    }

    /// Overwrites the entries that no session has any more, and their words, and empties the log.
    /// What a kill leaves undone, the next one does.
    pub fn scrub(&self) -> Result<()> {
        let pages = |which| -> Result<i64> {
            self.database.read(|db| Ok(db.pragma_query_value(None, which, |row| row.get(0))?))
        };
        let used = || anyhow::Ok(pages("page_count")? - pages("freelist_count")?);
        let used_before = used()?;
        self.database.write_in_steps(sweep)?;
        self.database.write_in_steps(index::rewrite_stale)?;
        let freed_most = used()? < used_before / 2;
        self.database.directly(|db| {
            let unwiped: i64 = db.query_row("SELECT writes FROM unwiped", [], |row| row.get(0))?;
            if unwiped > 0 {
                db.execute_batch("VACUUM")?;
                db.execute("UPDATE unwiped SET writes = 0 WHERE writes = ?", [unwiped])?;
            } else if freed_most && self.holders().count() == 0 {
                // This only gives the space back, at less cost than freeing it had. It needs room.
                let _ = db.execute_batch("VACUUM");
            }
            // One try may wait for minutes or fail at once, so it is the time that is limited.
            let began = Instant::now();
            while !database::empty_log(db)? {
                ensure!(began.elapsed() < PATIENCE, "another program keeps the store's log in use");
                sleep(LONGEST_SLEEP);
            }
            Ok(())
        })
    }
}

pub fn remove(db: &Connection, session: i64) -> Result<()> {
    charges::disown(db, session)?;
    db.execute("DELETE FROM sessions WHERE id = ?", [session])?;
    db.execute("UPDATE sessions SET parent = NULL WHERE parent = ?", [session])?;
    db.execute("UPDATE runs SET session = NULL WHERE session = ?", [session])?;
    Ok(())
}

/// Removes some of what only deleted sessions had, and returns whether there is more.
pub fn sweep(db: &Connection) -> Result<bool> {
    let mut room = ENTRIES_AT_ONCE;
    for tail in unneeded(db)? {
        let run = tail.first.run();
        if let Some(last) = entries::last_in(db, run)?.filter(|&last| last >= tail.first) {
            let first = tail.first.max(EntryId(last.0 + 1 - room));
            index::remove(db, RunSpan { first, ..tail })?;
            db.prepare_cached("DELETE FROM entries WHERE id BETWEEN ? AND ?")?
                .execute([first, last])?;
            room -= last.0 + 1 - first.0;
            if room == 0 {
                return Ok(true);
            }
        }
        if tail.first == RunSpan::of_run(run).first {
            db.prepare_cached("DELETE FROM runs WHERE id = ?")?.execute([run])?;
            db.prepare_cached("DELETE FROM unindexed WHERE run = ?")?.execute([run])?;
        }
    }
    db.execute(
        "DELETE FROM prefixes WHERE NOT EXISTS (SELECT 1 FROM entries WHERE prefix = digest)",
        [],
    )?;
    Ok(false)
}

/// Of each run of a deleted session, what follows the last entry that something else stands on.
fn unneeded(db: &Connection) -> Result<Vec<RunSpan>> {
    let mut needed = HashMap::<i64, EntryId>::new();
    let need = |needed: &mut HashMap<_, EntryId>, entry: Option<EntryId>| {
        if let Some(entry) = entry {
            let last = needed.entry(entry.run()).or_insert(entry);
            *last = entry.max(*last);
        }
    };
    // A fork that was rewound still needs its origin, for the rewind to be undone.
    let mut roots = db.prepare(
        "SELECT head FROM sessions UNION ALL SELECT origin FROM sessions
         UNION ALL SELECT base FROM runs WHERE session NOT NULL",
    )?;
    for root in roots.query_map([], |row| row.get(0))? {
        need(&mut needed, root?);
    }
    // Newest first, because a run stands only on older ones.
    let mut ownerless =
        db.prepare("SELECT id, base FROM runs WHERE session IS NULL ORDER BY id DESC")?;
    let mut tails = Vec::new();
    for row in ownerless.query_map([], |row| row.try_into())? {
        let (run, base) = row?;
        let mut tail = RunSpan::of_run(run);
        if let Some(last) = needed.get(&run) {
            tail.first = EntryId(last.0 + 1);
            need(&mut needed, base);
        }
        tails.extend((tail.first <= tail.last).then_some(tail));
    }
    Ok(tails)
}
