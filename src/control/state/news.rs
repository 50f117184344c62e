//! What a session has to tell a user who is not watching it, as `clyde ps` and the board show it.

use super::{CloseCause, ControlState};
use crate::control::asks::AskState;
use crate::control::report::{self, StateSnapshot};
use crate::protocol::wire::ClientRole;
use crate::protocol::{FailureKind, TurnEnd, TurnOutcome};
use crate::store::{Activity, SessionState};
use crate::text::count;

impl ControlState {
    /// A command's result becomes the session's news only if nobody has seen it. Even then, a success
    /// does not replace the news of a turn that failed or was cut off.
    pub(super) fn end_command(&mut self, outcome: &TurnOutcome) {
        let is_seen = self.out.has_viewer() || self.closing == Some(CloseCause::Exit);
        let sender = self.out.view.turn.as_ref().and_then(|turn| self.out.role(turn.id.client));
        let is_told = sender == Some(ClientRole::Visitor) && !self.has_begun;
        let is_unfinished = matches!(self.news.state, SessionState::Failed | SessionState::Stopped);
        let has_failed = outcome.end.problem().is_some();
        let news_stands = match self.is_conclusive {
            true => has_failed && is_told,
            false => is_seen || is_told || (!has_failed && (is_unfinished || self.was_cut_off)),
        };
        if news_stands {
            self.news.is_seen |= is_seen && self.news.state == SessionState::Done;
            let was_cut_off = self.was_cut_off;
            self.update_status(|status| status.was_cut_off = was_cut_off);
        } else if is_seen {
            (self.news, self.ending) = (report::idle(), None);
        } else {
            self.take_news(outcome);
        }
    }

    /// Turns the waiting messages into drafts after a failure. They may rely on the work that failed,
    /// and their turns would replace the news of that failure.
    pub(super) fn hold_back_waiting(&mut self) {
        let held = self.withdraw(0);
        if let Some(ending) = self.ending.as_mut().filter(|_| !held.is_empty()) {
            let name = self.out.view.status.quoted_name();
            let messages = count(held.len(), "waiting message");
            *ending +=
                &format!("\nIts prompt holds {messages}, unsent; see `clyde attach {name}`.");
        }
        self.inputs.unsent.drafts.extend(held.into_iter().map(|it| it.input));
    }

    pub(super) fn take_news(&mut self, outcome: &TurnOutcome) {
        let stopped_by = self.closing.and_then(CloseCause::in_words);
        (self.news, self.ending) = report::of_outcome(outcome, stopped_by, self.is_command);
        self.news.is_seen = self.out.has_viewer() && self.news.state != SessionState::Stopped;
    }

    pub fn see_news(&mut self) {
        self.news.is_seen = true;
    }

    pub fn report(&self) -> StateSnapshot {
        let asking = self.asks.waiting.as_ref().map(|(ask, since)| report::of_ask(ask, *since));
        let working = || report::of_turn(&self.out.view, self.final_answer.as_deref());
        let activity = asking.or_else(working);
        let held_up =
            self.out.view.is_busy().then(|| "Waiting for a rewind, merge or rename".into());
        let job =
            self.awaited_jobs().next().map(|job| format!("Waiting for its job: {}", job.title));
        let between_turns = |doing: String| report::between_turns(self.news.since, &doing);
        let activity = activity.or(held_up.or(job).map(between_turns));
        let mut activity = activity.unwrap_or_else(|| self.news.clone());
        activity.is_seen |= activity.state == SessionState::Idle;
        activity.summary.cost = self.out.view.status.usage.cost;
        activity.summary.awaited_job = self.awaited_jobs().next().map(|job| job.id.clone());
        activity.summary.is_lent = self.loan.is_some();
        activity.summary.background = self.is_background;
        StateSnapshot {
            activity,
            ask: self.asks.waiting.as_ref().map(|(ask, _)| ask.clone()),
            turn: self.asks.turn.clone(),
            ending: self.ending.clone().filter(|_| self.out.view.turn.is_none()),
            unsent: self.inputs.to_save(),
            chosen_mode: self.chosen_mode,
            messages: self.messages,
        }
    }

    /// Takes up where another process left off.
    pub fn restore(&mut self, snapshot: StateSnapshot) {
        let StateSnapshot { activity, ask, turn, ending, unsent, .. } = snapshot;
        self.asks = AskState::restored(ask.map(|ask| (ask, activity.since)), turn);
        self.news = if self.asks.waiting.is_some() { Activity::default() } else { activity };
        let failure = ending.clone().filter(|_| self.news.state == SessionState::Failed);
        self.out.view.last_end = failure.map(|it| TurnEnd::Failed(FailureKind::Other.because(it)));
        (self.ending, self.inputs.unsent, self.inputs.lent_drafts) = (ending, unsent, Vec::new());
    }
}
