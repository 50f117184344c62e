//! Which session to open, and how.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::restrictions::RunRestrictions;
use crate::agent::{SharedBudget, StreamDetail};
use crate::error::usage;
use crate::extensions::SdkCaller;
use crate::spec::{Declaration, SettingsPatch};

/// The mark in which `up` keeps its record of a session.
pub(super) const ASSIGNMENT_MARK: &str = "up";

/// A missing name is generated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OpenTarget {
    New {
        name: Option<String>,
    },
    NewOrResume {
        name: String,
    },
    Resume {
        name: String,
    },
    /// The latest session in this folder that is not running.
    Latest,
    /// `at` branches from before that message of the user's, counted from 1.
    Fork {
        parent: String,
        name: Option<String>,
        at: Option<usize>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenRequest {
    pub target: OpenTarget,
    /// The flags. A new session keeps them; a resumed one has them for this run.
    pub saved: SettingsPatch,
    pub save_on_resume: bool,
    /// Flags that are never saved.
    pub this_run: SettingsPatch,
    pub incognito: bool,
    pub worktree: bool,
    /// For that worktree, in place of the settings `worktrees.base` and `worktrees.branch`.
    pub base: Option<String>,
    pub branch: Option<String>,
    /// Compacts the conversation first, and lets the user edit the summary.
    pub summarise: bool,
    /// Whether there is someone to ask.
    pub attended: bool,
    /// Another agent may show its own interface, since a terminal is there or can come.
    #[serde(default)]
    pub has_terminal: bool,
    /// It outlives its clients.
    pub background: bool,
    /// Input that an earlier process left waiting is run. Otherwise it returns to the prompt.
    pub runs_waiting_input: bool,
    pub trust_project: bool,
    pub debug: Option<String>,
    /// Added to the session's marks.
    pub marks: BTreeMap<String, Value>,
    /// Filled in by resolution, where the settings declare the session.
    pub declared: Option<Declaration>,
    /// Filled in by resolution: the flags of the run in the background that this goes on with.
    pub run_flags: Option<SettingsPatch>,
    /// Filled in by resolution: the sandbox and limits of the run that this goes on with.
    pub restrictions: Option<RunRestrictions>,
    /// The id that a new session or fork is to have.
    pub uuid: Option<String>,
    /// Makes a fork of the session that would have been resumed.
    pub forks: bool,
    /// The name of such a fork.
    pub fork_name: Option<String>,
    /// It may move to `bypassPermissions`, though it does not start there.
    pub may_bypass: bool,
    /// It opens even if its model cannot be had. Only a turn then fails.
    #[serde(default)]
    pub may_lack_model: bool,
    #[serde(default)]
    pub detail: StreamDetail,
    /// The `trigger` of the Setup hooks that are to run first.
    pub setup: Option<String>,
    /// The program that drives it through an SDK. Such a session has no host.
    #[serde(skip)]
    pub caller: Option<Arc<dyn SdkCaller>>,
    /// The budget of the `up` in whose process the session runs.
    #[serde(skip)]
    pub budget: Option<Arc<SharedBudget>>,
}

impl OpenTarget {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::New { name } | Self::Fork { name, .. } => name.as_deref(),
            Self::NewOrResume { name } | Self::Resume { name } => Some(name),
            Self::Latest => None,
        }
    }

    pub fn is_resume(&self) -> bool {
        matches!(self, Self::Resume { .. } | Self::Latest)
    }
}

impl OpenRequest {
    /// With no flags, and nobody to ask.
    pub fn of(target: OpenTarget) -> Self {
        Self {
            target,
            saved: SettingsPatch::default(),
            save_on_resume: false,
            this_run: SettingsPatch::default(),
            incognito: false,
            worktree: false,
            base: None,
            branch: None,
            summarise: false,
            attended: false,
            has_terminal: false,
            background: false,
            runs_waiting_input: false,
            trust_project: false,
            debug: None,
            marks: BTreeMap::new(),
            declared: None,
            run_flags: None,
            restrictions: None,
            uuid: None,
            forks: false,
            fork_name: None,
            may_bypass: false,
            may_lack_model: false,
            detail: StreamDetail::None,
            setup: None,
            caller: None,
            budget: None,
        }
    }

    /// An opening of another session, for the same person and run.
    pub(super) fn of_another(&self, target: OpenTarget, background: bool) -> Self {
        let Self { attended, trust_project, debug, caller, restrictions, .. } = self.clone();
        Self {
            attended,
            background,
            trust_project,
            debug,
            caller,
            restrictions,
            ..Self::of(target)
        }
    }

    /// Whether a person, not a program, is at the other end.
    pub fn is_interactive(&self) -> bool {
        self.attended && self.caller.is_none()
    }

    /// Whether `up` opens it.
    pub fn is_assigned(&self) -> bool {
        self.marks.contains_key(ASSIGNMENT_MARK)
    }

    /// The flags that hold for this run alone.
    pub(super) fn unsaved_flags(&self) -> SettingsPatch {
        let is_saved = !self.target.is_resume() || self.save_on_resume;
        let earlier = if is_saved { SettingsPatch::default() } else { self.saved.clone() };
        self.run_flags.clone().unwrap_or_default().then(earlier).then(self.this_run.clone())
    }

    /// The flags given with this request, without those kept from an earlier process.
    pub(super) fn own_flags(&self) -> SettingsPatch {
        self.saved.clone().then(self.this_run.clone())
    }

    pub fn has_flags(&self) -> bool {
        self.own_flags() != SettingsPatch::default()
    }

    /// A live session has its settings already, and would silently do without any flags.
    pub fn check_attachable(&self, name: &str) -> Result<()> {
        let name = shlex::try_quote(name).unwrap_or_default();
        match self.has_flags() {
            false => Ok(()),
            true => Err(usage(format!(
                "{name} is running, so flags cannot change it. Leave them out, or run `clyde stop \
                 {name}` first"
            ))),
        }
    }
}
