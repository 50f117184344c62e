//! Stopping a session's pod, taking in what it has done, and removing its Job.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::fleet::Fleet;
use super::lease::PodLease;
use super::lent::{LentSession, NotStored};
use crate::config::Paths;
use crate::sessions::branches::reopen;
use crate::sessions::declared::assignment::{AssignmentEvent, AssignmentSummary};
use crate::spec::SessionSpec;
use crate::store::{Session, Store};

/// What becomes of a session that is held for a lost pod.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HeldSessions {
    Keep,
    Unhold,
}

pub async fn cancel(
    paths: &Paths,
    store: &Store,
    fleet: &Fleet,
    session: &Session,
    spec: Arc<SessionSpec>,
    held: HeldSessions,
    report: &dyn Fn(AssignmentEvent<'_>),
) -> Result<AssignmentSummary> {
    let mut session = session.clone();
    if let Some((_, notice)) = reopen(paths, store, &mut session)? {
        report(AssignmentEvent::Notice(notice));
    }
    let journal = store.resume_lent(&session)?;
    let lease = PodLease::of(journal.session()).context("it has no pod")?;
    let api = fleet.api(paths, &lease.place).await?;
    let mut session = LentSession::new(paths, api, journal, lease, spec, report);
    match session.remove_job().await {
        Err(error) if error.is::<NotStored>() => bail!(
            "{error:#}. Its pod has stopped and keeps the work. Mend that and cancel it again, or \
             give up the work with `{}`",
            session.lease.removal_command()
        ),
        removed => removed?,
    }
    if held == HeldSessions::Keep {
        session.journal.session().require_no_hold()?;
    }
    session.take_back(None).await
}
