//! Reading which files git tracks. Git is asked only for an index that is split, sparse or unknown.

use std::fs::File;
use std::path::Path;

use memmap2::Mmap;

use super::{ContentId, GitDirs, git};

/// Ten numbers at the start of each entry, by which git tells that a file has not changed.
pub(super) const STAT_BYTES: usize = 40;

/// An index that git cannot read either is empty.
#[derive(Default)]
pub(super) struct GitIndex {
    /// All the paths, one after another.
    paths: Vec<u8>,
    /// Sorted by path.
    files: Vec<IndexEntry>,
}

/// Where its path starts and ends, and its content.
type IndexEntry = (u32, u32, ContentId);

/// Part of an index. A walk narrows it in each folder, which keeps its searches short.
#[derive(Clone, Copy)]
pub(super) struct Tracked<'a> {
    paths: &'a [u8],
    files: &'a [IndexEntry],
}

impl GitIndex {
    pub fn read(top: &Path, git: &GitDirs) -> Self {
        let index = git.own.join("index");
        let bytes = index.is_file().then(|| mapped(&index)).flatten();
        let own = |bytes: &[u8]| {
            let mut paths = Vec::with_capacity(bytes.len() / 2);
            let files = parse(bytes, id_bytes(git), |_, path, id| entry(&mut paths, path, id))?;
            Some(Self { paths, files })
        };
        bytes.and_then(|bytes| own(&bytes).or_else(|| Self::ask_git(top))).unwrap_or_default()
    }

    fn ask_git(top: &Path) -> Option<Self> {
        let (listed, mut paths) = (git::run(top, &["ls-files", "--stage", "-z"]).ok()?, Vec::new());
        let file = |record: &[u8]| {
            let id = ContentId::from_hex(record.split(|&byte| byte == b' ').nth(1)?)?;
            Some(entry(&mut paths, &record[memchr::memchr(b'\t', record)? + 1..], id))
        };
        let files = git::records(&listed).map(file).collect::<Option<_>>()?;
        Some(Self { paths, files })
    }

    pub fn all(&self) -> Tracked<'_> {
        Tracked { paths: &self.paths, files: &self.files }
    }
}

/// `partition_point` for a run that is likely to be a small part of all. It stays in the cache.
pub(super) fn short_run<T>(all: &[T], is_in: impl Fn(&T) -> bool) -> usize {
    let mut bound = 1;
    while all.get(bound - 1).is_some_and(&is_in) {
        bound *= 4;
    }
    let start = bound / 4;
    start + all[start..bound.min(all.len())].partition_point(is_in)
}

/// Reading a large index would cost as much again as parsing it.
fn mapped(index: &Path) -> Option<Mmap> {
    // SAFETY: git never writes into an index, and maps it too. It replaces the file with another.
    unsafe { Mmap::map(&File::open(index).ok()?) }.ok()
}

fn entry(paths: &mut Vec<u8>, path: &[u8], id: ContentId) -> IndexEntry {
    let start = paths.len() as u32;
    paths.extend_from_slice(path);
    (start, paths.len() as u32, id)
}

impl<'a> Tracked<'a> {
    fn path_of(self, (start, end, _): &IndexEntry) -> &'a [u8] {
        &self.paths[*start as usize..*end as usize]
    }

    fn starting_at(self, path: &[u8]) -> &'a [IndexEntry] {
        &self.files[self.files.partition_point(|other| self.path_of(other) < path)..]
    }

    pub fn paths(self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        self.files.iter().map(move |file| self.path_of(file))
    }

    /// The place among [`Self::paths`] that a path has, or would have.
    pub fn position(self, path: &[u8]) -> usize {
        self.files.len() - self.starting_at(path).len()
    }

    pub fn has_at(self, position: usize, path: &[u8]) -> bool {
        self.files.get(position).is_some_and(|it| self.path_of(it) == path)
    }

    pub fn id_of(self, path: &[u8]) -> Option<ContentId> {
        self.starting_at(path).first().filter(|it| self.path_of(it) == path).map(|(.., id)| *id)
    }

    /// Like [`Self::id_of`], but quicker for paths that are asked for in order.
    pub fn next_id(&mut self, path: &[u8]) -> Option<ContentId> {
        let is_next = |it: &Self| it.files.first().is_some_and(|next| it.path_of(next) == path);
        if !is_next(self) {
            self.files = self.starting_at(path);
            is_next(self).then_some(())?;
        }
        self.files.split_off_first().map(|(.., id)| *id)
    }

    /// `prefix` is empty or ends in a slash.
    pub fn below(self, prefix: &[u8]) -> Self {
        let rest = self.starting_at(prefix);
        Self { files: &rest[..short_run(rest, |it| self.path_of(it).starts_with(prefix))], ..self }
    }

    /// Whether git tracks this path or anything below it.
    pub fn reaches(self, path: &[u8]) -> bool {
        self.id_of(path).is_some() || !self.below(&[path, b"/"].concat()).files.is_empty()
    }
}

/// Whether an entry may be marked `assume-unchanged` or `skip-worktree`.
pub(super) fn may_hide_changes(git: &GitDirs) -> bool {
    const ASSUMED_OR_MORE_FLAGS: u8 = 0xc0;
    let (Some(index), id_bytes) = (mapped(&git.own.join("index")), id_bytes(git)) else {
        return true;
    };
    let is_marked =
        |at: usize, _: &[u8], _| index[at + STAT_BYTES + id_bytes] & ASSUMED_OR_MORE_FLAGS != 0;
    parse(&index, id_bytes, is_marked).is_none_or(|marks| marks.contains(&true))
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
    mut entry: impl FnMut(usize, &[u8], ContentId) -> T,
) -> Option<Vec<T>> {
    const HAS_MORE_FLAGS: u8 = 0x40;
    let mut rest = index.strip_prefix(b"DIRC")?;
    let mut number = || Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?));
    let (version, count) = (number().filter(|version| (2..=4).contains(version))?, number()?);
    let mut files = Vec::with_capacity((count as usize).min(index.len() / STAT_BYTES));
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
    // An extension that is named in lower case changes what the entries mean.
    while rest.len() > id_bytes {
        rest.split_off(..4).filter(|name| name[0].is_ascii_uppercase())?;
        let length = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..length as usize)?;
    }
    (rest.len() == id_bytes).then_some(files)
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
