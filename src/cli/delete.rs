//! `clyde delete`

use anyhow::{Result, bail};

use super::complete;
use crate::config::Paths;
use crate::control::connection::once_parked;
use crate::error::Exit;
use crate::frontend::output;
use crate::sessions::archive::{self, deletion};
use crate::sessions::status;

#[derive(clap::Args)]
#[command(visible_alias = "rm")]
pub struct DeleteArgs {
    /// The sessions
    #[arg(required = true, value_name = "NAME", add = complete::sessions())]
    names: Vec<String>,
    /// Do not ask, and discard unmerged work in a session's worktree
    #[arg(short, long)]
    force: bool,
    /// Do not ask, but keep a session whose worktree holds unmerged work
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: DeleteArgs, paths: Paths) -> Result<()> {
    let store = archive::open(&paths)?;
    let mut sessions = Vec::new();
    for name in &args.names {
        let session = store.require(&paths.project.main, name)?;
        // The name may have been meant for this project.
        if session.project != paths.project.main && *name != session.uuid {
            let (folder, id) = (session.project.display(), &session.uuid);
            bail!("{name} is a session of {folder}, which is gone. `clyde delete {id}` deletes it");
        }
        let session = once_parked(&paths, &store, session).await?;
        // With one session and no question, the delete itself finds what is in the way.
        if !(args.yes && args.names.len() == 1)
            && let Some(obstacle) = deletion::obstacle(&paths, &store, &session, args.force)?
        {
            let rest = if args.names.len() > 1 { "\nNothing was deleted." } else { "" };
            bail!("{obstacle}{rest}");
        }
        sessions.push(session);
    }
    sessions.sort_by(|a, b| a.name.cmp(&b.name));
    sessions.dedup_by(|a, b| a.name == b.name);
    let question = format!("Delete {} for good?", args.names.join(", "));
    if !args.force && !args.yes && !output::confirm(&question, "--yes or --force")? {
        output::say("Nothing was deleted.");
        return Err(Exit::FAILED.into());
    }
    let show: deletion::ShowDiscarded = &|session, losses| {
        output::say(format_args!("Gone for good with {}:{losses}", session.name));
    };
    let outcome = deletion::delete(&paths, &store, &sessions, args.force.then_some(show))?;
    outcome
        .deleted
        .iter()
        .for_each(|session| output::say(format_args!("Deleted {}.", session.name)));
    status::announce_change(&paths);
    let remarks = outcome.kept.iter().map(|(_, why)| why).chain(&outcome.notices);
    remarks.for_each(|remark| output::say(format_args!("clyde: {remark}")));
    if outcome.kept.is_empty() { Ok(()) } else { Err(Exit::FAILED.into()) }
}
