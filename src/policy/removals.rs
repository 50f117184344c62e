//! Whether what a command removes can be had back: from a checkpoint, or by building it again.

use std::path::Path;

use super::judge::Judge;
use super::programs::{PathUse, Tree};
use super::shell::{Access, CommandPart};
use super::word::listed;
use super::{Lookup, Removal, entry};

const CACHE_FOLDERS: &str = "node_modules bower_components target build _build dist obj vendor \
    .venv venv __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .eggs \
    htmlcov coverage .nyc_output .next .nuxt .svelte-kit .turbo .vite .angular .parcel-cache .cache \
    .gradle .build .zig-cache zig-out .dart_tool .terraform CMakeFiles DerivedData";
const CACHE_FILES: &str = ".coverage coverage.xml coverage.out lcov.info junit.xml .eslintcache \
    .DS_Store a.out CMakeCache.txt";
const CACHE_ENDINGS: &str =
    "pyc pyo o a so dylib class gcda gcno profraw tsbuildinfo egg-info log tmp pid";

/// Whether a file or folder of this name is made again by a build, an install or a run.
pub fn is_cache(path: &Path, is_folder: bool) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    listed(if is_folder { CACHE_FOLDERS } else { CACHE_FILES }, &name)
        || name.rsplit_once('.').is_some_and(|(_, ending)| listed(CACHE_ENDINGS, ending))
}

impl Judge<'_> {
    /// What a part that removes files would take away for good, in words.
    pub fn loss(&self, part: &CommandPart) -> Option<String> {
        let lost = |access: &Access| {
            let (tree, recursive) = match &access.usage {
                PathUse::Remove { recursive } => (Tree::default(), *recursive),
                PathUse::ChangeBelow(tree) => (tree.clone(), true),
                _ => return None,
            };
            match &access.path {
                Some(path) => self.loss_below(&entry(path, self.disk), &tree),
                None if !recursive && (self.is_confined() || part.major.is_none()) => None,
                None => Some("files that are only known once it runs".into()),
            }
        };
        part.accesses.iter().find_map(lost)
    }

    fn loss_below(&self, path: &Path, tree: &Tree) -> Option<String> {
        let (zones, temporary) = (&self.policy.zones, self.disk.temp_folders());
        let root = &zones.paths.project.root;
        let takes_all = tree.only.is_empty();
        let is_shared = temporary.iter().any(|folder| folder == path);
        if is_shared || (takes_all && zones.holds_the_users_files(path)) {
            return Some(format!("all of {}", self.shown(path)));
        }
        let is_kept = zones.in_project(path) || zones.in_extra(path, self.disk);
        if !is_kept && zones.is_temporary(path, temporary) {
            return None;
        }
        let top = if zones.in_project(path) { root } else { path.parent()? };
        let mut above = path.ancestors().skip(1).take_while(|folder| *folder != top);
        if zones.in_project(path) && path != root && above.any(|folder| is_cache(folder, true)) {
            return None;
        }
        let is_checkpointed = zones.in_project(path) && !zones.project_is_broad();
        let removal = Removal {
            path,
            checkpointed: is_checkpointed.then_some((root, self.policy.checkpoint_bytes)),
            is_spared: &|found, is_folder| {
                (found != root && is_cache(found, is_folder)) || !(is_folder || tree.reaches(found))
            },
        };
        match self.disk.find_unsaved(&removal) {
            Lookup::Nothing => None,
            Lookup::Found(file) => {
                Some(format!("{}, which no checkpoint holds", self.shown(&file)))
            }
            Lookup::TooLarge => Some(format!("{}, which is too large to check", self.shown(path))),
        }
    }
}
