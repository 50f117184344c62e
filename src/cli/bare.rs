//! `clyde` with no subcommand.

use anyhow::Result;
use clap::CommandFactory;

use super::run::RunArgs;
use super::{Cli, complete, resume};
use crate::config::Paths;
use crate::error::usage;
use crate::frontend::acp;
use crate::sessions::OpenTarget;
use crate::text;

#[derive(clap::Args)]
#[group(id = "bare")]
pub struct BareArgs {
    /// Continue the latest interactive session that is not running
    #[arg(short, long = "continue")]
    continue_latest: bool,

    /// Resume a session, or pick one
    #[arg(short, long, value_name = "NAME", conflicts_with = "continue_latest", add = complete::sessions())]
    resume: Option<Option<String>>,

    /// Serve an editor over the Agent Client Protocol, on stdin and stdout
    #[arg(long, conflicts_with_all = ["continue_latest", "resume"])]
    acp: bool,

    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(args: BareArgs, paths: Paths) -> Result<()> {
    if args.acp {
        let invocation = args.run.read(OpenTarget::New { name: None }, &paths)?;
        if invocation.prompt.is_some()
            || invocation.opening.background
            || !invocation.opening.attended
        {
            return Err(usage(
                "--acp takes its prompts from the editor; leave out -p, --bg and the prompt",
            ));
        }
        return acp::serve(paths, invocation.opening).await;
    }
    if let Some(name) = args.resume {
        return resume::run(resume::ResumeArgs { name, save: false, run: args.run }, paths).await;
    }
    // One word is far more often a mistyped command than a message.
    if let Some(word) = &args.run.prompt
        && !word.contains(char::is_whitespace)
        && args.run.given.print.as_ref().is_none_or(|prompt| !prompt.is_empty())
    {
        let cli = Cli::command();
        let hint = match text::nearest(word, cli.get_subcommands().map(clap::Command::get_name)) {
            Some(near) => format!("did you mean `clyde {near}`?"),
            None => "see `clyde --help`".into(),
        };
        return Err(usage(format!("there is no command `{word}`; {hint}")));
    }
    let target =
        if args.continue_latest { OpenTarget::Latest } else { OpenTarget::New { name: None } };
    args.run.read(target, &paths)?.run(&paths).await
}
