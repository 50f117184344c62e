//! `clyde bonnie`

use anyhow::Result;

use crate::config::Paths;
use crate::frontend::web;

#[derive(clap::Args)]
pub struct BonnieArgs {
    /// The port to listen on; without it, a free one
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Print the link without opening a browser
    #[arg(long)]
    no_open: bool,
}

pub async fn run(args: BonnieArgs, paths: Paths) -> Result<()> {
    web::serve(paths, args.port.unwrap_or(0), !args.no_open).await
}
