//! Compacting a conversation that is too long for the agent that is to take it over.
//!
//! That agent writes the summary, since the user may have no other model.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use crate::agent::{Conversation, SUMMARISER_PROMPT, fitted, summary_request};
use crate::conversation::tokens::{bytes_in, message_tokens};
use crate::conversation::{Message, Role};
use crate::protocol::Event;
use crate::store::Entry;
use crate::text;

/// This leaves room for an agent's own prompt in the smallest window that its models have.
const MAX_TOKENS: u64 = 120_000;
/// The most that is kept word for word, and the most that one request for a summary holds.
const PART_TOKENS: u64 = 80_000;
const EXCERPTS_BYTES: usize = 60_000;
const EXCERPT_BYTES: usize = 1_500;
const EXCERPTS: &str = "The start of this conversation was too long to pass on. These are its \
    requests and answers, shortened, and without the tool calls.";

#[async_trait]
pub trait Summariser: Send {
    /// Has the agent answer one message apart from the conversation, which is charged for it.
    async fn answer(&mut self, conversation: &mut Conversation, message: &str) -> Result<String>;
}

pub async fn compact_if_too_long(
    conversation: &mut Conversation,
    agent: &mut dyn Summariser,
) -> Result<()> {
    let (config, window) = (conversation.config.clone(), conversation.window());
    let Some(cut) = first_kept(&window.messages) else { return Ok(()) };
    let (older, kept_from) = (window.messages[..cut].to_vec(), window.ids.get(cut).copied());
    config.warn("the conversation is too long to pass on whole, so it is compacted");
    config.emit(Event::Activity("Compacting".into()));
    let summary = summarise(conversation, agent, &older).await.unwrap_or_else(|error| {
        config.warn(format!("there is no summary ({error:#}), so excerpts take its place"));
        excerpts(&older)
    });
    conversation.commit(vec![Entry::Compaction { summary, kept_from }])
}

/// `None` if all of them fit. No result is parted from its call.
fn first_kept(messages: &[Arc<Message>]) -> Option<usize> {
    let (mut tokens, mut cut) = (0, messages.len());
    for (at, message) in messages.iter().enumerate().rev() {
        tokens += message_tokens(message);
        if tokens <= PART_TOKENS && (message.is_request() || message.role == Role::Assistant) {
            cut = at;
        }
    }
    (tokens > MAX_TOKENS).then_some(cut)
}

async fn summarise(
    conversation: &mut Conversation,
    agent: &mut dyn Summariser,
    messages: &[Arc<Message>],
) -> Result<String> {
    let part_bytes = bytes_in(PART_TOKENS);
    let (record, mut summary) = (fitted(messages, part_bytes), String::new());
    let mut rest = record.as_str();
    while !rest.is_empty() {
        let part;
        (part, rest) = rest.split_at(rest.floor_char_boundary(part_bytes));
        let request = format!("{SUMMARISER_PROMPT}\n\n{}", summary_request(&summary, part, ""));
        summary = agent.answer(conversation, &request).await?;
        ensure!(!summary.trim().is_empty(), "the agent wrote none");
    }
    Ok(summary)
}

fn excerpts(messages: &[Arc<Message>]) -> String {
    let excerpt = |message: &Arc<Message>| {
        if let Some(earlier) = message.contexts().find(|it| it.topic == "summary") {
            return Some(earlier.text.clone());
        }
        let speaker = if message.role == Role::User { "User" } else { "Assistant" };
        let said = Some(message.text())
            .filter(|it| !it.is_empty() && message.tool_calls().count() == 0)?;
        Some(format!("{speaker}: {}", text::head_and_tail(&said, EXCERPT_BYTES)))
    };
    let excerpts = Vec::from_iter(messages.iter().filter_map(excerpt)).join("\n\n");
    format!("{EXCERPTS}\n\n{}", text::head_and_tail(&excerpts, EXCERPTS_BYTES))
}
