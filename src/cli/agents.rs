//! `clyde agents`

use anyhow::Result;

use super::skills::SkillsListFlags;
use crate::config::Paths;

#[derive(clap::Args)]
pub struct AgentsArgs {
    #[command(flatten)]
    view: SkillsListFlags,
}

pub async fn run(AgentsArgs { view }: AgentsArgs, paths: Paths) -> Result<()> {
    let installed = view.installed(&paths)?;
    view.show(installed.agents.iter().map(|(listing, _)| listing).collect(), "No agent types.")
}
