//! Seeing one assignment through in a cluster, however many pods that takes.

use std::io;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::api::ApiRefusal;
use super::fleet::Fleet;
use super::frames::{PodEnd, PodStart};
use super::job_state::{JobFault, JobState, observe, pods_query, refused};
use super::lease::{PodLease, PodTerms, ReceivedWork};
use super::lent::{LentSession, NotStored};
use super::link::PodLink;
use super::manifest;
use super::outbound::{PodParcel, require_portable};
use super::shares::BudgetShare;
use crate::config::Paths;
use crate::sessions::declared::assignment::{
    Assignment, AssignmentEvent, AssignmentOutcome, AssignmentRecord, AssignmentSummary, FolderUse,
    MARK, OVER_BUDGET, first_input,
};
use crate::sessions::declared::planning::{message_to_carry_on, was_asked};
use crate::sessions::{resolve, verify};
use crate::store::{Session, SessionRecord, SessionState, Store};
use crate::workspace::clock;

const MAX_LOST_PODS: u32 = 5;
const MAX_BREAKS_IN_A_ROW: u32 = 8;
/// The cluster takes a moment to count a pod as gone, or to say why it is going.
const SETTLING: Duration = Duration::from_secs(1);

/// An assignment whose session is lent, with what each of its pods is given.
pub struct PodRun<'a> {
    fleet: &'a Fleet,
    assignment: &'a Assignment,
    session: LentSession<'a>,
    parcel: PodParcel,
    share: BudgetShare<'a>,
    /// An earlier run made the Job, if there is one.
    is_inherited: bool,
    /// A pod has been told that it may spend this run's share.
    has_lent_share: bool,
}

impl<'a> PodRun<'a> {
    /// Stores the session and makes its worktree, if it is new. All share one `store`, to save memory.
    pub async fn prepare(
        paths: &'a Paths,
        store: &Store,
        fleet: &'a Fleet,
        assignment: &'a Assignment,
        share: BudgetShare<'a>,
        report: &'a dyn Fn(AssignmentEvent<'_>),
    ) -> Result<Self> {
        let mut opening = assignment.opening(FolderUse::Writes);
        opening.worktree = !opening.target.is_resume();
        let _copying = fleet.copying.acquire().await?;
        report(AssignmentEvent::Doing("making its worktree".into()));
        let resolution = resolve(paths, opening)?;
        require_portable(&resolution)?;
        // Settings that cannot travel are refused before anything is stored.
        PodParcel::of(&resolution)?;
        ensure!(
            resolution.resumed().is_none_or(|it| it.setup.worktree.is_some()),
            "it began with no worktree, which a pod needs; run it here, or start it over with --fresh"
        );
        let (resolution, journal, remarks) = resolution.store_for_pod(store).await?;
        let earlier = PodLease::of(journal.session());
        let is_inherited = earlier.is_some();
        let lease = match earlier {
            Some(lease) => lease,
            None => PodLease {
                place: fleet.place(paths, &assignment.cluster).await?,
                job: manifest::job_name(assignment, &journal.session().uuid),
                received: ReceivedWork::default(),
                withheld_files: Vec::new(),
                given_at: 0,
                node: None,
                at_work: None,
                hold: None,
                has_ended: false,
            },
        };
        let (parcel, api) = (PodParcel::of(&resolution)?, fleet.api(paths, &lease.place).await?);
        let spec = resolution.resolved.spec.into();
        let mut session = LentSession::new(paths, api, journal, lease, spec, report);
        session.save_lease()?;
        remarks.into_iter().for_each(|remark| session.notice(remark));
        Ok(Self { fleet, assignment, session, parcel, share, is_inherited, has_lent_share: false })
    }

    pub fn worktree(&self) -> &std::path::Path {
        self.session.journal.session().setup.worktree.as_deref().unwrap_or(&self.session.paths.cwd)
    }

    /// Once `stop` is cancelled, the pod is left to carry on.
    pub async fn run(mut self, stop: &CancellationToken) -> AssignmentSummary {
        let ended = stop.run_until_cancelled(Box::pin(self.see_through())).await;
        self.share.spent = self.session.spent.cost;
        let mut row = AssignmentRecord::of(self.session.journal.session()).unwrap_or_default().last;
        match ended {
            Some(Ok(row)) => return row,
            Some(Err(error)) if self.session.journal.session().pod_hold().is_some() => {
                row.end(AssignmentOutcome::Failed, format!("{error:#}"));
            }
            Some(Err(error)) => row.end(
                AssignmentOutcome::Failed,
                format!("{error:#}. Its pod is left as it is; `clyde up` takes it up again"),
            ),
            None => row.outcome = AssignmentOutcome::Interrupted,
        }
        if self.has_lent_share && self.session.lease.at_work.is_some() {
            self.share.leave_to_pod();
        }
        self.session.record(SessionState::Stopped, "left in its pod");
        row
    }

    async fn see_through(&mut self) -> Result<AssignmentSummary> {
        let (mut lost, mut has_waited) = (0, false);
        let problem = loop {
            let counted = self.fleet.count_job();
            let fault =
                if self.session.lease.has_ended { None } else { self.with_one_pod().await? };
            self.session.remove_job().await?;
            self.share.spent = self.session.spent.cost;
            if let Err(held) = self.session.journal.session().require_no_hold() {
                fault.iter().for_each(|fault| self.session.notice(fault.cause()));
                return Err(held);
            }
            let was_inherited = std::mem::take(&mut self.is_inherited);
            let why = match fault {
                None => break None,
                // It had finished, and handed that over as it went.
                Some(JobFault::Lost(_) | JobFault::Expired) if self.session.lease.has_ended => {
                    break None;
                }
                Some(JobFault::Lost(why)) => why,
                Some(expired @ JobFault::Expired) if was_inherited => expired.cause().into(),
                Some(expired @ JobFault::Expired) => {
                    let next = "Raise `kubernetes.deadline`, or run it again to carry on";
                    break Some(format!("{}. {next}", expired.cause()));
                }
                Some(JobFault::Failed(why)) => break Some(why),
                Some(JobFault::QuotaFull(why)) => {
                    if !std::mem::replace(&mut has_waited, true) {
                        self.session.notice(why.clone());
                    }
                    self.session.show("waiting for room in the quota");
                    if !counted.until_room().await {
                        self.fleet.halt(&self.assignment.cluster, &why);
                        break Some(why);
                    }
                    tokio::time::sleep(SETTLING).await;
                    continue;
                }
                Some(JobFault::Misconfigured(why)) => {
                    self.fleet.halt(&self.assignment.cluster, &why);
                    break Some(why);
                }
            };
            lost += 1;
            if lost == MAX_LOST_PODS {
                break Some(format!(
                    "{why}, and {} before it were lost too. Run it again to carry on",
                    lost - 1
                ));
            }
            drop(counted);
            if self.share.is_spent() {
                break Some(format!("{why}, and {OVER_BUDGET}. Run it again to carry on"));
            }
            self.session.notice(format!("{why}; another carries on from what has come back"));
        };
        self.session.take_back(problem).await
    }

    /// Returns `None` if the session has ended and said how.
    async fn with_one_pod(&mut self) -> Result<Option<JobFault>> {
        let (api, job) = (self.session.api.clone(), self.session.lease.job.clone());
        self.session.show("waiting for its pod");
        if !self.is_inherited {
            let mut manifest = match manifest::job(self.assignment, &job) {
                Ok(manifest) => manifest,
                Err(error) => return Ok(Some(JobFault::Misconfigured(error.to_string()))),
            };
            // The Job goes where the lease says, whatever the settings have come to.
            manifest["metadata"]["namespace"] = api.place.namespace.as_str().into();
            match api.create_job(&manifest).await.map_err(|error| error.downcast::<ApiRefusal>()) {
                Ok(()) => {}
                Err(Ok(refusal)) => {
                    return Ok(Some(refused(&refusal.message, &api.place.kubectl())));
                }
                Err(Err(error)) => return Err(error),
            }
        }
        let (mut breaks, mut waits, mut has_told, mut was_stopped) = (0, 0, false, false);
        loop {
            let (state, pods) = observe(&api, &job).await?;
            let pod = match state {
                JobState::Running(_) if was_stopped => {
                    return Ok(Some(JobFault::Lost("its pod was stopped".into())));
                }
                JobState::Running(pod) => pod,
                JobState::Over(fault) => return Ok(Some(fault)),
                JobState::Missing if self.is_inherited => {
                    return Ok(Some(JobFault::Lost("its Job is gone".into())));
                }
                JobState::Missing => {
                    return Ok(Some(JobFault::Failed(
                        "its Job was deleted. Run it again to carry on".into(),
                    )));
                }
                JobState::Starting(why) => {
                    if let Some(why) = why.filter(|_| !has_told) {
                        self.session.notice(why);
                        has_told = true;
                    }
                    waits += 1;
                    api.until_changed(&pods_query(&job), &pods, (waits / 2).clamp(1, 15)).await;
                    continue;
                }
            };
            self.session.lease.node = pods["items"][0]["spec"]["nodeName"].as_str().map(Into::into);
            let error = match self.attach(&pod, &mut breaks).await {
                Ok(PodEnd { is_misconfigured: true, .. }) => {
                    return Ok(Some(JobFault::Misconfigured(
                        self.session_problem().unwrap_or_default(),
                    )));
                }
                Ok(_) if self.session.lease.has_ended => return Ok(None),
                // The cluster may soon say why.
                Ok(_) => {
                    was_stopped = true;
                    tokio::time::sleep(SETTLING).await;
                    continue;
                }
                Err(error) if error.is::<NotStored>() => return Err(error),
                Err(error) if error.is::<io::Error>() => error,
                Err(error) => {
                    return Ok(Some(JobFault::Failed(format!("its pod was given up: {error:#}"))));
                }
            };
            breaks += 1;
            ensure!(breaks <= MAX_BREAKS_IN_A_ROW, "its pod cannot be reached: {error:#}");
            tokio::time::sleep(Duration::from_millis(50 << breaks)).await;
        }
    }

    fn session_problem(&self) -> Option<String> {
        AssignmentRecord::of(self.session.journal.session())?.last.problem
    }

    /// `breaks` starts again if something comes back.
    async fn attach(&mut self, pod: &str, breaks: &mut u32) -> Result<PodEnd> {
        let (mut link, has_started) = self.session.greet(pod).await?;
        self.share.spent = self.session.spent.cost;
        self.has_lent_share = true;
        let limit = self.share.left();
        if !has_started {
            self.start(&mut link, limit).await?;
        }
        let (before, began) = (self.session.journal.session().head, tokio::time::Instant::now());
        let end = self.session.follow(&mut link, limit).await;
        if self.session.journal.session().head != before || began.elapsed().as_secs() > 60 {
            *breaks = 0;
        }
        end
    }

    async fn start(&mut self, link: &mut PodLink, limit: Option<f64>) -> Result<()> {
        let _copying = self.fleet.copying.acquire().await?;
        self.session.show("sending its files");
        self.session.lease.withheld_files.clear();
        self.session.lease.given_at = clock::now();
        for (path, why) in self.parcel.send_files(link).await? {
            self.session.notice(why);
            self.session.lease.withheld_files.push(path.into());
        }
        if !self.parcel.withheld.is_empty() {
            self.session.notice(format!(
                "these settings hold secrets, so the pod goes without: {}. Its Secret can set variables",
                self.parcel.withheld.join(", ")
            ));
        }
        let (store, session) =
            (self.session.journal.store(), self.session.journal.session().clone());
        // An earlier pod of this run may have got some way.
        let message = match &self.assignment.message {
            Some(prompt) if !was_asked(store, &session, prompt)? => Some(prompt.clone()),
            _ => message_to_carry_on(&session, self.assignment.verify.is_some()),
        };
        let journal =
            SessionRecord { entries: store.log(session.head)?, ..SessionRecord::default() };
        self.session.note_start(journal.entries.len(), PodTerms { limit })?;
        let Session { uuid, name, mut setup, .. } = session;
        setup
            .marks
            .retain(|key, _| [MARK, verify::MARK, verify::ASSIGNED_MARK].contains(&key.as_str()));
        let start = PodStart {
            uuid,
            name,
            settings: self.settings_left(),
            roots: self.parcel.roots.clone(),
            trusted: self.parcel.trusted.clone(),
            trust_project: self.assignment.opening.trust_project,
            marks: setup.marks,
            journal,
            input: first_input(message),
            limit,
        };
        self.parcel.send_start(link, start).await
    }

    /// The session's own limits count over all its pods of this run.
    fn settings_left(&self) -> Value {
        let (mut settings, spent) = (self.parcel.settings.clone(), self.session.spent);
        let own = &self.session.spec.settings;
        settings["maxCost"] = json!(own.max_cost.map(|most| (most - spent.cost).max(0.0)));
        settings["maxTurns"] =
            json!(own.max_turns.map(|most| u64::from(most).saturating_sub(spent.requests)));
        settings
    }
}
