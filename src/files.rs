//! Writing files so that a crash, a full disk or a second writer loses nothing.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::text::{self, MAX_TEXT_FILE_BYTES};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    OwnerOnly,
    /// Whoever could read the old file, or what the umask allows for a new one.
    Unchanged,
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

/// Replaces the file, or what it links to, in one step.
pub fn replace(path: &Path, content: &[u8], readers: Readers) -> Result<()> {
    let path = resolve(path);
    let folder = create_folder_of(&path, readers)?;
    let write = || -> io::Result<()> {
        let new_mode = if readers == Readers::OwnerOnly { 0o600 } else { 0o666 };
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(new_mode))
            .tempfile_in(folder)
            // Its message would name the draft.
            .map_err(|error| error.kind())?;
        if let (Readers::Unchanged, Ok(old)) = (readers, fs::metadata(&path)) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Rewrites a text file under a lock. `edit` gets the old text, which is empty for a new file.
pub fn update(
    path: &Path,
    readers: Readers,
    edit: impl FnOnce(&str) -> Result<String>,
) -> Result<()> {
    // The folder is locked because replacing the file would leave a lock on it behind.
    let path = resolve(path);
    let folder = File::open(create_folder_of(&path, readers)?)?;
    folder.lock().with_context(|| format!("cannot lock the folder of {}", path.display()))?;
    let old = text::read_optional(&path)?.unwrap_or_default();
    let new = edit(&old)?;
    if new == old {
        return Ok(());
    }
    let mut content = new.as_bytes().to_vec();
    // Reading evens out line ends and bytes that are not UTF-8, which an addition has to keep.
    if let Some(added) = new.strip_prefix(&old).filter(|_| old.ends_with('\n')) {
        let kept = fs::read(&path)?;
        if kept.ends_with(b"\n") && encoding_rs::Encoding::for_bom(&kept).is_none() {
            content = [&kept, added.as_bytes()].concat();
        }
    }
    ensure!(
        content.len() as u64 <= MAX_TEXT_FILE_BYTES,
        "{} would pass the limit of {}; shorten it",
        path.display(),
        text::size(MAX_TEXT_FILE_BYTES)
    );
    replace(&path, &content, readers)
}

/// `None` if the file is missing or damaged, which for a cache only costs time.
pub fn read_cache<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_str(&text::read(path).ok()?).ok()
}

pub fn write_cache(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, &serde_json::to_vec(value)?, Readers::OwnerOnly)
}

/// Reads one of clyde's own JSON files, which may be missing or empty. `damaged` words the error.
pub fn read_json<T: Default + DeserializeOwned>(
    path: &Path,
    damaged: impl Fn(serde_json::Error) -> Error,
) -> Result<T> {
    parse_json(&text::read_optional(path)?.unwrap_or_default()).map_err(damaged)
}

/// Changes such a file under a lock. Only its owner can read it.
pub fn update_json<T: Default + DeserializeOwned + Serialize>(
    path: &Path,
    damaged: impl Fn(serde_json::Error) -> Error,
    edit: impl FnOnce(&mut T),
) -> Result<()> {
    update(path, Readers::OwnerOnly, |old| {
        let mut value = parse_json(old).map_err(damaged)?;
        edit(&mut value);
        Ok(serde_json::to_string_pretty(&value)? + "\n")
    })
}

fn parse_json<T: Default + DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    if text.trim().is_empty() { Ok(T::default()) } else { serde_json::from_str(text) }
}

/// What a folder holds, in order. One that cannot be read holds nothing.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn create_folder_of(path: &Path, readers: Readers) -> Result<&Path> {
    let folder = path.parent().with_context(|| format!("{} is not a file", path.display()))?;
    match readers {
        Readers::OwnerOnly => create_private_dir(folder)?,
        Readers::Unchanged => fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?,
    }
    Ok(folder)
}

/// Where a path really leads, whether or not it exists. Dangling links are followed too.
///
/// Past the kernel's limit of links it leads nowhere. The last link reached would not do: it could
/// pass a check by its own place, and then be opened.
pub fn resolve(path: &Path) -> PathBuf {
    const MAX_LINKS: u32 = 40;
    const NOWHERE: &str = "/dev/null/too-many-symbolic-links";
    fn walk(mut real: PathBuf, path: &Path, links_left: &mut u32) -> Option<PathBuf> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(real.pop()),
                Component::Normal(name) => match fs::read_link(real.join(name)) {
                    Ok(target) => {
                        *links_left = links_left.checked_sub(1)?;
                        real = walk(real, &target, links_left)?;
                    }
                    Err(_) => real.push(name),
                },
                root => real.push(root),
            }
        }
        Some(real)
    }
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut links_left = MAX_LINKS;
    walk(PathBuf::new(), &absolute, &mut links_left).unwrap_or_else(|| NOWHERE.into())
}

/// The rest of a path that was made by joining onto `folder`. This is asked of every file in a
/// search, where `Path::strip_prefix` would take a tenth of the time.
pub fn below<'a>(path: &'a Path, folder: &Path) -> &'a Path {
    let rest = path.as_os_str().as_bytes().get(folder.as_os_str().len()..).unwrap_or_default();
    std::ffi::OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)).as_ref()
}
