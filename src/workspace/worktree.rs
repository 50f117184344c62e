//! The git worktrees that clyde makes for sessions.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::overlap::overlapped;
use super::project::{MAIN_CHECKOUT_FILE, first_line};
use super::restamp::restamp;
use super::status::FileKind;
use super::walk::{self, WalkEntry, as_path};
use super::{GitDirs, Project, git};
use crate::error::usage;
use crate::files;

const BRANCH_PREFIX: &str = "clyde/";
/// In a worktree's git folder: the branch made for it.
const BRANCH_FILE: &str = "clyde-branch";
/// Beside it: the last commit that was not made in a worktree of clyde's.
const START_FILE: &str = "clyde-start";

pub struct Worktree {
    pub root: PathBuf,
}

impl Worktree {
    /// Makes a worktree under `worktrees` with the files of `source` as they are now. `copy`
    /// holds gitignore patterns for the ignored files that it needs as well.
    pub fn create(source: &Project, worktrees: &Path, name: &str, copy: &[String]) -> Result<Self> {
        let shown = source.root.display();
        if source.git.is_none() {
            return Err(usage(format!(
                "a worktree needs a git repository, and {shown} is not one; run `git init` and commit"
            )));
        }
        let start = head_commit(&source.root).ok_or_else(|| {
            usage(format!("a worktree starts from a commit, and {shown} has none; commit first"))
        })?;
        files::create_private_dir(worktrees)?;
        let unique = &uuid::Uuid::new_v4().simple().to_string()[..8];
        let project = slug(&source.main.file_name().unwrap_or_default().to_string_lossy());
        let worktree = Self { root: worktrees.join(format!("{project}-{unique}")) };
        let name = slug(name);
        let add = |branch: String| {
            attach(worktrees, &source.root, &worktree.root, &["-b", &branch], &start)
                .map(|git| (git, branch))
        };
        let (git, branch) = add(format!("{BRANCH_PREFIX}{name}"))
            .or_else(|_| add(format!("{BRANCH_PREFIX}{name}-{unique}")))
            // A branch named `clyde` rules out every name below it.
            .or_else(|_| add(format!("clyde-{name}-{unique}")))?;
        let fill = || {
            fs::write(git.own.join(BRANCH_FILE), branch)?;
            fs::write(git.own.join(MAIN_CHECKOUT_FILE), source.main.as_os_str().as_bytes())?;
            worktree.copy_from(&source.root, worktrees, copy)
        };
        match fill() {
            Ok(()) => Ok(worktree),
            Err(error) => {
                let _ = worktree.remove();
                Err(error.context("cannot make the worktree"))
            }
        }
    }

    /// Files are copied, not checked out, so uncommitted work and converted files arrive as they are.
    fn copy_from(&self, source: &Path, worktrees: &Path, copy: &[String]) -> Result<()> {
        let mut repositories = vec![self.root.clone()];
        let (mut plain, mut ignored) = (Vec::new(), Vec::new());
        for found in walk::list(source, &[worktrees.to_owned()])? {
            let path = as_path(&found.path);
            let (from, to) = (source.join(path), self.root.join(path));
            if found.is_folder() {
                if let Some(start) = GitDirs::of(&from).and_then(|_| head_commit(&from)) {
                    attach(worktrees, &from, &to, &["--detach"], &start)?;
                    repositories.push(to.clone());
                }
                fs::create_dir_all(&to)?;
            } else if let Some(status) = found.status {
                plain.push((from, status.kind == FileKind::Link));
            } else {
                ignored.push(from);
            }
        }
        if !copy.is_empty() {
            let wanted = walk::patterns(source, copy.iter().map(String::as_str));
            let ignored = ignored.iter().filter(|top| !worktrees.starts_with(top));
            for (path, kind) in ignored.flat_map(|top| everything_at(top)) {
                let is_link = kind.is_symlink();
                if (is_link || kind.is_file())
                    && wanted.matched_path_or_any_parents(&path, false).is_ignore()
                {
                    let to = self.root.join(path.strip_prefix(source)?);
                    to.parent().map(fs::create_dir_all).transpose()?;
                    plain.push((path, is_link));
                }
            }
        }
        plain.par_iter().try_for_each(|(from, is_link)| {
            copy_file(from, &self.root.join(from.strip_prefix(source)?), *is_link)
                .with_context(|| format!("cannot copy {}", from.display()))
        })?;
        for repository in repositories {
            // Only a matter of speed: the copied index describes the other folder's files.
            restamp(&source.join(repository.strip_prefix(&self.root)?), &repository);
            let _ = git::run(&repository, &["update-index", "-q", "--refresh"]);
        }
        Ok(())
    }

    /// Mends git's links after the main checkout has moved.
    pub fn repair(&self, main: &Path) {
        if GitDirs::of(&self.root).is_none() {
            let _ =
                git::run(main, &["worktree".as_ref(), "repair".as_ref(), self.root.as_os_str()]);
        }
    }

    /// The worktree and the repositories inside it, innermost first.
    fn repositories(&self) -> Result<Vec<(PathBuf, GitDirs)>> {
        let folders = walk::list(&self.root, &[])?.into_iter().rev().filter(WalkEntry::is_folder);
        let folders = folders.map(|found| self.root.join(as_path(&found.path)));
        let all = folders.chain([self.root.clone()]);
        Ok(all.filter_map(|folder| GitDirs::of(&folder).map(|git| (folder, git))).collect())
    }

    /// Whether removing the worktree would leave a commit on no branch.
    pub fn has_unmerged_commits(&self) -> Result<bool> {
        for (folder, git) in self.repositories()? {
            let Some(start) = note(&git, START_FILE) else {
                // A repository that was made in here goes with the worktree, history and all.
                return Ok(true);
            };
            let branch = note(&git, BRANCH_FILE);
            let mut args = vec!["rev-list".into(), "-1".into(), "--ignore-missing".into()];
            args.extend(["HEAD".to_owned()].into_iter().chain(branch.clone()));
            args.extend(["--not".into(), start, "--remotes".into(), "--tags".into()]);
            args.extend(branch.map(|branch| format!("--exclude={branch}")));
            args.extend(["--branches".into(), "--".into()]);
            if !git::run(&folder, &args)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Relative to the worktree.
    pub fn uncommitted(&self) -> Result<Vec<PathBuf>> {
        const STATUS: [&str; 6] =
            ["status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules"];
        anyhow::ensure!(GitDirs::of(&self.root).is_some(), "its repository is gone");
        let mut paths = Vec::new();
        for (folder, _) in self.repositories()? {
            let inside = folder.strip_prefix(&self.root)?;
            let status = git::run(&folder, &STATUS)?;
            let listed = status.split(|&byte| byte == 0).filter_map(|line| line.get(3..));
            paths.extend(listed.filter(|p| !p.ends_with(b"/")).map(|p| inside.join(as_path(p))));
        }
        Ok(paths)
    }

    /// Removes the files, git's record of them and the branch that was made for them.
    pub fn remove(&self) -> Result<()> {
        let repositories = self.repositories()?;
        remove_tree(&self.root)
            .with_context(|| format!("cannot remove {}", self.root.display()))?;
        repositories.iter().try_for_each(|(folder, git)| remove_record(folder, git, "-D"))
    }

    /// Tidies up after a worktree that was deleted by hand. A branch with unmerged commits stays.
    pub fn remove_remains(&self, main: &Path) -> Result<()> {
        let Some(GitDirs { common, .. }) = GitDirs::of(main) else { return Ok(()) };
        fs::read_dir(common.join("worktrees")).into_iter().flatten().try_for_each(|record| {
            let git = GitDirs { own: record?.path(), common: common.clone() };
            remove_record(&self.root, &git, "-d")
        })
    }
}

/// A `.git` file could name any repository, so git's record must name the folder back.
fn remove_record(folder: &Path, git: &GitDirs, deletion: &str) -> Result<()> {
    let is_its_record = first_line(&git.own.join("gitdir"))
        .is_some_and(|named| files::resolve(&git.own.join(named)) == folder.join(".git"));
    if !is_its_record || note(git, START_FILE).is_none() {
        return Ok(());
    }
    let branch = note(git, BRANCH_FILE).filter(|branch| branch.starts_with("clyde"));
    fs::remove_dir_all(&git.own)?;
    if let Some(branch) = branch {
        // Git refuses if the branch has been checked out elsewhere, and then it should stay.
        let _ = git::run(&git.common, &["--git-dir=.", "branch", deletion, &branch]);
    }
    Ok(())
}

fn note(git: &GitDirs, file: &str) -> Option<String> {
    first_line(&git.own.join(file))?.to_str().filter(|text| !text.starts_with('-')).map(Into::into)
}

fn head_commit(repository: &Path) -> Option<String> {
    let printed = git::run(repository, &["rev-parse", "--verify", "-q", "HEAD"]).ok()?;
    Some(crate::text::decode(&printed).trim().to_owned())
}

/// Makes `to` an empty worktree of the repository at `from`, with the same things staged.
fn attach(
    worktrees: &Path,
    from: &Path,
    to: &Path,
    branching: &[&str],
    start: &str,
) -> Result<GitDirs> {
    let words = ["worktree", "add", "-q", "--no-checkout"].iter().chain(branching);
    let args: Vec<_> = words.map(OsStr::new).chain([to.as_os_str(), start.as_ref()]).collect();
    // Git trips over a worktree that another git is half-way through adding.
    let turn = fs::File::open(worktrees)?;
    turn.lock()?;
    git::run(from, &args)?;
    drop(turn);
    let (old, new) = GitDirs::of(from).zip(GitDirs::of(to)).context("git made no worktree")?;
    // A fork's branch may be the last to hold its parent's commits, so those count as its own.
    fs::write(new.own.join(START_FILE), note(&old, START_FILE).as_deref().unwrap_or(start))?;
    for entry in fs::read_dir(&old.own)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
            // Its time says which of its entries are too new to be trusted.
            let (written, copy) = (entry.metadata()?.modified()?, new.own.join(name));
            fs::copy(entry.path(), &copy)?;
            fs::File::open(copy)?.set_modified(written)?;
        }
    }
    Ok(new)
}

/// The path and all below it. No link is followed, not even at the top.
fn everything_at(top: &Path) -> Vec<(PathBuf, fs::FileType)> {
    match top.symlink_metadata() {
        Ok(about) if about.is_dir() => {
            let walk = ignore::WalkBuilder::new(top).standard_filters(false).build().flatten();
            walk.filter_map(|entry| entry.file_type().map(|kind| (entry.into_path(), kind)))
                .collect()
        }
        about => about.iter().map(|about| (top.to_owned(), about.file_type())).collect(),
    }
}

/// The deepest folders go first, many at a time.
fn remove_tree(top: &Path) -> std::io::Result<()> {
    let mut by_depth = BTreeMap::<_, Vec<_>>::new();
    for (path, _) in everything_at(top).into_iter().skip(1).filter(|(_, kind)| kind.is_dir()) {
        by_depth.entry(path.components().count()).or_default().push(path);
    }
    for folders in by_depth.values().rev() {
        // What fails here fails again below.
        overlapped(folders, |folder| fs::remove_dir_all(folder));
    }
    fs::remove_dir_all(top)
}

fn copy_file(from: &Path, to: &Path, is_link: bool) -> std::io::Result<()> {
    let copied = if is_link {
        fs::read_link(from).and_then(|target| std::os::unix::fs::symlink(target, to))
    } else {
        fs::copy(from, to).map(drop)
    };
    // A file may go while the others are being copied.
    copied.or_else(|error| if from.symlink_metadata().is_ok() { Err(error) } else { Ok(()) })
}

/// A few characters that are safe in a path and in a branch name.
fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "session".into() } else { words.join("-").chars().take(48).collect() }
}
