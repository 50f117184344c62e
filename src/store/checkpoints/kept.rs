//! What a record keeps as files, and not in the database: large files and copies of repositories.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files;
use crate::workspace::transfer::{everything_at, remove_tree};
use crate::workspace::{GitRef, Item};

/// Holds files that were saved before a command changed them. They count towards the size limit.
const SAVED: &str = "saved";
/// Holds files that clyde itself took out of the project. They are the only copies, so the size
/// limit spares them.
const SET_ASIDE: &str = "set-aside";
const REFS: &str = "refs.json";

/// One record's folder. It is made when it is first needed.
pub(super) struct KeptFolder(pub PathBuf);

impl KeptFolder {
    pub fn new_name(is_set_aside: bool) -> String {
        let kind = if is_set_aside { SET_ASIDE } else { SAVED };
        format!("{kind}/{}", &uuid::Uuid::new_v4().simple().to_string()[..12])
    }

    pub fn place_of(&self, path: &Path, item: Item) -> PathBuf {
        let version = item.identity().unwrap_or_default().hex();
        self.0.join(&version[..12]).join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Returns the project path of the file that is kept at `place`.
    pub fn path_at(&self, place: &Path) -> PathBuf {
        place.iter().skip(self.0.iter().count() + 1).collect()
    }

    /// Where to put the file that is at `path`, and is `item`.
    pub fn make_place(&self, path: &Path, item: Item) -> Result<PathBuf> {
        let place = self.place_of(path, item);
        files::create_private_dir(place.parent().context("it has no name")?)?;
        Ok(place)
    }

    /// Returns the kept file, unless it has since been written to through another hard link.
    pub fn find(&self, path: &Path, item: Item) -> Option<PathBuf> {
        Some(self.place_of(path, item)).filter(|file| item.describes(file))
    }

    /// Makes git ignore the folder, which for an incognito session lies in the project.
    pub fn hide_from_git(&self) -> Result<()> {
        files::replace(&self.0.with_file_name(".gitignore"), b"*\n", files::Readers::OwnerOnly)
    }

    pub fn repository(&self, number: usize) -> PathBuf {
        self.0.join(format!("git-{number}"))
    }

    /// Saves git's refs, so that what the turn lost can still be found after a crash.
    pub fn save_refs(&self, refs: &[GitRef]) -> Result<()> {
        files::create_private_dir(&self.0)?;
        Ok(fs::write(self.0.join(REFS), serde_json::to_vec(refs)?)?)
    }

    /// Where git's index from before the turn is linked, so that it outlasts a crash too.
    pub fn index(&self) -> PathBuf {
        self.0.join("index")
    }

    pub fn take_refs(&self) -> Option<Vec<GitRef>> {
        let refs = fs::read(self.0.join(REFS)).ok()?;
        let _ = fs::remove_file(self.0.join(REFS));
        serde_json::from_slice(&refs).ok()
    }

    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        everything_at(&self.0, |_| true).filter(|(_, kind)| !kind.is_dir()).map(|(path, _)| path)
    }

    pub fn remove(&self) -> Result<()> {
        remove_tree(&self.0).with_context(|| format!("cannot remove {}", self.0.display()))
    }
}

/// The room that saved files take, and that removing them would free.
pub(super) fn saved_bytes(checkpoints: &Path) -> u64 {
    let all = KeptFolder(checkpoints.join(SAVED));
    let sizes = all.files().filter_map(|file| file.symlink_metadata().ok());
    sizes.filter(|about| about.nlink() == 1).map(|about| about.len()).sum()
}
