//! Reading and changing one work tree with git's own commands. None of them runs a hook.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::intent::patiently;
use crate::workspace::item::as_path;
use crate::workspace::transfer::everything_at;
use crate::workspace::{GitDirs, Permit, git, has_real_parent};

const SUBMODULE_MODE: &str = "160000";
const ABSENT_MODE: &str = "000000";

#[derive(Clone)]
pub struct Checkout {
    pub root: PathBuf,
    /// A temporary index that commands use in place of the checkout's own.
    index: Option<Arc<tempfile::TempDir>>,
    /// Git holds this too, so that after a kill nobody clears up while git is still at work.
    lock: Option<Arc<File>>,
}

#[derive(Clone, Serialize)]
pub struct CommitSummary {
    pub id: String,
    pub subject: String,
}

impl std::fmt::Display for CommitSummary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", super::short(&self.id), crate::text::one_line(&self.subject, 100))
    }
}

/// How one path differs between two trees.
pub struct TreeChange {
    pub path: PathBuf,
    modes: [String; 2],
    ids: [String; 2],
}

impl TreeChange {
    pub fn is_added(&self) -> bool {
        self.modes[0] == ABSENT_MODE
    }

    pub fn is_removed(&self) -> bool {
        self.modes[1] == ABSENT_MODE
    }

    /// The commit that a submodule is to be at.
    pub fn submodule_commit(&self) -> Option<&str> {
        (self.modes[1] == SUBMODULE_MODE).then_some(&self.ids[1])
    }

    /// The path's first state, as `update-index -z --index-info` reads it.
    pub(super) fn earlier_entry(&self) -> Vec<u8> {
        let entry = format!("{} {}\t", self.modes[0], self.ids[0]);
        [entry.as_bytes(), self.path.as_os_str().as_bytes(), b"\0"].concat()
    }
}

impl Checkout {
    pub fn at(root: &Path) -> Self {
        Self { root: root.to_owned(), index: None, lock: None }
    }

    pub(super) fn holding(self, lock: Arc<File>) -> Self {
        Self { lock: Some(lock), ..self }
    }

    /// The same files, with an index that holds `tree` and is thrown away.
    pub(super) fn with_scratch_index(&self, tree: &str) -> Result<Self> {
        let scratch = Self { index: Some(tempfile::tempdir()?.into()), ..self.clone() };
        scratch.read(&["read-tree", tree]).map(|_| scratch)
    }

    pub fn git_dirs(&self) -> Result<GitDirs> {
        GitDirs::of(&self.root)
            .with_context(|| format!("{} is not a git checkout", self.root.display()))
    }

    pub(super) fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut git = git::command(&self.root);
        git.arg("--literal-pathspecs").args(args).env_remove("GIT_NO_LAZY_FETCH");
        git.envs(self.index.iter().map(|folder| ("GIT_INDEX_FILE", folder.path().join("index"))));
        git
    }

    pub fn read(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        git::checked(&self.root, self.command(args).output())
    }

    pub fn text(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(args)?).trim_end().to_owned())
    }

    /// Lets git finish its step, whatever signal reaches clyde's process group.
    pub(super) fn shield(&self, git: &mut Command) {
        let lock = self.lock.as_ref().map(|file| file.as_raw_fd());
        let prepare = move || {
            // SAFETY: both calls may be made between fork and exec, and the descriptor is open.
            unsafe {
                libc::setsid();
                lock.map(|lock| libc::fcntl(lock, libc::F_SETFD, 0));
            }
            Ok(())
        };
        // SAFETY: `prepare` allocates nothing and takes no lock.
        unsafe { git.pre_exec(prepare) };
    }

    /// Runs a command that writes. An editor's `git status` may hold the index for a moment.
    pub fn change(&self, args: &[&str], input: &[u8]) -> Result<String> {
        let mut git = self.command(args);
        self.shield(&mut git);
        let is_locked = |ran: &Result<_>| {
            let complaint = ran.as_ref().err().map(ToString::to_string).unwrap_or_default();
            complaint.contains("index.lock") || complaint.contains(".lock':")
        };
        let printed = patiently(|| git::output_of(&mut git, &self.root, input), is_locked)?;
        Ok(String::from_utf8_lossy(&printed).trim_end().to_owned())
    }

    /// Runs a command that writes and takes its paths on stdin. With no paths, it is not run.
    pub fn change_paths<P: AsRef<Path>>(
        &self,
        args: &[&str],
        paths: impl IntoIterator<Item = P>,
    ) -> Result<()> {
        let mut input = Vec::new();
        for path in paths {
            input.extend(path.as_ref().as_os_str().as_bytes().iter().chain(&[0]));
        }
        let from_input = match args[0] {
            "update-index" | "checkout-index" => ["-z", "--stdin"],
            _ => ["--pathspec-from-file=-", "--pathspec-file-nul"],
        };
        if !input.is_empty() {
            self.change(&[args, &from_input].concat(), &input)?;
        }
        Ok(())
    }

    pub fn stage<P: AsRef<Path>>(&self, paths: impl IntoIterator<Item = P>) -> Result<()> {
        self.change_paths(&["update-index", "--add", "--remove", "--replace"], paths)
    }

    /// Stores `content` as git would store it for this path, and returns the id that git prints.
    pub fn store_blob(&self, path: &Path, content: &[u8]) -> Result<Vec<u8>> {
        let hash = ["hash-object", "-w", "--stdin", "--path"].map(OsStr::new);
        let hash = [&hash[..], &[path.as_os_str()]].concat();
        git::output_of(&mut self.command(&hash), &self.root, content)
    }

    /// Stages a plain file as if it held `content`.
    pub(super) fn stage_content(&self, path: &Path, content: &[u8]) -> Result<()> {
        let id = self.store_blob(path, content)?;
        // Git takes the mode from the file, as the repository's settings say.
        self.stage([path])?;
        let staged = self.read(&["ls-files".as_ref(), "-sz".as_ref(), "--".as_ref(), path])?;
        let mode = staged.split(|&byte| byte == b' ').next().unwrap_or_default();
        let entry = [mode, b" ", id.trim_ascii(), b"\t", path.as_os_str().as_bytes(), b"\0"];
        self.change(&["update-index", "-z", "--index-info"], &entry.concat()).map(drop)
    }

    pub fn staged_tree(&self) -> Result<String> {
        self.change(&["write-tree"], b"")
    }

    /// What a commit, or a stage of the index such as `:2`, has at this path.
    pub fn version(&self, source: &str, path: &Path) -> Option<Vec<u8>> {
        self.cat_file("blob", source, path)
    }

    /// Like [`Self::version`], but after git's filters and line endings, as a working file would
    /// hold it.
    pub fn checked_out_version(&self, source: &str, path: &Path) -> Option<Vec<u8>> {
        self.cat_file("--filters", source, path)
    }

    fn cat_file(&self, form: &str, source: &str, path: &Path) -> Option<Vec<u8>> {
        let name = [OsStr::new(source), path.as_os_str()].join(":".as_ref());
        self.read(&["cat-file".as_ref(), form.as_ref(), &*name]).ok()
    }

    /// Ends the conflict in a file with what a commit has there, which may be nothing.
    pub fn take_version(&self, commit: &str, path: &Path) -> Result<()> {
        match self.version(commit, path) {
            Some(_) => self.change_paths(&["checkout", "-q", commit], [path]),
            None => self.change_paths(&["rm", "-qf", "--ignore-unmatch"], [path]),
        }
    }

    /// Makes these working files what `source` has.
    pub fn restore<P: AsRef<Path>>(
        &self,
        source: &str,
        paths: impl IntoIterator<Item = P>,
    ) -> Result<()> {
        self.change_paths(&["restore", "--worktree", &format!("--source={source}")], paths)
    }

    /// Takes index and files from one tree to another. Git refuses rather than replace a change.
    pub(super) fn switch_files(&self, from: &str, to: &str, _: &Permit) -> Result<()> {
        let switch =
            || self.change(&["read-tree", "-m", "-u", "--no-recurse-submodules", from, to], b"");
        // It also refuses a file that was only touched, which is too rare to look for beforehand.
        switch().map(drop).or_else(|_| {
            let _ = self.change(&["update-index", "-q", "--refresh"], b"");
            switch().map(drop)
        })
    }

    /// With the folders that this leaves empty, as git does.
    pub(super) fn remove_file(&self, path: &Path) {
        let file = self.root.join(path);
        if has_real_parent(&file) && fs::remove_file(&file).is_ok() {
            file.ancestors().skip(1).find(|folder| fs::remove_dir(folder).is_err());
        }
    }

    /// An older git does not answer in the middle of a change to a ref, or run a hook on request.
    pub fn require_recent_git(&self) -> Result<()> {
        const OLDEST: [u32; 2] = [2, 36];
        static VERSION: OnceLock<String> = OnceLock::new();
        let version = VERSION.get_or_init(|| self.text(&["version"]).unwrap_or_default());
        let numbers = version.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok());
        ensure!(
            version.is_empty() || numbers.ge(OLDEST),
            "this needs git 2.36 or later, and you have {version}"
        );
        Ok(())
    }

    pub fn commit_of(&self, revision: &str) -> Option<String> {
        git::commit(&self.root, revision)
    }

    pub fn head(&self) -> Result<String> {
        crate::workspace::head_position(&self.root).context("its HEAD names no commit")
    }

    pub fn is_ancestor(&self, earlier: &str, later: &str) -> bool {
        earlier == later || self.read(&["merge-base", "--is-ancestor", earlier, later]).is_ok()
    }

    /// The commits that `to` has and `from` lacks, oldest first.
    pub fn commits(&self, from: &str, to: &str) -> Result<Vec<CommitSummary>> {
        if from == to {
            return Ok(Vec::new());
        }
        let listed = self.log("%H %s", &["--reverse", &format!("{from}..{to}"), "--"])?;
        let read = |line: &String| {
            let (id, subject) = line.split_once(' ').unwrap_or((line, ""));
            CommitSummary { id: id.into(), subject: subject.into() }
        };
        Ok(listed.iter().map(read).collect())
    }

    /// One text in this format for each commit that the arguments select.
    pub fn log(&self, format: &str, selection: &[impl AsRef<OsStr>]) -> Result<Vec<String>> {
        let mut git =
            self.command(&["log", "-z", "--no-show-signature", "--no-follow", "--encoding=UTF-8"]);
        let listed = git.arg(format!("--format={format}")).args(selection).output();
        let listed = git::checked(&self.root, listed)?;
        Ok(git::records(&listed).map(|it| String::from_utf8_lossy(it).trim().to_owned()).collect())
    }

    /// The paths that a command prints under `-z`.
    pub fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(git::records(&self.read(args)?).map(|path| as_path(path).to_owned()).collect())
    }

    pub fn changes(&self, from: &str, to: &str) -> Result<Vec<TreeChange>> {
        if from == to {
            return Ok(Vec::new());
        }
        self.raw_changes(&[
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            "--ignore-submodules=none",
            from,
            to,
            "--",
        ])
    }

    fn raw_changes(&self, args: &[&str]) -> Result<Vec<TreeChange>> {
        let listed = self.read(args)?;
        let read = |[header, path]: &[&[u8]; 2]| {
            let header = str::from_utf8(header)?.trim_start_matches(':');
            let fields: Vec<_> = header.split(' ').map(String::from).collect();
            let [old, new, before, after, _] = <[_; 5]>::try_from(fields)
                .ok()
                .context("git listed a change in an unknown form")?;
            Ok(TreeChange {
                path: as_path(path).to_owned(),
                modes: [old, new],
                ids: [before, after],
            })
        };
        Vec::from_iter(git::records(&listed)).as_chunks().0.iter().map(read).collect()
    }

    /// Those of the paths whose working files git would not store as `tree` has them.
    pub fn unlike(&self, tree: &str, paths: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>> {
        let is_folder =
            |path: &&PathBuf| self.root.join(path).symlink_metadata().is_ok_and(|it| it.is_dir());
        let (mut unlike, files): (BTreeSet<_>, BTreeSet<_>) = paths.iter().partition(is_folder);
        let mut listed = Vec::new();
        if !files.is_empty() {
            let scratch = self.with_scratch_index(tree)?;
            scratch.change_paths(
                &["update-index", "--add", "--remove", "--replace", "--info-only"],
                files,
            )?;
            listed = scratch.paths(&["diff-index", "--cached", "--name-only", "-z", tree, "--"])?;
        }
        unlike.extend(listed.iter().filter(|path| paths.contains(*path)));
        Ok(unlike.into_iter().cloned().collect())
    }

    /// The untracked files that stand where the changes would put something. Git would replace
    /// those that it ignores without a word.
    pub fn obstacles(&self, changes: &[TreeChange]) -> BTreeSet<PathBuf> {
        let changed: HashSet<_> = changes.iter().map(|change| change.path.as_path()).collect();
        let is_file =
            |path: &Path| self.root.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
        let mut found = BTreeSet::new();
        for change in changes.iter().filter(|change| change.is_added()) {
            if let Some(above) = change.path.ancestors().skip(1).filter(|it| is_file(it)).last() {
                found.extend((!changed.contains(above)).then(|| above.to_owned()));
                continue;
            }
            let is_replaced = change.submodule_commit().is_none();
            for (file, kind) in everything_at(&self.root.join(&change.path), |_| is_replaced) {
                let path = file.strip_prefix(&self.root).unwrap_or(&file);
                if !kind.is_dir() && (path == change.path || !changed.contains(path)) {
                    found.insert(path.to_owned());
                }
            }
        }
        found
    }

    /// Checks out in each submodule the commit that the index has. Git leaves them behind, and
    /// staging would then take the target's change back.
    pub fn align_submodules(&self) -> Result<()> {
        if !self.root.join(".gitmodules").exists() {
            return Ok(());
        }
        for change in self.raw_changes(&["diff-files", "-R", "-z", "--ignore-submodules=dirty"])? {
            let inner = Self { root: self.root.join(&change.path), ..self.clone() };
            if let Some(commit) = change.submodule_commit().filter(|id| id.contains(|c| c != '0'))
                && inner.git_dirs().is_ok()
            {
                inner.change(&["checkout", "-q", "--detach", "--no-overwrite-ignore", commit], b"").with_context(|| {
                    let path = change.path.display();
                    format!("cannot update the submodule {path}; `git submodule update` in your checkout fetches its commits")
                })?;
                inner.align_submodules()?;
            }
        }
        Ok(())
    }
}
