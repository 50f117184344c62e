//! Which memory files there are.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use crate::config::Paths;
use crate::extensions::scanner::is_markdown;
use crate::files;
use crate::spec::{ClaudeCodeSettings, LayerName, Settings, switch};

const OWN: &str = "CLYDE.md";
const CLAUDE: [&str; 2] = ["CLAUDE.md", ".claude/CLAUDE.md"];
/// The first of these is read in a folder that has none of those.
const OTHERS: [&str; 4] =
    ["AGENTS.md", "GEMINI.md", ".cursorrules", ".github/copilot-instructions.md"];
/// The files in which one person adds to a project's instructions.
const LOCAL: [&str; 2] = ["CLYDE.local.md", "CLAUDE.local.md"];
/// How many entries of one `rules` folder are looked at.
const MAX_RULE_ENTRIES: usize = 2_000;

#[derive(Clone, Debug, PartialEq)]
pub struct MemoryFile {
    pub path: PathBuf,
    pub layer: LayerName,
    pub reach: MemoryReach,
    /// For a rule, the folder that its `paths` start from.
    pub rule_base: Option<PathBuf>,
}

/// What a file may be a link to, and may import.
#[derive(Clone, Debug, PartialEq)]
pub enum MemoryReach {
    /// The user wrote it.
    Anywhere,
    Project,
    /// The file lies in this folder above the project, which may be another checkout.
    Folder(PathBuf),
    /// Claude Code's model wrote it, so it imports nothing.
    Itself,
}

pub struct MemoryFinder<'a> {
    pub paths: &'a Paths,
    pub settings: &'a Settings,
}

impl MemoryFinder<'_> {
    /// The files that a session in this folder starts with, and the rules that wait for a matching
    /// file.
    pub fn at_start(&self) -> Vec<MemoryFile> {
        let paths = self.paths;
        if self.settings.bare {
            return Vec::new();
        }
        let mut found = self.of_user();
        let above: Vec<_> = paths.project.main.ancestors().skip(1).collect();
        found.extend(above.into_iter().rev().flat_map(|folder| self.above_project(folder)));
        let down_to_cwd: Vec<_> = paths.upwards(&paths.cwd).collect();
        found.extend(down_to_cwd.into_iter().rev().flat_map(|folder| self.in_project(folder)));
        found.extend(self.in_added_folders());
        let roots = [&paths.project.root, &paths.project.main];
        let context =
            roots.iter().map(|root| root.join(".clyde/context.md")).find(|it| it.is_file());
        found.extend(context.map(|path| plain(path, LayerName::Project, MemoryReach::Project)));
        found.extend(self.auto_memory());
        let mut seen = HashSet::new();
        found.retain(|file| seen.insert(file.path.clone()));
        found
    }

    pub fn in_project(&self, folder: &Path) -> Vec<MemoryFile> {
        if self.settings.bare {
            return Vec::new();
        }
        let existing = |names: &[&str], layer| -> Vec<_> {
            let is_kept = |name: &&&str| !name.contains("CLAUDE") || self.claude().keeps(layer);
            let files = names.iter().filter(is_kept).map(|name| folder.join(name));
            let files = files.filter(|file| file.is_file() && !self.is_excluded(file));
            let all = if self.claude().enabled { usize::MAX } else { 1 };
            files.take(all).map(|file| plain(file, layer, MemoryReach::Project)).collect()
        };
        let mut found = existing(&[OWN, CLAUDE[0], CLAUDE[1]], LayerName::Project);
        if found.is_empty() && self.claude().keeps(LayerName::Project) {
            let other = OTHERS.iter().map(|name| folder.join(name)).find(|file| file.is_file());
            found.extend(other.map(|file| plain(file, LayerName::Project, MemoryReach::Project)));
        }
        found.extend(self.rules(
            &folder.join(".claude"),
            folder,
            LayerName::Project,
            &MemoryReach::Project,
        ));
        found.extend(existing(&LOCAL, LayerName::Local));
        found
    }

    fn in_added_folders(&self) -> Vec<MemoryFile> {
        const SWITCH: &str = "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD";
        let is_wanted = |_: &&PathBuf| {
            let value = self.settings.env.get(SWITCH).cloned().or_else(|| crate::env::text(SWITCH));
            value.is_some_and(|value| switch(&value) == Ok(true))
        };
        let added = self.settings.permissions.additional_directories.iter().filter(is_wanted);
        added.flat_map(|folder| self.above_project(folder)).collect()
    }

    fn of_user(&self) -> Vec<MemoryFile> {
        let (paths, layer) = (self.paths, LayerName::User);
        let names = [OWN].into_iter().chain(CLAUDE).chain(OTHERS);
        let own = names.map(|name| paths.clyde_home.join(name)).find(|file| file.is_file());
        let is_read = self.claude().keeps(layer) && (self.claude().enabled || own.is_none());
        let folder = paths.claude_home();
        let claude = Some(folder.join(CLAUDE[0]))
            .filter(|it| is_read && it.is_file() && !self.is_excluded(it));
        let files =
            claude.into_iter().chain(own).map(|file| plain(file, layer, MemoryReach::Anywhere));
        files
            .chain(self.rules(&folder, &paths.project.root, layer, &MemoryReach::Anywhere))
            .collect()
    }

    /// Anyone can write in a folder such as `/tmp`, so a file counts only if it is the user's or root's.
    fn above_project(&self, folder: &Path) -> Vec<MemoryFile> {
        if !self.claude().enabled {
            return Vec::new();
        }
        let is_home = folder == self.paths.home;
        let reach =
            if is_home { MemoryReach::Anywhere } else { MemoryReach::Folder(folder.into()) };
        let hidden = folder.join(".claude");
        // The `.claude` in the home folder has already been read as the user's own.
        let has_hidden = !is_home && hidden.is_dir();
        let names = [
            (CLAUDE[0], LayerName::Project),
            (CLAUDE[1], LayerName::Project),
            (LOCAL[1], LayerName::Local),
        ];
        let names = names.into_iter().filter(|(name, layer)| {
            self.claude().keeps(*layer) && (has_hidden || *name != CLAUDE[1])
        });
        let mut found: Vec<_> =
            names.map(|(name, layer)| plain(folder.join(name), layer, reach.clone())).collect();
        if has_hidden {
            found.extend(self.rules(&hidden, folder, LayerName::Project, &reach));
        }
        let is_ours =
            |it: std::fs::Metadata| [0, rustix::process::geteuid().as_raw()].contains(&it.uid());
        found.retain(|MemoryFile { path, .. }| {
            path.symlink_metadata().is_ok_and(is_ours) && path.is_file() && !self.is_excluded(path)
        });
        found
    }

    fn rules(
        &self,
        parent: &Path,
        base: &Path,
        layer: LayerName,
        reach: &MemoryReach,
    ) -> Vec<MemoryFile> {
        let folder = parent.join("rules");
        if !(self.claude().enabled && self.claude().keeps(layer) && folder.is_dir()) {
            return Vec::new();
        }
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp);
        let files = walk.build().take(MAX_RULE_ENTRIES).flatten().map(ignore::DirEntry::into_path);
        let rule =
            |path| MemoryFile { rule_base: Some(base.into()), ..plain(path, layer, reach.clone()) };
        files
            .filter(|it| is_markdown(it) && it.is_file() && !self.is_excluded(it))
            .map(rule)
            .collect()
    }

    /// The index of the notes that Claude Code has kept on this project.
    fn auto_memory(&self) -> Option<MemoryFile> {
        let claude = self.claude();
        let project = self
            .paths
            .claude_home()
            .join("projects")
            .join(Paths::claude_slug(&self.paths.project.main));
        let file = project.join("memory/MEMORY.md");
        (claude.enabled && claude.auto_memory && claude.keeps(LayerName::User) && file.is_file())
            .then(|| plain(file, LayerName::User, MemoryReach::Itself))
    }

    fn is_excluded(&self, file: &Path) -> bool {
        self.claude().memory_excludes.iter().any(|pattern| {
            let glob = GlobBuilder::new(pattern).literal_separator(true).build();
            glob.map(|it| it.compile_matcher())
                .is_ok_and(|it| it.is_match(file) || it.is_match(files::resolve(file)))
        })
    }

    fn claude(&self) -> &ClaudeCodeSettings {
        &self.settings.claude_code
    }
}

fn plain(path: PathBuf, layer: LayerName, reach: MemoryReach) -> MemoryFile {
    MemoryFile { path, layer, reach, rule_base: None }
}
