//! `clyde review`

use anyhow::Result;

use super::flags::Flags;
use crate::config::Paths;
use crate::frontend::print::{self, OutputFormat};
use crate::sessions::{self, OpenRequest, OpenTarget};

#[derive(clap::Args)]
pub struct ReviewArgs {
    /// `commit SHA` or `base BRANCH`; without it, the uncommitted changes
    #[arg(num_args = 2, value_names = ["KIND", "NAME"])]
    what: Vec<String>,

    /// Print the result as `-p --output-format json` does
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: Flags,
}

pub async fn run(args: ReviewArgs, paths: Paths) -> Result<()> {
    let format = if args.json { OutputFormat::Json } else { OutputFormat::Text };
    let opening = OpenRequest {
        saved: args.flags.patch(&paths)?,
        trust_project: args.flags.trust_project,
        ..OpenRequest::of(OpenTarget::New { name: None })
    };
    let launch = async { sessions::resolve(&paths, opening)?.open().await };
    let client = launch.await.inspect_err(|error| print::failed_launch(error, format))?;
    let options = print::PrintOptions { format, ..print::PrintOptions::default() };
    print::run(client, format!("/review {}", args.what.join(" ")).into(), options).await
}
