//! What a session tells its clients. docs/architecture.md gives the order.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Ask, CallInfo, ClientId, CommandInfo, Failure, FileChange, NoticeLevel, RequestId,
    SessionStatus, SessionView, TurnOutcome, UserInput,
};
use crate::conversation::{Message, ToolResult};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NumberedEvent {
    pub seq: u64,
    pub at: Timestamp,
    /// The request that started the turn under way.
    pub turn: Option<RequestId>,
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// The whole view is replaced: by `/resume`, `/fork`, `/clear` or `/rewind`, or because this
    /// client fell too far behind.
    Replaced(Box<SessionView>),
    Status(Box<SessionStatus>),
    Commands(Arc<[CommandInfo]>),
    /// A turn begins. Each is followed by one [`Event::Finished`].
    Started,
    /// The running turn has taken in this input, which therefore gets no turn of its own.
    Joined(RequestId),
    /// Input comes back unsent, for the prompt of one client. `inputs` no longer wait.
    Returned {
        inputs: Vec<RequestId>,
        drafts: Vec<UserInput>,
        to: ClientId,
    },
    /// One client is to carry on in another session, with the input that it had queued here.
    Moved {
        to: ClientId,
        uuid: String,
        inputs: Vec<(RequestId, UserInput)>,
        /// What to tell the user on arrival.
        greeting: Option<String>,
    },
    /// A slash command, as it was typed, is about to run.
    Command(String),
    /// A message is in the journal. The text of a reply has always come as [`Event::Text`] first.
    Message {
        message: Arc<Message>,
        /// The message stands for a command that has been shown already.
        is_echo: bool,
    },
    Text(String),
    Reasoning(String),
    /// What has streamed of this reply is void, because its request failed.
    Retracted {
        had_text: bool,
    },
    /// What the session is waiting for. Any later event but a status ends it.
    Activity(String),
    ToolStarted(Arc<CallInfo>),
    ToolProgress {
        id: String,
        text: String,
    },
    ToolFinished {
        info: Arc<CallInfo>,
        result: ToolResult,
        change: Option<Arc<FileChange>>,
        took: Duration,
        subagent_calls: usize,
    },
    /// One ask is open at a time, until [`Event::AskClosed`].
    Ask(Arc<Ask>),
    AskClosed(u64),
    Notice(NoticeLevel, String),
    /// What a slash command has to show.
    Report(SlashCommandOutput),
    /// A line of `stream-json`, or fields for one. It comes only if the launch asked for those.
    Detail(Arc<serde_json::Value>),
    Finished(Box<TurnOutcome>),
    /// The last event.
    Closed {
        /// False for a session that left nothing stored.
        resumable: bool,
        crash: Option<Failure>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SlashCommandOutput {
    /// Shown with its spacing kept.
    Plain(String),
    Markdown(String),
    Diff(String),
}

impl Event {
    /// Whether it only tells how a turn is getting on.
    pub fn is_progress(&self) -> bool {
        use Event::*;
        match self {
            Activity(text) => text != crate::store::WAITING,
            Status(_) | Message { .. } | Text(_) | Reasoning(_) => true,
            ToolStarted(_) | ToolProgress { .. } | ToolFinished { .. } => true,
            _ => false,
        }
    }

    /// Whether it shows that a command does more than report or change a setting.
    pub fn shows_work(&self) -> bool {
        matches!(self, Self::Ask(_)) || (self.is_progress() && !matches!(self, Self::Status(_)))
    }

    /// The session fills in how many calls a sub-agent has made.
    pub fn tool_finished(
        info: Arc<CallInfo>,
        result: ToolResult,
        change: Option<Arc<FileChange>>,
        took: Duration,
    ) -> Self {
        Self::ToolFinished { info, result, change, took, subagent_calls: 0 }
    }
}

impl SlashCommandOutput {
    pub fn text(&self) -> &str {
        let (Self::Plain(text) | Self::Markdown(text) | Self::Diff(text)) = self;
        text
    }
}
