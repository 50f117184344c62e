//! The command line: one file for each subcommand.

mod agents;
mod answer;
mod attach;
mod bare;
mod board;
mod bonnie;
mod chatgpt_sign_in;
mod check;
mod claude_flags;
pub mod complete;
mod completion;
mod config;
mod data;
mod delete;
mod diff;
mod doctor;
mod eval;
mod explain;
mod export;
mod flags;
mod fork;
mod help;
mod hooks;
mod import;
mod incognito;
mod init;
mod inspect;
mod interrupt;
mod land;
mod landing;
mod list;
mod lists;
mod log;
mod login;
mod logout;
mod map;
mod mcp;
mod merge;
mod models;
mod path;
mod permissions;
mod pick;
mod piped;
mod plugin;
mod profiles;
mod prune;
mod ps;
mod rename;
mod resume;
mod review;
mod rewind;
mod run;
mod run_args;
mod scan;
mod search;
mod send;
mod setup;
mod skills;
mod start;
mod stop;
mod sync;
mod trash;
mod tree;
mod trust;
mod up;
mod update;
mod usage;
mod wait;
mod why;
mod worktree;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue};
use clap::parser::ValueSource;
use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::config::Paths;
use crate::error::{Exit, UsageError};
use crate::frontend::output;
use crate::protocol::{Failure, FailureKind};
use crate::sessions::archive::{recovery, relocation};

/// A launcher and session manager for coding agents, with its own agent loop
///
/// With no command, clyde starts a session under a generated name.
#[derive(Parser)]
#[command(name = "clyde", version, args_override_self = true)]
pub struct Cli {
    /// Run as if from this folder
    #[arg(short = 'C', value_name = "DIR", global = true)]
    folder: Option<PathBuf>,

    /// List every command and flag
    #[arg(long, action = clap::ArgAction::HelpLong)]
    help_all: Option<bool>,

    #[command(subcommand)]
    command: Option<CliCommand>,

    #[command(flatten)]
    bare: bare::BareArgs,
}

// Only the arguments of the chosen command are built.
#[derive(Subcommand)]
#[command(defer = true)]
enum CliCommand {
    /// Start a named session
    Start(start::StartArgs),
    /// Carry on with a session
    Resume(resume::ResumeArgs),
    /// Branch a session, leaving the original as it is
    Fork(fork::ForkArgs),
    /// Start a session that leaves nothing on disk, even if it crashes
    Incognito(incognito::IncognitoArgs),
    /// Show a live session as it stands. Leaving does not stop it
    Attach(attach::AttachArgs),
    /// List the sessions that are live or have news, those that need you first
    Ps(ps::PsArgs),
    /// Watch and steer all live sessions on one screen
    Board(board::BoardArgs),
    /// Send a message to a session, waking it in the background if it has no process
    Send(send::SendArgs),
    /// Answer what a session asks
    Answer(answer::AnswerArgs),
    /// Wait until sessions have finished or ask, and print the answer or the ask
    ///
    /// Exits with 0 when they are done, 1 when one has failed or was stopped, 3 when one asks, and
    /// 124 when the time is up.
    Wait(wait::WaitArgs),
    /// Stop sessions. `clyde resume` carries on with a turn that was cut off
    Stop(stop::StopArgs),
    /// Show the settings that a session would run with, and where each comes from
    Explain(explain::ExplainArgs),
    /// Review changes, reading only, and print the findings worst first
    Review(review::ReviewArgs),
    /// Run the declared sessions side by side, with nobody to ask
    Up(up::UpArgs),
    /// Work on this project's sessions in a browser
    ///
    /// It listens on 127.0.0.1 only, and prints a link that works once. Its sessions run on
    /// after Ctrl+C.
    Bonnie(bonnie::BonnieArgs),
    /// List this project's sessions, most recently used first
    List(list::ListArgs),
    /// Show a session's settings, context, usage, forks and files
    Inspect(inspect::InspectArgs),
    /// Print the folder that a session works in, as for `cd "$(clyde path NAME)"`
    Path(path::PathArgs),
    /// Give a session another name
    Rename(rename::RenameArgs),
    /// Delete sessions and all that is theirs alone. Their forks stay whole
    Delete(delete::DeleteArgs),
    /// Draw which sessions were forked from which
    Tree(tree::TreeArgs),
    /// Print a session's conversation, with your messages numbered
    Log(log::LogArgs),
    /// Find sessions by what was said or done in them
    ///
    /// A message matches if it has all of the words, in any case, accents or English word form. Put a
    /// phrase in double quotes, and end a word with * to match its beginning.
    Search(search::SearchArgs),
    /// Take a session's files and conversation back to before a message
    Rewind(rewind::RewindArgs),
    /// Show what a session changed, or how the files of two sessions differ
    Diff(diff::DiffArgs),
    /// Bring a fork's file changes and findings into its parent
    Merge(merge::MergeArgs),
    /// Rebase a session's work, uncommitted too, onto the branch that its worktree came from
    ///
    /// A conflict goes to the session as a turn. If it fails, the worktree is left as it was.
    Sync(sync::SyncArgs),
    /// Commit, sync and verify the work of each session, and fast-forward its target
    ///
    /// Conflicts and failures go to the session. One that still fails is left as it was, the rest
    /// go on, and the exit code is 1.
    Land(land::LandArgs),
    /// Land one fork of --try, and delete the others
    Pick(pick::PickArgs),
    /// Name the session and message that wrote each line of a file
    Why(why::WhyArgs),
    /// Write a session out, to read or to import elsewhere
    Export(export::ExportArgs),
    /// Bring in an exported session, or this project's sessions of another agent
    ///
    /// Hooks, servers, variables, providers and looser permissions come only after a yes.
    Import(import::ImportArgs),
    /// Delete this project's sessions that have not been used for some time, or whose work has landed
    ///
    /// A session is kept if it is running, or if its worktree holds unmerged work. On a terminal the
    /// sessions are listed, and deleted after a yes.
    Prune(prune::PruneArgs),
    /// List, restore or remove the ignored files that went with deleted worktrees
    Trash(trash::TrashArgs),
    /// Sum the tokens and money spent, over every project
    Usage(usage::UsageArgs),
    /// Write a commented settings file for this project; nothing needs it first
    Init(init::InitArgs),
    /// Read and change settings
    Config(config::ConfigArgs),
    /// List the profiles: the built-in presets, yours and the project's
    Profiles(profiles::ProfilesArgs),
    /// Review and accept what this project's settings ask for
    Trust(trust::TrustArgs),
    /// List, test, add or remove permission rules, or judge past calls again
    Permissions(permissions::PermissionsArgs),
    /// List the hooks in force, or copy those of other agents
    Hooks(hooks::HooksArgs),
    /// Ask the code map where things are defined and what depends on them
    ///
    /// Name a symbol as NAME, Class.method, FILE, FILE:NAME or FILE:LINE.
    Map(map::MapArgs),
    /// Add, list and sign in to MCP servers
    Mcp(mcp::McpArgs),
    /// List the skills and Markdown commands, each with its origin and state
    Skills(skills::SkillsArgs),
    /// List the types of sub-agent, each with its origin and state
    Agents(agents::AgentsArgs),
    /// Install and manage plugins, or copy those of other agents
    Plugin(plugin::PluginArgs),
    /// Look through a skill, agent file or plugin for signs of an attack
    ///
    /// This is a heuristic: a verdict of safe is no proof. Exits with 1 if it would be held back.
    Scan(scan::ScanArgs),
    /// Profile a data file, or query data files with read-only SQL
    Data(data::DataArgs),
    /// Run the project's checkers and tests: Python, Cargo, npm and Go
    Check(check::CheckArgs),
    /// Store a provider's API key, typed unseen or piped in
    Login(login::LoginArgs),
    /// Forget stored API keys
    Logout(logout::LogoutArgs),
    /// List the models that can be used, or get one for this machine
    Models(models::ModelsArgs),
    /// Check that models can use tools, and score them on small tasks
    ///
    /// Models that fail leave `clyde models`. Those that pass are dealt by `--model cardShuffle:TIER`.
    Eval(eval::EvalArgs),
    /// Walk through a model, what you have set up in other agents, and completions
    Setup(setup::SetupArgs),
    /// Check the installation, settings, keys, provider, sandbox, store and servers
    Doctor(doctor::DoctorArgs),
    /// Move to the newest version, from the release address or git source that this copy came from
    Update(update::UpdateArgs),
    /// Print the script that completes commands, flags, sessions, profiles, models and styles
    Completion(completion::CompletionArgs),
}

pub fn main() -> ExitCode {
    crate::process::huge_pages::advise_for_own_code();
    if let Some(code) = crate::process::run_if_keeper().or_else(crate::host::run_if_host) {
        return code;
    }
    if let Some(code) = crate::engines::run_if_helper() {
        return code;
    }
    if let Some(code) = crate::sessions::declared::kubernetes::run_if_pod() {
        return code;
    }
    complete::answer_shell();
    let Err(error) = run() else { return ExitCode::SUCCESS };
    if let Some(error) = error.downcast_ref::<clap::Error>() {
        if !error.use_stderr() {
            error.exit();
        }
        output::say(error.render().to_string().trim_end());
        return ExitCode::from(Exit::USAGE.0);
    }
    if let Some(Exit(code)) = error.downcast_ref() {
        return ExitCode::from(*code);
    }
    output::say(format_args!("clyde: {error:#}"));
    let is_hosts = error.downcast_ref().is_some_and(|it: &Failure| it.kind == FailureKind::Usage);
    ExitCode::from(if error.is::<UsageError>() || is_hosts {
        Exit::USAGE.0
    } else {
        Exit::FAILED.0
    })
}

fn parse() -> Result<Cli> {
    let mut definition = Cli::command();
    let commands: Vec<_> = definition.get_subcommands().map(clap::Command::get_name).collect();
    let arguments = lists::with_flags_repeated(std::env::args_os(), &commands);
    if matches!(&arguments[..], [_, only] if only == "-h" || only == "--help" || only == "help") {
        help::show(&definition)?;
        return Err(Exit(0).into());
    }
    // After `-p`, a word such as `list` is the prompt.
    let is_print = |word: &OsString| word == "-p" || word == "--print";
    let first =
        arguments.iter().find(|word| is_print(word) || commands.iter().any(|it| word == it));
    let prints = first.is_some_and(is_print);
    definition = definition.args_conflicts_with_subcommands(prints);
    let mut matches = definition.try_get_matches_from_mut(arguments).map_err(without_dashes_tip)?;
    // The arguments of bare `clyde` would be lost on a command.
    let is_given =
        |arg: &&Arg| matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
    if let Some(command) = matches.subcommand_name()
        && let Some(arg) =
            definition.get_arguments().filter(|arg| !arg.is_global_set()).find(is_given)
    {
        return Err(crate::error::usage(if arg.is_positional() {
            format!("`{command}` is a command; put it first, or put quotes around a whole message")
        } else {
            format!("flags go after the command: `clyde {command} …`")
        }));
    }
    Ok(Cli::from_arg_matches_mut(&mut matches)?)
}

/// After `--` a mistyped flag would only become a name or a prompt.
fn without_dashes_tip(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::StyledStrs(mut tips)) = error.remove(ContextKind::Suggested) {
        tips.retain(|tip| !tip.to_string().contains("as a value, use"));
        if !tips.is_empty() {
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
        }
    }
    error
}

fn run() -> Result<()> {
    let cli = parse()?;
    let paths = Paths::find(cli.folder.as_deref().unwrap_or(".".as_ref()))?;
    output::show_store_waits();
    if let Err(error) = relocation::follow_move(&paths) {
        output::say(format_args!("clyde: not all has followed the project's move: {error:#}"));
    }
    for notice in recovery::take_up_interrupted(&paths) {
        output::say(format_args!("clyde: {notice}"));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let result = match cli.command {
            Some(command) => dispatch(command, paths).await,
            None => bare::run(cli.bare, paths).boxed_local().await,
        };
        crate::control::server::finish(std::time::Duration::from_secs(1)).await;
        result
    });
    // A thread may still be blocked on a read that nobody waits for.
    runtime.shutdown_background();
    crate::process::wait_for_dropped();
    result
}

/// Each command's future is boxed, or every command would touch a stack large enough for all.
fn dispatch(command: CliCommand, paths: Paths) -> LocalBoxFuture<'static, Result<()>> {
    match command {
        CliCommand::Start(args) => start::run(args, paths).boxed_local(),
        CliCommand::Resume(args) => resume::run(args, paths).boxed_local(),
        CliCommand::Fork(args) => fork::run(args, paths).boxed_local(),
        CliCommand::Incognito(args) => incognito::run(args, paths).boxed_local(),
        CliCommand::Answer(args) => answer::run(args, paths).boxed_local(),
        CliCommand::Attach(args) => attach::run(args, paths).boxed_local(),
        CliCommand::Board(args) => board::run(args, paths).boxed_local(),
        CliCommand::Ps(args) => ps::run(args, paths).boxed_local(),
        CliCommand::Send(args) => send::run(args, paths).boxed_local(),
        CliCommand::Stop(args) => stop::run(args, paths).boxed_local(),
        CliCommand::Wait(args) => wait::run(args, paths).boxed_local(),
        CliCommand::Explain(args) => explain::run(args, paths).boxed_local(),
        CliCommand::Review(args) => review::run(args, paths).boxed_local(),
        CliCommand::Up(args) => up::run(args, paths).boxed_local(),
        CliCommand::Bonnie(args) => bonnie::run(args, paths).boxed_local(),
        CliCommand::List(args) => list::run(args, paths).boxed_local(),
        CliCommand::Inspect(args) => inspect::run(args, paths).boxed_local(),
        CliCommand::Path(args) => path::run(args, paths).boxed_local(),
        CliCommand::Rename(args) => rename::run(args, paths).boxed_local(),
        CliCommand::Delete(args) => delete::run(args, paths).boxed_local(),
        CliCommand::Tree(args) => tree::run(args, paths).boxed_local(),
        CliCommand::Log(args) => log::run(args, paths).boxed_local(),
        CliCommand::Search(args) => search::run(args, paths).boxed_local(),
        CliCommand::Rewind(args) => rewind::run(args, paths).boxed_local(),
        CliCommand::Diff(args) => diff::run(args, paths).boxed_local(),
        CliCommand::Merge(args) => merge::run(args, paths).boxed_local(),
        CliCommand::Sync(args) => sync::run(args, paths).boxed_local(),
        CliCommand::Pick(args) => pick::run(args, paths).boxed_local(),
        CliCommand::Land(args) => land::run(args, paths).boxed_local(),
        CliCommand::Why(args) => why::run(args, paths).boxed_local(),
        CliCommand::Export(args) => export::run(args, paths).boxed_local(),
        CliCommand::Import(args) => import::run(args, paths).boxed_local(),
        CliCommand::Prune(args) => prune::run(args, paths).boxed_local(),
        CliCommand::Trash(args) => trash::run(args, paths).boxed_local(),
        CliCommand::Usage(args) => usage::run(args, paths).boxed_local(),
        CliCommand::Init(args) => init::run(args, paths).boxed_local(),
        CliCommand::Config(args) => config::run(args, paths).boxed_local(),
        CliCommand::Profiles(args) => profiles::run(args, paths).boxed_local(),
        CliCommand::Trust(args) => trust::run(args, paths).boxed_local(),
        CliCommand::Permissions(args) => permissions::run(args, paths).boxed_local(),
        CliCommand::Hooks(args) => hooks::run(args, paths).boxed_local(),
        CliCommand::Map(args) => async { map::run(args, paths) }.boxed_local(),
        CliCommand::Skills(args) => skills::run(args, paths).boxed_local(),
        CliCommand::Agents(args) => agents::run(args, paths).boxed_local(),
        CliCommand::Plugin(args) => plugin::run(args, paths).boxed_local(),
        CliCommand::Scan(args) => scan::run(args, paths).boxed_local(),
        CliCommand::Data(args) => data::run(args, paths).boxed_local(),
        CliCommand::Check(args) => check::run(args, paths).boxed_local(),
        CliCommand::Mcp(args) => mcp::run(args, paths).boxed_local(),
        CliCommand::Login(args) => login::run(args, paths).boxed_local(),
        CliCommand::Logout(args) => logout::run(args, paths).boxed_local(),
        CliCommand::Eval(args) => eval::run(args, paths).boxed_local(),
        CliCommand::Models(args) => models::run(args, paths).boxed_local(),
        CliCommand::Setup(args) => setup::run(args, paths).boxed_local(),
        CliCommand::Doctor(args) => doctor::run(args, paths).boxed_local(),
        CliCommand::Update(args) => update::run(args, paths).boxed_local(),
        CliCommand::Completion(args) => completion::run(args, paths).boxed_local(),
    }
}
