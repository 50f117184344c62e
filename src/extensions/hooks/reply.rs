//! What a hook's exit code and output mean.

use anyhow::Result;
use serde_json::Value;

use super::handlers::timeout_of;
use super::input::{COPILOT_FIELDS, overlay};
use super::{HookEvent, HookOutcome};
use crate::config::Paths;
use crate::process::Captured;
use crate::spec::{Hook, HookDialect, HookKind, HookPoint, OnFailure, Verdict, tree};
use crate::text;

/// The most characters that are kept of a hook's reason, message or context.
const MAX_TEXT_CHARS: usize = 10_000;

/// A JSON reply, whose fields may stand at its top or inside `hookSpecificOutput`.
struct HookReply(Value);

impl HookReply {
    /// A shell's start-up files or a stray `echo` may have printed lines before it.
    fn parse(stdout: &str) -> Option<Self> {
        let last_opening = stdout.rfind("\n{").map(|at| &stdout[at..]);
        let mut candidates = [Some(stdout), last_opening].into_iter().flatten();
        candidates
            .find_map(|text| serde_json::from_str(text).ok().filter(Value::is_object))
            .map(Self)
    }

    fn all(&self, keys: &'static [&str]) -> impl Iterator<Item = &Value> {
        let specific = &self.0["hookSpecificOutput"];
        let tables = [specific, &specific["decision"], &self.0];
        let values = tables.into_iter().flat_map(move |table| keys.iter().map(|key| &table[*key]));
        values.filter(|value| !value.is_null())
    }

    fn text(&self, keys: &'static [&str]) -> Option<String> {
        self.all(keys).find_map(|value| clipped(value.as_str()?))
    }

    /// The reply's verdict, or the strictest if it gives several.
    fn verdict(&self) -> Option<Verdict> {
        let keys = &["permissionDecision", "permission", "decision", "behavior"];
        let words = self.all(keys).filter_map(Value::as_str);
        let verdict = |word: &str| match word.to_lowercase().as_str() {
            "deny" | "block" => Some(Verdict::Deny),
            "ask" | "defer" => Some(Verdict::Ask),
            "allow" | "approve" => Some(Verdict::Allow),
            _ => None,
        };
        words.filter_map(verdict).max()
    }

    fn reason(&self) -> Option<String> {
        self.text(&[
            "permissionDecisionReason",
            "reason",
            "agent_message",
            "agentMessage",
            "user_message",
            "userMessage",
            "message",
        ])
    }
}

fn clipped(text: &str) -> Option<String> {
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .map(|text| text::clip(text, MAX_TEXT_CHARS).into())
}

/// Why a hook gave no answer at all, if it gave none.
fn failure(hook: &Hook, result: &Result<Captured>) -> Option<String> {
    let ran = match result {
        Ok(ran) => ran,
        Err(error) if hook.kind == HookKind::Command => {
            return Some(format!("could not start: {error:#}"));
        }
        Err(error) => return Some(format!("failed: {error:#}")),
    };
    match ran.code {
        _ if ran.timed_out => Some(format!("timed out after {} s", timeout_of(hook).as_secs_f64())),
        None => Some("was ended by a signal".into()),
        // The shell's codes for a program that is missing or cannot be run.
        Some(126 | 127) => {
            Some(format!("could not start: {}", clipped(&ran.stderr).unwrap_or_default()))
        }
        Some(code) if code != 0 && code != 2 && hook.on_failure == Some(OnFailure::Block) => Some(
            format!("failed with exit code {code}: {}", clipped(&ran.stderr).unwrap_or_default()),
        ),
        Some(0) if hook.on_failure == Some(OnFailure::Block) && is_garbled(&ran.stdout) => {
            Some("gave a reply that is not valid JSON".into())
        }
        Some(_) => None,
    }
}

fn is_garbled(stdout: &str) -> bool {
    stdout.trim_start().starts_with('{') && HookReply::parse(stdout).is_none()
}

fn described(hook: &Hook, paths: &Paths) -> String {
    let source =
        hook.origin.file.as_ref().map_or(hook.origin.to_string(), |file| paths.shown(file));
    let command = text::one_line(&hook.command, 100);
    format!("the {} hook `{command}` from {source}", hook.event_name())
}

fn exit_failure(code: i32, stderr: &str) -> String {
    let said = clipped(stderr).map(|said| format!(": {said}"));
    format!("failed with exit code {code}{}", said.unwrap_or_default())
}

/// The warning for a hook in the background that has failed, which is too late to block anything.
pub(super) fn late_failure(
    hook: &Hook,
    result: &Result<Captured>,
    paths: &Paths,
) -> Option<String> {
    let exit = || result.as_ref().ok().and_then(|ran| Some(exit_failure(ran.code?, &ran.stderr)));
    Some(format!("{} {}", described(hook, paths), failure(hook, result).or_else(exit)?))
}

impl HookOutcome {
    pub(super) fn add_result(
        &mut self,
        hook: &Hook,
        event: HookEvent<'_>,
        result: &Result<Captured>,
        paths: &Paths,
    ) {
        let who = described(hook, paths);
        match (failure(hook, result), result) {
            (Some(cause), _)
                if matches!(
                    hook.event,
                    HookPoint::PreToolUse | HookPoint::PreSkillShellCommand
                ) && hook.on_failure != Some(OnFailure::Continue) =>
            {
                self.notices
                    .push(format!("{who} {cause}. The call is held; mend or remove the hook."));
                self.add_block(format!("{who} {cause}"));
            }
            (Some(cause), _) => {
                self.notices.push(format!("{who} {cause}"));
                if hook.on_failure == Some(OnFailure::Block)
                    && hook.event.can_block()
                    && !hook.event.is_stop()
                {
                    self.add_block(format!("{who} {cause}"));
                }
            }
            (None, Ok(ran)) => self.add_reply(hook, event, ran, &who),
            (None, Err(_)) => {}
        }
    }

    fn add_reply(&mut self, hook: &Hook, event: HookEvent<'_>, ran: &Captured, who: &str) {
        use HookPoint::{SessionStart, UserPromptExpansion, UserPromptSubmit};
        let starts = matches!(hook.event, SessionStart | UserPromptSubmit | UserPromptExpansion);
        let reply = HookReply::parse(&ran.stdout);
        let known_context = self.context.len();
        if reply.is_none() && hook.event == HookPoint::WorktreeCreate {
            self.worktree =
                ran.stdout.trim().lines().last().filter(|_| ran.code == Some(0)).map(Into::into);
        } else if reply.is_none() && starts && ran.code == Some(0) {
            self.context.extend(clipped(&ran.stdout));
        } else if reply.is_none() && ran.stdout.trim_start().starts_with('{') {
            self.notices.push(format!("{who} gave a reply that is not valid JSON, and is ignored"));
        }
        let reply = reply.unwrap_or(HookReply(Value::Null));
        let (stderr, verdict) = (clipped(&ran.stderr), reply.verdict());
        let follow_up = reply.text(&["followup_message"]);
        let blocks = ran.code == Some(2) || verdict == Some(Verdict::Deny) || follow_up.is_some();
        let reason = reply.reason().or(follow_up);

        if blocks && (hook.event.can_block() || hook.async_rewake) {
            let reason = reason.or(stderr.clone()).unwrap_or("it gave no reason".into());
            let aside =
                stderr.filter(|stderr| *stderr != reason).map(|stderr| format!("\n{stderr}"));
            let verb = if event.call().is_some_and(|call| call.2.is_some()) {
                "objected"
            } else {
                "blocked"
            };
            self.notices.push(format!("{who} {verb}: {reason}{}", aside.unwrap_or_default()));
            self.add_block(reason);
        } else if let Some(code @ 1..) = ran.code {
            self.notices.push(format!("{who} {}", exit_failure(code, &ran.stderr)));
        }
        if let HookEvent::PreToolUse { input, .. } | HookEvent::PermissionRequest { input, .. } =
            event
        {
            // In other agents "allow" is how a hook says that it has no objection.
            let counts = |verdict: &Verdict| match verdict {
                Verdict::Allow => hook.dialect() == HookDialect::Claude && !hook.only_guards,
                Verdict::Ask => true,
                Verdict::Deny => false,
            };
            let stricter = |new: &Verdict| self.permission.as_ref().is_none_or(|old| *new > old.0);
            if let Some(verdict) = verdict.filter(counts).filter(stricter) {
                self.permission = Some((verdict, reply.reason().unwrap_or_else(|| who.into())));
            }
            if verdict == Some(Verdict::Allow) && !hook.only_guards {
                let updates = reply.all(&["updatedPermissions"]).flat_map(tree::items);
                self.permission_updates.extend(updates.cloned());
            }
            self.add_new_input(&reply, input);
        }
        if let Some(output) = reply.all(&["updatedToolOutput", "updatedMCPToolOutput"]).next() {
            self.updated_output =
                Some(output.as_str().map_or_else(|| output.to_string(), Into::into));
        }
        if let Some(action) = reply.text(&["action"]) {
            let content = reply.all(&["content"]).next();
            self.form_answer = Some(serde_json::json!({"action": action, "content": content}));
        }
        self.context.extend(reply.text(&["additionalContext", "additional_context"]));
        if hook.only_guards {
            self.context.truncate(known_context);
        }
        let watched = reply.all(&["watchPaths"]).flat_map(tree::items).filter_map(Value::as_str);
        self.watched.extend(watched.map(Into::into));
        self.worktree = reply.text(&["worktreePath"]).map(Into::into).or(self.worktree.take());
        self.first_message = reply.text(&["initialUserMessage"]).or(self.first_message.take());
        self.notices.extend(reply.text(&["systemMessage"]));
        if reply.0["continue"] == false {
            let reason = reply.text(&["stopReason"]).or(reply.reason());
            self.halt = Some(reason.unwrap_or_else(|| format!("{who} ended the turn")));
        }
    }

    fn add_new_input(&mut self, reply: &HookReply, input: &Value) {
        let table = |keys| reply.all(keys).find(|value| value.is_object()).cloned();
        if let Some(whole) = table(&["updatedInput", "updated_input"]) {
            self.updated_input = Some(whole);
        }
        // Gemini's and Copilot's hooks give only what changes.
        let gemini = reply.0["hookSpecificOutput"].get("tool_input").cloned();
        if let Some(mut changes) = gemini.or_else(|| table(&["modifiedArgs"])) {
            for (key, own_key) in
                COPILOT_FIELDS.into_iter().filter(|(key, _)| input.get(key).is_some())
            {
                if let Some(value) = tree::take(&mut changes, own_key) {
                    tree::put(&mut changes, key, value);
                }
            }
            overlay(self.updated_input.get_or_insert_with(|| input.clone()), &changes);
        }
    }

    fn add_block(&mut self, reason: String) {
        self.block =
            Some(self.block.take().map_or(reason.clone(), |first| format!("{first}\n{reason}")));
    }
}
