//! The plugins that other agents have installed.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use super::{manifest_in, read_settings};
use crate::config::Paths;

/// A cache is laid out as `MARKET/NAME/VERSION`.
const MAX_DEPTH: usize = 3;

pub struct ForeignPlugin {
    pub agent: &'static str,
    pub name: String,
    pub folder: PathBuf,
    /// In its own agent.
    pub is_enabled: bool,
}

/// A file that cannot be read is given to `warn`, and hides no other agent's plugins.
pub fn find(paths: &Paths, mut warn: impl FnMut(anyhow::Error)) -> Vec<ForeignPlugin> {
    let mut read =
        |file: &str| read_settings(&paths.home.join(file)).map_err(&mut warn).unwrap_or_default();
    let (record, claude) =
        (read(".claude/plugins/installed_plugins.json"), read(".claude/settings.json"));
    let codex = read(".codex/config.toml");

    let mut found = Vec::new();
    for (id, installs) in record["plugins"].as_object().into_iter().flatten() {
        let install = installs.as_array().and_then(|all| all.last()).unwrap_or(installs);
        found.extend(install["installPath"].as_str().map(|folder| ForeignPlugin {
            agent: "Claude Code",
            name: id.split('@').next().unwrap_or(id).into(),
            folder: paths.absolute(folder.as_ref(), &paths.home),
            is_enabled: claude["enabledPlugins"][id] != false,
        }));
    }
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

fn plugins_below(folder: &Path, depth: usize) -> Vec<PathBuf> {
    if manifest_in(folder).is_some() {
        return vec![folder.into()];
    }
    let entries =
        fs::read_dir(folder).into_iter().flatten().flatten().filter(|_| depth < MAX_DEPTH);
    entries.flat_map(|entry| plugins_below(&entry.path(), depth + 1)).collect()
}
