//! The state of a session in words, which is derived from its events alone.

use std::sync::Arc;

use jiff::Timestamp;

use super::asks::SavedTurn;
use super::inputs::UnsentInput;
use crate::protocol::{Ask, SessionView, TurnEnd, TurnOutcome};
use crate::spec::Mode;
use crate::store::{Activity, ActivitySummary, SessionState};
use crate::text::one_line;

const DETAIL_CHARS: usize = 200;

/// What a session must store, so that it can be shown and carried on without its process.
#[derive(Default)]
pub struct StateSnapshot {
    pub activity: Activity,
    pub ask: Option<Arc<Ask>>,
    pub turn: SavedTurn,
    /// What there is to say of a turn's end that the journal does not hold.
    pub ending: Option<String>,
    pub unsent: UnsentInput,
    /// The mode that the user has moved to.
    pub chosen_mode: Option<Mode>,
    /// How many messages this process has added to the journal.
    pub messages: u64,
}

/// How a turn's end stands on the board, and what the journal does not say of it.
pub fn of_outcome(
    outcome: &TurnOutcome,
    stopped_by: Option<&str>,
    is_command: bool,
) -> (Activity, Option<String>) {
    let (state, text) = match (&outcome.end, stopped_by) {
        (TurnEnd::Done, _) => (SessionState::Done, outcome.answer.clone()),
        (TurnEnd::Interrupted, None) => {
            return (
                activity(SessionState::Idle, Timestamp::now(), ""),
                Some("it was interrupted".into()),
            );
        }
        (TurnEnd::Interrupted, Some(cause)) => (SessionState::Stopped, cause.into()),
        (end, _) => (SessionState::Failed, end.problem().unwrap_or_default()),
    };
    let is_in_journal = state == SessionState::Done && outcome.rounds > 0 && !is_command;
    (activity(state, Timestamp::now(), &text), (!is_in_journal).then_some(text))
}

pub fn of_ask(ask: &Ask, since: Timestamp) -> Activity {
    let mut asking = activity(SessionState::Asking, since, &ask.headline());
    asking.is_resumable = ask.is_resumable || ask.is_midway;
    (asking.summary.ask_id, asking.summary.is_midway) = (Some(ask.id), ask.is_midway);
    asking.summary.is_cut_off = ask.is_midway && ask.is_resumable;
    asking
}

pub fn of_turn(view: &SessionView, final_answer: Option<&str>) -> Option<Activity> {
    let turn = view.turn.as_ref()?;
    let call = view.calls.first().map(|running| running.info.title());
    let usual = if turn.text.is_empty() { "Thinking" } else { "Replying" };
    let doing = turn.activity.as_deref().or(call.as_deref()).unwrap_or(usual);
    let working = activity(SessionState::Working, turn.since, final_answer.unwrap_or(doing));
    Some(Activity { is_resumable: final_answer.is_some(), ..working })
}

pub fn between_turns(since: Timestamp, doing: &str) -> Activity {
    activity(SessionState::Working, since, doing)
}

pub fn idle() -> Activity {
    activity(SessionState::Idle, Timestamp::now(), "")
}

fn activity(state: SessionState, since: Timestamp, detail: &str) -> Activity {
    let detail = one_line(&detail[..detail.floor_char_boundary(8 * DETAIL_CHARS)], DETAIL_CHARS);
    Activity {
        state,
        since,
        summary: ActivitySummary { detail, ..<_>::default() },
        ..<_>::default()
    }
}
