//! `clyde check`

use anyhow::Result;

use super::interrupt::until_interrupted;
use crate::config::{Config, Paths};
use crate::error::Exit;
use crate::extensions::checks::Checks;
use crate::frontend::output;
use crate::launch;
use crate::policy::Policy;

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Trust this checkout's settings and checkers for this run
    #[arg(long)]
    trust_project: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: CheckArgs, paths: Paths) -> Result<()> {
    let spec = Config::load(&paths, args.trust_project)?.base()?;
    let policy = Policy::new(&spec, &paths)?;
    let context = launch::bare_context(&paths, &spec);
    let checks = Checks::new(args.trust_project);
    let starting = |name: &str| output::say(format_args!("Running {name}…"));
    let report =
        until_interrupted(async { Ok(checks.whole_project(&context, &policy, &starting).await) })
            .await?;
    if args.json {
        output::json(&report)?
    } else {
        output::show(&report)?
    }
    if report.passed() { Ok(()) } else { Err(Exit::FAILED.into()) }
}
