//! Making paths hold given items.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::item::{as_path, has_real_parent};
use super::overlap::overlapped;
use super::transfer::{copy_file, everything_at, move_file};
use super::{ContentId, FileKind, FileStatus, Item, PathChange, Permit};

/// Where a path's new content comes from.
pub enum NewContent {
    Bytes(Vec<u8>),
    CopyOf(PathBuf),
    /// A file that is too large to copy.
    Moved(PathBuf),
}

/// Holds what a restoration takes away, and what it brings.
pub trait ContentKeeper: Sync {
    fn supply(&self, change: &PathChange) -> Result<NewContent>;

    /// Called just before a file goes. It fails unless the file, as it is now, can be brought back.
    /// It takes away a file that has no copy.
    fn release(&self, change: &PathChange) -> Result<()>;
}

/// Carries out the changes, and returns those that failed, with the cause. A folder that still
/// holds something stays.
pub fn restore(
    root: &Path,
    changes: &[PathChange],
    keeper: &impl ContentKeeper,
    _: &Permit,
) -> Vec<(PathBuf, String)> {
    let mut changes: Vec<_> = changes.iter().collect();
    changes.sort_by_key(|change| &change.path);
    let (old_folders, old_files): (Vec<&PathChange>, Vec<_>) =
        changes.iter().partition(|change| change.before.is_folder());
    let (new_folders, new_files): (Vec<&PathChange>, Vec<_>) =
        changes.iter().partition(|change| change.after.is_folder());
    let mut work = Restoration { root, failed: BTreeMap::new() };
    let empty = |path: &Path, change: &PathChange| clear(path, change, keeper);
    let fill = |path: &Path, change: &PathChange| place(path, change, keeper);
    work.in_order(old_folders.iter(), |path, change| match (change.before, change.after) {
        (Item::Folder { mode }, Item::Folder { .. }) => set_mode(path, mode | 0o700),
        _ => Ok(()),
    });
    work.at_once(&old_files, empty);
    work.in_order(old_folders.iter().rev(), empty);
    work.in_order(new_folders.iter(), fill);
    work.at_once(&new_files, fill);
    // Last, since a folder's own mode may forbid filling it.
    work.in_order(new_folders.iter().rev(), |path, change| match change.after {
        Item::Folder { mode } => set_mode(path, mode),
        _ => Ok(()),
    });
    work.failed.into_iter().collect()
}

/// Takes out the changes that cannot be made, each with what is in its way and stays: a file where
/// it needs a folder, or one inside a folder that it replaces.
pub fn take_obstructed(root: &Path, changes: &mut Vec<PathChange>) -> Vec<(PathChange, PathBuf)> {
    let planned: HashSet<_> = changes.iter().map(|change| root.join(&change.path)).collect();
    let obstacle = |change: &PathChange| {
        let file = root.join(&change.path);
        let is_no_folder = |path: &Path| path.symlink_metadata().is_ok_and(|about| !about.is_dir());
        let above = file.ancestors().skip(1).take_while(|it| !root.starts_with(it));
        let above = above.filter(|path| !planned.contains(*path)).find(|path| is_no_folder(path));
        let replaces_folder = change.before.is_folder() && !change.after.is_folder();
        let inside = everything_at(&file, |_| replaces_folder).map(|(path, _)| path);
        let found =
            above.map(Path::to_owned).into_iter().chain(inside).find(|it| !planned.contains(it))?;
        Some(found.strip_prefix(root).unwrap_or(&found).to_owned())
    };
    let mut obstructed = Vec::new();
    changes.retain(|change| {
        let found = (change.after != Item::Absent).then(|| obstacle(change)).flatten();
        found.map(|path| obstructed.push((change.clone(), path))).is_none()
    });
    obstructed
}

/// Adds the folders that the changes need, so that taking them back removes those too.
pub fn add_missing_folders(root: &Path, changes: &mut Vec<PathChange>) {
    let mut planned: HashSet<_> = changes.iter().map(|change| change.path.clone()).collect();
    let mut folders = Vec::new();
    for change in changes.iter().filter(|change| change.after != Item::Absent) {
        let status = |path: &Path| FileStatus::at(&root.join(path));
        let above = || change.path.ancestors().skip(1);
        for path in above().take_while(|path| status(path).is_none()) {
            let nearest = above().filter_map(status).find(|it| it.kind == FileKind::Folder);
            let after = Item::Folder { mode: nearest.map_or(0o755, |it| it.permission_bits()) };
            if planned.insert(path.to_owned()) {
                folders.push(PathChange { path: path.to_owned(), before: Item::Absent, after });
            }
        }
    }
    changes.extend(folders);
    changes.sort_by(|a, b| a.path.cmp(&b.path));
}

/// Where a file's new content waits to take its place. The name follows from the file's, so that
/// what a kill leaves can be found.
pub fn draft_of(path: &Path) -> PathBuf {
    let name = ContentId::of(path.file_name().unwrap_or_default().as_bytes()).hex();
    path.with_file_name(format!(".clyde-{}", &name[..16]))
}

/// A path that has failed in one step is left out of the later ones.
struct Restoration<'a> {
    root: &'a Path,
    failed: BTreeMap<PathBuf, String>,
}

impl Restoration<'_> {
    fn in_order<'c>(
        &mut self,
        changes: impl Iterator<Item = &'c &'c PathChange>,
        step: impl Fn(&Path, &PathChange) -> Result<()> + Sync,
    ) {
        changes.for_each(|change| self.at_once(&[change], &step));
    }

    fn at_once(
        &mut self,
        changes: &[&PathChange],
        step: impl Fn(&Path, &PathChange) -> Result<()> + Sync,
    ) {
        let failures = overlapped(changes, |change| {
            let is_due = !self.failed.contains_key(&change.path);
            let error = is_due.then(|| step(&self.root.join(&change.path), change))?.err()?;
            Some((change.path.clone(), format!("{error:#}")))
        });
        self.failed.extend(failures.into_iter().flatten());
    }
}

/// Removes what a rename will not replace.
fn clear(path: &Path, change: &PathChange, keeper: &impl ContentKeeper) -> Result<()> {
    if !change.empties_path() {
        return Ok(());
    }
    require_real_parent(path)?;
    if !change.before.is_folder() {
        keeper.release(change)?;
        change.before.is_known().then(|| fs::remove_file(path)).transpose()?;
        return Ok(());
    }
    match fs::remove_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
            ensure!(change.after == Item::Absent, "a folder with other files is in its place");
            Ok(())
        }
        removed => Ok(removed?),
    }
}

fn place(path: &Path, change: &PathChange, keeper: &impl ContentKeeper) -> Result<()> {
    if change.after == Item::Absent {
        return Ok(());
    }
    let folder = require_real_parent(path)?;
    if change.after.is_folder() {
        return Ok(fs::create_dir_all(path)?);
    }
    fs::create_dir_all(folder)?;
    let make_room = || match change.before == Item::Absent || change.empties_path() {
        true => {
            path.symlink_metadata().err().map(drop).context("something has just been put there")
        }
        false => keeper.release(change),
    };
    let draft = draft_of(path);
    let write = || {
        match (keeper.supply(change)?, change.after) {
            // Never a draft, which could be taken for litter while it is the only copy.
            (NewContent::Moved(file), _) => {
                return make_room().and_then(|()| Ok(move_file(&file, path)?));
            }
            (NewContent::CopyOf(file), _) => copy_file(&file, &draft)?,
            (NewContent::Bytes(content), Item::File { mode, .. }) => {
                let mut file =
                    File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
                file.write_all(&content)?;
                file.set_permissions(Permissions::from_mode(mode.into()))?;
            }
            (NewContent::Bytes(target), _) => std::os::unix::fs::symlink(as_path(&target), &draft)?,
        }
        make_room()?;
        Ok(fs::rename(&draft, path)?)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn require_real_parent(path: &Path) -> Result<&Path> {
    path.parent().filter(|_| has_real_parent(path)).context("its folder is now a link")
}

fn set_mode(path: &Path, mode: u16) -> Result<()> {
    Ok(fs::set_permissions(path, Permissions::from_mode(mode.into()))?)
}
