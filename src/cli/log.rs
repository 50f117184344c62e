//! `clyde log`

use anyhow::Result;

use super::complete;
use crate::config::Paths;
use crate::frontend::output;
use crate::sessions::archive::{self, transcript};

#[derive(clap::Args)]
pub struct LogArgs {
    /// The session
    #[arg(add = complete::sessions())]
    name: String,
    /// Show tool input and output whole, and context and reasoning
    #[arg(long)]
    full: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: LogArgs, paths: Paths) -> Result<()> {
    let store = archive::open(&paths)?;
    let items = transcript::read(&store, &store.require(&paths.project.main, &args.name)?)?;
    if args.json {
        output::json(&items)
    } else {
        output::show(transcript::plain(&items, args.full))
    }
}
