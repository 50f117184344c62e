//! Deleting sessions by name or by age.

use std::path::Path;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::inspection::files_of;
use crate::config::Paths;
use crate::sessions::branches;
use crate::store::{Session, Store};
use crate::workspace::Project;

#[derive(Default)]
pub struct DeleteOutcome {
    pub deleted: Vec<Session>,
    /// Each with the reason.
    pub kept: Vec<(Session, String)>,
}

/// Deletes all that it can. A session is kept if it is running or has been used since it was
/// looked up, or, unless `force`, if its worktree holds work that is nowhere else.
pub fn delete(
    paths: &Paths,
    store: &Store,
    sessions: &[Session],
    force: bool,
) -> Result<DeleteOutcome> {
    let mut outcome = DeleteOutcome::default();
    for session in sessions.iter().cloned() {
        match delete_one(&paths_of(paths, &session), store, &session, force) {
            Ok(()) => outcome.deleted.push(session),
            Err(error) => outcome.kept.push((session, format!("{error:#}"))),
        }
    }
    if !outcome.deleted.is_empty() {
        store.scrub().and(branches::scrub(paths)).context(
            "the session is deleted, but its text stays in the store until a later delete succeeds",
        )?;
    }
    Ok(outcome)
}

/// Why the session would be kept, as far as that can be told without locking it.
pub fn obstacle(
    paths: &Paths,
    store: &Store,
    session: &Session,
    force: bool,
) -> Result<Option<String>> {
    let name = &session.name;
    if let Some(pid) = session.running {
        return Ok(Some(format!(
            "the session {name} is running in process {pid}. Close it before you delete it"
        )));
    }
    if force {
        return Ok(None);
    }
    let work = branches::unmerged_work(&paths_of(paths, session), store, session)?;
    Ok(work.map(|work| format!("{name} is kept: {}. `clyde merge` brings that over; `clyde delete --force` discards it", work.trim_end_matches('.'))))
}

fn delete_one(paths: &Paths, store: &Store, session: &Session, force: bool) -> Result<()> {
    let condemned = store.condemn(session)?;
    let Some(now) = store.find_by_uuid(&session.uuid)? else { return Ok(()) };
    if now.last_used != session.last_used {
        bail!("{} is kept: it has just been used", session.name);
    }
    if let Some(obstacle) = obstacle(paths, store, &Session { running: None, ..now }, force)? {
        bail!(obstacle);
    }
    branches::forget(paths, store, session)?;
    for (_, file) in files_of(paths, session).iter().filter(|(_, file)| file.exists()) {
        std::fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display()))?;
    }
    store.delete(condemned)
}

/// The paths as they are from inside the session's project.
fn paths_of(paths: &Paths, session: &Session) -> Paths {
    let mut own = paths.clone();
    if session.project != paths.project.main {
        own.project = Project::around(&session.project, &paths.home, &paths.worktrees);
        own.cwd.clone_from(&session.project);
    }
    own
}

/// The sessions last used before `cutoff`. `None` covers every project.
pub fn unused_since(
    store: &Store,
    project: Option<&Path>,
    cutoff: Timestamp,
) -> Result<Vec<Session>> {
    Ok(store.list(project)?.into_iter().filter(|session| session.last_used < cutoff).collect())
}
