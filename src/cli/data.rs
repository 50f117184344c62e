//! `clyde data`

use std::path::Path;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::interrupt::until_interrupted;
use crate::config::{Config, Paths};
use crate::data::{self, FileGuard};
use crate::frontend::output;
use crate::policy::{Action, Policy, Touch, Verdict};
use crate::spec::Mode;
use crate::tools::{self, RealFilesystem};

#[derive(clap::Args)]
pub struct DataArgs {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,

    #[command(subcommand)]
    command: DataCommand,
}

#[derive(clap::Subcommand)]
enum DataCommand {
    /// Show the rows, columns, types, ranges and a sample of a file
    Profile {
        /// CSV, TSV, Parquet, JSON, JSONL or SQLite; a quoted glob takes several as one
        #[arg(value_hint = clap::ValueHint::FilePath)]
        file: String,
    },
    /// Run one SELECT that names files by path: FROM 'sales/*.csv'
    Query {
        #[arg(allow_hyphen_values = true)]
        sql: String,

        /// Query this SQLite database instead
        #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
        database: Option<String>,
    },
}

pub async fn run(DataArgs { json, command }: DataArgs, paths: Paths) -> Result<()> {
    let spec = Config::load(&paths, false)?.base()?;
    let guard = PolicyFileGuard { policy: Policy::new(&spec, &paths)?, paths: &paths };
    let scope = tools::data::scope(&paths, &spec.settings, &guard, CancellationToken::new());
    match command {
        DataCommand::Profile { file } => {
            let profile = until_interrupted(data::profile(&file, &scope)).await?;
            if json { output::json(&profile) } else { show(&profile.render(), profile.notes()) }
        }
        DataCommand::Query { sql, database } => {
            let table = until_interrupted(data::query(&sql, database.as_deref(), &scope)).await?;
            if json { output::json(&table) } else { show(&table.render(), &table.notes) }
        }
    }
}

fn show(text: &str, notes: &[String]) -> Result<()> {
    notes.iter().for_each(|note| output::say(format_args!("note: {note}")));
    output::show(text)
}

struct PolicyFileGuard<'a> {
    policy: Policy,
    paths: &'a Paths,
}

#[async_trait]
impl FileGuard for PolicyFileGuard<'_> {
    async fn permit(&self, path: &Path) -> Result<()> {
        let action =
            Action { tool: "Data", input: &Value::Null, touches: &[Touch::Read(path.into())] };
        // A model can run this command too, so no mode loosens it.
        let decision = self.policy.decide(Mode::Default, action, &RealFilesystem);
        let (shown, reason) = (self.paths.shown(path), decision.reason);
        match decision.verdict {
            Verdict::Allow => {}
            Verdict::Deny => bail!("reading {shown} is denied: {reason}"),
            Verdict::Ask => {
                ensure!(output::can_ask(), "reading {shown} needs a yes at a terminal: {reason}");
                ensure!(
                    output::confirm(&format!("{reason}. Read {shown}?"), "")?,
                    "{shown} was not read"
                );
            }
        }
        Ok(())
    }
}
