//! A copy of a repository's own folder, made of hard links, for as long as a command may destroy it.
//!
//! Git never writes into an object or a ref: it makes a new file. So a link keeps the old content.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::refs::{GitRef, list_refs};
use super::transfer::{copy_file, everything_at, same_content};
use super::{GitDirs, git};

pub struct RepositoryCopy {
    /// The git folder that was copied.
    pub original: PathBuf,
    pub copy: PathBuf,
}

/// What has become of the original.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RepositoryState {
    Whole,
    /// It lacks something that one of the copy's refs leads to, a file of Git LFS, or some of a
    /// submodule's history.
    Incomplete,
    Gone,
}

impl RepositoryCopy {
    /// `max_bytes` bounds what is copied where it cannot be linked.
    pub fn make(&self, max_files: usize, mut max_bytes: u64) -> Result<()> {
        let all: Vec<_> = everything_at(&self.original, |_| true).take(max_files).collect();
        ensure!(all.len() < max_files, "it has over {max_files} files");
        for (from, kind) in all {
            let to = self.copy.join(from.strip_prefix(&self.original)?);
            if kind.is_dir() {
                fs::create_dir_all(to)?;
            } else if from.extension().is_none_or(|it| it != "lock")
                && fs::hard_link(&from, &to).is_err()
                && let Ok(about) = from.symlink_metadata()
                && (about.is_file() || about.is_symlink())
            {
                max_bytes = max_bytes.checked_sub(about.len()).context("it is too large")?;
                copy_file(&from, &to)?;
            }
        }
        Ok(())
    }

    pub fn refs(&self) -> Vec<GitRef> {
        list_refs(&GitDirs { own: self.copy.clone(), common: self.copy.clone() })
    }

    pub fn state(&self) -> RepositoryState {
        if ["HEAD", "objects", "refs"].iter().any(|part| !self.original.join(part).exists()) {
            return RepositoryState::Gone;
        }
        // Objects also go when git packs them, so only git can say whether any is lost.
        let is_whole = (self.missing("objects").next().is_none() || self.has_all_of(&self.refs()))
            && !self.missing("lfs/objects").any(|path| self.copy.join(path).is_file())
            && self.damaged_submodules().next().is_none();
        if is_whole { RepositoryState::Whole } else { RepositoryState::Incomplete }
    }

    fn damaged_submodules(&self) -> impl Iterator<Item = Self> {
        let is_repository = |folder: &Path| folder.join("HEAD").is_file();
        everything_at(&self.copy.join("modules"), move |folder| !is_repository(folder))
            .filter(move |(folder, _)| is_repository(folder))
            .filter_map(|(copy, _)| {
                let original = self.original.join(copy.strip_prefix(&self.copy).ok()?);
                Some(Self { original, copy })
            })
            .filter(|submodule| submodule.state() != RepositoryState::Whole)
    }

    /// Whether the original has every object that these lead to.
    fn has_all_of(&self, refs: &[GitRef]) -> bool {
        let ids: String = refs.iter().map(|it| format!("{}\n", it.id)).collect();
        let ask = |args: &[&str]| {
            git::feed(&self.original, &[&["--git-dir=."], args].concat(), ids.as_bytes())
        };
        // The walk passes over a tip that is missing.
        let tips = ask(&["cat-file", "--batch-check"]);
        tips.is_ok_and(|tips| memchr::memmem::find(&tips, b"missing").is_none())
            && ask(&["rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin"])
                .is_ok()
    }

    /// Adds to the original what it lacks, and replaces nothing. A repository that works gets only
    /// objects, so that its refs and settings stay its own.
    pub fn put_back(&self) -> Result<()> {
        let is_gone = self.state() == RepositoryState::Gone;
        let parts = if is_gone { &[""][..] } else { &["objects", "lfs", "index"] };
        // These describe all the packs, and git makes them again.
        let is_summary = |path: &Path| {
            path.starts_with("objects/info/commit-graphs")
                || ["commit-graph", "multi-pack-index"].iter().any(|name| path.ends_with(name))
        };
        let mut missing: Vec<_> = parts.iter().flat_map(|part| self.missing(part)).collect();
        // Until HEAD is there it counts as gone, so a second try brings all that the first did not.
        missing.sort_by_key(|path| path == Path::new("HEAD"));
        for path in missing.into_iter().filter(|path| !is_summary(path)) {
            let (from, to) = (self.copy.join(&path), self.original.join(&path));
            if from.symlink_metadata()?.is_dir() {
                fs::create_dir_all(&to)?;
            } else {
                fs::hard_link(&from, &to).or_else(|_| copy_file(&from, &to))?;
            }
        }
        self.damaged_submodules().try_for_each(|submodule| submodule.put_back())?;
        let (old, new) = (self.copy.join("config"), self.original.join("config"));
        let spare = new.with_extension("recovered");
        if old.exists() && !same_content(&old, &new) && !spare.exists() {
            copy_file(&old, &spare)?;
        }
        Ok(())
    }

    /// What only the copy has of one of its parts.
    fn missing(&self, part: &str) -> impl Iterator<Item = PathBuf> {
        everything_at(&self.copy.join(part), |_| true)
            .filter_map(|(path, _)| path.strip_prefix(&self.copy).ok().map(Path::to_owned))
            .filter(|path| self.original.join(path).symlink_metadata().is_err())
    }
}
