//! One JSON value to a line on stdin and stdout, for the programs that drive sessions.

use std::io::{self, BufRead, Read};
use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};

use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;

use super::output;
use crate::text;

const MAX_LINE_BYTES: u64 = 64 << 20;

/// The lines for stdout, and `None` after the last.
static OUTGOING: OnceLock<Sender<Option<String>>> = OnceLock::new();

#[derive(Debug, thiserror::Error)]
pub enum BadLine {
    #[error("a message is over {}; attach less", text::size(MAX_LINE_BYTES))]
    TooLong,
    #[error("not JSON: {0}")]
    NotJson(serde_json::Error),
}

/// Writes on a thread, so that a program that is slow to read holds up no request or signal.
pub fn start_writing() -> JoinHandle<()> {
    let (sender, lines) = channel();
    let _ = OUTGOING.set(sender);
    tokio::task::spawn_blocking(move || {
        // A program that has gone has closed stdin too, and that ends every session.
        lines.iter().map_while(|line| line).for_each(|line| drop(output::write(line.as_bytes())));
    })
}

pub fn send(message: &Value) {
    OUTGOING.get().map(|lines| lines.send(Some(format!("{message}\n"))));
}

pub fn stop_writing() {
    OUTGOING.get().map(|lines| lines.send(None));
}

/// Reads on a thread, so that a program can always write, even while it is slow to read. `take`
/// may deal with a line itself, and is dropped when stdin ends.
pub fn listen<T: Send + 'static>(
    take: impl Fn(Result<Value, BadLine>) -> Option<T> + Send + 'static,
) -> io::Result<UnboundedReceiver<T>> {
    let (sender, receiver) = unbounded_channel();
    std::thread::Builder::new().spawn(move || {
        let mut stdin = io::stdin().lock();
        while let Some(line) = read(&mut stdin) {
            let is_cut = matches!(line, Err(BadLine::TooLong));
            take(line).map(|message| sender.send(message));
            // The refusal comes first, since the line may never end.
            if is_cut && stdin.skip_until(b'\n').is_err() {
                break;
            }
        }
    })?;
    Ok(receiver)
}

fn read(input: &mut impl BufRead) -> Option<Result<Value, BadLine>> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        let mut limited = input.by_ref().take(MAX_LINE_BYTES);
        limited.read_until(b'\n', &mut line).ok().filter(|read| *read > 0)?;
    }
    if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
        return Some(Err(BadLine::TooLong));
    }
    Some(serde_json::from_str(&text::decode(&line)).map_err(BadLine::NotJson))
}
