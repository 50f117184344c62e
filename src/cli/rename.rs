//! `clyde rename`

use anyhow::Result;

use super::complete;
use crate::config::Paths;
use crate::frontend::output;
use crate::sessions::archive;

#[derive(clap::Args)]
pub struct RenameArgs {
    /// The session
    #[arg(add = complete::sessions())]
    name: String,
    /// Its new name
    new_name: String,
}

pub async fn run(args: RenameArgs, paths: Paths) -> Result<()> {
    let store = archive::open(&paths)?;
    let session = store.require(&paths.project.main, &args.name)?;
    let name = store.rename(&session, &args.new_name)?;
    output::say(format_args!("Renamed {} to {name}.", session.name));
    Ok(())
}
