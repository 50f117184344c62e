//! `clyde up`, and `clyde fork --try`, which shares its display.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Paths};
use crate::error::Exit;
use crate::frontend::output;
use crate::frontend::signals::{Signals, StopSignal};
use crate::process;
use crate::protocol::wire::ClientRole;
use crate::sessions::declared::{
    self, Job, JobEvent, JobOutcome, JobRow, JobRunner, JobSelection, Trial,
};
use crate::store::Store;
use crate::text::{self, printable};

#[derive(clap::Args)]
pub struct UpArgs {
    /// The sessions to run, with those they are forks of [default: all]
    #[arg(value_name = "NAME", add = super::complete::declarations())]
    names: Vec<String>,
    /// How many may run at once
    #[arg(long, short, value_name = "N", default_value = "8")]
    jobs: NonZeroUsize,
    /// Start over; earlier sessions of these names are renamed, not deleted
    #[arg(long)]
    fresh: bool,
    /// Show what would run, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Trust this project's settings for this run
    #[arg(long)]
    trust_project: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Return at once. Asks wait for an answer on the board, instead of being denied
    #[arg(long, conflicts_with_all = ["dry_run", "json"])]
    bg: bool,
    /// This is the process that --bg starts
    #[arg(long, hide = true)]
    detached: bool,
}

/// All that the detached process prints, unless it ends before any session has opened.
const UNDER_WAY: &[u8] = b"\0";
const DETACHED: [&str; 2] = ["up", "--detached"];

pub fn leave_terminal_if_detached() {
    if std::env::args_os().skip(1).take(2).eq(DETACHED) {
        process::leave_terminal();
    }
}

/// Returns once the first sessions are there. Until then the other process can say why they fail.
fn start_detached(paths: &Paths, at_once: NonZeroUsize, selection: &JobSelection) -> Result<()> {
    let mut command = process::direct(process::own_program()?);
    command.arg0("clyde").args(DETACHED).arg(format!("--jobs={at_once}"));
    command.args(selection.fresh.then_some("--fresh"));
    command.args(selection.trust_project.then_some("--trust-project"));
    command.arg("--").args(&selection.names).current_dir(&paths.cwd);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child
        .stderr
        .take()
        .map(|mut said| std::io::copy(&mut said, &mut std::io::stderr()))
        .transpose()?;
    let mut printed = Vec::new();
    child.stdout.take().map(|mut table| table.read_to_end(&mut printed)).transpose()?;
    if printed != UNDER_WAY {
        output::write(&printed)?;
        return if child.wait()?.success() { Ok(()) } else { Err(Exit::FAILED.into()) };
    }
    output::say("They run in the background. See `clyde ps` and `clyde board`.");
    Ok(())
}

pub async fn run(args: UpArgs, paths: Paths) -> Result<()> {
    let UpArgs { names, jobs: at_once, fresh, dry_run, trust_project, json, bg, detached } = args;
    // A declaration means the same in every folder of the project.
    let paths = Paths::find(&paths.project.main)?;
    let config = Config::load(&paths, trust_project)?;
    let selection = JobSelection { names, fresh, trust_project };
    let jobs =
        declared::select(&paths, &config, &Store::open_existing(&config.store_dir())?, &selection)?;
    for Job { name, .. } in jobs.iter().filter(|job| job.redeclared) {
        output::say(format_args!(
            "{name} was redeclared after it began; `clyde up --fresh {}` starts it over.",
            shlex::try_quote(name)?
        ));
    }
    if dry_run {
        return show_plan(&jobs, json);
    }
    if bg {
        return start_detached(&paths, at_once, &selection);
    }
    let store = Store::open(&config.store_dir())?;
    let role = if detached { ClientRole::Driver } else { ClientRole::Viewer };
    let rows = run_jobs(&paths, &store, &jobs, at_once.get(), role, json).await?;
    finish(&rows, "`clyde up` carries on from here.", None)
}

pub(super) async fn run_trials(paths: &Paths, trial: Trial, json: bool) -> Result<()> {
    let config = Config::load(paths, trial.opening.trust_project)?;
    let store = Store::open_existing(&config.store_dir())?;
    let jobs = declared::trials(paths, &config, &store, trial).await?;
    let rows = run_jobs(paths, &store, &jobs, jobs.len(), ClientRole::Viewer, json).await?;
    let next = "`clyde diff NAME` shows what one of them changed, and `clyde merge NAME` takes it.";
    finish(&rows, "`clyde resume NAME` carries on with one of them.", Some(next))
}

/// Says what to do next, and chooses the exit code.
fn finish(rows: &[JobRow], if_interrupted: &str, otherwise: Option<&str>) -> Result<()> {
    if rows.iter().any(|row| row.outcome == JobOutcome::Interrupted) {
        output::say(if_interrupted);
        return Err(Exit::INTERRUPTED.into());
    }
    otherwise.into_iter().for_each(output::say);
    if rows.iter().all(|row| row.outcome.is_success()) { Ok(()) } else { Err(Exit::FAILED.into()) }
}

fn show_plan(jobs: &[Job], json: bool) -> Result<()> {
    if json {
        let entry = |Job { name, from, action, redeclared, verify, .. }: &Job| json!({"name": name, "action": action, "from": from, "verify": verify, "redeclared": redeclared});
        return output::json(&jobs.iter().map(entry).collect::<Vec<_>>());
    }
    let row = |job: &Job| {
        let action = word(&job.action) + if job.redeclared { " (redeclared)" } else { "" };
        vec![job.name.clone(), action, word(&job.from), word(&job.verify)]
    };
    output::show(text::table(&["SESSION", "ACTION", "FROM", "VERIFY"], jobs.iter().map(row)))
}

/// Runs the jobs with a live line for each, and prints the table.
async fn run_jobs(
    paths: &Paths,
    store: &Store,
    jobs: &[Job],
    at_once: usize,
    role: ClientRole,
    json: bool,
) -> Result<Vec<JobRow>> {
    let lines = ProgressLines::new(jobs)?;
    let (stop, opening) = (CancellationToken::new(), RefCell::new(BTreeSet::new()));
    let listener = &|index, event: JobEvent<'_>| {
        match event {
            JobEvent::Began => drop(opening.borrow_mut().insert(index)),
            JobEvent::Opened | JobEvent::Ended(_) => drop(opening.borrow_mut().remove(&index)),
            _ => {}
        }
        let is_under_way = matches!(event, JobEvent::Opened) && opening.borrow().is_empty();
        lines.show(index, event);
        if role == ClientRole::Driver && is_under_way {
            // Whoever started this reads on to the end of what it says.
            let _ = output::write(UNDER_WAY);
            let _ = File::create("/dev/null").map(|null| {
                rustix::stdio::dup2_stdout(&null).and(rustix::stdio::dup2_stderr(&null))
            });
        }
    };
    let runner = JobRunner { paths, store, at_once, role, stop: stop.clone(), listener };
    let mut signals = Signals::listen()?;
    let mut running = std::pin::pin!(runner.run(jobs));
    let rows = loop {
        tokio::select! {
            rows = &mut running => break rows,
            signal = signals.next() => {
                // One hang-up may arrive twice.
                if stop.is_cancelled() && signal != StopSignal::HangUp {
                    return Err(Exit::INTERRUPTED.into());
                }
                stop.cancel();
            }
        }
    };
    lines.all.clear()?;
    if json {
        output::json(&rows)?
    } else {
        output::show(table(&rows))?
    }
    for row in &rows {
        if let Some(problem) = &row.problem {
            output::say(format_args!("{}: {problem}", row.name));
        }
    }
    Ok(rows)
}

/// Without a terminal, each job prints one line as it begins and one as it ends.
struct ProgressLines<'a> {
    jobs: &'a [Job],
    all: MultiProgress,
    bars: Vec<ProgressBar>,
}

impl<'a> ProgressLines<'a> {
    fn new(jobs: &'a [Job]) -> Result<Self> {
        let width = jobs.iter().map(|job| job.name.chars().count()).max().unwrap_or(0).min(40);
        let template = format!("{{spinner}} {{prefix:{width}!}} {{elapsed:>4}} {{wide_msg}}");
        let (all, style) = (MultiProgress::new(), ProgressStyle::with_template(&template)?);
        let bar = |job: &Job| {
            let bar = all.add(ProgressBar::new_spinner().with_style(style.clone()));
            bar.with_prefix(printable(&job.name).into_owned())
        };
        let bars = jobs.iter().map(bar).collect();
        Ok(Self { jobs, all, bars })
    }

    fn show(&self, index: usize, event: JobEvent<'_>) {
        let (name, bar) = (&self.jobs[index].name, &self.bars[index]);
        let say = |text: &str| self.all.suspend(|| output::say(format_args!("{name}: {text}")));
        match event {
            JobEvent::Began if self.all.is_hidden() => say("running"),
            JobEvent::Began => {
                bar.reset_elapsed();
                bar.enable_steady_tick(Duration::from_millis(120));
            }
            JobEvent::Opened => {}
            JobEvent::Doing(what) => bar.set_message(printable(&what).into_owned()),
            JobEvent::Notice(text) => say(&text),
            JobEvent::Ended(row) if self.all.is_hidden() => say(&word(&row.outcome)),
            JobEvent::Ended(row) => bar.finish_with_message(word(&row.outcome)),
        }
    }
}

fn table(rows: &[JobRow]) -> String {
    let cells = |row: &JobRow| {
        vec![
            row.name.clone(),
            word(&row.outcome) + if row.redeclared { " (redeclared)" } else { "" },
            word(&row.verify),
            word(&row.files_changed),
            row.usage.shown_cost(),
            format!("{:.1}s", row.seconds),
        ]
    };
    text::table(&["SESSION", "OUTCOME", "VERIFY", "FILES", "COST", "TIME"], rows.iter().map(cells))
}

/// A cell says what the JSON says.
fn word(value: &impl Serialize) -> String {
    match json!(value) {
        serde_json::Value::Null => "-".into(),
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    }
}
