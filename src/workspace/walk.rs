//! Listing a project's files as git sees them, in parallel.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::generated::is_generated_folder;
use super::gitignore::{IgnoreFile, IgnoreRules};
use super::index::{GitIndex, Tracked};
use super::item::as_path;
use super::status::{FileKind, FileStatus};
use super::{ContentId, GitDirs, priority};

const MAX_PATHS: usize = 500_000;
/// An ignored folder that holds more counts as one that cannot be listed.
const MAX_IGNORED_PATHS: usize = 2_000;
/// A folder that lies deeper than this counts as one that cannot be listed.
const MAX_DEPTH: usize = 200;
/// Fewer files than this are not worth sharing with another thread.
const FILES_FOR_ONE_THREAD: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct WalkEntry {
    /// `None` for an ignored cache or build output, and for what cannot be listed.
    pub status: Option<FileStatus>,
    /// The content that the index of the root's repository has for this path.
    pub in_git: Option<ContentId>,
    /// Whether git ignores it. A folder also counts if it holds something and all of that is
    /// ignored.
    pub is_ignored: bool,
    /// It is a folder with a `.git`, which the walk leaves out.
    pub has_git: bool,
    /// A pattern matches it or a folder above, though something in it may be tracked.
    pub is_matched: bool,
}

impl WalkEntry {
    pub fn is_folder(&self) -> bool {
        self.status.is_some_and(|status| status.kind == FileKind::Folder)
    }
}

/// All below one folder.
#[derive(Default)]
pub(super) struct FolderListing {
    /// The folder's path with a slash, and then the paths of its entries.
    paths: Vec<u8>,
    prefix_bytes: usize,
    /// Both are sorted by path.
    entries: Vec<(Range<usize>, WalkEntry)>,
    below: Vec<FolderListing>,
    has_git: bool,
}

impl FolderListing {
    /// In the order of the paths, which are relative to the root. So a folder comes before what it
    /// holds, and `a.rs` lies between `a` and `a/b`.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a [u8], &'a WalkEntry)) {
        let mut below = self.below.iter().peekable();
        for (range, entry) in &self.entries {
            let path = &self.paths[range.clone()];
            while let Some(folder) = below.next_if(|folder| folder.prefix() < path) {
                folder.visit(visitor);
            }
            visitor(path, entry);
        }
        below.for_each(|folder| folder.visit(visitor));
    }

    pub fn all(&self) -> Vec<(&[u8], &WalkEntry)> {
        let mut all = Vec::new();
        self.visit(&mut |path, entry| all.push((path, entry)));
        all
    }

    /// How many paths it holds, and their bytes.
    pub fn size(&self) -> (usize, usize) {
        let own = (self.entries.len(), self.paths.len());
        self.below.iter().map(Self::size).fold(own, |sum, size| (sum.0 + size.0, sum.1 + size.1))
    }

    fn prefix(&self) -> &[u8] {
        &self.paths[..self.prefix_bytes]
    }
}

/// The index and the patterns of one repository.
pub(super) struct RepositoryView(GitIndex, IgnoreFile);

impl RepositoryView {
    /// `top_bytes` is the length of the way there from the root of the walk.
    pub fn at(top: &Path, top_bytes: usize) -> Self {
        let git = GitDirs::of(top);
        let patterns = || IgnoreFile::of_repository(top, git.as_ref(), top_bytes);
        // The patterns wait for git, which should keep no thread of the pool from working.
        std::thread::scope(|scope| {
            let asked = std::thread::Builder::new().spawn_scoped(scope, patterns);
            let index = git.as_ref().map(|git| GitIndex::read(top, git)).unwrap_or_default();
            Self(index, asked.ok().and_then(|asked| asked.join().ok()).unwrap_or_else(patterns))
        })
    }
}

/// Gives the sorted names in a folder, if it is known to be as it was when they were last read.
pub(super) type KnownNames<'a> = &'a (dyn Fn(&[u8], &FileStatus) -> Option<Vec<&'a [u8]>> + Sync);

pub(super) struct Walk<'a> {
    pub root: &'a Path,
    /// Like git's own folders, these are not entered.
    pub skipped: &'a [PathBuf],
    pub known: KnownNames<'a>,
}

pub(super) fn list(root: &Path, skipped: &[PathBuf]) -> Result<FolderListing> {
    Walk { root, skipped, known: &|_, _| None }.list(&RepositoryView::at(root, 0))
}

/// The paths that git would list as tracked or untracked, for comparing the two.
pub fn files_not_ignored(root: &Path) -> Result<Vec<PathBuf>> {
    let listing = list(root, &[])?;
    let files = listing.all().into_iter().filter(|(_, it)| !it.is_ignored && !it.is_folder());
    Ok(files.map(|(path, _)| as_path(path).to_owned()).collect())
}

struct PathBudget {
    limit: usize,
    seen: AtomicUsize,
}

#[derive(Clone, Copy)]
struct WalkScope<'a> {
    rules: &'a IgnoreRules<'a>,
    tracked: Tracked<'a>,
    /// How much of a path leads to the top of the repository that `tracked` belongs to.
    top_bytes: usize,
    /// Inside an ignored folder, all that is not tracked is ignored.
    is_matched: bool,
    /// Inside a cache, what is ignored is not covered.
    is_generated: bool,
    room: &'a PathBudget,
    skipped: &'a [&'a [u8]],
}

impl PathBudget {
    fn new(limit: usize) -> Self {
        Self { limit, seen: AtomicUsize::new(0) }
    }

    fn is_spent(&self) -> bool {
        self.seen.load(Ordering::Relaxed) > self.limit
    }
}

impl Walk<'_> {
    /// `view` is that of the root.
    pub fn list(&self, view: &RepositoryView) -> Result<FolderListing> {
        let skipped = self.skipped.iter().filter_map(|path| path.strip_prefix(self.root).ok());
        let (rules, room) =
            (IgnoreRules { file: &view.1, outer: None }, PathBudget::new(MAX_PATHS));
        let scope = WalkScope {
            rules: &rules,
            tracked: view.0.all(),
            top_bytes: 0,
            is_matched: false,
            is_generated: false,
            room: &room,
            skipped: &Vec::from_iter(skipped.map(|path| path.as_os_str().as_bytes())),
        };
        let (listed, root) = (self.folder(b"", None, scope), self.root.display());
        ensure!(
            !room.is_spent(),
            "{root} holds more than {MAX_PATHS} files; list the bulky folders in .gitignore"
        );
        listed.map_err(|error| anyhow::anyhow!("{root}: {error}"))
    }

    /// `prefix` is empty or ends in a slash.
    fn folder(
        &self,
        prefix: &[u8],
        known: Option<Vec<&[u8]>>,
        scope: WalkScope<'_>,
    ) -> io::Result<FolderListing> {
        if memchr::memchr_iter(b'/', prefix).count() > MAX_DEPTH || scope.room.is_spent() {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        priority::give_way();
        let folder = self.root.join(as_path(prefix));
        let read: Vec<_>;
        let is_sorted = known.is_some();
        let mut names = match known {
            Some(names) => names,
            None => {
                let entries = fs::read_dir(&folder)?.take(scope.room.limit + 1);
                read = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
                read.iter().map(|name| name.as_bytes()).collect()
            }
        };
        scope.room.seen.fetch_add(names.len(), Ordering::Relaxed);
        if scope.room.is_spent() {
            return Ok(FolderListing::default());
        }
        if !is_sorted {
            names.sort_unstable();
        }
        let git = names.binary_search(&&b".git"[..]).map(|index| names.remove(index));

        let is_submodule = |top: &[u8]| scope.tracked.reaches(&top[scope.top_bytes..]);
        let top =
            prefix.strip_suffix(b"/").filter(|_| git.is_ok() && GitDirs::of(&folder).is_some());
        let nested = top.filter(|top| !scope.is_matched || is_submodule(top));
        let nested = nested.map(|_| RepositoryView::at(&folder, prefix.len()));
        let nested_rules;
        let mut scope = scope;
        if let Some(RepositoryView(index, file)) = &nested {
            nested_rules = IgnoreRules { file, outer: None };
            (scope.rules, scope.tracked) = (&nested_rules, index.all());
            (scope.top_bytes, scope.is_matched, scope.is_generated) = (prefix.len(), false, false);
        }
        let file = (!scope.is_matched && names.binary_search(&&b".gitignore"[..]).is_ok())
            .then(|| scope.rules.file.sibling(&folder.join(".gitignore"), prefix.len()));
        let own_rules = file.as_ref().map(|file| IgnoreRules { file, outer: Some(scope.rules) });
        // Many tools have their folder ignore itself.
        let ignores_all = |rules: &IgnoreRules| rules.ignore(&[prefix, b"-"].concat(), false);
        scope.is_generated |= !prefix.is_empty()
            && own_rules.as_ref().is_some_and(ignores_all)
            && is_generated_folder(&folder);
        scope.rules = own_rules.as_ref().unwrap_or(scope.rules);
        scope.tracked = scope.tracked.below(&prefix[scope.top_bytes..]);

        let (paths, mut entries) = examine(&File::open(&folder)?, prefix, &names, scope);
        let folders: Vec<_> = entries.iter_mut().filter(|(_, found)| found.is_folder()).collect();
        let enter = |(range, found): &mut (Range<usize>, _)| {
            self.enter(&paths[range.clone()], found, scope)
        };
        let mut below: Vec<_> = folders.into_par_iter().filter_map(enter).collect();
        below.sort_by(|a, b| a.prefix().cmp(b.prefix()));
        Ok(FolderListing {
            paths,
            prefix_bytes: prefix.len(),
            entries,
            below,
            has_git: git.is_ok(),
        })
    }

    fn enter(
        &self,
        path: &[u8],
        found: &mut WalkEntry,
        outer: WalkScope<'_>,
    ) -> Option<FolderListing> {
        let is_generated = outer.is_generated
            || (found.is_matched && is_generated_folder(&self.root.join(as_path(path))));
        let own_room = PathBudget::new(MAX_IGNORED_PATHS);
        let has_own_room = found.is_ignored && outer.room.limit > MAX_IGNORED_PATHS;
        let room = if has_own_room { &own_room } else { outer.room };
        let scope = WalkScope { is_matched: found.is_matched, is_generated, room, ..outer };
        let list =
            || self.folder(&[path, b"/"].concat(), (self.known)(path, &found.status?), scope).ok();
        let below = (!is_generated || !found.is_ignored).then(list).flatten();
        let Some(below) = below.filter(|_| !room.is_spent()) else {
            found.status = None;
            return None;
        };
        let inside = &below.entries;
        found.is_ignored |= !inside.is_empty() && inside.iter().all(|(_, it)| it.is_ignored);
        found.has_git = below.has_git;
        Some(below)
    }
}

/// The paths and entries of a folder's listing. A name that has gone since is left out.
fn examine(
    folder: &File,
    prefix: &[u8],
    names: &[&[u8]],
    scope: WalkScope<'_>,
) -> (Vec<u8>, Vec<(Range<usize>, WalkEntry)>) {
    let name_bytes: usize = names.iter().map(|name| name.len()).sum();
    let mut paths = Vec::with_capacity(prefix.len() * (names.len() + 1) + name_bytes);
    paths.extend_from_slice(prefix);
    let mut add = |name: &&[u8]| {
        let start = paths.len();
        paths.extend_from_slice(prefix);
        paths.extend_from_slice(name);
        start..paths.len()
    };
    let ranges: Vec<_> = names.iter().map(&mut add).collect();
    let look = |rest: &mut Tracked<'_>, range: Range<usize>| {
        let path = &paths[range.clone()];
        match FileStatus::inside(folder, as_path(&path[prefix.len()..])) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            status => Some((range, judge(path, status.ok(), scope, rest))),
        }
    };
    let mut entries = Vec::with_capacity(names.len());
    let mut rest = scope.tracked;
    if names.len() > FILES_FOR_ONE_THREAD {
        let shares = ranges.into_par_iter().with_min_len(FILES_FOR_ONE_THREAD);
        entries.par_extend(shares.map_with(rest, look).flatten_iter());
    } else {
        entries.extend(ranges.into_iter().filter_map(|range| look(&mut rest, range)));
    }
    (paths, entries)
}

/// `rest` is the part of the index that comes after the folder's earlier names.
fn judge(
    path: &[u8],
    status: Option<FileStatus>,
    scope: WalkScope<'_>,
    rest: &mut Tracked<'_>,
) -> WalkEntry {
    let is_folder = status.is_some_and(|status| status.kind == FileKind::Folder);
    let in_repository = &path[scope.top_bytes..];
    let tracked = (!is_folder).then(|| rest.next_id(in_repository)).flatten();
    let is_matched = tracked.is_none() && (scope.is_matched || scope.rules.ignore(path, is_folder));
    let is_skipped = scope.skipped.contains(&path);
    let is_ignored =
        is_skipped || (is_matched && !(is_folder && scope.tracked.reaches(in_repository)));
    let is_covered = !(is_skipped || is_ignored && scope.is_generated);
    let status = status.filter(|status| is_covered && status.kind != FileKind::Other);
    let in_git = tracked.filter(|_| scope.top_bytes == 0);
    WalkEntry { status, in_git, is_ignored, has_git: false, is_matched }
}
