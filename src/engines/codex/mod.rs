//! Codex as an engine.

mod flags;
pub mod rollout;
mod rules;
pub mod tools;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::peer::{JsonPeer, client_info, unknown_method};
use super::program::{AgentProgram, ENGINE_PREFIX};
use super::translation::{AgentLaunch, LaunchPlan};
use super::vendor::{
    AgentChoices, AgentReport, KnownDialog, TRUST_QUESTION, TranscriptCursor, TranscriptPart,
    Vendor, latest_rows, link_all,
};
use crate::config::Paths;
use crate::conversation::{ToolCall, Usage};
use crate::protocol::{TurnEnd, UserInput};
use crate::provider::WireTurn;
use crate::spec::tree;

pub const HOME_VARIABLE: &str = "CODEX_HOME";
/// Its login, and what the user has set up. None of it takes in any text of a conversation.
const SET_UP: [&str; 8] = [
    "auth.json",
    ".credentials.json",
    "AGENTS.md",
    "AGENTS.override.md",
    "hooks.json",
    "prompts",
    "rules",
    "skills",
];
/// A thread that has had a turn keeps these.
const LASTING_KEYS: [&str; 5] = [
    "approval_policy=",
    "developer_instructions=",
    "model=",
    "model_reasoning_effort=",
    "sandbox_",
];
const TURN_REQUEST: &str = "turn";
const LONGEST_LOGIN_CHECK: Duration = Duration::from_secs(3);

pub struct Codex;

#[async_trait]
impl Vendor for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn tried_version(&self) -> &'static str {
        "0.177.4"
    }

    fn login_check(&self) -> [&'static str; 2] {
        ["login", "status"]
    }

    fn home(&self, program: &AgentProgram, paths: &Paths) -> PathBuf {
        program.folder_in(HOME_VARIABLE, &paths.cwd).unwrap_or_else(|| paths.home.join(".codex"))
    }

    fn stand_in_home(
        &self,
        program: &AgentProgram,
        paths: &Paths,
        folder: &Path,
    ) -> Result<BTreeMap<String, String>> {
        let home = self.home(program, paths);
        link_all(&home, folder, &SET_UP)?;
        for file in crate::files::children(&home) {
            if let Some(name) =
                file.file_name().filter(|it| it.as_encoded_bytes().ends_with(b"config.toml"))
            {
                std::os::unix::fs::symlink(&file, folder.join(name))?;
            }
        }
        let place = || folder.to_string_lossy().into();
        Ok([(HOME_VARIABLE.into(), place()), ("CODEX_SQLITE_HOME".into(), place())].into())
    }

    fn translate(&self, plan: &LaunchPlan<'_>) -> AgentLaunch {
        flags::translate(plan)
    }

    fn aside_args(&self, plan: &LaunchPlan<'_>) -> Vec<String> {
        flags::aside(plan)
    }

    fn aside_answer(&self, lines: &[Value]) -> (String, Option<(String, Usage)>) {
        let said = lines.iter().rev().find_map(|line| match line["item"]["type"].as_str() {
            Some("agent_message") => line["item"]["text"].as_str(),
            _ => line["error"]["message"].as_str(),
        });
        // It does not say which model it has used.
        let counted = lines.iter().find_map(|line| line.get("usage"));
        let charge = counted.map(|it| (format!("{ENGINE_PREFIX}codex"), rollout::usage(it)));
        (said.unwrap_or_default().into(), charge)
    }

    fn known_dialog(&self, report: &str) -> Option<KnownDialog> {
        let (question, keys_for_yes): (_, &[&str]) = match report {
            "startup/trust" => (TRUST_QUESTION, &["\r"]),
            "startup/hooks" => {
                ("asks whether to go on without hooks that you have not reviewed", &["\x1b"])
            }
            _ => return None,
        };
        Some(KnownDialog { question, keys_for_yes })
    }

    async fn unreported_dialog(&self, plan: &LaunchPlan<'_>) -> Option<&'static str> {
        // Other providers need no login.
        if flags::model_provider(plan, &self.home(plan.program, plan.paths)) != "openai" {
            return None;
        }
        let check = plan.program.command(&plan.paths.cwd).args(self.login_check());
        let checked = check.capture(&[], LONGEST_LOGIN_CHECK).await.ok()?;
        (checked.code == Some(1)).then_some("it is not logged in")
    }

    fn asks_beside_hooks(&self) -> bool {
        false
    }

    fn reports_its_start(&self) -> bool {
        false
    }

    fn choices_in(&self, rows: &str, plan: &LaunchPlan<'_>) -> AgentChoices {
        const KIND: &str = "thread_settings_applied";
        let last = latest_rows(rows, KIND).find(|row| row["payload"]["type"] == KIND);
        last.map(|row| flags::choices(&row["payload"]["thread_settings"], plan)).unwrap_or_default()
    }

    async fn runs_unconfined(&self, command: &str, plan: &LaunchPlan<'_>) -> bool {
        rules::allow(command, plan, &self.home(plan.program, plan.paths)).await
    }

    fn lasting_settings(&self, plan: &LaunchPlan<'_>) -> Vec<String> {
        let mut args = flags::translate(plan).args;
        args.retain(|arg| {
            LASTING_KEYS.iter().any(|key| arg.starts_with(key))
                || plan.extra_args().any(|extra| extra == arg)
        });
        args
    }

    fn flags_beat_transcript(&self) -> bool {
        false
    }

    fn write(&self, plan: &LaunchPlan<'_>, turns: &[WireTurn<'_>]) -> (PathBuf, String) {
        let home = self.home(plan.program, plan.paths);
        let now = jiff::Timestamp::now();
        let name = now.strftime("sessions/%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S");
        let provider = flags::model_provider(plan, &home);
        let text = rollout::write(&plan.transcript_id, &plan.paths.cwd, &provider, turns);
        (home.join(format!("{name}-{}.jsonl", plan.transcript_id)), text)
    }

    fn read(&self, text: &str, cursor: &mut TranscriptCursor, is_final: bool) -> TranscriptPart {
        rollout::read(text, cursor, is_final)
    }

    fn inherited(&self, transcript: &Path) -> String {
        rollout::inherited(transcript)
    }

    fn calls(&self, call: ToolCall) -> Vec<ToolCall> {
        tools::from_codex(call)
    }

    async fn greet(&self, server: &mut JsonPeer, plan: &LaunchPlan<'_>) -> Result<bool> {
        server.request("initialize", json!({"clientInfo": client_info()})).await?;
        server.send(json!({"method": "initialized"}));
        let cwd = plan.paths.cwd.to_string_lossy();
        let listed = server.request("hooks/list", json!({"cwds": [cwd]})).await.unwrap_or_default();
        let is_guard = |hook: &Value| {
            hook["key"] == flags::GUARD_KEY
                && hook["trustStatus"] == "trusted"
                && hook["enabled"] == true
        };
        Ok(tree::items(&listed["data"][0]["hooks"]).iter().any(is_guard))
    }

    async fn open_transcript(&self, server: &mut JsonPeer, plan: &LaunchPlan<'_>) -> Result<()> {
        let cwd = plan.paths.cwd.to_string_lossy();
        // The thread may have been loosened in Codex itself.
        let (approval, sandbox) = flags::confinement(plan);
        // Unless a provider is named, it ignores the effort in its settings and flags.
        let provider = flags::model_provider(plan, &self.home(plan.program, plan.paths));
        let thread = json!({
            "threadId": plan.transcript_id, "cwd": cwd, "excludeTurns": true,
            "modelProvider": provider, "approvalPolicy": approval, "sandbox": sandbox,
        });
        server.request("thread/resume", thread).await.map(drop)
    }

    fn prompt(&self, thread: &str, input: &UserInput, schema: Option<Value>) -> Value {
        let images =
            input.images.iter().map(|it| json!({"type": "image", "url": rollout::data_url(it)}));
        let input = Vec::from_iter(images.chain([json!({"type": "text", "text": input.text})]));
        let params = json!({"threadId": thread, "input": input, "outputSchema": schema});
        json!({"id": TURN_REQUEST, "method": "turn/start", "params": params})
    }

    fn interrupt(&self, thread: &str, turn: &str) -> Value {
        json!({"id": "interrupt", "method": "turn/interrupt", "params": {"threadId": thread, "turnId": turn}})
    }

    fn hear(&self, line: &Value, program: &AgentProgram, thread: &str) -> AgentReport {
        let (turn, text) = (&line["params"]["turn"], |value: &Value| {
            value.as_str().unwrap_or_default().to_owned()
        });
        let failed = |error: &Value| {
            TurnEnd::Failed(
                program.failure(&error["codexErrorInfo"].to_string(), &text(&error["message"])),
            )
        };
        let ended = |end, answer| AgentReport::Ended { end, answer, structured: None };
        match (line["method"].as_str(), line.get("id")) {
            // Its hook has had the question, so nobody is left to say yes.
            (Some(method), Some(id)) if method.ends_with("/requestApproval") => {
                AgentReport::Needs(json!({"id": id, "result": {"decision": "decline"}}))
            }
            (Some(_), Some(_)) => AgentReport::Needs(unknown_method(line)),
            (None, Some(id)) if id == TURN_REQUEST && line["error"].is_object() => {
                ended(failed(&line["error"]), String::new())
            }
            // Sub-agents have threads of their own.
            _ if line["params"]["threadId"] != thread => AgentReport::Nothing,
            (Some("turn/started"), _) => AgentReport::Began { turn_id: text(&turn["id"]) },
            (Some("turn/completed"), _) => {
                let last =
                    tree::items(&turn["items"]).iter().rfind(|it| it["type"] == "agentMessage");
                let end = match turn["status"].as_str() {
                    Some("completed") => TurnEnd::Done,
                    Some("interrupted") => TurnEnd::Interrupted,
                    _ => failed(&turn["error"]),
                };
                ended(end, last.map(|it| text(&it["text"])).unwrap_or_default())
            }
            _ => AgentReport::Nothing,
        }
    }
}
