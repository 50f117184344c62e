//! Claude Code as an engine.

mod attachments;
mod flags;
mod state;
pub mod transcript;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::program::AgentProgram;
use super::translation::{AgentLaunch, LaunchPlan};
use super::vendor::{
    AgentChoices, AgentReport, KnownDialog, OWN_CONTEXT, TRUST_QUESTION, TranscriptCursor,
    TranscriptPart, Vendor, json_lines, latest_rows, link_all,
};
use crate::agent::out_of_rounds;
use crate::config::Paths;
use crate::conversation::Usage;
use crate::conversation::claude::{image, result_content, text};
use crate::protocol::{TurnEnd, TurnLimit, UserInput};
use crate::provider::{ModelPart, UserPart, WireTurn};
use crate::spec::{Mode, tree};

const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const LOGIN_VARIABLE: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";
/// What the user has set up in its home, none of which takes in any text of a conversation.
const SET_UP: [&str; 10] = [
    "settings.json",
    "keybindings.json",
    "CLAUDE.md",
    "agents",
    "commands",
    "hooks",
    "output-styles",
    "plugins",
    "rules",
    "skills",
];
/// A longer folder name is cut here.
const MAX_SLUG: usize = 200;

pub struct ClaudeCode;

#[async_trait]
impl Vendor for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn tried_version(&self) -> &'static str {
        "2.1.358"
    }

    fn login_check(&self) -> [&'static str; 2] {
        ["auth", "status"]
    }

    fn home(&self, program: &AgentProgram, paths: &Paths) -> PathBuf {
        program.folder_in(HOME_VARIABLE, &paths.cwd).unwrap_or_else(|| paths.home.join(".claude"))
    }

    fn stand_in_home(
        &self,
        program: &AgentProgram,
        paths: &Paths,
        folder: &Path,
    ) -> Result<BTreeMap<String, String>> {
        let moved = program.folder_in(HOME_VARIABLE, &paths.cwd);
        link_all(&self.home(program, paths), folder, &SET_UP)?;
        link_all(moved.as_ref().unwrap_or(&paths.home), folder, &[state::FILE])?;
        // An empty value stands for the usual place of its login.
        let login = program.folder_in(LOGIN_VARIABLE, &paths.cwd).or(moved).unwrap_or_default();
        let variables =
            [(HOME_VARIABLE, folder), ("CLAUDE_CODE_TMPDIR", folder), (LOGIN_VARIABLE, &login)];
        Ok(variables.map(|(name, path)| (name.into(), path.to_string_lossy().into())).into())
    }

    fn translate(&self, plan: &LaunchPlan<'_>) -> AgentLaunch {
        flags::translate(plan)
    }

    fn aside_args(&self, plan: &LaunchPlan<'_>) -> Vec<String> {
        flags::aside(plan)
    }

    fn aside_answer(&self, lines: &[Value]) -> (String, Option<(String, Usage)>) {
        let result = lines.iter().flat_map(tree::one_or_many).rfind(|it| it["type"] == "result");
        let result = result.unwrap_or(&Value::Null);
        let model = tree::entries(result.get("modelUsage")).next();
        let charge = model
            .map(|(model, _)| (format!("anthropic:{model}"), transcript::usage(&result["usage"])));
        (result["result"].as_str().unwrap_or_default().into(), charge)
    }

    fn known_dialog(&self, report: &str) -> Option<KnownDialog> {
        let trust = KnownDialog { question: TRUST_QUESTION, keys_for_yes: &["\x1b[B", "\r"] };
        (report == "trust this folder").then_some(trust)
    }

    async fn unreported_dialog(&self, plan: &LaunchPlan<'_>) -> Option<&'static str> {
        state::ClaudeAnswers::read(plan).first_dialog(plan)
    }

    fn asks_beside_hooks(&self) -> bool {
        true
    }

    fn reports_its_start(&self) -> bool {
        true
    }

    fn mode_in(&self, report: &Value) -> Option<Mode> {
        report["permission_mode"].as_str()?.parse().ok()
    }

    fn choices_in(&self, rows: &str, _: &LaunchPlan<'_>) -> AgentChoices {
        const OUTPUT: &str = "<local-command-stdout>Set ";
        let mode = latest_rows(rows, r#""permission-mode""#)
            .find(|row| row["type"] == "permission-mode")
            .and_then(|row| row["permissionMode"].as_str()?.parse().ok());
        // Only what `/effort` and `/model` print tells of the effort.
        let effort = latest_rows(rows, OUTPUT).find_map(|row| {
            let printed = row["message"]["content"].as_str()?.strip_prefix(OUTPUT)?;
            let level = printed.strip_prefix("effort level to ");
            let level = level.or_else(|| printed.split_once("` effort")?.0.rsplit('`').next())?;
            serde_json::from_value(level.split(|it: char| !it.is_alphabetic()).next()?.into()).ok()
        });
        AgentChoices { mode, effort, model: None }
    }

    fn is_typed(&self, prompt: &str) -> bool {
        !prompt.starts_with(transcript::TASK_NOTICE)
    }

    fn lasting_settings(&self, plan: &LaunchPlan<'_>) -> Vec<String> {
        Vec::from_iter(plan.model.as_deref().and_then(flags::own_name).map(Into::into))
    }

    fn flags_beat_transcript(&self) -> bool {
        true
    }

    fn write(&self, plan: &LaunchPlan<'_>, turns: &[WireTurn<'_>]) -> (PathBuf, String) {
        let (id, cwd, mut parent) = (&plan.transcript_id, &plan.paths.cwd, None);
        let mut slug = Paths::claude_slug(cwd);
        slug.truncate(MAX_SLUG);
        let file = self.home(plan.program, plan.paths).join(format!("projects/{slug}/{id}.jsonl"));
        let now = format!("{:.3}", jiff::Timestamp::now());
        let row = |(kind, content, is_meta): (&str, Vec<Value>, bool)| {
            let uuid = uuid::Uuid::new_v4().to_string();
            json!({
                "type": kind, "uuid": uuid, "parentUuid": parent.replace(uuid.clone()), "sessionId": id,
                "timestamp": now, "cwd": cwd.to_string_lossy(), "isSidechain": false, "isMeta": is_meta,
                "message": {"role": kind, "content": content},
            })
        };
        (file, json_lines(turns.iter().flat_map(messages_of).map(row)))
    }

    fn read(&self, text: &str, cursor: &mut TranscriptCursor, is_final: bool) -> TranscriptPart {
        transcript::read(text, cursor, is_final)
    }

    fn prompt(&self, _: &str, input: &UserInput, _: Option<Value>) -> Value {
        let content = Vec::from_iter(input.images.iter().map(image).chain([text(&input.text)]));
        json!({"type": "user", "message": {"role": "user", "content": content}, "parent_tool_use_id": null})
    }

    fn interrupt(&self, _: &str, _: &str) -> Value {
        let id = uuid::Uuid::new_v4();
        json!({"type": "control_request", "request_id": id, "request": {"subtype": "interrupt"}})
    }

    fn hear(&self, line: &Value, program: &AgentProgram, _: &str) -> AgentReport {
        let field = |name: &str| line[name].as_str().unwrap_or_default();
        match (field("type"), field("subtype")) {
            ("system", "init") => AgentReport::Began { turn_id: String::new() },
            ("control_request", _) => AgentReport::Needs(json!({
                "type": "control_response",
                "response": {"subtype": "error", "request_id": line["request_id"], "error": "not offered"},
            })),
            ("result", subtype) => {
                let errors = tree::items(&line["errors"]).iter().filter_map(Value::as_str);
                let said = Vec::from_iter(errors.chain(line["result"].as_str())).join("; ");
                let end = match subtype {
                    "error_max_turns" => {
                        out_of_rounds(line["num_turns"].as_u64().unwrap_or(2) as u32 - 1)
                    }
                    "error_max_budget_usd" => {
                        TurnEnd::Limit(TurnLimit::Cost, format!("stopped by maxCost: {said}"))
                    }
                    "error_max_structured_output_retries" => {
                        TurnEnd::Limit(TurnLimit::StructuredOutput, said)
                    }
                    _ if line["is_error"] == false => TurnEnd::Done,
                    _ => {
                        let code = match line["api_error_status"].as_u64() {
                            Some(401) => "unauthorized",
                            Some(429) => "rate_limit",
                            Some(500..) => "server_error",
                            _ => field("api_error"),
                        };
                        TurnEnd::Failed(program.failure(code, &said))
                    }
                };
                let answer = if end == TurnEnd::Done { field("result") } else { "" }.into();
                AgentReport::Ended {
                    end,
                    answer,
                    structured: line.get("structured_output").cloned(),
                }
            }
            _ => AgentReport::Nothing,
        }
    }
}

/// Each with its role, and whether it is hidden from the user, as clyde's own context is.
fn messages_of(turn: &WireTurn<'_>) -> Vec<(&'static str, Vec<Value>, bool)> {
    let mut messages = Vec::new();
    match turn {
        WireTurn::Model(parts) => {
            let block = |part: &ModelPart<'_>| match part {
                ModelPart::Text(said) => Some(text(said)),
                ModelPart::Reasoning(_) => None,
                ModelPart::Call { call, input, .. } => Some(
                    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input}),
                ),
            };
            messages.push(("assistant", parts.iter().filter_map(block).collect(), false));
        }
        WireTurn::User { results, parts } => {
            let results = results.iter().map(|it| {
                let content = result_content(&it.text, it.images.iter().map(|image| &**image));
                let is_error = it.is_error && it.images.is_empty();
                json!({"type": "tool_result", "tool_use_id": it.call.id, "content": content, "is_error": is_error})
            });
            let (mut context, mut said) = (Vec::new(), Vec::new());
            for part in parts {
                match part {
                    UserPart::Text(it) if it.starts_with(OWN_CONTEXT) => context.push(text(it)),
                    UserPart::Text(it) => said.push(text(it)),
                    UserPart::Image(it) => said.push(image(it)),
                }
            }
            messages.extend([
                ("user", results.collect(), false),
                ("user", context, true),
                ("user", said, false),
            ]);
        }
    }
    messages.retain(|(_, content, _)| !content.is_empty());
    messages
}
