//! `clyde incognito`

use anyhow::Result;

use super::run_args::RunArgs;
use crate::config::Paths;
use crate::sessions::OpenTarget;

#[derive(clap::Args)]
pub struct IncognitoArgs {
    /// A name to show; one is generated if it is left out
    name: Option<String>,

    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(args: IncognitoArgs, paths: Paths) -> Result<()> {
    let mut invocation = args.run.read(OpenTarget::New { name: args.name }, &paths)?;
    invocation.opening.incognito = true;
    invocation.run(&paths).await
}
