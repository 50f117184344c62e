//! The policy's answer about one call, and what a yes to that call would allow.

use std::path::PathBuf;

use super::address::ExpectedHosts;
use crate::spec::{Rule, Verdict};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub verdict: Verdict,
    pub reason: String,
    pub rule: Option<Rule>,
    /// A denial of what would have been asked in `default` mode.
    pub would_ask: bool,
    /// An ask that only the mode raised, so that a hook's approval can settle it.
    pub only_by_mode: bool,
    /// The call changes nothing. A command is then run with no writes and no network.
    pub read_only: bool,
    /// Plan mode lets the command run, with nothing writable but temporary folders and caches.
    pub project_read_only: bool,
    /// Only the mode lets the call read the secrets that it names, so their values stay hidden.
    pub waives_secrets: bool,
    /// The command's own text makes a major move on another host, and was judged for it.
    pub shows_major: bool,
    /// The command's own text removes files, or makes any major move.
    pub shows_loss: bool,
    /// The command has git put other versions into the files, as `git checkout` does.
    pub brings_other_work: bool,
    pub obstacle: Obstacle,
    /// What a yes opens up.
    pub grant: Grant,
    /// Folders that a command reads recursively. What the policy hides in them must stay hidden.
    pub reads_below: Vec<PathBuf>,
    /// The resolved paths of the secrets that the call names.
    pub secrets: Vec<PathBuf>,
    /// The resolved paths of all the files whose content the call is seen to read.
    pub files_read: Vec<PathBuf>,
    /// The call also reads files that are only known once it runs.
    pub reads_unknown_files: bool,
    pub hosts: ExpectedHosts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Grant {
    /// The narrowest allow rules that cover the call. Empty where no rule could.
    pub rules: Vec<String>,
    /// What a yes for the session allows instead: the call's whole kind, where it has one.
    pub session_rules: Vec<String>,
    /// Only the mode caused the ask, and the call does nothing that is hard to undo.
    pub is_routine: bool,
    /// The narrowest rules for `sandbox.unconfined`.
    pub unconfined_rules: Vec<String>,
    /// Paths outside the project. Any yes opens them for the rest of the session.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Hosts that any yes opens for the rest of the session.
    pub hosts: Vec<String>,
    /// The command may write to git's and clyde's settings in the project.
    pub touches_settings: bool,
    /// Rules that a program or a hook has added with its yes.
    pub deny: Vec<String>,
    pub ask: Vec<String>,
}

/// What keeps a call that is not allowed from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Forbidden,
    PlanMode,
    Unjudged,
    NeedsYes,
}

impl Obstacle {
    /// What a model whose call was denied should do.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Forbidden => {
                "This is forbidden. Do not try another way to the same end; go on without it, and \
                 tell the user."
            }
            Self::PlanMode => {
                "This is forbidden until the user accepts a plan. Make it a step of yours."
            }
            Self::Unjudged => {
                "This is not forbidden, but it could not be judged. Try again with its programs, \
                 paths and hosts written out, in simple commands."
            }
            Self::NeedsYes => {
                "This is not forbidden, but only the user can allow it. Do not work around that; \
                 finish what you can, and say what is left for them."
            }
        }
    }
}
