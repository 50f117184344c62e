//! Messages as plain text, for a side request that reads the conversation.

use std::fmt::Write;
use std::sync::Arc;

use crate::conversation::{Block, Context, Message, Role};
use crate::text::head_and_tail;

const TOOL_TEXT_BYTES: usize = 3_000;
const SHORT_TEXT_BYTES: usize = 400;

/// A transcript of about `room` bytes, if all that was said fits. The latest calls and results,
/// which hold the work in hand, stay whole for as long as there is room.
pub fn fitted(messages: &[Arc<Message>], room: usize) -> String {
    let mut parts: Vec<_> =
        messages.chunks(1).map(|it| transcript_with(it, SHORT_TEXT_BYTES)).collect();
    let mut room = room.saturating_sub(parts.iter().map(String::len).sum());
    for (part, message) in parts.iter_mut().zip(messages.chunks(1)).rev() {
        let longer =
            [usize::MAX, TOOL_TEXT_BYTES].into_iter().map(|it| transcript_with(message, it));
        if let Some(longer) = longer.into_iter().find(|it| it.len() <= part.len() + room) {
            room = room + part.len() - longer.len();
            *part = longer;
        }
    }
    parts.concat()
}

pub(super) fn transcript(messages: &[Arc<Message>]) -> String {
    transcript_with(messages, TOOL_TEXT_BYTES)
}

/// Each call, result and piece of context is cut to `limit` bytes.
fn transcript_with(messages: &[Arc<Message>], limit: usize) -> String {
    let mut record = String::new();
    for message in messages {
        let speaker = if message.role == Role::User { "user" } else { "agent" };
        for block in &message.blocks {
            let _ = match block {
                Block::Text(text) => writeln!(record, "[{speaker}] {text}"),
                Block::Image(_) => writeln!(record, "[{speaker}] (an image)"),
                Block::Context(Context { topic, text }) if topic == "summary" => {
                    writeln!(record, "[summary of what came before] {text}")
                }
                Block::Context(Context { topic, text }) => {
                    writeln!(record, "[{topic}] {}", head_and_tail(text, limit))
                }
                Block::ToolCall(call) => {
                    let input = call.input.to_string();
                    writeln!(record, "[call] {} {}", call.name, head_and_tail(&input, limit))
                }
                Block::ToolResult(result) => {
                    let label = if result.is_error { "error" } else { "result" };
                    writeln!(record, "[{label}] {}", head_and_tail(&result.text, limit))
                }
                Block::Reasoning(_) => Ok(()),
            };
        }
    }
    record
}
