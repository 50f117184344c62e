//! Marketplaces: folders and repositories that list plugins, in Claude Code's format.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::library::{self, StagedPlugin};
use super::{MANIFESTS, Plugin, clone, manifest_in, read_settings};
use crate::config::Paths;
use crate::error::usage;
use crate::extensions::listing::is_name;
use crate::files::{self, Readers};
use crate::spec::tree;
use crate::text;

pub const LISTING: &str = ".claude-plugin/marketplace.json";
/// What an entry of the listing may say in a manifest's place.
const MANIFEST_KEYS: [&str; 8] =
    ["name", "version", "description", "skills", "commands", "agents", "hooks", "mcpServers"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Marketplace {
    /// The folder, repository or URL, in the form that `add` takes.
    pub source: String,
    pub folder: PathBuf,
}

/// A marketplace that Claude Code has. It may list hundreds of plugins, which stay unparsed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ClaudeListing {
    plugins: Vec<Box<RawValue>>,
    metadata: Value,
    #[serde(skip)]
    pub file: PathBuf,
    /// Its folder, if it is the user's own and not a clone.
    #[serde(skip)]
    in_place: Option<PathBuf>,
}

impl ClaudeListing {
    /// `known` is its entry in `known_marketplaces.json`.
    pub fn of(known: &Value) -> Self {
        let Some(folder) = known["installLocation"].as_str().map(Path::new) else {
            return Self::default();
        };
        let file = folder.join(LISTING);
        let read = serde_json::from_str(&text::read(&file).unwrap_or_default()).unwrap_or_default();
        let in_place = (known["source"]["source"] == "directory").then(|| folder.into());
        Self { file, in_place, ..read }
    }

    pub fn entry(&self, name: &str) -> Value {
        let quoted = format!("\"{name}\"");
        let likely = self.plugins.iter().map(|it| it.get()).filter(|it| it.contains(&quoted));
        likely
            .flat_map(serde_json::from_str::<Value>)
            .find(|it| it["name"] == name)
            .unwrap_or_default()
    }

    pub fn folder_in_place(&self, entry: &Value) -> Option<PathBuf> {
        folder_in(self.in_place.as_ref()?, &self.metadata, entry["source"].as_str()?)
    }
}

/// The folder that an entry's `source` names, if it is in the marketplace.
fn folder_in(top: &Path, metadata: &Value, relative: &str) -> Option<PathBuf> {
    let base = metadata["pluginRoot"].as_str().filter(|_| !relative.starts_with('.'));
    let root = files::resolve(&top.join(base.unwrap_or_default()).join(relative));
    (root.starts_with(files::resolve(top)) && root.is_dir()).then_some(root)
}

fn record(paths: &Paths) -> PathBuf {
    library::folder(paths).join(".marketplaces.json")
}

fn clone_folder(paths: &Paths, name: &str) -> PathBuf {
    library::folder(paths).join(".marketplaces").join(name)
}

fn damaged(paths: &Paths) -> impl Fn(serde_json::Error) -> anyhow::Error {
    let file = record(paths);
    move |error| anyhow!("{} is damaged ({error}); move it away", file.display())
}

/// The marketplaces that were added to clyde.
pub fn added(paths: &Paths) -> Result<BTreeMap<String, Marketplace>> {
    files::read_json(&record(paths), damaged(paths))
}

/// clyde's marketplaces and those that Claude Code has fetched, which are used where they are.
pub fn all(paths: &Paths) -> Result<BTreeMap<String, Marketplace>> {
    let known = read_settings(&paths.claude_home().join("plugins/known_marketplaces.json"))
        .unwrap_or_default();
    let of_claude = |(name, entry): (&String, &Value)| {
        let folder = entry["installLocation"].as_str()?.into();
        Some((name.clone(), Marketplace { source: "Claude Code".into(), folder }))
    };
    Ok(tree::entries(Some(&known)).filter_map(of_claude).chain(added(paths)?).collect())
}

/// `source` is a folder, GitHub's `OWNER/REPOSITORY` or a git URL. The last two may end in
/// `#REVISION`. Returns the marketplace's name.
pub fn add(paths: &Paths, source: &str) -> Result<String> {
    let local = files::resolve(&paths.absolute(source.as_ref(), &paths.cwd));
    let scratch = library::scratch(paths)?;
    let is_local = local.join(LISTING).is_file();
    let fetched = if is_local { local.clone() } else { scratch.path().join("new") };
    if !is_local {
        let (address, revision) =
            source.split_once('#').map_or((source, None), |(url, at)| (url, Some(at)));
        let url = match address.split_once('/') {
            _ if clone::is_url(address) => address.into(),
            Some((owner, name)) if is_name(owner) && is_name(name) && !local.exists() => {
                on_github(address)
            }
            _ => {
                return Err(usage(format!(
                    "{source} is not a folder with {LISTING}, OWNER/REPOSITORY or a git URL"
                )));
            }
        };
        clone::clone(&url, revision, &fetched, &paths.cwd)?;
    }
    let listing = listing_in(&fetched).with_context(|| format!("{source} is not a marketplace"))?;
    let name = listing["name"].as_str().filter(|name| is_name(name));
    let name = name.with_context(|| format!("the {LISTING} of {source} has no usable `name`"))?;
    let source = if is_local { local.to_string_lossy().into() } else { source.to_owned() };
    if let Some(other) = added(paths)?.get(name).filter(|other| other.source != source) {
        bail!("the marketplace {name} is that of {}; remove it first", other.source);
    }
    let folder = if is_local { local } else { clone_folder(paths, name) };
    if !is_local {
        files::create_private_dir(folder.parent().unwrap_or(&folder))?;
        let _ = fs::rename(&folder, scratch.path().join("old"));
        fs::rename(&fetched, &folder)
            .with_context(|| format!("cannot write {}", folder.display()))?;
    }
    files::update_json(&record(paths), damaged(paths), |all: &mut BTreeMap<_, _>| {
        all.insert(name.to_owned(), Marketplace { source, folder });
    })?;
    Ok(name.into())
}

/// The plugins that came from it stay.
pub fn remove(paths: &Paths, name: &str) -> Result<()> {
    if !added(paths)?.contains_key(name) {
        return Err(usage(format!(
            "no marketplace named {name} was added; `clyde plugin marketplace list` shows them"
        )));
    }
    files::update_json(
        &record(paths),
        damaged(paths),
        |all: &mut BTreeMap<String, Marketplace>| {
            all.remove(name);
        },
    )?;
    let copy = clone_folder(paths, name);
    if copy.exists() {
        fs::remove_dir_all(&copy).with_context(|| format!("cannot remove {}", copy.display()))?;
    }
    Ok(())
}

impl Marketplace {
    pub fn plugin_names(&self) -> Result<Vec<String>> {
        let listing = listing_in(&self.folder)?;
        Ok(tree::items(&listing["plugins"])
            .iter()
            .filter_map(|it| it["name"].as_str())
            .map(Into::into)
            .collect())
    }
}

/// `None` if this is not of the form `NAME@MARKETPLACE`.
pub fn stage(paths: &Paths, id: &str) -> Option<Result<StagedPlugin>> {
    let (name, market) =
        id.split_once('@').filter(|(name, market)| is_name(name) && is_name(market))?;
    (!paths.cwd.join(id).exists()).then(|| stage_from(paths, name, market))
}

fn stage_from(paths: &Paths, name: &str, market: &str) -> Result<StagedPlugin> {
    let found = all(paths)?.remove(market).ok_or_else(|| {
        let source = declared_source(paths, market).unwrap_or("SOURCE".into());
        usage(format!(
            "there is no marketplace {market}; add it with `clyde plugin marketplace add {source}`"
        ))
    })?;
    let listing = listing_in(&found.folder)?;
    let Some(entry) = tree::items(&listing["plugins"]).iter().find(|it| it["name"] == name) else {
        let names = found.plugin_names()?;
        let hint = text::nearest(name, names.iter().map(String::as_str))
            .map(|it| format!("; did you mean {it}?"));
        return Err(usage(format!("{market} has no plugin {name}{}", hint.unwrap_or_default())));
    };
    let source = &entry["source"];
    let field = |key: &str| source[key].as_str();
    let mut staged = match (source.as_str(), field("source"), field("repo").or(field("url"))) {
        (Some(relative), ..) => {
            let root = folder_in(&found.folder, &listing["metadata"], relative);
            let root = root.with_context(|| format!("{market} has no folder {relative}"))?;
            StagedPlugin::copy(paths, &root, name)?
        }
        (_, Some("github" | "url" | "git" | "git-subdir"), Some(address)) => {
            let url = if clone::is_url(address) { address.into() } else { on_github(address) };
            let (revision, inside) =
                (field("sha").or(field("ref")), field("path").unwrap_or_default());
            StagedPlugin::clone_of(paths, &url, revision, inside, name)?
        }
        (_, kind, _) => bail!(
            "{name} comes from `{}`; clyde gets plugins from folders and git",
            kind.unwrap_or("?")
        ),
    };
    write_manifest(&staged.plugin.root, entry)?;
    staged.plugin = Plugin::read(paths, &staged.plugin.root, name)?;
    Ok(staged)
}

/// The entry gives the plugin its name, and whatever its own manifest leaves unsaid.
fn write_manifest(root: &Path, entry: &Value) -> Result<()> {
    let file = manifest_in(root).unwrap_or_else(|| root.join(MANIFESTS[1]));
    let mut manifest = read_settings(&file)?;
    for key in MANIFEST_KEYS {
        if let Some(value) = entry.get(key).filter(|_| key == "name" || manifest.get(key).is_none())
        {
            tree::insert(&mut manifest, &[key], value.clone());
        }
    }
    files::replace(&file, format!("{manifest:#}\n").as_bytes(), Readers::Unchanged)
}

/// Where Claude Code's settings say that a marketplace is, quoted for a shell.
fn declared_source(paths: &Paths, market: &str) -> Option<String> {
    paths.claude_settings().into_iter().find_map(|(_, file)| {
        let settings = read_settings(&file).ok()?;
        let source = &settings["extraKnownMarketplaces"][market]["source"];
        let address = ["repo", "url", "path"].iter().find_map(|key| source[key].as_str())?;
        Some(shlex::try_quote(address).ok()?.into())
    })
}

fn listing_in(folder: &Path) -> Result<Value> {
    let listing = read_settings(&folder.join(LISTING))?;
    ensure!(listing["plugins"].is_array(), "it has no {LISTING} with a list of `plugins`");
    Ok(listing)
}

fn on_github(repository: &str) -> String {
    format!("https://github.com/{repository}.git")
}
