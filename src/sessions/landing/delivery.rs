//! The order of a sync or landing, from the plan to the record.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::checking::changes_by;
use super::options::LandOptions;
use super::plan::LandingPlan;
use super::preview::names;
use super::prompts;
use super::run::{LandingRun, interrupted};
use super::verification::LandingCheck;
use crate::protocol::wire::ClientRole;
use crate::sessions::branches::PUT_BACK;
use crate::sessions::branches::operations::{LandingStart, Operation};
use crate::sessions::runner::SessionRunner;
use crate::sessions::verify::VerifyFailure;
use crate::store::is_from_landing;
use crate::text::{fenced, one_line};
use crate::workspace::landing::{
    GitHooks, HeldWorktree, LandingLog, LandingOutcome, LandingRecord, LandingTarget, MarkerCheck,
    RebaseStop, named,
};
use crate::workspace::{FolderPresence, beside};

/// Other landings wait their turn, so only commits from elsewhere count against this.
const MAX_TARGET_MOVES: u32 = 10;

enum AttemptEnd {
    Done(LandingOutcome),
    TargetMoved,
    Failed(VerifyFailure),
}

/// Syncs or lands the session, and adds how that went to the log.
pub async fn carry_out(runner: &mut SessionRunner, options: &LandOptions) -> Result<LandingRecord> {
    let session = runner.conversation.journal.session();
    let (session, name) = (session.uuid.clone(), session.name.clone());
    let mut record = LandingRecord { session, name, ..LandingRecord::default() };
    let done = begin(runner, options, &mut record).await;
    if let Err(error) = &done {
        // The log outlasts the session, so no output of a command goes in.
        let problem = format!("{error:#}");
        record.problem =
            problem.lines().next().map(|line| one_line(line.trim_end_matches(':'), 300));
        record.outcome = match runner.cancel.is_cancelled() {
            true => LandingOutcome::Interrupted,
            false => LandingOutcome::Failed,
        };
    }
    if let Some(git) = runner.paths().project.git.clone()
        && record.outcome != LandingOutcome::Landed
        && !runner.config().session.incognito
    {
        stamp(runner, &mut record)?;
        LandingLog::add(&git.common, &record)?;
    }
    done.map(|()| record)
}

fn stamp(runner: &mut SessionRunner, record: &mut LandingRecord) -> Result<()> {
    runner.conversation.commit(Vec::new())?;
    record.entry = runner.conversation.journal.session().head.map(|head| head.0);
    record.at = Timestamp::now();
    Ok(())
}

async fn begin(
    runner: &mut SessionRunner,
    options: &LandOptions,
    record: &mut LandingRecord,
) -> Result<()> {
    ensure!(!runner.config().session.incognito, "an incognito session has no worktree of its own");
    let (paths, journal) = (runner.paths().clone(), &runner.conversation.journal);
    let root = LandingPlan::worktree_of(&paths, journal.session())?.root;
    let is_shared = FolderPresence::announce(&root).is_some_and(|it| it.has_company());
    let held = HeldWorktree::take(&root)?.filter(|_| !is_shared);
    let held = held.context("another session is at work in its worktree; try again after that")?;
    let (hooks, plan) = beside(
        || GitHooks::of(&held.git, &paths.project.main),
        || LandingPlan::outline(&paths, journal.session(), options),
    );
    let plan = plan?;
    let requests = journal.store().requests(journal.session().head)?;
    if !requests.last().is_some_and(|request| is_from_landing(&request.message)) {
        RebaseStop::forget_all(&held.git);
    }
    let first_record = plan.history.next_record()?;
    let operation = Operation::Landing {
        main: plan.main.clone().into(),
        target: plan.target.reference.clone(),
        worktree: Some(LandingStart {
            session: record.session.clone(),
            root: root.into(),
            first_record,
        }),
    };
    let messages = requests.iter().map(|request| request.id).collect();
    // Writing it down waits for the disk, and the plan waits for git.
    let (plan, (begun, check)) = beside(
        || plan.completed(&messages, options),
        || {
            let begun = operation.begin(Some(&paths.checkpoints()), journal.store());
            (begun, LandingCheck::of(&paths, journal.session(), &runner.opening, options))
        },
    );
    let begun = begun?;
    let (plan, LandingCheck { command: verify, attempts }) = match (plan, check) {
        (Ok(plan), Ok(check)) => (plan, check),
        (Err(error), _) | (_, Err(error)) => return begun.finish().and(Err(error)),
    };
    (record.branch, record.target) = (plan.branch.clone(), plan.target.name().into());
    // What the user says meanwhile is no part of what they agreed to land.
    runner.control.bar_steering();
    if !options.only_sync {
        (record.left_out, record.ignored) = (names(plan.left_out()), names(&plan.files.ignored));
    }
    // With a client the host does not park at an ask, which would drop the landing half-way.
    let _present = runner.control.attach_bounded(ClientRole::Visitor, 64);
    let mut run = LandingRun {
        needs_rebase: !plan.files.committed.is_empty(),
        hooks,
        runner,
        options,
        record,
        plan,
        held,
        verify,
        attempts,

        has_told: false,
        has_waited: false.into(),
        was_denied: false,
        has_made_calls: false,
        own_paths: Some(Default::default()),
        last_steps: Vec::new(),
    };
    run.runner.effects.may_have_changed_files = true;
    let error = match run.work().await {
        Ok(outcome) => {
            run.record.outcome = outcome;
            RebaseStop::forget_all(&run.held.git);
            // The work is where it should be, whatever becomes of the files that were left out.
            match run.held.finish() {
                Ok(notice) => notice.into_iter().for_each(|notice| run.notify(notice)),
                Err(error) => {
                    run.runner.control.warn(format!("{error:#}"));
                    return Ok(());
                }
            }
            return begun.finish();
        }
        Err(error) => error,
    };
    if run.runner.cancel.is_cancelled() {
        RebaseStop::forget_all(&run.held.git);
    }
    let (is_put_back, kept) = run.held.give_up().map_err(|why| {
        anyhow::anyhow!("{error:#}\nIts worktree could not be put back yet, and the next command tries again: {why:#}")
    })?;
    is_put_back.then(|| run.plan.history.forget_steps_since(first_record)).transpose()?;
    kept.into_iter().for_each(|notice| run.notify(notice));
    if !is_put_back {
        run.notify("The worktree has been changed meanwhile, so it stays as it is now.");
    }
    (run.record.commits, run.record.after, run.record.verified) = Default::default();
    if run.has_told && is_put_back {
        run.tell(PUT_BACK.into()).await?;
    }
    begun.finish().and(Err(error))
}

impl LandingRun<'_> {
    async fn work(&mut self) -> Result<LandingOutcome> {
        let LandingPlan { status, target, base, files, separated, .. } = &self.plan;
        self.record.before = Some(target.tip.clone());
        let has_work = *base != status.head
            || !self.plan.own_files().is_empty()
            || !self.held.git.is_ancestor(base, &target.tip);
        match self.options.only_sync {
            true if *base == target.tip => return Ok(LandingOutcome::UpToDate),
            false if !has_work => return Ok(LandingOutcome::NothingToLand),
            _ => {}
        }
        // A fork of this session may be landing on its branch.
        let own_branch = self.lock_branch(&format!("refs/heads/{}", self.plan.branch)).await?;
        ensure!(self.held.git.head()? == status.head, "its branch has just moved; try again");
        let trees =
            self.held.begin(status, &files.uncommitted, &files.committed, separated, base)?;
        drop(own_branch);
        self.plan.caution().into_iter().for_each(|caution| self.notify(caution));
        if !separated.is_empty() {
            let paths = named(separated.keys());
            self.notify(format!("Only the session's own changes to {paths} are to land."));
        }
        if self.options.only_sync {
            let target = target.clone();
            self.held.wrap_uncommitted(&trees)?;
            self.rebase(&target).await?;
            self.held.unwrap_uncommitted()?;
            self.note_commits()?;
            return Ok(LandingOutcome::Synced);
        }
        if !self.options.pr {
            target.require_room(base, &trees[1], &files.carried_on)?;
        }
        let (mut moves, mut failures) = (0, 0);
        loop {
            match self.attempt().await? {
                AttemptEnd::Done(outcome) => return Ok(outcome),
                AttemptEnd::TargetMoved => {
                    moves += 1;
                    let name = self.plan.target.name();
                    ensure!(
                        moves < MAX_TARGET_MOVES,
                        "{name} has moved {moves} times meanwhile; try again later"
                    );
                    self.notify(format!("{name} has moved meanwhile, so it is tried again."));
                }
                AttemptEnd::Failed(failure) => {
                    self.give_back(failure, failures).await?;
                    failures += 1;
                }
            }
        }
    }

    fn note_commits(&mut self) -> Result<String> {
        let head = self.held.git.head()?;
        let commits = self.held.git.commits(&self.plan.base, &head)?;
        self.record.commits = commits.into_iter().map(|commit| commit.id).collect();
        (self.record.before, self.record.after) =
            (Some(self.plan.base.clone()), Some(head.clone()));
        Ok(head)
    }

    async fn attempt(&mut self) -> Result<AttemptEnd> {
        let pushed = if self.options.pr { Some(self.fetch().await?) } else { None };
        if let Some(failure) = self.commit().await? {
            return Ok(AttemptEnd::Failed(failure));
        }
        self.held.expect_no_change()?;
        let lock = match pushed {
            Some(_) => None,
            None => Some(self.lock_branch(&self.plan.target.reference).await?),
        };
        if self.has_waited.swap(false, Ordering::Relaxed) {
            ensure!(
                !self.held.has_been_edited()?,
                "someone changed its worktree while it waited; land it again"
            );
        }
        let target = self.plan.target.again(&self.plan.main)?;
        // The target may have been given some of these commits while this one waited.
        if target.tip != self.plan.target.tip {
            self.plan.base = self.plan.base_for(&target)?;
        }
        if let Some(failure) = self.sync_and_check(&target).await? {
            return Ok(AttemptEnd::Failed(failure));
        }
        if self.record.commits.is_empty() {
            return Ok(AttemptEnd::Done(LandingOutcome::NothingToLand));
        }
        let Some(lock) = lock else {
            return self.publish(pushed.flatten()).await.map(AttemptEnd::Done);
        };
        ensure!(!self.runner.cancel.is_cancelled(), interrupted());
        stamp(self.runner, self.record)?;
        self.record.outcome = LandingOutcome::Landed;
        if !lock.move_branch(
            self.record,
            &format!("clyde land {}", self.plan.name),
            &self.plan.files.carried_on,
        )? {
            return Ok(AttemptEnd::TargetMoved);
        }
        if let Some(checkout) = target.checkout {
            // As in a merge, nothing here can change the outcome.
            let _ = self.follow_up_in(checkout).await;
        }
        Ok(AttemptEnd::Done(LandingOutcome::Landed))
    }

    async fn follow_up_in(&self, checkout: PathBuf) -> Result<()> {
        let [before, after] = self.record.ends()?;
        if checkout.join(".gitmodules").exists() {
            let changes = self.held.git.changes(before, after)?;
            if changes.iter().any(|change| change.submodule_commit().is_some()) {
                self.notify("A submodule has moved; `git submodule update` checks it out.");
            }
        }
        if !self.hooks.may_have_post_merge {
            return Ok(());
        }
        let mut hook =
            self.program("git", &["hook", "run", "--ignore-missing", "post-merge", "--", "0"]);
        hook.cwd = checkout;
        self.capture(hook, "").await.map(drop)
    }

    async fn sync_and_check(&mut self, target: &LandingTarget) -> Result<Option<VerifyFailure>> {
        self.held.expect_changes();
        if let Err(error) = self.rebase(target).await {
            if self.held.is_rebasing() || self.runner.cancel.is_cancelled() {
                return Err(error);
            }
            let changed = self.held.status()?.unstaged;
            if !self.hooks.may_have_any {
                return self.stop_for(changed).and(Err(error));
            }
            return changes_by("a git hook", &changed).ok_or(error).map(Some);
        }
        self.held.expect_no_change()?;
        let git = self.held.git.clone();
        let (marked, head) =
            beside(|| MarkerCheck::marked_since(&git, &target.tip), || self.note_commits());
        let (marked, head) = (marked?, head?);
        if self.record.commits.is_empty() {
            return Ok(None);
        }
        if !marked.is_empty() {
            let summary = "it would add conflict markers to these files".into();
            return Ok(Some(VerifyFailure { summary, output: names(&marked).join("\n") }));
        }
        let Some(script) = self.verify.clone() else { return Ok(None) };
        self.check(&script, &head).await
    }

    async fn give_back(&mut self, failure: VerifyFailure, failures: u32) -> Result<()> {
        let left_out = crate::text::clip(&self.record.left_out.join(", "), 1_000).into_owned();
        let without = if left_out.is_empty() {
            String::new()
        } else {
            format!(
                "\nThat is without the uncommitted {left_out}, which the worktree began with and which do not land."
            )
        };
        ensure!(failures < self.attempts, self.gave_up(format!("{failure}{without}")));
        let VerifyFailure { summary, output } = &failure;
        self.record.attempts += 1;
        self.doing(format!("Giving it back to the session: {}", one_line(summary, 120)));
        let details = format!(
            "Landing on {}: {summary}.\n{}{without}\n",
            self.record.target,
            fenced("", output)
        );
        self.held.expect_changes();
        let head = self.held.git.head()?;
        let reply = self.editing_turn(prompts::MEND, details + prompts::LEAVE_GIT).await?;

        let status = self.held.stage_all()?;
        let has_changed =
            status.head != head || !(status.unstaged.is_empty() && status.untracked.is_empty());
        ensure!(has_changed || !reply.was_denied, self.gave_up(failure.to_string()));
        ensure!(
            status.branch.as_ref() == Some(&self.plan.branch)
                && self.plan.worktree.unfinished_command().is_none(),
            "the session has left its branch, {}",
            self.plan.branch
        );
        Ok(())
    }
}
