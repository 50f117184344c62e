//! Data goes to stdout and everything else to stderr. A closed pipe is ordinary.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use serde::Serialize;

use super::fit;
use super::signals::SignalOverride;
use crate::env;
use crate::error::{Exit, usage};
use crate::protocol::wire;
use crate::text::printable;

/// Prints data that ends in a newline. A terminal is never sent its control characters.
pub fn show(text: impl Display) -> Result<()> {
    let text = text.to_string();
    let text = if io::stdout().is_terminal() { printable(&text) } else { text.as_str().into() };
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    settle(put(text.as_bytes()).and_then(|()| put(end.as_bytes())))
}

/// Prints tables and prose, fitted to the terminal's width.
pub fn report(text: impl Display) -> Result<()> {
    show(fitted(&text.to_string(), io::stdout()))
}

/// The text as it fits the terminal behind `stream`, if that is one.
pub fn fitted(text: &str, stream: impl AsFd) -> String {
    match rustix::termios::tcgetwinsize(stream).map(|size| size.ws_col) {
        Ok(columns @ 1..) => {
            fit::report(&Vec::from_iter(printable(text).split('\n')), columns.into()).join("\n")
        }
        _ => text.into(),
    }
}

/// Prints exactly these bytes, as part of a stream. If its reader has gone, that ends the command.
pub fn write(bytes: &[u8]) -> Result<()> {
    match put(bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Exit(0).into()),
        written => settle(written),
    }
}

fn put(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}

/// A command that nobody reads still does its work, and ends with its own exit code.
fn settle(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    if io::stdout().is_terminal() {
        return show(serde_json::to_string_pretty(value)?);
    }
    let mut stdout = io::BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut stdout, value).map_err(io::Error::from);
    settle(written.and_then(|()| stdout.write_all(b"\n")).and_then(|()| stdout.flush()))
}

/// Prints a value as one line of JSON.
pub fn json_line(value: &impl Serialize) -> Result<()> {
    settle(put(&wire::line(value)?))
}

/// Tells the user something that is not the command's data.
pub fn say(text: impl Display) {
    say_verbatim(fitted(&text.to_string(), io::stderr()));
}

/// Like [`say`] with no line breaks added, for text that the user is to judge.
pub fn say_verbatim(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks for a yes. With nobody to ask it fails, naming the `flag` that says yes beforehand.
pub fn confirm(question: &str, flag: &str) -> Result<bool> {
    require_terminal(question, flag)?;
    yes_or_no(question, false)
}

/// Enter gives the `usual` answer.
pub fn yes_or_no(question: &str, usual: bool) -> Result<bool> {
    ask(|| dialoguer::Confirm::new().with_prompt(printable(question)).default(usual).interact())
}

/// The index of the user's choice.
pub fn select(question: &str, choices: &[impl AsRef<str>]) -> Result<usize> {
    let choices = choices.iter().map(|choice| printable(choice.as_ref()));
    let prompt = dialoguer::Select::new().with_prompt(question).items(choices).default(0);
    ask(|| prompt.interact_opt())?.ok_or(Exit::INTERRUPTED.into())
}

/// Like [`confirm`], for a question that may interrupt someone who is typing. Only a line that
/// says yes agrees, so the `y` in a word does not.
pub fn confirm_by_line(question: &str, flag: &str) -> Result<bool> {
    require_terminal(question, flag)?;
    let prompt = dialoguer::Input::<String>::new().allow_empty(true);
    let line =
        ask(|| prompt.with_prompt(format!("{} [y/N]", printable(question))).interact_text())?;
    Ok(matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn require_terminal(question: &str, flag: &str) -> Result<()> {
    if !can_ask() {
        return Err(usage(format!("{question} There is no terminal to ask on; pass {flag}.")));
    }
    Ok(())
}

/// Keys typed before a question appeared must not answer it.
pub fn drop_typeahead() {
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
}

fn ask<T>(prompt: impl FnOnce() -> dialoguer::Result<T>) -> Result<T> {
    drop_typeahead();
    // At Ctrl+C dialoguer raises SIGINT, which would end clyde with the cursor hidden.
    // It also gives up at any signal that is handled, such as that of a child's end.
    let quiet = [(libc::SIGINT, libc::SIG_IGN), (libc::SIGCHLD, libc::SIG_DFL)];
    // SAFETY: neither of these runs any code.
    let _quiet = quiet.map(|(signal, action)| unsafe { SignalOverride::new(signal, action) });
    prompt().map_err(|_| {
        let _ = dialoguer::console::Term::stderr().show_cursor();
        say("");
        Exit::INTERRUPTED.into()
    })
}

/// Whether stdout may be coloured.
pub fn has_colour() -> bool {
    io::stdout().is_terminal()
        && !env::is_set("NO_COLOR")
        && env::get("TERM").is_none_or(|term| term != "dumb")
}

/// From now on this thread says when it has to wait for the store.
pub fn show_store_waits() {
    crate::store::observe_waits(|has_just_begun| {
        if has_just_begun {
            say(format_args!("clyde: {}", crate::store::WAITING));
        }
        true
    });
}
