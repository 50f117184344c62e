//! Numbering events, folding them into the session's own view, and handing them to its clients.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::Notify;

use crate::conversation::Role;
use crate::protocol::wire::ClientRole;
use crate::protocol::{
    ClientId, Event, Failure, Mailbox, NumberedEvent, Reply, RequestId, ServerMessage, SessionView,
    TurnEnd,
};

#[derive(Default)]
pub struct Broadcast {
    pub view: SessionView,
    /// This is notified when a client attaches, and at each event other than more streamed output.
    pub changed: Arc<Notify>,
    clients: BTreeMap<ClientId, AttachedClient>,
    /// The replies that are held back until what their requests changed is in the store.
    held: VecDeque<(RequestId, Reply)>,
    /// The command that the user's next message may stand for.
    command: Option<String>,
    /// What had streamed when a turn ended before the store could take it.
    unsaved_text: String,
}

struct AttachedClient {
    role: ClientRole,
    mailbox: Arc<Mailbox>,
    max_backlog: usize,
}

impl Broadcast {
    pub fn attach(
        &mut self,
        id: ClientId,
        role: ClientRole,
        max_backlog: usize,
    ) -> (SessionView, Arc<Mailbox>) {
        let mailbox = Arc::new(Mailbox::default());
        if self.view.is_closed {
            mailbox.close();
        } else {
            self.clients.insert(id, AttachedClient { role, mailbox: mailbox.clone(), max_backlog });
        }
        self.changed.notify_one();
        (self.view.clone(), mailbox)
    }

    pub fn detach(&mut self, client: ClientId) {
        self.clients.remove(&client).inspect(|client| client.mailbox.close());
    }

    pub fn detach_all(&mut self) {
        std::mem::take(&mut self.clients).into_values().for_each(|client| client.mailbox.close());
    }

    pub fn has_clients(&self) -> bool {
        !self.clients.is_empty()
    }

    pub fn has_only_visitors(&self) -> bool {
        self.clients.values().all(|client| client.role == ClientRole::Visitor)
    }

    pub fn has_viewer(&self) -> bool {
        self.clients.values().any(|client| client.role == ClientRole::Viewer)
    }

    pub fn role(&self, client: ClientId) -> Option<ClientRole> {
        self.clients.get(&client).map(|client| client.role)
    }

    /// Whether only visitors would be left without this client.
    pub fn is_last_holder(&self, client: ClientId) -> bool {
        let holders = self.clients.iter().filter(|(_, it)| it.role != ClientRole::Visitor);
        holders.map(|(id, _)| *id).eq([client])
    }

    pub fn reply(&mut self, id: RequestId, reply: Result<Reply, Failure>) {
        match reply {
            Ok(reply) if self.role(id.client) == Some(ClientRole::Visitor) => {
                self.held.push_back((id, reply));
            }
            reply => self.send_reply(id, reply),
        }
        self.changed.notify_one();
    }

    pub fn held_replies(&self) -> usize {
        self.held.len()
    }

    /// Sends the oldest held replies. If their changes could not be stored, it sends `failure` instead.
    pub fn release_replies(&mut self, count: usize, failure: Option<Failure>) {
        for (id, reply) in self.held.drain(..count.min(self.held.len())).collect::<Vec<_>>() {
            self.send_reply(id, failure.clone().map_or(Ok(reply), Err));
        }
    }

    fn send_reply(&self, id: RequestId, reply: Result<Reply, Failure>) {
        self.clients.get(&id.client).map(|it| it.mailbox.push(ServerMessage::Reply(id, reply)));
    }

    pub fn start_turn(&mut self, id: RequestId) {
        self.command = None;
        self.publish(Some(id), Event::Started);
    }

    /// Fills in what follows from the view, so that no front end has to keep track of it.
    pub fn emit(&mut self, mut event: Event) {
        let turn = self.view.turn.as_ref();
        let (id, has_text) = (turn.map(|it| it.id), turn.is_some_and(|it| !it.text.is_empty()));
        match &mut event {
            Event::Retracted { .. }
                if !has_text && turn.is_none_or(|it| it.reasoning.is_empty()) =>
            {
                return;
            }
            Event::Retracted { had_text } => *had_text = has_text,
            Event::Text(text) | Event::Reasoning(text) if text.is_empty() => return,
            Event::Command(typed) => drop(self.command.get_or_insert_with(|| typed.clone())),
            Event::Message { message, .. } if message.role == Role::Assistant && !has_text => {
                let (text, shown) = (message.text(), std::mem::take(&mut self.unsaved_text));
                if !text
                    .split_whitespace()
                    .flat_map(str::chars)
                    .eq(shown.split_whitespace().flat_map(str::chars))
                {
                    self.emit(Event::Text(text));
                }
            }
            Event::Finished(outcome)
                if let Some(turn) = turn.filter(|_| has_text && outcome.end != TurnEnd::Done) =>
            {
                self.unsaved_text.clone_from(&turn.text);
            }
            Event::Message { message, is_echo } if message.is_request() => {
                *is_echo = self.command.take().is_some_and(|typed| typed == message.shown_text());
            }
            Event::ToolFinished { info, subagent_calls, .. } => {
                *subagent_calls =
                    self.view.running(&info.call.id).map_or(0, |it| it.subagent_calls);
            }
            _ => {}
        }
        self.publish(id, event);
    }

    fn publish(&mut self, turn: Option<RequestId>, event: Event) {
        let (seq, at) = (self.view.seq + 1, Timestamp::now());
        let streams =
            matches!(event, Event::Text(_) | Event::Reasoning(_) | Event::ToolProgress { .. });
        let doing = |view: &SessionView| {
            view.turn.as_ref().map(|turn| (turn.activity.clone(), turn.text.is_empty()))
        };
        let (envelope, before) =
            (Arc::new(NumberedEvent { seq, at, turn, event }), doing(&self.view));
        self.view.apply(&envelope);
        if !streams || doing(&self.view) != before {
            self.changed.notify_one();
        }
        for AttachedClient { mailbox, max_backlog, .. } in self.clients.values() {
            let waiting = mailbox.push(ServerMessage::Event(envelope.clone()));
            if waiting > *max_backlog && !self.view.is_closed {
                mailbox.drop_events();
                let event = Event::Replaced(Box::new(self.view.clone()));
                mailbox.push(ServerMessage::Event(Arc::new(NumberedEvent {
                    seq,
                    at,
                    turn,
                    event,
                })));
            }
        }
    }
}
