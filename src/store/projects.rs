//! Following a project whose folder was moved.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use rusqlite::{Connection, Row, params};

use super::Store;
use super::columns::key;
use super::names::free_name;

pub fn path_in(row: &Row<'_>, column: usize) -> rusqlite::Result<PathBuf> {
    Ok(OsStr::from_bytes(row.get_ref(column)?.as_bytes()?).into())
}

/// What `mv` keeps and `cp -r` does not. The time of birth tells apart folders that had one inode
/// in turn; the device is left out because its number can change at a restart.
pub fn identity(folder: &Path) -> Option<String> {
    let metadata = folder.metadata().ok()?;
    let born = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(format!("{:x}-{:x}", metadata.ino(), born.as_nanos()))
}

impl Store {
    /// Brings over the sessions that this folder had under an earlier path.
    pub(super) fn follow(&self, project: &Path) -> Result<()> {
        let Some(folder) = identity(project) else { return Ok(()) };
        let earlier = self.database.read(|db| {
            // Two ranges of the index, so that the project's own rows are not read.
            let mut query = db.prepare_cached(
                "SELECT project FROM sessions WHERE folder = ?1 AND project < ?2
                 UNION SELECT project FROM sessions WHERE folder = ?1 AND project > ?2",
            )?;
            let paths = query.query_map(params![folder, key(project)], |row| path_in(row, 0))?;
            Ok(paths.collect::<Result<Vec<_>, _>>()?)
        })?;
        for old in earlier {
            // A folder that is mounted in two places has not moved. One replaced by a link has.
            let is_real = old.canonicalize().is_ok_and(|real| real == old);
            if !is_real || identity(&old).as_ref() != Some(&folder) {
                self.database.write(|db| adopt(db, &old, is_real, project, &folder))?;
            }
        }
        Ok(())
    }
}

/// Where another folder has taken the old path, its own sessions stay.
fn adopt(db: &Connection, old: &Path, is_taken: bool, new: &Path, folder: &str) -> Result<()> {
    let moved: Vec<(i64, String)> = db
        .prepare("SELECT id, name FROM sessions WHERE project = ?1 AND (folder = ?2 OR NOT ?3)")?
        .query_map(params![key(old), folder, is_taken], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    for (id, name) in moved {
        db.prepare_cached("UPDATE sessions SET project = ?, folder = ?, name = ? WHERE id = ?")?
            .execute(params![key(new), folder, free_name(db, new, &name)?, id])?;
    }
    Ok(())
}
