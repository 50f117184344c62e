//! One session to run, and how that went.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::conversation::Usage;
use crate::sessions::OpenRequest;
use crate::store::Session;

pub(super) const MARK: &str = "up";
pub(super) const DEFAULT_ATTEMPTS: u32 = 3;

pub struct Job {
    pub name: String,
    /// The session that it is a fork of. If that is a job too, this one waits for it.
    pub from: Option<String>,
    pub action: JobAction,
    /// Whether it began under another declaration than today's.
    pub redeclared: bool,
    pub verify: Option<String>,
    pub(super) attempts: u32,
    pub(super) opening: OpenRequest,
    /// What to say first. With nothing to say, it goes straight to `verify`.
    pub(super) message: Option<String>,
    pub(super) history: JobHistory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum JobAction {
    Start,
    /// Start, once the session that has the name has been renamed.
    Restart,
    Resume,
    Skip,
}

/// What a session remembers between runs.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct JobHistory {
    /// A digest of the declaration that it began under.
    pub declaration: String,
    /// Whether the model finished its last turn.
    pub answered: bool,
    pub last: JobRow,
}

impl JobHistory {
    pub fn of(session: &Session) -> Option<Self> {
        Self::deserialize(session.setup.marks.get(MARK)?).ok()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct JobRow {
    pub name: String,
    pub outcome: JobOutcome,
    pub redeclared: bool,
    pub verify: Option<VerifyStatus>,
    /// How often the output of `verify` went back to the model in this run.
    pub attempts: u32,
    pub files_changed: Option<usize>,
    /// Over all the session's runs, as is `seconds`.
    pub usage: Usage,
    pub seconds: f64,
    pub worktree: Option<PathBuf>,
    /// The model's last words.
    pub answer: String,
    /// Why it is not done.
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JobOutcome {
    Done,
    /// Done in an earlier run.
    Skipped,
    Failed,
    /// Not begun, because the session that it is a fork of is not done.
    Blocked,
    #[default]
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VerifyStatus {
    Passed,
    Failed,
}

impl JobOutcome {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::Skipped)
    }
}

impl JobRow {
    pub(super) fn end(&mut self, outcome: JobOutcome, problem: impl Into<String>) {
        (self.outcome, self.problem) = (outcome, Some(problem.into()));
    }
}

/// What a job has to tell while it runs.
pub enum JobEvent<'a> {
    Began,
    /// Its session is there for other commands to find.
    Opened,
    Doing(String),
    Notice(String),
    Ended(&'a JobRow),
}
