//! A worktree while it is synced or landed, and the way back to how it was.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::check_writes::CheckWrites;
use super::checkout::Checkout;
use super::intent::{IntentLock, is_id, remove_stale_locks};
use super::status::CheckoutStatus;
use super::trees::{named, way_back};
use crate::workspace::{GitDirs, Permit, Worktree};

/// In the worktree's git folder.
const LOCK_FILE: &str = "clyde-landing";

pub struct HeldWorktree {
    pub(super) lock: IntentLock,
    pub git: Checkout,
    /// The commit that it stays at, while neither clyde nor the session is at work in it.
    resting_at: Option<String>,
    /// Whether the session has had a turn. If not, its commits have only been rebased, and no
    /// attempt needs keeping.
    pub has_had_turn: bool,
    pub(super) check: Option<Arc<CheckWrites>>,
    /// The tracked files that someone else has changed in the middle of a rebase.
    saved_meanwhile: BTreeSet<PathBuf>,
    pub(super) was: WorktreeState,
}

/// How the worktree was before the landing. Where a field names a tree, it may hold a commit
/// instead.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct WorktreeState {
    branch: String,
    head: String,
    last_sync: Option<[String; 2]>,
    staged: String,
    /// The tree of all working files. It is `None` until they have been staged, and no file changes
    /// before that.
    files: Option<String>,
    /// Uncommitted files that are out of the worktree meanwhile.
    left_out: BTreeSet<OsString>,
    /// The last commit, if those files had to be taken out of the commits too.
    rewritten: Option<String>,
    /// Ignored files that are out of a rebase's way, and the tree that has them.
    pub(super) aside: Option<(String, Vec<OsString>)>,
    /// Paths that were ignored at the start. They are never staged, even if the rebase changes
    /// `.gitignore`.
    pub(super) unseen: BTreeSet<OsString>,
    /// The paths in `unseen` that a hook or someone else has made during the landing.
    #[serde(default)]
    pub(super) foreign: BTreeSet<OsString>,
    /// The files of `git add -N`, which no tree can hold.
    #[serde(default)]
    intended: Vec<OsString>,
    /// The worktree is half-way through a step, so after a kill it must be put back.
    is_unsettled: bool,
}

impl WorktreeState {
    fn is_well_formed(&self) -> bool {
        self.branch.starts_with("refs/heads/")
            && [&self.head, &self.staged]
                .into_iter()
                .chain(&self.files)
                .chain(&self.rewritten)
                .chain(self.aside.iter().map(|it| &it.0))
                .all(|id| is_id(id))
    }
}

impl HeldWorktree {
    /// `None` while another sync or landing has it.
    pub fn take(root: &Path) -> Result<Option<Self>> {
        let lock = IntentLock::take(&Checkout::at(root).git_dirs()?.own.join(LOCK_FILE))?;
        lock.map(|lock| Ok(Self::settled(lock, root)?.0)).transpose()
    }

    pub fn is_held(root: &Path) -> bool {
        let lock = GitDirs::of(root).and_then(|git| git.own.join(LOCK_FILE).metadata().ok());
        lock.is_some_and(|about| about.len() > 0)
    }

    /// Whether a process is syncing or landing it at this moment.
    pub fn is_in_use(root: &Path) -> bool {
        let file =
            GitDirs::of(root).filter(|_| Self::is_held(root)).map(|git| git.own.join(LOCK_FILE));
        file.is_some_and(|file| matches!(IntentLock::take(&file), Ok(None)))
    }

    /// Deals with what a kill has left. Returns whether it went back, and what to tell the user.
    pub fn recover(root: &Path) -> Result<(bool, Vec<String>)> {
        let Some(git) = GitDirs::of(root) else {
            return Ok((false, Vec::from_iter(Checkout::at(root).keep_stranded()?)));
        };
        let lock = IntentLock::take_abandoned(&git.own.join(LOCK_FILE))?;
        lock.map_or(Ok(Default::default()), |lock| Ok(Self::settled(lock, root)?.1))
    }

    /// Half a rebase is taken back. Anything else is a state to go on from, in which the user may
    /// have worked since.
    fn settled(lock: IntentLock, root: &Path) -> Result<(Self, (bool, Vec<String>))> {
        let (git, was) = (Checkout::at(root).holding(lock.0.clone()), lock.left()?);
        let was = was.filter(WorktreeState::is_well_formed).unwrap_or_default();
        let mut held = Self {
            lock,
            git,
            resting_at: None,
            has_had_turn: false,
            check: None,
            saved_meanwhile: BTreeSet::new(),
            was,
        };
        if !held.was.head.is_empty() {
            remove_stale_locks(&held.git.git_dirs()?, &held.was.branch);
        }
        let (is_put_back, notices) = if held.was.head.is_empty() {
            held.lock.clear().map(|()| (false, Vec::new()))?
        } else if held.was.is_unsettled || held.is_rebasing() {
            (true, Vec::from_iter(held.go_back()?))
        } else {
            held.unwrap_uncommitted()?;
            let discarded = held.end_check(false)?.notices;
            let is_untouched = held.has_only_staged()?;
            is_untouched.then(|| held.restore_index()).transpose()?;
            (is_untouched, discarded.into_iter().chain(held.finish()?).collect())
        };
        held.was = WorktreeState::default();
        Ok((held, (is_put_back, notices)))
    }

    /// Whether nothing has been committed, and nobody else has staged anything.
    fn has_only_staged(&self) -> Result<bool> {
        let Some(files) = &self.was.files else { return Ok(self.git.head()? == self.was.head) };
        Ok(self.git.head()? == self.was.head
            && self.git.staged_tree().is_ok_and(|now| self.has_same_work(&now, files)))
    }

    fn has_same_work(&self, tree: &str, other: &str) -> bool {
        let is_left_out = |path: &Path| self.was.left_out.contains(path.as_os_str());
        self.git.changes(tree, other).is_ok_and(|all| all.iter().all(|it| is_left_out(&it.path)))
    }

    /// Records the worktree's state, takes out the files `left_out`, and stages the rest. The files
    /// `committed` also come out of the commits after `base`, and those in `separated` are given
    /// that content. Returns the tree of what was staged before, and the tree that is to land.
    pub fn begin(
        &mut self,
        status: &CheckoutStatus,
        left_out: &BTreeSet<PathBuf>,
        committed: &BTreeSet<PathBuf>,
        separated: &BTreeMap<PathBuf, Vec<u8>>,
        base: &str,
    ) -> Result<[String; 2]> {
        let left_out = &BTreeSet::from_iter(left_out.iter().chain(separated.keys()).cloned());
        let (git, head) = (&self.git, &status.head);
        let mut staged = if status.staged.is_empty() { head.clone() } else { git.staged_tree()? };
        self.was = WorktreeState {
            branch: format!("refs/heads/{}", status.branch.as_ref().context("it has no branch")?),
            head: head.clone(),
            last_sync: self.worktree().last_sync(),
            staged: staged.clone(),
            left_out: left_out.iter().chain(committed).map(Into::into).collect(),
            unseen: status.ignored.iter().chain(&status.nested).map(Into::into).collect(),
            intended: status.intended.iter().map(Into::into).collect(),
            ..WorktreeState::default()
        };
        self.lock.note(&self.was)?;
        if !status.staged.is_disjoint(left_out) {
            git.change_paths(&["reset", "-q"], status.staged.intersection(left_out))?;
            staged =
                if status.staged.is_subset(left_out) { head.clone() } else { git.staged_tree()? };
        }
        let with_staged = |paths: Vec<&PathBuf>, otherwise: &String| match paths.is_empty() {
            true => Ok(otherwise.clone()),
            false => git.stage(paths).and_then(|()| git.staged_tree()),
        };
        let own = status.unstaged.iter().chain(&status.untracked);
        let mut own = with_staged(own.filter(|path| !left_out.contains(*path)).collect(), &staged)?;
        if !separated.is_empty() {
            separated.iter().try_for_each(|(path, content)| git.stage_content(path, content))?;
            own = git.staged_tree()?;
        }
        let all = with_staged(left_out.iter().collect(), &own)?;
        let mut trees = [staged, own];
        if !committed.is_empty() {
            let copy = self.was.rewritten.insert(git.commits_without(base, head, committed)?);
            for tree in &mut trees {
                *tree = if tree == head {
                    copy.clone()
                } else {
                    git.tree_without(tree, base, committed)?
                };
            }
        }
        (self.was.files, self.was.is_unsettled) = (Some(all.clone()), !committed.is_empty());
        if all == trees[1] {
            return self.lock.note(&self.was).map(|()| trees);
        }
        self.lock.write(&self.was)?;
        git.switch_files(&all, &trees[1], &Permit::for_own_leftovers())?;
        git.align_submodules()?;
        if let Some(copy) = &self.was.rewritten {
            git.change(
                &["update-ref", "-m", "clyde: leave the user's files out", "HEAD", copy, head],
                b"",
            )?;
            self.set_unsettled(false)?;
        }
        Ok(trees)
    }

    /// The last commit, as [`Self::begin`] has left it.
    pub(super) fn first_head(&self) -> &String {
        self.was.rewritten.as_ref().unwrap_or(&self.was.head)
    }

    fn worktree(&self) -> Worktree {
        Worktree { root: self.git.root.clone() }
    }

    pub fn is_rebasing(&self) -> bool {
        self.worktree().unfinished_command() == Some("rebase")
    }

    /// Its status, without the untracked files that are not to be staged.
    pub fn status(&self) -> Result<CheckoutStatus> {
        let mut status = CheckoutStatus::of(&self.git)?;
        status.untracked.retain(|path| !self.is_unseen(path));
        Ok(status)
    }

    pub(super) fn is_unseen(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.was.unseen.contains(above.as_os_str()))
    }

    /// From now on, a change is someone else's, and is not taken back.
    pub fn expect_no_change(&mut self) -> Result<()> {
        self.resting_at = Some(self.git.head()?);
        Ok(())
    }

    pub fn expect_changes(&mut self) {
        self.resting_at = None;
    }

    /// Whether someone else has committed, or changed a tracked file. New files are left to them.
    pub fn has_been_edited(&mut self) -> Result<bool> {
        let Some(head) = self.resting_at.clone() else { return Ok(false) };
        let status = self.status()?;
        self.leave_to_others(&status.untracked);
        Ok(status.head != head || !status.staged.is_empty() || !status.unstaged.is_empty())
    }

    /// These untracked files stay, and are never staged.
    pub fn leave_to_others<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) {
        self.was.foreign.extend(paths.into_iter().map(Into::into));
        self.was.unseen.extend(self.was.foreign.iter().cloned());
    }

    /// Someone else's changes to these tracked files are to outlast [`Self::give_up`].
    pub fn leave_changes(&mut self, paths: BTreeSet<PathBuf>) -> Result<()> {
        self.saved_meanwhile = paths;
        if self.is_rebasing() { Ok(()) } else { self.expect_no_change() }
    }

    /// Stages every change, and returns the status from before that.
    pub fn stage_all(&self) -> Result<CheckoutStatus> {
        let status = self.status()?;
        self.git.stage(status.unstaged.iter().chain(&status.untracked)).map(|()| status)
    }

    /// While this is set, the next command goes back after a kill.
    pub fn set_unsettled(&mut self, is_unsettled: bool) -> Result<()> {
        self.was.is_unsettled = is_unsettled;
        self.lock.write(&self.was)
    }

    fn restore_index(&self) -> Result<()> {
        self.git.change(&["read-tree", "--reset", &self.was.staged], b"").map(drop)
    }

    /// Returns whether it is as it was, and what to tell the user.
    pub fn give_up(&mut self) -> Result<(bool, Vec<String>)> {
        let discarded = self.end_check(false)?.notices;
        let is_edited = self.has_been_edited()?;
        let notice = if is_edited { self.finish()? } else { self.go_back()? };
        Ok((!is_edited, discarded.into_iter().chain(notice).collect()))
    }

    /// Makes branch, index and files what they were. Returns where what it replaced is kept.
    fn go_back(&mut self) -> Result<Option<String>> {
        if self.was.head.is_empty() {
            return Ok(None);
        }
        self.set_unsettled(true)?;
        let (git, was, mut notice) = (&self.git, &self.was, None);
        if let Some(files) = &was.files {
            let mut saved = self.saved_meanwhile.clone();
            if !saved.is_empty() {
                // A change to what the rebase had made of a file does not fit its earlier version.
                let rebased =
                    git.paths(&["diff-index", "--cached", "--name-only", "-z", files, "--"])?;
                rebased.iter().for_each(|path| _ = saved.remove(path));
            }
            let status = self.stage_all()?;
            let now = git.staged_tree()?;
            let is_only_rebased = self.resting_at.is_some() && !self.has_had_turn;
            if !is_only_rebased && !self.has_same_work(&now, files) {
                let kept = way_back(&git.keep(&now, &status.head)?);
                notice = Some(format!("The attempt was taken out of the worktree. {kept}"));
            }
            git.switch_files(&now, files, &Permit::for_own_leftovers())?;
            git.restore(&now, saved)?;
            // A rebase that is killed while it commits leaves a cherry-pick under way too.
            for command in (0..2).map_while(|_| self.worktree().unfinished_command()) {
                git.change(&[command, "--quit"], b"")?;
            }
            git.change(&["update-ref", "-m", "clyde: put back", &was.branch, &was.head], b"")?;
            git.change(&["symbolic-ref", "HEAD", &was.branch], b"")?;
            git.change(&["update-ref", "-d", "REBASE_HEAD"], b"")?;
            git.align_submodules()?;
            self.worktree().note_sync(was.last_sync.as_ref())?;
        }
        self.restore_index()?;
        self.bring_back_aside()?;
        self.restore_intended()?;
        self.lock.clear().map(|()| notice)
    }

    /// Brings back the files that were left out. Returns what to say of those that the target or
    /// the session has changed meanwhile, which stay as they are now.
    pub fn finish(&mut self) -> Result<Option<String>> {
        self.bring_back_aside()?;
        let (git, was, mut notice) = (&self.git, &self.was, None);
        if let Some(files) = was.files.as_ref().filter(|_| !was.left_out.is_empty()) {
            let left_out = was.left_out.iter().map(PathBuf::from).collect();
            let missing = git.unlike(files, &left_out)?;
            let replaced = git.unlike(self.first_head(), &missing)?;
            git.restore(files, missing.difference(&replaced))?;
            if !replaced.is_empty() {
                let (paths, kept) = (named(&replaced), way_back(&git.keep(files, &was.head)?));
                notice = Some(format!(
                    "Newer versions have replaced the uncommitted versions of {paths} that the worktree began with. {kept}"
                ));
            }
        }
        self.restore_intended()?;
        self.lock.clear().map(|()| notice)
    }

    /// Repeats `git add -N` for the files that had it. That does nothing to one which has been
    /// staged since.
    fn restore_intended(&self) -> Result<()> {
        let is_there = |path: &&OsString| self.git.root.join(path).symlink_metadata().is_ok();
        self.git.change_paths(&["add", "-N", "-f"], self.was.intended.iter().filter(is_there))
    }
}
