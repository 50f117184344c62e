//! Making an index that was copied along with its files describe the copies.
//!
//! Git would find that out by hashing every file, on one thread. But a file that has kept the times
//! at which git last read it, until after it was copied, has a copy that is just as clean.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sha1::{Digest, Sha1};

use crate::workspace::index::{self, STAT_BYTES};
use crate::workspace::snapshot::CopiedFile;
use crate::workspace::{FileStatus, GitDirs, clock};

const SHA1_BYTES: usize = 20;

/// Updates the index of the repository at `folder` with the times of the copied `files`, which are
/// sorted. `top` is that repository's prefix in their paths. The index must have the modification
/// time of the original. Returns whether that left git nothing to check.
pub(super) fn restamp(folder: &Path, top: &[u8], files: &[CopiedFile<'_>]) -> Option<bool> {
    let git = GitDirs::of(folder).filter(|git| index::id_bytes(git) == SHA1_BYTES)?;
    let file = git.own.join("index");
    let (index, mut bytes) = (file.metadata().ok()?, fs::read(&file).ok()?);
    let owner = git.own.metadata().ok().map(|about| [about.uid(), about.gid()])?;
    let stamps = index::parse(&bytes, SHA1_BYTES, |at, path, _| {
        let path = [top, path].concat();
        let CopiedFile { original, copy, .. } =
            &files[files.binary_search_by(|file| file.path.cmp(&path)).ok()?];
        let known = &bytes[at..][..STAT_BYTES];
        // A file of the same second as the index may have changed again unseen.
        let is_clean = original.modified.0 < index.mtime() && stat(original, known, None) == known;
        is_clean.then(|| (at, stat(copy, known, Some(owner))))
    })?;
    let is_whole = stamps.iter().all(Option::is_some);
    for (at, stamp) in stamps.into_iter().flatten() {
        bytes[at..][..STAT_BYTES].copy_from_slice(&stamp);
    }
    let (content, checksum) = bytes.split_last_chunk_mut::<SHA1_BYTES>()?;
    *checksum = Sha1::digest(content).into();
    let draft = git.own.join("index.new");
    fs::write(&draft, bytes).and_then(|()| fs::rename(draft, file)).ok()?;
    Some(is_whole)
}

/// The numbers that git has, with those that tell a change as they are in `status`.
fn stat(status: &FileStatus, known: &[u8], owner: Option<[u32; 2]>) -> Vec<u8> {
    let (changed, modified) = (status.changed, status.modified);
    let times = [changed / clock::SECOND, changed % clock::SECOND, modified.0, modified.1];
    let others = [(5, status.inode as u32), (9, status.bytes as u32)];
    let numbers = (0..).zip(times.map(|time| time as u32)).chain(others);
    let mut stat = known.to_vec();
    for (place, number) in numbers.chain((7..).zip(owner.into_iter().flatten())) {
        stat[place * 4..][..4].copy_from_slice(&number.to_be_bytes());
    }
    stat
}
