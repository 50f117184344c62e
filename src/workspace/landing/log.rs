//! The record of a repository's syncs and landings. It lies in the git folder, since it describes
//! commits, and so outlasts the sessions.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::intent::{is_id, open_to_append};
use crate::workspace::{Project, read_plain_file};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LandingOutcome {
    Landed,
    Synced,
    /// It, or its pull request, had all of the target already.
    UpToDate,
    /// The target had all of its work already.
    NothingToLand,
    Pushed,
    /// Takes back the landing that led from `after` to `before`.
    Undone,
    #[default]
    Failed,
    Interrupted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LandingRecord {
    /// The session's id.
    pub session: String,
    pub name: String,
    pub at: Timestamp,
    /// The last entry that the session's journal had then.
    pub entry: Option<i64>,
    pub outcome: LandingOutcome,
    /// The session's branch.
    pub branch: String,
    /// Such as `main`.
    pub target: String,
    /// The target's commit. After a sync or a push, `after` is that of the session's branch.
    pub before: Option<String>,
    pub after: Option<String>,
    /// The session's commits, oldest first.
    pub commits: Vec<String>,
    /// The files in which the session resolved a conflict.
    pub conflicts: Vec<String>,
    /// The files that it had read and the target has changed.
    pub reread: Vec<String>,
    /// Uncommitted files that the worktree began with, and which are not the session's work.
    pub left_out: Vec<String>,
    /// Files that the session wrote and git ignores.
    pub ignored: Vec<String>,
    /// Uncommitted files of the target's checkout that the landing has made part of a commit.
    pub adopted: Vec<String>,
    /// The commit that has those as they were, unless that is `after`.
    pub adopted_from: Option<String>,
    pub verified: bool,
    /// How often a failure went back to the session.
    pub attempts: u32,
    /// The pull request, or the page on which to open one.
    pub url: Option<String>,
    pub problem: Option<String>,
}

impl LandingRecord {
    pub fn adopted_source(&self) -> Result<&str> {
        self.adopted_from.as_deref().filter(|id| is_id(id)).map_or_else(|| Ok(self.ends()?[1]), Ok)
    }

    pub fn ends(&self) -> Result<[&str; 2]> {
        let ends = self.before.as_deref().zip(self.after.as_deref()).map(<[_; 2]>::from);
        ends.filter(|ends| ends.iter().all(|id| is_id(id))).context("the record names no commits")
    }
}

/// Oldest first.
#[derive(Default)]
pub struct LandingLog(Vec<LandingRecord>);

/// Where clyde keeps what concerns a whole repository.
pub(super) fn folder_in(common: &Path) -> PathBuf {
    common.join("clyde")
}

fn file_in(common: &Path) -> PathBuf {
    folder_in(common).join("landings")
}

impl LandingLog {
    pub fn of(project: &Project) -> Self {
        project.git.as_ref().map(|git| Self::in_git_folder(&git.common)).unwrap_or_default()
    }

    pub(super) fn in_git_folder(common: &Path) -> Self {
        let lines = read_plain_file(&file_in(common), u64::MAX >> 1).unwrap_or_default();
        let records = lines.split(|&byte| byte == b'\n');
        Self(records.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    pub fn add(common: &Path, record: &LandingRecord) -> Result<()> {
        // It starts a line of its own, even after one that a full disk cut short.
        let (line, file) = ([b"\n", &serde_json::to_vec(record)?[..]].concat(), file_in(common));
        open_to_append(&file)?
            .write_all(&line)
            .with_context(|| format!("cannot write {}", file.display()))
    }

    pub fn records(&self) -> &[LandingRecord] {
        &self.0
    }

    pub fn last_of(&self, session: &str) -> Option<&LandingRecord> {
        self.0.iter().rfind(|record| record.session == session)
    }

    /// The landings that have not been taken back, oldest first.
    pub fn standing(&self) -> Vec<&LandingRecord> {
        let mut standing = Vec::<&LandingRecord>::new();
        for record in &self.0 {
            let is_undone =
                |it: &&LandingRecord| it.target == record.target && it.after == record.before;
            match record.outcome {
                LandingOutcome::Landed => standing.push(record),
                LandingOutcome::Undone => {
                    standing.iter().rposition(is_undone).map(|place| standing.remove(place));
                }
                _ => {}
            }
        }
        standing
    }

    /// The pushes for pull requests, and then the landings that have not been taken back.
    pub fn deliveries(&self) -> impl DoubleEndedIterator<Item = &LandingRecord> {
        let pushed = self.0.iter().filter(|record| record.outcome == LandingOutcome::Pushed);
        pushed.chain(self.standing())
    }

    /// The last commit of each landing or push of the session's whose changes its target has, also
    /// after a rebase or a squash there.
    pub fn delivered(&self, session: &str, root: &Path) -> Vec<String> {
        let git = Checkout::at(root);
        let last_of = |record: &LandingRecord| {
            let (ends, tip) =
                (record.ends().ok()?, git.commit_of(record.target.trim_start_matches('-'))?);
            (git.is_ancestor(ends[1], &tip) || git.has_changes(&tip, ends)).then(|| ends[1].into())
        };
        self.deliveries().filter(|it| it.session == session).filter_map(last_of).collect()
    }

    /// The landing, or else the push for a pull request, that had this commit.
    pub fn landing_of(&self, commit: &str) -> Option<&LandingRecord> {
        self.deliveries().rfind(|record| record.commits.iter().any(|id| id == commit))
    }
}
