//! `clyde scan`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::config::Paths;
use crate::error::{Exit, usage};
use crate::extensions::scanner::{ScanVerdict, ScannedFiles};
use crate::files;
use crate::frontend::output;

#[derive(clap::Args)]
pub struct ScanArgs {
    /// A file or folder
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: ScanArgs, paths: Paths) -> Result<()> {
    let path = files::resolve(&paths.absolute(&args.path, &paths.cwd));
    if !path.is_file() && !path.is_dir() {
        return Err(usage(format!("cannot scan {}: no such file or folder", args.path.display())));
    }
    let mut scan = ScannedFiles::at(&path).scan();
    for finding in &mut scan.findings {
        let file = if path.is_dir() { path.join(&finding.file) } else { path.clone() };
        finding.file = paths.shown(&file);
    }
    let verdict = scan.verdict();
    if args.json {
        output::json(&json!({"verdict": verdict, "findings": scan.findings}))?;
    } else {
        scan.findings.iter().try_for_each(output::show)?;
        output::show(format!("{}: {}", paths.shown(&path), verdict.name()))?;
    }
    if verdict == ScanVerdict::Held { Err(Exit::FAILED.into()) } else { Ok(()) }
}
