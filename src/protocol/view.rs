//! All that a front end may know of a session, as its events have left it.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Ask, CallInfo, CommandInfo, NoticeLevel, RequestId, SessionStatus, TurnEnd, UserInput,
};
use crate::conversation::Message;
use crate::conversation::tokens::message_tokens;

const MAX_MESSAGES: usize = 2_000;
const MAX_TOKENS: u64 = 1_000_000;
const MAX_NOTICES: usize = 200;
const TAIL_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionView {
    /// The sequence number of the last event that this holds.
    pub seq: u64,
    pub status: SessionStatus,
    pub commands: Arc<[CommandInfo]>,
    pub history: RecentMessages,
    pub turn: Option<TurnView>,
    /// The running calls. Those of sub-agents in the background go on between turns.
    pub calls: Vec<RunningCall>,
    pub ask: Option<Arc<Ask>>,
    /// The notices since the last turn ended, such as the warnings of a launch.
    pub notices: Vec<(NoticeLevel, String)>,
    pub last_end: Option<TurnEnd>,
    pub is_closed: bool,
}

/// The end of the conversation. It is bounded, so that attaching costs the same at any length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecentMessages {
    pub messages: VecDeque<Arc<Message>>,
    /// How many of the user's messages come before these.
    pub earlier_requests: usize,
    tokens: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnView {
    pub id: RequestId,
    pub since: Timestamp,
    /// What the turn is waiting for, such as "Compacting".
    pub activity: Option<String>,
    /// What has streamed of the reply that is not yet a message.
    pub text: String,
    pub reasoning: String,
    /// The length of all that has streamed in this turn.
    pub streamed_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningCall {
    pub info: Arc<CallInfo>,
    /// When the call began to run. The time spent waiting for a yes is not counted.
    pub since: Timestamp,
    /// The call's latest output. For a sub-agent, that is one line for each of its calls.
    pub tail: String,
    pub subagent_calls: usize,
}

impl SessionView {
    pub fn is_busy(&self) -> bool {
        self.turn.is_some() || !self.status.waiting.is_empty()
    }

    /// What a client that arrives must show below the conversation.
    pub fn notices_on_arrival(&self) -> Vec<(NoticeLevel, String)> {
        let end = self.last_end.as_ref().filter(|_| self.turn.is_none());
        let failure = end.and_then(TurnEnd::problem).map(|problem| (NoticeLevel::Error, problem));
        failure.into_iter().chain(self.notices.iter().cloned()).collect()
    }

    /// Whether a line that is typed at the open ask is a slash or `!` command, and no answer.
    pub fn is_command_at_ask(&self, line: &UserInput) -> bool {
        let Some(ask) = self.ask.as_ref().filter(|it| it.is_of_work() && !it.question.secret)
        else {
            return false;
        };
        // `/tmp` may answer a question. At a permission, a lone word is a mistyped command.
        let is_command = |(name, arguments): (&str, &str)| {
            self.commands.iter().any(|it| it.name == name)
                || (ask.permission.is_some() && arguments.is_empty())
        };
        line.slash_command().is_some_and(is_command) || line.shell_command().is_some()
    }

    pub fn running(&self, id: &str) -> Option<&RunningCall> {
        self.calls.iter().find(|running| running.info.call.id == id)
    }

    pub(super) fn running_mut(&mut self, id: &str) -> Option<&mut RunningCall> {
        self.calls.iter_mut().find(|running| running.info.call.id == id)
    }

    pub(super) fn add_notice(&mut self, level: NoticeLevel, text: &str) {
        self.notices.drain(..(self.notices.len() + 1).saturating_sub(MAX_NOTICES));
        self.notices.push((level, text.into()));
    }
}

impl RecentMessages {
    pub fn of(all: &[Arc<Message>]) -> Self {
        let (earlier, last) = all.split_at(all.len().saturating_sub(MAX_MESSAGES));
        let earlier_requests = earlier.iter().filter(|message| message.is_request()).count();
        let mut recent = Self { earlier_requests, ..Self::default() };
        last.iter().for_each(|message| recent.push(message.clone()));
        recent
    }

    pub(super) fn push(&mut self, message: Arc<Message>) {
        self.keep_last(MAX_MESSAGES - 1);
        self.tokens += message_tokens(&message);
        self.messages.push_back(message);
    }

    pub fn keep_last(&mut self, count: usize) {
        while (self.messages.len() > count || self.tokens > MAX_TOKENS)
            && let Some(oldest) = self.messages.pop_front()
        {
            self.tokens -= message_tokens(&oldest);
            self.earlier_requests += usize::from(oldest.is_request());
        }
    }
}

impl TurnView {
    pub(super) fn new(id: RequestId, since: Timestamp) -> Self {
        let (text, reasoning) = Default::default();
        Self { id, since, activity: None, text, reasoning, streamed_bytes: 0 }
    }
}

impl RunningCall {
    pub(super) fn add_output(&mut self, text: &str) {
        self.tail.push_str(text);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len() - TAIL_BYTES));
        }
    }
}
