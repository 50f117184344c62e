//! How full the model's window is.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;

use crate::conversation::{BYTES_PER_TOKEN, Block, IMAGE_TOKENS, Message, Prefix, Usage};
use crate::store::Window;

#[derive(Default)]
pub struct ContextUsage {
    /// How many messages the provider last counted, and its count.
    reported: Option<(usize, u64)>,
    /// The estimate up to and including each message, since the window is measured on every round.
    running_totals: Mutex<Vec<(Weak<Message>, u64)>>,
}

impl ContextUsage {
    pub fn forget(&mut self) {
        self.reported = None;
    }

    /// Takes the provider's count for a window that ends with its reply.
    pub fn take_report(&mut self, messages: usize, usage: Usage) {
        self.reported = Some((messages, usage.prompt_tokens() + usage.output_tokens));
    }

    pub fn tokens(&self, window: &Window) -> u64 {
        let mut totals = self.running_totals.lock();
        let pairs = totals.iter().zip(&window.messages);
        let unchanged = pairs
            .take_while(|((known, _), message)| known.as_ptr() == Arc::as_ptr(message))
            .count();
        totals.truncate(unchanged);
        let mut total = totals.last().map_or(0, |(_, total)| *total);
        for message in &window.messages[unchanged..] {
            total += message_tokens(message);
            totals.push((Arc::downgrade(message), total));
        }
        let estimated = prefix_tokens(&window.prefix) + total;
        let counted = self.reported.map(|(messages, tokens)| {
            let covered = totals[..messages.min(totals.len())].last().map_or(0, |(_, sum)| *sum);
            tokens + total - covered
        });
        // Some servers report nothing, or only what they did not have cached.
        counted.filter(|counted| *counted >= estimated / 2).unwrap_or(estimated)
    }
}

pub fn text_tokens(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

pub(super) fn bytes_in(tokens: u64) -> usize {
    tokens as usize * BYTES_PER_TOKEN
}

pub fn prefix_tokens(prefix: &Prefix) -> u64 {
    let tools = prefix.tools.iter();
    text_tokens(&prefix.system)
        + tools
            .map(|tool| text_tokens(&tool.description) + json_tokens(&tool.input_schema))
            .sum::<u64>()
}

pub fn message_tokens(message: &Message) -> u64 {
    message.blocks.iter().map(block_tokens).sum()
}

pub fn block_tokens(block: &Block) -> u64 {
    const FRAMING: u64 = 12;
    FRAMING
        + match block {
            Block::Text(text) => text_tokens(text),
            Block::Image(_) => IMAGE_TOKENS,
            Block::Context(context) => text_tokens(&context.text),
            Block::Reasoning(reasoning) => text_tokens(&reasoning.text),
            Block::ToolCall(call) => json_tokens(&call.input),
            Block::ToolResult(result) => {
                text_tokens(&result.text) + IMAGE_TOKENS * result.images.len() as u64
            }
        }
}

fn json_tokens(value: &Value) -> u64 {
    match value {
        Value::String(text) => 1 + text_tokens(text),
        Value::Array(items) => items.iter().map(json_tokens).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| text_tokens(key) + json_tokens(value)).sum()
        }
        _ => 1,
    }
}
