//! `clyde merge`

use anyhow::{Result, bail};

use super::complete;
use crate::config::Paths;
use crate::error::Exit;
use crate::frontend::output;
use crate::sessions::archive;
use crate::sessions::branches::merge::{MergePlan, merge};

#[derive(clap::Args)]
pub struct MergeArgs {
    /// The fork
    #[arg(add = complete::sessions())]
    name: String,
    /// On a conflict, merge the rest and leave conflict markers
    #[arg(long)]
    markers: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: MergeArgs, paths: Paths) -> Result<()> {
    let (config, store, fork) = archive::find(&paths, &args.name)?;
    let merged = merge(&paths, &config.base()?, &store, &fork, args.markers)?;
    let MergePlan { fork, receiver, applied, conflicts, .. } = &merged;
    if args.json {
        output::json(&merged.to_json())?;
    } else if *applied {
        output::show(&merged)?;
    }
    if *applied {
        let receiver = shlex::try_quote(receiver)?;
        output::say(format_args!("`clyde rewind {receiver} --undo` takes this back."));
    } else if conflicts.is_empty() {
        output::say(format_args!("{fork} has nothing new to merge."));
    } else {
        let next =
            if args.markers { "" } else { "\n--markers merges the rest and marks the lines." };
        bail!(
            "nothing was changed, because these files conflict:{}{next}",
            merged.conflict_lines()
        );
    }
    if conflicts.is_empty() { Ok(()) } else { Err(Exit::FAILED.into()) }
}
