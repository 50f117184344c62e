//! The checkpoints' own database: content by hash, and snapshots.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior, params};

use crate::files;
use crate::store::EntryId;
use crate::workspace::{ContentId, Snapshot, clock};

const FILE: &str = "checkpoints.db";
/// The next value for `used`, given the current time as its parameter. It is later than that of
/// every record, so the order holds even if the clock goes back.
pub(super) const NEXT_USE: &str = "max(?, ifnull((SELECT max(used) + 1 FROM records), 0))";

/// Starts the key of the snapshot from before a message, which is `message/SESSION/MESSAGE/COMMIT`.
/// Any other pin has a folder as its key.
pub(super) const MESSAGE_PINS: &str = "message/";
/// The pins whose key starts with the first parameter.
pub(super) const STARTS_WITH: &str = "root >= ?1 AND root < CAST(?1 || '~' AS BLOB)";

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
    CREATE INDEX IF NOT EXISTS records_by_position ON records (position);
    CREATE INDEX IF NOT EXISTS steps_by_path ON steps (path);
    PRAGMA user_version = 3;
    COMMIT;";

pub(super) struct CheckpointStore {
    db: Mutex<Connection>,
    pub folder: Option<PathBuf>,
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
            // It holds copies of secrets. SQLite gives its other files the same mode.
            if path.metadata().is_ok_and(|about| about.mode() & 0o077 != 0) {
                let _ = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600));
            }
            db.busy_timeout(Duration::from_secs(30))?;
            db.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -512")?;
            // Changing the journal mode does not wait for other processes, so they take turns.
            let turn = folder.map(|folder| File::create(folder.join("setup.lock"))).transpose()?;
            turn.as_ref().map(File::lock).transpose()?;
            if db.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? < 3 {
                db.execute_batch(SCHEMA)?;
            }
            db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304")?;
            // An updated row would leave its old form in the page, to outlast a delete.
            db.execute_batch("PRAGMA secure_delete = FAST")?;
            Ok(db)
        };
        let db = open().map_err(|error| {
            let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
            let next = match code {
                Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                    "it is damaged; if you move it away, earlier turns cannot be rewound"
                }
                _ => "see that its folder is writable and its disk has room",
            };
            error.context(format!("cannot open {} ({next})", path.display()))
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

    pub fn keep(&self, copies: &[(ContentId, Vec<u8>)]) -> Result<()> {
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
        // The caller's hold keeps the latest snapshot's pages from being swept away.
        let latest = self.pin_of(root, Pin::Latest)?.map(|id| self.content(id)).transpose()?;
        let latest = latest.flatten().unwrap_or_default();
        let stored: HashSet<_> = latest.as_chunks().0.iter().map(|id| ContentId(*id)).collect();
        self.write(|db| {
            let mut page_ids = Vec::new();
            for (id, page) in snapshot.pages() {
                (!stored.contains(&id)).then(|| put(db, id, &page())).transpose()?;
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
        self.pin_of(root, kind)?.map_or(Ok(None), |id| self.snapshot(id))
    }

    fn pin_of(&self, root: &Path, kind: Pin) -> Result<Option<ContentId>> {
        let query = "SELECT snapshot FROM pins WHERE root = ? AND is_start = ?";
        let key = params![root.as_os_str().as_bytes(), kind == Pin::Start];
        Ok(self.db().query_row(query, key, |row| row.get(0).map(ContentId)).optional()?)
    }

    /// Keeps the snapshot from before a message, with the commit that was checked out, unless there
    /// is one.
    pub fn pin_message(
        &self,
        session: &str,
        message: EntryId,
        head: &str,
        snapshot: ContentId,
    ) -> Result<()> {
        let key = message_key(session, message);
        self.write(|db| {
            match db
                .prepare_cached(&format!("SELECT 1 FROM pins WHERE {STARTS_WITH}"))?
                .exists([key.as_bytes()])?
            {
                true => Ok(()),
                false => pin(db, format!("{key}{head}").as_ref(), Pin::Latest, snapshot),
            }
        })
    }

    /// The commit and the snapshot that [`Self::pin_message`] was given.
    pub fn at_message(
        &self,
        session: &str,
        message: EntryId,
    ) -> Result<Option<(String, Snapshot)>> {
        let key = message_key(session, message);
        let query = format!("SELECT CAST(root AS TEXT), snapshot FROM pins WHERE {STARTS_WITH}");
        let read = |row: &Row<'_>| Ok((row.get::<_, String>(0)?, ContentId(row.get(1)?)));
        let Some((named, id)) = self.db().query_row(&query, [key.as_bytes()], read).optional()?
        else {
            return Ok(None);
        };
        Ok(self.snapshot(id)?.map(|files| (named[key.len()..].to_owned(), files)))
    }

    /// Updates the stored paths after these sessions' project, or a worktree of it, has moved.
    pub fn follow(&self, sessions: &[String], old: &Path, new: &Path) -> Result<()> {
        let moved = |column: &str| {
            let rest = format!("substr({column}, length(?1) + 1)");
            format!(
                "{column} = CAST(?2 || {rest} AS BLOB)
                 WHERE substr({column}, 1, length(?1)) = ?1 AND substr({rest}, 1, 1) IN (x'', x'2f')"
            )
        };
        let [old, new] = [old, new].map(|path| path.as_os_str().as_bytes());
        self.write(|db| {
            let own = "IN (SELECT id FROM records WHERE session = ?3)";
            for session in sessions {
                let row = params![old, new, session];
                db.prepare_cached(&format!("UPDATE steps SET {} AND record {own}", moved("path")))?
                    .execute(row)?;
                db.prepare_cached(&format!("UPDATE records SET {} AND id {own}", moved("root")))?
                    .execute(row)?;
            }
            db.execute("UPDATE OR REPLACE pins SET root = ?2 WHERE root = ?1", [old, new])?;
            Ok(())
        })
    }
}

fn message_key(session: &str, message: EntryId) -> String {
    format!("{MESSAGE_PINS}{session}/{}/", message.0)
}

pub(super) fn put(db: &Connection, id: ContentId, content: &[u8]) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO objects VALUES (?, ?)")?;
    insert.execute(params![id.0, content])?;
    Ok(())
}

pub(super) fn pin(db: &Connection, root: &Path, kind: Pin, snapshot: ContentId) -> Result<()> {
    let row = params![root.as_os_str().as_bytes(), kind == Pin::Start, snapshot.0, clock::now()];
    db.execute(&format!("INSERT OR REPLACE INTO pins VALUES (?, ?, ?, {NEXT_USE})"), row)?;
    Ok(())
}

fn get(db: &Connection, id: ContentId) -> Result<Option<Vec<u8>>> {
    let mut select = db.prepare_cached("SELECT content FROM objects WHERE id = ?")?;
    Ok(select.query_row([id.0], |row| row.get(0)).optional()?)
}

/// The `wanted` pages of a snapshot. `None` if one of them is gone.
pub(super) fn load(
    db: &Connection,
    id: ContentId,
    wanted: &mut dyn FnMut(ContentId) -> bool,
) -> Result<Option<Snapshot>> {
    let Some(page_ids) = get(db, id)? else { return Ok(None) };
    let pages = page_ids.as_chunks().0.iter().map(|id| ContentId(*id));
    let pages = Vec::from_iter(pages.filter(|page| wanted(*page)));
    let mut snapshot = Snapshot::for_pages(pages.len());
    // One read for all the pages takes the database's locks once.
    let _reading = db.is_autocommit().then(|| db.unchecked_transaction()).transpose()?;
    let mut select = db.prepare_cached("SELECT content FROM objects WHERE id = ?")?;
    for page in pages {
        let add = |row: &Row<'_>| Ok(snapshot.add_page(page, row.get_ref(0)?.as_blob()?));
        if select.query_row([page.0], add).optional()?.flatten().is_none() {
            return Ok(None);
        }
    }
    Ok(Some(snapshot))
}
