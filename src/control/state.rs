//! What each request does to the waiting input, the open ask and the mode.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::broadcast::Broadcast;
use crate::protocol::{
    Answer, Ask, ClientId, Event, Failure, FailureKind, Op, Reply, RequestId, SessionStatus,
    TurnEnd, TurnOutcome, UserInput,
};
use crate::spec::Mode;

#[derive(Default)]
pub struct ControlState {
    pub out: Broadcast,
    pub mode: Mode,
    pub is_closing: bool,
    may_bypass: bool,
    /// Set from the moment that an input is accepted, so that no interrupt can slip past it.
    cancel: Option<CancellationToken>,
    /// The input of a turn that the main loop has yet to take.
    accepted: Option<UserInput>,
    /// Those that steer come first.
    waiting: VecDeque<WaitingInput>,
    own_requests: u64,
    asks_made: u64,
    answer_to: Option<oneshot::Sender<Answer>>,
}

struct WaitingInput {
    id: RequestId,
    input: UserInput,
    /// It was sent, not queued, so the running turn may take it.
    may_join: bool,
}

impl WaitingInput {
    fn steers(&self) -> bool {
        self.may_join && !self.input.is_command()
    }
}

impl ControlState {
    pub fn own_request(&mut self) -> RequestId {
        self.own_requests += 1;
        RequestId { client: 0, number: self.own_requests }
    }

    pub fn handle(&mut self, id: RequestId, op: Op) -> Result<Reply, Failure> {
        match op {
            Op::Send(_) | Op::Queue(_) if self.is_closing => {
                return Err(FailureKind::TooLate.because("the session is closing"));
            }
            Op::Send(input) => self.enqueue(WaitingInput { id, input, may_join: true }),
            Op::Queue(input) => self.enqueue(WaitingInput { id, input, may_join: false }),
            Op::Withdraw => self.withdraw(id.client),
            Op::Interrupt => self.interrupt(id.client),
            Op::Answer { id, answer } => self.answer(id, answer)?,
            Op::SetMode(Mode::BypassPermissions) if !self.may_bypass => {
                let refusal = FailureKind::Usage.because("only a launch can grant this mode");
                return Err(refusal.with_hint("start clyde with --yolo"));
            }
            Op::SetMode(mode) => self.mode = mode,
            Op::Explain => {}
            Op::Detach | Op::Close => {
                if matches!(op, Op::Detach) {
                    self.out.detach(id.client);
                }
                if matches!(op, Op::Close) || !self.out.has_clients() {
                    self.is_closing = true;
                    self.interrupt(id.client);
                }
            }
        }
        self.advance();
        Ok(Reply::Done)
    }

    fn enqueue(&mut self, waiting: WaitingInput) {
        let last = self.waiting.len();
        let place =
            if waiting.steers() { self.waiting.partition_point(|it| it.steers()) } else { last };
        self.waiting.insert(place, waiting);
    }

    fn interrupt(&mut self, by: ClientId) {
        self.cancel.iter().for_each(CancellationToken::cancel);
        self.withdraw(by);
    }

    fn withdraw(&mut self, by: ClientId) {
        // What the session stops on its own goes back to whoever wrote it.
        let Some(to) = self.waiting.front().map(|it| if by == 0 { it.id.client } else { by })
        else {
            return;
        };
        let (inputs, drafts) = self.waiting.drain(..).map(|it| (it.id, it.input)).unzip();
        self.out.emit(Event::Returned { inputs, drafts, to });
    }

    /// Starts the next turn if none runs.
    fn advance(&mut self) {
        if self.cancel.is_none()
            && let Some(WaitingInput { id, input, .. }) = self.waiting.pop_front()
        {
            (self.accepted, self.cancel) = (Some(input), Some(CancellationToken::new()));
            self.out.start_turn(id);
        }
        self.update_status(|_| {});
    }

    pub fn take_turn(&mut self) -> Option<(UserInput, CancellationToken)> {
        self.accepted.take().zip(self.cancel.clone())
    }

    pub fn finish_turn(&mut self, outcome: TurnOutcome) {
        self.out.emit(Event::Finished(Box::new(outcome)));
        self.cancel = None;
        self.advance();
    }

    pub fn is_stopping(&self) -> bool {
        self.is_closing || self.cancel.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    pub fn is_steered(&self) -> bool {
        self.waiting.front().is_some_and(WaitingInput::steers)
    }

    pub fn take_steering(&mut self) -> Option<UserInput> {
        self.is_steered().then(|| self.join(0))?
    }

    pub fn take_command(&mut self, wanted: impl Fn(&UserInput) -> bool) -> Option<UserInput> {
        self.join(self.waiting.iter().position(|it| it.may_join && wanted(&it.input))?)
    }

    fn join(&mut self, place: usize) -> Option<UserInput> {
        let WaitingInput { id, input, .. } = self.waiting.remove(place)?;
        self.out.emit(Event::Joined(id));
        self.update_status(|_| {});
        Some(input)
    }

    pub fn set_launch_mode(&mut self, launched_in: Mode, keeps_current: bool) {
        self.may_bypass = launched_in == Mode::BypassPermissions;
        if !keeps_current || (self.mode == Mode::BypassPermissions && !self.may_bypass) {
            self.mode = launched_in;
        }
    }

    pub fn update_status(&mut self, update: impl FnOnce(&mut SessionStatus)) {
        let mut status = Box::new(self.out.view.status.clone());
        update(&mut status);
        (status.mode, status.may_bypass) = (self.mode, self.may_bypass);
        status.waiting = self.waiting.iter().map(|it| it.input.shown().into()).collect();
        if *status != self.out.view.status {
            self.out.emit(Event::Status(status));
        }
    }

    pub fn open_ask(&mut self, ask: Ask, answer_to: oneshot::Sender<Answer>) {
        self.asks_made += 1;
        self.answer_to = Some(answer_to);
        self.out.emit(Event::Ask(Arc::new(Ask { id: self.asks_made, ..ask })));
    }

    fn answer(&mut self, id: u64, answer: Answer) -> Result<(), Failure> {
        let Some(ask) = self.out.view.ask.as_ref().filter(|ask| ask.id == id) else {
            return Err(FailureKind::TooLate.because("that question is no longer waiting"));
        };
        if !ask.accepts(&answer) {
            return Err(FailureKind::Usage.because("pick one of the choices"));
        }
        self.close_ask().map(|answer_to| answer_to.send(answer));
        Ok(())
    }

    pub fn close_ask(&mut self) -> Option<oneshot::Sender<Answer>> {
        let answer_to = self.answer_to.take()?;
        self.out.emit(Event::AskClosed(self.asks_made));
        Some(answer_to)
    }

    /// After a crash, input may still wait, and an ask or a turn be open.
    pub fn close(&mut self, resumable: bool, crash: Option<Failure>) {
        self.is_closing = true;
        self.withdraw(0);
        self.close_ask();
        if self.cancel.is_some() {
            self.finish_turn(crash.clone().map_or(TurnEnd::Interrupted, TurnEnd::Failed).into());
        }
        self.out.emit(Event::Closed { resumable, crash });
        self.out.detach_all();
    }
}
