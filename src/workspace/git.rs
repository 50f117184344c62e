//! Asking git, with the repository's hooks and monitors turned off.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::project::first_line;
use super::{ContentId, GitDirs};
use crate::process;

/// Inside a git hook these name the hook's repository, whatever folder git is run in.
pub const REPOSITORY_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

fn command(folder: &Path) -> Command {
    let mut git = process::direct("git");
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).current_dir(folder);
    for name in REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    git.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1")]).stdin(Stdio::null());
    git
}

/// What git printed.
pub fn run(folder: &Path, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    let output = command(folder).args(args).output().context("cannot run git; is it installed?")?;
    let complaint = crate::text::decode(&output.stderr);
    ensure!(output.status.success(), "git failed in {}: {}", folder.display(), complaint.trim());
    Ok(output.stdout)
}

/// Text that changes whenever HEAD moves, read without running git.
pub fn head_position(root: &Path) -> Option<String> {
    let git = GitDirs::of(root)?;
    let line = |file: &Path| first_line(file).map(|line| line.to_string_lossy().into_owned());
    let whole = |name| std::fs::read_to_string(git.common.join(name)).ok();
    let head = line(&git.own.join("HEAD"))?;
    let Some(branch) = head.strip_prefix("ref: ") else { return Some(head) };
    let packed = || {
        let refs = whole("packed-refs")?;
        refs.lines().find_map(|line| Some(line.strip_suffix(branch)?.strip_suffix(' ')?.to_owned()))
    };
    line(&git.common.join(branch)).or_else(packed).or_else(|| whole("reftable/tables.list"))
}

/// Reads blobs from a repository through one process.
pub struct Blobs {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Blobs {
    pub fn of(root: &Path) -> Option<Self> {
        GitDirs::of(root)?;
        let mut git = command(root);
        git.args(["--no-replace-objects", "cat-file", "--batch"]);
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
