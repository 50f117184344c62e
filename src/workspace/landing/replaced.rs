//! Copies of what a landing's check overwrites or removes, where git has none.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::checkout::Checkout;
use super::trees::named;
use crate::files;
use crate::workspace::transfer::{everything_at, remove_tree, same_content};

const PURPOSE: &str = "replaced";

impl Checkout {
    /// A folder next to the worktree, so that moving a file there is one rename. Its name has a
    /// tilde, which no worktree's has.
    pub(super) fn folder_beside(&self, purpose: &str) -> PathBuf {
        [self.root.as_os_str(), purpose.as_ref()].join("~".as_ref()).into()
    }

    /// Gives a folder of earlier versions a name under which it stays.
    pub(super) fn keep_folder(&self, folder: &Path) -> Result<PathBuf> {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let kept = self.folder_beside(&format!("kept-{}", &id[..8]));
        Ok(fs::rename(folder, &kept).map(|()| kept)?)
    }

    /// Where a version of this file can go. A second one gets a number after its name.
    pub(super) fn place_for_replaced(&self, path: &Path) -> io::Result<PathBuf> {
        let folder = self.folder_beside(PURPOSE);
        files::create_private_dir(&folder).map_err(io::Error::other)?;
        let first = folder.join(path);
        first.parent().map(fs::create_dir_all).transpose()?;
        let numbered = (2..).map(|number: u32| first.with_added_extension(number.to_string()));
        let mut places = [first.clone()].into_iter().chain(numbered);
        Ok(places.find(|place| place.symlink_metadata().is_err()).unwrap_or_default())
    }

    /// Lets go of the copies of files that still hold the same, and says where the others are.
    pub(super) fn settle_replaced(&self) -> Result<Option<String>> {
        let (folder, mut lost) = (self.folder_beside(PURPOSE), Vec::new());
        for (copy, _) in everything_at(&folder, |_| true).filter(|(_, kind)| !kind.is_dir()) {
            let path = copy.strip_prefix(&folder)?;
            match same_content(&copy, &self.root.join(path)) {
                true => fs::remove_file(&copy)?,
                false => lost.push(path.to_owned()),
            }
        }
        if lost.is_empty() {
            return Ok(remove_tree(&folder).map(|()| None)?);
        }
        lost.sort();
        Ok(Some(format!(
            "Versions of {} that git does not have were replaced during the check. They are in {}.",
            named(&lost),
            self.keep_folder(&folder)?.display()
        )))
    }
}
