//! `clyde start`

use anyhow::Result;

use super::complete;
use super::run_args::RunArgs;
use super::worktree::WorktreeFlags;
use crate::config::Paths;
use crate::sessions::OpenTarget;

#[derive(clap::Args)]
pub struct StartArgs {
    /// Any name that this project does not have yet; one is generated if it is left out
    #[arg(add = complete::startable())]
    name: Option<String>,

    /// Resume the session if the name is taken
    #[arg(long, requires = "name", conflicts_with = "incognito")]
    or_resume: bool,

    /// Keep nothing of the session on disk
    #[arg(long)]
    incognito: bool,

    #[command(flatten)]
    worktree: WorktreeFlags,

    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(args: StartArgs, paths: Paths) -> Result<()> {
    let is_unnamed = args.name.is_none();
    let target = match args.name {
        Some(name) if args.or_resume => OpenTarget::NewOrResume { name },
        name => OpenTarget::New { name },
    };
    let mut invocation = args.run.read(target, &paths)?;
    if is_unnamed {
        invocation.keep_flags_to_this_run();
    }
    invocation.opening.incognito |= args.incognito;
    args.worktree.apply_to(&mut invocation.opening);
    invocation.run(&paths).await
}
