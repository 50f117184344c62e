//! What a sync or landing has to work with. Making a plan checks all that it can, and changes nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::options::LandOptions;
use super::ownership::FileOwnership;
use crate::config::Paths;
use crate::sessions::branches::{folder_of, history_at};
use crate::spec::SessionSpec;
use crate::store::checkpoints::FileHistory;
use crate::store::{EntryId, Session, Store};
use crate::text::count;
use crate::workspace::landing::{
    Checkout, CheckoutStatus, CommitSummary, GitRemote, LandingLog, LandingOutcome, LandingRecord,
    LandingTarget, short,
};
use crate::workspace::{Worktree, beside, git_in};

pub struct LandingPlan {
    pub(super) name: String,
    pub(super) worktree: Worktree,
    pub(super) main: PathBuf,
    pub(super) history: FileHistory,
    pub(super) branch: String,
    pub(super) status: CheckoutStatus,
    pub(super) target: LandingTarget,
    /// For a pull request: the target's remote, and its name there.
    pub(super) remote: Option<(GitRemote, String)>,
    /// The commit after which the session's own begin.
    pub(super) base: String,
    /// How many commits it builds on that the target lacks, and will go on lacking.
    pub(super) left_behind: usize,
    pub(super) files: FileOwnership,
    /// What is to land of each file that both the user and the session have changed.
    pub(super) separated: BTreeMap<PathBuf, Vec<u8>>,
    /// The session's landings that stand and its pushes, oldest first.
    pub(super) deliveries: Vec<LandingRecord>,
    /// The targets on which the branch that it came from has landed since.
    reached_by_source: Vec<String>,
}

impl LandingPlan {
    pub(super) fn worktree_of(paths: &Paths, session: &Session) -> Result<Worktree> {
        ensure!(
            session.setup.worktree.is_some(),
            "it works in your checkout, and so has no branch of its own. `clyde fork {} --worktree` \
             makes a session that has",
            shlex::try_quote(&session.name)?
        );
        Ok(Worktree { root: folder_of(paths, session)? })
    }

    pub fn of(
        paths: &Paths,
        store: &Store,
        session: &Session,
        options: &LandOptions,
    ) -> Result<Self> {
        Self::outline(paths, session, options)?.completed(&messages_of(store, session)?, options)
    }

    /// All that is known without a look at the files and commits.
    pub(super) fn outline(paths: &Paths, session: &Session, options: &LandOptions) -> Result<Self> {
        let (worktree, main) = (Self::worktree_of(paths, session)?, paths.project.main.clone());
        let (git, in_worktree) = (Checkout::at(&worktree.root), git_in(&worktree.root)?);
        if let Some(command) = worktree.unfinished_command() {
            bail!(
                "its worktree is in the middle of a git {command}; finish that first, or give it up \
                 with `{in_worktree} {command} --abort`"
            );
        }
        let target = LandingTarget::of(&worktree, &main, options.into.as_deref())?;
        let remote = options.pr.then(|| GitRemote::of(&git, &main, &target)).transpose()?;
        let log = LandingLog::of(&paths.project);
        let deliveries = log.deliveries().filter(|it| it.session == session.uuid);
        let source = worktree.source_branch();
        let is_of_source = |it: &&LandingRecord| {
            it.at > session.created && source == Some(format!("refs/heads/{}", it.branch))
        };
        Ok(Self {
            reached_by_source: log
                .standing()
                .into_iter()
                .filter(is_of_source)
                .map(|it| it.target.clone())
                .collect(),
            name: session.name.clone(),
            history: history_at(paths, &SessionSpec::default(), &session.uuid, &worktree.root),
            deliveries: deliveries.cloned().collect(),
            base: String::new(),
            left_behind: 0,
            files: FileOwnership::default(),
            separated: BTreeMap::new(),
            worktree,
            main,
            branch: String::new(),
            status: CheckoutStatus::default(),
            target,
            remote,
        })
    }

    pub(super) fn completed(
        self,
        messages: &HashSet<EntryId>,
        options: &LandOptions,
    ) -> Result<Self> {
        let (git, mut plan) = (Checkout::at(&self.worktree.root), self);
        let (status, base) = beside(
            || CheckoutStatus::of(&git),
            || {
                let base = plan.base_for(&plan.target)?;
                anyhow::Ok((git.commits(&plan.target.tip, &base)?, base))
            },
        );
        plan.take_status(status?, &git_in(&plan.worktree.root)?)?;
        if !options.only_sync && !options.pr {
            plan.target.require_movable(&plan.main)?;
        }
        let lacked;
        (lacked, plan.base) = base?;
        if !options.pr {
            plan.check_base(&git, &lacked, options.only_sync)?;
        }
        plan.files = FileOwnership::of(
            &plan.history,
            messages,
            &plan.status,
            [&plan.base, &plan.target.tip],
            &plan.main,
        )?;
        // What the set-up made is part of the surroundings, as an ignored file is.
        for path in plan.worktree.setup_paths() {
            if plan.status.untracked.contains(&path) && plan.files.uncommitted.remove(&path) {
                plan.status.untracked.remove(&path);
                plan.status.ignored.insert(path);
            }
        }
        plan.separated = plan.without_inherited(messages, options)?;
        Ok(plan)
    }

    /// Fails if the worktree is in no state to go on from.
    fn take_status(&mut self, status: CheckoutStatus, in_worktree: &str) -> Result<()> {
        let Self { worktree, target, remote, .. } = &*self;
        let branch = status.branch.clone().with_context(|| {
            format!("its worktree is on no branch; `{in_worktree} switch -c NAME` puts it on one")
        })?;
        if let Some((path, _)) = status.unmerged.first() {
            bail!("{} has an unresolved conflict; see `{in_worktree} status`", path.display());
        }
        if let Some(path) = status.dirty_submodules.first() {
            let path = worktree.root.join(path);
            bail!(
                "the submodule {} has uncommitted files; commit or remove them first",
                path.display()
            );
        }
        ensure!(
            target.name() != branch && remote.as_ref().is_none_or(|(_, name)| *name != branch),
            "its worktree is on {branch} itself; `{in_worktree} switch -c NAME` gives it a branch of its own"
        );
        (self.branch, self.status) = (branch, status);
        Ok(())
    }

    /// The commit after which the work begins that is to go onto `target`.
    pub(super) fn base_for(&self, target: &LandingTarget) -> Result<String> {
        let git = Checkout::at(&self.worktree.root);
        let has_source_landed = self.reached_by_source.iter().any(|name| name == target.name());
        let mut base = self.worktree.own_base(&target.reference, &target.tip, has_source_landed)?;
        let of_kind = |kind| {
            let records = self.deliveries.iter().rev().filter(move |it| it.outcome == kind);
            records.filter_map(|record| record.ends().ok())
        };
        // What it has landed on another branch is still its own.
        for [before, after] in of_kind(LandingOutcome::Landed) {
            if base == after && !git.is_ancestor(after, &target.tip) {
                base = before.into();
            }
        }
        // A pull request is often merged as other commits.
        if let Some([from, to]) = of_kind(LandingOutcome::Pushed).next()
            && !git.is_ancestor(to, &base)
            && git.is_ancestor(to, "HEAD")
            && git.has_changes(&target.tip, [from, to])
        {
            base = to.into();
        }
        Ok(base)
    }

    /// Checks a base that the target does not have. `lacked` are the base's commits that are
    /// missing there. It fails if they should be pulled first, or if they hide work that has landed
    /// elsewhere.
    fn check_base(
        &mut self,
        git: &Checkout,
        lacked: &[CommitSummary],
        only_sync: bool,
    ) -> Result<()> {
        let (name, tip, base) = (self.target.name(), &self.target.tip, &self.base);
        if lacked.is_empty() {
            return Ok(());
        }
        let upstream =
            self.target.upstream.clone().unwrap_or(format!("refs/remotes/origin/{name}"));
        if git.is_ancestor(base, &upstream) {
            ensure!(
                only_sync && git.is_ancestor(tip, base),
                "it builds on {} of {} that {name} lacks; pull them into {name} first",
                count(lacked.len(), "commit"),
                upstream.trim_start_matches("refs/remotes/")
            );
            // It is ahead of the target, so a sync has nothing to bring.
            self.target.tip = base.clone();
            return Ok(());
        }
        let is_of = |record: &LandingRecord, id: &String| record.commits.contains(id);
        let landed = self.deliveries.iter().filter(|it| it.outcome == LandingOutcome::Landed);
        let mut stranded = landed.filter(|record| lacked.iter().any(|it| is_of(record, &it.id)));
        if let Some(record) = stranded.next().filter(|_| !only_sync && *base == self.status.head) {
            let [before, after] = record.ends()?.map(short);
            ensure!(
                !self.status.uncommitted().is_empty(),
                "its work has landed on {}, under later commits. `git cherry-pick {before}..{after}` brings it to {name}",
                record.target
            );
        }
        let is_pushed = |id: &String| {
            self.deliveries.iter().any(|it| it.outcome == LandingOutcome::Pushed && is_of(it, id))
        };
        if !self.reached_by_source.iter().any(|target| target == name) {
            self.left_behind = lacked.iter().filter(|it| !is_pushed(&it.id)).count();
        }
        Ok(())
    }

    /// The warning that the work builds on commits which will not land with it.
    pub(super) fn caution(&self) -> Option<String> {
        let (commits, name) = (count(self.left_behind, "commit"), self.target.name());
        (self.left_behind > 0).then(|| {
            format!("It builds on {commits} that {name} lacks. Only its own work goes there.")
        })
    }

    pub(super) fn own_files(&self) -> BTreeSet<PathBuf> {
        &self.status.uncommitted() - &self.files.uncommitted
    }

    /// What is in the worktree and not the session's.
    pub(super) fn left_out(&self) -> BTreeSet<&PathBuf> {
        self.files
            .uncommitted
            .iter()
            .chain(&self.files.committed)
            .chain(&self.status.nested)
            .collect()
    }
}

pub(super) fn messages_of(store: &Store, session: &Session) -> Result<HashSet<EntryId>> {
    Ok(store.requests(session.head)?.iter().map(|request| request.id).collect())
}
