//! Running one command in bash, and putting what came of it into words.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::guard::{Asker, CommandGuard};
use super::jobs::{JobOrigin, Jobs, MAX_SHOWN_BYTES, OutputLog, can_read_tasks, describe};
use super::launcher::{self, BashLauncher};
use crate::process::{Child, OutputStream, Spool};
use crate::tools::outputs::{self, OutputKind};
use crate::tools::{ToolContext, ToolOutput};

pub const TIMEOUT_ADVICE: &str = " Give it a longer timeout, or use run_in_background.";
pub const JOB_ADVICE: &str = " You will be told when it ends.";
const PROGRESS_PERIOD: Duration = Duration::from_millis(50);
/// Up to this much output, shortening costs less than handing the work to another thread.
const QUICK_BYTES: u64 = 128 << 10;
/// Each job holds a few descriptors, of which a process often has only 1,024.
const MAX_RUNNING_JOBS: usize = 100;

pub struct BashScript<'a> {
    pub command: &'a str,
    /// What it is called if it becomes a job.
    pub title: &'a str,
    pub launcher: BashLauncher,
    pub output_kind: OutputKind,
    pub guard: Option<Arc<CommandGuard>>,
    pub asker: Option<Asker<'a>>,
    cwd: PathBuf,
}

pub struct FinishedCommand {
    /// The output, cut to size.
    pub text: String,
    /// Where the shell was when it exited, if it had moved.
    pub folder: Option<PathBuf>,
    /// What the sandbox refused it.
    pub refusals: Vec<String>,
    ending: CommandEnd,
    /// What became of the processes that it left running.
    left_running: Option<String>,
    removed: Vec<String>,
    hook_response: Value,
}

enum CommandEnd {
    Exited(ExitStatus),
    /// grep says so with an exit code of 1, which is no failure.
    NoMatch,
    TimedOut(Duration),
    Interrupted,
    /// The user has sent it to the background.
    RunsOn,
}

impl<'a> BashScript<'a> {
    pub fn new(command: &'a str, cwd: PathBuf, context: &ToolContext) -> Self {
        let launcher = BashLauncher::new(context);
        let output_kind = OutputKind::Document;
        Self { command, title: command, launcher, output_kind, guard: None, asker: None, cwd }
    }

    /// Returns what to tell the model.
    pub fn run_in_background(mut self, context: &ToolContext, jobs: &Jobs) -> Result<String> {
        ensure!(
            has_room(jobs),
            "{MAX_RUNNING_JOBS} jobs are running, which is the limit; end some with TaskStop"
        );
        self.launcher.streams_apart = false;
        let child = self.launcher.start(self.command, &self.cwd)?;
        let id = self.adopt(context, jobs, child, OutputLog::default(), JobOrigin::Background)?;
        self.launcher.start_ahead();
        let reading = if can_read_tasks(context) {
            " TaskOutput reads its output and TaskStop ends it."
        } else {
            ""
        };
        Ok(format!("Started {id} in the background. You will be told when it ends.{reading}"))
    }

    fn adopt(
        &self,
        context: &ToolContext,
        jobs: &Jobs,
        child: Child,
        log: OutputLog,
        origin: JobOrigin,
    ) -> Result<String> {
        self.guard.iter().for_each(|guard| guard.write_later_notes_to(log.clone()));
        jobs.adopt(context, self.title, child, log, origin)
    }

    pub async fn run(
        mut self,
        context: &ToolContext,
        jobs: &Jobs,
        timeout: Duration,
        progress: &(dyn Fn(&str) + Sync),
        cancel: &CancellationToken,
    ) -> Result<FinishedCommand> {
        let mut child = self.launcher.start(self.command, &self.cwd)?;
        let (log, printed) = (OutputLog::default(), Notify::new());
        let mut streams = self.launcher.streams_apart.then(<[Spool; 2]>::default);
        let mut collect = |stream: OutputStream, bytes: &[u8]| {
            log.lock().push(bytes);
            printed.notify_one();
            if let Some(streams) = &mut streams {
                streams[stream as usize].push(bytes);
            }
        };
        let mut shown = 0;
        let asker = self.asker.take();
        let time_is_up = async move {
            match asker {
                Some(mut asker) => asker.ask_for(timeout).await,
                None => tokio::time::sleep(timeout).await,
            }
        };
        let ending = tokio::select! {
            status = child.read_to_exit(&mut collect) => CommandEnd::Exited(status?),
            () = time_is_up => CommandEnd::TimedOut(timeout),
            () = cancel.cancelled() => CommandEnd::Interrupted,
            () = jobs.until_sent_to_background(), if has_room(jobs) => CommandEnd::RunsOn,
            never = keep_showing(&log, &printed, &mut shown, progress) => match never {},
        };
        let runs_on = matches!(ending, CommandEnd::RunsOn);
        let folder = matches!(ending, CommandEnd::Exited(_))
            .then(|| launcher::last_folder(&mut child))
            .flatten();
        if matches!(ending, CommandEnd::TimedOut(_) | CommandEnd::Interrupted) {
            child.end(&mut collect).await;
        }
        show_new(&log, &mut shown, progress);

        let (kind, is_long) = (self.output_kind, log.lock().len() > QUICK_BYTES);
        let text = if is_long && matches!(ending, CommandEnd::Interrupted) {
            // The user waits for the prompt, and a flood takes long to fold.
            outputs::ends(context, &log)
        } else if is_long {
            let (context, log) = (context.clone(), log.clone());
            tokio::task::spawn_blocking(move || outputs::excerpt(&context, &log, kind)).await?
        } else {
            outputs::excerpt(context, &log, kind)
        };
        let found_nothing = matches!(ending, CommandEnd::Exited(it) if it.code() == Some(1))
            && ends_in_grep(self.command)
            && (text.is_empty() || !self.command.contains("&&"));
        let ending = if found_nothing { CommandEnd::NoMatch } else { ending };
        let [stdout, stderr] = match streams {
            Some(streams) => streams.map(|s| s.excerpt(0, MAX_SHOWN_BYTES, |_| String::new())),
            None => [text.clone(), String::new()],
        };
        let interrupted = matches!(ending, CommandEnd::TimedOut(_) | CommandEnd::Interrupted);
        let hook_response = json!({"stdout": stdout, "stderr": stderr, "interrupted": interrupted});
        let removed = child.removed().iter().map(|file| context.paths.shown(file)).collect();
        let left_running = if runs_on {
            Some(self.adopt(context, jobs, child, log, JobOrigin::Background)?)
        } else if !child.has_processes() {
            // This frees its keeper for the next shell.
            drop(child);
            None
        } else if has_room(jobs) {
            Some(format!("is now {}", self.adopt(context, jobs, child, log, JobOrigin::Left)?))
        } else {
            child.end(&mut |_, _| ()).await;
            Some(format!("was ended, as {MAX_RUNNING_JOBS} jobs are running already"))
        };
        self.launcher.start_ahead();
        let refusals = self.guard.map(|guard| guard.finish()).unwrap_or_default();
        Ok(FinishedCommand { text, folder, refusals, ending, left_running, removed, hook_response })
    }
}

impl FinishedCommand {
    pub fn failed(&self) -> bool {
        match self.ending {
            CommandEnd::Exited(status) => !status.success(),
            CommandEnd::NoMatch | CommandEnd::RunsOn => false,
            CommandEnd::TimedOut(_) | CommandEnd::Interrupted => true,
        }
    }

    pub fn into_output(mut self, notes: Vec<String>) -> ToolOutput {
        let is_error = self.failed();
        let mut lines = vec![self.text.trim_end().to_owned()];
        lines.retain(|text| !text.is_empty());
        lines.extend(match self.ending {
            CommandEnd::Exited(_) if !is_error => lines.is_empty().then(|| "(no output)".into()),
            CommandEnd::Exited(status) => Some(format!("[The command {}]", describe(status))),
            CommandEnd::NoMatch => Some("(exit code 1: no matches)".into()),
            CommandEnd::TimedOut(after) => Some(format!(
                "[The command timed out after {after:?} and was ended.{TIMEOUT_ADVICE}]"
            )),
            CommandEnd::RunsOn => self
                .left_running
                .take()
                .map(|id| format!("[Sent to the background by the user, as {id}.{JOB_ADVICE}]")),
            CommandEnd::Interrupted => Some(super::COMMAND_INTERRUPTED.into()),
        });
        lines.extend(self.left_running.map(|fate| format!("[What it left running {fate}]")));
        lines.extend(self.removed.iter().map(|file| {
            format!("[The sandbox removed {file}: changing git's settings needs the user's yes]")
        }));
        lines.extend(self.refusals.into_iter().chain(notes));
        ToolOutput {
            is_error,
            hook_response: Some(self.hook_response),
            ..ToolOutput::text(lines.join("\n"))
        }
    }
}

/// Whether the exit code is that of a search, as far as the words show.
fn ends_in_grep(command: &str) -> bool {
    let words = shlex::split(command.trim().lines().last().unwrap_or_default()).unwrap_or_default();
    let is_joint = |word: &String| ["|", "&&", "||"].contains(&&**word) || word.ends_with(';');
    let last = words.rsplit(is_joint).next().unwrap_or_default();
    let program = last.iter().map(String::as_str).find(|word| *word != "git");
    let may_exit_sooner = words.iter().any(|word| word == "set" || word.starts_with("exit"));
    matches!(program, Some("grep" | "egrep" | "fgrep" | "rg")) && !may_exit_sooner
}

fn has_room(jobs: &Jobs) -> bool {
    jobs.list().iter().filter(|job| job.running).count() < MAX_RUNNING_JOBS
}

async fn keep_showing(
    log: &OutputLog,
    printed: &Notify,
    shown: &mut u64,
    progress: &(dyn Fn(&str) + Sync),
) -> std::convert::Infallible {
    loop {
        printed.notified().await;
        tokio::time::sleep(PROGRESS_PERIOD).await;
        show_new(log, shown, progress);
    }
}

/// Of a flood, only the latest part is shown.
fn show_new(log: &OutputLog, shown: &mut u64, progress: &(dyn Fn(&str) + Sync)) {
    let log = log.lock();
    let end = log.whole_len();
    if end > *shown {
        progress(&log.text(log.ending(MAX_SHOWN_BYTES).max(*shown)..end));
        *shown = end;
    }
}
