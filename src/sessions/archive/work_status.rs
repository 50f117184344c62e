//! What has become of each session's work: landed, merged, failed, or behind its target.
//!
//! It runs two git commands for each target, and more only for work that may have arrived there.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::Paths;
use crate::sessions::branches::history_at;
use crate::sessions::declared::{AssignmentOutcome, AssignmentRecord};
use crate::spec::SessionSpec;
use crate::store::Session;
use crate::store::checkpoints::{CheckpointRecord, FileHistory, RecordId};
use crate::workspace::landing::{
    Checkout, CheckoutStatus, LandingLog, LandingOutcome, LandingRecord, LandingTarget,
};
use crate::workspace::{GitDirs, Item, Project, Worktree, head_position};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum WorkOutcome {
    Landed,
    Merged,
    /// For a pull request.
    Pushed,
    /// Its last sync or landing, or its run under `up` or `--try`.
    Failed,
}

#[derive(Clone, Default, Serialize)]
pub struct WorkStatus {
    /// `None` once the session has changed more files.
    pub work: Option<WorkOutcome>,
    /// Its target, if that has commits which its branch lacks and its work has yet to get there.
    pub behind: Option<String>,
}

/// By the sessions' ids.
#[derive(Default)]
pub struct WorkStatuses(HashMap<String, WorkStatus>);

impl WorkStatuses {
    /// Merges are found only into parents that are among the `sessions`.
    pub fn of(paths: &Paths, sessions: &[Session]) -> Self {
        let (mut statuses, mut projects) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for session in sessions {
            if session.setup.worktree.is_some() {
                projects.entry(&session.project).or_default().push(session);
            } else if has_failed_its_run(session) {
                let failed = WorkStatus { work: Some(WorkOutcome::Failed), behind: None };
                statuses.insert(session.uuid.clone(), failed);
            }
        }
        if projects.is_empty() {
            return Self(statuses);
        }
        let by_name: HashMap<_, _> =
            sessions.iter().map(|it| ((&it.project, &it.name), it)).collect();
        for (main, own) in projects {
            let project = Project::around(main, &paths.home, &paths.worktrees);
            let log = LandingLog::of(&project);
            let mut reader = WorkReader::new(paths, project, &log);
            reader.find_absorbed(&own);
            for session in own {
                let parent = session.parent.as_ref().and_then(|name| by_name.get(&(main, name)));
                statuses.insert(session.uuid.clone(), reader.status(session, parent.copied()));
            }
        }
        Self(statuses)
    }

    pub fn get(&self, session: &Session) -> &WorkStatus {
        const NOTHING: &WorkStatus = &WorkStatus { work: None, behind: None };
        self.0.get(&session.uuid).unwrap_or(NOTHING)
    }
}

impl fmt::Display for WorkStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let work = self.work.map(|it| ["landed", "merged", "pushed", "failed"][it as usize].into());
        let behind = self.behind.as_ref().map(|target| format!("behind {target}"));
        f.write_str(&work.into_iter().chain(behind).collect::<Vec<String>>().join(", "))
    }
}

fn branch_in(root: &Path) -> Option<String> {
    GitDirs::of(root)?.branch()
}

fn has_failed_its_run(session: &Session) -> bool {
    AssignmentRecord::of(session).is_some_and(|it| it.last.outcome == AssignmentOutcome::Failed)
}

/// For the sessions of one project that have worktrees.
struct WorkReader<'a> {
    paths: &'a Paths,
    project: Project,
    history: FileHistory,
    /// Each session's last push or standing landing, and its last attempt at anything.
    delivered: HashMap<&'a str, &'a LandingRecord>,
    attempted: HashMap<&'a str, &'a LandingRecord>,
    /// For each session that has received merges, the forks that they came from.
    merges: HashMap<String, HashMap<String, RecordId>>,
    /// The branches that pass each filter that has been tried.
    branches: HashMap<String, HashSet<String>>,
    /// The branches that have moved since they were made, and would add nothing to their targets.
    absorbed: HashSet<String>,
}

impl<'a> WorkReader<'a> {
    fn new(paths: &'a Paths, project: Project, log: &'a LandingLog) -> Self {
        let by_session = |record: &'a LandingRecord| (record.session.as_str(), record);
        let mut delivered: Vec<_> = log.deliveries().collect();
        delivered.sort_by_key(|record| record.at);
        Self {
            paths,
            history: history_at(paths, &SessionSpec::default(), "", &project.main),
            project,
            delivered: delivered.into_iter().map(by_session).collect(),
            attempted: log.records().iter().map(by_session).collect(),
            merges: HashMap::new(),
            branches: HashMap::new(),
            absorbed: HashSet::new(),
        }
    }

    fn find_absorbed(&mut self, sessions: &[&Session]) {
        let mut by_target = HashMap::<_, Vec<_>>::new();
        for root in sessions.iter().filter_map(|session| session.setup.worktree.clone()) {
            let worktree = Worktree { root };
            if head_position(&worktree.root)
                .is_some_and(|head| Some(head) != worktree.first_commit())
                && let Some((target, branch)) =
                    self.target_of(&worktree).zip(branch_in(&worktree.root))
            {
                by_target.entry(target).or_default().push(branch);
            }
        }
        for (target, branches) in by_target {
            let branches = Vec::from_iter(branches.iter().map(String::as_str));
            let absorbed = Checkout::at(&self.project.main).absorbed_by(&target, &branches);
            let absorbed = absorbed.unwrap_or_else(|_| {
                let is_merged = |it: &&str| self.passes("merged", Some((it, &target)));
                branches.into_iter().filter(is_merged).collect()
            });
            self.absorbed.extend(absorbed.into_iter().map(String::from));
        }
    }

    /// Whether git's own merge, squash or cherry-pick has brought all of its work to the target.
    fn has_landed_by_hand(&mut self, session: &Session, (branch, target): (&str, &str)) -> bool {
        const MAX_EARLIER_TIPS: usize = 20;
        if !self.absorbed.contains(branch) {
            return false;
        }
        let git = Checkout::at(&session.setup.worktree.clone().unwrap_or_default());
        let Ok(head) = git.head() else { return false };
        // A branch also moves by taking in its target.
        let moves = git.log("%H %gs", &["-g", &format!("refs/heads/{branch}"), "--"]);
        let moves = moves.unwrap_or_default();
        let moves = moves.iter().filter_map(|line| line.split_once(' '));
        let commits = Vec::from_iter(moves.filter(|it| it.1.starts_with("commit")).map(|it| it.0));
        // A merge does not see that the branch has taken back what a squash gave the target.
        let mut earlier = commits.iter().filter(|id| **id != head).take(MAX_EARLIER_TIPS);
        if commits.is_empty()
            || (!self.passes("merged", Some((branch, target)))
                && earlier.any(|id| git.would_change(target, [id, &head]) == Some(true)))
        {
            return false;
        }
        let has_uncommitted = || {
            let uncommitted = CheckoutStatus::of(&git)?.uncommitted();
            if uncommitted.is_empty() {
                return Ok(false);
            }
            let history = history_at(self.paths, &SessionSpec::default(), &session.uuid, &git.root);
            let given = history.start()?.unwrap_or_default();
            let is_new = |path: &PathBuf| Item::read(&git.root.join(path)).0 != given.item(path);
            // A file that is as it was given may have been put back after a commit.
            let first = Worktree { root: git.root.clone() }.first_commit();
            let committed = git.changes(first.as_ref().unwrap_or(&head), &head)?;
            anyhow::Ok(
                uncommitted.iter().any(is_new)
                    || committed.iter().any(|change| uncommitted.contains(&change.path)),
            )
        };
        has_uncommitted().is_ok_and(|has| !has)
    }

    /// Whether the target has been given a pull request's changes, and may have gone on from them.
    fn has_pushed_work(&mut self, push: &LandingRecord, pair: Option<(&str, &str)>) -> bool {
        let git = Checkout::at(&self.project.main);
        pair.zip(push.ends().ok()).is_some_and(|((branch, target), ends)| {
            self.absorbed.contains(branch)
                || (self.passes("no-contains", pair) && git.has_changes(target, ends))
        })
    }

    fn status(&mut self, session: &Session, parent: Option<&Session>) -> WorkStatus {
        let root = session.setup.worktree.clone().unwrap_or_default();
        let is_shared = parent.is_some_and(|it| it.setup.worktree.as_ref() == Some(&root));
        let branch = branch_in(&root).filter(|_| !is_shared);
        let target = self.target_of(&Worktree { root });
        let pair = branch.as_deref().zip(target.as_deref());
        let uuid = session.uuid.as_str();
        let delivered = self.delivered.get(uuid).filter(|record| {
            !self.has_changed(uuid, |change| Some(change.position.0) > record.entry)
        });
        let work = match delivered.copied() {
            Some(record) if record.outcome == LandingOutcome::Landed => Some(WorkOutcome::Landed),
            // Its pull request has been merged, and the user has pulled that.
            Some(push) if self.has_pushed_work(push, pair) => Some(WorkOutcome::Landed),
            _ if !is_shared && self.is_merged(session, parent.unwrap_or(session)) => {
                Some(WorkOutcome::Merged)
            }
            _ if pair.is_some_and(|pair| self.has_landed_by_hand(session, pair)) => {
                Some(WorkOutcome::Landed)
            }
            _ if self
                .attempted
                .get(uuid)
                .is_some_and(|it| it.outcome == LandingOutcome::Failed) =>
            {
                Some(WorkOutcome::Failed)
            }
            Some(_) => Some(WorkOutcome::Pushed),
            None => has_failed_its_run(session).then_some(WorkOutcome::Failed),
        };
        let has_arrived = matches!(work, Some(WorkOutcome::Landed | WorkOutcome::Merged));
        let is_behind = !has_arrived && self.passes("no-contains", pair);
        let name = |target: String| target.splitn(3, '/').last().unwrap_or_default().to_owned();
        WorkStatus { work, behind: target.filter(|_| is_behind).map(name) }
    }

    fn target_of(&self, worktree: &Worktree) -> Option<String> {
        let name = LandingTarget::usual_name(worktree, &self.project.main)?;
        Some(if name.starts_with("refs/") { name } else { format!("refs/heads/{name}") })
    }

    /// Whether a branch passes a filter of `git for-each-ref` against its target.
    fn passes(&mut self, filter: &str, pair: Option<(&str, &str)>) -> bool {
        let Some((branch, target)) = pair else { return false };
        let passing =
            self.branches.entry(format!("--{filter}={target}")).or_insert_with_key(|filter| {
                let args = ["for-each-ref", "--format=%(refname:lstrip=2)", filter, "refs/heads/"];
                let listed = Checkout::at(&self.project.main).text(&args).unwrap_or_default();
                listed.lines().map(Into::into).collect()
            });
        passing.contains(branch)
    }

    fn is_merged(&mut self, fork: &Session, receiver: &Session) -> bool {
        let merges = self.merges.entry(receiver.uuid.clone()).or_insert_with(|| {
            let root = receiver.setup.worktree.as_ref().unwrap_or(&self.project.main);
            let history = history_at(self.paths, &SessionSpec::default(), &receiver.uuid, root);
            history.standing_merges().unwrap_or_default()
        });
        let merge = merges.get(&fork.uuid).copied();
        merge.is_some_and(|merge| !self.has_changed(&fork.uuid, |change| change.id > merge))
    }

    /// Whether the session has changed a file in a turn that `is_later`.
    fn has_changed(&self, uuid: &str, is_later: impl Fn(&CheckpointRecord) -> bool) -> bool {
        let records = self.history.records_of(uuid).unwrap_or_default();
        records.iter().filter(|record| is_later(record)).any(|record| {
            let steps = self.history.steps(record).unwrap_or_default();
            record.dropped || steps.iter().any(|step| step.cause.may_be_own() && !step.is_ignored)
        })
    }
}
