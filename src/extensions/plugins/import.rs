//! The plugins that other agents have installed.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::marketplace::ClaudeListing;
use super::{manifest_in, read_settings};
use crate::config::Paths;
use crate::spec::{CLAUDE_CODE, tree};

/// A cache is laid out as `MARKET/NAME/VERSION`.
const MAX_DEPTH: usize = 3;

pub struct ForeignPlugin {
    pub agent: &'static str,
    pub name: String,
    pub folder: PathBuf,
    /// Whether the agent that installed it has it enabled.
    pub is_enabled: bool,
}

/// A file that cannot be read is given to `warn`, and hides no other agent's plugins.
pub fn find(paths: &Paths, mut warn: impl FnMut(anyhow::Error)) -> Vec<ForeignPlugin> {
    let mut read = |file: PathBuf| read_settings(&file).map_err(&mut warn).unwrap_or_default();
    let (record, claude) =
        (read(claude_record(paths)), read(paths.claude_home().join("settings.json")));
    let codex = read(paths.home.join(".codex/config.toml"));

    let of_claude =
        |(id, _): (&String, _)| recorded(paths, &record, id, claude["enabledPlugins"][id] != false);
    let mut found: Vec<_> = tree::entries(record.get("plugins")).filter_map(of_claude).collect();
    for (agent, cache) in [
        ("Codex", ".codex/plugins/cache"),
        ("Cursor", ".cursor/plugins/cache"),
        ("Cursor", ".cursor/plugins/local"),
    ] {
        let cache = paths.home.join(cache);
        let mut folders = plugins_below(&cache, 0);
        // Of a plugin's versions, the one that came last.
        folders.sort_by_key(|it| Reverse(fs::metadata(it).and_then(|it| it.modified()).ok()));
        for folder in folders {
            let inside = folder.strip_prefix(&cache).unwrap_or(&folder);
            let parts: Vec<_> = inside.iter().map(|it| it.to_string_lossy()).collect();
            let (Some(market), Some(name)) = (parts.first(), parts.get(1).or(parts.first())) else {
                continue;
            };
            let is_enabled = agent != "Codex"
                || codex["plugins"][format!("{name}@{market}")]["enabled"] != false;
            let name = name.to_string();
            if !found.iter().any(|it: &ForeignPlugin| it.agent == agent && it.name == name) {
                found.push(ForeignPlugin { agent, name, folder, is_enabled });
            }
        }
    }
    found
}

/// What Claude Code's marketplace says of a plugin, and where that agent keeps its data.
#[derive(Default)]
pub(super) struct ListedPlugin {
    pub file: PathBuf,
    pub entry: Value,
    pub data: Option<PathBuf>,
}

/// The plugins in `enabled` that Claude Code has installed, each in the folder that it runs them
/// from.
pub(super) fn in_claude_code(
    paths: &Paths,
    enabled: &BTreeMap<String, bool>,
) -> Vec<(ForeignPlugin, ListedPlugin)> {
    let read = |file: PathBuf| LazyCell::new(move || read_settings(&file).unwrap_or_default());
    let folder = paths.claude_home().join("plugins");
    let (record, known) =
        (read(claude_record(paths)), read(folder.join("known_marketplaces.json")));
    let mut listings = HashMap::new();
    let mut found = Vec::new();
    for (id, is_on) in enabled {
        let Some(mut plugin) = recorded(paths, &record, id, *is_on) else { continue };
        let mut listed = ListedPlugin::default();
        if let Some((name, market)) = id.split_once('@').filter(|_| *is_on) {
            let listing =
                listings.entry(market).or_insert_with(|| ClaudeListing::of(&known[market]));
            (listed.file, listed.entry) = (listing.file.clone(), listing.entry(name));
            plugin.folder = listing.folder_in_place(&listed.entry).unwrap_or(plugin.folder);
            let plain = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
            listed.data = Some(folder.join("data").join(plain)).filter(|it| it.is_dir());
        }
        found.push((plugin, listed));
    }
    found
}

fn claude_record(paths: &Paths) -> PathBuf {
    paths.claude_home().join("plugins/installed_plugins.json")
}

/// A project may have a version of its own.
fn recorded(paths: &Paths, record: &Value, id: &str, is_enabled: bool) -> Option<ForeignPlugin> {
    let installs = tree::one_or_many(&record["plugins"][id]).iter();
    let is_for_project = |it: &Value| {
        it["projectPath"].as_str().is_some_and(|at| {
            [&*paths.project.main, paths.first_checkout()].contains(&Path::new(at))
        })
    };
    let install = installs.max_by_key(|it| (is_for_project(it), it["scope"] == "user"))?;
    Some(ForeignPlugin {
        agent: CLAUDE_CODE,
        name: id.split('@').next().unwrap_or(id).into(),
        folder: paths.absolute(install["installPath"].as_str()?.as_ref(), &paths.home),
        is_enabled,
    })
}

fn plugins_below(folder: &Path, depth: usize) -> Vec<PathBuf> {
    if manifest_in(folder).is_some() {
        return vec![folder.into()];
    }
    let entries =
        fs::read_dir(folder).into_iter().flatten().flatten().filter(|_| depth < MAX_DEPTH);
    entries.flat_map(|entry| plugins_below(&entry.path(), depth + 1)).collect()
}
