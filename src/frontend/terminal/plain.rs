//! Plain lines with no redrawing: for pipes, dumb terminals and screen readers.
//!
//! Replies and reports go to stdout; prompts, tool calls and notices go to stderr.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use rustix::termios;
use tokio::sync::mpsc::{Receiver, channel};

use super::messages::{self, MULTILINE, PROMPT};
use super::tty;
use crate::conversation::{Message, Role, ToolCall};
use crate::error::{Exit, usage};
use crate::frontend::MAX_MESSAGE_BYTES;
use crate::frontend::menu::Menu;
use crate::frontend::output::{self, say_verbatim as say};
use crate::frontend::signals::{Signals, StopSignal};
use crate::protocol::{
    Answer, Ask, Event, NoticeLevel, Op, RequestId, ServerMessage, SessionClient, SessionView,
    UserInput,
};
use crate::sessions::{display, status};
use crate::text;
use crate::tools::call_subject;

const MAX_LISTED: usize = 30;

struct PlainTerminal {
    client: SessionClient,
    /// Someone is typing. Lines from a pipe instead wait until they are asked for.
    attended: bool,
    /// The ask that the next line answers.
    menu: Option<Menu>,
    mid_line: bool,
    /// In multiline mode, the lines so far.
    gathered: Option<String>,
    /// Later lines would be taken for the wrong turns and answers, so this ends the session.
    has_overflowed: bool,
    input_ended: bool,
    closing: bool,
    /// The request to go on in the background, after which the terminal leaves.
    detaching: Option<RequestId>,
    last_line: Instant,
}

pub async fn run(
    client: SessionClient,
    mut signals: Signals,
    first: Option<UserInput>,
) -> Result<()> {
    let mut lines = read_lines()?;
    let mut plain = PlainTerminal {
        client,
        attended: io::stdin().is_terminal(),
        menu: None,
        mid_line: false,
        gathered: None,
        has_overflowed: false,
        input_ended: false,
        closing: false,
        detaching: None,
        last_line: Instant::now(),
    };
    plain.show_view();
    plain.client.send(Op::TakeDrafts);
    if let Some(first) = first {
        plain.start(first);
    }
    let mut signalled = false;
    let mut prompted = false;
    loop {
        let waits = (!plain.client.is_busy() || plain.menu.is_some()) && !plain.closing;
        if waits && plain.input_ended {
            plain.continue_unattended();
        } else if waits && !prompted && plain.attended && !plain.client.has_unread() {
            plain.prompt();
            prompted = true;
        }
        let reads = !plain.input_ended && !plain.closing && (waits || plain.attended);
        tokio::select! {
            biased;
            stop = signals.next() => match stop {
                StopSignal::Interrupt if plain.client.is_busy() && plain.attended && !plain.closing => {
                    plain.client.send(Op::Interrupt);
                }
                StopSignal::Terminate | StopSignal::Interrupt if plain.closing => break,
                _ => {
                    signalled = true;
                    plain.leave(messages::leaving(stop));
                }
            },
            message = plain.client.next() => {
                let Some(message) = message else { break };
                match &message {
                    ServerMessage::Reply(id, Ok(_)) if plain.detaching == Some(*id) => plain.close(),
                    ServerMessage::Reply(_, Err(refusal)) if !plain.closing => {
                        notice(NoticeLevel::Error, &refusal.to_string());
                    }
                    _ => {}
                }
                let Some(event) = message.event() else { continue };
                if !matches!(event, Event::Status(_) | Event::Commands(_)) && prompted {
                    say("");
                    prompted = false;
                }
                if matches!(event, Event::Ask(_)) && plain.attended {
                    plain.set_aside_typeahead(&mut lines);
                }
                plain.show(event);
                if let Event::Closed { crash: Some(crash), .. } = event {
                    return Err(crash.clone().into());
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
    if !plain.client.view.is_closed && plain.client.has_ended() {
        plain.end_line();
        say(messages::parting(&plain.client.view.status, plain.closing)?);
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
    say(&menu.ask.question.title);
    let matching = menu.matching(filter);
    for index in matching.iter().take(MAX_LISTED) {
        let (label, about) = &menu.ask.question.choices[*index];
        let about = if about.is_empty() { String::new() } else { format!(" ({})", about.trim()) };
        say(format_args!("  {}. {label}{about}", index + 1));
    }
    if matching.len() > MAX_LISTED {
        say(format_args!("  and {} more; type words to narrow them", matching.len() - MAX_LISTED));
    }
    let numbers = if menu.ask.question.multiple { "numbers" } else { "a number" };
    match (menu.ask.question.choices.is_empty(), menu.ask.takes_text()) {
        (true, _) => {}
        (false, true) => say(format_args!("Type {numbers}, or answer in your own words.")),
        (false, false) => say(format_args!("Type {numbers}, or nothing to cancel.")),
    }
}

/// Hides or shows what is typed. Without a terminal it does nothing.
fn set_echo(on: bool) {
    if let Ok(mut modes) = termios::tcgetattr(io::stdin()) {
        modes.local_modes.set(termios::LocalModes::ECHO, on);
        let _ = termios::tcsetattr(io::stdin(), termios::OptionalActions::Now, &modes);
    }
}

impl PlainTerminal {
    /// Prints the prompt, and rings the bell if the user has waited long for it.
    fn prompt(&self) {
        let rings =
            self.last_line.elapsed() >= tty::AWAY && !self.client.view.status.terminal.quiet;
        let _ = write!(io::stderr(), "{}{PROMPT}", if rings { "\x07" } else { "" });
    }

    fn start(&mut self, input: UserInput) {
        self.client.send(Op::Send(input));
    }

    fn close(&mut self) {
        self.leave(Op::Detach);
    }

    fn leave(&mut self, how: Op) {
        self.closing = true;
        self.client.send(how);
    }

    /// With no more input, what was gathered is sent, asks are declined, and the session ends.
    fn continue_unattended(&mut self) {
        if self.client.view.status.background {
            return self.close();
        }
        if self.menu.is_some() {
            return self.answer(Answer::No);
        }
        match self.gathered.take().filter(|lines| !lines.is_empty()) {
            Some(lines) => self.start(without_last_break(lines).into()),
            None => {
                let running = self.client.view.status.jobs_that_end_at_exit();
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
        output::drop_typeahead();
    }

    fn take(&mut self, line: &[u8]) {
        if self.gathered.as_ref().map_or(0, String::len) + line.len() > MAX_MESSAGE_BYTES {
            self.has_overflowed = true;
            return self.close();
        }
        let line = text::decode(line).trim_end_matches('\r').to_owned();
        self.last_line = Instant::now();
        if line.trim() == "/detach" {
            return self.detaching = Some(self.client.send(Op::KeepRunning));
        }
        let is_command = self.attended && self.client.view.is_command_at_ask(&line.clone().into());
        if let Some(menu) = self.menu.as_ref().filter(|_| !is_command) {
            return match (menu.named(&line), line.trim()) {
                (_, "") if menu.ask.question.draft.is_empty() => self.answer(Answer::No),
                (_, "") => self.answer(Answer::Words(menu.ask.question.draft.clone())),
                (Some(named), _) => self.answer(menu.ask.answer(&named)),
                (None, words) if menu.ask.takes_text() => self.answer(Answer::Words(words.into())),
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
            self.client.send(Op::Answer { id, answer });
        }
    }

    fn close_ask(&mut self) -> Option<u64> {
        let ask = self.menu.take()?.ask;
        if ask.question.secret {
            set_echo(true);
        }
        Some(ask.id)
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

    /// Prints the session as it stands.
    fn show_view(&mut self) {
        let SessionView { status, history, turn, ask, .. } = self.client.view.clone();
        let notices = self.client.view.notices_on_arrival();
        say(format_args!("{} · {} · {}", status.name, status.model, status.mode.name()));
        messages::cautions(&status).for_each(|(name, why)| say(format_args!("{name}: {why}")));
        messages::last_turns(&history).1.for_each(|message| recall(message));
        notices.iter().for_each(|(level, text)| notice(*level, text));
        turn.iter().for_each(|turn| self.print(&turn.text));
        ask.into_iter().for_each(|ask| self.open_ask(ask));
    }

    fn show(&mut self, event: &Event) {
        if !matches!(event, Event::Text(_) | Event::Status(_) | Event::Commands(_)) {
            self.end_line();
        }
        match event {
            Event::Replaced(_) => self.show_view(),
            Event::Text(text) => self.print(text),
            Event::Retracted { had_text: true } => say("(That reply is void.)"),
            Event::Activity(activity) => say(format_args!("{activity}…")),
            Event::ToolStarted(info) => say(title(&info.call)),
            Event::ToolFinished { info, result, change, took, .. } => {
                let name = &info.call.name;
                say(match (result.is_error, change) {
                    _ if let Some((word, why)) = display::refusal(result) => {
                        format!("{name} {word}: {why}").trim_end_matches([':', ' ']).into()
                    }
                    (true, _) => format!("{name} failed: {}", text::clip(&result.text, 600)),
                    (false, Some(change)) => text::clip(change.diff().trim_end(), 4000).into(),
                    (false, None) => format!("{name} done in {}", display::duration(*took)),
                });
            }
            Event::Ask(ask) => self.open_ask(ask.clone()),
            Event::AskClosed(_) => drop(self.close_ask()),
            Event::Notice(level, text) => notice(*level, text),
            Event::Report(report) => {
                self.print(report.text());
                self.end_line();
            }
            Event::Returned { drafts, to, .. } if *to == self.client.requests.client => {
                drafts.iter().for_each(|draft| say(format_args!("Not sent: {}", draft.shown())));
            }
            Event::Finished(outcome) => {
                messages::ending(&outcome.end)
                    .iter()
                    .for_each(|(level, text)| notice(*level, text));
            }
            Event::Closed { resumable, .. } => {
                messages::farewell(&self.client.view.status, *resumable).into_iter().for_each(say);
            }
            _ => {}
        }
    }

    fn open_ask(&mut self, ask: Arc<Ask>) {
        let (question, menu) = (&ask.question, Menu::of(ask.clone()));
        status::ask_details(&ask).into_iter().for_each(say);
        if question.secret {
            set_echo(false);
        }
        list(&menu, "");
        if !question.draft.is_empty() && !question.secret {
            say(format_args!("An empty line keeps: {}", question.draft));
        }
        self.menu = Some(menu);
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
    format!("{}: {}", call.name, text::one_line(&call_subject(call), 200))
}

fn recall(message: &Message) {
    match (message.role, message.shown_text()) {
        (_, text) if text.is_empty() => {}
        (Role::User, text) if message.is_from_clyde() => say(format_args!("clyde: {text}")),
        (Role::User, text) => say(format_args!("{PROMPT}{text}")),
        (Role::Assistant, text) => say(text),
    }
    message.tool_calls().map(title).for_each(say);
}
