//! What the policy needs to know of the machine. The caller implements it, so tests can fake it.

use std::path::{Path, PathBuf};

use crate::process::SandboxSupport;

pub trait Filesystem: Send + Sync {
    /// Where a path really leads.
    fn resolve(&self, path: &Path) -> PathBuf;

    fn exists(&self, path: &Path) -> bool;

    fn is_folder(&self, path: &Path) -> bool;

    /// The names in a folder, or none if it cannot be listed.
    fn names_in(&self, folder: &Path) -> Vec<String>;

    /// Looks below a folder for a file that is `wanted`, given its path and where that leads.
    fn find_below(
        &self,
        folder: &Path,
        skips: Skips,
        wanted: &dyn Fn(&Path, &Path) -> bool,
    ) -> Lookup;

    /// The resolved temporary folders, starting with the one that `$TMPDIR` names.
    fn temp_folders(&self) -> &[PathBuf];

    fn sandbox_support(&self) -> SandboxSupport;

    fn limits(&self) -> KernelLimits;

    /// The resolved hooks and included settings of the work tree at `root`, whatever their names.
    fn run_by_git(&self, _root: &Path, _home: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The start of a text file.
    fn text_of(&self, file: &Path) -> Option<String>;

    /// Whether every user of the machine may read it, or would be able to learn that it is missing.
    fn is_public(&self, path: &Path) -> bool;

    /// Whether a file in the home folder is seen to be some program's credentials.
    fn holds_credentials(&self, file: &Path, home: &Path) -> bool;

    /// The resolved folders that a variable of the environment names.
    fn folders_in(&self, variable: &str) -> Vec<PathBuf>;

    /// Looks for a file that the removal would take, and that neither a checkpoint nor a build
    /// could bring back.
    fn find_unsaved(&self, removal: &Removal<'_>) -> Lookup;
}

/// What the sandbox enforces on this machine, beyond keeping writes in the writable folders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelLimits {
    /// Each connection is put to the policy.
    pub hosts: bool,
    /// The secrets in the home folder cannot be read.
    pub secrets: bool,
    /// `Read` and `Edit` deny rules bind scripts.
    pub rules: bool,
    /// A command can run with the project read-only, as in plan mode.
    pub read_only_project: bool,
}

pub struct Removal<'a> {
    pub path: &'a Path,
    /// The folder whose ignore files hold for the path.
    pub root: &'a Path,
    /// How much a checkpoint can save of it, which is nothing where none covers the path.
    pub checkpoint_bytes: u64,
    pub saves_ignored: bool,
    /// `root` is the project's, so git may be asked what it holds.
    pub is_in_project: bool,
    /// Whether a file at or below the path is among those that go.
    pub reaches: &'a dyn Fn(&Path) -> bool,
}

/// What a walk leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Skips {
    #[default]
    Nothing,
    /// What git ignores, and symlinks.
    AsGit,
    /// What git ignores, symlinks and hidden files.
    AsRipgrep,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    Nothing,
    Found(PathBuf),
    TooLarge,
}

/// What removing or moving the path acts on: a final symlink itself, unless a slash follows it.
pub fn entry(path: &Path, disk: &dyn Filesystem) -> PathBuf {
    let is_last = |name: &&std::ffi::OsStr| {
        path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes())
    };
    match path.parent().zip(path.file_name().filter(is_last)) {
        Some((folder, name)) => disk.resolve(folder).join(name),
        None => disk.resolve(path),
    }
}
