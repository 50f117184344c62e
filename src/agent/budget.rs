//! The US dollars that several sessions may spend between them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::files;

#[derive(Debug)]
pub struct SharedBudget {
    place: BalancePlace,
    /// It is one pod's part of a larger budget.
    pub is_share: bool,
}

#[derive(Debug)]
enum BalancePlace {
    Memory(Mutex<Balance>),
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Balance {
    limit: f64,
    spent: f64,
}

impl SharedBudget {
    pub fn new(limit: f64) -> Arc<Self> {
        Self::in_memory(limit, false)
    }

    pub fn share(limit: f64) -> Arc<Self> {
        Self::in_memory(limit, true)
    }

    fn in_memory(limit: f64, is_share: bool) -> Arc<Self> {
        let place = BalancePlace::Memory(Mutex::new(Balance { limit, spent: 0.0 }));
        Arc::new(Self { place, is_share })
    }

    /// Sessions in different processes share this one. If the file cannot be read, nothing is left.
    pub fn in_file(file: PathBuf) -> Arc<Self> {
        Arc::new(Self { place: BalancePlace::File(file), is_share: false })
    }

    pub fn limit(&self) -> f64 {
        self.balance().limit
    }

    pub fn set_limit(&self, limit: f64) -> Result<()> {
        self.change(|balance| balance.limit = limit)
    }

    pub fn charge(&self, cost: f64) {
        // A disk that cannot take this cannot take the journal either, and that stops the turn.
        let _ = self.change(|balance| balance.spent += cost);
    }

    pub fn left(&self) -> f64 {
        let Balance { limit, spent } = self.balance();
        // Sums of prices are not exact.
        if limit - spent < 1e-9 { 0.0 } else { limit - spent }
    }

    fn balance(&self) -> Balance {
        match &self.place {
            BalancePlace::Memory(balance) => *balance.lock(),
            BalancePlace::File(file) => files::read_json(file, Into::into).unwrap_or_default(),
        }
    }

    fn change(&self, edit: impl FnOnce(&mut Balance)) -> Result<()> {
        match &self.place {
            BalancePlace::Memory(balance) => edit(&mut balance.lock()),
            BalancePlace::File(file) => files::update_json(file, Into::into, edit)?,
        }
        Ok(())
    }
}
