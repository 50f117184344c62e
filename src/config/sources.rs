//! Where settings come from, and reading them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::claude::{self, ClaudeFile, Unsupported};
use super::document::{SettingsDocument, is_toml};
use super::{Paths, SettingsScope};
use crate::error::usage;
use crate::spec::{CLAUDE_CODE, Layer, LayerName, Origin, TEXT_FILES, TableKind, tree};
use crate::workspace::Project;

/// The most profiles and declared sessions, since every launch reads and checks them all.
const MAX_NAMED: usize = 5_000;

/// This variable is set in the pods of `up --on kubernetes`.
pub const POD_VARIABLE: &str = "CLYDE_POD";

/// The project's records of the rules that clyde worded, and of those that the user did.
pub(super) const SAVED_RULES: &str = "rules.json";
pub(super) const ADDED_RULES: &str = "added-rules.json";

/// What a table of settings applies to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum SourceTarget {
    Everything,
    Profile(String),
    Session(String),
}

/// Where in a list the things of each target are.
#[derive(Clone, Debug, Default)]
pub(super) struct TargetIndex(FxHashMap<SourceTarget, Vec<usize>>);

impl TargetIndex {
    pub fn of<'a>(targets: impl Iterator<Item = &'a SourceTarget>) -> Self {
        let mut index = Self::default();
        for (place, target) in targets.enumerate() {
            index.0.entry(target.clone()).or_default().push(place);
        }
        index
    }

    pub fn places(&self, target: &SourceTarget) -> &[usize] {
        self.0.get(target).map_or(&[], Vec::as_slice)
    }
}

/// One normalised table of settings. Its origin is that of the file that holds it.
#[derive(Clone, Debug)]
pub(super) struct SettingsSource {
    pub target: SourceTarget,
    pub layer: Layer,
    /// The table holds the guards of one of Claude Code's files, which no setting turns off.
    pub is_guard: bool,
}

impl SettingsSource {
    pub fn is_from_checkout(&self) -> bool {
        is_checkouts(&self.layer.origin)
    }
}

pub fn is_checkouts(Origin { layer, file, .. }: &Origin) -> bool {
    // Claude Code keeps the servers of one project in a file of the user's.
    matches!(layer, LayerName::Project | LayerName::Local)
        && !file.as_ref().is_some_and(|file| file.ends_with(claude::STATE_FILE))
}

impl Paths {
    /// The files of one layer, lowest first.
    pub fn settings_files(&self, scope: SettingsScope) -> Vec<PathBuf> {
        let usual: &[_] = &["config.json", "settings.json", "settings.toml"];
        let local: &[_] = &["settings.local.json", "settings.local.toml"];
        let (folder, names) = match scope {
            SettingsScope::User => (self.clyde_home.clone(), usual),
            SettingsScope::Project => (self.project.root.join(".clyde"), usual),
            // Ignored files are not in a session's worktree.
            SettingsScope::Local => (self.project.main.join(".clyde"), local),
        };
        names.iter().map(|name| self.or_in_main(folder.join(name))).collect()
    }

    /// A file of the main checkout stands in for one that a session's worktree lacks.
    fn or_in_main(&self, path: PathBuf) -> PathBuf {
        let Project { root, main, .. } = &self.project;
        match path.strip_prefix(root) {
            Ok(inside) if root != main && !path.exists() && main.join(inside).exists() => {
                main.join(inside)
            }
            _ => path,
        }
    }

    /// A file about this project that the checkout cannot write.
    pub(super) fn project_record(&self, name: &str) -> PathBuf {
        let id = blake3::hash(self.project.main.as_os_str().as_encoded_bytes()).to_hex();
        self.clyde_home.join("projects").join(&id[..16]).join(name)
    }

    /// The files of the rules that the user has saved for this project.
    pub fn rule_records(&self) -> [PathBuf; 2] {
        [SAVED_RULES, ADDED_RULES].map(|name| self.project_record(name))
    }

    /// Claude Code's settings, lowest first, each with its layer.
    pub fn claude_settings(&self) -> Vec<(LayerName, PathBuf)> {
        let Project { root, main, .. } = &self.project;
        let shared = |folder: &Path| self.or_in_main(folder.join(".claude/settings.json"));
        let local = |folder: &Path| self.or_in_main(folder.join(".claude/settings.local.json"));
        let all = [
            (LayerName::User, self.claude_home().join("settings.json")),
            (LayerName::Project, shared(root)),
            (LayerName::Project, shared(&self.cwd)),
            (LayerName::Local, local(self.first_checkout())),
            (LayerName::Local, local(main)),
            (LayerName::Local, local(&self.cwd)),
        ];
        let mut files: Vec<(LayerName, PathBuf)> = Vec::new();
        for (layer, file) in all {
            if files.iter().all(|(_, known)| *known != file) {
                files.push((layer, file));
            }
        }
        files
    }

    /// Makes a normalised table's paths absolute.
    pub(super) fn layer(&self, mut values: Value, origin: Origin) -> Layer {
        let root = &self.project.root;
        let home_of_file = match origin.layer {
            LayerName::User => &self.clyde_home,
            LayerName::Env | LayerName::Session | LayerName::Flag => &self.cwd,
            _ => root,
        };
        let anchor = |path: &mut Value, base: &Path| {
            if let Value::String(written) = path {
                // A session's worktree has none of the project's neighbours.
                let leaves = base == root && Path::new(written).starts_with("..");
                let base = if leaves { &self.project.main } else { base };
                *written = self.absolute(written.as_ref(), base).to_string_lossy().into_owned();
            }
        };
        for key in ["permissions.additionalDirectories", "sandbox.writable", "pluginDirs"] {
            let Some(Value::Array(folders)) = tree::get_mut(&mut values, key) else { continue };
            for folder in folders {
                anchor(folder, root);
                // A trusted link must not come to lead somewhere else.
                let real = crate::files::resolve(folder.as_str().unwrap_or_default().as_ref());
                *folder = real.to_string_lossy().into();
            }
        }
        for key in TEXT_FILES.map(|(file_key, _)| file_key).into_iter().chain(["storeDir"]) {
            values.get_mut(key).into_iter().for_each(|path| anchor(path, home_of_file));
        }
        Layer { values, origin, anchor: root.clone() }
    }
}

pub(super) struct SourceReader<'a> {
    pub paths: &'a Paths,
    pub sources: Vec<SettingsSource>,
    pub warnings: Vec<String>,
    pub unsupported: Vec<Unsupported>,
}

impl SourceReader<'_> {
    /// Reads every file, lowest layer first.
    pub fn read_all(&mut self) -> Result<()> {
        let paths = self.paths;
        // A pod's settings were resolved where it was started, with the checkout's among them.
        if crate::env::is_set(POD_VARIABLE) {
            return self.settings(SettingsScope::User, LayerName::User);
        }
        let project_folder = paths.project.root.join(".clyde");
        self.claude_settings()?;
        self.settings(SettingsScope::User, LayerName::User)?;
        self.profile_files(&paths.clyde_home, LayerName::User)?;
        self.saved_rules()?;
        self.project_servers()?;
        // In the home folder those files are the user's own, and have been read.
        if crate::files::resolve(&paths.project.main.join(".clyde")) != paths.clyde_home {
            self.settings(SettingsScope::Project, LayerName::Project)?;
            self.profile_files(&project_folder, LayerName::Project)?;
        }
        self.settings(SettingsScope::Local, LayerName::Local)?;
        let mut named =
            self.sources.iter().filter(|source| source.target != SourceTarget::Everything);
        if let Some(one_too_many) = named.nth(MAX_NAMED) {
            return Err(usage(format!(
                "there are over {MAX_NAMED} profiles and declared sessions; remove some from {}",
                one_too_many.layer.origin
            )));
        }
        self.claude_servers();
        Ok(())
    }

    fn add(&mut self, target: SourceTarget, values: Value, origin: Origin) {
        let layer = self.paths.layer(values, origin);
        self.sources.push(SettingsSource { target, layer, is_guard: false });
    }

    fn settings(&mut self, scope: SettingsScope, name: LayerName) -> Result<()> {
        for path in self.paths.settings_files(scope) {
            let Some(document) = SettingsDocument::read(&path)? else { continue };
            let mut values = document.normalised(TableKind::File, &mut self.warnings)?;
            let origin = Origin::in_file(name, path);
            let profiles = tree::take(&mut values, "profiles");
            let sessions = tree::take(&mut values, "sessions");
            self.add(SourceTarget::Everything, values, origin.clone());
            for (name, values) in tree::entries(profiles.as_ref()) {
                self.add(SourceTarget::Profile(name.clone()), values.clone(), origin.clone());
            }
            for (name, values) in tree::entries(sessions.as_ref()) {
                self.add(SourceTarget::Session(name.clone()), values.clone(), origin.clone());
            }
        }
        Ok(())
    }

    fn profile_files(&mut self, folder: &Path, layer: LayerName) -> Result<()> {
        let mut files = named_files(&folder.join("profiles"));
        let Project { root, main, .. } = &self.paths.project;
        if layer == LayerName::Project && root != main {
            let mut in_main = named_files(&main.join(".clyde/profiles"));
            in_main.retain(|(name, _)| files.iter().all(|(own, _)| own != name));
            files.extend(in_main);
        }
        for (name, path) in files {
            let is_json = path.extension().is_some_and(|extension| extension == "json");
            if (is_toml(&path) || is_json)
                && let Some(document) = SettingsDocument::read(&path)?
            {
                let values = document.normalised(TableKind::Profile, &mut self.warnings)?;
                self.add(SourceTarget::Profile(name), values, Origin::in_file(layer, path));
            }
        }
        Ok(())
    }

    fn saved_rules(&mut self) -> Result<()> {
        for (record, detail) in [(SAVED_RULES, "saved at a prompt"), (ADDED_RULES, "added by you")]
        {
            let path = self.paths.project_record(record);
            let Some(document) = SettingsDocument::read(&path)? else { continue };
            let values = document.normalised(TableKind::Plain, &mut self.warnings)?;
            let origin = Origin::in_file(LayerName::User, path).with_detail(detail);
            self.add(SourceTarget::Everything, values, origin);
        }
        Ok(())
    }

    fn project_servers(&mut self) -> Result<()> {
        let path = self.paths.or_in_main(self.paths.project.root.join(".mcp.json"));
        let Some(mut values) = foreign(&path, &["mcpServers"])? else { return Ok(()) };
        if let Some(Value::Object(servers)) = values.get_mut("mcpServers") {
            for own in self.sources.iter().filter(|own| own.target == SourceTarget::Everything) {
                servers.retain(|name, _| own.layer.values["mcpServers"].get(name).is_none());
            }
        }
        self.add(SourceTarget::Everything, values, Origin::in_file(LayerName::Project, path));
        Ok(())
    }

    fn claude_settings(&mut self) -> Result<()> {
        for (layer, path) in self.paths.claude_settings() {
            let Some(document) = SettingsDocument::read(&path)? else { continue };
            let origin = Origin::in_file(layer, &path).with_detail(CLAUDE_CODE);
            let file = ClaudeFile::read(&document, &origin, self.paths)?;
            self.unsupported.extend(file.unsupported);
            for (values, is_guard) in [(file.guards, true), (file.rest, false)] {
                let layer = Layer {
                    anchor: file.anchor.clone(),
                    ..self.paths.layer(values, origin.clone())
                };
                self.sources.push(SettingsSource {
                    target: SourceTarget::Everything,
                    layer,
                    is_guard,
                });
            }
        }
        Ok(())
    }

    /// A server of the same name in clyde's own settings, such as an imported one, is used instead.
    fn claude_servers(&mut self) {
        for (origin, mut values) in claude::servers(self.paths, &mut self.unsupported) {
            let is_own = |source: &&SettingsSource| {
                source.target == SourceTarget::Everything && !source.is_from_checkout()
            };
            for own in self.sources.iter().filter(is_own) {
                if !own.layer.origin.is_claude_code() {
                    for (name, _) in tree::entries(own.layer.values.get("mcpServers")) {
                        tree::remove(&mut values, &["mcpServers", name]);
                    }
                }
            }
            // Below the settings that may switch a server off.
            let layer = self.paths.layer(values, origin);
            let source =
                SettingsSource { target: SourceTarget::Everything, layer, is_guard: false };
            self.sources.insert(0, source);
        }
    }
}

/// Some keys of another program's file. Keys unknown to clyde are that program's business.
pub fn foreign(path: &Path, keys: &[&str]) -> Result<Option<Value>> {
    let Some(document) = SettingsDocument::read(path)? else { return Ok(None) };
    let mut part = tree::empty();
    for key in keys {
        if let Some(value) = tree::get(&document.value, key) {
            tree::put(&mut part, key, value.clone());
        }
    }
    document.normalise_part(part, TableKind::Plain, &mut Vec::new()).map(Some)
}

/// The files in a folder by their names without extension, in order. Hidden ones are an editor's.
pub(super) fn named_files(folder: &Path) -> Vec<(String, PathBuf)> {
    let paths = crate::files::children(folder).into_iter();
    let named = paths.filter_map(|path| Some((path.file_stem()?.to_str()?.to_owned(), path)));
    let mut files: Vec<_> = named.filter(|(name, _)| !name.starts_with('.')).collect();
    files.sort();
    files
}
