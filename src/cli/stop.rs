//! `clyde stop`

use anyhow::Result;

use super::complete;
use crate::config::Paths;
use crate::error::Exit;
use crate::frontend::output;
use crate::host;
use crate::sessions::archive;
use crate::sessions::declared::LockedQueue;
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

pub async fn run(StopArgs { names, all }: StopArgs, paths: Paths) -> Result<()> {
    let (store, project) =
        (archive::open_despite_settings(&paths, output::say)?, &paths.project.main);
    let mut sessions = Vec::new();
    // The queue is emptied first, or the end of one session would start the next.
    let mut withdrawn = Vec::new();
    if let Some(mut queue) = LockedQueue::take_existing(&paths, &store).await? {
        withdrawn = queue.withdraw(|queued| all || names.iter().any(|name| name == queued))?;
        withdrawn.iter().for_each(|name| output::say(format_args!("{name} is no longer queued.")));
    }
    for name in names.iter().filter(|name| !withdrawn.contains(name)) {
        sessions.push(store.require(project, name)?);
    }
    if all {
        sessions = store.active(Some(project))?.into_iter().map(|active| active.session).collect();
        sessions
            .retain(|session| session.running.is_some() || session.state == SessionState::Asking);
    }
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
