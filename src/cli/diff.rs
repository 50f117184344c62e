//! `clyde diff`

use std::io::{self, IsTerminal};

use anyhow::Result;
use crossterm::style::Stylize;

use super::complete;
use crate::config::Paths;
use crate::frontend::output;
use crate::sessions::archive;
use crate::sessions::branches::diff::{FilePatch, SessionDiff};
use crate::sessions::branches::listing;
use crate::text;

#[derive(clap::Args)]
pub struct DiffArgs {
    /// The session
    #[arg(add = complete::sessions())]
    name: String,
    /// The session to compare it with
    #[arg(add = complete::sessions())]
    other: Option<String>,
    /// Show one line for each file
    #[arg(long)]
    stat: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "stat")]
    json: bool,
}

pub async fn run(args: DiffArgs, paths: Paths) -> Result<()> {
    let (config, store, session) = archive::find(&paths, &args.name)?;
    let other = args.other.map(|name| store.require(&paths.project.main, &name)).transpose()?;
    let spec = config.base()?;
    let diff = match other {
        Some(other) => SessionDiff::between(&paths, &spec, &store, [&session, &other])?,
        None => SessionDiff::of(&paths, &spec, &store, &session)?,
    };
    let mut ignored = String::new();
    listing::lines(
        &mut ignored,
        diff.ignored_patches().map(|it| format!("{} {}", it.action, it.path)),
    )?;
    if !ignored.is_empty() {
        output::say(format_args!("Git ignores these files, so the diff leaves them out:{ignored}"));
    }
    if args.json {
        return output::json(&diff.patches().collect::<Vec<_>>());
    }
    if diff.changes.is_empty() && ignored.is_empty() {
        output::say("No file differs.");
    }
    if args.stat {
        let row = |FilePatch { path, action, added, removed, .. }| {
            vec![action.into(), path, format!("+{added}"), format!("-{removed}")]
        };
        return output::report(text::table(&[], diff.patches().map(row)));
    }
    diff.patches().try_for_each(|file| match file.raw {
        Some(raw) if io::stdout().is_terminal() => show(&String::from_utf8_lossy(&raw)),
        Some(raw) => output::write(&raw),
        None => show(&file.patch),
    })
}

fn show(patch: &str) -> Result<()> {
    if !output::has_colour() {
        return output::show(patch);
    }
    let coloured = |line: &str| {
        let styled = match line.chars().next() {
            Some('+') => line.green(),
            Some('-') => line.red(),
            Some('@') => line.cyan(),
            Some(' ' | '\\') => line.stylize(),
            _ => line.bold(),
        };
        format!("{styled}\n")
    };
    output::write(text::printable(patch).lines().map(coloured).collect::<String>().as_bytes())
}
