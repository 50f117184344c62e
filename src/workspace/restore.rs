//! Making paths hold given items.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::item::has_real_parent;
use super::overlap::overlapped;
use super::walk::as_path;
use super::{ContentId, Item, PathChange};

/// Carries out the changes, and returns those that failed, with the cause. A folder that still
/// holds something stays.
pub fn restore(
    root: &Path,
    changes: &[PathChange],
    content: impl Fn(ContentId) -> Option<Vec<u8>> + Sync,
) -> Vec<(PathBuf, String)> {
    let mut changes: Vec<_> = changes.iter().collect();
    changes.sort_by_key(|change| &change.path);
    let (old_folders, old_files): (Vec<&PathChange>, Vec<_>) =
        changes.iter().partition(|change| change.before.is_folder());
    let (new_folders, new_files): (Vec<&PathChange>, Vec<_>) =
        changes.iter().partition(|change| change.after.is_folder());
    let mut work = Restoration { root, failed: BTreeMap::new() };
    let fill = |path: &Path, change: &PathChange| place(path, change.after, &content);
    work.in_order(old_folders.iter(), |path, change| match (change.before, change.after) {
        (Item::Folder { mode }, Item::Folder { .. }) => set_mode(path, mode | 0o700),
        _ => Ok(()),
    });
    work.at_once(&old_files, clear);
    work.in_order(old_folders.iter().rev(), clear);
    work.in_order(new_folders.iter(), fill);
    work.at_once(&new_files, fill);
    // Last, since a folder's own mode may forbid filling it.
    work.in_order(new_folders.iter().rev(), |path, change| match change.after {
        Item::Folder { mode } => set_mode(path, mode),
        _ => Ok(()),
    });
    work.failed.into_iter().collect()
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

/// Removes what a rename cannot replace.
fn clear(path: &Path, change: &PathChange) -> Result<()> {
    let in_the_way =
        change.after == Item::Absent || change.before.is_folder() != change.after.is_folder();
    if change.before == Item::Absent || !in_the_way {
        return Ok(());
    }
    require_real_parent(path)?;
    match if change.before.is_folder() { fs::remove_dir(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
            ensure!(change.after == Item::Absent, "a folder with other files is in its place");
            Ok(())
        }
        removed => Ok(removed?),
    }
}

fn place(path: &Path, item: Item, content: impl Fn(ContentId) -> Option<Vec<u8>>) -> Result<()> {
    if item == Item::Absent {
        return Ok(());
    }
    let folder = require_real_parent(path)?;
    fs::create_dir_all(if item.is_folder() { path } else { folder })?;
    let Some(id) = item.content() else { return Ok(()) };
    let content = content(id).context("its content is no longer stored")?;
    let mut draft = tempfile::Builder::new();
    draft.prefix(".clyde-");
    if let Item::File { mode, .. } = item {
        let mut file = draft.tempfile_in(folder)?;
        file.write_all(&content)?;
        file.as_file().set_permissions(Permissions::from_mode(mode.into()))?;
        file.persist(path)?;
    } else {
        let link = draft.make_in(folder, |at| std::os::unix::fs::symlink(as_path(&content), at))?;
        link.persist(path)?;
    }
    Ok(())
}

fn require_real_parent(path: &Path) -> Result<&Path> {
    path.parent().filter(|_| has_real_parent(path)).context("its folder is now a link")
}

fn set_mode(path: &Path, mode: u16) -> Result<()> {
    Ok(fs::set_permissions(path, Permissions::from_mode(mode.into()))?)
}
