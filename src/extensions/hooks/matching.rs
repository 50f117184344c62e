//! Which hooks an event is for.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use regex::Regex;
use serde_json::Value;

use super::HookEvent;
use crate::config::Paths;
use crate::policy::{Action, Policy, Touch, shorter_tool_names};
use crate::spec::{Hook, HookDialect, HookPoint, Rule, SessionSpec, Verdict};
use crate::tools::RealFilesystem;

/// Other agents' names for the tools. The first for an agent is the one that its hooks are given.
const TOOL_NAMES: &[(&str, HookDialect, &str)] = &[
    ("Edit", HookDialect::Claude, "MultiEdit"),
    ("Agent", HookDialect::Claude, "Task"),
    ("Bash", HookDialect::Gemini, "run_shell_command"),
    ("Read", HookDialect::Gemini, "read_file"),
    ("Read", HookDialect::Gemini, "read_many_files"),
    ("Write", HookDialect::Gemini, "write_file"),
    ("Edit", HookDialect::Gemini, "replace"),
    ("NotebookEdit", HookDialect::Gemini, "replace"),
    ("Glob", HookDialect::Gemini, "glob"),
    ("Glob", HookDialect::Gemini, "list_directory"),
    ("Grep", HookDialect::Gemini, "grep_search"),
    ("Grep", HookDialect::Gemini, "search_file_content"),
    ("WebFetch", HookDialect::Gemini, "web_fetch"),
    ("TodoWrite", HookDialect::Gemini, "write_todos"),
    ("AskUserQuestion", HookDialect::Gemini, "ask_user"),
    ("Bash", HookDialect::Cursor, "Shell"),
    ("Edit", HookDialect::Cursor, "Write"),
    ("Agent", HookDialect::Cursor, "Task"),
    ("Bash", HookDialect::Copilot, "bash"),
    ("Read", HookDialect::Copilot, "view"),
    ("Write", HookDialect::Copilot, "create"),
    ("Edit", HookDialect::Copilot, "edit"),
    ("NotebookEdit", HookDialect::Copilot, "edit"),
    ("Glob", HookDialect::Copilot, "glob"),
    ("Grep", HookDialect::Copilot, "grep"),
    ("WebFetch", HookDialect::Copilot, "web_fetch"),
    ("Agent", HookDialect::Copilot, "task"),
    ("AskUserQuestion", HookDialect::Copilot, "ask_user"),
];

pub fn tool_name_in(dialect: HookDialect, tool: &str) -> &str {
    let known = TOOL_NAMES.iter().find(|name| (name.0, name.1) == (tool, dialect));
    known.filter(|_| dialect != HookDialect::Claude).map_or(tool, |name| name.2)
}

/// The file that a call names, if it names one.
pub fn file_of(input: &Value) -> Option<&str> {
    input["file_path"].as_str().or(input["notebook_path"].as_str())
}

/// Where a call would run, which its relative paths depend on.
pub struct CallPlace<'a> {
    pub paths: &'a Paths,
    pub shell_folder: &'a dyn Fn() -> PathBuf,
}

/// A hook's matcher, compiled when it is first needed.
#[derive(Clone, Default)]
pub struct HookMatcher(OnceLock<Result<Regex, regex::Error>>);

impl HookMatcher {
    pub fn selects(
        &self,
        hook: &Hook,
        event: HookEvent<'_>,
        place: &CallPlace<'_>,
    ) -> Result<bool> {
        let (point, subject) = match event {
            HookEvent::PreToolUse { tool, input, .. } => {
                return Ok(hook.event == HookPoint::PreToolUse
                    && self.selects_call(hook, tool, input, place)?);
            }
            HookEvent::PermissionRequest { tool, input, .. } => {
                return Ok(hook.event == HookPoint::PermissionRequest
                    && self.selects_call(hook, tool, input, place)?);
            }
            HookEvent::Notification { kind, .. } => (HookPoint::Notification, Some(kind)),
            HookEvent::PostToolUse { tool, input, output, .. } => {
                // Only Claude Code and Cursor keep failed calls for an event of their own.
                let gets_failures =
                    matches!(hook.dialect(), HookDialect::Gemini | HookDialect::Copilot)
                        || hook.implied_tools() == Some("Bash");
                let listens = match hook.event {
                    HookPoint::PostToolUse => !output.is_error || gets_failures,
                    HookPoint::PostToolUseFailure => output.is_error,
                    _ => false,
                };
                return Ok(listens && self.selects_call(hook, tool, input, place)?);
            }
            HookEvent::SessionStart { source } => (HookPoint::SessionStart, Some(source)),
            HookEvent::UserPromptSubmit { .. } => (HookPoint::UserPromptSubmit, None),
            HookEvent::Stop { .. } => (HookPoint::Stop, None),
            HookEvent::SubagentStop { agent_type, .. } => {
                (HookPoint::SubagentStop, Some(agent_type))
            }
            HookEvent::PreCompact { trigger, .. } => (HookPoint::PreCompact, Some(trigger)),
            HookEvent::SubagentStart { agent_type } => (HookPoint::SubagentStart, Some(agent_type)),
            HookEvent::Other { point: HookPoint::FileChanged, subject, .. } => {
                // Its matcher lists the names of files, and is no pattern.
                let is_named =
                    |name: &str| subject.is_some_and(|file| Path::new(file).ends_with(name.trim()));
                return Ok(
                    hook.event == HookPoint::FileChanged && hook.matcher.split('|').any(is_named)
                );
            }
            HookEvent::Other { point: point @ HookPoint::PreSkillShellCommand, fields, .. } => {
                return Ok(hook.event == point
                    && self.selects_call(hook, "Bash", &fields["tool_input"], place)?);
            }
            HookEvent::Other { point, subject, .. } => (point, subject),
            HookEvent::SessionEnd { reason } => (HookPoint::SessionEnd, Some(reason)),
        };
        Ok(hook.event == point && subject.map_or(Ok(true), |name| self.names(hook, &[name]))?)
    }

    fn selects_call(
        &self,
        hook: &Hook,
        tool: &str,
        input: &Value,
        place: &CallPlace<'_>,
    ) -> Result<bool> {
        let is_about = |tools: &str| match tools.strip_prefix('^') {
            Some(prefix) => tool.starts_with(prefix),
            None => tools.split('|').any(|name| name == tool),
        };
        let matches = match hook.implied_tools() {
            Some(tools) if !is_about(tools) => false,
            Some("Bash") => self.finds(hook, &[input["command"].as_str().unwrap_or_default()])?,
            _ => {
                // Cursor's `Write` covers edits, which must not widen anybody else's.
                let counts = |dialect| dialect != HookDialect::Cursor || hook.dialect() == dialect;
                let others = TOOL_NAMES.iter().filter(|name| name.0 == tool && counts(name.1));
                let others =
                    others.filter(|name| is_plain(&hook.matcher) || name.1 == hook.dialect());
                let shorter: Vec<_> = shorter_tool_names(tool).collect();
                let names = others
                    .map(|name| name.2)
                    .chain([tool])
                    .chain(shorter.iter().map(String::as_str));
                self.names(hook, &names.collect::<Vec<_>>())?
            }
        };
        let condition = hook.condition.as_ref().filter(|_| matches);
        condition.map_or(Ok(matches), |rule| meets(rule, hook, tool, input, place))
    }

    fn names(&self, hook: &Hook, names: &[&str]) -> Result<bool> {
        if is_plain(&hook.matcher) {
            return Ok(hook.matcher.split(['|', ',']).any(|name| names.contains(&name.trim())));
        }
        self.finds(hook, names)
    }

    fn finds(&self, hook: &Hook, texts: &[&str]) -> Result<bool> {
        if matches!(hook.matcher.trim(), "" | "*") {
            return Ok(true);
        }
        let pattern = self.0.get_or_init(|| Regex::new(&hook.matcher)).as_ref();
        let pattern = pattern.map_err(|error| anyhow!("its matcher is not valid: {error}"))?;
        Ok(texts.iter().any(|text| pattern.is_match(text)))
    }
}

fn is_plain(matcher: &str) -> bool {
    !matcher.trim().is_empty()
        && matcher.chars().all(|c| c.is_alphanumeric() || "_-|, ".contains(c))
}

/// Whether the rule, as a deny rule, would stop the call. It so sees through wrapped commands.
fn meets(
    rule: &str,
    hook: &Hook,
    tool: &str,
    input: &Value,
    place: &CallPlace<'_>,
) -> Result<bool> {
    let paths = place.paths;
    let (origin, anchor) = (hook.origin.clone(), paths.project.root.clone());
    let rules = vec![Rule { verdict: Verdict::Deny, text: rule.into(), origin, anchor }];
    let policy = Policy::new(&SessionSpec { rules, ..SessionSpec::default() }, paths)?;
    let touch = match Touch::of_call(tool, input, paths, &(place.shell_folder)()) {
        // An MCP tool that names a file is taken to write it.
        Some(Touch::Effect) => {
            file_of(input).map(|file| Touch::Write(paths.absolute(Path::new(file), &paths.cwd)))
        }
        touch => touch,
    };
    let action = Action { tool, input, touches: touch.as_slice() };
    Ok(policy.is_guarded(action, &RealFilesystem))
}
