//! Where a resolved path lies, as far as permissions go.

use std::path::{Component, Path, PathBuf};

use super::caches::CACHES;
use super::secrets::holds_variables;
use crate::config::Paths;
use crate::spec::Settings;

/// Other agents' folders in the home folder. Skills there can run hooks, and need no trust.
const OTHER_AGENTS: [&str; 4] =
    [".agents/skills", ".codex/skills", ".copilot/skills", ".gemini/skills"];

#[derive(Clone, Debug)]
pub struct Zones {
    pub paths: Paths,
    extra: Vec<PathBuf>,
    /// `sandbox.writable`, which commands may use as they do temporary folders.
    scratch: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    /// The hosts that a yes has opened.
    pub hosts: Vec<String>,
}

impl Zones {
    pub fn new(paths: &Paths, settings: &Settings) -> Self {
        let absolute = |folders: &[PathBuf]| {
            folders.iter().map(|path| tidy(&paths.absolute(path, &paths.cwd))).collect()
        };
        Self {
            paths: paths.clone(),
            extra: absolute(&settings.permissions.additional_directories),
            scratch: absolute(&settings.sandbox.writable),
            readable: Vec::new(),
            writable: Vec::new(),
            hosts: Vec::new(),
        }
    }

    pub fn open(&mut self, readable: &[PathBuf], writable: &[PathBuf]) {
        self.readable.retain(|known| !readable.contains(known));
        self.readable.extend_from_slice(readable);
        self.writable.extend_from_slice(writable);
    }

    pub fn inherit_opened(&mut self, parent: &Self) {
        self.open(&parent.readable, &parent.writable);
        self.hosts.extend_from_slice(&parent.hosts);
    }

    /// The project is the home folder or lies above it, so being in it says nothing.
    pub fn project_is_broad(&self) -> bool {
        self.paths.home.starts_with(&self.paths.project.root)
    }

    pub fn writable_roots(&self) -> Vec<PathBuf> {
        let project = (!self.project_is_broad()).then_some(&self.paths.project.root);
        let roots = project.into_iter().chain(&self.extra).chain(&self.writable);
        roots.filter(|root| !self.is_own(root)).cloned().collect()
    }

    pub fn extra(&self) -> &[PathBuf] {
        &self.extra
    }

    pub fn in_project(&self, path: &Path) -> bool {
        path.starts_with(&self.paths.project.root)
    }

    /// A worktree's `.env` is often a link to the main checkout's, or a copy of it.
    pub fn is_main_variables(&self, path: &Path) -> bool {
        let Paths { project, home, .. } = &self.paths;
        let linked = project.git.as_ref().filter(|git| git.own != git.common);
        let main =
            linked.filter(|git| git.common.ends_with(".git")).and_then(|git| git.common.parent());
        main.is_some_and(|main| path.parent() == Some(main) && !home.starts_with(main))
            && holds_variables(path)
    }

    /// A lock or the list of ignored files in the project's git folder. Neither makes git run anything.
    pub fn is_gits_scratch(&self, path: &Path) -> bool {
        let project = &self.paths.project;
        let is_in_git = || {
            path.starts_with(project.root.join(".git"))
                || project.git.as_ref().is_some_and(|git| path.starts_with(&git.common))
        };
        (path.ends_with("info/exclude") || path.extension().is_some_and(|it| it == "lock"))
            && is_in_git()
    }

    pub fn in_extra(&self, path: &Path, disk: &dyn super::Filesystem) -> bool {
        self.extra.iter().any(|folder| path.starts_with(disk.resolve(folder)))
    }

    pub fn opened_for_reading(&self, path: &Path) -> bool {
        within(path, &self.readable) || self.opened_for_writing(path)
    }

    pub fn opened_for_writing(&self, path: &Path) -> bool {
        within(path, &self.writable)
    }

    /// Whether the path is in clyde's own folder, and not in a project that was put there.
    pub fn is_own(&self, path: &Path) -> bool {
        let (own, root) = (&self.paths.clyde_home, &self.paths.project.root);
        path.starts_with(own) && !(root != own && root.starts_with(own) && self.in_project(path))
    }

    /// Whether commands may use the path freely, as they do a temporary folder.
    pub fn is_scratch(&self, path: &Path, temp_folders: &[PathBuf]) -> bool {
        self.is_temporary(path, temp_folders) || (!self.is_own(path) && within(path, &self.scratch))
    }

    /// A home folder that lies in a temporary one is not temporary.
    pub fn is_temporary(&self, path: &Path, temp_folders: &[PathBuf]) -> bool {
        let home = &self.paths.home;
        let frees = |folder: &PathBuf| {
            path.starts_with(folder) && !(path.starts_with(home) && home.starts_with(folder))
        };
        !self.is_own(path) && temp_folders.iter().any(frees)
    }

    pub fn is_personal(&self, path: &Path) -> bool {
        let home = &self.paths.home;
        let mut open =
            [&self.paths.project.root].into_iter().chain(&self.extra).chain(&self.scratch);
        path.starts_with(home)
            && !open.any(|folder| path.starts_with(folder) && !home.starts_with(folder))
            && !self.is_main_variables(path)
    }

    /// Whether the path is all or part of one program's cache, which that program fills again.
    pub fn is_cache(&self, path: &Path) -> bool {
        let home = &self.paths.home;
        let mut caches = CACHES.iter().flat_map(|cache| cache.paths(home, None));
        path.starts_with(home)
            && caches.any(|cache| path.starts_with(cache))
            && path != home.join(".cache")
            && !self.is_own(path)
    }

    /// The home folder, clyde's own or the project lies somewhere below it.
    pub fn holds_the_users_files(&self, path: &Path) -> bool {
        let paths = &self.paths;
        [&paths.home, &paths.clyde_home, &paths.project.root]
            .iter()
            .any(|own| own.starts_with(path))
    }

    /// Whose settings a write here would change.
    pub fn settings_owner(&self, path: &Path) -> Option<&'static str> {
        let project = &self.paths.project;
        let in_git = |git: &crate::workspace::GitDirs| {
            !self.in_project(path) && (path.starts_with(&git.own) || path.starts_with(&git.common))
        };
        if project.git.as_ref().is_some_and(in_git) {
            return Some("git");
        }
        if OTHER_AGENTS.iter().any(|folder| path.starts_with(self.paths.home.join(folder))) {
            return Some("another agent");
        }
        let inside = path.strip_prefix(&project.root).unwrap_or(path);
        let inside = inside.to_string_lossy().to_ascii_lowercase();
        let mut names = inside.split('/').peekable();
        while let Some(name) = names.next() {
            match (name, names.peek()) {
                (".clyde", Some(&"plans")) | (".claude", Some(&"worktrees")) => {}
                (".git" | ".gitconfig" | ".husky" | ".githooks", _) => return Some("git"),
                (".clyde" | ".mcp.json", _) => return Some("clyde"),
                (".claude" | ".claude.json", _) => return Some("Claude Code"),
                _ => {}
            }
        }
        None
    }
}

fn within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// The paths that both lists cover.
pub fn overlap(ours: &[PathBuf], theirs: &[PathBuf]) -> Vec<PathBuf> {
    let narrower = theirs.iter().filter(|path| within(path, ours) && !ours.contains(path));
    ours.iter().filter(|path| within(path, theirs)).chain(narrower).cloned().collect()
}

/// Drops `.` and `..` without looking at the disk.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(tidy.pop()),
            Component::CurDir => {}
            other => tidy.push(other),
        }
    }
    tidy
}
