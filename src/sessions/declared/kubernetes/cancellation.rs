//! Stopping a session's pod, taking in what it has done, and removing its Job.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::fleet::Fleet;
use super::frames::ToPod;
use super::job_state::{JobState, observe};
use super::lease::PodLease;
use super::lent::{LentSession, NotStored};
use crate::config::Paths;
use crate::sessions::branches::reopen;
use crate::sessions::declared::assignment::{AssignmentEvent, AssignmentSummary};
use crate::spec::SessionSpec;
use crate::store::{Session, Store};

pub async fn cancel(
    paths: &Paths,
    store: &Store,
    fleet: &Fleet,
    session: &Session,
    spec: Arc<SessionSpec>,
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
    match observe(&session.api, &session.lease.job).await?.0 {
        _ if session.lease.has_ended => {}
        JobState::Running(pod) => match fetch(&mut session, &pod).await {
            Ok(()) => {}
            Err(error) if error.is::<NotStored>() => bail!(
                "{error:#}. Its pod has stopped and keeps the work. Mend that and cancel it \
                 again, or give up the work with `{}`",
                session.lease.removal_command()
            ),
            Err(error) => {
                session.notice(format!("the last of its work has not come back: {error:#}"));
            }
        },
        _ => _ = session.tell_of_unseen_work(),
    }
    session.remove_job().await?;
    session.take_back(None).await
}

async fn fetch(session: &mut LentSession<'_>, pod: &str) -> Result<()> {
    if let (mut link, true) = session.greet(pod).await? {
        link.send(&ToPod::Stop).await?;
        session.follow(&mut link, None).await?;
    }
    Ok(())
}
