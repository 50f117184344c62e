//! Answering the agent's hooks.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::state::{AgentWork, VendorEngine};
use crate::agent::{AgentConfig, Conversation, DENIED, hook_contexts};
use crate::conversation::{Block, Message, ToolCall};
use crate::engines::asking::{self, AskPlace};
use crate::engines::foreign_calls::{ForeignCall, result_of};
use crate::engines::handover;
use crate::engines::relay::HookCall;
use crate::engines::screen::AgentState;
use crate::extensions::hooks::HookEvent;
use crate::policy::Verdict;
use crate::protocol::TurnEnd;
use crate::spec::{HookPoint, Mode, tree};
use crate::tools::ToolOutput;

/// How far an agent's transcript may be behind its hooks.
pub const LONGEST_LAG: Duration = Duration::from_secs(3);
pub const LAG_STEP: Duration = Duration::from_millis(4);

impl VendorEngine {
    pub(super) async fn answer_hook(
        &mut self,
        conversation: &mut Conversation,
        hook: HookCall,
    ) -> Result<()> {
        let config = conversation.config.clone();
        self.note_hook();
        let is_subagents = !hook.text("agent_id").is_empty();
        let reply = match hook.name() {
            "PreToolUse" => return self.before_call(conversation, hook).await,
            "PermissionRequest" => return self.ask_permission(&config, hook).await,
            "UserPromptSubmit" if !is_subagents => {
                return self.take_prompt(conversation, hook).await;
            }
            "PostToolUse" | "PostToolUseFailure" => {
                return self.after_call(conversation, hook).await;
            }
            // After a resume by file, it names a file that it does not write to.
            "SessionStart" if hook.text("session_id") != self.transcript_id() && !is_subagents => {
                self.follow(conversation, &hook).await.map(|()| Value::Null)?
            }
            "Stop" => self.take_stop(conversation, &hook).await,
            "Interrupt" if std::mem::take(&mut self.has_pressed_escape) => Value::Null,
            "StopFailure" | "Interrupt" => {
                self.take_early_end(&config, &hook).await;
                Value::Null
            }
            "SubagentStop" => {
                let file = Path::new(hook.text("agent_transcript_path"));
                self.mirror
                    .iter()
                    .try_for_each(|mirror| mirror.charge_subagent(conversation, file))?;
                let (last_message, agent_type) =
                    (hook.text("last_assistant_message"), hook.text("agent_type"));
                let active = hook.event["stop_hook_active"] == true;
                blocking(
                    conversation
                        .hook(HookEvent::SubagentStop { active, last_message, agent_type })
                        .await
                        .block,
                )
            }
            "PreCompact" => {
                let (trigger, focus) = (hook.text("trigger"), hook.text("custom_instructions"));
                blocking(conversation.hook(HookEvent::PreCompact { trigger, focus }).await.block)
            }
            _ => Value::Null,
        };
        hook.reply(reply);
        Ok(())
    }

    async fn follow(&mut self, conversation: &mut Conversation, hook: &HookCall) -> Result<()> {
        let (id, file) = (hook.text("session_id"), Path::new(hook.text("transcript_path")));
        let Some(mirror) = self.mirror.as_mut().filter(|_| file.is_absolute()) else {
            return Ok(());
        };
        let is_own = matches!(hook.text("source"), "startup" | "clear" | "fork");
        let news = mirror.follow(conversation, (id, file), is_own)?;
        self.take_in(&conversation.config, news).await;
        Ok(())
    }

    async fn take_prompt(&mut self, conversation: &mut Conversation, hook: HookCall) -> Result<()> {
        self.sync(conversation, false).await?;
        self.follow(conversation, &hook).await?;
        self.screen.iter().for_each(|screen| screen.is_touched.store(false, Relaxed));
        let context = match self.work.as_mut().and_then(|work| work.undelivered.take()) {
            Some(context) => context,
            None => {
                let prompt = hook.text("prompt");
                let hooked = conversation.hook(HookEvent::UserPromptSubmit { prompt }).await;
                if let Some(why) = hooked.block.or(hooked.halt) {
                    hook.reply(blocking(Some(why)));
                    return Ok(());
                }
                conversation.queue_context(hook_contexts(hooked.context));
                self.take_typed(conversation, prompt).await?
            }
        };
        (self.dialog, self.has_pressed_escape) = (None, false);
        self.work.iter_mut().for_each(|work| work.has_begun = true);
        match context.is_empty() {
            true => hook.reply(Value::Null),
            false => hook.decide(json!({"additionalContext": context})),
        }
        Ok(())
    }

    /// Journals a message that the user has typed, which opens its checkpoint before the agent has
    /// it. Returns the context to add to it.
    async fn take_typed(&mut self, conversation: &mut Conversation, text: &str) -> Result<String> {
        if self.work.as_ref().is_some_and(|work| work.answer.is_some()) {
            self.catch_up(conversation).await?;
        }
        let (work, blocks) =
            (self.work.get_or_insert_with(AgentWork::new), handover::take_context(conversation));
        let context = handover::context_text(&blocks);
        let Some(mirror) = &mut self.mirror else { return Ok(context) };
        mirror.context.clone_from(&blocks);
        // A message in the middle of a turn has its place only once the transcript shows it.
        if work.answer.take().is_some() || !work.has_request {
            (work.has_request, work.may_have_branched) = (true, mirror.place.offset > 0);
            let request = Message::user([blocks, vec![Block::Text(text.into())]].concat());
            mirror.commit_request(conversation, request)?;
        }
        Ok(context)
    }

    /// No hook tells of Claude Code's own rewind. The transcript does with the next message, whose
    /// checkpoint then moves, so a call has to wait for that.
    async fn await_echo(&mut self, conversation: &mut Conversation) -> Result<()> {
        let began = Instant::now();
        if self.work.as_mut().is_some_and(|work| std::mem::take(&mut work.may_have_branched)) {
            self.sync(conversation, false).await?;
            while self.mirror.as_ref().is_some_and(|mirror| mirror.place.awaits_echo)
                && began.elapsed() < LONGEST_LAG
            {
                tokio::time::sleep(LAG_STEP).await;
                self.sync(conversation, false).await?;
            }
        }
        Ok(())
    }

    pub(super) fn call_in(&self, config: &AgentConfig, hook: &HookCall) -> ForeignCall {
        let (id, name) = (hook.text("tool_use_id").to_owned(), hook.text("tool_name").into());
        let parts = self.vendor.calls(ToolCall {
            id: id.clone(),
            name,
            input: hook.event["tool_input"].clone(),
        });
        ForeignCall { id, parts, cwd: config.context.paths.cwd.join(hook.text("cwd")) }
    }

    async fn before_call(&mut self, conversation: &mut Conversation, hook: HookCall) -> Result<()> {
        let config = conversation.config.clone();
        self.await_echo(conversation).await?;
        let (mut call, mut decision) = (self.call_in(&config, &hook), json!({}));
        let (mut objections, mut context) = (Vec::new(), Vec::new());
        for ToolCall { id, name: tool, input } in &mut call.parts {
            let hooked = conversation.hook(HookEvent::PreToolUse { tool, id, input }).await;
            objections.extend(
                hooked
                    .block
                    .or(hooked.halt)
                    .map(|why| (Verdict::Deny, format!("a hook blocked it: {why}"))),
            );
            objections.extend(hooked.permission.filter(|(verdict, _)| *verdict != Verdict::Allow));
            context.extend(hooked.context);
            match hooked.updated_input {
                Some(updated) if self.vendor.asks_beside_hooks() => {
                    (decision["updatedInput"], *input) = (updated.clone(), updated)
                }
                Some(_) => objections.push((
                    Verdict::Deny,
                    "a hook would change it, which this agent does not allow".into(),
                )),
                None => {}
            }
        }
        objections.extend(call.objection(&config));
        // Its sandbox keeps its commands to reading, but not its other tools.
        if config.mode() == Mode::Plan && !self.vendor.asks_beside_hooks() {
            let changes = |it: &ToolCall| {
                matches!(it.name.as_str(), "Edit" | "Write") || it.name.starts_with("mcp__")
            };
            objections.extend(
                call.parts
                    .iter()
                    .any(changes)
                    .then(|| (Verdict::Deny, "plan mode only reads".into())),
            );
        }
        if !context.is_empty() {
            decision["additionalContext"] = context.join("\n").into();
        }
        let can_ask = config.session.control.attended
            && !matches!(config.mode(), Mode::DontAsk | Mode::BypassPermissions);
        match objections.into_iter().max_by_key(|(verdict, _)| *verdict) {
            Some((Verdict::Ask, reason)) if can_ask && self.vendor.asks_beside_hooks() => {
                (decision["permissionDecision"], decision["permissionDecisionReason"]) =
                    ("ask".into(), reason.into());
            }
            Some((Verdict::Ask, reason)) if can_ask => {
                self.calls.begin(&config, call.clone(), true).await?;
                self.asks.spawn(async move {
                    match asking::ask(&config, &call, &reason, AskPlace::OnlyHere).await {
                        Ok(None) => hook.reply(Value::Null),
                        Ok(Some(_)) => hook.decide(denial("the yes was for other input")),
                        Err(why) => hook.decide(denial(&why)),
                    }
                });
                return Ok(());
            }
            Some((_, reason)) => {
                hook.decide(denial(&reason));
                return self.deny(&config, call, &reason).await;
            }
            None => {}
        }
        self.calls.begin(&config, call, true).await?;
        if decision == json!({}) {
            hook.reply(Value::Null)
        } else {
            hook.decide(decision)
        }
        Ok(())
    }

    async fn after_call(&mut self, conversation: &mut Conversation, hook: HookCall) -> Result<()> {
        let (config, response) = (conversation.config.clone(), &hook.event["tool_response"]);
        let call = self.call_in(&config, &hook);
        let said = [response, &response["stdout"], &hook.event["error"]]
            .into_iter()
            .find_map(Value::as_str);
        let output = ToolOutput {
            is_error: hook.name() != "PostToolUse",
            hook_response: Some(response.clone()).filter(Value::is_object),
            ..ToolOutput::text(said.unwrap_or_default())
        };
        let mut told = Vec::new();
        for ToolCall { id, name: tool, input } in &call.parts {
            let hooked = conversation
                .hook(HookEvent::PostToolUse {
                    tool,
                    id,
                    input,
                    output: &output,
                    took: Duration::ZERO,
                })
                .await;
            told.extend(hooked.block.into_iter().chain(hooked.context));
        }
        self.permissions
            .extract_if(.., |asked| asked.call_id == call.id)
            .for_each(|asked| asked.withdrawn.cancel());
        self.calls.end(&config, result_of(&call.id, &output.text, output.is_error)).await;
        if told.is_empty() {
            hook.reply(Value::Null)
        } else {
            hook.decide(json!({"additionalContext": told.join("\n")}))
        }
        Ok(())
    }

    async fn take_stop(&mut self, conversation: &Conversation, hook: &HookCall) -> Value {
        let (last_message, active) =
            (hook.text("last_assistant_message"), hook.event["stop_hook_active"] == true);
        let has_jobs = ["background_tasks", "session_crons"]
            .iter()
            .any(|key| !tree::items(&hook.event[key]).is_empty());
        conversation.config.session.control.set_foreign_jobs(has_jobs);
        let objection = conversation.hook(HookEvent::Stop { active, last_message }).await.block;
        if objection.is_none() {
            self.work.iter_mut().for_each(|work| work.answer = Some(last_message.into()));
            self.end_unless_reported(TurnEnd::Done);
        }
        blocking(objection)
    }

    async fn take_early_end(&mut self, config: &AgentConfig, hook: &HookCall) {
        let is_failure = hook.name() == "StopFailure";
        let (code, said) = (hook.text("error"), hook.text("last_assistant_message"));
        for work in self.work.iter_mut() {
            work.error = is_failure.then(|| (code.into(), said.into()));
            work.was_interrupted = !is_failure;
        }
        // It may have put the message back in its prompt.
        self.screen.iter().for_each(|screen| screen.is_touched.store(!is_failure, Relaxed));
        self.end_unless_reported(if is_failure {
            TurnEnd::Failed(self.program.failure(code, said))
        } else {
            TurnEnd::Interrupted
        });
        let point = if is_failure { HookPoint::StopFailure } else { HookPoint::Interrupt };
        config.hook_at(point, Some(code), &[], || hook.event.clone()).await;
    }

    /// Hooks tell the end of a turn only for a version that does not report its state.
    fn end_unless_reported(&mut self, end: TurnEnd) {
        if self.screen.is_some() && self.state() == AgentState::Unknown {
            self.screen.iter().for_each(|screen| screen.is_touched.store(true, Relaxed));
            self.end_work(end);
        }
    }
}

fn blocking(reason: Option<String>) -> Value {
    reason.map_or(Value::Null, |reason| json!({"decision": "block", "reason": reason}))
}

fn denial(reason: &str) -> Value {
    json!({"permissionDecision": "deny", "permissionDecisionReason": format!("{DENIED}{reason}")})
}
