//! What is known of a command's changes before it runs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::workspace::{Item, PathChange};

/// What a command's text says.
#[derive(Default)]
pub struct ForeseenChanges {
    pub named: Vec<NamedWrite>,
    /// The command runs `git stash`, `reset` or `clean`.
    pub discards: bool,
    /// It holds a program of its own, as `python -c` does, which may name any file.
    pub has_code: bool,
    /// All its programs, if each is known only to read or change files.
    pub plain_programs: Option<Vec<String>>,
}

/// A path that the text says it will change. It is absolute, with its folders resolved.
pub enum NamedWrite {
    Write(PathBuf),
    /// The path goes with everything below it.
    Remove(PathBuf),
}

/// The paths in the project that a turn's commands have named.
#[derive(Default)]
pub(super) struct NamedPaths {
    pub written: HashSet<PathBuf>,
    /// A command that ran unwatched had code in its text.
    pub has_unwatched_code: bool,
    removed: HashSet<PathBuf>,
}

impl NamedPaths {
    pub fn add(&mut self, root: &Path, named: &NamedWrite) {
        let (paths, path) = match named {
            NamedWrite::Write(path) => (&mut self.written, path),
            NamedWrite::Remove(path) => (&mut self.removed, path),
        };
        paths.extend(path.strip_prefix(root).ok().map(Path::to_owned));
    }

    pub fn has_any(&self) -> bool {
        self.has_unwatched_code || !self.written.is_empty() || !self.removed.is_empty()
    }

    pub fn covers(&self, change: &PathChange) -> bool {
        match change.after {
            Item::Absent => change.path.ancestors().any(|above| self.removed.contains(above)),
            _ => self.has_unwatched_code || self.written.contains(&change.path),
        }
    }
}
