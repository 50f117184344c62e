//! What `ps` and the board show of the sessions that are queued.

use std::fs::File;
use std::path::Path;

use anyhow::Result;

use super::state::{Queue, QueueBlockers, QueueStage, is_at_work, lock_file, queue_file};
use crate::config::Paths;
use crate::files;
use crate::sessions::declared::assignment::AssignmentRecord;
use crate::store::{ActiveSession, ActivitySummary, Session, SessionState, Store};

/// A line of `ps` for a session that has not been started.
pub struct QueuedSession {
    pub row: ActiveSession,
    /// The session whose ask holds it up.
    pub asker: Option<Session>,
}

impl Queue {
    fn rows(
        &self,
        project: &Path,
        store: &Store,
        is_moving: impl Fn() -> bool,
    ) -> Result<Vec<QueuedSession>> {
        let found = self.entries.iter().map(|entry| entry.session(store, project));
        let sessions = found.collect::<Result<Vec<_>>>()?;
        let in_state = |state| sessions.iter().flatten().find(|session| session.state == state);
        let asker = in_state(SessionState::Asking);
        let moves = in_state(SessionState::Working).is_some() || is_moving();
        let mut rows: Vec<QueuedSession> = Vec::new();
        let mut blockers = QueueBlockers::new(&self.members, store, project);
        for (entry, session) in self.entries.iter().zip(&sessions) {
            let is_done =
                session.as_ref().and_then(AssignmentRecord::of).is_some_and(|it| it.is_done());
            if entry.stage == QueueStage::Started
                || is_done
                || session.as_ref().is_some_and(is_at_work)
            {
                continue;
            }
            let behind = |name: &str| (SessionState::Working, format!("Queued behind {name}"));
            let ((state, detail), asker) = match (&entry.stage, &blockers.of(entry)?) {
                (QueueStage::Failed(problem), _) => ((SessionState::Failed, problem.clone()), None),
                (_, Some(parent)) => {
                    let queued = rows.iter().find(|it| it.row.session.name == *parent);
                    let begun =
                        sessions.iter().flatten().find(|it| it.name == *parent && is_at_work(it));
                    match (queued.filter(|it| it.row.session.state == SessionState::Working), begun)
                    {
                        (Some(queued), _) => (behind(parent), queued.asker.clone()),
                        (_, Some(begun)) => (
                            behind(parent),
                            (begun.state == SessionState::Asking).then(|| begun.clone()),
                        ),
                        _ if queued.is_none() && store.find(project, parent)?.is_none() => {
                            let why =
                                format!("no session is named {parent}; `clyde up --bg` starts one");
                            ((SessionState::Stopped, why), None)
                        }
                        _ => (
                            (SessionState::Stopped, format!("it starts once {parent} is done")),
                            None,
                        ),
                    }
                }
                _ if moves => ((SessionState::Working, "Queued".into()), None),
                _ if let Some(asker) = asker => (behind(&asker.name), Some(asker.clone())),
                _ => (
                    (
                        SessionState::Stopped,
                        "its queue was cut off; `clyde up --bg` carries on".into(),
                    ),
                    None,
                ),
            };
            let session =
                session.clone().unwrap_or_else(|| Session::unstarted(project, &entry.name));
            let summary = ActivitySummary { detail, background: true, ..<_>::default() };
            let row = ActiveSession {
                session: Session { state, ..session },
                since: entry.since,
                summary,
            };
            rows.push(QueuedSession { row, asker });
        }
        Ok(rows)
    }
}

/// With no project, this covers them all.
pub fn queued(paths: &Paths, store: &Store, project: Option<&Path>) -> Result<Vec<QueuedSession>> {
    let all = || files::children(&paths.clyde_home.join("queues"));
    let mut rows = Vec::new();
    for file in project.map_or_else(all, |project| vec![queue_file(paths, project)]) {
        let is_locked =
            || File::open(lock_file(paths, &file)).is_ok_and(|it| it.try_lock_shared().is_err());
        let mut queue = Queue::read(&file)?;
        while queue.entries.iter().any(|entry| entry.stage != QueueStage::Started) {
            let own = queue.rows(project.unwrap_or(queue.project.as_ref()), store, is_locked)?;
            // It may have moved on while its sessions were read.
            let earlier = std::mem::replace(&mut queue, Queue::read(&file)?);
            if earlier == queue {
                rows.extend(own);
                break;
            }
        }
    }
    Ok(rows)
}
