//! Where the files of deleted sessions wait that seem to be no work, in case that is wrong.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Permit;
use super::overlap::overlapped;
use super::project::slug;
use super::transfer::{everything_at, make_writable, move_tree, remove_tree};
use crate::files::{self, Readers};

/// The trash lies among the worktrees, so that it is on their disk.
const FOLDER: &str = ".trash";
const LABEL: &str = "label.json";
const FILES: &str = "files";

/// What is kept of a worktree, or of a session's checkpoints.
#[derive(Clone, Serialize, Deserialize)]
pub struct TrashEntry {
    folder: OsString,
    pub session: String,
    pub project: OsString,
    /// After this, a delete or prune removes it.
    pub expires: Timestamp,
    /// Relative to the worktree.
    pub paths: Vec<OsString>,
}

impl TrashEntry {
    /// It holds nothing yet, and nothing is made.
    pub fn new(worktrees: &Path, session: &str, project: &Path, expires: Timestamp) -> Self {
        let unique = &uuid::Uuid::new_v4().simple().to_string()[..6];
        let folder = worktrees.join(FOLDER).join(format!("{}-{unique}", slug(session)));
        let (session, project) = (session.into(), project.into());
        Self { folder: folder.into(), session, project, expires, paths: Vec::new() }
    }

    /// Those that expire first come first.
    pub fn all(worktrees: &Path) -> Vec<Self> {
        let read = |folder: PathBuf| {
            let label = serde_json::from_slice(&fs::read(folder.join(LABEL)).ok()?).ok()?;
            Some(Self { folder: folder.into(), ..label }).filter(|entry| entry.files().exists())
        };
        let mut all =
            Vec::from_iter(files::children(&worktrees.join(FOLDER)).into_iter().flat_map(read));
        all.sort_by_key(|entry| entry.expires);
        all
    }

    pub fn id(&self) -> String {
        Path::new(&self.folder).file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// The folder in which they lie as they did in the worktree.
    pub fn files(&self) -> PathBuf {
        Path::new(&self.folder).join(FILES)
    }

    pub fn bytes(&self) -> u64 {
        let files = everything_at(&self.files(), |_| true).filter(|(_, kind)| kind.is_file());
        files.filter_map(|(file, _)| Some(file.metadata().ok()?.len())).sum()
    }

    /// Removes all but its paths from a withdrawn worktree, and takes in the rest. It can be repeated.
    pub(super) fn fill_from(&self, worktree: &Path) -> Result<()> {
        if !worktree.exists() {
            return Ok(());
        }
        let kept: HashSet<_> = self.paths.iter().map(|path| worktree.join(path)).collect();
        let above: HashSet<_> = kept.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let enters = |folder: &Path| {
            let is_above = above.contains(folder) && !kept.contains(folder);
            is_above.then(|| make_writable(folder)).is_some()
        };
        let rest = everything_at(worktree, enters)
            .filter(|(path, _)| !kept.contains(path) && !above.contains(path.as_path()));
        // What cannot be removed only takes room in the trash.
        overlapped(&Vec::from_iter(rest), |(path, kind)| match kind.is_dir() {
            true => remove_tree(path),
            false => fs::remove_file(path),
        });
        self.label()?;
        Ok(move_tree(worktree, &self.files())?)
    }

    /// Adds a file. A second one for the same path gets a number after its name.
    pub fn add(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        let path =
            PathBuf::from_iter(path.components().filter(|it| matches!(it, Component::Normal(_))));
        let files = self.files();
        // A file may have had the name of another's folder.
        let is_blocked = path.ancestors().skip(1).any(|folder| files.join(folder).is_file());
        let path = if is_blocked { path.to_string_lossy().replace('/', "-").into() } else { path };
        let mut names = [path.clone()]
            .into_iter()
            .chain((2..).map(|n: u32| path.with_added_extension(n.to_string())));
        let path = names.find(|name| !files.join(name).exists()).unwrap_or_default();
        files.join(&path).parent().map(files::create_private_dir).transpose()?;
        fs::write(files.join(&path), content)?;
        self.paths.push(path.into());
        Ok(())
    }

    /// Makes it appear in the list.
    pub fn label(&self) -> Result<()> {
        files::replace(
            &Path::new(&self.folder).join(LABEL),
            &serde_json::to_vec(self)?,
            Readers::OwnerOnly,
        )
    }

    /// Moves the files to a folder that does not exist yet.
    pub fn restore(&self, to: &Path) -> Result<()> {
        let shown = to.display();
        ensure!(to.symlink_metadata().is_err(), "{shown} exists; name a new folder with --to");
        to.parent().map(fs::create_dir_all).transpose()?;
        move_tree(&self.files(), to)
            .with_context(|| format!("cannot move the files to {shown}"))?;
        self.remove(&Permit::for_own_leftovers())
    }

    pub fn remove(&self, _: &Permit) -> Result<()> {
        let folder = Path::new(&self.folder);
        // The label goes last, so that what a kill leaves is still listed.
        remove_tree(&self.files())
            .and_then(|()| remove_tree(folder))
            .with_context(|| format!("cannot remove all of {}", folder.display()))
    }
}
