//! The hooks and MCP servers that a plugin, a skill or an agent type brings.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::definitions::{DefinitionFile, Owner};
use super::variables::PluginVariables;
use super::{hooks, mcp};
use crate::config::TrustItem;
use crate::front_matter::FrontMatter;
use crate::spec::{Hook, HookPoint, LayerName, McpServer, Origin, tree};

#[derive(Clone, Debug, Default)]
pub struct BundledPrograms {
    pub hooks: Vec<Hook>,
    pub servers: BTreeMap<String, McpServer>,
    /// What was asked for and cannot be used.
    pub skipped: Vec<String>,
    /// What a checkout needs a yes for before any of it runs.
    pub trust_items: Vec<TrustItem>,
}

/// When a sub-agent stops, its own Stop hooks are the ones that are meant.
pub fn in_sub_agent(mut hook: Hook) -> Hook {
    if hook.event == HookPoint::Stop {
        (hook.event, hook.matcher) = (HookPoint::SubagentStop, String::new());
    }
    hook
}

impl BundledPrograms {
    pub fn of_header(found: &DefinitionFile, header: &FrontMatter) -> Result<Self> {
        Self::new(found, header.value("hooks"), header.value("mcpServers"))
    }

    /// Reads the `hooks` and `mcpServers` of a file's header, which are null where it has none.
    pub fn new(found: &DefinitionFile, hooks: &Value, servers: &Value) -> Result<Self> {
        let mut programs = Self::default();
        let folder = found.file.parent().unwrap_or(&found.file);
        let variables =
            || found.folder.variables.clone().with("SKILL_DIR", &folder.to_string_lossy());
        if !hooks.is_null() {
            let is_projects = matches!(found.folder.owner, Owner::Project);
            let layer = if is_projects { LayerName::Project } else { LayerName::User };
            let origin = Origin { layer, file: Some(found.file.clone()), detail: None };
            programs.add_hooks(hooks, &origin, folder, &variables())?;
        }
        if !programs.hooks.is_empty() {
            programs.trust_items.extend(found.trust_item("hook", "hooks", hooks));
        }
        // A bare name is that of one of the session's servers, which a sub-agent has anyway.
        let tables = tree::one_or_many(servers).iter().filter_map(Value::as_object);
        let own: Map<_, _> = tables.flat_map(Map::clone).collect();
        if !own.is_empty() {
            let own = Value::Object(own);
            programs.trust_items.extend(found.trust_item("MCP server", "mcpServers", &own));
            programs.add_servers(own, folder, &variables())?;
        }
        Ok(programs)
    }

    /// `folder` is where their owner keeps its files.
    pub fn add_hooks(
        &mut self,
        table: &Value,
        origin: &Origin,
        folder: &Path,
        variables: &PluginVariables,
    ) -> Result<()> {
        let (hooks, skipped) = hooks::from_table(table, origin)?;
        self.skipped.extend(skipped);
        for mut hook in hooks {
            // The shell fills them in, so no character of a path is taken for syntax.
            hook.env.extend(variables.pairs());
            hook.is_bundled = true;
            // A hook runs in the project, whose own script of that name must not stand in.
            let program = hook.command.split_whitespace().next().unwrap_or_default();
            if program.starts_with("./") && folder.join(program).is_file() {
                let folder = folder.to_string_lossy();
                hook.command =
                    format!("{}{}", shlex::try_quote(&folder)?, &hook.command.trim_start()[1..]);
            }
            self.hooks.push(hook);
        }
        Ok(())
    }

    pub fn add_servers(
        &mut self,
        mut table: Value,
        folder: &Path,
        variables: &PluginVariables,
    ) -> Result<()> {
        variables.fill_strings(&mut table);
        // The Agent Plugins format starts a server in the plugin, and the others in the project.
        let is_portable =
            table["$schema"].as_str().is_some_and(|it| it.contains("agent-plugins.org"));
        let table = table.get_mut("mcpServers").map(Value::take).unwrap_or(table);
        let servers: BTreeMap<String, McpServer> =
            serde_json::from_value(table).context("mcpServers")?;
        for (name, mut server) in servers {
            server.cwd = server.cwd.or(is_portable.then(|| ".".into())).map(|cwd| folder.join(cwd));
            if let Some(command) = &mut server.command {
                if command.starts_with("./") && folder.join(&command).is_file() {
                    *command = folder.join(&command[2..]).to_string_lossy().into();
                }
                server.env.extend(variables.pairs());
            }
            self.servers.insert(name, server);
        }
        Ok(())
    }

    pub fn server_entries(&self, origin: &str) -> Vec<mcp::ServerEntry> {
        let entry = |(name, settings): (&String, &McpServer)| mcp::ServerEntry {
            name: name.clone(),
            settings: settings.clone(),
            origin: origin.into(),
            plugin: None,
        };
        self.servers.iter().map(entry).collect()
    }
}
