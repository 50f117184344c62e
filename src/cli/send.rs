//! `clyde send`

use anyhow::Result;

use super::complete;
use super::piped::with_piped_input;
use super::run::say_notices;
use crate::config::Paths;
use crate::frontend::output;
use crate::host;
use crate::protocol::Op;

#[derive(clap::Args)]
pub struct SendArgs {
    /// The session
    #[arg(add = complete::sessions())]
    name: String,
    /// The message. Piped input is appended
    text: Vec<String>,
    /// Let the running turn end first, instead of steering it
    #[arg(long, short)]
    queue: bool,
}

pub async fn run(SendArgs { name, text, queue }: SendArgs, paths: Paths) -> Result<()> {
    let input = with_piped_input(Some(text.join(" ").into()))?;
    let steers = !queue && !input.is_command();
    let before =
        host::send(&paths, &name, if queue { Op::Queue(input) } else { Op::Send(input) }).await?;
    say_notices(&before);
    let name = &before.status.name;
    output::say(match (&before.turn, steers) {
        (None, _) => format!("{name} is at work on it."),
        (Some(_), true) => format!("{name} reads it at the next step of its turn."),
        (Some(_), false) => format!("{name} takes it when its turn has ended."),
    });
    Ok(())
}
