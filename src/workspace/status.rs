//! What the file system says of a path, in a quarter of the room that `Metadata` takes.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, FileType};

use super::clock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileStatus {
    pub kind: FileKind,
    pub mode: u32,
    pub bytes: u64,
    pub inode: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
    pub(super) changed: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    Link,
    /// A pipe, socket or device.
    Other,
}

impl FileStatus {
    /// A link is not followed.
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }

    /// Like [`Self::at`], for a name in an open folder, which spares the kernel resolving the whole
    /// path.
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub(super) fn inside(folder: &File, name: &Path) -> std::io::Result<Self> {
        let about = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let kind = match FileType::from_raw_mode(about.st_mode) {
            FileType::RegularFile => FileKind::File,
            FileType::Directory => FileKind::Folder,
            FileType::Symlink => FileKind::Link,
            _ => FileKind::Other,
        };
        let changed = (about.st_ctime as i64).saturating_mul(clock::SECOND);
        Ok(Self {
            kind,
            mode: about.st_mode as u32,
            bytes: about.st_size as u64,
            inode: about.st_ino as u64,
            modified: (about.st_mtime as i64, about.st_mtime_nsec as i64),
            changed: changed.saturating_add(about.st_ctime_nsec as i64),
        })
    }

    pub fn of(about: &Metadata) -> Self {
        let kind = match about.file_type() {
            kind if kind.is_file() => FileKind::File,
            kind if kind.is_dir() => FileKind::Folder,
            kind if kind.is_symlink() => FileKind::Link,
            _ => FileKind::Other,
        };
        Self {
            kind,
            mode: about.mode(),
            bytes: about.len(),
            inode: about.ino(),
            modified: (about.mtime(), about.mtime_nsec()),
            changed: clock::changed_at(about),
        }
    }

    pub fn permission_bits(&self) -> u16 {
        (self.mode & 0o7777) as u16
    }

    /// Stays the same as long as the content does, and is never zero. A file that changed within a
    /// tick of `scan_began` could change again and keep its times, so it has none.
    pub fn stamp(&self, scan_began: i64) -> Option<u64> {
        let Self { changed, modified, mode, bytes, inode, .. } = *self;
        let facts = [changed, modified.0, modified.1, mode.into()].map(i64::cast_unsigned);
        (changed.saturating_add(clock::tick(changed)) < scan_began)
            .then(|| stable_hash(facts.into_iter().chain([bytes, inode])) | 1)
    }
}

/// For what is stored, and so cannot use the standard library's changeable hash.
pub(super) fn stable_hash(words: impl Iterator<Item = u64>) -> u64 {
    words.fold(0, |hash, word| {
        let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ (product >> 29)
    })
}
