//! `clyde attach`

use anyhow::Result;

use super::complete;
use super::run::converse;
use crate::config::Paths;
use crate::error::usage;
use crate::frontend::output;
use crate::sessions::{OpenRequest, OpenTarget};

#[derive(clap::Args)]
pub struct AttachArgs {
    /// The session
    #[arg(add = complete::sessions())]
    name: String,
}

pub async fn run(AttachArgs { name }: AttachArgs, paths: Paths) -> Result<()> {
    if !output::can_ask() {
        return Err(usage("there is no terminal to attach; see `clyde log -f` and `clyde send`"));
    }
    let opening = OpenRequest::of(OpenTarget::Resume { name });
    converse(&paths, OpenRequest { attended: true, background: true, ..opening }, None).await
}
