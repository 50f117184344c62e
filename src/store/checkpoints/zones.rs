//! Which parts of a project the record of a command follows file by file.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::FileHistory;
use crate::workspace::generated::{is_compiled_file, is_generated_folder, is_tool_folder};
use crate::workspace::{IgnoreCheck, Item, Snapshot, unbuilt_files};

/// A tool marks its folder some time after it has made it, so a folder is looked at again.
const LOOKS_BETWEEN_CHECKS: usize = 64;

/// The paths are relative to the project.
pub(super) enum ProjectZone {
    Work(PathBuf),
    /// In this ignored cache or build output, or itself an ignored product of a compiler.
    Generated(PathBuf),
    /// In this git folder.
    Git(PathBuf),
    /// Outside the project, or clyde's own.
    Elsewhere,
}

#[derive(Default)]
pub(super) struct ProjectZones {
    ignored: OnceLock<IgnoreCheck>,
    is_generated: HashMap<PathBuf, bool>,
    holds_results: HashMap<PathBuf, bool>,
    /// Files in generated folders that count as work all the same.
    followed: HashSet<PathBuf>,
    looks: usize,
}

impl ProjectZones {
    /// `path` is absolute, and need not exist.
    pub fn of(
        &mut self,
        history: &FileHistory,
        baseline: Option<&Snapshot>,
        path: &Path,
    ) -> ProjectZone {
        let is_own = history
            .skipped
            .iter()
            .any(|own| path.starts_with(own) && own.starts_with(&history.root));
        let inside = path.strip_prefix(&history.root).ok();
        let Some(inside) = inside.filter(|it| !is_own && !it.as_os_str().is_empty()) else {
            return ProjectZone::Elsewhere;
        };
        self.looks += 1;
        if self.looks.is_multiple_of(LOOKS_BETWEEN_CHECKS) {
            self.look_again();
        }
        let is_folder = path.symlink_metadata().is_ok_and(|about| about.is_dir());
        let mut folder = PathBuf::new();
        for name in inside.parent().filter(|_| !is_folder).unwrap_or(inside) {
            folder.push(name);
            if name == ".git" {
                return ProjectZone::Git(folder);
            }
            let known = self.is_generated.get(&folder).copied();
            let is_generated = known.unwrap_or_else(|| {
                is_generated_folder(&history.root.join(&folder))
                    && !baseline.is_some_and(|files| files.has_work_below(&folder))
                    && self.ignores(history, &folder.join("-"))
                    && !self.holds_results(history, &folder)
            });
            if known.is_none() {
                self.is_generated.insert(folder.clone(), is_generated);
            }
            if is_generated && (is_folder || !self.followed.contains(inside)) {
                return ProjectZone::Generated(folder);
            }
        }
        let is_tracked =
            |files: &Snapshot| files.item(inside) != Item::Absent && !files.is_ignored(inside);
        if is_compiled_file(inside)
            && !is_folder
            && !baseline.is_some_and(is_tracked)
            && self.ignores(history, inside)
        {
            return ProjectZone::Generated(inside.into());
        }
        ProjectZone::Work(inside.into())
    }

    /// Whether the folder held files that no build made. The first answer is kept, so that what a
    /// build writes later does not count.
    fn holds_results(&mut self, history: &FileHistory, folder: &Path) -> bool {
        let look = || !unbuilt_files(&history.root.join(folder)).is_empty();
        *self.holds_results.entry(folder.into()).or_insert_with(look)
    }

    /// A command names this file in the generated `folder`, so no build writes it. Only a new one
    /// in a tool's own folder, as when packages are copied in, is not work.
    pub fn follow(&mut self, root: &Path, folder: &Path, file: &Path) {
        if file.is_file() || !(file.exists() || is_tool_folder(&root.join(folder))) {
            self.followed.extend(file.strip_prefix(root).ok().map(Path::to_owned));
        }
    }

    pub fn follows_files_in(&self, folder: &Path) -> bool {
        self.followed.iter().any(|file| file.starts_with(folder))
    }

    pub fn look_again(&mut self) {
        self.is_generated.retain(|_, is_generated| *is_generated);
    }

    pub fn ignores(&self, history: &FileHistory, path: &Path) -> bool {
        self.ignored.get_or_init(|| IgnoreCheck::of(&history.root)).ignores(path)
    }
}
