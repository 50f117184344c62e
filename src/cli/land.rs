//! `clyde land`

use anyhow::{Result, ensure};

use super::complete;
use super::flags::Flags;
use super::landing::LandingQueue;
use crate::config::Paths;
use crate::error::{Exit, usage};
use crate::frontend::output;
use crate::sessions::archive;
use crate::sessions::landing::{LandOptions, LandingUndo, summary};

#[derive(clap::Args)]
pub struct LandArgs {
    /// The sessions or families, in the order in which they land
    #[arg(required_unless_present = "undo", value_name = "NAME", add = complete::sessions())]
    names: Vec<String>,
    #[command(flatten)]
    options: LandOptions,
    /// Take back the last landing, while nothing lies on top of it
    #[arg(long, conflicts_with_all = ["verify", "attempts", "squash", "pr", "with_inherited"])]
    undo: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    session: Flags,
}

pub async fn run(args: LandArgs, paths: Paths) -> Result<()> {
    if args.undo {
        return undo(&args, &paths);
    }
    let LandArgs { names, options, json, session, .. } = args;
    LandingQueue { paths: &paths, options, flags: &session, json }.run(&names).await
}

fn undo(LandArgs { names, options, json, .. }: &LandArgs, paths: &Paths) -> Result<()> {
    ensure!(names.len() < 2, usage("--undo takes back one landing; repeat it to go further"));
    let store = archive::open(paths)?;
    // The session may have been deleted, and then only the log has its name.
    let found = names.first().and_then(|name| store.require(&paths.project.main, name).ok());
    let session = found.as_ref().map(|it| &it.uuid).or(names.first()).map(String::as_str);
    let mut undo = LandingUndo::plan(paths, session, options.into.as_deref())?;
    if options.dry_run {
        return if *json { output::json(&[undo.record]) } else { output::report(undo) };
    }
    if !options.yes {
        output::say(&undo);
        ensure!(output::confirm("Take it back?", "--yes")?, Exit::FAILED);
    }
    if let Some(branch) = undo.carry_out(paths, &store)? {
        output::say(format_args!("No other branch had those commits, so {branch} keeps them."));
    }
    if *json { output::json(&[undo.record]) } else { output::report(summary(&undo.record)) }
}
