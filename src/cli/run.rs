//! Running the session that a command line asks for: at the terminal, for a script, or in the
//! background.

use std::mem::take;

use anyhow::Result;

use super::piped::with_piped_input;
use super::{login, trust};
use crate::agent::failure_of;
use crate::config::Paths;
use crate::error::usage;
use crate::frontend::print::{self, sdk};
use crate::frontend::{output, terminal};
use crate::host;
use crate::host::HostProcess;
use crate::maintenance::daily;
use crate::protocol::{FailureKind, NoticeLevel, SessionView, UserInput};
use crate::sessions::{self, OpenRequest, OpenTarget, ResolvedSession};

/// A command line that has been read, but not yet acted on.
pub struct Invocation {
    pub opening: OpenRequest,
    pub prompt: Option<String>,
    /// Set by `-p`.
    pub print: Option<print::PrintOptions>,
    /// Set by `--input-format stream-json`.
    pub sdk: Option<sdk::SdkOptions>,
}

impl Invocation {
    pub fn prints(&self) -> bool {
        self.print.is_some()
    }

    /// A script gives each run its own rights and limits, and the next `-c` may be another script.
    /// So of the flags of a `-p` run, the session keeps only those that say what it is.
    pub fn keep_flags_to_this_run(&mut self) {
        if self.prints() {
            let OpenRequest { saved, this_run, .. } = &mut self.opening;
            let mut flags = take(saved);
            (saved.profile, saved.context) = (flags.profile.take(), take(&mut flags.context));
            (saved.model, saved.fast) = (flags.model.take(), take(&mut flags.fast));
            (saved.effort, saved.engine) = (flags.effort.take(), flags.engine.take());
            *this_run = flags.then(take(this_run));
        }
    }

    pub async fn run(self, paths: &Paths) -> Result<()> {
        let Self { opening, prompt, print, sdk } = self;
        if opening.background {
            return start_in_background(paths, opening, prompt).await;
        }
        let Some(mut options) = print else { return converse(paths, opening, prompt).await };
        if let Some(sdk) = sdk {
            return Box::pin(sdk::serve(paths, opening, prompt, options, sdk)).await;
        }
        let (format, continues) = (options.format, matches!(opening.target, OpenTarget::Latest));
        let launch = async {
            let resolution = sessions::resolve(paths, opening)?;
            if continues && resolution.source.is_none() {
                output::say("clyde: this folder has no idle session, so a new one starts");
            }
            let prompt = prompt.map(UserInput::relayed).or_else(|| resolution.declared_prompt());
            let input = with_piped_input(prompt)?;
            sessions::relayed::check_scripted(&input)?;
            options.take_settings(&resolution);
            Ok((resolution.open().await?, input))
        };
        let (client, input) =
            launch.await.inspect_err(|error| print::failed_launch(error, format))?;
        print::run(client, input, options).await
    }
}

async fn start_in_background(
    paths: &Paths,
    opening: OpenRequest,
    prompt: Option<String>,
) -> Result<()> {
    if opening.incognito {
        return Err(usage("an incognito session never outlives its terminal; leave out --bg"));
    }
    let is_sentence = opening.target.name().is_some_and(|name| name.contains(char::is_whitespace));
    if is_sentence && prompt.is_none() && !opening.target.is_resume() {
        return Err(usage(
            "that would be the session's name; put a name first, and then the prompt",
        ));
    }
    let prompt = prompt.map(UserInput::relayed);
    prompt.iter().try_for_each(sessions::relayed::check_scripted)?;
    let host = HostProcess::start(paths)?;
    let resolution = resolve_with_trust(paths, &opening)?;
    let started = host::start(paths, resolution, prompt, Some(host)).await?;
    say_notices(&started);
    let name = started.status.quoted_name();
    output::show(&started.status.name)?;
    output::say(match started.turn {
        Some(_) => format!("It runs in the background. See `clyde ps` and `clyde attach {name}`."),
        None => {
            format!("It waits for a message. See `clyde send {name}` and `clyde attach {name}`.")
        }
    });
    Ok(())
}

pub fn say_notices(view: &SessionView) {
    let warnings = view.notices.iter().filter(|(level, _)| *level != NoticeLevel::Info);
    warnings.for_each(|(_, text)| output::say(format_args!("clyde: {text}")));
}

fn resolve_with_trust(paths: &Paths, opening: &OpenRequest) -> Result<ResolvedSession> {
    let mut resolution = sessions::resolve(paths, opening.clone())?;
    // A run that is under way has had that question.
    if resolution.is_live() || resolution.opening.run_flags.is_some() {
        return Ok(resolution);
    }
    let untrusted = &resolution.resolved.untrusted;
    if !untrusted.is_empty()
        && output::can_ask()
        && trust::ask_at_launch(&resolution.paths, untrusted)?
    {
        resolution = sessions::resolve(paths, opening.clone())?;
    }
    resolution.check_trust(output::can_ask()).map(|()| resolution)
}

/// At a terminal the session gets a host, so that it can be detached.
pub async fn converse(
    paths: &Paths,
    mut opening: OpenRequest,
    prompt: Option<String>,
) -> Result<()> {
    opening.has_terminal = output::can_ask();
    let is_hosted = output::can_ask() && !opening.incognito;
    // The host starts up while the settings are read. `attach` expects to find one already.
    let mut host =
        (is_hosted && !opening.background).then(|| HostProcess::start(paths)).transpose()?;
    let resolution = resolve_with_trust(paths, &opening)?;
    if let Some(news) = daily::update_notice(paths, &resolution.resolved.spec.settings) {
        output::say(news);
    }
    let first = prompt.map(UserInput::relayed).or_else(|| resolution.declared_prompt());
    let mut open = async |resolution: ResolvedSession| match is_hosted {
        true => host::open(paths, resolution, terminal::hello(), host.take()).await,
        false => resolution.open().await,
    };
    let client = match open(resolution).await {
        Err(error) if failure_of(&error).kind == FailureKind::NoModel && output::can_ask() => {
            login::first_run(paths).await?;
            open(sessions::resolve(paths, opening)?).await?
        }
        opened => opened?,
    };
    terminal::run(client, paths, first).await
}
