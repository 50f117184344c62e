//! Running the user's commands at points in the loop.

mod exports;
mod input;
mod matching;
mod reply;
mod transcript;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use exports::EnvFile;
use matching::HookMatcher;
use serde_json::{Value, json};
use transcript::HookTranscript;

use crate::config::Paths;
use crate::conversation::Message;
use crate::policy::PROJECT_VARIABLES;
use crate::process::{Captured, ChildEnv, Command};
use crate::spec::{self, Hook, Mode, Origin, Seconds, Verdict};
use crate::tools::ToolOutput;
use crate::trace::Trace;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum HookEvent<'a> {
    /// `source` is `startup`, `resume`, `fork`, `clear` or `compact`.
    SessionStart {
        source: &'a str,
    },
    UserPromptSubmit {
        prompt: &'a str,
    },
    PreToolUse {
        tool: &'a str,
        id: &'a str,
        input: &'a Value,
    },
    PostToolUse {
        tool: &'a str,
        id: &'a str,
        input: &'a Value,
        output: &'a ToolOutput,
    },
    PermissionRequest {
        tool: &'a str,
        id: &'a str,
        input: &'a Value,
    },
    /// `kind` is `permission_prompt`, `elicitation_dialog` or `idle_prompt`.
    Notification {
        kind: &'a str,
        title: &'a str,
        message: &'a str,
    },
    /// `active` says that a Stop hook has already sent the model back in this turn.
    Stop {
        active: bool,
        last_message: &'a str,
    },
    SubagentStop {
        active: bool,
        last_message: &'a str,
        agent_id: &'a str,
        agent_type: &'a str,
    },
    /// `trigger` is `manual` or `auto`.
    PreCompact {
        trigger: &'a str,
        focus: &'a str,
    },
    SessionEnd {
        reason: &'a str,
    },
}

/// The combined replies of all the hooks of one event.
#[derive(Clone, Debug, Default)]
pub struct HookOutcome {
    /// Why the call, prompt, stop or compaction is blocked, or after a call what the model is told.
    pub block: Option<String>,
    /// A hook's `allow` or `ask`, with its reason.
    pub permission: Option<(Verdict, String)>,
    pub updated_input: Option<Value>,
    /// What the model gets in place of the call's result.
    pub updated_output: Option<String>,
    pub context: Vec<String>,
    /// The variables that SessionStart hooks set for commands.
    pub exports: BTreeMap<String, String>,
    /// `continue: false` ends the turn, for this reason.
    pub halt: Option<String>,
    /// For the user: which hook blocked or failed, from which file, and what it said.
    pub notices: Vec<String>,
}

/// The session as a hook sees it.
pub struct HookSession<'a> {
    pub mode: Mode,
    /// Rendered to a transcript only if a hook runs.
    pub messages: &'a [Arc<Message>],
}

#[derive(Clone)]
pub struct Hooks {
    hooks: Arc<[(Hook, HookMatcher)]>,
    paths: Arc<Paths>,
    env: ChildEnv,
    session_uuid: String,
    transcript: Arc<HookTranscript>,
    trace: Trace,
}

/// Turns a table of events, or a file such as a plugin's `hooks.json`, into hooks and warnings.
pub fn from_table(table: &Value, origin: &Origin) -> Result<(Vec<Hook>, Vec<String>)> {
    let mut warnings = Vec::new();
    let hooks = spec::hooks_from(table, origin, &mut warnings)?;
    Ok((hooks, warnings.iter().map(ToString::to_string).collect()))
}

impl Hooks {
    pub fn new(
        hooks: Vec<Hook>,
        paths: Arc<Paths>,
        mut env: ChildEnv,
        session_uuid: &str,
        trace: Trace,
    ) -> Self {
        let root = paths.project.root.to_string_lossy();
        env.set.extend(PROJECT_VARIABLES.map(|name| (name.into(), root.to_string())));
        let hooks = hooks.into_iter().map(|hook| (hook, HookMatcher::default())).collect();
        let (session_uuid, transcript) = (session_uuid.into(), Arc::default());
        Self { hooks, paths, env, session_uuid, transcript, trace }
    }

    /// These hooks, and after them those of a skill or an agent type.
    pub fn and(&self, more: Vec<Hook>) -> Cow<'_, Self> {
        if more.is_empty() {
            return Cow::Borrowed(self);
        }
        let more = more.into_iter().map(|hook| (hook, HookMatcher::default()));
        Cow::Owned(Self { hooks: self.hooks.iter().cloned().chain(more).collect(), ..self.clone() })
    }

    /// Returns at once if no hook matches. Dropping the future ends the hooks.
    pub async fn run(&self, event: HookEvent<'_>, session: HookSession<'_>) -> HookOutcome {
        let mut outcome = HookOutcome::default();
        let mut chosen: Vec<&Hook> = Vec::new();
        for (hook, matcher) in self.hooks.iter() {
            let is_same = |other: &&Hook| {
                (&other.command, &other.env, &other.written_for, other.in_background)
                    == (&hook.command, &hook.env, &hook.written_for, hook.in_background)
            };
            match matcher.selects(hook, event, &self.paths) {
                Ok(true) if !chosen.iter().any(is_same) => chosen.push(hook),
                Ok(_) => {}
                Err(cause) => outcome.add_result(hook, event, &Err(cause), &self.paths),
            }
        }
        if chosen.is_empty() {
            return outcome;
        }

        let cwd = &self.paths.cwd;
        let transcript = self.transcript.render(session.messages, &self.session_uuid, cwd);
        let transcript = transcript
            .inspect_err(|error| outcome.notices.push(format!("hooks get no transcript: {error}")))
            .ok();
        let common = json!({
            "session_id": self.session_uuid,
            "transcript_path": transcript::path_of(transcript.as_deref()),
            "cwd": cwd.to_string_lossy(),
            "permission_mode": session.mode,
        });
        let is_start = matches!(event, HookEvent::SessionStart { .. });
        let env_file = is_start.then(EnvFile::new).and_then(Result::ok);
        let start = |hook: &Hook| {
            let input = input::for_hook(hook, event, &common, &self.paths);
            let running = self.start(hook, &input, env_file.as_ref());
            // The path leads to the transcript only while its file is open.
            let transcript = transcript.clone();
            async move { (running.await, transcript).0 }
        };
        for hook in chosen.extract_if(.., |hook| hook.in_background) {
            tokio::spawn(start(hook));
        }
        let results = futures::future::join_all(chosen.iter().map(|hook| start(hook))).await;
        for (hook, result) in chosen.iter().zip(&results) {
            outcome.add_result(hook, event, result, &self.paths);
        }
        if let Some(file) = env_file {
            match file.read(&self.paths.project.root, &self.env).await {
                Ok(exports) => outcome.exports = exports,
                Err(error) => {
                    outcome.notices.push(format!("{} is not used: {error:#}", exports::VARIABLE));
                }
            }
        }
        if let Some(reason) = &outcome.block {
            self.trace.record("hooks", "block", json!({"reason": reason}));
        }
        outcome
    }

    fn start(
        &self,
        hook: &Hook,
        input: &Value,
        env_file: Option<&EnvFile>,
    ) -> impl Future<Output = Result<Captured>> + use<> {
        let mut command = Command::shell(&hook.command, &self.paths.project.root, &self.env);
        command.env.set.extend(hook.env.clone());
        command.env.set.extend(env_file.map(|file| (exports::VARIABLE.into(), file.path())));
        let (stdin, timeout, trace) = (format!("{input}\n"), timeout_of(hook), self.trace.clone());
        let mut fields = json!({"hook": hook.event, "command": hook.command});
        async move {
            let started = Instant::now();
            let result = command.capture(stdin.as_bytes(), timeout).await;
            fields["ms"] = json!(started.elapsed().as_millis());
            fields["code"] = json!(result.as_ref().ok().and_then(|ran| ran.code));
            trace.record("hooks", "run", fields);
            result
        }
    }
}

fn timeout_of(hook: &Hook) -> Duration {
    hook.timeout.map_or(DEFAULT_TIMEOUT, Seconds::duration)
}
