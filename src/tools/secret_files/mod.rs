//! Finding the files that may hold secrets below a folder.

pub mod fixtures;

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::policy::Policy;
use crate::workspace::generated::{is_mark, is_named_as_generated};
use crate::workspace::{FileStatus, IgnoreCheck, clock};

pub const MAX_FILES: usize = 100;
/// So many are worth sharing among threads.
const FOLDERS_AT_ONCE: usize = 128;
/// Parts of the names of files that hold one machine's settings, if git ignores them.
const LOCAL_SETTINGS: [&str; 15] = [
    "secret",
    "secrets",
    "credential",
    "credentials",
    "local",
    "override",
    "config",
    "settings",
    "tfvars",
    "tfstate",
    "ini",
    "cnf",
    "conf",
    "cfg",
    "properties",
];

/// How deep a folder is searched, and for how many entries.
#[derive(Clone, Copy)]
pub struct SearchBounds {
    depth: usize,
    entries: usize,
}

impl SearchBounds {
    pub const WHOLE: Self = Self { depth: usize::MAX, entries: 200_000 };
    pub const NEAR: Self = Self { depth: 3, entries: 3_000 };
}

/// What has been found below one folder. Another search reads only the folders that have changed.
#[derive(Default)]
pub struct SecretFiles {
    pub found: BTreeSet<PathBuf>,
    folders: HashMap<OsString, SearchedFolder>,
    entries: usize,
    /// The rules by which those folders were searched.
    rules: Vec<String>,
}

#[derive(Clone, Copy, Default)]
struct SearchedFolder {
    depth: usize,
    entries: usize,
    stamp: Option<u64>,
}

#[derive(Default)]
struct FolderEntries {
    entries: usize,
    folders: Vec<PathBuf>,
    /// The files that may count, each with whether the policy hides it.
    files: Vec<(PathBuf, bool)>,
}

impl SecretFiles {
    pub fn below(root: &Path, bounds: SearchBounds, policy: &Policy) -> BTreeSet<PathBuf> {
        let mut files = Self::default();
        files.search(root, bounds, policy);
        files.found
    }

    pub fn search(&mut self, root: &Path, bounds: SearchBounds, policy: &Policy) {
        let (began, rules) = (clock::now(), policy.guard_texts());
        if rules != self.rules {
            (self.folders, self.entries, self.rules) = (HashMap::new(), 0, rules);
        }
        let stamp = |folder: &Path| FileStatus::of(&folder.metadata().ok()?).stamp(began);
        self.folders.entry(root.into()).or_default();
        let changed = |&(path, known): &(&OsString, &SearchedFolder)| {
            let has_changed = known.stamp.is_none() || known.stamp != stamp(path.as_ref());
            has_changed.then(|| (PathBuf::from(path), known.depth))
        };
        let mut changed = each(&Vec::from_iter(&self.folders), changed);
        changed.sort_by_key(|(_, depth)| *depth);
        if !changed.is_empty() {
            self.found.retain(|file| file.exists());
        }

        let mut pending = VecDeque::from(changed);
        let ignored = LazyCell::new(|| IgnoreCheck::of(root));
        while !pending.is_empty() {
            let batch = Vec::from_iter(pending.drain(..pending.len().min(FOLDERS_AT_ONCE)));
            let has_room = self.entries < bounds.entries;
            let look = |(path, depth): &(PathBuf, usize)| {
                let is_known = self.folders.contains_key(path.as_os_str());
                (is_known || (has_room && !is_named_as_generated(path))).then(|| {
                    (path.clone(), *depth, stamp(path), list(path, *depth, bounds, policy))
                })
            };
            for (path, depth, stamp, listing) in each(&batch, look) {
                let entries = listing.as_ref().map_or(0, |it| it.entries);
                let before = match listing {
                    Some(_) => {
                        self.folders.insert(path.into(), SearchedFolder { depth, entries, stamp })
                    }
                    None => self.folders.remove(path.as_os_str()),
                };
                self.entries = self.entries + entries - before.map_or(0, |it| it.entries);
                let FolderEntries { folders, files, .. } = listing.unwrap_or_default();
                let new =
                    folders.into_iter().filter(|it| !self.folders.contains_key(it.as_os_str()));
                pending.extend(new.map(|folder| (folder, depth + 1)));
                for (path, is_hidden) in files {
                    let file = path.strip_prefix(root).unwrap_or(&path);
                    let mut above = file.parent().into_iter().flatten();
                    let counts = match is_hidden {
                        // What a test or an example commits is made up.
                        true => {
                            self.found.len() < MAX_FILES
                                && (!above.any(|name| fixtures::is_fixture(name.as_ref()))
                                    || ignored.ignores(file))
                        }
                        false => self.found.len() < MAX_FILES / 2 && ignored.ignores(file),
                    };
                    self.found.extend(counts.then_some(path));
                }
            }
        }
    }
}

fn each<T: Sync, U: Send>(folders: &[T], look: impl Fn(&T) -> Option<U> + Send + Sync) -> Vec<U> {
    match folders.len() {
        FOLDERS_AT_ONCE.. => folders.par_iter().filter_map(look).collect(),
        _ => folders.iter().filter_map(look).collect(),
    }
}

/// `None` if the folder is gone or unreadable, or a tool has marked it as its own.
fn list(
    folder: &Path,
    depth: usize,
    bounds: SearchBounds,
    policy: &Policy,
) -> Option<FolderEntries> {
    let mut listing = FolderEntries::default();
    // One buffer serves for all the paths.
    let mut bytes = folder.join("").into_os_string().into_vec();
    let start = bytes.len();
    for entry in folder.read_dir().ok()?.flatten().take(bounds.entries) {
        listing.entries += 1;
        let name = entry.file_name();
        bytes.truncate(start);
        bytes.extend_from_slice(name.as_bytes());
        let (path, name) = (Path::new(OsStr::from_bytes(&bytes)), name.to_string_lossy());
        if depth > 0 && is_mark(&name) {
            return None;
        } else if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let is_hidden = policy.hides(path);
            let may_count = is_hidden || is_local_settings(&name);
            listing.files.extend(may_count.then(|| (path.to_owned(), is_hidden)));
        } else if depth < bounds.depth && name != ".git" {
            listing.folders.push(path.to_owned());
        }
    }
    Some(listing)
}

pub fn is_local_settings(name: &str) -> bool {
    let mut parts = name.as_bytes().split(|byte| matches!(byte, b'.' | b'_' | b'-'));
    parts.any(|part| LOCAL_SETTINGS.iter().any(|word| word.as_bytes() == part))
}
