//! Taking back the last landing. The session keeps its commits, and can land them again.

use std::fmt;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::config::Paths;
use crate::sessions::branches::listing;
use crate::sessions::branches::operations::Operation;
use crate::store::Store;
use crate::workspace::landing::{
    Checkout, CommitSummary, LandingLog, LandingOutcome, LandingRecord, LandingTarget, TargetLock,
    short,
};

pub struct LandingUndo {
    /// The record that the undo will add to the log.
    pub record: LandingRecord,
    target: LandingTarget,
    commits: Vec<CommitSummary>,
    landing: LandingRecord,
}

impl LandingUndo {
    /// The last landing of the session with this id or name, on the branch `into`, or of all.
    pub fn plan(paths: &Paths, session: Option<&str>, into: Option<&str>) -> Result<Self> {
        let (log, main) = (LandingLog::of(&paths.project), &paths.project.main);
        let is_meant = |it: &&LandingRecord| {
            session.is_none_or(|session| it.session == session || it.name == session)
                && into.is_none_or(|into| it.target == into)
        };
        let landed = log
            .standing()
            .into_iter()
            .rfind(is_meant)
            .context("there is no landing to take back")?;
        let ([before, after], name, git) = (landed.ends()?, &landed.target, Checkout::at(main));
        let target = LandingTarget::named(main, &format!("refs/heads/{name}"))?;
        let target =
            target.with_context(|| format!("{} landed on {name}, which is gone", landed.name))?;
        let revert = format!(
            "`git revert {}..{}` takes it back with new commits",
            short(before),
            short(after)
        );
        ensure!(
            target.tip == after,
            "{name} has moved since {} landed on it. {revert}",
            landed.name
        );
        let commits = git.commits(before, after)?;
        let is_pushed = |upstream: &&String| {
            commits.first().is_some_and(|it| git.is_ancestor(&it.id, upstream))
        };
        ensure!(
            target.upstream.iter().find(is_pushed).is_none(),
            "{name} has been pushed since {} landed on it. {revert}",
            landed.name
        );
        target.require_movable(main)?;
        target.require_room(after, before, &Default::default())?;
        let record = LandingRecord {
            session: landed.session.clone(),
            name: landed.name.clone(),
            at: Timestamp::now(),
            outcome: LandingOutcome::Undone,
            target: name.clone(),
            before: Some(after.into()),
            after: Some(before.into()),
            commits: landed.commits.clone(),

            ..LandingRecord::default()
        };
        Ok(Self { record, target, commits, landing: landed.clone() })
    }

    /// Returns the branch that it made to keep the commits, if no other has them.
    pub fn carry_out(&mut self, paths: &Paths, store: &Store) -> Result<Option<String>> {
        let (main, Self { record, target, landing, .. }) = (&paths.project.main, self);
        let (git, landed, name) = (Checkout::at(main), target.tip.clone(), target.name());
        let operation = Operation::Landing {
            main: main.into(),
            target: target.reference.clone(),
            worktree: None,
        };
        let lock = TargetLock::take(main, &target.reference)?;
        let lock = lock.with_context(|| {
            format!("another landing on {name} is under way; try again after that")
        })?;
        let holders = git.text(&[
            "for-each-ref",
            "--format=%(refname)",
            "--contains",
            &landed,
            "refs/heads",
        ])?;
        let is_alone = holders.lines().all(|holder| holder == target.reference);
        let kept = is_alone.then(|| format!("recovered/{}", short(&landed)));
        kept.as_ref().map(|branch| git.change(&["branch", branch, &landed], b"")).transpose()?;
        let begun = operation.begin(Some(&paths.checkpoints()), store)?;

        let moved = lock.move_branch(
            record,
            &format!("clyde land --undo {}", record.name),
            &Default::default(),
        );
        begun.finish()?;
        ensure!(moved?, "{name} has just moved, so nothing was done");
        // They were there, uncommitted, before the landing.
        if let Some(checkout) = target.checkout.as_deref().map(Checkout::at) {
            checkout.restore(landing.adopted_source()?, &landing.adopted)?;
        }
        Ok(kept)
    }
}

impl fmt::Display for LandingUndo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Take the commits of {} off {}:", self.record.name, self.record.target)?;
        listing::lines(f, self.commits.iter().map(CommitSummary::to_string))
    }
}
