//! Finding the plugins that a session has, and adding their hooks and servers to its spec.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use super::import::{self, ListedPlugin};
use super::{Plugin, library, manifest_in, read_settings};
use crate::config::{Paths, Unsupported};
use crate::extensions::DiscoveryOptions;
use crate::extensions::listing::{self, LoadState, LoadStatus};
use crate::extensions::scanner::ScanCache;
use crate::files;
use crate::spec::{CLAUDE_CODE, HookPoint, LayerName, Origin, SessionSpec, Settings};

/// A plugin that has yet to be read.
struct PluginLocation {
    name: String,
    root: PathBuf,
    origin: &'static str,
    is_enabled: bool,
    listed: ListedPlugin,
}

/// Lists the plugins. If several share a name, one from `pluginDirs` is preferred, then clyde's
/// copy, then Claude Code's.
fn locate(paths: &Paths, settings: &Settings) -> Vec<PluginLocation> {
    let given = |root: &PathBuf| {
        let manifest =
            manifest_in(root).and_then(|file| read_settings(&file).ok()).unwrap_or_default();
        let name = manifest["name"].as_str().or(root.file_name().and_then(|it| it.to_str()));
        PluginLocation {
            name: name.unwrap_or_default().into(),
            root: root.clone(),
            origin: "folder",
            is_enabled: true,
            listed: ListedPlugin::default(),
        }
    };
    let mut found: Vec<_> = settings.plugin_dirs.iter().map(given).collect();
    if !settings.bare {
        let own = |(name, root, is_enabled)| PluginLocation {
            name,
            root,
            origin: "user",
            is_enabled,
            listed: <_>::default(),
        };
        found.extend(library::contents(paths).into_iter().map(own));
        let of_claude = |(it, listed): (import::ForeignPlugin, _)| PluginLocation {
            name: it.name,
            root: it.folder,
            origin: CLAUDE_CODE,
            is_enabled: it.is_enabled,
            listed,
        };
        found.extend(
            import::in_claude_code(paths, &settings.claude_code.plugins).into_iter().map(of_claude),
        );
    }
    let mut names = HashSet::new();
    // A copy that is switched off gives way to one that is on.
    found.sort_by_key(|it| !it.is_enabled);
    found.retain(|it| names.insert(it.name.clone()));
    found.sort_by(|a, b| a.name.cmp(&b.name));
    found
}

/// The plugins that Claude Code's settings enable, but that neither agent has installed.
pub fn missing(paths: &Paths, spec: &SessionSpec) -> Vec<Unsupported> {
    let wanted = spec
        .settings
        .claude_code
        .plugins
        .iter()
        .filter(|(_, on)| **on && !spec.settings.bare && spec.settings.claude_code.enabled);
    let have = LazyCell::new(|| locate(paths, &spec.settings));
    let lacking =
        wanted.filter(|(id, _)| have.iter().all(|it| Some(&*it.name) != id.split('@').next()));
    let entry = |(id, _): (&String, _)| Unsupported {
        origin: spec.origin(&format!("claudeCode.plugins.{id}")),
        what: format!("the plugin {id} (`clyde plugin install` gets it)"),
        is_guard: false,
    };
    lacking.map(entry).collect()
}

/// The events that one of Claude Code's plugins would guard.
pub fn guards_in(paths: &Paths, id: &str) -> Vec<HookPoint> {
    let found = import::in_claude_code(paths, &[(id.to_owned(), true)].into()).pop();
    let read = found
        .and_then(|(it, listed)| Plugin::read_listed(paths, &it.folder, &it.name, listed).ok());
    let hooks = read.map(|plugin| plugin.programs.hooks).unwrap_or_default();
    hooks.into_iter().map(|hook| hook.event).filter(|event| event.is_guard()).collect()
}

/// The plugins that a session with these settings has, whether they load or not.
pub fn installed(paths: &Paths, settings: &Settings, discovery: DiscoveryOptions) -> Vec<Plugin> {
    let mut cache = ScanCache::open(paths, "plugins", discovery);
    let load = |PluginLocation { name, root, origin, is_enabled, listed }| {
        let mut plugin = Plugin::read_listed(paths, &root, &name, listed).unwrap_or_else(|error| {
            let mut broken = Plugin { root, ..Plugin::default() };
            broken.info.status = LoadStatus::because(LoadState::Broken, format!("{error:#}"));
            broken
        });
        plugin.info.name = name;
        plugin.info.origin = origin.into();
        if origin == CLAUDE_CODE && !settings.claude_code.hooks {
            plugin.programs.hooks.clear();
        }
        if origin == CLAUDE_CODE && !settings.claude_code.enabled {
            plugin.keep_only_guards();
        }
        if !is_enabled || (plugin.only_guards && plugin.programs.hooks.is_empty()) {
            plugin.info.status = LoadStatus { state: LoadState::Disabled, ..Default::default() };
        } else if plugin.info.status.loads() {
            let watched =
                [vec![plugin.root.clone()], plugin.sources.clone(), plugin.tools()].concat();
            let watched: Vec<_> = watched.iter().flat_map(fs::metadata).collect();
            plugin.info.status = cache.check(&plugin.root, &watched, || ()).0;
            if !discovery.incognito {
                // A failure is ignored, since a plugin that needs the folder reports that itself.
                let _ = files::create_private_dir(&library::data_folder(paths, &plugin.info.name));
            }
        }
        plugin
    };
    let mut plugins: Vec<_> = locate(paths, settings).into_iter().map(load).collect();
    cache.close();
    let all = plugins.iter_mut().map(|it| &mut it.info);
    let enabled = all.filter(|it| it.status.state != LoadState::Disabled);
    listing::apply_selection(enabled, "plugins", &settings.plugins);
    plugins
}

/// `spec` with the hooks of those `plugins` that load, after its own.
pub fn with_hooks(spec: &Arc<SessionSpec>, plugins: &[Plugin]) -> Arc<SessionSpec> {
    let mut whole = Arc::clone(spec);
    let loaded = plugins.iter().filter(|plugin| plugin.info.status.loads());
    for hook in loaded.flat_map(|plugin| &plugin.programs.hooks) {
        let spec = Arc::make_mut(&mut whole);
        spec.origins.entry("hooks".into()).or_insert_with(|| hook.origin.clone());
        spec.item_origins.entry("hooks".into()).or_default().push(hook.origin.clone());
        spec.hooks.push(hook.clone());
    }
    whole
}

/// `spec` with the installed plugins' hooks, for display only, so nothing is written.
pub fn with_installed_hooks(spec: &SessionSpec, paths: &Paths) -> Arc<SessionSpec> {
    with_hooks(&Arc::new(spec.clone()), &to_show(spec, paths))
}

/// `spec` as it is shown: with the servers of the plugins that load, where their names are free.
pub fn with_servers(spec: &SessionSpec, plugins: &[Plugin]) -> SessionSpec {
    let mut whole = spec.clone();
    for plugin in plugins.iter().filter(|it| it.info.status.loads()) {
        let detail = format!("plugin {}", plugin.info.name);
        let origin = Origin::of(LayerName::User).with_detail(detail);
        for (name, mut server) in plugin.programs.servers.clone() {
            server.env.retain(|name, _| plugin.variables.pairs().all(|(own, _)| own != *name));
            whole.add_server(name, server, &origin);
        }
    }
    whole
}

/// The installed plugins, found without writing anything.
pub fn to_show(spec: &SessionSpec, paths: &Paths) -> Vec<Plugin> {
    let discovery = DiscoveryOptions { incognito: true, ..DiscoveryOptions::default() };
    installed(paths, &spec.settings, discovery)
}
