//! Finding the Markdown files that define skills, commands and agent types.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use super::listing::{ExtensionInfo, LoadState, LoadStatus};
use super::scanner::is_markdown;
use super::variables::PluginVariables;
use crate::config::{Paths, TrustItem};
use crate::front_matter::{self, FrontMatter};
use crate::policy::Policy;
use crate::spec::{LayerName, Settings};
use crate::{files, text};

const SKILL_FILE: &str = "SKILL.md";
/// How many folders deep a file may be.
const MAX_DEPTH: usize = 4;

#[derive(Clone, Debug)]
pub enum Owner {
    User,
    Project,
    Plugin { name: String, root: PathBuf },
}

#[derive(Clone, Debug)]
pub struct DefinitionFolder {
    /// A folder or, in a plugin's manifest, one file.
    pub path: PathBuf,
    pub owner: Owner,
    /// Each item is a folder with a `SKILL.md`, not a file of its own.
    pub has_bundles: bool,
    /// The folder is in a `.clyde`, so its files were written for clyde.
    pub is_native: bool,
    pub(super) variables: PluginVariables,
}

pub struct DefinitionFile {
    pub folder: Arc<DefinitionFolder>,
    /// The name that its path gives it, which its header may replace.
    pub name: String,
    /// The file's path, with links resolved.
    pub file: PathBuf,
    /// The folder of a skill.
    pub bundle: Option<PathBuf>,
    /// The file's metadata, or the reason why it must not be read.
    pub metadata: Result<Metadata>,
}

impl DefinitionFolder {
    /// The folders at those `locations` that the settings keep. As in Claude Code, a `.claude`
    /// between the project's root and the working folder counts too.
    pub fn all_at(paths: &Paths, settings: &Settings, locations: &[&str]) -> Vec<Self> {
        let mut folders = Vec::new();
        for location in locations {
            let is_users = location.starts_with('~');
            let layer = if is_users { LayerName::User } else { LayerName::Project };
            if location.contains(".claude/") && !settings.claude_code.keeps(layer) {
                continue;
            }
            let folder = Self::at(paths, location);
            let nested = paths.upwards(&paths.cwd).filter(|it| *it != paths.project.root);
            for nested in nested.filter(|_| location.starts_with(".claude/")) {
                folders.push(Self {
                    path: nested.join(location),
                    owner: Owner::Project,
                    ..folder.clone()
                });
            }
            let added = settings
                .permissions
                .additional_directories
                .iter()
                .filter(|_| *location == ".claude/skills");
            let added = added.map(|it| Self {
                path: it.join(location),
                owner: Owner::Project,
                ..folder.clone()
            });
            folders.extend([folder.clone()].into_iter().chain(added));
        }
        folders
    }

    /// `location` starts with `~/` for the user's, and is in the project otherwise.
    fn at(paths: &Paths, location: &str) -> Self {
        let (path, owner) = match (location.strip_prefix("~/.clyde/"), location.strip_prefix("~/"))
        {
            (Some(rest), _) => (paths.clyde_home.join(rest), Owner::User),
            (_, Some(rest)) if let Some(rest) = rest.strip_prefix(".claude/") => {
                (paths.claude_home().join(rest), Owner::User)
            }
            (_, Some(rest)) => (paths.home.join(rest), Owner::User),
            _ if paths.project.root == paths.home => (paths.home.join(location), Owner::User),
            _ => (paths.project.root.join(location), Owner::Project),
        };
        Self {
            path,
            owner,
            has_bundles: location.ends_with("skills"),
            is_native: location.contains(".clyde/"),
            variables: PluginVariables::default(),
        }
    }
}

impl DefinitionFile {
    /// `name` is the one that the file gives itself, if it does.
    pub fn info(
        &self,
        name: Option<&str>,
        description: String,
        status: LoadStatus,
    ) -> ExtensionInfo {
        let name = name.unwrap_or(&self.name);
        let (name, origin) = match &self.folder.owner {
            Owner::User => (name.into(), "user".into()),
            Owner::Project => (name.into(), "project".into()),
            Owner::Plugin { name: plugin, .. } => {
                (format!("{plugin}:{name}"), format!("plugin {plugin}"))
            }
        };
        ExtensionInfo { name, description, origin, path: Some(self.file.clone()), status }
    }

    pub fn metadata(&self) -> Result<&Metadata> {
        self.metadata.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    pub fn read(&self) -> Result<FrontMatter> {
        self.metadata()?;
        front_matter::parse(&text::read(&self.file)?)
    }

    /// What the user must say yes to, if it is a checkout that has this in a header.
    pub fn trust_item(&self, kind: &str, key: &str, value: &Value) -> Option<TrustItem> {
        matches!(self.folder.owner, Owner::Project).then(|| TrustItem {
            file: self.file.clone(),
            kind: kind.into(),
            content: format!("{key} of {} = {value}", self.name),
        })
    }

    pub fn broken(&self, cause: &str) -> ExtensionInfo {
        let reason = format!("{}: {cause}", self.file.display());
        self.info(None, String::new(), LoadStatus::because(LoadState::Broken, reason))
    }
}

/// Finds the definitions in the order of the folders, and by name within each. A file that several
/// links lead to is found once.
pub fn find(
    folders: impl Iterator<Item = DefinitionFolder>,
    paths: &Paths,
    policy: &Policy,
) -> Vec<DefinitionFile> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for folder in folders.filter(|folder| folder.path.exists()) {
        let real = files::resolve(&folder.path);
        let name = real.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_linked = real != folder.path;
        let (folder, found, seen) = (Arc::new(folder), &mut found, &mut seen);
        let mut search = DefinitionSearch { folder, paths, policy, found, seen };
        if real.is_file() {
            search.add_file(name, real, None, is_linked);
        } else {
            search.walk(&real, &name, 0, is_linked);
        }
    }
    found
}

struct DefinitionSearch<'a> {
    folder: Arc<DefinitionFolder>,
    paths: &'a Paths,
    policy: &'a Policy,
    found: &'a mut Vec<DefinitionFile>,
    seen: &'a mut HashSet<std::ffi::OsString>,
}

impl DefinitionSearch<'_> {
    fn walk(&mut self, real: &Path, name: &str, depth: usize, is_linked: bool) {
        let has_bundles = self.folder.has_bundles;
        if has_bundles && depth > 0 {
            let file = real.join(SKILL_FILE);
            if let Ok(metadata) = fs::symlink_metadata(&file) {
                return self.add_checked(name.into(), file, Some(real), is_linked, Ok(metadata));
            }
        }
        if depth > MAX_DEPTH || !self.seen.insert(real.into()) {
            return;
        }
        if let Err(cause) = self.check_bounds(real) {
            return self.push(name.into(), real.into(), None, Err(cause));
        }
        let entries = fs::read_dir(real).into_iter().flatten().flatten();
        let named = entries
            .filter_map(|it| Some((it.file_name().into_string().ok()?, it.file_type().ok()?)));
        let mut entries: Vec<_> = named.filter(|(name, _)| !name.starts_with('.')).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let skill_file = entries.iter().find(|(name, _)| name.eq_ignore_ascii_case(SKILL_FILE));
        if let Some((file, _)) = skill_file.filter(|_| has_bundles) {
            return self.add_file(name.into(), real.join(file), Some(real), is_linked);
        }
        for (entry, kind) in entries {
            let path = real.join(&entry);
            let within = |own: &str| match depth {
                1.. if !has_bundles => format!("{name}:{own}"),
                _ => own.into(),
            };
            if kind.is_dir() {
                self.walk(&path, &within(&entry), depth + 1, is_linked);
            } else if kind.is_symlink() && path.is_dir() {
                self.walk(&files::resolve(&path), &within(&entry), depth + 1, true);
            } else if !has_bundles && is_markdown(&path) && !entry.eq_ignore_ascii_case("README.md")
            {
                let stem = entry.rsplit_once('.').map_or(&*entry, |(stem, _)| stem);
                self.add_file(within(stem), path, None, is_linked);
            }
        }
    }

    fn add_file(&mut self, name: String, file: PathBuf, bundle: Option<&Path>, is_linked: bool) {
        let metadata = fs::symlink_metadata(&file);
        self.add_checked(name, file, bundle, is_linked, metadata);
    }

    fn add_checked(
        &mut self,
        name: String,
        mut file: PathBuf,
        mut bundle: Option<&Path>,
        mut is_linked: bool,
        mut metadata: std::io::Result<Metadata>,
    ) {
        if metadata.as_ref().is_ok_and(Metadata::is_symlink) {
            // Its folder's scan would not follow the link, so the file stands alone.
            (file, bundle, is_linked) = (files::resolve(&file), None, true);
            metadata = fs::metadata(&file);
        }
        if !self.seen.insert(file.clone().into()) {
            return;
        }
        let checked = || {
            if is_linked {
                self.check_bounds(&file)?;
                let is_fit = is_markdown(&file) && !self.policy.hides(&file);
                ensure!(is_fit, "it is a link to a file that is not Markdown, or may not be read");
            }
            let metadata = metadata?;
            ensure!(metadata.is_file(), "it is not a regular file");
            Ok(metadata)
        };
        let metadata = checked();
        self.push(name, file, bundle.map(Into::into), metadata);
    }

    fn push(
        &mut self,
        name: String,
        file: PathBuf,
        bundle: Option<PathBuf>,
        metadata: Result<Metadata>,
    ) {
        let folder = self.folder.clone();
        self.found.push(DefinitionFile { folder, name, file, bundle, metadata });
    }

    /// The user may link to anything. What a checkout or a plugin brings stays inside it.
    fn check_bounds(&self, real: &Path) -> Result<()> {
        let project = &self.paths.project.root;
        let (root, whose) = match &self.folder.owner {
            Owner::User => return Ok(()),
            Owner::Project if self.folder.path.starts_with(project) => (&**project, "project"),
            Owner::Project => {
                (self.folder.path.ancestors().nth(2).unwrap_or(project), "added folder")
            }
            Owner::Plugin { root, .. } => (&**root, "plugin"),
        };
        ensure!(
            real.starts_with(root),
            "a link leads there from the {whose}, and it is outside; copy it in"
        );
        Ok(())
    }
}
