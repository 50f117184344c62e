//! When a session's process lets go of it, and what becomes of the input that was waiting.

use super::ControlState;
use crate::protocol::{ClientId, Event, Failure, JobSummary, TurnEnd};

/// The reason why a process closes its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseCause {
    /// The user has left the session.
    Exit,
    HangUp,
    Stop,
    /// A signal is ending the process, as at a shutdown. The session's run goes on in the next one.
    Terminate,
    /// The session has nothing to do until a client comes, so it needs no process.
    Park,
}

impl CloseCause {
    /// What cut a turn off, unless the user meant to interrupt it.
    pub fn in_words(self) -> Option<&'static str> {
        match self {
            Self::HangUp => Some("its terminal or editor was closed"),
            Self::Stop => Some("it was stopped from outside"),
            Self::Terminate => Some("its process was ended, as at a shutdown"),
            Self::Exit | Self::Park => None,
        }
    }
}

impl ControlState {
    /// A session in the foreground closes when its last client leaves. That client stays attached, so
    /// that it gets the last events.
    pub(super) fn leave(&mut self, client: ClientId, cause: CloseCause) {
        self.inputs.unsent.drafts.extend(self.inputs.prompts.remove(&client).unwrap_or_default());
        if self.owner == Some(client) || (!self.is_background && self.out.is_last_holder(client)) {
            self.begin_closing(cause, client);
        } else {
            self.out.detach(client);
        }
    }

    pub(super) fn begin_closing(&mut self, cause: CloseCause, by: ClientId) {
        let cuts_job = cause.in_words().is_some() && self.awaited_jobs().next().is_some();
        self.closing.get_or_insert(cause);
        if cuts_job {
            self.take_news(&TurnEnd::Interrupted.into());
        }
        let waiting = self.interrupt(by).into_iter();
        match cause {
            CloseCause::Exit => self.inputs.unsent.drafts.extend(waiting.map(|it| it.input)),
            _ => self.inputs.unsent.waiting.extend(waiting.map(|it| (it.input, it.may_join))),
        }
    }

    /// An ask that would survive a kill must survive a shutdown too, so the session then parks. The
    /// parking is left to the session's own thread, which can drop the turn without interrupting it.
    pub fn terminate(&mut self) {
        self.must_park = self.has_lasting_ask();
        if !self.must_park {
            self.begin_closing(CloseCause::Terminate, 0);
        }
    }

    fn has_lasting_ask(&self) -> bool {
        self.asks.waiting.as_ref().is_some_and(|(ask, _)| ask.is_resumable || ask.is_midway)
    }

    /// Begins to close a session in the background that has nothing to do until someone comes.
    pub fn try_park(&mut self) -> bool {
        if std::mem::take(&mut self.must_park) {
            let cause =
                if self.has_lasting_ask() { CloseCause::Park } else { CloseCause::Terminate };
            self.begin_closing(cause, 0);
            return self.closing == Some(CloseCause::Park);
        }
        let parks = self.may_park() && !self.out.has_clients();
        if parks {
            self.begin_closing(CloseCause::Park, 0);
        }
        parks
    }

    /// Whether nothing but its clients keeps the session's process alive.
    pub(super) fn may_park(&self) -> bool {
        let view = &self.out.view;
        let waits = view.ask.as_ref().map_or(!view.is_busy(), |ask| ask.is_resumable);
        let is_quiet = self.asks.holds_every_call(view) && view.status.jobs_that_end_at_exit() == 0;
        let is_kept = |job: &JobSummary| self.asks.turn.job_notices.contains_key(&job.id);
        let is_quiet = is_quiet
            && (view.ask.is_none()
                || view.status.jobs.iter().all(|job| !job.is_awaited || is_kept(job)));
        let is_free = self.is_background && self.loan.is_none();
        waits && is_quiet && is_free && !self.is_stopping() && !self.is_kept_for_agent
    }

    /// After a crash, input may still wait, and an ask or a turn be open.
    pub fn close(&mut self, resumable: bool, crash: Option<Failure>) {
        self.begin_closing(CloseCause::Stop, 0);
        self.close_ask();
        if self.cancel.is_some() {
            let end = crash.clone().map_or(TurnEnd::Interrupted, TurnEnd::Failed);
            self.finish_turn(end.into(), false);
        }
        self.out.release_replies(usize::MAX, None);
        self.out.emit(Event::Closed { resumable, crash });
        self.out.detach_all();
    }
}
