//! Finding what a removal would take that no checkpoint holds.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use crate::policy::{Lookup, Removal};
use crate::workspace::MAX_FILE_BYTES;

pub fn find(removal: &Removal<'_>, max_entries: usize) -> Lookup {
    let Some(files) = files_at_stake(removal, max_entries) else { return Lookup::TooLarge };
    let (covered, mut room) = match removal.checkpointed.filter(|_| !files.is_empty()) {
        Some((root, room)) => (covered(root, removal.path), room),
        None => Default::default(),
    };
    let mut is_saved = |file: &Path, bytes: u64| {
        let fits = covered.contains(file) && bytes <= MAX_FILE_BYTES.min(room) && room > 0;
        room -= if fits { bytes } else { 0 };
        fits
    };
    let unsaved =
        files.into_iter().find(|(file, bytes)| !is_saved(file, *bytes) && !is_built(file));
    unsaved.map_or(Lookup::Nothing, |(file, _)| Lookup::Found(file))
}

/// Each with its size. `None` if there are too many to look at.
fn files_at_stake(removal: &Removal<'_>, max_entries: usize) -> Option<Vec<(PathBuf, u64)>> {
    let (mut pending, mut files, mut seen) = (vec![removal.path.to_owned()], Vec::new(), 0);
    while let Some(path) = pending.pop() {
        seen += 1;
        let Ok(about) = path.symlink_metadata() else { continue };
        if seen > max_entries {
            return None;
        } else if (removal.is_spared)(&path, about.is_dir()) {
            continue;
        } else if about.is_file() {
            files.push((path, about.len()));
        } else if about.is_dir() && !path.join("CACHEDIR.TAG").exists() {
            pending.extend(path.read_dir().into_iter().flatten().flatten().map(|it| it.path()));
        }
    }
    Some(files)
}

/// What git does not ignore at or below the path.
fn covered(root: &Path, path: &Path) -> HashSet<PathBuf> {
    let path = path.to_owned();
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).ignore(false).parents(false).require_git(false);
    walk.filter_entry(move |entry| {
        entry.file_name() != ".git"
            && (path.starts_with(entry.path()) || entry.path().starts_with(&path))
    });
    walk.build().flatten().map(ignore::DirEntry::into_path).collect()
}

/// Whether it is a compiled program, in ELF or Mach-O.
fn is_built(file: &Path) -> bool {
    let mut start = [0; 4];
    File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && matches!(&start, b"\x7fELF" | b"\xcf\xfa\xed\xfe")
}
