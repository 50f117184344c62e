//! `clyde up`, and `clyde fork --try`, which shares its display.

mod pods;
mod progress;
mod report;

use std::collections::HashSet;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use self::progress::ProgressLines;
use self::report::{answers, say_problems, say_redeclared, show_plan, table};
use crate::agent::SharedBudget;
use crate::config::{Config, Paths};
use crate::error::Exit;
use crate::frontend::output;
use crate::frontend::signals::{Signals, StopSignal};
use crate::host;
use crate::sessions::branches::operations::require_no_ask;
use crate::sessions::declared::kubernetes::{Fleet, HeldSessions};
use crate::sessions::declared::{
    self, Assignment, AssignmentAction, AssignmentChoice, AssignmentEvent, AssignmentOutcome,
    AssignmentSummary, LockedQueue, Scheduler, TrialRequest,
};
use crate::store::{SessionState, Store};
use crate::text::count;

#[derive(clap::Args)]
pub struct UpArgs {
    /// The sessions or families to run, with those they wait for [default: all]
    #[arg(value_name = "NAME", add = super::complete::declarations())]
    names: Vec<String>,
    /// Where they run
    #[arg(long, value_name = "WHERE", default_value = "local")]
    on: RunPlace,
    /// How many may run at once [default: 8, or 50 on Kubernetes]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run only the first N that have work to do
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Stop once all the sessions together have spent this many US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Start over; earlier sessions of these names are renamed, not deleted
    #[arg(long)]
    fresh: bool,
    /// Show what would run, or on Kubernetes the manifests, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Trust this project's settings for this run
    #[arg(long)]
    trust_project: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Return at once. Asks wait for an answer on the board, instead of being denied
    #[arg(long, conflicts_with_all = ["dry_run", "json", "on"])]
    bg: bool,
    /// Stop the pods that an earlier run has left, and bring back what they have done
    #[arg(long, conflicts_with_all = ["dry_run", "json", "bg", "fresh", "limit", "max_cost"])]
    cancel: bool,
    /// Let sessions that are held for a lost pod run again, and pay again for the work that was lost
    #[arg(long, conflicts_with_all = ["dry_run", "json", "bg", "fresh", "limit", "max_cost", "cancel"])]
    unhold: bool,
    /// Start what --bg has queued and can run now
    #[arg(long, hide = true)]
    next: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum RunPlace {
    /// On this machine
    Local,
    /// Each as a Job, through kubectl
    Kubernetes,
}

/// How one run goes about its assignments.
struct RunBounds {
    on: RunPlace,
    at_once: usize,
    max_cost: Option<f64>,
}

pub async fn run(args: UpArgs, paths: Paths) -> Result<()> {
    let UpArgs {
        names, on, jobs, limit, max_cost, fresh, dry_run, trust_project, json, bg, ..
    } = args;
    let at_once = jobs.map_or(if on == RunPlace::Local { 8 } else { 50 }, NonZeroUsize::get);
    // A declaration means the same in every folder of the project.
    let paths = Paths::find(&paths.project.main)?;
    let mut config = Config::load(&paths, trust_project)?;
    if args.cancel || args.unhold {
        let held = if args.unhold { HeldSessions::Unhold } else { HeldSessions::Keep };
        return pods::cancel(&paths, &config, &names, held).await;
    }
    if args.next {
        let store = Store::open_existing(&config.store_dir())?;
        let mut queue = LockedQueue::take(&paths, &store).await?;
        return host::start_queued(&paths, &store, &mut queue).await.map(drop);
    }
    let untrusted = config.untrusted_items();
    if !untrusted.is_empty()
        && output::can_ask()
        && super::trust::ask_at_launch(&paths, &untrusted)?
    {
        config = Config::load(&paths, trust_project)?;
    }
    let selection = AssignmentChoice { names, fresh, trust_project };
    let store = Store::open_existing(&config.store_dir())?;
    let (mut assignments, notices) = declared::select(&paths, &config, &store, &selection).await?;
    notices.iter().for_each(output::say);
    limit.into_iter().for_each(|limit| keep_first(&mut assignments, limit.get()));
    say_redeclared(&assignments)?;
    if dry_run {
        return match on {
            RunPlace::Local => show_plan(&assignments, json),
            RunPlace::Kubernetes => pods::show_manifests(&assignments, json),
        };
    }
    let store = Store::open(&config.store_dir())?;
    let bounds = RunBounds { on, at_once, max_cost };
    if bg {
        return start_in_background(&paths, &store, &assignments, bounds).await;
    }
    let queue = LockedQueue::take_existing(&paths, &store).await?;
    for Assignment { name, .. } in
        assignments.iter().filter(|it| it.action == AssignmentAction::Resume)
    {
        let session = store.require(&paths.project.main, name)?;
        require_no_ask(&session)?;
        let is_in_background =
            queue.is_some() && !session.is_in_pod() && session.state == SessionState::Working;
        ensure!(
            !is_in_background,
            "{name} is at work in the background; `clyde up --bg` adds to that run"
        );
    }
    if let Some(mut queue) = queue {
        let names: HashSet<_> = assignments.iter().map(|it| it.name.as_str()).collect();
        queue.withdraw(|name| names.contains(name))?;
    }
    let (rows, signal) = run_all(&paths, &store, &assignments, bounds).await?;
    report(&rows, json, || table(&assignments, &rows, false))?;
    pods::say_unclaimed(&paths, &store, &selection.names, &assignments)?;
    if let Some(signal) = signal {
        pods::leave_or_cancel(&paths, &config, &assignments, signal).await?;
    }
    finish(&rows, "`clyde up` carries on from here.", None)
}

/// Returns once the first sessions are at work.
async fn start_in_background(
    paths: &Paths,
    store: &Store,
    assignments: &[Assignment],
    bounds: RunBounds,
) -> Result<()> {
    if assignments.iter().all(|it| it.action == AssignmentAction::Skip) {
        output::say("They are all done. `clyde up --fresh` starts them over.");
        return Ok(());
    }
    for Assignment { name, .. } in assignments.iter().filter(|it| it.is_in_pod) {
        store.require(&paths.project.main, name)?.require_no_pod()?;
    }
    let mut queue = LockedQueue::take(paths, store).await?;
    for Assignment { name, .. } in
        assignments.iter().filter(|it| it.action == AssignmentAction::Restart)
    {
        let told = declared::set_aside(store, &paths.project.main, name).await?;
        output::say(format_args!("{name}: {told}"));
    }
    queue.add(assignments, bounds.at_once, bounds.max_cost)?;
    let starts = host::start_queued(paths, store, &mut queue).await?;
    for (name, started) in &starts {
        match started {
            Ok(view) => super::run::say_notices(view),
            Err(error) => output::say(format_args!("{name}: {error:#}")),
        }
    }
    if starts.is_empty() || starts.iter().any(|(_, started)| started.is_ok()) {
        output::say("They run in the background. See `clyde ps` and `clyde board`.");
    }
    if starts.iter().all(|(_, started)| started.is_ok()) {
        Ok(())
    } else {
        Err(Exit::FAILED.into())
    }
}

pub(super) async fn run_trials(paths: &Paths, trial: TrialRequest, json: bool) -> Result<()> {
    let config = Config::load(paths, trial.opening.trust_project)?;
    let store = Store::open_existing(&config.store_dir())?;
    let assignments = declared::trials(paths, &config, &store, trial).await?;
    let bounds = RunBounds { on: RunPlace::Local, at_once: assignments.len(), max_cost: None };
    let (rows, _) = run_all(paths, &store, &assignments, bounds).await?;
    report(&rows, json, || table(&assignments, &rows, true) + &answers(&rows))?;
    let next = "`clyde diff NAME` shows what one of them changed. `clyde pick NAME` lands it, and \
                deletes the others.";
    finish(&rows, "`clyde resume NAME` carries on with one of them.", Some(next))
}

/// Says what to do next, and chooses the exit code.
fn finish(rows: &[AssignmentSummary], if_interrupted: &str, otherwise: Option<&str>) -> Result<()> {
    if rows.iter().any(|row| row.outcome == AssignmentOutcome::Interrupted) {
        output::say(if_interrupted);
        return Err(Exit::INTERRUPTED.into());
    }
    otherwise.into_iter().for_each(output::say);
    if rows.iter().all(|row| row.outcome.is_success()) { Ok(()) } else { Err(Exit::FAILED.into()) }
}

/// Keeps the first few that have work to do. What they wait for comes before them.
fn keep_first(assignments: &mut Vec<Assignment>, limit: usize) {
    let mut due = 0;
    assignments.retain(|it| {
        let counts = it.action != AssignmentAction::Skip && !it.is_in_pod;
        due += usize::from(counts);
        due <= limit || !counts
    });
    if let rest @ 1.. = due.saturating_sub(limit) {
        output::say(format_args!("--limit leaves {} for a later run.", count(rest, "session")));
    }
}

fn dollars(text: &str) -> Result<f64> {
    let amount = text.trim_start_matches('$').parse().ok();
    amount.filter(|it: &f64| it.is_finite() && *it > 0.0).context("expected US dollars, above zero")
}

/// Also returns the signal that has stopped the run, if one has.
async fn run_all(
    paths: &Paths,
    store: &Store,
    assignments: &[Assignment],
    RunBounds { on, at_once, max_cost }: RunBounds,
) -> Result<(Vec<AssignmentSummary>, Option<StopSignal>)> {
    let budget = max_cost.map(SharedBudget::new);
    let fleet = &Fleet::new(on == RunPlace::Kubernetes, at_once, budget.clone());
    fleet.check(paths, assignments).await?;
    let lines = ProgressLines::new(assignments)?;
    let (stop, listener) =
        (CancellationToken::new(), &|index, event: AssignmentEvent<'_>| lines.show(index, event));
    let runner = Scheduler { paths, store, at_once, budget, fleet, stop: stop.clone(), listener };
    let (mut signals, mut stopped_by) = (Signals::listen()?, None);
    let mut running = std::pin::pin!(runner.run(assignments));
    let rows = loop {
        tokio::select! {
            rows = &mut running => break rows,
            signal = signals.next() => {
                // One hang-up may arrive twice.
                if stop.is_cancelled() && signal != StopSignal::HangUp {
                    return Err(Exit::INTERRUPTED.into());
                }
                stop.cancel();
                stopped_by = Some(signal);
            }
        }
    };
    lines.clear()?;
    Ok((rows, stopped_by))
}

fn report(rows: &[AssignmentSummary], json: bool, text: impl FnOnce() -> String) -> Result<()> {
    if json { output::json(&rows) } else { output::report(text()) }?;
    say_problems(rows);
    Ok(())
}
