//! `clyde ps`

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::interrupt::until_interrupted;
use crate::config::Paths;
use crate::frontend::{output, session_rows};
use crate::host::ActivityWatch;
use crate::sessions::{archive, status};
use crate::store::ActiveSession;
use crate::text::printable;

#[derive(clap::Args)]
pub struct PsArgs {
    /// Cover every project
    #[arg(short, long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print it again after each change. JSON then takes one line each time
    #[arg(short, long)]
    watch: bool,
}

pub async fn run(args: PsArgs, paths: Paths) -> Result<()> {
    if args.watch {
        return until_interrupted(watch(&args, &paths)).await;
    }
    let active = args.read(&paths)?;
    crate::host::remove_dead_sockets(&paths, &active).await;
    match (args.json, active.is_empty()) {
        (true, _) => output::json(&json(&active)),
        (false, false) => output::report(args.table(&active, &paths)),
        (false, true) => {
            output::say(session_rows::NOTHING_ACTIVE);
            Ok(())
        }
    }
}

impl PsArgs {
    fn read(&self, paths: &Paths) -> Result<Vec<ActiveSession>> {
        status::active(paths, &archive::open_despite_settings(paths, output::say)?, self.all)
    }

    fn table(&self, active: &[ActiveSession], paths: &Paths) -> String {
        let size = crossterm::terminal::size().ok().filter(|_| std::io::stdout().is_terminal());
        let width = size.map(|(columns, _)| columns.into()).filter(|width| *width > 0);
        session_rows::table(active, self.all.then_some(paths), width)
    }
}

fn json(active: &[ActiveSession]) -> Value {
    active.iter().map(session_rows::to_json).collect()
}

async fn watch(args: &PsArgs, paths: &Paths) -> Result<()> {
    let (watch, mut shown) = (ActivityWatch::new(paths)?, String::new());
    let redraws = !args.json && std::io::stdout().is_terminal();
    loop {
        let active = args.read(paths)?;
        let now = match (args.json, active.is_empty()) {
            (true, _) => json(&active).to_string(),
            (false, true) => session_rows::NOTHING_ACTIVE.into(),
            (false, false) => args.table(&active, paths),
        };
        if now != shown {
            let clear = if redraws { "\x1b[H\x1b[J" } else { "" };
            output::write(format!("{clear}{}\n", printable(now.trim_end())).as_bytes())?;
            shown = now;
        }
        let next = session_rows::next_tick(&active).filter(|_| redraws).unwrap_or(Duration::MAX);
        let _ = tokio::time::timeout(next, watch.changed()).await;
    }
}
