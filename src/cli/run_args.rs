//! The flags that `start`, `incognito`, `resume`, `fork` and bare `clyde` share, and reading them.

use std::mem::take;

use anyhow::Result;
use clap::Parser;

use super::claude_flags::permission_tool_table;
use super::flags::Flags;
use super::run::Invocation;
use crate::agent::StreamDetail;
use crate::config::Paths;
use crate::error::usage;
use crate::frontend::print::{self, OutputFormat, sdk};
use crate::sessions::{self, OpenRequest, OpenTarget};
use crate::spec::SettingsPatch;

#[derive(Clone, Default, clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub given: RunFlags,

    /// The first message
    #[arg(help_heading = None::<&str>)]
    pub prompt: Option<String>,

    /// Any of these flags again, for this run only. With another engine, flags for that agent
    #[arg(last = true, value_name = "FLAGS", help_heading = None::<&str>)]
    once: Vec<String>,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "This run")]
pub struct RunFlags {
    /// Run one turn with nobody to ask, and print the answer. Piped input is appended
    #[arg(short, long, value_name = "PROMPT", num_args = 0..=1, default_missing_value = "")]
    pub print: Option<String>,

    /// Run it in the background, and return at once. `clyde ps` shows how it goes
    #[arg(long = "bg", alias = "background")]
    background: bool,

    /// What -p prints
    #[arg(long, value_name = "FORMAT")]
    pub output_format: Option<OutputFormat>,

    /// With stream-json, read messages and the Agent SDK's requests from stdin until it ends
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<InputFormat>,

    /// Give a new session or fork this id
    #[arg(long, value_name = "UUID")]
    session_id: Option<uuid::Uuid>,

    /// Fork the session that would be resumed or continued
    #[arg(long)]
    fork_session: bool,

    /// Keep nothing of this run on disk
    #[arg(long)]
    no_session_persistence: bool,

    /// Let the session move to bypassPermissions, without starting there
    #[arg(long)]
    allow_dangerously_skip_permissions: bool,

    #[command(flatten)]
    sdk: SdkFlags,

    /// Add the reply's pieces to stream-json as they arrive
    #[arg(long)]
    include_partial_messages: bool,

    /// Add a line to stream-json as each hook starts and ends
    #[arg(long)]
    include_hook_events: bool,

    /// Exit with 1 if -p had to deny anything
    #[arg(long)]
    fail_on_denied: bool,

    /// Show trace events live: all, or some such as api,hooks
    #[arg(short, long, value_name = "FILTER", num_args = 0..=1, default_missing_value = "")]
    #[arg(value_parser = crate::trace::checked_filter)]
    debug: Option<String>,

    /// Show more of what happens
    #[arg(long)]
    verbose: bool,

    #[command(flatten)]
    pub session: Flags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum InputFormat {
    Text,
    StreamJson,
}

// What the Agent SDKs pass with --input-format stream-json.
#[derive(Clone, Default, clap::Args)]
struct SdkFlags {
    #[arg(long, hide = true)]
    permission_prompt_tool: Option<String>,
    #[arg(long, hide = true, value_parser = ["host", "none"])]
    permission_prompts: Option<String>,
    #[arg(long, hide = true)]
    await_initialize: bool,
    #[arg(long, hide = true)]
    initialize_fields: Option<String>,
    #[arg(long, hide = true)]
    replay_user_messages: bool,
    #[arg(long, hide = true)]
    managed_settings_in_initialize: bool,
    #[arg(long, hide = true)]
    debug_to_stderr: bool,
}

/// What follows `--`.
#[derive(Parser)]
#[command(name = "clyde … --", no_binary_name = true)]
struct OneRunFlags {
    #[command(flatten)]
    flags: RunFlags,
    prompt: Option<String>,
}

impl RunArgs {
    /// Reads `-p -- "$PROMPT"` as Claude Code does: whatever it looks like, it is no flag.
    pub fn take_prompt_after_dashes(&mut self) {
        if self.given.print.as_deref() == Some("") && self.prompt.is_none() && self.once.len() == 1
        {
            self.prompt = self.once.pop();
        }
    }

    pub fn read(self, target: OpenTarget, paths: &Paths) -> Result<Invocation> {
        let Self { given, prompt, mut once } = self;
        let engine_args = match are_for_agent(&once, &given, &target, paths) {
            true => take(&mut once),
            false => Vec::new(),
        };
        let (once, once_prompt) = if once.is_empty() {
            (RunFlags::default(), None)
        } else {
            let OneRunFlags { flags, prompt } = OneRunFlags::try_parse_from(once)?;
            (flags, prompt)
        };
        let is_streamed = once.input_format.or(given.input_format) == Some(InputFormat::StreamJson);
        let prints = given.print.is_some() || once.print.is_some() || is_streamed;
        let mut prompts = [given.print, prompt, once.print, once_prompt]
            .into_iter()
            .flatten()
            .filter(|text| !text.is_empty());
        let prompt = prompts.next();
        if prompts.next().is_some() {
            return Err(usage("there is more than one prompt; put quotes around the whole of it"));
        }
        let format = once.output_format.or(given.output_format);
        if !prints && format.is_some_and(|format| format != OutputFormat::Text) {
            return Err(usage("--output-format is for -p; add -p with a prompt"));
        }
        if is_streamed && format != Some(OutputFormat::StreamJson) {
            return Err(usage("--input-format stream-json needs --output-format stream-json"));
        }
        let background = given.background || once.background;
        if prints && background {
            return Err(usage(
                "-p waits for the answer, and --bg does not; use --bg and `clyde wait`",
            ));
        }
        given.session.warn_of_missing_folders(paths);
        once.session.warn_of_missing_folders(paths);
        let verbose = given.verbose || once.verbose;
        let (mut saved, mut this_run) = (given.session.patch(paths)?, once.session.patch(paths)?);
        this_run.engine_args = engine_args;
        let permission_tool = given.sdk.permission_prompt_tool.as_deref();
        let asks_program = permission_tool == Some("stdio");
        saved.tables.extend(
            permission_tool.filter(|_| !asks_program).map(permission_tool_table).transpose()?,
        );
        let resumes = target.is_resume();
        let mut for_this_run = SettingsPatch { tables: take(&mut saved.tables), ..<_>::default() };
        for_this_run.yield_tables_to(&saved);
        this_run = for_this_run.then(this_run);
        let incognito = given.no_session_persistence || once.no_session_persistence;
        let forks = resumes && (given.fork_session || once.fork_session || incognito);
        let uuid = once.session_id.or(given.session_id).map(|id| id.to_string());
        if uuid.is_some() && resumes && !forks {
            return Err(usage(
                "a session keeps its id; add --fork-session, or leave out --session-id",
            ));
        }
        let mut opening = OpenRequest {
            saved,
            this_run,
            incognito,
            forks,
            uuid,
            may_bypass: given.allow_dangerously_skip_permissions
                || once.allow_dangerously_skip_permissions,
            attended: !prints,
            background,
            trust_project: given.session.trust_project || once.session.trust_project,
            debug: once
                .debug
                .or(given.debug)
                .or(given.sdk.debug_to_stderr.then(String::new))
                .or((verbose && !prints).then(|| "api,hooks,mcp".into())),
            ..OpenRequest::of(target)
        };
        let print = prints.then(|| print::PrintOptions {
            format: format.unwrap_or_default(),
            partial_messages: given.include_partial_messages || once.include_partial_messages,
            verbose,
            fail_on_denied: given.fail_on_denied || once.fail_on_denied,
            ..<_>::default()
        });
        if print.is_some_and(|print| print.has_lines()) {
            let has_hooks = given.include_hook_events || once.include_hook_events;
            opening.detail = if has_hooks { StreamDetail::WithHooks } else { StreamDetail::Usual };
        }
        let sdk = is_streamed.then(|| sdk::SdkOptions {
            answers_asks: asks_program && given.sdk.permission_prompts.as_deref() != Some("none"),
            awaits_initialize: given.sdk.await_initialize,
            replays_input: given.sdk.replay_user_messages,
            only_given_servers: given.session.claude.strict_mcp_config,
        });
        Ok(Invocation { opening, prompt, print, sdk })
    }
}

/// Whether the flags after `--` go to another agent. Those that choose the engine, or how clyde
/// runs it, stay clyde's.
fn are_for_agent(flags: &[String], given: &RunFlags, target: &OpenTarget, paths: &Paths) -> bool {
    const OWN: [&str; 5] = ["-p", "--print", "--bg", "--background", "--engine"];
    let is_own = |flag: &String| flag.split('=').next().is_some_and(|name| OWN.contains(&name));
    let has_other_engine = || -> Result<bool> {
        let (this_run, trust_project) = (given.session.patch(paths)?, given.session.trust_project);
        let opening = OpenRequest { this_run, trust_project, ..OpenRequest::of(target.clone()) };
        Ok(sessions::resolve(paths, opening)?.resolved.spec.settings.other_engine().is_some())
    };
    !flags.is_empty() && !flags.iter().any(is_own) && has_other_engine().unwrap_or(false)
}
