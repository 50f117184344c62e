//! What `ps`, `wait` and the board say of a session, and what they do to one that has no process.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::saved_run::SavedState;
use crate::agent::errors_for_open_calls;
use crate::config::Paths;
use crate::conversation::Role;
use crate::protocol::{Ask, Preview};
use crate::store::{ActiveSession, Activity, Session, SessionState, Store, StoredActivity};
use crate::text;

pub(super) const NOT_ANSWERED: &str = "Not run, because its turn ended before the user answered.";
pub const NOTHING_ACTIVE: &str =
    "No session is live or has news. `clyde list` shows the stored ones.";

/// How a session stands, whether or not the user has seen that.
#[derive(Default)]
pub struct StoredStatus {
    pub state: SessionState,
    pub ask: Option<Arc<Ask>>,
    /// What there is to say of its last turn's end that the journal does not hold.
    ending: Option<String>,
}

impl StoredStatus {
    pub fn of(store: &Store, uuid: &str) -> Result<Self> {
        let Some(StoredActivity { activity, saved, .. }) = store.activity::<SavedState>(uuid)?
        else {
            return Ok(Self::default());
        };
        let state = activity.state;
        let ask = saved.ask.filter(|_| state == SessionState::Asking);
        let ending = match state {
            SessionState::Stopped => Some(activity.summary.detail),
            _ => saved.ending.filter(|ending| !ending.is_empty()),
        };
        // An interrupted turn is no news to whoever did that, but its work is not done.
        let was_interrupted = state == SessionState::Idle && ending.is_some();
        Ok(Self { state: if was_interrupted { SessionState::Stopped } else { state }, ask, ending })
    }

    /// Its ask, why it failed or stopped, or its last answer.
    pub fn in_words(&self, store: &Store, uuid: &str) -> Result<String> {
        if let Some(words) = self.ask.as_deref().map(ask_in_words).or(self.ending.clone()) {
            return Ok(words);
        }
        let head = store.find_by_uuid(uuid)?.and_then(|session| session.head);
        let messages = store.window(head)?.messages;
        let of_turn = messages.iter().rev().take_while(|message| !message.is_request());
        let mut replies = of_turn.filter(|message| message.role == Role::Assistant);
        Ok(replies.next().map(|reply| reply.text()).unwrap_or_default())
    }
}

/// What the user must read before the question.
pub fn ask_details(ask: &Ask) -> Vec<String> {
    let mut parts = vec![ask.question.detail.clone()];
    if let Some(permission) = &ask.permission {
        parts.push(format!("{} needs a yes: {}", permission.call.call.name, permission.reason));
        parts.push(match &permission.preview {
            Preview::Command(command) => format!("$ {command}"),
            Preview::Change(change) => format!("{}\n{}", change.path.display(), change.diff()),
            Preview::Text(text) => text.clone(),
        });
    }
    parts.retain(|part| !part.is_empty());
    parts
}

fn ask_in_words(ask: &Ask) -> String {
    let mut parts = ask_details(ask);
    parts.push(ask.question.title.clone());
    for (number, (label, about)) in (1..).zip(&ask.question.choices) {
        let about = if about.is_empty() { String::new() } else { format!(" ({})", about.trim()) };
        parts.push(format!("  {number}. {label}{about}"));
    }
    parts.join("\n")
}

/// Ends the run of a session that has no process, with any ask that waits. Messages that wait become
/// drafts. If it had a run or any of those, it returns their number.
pub fn end_run(store: &Store, session: &Session) -> Result<Option<usize>> {
    let mut journal = store.resume(session)?;
    let Some(StoredActivity { mut activity, mut saved, .. }) =
        store.activity::<SavedState>(&session.uuid)?
    else {
        return Ok(None);
    };
    let waiting = std::mem::take(&mut saved.unsent.waiting);
    let withdrawn = waiting.len();
    saved.unsent.drafts.splice(..0, waiting.into_iter().map(|(input, _)| input));
    if saved.ask.take().is_some() {
        let errors = errors_for_open_calls(&journal.window().messages, NOT_ANSWERED);
        errors.filter(|_| activity.is_resumable).map(|it| journal.append(vec![it])).transpose()?;
        let why = "it was stopped from outside";
        activity = Activity {
            state: SessionState::Stopped,
            since: Timestamp::now(),
            is_resumable: false,
            ..activity
        };
        (activity.summary.detail, activity.summary.ask_id) = (why.into(), None);
        saved.ending = Some(why.into());
    } else {
        activity.is_seen |= activity.state != SessionState::Stopped;
    }
    activity.summary.background = false;
    let had_run = saved.run.take().is_some();
    store.record_activity(&session.uuid, &activity, &saved, false)?;
    store.sync().map(|()| (had_run || withdrawn > 0).then_some(withdrawn))
}

/// Tells those who watch the sessions of a change that no session has made.
pub fn announce_change(paths: &Paths) {
    let _ = std::fs::File::options().write(true).open(paths.activity_bell());
}

pub fn mark_seen(paths: &Paths, store: &Store, session: &Session) -> Result<()> {
    if store.mark_seen(session)? {
        announce_change(paths);
    }
    Ok(())
}

pub fn to_json(ActiveSession { session, since, summary }: &ActiveSession) -> Value {
    json!({
        "name": session.name,
        "state": session.state,
        "detail": summary.detail,
        "since": since,
        "askId": summary.ask_id,
        "branch": summary.branch,
        "linesAdded": summary.lines_added,
        "linesRemoved": summary.lines_removed,
        "cost": summary.cost,
        "background": summary.background,
        "pid": session.running,
        "id": session.uuid,
        "project": session.project.to_string_lossy(),
    })
}

pub const COLUMNS: [&str; 8] =
    ["NAME", "PROJECT", "STATE", "FOR", "BRANCH", "LINES", "COST", "DETAIL"];

/// With `projects`, it says where the session is.
pub fn cells(active: &ActiveSession, projects: Option<&Paths>) -> [String; 8] {
    let ActiveSession { session, since, summary } = active;
    let (added, removed) = (summary.lines_added, summary.lines_removed);
    [
        session.name.clone(),
        projects.map(|paths| paths.shown(&session.project)).unwrap_or_default(),
        session.state.name().into(),
        time_since(*since),
        summary.branch.clone().unwrap_or_default(),
        if added + removed > 0 { format!("+{added} -{removed}") } else { String::new() },
        if summary.cost > 0.0 { text::money(summary.cost) } else { String::new() },
        summary.detail.clone(),
    ]
}

/// A column with nothing in it is left out.
pub fn table(active: &[ActiveSession], projects: Option<&Paths>) -> String {
    let mut rows: Vec<_> = active.iter().map(|it| cells(it, projects)).collect();
    rows.iter_mut().for_each(|[.., detail]| *detail = text::one_line(detail, 60));
    let used: Vec<_> =
        (0..COLUMNS.len()).filter(|at| rows.iter().any(|row| !row[*at].is_empty())).collect();
    let header: Vec<_> = used.iter().map(|at| COLUMNS[*at]).collect();
    text::table(&header, rows.iter().map(|row| used.iter().map(|at| row[*at].clone()).collect()))
}

/// How long it is until a time in the table changes.
pub fn next_tick(active: &[ActiveSession]) -> Option<Duration> {
    let tick = |active: &ActiveSession| {
        let age = Timestamp::now().duration_since(active.since).as_millis().max(0) as u64;
        let unit = if age < 60_000 { 1_000 } else { 60_000 };
        Duration::from_millis(unit - age % unit)
    };
    active.iter().map(tick).min().map(|soonest| soonest.max(Duration::from_millis(250)))
}

fn time_since(then: Timestamp) -> String {
    match Timestamp::now().duration_since(then).as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3_600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
