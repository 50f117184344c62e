//! Moving a target, and with it the files of the work tree that has it checked out.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, TreeChange};
use super::intent::IntentLock;
use super::log::{self, LandingLog, LandingRecord};
use super::status::CheckoutStatus;
use super::target::LandingTarget;
use crate::workspace::{
    Item, LossConsent, Losses, Permit, REPOSITORY_VARIABLES, beside, git, permit,
};

/// The lock that lets only one landing at a time move a branch.
pub struct TargetLock {
    lock: IntentLock,
    main: Checkout,
    reference: String,
}

/// A move that has been written down.
#[derive(Serialize, Deserialize)]
struct BranchMove {
    record: LandingRecord,
    /// The uncommitted files that give way to what lands, and those of them that were staged.
    staged: BTreeSet<OsString>,
    adopted: BTreeSet<OsString>,
}

impl TargetLock {
    fn file(main: &Path, reference: &str) -> Result<PathBuf> {
        let name = blake3::hash(reference.as_bytes()).to_hex();
        Ok(log::folder_in(&Checkout::at(main).git_dirs()?.common).join(&name[..16]))
    }

    /// `None` while another landing has it.
    pub fn take(main: &Path, reference: &str) -> Result<Option<Self>> {
        let lock = IntentLock::take(&Self::file(main, reference)?)?;
        lock.map(|lock| Self::settled(lock, main, reference)).transpose()
    }

    /// Deals with a move that a kill cut short.
    pub fn recover(main: &Path, reference: &str) -> Result<()> {
        let lock = IntentLock::take_abandoned(&Self::file(main, reference)?)?;
        lock.map(|lock| Self::settled(lock, main, reference)).transpose().map(drop)
    }

    fn settled(lock: IntentLock, main: &Path, reference: &str) -> Result<Self> {
        let held = Self { lock, main: Checkout::at(main), reference: reference.into() };
        held.lock.left()?.map(|left| held.settle(&left)).transpose()?;
        held.lock.clear().map(|()| held)
    }

    /// A move that reached the branch is recorded. Otherwise the files go back.
    fn settle(&self, left: &BranchMove) -> Result<()> {
        let target = LandingTarget::named(&self.main.root, &self.reference)?;
        let (Some(target), Ok([from, to])) = (target, left.record.ends()) else { return Ok(()) };
        if target.tip == from {
            return self.checkout_of(&target).map_or(Ok(()), |checkout| left.take_back(&checkout));
        }
        let common = self.main.git_dirs()?.common;
        let is_recorded = LandingLog::in_git_folder(&common).records().contains(&left.record);
        let has_moved = target.tip == to
            || (self.main.is_ancestor(from, to) && self.main.is_ancestor(to, &target.tip));
        if has_moved && !is_recorded { LandingLog::add(&common, &left.record) } else { Ok(()) }
    }

    fn checkout_of(&self, target: &LandingTarget) -> Option<Checkout> {
        target.checkout.as_ref().map(|root| Checkout::at(root).holding(self.lock.0.clone()))
    }

    /// Moves the branch from the record's `before` to its `after`, and adds the record to the log.
    /// Returns false, with nothing changed, if the branch is no longer at `before`.
    pub fn move_branch(
        &self,
        record: &mut LandingRecord,
        reason: &str,
        carried_on: &BTreeMap<PathBuf, Item>,
    ) -> Result<bool> {
        let [from, to] = record.ends()?.map(String::from);
        let find = || LandingTarget::named(&self.main.root, &self.reference);
        let (changes, target) = beside(|| self.main.changes(&from, &to), find);
        let Some(target) = target?.filter(|target| target.tip == from) else { return Ok(false) };
        target.require_movable(&self.main.root)?;
        let checkout = self.checkout_of(&target);
        let holder = checkout.clone().unwrap_or(self.main.clone().holding(self.lock.0.clone()));
        // Git now holds the branch, so no commit comes between its files and itself.
        let update = match RefUpdate::prepare(&holder, &target, &to, reason) {
            Err(_) if find()?.is_none_or(|now| now.tip != from) => return Ok(false),
            prepared => {
                prepared.with_context(|| format!("git refuses to move {}", target.name()))?
            }
        };
        let mut intent =
            BranchMove { record: record.clone(), staged: <_>::default(), adopted: <_>::default() };
        let Some(checkout) = checkout else {
            return self.carry_out(&intent, || update.commit()).map(|()| true);
        };
        let changes = changes?;
        let status = CheckoutStatus::of_tracked(&checkout, &changed_files(&changes))?;
        if status.branch.as_deref() != Some(target.name()) {
            return Ok(false);
        }
        let (adopted, has_earlier, permit) =
            check_uncommitted(&checkout, &changes, &status, &to, carried_on)?;
        let keep = || checkout.keep(&checkout.tree_with(&from, &adopted)?, &from);
        record.adopted_from = has_earlier.then(keep).transpose()?;
        record.adopted = adopted.iter().map(|path| path.to_string_lossy().into()).collect();
        intent.record = record.clone();
        intent.staged = status.staged.iter().map(Into::into).collect();
        intent.adopted = adopted.iter().map(Into::into).collect();
        let work = || {
            checkout.stage(&adopted)?;
            checkout.switch_files(record.adopted_from.as_ref().unwrap_or(&from), &to, &permit)?;
            update.commit()
        };
        self.carry_out(&intent, work).map(|()| true)
    }

    fn carry_out(&self, intent: &BranchMove, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.lock.write(intent)?;
        if let Err(error) = work() {
            self.settle(intent).with_context(|| format!("{error:#}"))?;
            return self.lock.clear().and(Err(error));
        }
        // The branch has moved. If that cannot be recorded now, the next holder does it.
        let common = self.main.git_dirs().map(|git| git.common);
        let _ = common
            .and_then(|it| LandingLog::add(&it, &intent.record))
            .and_then(|()| self.lock.clear());
        Ok(())
    }
}

impl LandingTarget {
    /// Fails if its checkout has uncommitted work in the way of the changes from `from` to `to`.
    pub fn require_room(
        &self,
        from: &str,
        to: &str,
        carried_on: &BTreeMap<PathBuf, Item>,
    ) -> Result<()> {
        let Some(checkout) = self.checkout.as_deref().map(Checkout::at) else { return Ok(()) };
        let check = |changes: &[TreeChange]| {
            let status = CheckoutStatus::of_tracked(&checkout, &changed_files(changes))?;
            check_uncommitted(&checkout, changes, &status, to, carried_on).map(drop)
        };
        let mut changes = checkout.changes(from, to)?;
        check(&changes).or_else(|_| {
            // What becomes of a file that the target has changed too is not known yet.
            let theirs = changed_files(&checkout.changes(from, &self.tip)?);
            changes.retain(|change| !theirs.contains(&change.path));
            check(&changes)
        })
    }
}

/// A submodule's own files stay as they are, as they do in a `git pull`.
fn changed_files(changes: &[TreeChange]) -> BTreeSet<PathBuf> {
    let files = changes.iter().filter(|change| change.submodule_commit().is_none());
    files.map(|change| change.path.clone()).collect()
}

/// Fails if uncommitted work is in the way. Otherwise it returns the uncommitted files that the
/// landing may replace, which are those that already match `to` and the session's own earlier
/// drafts in `carried_on`. The flag says whether there is any such draft.
fn check_uncommitted(
    checkout: &Checkout,
    changes: &[TreeChange],
    status: &CheckoutStatus,
    to: &str,
    carried_on: &BTreeMap<PathBuf, Item>,
) -> Result<(BTreeSet<PathBuf>, bool, Permit)> {
    let obstacles = checkout.obstacles(changes);
    let uncommitted: BTreeSet<_> = status.uncommitted().union(&obstacles).cloned().collect();
    let (unlike, mut losses) = (checkout.unlike(to, &uncommitted)?, Losses::default());
    let is_changed = |path: &PathBuf| changes.iter().any(|change| change.path == *path);
    for path in &uncommitted {
        match (status.staged.contains(path), status.unstaged.contains(path), unlike.contains(path))
        {
            (true, true, _) | (true, _, true) => losses.add(path, "staged"),
            _ if carried_on.get(path) == Some(&Item::read(&checkout.root.join(path)).0)
                && is_changed(path) => {}
            (_, true, true) => losses.add(path, "changed"),
            (_, _, true) => losses.add(path, "untracked or ignored"),
            _ => {}
        }
    }
    let permit = permit(losses, LossConsent::Withheld).map_err(|losses| {
        anyhow!(
            "uncommitted work in {} is in the way; commit, stash or move it, and try again:{losses}",
            checkout.root.display()
        )
    })?;
    Ok((uncommitted, !unlike.is_empty(), permit))
}

impl BranchMove {
    /// Puts back the entries and files that are as the move makes them, or half-way there.
    fn take_back(&self, checkout: &Checkout) -> Result<()> {
        let [from, to] = self.record.ends()?;
        let mut changes = checkout.changes(from, to)?;
        changes.retain(|change| !self.staged.contains(change.path.as_os_str()));
        let not_moved =
            checkout.paths(&["diff-index", "--cached", "--name-only", "-z", to, "--"])?;
        let not_moved = BTreeSet::from_iter(not_moved);
        let is_adopted = |change: &TreeChange| self.adopted.contains(change.path.as_os_str());
        let moved =
            changes.iter().filter(|change| !not_moved.contains(&change.path) || is_adopted(change));
        let entries: Vec<_> = moved.flat_map(TreeChange::earlier_entry).collect();
        if !entries.is_empty() {
            checkout.change(&["update-index", "-z", "--replace", "--index-info"], &entries)?;
        }
        changes.retain(|change| change.submodule_commit().is_none());
        let unlike = checkout.unlike(to, &changed_files(&changes))?;
        let is_blank = |path: &Path| {
            checkout.root.join(path).symlink_metadata().map_or(true, |it| it.len() == 0)
        };
        changes.retain(|change| !unlike.contains(&change.path) || is_blank(&change.path));
        let adopted = changes.extract_if(.., |change| is_adopted(change)).map(|change| change.path);
        checkout.restore(self.record.adopted_source()?, Vec::from_iter(adopted))?;
        let (added, earlier): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.is_added());
        added.iter().for_each(|change| checkout.remove_file(&change.path));
        checkout
            .change_paths(&["checkout-index", "-f", "-u", "-q"], earlier.iter().map(|it| &it.path))
    }
}

/// A change of a branch that git has locked and checked, with its hooks. Git gives it up if this
/// is dropped, or clyde is killed.
struct RefUpdate {
    git: Option<Child>,
    folder: PathBuf,
}

impl RefUpdate {
    fn prepare(holder: &Checkout, target: &LandingTarget, to: &str, reason: &str) -> Result<Self> {
        let mut git = crate::process::direct("git");
        git.args(["update-ref", "-m", reason, "--stdin"]).current_dir(&holder.root);
        REPOSITORY_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
        holder.shield(git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        let mut git = git.spawn().context("cannot run git; is it installed?")?;
        let LandingTarget { reference, tip, .. } = target;
        let mut orders = format!("start\nupdate {reference} {to} {tip}\n");
        // As after a merge, for the post-merge hook and for the user.
        orders.extend(target.checkout.iter().map(|_| format!("update ORIG_HEAD {tip}\n")));
        let _ = git.stdin.as_mut().map(|input| writeln!(input, "{orders}prepare"));
        let is_prepared = git.stdout.as_mut().is_some_and(|answers| {
            BufReader::new(answers).lines().map_while(Result::ok).any(|line| line == "prepare: ok")
        });
        let mut update = Self { git: Some(git), folder: holder.root.clone() };
        if !is_prepared {
            update.end("")?;
        }
        ensure!(is_prepared, "it gave no answer");
        Ok(update)
    }

    fn commit(mut self) -> Result<()> {
        self.end("commit\n")
    }

    fn end(&mut self, order: &str) -> Result<()> {
        let Some(mut git) = self.git.take() else { return Ok(()) };
        let _ = git.stdin.take().map(|mut input| input.write_all(order.as_bytes()));
        git::checked(&self.folder, git.wait_with_output()).map(drop)
    }
}

impl Drop for RefUpdate {
    fn drop(&mut self) {
        let _ = self.end("");
    }
}
