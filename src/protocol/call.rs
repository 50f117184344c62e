//! Tool calls, as front ends show them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::conversation::ToolCall;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallInfo {
    pub call: ToolCall,
    pub origin: CallOrigin,
    pub kind: CallKind,
    /// What the call is about, on one line.
    pub subject: String,
    /// The absolute path of the file or folder that the call works on.
    pub path: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallOrigin {
    Model,
    /// The user made the call, as with `@file` or `!command`.
    User,
    /// Holds the id of the call that started the sub-agent.
    Subagent(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallKind {
    Read,
    Edit,
    Search,
    Execute,
    Fetch,
    Plan,
    SwitchMode,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    #[serde(serialize_with = "super::lossy")]
    pub path: PathBuf,
    /// `None` for a new file.
    pub before: Option<String>,
    pub after: String,
}

impl CallInfo {
    pub fn title(&self) -> String {
        format!("{} {}", self.call.name, self.subject).trim_end().into()
    }

    /// An edit as far as the call alone shows it, for when the file is not at hand.
    pub fn change_asked_for(&self) -> Option<FileChange> {
        let text = |key: &str| self.call.input[key].as_str().map(String::from);
        let after = text("new_string").or_else(|| text("content"))?;
        let path = self.path.as_ref().filter(|_| self.kind == CallKind::Edit)?;
        Some(FileChange { path: path.into(), before: text("old_string"), after })
    }

    pub fn is_subagents(&self) -> bool {
        matches!(self.origin, CallOrigin::Subagent(_))
    }
}

impl FileChange {
    /// The hunks of a unified diff.
    pub fn diff(&self) -> String {
        similar::TextDiff::configure()
            .timeout(std::time::Duration::from_millis(500))
            .diff_lines(self.before.as_deref().unwrap_or_default(), &self.after)
            .unified_diff()
            .to_string()
    }
}
