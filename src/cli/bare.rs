//! `clyde` with no subcommand.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use serde_json::json;

use super::run::say_notices;
use super::run_args::RunArgs;
use super::{Cli, complete, login, resume};
use crate::config::{self, Config, Paths};
use crate::error::usage;
use crate::extensions::hooks::{HookEvent, HookSession, Hooks};
use crate::extensions::plugins;
use crate::frontend::{acp, output};
use crate::launch::bare_context;
use crate::sessions::naming::generated_name;
use crate::sessions::{self, OpenRequest, OpenTarget};
use crate::spec::HookPoint;
use crate::store::Store;
use crate::text;

#[derive(clap::Args)]
#[group(id = "no_command")]
pub struct BareArgs {
    /// Continue the latest session in this folder that is not running
    #[arg(short, long = "continue")]
    continue_latest: bool,

    /// Resume a session, or pick one
    #[arg(short, long, value_name = "NAME", conflicts_with = "continue_latest", add = complete::sessions())]
    resume: Option<Option<String>>,

    /// The name of the new session
    #[arg(short, long, conflicts_with = "acp")]
    name: Option<String>,

    /// Work in a new worktree, or in the folder that a WorktreeCreate hook makes
    #[arg(short, long, value_name = "NAME", conflicts_with_all = ["continue_latest", "resume", "acp"])]
    worktree: Option<Option<String>>,

    /// Run the Setup hooks for `init` first
    #[arg(long, group = "setup", conflicts_with = "acp")]
    init: bool,

    /// Run those and the SessionStart hooks, and exit
    #[arg(long, group = "setup", conflicts_with = "acp")]
    init_only: bool,

    /// Run the Setup hooks for `maintenance` first
    #[arg(long, group = "setup", conflicts_with = "acp")]
    maintenance: bool,

    #[arg(short = 'v', hide = true, action = clap::ArgAction::Version)]
    short_version: Option<bool>,

    /// Serve an editor over the Agent Client Protocol, on stdin and stdout
    #[arg(long, conflicts_with_all = ["continue_latest", "resume"])]
    acp: bool,

    // An editor adds it to its command line to let the user sign in.
    #[arg(long, hide = true, requires = "acp")]
    login: bool,

    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(mut args: BareArgs, paths: Paths) -> Result<()> {
    args.run.take_prompt_after_dashes();
    if args.login {
        return login::first_run(&paths).await;
    }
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
    if let Some(name) = args.resume.take() {
        let name = name.map_or_else(|| resume::pick(&paths), Ok)?;
        return launch(args, OpenTarget::Resume { name }, paths).await;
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
    let target = if args.continue_latest {
        OpenTarget::Latest
    } else {
        OpenTarget::New { name: args.name.clone().or(args.worktree.clone().flatten()) }
    };
    launch(args, target, paths).await
}

async fn launch(args: BareArgs, target: OpenTarget, mut paths: Paths) -> Result<()> {
    let BareArgs { run, name, worktree, init, init_only, maintenance, .. } = args;
    let mut invocation = run.read(target, &paths)?;
    invocation.keep_flags_to_this_run();
    let (prints, opening) = (invocation.prints(), &mut invocation.opening);
    if prints {
        opening.this_run.deny.iter_mut().for_each(|rule| *rule = config::guard_rule(rule).into());
    }
    // To Claude Code's scripts a name is a title, which every run may have.
    if let (true, OpenTarget::New { name: Some(name) }) = (prints, &mut opening.target) {
        let store = Store::open_existing(&Config::load(&paths, false)?.store_dir())?;
        *name = store.free_name(&paths.project.main, name)?;
    }
    if name.is_some() && opening.target.is_resume() && !opening.forks {
        return Err(usage("--name is for a new session or a fork; `clyde rename` renames one"));
    }
    opening.fork_name = name;
    opening.setup =
        (init || init_only).then(|| "init".into()).or(maintenance.then(|| "maintenance".into()));
    if worktree.is_some() {
        match Box::pin(worktree_by_hook(&paths, opening)).await? {
            Some(folder) => paths = Paths::find(&folder)?,
            None => opening.worktree = true,
        }
    }
    if init_only {
        opening.attended = false;
        let mut client = sessions::resolve(&paths, invocation.opening)?.open().await?;
        say_notices(&client.view);
        client.close().await;
        return Ok(());
    }
    invocation.run(&paths).await
}

/// As in Claude Code, such a hook takes the place of git. The folder is then not clyde's to remove.
async fn worktree_by_hook(paths: &Paths, opening: &OpenRequest) -> Result<Option<PathBuf>> {
    let spec = sessions::resolve(paths, opening.clone())?.resolved.spec;
    let context = bare_context(paths, &plugins::with_installed_hooks(&spec, paths));
    let hooks = Hooks::new(
        context.spec.hooks.clone(),
        context.paths,
        context.env,
        "",
        <_>::default(),
        None,
    );
    if !hooks.has(HookPoint::WorktreeCreate) {
        return Ok(None);
    }
    let fields =
        &json!({"name": opening.target.name().map_or_else(|| generated_name(0), Into::into)});
    let event = HookEvent::Other { point: HookPoint::WorktreeCreate, subject: None, fields };
    let session = HookSession { mode: spec.settings.permission_mode, messages: &[], agent: None };
    let outcome = hooks.run(event, session).await;
    outcome.notices.iter().for_each(|notice| output::say(format_args!("clyde: {notice}")));
    let folder = outcome.worktree.filter(|_| outcome.block.is_none());
    Ok(Some(paths.project.root.join(folder.context("the WorktreeCreate hook named no folder")?)))
}
