//! `clyde rename`

use anyhow::Result;

use super::complete;
use crate::config::Paths;
use crate::frontend::output;
use crate::host;
use crate::sessions::{archive, status};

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
    let _borrowed = host::borrow(&paths, &store, &session).await?;
    let name = store.rename(&session, &args.new_name)?;
    status::announce_change(&paths);
    output::say(format_args!("Renamed {} to {name}.", session.name));
    Ok(())
}
