//! What the pods of one run share: connections, the budget and the namespace's quota.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{Mutex, Semaphore, watch};

use super::api::{ClusterApi, ClusterPlace};
use super::manifest;
use super::shares::{BudgetShare, BudgetShares};
use crate::agent::SharedBudget;
use crate::config::Paths;
use crate::sessions::declared::assignment::{Assignment, AssignmentAction, OVER_BUDGET};
use crate::spec::KubernetesSettings;

/// How many worktrees are made, or sent, at once. Each takes memory, and uses every core.
const COPIES_AT_ONCE: usize = 2;

pub struct Fleet {
    /// Without this, only the sessions that are in a pod already are followed there.
    takes_all: bool,
    shares: BudgetShares,
    places: Mutex<HashMap<[Option<String>; 2], ClusterPlace>>,
    apis: Mutex<HashMap<ClusterPlace, Rc<ClusterApi>>>,
    /// Settings that have proved unusable, each with the cause.
    halted: RefCell<Vec<(Arc<KubernetesSettings>, String)>>,
    counts: watch::Sender<JobCounts>,
    pub(super) copying: Semaphore,
}

#[derive(Clone, Copy, Default)]
struct JobCounts {
    /// The Jobs that may have a pod, and how many have given up theirs.
    jobs: usize,
    freed: usize,
}

/// Counts a Job while it exists.
pub(super) struct JobCount<'a> {
    fleet: &'a Fleet,
    freed_before: usize,
    had_pod: bool,
}

impl Fleet {
    pub fn new(takes_all: bool, at_once: usize, budget: Option<Arc<SharedBudget>>) -> Self {
        let (places, apis, halted, counts) = Default::default();
        let copying = Semaphore::new(COPIES_AT_ONCE);
        let shares = BudgetShares::new(at_once, budget);
        Self { takes_all, shares, places, apis, halted, counts, copying }
    }

    pub fn takes(&self, assignment: &Assignment) -> bool {
        assignment.is_in_pod || (self.takes_all && assignment.action != AssignmentAction::Skip)
    }

    /// Finds what it can of all that would stop the run, before anything is made.
    pub async fn check(&self, paths: &Paths, assignments: &[Assignment]) -> Result<()> {
        let mut due = Vec::from_iter(assignments.iter().filter(|it| self.takes(it)));
        self.shares.expect(due.len());
        due.retain(|it| !it.is_in_pod);
        due.dedup_by_key(|it| Arc::as_ptr(&it.cluster));
        for assignment in due {
            manifest::job(assignment, "")?;
            self.api(paths, &self.place(paths, &assignment.cluster).await?).await?;
        }
        Ok(())
    }

    pub(super) async fn place(
        &self,
        paths: &Paths,
        settings: &KubernetesSettings,
    ) -> Result<ClusterPlace> {
        let (mut known, key) =
            (self.places.lock().await, [&settings.context, &settings.namespace].map(Clone::clone));
        if !known.contains_key(&key) {
            let place = ClusterPlace::find(paths, key[0].as_deref(), key[1].as_deref()).await?;
            known.insert(key.clone(), place);
        }
        Ok(known[&key].clone())
    }

    pub(super) async fn api(&self, paths: &Paths, place: &ClusterPlace) -> Result<Rc<ClusterApi>> {
        let mut known = self.apis.lock().await;
        if !known.contains_key(place) {
            known.insert(place.clone(), ClusterApi::connect(paths, place.clone()).await?.into());
        }
        Ok(known[place].clone())
    }

    /// No further session with these settings is started.
    pub(super) fn halt(&self, settings: &Arc<KubernetesSettings>, cause: &str) {
        self.halted.borrow_mut().push((settings.clone(), cause.into()));
    }

    /// Why it is not to be started.
    pub fn obstacle(&self, assignment: &Assignment, share: &BudgetShare<'_>) -> Option<String> {
        let halted = self.halted.borrow();
        let cause = halted.iter().find(|it| it.0 == assignment.cluster).map(|it| it.1.as_str());
        let cause = cause.or((share.is_spent()).then_some(OVER_BUDGET));
        cause.filter(|_| !assignment.is_in_pod).map(Into::into)
    }

    pub async fn share(&self, assignment: &Assignment) -> BudgetShare<'_> {
        self.shares.share(assignment.max_cost).await
    }

    pub(super) fn count_job(&self) -> JobCount<'_> {
        self.counts.send_modify(|counts| counts.jobs += 1);
        JobCount { fleet: self, freed_before: self.counts.borrow().freed, had_pod: true }
    }
}

impl JobCount<'_> {
    /// A Job that the quota has kept out waits for another of this run to end. Returns false if
    /// there is none.
    pub async fn until_room(mut self) -> bool {
        let (mut counts, before) = (self.fleet.counts.subscribe(), self.freed_before);
        self.had_pod = false;
        drop(self);
        let counts = counts.wait_for(|it| it.freed > before || it.jobs == 0).await;
        counts.is_ok_and(|it| it.freed > before)
    }
}

impl Drop for JobCount<'_> {
    fn drop(&mut self) {
        let freed = usize::from(self.had_pod);
        self.fleet.counts.send_modify(|it| (it.jobs, it.freed) = (it.jobs - 1, it.freed + freed));
    }
}
