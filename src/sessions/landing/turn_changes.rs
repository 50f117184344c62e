//! Telling what the session changes in a landing's turns from what the user saves meanwhile.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::run::{LandingRun, SessionReply};
use crate::store::checkpoints::{ChangeCause, FileStep, RecordId};
use crate::workspace::landing::{CheckoutStatus, named};
use crate::workspace::{Item, Snapshot, clock};

impl LandingRun<'_> {
    /// A turn after which the session's changes are staged.
    pub async fn editing_turn(&mut self, request: &str, details: String) -> Result<SessionReply> {
        let (before, began) = (self.held.status()?, clock::now());
        let files = self.plan.history.scan().ok().map(|scan| scan.files);
        let reply = self.turn(request, details).await;
        self.leave_out_others(&before, files.as_deref(), began).and(reply)
    }

    /// Reads what a turn has written from its records, which begin at `first`.
    pub fn note_own_paths(&mut self, first: RecordId, may_have_written: bool) -> Result<()> {
        let mut records = self.plan.history.records_of(&self.record.session)?;
        records.retain(|record| record.id >= first);
        if (may_have_written && records.is_empty())
            || records.iter().any(|record| record.dropped || record.facts.partial.is_some())
        {
            self.own_paths = None;
        }
        self.last_steps.clear();
        for record in &records {
            let steps = self.plan.history.steps(record)?.into_iter();
            self.last_steps.extend(steps.filter(|step| step.change.is_of_file()));
        }
        if let Some(own) = &mut self.own_paths {
            let steps = self.last_steps.iter().filter(|step| is_sessions(step));
            own.extend(steps.map(|step| step.change.path.clone()));
        }
        Ok(())
    }

    /// The files that someone else has written in the latest turn, before, between or after the
    /// session's own writes. The turn began with these `files`.
    fn written_by_both(&self, files: Option<&Snapshot>) -> BTreeSet<PathBuf> {
        let differ = |one: Item, other: Item| {
            one.is_known() && other.is_known() && one.content() != other.content()
        };
        let (mut last, mut found) = (HashMap::new(), BTreeSet::new());
        for step @ FileStep { change, .. } in &self.last_steps {
            let earlier = last.insert(&change.path, change.after);
            let earlier = earlier.or_else(|| Some(files?.item(&change.path)));
            if !is_sessions(step) || earlier.is_some_and(|item| differ(item, change.before)) {
                found.insert(change.path.clone());
            }
        }
        last.retain(|path, item| differ(*item, Item::read(&self.held.git.root.join(path)).0));
        found.extend(last.into_keys().cloned());
        found
    }

    /// Follows a turn that `began` with the status `before` and these `files`. Someone else's new
    /// files are never staged, and their change to any other file stops the landing.
    pub fn leave_out_others(
        &mut self,
        before: &CheckoutStatus,
        files: Option<&Snapshot>,
        began: i64,
    ) -> Result<()> {
        let Some(own) = &self.own_paths else { return Ok(()) };
        let status = self.held.status()?;
        // A submodule stands for the files in it.
        let is_own = |path: &PathBuf| {
            path.ancestors().any(|it| own.contains(it))
                || own.range(path.clone()..).next().is_some_and(|it| it.starts_with(path))
        };
        // A `git reset` of the session's lists files that nobody has touched.
        let is_recent = |path: &PathBuf| match self.held.git.root.join(path).symlink_metadata() {
            Ok(about) => {
                let changed = clock::changed_at(&about);
                changed + clock::tick(changed) >= began
            }
            Err(_) => !before.staged.contains(path),
        };
        let uncommitted = status.uncommitted();
        let mut shared = &self.written_by_both(files) & &uncommitted;
        shared.retain(|path| is_own(path) || before.unstaged.contains(path));
        let doubtful = self.last_steps.iter().filter(|step| step.cause == ChangeCause::Doubtful);
        let doubtful = BTreeSet::from_iter(doubtful.map(|step| step.change.path.clone()));
        let doubtful = &doubtful & &uncommitted;
        if !doubtful.is_empty() {
            self.notify(format!(
                "{} changed while a command ran unwatched, and that counts as the session's work.",
                named(&doubtful)
            ));
        }
        let (mut made, mut changed) = (status.untracked, &status.unstaged - &before.unstaged);
        made.retain(|path| !is_own(path) && (before.untracked.contains(path) || is_recent(path)));
        changed.retain(|path| !is_own(path) && is_recent(path));
        changed.append(&mut shared);
        if !made.is_empty() {
            self.held.leave_to_others(&made);
            let made = named(&made);
            self.notify(format!("The session did not make {made}, so that stays out."));
        }
        self.stop_for(changed)
    }

    /// Fails if someone else has `changed` tracked files, and sees to it that they keep their changes.
    pub fn stop_for(&mut self, changed: BTreeSet<PathBuf>) -> Result<()> {
        if changed.is_empty() {
            return Ok(());
        }
        let paths = named(&changed);
        self.held.leave_changes(changed)?;
        bail!("{paths} changed in its worktree meanwhile, perhaps by your hand; try again")
    }
}

fn is_sessions(step: &FileStep) -> bool {
    step.cause.may_be_own() && step.cause != ChangeCause::Mixed
}
