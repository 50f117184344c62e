//! What all of a project's files hold at one moment.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use rayon::prelude::*;

use super::item::MAX_FILE_BYTES;
use super::status::{FileKind, FileStatus, stable_hash};
use super::walk::{self, WalkEntry, as_path};
use super::{ContentId, Item, clock};

#[derive(Default)]
pub struct Snapshot {
    /// Sorted by path.
    entries: Vec<SnapshotEntry>,
}

struct SnapshotEntry {
    path: Box<[u8]>,
    item: Item,
    inode: u64,
    /// Stands for the file's size and times. Zero if they cannot vouch for its content.
    stamp: u64,
    /// Whether the content was copied, as opposed to being left to git.
    copied: bool,
}

/// A path whose item differs. It is relative to the project, unless it lies outside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathChange {
    pub path: PathBuf,
    pub before: Item,
    pub after: Item,
}

/// Content that only clyde will have once its file changes.
pub type Copies = Vec<(ContentId, Vec<u8>)>;

pub struct SnapshotScan<'a> {
    pub root: &'a Path,
    pub skipped: &'a [PathBuf],
    /// Loads a snapshot. A file that has not been touched since then is not read again.
    pub earlier: &'a (dyn Fn() -> Result<Snapshot> + Sync),
    /// How much content the snapshot may need copies of. Files past that are `Unsaved`.
    pub max_copied_bytes: u64,
    pub keep: &'a (dyn Fn(Copies) -> Result<()> + Sync),
}

/// A file whose content the earlier snapshot cannot vouch for.
struct Unread<'a> {
    entry: &'a mut SnapshotEntry,
    status: FileStatus,
    in_git: Option<ContentId>,
}

impl SnapshotScan<'_> {
    /// Content is named by its bytes on disk. It is left to git only where git has those very
    /// bytes, so filters and line-end conversion need no attention.
    pub fn take(&self) -> Result<Snapshot> {
        let began = clock::now();
        let (found, earlier) = rayon::join(|| walk::list(self.root, self.skipped), self.earlier);
        let (found, earlier) = (found?, earlier?);
        let mut earlier = earlier.entries.into_iter().peekable();
        let (mut entries, mut doubts) = (Vec::with_capacity(found.len()), Vec::new());
        let mut copied_bytes = 0;
        for WalkEntry { path, status, in_git, .. } in found {
            while earlier.next_if(|old| old.path < path).is_some() {}
            let old = earlier.next_if(|old| old.path == path);
            let mut entry =
                SnapshotEntry { path, item: Item::Uncovered, inode: 0, stamp: 0, copied: false };
            match status {
                None => {}
                Some(status) if status.kind == FileKind::Folder => {
                    entry.item = Item::Folder { mode: status.permission_bits() };
                }
                Some(status) => {
                    let stamp = status.stamp(began);
                    (entry.inode, entry.stamp) = (status.inode, stamp.unwrap_or(0));
                    let is_kept = |old: &SnapshotEntry| old.copied || old.item.content() == in_git;
                    match old.filter(|old| Some(old.stamp) == stamp && is_kept(old)) {
                        Some(old) => (entry.item, entry.copied) = (old.item, old.copied),
                        None => doubts.push((entries.len(), status, in_git)),
                    }
                    copied_bytes += if entry.copied { status.bytes } else { 0 };
                }
            }
            entries.push(entry);
        }
        let mut doubts = doubts.into_iter().peekable();
        let unread = entries.iter_mut().enumerate().filter_map(|(index, entry)| {
            let (_, status, in_git) = doubts.next_if(|doubt| doubt.0 == index)?;
            Some(Unread { entry, status, in_git })
        });
        self.read(unread.collect(), &AtomicU64::new(copied_bytes))?;
        Ok(Snapshot { entries })
    }

    fn read(&self, mut unread: Vec<Unread<'_>>, copied_bytes: &AtomicU64) -> Result<()> {
        const BATCH_BYTES: usize = 4 << 20;
        // Small files first, so that a few large ones cannot use up the room.
        unread.sort_by_key(|file| file.status.bytes);
        let has_room = |bytes: u64| {
            let add = |used: u64| Some(used + bytes).filter(|sum| *sum <= self.max_copied_bytes);
            bytes <= MAX_FILE_BYTES
                && copied_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
        };
        unread.chunks_mut(256).par_bridge().try_for_each(|batch| {
            let (mut copies, mut held) = (Copies::new(), 0);
            for Unread { entry, status, in_git } in batch {
                let (item, content) = if in_git.is_some() || has_room(status.bytes) {
                    Item::read_known(&self.root.join(as_path(&entry.path)), status)
                } else {
                    (Item::unsaved(status), Vec::new())
                };
                entry.item = item;
                match item.content() {
                    id @ Some(_) if id == *in_git => {}
                    Some(id) if in_git.is_none() || has_room(status.bytes) => {
                        entry.copied = true;
                        held += content.len();
                        copies.push((id, content));
                    }
                    _ => (entry.item, entry.stamp) = (Item::unsaved(status), 0),
                }
                if held > BATCH_BYTES {
                    (self.keep)(std::mem::take(&mut copies))?;
                    held = 0;
                }
            }
            (self.keep)(copies)
        })
    }
}

impl Snapshot {
    fn entry(&self, path: &[u8]) -> Option<&SnapshotEntry> {
        self.entries.get(self.entries.binary_search_by(|entry| (*entry.path).cmp(path)).ok()?)
    }

    pub fn item(&self, path: &Path) -> Item {
        let at = |path: &Path| self.entry(path.as_os_str().as_bytes()).map(|entry| entry.item);
        at(path).unwrap_or_else(|| {
            let hidden =
                path.is_absolute() || path.ancestors().find_map(at) == Some(Item::Uncovered);
            if hidden { Item::Uncovered } else { Item::Absent }
        })
    }

    pub fn inodes(&self) -> impl Iterator<Item = u64> {
        self.entries.iter().map(|entry| entry.inode)
    }

    pub fn copied_content(&self) -> impl Iterator<Item = ContentId> {
        self.entries.iter().filter(|entry| entry.copied).filter_map(|entry| entry.item.content())
    }

    /// The differences, by path. Either side of one may be `Uncovered`.
    pub fn changes_to(&self, later: &Self) -> Vec<PathChange> {
        let (mut old, mut new) = (self.entries.iter().peekable(), later.entries.iter().peekable());
        let mut changes = Vec::new();
        while let Some(next) = old.peek().into_iter().chain(new.peek()).map(|&e| &e.path).min() {
            let path = as_path(next);
            let before =
                old.next_if(|e| e.path == *next).map_or_else(|| self.item(path), |e| e.item);
            let after =
                new.next_if(|e| e.path == *next).map_or_else(|| later.item(path), |e| e.item);
            if before != after {
                changes.push(PathChange { path: path.to_owned(), before, after });
            }
        }
        changes
    }

    /// Pages end at paths chosen by their hash, so two snapshots share all but the pages that
    /// hold a change.
    pub fn pages(&self) -> Copies {
        let ends_page = |entry: &SnapshotEntry| {
            stable_hash(entry.path.iter().map(|&byte| byte.into())).is_multiple_of(128)
        };
        let page = |entries: &[SnapshotEntry]| {
            let mut page = Vec::new();
            for entry in entries {
                page.extend_from_slice(&entry.path);
                page.extend_from_slice(&[0, entry.copied.into()]);
                page.extend_from_slice(&entry.item.encode());
                page.extend_from_slice(&entry.inode.to_le_bytes());
                page.extend_from_slice(&entry.stamp.to_le_bytes());
            }
            (ContentId::of(&page), page)
        };
        self.entries.par_split_inclusive(ends_page).filter(|it| !it.is_empty()).map(page).collect()
    }

    /// Appends one of [`Self::pages`]. `None` if it is damaged.
    pub fn add_page(&mut self, mut page: &[u8]) -> Option<()> {
        while !page.is_empty() {
            let path = page.split_off(..memchr::memchr(0, page)?)?.into();
            let copied = page.split_off(..2)? == [0, 1];
            let item = Item::decode(page.split_off(..Item::ENCODED_BYTES)?.try_into().ok()?);
            let mut number = || Some(u64::from_le_bytes(page.split_off(..8)?.try_into().ok()?));
            self.entries.push(SnapshotEntry {
                path,
                item,
                inode: number()?,
                stamp: number()?,
                copied,
            });
        }
        Some(())
    }
}

impl PathChange {
    /// Whether more than a folder's presence or mode differs.
    pub fn is_of_file(&self) -> bool {
        [self.before, self.after].iter().any(|item| !item.is_folder() && *item != Item::Absent)
    }

    pub fn is_covered(&self) -> bool {
        self.before != Item::Uncovered && self.after != Item::Uncovered
    }

    pub fn verb(&self) -> &'static str {
        match (self.before, self.after) {
            (Item::Absent, _) => "create",
            (_, Item::Absent) => "delete",
            (before, after) if before.is_folder() && !after.is_folder() => "create",
            (before, after) if after.is_folder() && !before.is_folder() => "delete",
            _ => "change",
        }
    }
}
