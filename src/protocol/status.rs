//! The facts about a session other than its conversation.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::conversation::Usage;
use crate::spec::{Effort, Mode, TerminalSettings};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionStatus {
    pub name: String,
    pub uuid: String,
    #[serde(serialize_with = "super::lossy")]
    pub cwd: PathBuf,
    /// The git branch there, or the short commit of a detached HEAD.
    pub branch: Option<String>,
    pub incognito: bool,
    /// The session outlives its clients.
    pub background: bool,
    /// The session runs under `-p` or `up`, and takes no messages from other clients.
    pub is_unattended: bool,
    /// The last turn was cut off, and can be carried on.
    pub was_cut_off: bool,
    pub profile: Option<String>,
    pub model: String,
    /// The socket that shows another agent's own interface, if the session has one.
    #[serde(default)]
    pub screen: Option<String>,
    pub effort: Option<Effort>,
    pub reads_images: bool,
    pub mode: Mode,
    /// Whether the session was launched in `bypassPermissions`, and so may return to it.
    pub may_bypass: bool,
    /// The names of the tools that the session opened with.
    pub tools: Arc<[String]>,
    /// Each MCP server's name, and its state when the session opened.
    pub mcp_servers: Arc<[(String, String)]>,
    pub sandbox: String,
    pub context_tokens: u64,
    pub context_window: u64,
    /// What the session has used over all its runs.
    pub usage: Usage,
    pub todos: Vec<Todo>,
    pub jobs: Vec<JobSummary>,
    /// Input that waits to steer this turn, or for a later one.
    pub waiting: Vec<String>,
    pub terminal: TerminalSettings,
    pub max_output_tokens: u64,
    pub inventory: Arc<Inventory>,
    /// What the user's `statusLine` command last printed, with its control sequences.
    pub status_line: Vec<String>,
}

/// What a session has loaded, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    pub skills: Vec<String>,
    /// The types of sub-agent, each with its description.
    pub agents: Vec<(String, String)>,
    /// The plugins, each with its folder.
    pub plugins: Vec<(String, String)>,
    pub output_style: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobSummary {
    pub id: String,
    pub title: String,
    pub running: bool,
    /// The user has let the job outlive clyde.
    pub kept: bool,
    /// The model has been promised word of its end, and has not had that yet. A server that runs
    /// is not awaited.
    pub is_awaited: bool,
    /// Completes "the job …", if it has come to an end that is news to the user.
    #[serde(default)]
    pub outcome: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandInfo {
    /// The command's name, without its slash.
    pub name: String,
    pub arguments: String,
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoticeLevel {
    Info,
    Warning,
    Error,
}

impl SessionStatus {
    /// The session's name as a shell needs it, for a command in a hint.
    pub fn quoted_name(&self) -> String {
        shlex::try_quote(&self.name).unwrap_or_default().into()
    }

    pub fn jobs_that_end_at_exit(&self) -> usize {
        self.jobs.iter().filter(|job| job.running && !job.kept).count()
    }
}
