//! The tool trait, and the built-in tools.

pub mod builtin;
mod call_info;
pub mod condense;
pub mod data;
mod disk;
mod git_settings;
pub mod map;
pub mod near_forms;
pub mod outputs;
pub mod redaction;
mod secret_files;
pub mod shell;
mod state;
mod unsaved;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
pub use call_info::{call_subject, describe_call};
pub use disk::RealFilesystem;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use state::ToolState;
use tokio_util::sync::CancellationToken;

use crate::config::Paths;
use crate::conversation::{Image, ToolDefinition};
use crate::policy::{Decision, Policy, Touch};
use crate::process::{ChildEnv, Confinement, WriteObserver};
pub use crate::protocol::{AskPreview, FileChange, Question};
use crate::spec::{HookPoint, Mode, SessionSpec};

#[async_trait]
pub trait Tool: Send + Sync {
    fn name(&self) -> &str;

    fn definition(&self) -> ToolDefinition;

    /// A seldom needed tool stays out of the request, and is found with ToolSearch.
    fn is_deferred(&self) -> bool {
        false
    }

    /// A tool that only asks the user is not offered where there is none.
    fn needs_user(&self) -> bool {
        false
    }

    /// Checks the input and declares what the call would touch. It runs before the policy has
    /// spoken, so it reads no file's content.
    fn touches(&self, input: &Value, context: &ToolContext) -> Result<Vec<Touch>>;

    /// What a permission prompt shows. It is called only when there is someone to ask, and an
    /// error means that the call would fail anyway.
    fn preview(&self, input: &Value, _context: &ToolContext) -> Result<AskPreview> {
        Ok(AskPreview::Text(serde_json::to_string_pretty(input)?))
    }

    /// Whether the call bears on how later ones run, even if it only reads, so that they must wait.
    fn runs_alone(&self, _input: &Value) -> bool {
        false
    }

    /// Whether the tool watches `call.cancel` and then returns what it has. Any other is dropped.
    fn handles_cancel(&self) -> bool {
        false
    }

    /// An error becomes an error result for the model.
    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput>;
}

/// Tools that come and go while a session runs, such as those of MCP servers.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// Waits, briefly, for the tools that a new prefix should list.
    async fn settle(&self);

    fn tools(&self) -> Vec<Arc<dyn Tool>>;
}

/// What one agent's tools work with.
#[derive(Clone)]
pub struct ToolContext {
    pub paths: Arc<Paths>,
    pub spec: Arc<SessionSpec>,
    pub env: ChildEnv,
    pub state: ToolState,
    pub session_uuid: String,
    pub incognito: bool,
}

impl ToolContext {
    /// One of the variables that tune Claude Code, from `env` or the environment.
    pub fn number_in(&self, variable: &str) -> Option<u64> {
        self.env.get(variable)?.to_str()?.trim().parse().ok().filter(|number| *number > 0)
    }

    /// The absolute form of a path that the model wrote.
    pub fn path(&self, written: &str) -> PathBuf {
        self.paths.absolute(written.as_ref(), &self.paths.cwd)
    }
}

/// One call that has passed the gate.
pub struct ToolInvocation<'a> {
    pub id: &'a str,
    pub context: &'a ToolContext,
    pub policy: Arc<Policy>,
    pub mode: Mode,
    pub decision: &'a Decision,
    /// The user said yes to this very call.
    pub approved: bool,
    pub cancel: CancellationToken,
    pub host: &'a dyn ToolHost,
}

/// What a running tool may ask of the agent.
#[async_trait]
pub trait ToolHost: Send + Sync {
    /// Shows output as it arrives.
    fn progress(&self, text: &str);

    /// Puts something found on the way, such as a redirect, to the policy and if need be the user.
    async fn permit(&self, touch: Touch) -> Result<()>;

    /// Does the same for a call of another tool that this one stands for, so that its rules hold.
    async fn permit_as(&self, tool: &str, input: &Value) -> Result<()>;

    /// Called just before a command starts that will announce its writes.
    fn observe_writes(&self) -> Option<Arc<dyn WriteObserver>> {
        None
    }

    /// Called just before any command starts that may write. One with no sandbox may be given
    /// one that only watches.
    async fn before_command(&self, _command: &str, _cwd: &Path, _: &mut Option<Confinement>) {}

    /// Puts an MCP server's form, or the answer to it, to the hooks. They may answer instead.
    async fn hook_form(&self, point: HookPoint, server: &str, fields: Value) -> Option<Value>;

    /// `None` if there is nobody to ask, or the user declines.
    async fn ask(&self, question: Question) -> Option<Vec<String>>;
}

#[derive(Clone, Debug, Default)]
pub struct ToolOutput {
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
    /// Diffs and self-checks use this. The model is not sent it.
    pub change: Option<Arc<FileChange>>,
    /// The `tool_response` that a Claude Code hook expects, where it has fields of its own.
    pub hook_response: Option<Value>,
    /// The model is to follow it, and so gets it whole.
    pub is_instructions: bool,
}

impl ToolOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

/// Reads a call's input into the tool's own type.
pub fn parse_input<T: DeserializeOwned>(input: &Value) -> Result<T> {
    T::deserialize(input).map_err(|error| anyhow!("the input is not valid: {error}"))
}
