//! The picker of `clyde resume`, which runs before any session is open.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;

use super::draw::screen::{Screen, Size};
use super::input::dialog::{Dialog, DialogReply};
use super::input::keys;
use super::tty::Tty;
use crate::config::Paths;
use crate::frontend::menu::Menu;
use crate::frontend::signals::SignalOverride;
use crate::sessions::archive::search::ContentSearch;

/// Returns the index of the session that the user picks, or `None` if they cancel.
pub fn pick(menu: Menu, paths: &Paths) -> Result<Option<usize>> {
    static STOPPED: AtomicBool = AtomicBool::new(false);
    extern "C" fn stop(_: libc::c_int) {
        STOPPED.store(true, Relaxed);
        keys::wake_reader();
    }
    // The reader can be woken only once it has been used.
    crossterm::event::poll(Duration::ZERO)?;
    // SAFETY: `stop` only sets a flag and raises a signal.
    let divert = |signal| unsafe { SignalOverride::new(signal, stop as *const () as _) };
    let _diversions = [libc::SIGINT, libc::SIGTERM].map(divert);

    let (_tty, mut screen) = (Tty::new()?, Screen::of_stdout());
    let mut dialog = Dialog::of_sessions(menu, ContentSearch::new(paths));
    let mut reply = None;
    while reply.is_none() && !STOPPED.load(Relaxed) {
        let size = Size::now();
        screen.draw(&[], dialog.view(size), size)?;
        reply = keys::read_burst()?.1.iter().find_map(|key| dialog.press(key, size.width));
    }
    screen.leave(&[])?;
    Ok(if let Some(DialogReply::Chosen(chosen)) = reply { chosen.first().copied() } else { None })
}
