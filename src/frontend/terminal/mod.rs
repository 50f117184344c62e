//! The interactive terminal: the full one, and plain lines where that cannot or should not be had.

mod agent_screen;
mod app;
mod backlog;
mod board;
mod calls;
mod console;
pub mod draw;
mod full;
pub mod input;
mod messages;
mod picker;
mod plain;
mod preview;
mod status;
mod stream;
mod transcript;
mod tty;
mod viewer;

use std::io::{self, IsTerminal};

use anyhow::Result;
pub use messages::hello;

use self::console::Console;
use crate::config::Paths;
use crate::env;
use crate::error::{Exit, usage};
use crate::frontend::signals::Signals;
use crate::protocol::{SessionClient, UserInput};
use crate::store::Session;

/// Runs until the session closes. `first` is sent as if the user had typed it.
pub async fn run(
    mut client: SessionClient,
    paths: &Paths,
    mut first: Option<UserInput>,
) -> Result<()> {
    let mut signals = Signals::listen()?;
    if can_redraw()
        && client.view.status.screen.is_some()
        && agent_screen::run(&mut client, &mut signals, first.take()).await?.is_break()
    {
        return Ok(());
    }
    if can_redraw() && !client.view.status.terminal.plain {
        full::run(client, paths, signals, first).await
    } else {
        plain::run(client, signals, first).await
    }
}

pub async fn show_board(paths: &Paths, covers_all: bool) -> Result<()> {
    if !can_redraw() {
        return Err(usage("the board needs a terminal that can redraw; use `clyde ps --watch`"));
    }
    let mut console = Console::new(Signals::listen()?)?;
    full::visit_board(&mut console, paths, covers_all, None).await?;
    if console.is_stopped { Err(Exit::INTERRUPTED.into()) } else { Ok(()) }
}

/// The index of the session that the user picks.
pub fn pick_session(
    sessions: &[Session],
    paths: &Paths,
    wants_plain: bool,
) -> Result<Option<usize>> {
    let menu = super::menu::Menu::of_sessions(sessions);
    if can_redraw() && !wants_plain { picker::pick(menu, paths) } else { plain::pick(&menu) }
}

fn can_redraw() -> bool {
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && env::get("TERM").is_none_or(|term| term != "dumb")
}
