//! Taking a snapshot.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use rayon::prelude::*;

use super::item::{MAX_FILE_BYTES, as_path};
use super::priority;
use super::snapshot::{Copies, Snapshot, SnapshotEntry};
use super::status::{FileKind, FileStatus};
use super::walk::{RepositoryView, Walk, WalkEntry};
use super::{ContentId, Item, clock};

pub struct SnapshotScan<'a> {
    pub root: &'a Path,
    pub skipped: &'a [PathBuf],
    /// Gives a snapshot. A file or folder that has not been touched since then is not read again.
    pub earlier: &'a (dyn Fn() -> Result<Arc<Snapshot>> + Sync),
    /// How much content the snapshot may need copies of. Files past that are `Unsaved`.
    pub max_copied_bytes: u64,
    pub keep: &'a (dyn Fn(Copies) -> Result<()> + Sync),
}

/// A file whose content the earlier snapshot cannot vouch for.
struct Unread<'a> {
    index: usize,
    path: &'a [u8],
    entry: SnapshotEntry,
    status: FileStatus,
    in_git: Option<ContentId>,
}

impl SnapshotScan<'_> {
    /// Content is named by its bytes on disk. It is left to git only where git has those very
    /// bytes, so filters and line-end conversion need no attention.
    pub fn take(&self) -> Result<Snapshot> {
        priority::as_snapshot(|| self.scan())
    }

    fn scan(&self) -> Result<Snapshot> {
        let began = clock::now();
        let (view, earlier) = rayon::join(|| RepositoryView::at(self.root, 0), self.earlier);
        let earlier = earlier?;
        let known = |folder: &[u8], status: &FileStatus| earlier.names_in(folder, status);
        let found = Walk { root: self.root, skipped: self.skipped, known: &known }.list(&view)?;
        let mut old = earlier.entries.iter().peekable();
        let (mut snapshot, mut unread) = (Snapshot::with_room(found.size()), Vec::new());
        let mut copied_bytes = 0;
        found.visit(&mut |path, &WalkEntry { status, in_git, is_ignored, has_git, .. }| {
            let mut same = old.next_if(|old| earlier.path_of(old) == path);
            if same.is_none() {
                while old.next_if(|old| earlier.path_of(old) < path).is_some() {}
                same = old.next_if(|old| earlier.path_of(old) == path);
            }
            let index = snapshot.entries.len();
            let entry = snapshot.push(path, SnapshotEntry::new(is_ignored));
            let Some(status) = status else { return };
            let stamp = status.stamp(began);
            if status.kind == FileKind::Folder {
                entry.item = Item::Folder { mode: status.permission_bits() };
                entry.stamp = stamp.filter(|_| !has_git).unwrap_or(0);
            } else if is_ignored {
                entry.item = Item::unsaved(&status);
            } else {
                (entry.inode, entry.stamp) = (status.inode, stamp.unwrap_or(0));
                let is_kept = |old: &SnapshotEntry| old.copied || old.item.content() == in_git;
                match same.filter(|old| Some(old.stamp) == stamp && is_kept(old)) {
                    Some(old) => (entry.item, entry.copied) = (old.item, old.copied),
                    None => unread.push(Unread { index, path, entry: *entry, status, in_git }),
                }
                copied_bytes += if entry.copied { status.bytes } else { 0 };
            }
        });
        self.read(&mut unread, &AtomicU64::new(copied_bytes))?;
        unread.into_iter().for_each(|file| snapshot.entries[file.index] = file.entry);
        snapshot.divide_into_pages(&earlier);
        // Freeing these takes milliseconds, for which a command would wait.
        rayon::spawn(move || drop((view, found, earlier)));
        Ok(snapshot)
    }

    fn read(&self, unread: &mut [Unread<'_>], copied_bytes: &AtomicU64) -> Result<()> {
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
            for Unread { path, entry, status, in_git, .. } in batch {
                priority::give_way();
                let (item, content) = if in_git.is_some() || has_room(status.bytes) {
                    Item::read_known(&self.root.join(as_path(path)), status)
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
