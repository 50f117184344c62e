//! What a sync or landing is asked to do, on the command line or inside a session.

use anyhow::Result;
use clap::Parser;

use crate::error::usage;

#[derive(Clone, Default, clap::Args)]
pub struct LandOptions {
    /// The target [default: the branch that the worktree came from]
    #[arg(long, value_name = "BRANCH")]
    pub into: Option<String>,
    /// A command that must succeed on the combined result [default: the session's `verify`]
    #[arg(long, value_name = "CMD", allow_hyphen_values = true, value_parser = some_command)]
    pub verify: Option<String>,
    /// How often a failure goes back to the session [default: its `attempts`, or 3]
    #[arg(long, value_name = "N")]
    pub attempts: Option<u32>,
    /// Make one commit of all the session's work
    #[arg(long)]
    pub squash: bool,
    /// Push the session's branch, and open or update a pull request through gh
    #[arg(long)]
    pub pr: bool,
    /// In files that the session changed, also land the uncommitted changes that it began with
    #[arg(long)]
    pub with_inherited: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Only rebase, and leave uncommitted work uncommitted.
    #[arg(skip)]
    pub only_sync: bool,
}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct TypedLandOptions {
    #[command(flatten)]
    options: LandOptions,
}

impl LandOptions {
    /// Reads the arguments of `/sync` or `/land`.
    pub fn parse(arguments: &str, only_sync: bool) -> Result<Self> {
        let read = shlex::split(arguments).and_then(|it| TypedLandOptions::try_parse_from(it).ok());
        let read = read.map(|typed| Self { only_sync, ..typed.options });
        let fits = |it: &Self| {
            !only_sync || !(it.squash || it.pr || it.with_inherited || it.verify.is_some())
        };
        read.filter(fits).ok_or_else(|| {
            usage(match only_sync {
                true => "use /sync [--into BRANCH] [--attempts N] [--dry-run]",
                false => {
                    "use /land [--into BRANCH] [--verify 'CMD'] [--attempts N] [--squash] [--pr] \
                     [--with-inherited] [--dry-run] [--yes]; `clyde land --undo` takes a landing back"
                }
            })
        })
    }

    /// The command that makes a session do this.
    pub fn command(&self) -> Result<String> {
        let attempts = self.attempts.map(|attempts| attempts.to_string());
        let values = [("into", &self.into), ("verify", &self.verify), ("attempts", &attempts)];
        let switches = [
            ("squash", self.squash),
            ("pr", self.pr),
            ("with-inherited", self.with_inherited),
            ("dry-run", self.dry_run),
            ("yes", self.yes),
        ];
        let mut line = String::from(if self.only_sync { "/sync" } else { "/land" });
        for (name, value) in values.iter().filter_map(|(name, it)| Some((name, it.as_ref()?))) {
            line += &format!(" --{name}={}", shlex::try_quote(value)?);
        }
        line.extend(switches.iter().filter(|it| it.1).map(|(name, _)| format!(" --{name}")));
        Ok(line)
    }
}

/// Refuses an empty command, as from a variable that is not set, since that would always pass.
fn some_command(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty()).then(|| text.into()).ok_or("give a command; `true` checks nothing")
}
