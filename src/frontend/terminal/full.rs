//! The loop of the full terminal. It sleeps until there is a key, an event or a signal.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::app::App;
use super::draw::screen::{Screen, Size};
use super::input::dialog::{Dialog, DialogReply};
use super::input::external;
use super::input::keys::{self, KeyPress, KeyReader};
use super::tty::{self, Tty};
use crate::config::Paths;
use crate::error::Exit;
use crate::frontend::menu::Menu;
use crate::frontend::signals::{SignalOverride, Signals, StopSignal};
use crate::protocol::{Event, NoticeLevel, Op, SessionClient, UserInput};

/// How long events are gathered for one frame.
const FRAME: Duration = Duration::from_millis(16);

struct Terminal {
    app: App,
    screen: Screen,
    signals: Signals,
    keys: KeyReader,
    tty: Tty,
    title: Option<String>,
    was_signalled: bool,
}

pub async fn run(
    client: SessionClient,
    paths: &Paths,
    signals: Signals,
    first: Option<UserInput>,
) -> Result<()> {
    let tty = Tty::new().context("cannot set up the terminal; try TERM=dumb")?;
    let (app, screen, keys) = (App::new(client, paths), Screen::of_stdout(), KeyReader::listen()?);
    let mut terminal =
        Terminal { app, screen, signals, keys, tty, title: None, was_signalled: false };
    if let Some(first) = first {
        terminal.app.client.send(Op::Send(first));
    }
    let mut drawn = Instant::now();
    let mut due = Some(drawn);
    loop {
        if terminal.app.transcript.is_behind() || due.is_some_and(|due| due <= Instant::now()) {
            if terminal.draw().is_err() {
                terminal.stop();
            }
            (drawn, due) = (Instant::now(), terminal.app.next_change());
        }
        let is_behind = terminal.app.transcript.is_behind();
        let soon = tokio::select! {
            biased;
            stop = terminal.signals.next() => {
                if terminal.app.is_closing && stop != StopSignal::HangUp {
                    break;
                }
                terminal.stop();
                drawn
            }
            Some((at, key)) = terminal.keys.next() => {
                if terminal.app.is_closing && key == KeyPress::Ctrl('c') {
                    break;
                }
                terminal.press(at, key).await;
                if terminal.keys.has_more() { drawn + FRAME } else { drawn }
            }
            message = terminal.app.client.next() => {
                let (mut message, mut soon) = (message, drawn + FRAME);
                // Hearing is quick, since what an event has to show is rendered frame by frame.
                while let Some(heard) = message {
                    if matches!(heard.event(), Some(Event::Finished(_))) {
                        soon = drawn;
                    }
                    terminal.app.on_message(&heard);
                    message = terminal.app.client.try_next();
                }
                if terminal.app.client.has_ended() {
                    break;
                }
                soon
            }
            () = terminal.app.composer.changed() => drawn,
            // Keys and signals are heard between the frames of a flood.
            () = tokio::task::yield_now(), if is_behind => drawn,
            () = sleep_until(due) => drawn,
        };
        due = Some(due.map_or(soon, |due| due.min(soon)));
    }
    terminal.leave_screen();
    terminal.app.crash.map_or(Ok(()), Err)?;
    if terminal.was_signalled { Err(Exit::INTERRUPTED.into()) } else { Ok(()) }
}

/// Asks for one choice of a menu, outside a session.
pub fn pick(menu: Menu) -> Result<Option<usize>> {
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

    let (_tty, mut screen, mut dialog) = (Tty::new()?, Screen::of_stdout(), Dialog::picker(menu));
    let mut reply = None;
    while reply.is_none() && !STOPPED.load(Relaxed) {
        let size = Size::now();
        screen.draw(&[], dialog.view(size), size)?;
        reply = keys::read_burst()?.1.iter().find_map(|key| dialog.press(key, size.width));
    }
    screen.leave(&[])?;
    Ok(if let Some(DialogReply::Chosen(chosen)) = reply { chosen.first().copied() } else { None })
}

async fn sleep_until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}

impl Terminal {
    fn draw(&mut self) -> io::Result<()> {
        let size = Size::now();
        self.app.advance(size);
        let (finished, frame) = (self.app.transcript.take_finished(), self.app.frame(size));
        // The terminal was given back for an editor, a suspension or a panic in some task.
        self.tty.take()?;
        self.screen.draw(&finished, frame, size)?;
        if let Some(title) = self.app.title().filter(|title| self.title.as_ref() != Some(title)) {
            tty::set_title(self.title.insert(title))?;
        }
        self.app.alert.take().map_or(Ok(()), |alert| tty::notify(&alert))
    }

    /// A terminal that cannot be written to is noticed by the next frame.
    fn leave_screen(&mut self) {
        self.title = None;
        let _ = self.screen.leave(&self.app.transcript.take_finished());
    }

    fn stop(&mut self) {
        self.was_signalled = true;
        self.app.close();
    }

    async fn press(&mut self, at: Instant, key: KeyPress) {
        match key {
            KeyPress::Resize => {}
            KeyPress::Ctrl('l') => drop(self.screen.scroll_away()),
            KeyPress::Ctrl('z') => {
                self.leave_screen();
                self.tty.suspend();
            }
            key if key == keys::EDIT => {
                if let Some(draft) = self.app.draft() {
                    self.edit(&draft).await;
                }
                let _ = self.tty.take();
                self.keys.resume();
            }
            key => self.app.press(at, key).await,
        }
    }

    async fn edit(&mut self, draft: &str) {
        self.leave_screen();
        self.tty.restore_modes();
        // Ctrl+C in the editor reaches clyde too, and is not meant for it.
        let stopped = async { while self.signals.next().await == StopSignal::Interrupt {} };
        let edited = tokio::select! {
            biased;
            () = stopped => return self.stop(),
            edited = external::edit(draft, self.app.status().incognito) => edited,
        };
        match edited {
            Ok(text) => self.app.set_draft(&text),
            Err(error) => self.app.transcript.notice(NoticeLevel::Warning, &format!("{error:#}")),
        }
    }
}
