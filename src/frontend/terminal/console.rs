//! The terminal, as a session and the board take turns to use it.

use std::time::Instant;

use anyhow::{Context, Result};

use super::input::keys::KeyReader;
use super::tty::Tty;
use crate::frontend::signals::Signals;

pub struct Console {
    pub signals: Signals,
    pub keys: KeyReader,
    pub tty: Tty,
    /// A signal has told clyde to end.
    pub is_stopped: bool,
}

impl Console {
    pub fn new(signals: Signals) -> Result<Self> {
        let tty = Tty::new().context("cannot set up the terminal; try TERM=dumb")?;
        Ok(Self { signals, keys: KeyReader::listen()?, tty, is_stopped: false })
    }
}

pub async fn sleep_until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}
