//! Plain lines with no redrawing: for pipes, dumb terminals and screen readers.
//!
//! Replies and reports go to stdout; prompts, tool calls and notices go to stderr.

use std::collections::HashMap;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::time::Instant;

use anyhow::Result;
use tokio::sync::mpsc::{Receiver, UnboundedSender, channel};

use super::messages::{self, MULTILINE, PROMPT};
use super::{preview, tty};
use crate::agent::{Answer, Ask, Event, NoticeLevel, Op, SessionStatus, UserInput};
use crate::conversation::{Message, Role, ToolCall};
use crate::error::{Exit, usage};
use crate::frontend::MAX_MESSAGE_BYTES;
use crate::frontend::menu::Menu;
use crate::frontend::output::{self, say};
use crate::frontend::signals::{Signals, StopSignal};
use crate::sessions::SessionHandle;
use crate::sessions::display::{self, escape_invisible};
use crate::text;
use crate::tools::Preview;

const MAX_LISTED: usize = 30;

struct PlainTerminal {
    ops: UnboundedSender<Op>,
    status: Box<SessionStatus>,
    /// Someone is typing. Lines from a pipe instead wait until they are asked for.
    attended: bool,
    busy: bool,
    ask: Option<(u64, Menu)>,
    calls: HashMap<String, ToolCall>,
    streamed: bool,
    mid_line: bool,
    /// In multiline mode, the lines so far.
    gathered: Option<String>,
    /// Later lines would be taken for the wrong turns and answers, so this ends the session.
    has_overflowed: bool,
    input_ended: bool,
    closing: bool,
    last_line: Instant,
}

pub async fn run(
    link: SessionHandle,
    mut signals: Signals,
    opening: Vec<Event>,
    first: Option<UserInput>,
) -> Result<()> {
    let SessionHandle { ops, mut events } = link;
    let mut lines = read_lines()?;
    let mut plain = PlainTerminal {
        ops,
        status: Box::default(),
        attended: io::stdin().is_terminal(),
        busy: false,
        ask: None,
        calls: HashMap::new(),
        streamed: false,
        mid_line: false,
        gathered: None,
        has_overflowed: false,
        input_ended: false,
        closing: false,
        last_line: Instant::now(),
    };
    opening.into_iter().for_each(|event| plain.show(event));
    if let Some(first) = first {
        plain.start(first);
    }
    let mut signalled = false;
    let mut prompted = false;
    loop {
        let waits = (!plain.busy || plain.ask.is_some()) && !plain.closing;
        if waits && plain.input_ended {
            plain.continue_unattended();
        } else if waits && !prompted && plain.attended && events.is_empty() {
            plain.prompt();
            prompted = true;
        }
        let reads = !plain.input_ended && !plain.closing && (waits || plain.attended);
        tokio::select! {
            biased;
            stop = signals.next() => match stop {
                StopSignal::Interrupt if plain.busy && plain.attended && !plain.closing => {
                    plain.send(Op::Interrupt);
                }
                StopSignal::Terminate | StopSignal::Interrupt if plain.closing => break,
                _ => {
                    signalled = true;
                    plain.close();
                }
            },
            event = events.recv() => {
                let Some(event) = event else { break };
                let is_last = matches!(event, Event::Closed { .. });
                if !matches!(event, Event::Status(_) | Event::Commands(_)) && prompted {
                    say("");
                    prompted = false;
                }
                if matches!(event, Event::Ask { .. }) && plain.attended {
                    plain.set_aside_typeahead(&mut lines);
                }
                plain.show(event);
                if is_last {
                    break;
                }
            }
            line = lines.recv(), if reads => {
                prompted = false;
                match line {
                    Some(line) => plain.take(&line),
                    None => plain.input_ended = true,
                }
            }
        }
    }
    if plain.has_overflowed {
        let limit = text::size(MAX_MESSAGE_BYTES as u64);
        return Err(usage(format!("a message is over {limit}; save it to a file and name that")));
    }
    if signalled { Err(Exit::INTERRUPTED.into()) } else { Ok(()) }
}

/// Asks for one choice of a menu, outside a session.
pub fn pick(menu: &Menu) -> Result<Option<usize>> {
    let mut filter = String::new();
    loop {
        list(menu, &filter);
        let _ = write!(io::stderr(), "{PROMPT}");
        filter.clear();
        io::stdin().read_line(&mut filter)?;
        if filter.trim().is_empty() {
            return Ok(None);
        }
        if let Some(named) = menu.named(&filter) {
            return Ok(named.first().copied());
        }
    }
}

/// A line past the limit is cut a little after it.
fn read_lines() -> io::Result<Receiver<Vec<u8>>> {
    let (sender, lines) = channel(1);
    std::thread::Builder::new().spawn(move || {
        let read = || io::stdin().lock().take(MAX_MESSAGE_BYTES as u64 + 1).split(b'\n').next();
        while read().and_then(Result::ok).is_some_and(|line| sender.blocking_send(line).is_ok()) {}
    })?;
    Ok(lines)
}

fn list(menu: &Menu, filter: &str) {
    say(&menu.question.title);
    let matching = menu.matching(filter);
    for index in matching.iter().take(MAX_LISTED) {
        let (label, about) = &menu.question.choices[*index];
        let about = if about.is_empty() { String::new() } else { format!(" ({})", about.trim()) };
        say(format_args!("  {}. {label}{about}", index + 1));
    }
    if matching.len() > MAX_LISTED {
        say(format_args!("  and {} more; type words to narrow them", matching.len() - MAX_LISTED));
    }
    let numbers = if menu.question.multiple { "numbers" } else { "a number" };
    match (menu.question.choices.is_empty(), menu.takes_text()) {
        (true, _) => {}
        (false, true) => say(format_args!("Type {numbers}, or answer in your own words.")),
        (false, false) => say(format_args!("Type {numbers}, or nothing to cancel.")),
    }
}

/// Hides or shows what is typed. Without a terminal it does nothing.
fn set_echo(on: bool) {
    // SAFETY: termios is plain data, which tcgetattr fills before it is used.
    unsafe {
        let mut modes: libc::termios = std::mem::zeroed();
        if libc::tcgetattr(libc::STDIN_FILENO, &mut modes) == 0 {
            modes.c_lflag =
                if on { modes.c_lflag | libc::ECHO } else { modes.c_lflag & !libc::ECHO };
            libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &modes);
        }
    }
}

impl PlainTerminal {
    fn send(&self, op: Op) {
        // An engine that has gone also ends the events, and with them the loop.
        let _ = self.ops.send(op);
    }

    /// With the bell, if the user has waited long for it.
    fn prompt(&self) {
        let rings = self.last_line.elapsed() >= tty::AWAY && !self.status.terminal.quiet;
        let _ = write!(io::stderr(), "{}{PROMPT}", if rings { "\x07" } else { "" });
    }

    fn start(&mut self, input: UserInput) {
        self.busy = true;
        self.send(Op::Send(input));
    }

    fn close(&mut self) {
        self.closing = true;
        self.send(Op::Close);
    }

    /// With no more input, what was gathered is sent, asks are declined, and the session ends.
    fn continue_unattended(&mut self) {
        if self.ask.is_some() {
            return self.answer(Answer::No);
        }
        match self.gathered.take().filter(|lines| !lines.is_empty()) {
            Some(lines) => self.start(without_last_break(lines).into()),
            None => {
                let running = self.status.jobs.iter().filter(|job| job.ends_at_exit()).count();
                if running > 0 {
                    say(format_args!("Exiting stops {}.", text::count(running, "running job")));
                }
                self.close();
            }
        }
    }

    /// What was typed before an ask appeared is no answer to it.
    fn set_aside_typeahead(&mut self, lines: &mut Receiver<Vec<u8>>) {
        while let Ok(line) = lines.try_recv() {
            self.take(&line);
        }
        // SAFETY: takes no pointers.
        unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) };
    }

    fn take(&mut self, line: &[u8]) {
        if self.gathered.as_ref().map_or(0, String::len) + line.len() > MAX_MESSAGE_BYTES {
            self.has_overflowed = true;
            return self.close();
        }
        let line = text::decode(line).trim_end_matches('\r').to_owned();
        self.last_line = Instant::now();
        if let Some((_, menu)) = &self.ask {
            return match (menu.named(&line), line.trim()) {
                (_, "") if menu.question.draft.is_empty() => self.answer(Answer::No),
                (_, "") => self.answer(Answer::Words(menu.question.draft.clone())),
                (Some(named), _) => self.answer(menu.answer(&named)),
                (None, words) if menu.takes_text() => self.answer(Answer::Words(words.into())),
                (None, filter) => list(menu, filter),
            };
        }
        if line.trim() == MULTILINE {
            self.gathered = self.gathered.is_none().then(String::new);
            return say(match self.gathered {
                Some(_) => "Multiline is on: a line with only a full stop sends.",
                None => "Multiline is off.",
            });
        }
        let text = match &mut self.gathered {
            Some(lines) if line == "." => without_last_break(std::mem::take(lines)),
            Some(lines) => return lines.extend([&line, "\n"]),
            None => line,
        };
        if !text.trim().is_empty() {
            if !self.attended {
                say(format_args!("{PROMPT}{text}"));
            }
            self.start(text.into());
        }
    }

    fn answer(&mut self, answer: Answer) {
        if let Some(id) = self.close_ask() {
            self.send(Op::Answer { id, answer });
        }
    }

    fn close_ask(&mut self) -> Option<u64> {
        let (id, menu) = self.ask.take()?;
        if menu.question.secret {
            set_echo(true);
        }
        Some(id)
    }

    fn print(&mut self, text: &str) {
        if !text.is_empty() {
            self.mid_line = !text.ends_with('\n');
            if output::write(text::printable(text).as_bytes()).is_err() && !self.closing {
                self.close();
            }
        }
    }

    fn end_line(&mut self) {
        if self.mid_line {
            self.print("\n");
        }
    }

    fn show(&mut self, event: Event) {
        if !matches!(event, Event::Text(_) | Event::Status(_) | Event::Commands(_)) {
            self.end_line();
        }
        match event {
            Event::Opened { status, history, .. } => {
                say(format_args!("{} · {} · {}", status.name, status.model, status.mode.name()));
                messages::cautions(&status)
                    .for_each(|(name, why)| say(format_args!("{name}: {why}")));
                messages::last_turns(&history).1.iter().for_each(|message| recall(message));
                self.status = status;
            }
            Event::Status(status) => self.status = status,
            Event::Started => self.busy = true,
            Event::Text(text) => {
                self.streamed = true;
                self.print(&text);
            }
            Event::Message(message) if message.role == Role::Assistant => {
                if !std::mem::take(&mut self.streamed) {
                    self.print(&message.text());
                }
                self.calls.extend(message.tool_calls().map(|call| (call.id.clone(), call.clone())));
            }
            Event::Retracted if std::mem::take(&mut self.streamed) => say("(That reply is void.)"),
            Event::Activity(activity) => say(format_args!("{activity}…")),
            Event::ToolStarted { call, .. } => {
                say(title(&call));
                self.calls.insert(call.id.clone(), call);
            }
            Event::ToolFinished { result, change, took } => {
                let name = self.calls.remove(&result.call_id).map_or("Tool".into(), |c| c.name);
                match (result.is_error, change) {
                    (true, _) => {
                        say(format_args!("{name} failed: {}", text::clip(&result.text, 600)))
                    }
                    (false, Some(change)) => say(text::clip(change.diff().trim_end(), 4000)),
                    (false, None) => {
                        say(format_args!("{name} done in {}", display::duration(took)))
                    }
                }
            }
            Event::Ask { id, ask } => self.open_ask(id, ask),
            Event::AskClosed { .. } => drop(self.close_ask()),
            Event::Notice { level, text } => notice(level, &text),
            Event::Report(report) => {
                self.print(report.text());
                self.end_line();
            }
            Event::Draft(text) => say(format_args!("Not sent: {text}")),
            Event::Finished(outcome) => {
                (self.busy, self.streamed) = (false, false);
                if let Some((level, text)) = messages::ending(&outcome.end) {
                    notice(level, text);
                }
            }
            Event::Closed { resumable } => {
                self.close_ask();
                messages::farewell(&self.status, resumable).into_iter().for_each(say);
            }
            _ => {}
        }
    }

    fn open_ask(&mut self, id: u64, ask: Ask) {
        match &ask {
            Ask::Permission(permission) => {
                let reason = escape_invisible(&permission.reason);
                say(format_args!("{} needs a yes: {reason}", permission.call.name));
                say(match &permission.preview {
                    Preview::Command(command) => format!("$ {}", display::escape_command(command)),
                    Preview::Change(change) => {
                        escape_invisible(&format!("{}\n{}", change.path.display(), change.diff()))
                    }
                    Preview::Text(text) => escape_invisible(text),
                });
            }
            Ask::Question(question) if question.detail.is_empty() => {}
            Ask::Question(question) => say(&question.detail),
        }
        let menu = preview::menu(ask);
        if menu.question.secret {
            set_echo(false);
        }
        list(&menu, "");
        if !menu.question.draft.is_empty() && !menu.question.secret {
            say(format_args!("An empty line keeps: {}", menu.question.draft));
        }
        self.ask = Some((id, menu));
    }
}

fn without_last_break(mut lines: String) -> String {
    lines.pop();
    lines
}

fn notice(level: NoticeLevel, text: &str) {
    match level {
        NoticeLevel::Info => say(text),
        NoticeLevel::Warning => say(format_args!("warning: {text}")),
        NoticeLevel::Error => say(format_args!("error: {text}")),
    }
}

fn title(call: &ToolCall) -> String {
    format!("{}: {}", call.name, text::one_line(&display::subject(call), 200))
}

fn recall(message: &Message) {
    match (message.role, message.shown_text()) {
        (_, text) if text.is_empty() => {}
        (Role::User, text) => say(format_args!("{PROMPT}{text}")),
        (Role::Assistant, text) => say(text),
    }
    message.tool_calls().map(title).for_each(say);
}
