//! The files under `.clyde/code-map/`. A checkout can bring anything there, so no link is followed,
//! and a file counts only if its checksum has the key of this very folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::workspace::read_plain_file;

pub const FOLDER: &str = ".clyde/code-map/";
/// Raise the number when the stored types, or the facts read from a file, change.
const FORMAT: &str = concat!("clyde code map 4 ", env!("CARGO_PKG_VERSION"));

pub struct MapCache {
    folder: PathBuf,
    handle: File,
    key: [u8; blake3::KEY_LEN],
}

impl MapCache {
    pub fn open(root: &Path) -> io::Result<Self> {
        Self::open_folder(root, false)
    }

    pub fn create(root: &Path) -> io::Result<Self> {
        Self::open_folder(root, true)
    }

    fn open_folder(root: &Path, creates: bool) -> io::Result<Self> {
        let mut folder = root.to_owned();
        for name in Path::new(FOLDER) {
            folder.push(name);
            if creates
                && let Err(error) = fs::create_dir(&folder)
                && error.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(error);
            }
            if !fs::symlink_metadata(&folder)?.is_dir() {
                return Err(io::Error::other(format!(
                    "{} is a link or a file; remove it",
                    folder.display()
                )));
            }
        }
        let handle = File::open(&folder)?;
        let metadata = handle.metadata()?;
        // A repository cannot ship a cache with these in it, since they are unknown until the folder exists.
        let identity = format!("{} {:?}", metadata.ino(), metadata.created().ok());
        Ok(Self { folder, handle, key: blake3::derive_key(FORMAT, identity.as_bytes()) })
    }

    /// Makes this the project's one builder until it is dropped, unless there is one already.
    pub fn try_lock(&self) -> bool {
        !matches!(self.handle.try_lock(), Err(fs::TryLockError::WouldBlock))
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str, max_bytes: u64) -> Option<T> {
        let bytes = read_plain_file(&self.folder.join(name), max_bytes).ok()?;
        let (content, checksum) = bytes.split_last_chunk::<{ blake3::OUT_LEN }>()?;
        (blake3::keyed_hash(&self.key, content) == *checksum)
            .then(|| postcard::from_bytes(content).ok())?
    }

    /// The caller must hold the lock. Nothing is synced: a torn file fails its checksum, and is built again.
    pub fn save(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let content = postcard::to_stdvec(value).map_err(io::Error::other)?;
        let (draft, path) = (self.folder.join(format!("{name}.new")), self.folder.join(name));
        let _ = fs::remove_file(&draft);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(&content)?;
        file.write_all(blake3::keyed_hash(&self.key, &content).as_bytes())?;
        // Renaming over a file would make ext4 write the new one out first.
        let _ = fs::remove_file(&path);
        fs::rename(draft, path)
    }
}
