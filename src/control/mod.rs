//! Where the requests of a session's clients meet its running turn.
//!
//! A request is handled on the client's own thread, under one short lock. So an interrupt is heard
//! even while the session's thread is blocked, and all clients see events in one order.

mod asks;
mod broadcast;
pub mod connection;
mod inputs;
mod report;
pub mod server;
mod state;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use asks::SavedTurn;
pub use inputs::UnsentInput;
use parking_lot::Mutex;
pub use report::StateSnapshot;
pub use state::CloseCause;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use self::state::ControlState;
use crate::conversation::Context;
use crate::protocol::wire::{ClientRole, Hello};
use crate::protocol::{
    Answer, Ask, CallOrigin, ClientId, CommandInfo, Event, Failure, Mailbox, NoticeLevel, Op,
    RecentMessages, Reply, Request, RequestId, SessionClient, SessionStatus, SessionView,
    TurnOutcome, UserInput,
};
use crate::spec::Mode;

/// How long woken sub-agents hold back their asks for the one that the user was last shown.
const EARLIER_ASK_PATIENCE: Duration = Duration::from_secs(5);

/// What the control needs of the session that it serves.
pub trait SessionCallbacks: Send + Sync {
    /// Gives the reply to [`Op::Explain`].
    fn explain(&self, with_defaults: bool) -> Result<Reply, Failure>;

    /// Brings the store up to date at once if it holds input or an ask, which would otherwise
    /// be acted on again after a crash.
    fn save_before_acting(&self) -> Result<()>;

    fn tell_of_ask(&self, ask: &Ask);
}

pub struct SessionControl {
    /// Whether an ask can be put, now or when someone comes.
    pub attended: bool,
    state: Mutex<ControlState>,
    callbacks: Mutex<Option<Arc<dyn SessionCallbacks>>>,
    /// Wakes the session's thread after a request, an ask or a client's leaving.
    stirred: Notify,
    one_ask_at_a_time: tokio::sync::Mutex<()>,
}

/// What an idle session is to do next.
pub enum NextWork {
    Turn(UserInput, CancellationToken),
    /// Let go of the lock for a client.
    Lend,
    Close,
}

/// What clients call.
impl SessionControl {
    pub fn new(attended: bool) -> Self {
        let (callbacks, stirred, one_ask_at_a_time) = Default::default();
        let mut state = ControlState::default();
        state.out.view.status.is_unattended = !attended;
        Self { attended, state: state.into(), callbacks, stirred, one_ask_at_a_time }
    }

    /// A client in this process. It may be a script, so it misses no event.
    pub fn attach(self: &Arc<Self>, role: ClientRole) -> SessionClient {
        self.attach_bounded(role, usize::MAX)
    }

    /// A client that falls more than `max_backlog` events behind gets a fresh view in their place.
    pub fn attach_bounded(self: &Arc<Self>, role: ClientRole, max_backlog: usize) -> SessionClient {
        let (id, control) = (Hello::new(role, 0).client, self.clone());
        let (view, mailbox) = self.connect(id, role, max_backlog);
        SessionClient::new(id, view, mailbox, move |request| control.handle(request))
    }

    fn connect(&self, id: ClientId, role: ClientRole, max: usize) -> (SessionView, Arc<Mailbox>) {
        let mut state = self.state.lock();
        if role == ClientRole::Viewer && state.closing.is_none() {
            state.see_news();
        }
        let (mut view, mailbox) = state.out.attach(id, role, max);
        view.is_closed |= state.closing.is_some();
        (view, mailbox)
    }

    fn disconnect(&self, client: ClientId) {
        self.handle(Request { id: RequestId { client, number: 0 }, op: Op::HangUp });
        self.state.lock().out.detach(client);
    }

    fn handle(&self, Request { id, op }: Request) {
        let explained = match op {
            Op::Explain { with_defaults } => self.callbacks().map(|it| it.explain(with_defaults)),
            _ => None,
        };
        let mut state = self.state.lock();
        let reply = explained.or_else(|| state.refusal(id, &op).map(Err));
        let reply = reply.unwrap_or_else(|| state.handle(id, op));
        // A loan is granted only once the lock is free.
        if state.loan != Some(id) {
            state.out.reply(id, reply);
        }
        drop(state);
        self.stirred.notify_waiters();
    }

    fn callbacks(&self) -> Option<Arc<dyn SessionCallbacks>> {
        self.callbacks.lock().clone()
    }
}

/// What the session's main loop calls.
impl SessionControl {
    /// Makes a request of the session's own.
    pub fn apply(&self, op: Op) {
        let id = self.state.lock().own_request();
        self.handle(Request { id, op });
    }

    pub async fn next_work(&self) -> NextWork {
        self.wait(|state| match state.take_turn() {
            Some((input, cancel)) => Some(NextWork::Turn(input, cancel)),
            None if state.closing.is_some() || state.try_park() => Some(NextWork::Close),
            None => state.loan.map(|_| NextWork::Lend),
        })
        .await
    }

    /// Waits for a command that was sent during this turn and is `wanted` at once.
    pub async fn next_command(&self, wanted: impl Fn(&UserInput) -> bool) -> (ClientId, UserInput) {
        self.wait(|state| state.take_command(&wanted)).await
    }

    pub fn take_command(
        &self,
        wanted: impl Fn(&UserInput) -> bool,
    ) -> Option<(ClientId, UserInput)> {
        self.state.lock().take_command(wanted)
    }

    pub fn allow_pause(&self, may_pause: bool) {
        self.state.lock().may_pause = may_pause;
    }

    /// Whether the engine has only paused, so that its turn is to go on.
    pub fn take_pause(&self) -> bool {
        std::mem::take(&mut self.state.lock().has_paused)
    }

    pub fn share(&self, output: Context) {
        self.state.lock().shared.push(output);
    }

    /// Returns once the turn waits at an ask that needs no process, with nobody attached.
    pub async fn until_parked(&self) {
        self.wait(|state| state.try_park().then_some(())).await;
    }

    /// Tells the borrower that the lock is free, and waits until it has left.
    pub async fn lend(&self) {
        let Some(loan) = self.state.lock().loan else { return };
        self.state.lock().out.reply(loan, Ok(Reply::Done));
        self.wait(|state| state.out.role(loan.client).is_none().then_some(())).await;
    }

    pub fn end_loan(&self) {
        let mut state = self.state.lock();
        state.loan = None;
        state.advance();
    }

    async fn wait<T>(&self, mut take: impl FnMut(&mut ControlState) -> Option<T>) -> T {
        loop {
            let stirred = self.stirred.notified();
            if let Some(taken) = take(&mut self.state.lock()) {
                return taken;
            }
            stirred.await;
        }
    }

    pub fn terminate(&self) {
        self.state.lock().terminate();
        self.stirred.notify_waiters();
    }

    pub fn has_waiting_message(&self) -> bool {
        self.state.lock().inputs.waiting.iter().any(|waiting| !waiting.input.is_command())
    }

    pub fn has_job_notice(&self, id: &str) -> bool {
        self.state.lock().asks.turn.job_notices.contains_key(id)
    }

    /// Keeps the news of a job's end for a later process, should this one end first.
    pub fn keep_job_notice(&self, id: String, notice: String) {
        self.state.lock().asks.turn.job_notices.insert(id, notice);
        self.touch();
    }

    /// The end of the running command is to stand for the session's state.
    pub fn note_conclusive(&self) {
        self.state.lock().is_conclusive = true;
    }

    pub fn note_final_answer(&self, answer: &str) {
        self.state.lock().final_answer = Some(answer.into());
    }

    pub fn finish_turn(&self, outcome: TurnOutcome) {
        self.state.lock().finish_turn(outcome, self.attended);
    }

    /// Tells the clients that the conversation is now this one.
    pub fn replace_view(&self, history: RecentMessages, commands: Arc<[CommandInfo]>) {
        let ControlState { out, awaits_jobs, is_conclusive, .. } = &mut *self.state.lock();
        (*awaits_jobs, *is_conclusive) = (false, true);
        // Those who are attached have seen the notices.
        let notices = if out.has_clients() { Vec::new() } else { out.view.notices.clone() };
        let last_end = out.view.last_end.clone().filter(|_| !out.has_clients());
        let view = SessionView { history, commands, notices, last_end, ..out.view.clone() };
        out.emit(Event::Replaced(Box::new(view)));
    }

    /// Replaces the conversation in the middle of a turn, for an agent that has rewound by itself.
    pub fn replace_history(&self, history: RecentMessages) {
        let out = &mut self.state.lock().out;
        out.emit(Event::Replaced(Box::new(SessionView { history, ..out.view.clone() })));
    }

    /// Sends the client that started this turn to another session, with what it has queued here.
    pub fn move_client(&self, uuid: String, greeting: Option<String>) {
        let mut state = self.state.lock();
        let to = state.out.view.turn.as_ref().map_or(0, |turn| turn.id.client);
        state.move_client(to, uuid, greeting);
    }

    /// Sends a client to a fork during a turn, which then goes on in the background.
    pub fn hand_over(&self, client: ClientId, uuid: String, greeting: String) {
        let mut state = self.state.lock();
        state.is_background |= state.out.is_last_holder(client);
        state.copy_model_changes_for(client);
        state.move_client(client, uuid, Some(greeting));
        state.out.detach(client);
        state.update_status(|_| {});
        self.stirred.notify_waiters();
    }

    pub fn set_callbacks(&self, callbacks: Arc<dyn SessionCallbacks>) {
        *self.callbacks.lock() = Some(callbacks);
    }

    pub fn set_owner(&self, client: ClientId) {
        self.state.lock().owner = Some(client);
    }

    pub fn set_hosted(&self, is_background: bool) {
        let mut state = self.state.lock();
        (state.is_hosted, state.is_background) = (true, is_background);
    }

    /// For a launch that may move to `bypassPermissions` without starting there.
    pub fn allow_bypass(&self) {
        self.state.lock().offers_bypass = true;
    }

    /// Only a launch can grant `bypassPermissions`, because settings may forbid it.
    pub fn set_launch_mode(&self, launched_in: Mode, keeps_current: bool) {
        self.state.lock().set_launch_mode(launched_in, keeps_current);
    }

    /// Waits for a change, and returns a future that ends once someone waits for it to be stored.
    pub async fn changed(&self) -> impl Future<Output = ()> {
        let changed = self.state.lock().out.changed.clone();
        changed.notified().await;
        self.wait(|state| (state.out.held_replies() > 0).then_some(()))
    }

    /// Reports a change that no event tells of.
    pub fn touch(&self) {
        self.state.lock().out.changed.notify_one();
    }

    /// What to store, and how many replies wait for that.
    pub fn report(&self) -> (StateSnapshot, usize) {
        let state = self.state.lock();
        (state.report(), state.out.held_replies())
    }

    pub fn release_replies(&self, count: usize, failure: Option<Failure>) {
        self.state.lock().out.release_replies(count, failure);
    }

    pub fn restore(&self, report: StateSnapshot) {
        self.state.lock().restore(report);
    }

    /// Sends the last event.
    pub fn close(&self, resumable: bool, crash: Option<Failure>) {
        self.callbacks.lock().take();
        self.state.lock().close(resumable, crash);
    }
}

/// What a running turn calls.
impl SessionControl {
    pub fn emit(&self, event: Event) {
        let may_let_park = matches!(event, Event::ToolFinished { .. });
        self.state.lock().emit(event);
        if may_let_park {
            self.stirred.notify_waiters();
        }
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

    pub fn closing(&self) -> Option<CloseCause> {
        self.state.lock().closing
    }

    pub fn keep_for_agent(&self, is_kept: bool) {
        if std::mem::replace(&mut self.state.lock().is_kept_for_agent, is_kept) != is_kept {
            self.stirred.notify_waiters();
        }
    }

    pub fn has_viewer(&self) -> bool {
        self.state.lock().out.has_viewer()
    }

    pub fn status(&self) -> SessionStatus {
        self.state.lock().out.view.status.clone()
    }

    pub fn update_status(&self, update: impl FnOnce(&mut SessionStatus)) {
        self.state.lock().update_status(update);
        self.stirred.notify_waiters();
    }

    /// For the rest of this turn, a message waits instead of joining it.
    pub fn bar_steering(&self) {
        self.state.lock().is_unsteerable = true;
    }

    /// True if a change of model waits. The engine must then return, and is called again.
    pub fn try_pause(&self) -> bool {
        let mut state = self.state.lock();
        state.has_paused = state.wants_pause();
        state.has_paused
    }

    pub async fn until_pause_wanted(&self) {
        self.wait(|state| state.wants_pause().then_some(())).await;
    }

    pub fn take_shared(&self) -> Vec<Context> {
        std::mem::take(&mut self.state.lock().shared)
    }

    pub fn is_steered(&self) -> bool {
        self.state.lock().is_steered()
    }

    pub fn take_steering(&self) -> Option<UserInput> {
        let input = self.state.lock().take_steering()?;
        // A store that cannot be written is reported when the message is committed.
        let _ = self.save_before_acting();
        Some(input)
    }

    pub fn save_before_acting(&self) -> Result<()> {
        self.callbacks().map_or(Ok(()), |callbacks| callbacks.save_before_acting())
    }

    pub fn give_back(&self, draft: UserInput) {
        self.state.lock().give_back(draft);
    }

    /// Notes that a call starts a sub-agent. If an earlier process had started that, it returns
    /// whether the sub-agent waited at an ask.
    pub fn begin_subagent(&self, call: &str) -> Option<bool> {
        let ControlState { out, asks, .. } = &mut *self.state.lock();
        out.view.running(call).filter(|running| running.info.origin == CallOrigin::Model)?;
        let was_asking = *asks.turn.subagents.entry(call.into()).or_default();
        asks.left.remove(call).then_some(was_asking)
    }

    /// Whether the call had started a sub-agent in an earlier process.
    pub fn has_left_subagent(&self, call: &str) -> bool {
        self.state.lock().asks.left.contains(call)
    }

    /// The branch on which a call was first put to the user, here or in an earlier process.
    pub fn first_branch(&self, call: &str, or_else: Option<String>) -> Option<String> {
        self.state.lock().asks.turn.branches.entry(call.into()).or_insert(or_else).clone()
    }

    /// With `is_held`, this waits until every running call waits for the user. Without it, this waits
    /// until one of them goes on.
    pub async fn until_held(&self, is_held: bool) {
        self.wait(|ControlState { out, asks, .. }| {
            let holds = out.view.ask.is_some() && asks.holds_every_call(&out.view);
            (holds == is_held).then_some(())
        })
        .await;
    }

    /// Waits for the user. Dropping the future withdraws the ask.
    pub async fn ask(&self, ask: Ask) -> Answer {
        struct AskGuard<'a>(&'a SessionControl);
        impl Drop for AskGuard<'_> {
            fn drop(&mut self) {
                self.0.state.lock().close_ask();
            }
        }

        let ask = {
            let ControlState { out, asks, .. } = &mut *self.state.lock();
            if let Some(answer) = asks.reuse_answer(&ask) {
                return answer;
            }
            out.changed.notify_one();
            asks.admit(ask, &out.view)
        };
        self.stirred.notify_waiters();
        if ask.subagent.is_some() {
            let in_order = self.wait(|state| (!state.asks.is_overtaking(&ask)).then_some(()));
            let _ = tokio::time::timeout(EARLIER_ASK_PATIENCE, in_order).await;
        }
        let _turn = self.one_ask_at_a_time.lock().await;
        let (sender, answer) = oneshot::channel();
        let is_new = self.state.lock().open_ask(ask.clone(), sender);
        let _open = AskGuard(self);
        self.callbacks().filter(|_| is_new).inspect(|callbacks| callbacks.tell_of_ask(&ask));
        self.stirred.notify_waiters();
        let answer = answer.await.unwrap_or(Answer::No);
        match self.save_before_acting() {
            Err(error) if answer != Answer::No => {
                self.warn(format!(
                    "your answer cannot be recorded, so it is not acted on: {error:#}"
                ));
                Answer::Refused(
                    "the user's answer could not be recorded, so nothing was run".into(),
                )
            }
            _ => answer,
        }
    }

    /// The chosen labels or the user's own text. `None` if they decline, or nobody is there.
    pub async fn question(&self, question: impl Into<Ask>) -> Option<Vec<String>> {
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
