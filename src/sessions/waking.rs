//! Taking a session up where its last process left it.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::declared;
use super::runner::SessionRunner;
use super::saved_run::{SavedRun, SavedState};
use super::status::CUT_OFF;
use crate::agent::{TurnStart, errors_for_open_calls};
use crate::control::StateSnapshot;
use crate::conversation::Context;
use crate::protocol::{Answer, Ask, NoticeLevel, Op, TurnEnd, TurnOutcome, UserInput};
use crate::store::{Activity, ActivitySummary, SessionState, StoredActivity};

impl SessionRunner {
    pub(super) fn wake(&mut self) -> Result<()> {
        if let Some(note) = self.fork_note {
            self.close_open_calls(note)?;
        }
        let (journal, control) = (&self.conversation.journal, self.control.clone());
        let stored = match self.opening.target.is_resume() {
            true => journal.store().activity::<SavedState>(&journal.session().uuid)?,
            false => None,
        };
        let Some(StoredActivity { mut activity, head, saved }) = stored else {
            let activity = Activity { since: jiff::Timestamp::now(), ..Activity::default() };
            control.restore(StateSnapshot { activity, ..StateSnapshot::default() });
            return Ok(());
        };
        let name = shlex::try_quote(&journal.session().name)?;
        ensure!(
            control.attended || activity.state != SessionState::Asking,
            "{name} waits for an answer; `clyde wait {name}` shows the ask, and `clyde stop {name}` \
             ends the turn"
        );
        let mut facts = self.recorder.facts();
        facts.lines = (activity.summary.lines_added, activity.summary.lines_removed);
        facts.stored = Some((activity.clone(), saved.clone()));
        drop(facts);
        self.restore_mode(&saved, activity.state == SessionState::Asking);
        let SavedState { ask, turn, ending, mut unsent, run, .. } = saved;
        self.config().jobs.recall(turn.job_notices.clone());
        let is_unrun = ask.as_deref().is_some_and(Ask::precedes_its_call);
        let mut ask = ask.filter(|_| activity.state == SessionState::Asking);
        let of_run =
            run.as_ref().filter(|run| control.attended && (run.is_background || ask.is_some()));
        if let Some(why) = of_run.and_then(SavedRun::lost_folder) {
            control.warn(format!("{why}, so it now works in {}", self.paths().cwd.display()));
            // The call would mean something else in another folder.
            if ask.take().is_some() {
                if is_unrun {
                    self.close_open_calls(&format!("Not run, because {why}."))?;
                }
                activity.summary = ActivitySummary { detail: why, ..ActivitySummary::default() };
                activity.is_resumable = false;
            }
        }
        if let Some(run) =
            run.filter(|run| control.attended && (run.is_background || ask.is_some()))
        {
            *self.config().policy.grants.lock() = run.grants;
            if ask.is_some() {
                self.config().session.costs.carry_over(run.spent);
            }
        }
        if ask.is_none() && matches!(activity.state, SessionState::Asking | SessionState::Working) {
            activity.state = SessionState::Stopped;
        }
        let window = self.conversation.window();
        let mut later = window.ids.iter().zip(&window.messages).filter(|(id, _)| Some(**id) > head);
        let has_arrived = later.any(|(_, message)| message.is_request());
        let in_hand = unsent.in_hand.take().filter(|_| !has_arrived);
        let was_under_way = in_hand.is_none() && !window.messages.is_empty();
        unsent.waiting.splice(..0, in_hand.map(|input| (input, false)));
        // `up` is about to send again what a kill had kept from the journal.
        let resent = self.opening.marks.get(declared::MARK).map(|record| &record["message"]);
        unsent.waiting.retain(|(input, _)| resent.is_none_or(|message| *message != input.text));

        let is_cut = activity.state == SessionState::Stopped;
        // It has failed, or was interrupted.
        let ended_early = ending.is_some() && activity.state != SessionState::Done;
        let is_unfinished = ended_early && self.opening.is_interactive() && self.is_unanswered();
        let is_driven = self.opening.runs_waiting_input;
        let mut waiting = Vec::new();
        if ask.is_some() || is_driven {
            waiting = std::mem::take(&mut unsent.waiting);
        } else if control.attended {
            unsent.drafts.splice(..0, unsent.waiting.drain(..).map(|(input, _)| input));
        }
        self.parked_ask.clone_from(&ask);
        control.restore(StateSnapshot {
            activity,
            ask,
            turn,
            ending,
            unsent,
            ..StateSnapshot::default()
        });
        if self.parked_ask.is_some() {
            control.apply(Op::Queue(UserInput::default()));
        } else if (is_cut && control.attended) || is_unfinished {
            control.update_status(|status| status.was_cut_off = true);
            if is_cut && !is_driven {
                control
                    .notify(NoticeLevel::Info, "Its last turn was cut off. /continue carries on.");
            }
        }
        // What waits counts on the turn before it.
        if is_cut && was_under_way && !waiting.is_empty() && resent.is_none() {
            control.apply(Op::Queue("/continue".to_owned().into()));
        }
        for (input, may_join) in waiting {
            control.apply(if may_join { Op::Send(input) } else { Op::Queue(input) });
        }
        Ok(())
    }

    fn close_open_calls(&mut self, result: &str) -> Result<()> {
        let errors = errors_for_open_calls(&self.conversation.window().messages, result);
        errors.map_or(Ok(()), |errors| self.conversation.commit(vec![errors]))
    }

    /// Goes on with the turn that an earlier process left at this ask.
    pub(super) async fn take_up_ask(&mut self, ask: Arc<Ask>) -> Result<TurnOutcome> {
        if !ask.is_midway {
            return self.continue_turn(TurnStart::AskAgain).await;
        }
        let control = self.control.clone();
        control.notify(NoticeLevel::Info, CUT_OFF);
        let asking = control.ask(Ask { is_resumable: true, ..Ask::clone(&ask) });
        let Some(answer) = self.attend_to(asking).await else {
            return Ok(TurnEnd::Interrupted.into());
        };
        let asked = match &ask.permission {
            Some(permission) => format!("{}: {}", permission.call.title(), permission.reason),
            None => ask.question.title.clone(),
        };
        let said = match answer {
            Answer::No => "said no, so do not try that again".into(),
            Answer::Words(words) if ask.permission.is_some() => format!("answered: {words}"),
            _ => "answered. If you repeat the call as it was, it gets that answer".into(),
        };
        let told = format!(
            "A call was cut off while it waited for the user ({asked}). The user has since {said}."
        );
        self.conversation.queue_context([Context::new("answer", told)]);
        self.continue_turn(TurnStart::CarryOn).await
    }

    fn restore_mode(&self, saved: &SavedState, is_mid_turn: bool) {
        let now = self.control.mode();
        let Some(mode) = saved.mode_on_waking(&self.opening, now, self.usual_mode, is_mid_turn)
        else {
            if self.opening.save_on_resume {
                self.control.apply(Op::SetMode(now));
            }
            return;
        };
        if mode != now {
            self.control.apply(Op::SetMode(mode));
        }
        let has_lapsed = saved.run_that_goes_on().is_some_and(|run| run.mode != mode);
        if now.is_looser_than(mode) || has_lapsed {
            let notice = format!(
                "The mode is {}. A tighter mode lasts, and a looser one does not.",
                mode.name()
            );
            self.control.notify(NoticeLevel::Info, notice);
        }
    }
}
