//! `clyde prune`

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;

use crate::config::{Config, Paths};
use crate::control::connection::once_parked;
use crate::error::Exit;
use crate::frontend::output;
use crate::sessions::archive::work_status::{WorkOutcome, WorkStatuses};
use crate::sessions::archive::{self, deletion, listing};
use crate::spec::family;
use crate::store::Session;
use crate::text;

#[derive(clap::Args)]
pub struct PruneArgs {
    /// How long unused, such as 12h, 90d, 6mo or 1y
    #[arg(long, value_name = "AGE", value_parser = archive::moment_before)]
    #[arg(required_unless_present = "landed")]
    older_than: Option<Timestamp>,
    /// Only those whose work has landed
    #[arg(long)]
    landed: bool,
    /// List what would be deleted, and delete nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Cover every project
    #[arg(short, long)]
    all: bool,
    /// Do not ask
    #[arg(short, long, alias = "force", short_alias = 'f')]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: PruneArgs, paths: Paths) -> Result<()> {
    let store = archive::open(&paths)?;
    let project = (!args.all).then_some(paths.project.main.as_path());
    let mut sessions = Vec::new();
    let mut chosen =
        deletion::unused_since(&store, project, args.older_than.unwrap_or(Timestamp::MAX))?;
    let work = WorkStatuses::of(&paths, &chosen);
    chosen.retain(|it| !args.landed || work.get(it).work == Some(WorkOutcome::Landed));
    if args.landed {
        keep_declared_families(&mut chosen);
    }
    for session in chosen {
        let session = once_parked(&paths, &store, session).await?;
        match deletion::obstacle(&paths, &store, &session, false)? {
            Some(obstacle) => output::say(obstacle),
            None => sessions.push(session),
        }
    }
    let table = |sessions: &[_]| listing::table(sessions, &work, args.all.then_some(&paths));
    let mut failed = false;
    if !args.dry_run && !sessions.is_empty() {
        if !args.yes && output::can_ask() {
            output::say(table(&sessions));
            let question = format!("Delete {} for good?", text::count(sessions.len(), "session"));
            if !output::confirm(&question, "--yes")? {
                output::say("Nothing was deleted.");
                return Err(Exit::FAILED.into());
            }
        }
        let outcome = deletion::delete(&paths, &store, &sessions, None)?;
        outcome.kept.iter().map(|(_, why)| why).chain(&outcome.notices).for_each(output::say);
        (sessions, failed) = (outcome.deleted, !outcome.kept.is_empty());
    }
    if args.json {
        output::json(&sessions.iter().map(listing::SessionSummary::from).collect::<Vec<_>>())?;
    } else {
        output::report(table(&sessions))?;
    }
    let done = if args.dry_run { "Would delete" } else { "Deleted" };
    output::say(format_args!("{done} {}.", text::count(sessions.len(), "session")));
    if failed { Err(Exit::FAILED.into()) } else { Ok(()) }
}

/// Its session is the only record that an item is done, so `up` would do a pruned one again.
fn keep_declared_families(chosen: &mut Vec<Session>) {
    let family_of = |session: &Session| {
        let name = family::family_of(&session.name, &session.setup.layer)?;
        Some((session.project.clone(), name.to_owned()))
    };
    for key @ (project, name) in &BTreeSet::from_iter(chosen.iter().filter_map(family_of)) {
        let config = Paths::find(project).and_then(|paths| Config::load(&paths, false));
        // Settings that cannot be read may well declare it.
        if config.is_ok_and(|config| config.declaration(name).is_none()) {
            continue;
        }
        let before = chosen.len();
        chosen.retain(|session| family_of(session).as_ref() != Some(key));
        output::say(format_args!(
            "Keeping {} of {name}, which `clyde up` would run again. Remove the declaration first.",
            text::count(before - chosen.len(), "session")
        ));
    }
}
