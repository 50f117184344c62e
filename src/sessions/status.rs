//! How a session stands, as read and changed from outside its process.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::declared;
use super::saved_run::SavedState;
use crate::agent::errors_for_open_calls;
use crate::config::Paths;
use crate::conversation::Role;
use crate::protocol::{Ask, AskPreview};
use crate::store::{ActiveSession, Activity, Session, SessionState, Store, StoredActivity};
use crate::workspace::Project;

const NOT_ANSWERED: &str = "Not run, because its turn ended before the user answered.";
pub const CUT_OFF: &str = "The call that asked was cut off with its process. Your answer holds if the \
model makes that call again.";

/// How a session stands, whether or not the user has seen that.
#[derive(Default)]
pub struct StoredStatus {
    pub state: SessionState,
    pub ask: Option<Arc<Ask>>,
    /// The call that asks has ended with its process.
    pub is_cut_off: bool,
    /// The id of the job that it waits for between turns.
    pub awaited_job: Option<String>,
    /// What there is to say of its last turn's end that the journal does not hold.
    pub ending: Option<String>,
    /// The texts that wait for its next prompt.
    pub unsent: Vec<String>,
}

impl StoredStatus {
    pub fn of(store: &Store, uuid: &str) -> Result<Self> {
        let Some(StoredActivity { activity, saved, .. }) = store.activity::<SavedState>(uuid)?
        else {
            return Ok(Self::default());
        };
        let state = activity.state;
        let ask = saved.ask.filter(|_| state == SessionState::Asking);
        let is_cut_off = ask.is_some() && activity.summary.is_cut_off;
        let awaited_job = activity.summary.awaited_job;
        let ending = match state {
            SessionState::Stopped => Some(activity.summary.detail),
            _ => saved.ending.filter(|ending| !ending.is_empty()),
        };
        // An interrupted turn is no news to whoever did that, but its work is not done.
        let was_interrupted = state == SessionState::Idle && ending.is_some();
        let unsent = saved.unsent.waiting.into_iter().map(|(input, _)| input);
        Ok(Self {
            unsent: unsent.chain(saved.unsent.drafts).map(|input| input.text).collect(),
            state: if was_interrupted { SessionState::Stopped } else { state },
            ask,
            is_cut_off,
            awaited_job,
            ending,
        })
    }

    pub fn failure(self) -> Option<String> {
        self.ending.filter(|_| self.state == SessionState::Failed)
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

/// The live sessions, those with news and those that are queued, the needy first.
pub fn active(paths: &Paths, store: &Store, covers_all: bool) -> Result<Vec<ActiveSession>> {
    let project = (!covers_all).then_some(paths.project.main.as_path());
    // One that starts between the two readings is then in both, and not in neither.
    let queued = declared::queued(paths, store, project)?.into_iter().map(|queued| queued.row);
    let mut active = store.active(project)?;
    // An ask may wait for days, and its call meets the branch of now.
    for row in active.iter_mut().filter(|it| it.session.state == SessionState::Asking) {
        let Session { setup, project, .. } = &row.session;
        row.summary.branch = branch_in(paths, setup.worktree.as_ref().unwrap_or(project));
    }
    for row in queued {
        match active.iter_mut().find(|it| it.session.has_name_of(&row.session)) {
            Some(earlier) if earlier.since < row.since => *earlier = row,
            Some(_) => {}
            None => active.push(row),
        }
    }
    active.sort_by_key(|it| (it.session.state, it.since));
    Ok(active)
}

pub fn branch_in(paths: &Paths, folder: &Path) -> Option<String> {
    folder.is_dir().then(|| Project::around(folder, &paths.home, &paths.worktrees).branch())?
}

/// What the user must read before the question.
pub fn ask_details(ask: &Ask) -> Vec<String> {
    let mut parts = vec![ask.question.detail.clone()];
    if let Some(permission) = &ask.permission {
        parts.push(format!("{} needs a yes: {}", permission.call.call.name, permission.reason));
        parts.push(match &permission.preview {
            AskPreview::Command(command) => format!("$ {command}"),
            AskPreview::Change(change) => format!("{}\n{}", change.path.display(), change.diff()),
            AskPreview::Text(text) => text.clone(),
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
    if let Some(ask) = saved.ask.take() {
        let errors = errors_for_open_calls(&journal.window().messages, NOT_ANSWERED);
        let is_unrun = activity.is_resumable && ask.precedes_its_call();
        errors.filter(|_| is_unrun).map(|it| journal.append(vec![it])).transpose()?;
        let why = "it was stopped from outside";
        activity = Activity {
            state: SessionState::Stopped,
            since: Timestamp::now(),
            is_resumable: false,
            ..activity
        };
        let summary = &mut activity.summary;
        (summary.detail, summary.ask_id) = (why.into(), None);
        (summary.is_midway, summary.is_cut_off) = (false, false);
        (saved.ending, saved.turn) = (Some(why.into()), <_>::default());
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
    paths.open_activity_bell();
}

pub fn mark_seen(paths: &Paths, store: &Store, session: &Session) -> Result<()> {
    if store.mark_seen(session)? {
        announce_change(paths);
    }
    Ok(())
}
