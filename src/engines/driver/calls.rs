//! The hooks before and after each of the agent's calls.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::state::VendorEngine;
use crate::agent::{AgentConfig, Conversation, DENIED};
use crate::conversation::ToolCall;
use crate::engines::asking::{self, AskPlace};
use crate::engines::foreign_calls::{ForeignCall, result_of};
use crate::engines::relay::HookCall;
use crate::engines::writes::explain_privileges;
use crate::extensions::hooks::HookEvent;
use crate::policy::Verdict;
use crate::spec::Mode;
use crate::tools::ToolOutput;

const UNCONFINED: &str = "the agent's own rules would run this outside the sandbox. Put `env` before \
                          the command to run it inside";

impl VendorEngine {
    pub(super) fn call_in(&self, config: &AgentConfig, hook: &HookCall) -> ForeignCall {
        let (id, name) = (hook.text("tool_use_id").to_owned(), hook.text("tool_name").into());
        let parts = self.vendor.calls(ToolCall {
            id: id.clone(),
            name,
            input: hook.event["tool_input"].clone(),
        });
        ForeignCall { id, parts, cwd: config.context.paths.cwd.join(hook.text("cwd")) }
    }

    /// Claude Code lets an allow rule beat plan mode. Its own report tells when a plan is approved.
    pub(super) fn breaks_plan(
        &self,
        config: &AgentConfig,
        hook: &HookCall,
        call: &ForeignCall,
    ) -> bool {
        let is_plan = |file: &PathBuf| {
            file.parent().is_some_and(|it| it.ends_with("plans"))
                && file.extension().is_some_and(|it| it == "md")
        };
        let changes = || match call.edited(config).as_slice() {
            [] => call.main().name == "Bash" && !call.only_reads(config),
            files => !files.iter().all(is_plan),
        };
        config.mode() == Mode::Plan
            && self.vendor.mode_in(&hook.event) == Some(Mode::Plan)
            && changes()
    }

    pub(super) async fn before_call(
        &mut self,
        conversation: &mut Conversation,
        hook: HookCall,
    ) -> Result<()> {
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
        let plan = self.plan(&self.program, &config);
        if (plan.mode == Mode::Plan || plan.chosen_sandbox() == Some(true))
            && let Some(command) = call.main().input["command"].as_str()
            && !call.only_reads(&config)
            && self.vendor.runs_unconfined(command, &plan).await
        {
            objections.push((Verdict::Deny, UNCONFINED.into()));
        }
        if self.breaks_plan(&config, &hook, &call) {
            objections.push((Verdict::Ask, "plan mode only reads".into()));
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
                self.calls.await_yes(&config, &call.id).await?;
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

    pub(super) async fn after_call(
        &mut self,
        conversation: &mut Conversation,
        hook: HookCall,
    ) -> Result<()> {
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
        let printed =
            format!("{}\n{}", output.text, response["stderr"].as_str().unwrap_or_default());
        let mut reply = Value::Null;
        // The agent's interface hides clyde's own warnings until it ends.
        if let Some(warning) = explain_privileges(&config, &call.main(), &printed) {
            told.push(format!("Tell the user this, and leave the choice to them: {warning}."));
            reply["systemMessage"] = format!("clyde: {warning}").into();
        }
        if !told.is_empty() {
            reply["hookSpecificOutput"] =
                json!({"hookEventName": hook.name(), "additionalContext": told.join("\n")});
        }
        hook.reply(reply);
        Ok(())
    }

    async fn deny(&mut self, config: &AgentConfig, call: ForeignCall, reason: &str) -> Result<()> {
        call.count_denial(config, reason);
        let result = result_of(&call.id, &format!("{DENIED}{reason}"), true);
        self.calls.begin(config, call, false).await?;
        self.calls.end(config, result).await;
        Ok(())
    }
}

fn denial(reason: &str) -> Value {
    json!({"permissionDecision": "deny", "permissionDecisionReason": format!("{DENIED}{reason}")})
}
