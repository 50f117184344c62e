//! `clyde fork`

use anyhow::Result;

use super::piped::with_piped_input;
use super::run_args::RunArgs;
use super::worktree::WorktreeFlags;
use super::{complete, up};
use crate::config::Paths;
use crate::conversation::Block;
use crate::error::usage;
use crate::frontend::print::OutputFormat;
use crate::sessions::declared::TrialRequest;
use crate::sessions::{OpenTarget, archive, numbered_request};

#[derive(clap::Args)]
pub struct ForkArgs {
    /// The session to branch from
    #[arg(add = complete::sessions())]
    parent: String,

    /// The fork's name; one is generated if it is left out
    name: Option<String>,

    /// Branch from before your Nth message. A worktree gets the files as they were then
    #[arg(long, value_name = "N", conflicts_with = "base")]
    at: Option<usize>,

    /// Start from a summary of the conversation, which you can edit
    #[arg(long)]
    summary: bool,

    /// Keep nothing of the fork on disk
    #[arg(long)]
    incognito: bool,

    #[command(flatten)]
    worktree: WorktreeFlags,

    /// Run the prompt in a worktree fork for each of these profiles, engines or models, and compare them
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
    let parent = args.parent;
    let target = OpenTarget::Fork { parent: parent.clone(), name: args.name, at: args.at };
    let json = args.json || args.run.given.output_format.is_some_and(|it| it != OutputFormat::Text);
    let mut invocation = args.run.read(target, &paths)?;
    args.worktree.apply_to(&mut invocation.opening);
    if !args.candidates.is_empty() {
        if invocation.opening.branch.as_ref().is_some_and(|branch| !branch.contains("{name}")) {
            return Err(usage("--try makes several branches, so put {name} in that of --branch"));
        }
        if invocation.opening.background {
            return Err(usage("--try waits to compare its forks; leave out --bg"));
        }
        let (candidates, verify, attempts) = (args.candidates, args.verify, args.attempts);
        let prompt = match (invocation.prompt, args.at) {
            (None, Some(number)) => message_of(&paths, &parent, number)?,
            (prompt, _) => with_piped_input(prompt.map(Into::into))?.text,
        };
        let trial =
            TrialRequest { opening: invocation.opening, candidates, prompt, verify, attempts };
        return up::run_trials(&paths, trial, json).await;
    }
    invocation.opening.incognito |= args.incognito;
    invocation.opening.summarise = args.summary;
    invocation.run(&paths).await
}

/// What the user said in a message, to run its turn again.
fn message_of(paths: &Paths, parent: &str, number: usize) -> Result<String> {
    let (_, store, session) = archive::find(paths, parent)?;
    let message = numbered_request(&store, &session, number)?.message;
    let is_command = message.typed.as_ref().is_some_and(|typed| typed.starts_with('!'));
    if is_command || message.blocks.iter().any(|block| matches!(block, Block::Image(_))) {
        return Err(usage(format!("message {number} is not plain text; give the prompt with -p")));
    }
    Ok(message.text())
}
