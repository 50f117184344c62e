//! Making a worktree.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::checkout::{branch_of, last_lasting_commit};
use super::ignored::ignored_in;
use super::plan::{WorktreeChoices, WorktreePlan, add, lock_worktrees};
use super::restamp::restamp;
use super::{
    BASE_FILE, BRANCH_FILE, BRANCH_PREFIX, ROOT_FILE, SETUP_FILE, SOURCE_FILE, START_FILE,
    Worktree, branch_note, note,
};
use crate::workspace::item::as_path;
use crate::workspace::project::{MAIN_CHECKOUT_FILE, first_line, slug};
use crate::workspace::snapshot::CopiedFile;
use crate::workspace::walk::FolderListing;
use crate::workspace::{GitDirs, Project, Snapshot, git, walk};

/// What making a worktree has found.
#[derive(Default)]
pub struct WorktreeStart {
    /// What a snapshot of the source says of the new files.
    pub known: Snapshot,
    /// The outermost of what git ignores in the source.
    pub ignored: Vec<PathBuf>,
    /// The submodules whose commits have not been fetched.
    pub empty_submodules: Vec<PathBuf>,
}

impl WorktreePlan {
    /// Takes its folder and its branch, with no files yet. It needs [`lock_worktrees`]. The branch is
    /// noted before it is made, so that a kill leaves none that nothing names.
    pub fn reserve(&self) -> Result<()> {
        let common = &self.source.git.as_ref().context("there is no repository")?.common;
        let file = branch_note(common, &self.root);
        file.parent().map(fs::create_dir_all).transpose()?;
        fs::write(&file, &self.branch)?;
        let added = add(&self.source.root, &self.root, &["-b", &self.branch, &self.start]);
        // The branch may then be someone else's.
        let git = added.inspect_err(|_| drop(fs::remove_file(file)))?;
        fs::write(git.own.join(BRANCH_FILE), &self.branch)?;
        self.describe(&git)
    }

    /// Brings the files that git does not ignore. `known` is a snapshot of the source.
    pub fn fill(&self, known: &Snapshot) -> Result<WorktreeStart> {
        let listing = walk::list(&self.source.root, std::slice::from_ref(&self.worktrees))?;
        let ignored = ignored_in(&listing, &self.source.root, &self.worktrees);
        let mut start = WorktreeStart { ignored, ..WorktreeStart::default() };
        match self.is_copy() {
            true => start.known = known.of_copies(&self.copy(&listing)?),
            false => start.empty_submodules = self.check_out("".as_ref())?,
        }
        Ok(start)
    }

    fn copy<'a>(&self, listing: &'a FolderListing) -> Result<Vec<CopiedFile<'a>>> {
        let source = &self.source.root;
        bring_index(source, &GitDirs::of(&self.root).context("git made no worktree")?)?;
        let (mut repositories, mut files) = (vec![Vec::new()], Vec::new());
        for (path, found) in listing.all() {
            let Some(status) = found.status.filter(|_| !found.is_ignored) else { continue };
            if !found.is_folder() {
                files.push((path, status));
                continue;
            }
            let (from, to) = (source.join(as_path(path)), self.root.join(as_path(path)));
            if let Some(start) = GitDirs::of(&from).and_then(|_| git::commit(&from, "HEAD")) {
                let git = self.attach(&from, &to, &["--detach", &start])?;
                note_start(&git, inherited_start(&from), &start)?;
                bring_index(&from, &git)?;
                repositories.push([path, b"/"].concat());
            }
            fs::create_dir_all(&to)?;
        }
        let copied: Vec<_> = files
            .into_par_iter()
            .map(|(path, was)| self.bring(path, was))
            .collect::<Result<_>>()?;
        let copied: Vec<_> = copied.into_iter().flatten().collect();
        for top in repositories {
            // Only a matter of speed: the copied index describes the other folder's files.
            let folder = self.root.join(as_path(&top));
            if restamp(&folder, &top, &copied) != Some(true) {
                let _ = git::run(&folder, &["update-index", "-q", "--refresh"]);
            }
        }
        Ok(copied)
    }

    fn describe(&self, git: &GitDirs) -> Result<()> {
        let Project { root, main, .. } = &self.source;
        fs::write(git.own.join(MAIN_CHECKOUT_FILE), main.as_os_str().as_bytes())?;
        fs::write(git.own.join(ROOT_FILE), self.root.as_os_str().as_bytes())?;
        // Work from a tag or a commit belongs on no branch until the user names one.
        let source = match self.base.as_ref().filter(|_| !self.is_earlier_state) {
            Some(base) => branch_of(root, base),
            None => git::text(root, &["symbolic-ref", "-q", "HEAD"]).ok(),
        };
        if let Some(branch) = source {
            fs::write(git.own.join(SOURCE_FILE), branch)?;
        }
        Worktree { root: self.root.clone() }.inherit_target(git, root)?;
        let earlier = self.source.git.as_ref().map(|git| git.own.join(SETUP_FILE));
        if let Some(earlier) = earlier.filter(|file| self.is_copy() && file.exists()) {
            fs::copy(earlier, git.own.join(SETUP_FILE))?;
        }
        let lasting = match self.is_copy() {
            true => inherited_start(root),
            false => Some(last_lasting_commit(&self.source, &self.start)),
        };
        note_start(git, lasting, &self.start)
    }
}

impl Worktree {
    /// Checks out again a worktree whose folder is gone: on its branch, which it returns, or else
    /// on a new one from the main checkout's commit.
    pub fn revive(&self, main: &Project, worktrees: &Path, name: &str) -> Result<Option<String>> {
        let _alone = lock_worktrees(worktrees)?;
        let plan =
            WorktreePlan::new(main, worktrees, name, &WorktreeChoices::default(), |_| false)?;
        let plan = WorktreePlan { root: self.root.clone(), ..plan };
        let common = &main.git.as_ref().context("there is no repository")?.common;
        let remains = self.remains(&main.root);
        let noted = first_line(&branch_note(common, &self.root));
        let noted = noted.map(|branch| branch.to_string_lossy().into_owned());
        let branch =
            noted.or_else(|| remains.branch()).unwrap_or(format!("{BRANCH_PREFIX}{}", slug(name)));
        remains.remove_records()?;
        let fork_point =
            git::text(&main.root, &["merge-base", "HEAD", &format!("refs/heads/{branch}")]);
        let again =
            fork_point.and_then(|start| Ok((add(&main.root, &self.root, &[&branch])?, start)));
        let had_branch = again.is_ok();
        if let Ok((git, start)) = again {
            fs::write(git.own.join(BRANCH_FILE), &branch)?;
            WorktreePlan { start, ..plan }.describe(&git)?;
        } else {
            plan.reserve()?;
        }
        git::check_out(&self.root)?;
        Ok(had_branch.then_some(branch))
    }
}

/// A fork's branch may be the last to hold its parent's commits, so those count as its own.
fn inherited_start(source: &Path) -> Option<String> {
    note(&GitDirs::of(source)?, START_FILE)
}

fn note_start(new: &GitDirs, lasting: Option<String>, start: &str) -> Result<()> {
    fs::write(new.own.join(START_FILE), lasting.as_deref().unwrap_or(start))?;
    Ok(fs::write(new.own.join(BASE_FILE), start)?)
}

/// Stages the same things in the new worktree.
fn bring_index(source: &Path, new: &GitDirs) -> Result<()> {
    for entry in fs::read_dir(GitDirs::of(source).context("its repository is gone")?.own)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
            // Its time says which of its entries are too new to be trusted.
            let (written, copy) = (entry.metadata()?.modified()?, new.own.join(name));
            fs::copy(entry.path(), &copy)?;
            fs::File::open(copy)?.set_modified(written)?;
        }
    }
    Ok(())
}
