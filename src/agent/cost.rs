//! What a run has spent, counted across its sub-agents and side requests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::budget::SharedBudget;
use crate::conversation::Usage;
use crate::protocol::{Denial, TurnEnd, TurnLimit, TurnOutcome};
use crate::spec::Settings;
use crate::text::{count, money};

pub struct CostTracker(Mutex<CostTotals>);

/// What counts against `maxCost`, `maxTurns` and `timeLimit`.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct RunSpending {
    cost: f64,
    rounds: u32,
    time: Duration,
}

#[derive(Default)]
struct CostTotals {
    session: Usage,
    run_cost: f64,
    run_rounds: u32,
    run_time: Duration,
    /// When the time of the turn under way began to count.
    counted_from: Option<Instant>,
    turn: TurnOutcome,
    /// Charges made where no journal was at hand.
    unjournaled: Vec<(String, Usage)>,
    budget: Option<Arc<SharedBudget>>,
}

impl CostTracker {
    pub fn new(earlier_runs: &BTreeMap<String, Usage>) -> Self {
        let mut totals = CostTotals::default();
        earlier_runs.values().for_each(|usage| totals.session += *usage);
        Self(Mutex::new(totals))
    }

    pub fn draw_on(&self, budget: Option<Arc<SharedBudget>>) {
        self.0.lock().budget = budget;
    }

    pub fn session_total(&self) -> Usage {
        self.0.lock().session
    }

    pub fn of_run(&self) -> RunSpending {
        let totals = self.0.lock();
        RunSpending { cost: totals.run_cost, rounds: totals.run_rounds, time: totals.run_time }
    }

    /// Counts what an earlier process spent in this run.
    pub fn carry_over(&self, RunSpending { cost, rounds, time }: RunSpending) {
        let mut totals = self.0.lock();
        totals.run_cost += cost;
        totals.run_rounds += rounds;
        totals.run_time += time;
    }

    pub(super) fn charge(&self, model: &str, usage: Usage) {
        let mut totals = self.0.lock();
        totals.session += usage;
        totals.run_cost += usage.cost;
        totals.budget.iter().for_each(|budget| budget.charge(usage.cost));
        *totals.turn.usage.entry(model.into()).or_default() += usage;
    }

    pub(super) fn charge_later(&self, model: &str, usage: Usage) {
        self.0.lock().unjournaled.push((model.into(), usage));
    }

    pub(super) fn take_unrecorded(&self) -> Vec<(String, Usage)> {
        std::mem::take(&mut self.0.lock().unjournaled)
    }

    pub(super) fn count_round(&self, model_time: Duration) {
        let mut totals = self.0.lock();
        totals.run_rounds += 1;
        totals.turn.rounds += 1;
        totals.turn.model_time += model_time;
    }

    pub fn count_denial(&self, denial: Denial) {
        self.0.lock().turn.denied.push(denial);
    }

    /// Where a user is there to carry on, rounds and time start again with their next message.
    /// Money never does.
    pub fn restart_limits(&self) {
        let mut totals = self.0.lock();
        (totals.run_rounds, totals.run_time) = (0, Duration::ZERO);
    }

    /// Starts or stops the clock of `timeLimit`.
    pub fn count_time(&self, counts: bool) {
        let mut totals = self.0.lock();
        let earlier = std::mem::replace(&mut totals.counted_from, counts.then(Instant::now));
        totals.run_time += earlier.map_or(Duration::ZERO, |it| it.elapsed());
    }

    /// How many calls have been denied in the work on this input.
    pub fn denials(&self) -> usize {
        self.0.lock().turn.denied.len()
    }

    /// Closes the account of one input.
    pub fn settle(&self, took: Duration) -> TurnOutcome {
        self.count_time(false);
        TurnOutcome { took, ..std::mem::take(&mut self.0.lock().turn) }
    }

    pub(super) fn rounds(&self) -> u32 {
        self.0.lock().run_rounds
    }

    pub fn time_left(&self, settings: &Settings) -> Option<Duration> {
        let totals = self.0.lock();
        let of_turn = totals.counted_from.map_or(Duration::ZERO, |it| it.elapsed());
        Some(settings.time_limit?.duration().saturating_sub(totals.run_time + of_turn))
    }

    /// What to say of a model whose price is not known, if the run has a limit in dollars.
    pub fn unpriced_warning(&self, settings: &Settings, model: &str) -> Option<String> {
        let has_budget = self.0.lock().budget.as_ref().is_some_and(|it| it.limit().is_finite());
        let limit = settings.max_cost.map(|_| "maxCost").or(has_budget.then_some("--max-cost"))?;
        Some(format!("{limit} cannot stop {model}, whose price is not known; set it in `models`"))
    }

    pub fn over_cost(&self, settings: &Settings) -> Option<TurnEnd> {
        if let Some(budget) = self.0.lock().budget.as_ref().filter(|it| it.left() == 0.0) {
            let text = match (budget.is_share, money(budget.limit())) {
                (true, share) => format!("spent its pod's share of --max-cost, {share}"),
                (false, limit) => format!("spent the {limit} that --max-cost allows it"),
            };
            return Some(stopped(TurnLimit::Cost, &text));
        }
        let spent = self.0.lock().run_cost;
        let limit = settings.max_cost.filter(|limit| spent >= *limit)?;
        let text = format!("spent {} of the {} that maxCost allows", money(spent), money(limit));
        Some(stopped(TurnLimit::Cost, &text))
    }
}

pub fn out_of_rounds(limit: u32) -> TurnEnd {
    let requests = count(limit as usize, "request");
    stopped(TurnLimit::Turns, &format!("made the {requests} that maxTurns allows"))
}

pub fn out_of_time() -> TurnEnd {
    stopped(TurnLimit::Time, "used the time that timeLimit allows")
}

fn stopped(limit: TurnLimit, cause: &str) -> TurnEnd {
    TurnEnd::Limit(limit, format!("stopped: this run has {cause}. Resume the session to carry on."))
}
