//! Reading which files git tracks, without running git.

use super::{ContentId, GitDirs};

/// Ten numbers at the start of each entry, by which git tells that a file has not changed.
pub(super) const STAT_BYTES: usize = 40;

type IndexEntry = (Box<[u8]>, ContentId);

/// An index that is missing or not understood is empty, which only means that more is copied.
#[derive(Default)]
pub(super) struct GitIndex {
    /// Sorted by path.
    files: Vec<IndexEntry>,
}

/// Part of an index. A walk narrows it in each folder, which keeps its searches short.
#[derive(Clone, Copy)]
pub(super) struct Tracked<'a>(&'a [IndexEntry]);

impl GitIndex {
    pub fn read(git: &GitDirs) -> Self {
        let index = git.own.join("index");
        let bytes = index.is_file().then(|| std::fs::read(index).ok()).flatten();
        let files = |bytes: Vec<u8>| parse(&bytes, id_bytes(git), |_, path, id| (path.into(), id));
        Self { files: bytes.and_then(files).unwrap_or_default() }
    }

    pub fn all(&self) -> Tracked<'_> {
        Tracked(&self.files)
    }
}

impl<'a> Tracked<'a> {
    fn starting_at(self, path: &[u8]) -> &'a [IndexEntry] {
        &self.0[self.0.partition_point(|(other, _)| **other < *path)..]
    }

    pub fn id_of(self, path: &[u8]) -> Option<ContentId> {
        self.starting_at(path).first().filter(|(found, _)| **found == *path).map(|(_, id)| *id)
    }

    /// `prefix` is empty or ends in a slash.
    pub fn below(self, prefix: &[u8]) -> Self {
        let rest = self.starting_at(prefix);
        Self(&rest[..rest.partition_point(|(path, _)| path.starts_with(prefix))])
    }

    /// Whether git tracks this path or anything below it.
    pub fn reaches(self, path: &[u8]) -> bool {
        self.id_of(path).is_some() || !self.below(&[path, b"/"].concat()).0.is_empty()
    }
}

pub(super) fn id_bytes(git: &GitDirs) -> usize {
    let config = crate::text::read(&git.common.join("config")).unwrap_or_default();
    let is_sha256 = |line: &str| line.contains("objectformat") && line.contains("sha256");
    if config.to_lowercase().lines().any(is_sha256) { 32 } else { 20 }
}

/// Versions 2 to 4 of the format in git's `gitformat-index` manual. `entry` is given each one's
/// offset, path and content.
pub(super) fn parse<T>(
    index: &[u8],
    id_bytes: usize,
    entry: impl Fn(usize, &[u8], ContentId) -> T,
) -> Option<Vec<T>> {
    const HAS_MORE_FLAGS: u8 = 0x40;
    let mut rest = index.strip_prefix(b"DIRC")?;
    let mut number = || Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?));
    let (version, count) = (number().filter(|version| (2..=4).contains(version))?, number()?);
    let mut files = Vec::new();
    let mut path = Vec::new();
    for _ in 0..count {
        let length_at_start = rest.len();
        rest.split_off(..STAT_BYTES)?;
        let id = ContentId(*rest.split_off(..id_bytes)?.first_chunk()?);
        if rest.split_off(..2)?.first()? & HAS_MORE_FLAGS != 0 {
            rest.split_off(..2)?;
        }
        let shared = if version == 4 { path.len().checked_sub(varint(&mut rest)?)? } else { 0 };
        path.truncate(shared);
        path.extend_from_slice(rest.split_off(..memchr::memchr(0, rest)?)?);
        let padding = if version == 4 { 1 } else { 8 - (length_at_start - rest.len()) % 8 };
        rest.split_off(..padding)?;
        files.push(entry(index.len() - length_at_start, &path, id));
    }
    Some(files)
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *rest.split_off_first()?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
