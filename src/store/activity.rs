//! What each session is doing, for `ps` and the board, and what it keeps while it has no process.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::columns::{json_in, key, time_in};
use super::state::is_live;
use super::{EntryId, Session, SessionState, Store};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    pub state: SessionState,
    pub since: Timestamp,
    pub is_seen: bool,
    /// Whether a kill would leave its ask to be answered or, for a turn, its work done.
    pub is_resumable: bool,
    pub summary: ActivitySummary,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ActivitySummary {
    /// What it does or asks, or how it ended, on one line.
    pub detail: String,
    pub ask_id: Option<u64>,
    /// Whether the call that asks had begun to run, and whether it has since ended with its process.
    pub is_midway: bool,
    pub is_cut_off: bool,
    pub awaited_job: Option<String>,
    /// Its process lives on, but has let another have its lock.
    pub is_lent: bool,
    pub branch: Option<String>,
    pub lines_added: usize,
    pub lines_removed: usize,
    pub cost: f64,
    pub background: bool,
}

/// A session's whole row. Its state is that of now, whether or not it has been seen.
pub struct StoredActivity<T> {
    pub activity: Activity,
    /// The session's head when it was written.
    pub head: Option<EntryId>,
    pub saved: T,
}

/// A line of `ps`.
#[derive(Clone, Debug)]
pub struct ActiveSession {
    pub session: Session,
    pub since: Timestamp,
    pub summary: ActivitySummary,
}

impl Session {
    /// Stands in for a session that is queued. It has no id, and nothing of it is stored.
    pub fn unstarted(project: &Path, name: &str) -> Self {
        Self { uuid: String::new(), ..Self::new(project, name.into(), <_>::default()) }
    }

    pub fn is_started(&self) -> bool {
        !self.uuid.is_empty()
    }

    pub fn has_name_of(&self, other: &Self) -> bool {
        (&self.name, &self.project) == (&other.name, &other.project)
    }
}

const OF_UUID: &str = "session = (SELECT id FROM sessions WHERE uuid = ?)";

impl Store {
    /// `is_open` is false for the last record of a process.
    pub fn record_activity(
        &self,
        uuid: &str,
        activity: &Activity,
        saved: &impl Serialize,
        is_open: bool,
    ) -> Result<()> {
        let Activity { state, since, is_seen, is_resumable, summary } = activity;
        let pid = if is_open { std::process::id() } else { 0 };
        let (summary, saved) = (serde_json::to_string(summary)?, serde_json::to_string(saved)?);
        let since = since.as_microsecond();
        self.database.write(|db| {
            // Another process may have seen this very news meanwhile.
            let mut record = db.prepare_cached(
                "INSERT OR REPLACE INTO activity
                 SELECT id, ?2, ?3, ?4 OR EXISTS
                     (SELECT 1 FROM activity WHERE session = id AND (state, since) = (?2, ?3) AND seen),
                     ?5, head, ?6, ?7, ?8
                 FROM sessions WHERE uuid = ?1",
            )?;
            let values = params![uuid, state.name(), since, is_seen, pid, is_resumable, summary, saved];
            Ok(record.execute(values).map(drop)?)
        })
    }

    pub fn forget_activity(&self, uuid: &str) -> Result<()> {
        let forget = format!("DELETE FROM activity WHERE {OF_UUID}");
        self.database.write(|db| Ok(db.execute(&forget, [uuid]).map(drop)?))
    }

    /// Takes the news of a session that has ended its turn off the board. Returns whether it had any.
    /// A session stays there while it is in a pod, which may be spending.
    pub fn mark_seen(&self, session: &Session) -> Result<bool> {
        use SessionState::{Done, Failed, Stopped};
        let mark = format!("UPDATE activity SET seen = 1 WHERE NOT seen AND {OF_UUID}");
        let mark = |db: &rusqlite::Connection| Ok(db.execute(&mark, [&session.uuid])? > 0);
        let is_over = matches!(session.state, Done | Failed | Stopped) && !session.is_in_pod();
        Ok(is_over && self.database.write(mark)?)
    }

    pub fn activity<T: DeserializeOwned + Default>(
        &self,
        uuid: &str,
    ) -> Result<Option<StoredActivity<T>>> {
        self.activity_under(uuid, || self.holders().of(uuid))
    }

    fn activity_under<T: DeserializeOwned + Default>(
        &self,
        uuid: &str,
        holder: impl FnOnce() -> Option<u32>,
    ) -> Result<Option<StoredActivity<T>>> {
        let query = format!(
            "SELECT state, since, seen, pid, at_head, summary, saved,
                    resumable AND at_head IS (SELECT head FROM sessions WHERE id = session)
             FROM activity WHERE {OF_UUID}"
        );
        let read = || {
            self.database.read(|db| {
                let mut query = db.prepare_cached(&query)?;
                let mut rows = query.query([uuid])?;
                let Some(row) = rows.next()? else { return Ok(None) };
                let activity = Activity {
                    state: SessionState::named(row.get_ref(0)?.as_str()?),
                    since: time_in(row, 1)?,
                    is_seen: row.get(2)?,
                    is_resumable: row.get(7)?,
                    summary: json_in(row, 5)?,
                };
                // What another version saved must not keep the session from opening.
                let saved = json_in(row, 6).unwrap_or_default();
                Ok(Some((
                    StoredActivity { activity, head: row.get(4)?, saved },
                    row.get::<_, u32>(3)?,
                )))
            })
        };
        let Some((mut stored, mut pid)) = read()? else { return Ok(None) };
        let mut holder = holder();
        // Between the two readings, its process may have ended in good order, or another begun.
        while pid != 0 && holder != Some(pid) {
            let (earlier, now) = (pid, self.holders().of(uuid));
            let Some(again) = read()? else { return Ok(None) };
            ((stored, pid), holder) = (again, now);
            if pid == earlier {
                break;
            }
        }
        let activity = &mut stored.activity;
        let state = activity
            .state
            .now(is_live(holder, pid, activity.summary.is_lent), activity.is_resumable);
        if std::mem::replace(&mut activity.state, state) != state && state == SessionState::Stopped
        {
            activity.summary.detail = "its process ended in the middle of a turn".into();
            activity.summary.ask_id = None;
        }
        let summary = &mut activity.summary;
        summary.is_cut_off |= summary.is_midway && holder != Some(pid);
        summary.is_cut_off &= state == SessionState::Asking;
        Ok(Some(stored))
    }

    /// The live sessions and those with news. `None` covers every project.
    pub fn active(&self, project: Option<&Path>) -> Result<Vec<ActiveSession>> {
        project.map(|project| self.follow(project)).transpose()?;
        let clauses = "WHERE s.id IN (SELECT session FROM activity WHERE pid OR NOT seen)
                       AND (?1 IS NULL OR +project = ?1)";
        let mut active = Vec::new();
        for mut session in self.select(clauses, [project.map(key)])? {
            let Some(stored) =
                self.activity_under::<IgnoredAny>(&session.uuid, || session.running)?
            else {
                continue;
            };
            let Activity { state, since, is_seen, mut summary, .. } = stored.activity;
            session.state = state.shown(session.running.is_some(), is_seen);
            // What cut it off is over, now that it is open again.
            if (state, session.state) == (SessionState::Stopped, SessionState::Idle) {
                summary.detail = "its last turn was cut off, and can be carried on".into();
            }
            if session.pod_hold().is_some() {
                summary.detail = "held, since its pod was lost; `clyde up` says more".into();
            } else if session.running.is_none() && session.is_in_pod() {
                summary.detail = "left in its pod; `clyde up` takes it up again".into();
            }
            if session.running.is_some() || session.state != SessionState::Idle {
                active.push(ActiveSession { session, since, summary });
            }
        }
        Ok(active)
    }

    /// Makes what is committed survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.database.sync()
    }
}
