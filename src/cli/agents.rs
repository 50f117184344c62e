//! `clyde agents`

use anyhow::Result;

use super::skills::ListFlags;
use crate::config::Paths;

#[derive(clap::Args)]
pub struct AgentsArgs {
    #[command(flatten)]
    flags: ListFlags,
}

pub async fn run(AgentsArgs { flags }: AgentsArgs, paths: Paths) -> Result<()> {
    let installed = flags.installed(&paths)?;
    flags.show(installed.agents.iter().map(|(info, _)| info).collect(), "No agent types.")
}
