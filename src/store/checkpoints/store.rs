//! The checkpoints' own database: content by hash, snapshots, and the cap on their size.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::{Mutex, MutexGuard};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use crate::files;
use crate::workspace::{ContentId, Copies, Item, Snapshot, clock};

const FILE: &str = "checkpoints.db";
/// Exists while the content of a deleted session waits to be swept away.
const SWEEP_DUE: &str = "sweep.due";
/// How long a deletion waits for other processes to finish storing something.
const SWEEP_PATIENCE: Duration = Duration::from_secs(3);

const SCHEMA: &str = "
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS objects (id BLOB NOT NULL UNIQUE, content BLOB NOT NULL);
    -- The latest snapshot of each folder, and the one that each worktree began with.
    CREATE TABLE IF NOT EXISTS pins (
        root BLOB, is_start INTEGER, snapshot BLOB NOT NULL, used INTEGER NOT NULL,
        PRIMARY KEY (root, is_start)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS records (
        id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, position INTEGER NOT NULL,
        root BLOB NOT NULL, facts TEXT NOT NULL, snapshot BLOB, used INTEGER NOT NULL,
        dropped INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX IF NOT EXISTS records_of_session ON records (session);
    CREATE INDEX IF NOT EXISTS records_by_use ON records (used);
    CREATE TABLE IF NOT EXISTS steps (
        record INTEGER NOT NULL, path BLOB NOT NULL, before BLOB NOT NULL, after BLOB NOT NULL,
        cause INTEGER NOT NULL
    );
    CREATE INDEX IF NOT EXISTS steps_of_record ON steps (record);
    PRAGMA user_version = 1;
    COMMIT;";

pub(super) struct CheckpointStore {
    db: Mutex<Connection>,
    folder: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pin {
    /// Spares the next snapshot from reading every file. It can be evicted.
    Latest,
    /// The base of a worktree's diff and merge. It stays as long as the worktree.
    Start,
}

impl CheckpointStore {
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// With no folder, SQLite uses memory and then a file that it has unlinked.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let path = folder.map(|folder| folder.join(FILE)).unwrap_or_default();
        let open = || -> Result<Connection> {
            folder.map(files::create_private_dir).transpose()?;
            let db = Connection::open(&path)?;
            db.busy_timeout(Duration::from_secs(30))?;
            db.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -512")?;
            // Changing the journal mode does not wait for other processes, so they take turns.
            let turn = folder.map(|folder| File::create(folder.join("setup.lock"))).transpose()?;
            turn.as_ref().map(File::lock).transpose()?;
            if db.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? == 0 {
                db.execute_batch(SCHEMA)?;
            }
            db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304")?;
            // An updated row would leave its old form in the page, to outlast a delete.
            db.execute_batch("PRAGMA secure_delete = FAST")?;
            Ok(db)
        };
        let db = open().with_context(|| {
            format!("cannot open {} (deleting it loses checkpoints only)", path.display())
        })?;
        Ok(Self { db: Mutex::new(db), folder: folder.map(Path::to_owned) })
    }

    pub fn db(&self) -> MutexGuard<'_, Connection> {
        self.db.lock()
    }

    pub fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut db = self.db();
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// While this is held, no process sweeps away content that nothing refers to yet.
    pub fn hold(&self) -> Result<Option<File>> {
        let lock = self.folder.as_ref().map(File::open).transpose()?;
        lock.as_ref().map(File::lock_shared).transpose()?;
        Ok(lock)
    }

    pub fn keep(&self, copies: Copies) -> Result<()> {
        if copies.is_empty() {
            return Ok(());
        }
        self.write(|db| copies.iter().try_for_each(|(id, content)| put(db, *id, content)))
    }

    pub fn content(&self, id: ContentId) -> Result<Option<Vec<u8>>> {
        get(&self.db(), id)
    }

    /// Stores the pages that are new, and makes this the folder's latest snapshot.
    pub fn save(&self, root: &Path, snapshot: &Snapshot) -> Result<ContentId> {
        let pages = snapshot.pages();
        self.write(|db| {
            let mut page_ids = Vec::new();
            for (id, page) in pages {
                put(db, id, &page)?;
                page_ids.extend(id.0);
            }
            let id = ContentId::of(&page_ids);
            put(db, id, &page_ids)?;
            pin(db, root, Pin::Latest, id)?;
            Ok(id)
        })
    }

    pub fn snapshot(&self, id: ContentId) -> Result<Option<Snapshot>> {
        load(&self.db(), id, &mut |_| true)
    }

    pub fn pinned(&self, root: &Path, kind: Pin) -> Result<Option<Snapshot>> {
        let query = "SELECT snapshot FROM pins WHERE root = ? AND is_start = ?";
        let key = params![root.as_os_str().as_bytes(), kind == Pin::Start];
        let id = self.db().query_row(query, key, |row| row.get(0)).optional()?;
        id.map_or(Ok(None), |id| self.snapshot(ContentId(id)))
    }

    /// Drops the oldest checkpoints while the database is larger than `max_bytes`. If another
    /// session is storing something just now, that is left to the next turn.
    pub fn trim(&self, max_bytes: u64) -> Result<()> {
        let is_over = used_bytes(&self.db())? > max_bytes;
        if !is_over && !self.is_sweep_due() {
            return Ok(());
        }
        self.tidy(Duration::ZERO, |db| {
            // Going well below the cap keeps the next turn from sweeping again.
            while is_over && used_bytes(db)? > max_bytes / 10 * 9 && drop_oldest(db)? {
                sweep(db)?;
            }
            Ok(())
        })
    }

    /// Removes a session's checkpoints and the snapshots of these folders, but not their content.
    pub fn forget(&self, session: &str, roots: &[&Path]) -> Result<()> {
        self.db().execute_batch("PRAGMA secure_delete = ON")?;
        // A folder's latest snapshot may be older than the session's last edit. It is kept
        // otherwise, since without it the next one has to read every file.
        let (mut replaced, mut folders) = (HashSet::new(), HashSet::new());
        for record in self.records(session)? {
            let steps = self.steps(record.id)?;
            replaced.extend(steps.iter().filter_map(|step| step.change.before.content()));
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
            let its_records = "SELECT id FROM records WHERE session = ?";
            db.execute(&format!("DELETE FROM steps WHERE record IN ({its_records})"), [session])?;
            let mut removed = db.execute("DELETE FROM records WHERE session = ?", [session])?;
            for root in roots {
                let root = root.as_os_str().as_bytes();
                removed += db.execute("DELETE FROM pins WHERE root = ?", [root])?;
            }
            Ok(removed)
        })?;
        self.sweep_marker().filter(|_| removed > 0).map(File::create).transpose()?;
        Ok(())
    }

    /// Removes the content that only forgotten sessions had.
    pub fn scrub(&self) -> Result<()> {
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

pub(super) fn put(db: &Connection, id: ContentId, content: &[u8]) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO objects VALUES (?, ?)")?;
    insert.execute(params![id.0, content])?;
    Ok(())
}

pub(super) fn pin(db: &Connection, root: &Path, kind: Pin, snapshot: ContentId) -> Result<()> {
    let row = params![root.as_os_str().as_bytes(), kind == Pin::Start, snapshot.0, clock::now()];
    db.execute("INSERT OR REPLACE INTO pins VALUES (?, ?, ?, ?)", row)?;
    Ok(())
}

fn get(db: &Connection, id: ContentId) -> Result<Option<Vec<u8>>> {
    let mut select = db.prepare_cached("SELECT content FROM objects WHERE id = ?")?;
    Ok(select.query_row([id.0], |row| row.get(0)).optional()?)
}

/// The `wanted` pages of a snapshot. `None` if one of them is gone.
fn load(
    db: &Connection,
    id: ContentId,
    wanted: &mut dyn FnMut(ContentId) -> bool,
) -> Result<Option<Snapshot>> {
    let Some(page_ids) = get(db, id)? else { return Ok(None) };
    let mut snapshot = Snapshot::default();
    for page in page_ids.as_chunks().0.iter().map(|id| ContentId(*id)) {
        if wanted(page) && get(db, page)?.and_then(|page| snapshot.add_page(&page)).is_none() {
            return Ok(None);
        }
    }
    Ok(Some(snapshot))
}

fn used_bytes(db: &Connection) -> Result<u64> {
    let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    Ok(((number("page_count")? - number("freelist_count")?) * number("page_size")?).unsigned_abs())
}

/// Drops the oldest eighth of what can go, and tells whether there was any. A dropped record
/// keeps its row, so that a rewind can say what it no longer covers.
fn drop_oldest(db: &Connection) -> Result<bool> {
    let cutoff = "
        WITH uses AS (
            SELECT used FROM records WHERE NOT dropped
            UNION ALL SELECT used FROM pins WHERE NOT is_start
        )
        SELECT used FROM uses ORDER BY used LIMIT 1 OFFSET (SELECT count(*) / 8 FROM uses)";
    let Some(cutoff) = db.query_row(cutoff, [], |row| row.get::<_, i64>(0)).optional()? else {
        return Ok(false);
    };
    for statement in [
        "DELETE FROM steps WHERE record IN (SELECT id FROM records WHERE used <= ?)",
        "UPDATE records SET dropped = 1, snapshot = NULL WHERE used <= ? AND NOT dropped",
        "DELETE FROM pins WHERE used <= ? AND NOT is_start",
    ] {
        db.execute(statement, [cutoff])?;
    }
    Ok(true)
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
