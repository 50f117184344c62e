//! Finding the project around a folder, without running git.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::files::{self, Readers};

/// In the git folder of a worktree that clyde made, this file names the checkout it came from.
pub(super) const MAIN_CHECKOUT_FILE: &str = "clyde-main";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    /// The work tree that tools act in, with symlinks resolved.
    pub root: PathBuf,
    /// The checkout that owns session names and trust: `root`, except in a worktree made by clyde.
    pub main: PathBuf,
    pub git: Option<GitDirs>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitDirs {
    /// Holds this work tree's HEAD and index.
    pub own: PathBuf,
    /// Holds objects, refs, config and hooks. It differs from `own` in a linked worktree.
    pub common: PathBuf,
}

impl Project {
    /// `worktrees` is the folder under which clyde makes its own worktrees.
    pub fn around(folder: &Path, home: &Path, worktrees: &Path) -> Self {
        let folder = files::resolve(folder);
        if let Some((root, git)) = folder.ancestors().find_map(|at| Some((at, GitDirs::of(at)?))) {
            let main = git.main_checkout(root, worktrees).unwrap_or_else(|| root.to_owned());
            return Self { root: root.to_owned(), main, git: Some(git) };
        }
        let home = files::resolve(home);
        let mut below_home = folder.ancestors().take_while(|at| !home.starts_with(at));
        let root = below_home.find(|at| at.join(".clyde").is_dir()).unwrap_or(&folder);
        Self { root: root.to_owned(), main: root.to_owned(), git: None }
    }

    /// The branch, or the short commit of a detached HEAD.
    pub fn branch(&self) -> Option<String> {
        self.git.as_ref()?.branch()
    }

    /// Adds patterns to this clone's `.git/info/exclude`, once. Outside git it does nothing.
    pub fn exclude_from_git(&self, patterns: &[&str]) -> anyhow::Result<()> {
        let Some(git) = &self.git else { return Ok(()) };
        files::update(&git.common.join("info/exclude"), Readers::Unchanged, |old| {
            let mut new = old.to_owned();
            for pattern in patterns {
                if !new.lines().any(|line| line.trim_end() == *pattern) {
                    let separator = if new.is_empty() || new.ends_with('\n') { "" } else { "\n" };
                    new = format!("{new}{separator}{pattern}\n");
                }
            }
            Ok(new)
        })
    }
}

impl GitDirs {
    /// The git folders of the work tree whose top is exactly `root`.
    pub fn of(root: &Path) -> Option<Self> {
        let mut own = root.join(".git");
        if !fs::metadata(&own).ok()?.is_dir() {
            let pointer = first_line(&own)?;
            let target = pointer.as_os_str().as_bytes().strip_prefix(b"gitdir: ")?;
            own = files::resolve(&root.join(OsStr::from_bytes(target)));
        }
        if !own.join("HEAD").exists() {
            return None;
        }
        let common = first_line(&own.join("commondir")).map(|to| files::resolve(&own.join(to)));
        Some(Self { common: common.unwrap_or_else(|| own.clone()), own })
    }

    /// Treats one git folder as a whole repository, as for a copy that has no work tree.
    pub fn at(folder: &Path) -> Self {
        Self { own: folder.into(), common: folder.into() }
    }

    /// The branch, or the short commit of a detached HEAD.
    pub fn branch(&self) -> Option<String> {
        let head = first_line(&self.own.join("HEAD"))?;
        let head = head.to_string_lossy();
        match head.strip_prefix("ref: ") {
            // A repository that keeps its refs in a reftable has only this placeholder in HEAD.
            Some("refs/heads/.invalid") => None,
            Some(name) => Some(name.strip_prefix("refs/heads/").unwrap_or(name).to_owned()),
            None => head.get(..7).map(str::to_owned),
        }
    }

    /// For a linked worktree: where its repository has it.
    pub(super) fn recorded_root(&self) -> Option<PathBuf> {
        let pointer = files::resolve(&self.own.join(first_line(&self.own.join("gitdir"))?));
        pointer.parent().map(Path::to_owned)
    }

    /// A worktree shares its checkout's trust, so it may name only one of the same repository. It
    /// must lie in clyde's own folder, or that repository must say that it has moved from there.
    fn main_checkout(&self, root: &Path, worktrees: &Path) -> Option<PathBuf> {
        let has_moved = || {
            self.own.parent() == Some(&self.common.join("worktrees"))
                && self.own.join(MAIN_CHECKOUT_FILE).exists()
                && self.recorded_root().as_deref() == Some(root)
        };
        if self.own == self.common || !(root.starts_with(files::resolve(worktrees)) || has_moved())
        {
            return None;
        }
        let named = first_line(&self.own.join(MAIN_CHECKOUT_FILE));
        // After the checkout has moved, the name is stale and the repository's own place serves.
        named.into_iter().chain(self.common.parent().map(Path::to_owned)).find(|checkout| {
            Self::of(checkout).is_some_and(|git| files::resolve(&git.common) == self.common)
        })
    }
}

/// The first line of one of git's small files, as bytes, since paths need not be UTF-8.
pub(super) fn first_line(file: &Path) -> Option<PathBuf> {
    const MAX_BYTES: u64 = 64 << 10;
    fs::metadata(file).ok().filter(|about| about.is_file() && about.len() <= MAX_BYTES)?;
    let bytes = fs::read(file).ok()?;
    let line = bytes.split(|&byte| byte == b'\n' || byte == b'\r').next()?;
    (!line.is_empty()).then(|| OsStr::from_bytes(line).into())
}

/// What `mv` keeps and `cp -r` does not. The time of birth tells apart folders that had one inode
/// in turn; the device is left out because its number can change at a restart.
pub fn folder_identity(folder: &Path) -> Option<String> {
    let about = folder.metadata().ok()?;
    Some(format!("{:x}-{:x}", about.ino(), super::clock::born_at(&about)?))
}

/// A few characters that are safe in a path and in a branch name.
pub(super) fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "session".into() } else { words.join("-").chars().take(48).collect() }
}
