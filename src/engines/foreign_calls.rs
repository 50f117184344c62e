//! The calls that another agent runs: judging them by the rules, and checkpointing their changes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use super::writes::AgentWrites;
use crate::agent::AgentConfig;
use crate::conversation::{ToolCall, ToolResult};
use crate::files;
use crate::policy::{Action, Decision, Touch, Verdict};
use crate::protocol::{CallInfo, CallOrigin, Denial, Event};
use crate::spec::Mode;
use crate::store::checkpoints::ForeseenChanges;
use crate::tools::{RealFilesystem, describe_call};

/// One call of the agent's, as the calls of clyde's tools that it amounts to.
#[derive(Clone)]
pub struct ForeignCall {
    pub id: String,
    pub parts: Vec<ToolCall>,
    pub cwd: PathBuf,
}

struct CallUnderWay {
    call: ForeignCall,
    info: Arc<CallInfo>,
    since: Instant,
    change: CallChange,
    has_asked: bool,
}

enum CallChange {
    None,
    Edit(Vec<PathBuf>),
    Command,
}

#[derive(Default)]
pub struct CallsUnderWay {
    calls: Vec<CallUnderWay>,
    pub writes: Arc<AgentWrites>,
}

impl ForeignCall {
    /// The part that stands for it where it is shown.
    pub fn main(&self) -> ToolCall {
        let unnamed = || ToolCall { id: String::new(), name: "tool".into(), input: <_>::default() };
        ToolCall { id: self.id.clone(), ..self.parts.first().cloned().unwrap_or_else(unnamed) }
    }

    pub fn info(&self, config: &AgentConfig) -> CallInfo {
        describe_call(self.main(), CallOrigin::Model, &config.context.paths)
    }

    fn touch(&self, part: &ToolCall, config: &AgentConfig) -> Option<Touch> {
        Touch::of_call(&part.name, &part.input, &config.context.paths, &self.cwd)
    }

    /// The files that it names as those that it writes.
    pub fn edited(&self, config: &AgentConfig) -> Vec<PathBuf> {
        let written = |part: &ToolCall| match self.touch(part, config)? {
            Touch::Write(path) => Some(files::resolve(&path)),
            _ => None,
        };
        self.parts.iter().filter_map(written).collect()
    }

    /// After a yes in the agent's own dialog, a file must hold just what the edits have made of it.
    /// Anything more is what the user saved while that dialog was open.
    async fn check_edits(&self, config: &AgentConfig) {
        let mut edits = BTreeMap::<_, Vec<_>>::new();
        for part in &self.parts {
            if let Some(Touch::Write(path)) = self.touch(part, config) {
                edits.entry(files::resolve(&path)).or_default().push(part.input.clone());
            }
        }
        for (file, inputs) in edits {
            let explains = move |before: &[u8], after: &[u8]| {
                let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace("\r\n", "\n");
                let edit = |earlier: String, input: &Value| {
                    let (old, new) =
                        input["old_string"].as_str().zip(input["new_string"].as_str())?;
                    let times = if input["replace_all"] == true { usize::MAX } else { 1 };
                    Some(earlier.replacen(old, new, times))
                };
                // A call that replaces the whole file leaves nothing of a save to keep.
                let expected = inputs.iter().try_fold(text(before), edit);
                expected.is_none_or(|it| it.trim_end() == text(after).trim_end())
            };
            config.session.checkpoints.check_change(file, explains).await;
        }
    }

    /// For each part, whether a deny or ask rule bears on it, and the decision in this mode.
    pub fn decisions(&self, config: &AgentConfig, mode: Mode) -> Vec<(bool, Decision)> {
        let policy = config.policy();
        let decide = |part: &ToolCall| {
            let touches = Vec::from_iter(self.touch(part, config));
            let action = Action { tool: &part.name, input: &part.input, touches: &touches };
            (
                policy.is_guarded(action, &RealFilesystem),
                policy.decide(mode, action, &RealFilesystem),
            )
        };
        self.parts.iter().map(decide).collect()
    }

    /// What the user's guards hold against it. All else is left to the agent's own settings.
    pub fn objection(&self, config: &AgentConfig) -> Option<(Verdict, String)> {
        if let Some(part) = self.parts.iter().find(|it| !config.settings().tools.keeps(&it.name)) {
            return Some((
                Verdict::Deny,
                format!("{} is not among this session's tools", part.name),
            ));
        }
        let guarded =
            self.decisions(config, Mode::Default).into_iter().filter(|(is_guarded, _)| *is_guarded);
        let objections = guarded.map(|(_, it)| (it.verdict.max(Verdict::Ask), it.reason));
        objections.max_by_key(|(verdict, _)| *verdict)
    }

    pub fn only_reads(&self, config: &AgentConfig) -> bool {
        self.decisions(config, Mode::Default).iter().all(|(_, decision)| decision.read_only)
    }

    pub fn count_denial(&self, config: &AgentConfig, reason: &str) {
        config.session.costs.count_denial(Denial { call: self.main(), reason: reason.into() });
    }
}

impl CallsUnderWay {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// An agent's request for a permission does not name its call.
    pub fn like(&self, asked: &ForeignCall) -> Option<&ForeignCall> {
        let subject = |call: &ForeignCall| (call.main().name, call.main().subject());
        self.calls.iter().map(|it| &it.call).rfind(|call| subject(call) == subject(asked))
    }

    /// Unless it `may_run`, it is only shown.
    pub async fn begin(
        &mut self,
        config: &AgentConfig,
        call: ForeignCall,
        may_run: bool,
    ) -> Result<()> {
        let change = match may_run && !call.only_reads(config) {
            true => self.begin_change(config, &call).await?,
            false => CallChange::None,
        };
        let info = Arc::new(call.info(config));
        config.emit(Event::ToolStarted(info.clone()));
        self.calls.push(CallUnderWay {
            call,
            info,
            since: Instant::now(),
            change,
            has_asked: false,
        });
        Ok(())
    }

    async fn begin_change(&self, config: &AgentConfig, call: &ForeignCall) -> Result<CallChange> {
        let (edited, mut foreseen) = (call.edited(config), ForeseenChanges::default());
        for touch in call.parts.iter().filter_map(|it| call.touch(it, config)) {
            let Touch::Shell { command, cwd, .. } = touch else { continue };
            foreseen = config.policy().foreseen_changes(&command, &cwd, &RealFilesystem);
        }
        if edited.is_empty() {
            self.writes.begin_command(config, foreseen).await.map(|()| CallChange::Command)
        } else {
            self.writes.begin_edit(config, &edited).await.map(|()| CallChange::Edit(edited))
        }
    }

    /// While a call waits for a yes, the user may save the file that it edits. No hook tells of a
    /// yes in the agent's own dialog, so only the watcher knows when the edit really begins.
    pub async fn await_yes(&mut self, config: &AgentConfig, id: &str) -> Result<()> {
        let Some(asked) = self.calls.iter_mut().find(|it| it.call.id == id) else { return Ok(()) };
        asked.has_asked = true;
        if let CallChange::Edit(files) = &asked.change
            && self.writes.sees_writes_to(files)
        {
            self.writes.begin_command(config, <_>::default()).await?;
            self.writes.end_edit(config, files).await;
            asked.change = CallChange::Command;
        }
        Ok(())
    }

    pub async fn end(&mut self, config: &AgentConfig, result: ToolResult) {
        let Some(at) = self.calls.iter().position(|it| it.call.id == result.call_id) else {
            return;
        };
        let CallUnderWay { call, info, since, change, has_asked } = self.calls.remove(at);
        match change {
            CallChange::None => {}
            CallChange::Edit(files) => {
                if has_asked && result.is_error {
                    config.session.checkpoints.restart_change(&files).await;
                } else if has_asked {
                    call.check_edits(config).await;
                }
                self.writes.end_edit(config, &files).await
            }
            CallChange::Command => self.writes.end_command(config).await,
        }
        config.emit(Event::tool_finished(info, result, None, since.elapsed()));
    }

    pub async fn end_all(&mut self, config: &AgentConfig) {
        while let Some(id) = self.calls.first().map(|it| it.call.id.clone()) {
            self.end(config, result_of(&id, "The turn ended first.", true)).await;
        }
    }
}

/// For a call whose result a transcript lacks.
pub fn unknown_result(call_id: &str) -> ToolResult {
    result_of(call_id, "No result was recorded, so the outcome is unknown.", true)
}

pub fn result_of(call_id: &str, text: &str, is_error: bool) -> ToolResult {
    ToolResult {
        call_id: call_id.into(),
        text: text.into(),
        images: Vec::new(),
        is_error,
        diff: None,
    }
}
