//! The flags with which scripts written for Claude Code set up one run.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;
use serde_json::{Value, json};

use super::lists::split_rules;
use crate::config::{self, Paths, SettingsDocument};
use crate::error::usage;
use crate::extensions::skills::tool_patterns;
use crate::files;
use crate::frontend::output;
use crate::spec::{Hook, HookKind, HookPoint, TableKind, tree};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "As in Claude Code, for this run only")]
pub struct ClaudeFlags {
    /// More settings in Claude Code's format: a file, or JSON
    #[arg(long, value_name = "FILE|JSON")]
    settings: Vec<String>,

    /// Which of Claude Code's files to read: some of user,project,local
    #[arg(long, value_name = "LIST", value_parser = sources)]
    setting_sources: Option<String>,

    /// More MCP servers: files, or JSON
    #[arg(long, value_name = "FILE|JSON")]
    mcp_config: Vec<String>,

    /// Use no MCP servers but those of --mcp-config
    #[arg(long)]
    pub strict_mcp_config: bool,

    /// The built-in tools to keep, such as Read,Grep. "" keeps none
    #[arg(long, value_name = "NAMES")]
    tools: Vec<String>,

    /// More types of sub-agent, by name: a file, or JSON
    #[arg(long, value_name = "FILE|JSON")]
    agents: Option<String>,

    /// Give the session the instructions, tools and model of this agent type
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,

    /// Load a plugin from its folder
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    plugin_dir: Vec<PathBuf>,

    /// Models that take over when the provider stays down, separated by commas
    #[arg(long, value_name = "MODELS")]
    fallback_model: Option<String>,

    /// Answer with JSON that fits this schema: a file, or JSON
    #[arg(long, value_name = "FILE|JSON")]
    json_schema: Option<String>,

    /// Load no memory files, and only the hooks, servers and plugins that flags give
    #[arg(long)]
    bare: bool,

    /// Load no skills
    #[arg(long)]
    disable_slash_commands: bool,

    // The SDKs pass these. Only turning thinking off has a meaning here; --effort does the rest.
    #[arg(long, hide = true)]
    thinking: Option<String>,
    #[arg(long, hide = true)]
    max_thinking_tokens: Option<u64>,
    #[arg(long, hide = true)]
    thinking_display: Option<String>,
    #[arg(long, hide = true)]
    managed_settings: Option<String>,
    #[arg(long, hide = true)]
    ax_screen_reader: bool,
    // These tune Claude Code or Anthropic's API, and nothing is let through without them.
    #[arg(long, hide = true)]
    betas: Vec<String>,
    #[arg(long, hide = true)]
    debug_file: Option<String>,
    #[arg(long, hide = true)]
    task_budget: Option<String>,
    #[arg(long, hide = true)]
    forward_subagent_text: bool,
    // These ask for what clyde always does.
    #[arg(long, hide = true)]
    exclude_dynamic_system_prompt_sections: bool,
    #[arg(long, hide = true)]
    no_chrome: bool,
}

impl ClaudeFlags {
    /// Returns the tables of settings that these flags make, lowest first.
    pub fn tables(&self, paths: &Paths) -> Result<Vec<Value>> {
        let mut tables = Vec::new();
        let without_effect = [
            ("--betas", !self.betas.is_empty()),
            ("--debug-file", self.debug_file.is_some()),
            ("--task-budget", self.task_budget.is_some()),
            ("--forward-subagent-text", self.forward_subagent_text),
        ];
        for (flag, _) in without_effect.into_iter().filter(|(_, is_given)| *is_given) {
            output::say(format_args!("clyde: {flag} has no effect here"));
        }
        for given in self.settings.iter().chain(&self.managed_settings) {
            let (table, unsupported) =
                config::claude_table(&document("--settings", given, paths)?, paths)?;
            unsupported
                .iter()
                .for_each(|it| output::say(format_args!("clyde: {}", it.line(paths))));
            tables.push(table);
        }
        let mut own = tree::empty();
        for given in &self.mcp_config {
            let document = document("--mcp-config", given, paths)?;
            let servers = document
                .value
                .get("mcpServers")
                .ok_or_else(|| usage(format!("{} has no `mcpServers`", document.path.display())))?;
            let table = document.normalise_part(
                json!({"mcpServers": servers}),
                TableKind::Plain,
                &mut Vec::new(),
            )?;
            for (name, server) in tree::entries(table.get("mcpServers")) {
                tree::insert(&mut own, &["mcpServers", name], server.clone());
            }
        }
        let json_of = |flag, given: &Option<String>| {
            given
                .as_ref()
                .map(|given| Ok::<_, anyhow::Error>(document(flag, given, paths)?.value))
                .transpose()
        };
        let real = |folder: &PathBuf| {
            json!(files::resolve(&paths.absolute(folder, &paths.cwd)).to_string_lossy())
        };
        let thinks_not =
            self.thinking.as_deref() == Some("disabled") || self.max_thinking_tokens == Some(0);
        let keys = [
            (
                "mcp",
                self.strict_mcp_config.then(|| {
                    tree::entries(own.get("mcpServers")).map(|(name, _)| json!(name)).collect()
                }),
            ),
            ("claudeCode.sources", self.setting_sources.as_deref().map(Value::from)),
            ("agent", self.agent.as_deref().map(Value::from)),
            ("terminal.plain", self.ax_screen_reader.then_some(true.into())),
            ("tools", self.kept_tools()),
            ("agentTypes", json_of("--agents", &self.agents)?),
            (
                "pluginDirs",
                (!self.plugin_dir.is_empty()).then(|| self.plugin_dir.iter().map(real).collect()),
            ),
            ("fallbackModels", self.fallback_model.as_deref().map(Value::from)),
            (
                "outputSchema",
                json_of("--json-schema", &self.json_schema)?.map(|it| it.to_string().into()),
            ),
            ("bare", self.bare.then_some(true.into())),
            ("skills", self.disable_slash_commands.then(|| json!([]))),
            ("effort", thinks_not.then(|| "off".into())),
        ];
        for (key, value) in keys {
            value.into_iter().for_each(|value| tree::put(&mut own, key, value));
        }
        tables.extend((own != tree::empty()).then_some(own));
        Ok(tables)
    }

    /// The flag has no say in the tools of MCP servers.
    fn kept_tools(&self) -> Option<Value> {
        let names: Vec<_> = self.tools.iter().flat_map(|list| split_rules(list)).collect();
        let patterns = names.iter().flat_map(|name| tool_patterns(name)).chain(["mcp__*".into()]);
        (!self.tools.is_empty() && !names.contains(&"default")).then(|| patterns.collect())
    }
}

fn document(flag: &str, given: &str, paths: &Paths) -> Result<SettingsDocument> {
    if given.trim_start().starts_with('{') {
        let value: Value = serde_json::from_str(given)
            .map_err(|error| usage(format!("{flag} is not valid JSON: {error}")))?;
        return SettingsDocument::parse(flag.as_ref(), value.to_string());
    }
    // It may be a pipe, as `<(…)` gives.
    let file = paths.absolute(given.as_ref(), &paths.cwd);
    let text = crate::text::read(&file)
        .map_err(|error| usage(format!("cannot read {given}, the file of {flag}: {error}")))?;
    SettingsDocument::parse(&file, text)
}

fn sources(list: &str) -> Result<String, String> {
    match split_rules(list).find(|name| !["user", "project", "local"].contains(name)) {
        Some(name) => Err(format!("`{name}` is not user, project or local")),
        None => Ok(list.into()),
    }
}

/// `--permission-prompt-tool mcp__SERVER__TOOL` is a hook that puts each ask to that tool.
pub fn permission_tool_table(name: &str) -> Result<Value> {
    let (server, tool) =
        name.strip_prefix("mcp__").and_then(|it| it.split_once("__")).ok_or_else(|| {
            usage(format!("--permission-prompt-tool takes mcp__SERVER__TOOL or stdio, not {name}"))
        })?;
    let hook = Hook {
        event: HookPoint::PermissionRequest,
        kind: HookKind::McpTool,
        command: tool.into(),
        server: Some(server.into()),
        input: Some(
            json!({"tool_name": "${tool_name}", "input": "${tool_input}", "tool_use_id": "${tool_use_id}"}),
        ),
        ..Hook::default()
    };
    // The model must not answer its own asks, or make the tool put them to someone.
    Ok(json!({"hooks": [hook], "permissions": {"deny": [name]}}))
}
