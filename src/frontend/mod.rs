//! Front ends send ops and show events. They hold no agent logic.

pub mod acp;
mod menu;
pub mod output;
pub mod print;
pub mod signals;
pub mod terminal;
pub mod web;

/// The most that a pipe or a page may send as one message.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// How many messages of an editor or a page may wait for one session.
const MAX_WAITING: usize = 32;

fn check_waiting_limit(waiting: usize) -> anyhow::Result<()> {
    anyhow::ensure!(
        waiting < MAX_WAITING,
        "{MAX_WAITING} messages are waiting; send this one later"
    );
    Ok(())
}
