//! Asking git, with the repository's hooks and monitors turned off.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use super::item::{MAX_FILE_BYTES, as_path};
use super::{ContentId, GitDirs};
use crate::process;

/// Inside a git hook these name the hook's repository, whatever folder git is run in.
pub const REPOSITORY_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

pub(super) fn command(folder: &Path) -> Command {
    let mut git = process::direct("git");
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).current_dir(folder);
    for name in REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    git.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1")]).stdin(Stdio::null());
    git
}

/// git with the filters and merge drivers of the repository's own settings turned off, since those
/// come with an archive and nobody has trusted them. A file that needs one may then seem changed.
pub(super) fn inert_command(folder: &Path) -> Result<Command> {
    let listed = run(folder, &["config", "--list", "-z", "--show-scope", "--name-only"])?;
    let mut git = command(folder);
    git.envs([("NO_FILTER", ""), ("NO_DRIVER", "false")]);
    for &[scope, key] in Vec::from_iter(records(&listed)).as_chunks().0 {
        let variable = match key {
            _ if !matches!(scope, b"local" | b"worktree") => continue,
            _ if key.starts_with(b"filter.") || key.starts_with(b"lfs.extension.") => "=NO_FILTER",
            _ if key.starts_with(b"merge.") && key.ends_with(b".driver") => "=NO_DRIVER",
            _ => continue,
        };
        // `-c` would take an equals sign in a filter's name for the end of the key.
        git.arg(OsStr::from_bytes(&[b"--config-env=", key, variable.as_bytes()].concat()));
    }
    Ok(git)
}

/// What git printed, where the user has not asked for git's work.
pub fn run_inert(folder: &Path, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    checked(folder, inert_command(folder)?.args(args).output())
}

/// The start of a git command that the user can paste, to run it in this folder.
pub fn git_in(folder: &Path) -> Result<String> {
    Ok(format!("git -C {}", shlex::try_quote(&folder.to_string_lossy())?))
}

/// What git printed. It may run the repository's filters, as the user's own git would.
pub(super) fn run(folder: &Path, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    checked(folder, command(folder).args(args).output())
}

/// Fills a new worktree from its commit. A partial clone may have to fetch for that.
pub(super) fn check_out(folder: &Path) -> Result<()> {
    let mut git = command(folder);
    git.args(["-c", "checkout.workers=0", "reset", "-q", "--hard", "--no-recurse-submodules"]);
    checked(folder, git.env_remove("GIT_NO_LAZY_FETCH").output()).map(drop)
}

/// What git printed, given this input.
pub(super) fn feed(folder: &Path, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
    output_of(command(folder).args(args), folder, input)
}

pub(super) fn output_of(git: &mut Command, folder: &Path, input: &[u8]) -> Result<Vec<u8>> {
    git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = std::thread::scope(|scope| {
        let mut child = git.spawn()?;
        let stdin = child.stdin.take();
        scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    });
    checked(folder, output)
}

/// What git printed in a git folder, with an open file for its index.
pub(super) fn with_index(folder: &Path, args: &[&str], index: &File) -> Result<Vec<u8>> {
    let mut git = command(folder);
    git.arg("--git-dir=.").args(args).env("GIT_INDEX_FILE", "/dev/stdin");
    checked(folder, git.stdin(index.try_clone()?).output())
}

pub(super) fn checked(folder: &Path, output: std::io::Result<Output>) -> Result<Vec<u8>> {
    let output = output.context("cannot run git; is it installed?")?;
    let complaint = crate::text::decode(&output.stderr);
    ensure!(output.status.success(), "git failed in {}: {}", folder.display(), complaint.trim());
    Ok(output.stdout)
}

pub(super) fn text(folder: &Path, args: &[impl AsRef<OsStr>]) -> Result<String> {
    Ok(String::from_utf8_lossy(&run(folder, args)?).trim_end().to_owned())
}

/// The commit that a revision names, if it names one.
pub(super) fn commit(folder: &Path, revision: &str) -> Option<String> {
    text(folder, &["rev-parse", "--verify", "-q", &format!("{revision}^{{commit}}")]).ok()
}

/// The parts of what git prints under `-z`.
pub(super) fn records(printed: &[u8]) -> impl Iterator<Item = &[u8]> {
    printed.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// What the commits that `git log` selects by these arguments left at each path that they changed.
pub(super) fn versions(
    folder: &Path,
    selection: &[impl AsRef<OsStr>],
) -> Result<HashMap<PathBuf, HashSet<ContentId>>> {
    let log = "--literal-pathspecs log --format= --raw --no-abbrev --no-renames --no-show-signature -m -z";
    let args = log.split(' ').map(OsStr::new).chain(selection.iter().map(AsRef::as_ref));
    let listed = run(folder, &Vec::from_iter(args))?;
    let mut versions = HashMap::<_, HashSet<_>>::new();
    for [header, path] in records(&listed).collect::<Vec<_>>().as_chunks().0 {
        let id = header.split(|&byte| byte == b' ').nth(3).and_then(ContentId::from_hex);
        versions.entry(as_path(path).to_owned()).or_default().extend(id);
    }
    Ok(versions)
}

/// All that any commit has had at these paths, or nothing if git cannot say.
pub fn committed_content(folder: &Path, paths: &[&Path]) -> HashSet<ContentId> {
    committed_content_with(folder, paths, &[])
}

/// The same, counting the history of some commits that no ref leads to.
pub fn committed_content_with(
    folder: &Path,
    paths: &[&Path],
    commits: &[&str],
) -> HashSet<ContentId> {
    if paths.is_empty() || GitDirs::of(folder).is_none() {
        return HashSet::new();
    }
    let selection = [&["--all", "--full-history", "--ignore-missing"], commits, &["--"]].concat();
    let selection = Vec::from_iter(selection.into_iter().map(Path::new));
    let found = versions(folder, &[&selection[..], paths].concat());
    found.unwrap_or_default().into_values().flatten().collect()
}

/// Whether a commit has had at `path` what this large file holds, as Git LFS would store it.
pub fn is_large_and_committed(folder: &Path, path: &Path, file: &Path) -> bool {
    let args = ["hash-object".as_ref(), "--path".as_ref(), path, "--".as_ref(), file];
    let id = || ContentId::from_hex(&run(folder, &args).ok()?);
    let committed = LazyCell::new(|| committed_content(folder, &[path]));
    file.metadata().is_ok_and(|about| about.len() > MAX_FILE_BYTES)
        && !committed.is_empty()
        && id().is_some_and(|id| committed.contains(&id))
}

/// Reads blobs from a repository through one process.
pub struct Blobs {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Blobs {
    pub fn of(root: &Path) -> Option<Self> {
        Self::in_git_folder(&GitDirs::of(root)?.own)
    }

    pub fn in_git_folder(folder: &Path) -> Option<Self> {
        let mut git = command(folder);
        git.args(["--git-dir=.", "--no-replace-objects", "cat-file", "--batch"]);
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = git.spawn().ok()?;
        let answers = BufReader::new(child.stdout.take()?);
        Some(Self { child, answers })
    }

    pub fn read(&mut self, id: ContentId) -> Option<Vec<u8>> {
        self.child.stdin.as_mut()?.write_all(format!("{}\n", id.hex()).as_bytes()).ok()?;
        let mut header = String::new();
        self.answers.read_line(&mut header).ok()?;
        let size: u64 = header.split_whitespace().nth(2)?.parse().ok()?;
        let mut content = Vec::new();
        self.answers.by_ref().take(size + 1).read_to_end(&mut content).ok()?;
        content.pop();
        Some(content)
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
