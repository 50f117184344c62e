//! Deciding when each job runs.

use std::time::Instant;

use anyhow::Result;
use futures::future::join_all;
use serde_json::json;
use tokio::sync::{Semaphore, SetOnce};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::folders::{FolderLocks, can_write};
use super::job::{Job, JobAction, JobEvent, JobHistory, JobOutcome, JobRow, MARK};
use super::work::JobSession;
use crate::config::Paths;
use crate::extensions::plugins::with_installed_hooks;
use crate::protocol::wire::ClientRole;
use crate::sessions::branches::diff::SessionDiff;
use crate::sessions::{OpenRequest, OpenTarget, ResolvedSession, resolve};
use crate::spec::Mode;
use crate::store::Store;

pub struct JobRunner<'a> {
    pub paths: &'a Paths,
    pub store: &'a Store,
    pub at_once: usize,
    /// A `Driver` has nobody looking on, so asks wait for an answer from elsewhere.
    pub role: ClientRole,
    /// Once this is cancelled, every job stops where it can be resumed.
    pub stop: CancellationToken,
    /// Is given each job's events, with the job's index.
    pub listener: &'a dyn Fn(usize, JobEvent<'_>),
}

/// What the jobs of one run compete for.
struct JobResources {
    folders: FolderLocks,
    slots: Semaphore,
}

impl JobRunner<'_> {
    /// A row for each job, in the same order.
    pub async fn run(&self, jobs: &[Job]) -> Vec<JobRow> {
        let slots = Semaphore::new(self.at_once.clamp(1, jobs.len().max(1)));
        let resources = &JobResources { folders: FolderLocks::new(&self.paths.clyde_home), slots };
        let outcomes = &jobs.iter().map(|_| SetOnce::new()).collect::<Vec<SetOnce<JobOutcome>>>();
        let run_one = async |(index, job): (usize, &Job)| {
            let report = |event: JobEvent<'_>| (self.listener)(index, event);
            let (name, redeclared) = (job.name.clone(), job.redeclared);
            let mut row = JobRow { name, redeclared, ..job.history.last.clone() };
            let parent =
                jobs.iter().zip(outcomes).find(|(other, _)| Some(&other.name) == job.from.as_ref());
            let mut unfinished_parent = None;
            if let Some((parent, outcome)) = parent.filter(|_| job.action != JobAction::Skip) {
                report(JobEvent::Doing(format!("waiting for {}", parent.name)));
                unfinished_parent = (!outcome.wait().await.is_success()).then_some(&parent.name);
            }
            if job.action == JobAction::Skip {
                row.outcome = JobOutcome::Skipped;
            } else if let Some(parent) = unfinished_parent {
                row.end(JobOutcome::Blocked, format!("{parent} is not done"));
            } else if let Err(error) = self.run_job(job, resources, &mut row, &report).await {
                row.end(JobOutcome::Failed, format!("{error:#}"));
            }
            let _ = outcomes[index].set(row.outcome);
            report(JobEvent::Ended(&row));
            row
        };
        join_all(jobs.iter().enumerate().map(run_one)).await
    }

    async fn run_job(
        &self,
        job: &Job,
        resources: &JobResources,
        row: &mut JobRow,
        report: &dyn Fn(JobEvent<'_>),
    ) -> Result<()> {
        (row.outcome, row.problem, row.attempts) = (JobOutcome::Interrupted, None, 0);
        let mut opening =
            OpenRequest { attended: self.role == ClientRole::Driver, ..job.opening.clone() };
        let under_way = JobHistory { answered: false, last: row.clone(), ..job.history.clone() };
        opening.marks.insert(MARK.into(), json!(under_way));
        // A resolution holds the settings and an open store, so none is kept while the job waits.
        let (folder, writes, gets_worktree) = {
            let ResolvedSession { paths, resolved, opening, .. } =
                &resolve(self.paths, opening.clone())?;
            let may_be_allowed =
                opening.attended && resolved.spec.settings.permission_mode != Mode::Plan;
            let writes = may_be_allowed
                || job.verify.is_some()
                || can_write(&with_installed_hooks(&resolved.spec, paths));
            (paths.project.root.clone(), writes, opening.worktree)
        };
        let wait = async {
            report(JobEvent::Doing("waiting for its folder".into()));
            // A session that is to get a worktree only reads the folder that it starts from.
            let folder_guard = resources.folders.enter(&folder, writes && !gets_worktree).await?;
            report(JobEvent::Doing("waiting for its turn".into()));
            anyhow::Ok((folder_guard, resources.slots.acquire().await?))
        };
        let Some((folder_guard, _slot)) = self.stop.run_until_cancelled(wait).await.transpose()?
        else {
            return Ok(());
        };
        let began = Instant::now();
        report(JobEvent::Began);
        if job.action == JobAction::Restart {
            report(JobEvent::Notice(self.set_aside(job.name.clone()).await?));
        }
        let client =
            match resolve(self.paths, opening)?.open_until(self.role, self.stop.clone()).await {
                Err(_) if self.stop.is_cancelled() => return Ok(()),
                opened => opened?,
            };
        let target = OpenTarget::Resume { name: job.name.clone() };
        let session =
            resolve(self.paths, OpenRequest { target, worktree: false, ..job.opening.clone() })?;
        let _folder_guard = if gets_worktree {
            drop(folder_guard);
            resources.folders.enter(&session.paths.project.root, writes).await?
        } else {
            folder_guard
        };
        let answered = JobSession { job, session: &session, client, stop: &self.stop, row, report }
            .run()
            .await;
        row.seconds += began.elapsed().as_secs_f64();
        self.record(job, session, row, answered).await
    }

    /// Starting over deletes nothing.
    async fn set_aside(&self, name: String) -> Result<String> {
        let (store, project) = (self.store.clone(), self.paths.project.main.clone());
        let rename = move || {
            let aside = store.free_name(&project, &format!("{name}-old"))?;
            store.rename(&store.require(&project, &name)?, &aside)
        };
        Ok(format!("the earlier session is now named {}", spawn_blocking(rename).await??))
    }

    async fn record(
        &self,
        job: &Job,
        resolution: ResolvedSession,
        row: &mut JobRow,
        answered: bool,
    ) -> Result<()> {
        let (store, project) = (self.store.clone(), self.paths.project.main.clone());
        let mut history = JobHistory { answered, last: row.clone(), ..job.history.clone() };
        // The store may keep this waiting, and signals must be handled meanwhile.
        let recording = spawn_blocking(move || {
            let row = &mut history.last;
            // One that was closed before its first message has left nothing.
            let Some(session) = store.find(&project, &row.name)? else { return Ok(history.last) };
            row.worktree.clone_from(&session.setup.worktree);
            row.usage = Default::default();
            store.usage_of(&session.uuid)?.into_values().for_each(|usage| row.usage += usage);
            let diff =
                SessionDiff::of(&resolution.paths, &resolution.resolved.spec, &store, &session);
            row.files_changed = diff.ok().map(|diff| diff.changes.len());
            let mut journal = store.resume(&session)?;
            journal.change_setup(|setup| drop(setup.marks.insert(MARK.into(), json!(history))))?;
            journal.sync().map(|()| history.last)
        });
        *row = recording.await??;
        Ok(())
    }
}
