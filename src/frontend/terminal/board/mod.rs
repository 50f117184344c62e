//! The board: every live session on one screen, with those that need the user first.

mod keys;
mod view;

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc::unbounded_channel;

use super::console::{Console, sleep_until};
use super::draw::line::Line;
use super::draw::screen::{Screen, Size};
use super::input::dialog::Dialog;
use super::input::keys::KeyPress;
use crate::config::Paths;
use crate::frontend::{output, session_rows};
use crate::host::ActivityWatch;
use crate::protocol::Ask;
use crate::sessions::{OpenRequest, archive, status};
use crate::store::{self, ActiveSession, Session};

pub struct Board {
    paths: Paths,
    covers_all: bool,
    rows: Vec<ActiveSession>,
    /// The highlight follows its session as the order changes.
    selected: usize,
    /// The end of the selected session's conversation, or its ask.
    peek: Vec<Line>,
    prompt: Option<(Dialog, PromptPurpose)>,
    pager: Option<Pager>,
    remark: Option<Result<String, String>>,
    /// The actions that the user has started. Each ends with a remark to show.
    actions: FuturesUnordered<LocalBoxFuture<'static, Result<String>>>,
}

enum PromptPurpose {
    Answer(Session, Arc<Ask>),
    Send(Session),
    Stop(Session),
    Finish(Session),
    Fork(Session),
    Profile,
    Name { profile: Option<String> },
    FirstMessage { opening: Box<OpenRequest>, paths: Box<Paths> },
}

/// Text that fills the screen. For an ask, it stands above the dialog.
struct Pager {
    lines: Vec<Line>,
    top: usize,
}

pub enum BoardExit {
    Quit,
    Attach(Box<Session>),
}

impl Board {
    pub fn new(paths: &Paths, covers_all: bool) -> Self {
        let (rows, peek, prompt, pager, mut remark, actions) = Default::default();
        let _ = archive::open_despite_settings(paths, |warning| remark = Some(Err(warning)));
        Self {
            paths: paths.clone(),
            covers_all,
            rows,
            selected: 0,
            peek,
            prompt,
            pager,
            remark,
            actions,
        }
    }

    pub fn report(&mut self, done: Result<String>) {
        self.remark = Some(done.map_err(|error| format!("{error:#}")));
    }

    /// Runs on the terminal's other screen, so that the scrollback stays as it is.
    pub async fn run(&mut self, console: &mut Console) -> Result<BoardExit> {
        let watch = ActivityWatch::new(&self.paths)?;
        self.refresh()?;
        let (mut screen, (waits, mut waiting)) = (Screen::of_stdout(), unbounded_channel());
        // No write may hold up this thread for long, and nothing may be printed over the board.
        store::observe_waits(move |_| waits.send(()).is_err());
        let exit = loop {
            let size = Size::now();
            if console.tty.enter_other_screen()? {
                screen = Screen::of_stdout();
            }
            screen.draw(&[], self.frame(size), size)?;
            let tick = session_rows::next_tick(&self.rows[self.rows_on_screen(size)])
                .map(|wait| Instant::now() + wait);
            let mut done = Ok(());
            tokio::select! {
                biased;
                _ = console.signals.next() => {
                    console.is_stopped = true;
                    break BoardExit::Quit;
                }
                Some((_, key)) = console.keys.next() => match key {
                    KeyPress::Continued => drop(console.tty.was_taken_away()),
                    KeyPress::Ctrl('z') => console.tty.suspend(),
                    KeyPress::Resize => done = self.refresh(),
                    key => match self.press(&key, size) {
                        Ok(Some(exit)) => break exit,
                        pressed => done = pressed.map(drop),
                    },
                },
                Some(ended) = self.actions.next() => self.report(ended),
                Some(()) = waiting.recv() => self.remark = Some(Err(store::WAITING.into())),
                () = watch.changed() => done = self.refresh(),
                () = sleep_until(tick) => {}
            }
            done.unwrap_or_else(|error| self.report(Err(error)));
        };
        console.tty.leave_other_screen();
        output::show_store_waits();
        // A message that was sent just before leaving must arrive, unless the user gives it up.
        while !self.actions.is_empty() {
            tokio::select! {
                biased;
                Some(done) = self.actions.next() => self.report(done),
                _ = console.signals.next() => self.actions.clear(),
                key = console.keys.next() => match key {
                    None | Some((_, KeyPress::Ctrl('c'))) => self.actions.clear(),
                    Some(_) => {}
                },
            }
        }
        Ok(exit)
    }

    fn current(&self) -> Option<&Session> {
        self.rows.get(self.selected).map(|row| &row.session)
    }

    fn refresh(&mut self) -> Result<()> {
        let store = archive::open_despite_settings(&self.paths, drop)?;
        let earlier = self.rows.get(self.selected).cloned();
        self.rows = status::active(&self.paths, &store, self.covers_all)?;
        // The selected row stays once its news is seen, so that the next key acts on no other.
        if let Some(earlier) = earlier {
            let is_same = |it: &Session| match earlier.session.is_started() {
                true => it.uuid == earlier.session.uuid,
                false => it.has_name_of(&earlier.session),
            };
            let same = self.rows.iter().position(|row| is_same(&row.session));
            self.selected = same.unwrap_or(self.rows.len());
            let is_covered =
                |it: &Session| self.covers_all || it.project == self.paths.project.main;
            if same.is_none()
                && let Some(session) = store.find_by_uuid(&earlier.session.uuid)?.filter(is_covered)
            {
                self.rows.push(ActiveSession { session, ..earlier });
            }
        }
        self.selected = self.selected.min(self.rows.len().saturating_sub(1));
        let peek = self
            .current()
            .filter(|it| it.is_started())
            .map(|session| view::peek(&store, session, &self.paths));
        self.peek = peek.transpose()?.unwrap_or_default();
        Ok(())
    }

    /// The paths as they are from inside the session's project.
    pub fn paths_of(&self, session: &Session) -> Result<Paths> {
        self.paths.in_project(&session.project)
    }
}
