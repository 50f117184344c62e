//! Quick answers from git's index, without starting git.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::FxHashSet;

use super::gitignore::{IgnoreFile, IgnoreRules};
use super::index::{self, GitIndex, Tracked};
use super::item::as_path;
use super::{ContentId, FileKind, FileStatus, GitDirs, read_plain_file};
use crate::files;

const MAX_QUICK_INDEX_BYTES: u64 = 64 << 10;
/// This many files are compared in about a millisecond.
const MAX_QUICK_FILES: usize = 400;
/// Listing a folder takes as long as looking at this many files.
const FILES_PER_FOLDER: usize = 3;
const MAX_HASHED_BYTES: u64 = 256 << 10;
const MAX_FOLDER_ENTRIES: usize = 1_000;
/// An untracked folder is listed once this many of its entries have shown no file.
const MAX_UNTRACKED_ENTRIES: usize = 100;

/// The files that git tracks below a folder, each of which can be ticked off.
#[derive(Default)]
pub struct TrackedFiles {
    top: PathBuf,
    prefix: Vec<u8>,
    index: GitIndex,
    marks: Vec<AtomicBool>,
}

impl TrackedFiles {
    /// None, outside a repository or for anything but a folder.
    pub fn below(folder: &Path) -> Self {
        let mut tops = folder.ancestors().filter(|_| folder.is_dir());
        let Some((top, git)) = tops.find_map(|top| Some((top, GitDirs::of(top)?))) else {
            return Self::default();
        };
        let inside = folder.strip_prefix(top).unwrap_or(folder).as_os_str().as_bytes();
        let prefix = if inside.is_empty() { Vec::new() } else { [inside, b"/"].concat() };
        let index = GitIndex::read(top, &git);
        let marks = index.all().paths().map(|_| AtomicBool::new(false)).collect();
        Self { top: top.into(), prefix, index, marks }
    }

    /// Ticks off paths. A folder's files come together, so it keeps that folder's part of the index.
    pub fn marker(&self) -> impl FnMut(&Path) + Send {
        let all = self.index.all();
        let (mut folder, mut first, mut below) = (Vec::new(), 0, all);
        move |path| {
            let inside = files::below(path, &self.top).as_os_str().as_bytes();
            let prefix = &inside[..memchr::memrchr(b'/', inside).map_or(0, |slash| slash + 1)];
            if prefix != folder {
                (folder, first, below) = (prefix.into(), all.position(prefix), all.below(prefix));
            }
            let at = below.position(inside);
            if below.has_at(at, inside) {
                self.marks[first + at].store(true, Ordering::Relaxed);
            }
        }
    }

    pub fn unmarked(&self) -> impl Iterator<Item = PathBuf> {
        // A file with a conflict is listed once for each side.
        let mut last: &[u8] = &[];
        let files = self.index.all().paths().zip(&self.marks).filter(move |(path, mark)| {
            std::mem::replace(&mut last, path) != *path
                && !mark.load(Ordering::Relaxed)
                && path.starts_with(&self.prefix)
                && !path.split(|&byte| byte == b'/').any(|name| name == b".." || name.is_empty())
        });
        files.map(|(path, _)| self.top.join(as_path(path)))
    }
}

/// Whether [`short_status`] has the time to look at all that the index holds.
pub fn is_quick_to_compare(top: &Path, git: &GitDirs) -> bool {
    small_index(top, git).is_some()
}

fn small_index(top: &Path, git: &GitDirs) -> Option<GitIndex> {
    FileStatus::at(&git.own.join("index")).filter(|it| it.bytes <= MAX_QUICK_INDEX_BYTES)?;
    let index = GitIndex::read(top, git);
    let folders =
        index.all().paths().flat_map(|path| memchr::memchr_iter(b'/', path).map(|at| &path[..at]));
    let work = index.all().paths().len() + FILES_PER_FOLDER * FxHashSet::from_iter(folders).len();
    (work <= MAX_QUICK_FILES).then_some(index)
}

/// How the files differ from the index, as the letters and paths of `git status --short`. `None` if
/// that would take more than a moment. Only the usual place of the user's ignore file is known.
pub fn short_status(
    top: &Path,
    git: &GitDirs,
    home: &Path,
) -> Option<Vec<(&'static str, PathBuf)>> {
    let file = git.own.join("index");
    let written = FileStatus::at(&file)?.modified;
    let bytes = read_plain_file(&file, MAX_QUICK_INDEX_BYTES).ok()?;
    if index::may_hide_changes(git) || index::id_bytes(git) != 20 {
        return None;
    }
    let tracked = small_index(top, git)?;
    let (mut changes, mut room) = (Vec::new(), MAX_HASHED_BYTES);
    let known = index::parse(&bytes, 20, |at, path, id| {
        let number = |field: usize| {
            bytes[at + 4 * field..].first_chunk().map_or(0, |it| u32::from_be_bytes(*it))
        };
        let (path, is_unmerged) = (as_path(path), bytes[at + index::STAT_BYTES + 20] & 0x30 != 0);
        let letters = match FileStatus::at(&top.join(path)) {
            _ if is_unmerged => "UU",
            None => " D",
            Some(now) if now.kind != FileKind::File => return Some(()),
            Some(now) if now.bytes != u64::from(number(9)) && number(9) != 0 => " M",
            // A file that is as new as the index may have changed again within the clock's tick.
            Some(now)
                if now.modified == (number(2).into(), number(3).into())
                    && now.modified < written =>
            {
                return Some(());
            }
            Some(now) => {
                room = room.checked_sub(now.bytes)?;
                let content = read_plain_file(&top.join(path), now.bytes).ok()?;
                if ContentId::of(&content) == id {
                    return Some(());
                }
                " M"
            }
        };
        changes.push((letters, path.to_owned()));
        Some(())
    })?;
    known.into_iter().collect::<Option<()>>()?;
    changes.dedup();
    let shared = [home.join(".config/git/ignore"), git.common.join("info/exclude")];
    let shared = shared.map(|file| read_plain_file(&file, MAX_HASHED_BYTES).unwrap_or_default());
    let rules =
        IgnoreRules { file: &IgnoreFile::parse(&shared.join(&b'\n'), 0, false), outer: None };
    let mut untracked = BTreeSet::new();
    find_untracked(top, b"", tracked.all(), &rules, &mut untracked)?;
    changes.extend(untracked.into_iter().map(|path| ("??", path)));
    Some(changes)
}

/// Whether the index has changed since its last tree was written. Only git can say how.
pub fn may_have_staged_changes(git: &GitDirs) -> bool {
    let index = read_plain_file(&git.own.join("index"), MAX_QUICK_INDEX_BYTES).unwrap_or_default();
    // After the extension's length come the empty path of the root and its count of entries.
    let is_current = |at: usize| matches!(index.get(at + 8..at + 10), Some([0, b'0'..=b'9']));
    !index.is_empty() && !memchr::memmem::find_iter(&index, b"TREE").any(is_current)
}

/// Enters only the folders in which something is tracked. Any other is listed as a whole.
fn find_untracked(
    top: &Path,
    prefix: &[u8],
    tracked: Tracked<'_>,
    outer: &IgnoreRules<'_>,
    found: &mut BTreeSet<PathBuf>,
) -> Option<()> {
    let folder = top.join(as_path(prefix));
    let file = &outer.file.sibling(&folder.join(".gitignore"), prefix.len());
    let rules = IgnoreRules { file, outer: Some(outer) };
    for (count, entry) in fs::read_dir(&folder).ok()?.flatten().enumerate() {
        (count < MAX_FOLDER_ENTRIES).then_some(())?;
        let (name, is_folder) = (entry.file_name(), entry.file_type().ok()?.is_dir());
        let mut path = [prefix, name.as_bytes()].concat();
        if name == ".git" || tracked.id_of(&path).is_some() || rules.ignore(&path, is_folder) {
            continue;
        }
        path.extend(is_folder.then_some(b'/'));
        let inside = tracked.below(&path);
        if is_folder && inside.paths().len() > 0 {
            find_untracked(top, &path, inside, &rules, found)?;
        } else if !is_folder || may_hold_files(top, &path, &rules, &mut { MAX_UNTRACKED_ENTRIES }) {
            found.insert(as_path(&path).to_owned());
        }
    }
    Some(())
}

/// Whether an untracked folder may hold a file that is not ignored. Each entry takes up `room`.
fn may_hold_files(top: &Path, prefix: &[u8], outer: &IgnoreRules<'_>, room: &mut usize) -> bool {
    let folder = top.join(as_path(prefix));
    let own = read_plain_file(&folder.join(".gitignore"), 1_000).unwrap_or_default();
    // A cache or a virtual environment ignores all of itself.
    if own.split(|&byte| byte == b'\n').any(|line| line == b"*") {
        return false;
    }
    let file = &outer.file.sibling(&folder.join(".gitignore"), prefix.len());
    let rules = IgnoreRules { file, outer: Some(outer) };
    folder.read_dir().into_iter().flatten().flatten().any(|entry| {
        let is_folder = entry.file_type().is_ok_and(|it| it.is_dir());
        let path = [prefix, entry.file_name().as_bytes()].concat();
        *room = room.saturating_sub(1);
        *room == 0
            || !rules.ignore(&path, is_folder)
                && (!is_folder || may_hold_files(top, &[&path[..], b"/"].concat(), &rules, room))
    })
}
