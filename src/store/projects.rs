//! Following a project whose folder was moved.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, Row, params};

use super::Store;
use super::columns::key;
use super::names::free_name;
pub use crate::workspace::folder_identity as identity;

pub fn path_in(row: &Row<'_>, column: usize) -> rusqlite::Result<PathBuf> {
    Ok(OsStr::from_bytes(row.get_ref(column)?.as_bytes()?).into())
}

fn is_real(folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|real| real == folder)
}

/// Whether the folder at `project` has left `old`. One that is mounted in two places has not. One
/// that was replaced by a link has.
pub fn has_moved(old: &Path, project: &Path) -> bool {
    !is_real(old) || identity(old) != identity(project)
}

impl Store {
    /// Where this folder was when it got sessions that have not followed it yet.
    pub fn earlier_paths(&self, project: &Path) -> Result<Vec<PathBuf>> {
        let Some(folder) = identity(project) else { return Ok(Vec::new()) };
        let mut earlier = self.database.read(|db| {
            // Two ranges of the index, so that the project's own rows are not read.
            let mut query = db.prepare_cached(
                "SELECT project FROM sessions WHERE folder = ?1 AND project < ?2
                 UNION SELECT project FROM sessions WHERE folder = ?1 AND project > ?2",
            )?;
            let paths = query.query_map(params![folder, key(project)], |row| path_in(row, 0))?;
            Ok(paths.collect::<Result<Vec<_>, _>>()?)
        })?;
        earlier.retain(|old| has_moved(old, project));
        Ok(earlier)
    }

    /// Brings over the sessions that this folder had under an earlier path.
    pub(super) fn follow(&self, project: &Path) -> Result<()> {
        for old in self.earlier_paths(project)? {
            let folder = identity(project).unwrap_or_default();
            self.database.write(|db| adopt(db, &old, is_real(&old), project, &folder))?;
        }
        Ok(())
    }
}

/// Gives a session to a project, under a name that is free there.
pub fn assign(db: &Connection, session: i64, name: &str, project: &Path) -> Result<()> {
    db.prepare_cached("UPDATE sessions SET project = ?, folder = ?, name = ? WHERE id = ?")?
        .execute(params![
            key(project),
            identity(project),
            free_name(db, project, name)?,
            session
        ])?;
    Ok(())
}

/// Where another folder has taken the old path, its own sessions stay.
fn adopt(db: &Connection, old: &Path, is_taken: bool, new: &Path, folder: &str) -> Result<()> {
    let moved: Vec<(i64, String)> = db
        .prepare("SELECT id, name FROM sessions WHERE project = ?1 AND (folder = ?2 OR NOT ?3)")?
        .query_map(params![key(old), folder, is_taken], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    moved.into_iter().try_for_each(|(id, name)| assign(db, id, &name, new))
}
