//! Numbering events, folding them into the session's own view, and handing them to its clients.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::conversation::Role;
use crate::protocol::{ClientId, Envelope, Event, Mailbox, RequestId, ServerMessage, SessionView};

#[derive(Default)]
pub struct Broadcast {
    pub view: SessionView,
    /// Each with the most that may wait for it.
    clients: BTreeMap<ClientId, (Arc<Mailbox>, usize)>,
    attached: u64,
    /// The command that the user's next message may stand for.
    command: Option<String>,
}

impl Broadcast {
    pub fn attach(&mut self, max_backlog: usize) -> (ClientId, SessionView, Arc<Mailbox>) {
        let mailbox = Arc::new(Mailbox::default());
        self.attached += 1;
        match self.view.is_closed {
            true => mailbox.close(),
            false => drop(self.clients.insert(self.attached, (mailbox.clone(), max_backlog))),
        }
        (self.attached, self.view.clone(), mailbox)
    }

    pub fn detach(&mut self, client: ClientId) {
        self.clients.remove(&client).inspect(|(mailbox, _)| mailbox.close());
    }

    pub fn detach_all(&mut self) {
        std::mem::take(&mut self.clients).into_values().for_each(|(mailbox, _)| mailbox.close());
    }

    pub fn has_clients(&self) -> bool {
        !self.clients.is_empty()
    }

    pub fn send(&self, client: ClientId, message: ServerMessage) {
        self.clients.get(&client).map(|(mailbox, _)| mailbox.push(message));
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
                self.emit(Event::Text(message.text()));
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
        let envelope = Arc::new(Envelope { seq, at, turn, event });
        self.view.apply(&envelope);
        for (mailbox, max_backlog) in self.clients.values() {
            let waiting = mailbox.push(ServerMessage::Event(envelope.clone()));
            if waiting > *max_backlog && !self.view.is_closed {
                mailbox.drop_events();
                let event = Event::Replaced(Box::new(self.view.clone()));
                mailbox.push(ServerMessage::Event(Arc::new(Envelope { seq, at, turn, event })));
            }
        }
    }
}
