//! What each request does to the waiting input, the open ask and the mode.

mod closing;
mod news;

use std::sync::Arc;

pub use closing::CloseCause;
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::asks::AskState;
use super::broadcast::Broadcast;
use super::inputs::{InputQueue, WaitingInput};
use crate::conversation::Context;
use crate::protocol::wire::ClientRole;
use crate::protocol::{
    Answer, Ask, ClientId, Event, Failure, FailureKind, JobSummary, Op, Reply, RequestId,
    SessionStatus, TurnEnd, TurnOutcome, UserInput,
};
use crate::spec::Mode;
use crate::store::Activity;

#[derive(Default)]
pub struct ControlState {
    pub out: Broadcast,
    pub inputs: InputQueue,
    pub asks: AskState,
    pub mode: Mode,
    pub closing: Option<CloseCause>,
    /// Whether the session has a process of its own, and so can outlive its clients.
    pub is_hosted: bool,
    pub is_background: bool,
    /// Messages wait for the end of the running turn.
    pub is_unsteerable: bool,
    /// Whether the running turn may stop between two rounds for a change of model, and has done so.
    pub may_pause: bool,
    pub has_paused: bool,
    /// The output of the user's commands during this turn, which the model has yet to get.
    pub shared: Vec<Context>,
    /// The client in whose process the session runs, if it has no host.
    pub owner: Option<ClientId>,
    /// The request that has borrowed the session's lock. No turn starts meanwhile.
    pub loan: Option<RequestId>,
    pub offers_bypass: bool,
    /// Another agent runs a job or holds a draft, which would end with it.
    pub is_kept_for_agent: bool,
    launched_in: Mode,
    chosen_mode: Option<Mode>,
    /// Interrupts the turn. It exists as soon as an input is accepted, so that no interrupt is missed.
    cancel: Option<CancellationToken>,
    /// Whether the running turn is that of a command.
    is_command: bool,
    /// Whether the running turn has begun any work.
    has_begun: bool,
    /// Whether the running command checks, delivers or replaces the session's work.
    pub is_conclusive: bool,
    /// Whether the turn before the running one was cut off, and so can be carried on.
    was_cut_off: bool,
    own_requests: u64,
    messages: u64,
    /// The model's last turn ended in good order, so the end of one of its jobs starts another.
    pub awaits_jobs: bool,
    /// Set once the running turn has done its work, and only starts other sessions.
    pub final_answer: Option<String>,
    /// The process must end, and the turn is to park wherever it stands.
    must_park: bool,
    /// How the last turn ended.
    news: Activity,
    ending: Option<String>,
}

impl ControlState {
    pub fn own_request(&mut self) -> RequestId {
        self.own_requests += 1;
        RequestId { client: 0, number: self.own_requests }
    }

    pub fn handle(&mut self, id: RequestId, op: Op) -> Result<Reply, Failure> {
        match op {
            Op::Send(_) | Op::Queue(_) | Op::Borrow | Op::KeepRunning if self.closing.is_some() => {
                return Err(FailureKind::Closing.because("the session is closing"));
            }
            Op::Send(input) => self.enqueue(WaitingInput { id, input, may_join: true }),
            Op::Queue(input) => self.enqueue(WaitingInput { id, input, may_join: false }),
            Op::Withdraw | Op::Interrupt => {
                let by = id.client;
                let taken = if matches!(op, Op::Interrupt) {
                    self.interrupt(by)
                } else {
                    self.withdraw(by)
                };
                // Another client was told that its message is safe, and this one may be killed.
                let to = taken.first().filter(|_| by == 0).map_or(by, |it| it.id.client);
                if by == 0 && self.out.role(to) != Some(ClientRole::Viewer) {
                    self.inputs.unsent.drafts.extend(taken.into_iter().map(|it| it.input));
                } else {
                    let of_others = taken.into_iter().filter(|it| it.id.client != to);
                    self.inputs.lent_drafts.extend(of_others.map(|it| it.input));
                }
            }
            Op::Answer { id, answer } => self.answer(id, answer)?,
            Op::SetMode(Mode::BypassPermissions) if !self.may_bypass() => {
                let refusal = FailureKind::Usage.because("only a launch can grant this mode");
                return Err(refusal.with_hint("start clyde with --yolo"));
            }
            Op::SetMode(mode) => (self.mode, self.chosen_mode) = (mode, Some(mode)),
            Op::Explain { .. } => {}
            Op::TakeDrafts => self.lend_drafts(id.client),
            Op::SaveDrafts(drafts) => {
                self.inputs.lent_drafts.clear();
                self.inputs.prompts.remove(&id.client);
                self.inputs.unsent.drafts.extend(drafts);
            }
            Op::NoteDrafts(drafts) => {
                self.inputs.lent_drafts.clear();
                self.inputs.prompts.insert(id.client, drafts);
            }
            // A terminal that only looks on can leave it to the program that opened it.
            Op::KeepRunning
                if self.owner.is_some_and(|owner| owner != id.client)
                    && self.out.role(id.client) == Some(ClientRole::Viewer) => {}
            Op::KeepRunning if !self.is_hosted => {
                let what = if self.out.view.status.incognito {
                    "an incognito session"
                } else {
                    "this session"
                };
                let refusal = format!("{what} never outlives the program that opened it");
                return Err(FailureKind::Usage.because(refusal));
            }
            Op::KeepRunning => self.is_background = true,
            Op::Borrow
                if self.out.view.is_busy()
                    || !self.out.view.calls.is_empty()
                    || self.loan.is_some() =>
            {
                let name = self.out.view.status.quoted_name();
                let hint =
                    format!("`clyde wait {name}` waits for it, and `clyde stop {name}` stops it");
                return Err(FailureKind::Other
                    .because(format!("{name} is at work"))
                    .with_hint(hint));
            }
            Op::Borrow => self.loan = Some(id),
            Op::Park if self.closing.is_some() => {}
            Op::Park
                if self.may_park()
                    && self.out.has_only_visitors()
                    && self.out.view.ask.is_none() =>
            {
                self.begin_closing(CloseCause::Park, 0)
            }
            Op::Park => return Err(FailureKind::Other.because("the session is in use")),
            Op::Detach => self.leave(id.client, CloseCause::Exit),
            Op::HangUp => self.leave(id.client, CloseCause::HangUp),
            Op::Close => self.begin_closing(CloseCause::Exit, id.client),
            Op::Stop => self.begin_closing(CloseCause::Stop, id.client),
        }
        self.advance();
        Ok(Reply::Done)
    }

    /// A session of `-p` or `up` ends with its own work, so another client's message would be lost.
    pub fn refusal(&self, id: RequestId, op: &Op) -> Option<Failure> {
        self.owner.filter(|owner| ![0, *owner].contains(&id.client))?;
        (self.out.view.status.is_unattended && matches!(op, Op::Send(_) | Op::Queue(_))).then(
            || {
                let name = self.out.view.status.quoted_name();
                let refusal = FailureKind::Other
                    .because(format!("{name} runs under -p or `up`, and ends with that work"));
                refusal.with_hint(format!("send this after `clyde wait {name}`"))
            },
        )
    }

    fn enqueue(&mut self, waiting: WaitingInput) {
        if self.out.role(waiting.id.client) == Some(ClientRole::Viewer) {
            self.inputs.lent_drafts.clear();
            self.inputs.prompts.remove(&waiting.id.client);
        }
        self.inputs.enqueue(waiting);
    }

    fn lend_drafts(&mut self, to: ClientId) {
        let drafts = std::mem::take(&mut self.inputs.unsent.drafts);
        if !drafts.is_empty() {
            self.inputs.lent_drafts.extend(drafts.iter().cloned());
            self.out.emit(Event::Returned { inputs: Vec::new(), drafts, to });
        }
    }

    fn interrupt(&mut self, by: ClientId) -> Vec<WaitingInput> {
        self.cancel.iter().for_each(CancellationToken::cancel);
        self.withdraw(by)
    }

    fn withdraw(&mut self, by: ClientId) -> Vec<WaitingInput> {
        let waiting: Vec<_> = self.inputs.waiting.drain(..).collect();
        // What the session stops on its own goes back to whoever wrote it.
        if let Some(to) = waiting.first().map(|it| if by == 0 { it.id.client } else { by }) {
            let (inputs, drafts) = waiting.iter().map(|it| (it.id, it.input.clone())).unzip();
            self.out.emit(Event::Returned { inputs, drafts, to });
        }
        waiting
    }

    /// Starts the next turn if none runs.
    pub fn advance(&mut self) {
        if self.cancel.is_none()
            && self.loan.is_none()
            && let Some(WaitingInput { id, input, .. }) = self.inputs.waiting.pop_front()
        {
            (self.inputs.accepted, self.cancel) = (Some(input), Some(CancellationToken::new()));
            (self.was_cut_off, self.is_conclusive) = (self.out.view.status.was_cut_off, false);
            self.out.start_turn(id);
            return self.update_status(|status| status.was_cut_off = false);
        }
        self.update_status(|_| {});
    }

    /// The jobs whose end the model is waiting to hear of, between its turns.
    fn awaited_jobs(&self) -> impl Iterator<Item = &JobSummary> {
        let waits = self.awaits_jobs && self.closing.is_none() && self.cancel.is_none();
        self.out.view.status.jobs.iter().filter(move |job| waits && job.is_awaited)
    }

    /// An empty input is the session's own, for a turn that tells the model of a job's end.
    pub fn take_turn(&mut self) -> Option<(UserInput, CancellationToken)> {
        if self.loan.is_none() && self.awaited_jobs().any(|job| !job.running) {
            let id = self.own_request();
            self.inputs.enqueue(WaitingInput { id, input: UserInput::default(), may_join: false });
            self.advance();
        }
        let input = self.inputs.accepted.take()?;
        self.inputs.take_in_hand(&input);
        (self.is_command, self.is_unsteerable, self.has_begun) = (input.is_command(), false, false);
        Some((input, self.cancel.clone()?))
    }

    pub fn finish_turn(&mut self, outcome: TurnOutcome, attended: bool) {
        self.final_answer = None;
        if outcome.rounds > 0 || !self.is_command {
            self.awaits_jobs = attended && outcome.end == TurnEnd::Done && outcome.rounds > 0;
        }
        if self.closing != Some(CloseCause::Park) || self.asks.waiting.is_none() {
            self.asks.end_turn();
            if self.is_command && outcome.rounds == 0 {
                self.end_command(&outcome);
            } else {
                self.take_news(&outcome);
            }
            let has_failed =
                outcome.end.problem().is_some() && !(self.is_command && outcome.rounds == 0);
            if has_failed && attended && !self.out.has_viewer() {
                self.hold_back_waiting();
            }
        }
        self.out.emit(Event::Finished(Box::new(outcome)));
        (self.cancel, self.inputs.unsent.in_hand) = (None, None);
        self.advance();
    }

    pub fn emit(&mut self, event: Event) {
        if let Event::Message { message, .. } = &event {
            self.messages += 1;
            self.inputs.unsent.in_hand.take_if(|_| message.is_request());
        }
        self.has_begun |= event.shows_work();
        self.asks.follow(&event);
        self.out.emit(event);
    }

    /// Puts text in the prompt of the client that started this turn, or keeps it for a later one.
    pub fn give_back(&mut self, draft: UserInput) {
        let to = self.out.view.turn.as_ref().map_or(0, |turn| turn.id.client);
        self.inputs.unsent.in_hand = None;
        if self.closing.is_some() || self.out.role(to) != Some(ClientRole::Viewer) {
            self.inputs.unsent.drafts.push(draft.clone());
        }
        self.out.emit(Event::Returned { inputs: Vec::new(), drafts: vec![draft], to });
    }

    pub fn is_stopping(&self) -> bool {
        self.closing.is_some() || self.cancel.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    pub fn is_steered(&self) -> bool {
        !self.is_unsteerable && self.inputs.waiting.front().is_some_and(WaitingInput::steers)
    }

    pub fn take_steering(&mut self) -> Option<UserInput> {
        let input = self.is_steered().then(|| self.join(0))??;
        self.inputs.take_in_hand(&input);
        Some(input)
    }

    pub fn take_command(
        &mut self,
        wanted: impl Fn(&UserInput) -> bool,
    ) -> Option<(ClientId, UserInput)> {
        let place = self.inputs.waiting.iter().position(|it| it.may_join && wanted(&it.input))?;
        Some((self.inputs.waiting[place].id.client, self.join(place)?))
    }

    pub fn wants_pause(&self) -> bool {
        self.may_pause
            && self.inputs.waiting.iter().any(|it| it.may_join && it.input.changes_model())
    }

    /// A change of model that waits was sent before the client forked the session, so it holds on
    /// both sides. This leaves one copy as the session's own, and one for the client to take along.
    pub fn copy_model_changes_for(&mut self, client: ClientId) {
        for mut waiting in std::mem::take(&mut self.inputs.waiting) {
            if waiting.input.changes_model() {
                let id = match waiting.id.client == client {
                    true => std::mem::replace(&mut waiting.id, self.own_request()),
                    false => RequestId { client, number: 0 },
                };
                self.inputs.waiting.push_back(WaitingInput { id, ..waiting.clone() });
            }
            self.inputs.waiting.push_back(waiting);
        }
    }

    /// Sends a client to another session, with what it has queued here.
    pub fn move_client(&mut self, to: ClientId, uuid: String, greeting: Option<String>) {
        let (own, others): (Vec<_>, Vec<_>) =
            self.inputs.waiting.drain(..).partition(|waiting| waiting.id.client == to);
        self.inputs.waiting = others.into();
        self.inputs.prompts.remove(&to);
        let inputs = own.into_iter().map(|waiting| (waiting.id, waiting.input)).collect();
        self.emit(Event::Moved { to, uuid, inputs, greeting });
    }

    fn join(&mut self, place: usize) -> Option<UserInput> {
        let WaitingInput { id, input, .. } = self.inputs.waiting.remove(place)?;
        self.out.emit(Event::Joined(id));
        self.update_status(|_| {});
        Some(input)
    }

    fn may_bypass(&self) -> bool {
        self.offers_bypass || self.launched_in == Mode::BypassPermissions
    }

    pub fn set_launch_mode(&mut self, launched_in: Mode, keeps_current: bool) {
        self.launched_in = launched_in;
        if !keeps_current || (self.mode == Mode::BypassPermissions && !self.may_bypass()) {
            (self.mode, self.chosen_mode) = (launched_in, None);
        }
    }

    pub fn update_status(&mut self, update: impl FnOnce(&mut SessionStatus)) {
        let mut status = Box::new(self.out.view.status.clone());
        update(&mut status);
        (status.mode, status.may_bypass) = (self.mode, self.may_bypass());
        status.background = self.is_background;
        status.waiting = self.inputs.waiting.iter().map(|it| it.input.shown().into()).collect();
        if *status != self.out.view.status {
            self.out.emit(Event::Status(status));
        }
    }

    /// Returns whether the ask is new, and not one that an earlier process had put already.
    pub fn open_ask(&mut self, ask: Ask, answer_to: oneshot::Sender<Answer>) -> bool {
        let ask = Arc::new(ask);
        let earlier = self.asks.waiting.take().filter(|(earlier, _)| earlier.id == ask.id);
        self.asks.waiting =
            Some((ask.clone(), earlier.as_ref().map_or(Timestamp::now(), |(_, since)| *since)));
        self.asks.answer_to = Some(answer_to);
        self.out.emit(Event::Ask(ask));
        earlier.is_none()
    }

    fn answer(&mut self, id: u64, answer: Answer) -> Result<(), Failure> {
        if self.closing.is_some() {
            return Err(FailureKind::Closing.because("the session is closing"));
        }
        let Some(ask) = self.out.view.ask.as_ref().filter(|ask| ask.id == id) else {
            return Err(FailureKind::TooLate.because("that question is no longer waiting"));
        };
        if !ask.accepts(&answer) {
            return Err(FailureKind::Usage.because("pick one of the choices"));
        }
        self.asks.note_answer(ask, &answer);
        self.close_ask().map(|answer_to| answer_to.send(answer));
        Ok(())
    }

    pub fn close_ask(&mut self) -> Option<oneshot::Sender<Answer>> {
        let (answer_to, id) = (self.asks.answer_to.take()?, self.out.view.ask.as_ref()?.id);
        self.asks.waiting.take_if(|_| self.closing != Some(CloseCause::Park));
        self.out.emit(Event::AskClosed(id));
        Some(answer_to)
    }
}
