//! `clyde import`

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::config::{Config, Paths};
use crate::frontend::output;
use crate::sessions::archive::bundle::SessionExport;
use crate::sessions::archive::import::Importer;
use crate::sessions::archive::listing;
use crate::sessions::archive::other_agents::ImportSource;
use crate::store::Store;
use crate::text;

#[derive(clap::Args)]
pub struct ImportArgs {
    /// What `clyde export` wrote as JSON, or - for standard input
    #[arg(required_unless_present = "from")]
    file: Option<PathBuf>,
    /// Give the session this name
    #[arg(long)]
    name: Option<String>,
    /// Import from another agent
    #[arg(long, value_name = "AGENT", ignore_case = true, conflicts_with_all = ["file", "name"])]
    from: Option<ImportSource>,
    /// Keep the sessions on the agent that they come from
    #[arg(long, requires = "from")]
    keep_engine: bool,
    /// Say yes to all that the settings ask for
    #[arg(long, alias = "yes")]
    trust: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: ImportArgs, paths: Paths) -> Result<()> {
    let bundle = args.file.map(|file| {
        let path =
            if file.as_os_str() == "-" { file.clone() } else { paths.absolute(&file, &paths.cwd) };
        SessionExport::read(&path).with_context(|| format!("cannot import {}", file.display()))
    });
    let bundle = bundle.transpose()?;
    let store = Store::open(&Config::load(&paths, false)?.store_dir())?;
    let consent = &mut |who: &str, powers: &[String]| consent(who, powers, args.trust);
    let mut importer =
        Importer { paths: &paths, store: &store, consent, engine: None, notes: Vec::new() };
    let mut sessions = args
        .from
        .map(|agent| importer.agent(agent, args.keep_engine))
        .transpose()?
        .unwrap_or_default();
    if let Some(mut bundle) = bundle {
        bundle.name = args.name.unwrap_or(bundle.name);
        sessions.push(importer.bundle(bundle)?);
    }
    importer.notes.iter().for_each(output::say);
    if args.json {
        output::json(&sessions.iter().map(listing::SessionSummary::from).collect::<Vec<_>>())?;
    } else {
        output::report(listing::table(&sessions, &<_>::default(), None))?;
    }
    output::say(format_args!("Imported {}.", text::count(sessions.len(), "session")));
    store.index()
}

fn consent(who: &str, powers: &[String], trust: bool) -> Result<bool> {
    output::say(format_args!("These settings of {who} need a yes:\n  {}", powers.join("\n  ")));
    let granted = trust || (output::can_ask() && output::confirm("Allow them?", "--trust")?);
    output::say(if granted {
        "They are allowed."
    } else {
        "They are left out. --trust allows them at import."
    });
    Ok(granted)
}
