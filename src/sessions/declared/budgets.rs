//! The `--max-cost` of a run in the background. Its sessions have a process each, so they share a file.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::assignment::{AssignmentRecord, BudgetId};
use super::folders::lock_name;
use crate::agent::SharedBudget;
use crate::config::Paths;
use crate::sessions::OpenRequest;
use crate::store::Session;

pub(super) fn create(paths: &Paths, limit: f64) -> Result<BudgetId> {
    let id = BudgetId(uuid::Uuid::new_v4().as_u64_pair().1);
    open(paths, id).set_limit(limit).map(|()| id)
}

pub(super) fn open(paths: &Paths, BudgetId(id): BudgetId) -> Arc<SharedBudget> {
    SharedBudget::in_file(folder(paths).join(format!("{id:x}")))
}

/// Removes the project's budgets. One that stays does no harm.
pub(super) fn remove_all(paths: &Paths) {
    let _ = std::fs::remove_dir_all(folder(paths));
}

/// The budget that an open session draws on. A run of `-p` is no part of the run in the background.
pub fn budget_of(
    paths: &Paths,
    opening: &OpenRequest,
    session: &Session,
) -> Option<Arc<SharedBudget>> {
    match opening.attended {
        true => Some(open(paths, AssignmentRecord::of(session)?.budget?)),
        false => opening.budget.clone(),
    }
}

fn folder(paths: &Paths) -> PathBuf {
    paths.clyde_home.join("budgets").join(lock_name(&paths.project.main))
}
