//! Plugins: folders that bundle skills, commands, agent types, hooks, MCP servers and Python tools.

mod clone;
mod finding;
pub mod import;
pub mod library;
pub mod marketplace;
pub mod python;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use finding::{
    guards_in, installed, missing, to_show, with_hooks, with_installed_hooks, with_servers,
};
use import::ListedPlugin;
use serde_json::Value;

use super::definitions::{self, DefinitionFolder, Owner};
use super::listing::{ExtensionInfo, is_name};
use super::mcp;
use super::programs::BundledPrograms;
use super::variables::PluginVariables;
use crate::config::{Paths, SettingsDocument};
use crate::files;
use crate::policy::Policy;
use crate::spec::{LayerName, Origin, tree};

const MANIFESTS: [&str; 5] = [
    ".clyde-plugin/plugin.json",
    ".claude-plugin/plugin.json",
    ".codex-plugin/plugin.json",
    ".cursor-plugin/plugin.json",
    "plugin.json",
];
const HOOKS: &str = "hooks/hooks.json";
/// Cursor and the Agent Plugins format have the second.
const SERVERS: [&str; 2] = [".mcp.json", "mcp.json"];

#[derive(Default)]
pub struct Plugin {
    pub info: ExtensionInfo,
    pub version: Option<String>,
    /// The plugin's folder, with links resolved.
    pub root: PathBuf,
    pub programs: BundledPrograms,
    variables: PluginVariables,
    /// Parts that could not be read.
    errors: Vec<String>,
    manifest: Value,
    /// The files that say what it runs.
    sources: Vec<PathBuf>,
    listed: ListedPlugin,
    /// Only the plugin's hooks that can block something are loaded.
    only_guards: bool,
}

fn manifest_in(folder: &Path) -> Option<PathBuf> {
    MANIFESTS.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

fn read_settings(file: &Path) -> Result<Value> {
    Ok(SettingsDocument::read(file)?.map(|document| document.value).unwrap_or_default())
}

impl Plugin {
    /// Reads a plugin, which is called `default_name` unless its manifest has a name.
    pub fn read(paths: &Paths, folder: &Path, default_name: &str) -> Result<Self> {
        Self::read_listed(paths, folder, default_name, ListedPlugin::default())
    }

    /// Reads a plugin whose entry in a marketplace adds to its manifest, or stands in for one.
    fn read_listed(
        paths: &Paths,
        folder: &Path,
        default_name: &str,
        listed: ListedPlugin,
    ) -> Result<Self> {
        let root = files::resolve(folder);
        ensure!(root.is_dir(), "{} is not a folder", root.display());
        let file = manifest_in(&root);
        let manifest = file.as_deref().map(read_settings).transpose()?.unwrap_or_default();
        let field = |key: &str| manifest[key].as_str().map(String::from);
        let name = field("name").unwrap_or(default_name.into());
        ensure!(
            is_name(&name),
            "{name:?} cannot be a plugin's name: use letters, digits, `-`, `_` and `.`"
        );
        let data = listed.data.clone().unwrap_or_else(|| library::data_folder(paths, &name));
        let variables = PluginVariables::of_plugin(&root, &data);
        let description = field("description").unwrap_or_default();
        let info =
            ExtensionInfo { name, description, path: Some(root.clone()), ..Default::default() };
        let (version, sources) = (field("version"), file.into_iter().collect());
        let mut plugin =
            Self { info, version, root, variables, manifest, sources, listed, ..Self::default() };
        for outcome in [plugin.read_hooks(), plugin.read_servers()] {
            plugin.errors.extend(outcome.err().map(|error| format!("{error:#}")));
        }
        Ok(plugin)
    }

    fn keep_only_guards(&mut self) {
        self.only_guards = true;
        self.programs.servers.clear();
        self.programs.hooks.retain(|hook| hook.event.is_guard());
        self.programs.hooks.iter_mut().for_each(|hook| hook.only_guards = true);
    }

    pub fn errors(&self) -> impl Iterator<Item = String> {
        let name = &self.info.name;
        self.errors
            .iter()
            .chain(&self.programs.skipped)
            .map(move |error| format!("part of the plugin {name} cannot load: {error}"))
    }

    pub fn server_entries(&self) -> Vec<mcp::ServerEntry> {
        let mut entries = self.programs.server_entries(&format!("plugin {}", self.info.name));
        let plugin = (!self.is_native()).then_some(&self.info.name);
        entries.iter_mut().for_each(|entry| entry.plugin = plugin.cloned());
        entries
    }

    /// The usual place, and those that the manifest adds under `key`, if they are in the plugin.
    fn paths(&self, key: &str, usual: &str) -> Vec<PathBuf> {
        let given = [&self.manifest, &self.listed.entry].map(|it| tree::one_or_many(&it[key]));
        let mut paths = Vec::new();
        for written in
            [usual].into_iter().chain(given.into_iter().flatten().filter_map(Value::as_str))
        {
            let path = self.root.join(written);
            let real = path.exists().then(|| files::resolve(&path));
            paths.extend(real.filter(|real| real.starts_with(&self.root) && !paths.contains(real)));
        }
        paths
    }

    /// What the files under `key` hold, and the manifest itself.
    fn tables(&mut self, key: &str, usual: &str) -> Result<Vec<(PathBuf, Value)>> {
        let mut tables = Vec::new();
        for (manifest, file) in
            [(&self.manifest, self.sources.first()), (&self.listed.entry, Some(&self.listed.file))]
        {
            let inline = tree::one_or_many(&manifest[key]).iter().filter(|it| it.is_object());
            tables.extend(inline.filter_map(|table| Some((file?.clone(), table.clone()))));
        }
        for file in self.paths(key, usual) {
            tables.push((file.clone(), read_settings(&file)?));
            self.sources.push(file);
        }
        Ok(tables)
    }

    fn read_hooks(&mut self) -> Result<()> {
        for (file, table) in self.tables("hooks", HOOKS)? {
            let detail = Some(format!("plugin {}", self.info.name));
            let origin = Origin { layer: LayerName::User, file: Some(file.clone()), detail };
            let added = self.programs.add_hooks(&table, &origin, &self.root, &self.variables);
            added.with_context(|| file.display().to_string())?;
        }
        Ok(())
    }

    fn read_servers(&mut self) -> Result<()> {
        let usual = SERVERS.into_iter().find(|name| self.root.join(name).exists());
        for (file, table) in self.tables("mcpServers", usual.unwrap_or(SERVERS[0]))? {
            let added = self.programs.add_servers(table, &self.root, &self.variables);
            added.with_context(|| file.display().to_string())?;
        }
        Ok(())
    }

    /// `kind` is `skills`, `commands` or `agents`.
    pub fn folders(&self, kind: &str) -> Vec<DefinitionFolder> {
        let is_native = self.is_native();
        let owner = Owner::Plugin { name: self.info.name.clone(), root: self.root.clone() };
        let folder = |path| {
            let (owner, variables) = (owner.clone(), self.variables.clone());
            DefinitionFolder { path, owner, has_bundles: kind == "skills", is_native, variables }
        };
        self.paths(kind, kind).into_iter().filter(|_| !self.only_guards).map(folder).collect()
    }

    fn is_native(&self) -> bool {
        self.sources.first().is_some_and(|file| file.ends_with(MANIFESTS[0]))
    }

    /// A plugin for another agent may keep any scripts in that folder.
    pub fn tools(&self) -> Vec<PathBuf> {
        let mut tools = python::files_in(&self.root.join("tools"));
        let has_spec =
            |file: &Path| crate::text::read(file).is_ok_and(|it| it.contains("tool_spec"));
        tools.retain(|file| {
            !self.only_guards
                && files::resolve(file).starts_with(&self.root)
                && (self.is_native() || has_spec(file))
        });
        tools
    }

    /// What clyde can load from it, by kind. Kinds that it has none of are left out.
    pub fn contents(&self, paths: &Paths, policy: &Policy) -> Vec<(&'static str, Vec<String>)> {
        let mut programs = self.programs.clone();
        let mut contents = Vec::new();
        for kind in ["skills", "commands", "agents"] {
            let all = definitions::find(self.folders(kind).into_iter(), paths, policy);
            for found in &all {
                let header = found.read().unwrap_or_default();
                let own = BundledPrograms::of_header(found, &header).unwrap_or_default();
                programs.hooks.extend(own.hooks);
                let servers = own.servers.into_iter();
                programs
                    .servers
                    .extend(servers.map(|(name, it)| (format!("{name} of {}", found.name), it)));
            }
            contents.push((kind, all.into_iter().map(|found| found.name).collect::<Vec<_>>()));
        }
        // Before it is installed, its root is a temporary folder.
        let shown =
            |line: String| line.replace(&*self.root.to_string_lossy(), "${CLYDE_PLUGIN_ROOT}");
        let BundledPrograms { hooks, servers, .. } = programs;
        let hooks =
            hooks.iter().map(|hook| shown(format!("{:?} runs {}", hook.event, hook.command)));
        let servers =
            servers.iter().map(|(name, server)| shown(format!("{name} ({})", mcp::target(server))));
        let tools = self.tools();
        let tools =
            tools.iter().filter_map(|file| Some(file.file_name()?.to_string_lossy().into_owned()));
        contents.extend([
            ("hooks", hooks.collect()),
            ("servers", servers.collect()),
            ("tools", tools.collect()),
        ]);
        contents.retain(|(_, names)| !names.is_empty());
        contents
    }
}
