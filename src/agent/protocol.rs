//! What front ends say to a session, and what they hear back.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::conversation::{Image, Message, ToolCall, ToolResult, Usage};
use crate::spec::Mode;
use crate::tools::builtin::Todo;
use crate::tools::shell::JobSummary;
use crate::tools::{FileChange, Preview, Question};

/// What the user typed. The engine reads `/command`, `!command` and `@file` in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserInput {
    pub text: String,
    pub images: Vec<Image>,
    /// The text with its paste markers unexpanded, for the transcript.
    pub typed: Option<String>,
}

impl UserInput {
    /// Text that the user did not type, and that therefore is never a command.
    pub fn plain(text: String) -> Self {
        let input = Self::from(text);
        Self { typed: input.is_command().then(|| format!("\"{}\"", input.text)), ..input }
    }

    pub fn shown(&self) -> &str {
        self.typed.as_deref().unwrap_or(&self.text)
    }

    /// The name and arguments of a slash command. A path such as `/etc/hosts` is not one.
    pub fn slash_command(&self) -> Option<(&str, &str)> {
        let line = self.text.trim().strip_prefix('/')?;
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let is_typed = self.shown().trim_start().starts_with('/');
        (is_typed && !name.contains(['/', '*'])).then_some((name, arguments.trim()))
    }

    /// The command of `!command`. The mark must have been typed, not pasted or piped.
    pub fn shell_command(&self) -> Option<&str> {
        self.text.strip_prefix('!').filter(|_| self.shown().starts_with('!')).map(str::trim)
    }

    pub fn is_command(&self) -> bool {
        self.slash_command().is_some() || self.shell_command().is_some()
    }
}

impl From<String> for UserInput {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

#[derive(Clone, Debug)]
pub enum Op {
    /// Starts a turn or, while one runs, steers it at its next step. A command then waits for
    /// the turn to end, unless it only reports.
    Send(UserInput),
    /// Starts a turn once those before it have ended.
    Queue(UserInput),
    /// Gives back the input that is still waiting, as [`Event::Draft`].
    Withdraw,
    /// Stops the turn, and withdraws what is waiting.
    Interrupt,
    Answer {
        id: u64,
        answer: Answer,
    },
    SetMode(Mode),
    /// Ends the session. Dropping the sender does the same.
    Close,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Once,
    ForSession,
    Always,
    /// Refuses a permission, or declines a question.
    No,
    /// An answer in the user's own words.
    Words(String),
    /// The labels chosen in a question.
    Chosen(Vec<String>),
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Ask {
    Permission(PermissionAsk),
    Question(Question),
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionAsk {
    pub call: ToolCall,
    pub preview: Preview,
    pub reason: String,
    /// The rules that "for this session" and "always" add. With none, neither is offered.
    pub rules: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The first event, and again whenever the conversation is replaced: by `/resume`, `/fork`,
    /// `/clear` or `/rewind`.
    Opened {
        status: Box<SessionStatus>,
        history: Vec<Arc<Message>>,
        commands: Vec<CommandInfo>,
    },
    Status(Box<SessionStatus>),
    /// The slash commands have changed.
    Commands(Vec<CommandInfo>),
    /// Work on an input has begun. Each is followed by one [`Event::Finished`].
    Started,
    /// A slash command, as it was typed, is about to run.
    Command(String),
    /// A message is in the journal: the user's, a whole reply, or a tool's result.
    Message(Arc<Message>),
    Text(String),
    Reasoning(String),
    /// The text and reasoning of this reply so far are void, because the request is sent again.
    Retracted,
    /// What the session is waiting for, such as "Compacting". Any later event ends it.
    Activity(String),
    /// `parent` is the call of the sub-agent that makes this one.
    ToolStarted {
        call: ToolCall,
        parent: Option<String>,
    },
    ToolProgress {
        id: String,
        text: String,
    },
    ToolFinished {
        result: ToolResult,
        change: Option<Arc<FileChange>>,
        took: Duration,
    },
    /// One ask is open at a time, until [`Event::AskClosed`].
    Ask {
        id: u64,
        ask: Ask,
    },
    AskClosed {
        id: u64,
    },
    Notice {
        level: NoticeLevel,
        text: String,
    },
    /// What a slash command has to show.
    Report(Report),
    /// Text to put back in the prompt.
    Draft(String),
    Finished(Box<TurnOutcome>),
    /// The last event. `resumable` is false for a session that left nothing stored.
    Closed {
        resumable: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum NoticeLevel {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Report {
    /// Shown with its spacing kept.
    Plain(String),
    Markdown(String),
    Diff(String),
}

impl Report {
    pub fn text(&self) -> &str {
        let (Self::Plain(text) | Self::Markdown(text) | Self::Diff(text)) = self;
        text
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CommandInfo {
    /// Without its slash.
    pub name: String,
    pub arguments: String,
    pub description: String,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionStatus {
    pub name: String,
    pub uuid: String,
    pub cwd: std::path::PathBuf,
    pub incognito: bool,
    pub profile: Option<String>,
    pub model: String,
    pub effort: Option<crate::spec::Effort>,
    pub reads_images: bool,
    pub mode: Mode,
    /// Whether the session was launched in `bypassPermissions`, and so may return to it.
    pub may_bypass: bool,
    /// The names of the tools that the session opened with.
    pub tools: Arc<[String]>,
    /// Each MCP server's name, and its state when the session opened.
    pub mcp_servers: Arc<[(String, crate::extensions::mcp::ServerState)]>,
    pub sandbox: String,
    pub context_tokens: u64,
    pub context_window: u64,
    /// The session's own, over all its runs.
    pub usage: Usage,
    pub todos: Vec<Todo>,
    pub jobs: Vec<JobSummary>,
    /// Input that waits to steer this turn, or for a later one.
    pub waiting: Vec<String>,
    pub terminal: crate::spec::TerminalSettings,
}

/// How the work on one input ended.
#[derive(Clone, Debug, Default)]
pub struct TurnOutcome {
    pub end: TurnEnd,
    /// The model's last words.
    pub answer: String,
    /// Model requests made by the turn itself.
    pub rounds: u32,
    /// By model, with side requests and sub-agents.
    pub usage: std::collections::BTreeMap<String, Usage>,
    pub denied: Vec<Denial>,
    pub took: Duration,
    pub model_time: Duration,
}

/// A front end shows the text of each end that has one; no notice repeats it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TurnEnd {
    #[default]
    Done,
    Interrupted,
    Limit(TurnLimit, String),
    Refused(String),
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurnLimit {
    Turns,
    Cost,
    Time,
    OutputTokens,
    Stuck,
}

#[derive(Clone, Debug)]
pub struct Denial {
    pub call: ToolCall,
    pub reason: String,
}

impl TurnEnd {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Interrupted => "interrupted",
            Self::Limit(TurnLimit::Turns, _) => "out of rounds",
            Self::Limit(TurnLimit::Cost, _) => "out of money",
            Self::Limit(TurnLimit::Time, _) => "out of time",
            Self::Limit(TurnLimit::OutputTokens, _) => "cut short",
            Self::Limit(TurnLimit::Stuck, _) => "stuck",
            Self::Refused(_) => "refused",
            Self::Failed(_) => "failed",
        }
    }

    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::Done | Self::Interrupted => None,
            Self::Limit(_, text) | Self::Refused(text) | Self::Failed(text) => Some(text),
        }
    }
}
