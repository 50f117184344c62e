//! `up --bg`: each declared session gets a host once nothing stands in its way.

use anyhow::Result;

use super::actions::start;
use super::opening::retrying;
use crate::config::Paths;
use crate::control::connection::borrow;
use crate::protocol::SessionView;
use crate::sessions::declared::{FolderUse, LockedQueue, QueueEntry};
use crate::sessions::{OpenRequest, resolve};
use crate::store::Store;

/// Starts all that can run now, and returns how each start went.
pub async fn start_queued(
    paths: &Paths,
    store: &Store,
    queue: &mut LockedQueue<'_>,
) -> Result<Vec<(String, Result<SessionView>)>> {
    let (paths, mut starts) = (&Paths::find(&paths.project.main)?, Vec::new());
    while let Some((entry, folder_use)) = queue.next()? {
        let started = start_entry(paths, store, &entry, folder_use).await;
        queue.note_start(&entry.name, started.as_ref().err().map(|error| format!("{error:#}")))?;
        starts.push((entry.name, started));
    }
    Ok(starts)
}

async fn start_entry(
    paths: &Paths,
    store: &Store,
    entry: &QueueEntry,
    folder_use: FolderUse,
) -> Result<SessionView> {
    let assignment = entry.plan(paths, store)?;
    let opening = OpenRequest { attended: true, ..assignment.opening(folder_use) };
    // A session that is live keeps its process, which would not read the opening.
    if let Some(session) = store.find(&paths.project.main, &entry.name)? {
        let mark = || async {
            let _borrowed = borrow(paths, store, &session).await?;
            store.resume(&session)?.change_setup(|setup| setup.marks.extend(opening.marks.clone()))
        };
        retrying(mark).await?;
    }
    start(paths, resolve(paths, opening)?, Some(assignment.first_input()), None).await
}
