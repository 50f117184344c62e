//! The interactive terminal: the full one, and plain lines where that cannot or should not be had.

mod app;
mod backlog;
mod calls;
pub mod draw;
mod full;
pub mod input;
mod messages;
mod plain;
mod preview;
mod status;
mod stream;
mod transcript;
mod tty;

use std::io::{self, IsTerminal};

use anyhow::Result;

use crate::agent::{Event, UserInput};
use crate::config::Paths;
use crate::env;
use crate::frontend::signals::Signals;
use crate::sessions::SessionHandle;
use crate::store::Session;

/// Runs until the session closes. `first` is sent as if the user had typed it.
pub async fn run(mut link: SessionHandle, paths: &Paths, first: Option<UserInput>) -> Result<()> {
    let signals = Signals::listen()?;
    // The notices of the launch come first, and are shown below the turns that are recalled.
    let mut opening = Vec::new();
    let wants_plain = loop {
        let Some(event) = link.events.recv().await else { return Ok(()) };
        if let Event::Opened { status, .. } = &event {
            let wants_plain = status.terminal.plain;
            opening.insert(0, event);
            break wants_plain;
        }
        opening.push(event);
    };
    if can_redraw() && !wants_plain {
        full::run(link, paths, signals, opening, first).await
    } else {
        plain::run(link, signals, opening, first).await
    }
}

/// The index of the session that the user picks.
pub fn pick_session(sessions: &[Session], wants_plain: bool) -> Result<Option<usize>> {
    let menu = super::menu::Menu::of_sessions(sessions);
    if can_redraw() && !wants_plain { full::pick(menu) } else { plain::pick(&menu) }
}

fn can_redraw() -> bool {
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && env::get("TERM").is_none_or(|term| term != "dumb")
}
