//! `clyde fork`

use anyhow::Result;

use super::piped::with_piped_input;
use super::run::RunArgs;
use super::{complete, up};
use crate::config::Paths;
use crate::error::usage;
use crate::frontend::print::OutputFormat;
use crate::sessions::OpenTarget;
use crate::sessions::declared::Trial;

#[derive(clap::Args)]
pub struct ForkArgs {
    /// The session to branch from
    #[arg(add = complete::sessions())]
    parent: String,

    /// The fork's name; one is generated if it is left out
    name: Option<String>,

    /// Branch from before your Nth message
    #[arg(long, value_name = "N")]
    at: Option<usize>,

    /// Start from a summary of the conversation, which you can edit
    #[arg(long)]
    summary: bool,

    /// Keep nothing of the fork on disk
    #[arg(long)]
    incognito: bool,

    /// Work in a git worktree and branch of the fork's own, starting from the parent's files
    #[arg(long, conflicts_with = "incognito")]
    worktree: bool,

    /// Run the prompt in a worktree fork for each of these profiles or models, and compare them
    #[arg(long = "try", value_name = "LIST", value_delimiter = ',', conflicts_with_all = ["incognito", "summary"], add = complete::profiles_and_models())]
    candidates: Vec<String>,

    /// A command that must succeed in each fork of --try
    #[arg(long, value_name = "COMMAND", requires = "candidates")]
    verify: Option<String>,

    /// How often the output of a failed --verify goes back to the model [default: 3]
    #[arg(long, value_name = "N", requires = "verify")]
    attempts: Option<u32>,

    /// Print the table of --try as JSON
    #[arg(long, requires = "candidates")]
    json: bool,

    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(args: ForkArgs, paths: Paths) -> Result<()> {
    let target = OpenTarget::Fork { parent: args.parent, name: args.name, at: args.at };
    let json = args.json || args.run.given.output_format.is_some_and(|it| it != OutputFormat::Text);
    let mut invocation = args.run.read(target, &paths)?;
    if !args.candidates.is_empty() {
        if invocation.opening.background {
            return Err(usage("--try waits to compare its forks; leave out --bg"));
        }
        let (candidates, verify, attempts) = (args.candidates, args.verify, args.attempts);
        let prompt = with_piped_input(invocation.prompt.map(Into::into))?.text;
        let trial = Trial { opening: invocation.opening, candidates, prompt, verify, attempts };
        return up::run_trials(&paths, trial, json).await;
    }
    invocation.opening.incognito = args.incognito;
    invocation.opening.worktree = args.worktree;
    invocation.opening.summarise = args.summary;
    invocation.run(&paths).await
}
