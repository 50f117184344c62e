//! The loop of the full terminal. It sleeps until there is a key, an event or a signal.

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::agent_screen;
use super::app::App;
use super::board::{Board, BoardExit};
use super::console::{Console, sleep_until};
use super::draw::screen::{Screen, Size};
use super::input::keymap::KeyBinding;
use super::input::keys::KeyPress;
use super::input::{clipboard, external};
use super::messages;
use super::tty::{self, Tty};
use super::viewer::{Viewer, ViewerAction};
use crate::config::Paths;
use crate::error::Exit;
use crate::frontend::signals::{Signals, StopSignal};
use crate::host;
use crate::protocol::{Event, NoticeLevel, Op, SessionClient, UserInput};
use crate::sessions::neighbours;

/// How long events are gathered for one frame.
const FRAME: Duration = Duration::from_millis(16);

struct Terminal {
    app: App,
    screen: Screen,
    title: Option<String>,
    program_status: Option<String>,
}

pub async fn run(
    client: SessionClient,
    paths: &Paths,
    signals: Signals,
    first: Option<UserInput>,
) -> Result<()> {
    let (mut console, mut terminal) = (Console::new(signals)?, Terminal::new(client, paths));
    if let Some(first) = first {
        terminal.app.client.send(Op::Send(first));
    }
    if let Some(notice) = neighbours::other_writers(paths, terminal.app.status()) {
        terminal.app.transcript.notice(NoticeLevel::Warning, &notice);
    }
    terminal.run(&mut console).await;
    while std::mem::take(&mut terminal.app.wants_board) {
        let own = terminal.app.status().uuid.clone();
        if let Err(error) = visit_board(&mut console, paths, false, Some(&own)).await {
            terminal.app.transcript.notice(NoticeLevel::Error, &format!("{error:#}"));
        }
        if console.is_stopped {
            terminal.app.leave(Op::HangUp);
        }
        terminal.app.come_back();
        terminal.run(&mut console).await;
    }
    terminal.app.crash.map_or(Ok(()), Err)?;
    if console.is_stopped { Err(Exit::INTERRUPTED.into()) } else { Ok(()) }
}

/// Shows the board, and each session that is picked there. Picking `own` leaves the board.
pub async fn visit_board(
    console: &mut Console,
    paths: &Paths,
    covers_all: bool,
    own: Option<&str>,
) -> Result<()> {
    let mut board = Board::new(paths, covers_all);
    while !console.is_stopped
        && let BoardExit::Attach(session) = board.run(console).await?
        && own != Some(&session.uuid)
    {
        let visiting = async {
            let paths = board.paths_of(&session)?;
            let mut client = host::wake(&paths, &session.uuid, messages::hello()).await?;
            if client.view.status.screen.is_some() {
                let _paused = console.keys.pause().await;
                console.tty.restore_modes();
                let shown = agent_screen::run(&mut client, &mut console.signals, None).await;
                if shown?.is_break() {
                    return Ok(());
                }
            }
            let mut terminal = Terminal::new(client, &paths);
            terminal.app.is_from_board = true;
            terminal.run(console).await;
            Ok(terminal.app.crash.map_or(Ok(()), Err)?)
        };
        if let Err(error) = visiting.await {
            board.report(Err(error));
        }
    }
    Ok(())
}

impl Terminal {
    fn new(client: SessionClient, paths: &Paths) -> Self {
        client.send(Op::TakeDrafts);
        let (app, screen) = (App::new(client, paths), Screen::of_stdout());
        Self { app, screen, title: None, program_status: None }
    }

    /// Runs until the session is left, or the user wants the board.
    async fn run(&mut self, console: &mut Console) {
        let mut drawn = Instant::now();
        let mut due = Some(drawn);
        while !self.app.wants_board {
            if self.app.transcript.is_behind() || due.is_some_and(|due| due <= Instant::now()) {
                if self.draw(&console.tty).is_err() {
                    self.stop(console, StopSignal::HangUp);
                }
                (drawn, due) = (Instant::now(), self.app.next_change());
            }
            let is_behind = self.app.transcript.is_behind();
            let soon = tokio::select! {
                biased;
                stop = console.signals.next() => {
                    if self.app.is_closing && stop != StopSignal::HangUp {
                        break;
                    }
                    self.stop(console, stop);
                    drawn
                }
                Some((at, key)) = console.keys.next() => {
                    if self.app.is_closing && key == KeyPress::Ctrl('c') {
                        break;
                    }
                    self.press(console, at, key).await;
                    if console.keys.has_more() { drawn + FRAME } else { drawn }
                }
                message = self.app.client.next() => {
                    let (mut message, mut soon) = (message, drawn + FRAME);
                    // Taking every event is quick, since what they show is rendered frame by frame.
                    while let Some(heard) = message {
                        if matches!(heard.event(), Some(Event::Finished(_))) {
                            soon = drawn;
                        }
                        self.app.on_message(&heard);
                        message = self.app.client.try_next();
                    }
                    if self.app.client.has_ended() {
                        self.app.on_disconnect();
                        break;
                    }
                    soon
                }
                () = self.app.composer.changed() => drawn,
                // Keys and signals are heard between the frames of a flood.
                () = tokio::task::yield_now(), if is_behind => drawn,
                () = sleep_until(due) => drawn,
            };
            due = Some(due.map_or(soon, |due| due.min(soon)));
        }
        self.leave_screen();
    }

    fn draw(&mut self, tty: &Tty) -> io::Result<()> {
        let size = Size::now();
        self.app.advance(size);
        let (finished, frame) = (self.app.transcript.take_finished(), self.app.frame(size));
        // The terminal was given back for an editor, a suspension or a panic in some task.
        tty.take()?;
        self.screen.draw(&finished, frame, size)?;
        if let Some(title) = self.app.title().filter(|title| self.title.as_ref() != Some(title)) {
            tty::set_title(self.title.insert(title))?;
        }
        let status = self.app.program_status();
        if let Some(status) = status.filter(|status| self.program_status.as_ref() != Some(status)) {
            tty::set_program_status(self.program_status.insert(status))?;
        }
        self.app.alert.take().map_or(Ok(()), |alert| tty::notify(&alert))
    }

    /// A terminal that cannot be written to is noticed by the next frame.
    fn leave_screen(&mut self) {
        self.title = None;
        let _ = self.program_status.take().map(|_| tty::set_program_status("state=clear"));
        let _ = self.screen.leave(&self.app.transcript.take_finished());
    }

    fn stop(&mut self, console: &mut Console, signal: StopSignal) {
        console.is_stopped = true;
        self.app.leave(messages::leaving(signal));
    }

    async fn press(&mut self, console: &mut Console, at: Instant, key: KeyPress) {
        match self.app.binding(key) {
            KeyBinding::Key(key) => self.act_on(console, at, key).await,
            KeyBinding::Command(command) => self.app.submit(command.into(), Op::Send).await,
            KeyBinding::Nothing => {}
        }
        if let Some(command) = self.app.wants_to_run.take() {
            self.run_command(console, &command).await;
        }
        if let Some(search) = self.app.wants_viewer.take()
            && let Err(error) = self.visit_viewer(console, &search).await
        {
            self.app.transcript.notice(NoticeLevel::Error, &format!("{error:#}"));
        }
    }

    async fn visit_viewer(&mut self, console: &mut Console, search: &str) -> Result<()> {
        let (view, paths) = (&self.app.client.view, &self.app.transcript.calls.paths);
        let viewer = Viewer::open(view, paths, search)?.context("nothing has been said yet")?;
        self.leave_screen();
        let action = self.run_viewer(console, viewer).await;
        console.tty.leave_other_screen();
        self.app.come_back();
        if let ViewerAction::Run { command, draft } = action? {
            self.app.submit(command.into(), Op::Send).await;
            draft.into_iter().for_each(|draft| self.app.composer.restore(&[draft.into()]));
        }
        Ok(())
    }

    /// The session's events are still read meanwhile, and are drawn once the viewer has closed.
    async fn run_viewer(
        &mut self,
        console: &mut Console,
        mut viewer: Viewer,
    ) -> Result<ViewerAction> {
        let mut screen = Screen::of_stdout();
        loop {
            if console.tty.enter_other_screen()? {
                screen = Screen::of_stdout();
            }
            let (size, was_asking) = (Size::now(), self.app.client.view.ask.is_some());
            screen.draw(&[], viewer.frame(size, &self.app.client.view), size)?;
            let heard = async {
                while self.app.client.view.ask.is_some() == was_asking {
                    let message = self.app.client.next().await?;
                    self.app.on_message(&message);
                }
                Some(())
            };
            tokio::select! {
                biased;
                stop = console.signals.next() => {
                    self.stop(console, stop);
                    return Ok(ViewerAction::Close);
                }
                Some((_, key)) = console.keys.next() => match key {
                    KeyPress::Resize => {}
                    KeyPress::Ctrl('z') => console.tty.suspend(),
                    KeyPress::Continued => drop(console.tty.was_taken_away()),
                    key => match viewer.press(&key) {
                        Ok(None) => {}
                        Ok(Some(ViewerAction::Copy(text))) => viewer.remark = Some(clipboard::write(&text).await?.into()),
                        Ok(Some(action)) => return Ok(action),
                        Err(error) => viewer.remark = Some(format!("{error:#}")),
                    },
                },
                heard = heard => if heard.is_none() {
                    return Ok(ViewerAction::Close);
                },
            }
        }
    }

    async fn act_on(&mut self, console: &mut Console, at: Instant, key: KeyPress) {
        match key {
            KeyPress::Resize => {}
            KeyPress::Ctrl('l') => drop(self.screen.scroll_away()),
            KeyPress::Ctrl('z') => {
                self.leave_screen();
                console.tty.suspend();
                self.app.come_back();
            }
            KeyPress::Continued => {
                if console.tty.was_taken_away() {
                    self.screen = Screen::of_stdout();
                    self.app.come_back();
                }
            }
            KeyPress::Ctrl('g') => self.edit(console).await,
            key => self.app.press(at, key).await,
        }
    }

    async fn edit(&mut self, console: &mut Console) {
        let Some(draft) = self.app.draft() else { return };
        match self.lend(console, external::edit(&draft, self.app.status().incognito)).await {
            Some(Ok(text)) => self.app.set_draft(&text),
            Some(Err(error)) => {
                let warning = format!("{error:#}. The draft is unchanged.");
                self.app.transcript.notice(NoticeLevel::Warning, &warning);
            }
            None => {}
        }
    }

    async fn run_command(&mut self, console: &mut Console, command: &str) {
        let folder = self.app.status().cwd.clone();
        let (level, ending) = match self.lend(console, external::run(command, &folder)).await {
            Some(Ok(status)) if status.success() => (NoticeLevel::Info, "It has ended".into()),
            Some(Ok(status)) => (NoticeLevel::Warning, format!("It failed ({status})")),
            Some(Err(error)) => (NoticeLevel::Error, format!("{error:#}")),
            None => return,
        };
        self.app.transcript.notice(level, &format!("{ending}. The model has not seen its output."));
    }

    /// Gives the terminal to another program. `None` if clyde is told to stop meanwhile.
    async fn lend<T>(&mut self, console: &mut Console, work: impl Future<Output = T>) -> Option<T> {
        self.leave_screen();
        let Console { keys, signals, tty, .. } = console;
        let lent = async {
            let (_paused, _stoppable) = (keys.pause().await, tty::stoppable());
            tty.restore_modes();
            let done = work.await;
            // Keys must not be read before the terminal is raw again.
            let _ = tty.take();
            done
        };
        // Ctrl+C in that program reaches clyde too, and is not meant for it.
        let stopped = async { while signals.next().await == StopSignal::Interrupt {} };
        let done = tokio::select! {
            biased;
            () = stopped => None,
            done = lent => Some(done),
        };
        if done.is_none() {
            self.stop(console, StopSignal::HangUp);
        }
        self.app.come_back();
        done
    }
}
