//! What one path holds.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use sha1::{Digest, Sha1};

use super::status::{FileKind, FileStatus};

/// The content of a larger file is not kept.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// Names content as git names a blob, so that a repository's objects can stand in for copies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ContentId(pub [u8; 20]);

impl ContentId {
    pub fn of(content: &[u8]) -> Self {
        let header = format!("blob {}\0", content.len());
        Self(Sha1::new().chain_update(header).chain_update(content).finalize().into())
    }

    /// Parses an id. A longer one, as in a SHA-256 repository, is cut to its start.
    pub(super) fn from_hex(digits: &[u8]) -> Option<Self> {
        let mut id = Self::default();
        for (byte, pair) in id.0.iter_mut().zip(digits.get(..40)?.chunks(2)) {
            *byte = u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()?;
        }
        Some(id)
    }

    pub fn hex(&self) -> String {
        crate::text::hex(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Absent,
    File {
        id: ContentId,
        mode: u16,
    },
    Link(ContentId),
    Folder {
        mode: u16,
    },
    /// A file that was not read: too large, unreadable or ignored. The id stands for its size, mode
    /// and modification time, which a rename keeps.
    Unsaved(ContentId),
    /// A cache, or a folder that cannot be listed: nothing is known at or below this path.
    Uncovered,
}

impl Item {
    pub const ENCODED_BYTES: usize = 23;

    /// What `path` holds now, with the content of a file or the target of a link.
    /// A path that leads through a link holds nothing.
    pub fn read(path: &Path) -> (Self, Vec<u8>) {
        match fs::symlink_metadata(path) {
            Ok(about) if has_real_parent(path) => Self::read_known(path, &FileStatus::of(&about)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                (Self::Uncovered, Vec::new())
            }
            _ => (Self::Absent, Vec::new()),
        }
    }

    pub fn read_known(path: &Path, status: &FileStatus) -> (Self, Vec<u8>) {
        let mode = status.permission_bits();
        let read = match status.kind {
            FileKind::Folder => Some((Self::Folder { mode }, Vec::new())),
            FileKind::Link => fs::read_link(path).ok().map(|target| {
                let target = target.into_os_string().into_vec();
                (Self::Link(ContentId::of(&target)), target)
            }),
            FileKind::File => read_plain_file(path, MAX_FILE_BYTES)
                .ok()
                .map(|content| (Self::File { id: ContentId::of(&content), mode }, content)),
            FileKind::Other => None,
        };
        read.unwrap_or_else(|| (Self::unsaved(status), Vec::new()))
    }

    /// The id of a file's content, whatever its size.
    pub(super) fn hash_of(path: &Path) -> Option<ContentId> {
        let mut file = path.is_file().then(|| File::open(path).ok())??;
        let mut hash = Sha1::new().chain_update(format!("blob {}\0", file.metadata().ok()?.len()));
        let mut buffer = vec![0; 1 << 20];
        loop {
            match file.read(&mut buffer).ok()? {
                0 => return Some(ContentId(hash.finalize().into())),
                count => hash.update(&buffer[..count]),
            }
        }
    }

    /// Whether this stands for the file that is at `path` now, unread.
    pub fn describes(&self, path: &Path) -> bool {
        matches!(self, Self::Unsaved(_))
            && FileStatus::at(path).is_some_and(|status| Self::unsaved(&status) == *self)
    }

    pub fn unsaved(status: &FileStatus) -> Self {
        let FileStatus { bytes, modified: (seconds, nanoseconds), mode, .. } = status;
        let facts = format!("{:?}", (bytes, seconds, nanoseconds, mode));
        Self::Unsaved(ContentId::of(facts.as_bytes()))
    }

    pub fn content(&self) -> Option<ContentId> {
        match self {
            Self::File { id, .. } | Self::Link(id) => Some(*id),
            _ => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    /// Whether it is a file or link with something in it.
    pub fn has_bytes(&self) -> bool {
        const EMPTY: [u8; 20] =
            *b"\xe6\x9d\xe2\x9b\xb2\xd1\xd6\x43\x4b\x8b\x29\xae\x77\x5a\xd8\xc2\xe4\x8c\x53\x91";
        self.identity().is_some_and(|id| id.0 != EMPTY)
    }

    /// What stays the same when a file or link is renamed.
    pub fn identity(&self) -> Option<ContentId> {
        match self {
            Self::Unsaved(id) => Some(*id),
            _ => self.content(),
        }
    }

    /// Whether this item can be put back, given its content.
    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Unsaved(_) | Self::Uncovered)
    }

    pub fn encode(&self) -> [u8; Self::ENCODED_BYTES] {
        let (tag, mode, id) = match *self {
            Self::Absent => (0, 0, ContentId::default()),
            Self::File { id, mode } => (1, mode, id),
            Self::Link(id) => (2, 0, id),
            Self::Folder { mode } => (3, mode, ContentId::default()),
            Self::Unsaved(id) => (4, 0, id),
            Self::Uncovered => (5, 0, ContentId::default()),
        };
        let mut bytes = [tag; Self::ENCODED_BYTES];
        bytes[1..3].copy_from_slice(&mode.to_le_bytes());
        bytes[3..].copy_from_slice(&id.0);
        bytes
    }

    pub fn decode([tag, low, high, id @ ..]: [u8; Self::ENCODED_BYTES]) -> Self {
        let (mode, id) = (u16::from_le_bytes([low, high]), ContentId(id));
        match tag {
            0 => Self::Absent,
            1 => Self::File { id, mode },
            2 => Self::Link(id),
            3 => Self::Folder { mode },
            4 => Self::Unsaved(id),
            _ => Self::Uncovered,
        }
    }
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Whether no link lies on the way to this absolute path.
pub fn has_real_parent(path: &Path) -> bool {
    path.parent().is_some_and(|parent| crate::files::resolve(parent) == parent)
}

/// Reads a regular file, without following a link or waiting on a pipe.
pub fn read_plain_file(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    let about = file.metadata()?;
    if !about.is_file() || about.len() > max_bytes {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut content = Vec::with_capacity(about.len() as usize + 1);
    if file.take(max_bytes + 1).read_to_end(&mut content)? as u64 > max_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(content)
}
