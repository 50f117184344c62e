//! Another agent's program, as the settings name it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::Paths;
use crate::error::usage;
use crate::process::{ChildEnv, Command};
use crate::protocol::{Failure, FailureKind};
use crate::spec::SessionSpec;
use crate::{env, text};

/// Stands before an engine's name where a session's model would.
pub const ENGINE_PREFIX: &str = "engine:";

#[derive(Clone, Debug)]
pub struct AgentProgram {
    pub name: String,
    pub file: PathBuf,
    pub args: Vec<String>,
    /// It gets the whole environment besides, since its keys are its own.
    pub env: BTreeMap<String, String>,
    pub asks_first: bool,
    pub watch_writes: bool,
    /// Says that its version is not the one that was tried, once that is known.
    pub version_remark: Option<String>,
}

impl AgentProgram {
    pub fn find(name: &str, spec: &SessionSpec, paths: &Paths) -> Result<Self> {
        let settings = &spec.settings;
        if !settings.engine_names().any(|known| known == name) {
            let known = Vec::from_iter(settings.engine_names()).join(", ");
            return Err(usage(format!(
                "there is no engine {name}. Choose one of {known}, or give `engines.{name}.command` \
                 for an ACP agent"
            )));
        }
        let own = settings.engines.get(name).cloned().unwrap_or_default();
        let from_home = |text: String| match text.strip_prefix("~/") {
            Some(rest) => paths.home.join(rest).to_string_lossy().into(),
            None => text,
        };
        let mut env = settings.env.clone();
        env.extend(own.env.into_iter().map(|(name, value)| (name, from_home(value))));
        let command = from_home(own.command.unwrap_or_else(|| name.into()));
        let search = env.get("PATH").map(Into::into).or_else(|| env::get("PATH"));
        let file = which::which_in(&command, search, &paths.cwd).map_err(|_| {
            usage(format!(
                "the engine {name} needs the program {command}, which cannot be found. Install \
                 it, or give its path in `engines.{name}.command`"
            ))
        })?;
        let (asks_first, watch_writes) = (own.asks_first, own.watch_writes.unwrap_or(true));
        Ok(Self {
            name: name.into(),
            file,
            args: own.args,
            env,
            asks_first,
            watch_writes,
            version_remark: None,
        })
    }

    pub fn title(&self) -> &str {
        match self.name.as_str() {
            "claude" => "Claude Code",
            "codex" => "Codex",
            name => name,
        }
    }

    pub fn child_env(&self) -> ChildEnv {
        ChildEnv { set: self.env.clone(), withheld: Vec::new() }
    }

    pub fn command(&self, cwd: &Path) -> Command {
        Command::new(&self.file, cwd, &self.child_env())
    }

    /// The folder that a variable names for it, if one does.
    pub fn folder_in(&self, variable: &str, cwd: &Path) -> Option<PathBuf> {
        self.child_env().get(variable).filter(|it| !it.is_empty()).map(|it| cwd.join(it))
    }

    /// A failed request, from the agent's own code for it and its words.
    pub fn failure(&self, code: &str, said: &str) -> Failure {
        const LIMITS: [&str; 9] = [
            "ratelimit",
            "usagelimit",
            "spendlimit",
            "billing",
            "overloaded",
            "servererror",
            "toomany",
            "connectionfailed",
            "quota",
        ];
        const LOGINS: [&str; 4] = ["authenticat", "unauthorized", "nocredential", "notloggedin"];
        let letters = format!("{code}{said}").to_lowercase().replace(['_', ' '], "");
        let has = |words: &[&str]| words.iter().any(|word| letters.contains(word));
        let message = format!("{}: {}", self.title(), text::one_line(said, 600));
        if has(&LOGINS) {
            let hint =
                format!("run `{}` by itself and log in, and then resume", self.file.display());
            FailureKind::ProviderRejected.because(message).with_hint(hint)
        } else if has(&LIMITS) {
            FailureKind::ProviderUnavailable.because(message)
        } else {
            FailureKind::ProviderRejected.because(message)
        }
    }

    /// `how` is its exit status, with its last words.
    pub fn crash(&self, how: &str) -> Failure {
        let failure = FailureKind::Other.because(format!("{} ended early ({how})", self.title()));
        let cause = self.version_remark.as_ref().map(|it| format!("{it}. ")).unwrap_or_default();
        failure.with_hint(format!(
            "{cause}`clyde doctor` checks it, and the conversation is kept for a resume"
        ))
    }
}
