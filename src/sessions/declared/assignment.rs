//! One session to run, and how that went.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::conversation::Usage;
use crate::protocol::UserInput;
use crate::sessions::OpenRequest;
use crate::sessions::verify::{self, Verification};
use crate::spec::KubernetesSettings;
use crate::store::Session;

pub const MARK: &str = crate::sessions::open_request::ASSIGNMENT_MARK;
pub(super) const OVER_BUDGET: &str = "the run has spent what --max-cost allows";

pub struct Assignment {
    pub name: String,
    /// Its name, or that of its family.
    pub declared_as: String,
    pub item: Option<String>,
    /// The session that it is a fork of. If that is an assignment too, this one waits for it.
    pub from: Option<String>,
    /// The declarations whose sessions it waits for.
    pub after: Arc<[String]>,
    pub action: AssignmentAction,
    /// Whether it began under another declaration than today's.
    pub redeclared: bool,
    pub verify: Option<String>,
    /// An earlier run has left it in a pod.
    pub is_in_pod: bool,
    /// That pod was lost, and the session may not run until the user says so.
    pub is_held: bool,
    /// These are today's settings, so that a session can be given more memory without starting over.
    pub(super) cluster: Arc<KubernetesSettings>,
    /// The engine that is declared, unless that is clyde's own loop.
    pub(super) engine: Option<String>,
    pub(super) max_cost: Option<f64>,
    pub(super) attempts: Option<u32>,
    pub(super) opening: OpenRequest,
    /// What to say first. With nothing to say, it goes straight to `verify`.
    pub(super) message: Option<String>,
    pub(super) record: AssignmentRecord,
    /// The folder of the session that it resumes.
    pub(super) folder: Option<PathBuf>,
    /// Those with the same value differ in nothing but their item.
    pub(super) likeness: Option<blake3::Hash>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum AssignmentAction {
    Start,
    /// Start, once the session that has the name has been renamed.
    Restart,
    Resume,
    Skip,
}

/// What a session remembers between runs.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AssignmentRecord {
    /// A digest of the declaration that it began under.
    pub declaration: String,
    /// What this run says first.
    pub message: Option<String>,
    /// It is missing where an older version began the work, which then only `up` can finish.
    pub folder_use: Option<FolderUse>,
    /// The `--max-cost` of `up --bg`, which holds until the session is done or has failed.
    pub budget: Option<BudgetId>,
    pub last: AssignmentSummary,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BudgetId(pub(super) u64);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FolderUse {
    Reads,
    Writes,
}

impl Assignment {
    /// How to open its session. The marks are all that this needs to see the work through.
    pub fn opening(&self, folder_use: FolderUse) -> OpenRequest {
        let (folder_use, message, last) =
            (Some(folder_use), self.message.clone(), self.first_row());
        let record = AssignmentRecord { folder_use, message, last, ..self.record.clone() };
        let check = self.verify.clone().map(|command| Verification::new(command, self.attempts));
        let mut opening = self.opening.clone();
        opening.marks.insert(MARK.into(), json!(record));
        opening
            .marks
            .extend([verify::MARK, verify::ASSIGNED_MARK].map(|it| (it.into(), json!(check))));
        opening
    }

    pub fn first_input(&self) -> UserInput {
        first_input(self.message.clone())
    }

    /// Its row until this run has anything to report.
    pub(super) fn first_row(&self) -> AssignmentSummary {
        let (outcome, last) = (AssignmentOutcome::Interrupted, self.record.last.clone());
        let (name, item) = (self.name.clone(), self.item.clone());
        let row = AssignmentSummary { name, item, redeclared: self.redeclared, ..last };
        match self.action {
            AssignmentAction::Skip => {
                AssignmentSummary { outcome: AssignmentOutcome::Skipped, ..row }
            }
            _ => AssignmentSummary { outcome, problem: None, verify: None, attempts: 0, ..row },
        }
    }
}

pub(super) fn first_input(message: Option<String>) -> UserInput {
    message.map_or_else(|| "/verify".to_owned().into(), UserInput::plain)
}

impl AssignmentRecord {
    pub fn is_done(&self) -> bool {
        self.last.outcome == AssignmentOutcome::Done
    }

    pub fn of(session: &Session) -> Option<Self> {
        Self::deserialize(session.setup.marks.get(MARK)?).ok()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AssignmentSummary {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    pub outcome: AssignmentOutcome,
    pub redeclared: bool,
    pub verify: Option<VerifyStatus>,
    /// How often the output of `verify` went back to the model in this run.
    pub attempts: u32,
    pub files_changed: Option<usize>,
    pub lines_added: usize,
    pub lines_removed: usize,
    /// This and `seconds` cover all the session's runs.
    pub usage: Usage,
    pub seconds: f64,
    pub worktree: Option<PathBuf>,
    /// The model's last words.
    pub answer: String,
    /// Why it is not done.
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AssignmentOutcome {
    Done,
    /// It was done in an earlier run.
    Skipped,
    Failed,
    /// It has not begun, because a session that it waits for is not done, or the run cannot go on.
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

impl AssignmentOutcome {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::Skipped)
    }
}

impl AssignmentSummary {
    pub(super) fn end(&mut self, outcome: AssignmentOutcome, problem: impl Into<String>) {
        (self.outcome, self.problem) = (outcome, Some(problem.into()));
    }
}

/// What an assignment has to tell while it runs.
pub enum AssignmentEvent<'a> {
    Began,
    Doing(String),
    Notice(String),
    Ended(&'a AssignmentSummary),
}
