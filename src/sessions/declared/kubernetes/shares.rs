//! Dividing `--max-cost` among pods. A pod must keep within it while nobody watches, so its part
//! is set aside beforehand.

use std::sync::Arc;

use tokio::sync::watch;

use crate::agent::SharedBudget;

pub(super) struct BudgetShares {
    at_once: usize,
    budget: Option<Arc<SharedBudget>>,
    counts: watch::Sender<ShareCounts>,
}

/// The sessions that have yet to get a share, and those that hold one.
#[derive(Clone, Copy, Default)]
struct ShareCounts {
    due: usize,
    held: usize,
}

/// One session's part. Dropping it gives back what has not been spent.
pub struct BudgetShare<'a> {
    shares: &'a BudgetShares,
    /// This and `spent` cover all the session's pods in this run.
    amount: Option<f64>,
    pub(super) spent: f64,
}

impl BudgetShares {
    pub fn new(at_once: usize, budget: Option<Arc<SharedBudget>>) -> Self {
        Self { at_once, budget, counts: watch::Sender::default() }
    }

    pub fn expect(&self, sessions: usize) {
        self.counts.send_modify(|counts| counts.due += sessions);
    }

    /// Takes what is left, divided among those that can start now. That is zero only once all is spent.
    pub async fn share(&self, most: Option<f64>) -> BudgetShare<'_> {
        let Self { at_once, budget, counts } = self;
        let is_settled = |counts: &ShareCounts| {
            counts.held == 0 || budget.as_ref().is_none_or(|budget| budget.left() > 0.0)
        };
        let _ = counts.subscribe().wait_for(is_settled).await;
        let ShareCounts { due, held } = *counts.borrow();
        let takers = at_once.saturating_sub(held).min(due).max(1) as f64;
        let most = most.filter(|most| *most > 0.0).unwrap_or(f64::INFINITY);
        let amount = budget.as_ref().map(|budget| (budget.left() / takers).min(most));
        self.charge(amount.unwrap_or_default());
        counts.send_replace(ShareCounts { due: due.saturating_sub(1), held: held + 1 });
        BudgetShare { shares: self, amount, spent: 0.0 }
    }

    fn charge(&self, cost: f64) {
        self.budget.iter().for_each(|budget| budget.charge(cost));
    }
}

impl BudgetShare<'_> {
    /// Returns `None` if the run has no limit.
    pub(super) fn left(&self) -> Option<f64> {
        self.amount.map(|amount| (amount - self.spent).max(0.0))
    }

    pub(super) fn is_spent(&self) -> bool {
        self.left() == Some(0.0)
    }

    /// A pod that is left at work may spend all of its share, so none of that is given back.
    pub(super) fn leave_to_pod(&mut self) {
        self.spent += self.left().unwrap_or_default();
    }
}

impl Drop for BudgetShare<'_> {
    fn drop(&mut self) {
        self.shares.charge(self.spent - self.amount.unwrap_or_default());
        self.shares.counts.send_modify(|counts| counts.held -= 1);
    }
}
