//! Copying, moving, comparing and removing files without holding them in memory.

use std::collections::BTreeMap;
use std::fs::{self, File, FileType, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::overlap::overlapped;

/// Makes `to`, with the mode and modification time of `from`. A link is copied as a link. Where the
/// file system can share blocks between files, it does.
pub fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let about = from.symlink_metadata()?;
    if about.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(from)?, to);
    }
    let copied = fs::copy(from, to).and_then(|_| {
        let copy = File::open(to)?;
        copy.set_modified(about.modified()?)?;
        copy.sync_all()
    });
    copied.inspect_err(|_| drop(fs::remove_file(to)))
}

/// As `mv` does: to another disk, the original goes only once its copy is whole.
pub fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            copy_file(from, to).and_then(|()| fs::remove_file(from))
        }
        moved => moved,
    }
}

/// Moves a folder as [`move_file`] moves a file. If it is cut short, it can be repeated.
pub fn move_tree(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        moved => return moved,
    }
    for (path, kind) in everything_at(from, |_| true) {
        let copy = to.join(path.strip_prefix(from).unwrap_or(&path));
        if kind.is_dir() {
            // The walk would pass over what it cannot list.
            fs::read_dir(&path).and_then(|_| fs::create_dir_all(copy))?;
        } else if kind.is_file() || kind.is_symlink() {
            let _ = fs::remove_file(&copy);
            copy_file(&path, &copy)?;
        }
    }
    remove_tree(from)
}

/// Some tools, such as Go, make their folders read-only.
pub(super) fn make_writable(folder: &Path) {
    if folder.metadata().is_ok_and(|about| about.permissions().mode() & 0o700 != 0o700) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    }
}

/// Whether both are regular files, or both links, that hold the same.
pub fn same_content(first: &Path, second: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let (one, other) = (first.symlink_metadata()?, second.symlink_metadata()?);
        if !one.is_file() || !other.is_file() || one.len() != other.len() {
            return Ok(fs::read_link(first)? == fs::read_link(second)?);
        }
        let open = |path| File::open(path).map(|file| BufReader::with_capacity(64 << 10, file));
        let (mut one, mut other) = (open(first)?, open(second)?);
        loop {
            let (these, those) = (one.fill_buf()?, other.fill_buf()?);
            let shared = these.len().min(those.len());
            if shared == 0 || these[..shared] != those[..shared] {
                return Ok(these.is_empty() && those.is_empty());
            }
            one.consume(shared);
            other.consume(shared);
        }
    };
    compare().unwrap_or(false)
}

/// The path and all below it, each folder before what it holds. No link is followed, not even at
/// the top, and a folder is entered only if `enters` says so.
pub fn everything_at<F: FnMut(&Path) -> bool>(
    top: &Path,
    mut enters: F,
) -> impl Iterator<Item = (PathBuf, FileType)> + use<F> {
    let first = top.symlink_metadata().map(|about| (top.to_owned(), about.file_type()));
    let mut waiting = Vec::from_iter(first);
    std::iter::from_fn(move || {
        let (path, kind) = waiting.pop()?;
        if kind.is_dir() && enters(&path) {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            waiting.extend(entries.filter_map(|it| Some((it.path(), it.file_type().ok()?))));
        }
        Some((path, kind))
    })
}

/// The deepest folders go first, many at a time. A tree that is not there is no error.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    let mut by_depth = BTreeMap::<_, Vec<_>>::new();
    let open_up = |folder: &Path| {
        make_writable(folder);
        true
    };
    for (path, _) in everything_at(top, open_up).skip(1).filter(|(_, kind)| kind.is_dir()) {
        by_depth.entry(path.components().count()).or_default().push(path);
    }
    for folders in by_depth.values().rev() {
        // What fails here fails again below.
        overlapped(folders, |folder| fs::remove_dir_all(folder));
    }
    fs::remove_dir_all(top).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    })
}
