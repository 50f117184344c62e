//! `clyde board`

use anyhow::Result;

use crate::config::Paths;
use crate::frontend::terminal;

#[derive(clap::Args)]
pub struct BoardArgs {
    /// Cover every project
    #[arg(short, long)]
    all: bool,
}

pub async fn run(args: BoardArgs, paths: Paths) -> Result<()> {
    terminal::show_board(&paths, args.all).await
}
