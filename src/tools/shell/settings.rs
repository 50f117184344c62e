//! What a command could write that would later make git or clyde run a program or drop a guard.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::git;
use crate::config::Paths;
use crate::files;
use crate::policy::Policy;
use crate::tools::RealFilesystem;
use crate::tools::git_settings::hooks_and_includes;
use crate::workspace::GitDirs;

const OF_AGENTS: [&str; 4] =
    [".clyde", ".claude/settings.json", ".claude/settings.local.json", ".mcp.json"];

/// A program in one of these is there to be replaced, by an install or a build.
const INSTALLED: [&str; 5] = ["node_modules", ".venv", "venv", "vendor", "target"];

/// husky writes these anew at each install.
const OF_HUSKY: [&str; 2] = [".husky/_", ".husky/.gitignore"];

/// Which settings a command may write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WritableSettings {
    Nothing,
    /// What git records by itself, such as an upstream or a worktree.
    GitsRecords,
    All,
}

/// The settings of the project and of the other writable `roots`, whether they exist or not.
pub fn shut(
    opened: WritableSettings,
    roots: &[PathBuf],
    paths: &Paths,
    policy: &Policy,
) -> Vec<PathBuf> {
    let Paths { cwd, project, home, .. } = paths;
    if opened == WritableSettings::All {
        return Vec::new();
    }
    // A `.git` or `.clyde` on the way down would give the next launch another project.
    let down_to_cwd = cwd.ancestors().take_while(|folder| folder.starts_with(&project.root));
    let others = roots.iter().chain([&project.main]).map(PathBuf::as_path);
    let (mut paths, mut named) = (Vec::new(), policy.hook_scripts(&RealFilesystem).to_vec());
    for folder in others.filter(|root| root.is_dir()).chain(down_to_cwd).collect::<BTreeSet<_>>() {
        paths.extend(OF_AGENTS.map(|name| folder.join(name)));
        let dirs = GitDirs::of(folder);
        named.extend(dirs.iter().flat_map(|dirs| hooks_and_includes(folder, dirs, home)));
        if opened == WritableSettings::Nothing {
            paths.extend(dirs.map_or(vec![folder.join(".git")], |it| git::settings(folder, &it)));
        }
    }
    let is_installed = |path: &PathBuf| {
        let real = files::resolve(path);
        let inside = roots.iter().find_map(|root| real.strip_prefix(root).ok());
        inside.is_some_and(|path| path.iter().any(|name| INSTALLED.iter().any(|it| name == *it)))
    };
    paths.extend(
        named.into_iter().filter(|path| !is_installed(path) && !path.ends_with(OF_HUSKY[0])),
    );
    paths
}

/// What stays writable inside the `protected` paths.
pub fn generated_hooks(root: &Path, protected: &[PathBuf]) -> Vec<PathBuf> {
    let is_protected = |path: &PathBuf| protected.iter().any(|it| path.starts_with(it));
    OF_HUSKY.iter().map(|name| root.join(name)).filter(is_protected).collect()
}
