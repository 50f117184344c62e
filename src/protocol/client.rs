//! A client's end of a session, whatever carries the messages.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};

use super::{
    ClientId, Event, Failure, FailureKind, NumberedEvent, Op, Reply, Request, RequestId,
    SessionView,
};

const MAX_GATHERED: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ServerMessage {
    Event(Arc<NumberedEvent>),
    /// The reply comes after the events that its request caused at once.
    Reply(RequestId, Result<Reply, Failure>),
}

/// The messages that one client has yet to read. Filling it never waits.
#[derive(Default)]
pub struct Mailbox {
    /// `None` stands last, once no more will come.
    messages: Mutex<VecDeque<Option<ServerMessage>>>,
    filled: Notify,
    /// The reader does not show a turn's progress, so such events wake it only in batches.
    gathers_progress: AtomicBool,
}

/// A connection to a session. Reading it keeps `view` up to date, and dropping it detaches.
pub struct SessionClient {
    pub view: SessionView,
    pub requests: Arc<RequestSender>,
    mailbox: Arc<Mailbox>,
}

pub struct RequestSender {
    pub client: ClientId,
    deliver: Box<dyn Fn(Request) + Send + Sync>,
    unanswered: Mutex<Unanswered>,
}

#[derive(Default)]
struct Unanswered {
    made: u64,
    replies: HashMap<u64, oneshot::Sender<Result<Reply, Failure>>>,
    is_detached: bool,
}

impl ServerMessage {
    pub fn event(&self) -> Option<&Event> {
        match self {
            Self::Event(envelope) => Some(&envelope.event),
            Self::Reply(..) => None,
        }
    }
}

impl Mailbox {
    /// Returns how many messages now wait.
    pub fn push(&self, message: ServerMessage) -> usize {
        self.add(Some(message))
    }

    pub fn close(&self) {
        self.add(None);
    }

    /// Keeps the replies, of which each request must get one.
    pub fn drop_events(&self) {
        self.messages.lock().retain(|message| !matches!(message, Some(ServerMessage::Event(_))));
    }

    fn add(&self, message: Option<ServerMessage>) -> usize {
        let can_wait = self.gathers_progress.load(Relaxed)
            && message.as_ref().and_then(ServerMessage::event).is_some_and(Event::is_progress);
        let mut messages = self.messages.lock();
        messages.push_back(message);
        let waiting = messages.len();
        drop(messages);
        if !can_wait || waiting >= MAX_GATHERED {
            self.filled.notify_one();
        }
        waiting
    }

    pub fn pop(&self) -> Option<ServerMessage> {
        self.messages.lock().pop_front_if(|first| first.is_some())?
    }

    /// `None` once it is closed and empty.
    pub async fn next(&self) -> Option<ServerMessage> {
        while self.messages.lock().is_empty() {
            self.filled.notified().await;
        }
        self.pop()
    }
}

impl SessionClient {
    pub fn new(
        client: ClientId,
        view: SessionView,
        mailbox: Arc<Mailbox>,
        deliver: impl Fn(Request) + Send + Sync + 'static,
    ) -> Self {
        let requests =
            RequestSender { client, deliver: Box::new(deliver), unanswered: <_>::default() };
        Self { view, requests: Arc::new(requests), mailbox }
    }

    pub fn send(&self, op: Op) -> RequestId {
        self.requests.send(op)
    }

    /// Spares the session from waking this client's thread for every step of a turn.
    pub fn gather_progress(&self) {
        self.mailbox.gathers_progress.store(true, Relaxed);
    }

    /// Reads on to the reply. Events that come meanwhile reach only the view.
    pub async fn request(&mut self, op: Op) -> Result<Reply, Failure> {
        let id = self.send(op);
        while let Some(message) = self.next().await {
            match message {
                ServerMessage::Reply(to, reply) if to == id => return reply,
                _ => {}
            }
        }
        Err(FailureKind::TooLate.because("the session ended before it replied"))
    }

    /// Ends the session for every client, and waits until it has closed.
    pub async fn close(&mut self) {
        self.send(Op::Close);
        while self.next().await.is_some() {}
    }

    /// The view already holds the event that this returns. `None` once the session has gone.
    pub async fn next(&mut self) -> Option<ServerMessage> {
        let message = self.mailbox.next().await?;
        Some(self.take(message))
    }

    pub fn try_next(&mut self) -> Option<ServerMessage> {
        self.mailbox.pop().map(|message| self.take(message))
    }

    pub fn has_ended(&self) -> bool {
        self.mailbox.messages.lock().front().is_some_and(Option::is_none)
    }

    pub fn has_unread(&self) -> bool {
        !self.mailbox.messages.lock().is_empty()
    }

    /// Whether the view may not yet show what this client has asked for.
    pub fn awaits_reply(&self) -> bool {
        !self.requests.unanswered.lock().replies.is_empty()
    }

    pub fn is_busy(&self) -> bool {
        self.view.is_busy() || self.awaits_reply()
    }

    fn take(&mut self, message: ServerMessage) -> ServerMessage {
        match &message {
            ServerMessage::Event(envelope) => self.view.apply(envelope),
            ServerMessage::Reply(id, reply) => {
                let waiting = self.requests.unanswered.lock().replies.remove(&id.number);
                waiting.map(|waiting| waiting.send(reply.clone()));
            }
        }
        message
    }
}

impl Drop for SessionClient {
    fn drop(&mut self) {
        self.send(Op::Detach);
        *self.requests.unanswered.lock() = Unanswered { is_detached: true, ..<_>::default() };
    }
}

impl RequestSender {
    /// Waits for the reply, which comes as the client is read elsewhere.
    pub async fn request(&self, op: Op) -> Result<Reply, Failure> {
        let closed = |_| Err(FailureKind::TooLate.because("the session has just closed"));
        self.submit(op).1.await.unwrap_or_else(closed)
    }

    pub fn send(&self, op: Op) -> RequestId {
        self.submit(op).0
    }

    /// For a request whose reply nothing waits for, and that therefore makes no client busy.
    pub fn tell(&self, op: Op) {
        let id = self.send(op);
        self.unanswered.lock().replies.remove(&id.number);
    }

    fn submit(&self, op: Op) -> (RequestId, oneshot::Receiver<Result<Reply, Failure>>) {
        let (sender, reply) = oneshot::channel();
        let mut unanswered = self.unanswered.lock();
        unanswered.made += 1;
        let id = RequestId { client: self.client, number: unanswered.made };
        if !unanswered.is_detached {
            unanswered.replies.insert(id.number, sender);
            (self.deliver)(Request { id, op });
        }
        (id, reply)
    }
}
