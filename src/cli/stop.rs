//! `clyde stop`

use std::collections::BTreeSet;

use anyhow::Result;

use super::complete;
use crate::config::Paths;
use crate::error::Exit;
use crate::frontend::output;
use crate::host;
use crate::sessions::archive;
use crate::sessions::declared::{self, LockedQueue};
use crate::store::SessionState;

#[derive(clap::Args)]
pub struct StopArgs {
    /// The sessions
    #[arg(required_unless_present = "all", value_name = "NAME", add = complete::sessions())]
    names: Vec<String>,
    /// Stop every session of this project that is live, asking or queued
    #[arg(short, long, conflicts_with = "names")]
    all: bool,
}

pub async fn run(StopArgs { names: given, all }: StopArgs, paths: Paths) -> Result<()> {
    let (store, project) =
        (archive::open_despite_settings(&paths, output::say)?, &paths.project.main);
    let (mut sessions, mut names, mut members) = (Vec::new(), Vec::new(), BTreeSet::new());
    for name in given {
        let family = declared::member_names(&paths, &store, &name)?;
        names.extend(family.is_empty().then_some(name));
        members.extend(family);
    }
    let is_covered = |name: &str| all || members.contains(name);
    // The queue is emptied first, or the end of one session would start the next.
    let mut withdrawn = Vec::new();
    if let Some(mut queue) = LockedQueue::take_existing(&paths, &store).await? {
        withdrawn = queue
            .withdraw(|queued| is_covered(queued) || names.iter().any(|name| name == queued))?;
        withdrawn.iter().for_each(|name| output::say(format_args!("{name} is no longer queued.")));
    }
    for name in names.iter().filter(|name| !withdrawn.contains(name) && !is_covered(name)) {
        sessions.push(store.require(project, name)?);
    }
    let active = store.active(Some(project))?.into_iter().map(|active| active.session);
    let live = active.filter(|it| it.running.is_some() || it.state == SessionState::Asking);
    sessions.extend(live.filter(|it| is_covered(&it.name)));
    let stops = sessions.iter().map(|session| host::stop(&paths, &store, session));
    let stopped = futures::future::join_all(stops).await;
    for stopped in &stopped {
        output::say(match stopped {
            Ok(told) => told.clone(),
            Err(error) => format!("clyde: {error:#}"),
        });
    }
    if stopped.iter().all(Result::is_ok) { Ok(()) } else { Err(Exit::FAILED.into()) }
}
