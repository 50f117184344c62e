//! Where a front end's ops meet the running loop.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Answer, Ask, Event, NoticeLevel, Op, SessionStatus, UserInput};
use crate::spec::Mode;
use crate::tools::Question;

pub struct Control {
    /// Whether there is someone to answer an ask.
    pub attended: bool,
    events: UnboundedSender<Event>,
    state: Mutex<ControlState>,
    input_arrived: Notify,
    one_ask_at_a_time: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct ControlState {
    status: SessionStatus,
    /// Nothing is published before [`Event::Opened`].
    opened: bool,
    closed: bool,
    /// Set from the moment that an input is accepted, so that no interrupt can slip past it.
    work: Option<CancellationToken>,
    accepted: Option<UserInput>,
    steering: VecDeque<UserInput>,
    queued: VecDeque<UserInput>,
    command_interceptor: Option<UnboundedSender<UserInput>>,
    asks_made: u64,
    open_ask: Option<oneshot::Sender<Answer>>,
}

impl Control {
    pub fn new(events: UnboundedSender<Event>, attended: bool) -> Self {
        Self {
            attended,
            events,
            state: Mutex::default(),
            input_arrived: Notify::new(),
            one_ask_at_a_time: tokio::sync::Mutex::default(),
        }
    }

    pub fn apply(&self, op: Op) {
        let mut state = self.state.lock();
        match op {
            Op::Send(input) if state.work.is_some() && !input.is_command() => {
                state.steering.push_back(input);
            }
            Op::Send(input)
                if input.slash_command().is_some()
                    && state
                        .command_interceptor
                        .as_ref()
                        .is_some_and(|to| to.send(input.clone()).is_ok()) => {}
            Op::Send(input) | Op::Queue(input) => state.queued.push_back(input),
            Op::Withdraw => self.withdraw(&mut state),
            Op::Interrupt => {
                state.work.iter().for_each(CancellationToken::cancel);
                self.withdraw(&mut state);
            }
            Op::Answer { id, answer } => {
                if id == state.asks_made
                    && let Some(waiting) = state.open_ask.take()
                {
                    let _ = waiting.send(answer);
                }
            }
            // Only a launch can grant this mode, because settings may forbid it.
            Op::SetMode(Mode::BypassPermissions) if !state.status.may_bypass => {}
            Op::SetMode(mode) => state.status.mode = mode,
            Op::Close => {
                state.closed = true;
                state.work.iter().for_each(CancellationToken::cancel);
            }
        }
        self.advance(&mut state);
    }

    fn withdraw(&self, state: &mut ControlState) {
        let waiting = state.steering.drain(..).chain(state.queued.drain(..));
        let unsent: Vec<_> = waiting.map(|input| input.shown().to_owned()).collect();
        if !unsent.is_empty() {
            self.emit(Event::Draft(unsent.join("\n")));
        }
    }

    /// Waits for the next input, and gives the token that interrupts the work on it. `None` once
    /// the session is closed.
    pub async fn next_input(&self) -> Option<(UserInput, CancellationToken)> {
        loop {
            {
                let mut state = self.state.lock();
                if let Some(work) = state.accepted.take().zip(state.work.clone()) {
                    return Some(work);
                }
                if state.closed {
                    return None;
                }
            }
            self.input_arrived.notified().await;
        }
    }

    /// The slash commands that are sent from now on. Once this is dropped, they are queued again.
    pub fn intercept_commands(&self) -> UnboundedReceiver<UserInput> {
        let (sender, commands) = unbounded_channel();
        self.state.lock().command_interceptor = Some(sender);
        commands
    }

    pub fn finish_input(&self) {
        let mut state = self.state.lock();
        state.work = None;
        self.advance(&mut state);
    }

    fn advance(&self, state: &mut ControlState) {
        if state.work.is_none() && !state.closed {
            state.accepted = state.steering.pop_front().or_else(|| state.queued.pop_front());
            state.work = state.accepted.is_some().then(CancellationToken::new);
        }
        self.input_arrived.notify_one();
        self.publish(state);
    }

    pub(super) fn steer(&self, input: UserInput) {
        self.state.lock().steering.push_back(input);
    }

    pub(super) fn is_steered(&self) -> bool {
        !self.state.lock().steering.is_empty()
    }

    pub(super) fn take_steering(&self) -> Option<UserInput> {
        self.state.lock().steering.pop_front()
    }

    pub fn emit(&self, event: Event) {
        // A front end that has gone closes the session by dropping its ops.
        let _ = self.events.send(event);
    }

    pub fn notify(&self, level: NoticeLevel, text: impl Into<String>) {
        self.emit(Event::Notice { level, text: text.into() });
    }

    pub fn mode(&self) -> Mode {
        self.state.lock().status.mode
    }

    pub fn status(&self) -> SessionStatus {
        self.state.lock().status.clone()
    }

    pub fn update_status(&self, update: impl FnOnce(&mut SessionStatus)) {
        let mut state = self.state.lock();
        update(&mut state.status);
        self.publish(&mut state);
    }

    /// The status for [`Event::Opened`]. From now on its changes are published.
    pub fn open(&self) -> Box<SessionStatus> {
        let mut state = self.state.lock();
        state.opened = true;
        Box::new(state.status.clone())
    }

    fn publish(&self, state: &mut ControlState) {
        let waiting = state.steering.iter().chain(&state.queued);
        state.status.waiting = waiting.map(|input| input.shown().into()).collect();
        if state.opened {
            self.emit(Event::Status(Box::new(state.status.clone())));
        }
    }

    /// Waits for the user. Dropping the future withdraws the ask.
    pub(super) async fn ask(&self, ask: Ask) -> Answer {
        struct AskGuard<'a>(&'a Control, u64);
        impl Drop for AskGuard<'_> {
            fn drop(&mut self) {
                self.0.emit(Event::AskClosed { id: self.1 });
            }
        }

        let _turn = self.one_ask_at_a_time.lock().await;
        let (sender, answer) = oneshot::channel();
        let open = {
            let mut state = self.state.lock();
            state.asks_made += 1;
            state.open_ask = Some(sender);
            AskGuard(self, state.asks_made)
        };
        self.emit(Event::Ask { id: open.1, ask });
        answer.await.unwrap_or(Answer::No)
    }

    /// The chosen labels or the user's own text. `None` if they decline, or nobody is there.
    pub async fn question(&self, question: Question) -> Option<Vec<String>> {
        if !self.attended {
            return None;
        }
        match self.ask(Ask::Question(question)).await {
            Answer::Chosen(labels) => Some(labels),
            Answer::Words(words) => Some(vec![words]),
            _ => None,
        }
    }
}
