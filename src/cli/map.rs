//! `clyde map`

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Paths};
use crate::error::usage;
use crate::frontend::output;
use crate::map::{self, MapQuestion, Storage};
use crate::policy::Policy;
use crate::tools;

#[derive(clap::Args)]
pub struct MapArgs {
    /// Cut the answer to about this many tokens
    #[arg(long, global = true, value_name = "TOKENS", default_value_t = map::DEFAULT_TOKENS)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(map::MIN_TOKENS as u64..))]
    budget: usize,

    /// Print JSON
    #[arg(long, global = true)]
    json: bool,

    #[command(subcommand)]
    command: MapCommand,
}

#[derive(clap::Subcommand)]
enum MapCommand {
    /// List the symbols and files that relate to a question
    Query {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Show where a symbol is, and what it connects to
    Explain { symbol: String },
    /// Show how one symbol reaches another
    Path { from: String, to: String },
    /// List what depends on a symbol
    Affected {
        symbol: String,
        /// How many links to follow
        #[arg(long, default_value_t = map::DEFAULT_DEPTH, value_parser = clap::value_parser!(u32).range(1..))]
        depth: u32,
    },
    /// List the types and functions with the most dependents
    #[command(name = "god_nodes", aliases = ["god-nodes", "hubs"])]
    GodNodes,
    /// Bring the map up to date, as every question does first
    Update {
        /// Run at the lowest priority, and leave the work to any builder that has begun it
        #[arg(long)]
        background: bool,
    },
}

pub fn run(args: MapArgs, paths: Paths) -> Result<()> {
    let spec = Config::load(&paths, false)?.base()?;
    if !spec.settings.map.enabled {
        return Err(usage("the code map is off; unset CLYDE_MAP, or set map.enabled to true"));
    }
    let mut storage = Storage::Shared;
    let question = match args.command {
        MapCommand::Query { words } => MapQuestion::Query(words.join(" ")),
        MapCommand::Explain { symbol } => MapQuestion::Explain(symbol),
        MapCommand::Path { from, to } => MapQuestion::Path(from, to),
        MapCommand::Affected { symbol, depth } => MapQuestion::Affected { name: symbol, depth },
        MapCommand::GodNodes => MapQuestion::Hubs,
        MapCommand::Update { background } => {
            if background {
                storage = Storage::IfFree;
                let _ = rustix::process::nice(19);
            }
            MapQuestion::Update
        }
    };
    let question = question.asked_in(&paths.cwd, &paths.project.root);
    let policy = Policy::new(&spec, &paths)?;
    let fresh = tools::map::refresh(&paths, &policy, storage, &CancellationToken::new())?;
    if let Some(error) = &fresh.unsaved {
        output::say(format_args!("warning: cannot save the map in {}: {error}", map::FOLDER));
    }
    let answer = fresh.answer(&question, args.budget)?;
    if args.json { output::json(&answer) } else { output::show(&answer) }
}
