//! Taking things out of the checkpoints: for the cap on their size, and for a deleted session.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension};

use super::kept::{KeptFolder, saved_bytes};
use super::records::{self, CheckpointRecord, RecordId};
use super::store::{CheckpointStore, MESSAGE_PINS, Pin, STARTS_WITH, load};
use crate::store::EntryId;
use crate::workspace::{ContentId, Item};

/// Exists while the content of a deleted session waits to be swept away.
const SWEEP_DUE: &str = "sweep.due";
/// How long a deletion waits for other processes to finish storing something.
const SWEEP_PATIENCE: Duration = Duration::from_secs(3);
/// Selects the records that may be dropped for room, other than the one in the first parameter. A
/// rewind's or merge's record is never dropped, since it may have the only copy of what it
/// replaced.
const DROPPABLE: &str = "NOT dropped AND id != ?1 AND json_type(facts, '$.kind') IS NOT 'object'";

impl CheckpointStore {
    /// Drops the oldest checkpoints while they take more than `max_bytes`. If another session is
    /// storing something just now, that is left to the next turn. That of the `latest` turn stays.
    pub fn trim(&self, max_bytes: u64, latest: RecordId) -> Result<()> {
        let used = |db: &Connection| {
            anyhow::Ok(database_bytes(db)? + self.folder.as_deref().map_or(0, saved_bytes))
        };
        let is_over = used(&self.db())? > max_bytes;
        if !is_over && !self.is_sweep_due() {
            return Ok(());
        }
        self.tidy(Duration::ZERO, |db| {
            // Going well below the cap keeps the next turn from sweeping again.
            while is_over && used(db)? > max_bytes / 10 * 9 && self.drop_oldest(db, latest)? {
                sweep(db)?;
            }
            Ok(())
        })
    }

    /// Drops the oldest eighth of what can go, and tells whether there was any. A dropped record
    /// keeps its row, so that a rewind can say what it no longer covers.
    fn drop_oldest(&self, db: &Connection, spared: RecordId) -> Result<bool> {
        // The snapshots of messages go first, since no rewind needs them.
        let older_half = format!(
            "DELETE FROM pins WHERE root IN (SELECT root FROM pins WHERE {STARTS_WITH} ORDER BY used
                LIMIT (SELECT (count(*) + 1) / 2 FROM pins WHERE {STARTS_WITH}))"
        );
        if db.execute(&older_half, [MESSAGE_PINS.as_bytes()])? > 0 {
            return Ok(true);
        }
        let cutoff = format!(
            "WITH uses AS (
                SELECT used FROM records WHERE {DROPPABLE}
                UNION ALL SELECT used FROM pins WHERE NOT is_start
            )
            SELECT used FROM uses ORDER BY used LIMIT 1 OFFSET (SELECT count(*) / 8 FROM uses)"
        );
        let Some(cutoff) =
            db.query_row(&cutoff, [spared.0], |row| row.get::<_, i64>(0)).optional()?
        else {
            return Ok(false);
        };
        let oldest = format!("used <= ?2 AND {DROPPABLE}");
        records::select(db, &oldest, [spared.0, cutoff])?
            .iter()
            .try_for_each(|it| self.remove_kept(it))?;
        for statement in [
            &format!("DELETE FROM steps WHERE record IN (SELECT id FROM records WHERE {oldest})"),
            &format!("UPDATE records SET dropped = 1, snapshot = NULL WHERE {oldest}"),
            "DELETE FROM pins WHERE used <= ?2 AND NOT is_start",
        ] {
            db.execute(statement, [spared.0, cutoff])?;
        }
        Ok(true)
    }

    fn remove_kept(&self, record: &CheckpointRecord) -> Result<()> {
        let folder = self.folder.as_ref().zip(record.facts.folder.as_ref());
        folder.map_or(Ok(()), |(top, name)| KeptFolder(top.join(name)).remove())
    }

    /// Hands a session's records to `heirs`, which stands for its forks, and removes the snapshots
    /// of these folders. No content goes yet.
    pub fn forget(&self, session: &str, heirs: &str, roots: &[&Path]) -> Result<()> {
        self.db().execute_batch("PRAGMA secure_delete = ON")?;
        // A folder's latest snapshot may be older than the session's last edit. It is kept
        // otherwise, since without it the next one has to read every file.
        let (mut replaced, mut folders) = (HashSet::new(), HashSet::new());
        for record in self.records(session)? {
            let steps = self.steps(record.id)?;
            replaced.extend(steps.iter().filter_map(|step| step.change.before.content()));
            record.facts.is_precious.then(|| self.remove_kept(&record)).transpose()?;
            folders.insert(record.root);
        }
        for folder in folders {
            let latest = self.pinned(&folder, Pin::Latest)?.unwrap_or_default();
            if latest.copied_content().any(|id| replaced.contains(&id)) {
                let unpin = "DELETE FROM pins WHERE root = ? AND NOT is_start";
                self.db().execute(unpin, [folder.as_os_str().as_bytes()])?;
            }
        }
        let removed = self.write(|db| {
            let hand_over = "UPDATE records SET session = ?, snapshot = NULL WHERE session = ?";
            let mut removed = db.execute(hand_over, [heirs, session])?;
            let own = format!("{MESSAGE_PINS}{session}/");
            removed +=
                db.execute(&format!("DELETE FROM pins WHERE {STARTS_WITH}"), [own.as_bytes()])?;
            for root in roots {
                let root = root.as_os_str().as_bytes();
                removed += db.execute("DELETE FROM pins WHERE root = ?", [root])?;
            }
            Ok(removed)
        })?;
        self.sweep_marker().filter(|_| removed > 0).map(File::create).transpose()?;
        Ok(())
    }

    /// Removes the records of `heirs` whose message no session has, and then the content that only
    /// forgotten sessions had.
    pub fn scrub(&self, heirs: &str, is_inherited: &dyn Fn(EntryId) -> Result<bool>) -> Result<()> {
        self.db().execute_batch("PRAGMA secure_delete = ON")?;
        let mut unneeded = Vec::new();
        for record in self.records(heirs)? {
            if record.is_rewind() || !is_inherited(record.position)? {
                self.remove_kept(&record)?;
                unneeded.push(record.id);
            }
        }
        if !unneeded.is_empty() {
            self.write(|db| unneeded.iter().try_for_each(|id| records::remove(db, *id)))?;
            self.sweep_marker().map(File::create).transpose()?;
        }
        if self.is_sweep_due() { self.tidy(SWEEP_PATIENCE, |_| Ok(())) } else { Ok(()) }
    }

    fn is_sweep_due(&self) -> bool {
        self.sweep_marker().is_some_and(|marker| marker.exists())
    }

    fn sweep_marker(&self) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(SWEEP_DUE))
    }

    /// Sweeps, does `work` and shrinks the file, unless others hold the store past `patience`.
    fn tidy(&self, patience: Duration, work: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        let lock = self.folder.as_ref().map(File::open).transpose()?;
        let deadline = Instant::now() + patience;
        while lock.as_ref().is_some_and(|lock| lock.try_lock().is_err()) {
            if Instant::now() >= deadline {
                return Ok(());
            }
            #[expect(
                clippy::disallowed_methods,
                reason = "checkpoints have a thread of their own"
            )]
            std::thread::sleep(Duration::from_millis(10));
        }
        // It goes first, so that a deletion from here on leaves a marker of its own.
        if self.sweep_marker().is_some_and(|marker| std::fs::remove_file(marker).is_ok()) {
            self.db().execute_batch("PRAGMA secure_delete = ON")?;
        }
        self.write(|db| sweep(db).and_then(|()| work(db)))?;
        let db = self.db();
        // It frees one page for each row that is read.
        db.prepare("PRAGMA incremental_vacuum")?
            .query_map([], |_| Ok(()))?
            .try_for_each(|row| row)?;
        Ok(db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

fn database_bytes(db: &Connection) -> Result<u64> {
    let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    Ok(((number("page_count")? - number("freelist_count")?) * number("page_size")?).unsigned_abs())
}

/// Removes the objects that nothing refers to.
fn sweep(db: &Connection) -> Result<()> {
    fn column<const N: usize>(db: &Connection, query: &str) -> Result<Vec<[u8; N]>> {
        Ok(db.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
    let items = column(db, "SELECT before FROM steps UNION SELECT after FROM steps")?;
    let mut live: HashSet<_> =
        items.into_iter().filter_map(|item| Item::decode(item).content()).collect();
    let snapshots =
        "SELECT snapshot FROM pins UNION SELECT snapshot FROM records WHERE snapshot NOT NULL";
    let mut pages = HashSet::new();
    for id in column(db, snapshots)?.into_iter().map(ContentId) {
        let unseen_part = load(db, id, &mut |page| pages.insert(page))?.unwrap_or_default();
        live.extend(unseen_part.copied_content().chain([id]));
    }
    live.extend(pages);
    for id in column(db, "SELECT id FROM objects")? {
        if !live.contains(&ContentId(id)) {
            db.prepare_cached("DELETE FROM objects WHERE id = ?")?.execute([id])?;
        }
    }
    Ok(())
}
