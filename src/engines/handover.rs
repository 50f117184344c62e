//! Making a conversation fit for an agent that has not taken part in it.

use std::sync::Arc;

use anyhow::Result;

use crate::agent::{Conversation, context, errors_for_open_calls};
use crate::conversation::{Block, Message, Prefix};
use crate::provider::{HistoryRules, WireHistory, WireTurn};

pub fn close_open_calls(conversation: &mut Conversation) -> Result<()> {
    let unknown = "The session ended before this call had a result. Check what it did.";
    let errors = errors_for_open_calls(&conversation.window().messages, unknown);
    conversation.commit(Vec::from_iter(errors))
}

/// Turns that any provider accepts: each call has a result and a plain id, and reasoning is gone.
pub fn turns(messages: &[Arc<Message>]) -> Vec<WireTurn<'_>> {
    let rules = HistoryRules {
        reasoning_from: usize::MAX,
        reads_images: true,
        has_tools: true,
        ..HistoryRules::default()
    };
    let mut turns = Vec::new();
    WireHistory::new(rules).advance(messages, &mut |turn| turns.push(turn));
    turns
}

/// What the agent is to be told with the next message, and would not find by itself.
pub fn take_context(conversation: &mut Conversation) -> Vec<Block> {
    let mut topics = context::current_context(&conversation.config, &Prefix::default(), Some(""));
    topics.retain(|it| matches!(it.topic.as_str(), "session context" | "instructions"));
    let unsent = context::unsent(topics, &conversation.window().messages);
    unsent.into_iter().map(Block::Context).chain(conversation.pending.drain(..)).collect()
}

pub fn context_text(blocks: &[Block]) -> String {
    let fenced = blocks.iter().filter_map(|block| match block {
        Block::Context(context) => Some(context.fenced()),
        _ => None,
    });
    Vec::from_iter(fenced).join("\n")
}
