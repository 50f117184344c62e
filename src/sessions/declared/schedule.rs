//! Deciding when each assignment runs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::join_all;
use tokio::sync::{Semaphore, SetOnce};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::assignment::{
    Assignment, AssignmentAction, AssignmentEvent, AssignmentOutcome, AssignmentRecord,
    AssignmentSummary, FolderUse, OVER_BUDGET,
};
use super::folders::{FolderLocks, FolderNeed};
use super::kubernetes::{Fleet, PodRun};
use super::work::follow;
use crate::agent::SharedBudget;
use crate::config::Paths;
use crate::extensions::plugins;
use crate::sessions::{OpenRequest, ResolvedSession, resolve};
use crate::spec::Selection;
use crate::store::Store;

/// Runs assignments in this process or in pods, with nobody to ask.
pub struct Scheduler<'a> {
    pub paths: &'a Paths,
    pub store: &'a Store,
    pub at_once: usize,
    pub budget: Option<Arc<SharedBudget>>,
    pub fleet: &'a Fleet,
    /// Once this is cancelled, every assignment stops where it can be resumed.
    pub stop: CancellationToken,
    /// This is given each assignment's events, with the assignment's index.
    pub listener: &'a dyn Fn(usize, AssignmentEvent<'_>),
}

/// What the assignments of one run compete for.
struct SharedResources {
    folders: FolderLocks,
    slots: Semaphore,
    /// For each value of the `plugins` setting, whether those that it keeps have hooks.
    plugin_hooks: RefCell<Vec<(Selection, bool)>>,
    /// These are kept by likeness, so that the settings of a family are loaded once.
    needs: RefCell<HashMap<blake3::Hash, (PathBuf, FolderNeed)>>,
}

impl SharedResources {
    /// The folder that it starts from, and what it needs of that. A resolution holds the settings
    /// and an open store, so none is kept during the wait.
    fn need_of(&self, paths: &Paths, assignment: &Assignment) -> Result<(PathBuf, FolderNeed)> {
        let known = assignment.likeness.and_then(|it| self.needs.borrow().get(&it).cloned());
        if let Some((folder, need)) = known {
            return Ok((assignment.folder.clone().unwrap_or(folder), need));
        }
        let session = resolve(paths, assignment.opening.clone())?;
        let has_check = assignment.verify.is_some();
        let need = FolderNeed::of(&session, has_check, || self.has_plugin_hooks(&session));
        let found = (session.paths.project.root, need);
        self.needs.borrow_mut().extend(assignment.likeness.map(|it| (it, found.clone())));
        Ok(found)
    }

    fn has_plugin_hooks(&self, ResolvedSession { paths, resolved, .. }: &ResolvedSession) -> bool {
        let (mut known, kept) = (self.plugin_hooks.borrow_mut(), &resolved.spec.settings.plugins);
        known.iter().find(|(selection, _)| selection == kept).map(|it| it.1).unwrap_or_else(|| {
            let has_hooks = !plugins::with_installed_hooks(&resolved.spec, paths).hooks.is_empty();
            known.push((kept.clone(), has_hooks));
            has_hooks
        })
    }
}

impl Scheduler<'_> {
    /// A row for each assignment, in the same order.
    pub async fn run(&self, assignments: &[Assignment]) -> Vec<AssignmentSummary> {
        let slots = Semaphore::new(self.at_once.clamp(1, assignments.len().max(1)));
        let resources = &SharedResources {
            folders: FolderLocks::new(&self.paths.clyde_home),
            slots,
            plugin_hooks: RefCell::default(),
            needs: RefCell::default(),
        };
        let outcomes = &assignments
            .iter()
            .map(|_| SetOnce::new())
            .collect::<Vec<SetOnce<AssignmentOutcome>>>();
        let mut groups = HashMap::<&str, Vec<usize>>::new();
        for (index, Assignment { name, declared_as, item, .. }) in assignments.iter().enumerate() {
            groups.entry(name).or_default().push(index);
            if item.is_some() {
                groups.entry(declared_as).or_default().push(index);
            }
        }
        // However many wait for a family, its sessions are gone through once.
        let first_unfinished = async |members: Vec<usize>| {
            for index in members {
                if !outcomes[index].wait().await.is_success() {
                    return Some(&assignments[index].name);
                }
            }
            None
        };
        let gate = |(name, members)| (name, first_unfinished(members).shared());
        let gates = &groups.into_iter().map(gate).collect::<HashMap<_, _>>();
        let run_one = async |(index, assignment): (usize, &Assignment)| {
            let report = |event: AssignmentEvent<'_>| (self.listener)(index, event);
            let (mut row, mut unfinished) = (assignment.first_row(), None);
            for name in assignment.from.iter().chain(assignment.after.iter()) {
                if assignment.action != AssignmentAction::Skip
                    && unfinished.is_none()
                    && let Some(gate) = gates.get(name.as_str())
                {
                    report(AssignmentEvent::Doing(format!("waiting for {name}")));
                    unfinished = gate.clone().await;
                }
            }
            if let Some(parent) = unfinished {
                row.end(AssignmentOutcome::Blocked, format!("{parent} is not done"));
            } else if assignment.action != AssignmentAction::Skip
                && let Err(error) =
                    Box::pin(self.run_assignment(assignment, resources, &mut row, &report)).await
            {
                row.end(AssignmentOutcome::Failed, format!("{error:#}"));
            }
            let _ = outcomes[index].set(row.outcome);
            report(AssignmentEvent::Ended(&row));
            row
        };
        join_all(assignments.iter().enumerate().map(run_one)).await
    }

    async fn run_assignment(
        &self,
        assignment: &Assignment,
        resources: &SharedResources,
        row: &mut AssignmentSummary,
        report: &dyn Fn(AssignmentEvent<'_>),
    ) -> Result<()> {
        let (project, name) = (&self.paths.project.main, &assignment.name);
        if assignment.is_in_pod
            && let Some(session) = self.store.find(project, name)?
            && (session.running.is_some() || session.pod_hold().is_some())
        {
            session.require_no_pod()?;
        }
        let (folder, mut need) = resources.need_of(self.paths, assignment)?;
        let is_for_pod = self.fleet.takes(assignment);
        need.gets_worktree |= is_for_pod && assignment.folder.is_none();
        let wait = async {
            report(AssignmentEvent::Doing("waiting for its folder".into()));
            let writes = need.at_start() == FolderUse::Writes;
            let folder_guard = resources.folders.enter(&folder, writes).await?;
            report(AssignmentEvent::Doing("waiting for its turn".into()));
            anyhow::Ok((folder_guard, resources.slots.acquire().await?))
        };
        let Some((mut _folder_guard, _slot)) =
            self.stop.run_until_cancelled(wait).await.transpose()?
        else {
            return Ok(());
        };
        // Another `up` may have taken it on while this one waited.
        if assignment.action != AssignmentAction::Restart
            && let Some(session) = self.store.find(project, name)?
            && let Some(record) = AssignmentRecord::of(&session)
        {
            if record.is_done() && !session.is_in_pod() {
                *row = AssignmentSummary { outcome: AssignmentOutcome::Skipped, ..record.last };
                return Ok(());
            }
            ensure!(
                assignment.action != AssignmentAction::Start,
                "another `clyde up` has started it meanwhile. `clyde ps` shows how it stands"
            );
        }
        let mut share = None;
        let obstacle = match is_for_pod {
            true => {
                self.fleet.obstacle(assignment, share.insert(self.fleet.share(assignment).await))
            }
            false => self.budget.iter().any(|it| it.left() == 0.0).then(|| OVER_BUDGET.into()),
        };
        if let Some(why) = obstacle {
            row.end(AssignmentOutcome::Blocked, why);
            return Ok(());
        }
        report(AssignmentEvent::Began);
        if assignment.action == AssignmentAction::Restart {
            report(AssignmentEvent::Notice(set_aside(self.store, project, name).await?));
        }
        if let Some(share) = share {
            let preparing = Box::pin(PodRun::prepare(
                self.paths, self.store, self.fleet, assignment, share, report,
            ));
            let Some(run) = self.stop.run_until_cancelled(preparing).await.transpose()? else {
                return Ok(());
            };
            if need.gets_worktree {
                _folder_guard = resources.folders.enter(run.worktree(), true).await?;
            }
            *row = Box::pin(run.run(&self.stop)).await;
            return Ok(());
        }
        let opening =
            OpenRequest { budget: self.budget.clone(), ..assignment.opening(need.at_work) };
        // The future is boxed, so that those which wait for their turn stay small.
        let opened = Box::pin(resolve(self.paths, opening)?.open_until(self.stop.clone()));
        let client = match opened.await {
            Err(_) if self.stop.is_cancelled() => return Ok(()),
            opened => opened?,
        };
        if need.gets_worktree {
            let own = Paths::find(&client.view.status.cwd)?.project.root;
            _folder_guard =
                resources.folders.enter(&own, need.at_work == FolderUse::Writes).await?;
        }
        let end = follow(client, assignment.first_input(), &self.stop, report).await;
        // One that was closed before its first message has left nothing.
        if let Some(record) =
            self.store.find(project, name)?.as_ref().and_then(AssignmentRecord::of)
        {
            *row = record.last;
        }
        if let Some(problem) = end.problem() {
            row.end(AssignmentOutcome::Failed, problem);
        }
        Ok(())
    }
}

/// Starting over deletes nothing. Returns what to tell the user.
pub async fn set_aside(store: &Store, project: &Path, name: &str) -> Result<String> {
    let (store, project, name) = (store.clone(), project.to_owned(), name.to_owned());
    // The store may keep this waiting, and signals must be handled meanwhile.
    let rename = move || {
        let aside = store.free_name(&project, &format!("{name}-old"))?;
        store.rename(&store.require(&project, &name)?, &aside)
    };
    Ok(format!("the earlier session is now named {}", spawn_blocking(rename).await??))
}
