//! Listing a project's files as git sees them, in parallel.

use std::ffi::OsStr;
use std::fs::{self, DirEntry};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;

use super::index::{GitIndex, Tracked};
use super::status::{FileKind, FileStatus};
use super::{ContentId, GitDirs};

const MAX_PATHS: usize = 500_000;
/// A deeper folder counts as one that cannot be listed.
const MAX_DEPTH: usize = 200;
/// Fewer files than this are not worth sharing with another thread.
const FILES_FOR_ONE_THREAD: usize = 256;

pub(super) struct WalkEntry {
    /// Relative to the root.
    pub path: Box<[u8]>,
    /// `None` for what is ignored or cannot be listed.
    pub status: Option<FileStatus>,
    /// The content that the index of the root's repository has for this path.
    pub in_git: Option<ContentId>,
    is_ignored: bool,
}

impl WalkEntry {
    pub fn is_folder(&self) -> bool {
        self.status.is_some_and(|status| status.kind == FileKind::Folder)
    }
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Everything below `root`, apart from git's own folders and the `skipped` paths. It is
/// sorted by path, so a folder comes before what it holds.
pub(super) fn list(root: &Path, skipped: &[PathBuf]) -> Result<Vec<WalkEntry>> {
    let git = GitDirs::of(root);
    let index = git.as_ref().map(GitIndex::read).unwrap_or_default();
    let global = GitignoreBuilder::new(root).build_global().0;
    let skipped = skipped.iter().filter_map(|path| path.strip_prefix(root).ok()).collect();
    let walk = Walk { root, global, skipped, seen: AtomicUsize::new(0) };
    let excludes = git.map_or_else(Gitignore::empty, |git| excludes_of(root, &git));
    let rules = IgnoreRules { patterns: &excludes, outer: None };
    let scope = WalkScope { rules: &rules, tracked: index.all(), top_bytes: 0, ignored: false };
    let listed = walk.folder(b"", scope);
    let found = listed.map_err(|error| anyhow::anyhow!("{}: {error}", root.display()))?;
    ensure!(
        walk.seen.into_inner() <= MAX_PATHS,
        "{} holds more than {MAX_PATHS} files; list the bulky folders in .gitignore",
        root.display()
    );
    Ok(found)
}

struct Walk<'a> {
    root: &'a Path,
    global: Gitignore,
    skipped: Vec<&'a Path>,
    seen: AtomicUsize,
}

struct IgnoreRules<'a> {
    patterns: &'a Gitignore,
    outer: Option<&'a IgnoreRules<'a>>,
}

#[derive(Clone, Copy)]
struct WalkScope<'a> {
    rules: &'a IgnoreRules<'a>,
    tracked: Tracked<'a>,
    /// How much of a path leads to the top of the repository that `tracked` belongs to.
    top_bytes: usize,
    /// Inside an ignored folder only tracked files count.
    ignored: bool,
}

impl Walk<'_> {
    /// `prefix` is empty or ends in a slash.
    fn folder(&self, prefix: &[u8], scope: WalkScope<'_>) -> std::io::Result<Vec<WalkEntry>> {
        if memchr::memchr_iter(b'/', prefix).count() > MAX_DEPTH {
            return Err(std::io::ErrorKind::InvalidFilename.into());
        }
        let folder = self.root.join(as_path(prefix));
        let named = |entry: DirEntry| ([prefix, entry.file_name().as_bytes()].concat(), entry);
        let entries = fs::read_dir(&folder)?.map(|entry| entry.map(named));
        let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
        if self.seen.fetch_add(entries.len(), Ordering::Relaxed) > MAX_PATHS {
            return Ok(Vec::new());
        }
        let has =
            |name: &str| entries.iter().any(|(path, _)| path[prefix.len()..] == *name.as_bytes());

        let nested = (!prefix.is_empty() && has(".git")).then(|| GitDirs::of(&folder)).flatten();
        let nested = nested.map(|git| (GitIndex::read(&git), excludes_of(&folder, &git)));
        let nested_rules;
        let mut scope = scope;
        if let Some((index, patterns)) = &nested {
            nested_rules = IgnoreRules { patterns, outer: None };
            let (tracked, top_bytes) = (index.all(), prefix.len());
            scope = WalkScope { rules: &nested_rules, tracked, top_bytes, ignored: false };
        }
        let patterns = has(".gitignore").then(|| patterns_in(&folder, &folder.join(".gitignore")));
        let own_rules =
            patterns.as_ref().map(|patterns| IgnoreRules { patterns, outer: Some(scope.rules) });
        let rules = own_rules.as_ref().unwrap_or(scope.rules);
        let scope =
            WalkScope { rules, tracked: scope.tracked.below(&prefix[scope.top_bytes..]), ..scope };

        entries.retain(|(path, _)| path[prefix.len()..] != *b".git");
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let entries = entries.into_par_iter().with_min_len(FILES_FOR_ONE_THREAD);
        let mut own: Vec<_> =
            entries.filter_map(|(path, entry)| self.visit(path, &entry, scope)).collect();
        let folders: Vec<_> = own.iter_mut().filter(|found| found.is_folder()).collect();
        let below = folders.into_par_iter().filter_map(|found| {
            let scope = WalkScope { ignored: found.is_ignored, ..scope };
            let listed = self.folder(&[&found.path[..], b"/"].concat(), scope);
            listed.inspect_err(|_| found.status = None).ok().filter(|below| !below.is_empty())
        });
        let below = below.collect();
        Ok(interleave(own, below))
    }

    /// `None` if it has gone since it was listed.
    fn visit(&self, path: Vec<u8>, entry: &DirEntry, scope: WalkScope<'_>) -> Option<WalkEntry> {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        let in_repository = &path[scope.top_bytes..];
        let tracked = scope.tracked.id_of(in_repository).filter(|_| !is_folder);
        let is_ignored =
            tracked.is_none() && (scope.ignored || self.ignores(scope.rules, entry, is_folder));
        let covered = (!is_ignored || scope.tracked.reaches(in_repository))
            && !self.skipped.contains(&as_path(&path));
        let status = match covered.then(|| entry.metadata()) {
            Some(Err(error)) if error.kind() == std::io::ErrorKind::NotFound => return None,
            Some(Ok(about)) => {
                Some(FileStatus::of(&about)).filter(|status| status.kind != FileKind::Other)
            }
            _ => None,
        };
        let in_git = tracked.filter(|_| scope.top_bytes == 0);
        Some(WalkEntry { path: path.into(), status, in_git, is_ignored })
    }

    fn ignores(&self, rules: &IgnoreRules<'_>, entry: &DirEntry, is_folder: bool) -> bool {
        let path = entry.path();
        let innermost_first = std::iter::successors(Some(rules), |rules| rules.outer);
        innermost_first
            .map(|rules| rules.patterns)
            .chain([&self.global])
            .map(|patterns| patterns.matched(&path, is_folder))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

/// A folder's own entries and the listings of its folders, in the order of their paths. `a.rs` lies
/// between `a` and `a/b`.
fn interleave(own: Vec<WalkEntry>, mut below: Vec<Vec<WalkEntry>>) -> Vec<WalkEntry> {
    if below.is_empty() {
        return own;
    }
    below.sort_by(|a, b| a[0].path.cmp(&b[0].path));
    let mut all = Vec::with_capacity(own.len() + below.iter().map(Vec::len).sum::<usize>());
    let mut own = own.into_iter().peekable();
    for listing in below {
        all.extend(std::iter::from_fn(|| own.next_if(|found| found.path < listing[0].path)));
        all.extend(listing);
    }
    all.extend(own);
    all
}

fn excludes_of(top: &Path, git: &GitDirs) -> Gitignore {
    patterns_in(top, &git.common.join("info/exclude"))
}

fn patterns_in(folder: &Path, file: &Path) -> Gitignore {
    let text = file.is_file().then(|| crate::text::read(file).ok()).flatten();
    patterns(folder, text.unwrap_or_default().lines())
}

/// As in git, a pattern that is not valid matches nothing.
pub(super) fn patterns<'a>(folder: &Path, lines: impl Iterator<Item = &'a str>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in lines {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
