//! Where the requests of a session's clients meet its running turn.
//!
//! A request is handled on the client's own thread, under one short lock. So an interrupt is heard
//! even while the session's thread is blocked, and all clients see events in one order.

mod broadcast;
mod state;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use self::state::ControlState;
use crate::protocol::{
    Answer, Ask, CommandInfo, Event, Failure, NoticeLevel, Op, Question, RecentMessages, Reply,
    Request, ServerMessage, SessionClient, SessionStatus, SessionView, TurnOutcome, UserInput,
};
use crate::spec::Mode;

/// Gives the reply to [`Op::Explain`].
pub type Explainer = Arc<dyn Fn() -> Result<Reply, Failure> + Send + Sync>;

pub struct Control {
    /// Whether there is someone to answer an ask.
    pub attended: bool,
    state: Mutex<ControlState>,
    explainer: Mutex<Explainer>,
    request_handled: Notify,
    one_ask_at_a_time: tokio::sync::Mutex<()>,
}

/// What clients and the session's main loop call.
impl Control {
    pub fn new(attended: bool) -> Self {
        Self {
            attended,
            state: Mutex::default(),
            explainer: Mutex::new(Arc::new(|| Ok(Reply::Done))),
            request_handled: Notify::new(),
            one_ask_at_a_time: tokio::sync::Mutex::default(),
        }
    }

    /// A client that falls more than `max_backlog` events behind gets a fresh view in their place.
    pub fn attach(self: &Arc<Self>, max_backlog: usize) -> SessionClient {
        let (id, view, mailbox) = self.state.lock().out.attach(max_backlog);
        let control = self.clone();
        SessionClient::new(id, view, mailbox, move |request| control.handle(request))
    }

    fn handle(&self, Request { id, op }: Request) {
        let explained = matches!(op, Op::Explain).then(|| self.explainer.lock().clone());
        let explained = explained.map(|explain| explain());
        let mut state = self.state.lock();
        let reply = explained.unwrap_or_else(|| state.handle(id, op));
        state.out.send(id.client, ServerMessage::Reply(id, reply));
        drop(state);
        self.request_handled.notify_one();
    }

    /// Makes a request of the session's own.
    pub fn apply(&self, op: Op) {
        let id = self.state.lock().own_request();
        self.handle(Request { id, op });
    }

    /// Waits for the next turn's input, and gives the token that interrupts it. `None` once the
    /// session is to close.
    pub async fn next_input(&self) -> Option<(UserInput, CancellationToken)> {
        self.wait(|state| state.take_turn().map(Some).or(state.is_closing.then_some(None))).await
    }

    /// Waits for a command that was sent during this turn and is `wanted` at once.
    pub async fn next_command(&self, wanted: impl Fn(&UserInput) -> bool) -> UserInput {
        self.wait(|state| state.take_command(&wanted)).await
    }

    async fn wait<T>(&self, mut take: impl FnMut(&mut ControlState) -> Option<T>) -> T {
        loop {
            if let Some(taken) = take(&mut self.state.lock()) {
                return taken;
            }
            self.request_handled.notified().await;
        }
    }

    pub fn finish_turn(&self, outcome: TurnOutcome) {
        self.state.lock().finish_turn(outcome);
    }

    /// Tells the clients that the conversation is now this one.
    pub fn replace_view(&self, history: RecentMessages, commands: Arc<[CommandInfo]>) {
        let out = &mut self.state.lock().out;
        // Those who are attached have seen the notices.
        let notices = if out.has_clients() { Vec::new() } else { out.view.notices.clone() };
        let view = SessionView { history, commands, notices, ..out.view.clone() };
        out.emit(Event::Replaced(Box::new(view)));
    }

    pub fn set_explainer(&self, explainer: Explainer) {
        *self.explainer.lock() = explainer;
    }

    /// Only a launch can grant `bypassPermissions`, because settings may forbid it.
    pub fn set_launch_mode(&self, launched_in: Mode, keeps_current: bool) {
        self.state.lock().set_launch_mode(launched_in, keeps_current);
    }

    /// Sends the last event.
    pub fn close(&self, resumable: bool, crash: Option<Failure>) {
        self.state.lock().close(resumable, crash);
    }
}

/// What a running turn calls.
impl Control {
    pub fn emit(&self, event: Event) {
        self.state.lock().out.emit(event);
    }

    pub fn notify(&self, level: NoticeLevel, text: impl Into<String>) {
        self.emit(Event::Notice(level, text.into()));
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.notify(NoticeLevel::Warning, text);
    }

    pub fn mode(&self) -> Mode {
        self.state.lock().mode
    }

    pub fn is_stopping(&self) -> bool {
        self.state.lock().is_stopping()
    }

    pub fn status(&self) -> SessionStatus {
        self.state.lock().out.view.status.clone()
    }

    pub fn update_status(&self, update: impl FnOnce(&mut SessionStatus)) {
        self.state.lock().update_status(update);
    }

    pub fn is_steered(&self) -> bool {
        self.state.lock().is_steered()
    }

    pub fn take_steering(&self) -> Option<UserInput> {
        self.state.lock().take_steering()
    }

    /// Puts text in the prompt of the client that started this turn.
    pub fn give_back(&self, draft: UserInput) {
        let out = &mut self.state.lock().out;
        let to = out.view.turn.as_ref().map_or(0, |turn| turn.id.client);
        out.emit(Event::Returned { inputs: Vec::new(), drafts: vec![draft], to });
    }

    /// Waits for the user. Dropping the future withdraws the ask.
    pub async fn ask(&self, ask: Ask) -> Answer {
        struct AskGuard<'a>(&'a Control);
        impl Drop for AskGuard<'_> {
            fn drop(&mut self) {
                self.0.state.lock().close_ask();
            }
        }

        let _turn = self.one_ask_at_a_time.lock().await;
        let (sender, answer) = oneshot::channel();
        self.state.lock().open_ask(ask, sender);
        let _open = AskGuard(self);
        answer.await.unwrap_or(Answer::No)
    }

    /// The chosen labels or the user's own text. `None` if they decline, or nobody is there.
    pub async fn question(&self, question: Question) -> Option<Vec<String>> {
        if !self.attended {
            return None;
        }
        match self.ask(question.into()).await {
            Answer::Chosen(labels) => Some(labels),
            Answer::Words(words) => Some(vec![words]),
            _ => None,
        }
    }
}
