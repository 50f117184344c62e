//! The parts of a git repository that the sandbox opens or protects.

use std::fs;
use std::path::{Path, PathBuf};

use crate::config::Paths;
use crate::tools::git_settings::{OWN_CONFIG, entries, values};
use crate::workspace::{GitDirs, Project};
use crate::{files, text};

/// What in a git folder names programs for git to run, or leads to another folder that does.
const SETTINGS: [&str; 4] = ["hooks", "config", OWN_CONFIG, REDIRECTION];

/// Git takes its settings and hooks from the folder that this file names.
const REDIRECTION: &str = "commondir";

/// Where a linked worktree or a submodule keeps its history. A `.git` file can name any folder,
/// and a command or an archive can bring one, so the other side must bear it out.
pub fn folder_elsewhere(project: &Project) -> Option<PathBuf> {
    let GitDirs { own, common } = project.git.as_ref()?;
    let links_back = || {
        let link = text::read(&own.join("gitdir")).ok()?;
        Some(files::resolve(&own.join(link.trim_end())) == project.root.join(".git"))
    };
    let is_worktree = own.parent() == Some(&common.join("worktrees")) && links_back() == Some(true);
    let mut above = project.root.ancestors().skip(1);
    let is_submodule = above.any(|above| common.starts_with(above.join(".git/modules")));
    (is_worktree || is_submodule).then(|| common.clone())
}

/// Where git-lfs writes when git merely compares a file.
pub fn scratch_folders(project: &Project) -> Vec<PathBuf> {
    let lfs = GitDirs::of(&project.root).into_iter().map(|git| git.common.join("lfs"));
    lfs.filter(|folder| folder.symlink_metadata().is_ok_and(|about| about.is_dir())).collect()
}

/// The project's remotes that are bare repositories on this machine. A push writes there itself.
pub fn local_remotes(paths: &Paths) -> Vec<PathBuf> {
    let Project { root, git: Some(git), .. } = &paths.project else { return Vec::new() };
    let config = text::read(&git.common.join("config")).unwrap_or_default();
    let urls = values(&config, "remote", "url").chain(values(&config, "remote", "pushurl"));
    let folders = urls.map(|url| paths.absolute(url.trim_start_matches("file://").as_ref(), root));
    folders
        .filter(|folder| folder.join("HEAD").is_file() && folder.join("objects").is_dir())
        .collect()
}

/// Whatever of git's own could make a later git command in the work tree at `root` run a program.
pub fn settings(root: &Path, git: &GitDirs) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(Some(root.join(".git")).filter(|link| link.is_file()));
    // With this file, and a broken `.git`, git would take the work tree itself for its folder.
    paths.extend(Some(root.join("HEAD")).filter(|head| !head.is_dir()));
    for worktree in entries(&git.common.join("worktrees"), fs::FileType::is_dir) {
        paths.extend([OWN_CONFIG, REDIRECTION].map(|name| worktree.join(name)));
    }
    let mut folders = vec![git.common.clone()];
    if git.own != git.common {
        folders.push(git.own.clone());
    }
    while let Some(folder) = folders.pop() {
        // A submodule's name may hold slashes, so not every folder here is a git folder.
        let below = if folder == git.common || folder.join("HEAD").exists() {
            paths.extend(settings_in(&folder));
            folder.join("modules")
        } else {
            folder
        };
        folders.extend(entries(&below, fs::FileType::is_dir));
    }
    paths
}

pub fn settings_in(git_folder: &Path) -> [PathBuf; 4] {
    SETTINGS.map(|name| git_folder.join(name))
}

/// Those of the protected paths that would redirect a repository if they were made. Git cannot
/// bear an empty one to hold the place, and never adds one to a git folder that exists.
pub fn absent_redirections(protected: &[PathBuf]) -> Vec<PathBuf> {
    let is_absent = |path: &&PathBuf| path.ends_with(REDIRECTION) && !path.exists();
    protected.iter().filter(is_absent).cloned().collect()
}
