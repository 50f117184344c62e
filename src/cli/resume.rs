//! `clyde resume`

use anyhow::Result;

use super::complete;
use super::run_args::RunArgs;
use crate::config::{Config, Paths};
use crate::error::{Exit, usage};
use crate::frontend::{output, terminal};
use crate::sessions::OpenTarget;
use crate::store::Store;

#[derive(clap::Args)]
pub struct ResumeArgs {
    /// The session; a picker opens if it is left out
    #[arg(add = complete::sessions())]
    pub name: Option<String>,

    /// Keep these flags with the session, instead of using them for this run only
    #[arg(long)]
    pub save: bool,

    #[command(flatten)]
    pub run: RunArgs,
}

pub async fn run(args: ResumeArgs, paths: Paths) -> Result<()> {
    let name = args.name.map_or_else(|| pick(&paths), Ok)?;
    let mut invocation = args.run.read(OpenTarget::Resume { name }, &paths)?;
    invocation.opening.save_on_resume = args.save;
    invocation.run(&paths).await
}

pub fn pick(paths: &Paths) -> Result<String> {
    let config = Config::load(paths, false)?;
    let store = Store::open_existing(&config.store_dir())?;
    let mut sessions = store.list(Some(&paths.project.main))?;
    sessions.retain(|session| !session.is_unnamed_run());
    if sessions.is_empty() {
        return Err(usage("this project has no sessions; `clyde start NAME` starts one"));
    }
    if !output::can_ask() {
        return Err(usage("there is no terminal to pick on; name a session from `clyde list`"));
    }
    let plain = config.base().is_ok_and(|base| base.settings.terminal.plain);
    let picked = terminal::pick_session(&sessions, paths, plain)?.ok_or(Exit::INTERRUPTED)?;
    Ok(sessions.swap_remove(picked).name)
}
