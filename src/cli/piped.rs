//! Input that is piped to `-p`.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::error::usage;
use crate::frontend::{MAX_MESSAGE_BYTES, output};
use crate::protocol::UserInput;
use crate::text;

const MAX_PIPED_BYTES: u64 = MAX_MESSAGE_BYTES as u64;

/// Piped text is never read as a command, since it may have come from anywhere.
pub fn with_piped_input(prompt: Option<UserInput>) -> Result<UserInput> {
    let piped = if io::stdin().is_terminal() { String::new() } else { read_stdin()? };
    let piped = piped.trim_end();
    match (prompt.filter(|prompt| !prompt.text.trim().is_empty()), piped.is_empty()) {
        (None, true) => Err(usage("there is nothing to send; give a prompt, or pipe one in")),
        (Some(prompt), true) => Ok(prompt),
        (Some(prompt), false) if prompt.shell_command().is_some() => {
            Err(usage("piped input cannot be added to a `!` command"))
        }
        (Some(prompt), false) => {
            Ok(UserInput { text: format!("{}\n\n{piped}", prompt.text), ..prompt })
        }
        (None, false) => Ok(UserInput::plain(piped.into())),
    }
}

fn read_stdin() -> Result<String> {
    let (stdin, patience) = (io::stdin(), Timespec { tv_sec: 3, tv_nsec: 0 });
    if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&patience)) == Ok(0) {
        output::say("clyde: waiting for piped input; if none is coming, add </dev/null");
    }
    let mut bytes = Vec::new();
    stdin
        .take(MAX_PIPED_BYTES + 1)
        .read_to_end(&mut bytes)
        .context("cannot read the piped input")?;
    if bytes.len() as u64 > MAX_PIPED_BYTES {
        let limit = text::size(MAX_PIPED_BYTES);
        return Err(usage(format!(
            "the piped input is over {limit}; save it to a file and name that"
        )));
    }
    Ok(text::decode(&bytes))
}
