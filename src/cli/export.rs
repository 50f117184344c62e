//! `clyde export`

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::complete;
use crate::config::Paths;
use crate::files::{self, Readers};
use crate::frontend::output;
use crate::sessions::archive;
use crate::sessions::archive::bundle::{self, ExportFormat};

#[derive(clap::Args)]
pub struct ExportArgs {
    /// The session
    #[arg(add = complete::sessions())]
    name: String,
    /// The default is what the file's extension says, else json
    #[arg(long, ignore_case = true)]
    format: Option<ExportFormat>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn run(args: ExportArgs, paths: Paths) -> Result<()> {
    let store = archive::open(&paths)?;
    let session = store.require(&paths.project.main, &args.name)?;
    let file = args
        .output
        .filter(|file| file.as_os_str() != "-")
        .map(|file| paths.absolute(&file, &paths.cwd));
    let implied = || ExportFormat::from_str(file.as_ref()?.extension()?.to_str()?, true).ok();
    let text = bundle::export(&store, &session, args.format.or_else(implied).unwrap_or_default())?;
    let Some(file) = file else { return output::show(text) };
    if file.exists() && !file.is_file() {
        // A pipe or a device is written to, not replaced.
        std::fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
    } else {
        files::replace(&file, text.as_bytes(), Readers::OwnerOnly)?;
    }
    output::say(format_args!("Exported {} to {}.", session.name, paths.shown(&file)));
    Ok(())
}
