//! Answering the agent's hooks.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::state::{AgentWork, VendorEngine};
use crate::agent::{AgentConfig, Conversation, hook_contexts};
use crate::conversation::{Block, Message};
use crate::engines::handover;
use crate::engines::relay::HookCall;
use crate::engines::screen::{AgentState, PromptState};
use crate::extensions::hooks::HookEvent;
use crate::protocol::TurnEnd;
use crate::spec::{HookPoint, tree};

impl VendorEngine {
    pub(super) async fn answer_hook(
        &mut self,
        conversation: &mut Conversation,
        hook: HookCall,
    ) -> Result<()> {
        let config = conversation.config.clone();
        self.note_hook();
        let is_subagents = !hook.text("agent_id").is_empty();
        if !is_subagents {
            self.follow_mode(&config, &hook);
            let transcript = (hook.text("session_id"), Path::new(hook.text("transcript_path")));
            self.mirror.iter_mut().try_for_each(|it| it.follow_move(conversation, transcript))?;
        }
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
            "PostModelSwitch" => {
                self.follow_model(conversation, &hook)?;
                let (point, model) = (HookPoint::PostModelSwitch, hook.text("to_model"));
                config.hook_at(point, Some(model), &[], || hook.event.clone()).await;
                Value::Null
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
        if !self.vendor.is_typed(hook.text("prompt")) {
            // It goes on with the last request, and the transcript has this as context.
            let work = self.work.get_or_insert_with(AgentWork::new);
            (work.has_begun, work.has_request, work.answer) = (true, true, None);
            hook.reply(Value::Null);
            return Ok(());
        }
        self.set_prompt(PromptState::Clear);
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

    async fn take_stop(&mut self, conversation: &Conversation, hook: &HookCall) -> Value {
        let (last_message, active) =
            (hook.text("last_assistant_message"), hook.event["stop_hook_active"] == true);
        let has_jobs = ["background_tasks", "session_crons"]
            .iter()
            .any(|key| !tree::items(&hook.event[key]).is_empty());
        self.agent.iter_mut().for_each(|agent| agent.has_jobs = has_jobs);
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
        if !self.has_draft() {
            self.set_prompt(if is_failure { PromptState::Clear } else { PromptState::Returned });
        }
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
            if !self.has_draft() {
                self.set_prompt(PromptState::Returned);
            }
            self.end_work(end);
        }
    }
}

fn blocking(reason: Option<String>) -> Value {
    reason.map_or(Value::Null, |reason| json!({"decision": "block", "reason": reason}))
}
