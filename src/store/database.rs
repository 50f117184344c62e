//! The connection: opening, migrating, transactions, durability and closing.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::index;
use super::location::Location;
use super::lock::Lock;
use super::waiting::{LONGEST_SLEEP, StoreBusy, sleep, wait};

/// A database's version is the number of these that it has had. A released one never changes.
pub const MIGRATIONS: [&str; 4] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
];
pub const VERSION: u32 = MIGRATIONS.len() as u32;

/// Emptying the log costs three syncs, and each launch reads what is left in it. A log up to this
/// size is read in a fraction of the time of one sync, so it is left for a later exit.
const LOG_BYTES_LEFT_AT_EXIT: u64 = 512 << 10;

pub struct Database {
    connection: Mutex<Connection>,
    /// `None` in memory.
    pub location: Option<Location>,
}

impl Database {
    pub fn open(location: Location) -> Result<Self> {
        let connection = connect(&location).map_err(|error| explain(error, Some(&location)))?;
        Ok(Self { connection: connection.into(), location: Some(location) })
    }

    pub fn in_memory() -> Result<Self> {
        let mut connection = Connection::open_in_memory()?;
        connection.execute_batch("PRAGMA temp_store = MEMORY")?;
        migrate(&mut connection)?;
        Ok(Self { connection: connection.into(), location: None })
    }

    /// Runs `work` on one snapshot. It waits for no writer.
    pub fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    /// Commits all of `work` or none. The write lock is taken first, because SQLite can wait for
    /// it only then.
    pub fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    /// Commits `step` for as long as it says that there is more, and lets others write in between.
    pub fn write_in_steps(&self, step: impl Fn(&Connection) -> Result<bool>) -> Result<()> {
        while self.write(&step)? {
            sleep(2 * LONGEST_SLEEP);
        }
        Ok(())
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        self.directly(|connection| {
            let transaction = connection.transaction_with_behavior(behavior)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
    }

    /// For what cannot run inside a transaction.
    pub fn directly<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        work(&mut self.connection.lock()).map_err(|error| explain(error, self.location.as_ref()))
    }

    /// Commits are in the log, or were synced as they left it. SQLite holds no lock on that file,
    /// so it is safe to open and close it here.
    pub fn sync(&self) -> Result<()> {
        let Some(log) = self.location.as_ref().map(Location::log) else { return Ok(()) };
        File::open(&log)
            .and_then(|log| log.sync_data())
            .with_context(|| format!("cannot save {} to disk", log.display()))
    }

    /// Indexes and empties a long log, unless that would mean waiting for another process.
    fn tidy(&self) -> Result<()> {
        let Some(location) = &self.location else { return Ok(()) };
        let wrote = self.connection.lock().total_changes() > 0;
        if !wrote || fs::metadata(location.log())?.len() <= LOG_BYTES_LEFT_AT_EXIT {
            return Ok(());
        }
        self.connection.lock().busy_timeout(Duration::ZERO)?;
        self.write(index::catch_up)?;
        if empty_log(&self.connection.lock())? {
            // The first write to a log syncs its header. Better now than in the next launch.
            self.write(|db| Ok(db.pragma_update(None, "user_version", version(db)?)?))?;
        }
        Ok(())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // All is committed already, and a later exit can do this instead.
        let _ = self.tidy();
    }
}

/// Moves the log into the database and truncates it. False if another process was in the way.
pub fn empty_log(db: &Connection) -> Result<bool> {
    Ok(!db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0))?)
}

fn connect(location: &Location) -> Result<Connection> {
    let mut setting_up = None;
    // Whoever changes the journal mode is refused, and not kept waiting, if others are reading. So
    // nobody opens a database without a log, as a new one is, but under the lock.
    if !location.log().exists() || !location.file.exists() {
        setting_up = Some(Lock::of_schema(&location.locks())?);
        // SQLite gives the log the mode of the database. A failure is reported by the open below.
        let _ = File::options().write(true).create_new(true).mode(0o600).open(&location.file);
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(&location.file, flags)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.busy_handler(Some(wait))?;
    db.set_prepared_statement_cache_capacity(32);
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -256")?;
    // Whatever is freed or moved is overwritten with zeros, so a delete has no old copies to find.
    db.execute_batch("PRAGMA secure_delete = ON")?;
    let found = version(&db)?;
    if found > VERSION {
        bail!(NewerStore { file: location.file.clone(), format: found });
    }
    if found < VERSION || setting_up.is_some() {
        let _lock = setting_up.map_or_else(|| Lock::of_schema(&location.locks()), Ok)?;
        db.execute_batch("PRAGMA journal_mode = WAL")?;
        migrate(&mut db)?;
    }
    Ok(db)
}

pub fn version(db: &Connection) -> Result<u32> {
    Ok(db.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

/// All of them or none, so that a kill leaves a format that was released.
fn migrate(db: &mut Connection) -> Result<()> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (migration, number) in MIGRATIONS.iter().zip(1..).skip(version(&transaction)? as usize) {
        if number == 4 {
            drop_fts_shards(&transaction)?;
        }
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", number)?;
    }
    Ok(transaction.commit()?)
}

/// Formats 2 and 3 had a table for each shard of the index, which SQL alone cannot name.
fn drop_fts_shards(db: &Connection) -> Result<()> {
    let drops = "SELECT ifnull(group_concat('DROP TABLE words_' || id, ';'), '') FROM shards";
    Ok(db.execute_batch(&db.query_row(drops, [], |row| row.get::<_, String>(0))?)?)
}

#[derive(Debug)]
pub struct NewerStore {
    file: std::path::PathBuf,
    format: u32,
}

impl std::fmt::Display for NewerStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} was written by a newer clyde (format {}; this one reads up to {VERSION}) and was \
             left as it is. Run `clyde update`, or set storeDir to use another store",
            self.file.display(),
            self.format
        )
    }
}

/// Adds the file and the next step to an error of SQLite's.
fn explain(error: anyhow::Error, location: Option<&Location>) -> anyhow::Error {
    let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
    let (Some(code), Some(location)) = (code, location) else { return error };
    let next = match code {
        ErrorCode::DiskFull | ErrorCode::SystemIoFailure => {
            "What was saved earlier is safe. Free some disk space, or set storeDir to another disk"
        }
        ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied => {
            "Make it and its folder writable, or set storeDir"
        }
        ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase => {
            "It is damaged; `clyde doctor --repair` saves what can be read"
        }
        ErrorCode::DatabaseBusy => "Another program holds it; close that one, and try again",
        _ => "Run `clyde doctor`",
    };
    let told = format!("cannot use the session store {}: {error}. {next}", location.file.display());
    if code == ErrorCode::DatabaseBusy { StoreBusy(told).into() } else { anyhow!(told) }
}
