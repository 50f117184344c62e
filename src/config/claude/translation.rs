//! From the keys of one of Claude Code's settings files to clyde's.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::keys::{GUARDS, RENAMED, VariableUse, WITHOUT_EFFECT, guard_rule, use_of};
use super::sandbox;
use super::unsupported::Unsupported;
use crate::config::{Paths, SettingsDocument};
use crate::spec::{self, HookKind, LayerName, Mode, Origin, TableKind, tree};

pub struct Translation<'a> {
    origin: &'a Origin,
    paths: &'a Paths,
    anchor: &'a Path,
    /// The way from the project's root to the folder whose settings these are.
    inside: &'a Path,
    guards: Value,
    rest: Value,
    unsupported: Vec<Unsupported>,
}

impl<'a> Translation<'a> {
    pub fn new(origin: &'a Origin, paths: &'a Paths, anchor: &'a Path, inside: &'a Path) -> Self {
        let (guards, rest, unsupported) = (tree::empty(), tree::empty(), Vec::new());
        Self { origin, paths, anchor, inside, guards, rest, unsupported }
    }

    pub fn take_all(&mut self, file: &Value) {
        // `sandbox` comes last, because it adds to the lists of `permissions`.
        let (sandbox, others): (Vec<_>, Vec<_>) =
            tree::entries(Some(file)).partition(|(key, _)| *key == "sandbox");
        for (key, value) in others.into_iter().chain(sandbox).filter(|(_, it)| !it.is_null()) {
            self.take(key, value);
        }
    }

    /// The guards, the rest, and what is left out. A guard of the wrong type is an error, where
    /// any other mistake costs only its key.
    pub fn finish(
        mut self,
        document: &SettingsDocument,
    ) -> Result<(Value, Value, Vec<Unsupported>)> {
        let guards = std::mem::take(&mut self.guards);
        let guards = document.normalise_part(guards, TableKind::Plain, &mut Vec::new())?;
        loop {
            let mut rest = self.rest.clone();
            let Err(error) = spec::normalise(&mut rest, TableKind::Plain, &mut Vec::new()) else {
                return Ok((guards, rest, self.unsupported));
            };
            let path: Vec<_> = error.path.iter().map(String::as_str).collect();
            let mut starts = (1..=path.len()).rev().map(|length| &path[..length]);
            if !starts.any(|start| tree::remove(&mut self.rest, start).is_some()) {
                self.rest = tree::empty();
            }
            self.skip(error.to_string(), false);
        }
    }

    fn take(&mut self, key: &str, value: &Value) {
        if let Some((_, own)) = RENAMED.iter().find(|renamed| renamed.0 == key) {
            return self.set(own, value.clone());
        }
        match (key, value) {
            ("permissions", Value::Object(table)) => {
                table.iter().for_each(|(key, value)| self.permission(key, value));
            }
            ("hooks", Value::Object(events)) => {
                events.iter().for_each(|(event, groups)| self.hooks(event, groups));
            }
            ("env", Value::Object(variables)) => {
                variables.iter().for_each(|(name, value)| self.variable(name, value));
            }
            ("sandbox", Value::Object(_)) => self.sandbox(value),
            ("model", Value::String(name)) => self.set("model", self.model(name).into()),
            ("outputStyle", Value::String(name)) => {
                let built_in = ["Explanatory", "Learning", "default"].into_iter();
                let name =
                    built_in.into_iter().find(|it| it.eq_ignore_ascii_case(name)).unwrap_or(name);
                self.set("outputStyle", name.into());
            }
            ("statusLine", _) if let Some(command) = value["command"].as_str() => {
                self.set("statusLine", self.in_own_folder(command).into());
            }
            ("editorMode", Value::String(mode)) => self.set("terminal.vim", (mode == "vim").into()),
            ("language", Value::String(language)) => {
                push(
                    &mut self.rest,
                    "context",
                    format!("Write your replies in {language}.").into(),
                );
            }
            ("alwaysThinkingEnabled", Value::Bool(true)) => {}
            ("disableAllHooks", Value::Bool(are_off)) => {
                self.set("claudeCode.hooks", (!are_off).into())
            }
            ("enabledPlugins", Value::Object(plugins)) => {
                for (id, enabled) in plugins {
                    let enabled = (*enabled != false).into();
                    // A plugin's hooks may be guards.
                    tree::insert(&mut self.guards, &["claudeCode", "plugins", id], enabled);
                }
            }
            ("disabledMcpjsonServers" | "deniedMcpServers", Value::Array(servers)) => {
                for server in servers {
                    match server.as_str().or(server["serverName"].as_str()) {
                        Some(name) => {
                            tree::insert(
                                &mut self.guards,
                                &["mcpServers", name],
                                json!({"disabled": true}),
                            );
                        }
                        None => {
                            let words = tree::items(&server["serverCommand"]).iter();
                            let words: Vec<_> = words.filter_map(Value::as_str).collect();
                            let target =
                                server["serverUrl"].as_str().map_or(words.join(" "), Into::into);
                            push(&mut self.guards, "claudeCode.deniedServers", target.into());
                        }
                    }
                }
            }
            ("agent", Value::String(_)) => tree::put(&mut self.guards, key, value.clone()),
            ("disableAutoMode", _) => self.switch_off("claudeCode.autoMode", value),
            ("disableSkillShellExecution", _) => self.switch_off("claudeCode.skillCommands", value),
            ("skillOverrides", Value::Object(skills)) => {
                for (name, state) in skills {
                    let list = match state.as_str() {
                        Some("on" | "name-only") => continue,
                        Some("user-invocable-only") => "claudeCode.userOnlySkills",
                        _ => "claudeCode.disabledSkills",
                    };
                    push(&mut self.guards, list, name.as_str().into());
                }
            }
            ("attribution", Value::Object(_)) => {
                for (key, place) in [("commit", "commit message"), ("pr", "pull request")] {
                    if let Some(line) = value[key].as_str().filter(|line| !line.trim().is_empty()) {
                        push(
                            &mut self.rest,
                            "context",
                            format!("End each {place} with: {line}").into(),
                        );
                    }
                }
            }
            ("includeCoAuthoredBy" | "attribution", Value::Bool(false)) => {}
            _ if WITHOUT_EFFECT.contains(&key) || key.starts_with(['_', '/', '$']) => {}
            _ => {
                let is_guard = GUARDS.contains(&key) || ["permissions", "hooks"].contains(&key);
                self.skip(format!("`{key}`"), is_guard && *value != false);
            }
        }
    }

    fn permission(&mut self, key: &str, value: &Value) {
        let whole = format!("permissions.{key}");
        match key {
            "deny" | "ask" => {
                let own =
                    |rule: &Value| rule.as_str().map_or(rule.clone(), |it| guard_rule(it).into());
                tree::put(
                    &mut self.guards,
                    &whole,
                    tree::one_or_many(value).iter().map(own).collect(),
                );
            }
            "disableBypassPermissionsMode" => tree::put(&mut self.guards, &whole, value.clone()),
            "disableAutoMode" => self.switch_off("claudeCode.autoMode", value),
            "allow" => self.set(&whole, value.clone()),
            "additionalDirectories" => {
                let from_root = |folder: &Value| match folder.as_str() {
                    Some(it) if !it.starts_with('~') => {
                        self.inside.join(it).to_string_lossy().into()
                    }
                    _ => folder.clone(),
                };
                self.set(&whole, tree::one_or_many(value).iter().map(from_root).collect());
            }
            "defaultMode" => match value.as_str().map(str::parse) {
                // Claude Code does not take this from a checkout either.
                Some(Ok(Mode::BypassPermissions))
                    if matches!(self.origin.layer, LayerName::Project | LayerName::Local) =>
                {
                    self.skip("a project's `bypassPermissions`".into(), false);
                }
                Some(Ok(mode)) => self.set("permissionMode", json!(mode)),
                _ => self.skip(format!("the mode {value}"), true),
            },
            _ if *value == false || key.starts_with(['_', '/', '$']) => {}
            _ => {
                let restricts =
                    ["block", "deny", "disable", "working"].iter().any(|it| key.starts_with(it));
                self.skip(format!("`{whole}`"), restricts);
            }
        }
    }

    /// Each group of hooks is read by itself, so that one that is wrong does not cost the others.
    fn hooks(&mut self, event: &str, groups: &Value) {
        let Some(point) = spec::claude_event(event) else {
            if !tree::items(groups).is_empty() {
                self.skip(format!("{event} hooks"), event.starts_with("Pre"));
            }
            return;
        };
        for group in tree::one_or_many(groups) {
            let mut problems = Vec::new();
            let read = spec::hooks_from(&json!({event: group}), self.origin, &mut problems);
            for mut hook in read.map_err(|error| problems.push(error)).unwrap_or_default() {
                if hook.kind == HookKind::Command {
                    hook.command = self.in_own_folder(&hook.command);
                }
                let table = if point.is_guard() { &mut self.guards } else { &mut self.rest };
                push(table, "hooks", json!(hook));
            }
            problems
                .into_iter()
                .for_each(|problem| self.skip(problem.to_string(), point.can_block()));
        }
    }

    /// To the commands of a subfolder's settings, that folder is the project.
    fn in_own_folder(&self, command: &str) -> String {
        let folder = self.inside.to_string_lossy();
        match shlex::try_quote(&folder) {
            Ok(quoted) if !folder.is_empty() => {
                format!("cd ./{quoted} || exit 127\nexport CLAUDE_PROJECT_DIR=$PWD\n{command}")
            }
            _ => command.into(),
        }
    }

    fn variable(&mut self, name: &str, value: &Value) {
        let used = use_of(name);
        if used != VariableUse::Provider {
            tree::insert(&mut self.rest, &["env", name], value.clone());
        }
        match used {
            VariableUse::Provider | VariableUse::Both => {
                tree::insert(&mut self.rest, &["providerEnv", name], value.clone());
            }
            VariableUse::ItsOwn => self.skip(format!("`env.{name}`"), false),
            VariableUse::Proxy if crate::env::text(name).as_deref() != value.as_str() => {
                self.skip(format!("`env.{name}` for its own requests (export it instead)"), true);
            }
            VariableUse::Proxy | VariableUse::Commands => {}
        }
    }

    /// A model in Claude Code's settings belongs to Anthropic, or to a gateway in its place.
    fn model(&self, name: &str) -> String {
        let plain = name.trim().trim_end_matches("[1m]").to_lowercase();
        let is_alias =
            ["default", "best", "fable", "opus", "opusplan", "sonnet", "haiku"].contains(&&*plain);
        let may_name_provider = self.origin.layer == LayerName::Flag && plain.contains(':');
        match is_alias || may_name_provider || plain.starts_with("claude-") && !plain.contains(':')
        {
            true => name.into(),
            false => format!("anthropic:{name}"),
        }
    }

    fn sandbox(&mut self, table: &Value) {
        let translated = sandbox::translate(table, self.anchor, self.paths);
        for rule in translated.deny {
            push(&mut self.guards, "permissions.deny", rule.into());
        }
        for (key, item) in translated.opened {
            push(&mut self.rest, key, item.into());
        }
        if table["enabled"] == true {
            tree::put(&mut self.guards, "sandbox.enabled", true.into());
        }
        translated.skipped.into_iter().for_each(|(what, is_guard)| self.skip(what, is_guard));
    }

    fn switch_off(&mut self, key: &str, is_disabled: &Value) {
        if *is_disabled != false {
            tree::put(&mut self.guards, key, false.into());
        }
    }

    fn set(&mut self, key: &str, value: Value) {
        tree::put(&mut self.rest, key, value);
    }

    fn skip(&mut self, what: String, is_guard: bool) {
        self.unsupported.push(Unsupported { origin: self.origin.clone(), what, is_guard });
    }
}

fn push(table: &mut Value, key: &str, item: Value) {
    match tree::get_mut(table, key) {
        Some(Value::Array(items)) => items.push(item),
        Some(one) if !one.is_null() => *one = json!([one, item]),
        _ => tree::put(table, key, json!([item])),
    }
}
