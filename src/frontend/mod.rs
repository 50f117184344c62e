//! Front ends send ops and show events. They hold no agent logic.

pub mod acp;
mod file_names;
pub mod fit;
mod json_lines;
pub mod menu;
pub mod output;
pub mod print;
pub mod session_rows;
pub mod signals;
pub mod terminal;
pub mod web;

/// The most that a pipe or a page may send as one message.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
