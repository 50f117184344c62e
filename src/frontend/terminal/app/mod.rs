//! The state of the full terminal, and what the session's events do to it.

mod dialogs;
mod keys;
mod view;

use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use self::dialogs::OpenDialog;
use super::calls::EndedCall;
use super::draw::screen::Size;
use super::input::composer::Composer;
use super::input::keys::KeyPress;
use super::stream::StreamKind;
use super::transcript::Transcript;
use super::{messages, tty};
use crate::agent::{Ask, Event, NoticeLevel, Op, SessionStatus, TurnOutcome, UserInput};
use crate::config::Paths;
use crate::sessions::display;

/// A turn that takes this long says so at its end.
const LONG_TURN: Duration = Duration::from_secs(30);
const FOLDED: &str = "… there is more, which is kept (ctrl+o)";

pub struct App {
    pub transcript: Transcript,
    pub composer: Composer,
    pub status: Box<SessionStatus>,
    /// A notification to give with the next frame.
    pub alert: Option<String>,
    pub is_closing: bool,
    ops: UnboundedSender<Op>,
    work: Option<RunningTurn>,
    /// An ask that is not on the screen yet, and when it came.
    coming: Option<(u64, Ask, Instant)>,
    open: Option<OpenDialog>,
    hides_reasoning: bool,
    shows_keys: bool,
    /// A remark under the prompt, until the next key.
    hint: Option<String>,
    /// A key that acts if it is the next one too.
    pressed_once: Option<KeyPress>,
    last_key: Instant,
    last_typed: Option<Instant>,
}

struct RunningTurn {
    since: Instant,
    activity: Option<String>,
    /// The text and reasoning that have come.
    bytes: usize,
    is_stopping: bool,
}

impl App {
    pub fn new(ops: UnboundedSender<Op>, paths: &Paths) -> Self {
        Self {
            transcript: Transcript::new(paths.clone(), Size::now().width),
            composer: Composer::new(paths.clone()),
            status: Box::default(),
            alert: None,
            is_closing: false,
            ops,
            work: None,
            coming: None,
            open: None,
            hides_reasoning: false,
            shows_keys: false,
            hint: None,
            pressed_once: None,
            last_key: Instant::now(),
            last_typed: None,
        }
    }

    pub fn close(&mut self) {
        self.is_closing = true;
        self.send(Op::Close);
    }

    pub fn submit(&mut self, input: UserInput, op: fn(UserInput) -> Op) {
        self.work.get_or_insert_with(RunningTurn::begin);
        self.send(op(input));
    }

    pub fn on_event(&mut self, event: Event) {
        if let Some(work) = &mut self.work {
            work.follow(&event);
        }
        match event {
            Event::Opened { status, history, commands } => {
                self.set_status(status);
                self.composer.set_commands(commands);
                self.transcript.end_turn();
                self.transcript.open(&self.status, &history);
            }
            Event::Status(status) => self.set_status(status),
            Event::Commands(commands) => self.composer.set_commands(commands),
            Event::Started => drop(self.work.get_or_insert_with(RunningTurn::begin)),
            Event::Command(typed) => self.transcript.echo(typed),
            Event::Message(message) => self.transcript.message(&message),
            Event::Text(text) => self.transcript.stream(StreamKind::Reply, &text),
            Event::Reasoning(text) if !self.hides_reasoning => {
                self.transcript.stream(StreamKind::Reasoning, &text);
            }
            Event::Reasoning(_) | Event::Activity(_) => {}
            Event::Retracted => self.transcript.retract(),
            Event::ToolStarted { call, parent } => self.transcript.calls.start(call, parent),
            Event::ToolProgress { id, text } => self.transcript.calls.progress(&id, &text),
            Event::ToolFinished { result, change, took } => {
                let (result, change, took) = (&result, change.as_deref(), Some(took));
                self.transcript.call_ended(EndedCall { result, change, took });
            }
            Event::Ask { id, ask } => self.coming = Some((id, ask, Instant::now())),
            Event::AskClosed { id } => self.close_ask(id),
            Event::Notice { level, text } => self.transcript.notice(level, &text),
            Event::Report(report) => self.transcript.report(report),
            Event::Draft(text) => self.composer.restore(&text),
            Event::Finished(outcome) => self.finish(&outcome),
            Event::Closed { resumable } => {
                self.transcript.end_turn();
                self.transcript.fold_backlog("… there was more");
                if let Some(farewell) = messages::farewell(&self.status, resumable) {
                    self.transcript.notice(NoticeLevel::Info, &farewell);
                }
            }
        }
    }

    fn finish(&mut self, outcome: &TurnOutcome) {
        self.transcript.end_turn();
        if self.work.take().is_some_and(|work| work.is_stopping) {
            self.transcript.fold_backlog(FOLDED);
        }
        if let Some((level, text)) = messages::ending(&outcome.end) {
            self.transcript.notice(level, text);
        } else if outcome.rounds > 0 && outcome.took >= LONG_TURN {
            let took = display::duration(outcome.took);
            self.transcript.notice(NoticeLevel::Info, &format!("Worked for {took}."));
        }
        if self.status.waiting.is_empty() {
            self.alert_user("has finished");
        }
    }

    fn send(&self, op: Op) {
        // An engine that has gone also ends the events, and with them the loop.
        let _ = self.ops.send(op);
    }

    fn set_status(&mut self, status: Box<SessionStatus>) {
        if status.terminal.hide_reasoning != self.status.terminal.hide_reasoning {
            self.hides_reasoning = status.terminal.hide_reasoning;
        }
        self.composer.follow(&status);
        self.transcript.calls.paths.cwd.clone_from(&status.cwd);
        self.status = status;
    }

    fn alert_user(&mut self, why: &str) {
        let is_away = tty::is_unfocused() || self.last_key.elapsed() >= tty::AWAY;
        let may_call = is_away && !self.status.terminal.quiet;
        self.alert = may_call.then(|| format!("{} {why}", self.public_name()));
    }

    /// Desktops keep titles and notifications, so an incognito session is not named in them.
    fn public_name(&self) -> String {
        if self.status.incognito { "clyde".into() } else { format!("clyde {}", self.status.name) }
    }
}

impl RunningTurn {
    fn begin() -> Self {
        Self { since: Instant::now(), activity: None, bytes: 0, is_stopping: false }
    }

    fn follow(&mut self, event: &Event) {
        if let Event::Text(text) | Event::Reasoning(text) = event {
            self.bytes += text.len();
        }
        self.activity = match event {
            Event::Status(_) => return,
            Event::Reasoning(_) => Some("Thinking".into()),
            Event::Activity(activity) => Some(activity.clone()),
            _ => None,
        };
    }
}
