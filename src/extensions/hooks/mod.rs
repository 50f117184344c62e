//! Running the user's hooks at points in the loop.

mod edits;
mod event;
mod exports;
mod handlers;
mod input;
mod matching;
mod reply;
mod running;
mod transcript;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
pub use event::HookEvent;
use exports::EnvFile;
pub use handlers::{HookAgent, HookListener};
pub use input::{claude_input, claude_response};
use matching::{CallPlace, HookMatcher};
use parking_lot::Mutex;
use serde_json::{Value, json};
use transcript::HookTranscript;

use super::SdkCaller;
use crate::config::Paths;
use crate::conversation::Message;
use crate::policy::PROJECT_VARIABLES;
use crate::process::{Captured, ChildEnv, Command};
use crate::spec::{self, Hook, HookKind, HookPoint, Mode, Origin, Verdict};
use crate::trace::Trace;

/// The combined replies of all the hooks of one event.
#[derive(Clone, Debug, Default)]
pub struct HookOutcome {
    /// Why the call, prompt, stop or compaction is blocked, or after a call what the model is told.
    pub block: Option<String>,
    /// A hook's `allow` or `ask`, with its reason.
    pub permission: Option<(Verdict, String)>,
    pub updated_input: Option<Value>,
    /// The `updatedPermissions` that came with a yes.
    pub permission_updates: Vec<Value>,
    /// What the model gets in place of the call's result.
    pub updated_output: Option<String>,
    pub context: Vec<String>,
    /// The variables that SessionStart hooks set for commands.
    pub exports: BTreeMap<String, String>,
    /// `continue: false` ends the turn, for this reason.
    pub halt: Option<String>,
    /// The `action` and `content` with which a hook answers an MCP server's form.
    pub form_answer: Option<Value>,
    /// More files for FileChanged hooks.
    pub watched: Vec<PathBuf>,
    /// The folder that a WorktreeCreate hook has made.
    pub worktree: Option<PathBuf>,
    /// What a SessionStart hook gives as the user's first message.
    pub first_message: Option<String>,
    /// Notices for the user: which hook blocked or failed, from which file, and what it said.
    pub notices: Vec<String>,
}

/// The session as a hook sees it.
pub struct HookSession<'a> {
    pub mode: Mode,
    /// The conversation, which is written to a transcript only if a hook runs.
    pub messages: &'a [Arc<Message>],
    pub agent: Option<&'a dyn HookAgent>,
}

#[derive(Clone)]
pub struct Hooks {
    hooks: Arc<[(Hook, HookMatcher)]>,
    paths: Arc<Paths>,
    env: ChildEnv,
    session_uuid: String,
    transcript: Arc<HookTranscript>,
    trace: Trace,
    caller: Option<Arc<dyn SdkCaller>>,
    listener: Option<Arc<dyn HookListener>>,
    /// Where the transcript stays for work that a hook detaches as a turn or session ends.
    kept_transcript: Option<PathBuf>,
    state: Arc<Mutex<HookState>>,
}

#[derive(Default)]
struct HookState {
    /// An id that all events share from one message of the user's to the next.
    prompt_id: Option<uuid::Uuid>,
    /// The hooks with `once` that have run.
    spent: HashSet<(String, String)>,
    /// What hooks in the background have left for the model.
    late_context: Vec<String>,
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
        caller: Option<Arc<dyn SdkCaller>>,
    ) -> Self {
        let root = paths.project.root.to_string_lossy();
        env.set.extend(PROJECT_VARIABLES.map(|name| (name.into(), root.to_string())));
        env.set.extend([
            ("CLAUDECODE".into(), "1".into()),
            ("CLAUDE_CODE_SESSION_ID".into(), session_uuid.into()),
        ]);
        let hooks = hooks.into_iter().map(|hook| (hook, HookMatcher::default())).collect();
        let (session_uuid, transcript) = (session_uuid.into(), Arc::default());
        let (listener, kept_transcript, state) = Default::default();
        Self {
            hooks,
            paths,
            env,
            session_uuid,
            transcript,
            trace,
            caller,
            listener,
            kept_transcript,
            state,
        }
    }

    pub fn in_session(self, listener: Arc<dyn HookListener>, incognito: bool) -> Self {
        let keeps = !incognito && !self.hooks.is_empty();
        let kept_transcript = keeps.then(|| self.paths.hook_transcript(&self.session_uuid));
        Self { listener: Some(listener), kept_transcript, ..self }
    }

    /// The hooks for the sub-agent of an `agent` hook. They guard its calls, and start no further
    /// sub-agent.
    pub fn for_verifier(&self) -> Self {
        let guards =
            |hook: &Hook| hook.event == HookPoint::PreToolUse && hook.kind != HookKind::Agent;
        Self {
            hooks: self.hooks.iter().filter(|it| guards(&it.0)).cloned().collect(),
            ..self.clone()
        }
    }

    pub fn take_late_context(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().late_context)
    }

    /// These hooks, and after them those of a skill or an agent type.
    pub fn and(&self, more: Vec<Hook>) -> Cow<'_, Self> {
        if more.is_empty() {
            return Cow::Borrowed(self);
        }
        let more = more.into_iter().map(|hook| (hook, HookMatcher::default()));
        Cow::Owned(Self { hooks: self.hooks.iter().cloned().chain(more).collect(), ..self.clone() })
    }

    pub fn has(&self, point: HookPoint) -> bool {
        self.hooks.iter().any(|(hook, _)| hook.event == point)
    }

    /// Returns at once if no hook matches. Dropping the future ends the hooks.
    pub async fn run(&self, event: HookEvent<'_>, session: HookSession<'_>) -> HookOutcome {
        let mut outcome = HookOutcome::default();
        let chosen = self.choose(event, session.agent, &mut outcome);
        match edits::listed_in(event) {
            _ if chosen.is_empty() => {}
            Some(call) => {
                let mut replies = edits::EditReplies::new(call, outcome);
                while let Some(input) = replies.next_input() {
                    let event = edits::with_input(event, &input);
                    replies.add(
                        Box::pin(self.run_chosen(chosen.clone(), event, &session, <_>::default()))
                            .await,
                    );
                }
                outcome = replies.finish();
            }
            None => outcome = Box::pin(self.run_chosen(chosen, event, &session, outcome)).await,
        }
        outcome
    }

    async fn run_chosen(
        &self,
        mut chosen: Vec<&Hook>,
        event: HookEvent<'_>,
        session: &HookSession<'_>,
        mut outcome: HookOutcome,
    ) -> HookOutcome {
        use HookPoint::{
            CwdChanged, FileChanged, SessionEnd, SessionStart, Setup, Stop, StopFailure,
        };
        let (mut common, transcript) = self.common_fields(session, &mut outcome.notices);
        let is_at = |points: &[HookPoint]| chosen.iter().any(|hook| points.contains(&hook.event));
        if let Some(path) =
            self.kept_transcript.as_ref().filter(|_| is_at(&[Stop, StopFailure, SessionEnd]))
            && !session.messages.is_empty()
            && transcript.as_ref().is_some_and(|file| transcript::keep(file, path).is_ok())
        {
            common["transcript_path"] = path.to_string_lossy().into();
        }
        let is_start = is_at(&[SessionStart, Setup, CwdChanged, FileChanged]);
        let env_file = is_start.then(EnvFile::new).and_then(Result::ok);
        let input_of = |hook: &Hook| input::for_hook(hook, event, &common, &self.paths);
        let env_path = env_file.as_ref().map(EnvFile::path);
        let is_unawaited = |hook: &mut &Hook| hook.in_background && !hook.kind.needs_agent();
        for hook in chosen.extract_if(.., is_unawaited) {
            let (hooks, hook, input) = (self.clone(), hook.clone(), input_of(hook));
            // The path leads to the transcript only while its file is open.
            let (env_path, transcript) = (env_path.clone(), transcript.clone());
            tokio::spawn(async move {
                let result = hooks.start(&hook, input, env_path, None).await;
                drop(transcript);
                hooks.take_late_reply(&hook, &result);
            });
        }
        let start = |hook: &&Hook| {
            let hook = (*hook).clone();
            let (input, env_path) = (input_of(&hook), env_path.clone());
            async move { self.start(&hook, input, env_path, Some(session)).await }
        };
        let running: Vec<_> = chosen.iter().map(start).collect();
        let results = futures::future::join_all(running).await;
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

    /// What the command prints, given these fields besides those that every hook has.
    pub fn status_line(
        &self,
        command: &str,
        fields: Value,
        session: HookSession<'_>,
    ) -> impl Future<Output = Result<Captured>> + use<> {
        let (mut input, transcript) = self.common_fields(&session, &mut Vec::new());
        input::overlay(&mut input, &fields);
        let command = Command::shell(command, &self.paths.project.root, &self.env);
        async move {
            let stdin = format!("{input}\n");
            (command.capture(stdin.as_bytes(), handlers::BRIEF).await, transcript).0
        }
    }

    /// Picks the hooks that match the event. If several would do the same thing, only one runs.
    fn choose(
        &self,
        event: HookEvent<'_>,
        agent: Option<&dyn HookAgent>,
        outcome: &mut HookOutcome,
    ) -> Vec<&Hook> {
        let is_new = matches!(
            event,
            HookEvent::UserPromptSubmit { .. } | HookEvent::PreCompact { trigger: "manual", .. }
        );
        if is_new && !self.hooks.is_empty() {
            self.state.lock().prompt_id = Some(uuid::Uuid::new_v4());
        }
        let shell_folder = || agent.map_or_else(|| self.paths.cwd.clone(), HookAgent::shell_folder);
        let place = CallPlace { paths: &self.paths, shell_folder: &shell_folder };
        let mut chosen: Vec<&Hook> = Vec::new();
        for (hook, matcher) in self.hooks.iter() {
            let is_same = |other: &&mut &Hook| {
                (&other.command, &other.env, &other.written_for, other.in_background)
                    == (&hook.command, &hook.env, &hook.written_for, hook.in_background)
                    && (other.kind, &other.server, &other.input)
                        == (hook.kind, &hook.server, &hook.input)
            };
            match matcher.selects(hook, event, &place) {
                Ok(true) => match chosen.iter_mut().find(is_same) {
                    Some(same) if same.only_guards => *same = hook,
                    Some(_) => {}
                    None => chosen.push(hook),
                },
                Ok(false) => {}
                Err(cause) => outcome.add_result(hook, event, &Err(cause), &self.paths),
            }
        }
        let is_unspent =
            |hook: &Hook| self.state.lock().spent.insert((hook.event_name(), hook.command.clone()));
        chosen.retain(|hook| !hook.once || is_unspent(hook));
        chosen
    }

    fn common_fields(
        &self,
        session: &HookSession<'_>,
        notices: &mut Vec<String>,
    ) -> (Value, Option<Arc<std::fs::File>>) {
        let cwd = &self.paths.cwd;
        let transcript = self.transcript.render(session.messages, &self.session_uuid, cwd);
        let transcript = transcript
            .inspect_err(|error| notices.push(format!("hooks get no transcript: {error}")))
            .ok();
        let mut common = json!({
            "session_id": self.session_uuid,
            "transcript_path": transcript::path_of(transcript.as_deref()),
            "cwd": cwd.to_string_lossy(),
            "permission_mode": session.mode.claude_name(),
        });
        if let Some(id) = self.state.lock().prompt_id {
            common["prompt_id"] = json!(id);
        }
        input::overlay(&mut common, &session.agent.map(HookAgent::hook_fields).unwrap_or_default());
        (common, transcript)
    }
}
