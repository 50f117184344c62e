//! Rebasing the session's commits, with each conflict as a turn.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::plan::messages_of;
use super::preview::names;
use super::prompts;
use super::run::{LandingRun, output_of};
use crate::store::EntryId;
use crate::text::clip;
use crate::tools::builtin::seen;
use crate::workspace::landing::{CheckoutStatus, LandingTarget, MarkerCheck, RebaseStop, named};
use crate::workspace::{ContentId, Item};

/// The user's settings may not move other branches, reword commits, or reuse a resolution that was
/// given up.
const SETTINGS: &str = "-c rebase.updateRefs=false -c rebase.rebaseMerges=false -c rerere.enabled=false \
-c commit.cleanup=verbatim -c merge.conflictStyle=diff3 -c submodule.recurse=false";
const START: &str = "rebase -q --merge --force-rebase --empty=drop --no-autosquash --no-autostash --no-fork-point --onto";

/// What a commit keeps through a rebase.
const COMMIT_MARK: &str = "%at %s";

fn with_settings<'a>(command: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    SETTINGS.split(' ').chain(command.split(' ')).chain(more.iter().copied()).collect()
}

impl LandingRun<'_> {
    /// All of the session's work must be in commits.
    pub async fn rebase(&mut self, onto: &LandingTarget) -> Result<()> {
        let (git, base) = (self.held.git.clone(), self.plan.base.clone());
        if std::mem::take(&mut self.needs_rebase) || base != onto.tip {
            self.doing(format!("Rebasing onto {}", onto.name()));
            if base != self.plan.status.head || self.has_made_calls {
                self.require_plain_merges()?;
            }
            self.held.make_room(&base, &onto.tip)?;
            let (journal, before) = (&self.runner.conversation.journal, git.head()?);
            let start =
                self.plan.history.begin_sync(&messages_of(journal.store(), journal.session())?)?;
            self.replay(onto).await?;
            self.held.bring_back_aside()?;
            let context = &self.runner.config().context;
            let changed = git.changes(&before, "HEAD")?.into_iter().map(|change| change.path);
            let (read, others): (Vec<_>, Vec<_>) =
                changed.partition(|path| seen::is_current(context, path, b"").is_some());
            add_new(&mut self.record.reread, &read);
            self.tell(prompts::synced(onto.name(), &names(&read), &names(&others))?).await?;
            let position = self.runner.conversation.journal.session().head.unwrap_or(EntryId(0));
            self.plan.history.finish_sync(start, position)?;
        }
        self.plan.base.clone_from(&onto.tip);
        self.plan.worktree.note_sync(Some(&[onto.tip.clone(), onto.reference.clone()]))
    }

    /// A rebase leaves merge commits out, and with them whatever was written in one.
    fn require_plain_merges(&self) -> Result<()> {
        let (git, range) = (&self.held.git, format!("{}..HEAD", self.plan.base));
        for merge in git.log("%h", &["--merges", &range, "--"])? {
            ensure!(
                git.read(&["diff-tree", "--cc", "--no-commit-id", &merge, "--"])?
                    .trim_ascii()
                    .is_empty(),
                "its merge commit {merge} has changes of its own, which a rebase would drop. \
                 `land --squash` keeps them"
            );
        }
        Ok(())
    }

    async fn replay(&mut self, onto: &LandingTarget) -> Result<()> {
        let git = self.held.git.clone();
        let mut ran =
            self.git_with_hooks(&with_settings(START, &[&onto.tip, &self.plan.base]), "").await?;
        ensure!(
            ran.code == Some(0) || self.held.is_rebasing(),
            "git cannot rebase: {}",
            output_of(&ran)
        );
        while self.held.is_rebasing() {
            git.align_submodules()?;
            let status = self.held.status()?;
            ensure!(
                !status.unmerged.is_empty(),
                "git cannot go on with the rebase: {}",
                output_of(&ran)
            );
            let stopped_at = git.commit_of("REBASE_HEAD");
            let commit = git.log(COMMIT_MARK, &["-1", "REBASE_HEAD", "--"])?.concat();
            let subject = commit.split_once(' ').unwrap_or_default().1;
            let untracked = status.untracked.clone();
            let status = self.without_known_conflicts(status)?;
            let stop = (!status.unmerged.is_empty()).then(|| RebaseStop::of(&git, &status));
            // Git cannot make a tree of some conflicts, and those are not remembered.
            let stop = stop.and_then(Result::ok);
            if stop.as_ref().map(RebaseStop::repeat).transpose()? == Some(true) {
                let paths = Vec::from_iter(status.unmerged.into_iter().map(|(path, _)| path));
                add_new(&mut self.record.conflicts, &paths);
                let paths = named(&paths);
                self.notify(format!("Its earlier resolution of {paths} still fits. After Ctrl+C or a message from you, it resolves afresh."));
            } else if !status.unmerged.is_empty() {
                self.resolve(onto, &status).await?;
            }
            // The session may have gone on with the rebase itself.
            if !self.held.is_rebasing() || git.commit_of("REBASE_HEAD") != stopped_at {
                let is_there = git
                    .log(COMMIT_MARK, &[&format!("{}..HEAD", onto.tip), "--"])?
                    .contains(&commit);
                ensure!(is_there, "the session dropped the commit \"{subject}\" from the rebase");
                continue;
            }
            let made = &self.held.stage_all()?.untracked - &untracked;
            stop.iter().try_for_each(RebaseStop::remember)?;
            if !made.is_empty() {
                self.notify(format!("Its resolution adds {}.", named(&made)));
            }
            if git.read(&["diff-index", "--cached", "--quiet", "HEAD", "--"]).is_err() {
                // Left to itself, git would drop the lines of the message that begin with `#`.
                ran = self
                    .git_with_hooks(&with_settings("commit -q --no-verify -C REBASE_HEAD", &[]), "")
                    .await?;
                ensure!(ran.code == Some(0), "git cannot commit: {}", output_of(&ran));
            } else {
                self.notify(format!(
                    "Once its conflict was resolved, nothing was left of \"{subject}\"."
                ));
            }
            ran = self.git_with_hooks(&with_settings("rebase --continue", &[]), "").await?;
        }
        let is_done = self.record.conflicts.is_empty()
            || (self.held.status()?.branch.as_ref() == Some(&self.plan.branch)
                && git.is_ancestor(&onto.tip, "HEAD"));
        ensure!(is_done, "the rebase was given up during the session's turn");
        git.align_submodules()
    }

    /// Resolves in the session's favour each conflict in which the target has exactly the version
    /// that the worktree began with, since the session's version was made from that.
    fn without_known_conflicts(&self, mut status: CheckoutStatus) -> Result<CheckoutStatus> {
        let (git, start) = (&self.held.git, self.plan.history.start()?.unwrap_or_default());
        let is_known = |(path, sides): &mut (PathBuf, String)| {
            let targets = git.version(":2", path).map(|content| ContentId::of(&content));
            matches!(sides.as_str(), "UU" | "AA")
                && targets.is_some()
                && targets == start.item(path).content()
        };
        let known: Vec<_> =
            status.unmerged.extract_if(.., is_known).map(|(path, _)| path).collect();
        git.change_paths(&["checkout", "-q", "--theirs"], &known)?;
        git.stage(&known).map(|()| status)
    }

    async fn resolve(&mut self, onto: &LandingTarget, status: &CheckoutStatus) -> Result<()> {
        let git = self.held.git.clone();
        let paths: Vec<_> = status.unmerged.iter().map(|(path, _)| path.clone()).collect();
        for path in &paths {
            ensure!(
                !git.root.join(path).join(".git").exists(),
                "both sides have moved the submodule {}; rebase it by hand in {}",
                path.display(),
                git.root.display()
            );
        }
        add_new(&mut self.record.conflicts, &paths);
        let item_at = |path: &PathBuf| Item::read(&git.root.join(path)).0;
        // With no markers to remove, only an edit or the session's word shows that it has decided.
        let watch = |path: &PathBuf| {
            let check = MarkerCheck::new(&git, path, &[":2", ":3"]);
            let unmarked = (!check.is_marked(&git)).then(|| item_at(path));
            (check, unmarked)
        };
        let mut files: Vec<_> = paths.iter().map(watch).collect();
        self.doing(format!("Resolving conflicts in {}", clip(&names(&paths).join(", "), 200)));
        let store = self.runner.conversation.journal.store().clone();
        let mut details = prompts::conflict_details(
            &git,
            &store,
            self.runner.paths(),
            onto,
            &self.plan.base,
            status,
        )?;
        let mut tries = 0;
        loop {
            let before: Vec<_> = paths.iter().map(item_at).collect();
            let reply = self.editing_turn(prompts::RESOLVE, details).await?;
            let mut open = Vec::new();
            for (check, unmarked) in &mut files {
                if let Some(side) =
                    unmarked.and_then(|_| prompts::chosen_side(&reply.answer, &check.path))
                {
                    git.take_version(side, &check.path)?;
                    *unmarked = None;
                }
                if check.is_marked(&git) || *unmarked == Some(item_at(&check.path)) {
                    open.push(check.path.clone());
                }
            }
            if open.is_empty() {
                return Ok(());
            }
            let open = names(&open);
            let is_barred = reply.was_denied && paths.iter().map(item_at).eq(before);
            if tries == self.attempts || is_barred {
                let (open, onto) = (clip(&open.join(", "), 300).into_owned(), onto.name());
                return Err(
                    self.gave_up(format!("its conflict with {onto} in {open} was not resolved"))
                );
            }
            tries += 1;
            self.record.attempts += 1;
            details = prompts::still_open(&open)?;
        }
    }
}

fn add_new(list: &mut Vec<String>, paths: &[PathBuf]) {
    list.extend(names(paths));
    list.sort();
    list.dedup();
}
