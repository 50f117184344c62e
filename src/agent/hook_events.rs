//! The events of a turn that only hooks hear of, and what an agent can do for a hook.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::calls::since_last_reply;
use super::request::side_request;
use super::{Agent, AgentConfig, Conversation, hook_contexts, unwrapped};
use crate::control::SessionControl;
use crate::conversation::{Message, ToolCall, claude};
use crate::extensions::hooks::{HookAgent, HookEvent, HookListener, HookOutcome, HookSession};
use crate::protocol::{
    Event, FailureKind, JobSummary, Op, Todo, TodoStatus, TurnEnd, TurnLimit, UserInput,
};
use crate::spec::{HookPoint, ModelChoice};
use crate::tools::builtin::TODOS;
use crate::tools::redaction::{self, CallSecrets};
use crate::tools::shell::shell_folder;

/// It holds no store open, since a hook may run on after the session has closed.
pub struct SessionHookListener {
    pub control: Arc<SessionControl>,
    pub reports: bool,
}

impl HookListener for SessionHookListener {
    fn warn(&self, notice: &str) {
        self.control.warn(notice);
    }

    fn wake(&self) {
        let text = "A hook that ran in the background objects. Deal with what it says.";
        self.control.apply(Op::Send(UserInput::plain(text.into())));
    }

    fn report(&self, line: &dyn Fn() -> Value) {
        if self.reports {
            self.control.emit(Event::Detail(Arc::new(line())));
        }
    }
}

#[async_trait]
impl HookAgent for AgentConfig {
    fn hook_fields(&self) -> Value {
        let status = self.session.control.status();
        let model = match (&self.context.spec.model, self.supervisor.identity()) {
            (ModelChoice::Named(name), Some(_)) => name,
            _ => &status.model,
        };
        let mut fields = json!({
            "cwd": shell_folder(&self.context).to_string_lossy(),
            "model": claude::model_name(model),
            "context_window": {"context_window_size": status.context_window},
        });
        if let Some(effort) = self.settings().effort {
            fields["effort"] = json!({"level": effort});
        }
        if let Some((id, kind)) = self.supervisor.identity() {
            (fields["agent_id"], fields["agent_type"]) = (id.into(), kind.into());
        }
        let running = self.jobs.list().into_iter().filter(|job| job.running);
        let task = |job: JobSummary| {
            let kind = if job.title.starts_with("agent: ") { "subagent" } else { "shell" };
            json!({"id": job.id, "type": kind, "status": "running", "description": job.title})
        };
        fields["background_tasks"] = running.map(task).collect();
        fields
    }

    fn shell_folder(&self) -> PathBuf {
        shell_folder(&self.context)
    }

    async fn ask_agent(&self, model: Option<&str>, task: String) -> Result<String> {
        let verifier = self.verifier.as_ref().context("no sub-agent can be started here")?;
        let task = self.redact(task, &[], &CallSecrets::UNSEEN).await;
        let report = verifier.verify(model, task).await?;
        ensure!(!report.is_error, "{}", report.text);
        Ok(report.text)
    }

    async fn call_server(&self, server: &str, tool: &str, input: &Value) -> Result<String> {
        self.mcp.call(server, tool, input).await
    }

    /// A hook cannot take the conversation to another provider.
    async fn ask_model(
        &self,
        model: Option<&str>,
        instructions: &str,
        text: &str,
    ) -> Result<String> {
        let current = self.session.control.status().model;
        let choice = match model.filter(|name| self.providers.share_provider(name, &current)) {
            Some(name) => ModelChoice::Named(name.into()),
            None if current.is_empty() => self.context.spec.model.clone(),
            None => ModelChoice::Named(current),
        };
        let model = self.providers.choose(&choice).await?;
        let text = self.redact(text.into(), &[], &CallSecrets::UNSEEN).await;
        Ok(side_request(self, &model, instructions, &text).await?)
    }
}

impl AgentConfig {
    pub async fn hook(&self, event: HookEvent<'_>, messages: &[Arc<Message>]) -> HookOutcome {
        let Some(event) = self.supervisor.hook_event(event) else { return HookOutcome::default() };
        let hooks = self.hooks.and(self.skills.hooks(&self.context.state));
        let mut outcome = hooks.run(event, self.hook_session(messages)).await;
        self.session.watch.add(outcome.watched.drain(..));
        if !outcome.exports.is_empty() {
            self.context.state.export(std::mem::take(&mut outcome.exports));
        }
        // What hooks say of a call or a stop is redacted later, together with its result.
        use HookEvent::{PostToolUse, PreToolUse, Stop, SubagentStop};
        if !matches!(
            event,
            PreToolUse { .. } | PostToolUse { .. } | Stop { .. } | SubagentStop { .. }
        ) {
            for text in &mut outcome.context {
                *text = redaction::before_request(text, &self.context, &self.policy());
            }
        }
        outcome.notices.iter().for_each(|notice| self.warn(notice));
        outcome
    }

    /// The items of the to-do list are what Claude Code calls tasks. Returns why a hook objects.
    pub(super) async fn hook_tasks(
        &self,
        input: &Value,
        messages: &[Arc<Message>],
    ) -> Option<String> {
        let old: Vec<Todo> = self.context.state.get(TODOS).unwrap_or_default();
        let new: Vec<Todo> = serde_json::from_value(input["todos"].clone()).ok()?;
        let is_done = |todo: &Todo| todo.status == TodoStatus::Completed;
        for (todo, number) in new.iter().zip(1..) {
            let known = old.iter().find(|known| known.content == todo.content);
            let points = [
                (HookPoint::TaskCreated, known.is_none()),
                (HookPoint::TaskCompleted, is_done(todo) && !known.is_some_and(is_done)),
            ];
            for (point, _) in points.into_iter().filter(|(_, happens)| *happens) {
                let fields =
                    || json!({"task_id": format!("{number}"), "task_subject": todo.content});
                let hooked = self.hook_at(point, None, messages, fields).await;
                if let Some(why) = hooked.block.or(hooked.halt) {
                    return Some(format!("{}: {why}", todo.content));
                }
            }
        }
        None
    }

    pub fn hook_session<'a>(&'a self, messages: &'a [Arc<Message>]) -> HookSession<'a> {
        HookSession { mode: self.mode(), messages, agent: Some(self) }
    }

    /// The fields are made only if there is a hook for the event.
    pub async fn hook_at(
        &self,
        point: HookPoint,
        subject: Option<&str>,
        messages: &[Arc<Message>],
        fields: impl FnOnce() -> Value,
    ) -> HookOutcome {
        if !self.hooks.and(self.skills.hooks(&self.context.state)).has(point) {
            return HookOutcome::default();
        }
        let fields = &fields();
        Box::pin(self.hook(HookEvent::Other { point, subject, fields }, messages)).await
    }
}

impl Conversation {
    /// Returns why a hook objects, if one does. What the hooks add goes with the next message.
    pub async fn tell_hooks(
        &mut self,
        point: HookPoint,
        subject: Option<&str>,
        fields: impl FnOnce() -> Value,
    ) -> Option<String> {
        let hooked = self.config.hook_at(point, subject, &self.window().messages, fields).await;
        self.queue_context(hook_contexts(hooked.context));
        hooked.block.or(hooked.halt)
    }
}

impl Agent<'_> {
    /// Hooks are given a command as it was typed, not the text that it stands for.
    pub(super) async fn hook_prompt(&self, input: &UserInput) -> HookOutcome {
        let command = self.config.skills.take_command();
        let prompt = command.as_ref().map_or(&input.text, |command| &command.line);
        let mut hooked = self.conversation.hook(HookEvent::UserPromptSubmit { prompt }).await;
        if let Some(command) = command.as_ref().filter(|_| hooked.block.is_none()) {
            let fields = || {
                json!({
                    "expansion_type": "slash_command",
                    "command_name": command.name,
                    "command_args": command.arguments,
                    "command_source": command.source,
                    "prompt": command.line,
                })
            };
            let (point, messages) =
                (HookPoint::UserPromptExpansion, &self.conversation.window().messages);
            let expanded = self.config.hook_at(point, Some(&command.name), messages, fields).await;
            hooked.context.extend(expanded.context);
            hooked.block = expanded.block.or(expanded.halt);
        }
        hooked
    }

    /// `folder` is where the shell was before the calls. Returns why a hook ended the turn.
    pub(super) async fn hook_batch(
        &mut self,
        calls: &[&ToolCall],
        folder: PathBuf,
    ) -> Option<String> {
        self.config.notice_changes(&self.conversation.window().messages).await;
        let now = shell_folder(&self.config.context);
        if now != folder {
            let fields =
                || json!({"old_cwd": folder.to_string_lossy(), "new_cwd": now.to_string_lossy()});
            self.conversation.tell_hooks(HookPoint::CwdChanged, None, fields).await;
        }
        let after = since_last_reply(&self.conversation.window().messages).1.to_vec();
        let describe = |call: &&ToolCall| {
            let mut results = after.iter().flat_map(|message| message.tool_results());
            let result = results.find(|result| result.call_id == call.id).map(|it| &it.text);
            let call = unwrapped(call);
            json!({"tool_name": call.name, "tool_input": call.input, "tool_use_id": call.id, "tool_response": result})
        };
        let fields = || json!({"tool_calls": calls.iter().map(describe).collect::<Value>()});
        self.conversation.tell_hooks(HookPoint::PostToolBatch, None, fields).await
    }

    /// Tells the hooks of a turn whose end no Stop hook has heard of.
    pub(super) async fn hook_early_end(&self, end: &TurnEnd, answer: &str) {
        let messages = &self.conversation.window().messages;
        let error = match end {
            TurnEnd::Interrupted if self.config.session.control.closing().is_none() => {
                let fields = || json!({"source": "user", "reason": "stop"});
                self.config.hook_at(HookPoint::Interrupt, None, messages, fields).await;
                return;
            }
            TurnEnd::Failed(failure) => match failure.kind {
                FailureKind::ProviderUnavailable => "server_error",
                FailureKind::ProviderRejected | FailureKind::ContextOverflow => "invalid_request",
                _ => return,
            },
            TurnEnd::Limit(TurnLimit::OutputTokens, _) => "max_output_tokens",
            _ => return,
        };
        let fields = || json!({"error": error, "error_details": end.problem(), "last_assistant_message": answer});
        self.config.hook_at(HookPoint::StopFailure, Some(error), messages, fields).await;
    }

    pub(super) async fn hook_loaded_instructions(&self) {
        for fields in
            self.config.context_sources.iter().flat_map(|it| it.take_loaded()).collect::<Vec<_>>()
        {
            let (point, reason) = (HookPoint::InstructionsLoaded, fields["load_reason"].as_str());
            let messages = &self.conversation.window().messages;
            self.config.hook_at(point, reason, messages, || fields.clone()).await;
        }
    }
}
