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
    /// The session's own `maxCost`.
    most: Option<f64>,
    is_held: bool,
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

    pub async fn share(&self, most: Option<f64>) -> BudgetShare<'_> {
        let most = most.filter(|most| *most > 0.0);
        let mut share =
            BudgetShare { shares: self, most, is_held: false, amount: None, spent: 0.0 };
        share.take().await;
        share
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

    /// Counts what a lost pod may have spent unseen against the run, and gives up the share.
    pub(super) fn write_off(&mut self, unseen: f64) {
        self.shares.charge(unseen);
        self.give_back();
    }

    /// Takes a new share if the last was written off.
    pub(super) async fn renew(&mut self) {
        if !self.is_held {
            self.shares.expect(1);
            self.take().await;
        }
    }

    /// A pod that is left at work may spend all of its share, so none of that is given back.
    pub(super) fn leave_to_pod(&mut self) {
        self.spent += self.left().unwrap_or_default();
    }

    /// Takes what is left, divided among those that can start now. That is zero only once all is spent.
    async fn take(&mut self) {
        let BudgetShares { at_once, budget, counts } = self.shares;
        let is_settled = |counts: &ShareCounts| {
            counts.held == 0 || budget.as_ref().is_none_or(|budget| budget.left() > 0.0)
        };
        let _ = counts.subscribe().wait_for(is_settled).await;
        let ShareCounts { due, held } = *counts.borrow();
        let takers = at_once.saturating_sub(held).min(due).max(1) as f64;
        let most = self.most.unwrap_or(f64::INFINITY);
        let part = budget.as_ref().map(|budget| (budget.left() / takers).min(most));
        self.shares.charge(part.unwrap_or_default());
        (self.amount, self.is_held) = (part.map(|part| self.spent + part), true);
        counts.send_replace(ShareCounts { due: due.saturating_sub(1), held: held + 1 });
    }

    fn give_back(&mut self) {
        if std::mem::take(&mut self.is_held) {
            self.shares.charge(self.spent - self.amount.unwrap_or_default());
            self.shares.counts.send_modify(|counts| counts.held -= 1);
        }
    }
}

impl Drop for BudgetShare<'_> {
    fn drop(&mut self) {
        self.give_back();
    }
}
