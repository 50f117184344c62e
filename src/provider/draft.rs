//! A reply as it streams in, in terms that every protocol shares.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::arguments::Arguments;
use super::attempt_error::{AttemptCause, AttemptError};
use super::history::wire_name;
use super::think_tags::{TaggedPiece, ThinkTags};
use super::{Delta, StopReason};
use crate::conversation::{
    BYTES_PER_TOKEN, Block, Reasoning, ToolCall, ToolDefinition, Usage, is_shallow,
};
use crate::text;

const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_PARTS: usize = 1000;
const TICKS_IN_DOLLAR: f64 = 1e10;
/// Starts the ids that clyde makes up for calls that came without a usable one.
pub const OWN_ID: &str = "clyde_";

enum DraftPart {
    Text(String),
    Reasoning(Reasoning),
    Call(DraftCall),
}

#[derive(Default)]
pub struct DraftCall {
    /// What the protocol's later fragments of this call are known by.
    pub key: Value,
    pub id: String,
    pub name: String,
    pub arguments: Arguments,
    /// What else the provider said of the call, which it gets back.
    pub fields: Map<String, Value>,
}

pub struct ReplyDraft<'a> {
    parts: Vec<DraftPart>,
    /// Whether the next text or reasoning starts a part of its own.
    sealed: bool,
    /// The bytes that the model has written and, in `kept_size`, those of other fields that are
    /// kept.
    size: usize,
    kept_size: usize,
    tags: ThinkTags,
    /// Whether `tagged_text` has been given anything since the last seal.
    pub has_streamed_text: bool,
    /// Why the provider left out each block of the reasoning that it was sent.
    pub dropped_reasoning: Vec<String>,
    pub usage: Usage,
    /// The cost, where the provider states it.
    pub charged: Option<f64>,
    pub stop: Option<StopReason>,
    /// Whether the reason for stopping is that a call waits.
    pub announces_call: bool,
    /// Whether the protocol's last event has come.
    pub complete: bool,
    pub on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send),
}

impl DraftPart {
    fn empty_reasoning() -> Self {
        Self::Reasoning(Reasoning { text: String::new(), replay: Value::Null })
    }
}

impl<'a> ReplyDraft<'a> {
    pub fn new(on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send)) -> Self {
        Self {
            parts: Vec::new(),
            sealed: false,
            size: 0,
            kept_size: 0,
            tags: ThinkTags::default(),
            has_streamed_text: false,
            dropped_reasoning: Vec::new(),
            usage: Usage::default(),
            charged: None,
            stop: None,
            announces_call: false,
            complete: false,
            on_delta,
        }
    }

    pub fn seal(&mut self) {
        (self.sealed, self.has_streamed_text) = (true, false);
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn text(&mut self, more: &str) {
        if more.is_empty() {
            return;
        }
        self.size += more.len();
        match (std::mem::take(&mut self.sealed), self.parts.last_mut()) {
            (false, Some(DraftPart::Text(text))) => text.push_str(more),
            _ => self.parts.push(DraftPart::Text(more.into())),
        }
        (self.on_delta)(Delta::Text(more));
    }

    /// Text from a server that may have left the model's reasoning in it.
    pub fn tagged_text(&mut self, more: &str) {
        self.has_streamed_text |= !more.is_empty();
        if self.tags.is_over() || more.is_empty() {
            return self.text(more);
        }
        // White space is held back, and would otherwise escape the limit.
        self.kept_size += if more.trim_start().is_empty() { more.len() } else { 0 };
        self.tags.push(more).into_iter().for_each(|piece| self.add_piece(piece));
    }

    /// Adds what `tagged_text` has held back.
    pub fn finish_text(&mut self) {
        let piece = self.tags.finish();
        self.add_piece(piece);
    }

    fn add_piece(&mut self, piece: TaggedPiece) {
        match piece {
            TaggedPiece::Text(text) => self.text(&text),
            TaggedPiece::Reasoning(text) => {
                let is_open = |last: &DraftPart| matches!(last, DraftPart::Reasoning(it) if it.replay["gap"].is_string());
                self.sealed |= !self.parts.last().is_some_and(is_open);
                self.reasoning(&text).replay["gap"] = "".into();
            }
            TaggedPiece::Gap(gap) => {
                if let Some(reasoning) = self.reasonings().find(|it| it.replay["gap"].is_string()) {
                    reasoning.replay["gap"] = gap.into();
                }
            }
        }
    }

    /// The blocks of reasoning, from the latest to the first.
    pub fn reasonings(&mut self) -> impl Iterator<Item = &mut Reasoning> {
        self.parts.iter_mut().rev().filter_map(|part| match part {
            DraftPart::Reasoning(reasoning) => Some(reasoning),
            _ => None,
        })
    }

    /// The text being written, if nothing else has come since.
    pub fn open_text(&self) -> Option<&str> {
        match self.parts.last() {
            Some(DraftPart::Text(text)) if !self.sealed => Some(text),
            _ => None,
        }
    }

    /// Adds to the current reasoning, and returns it so that its replay can be set.
    pub fn reasoning(&mut self, more: &str) -> &mut Reasoning {
        self.size += more.len();
        if !more.is_empty() {
            (self.on_delta)(Delta::Reasoning(more));
        }
        if std::mem::take(&mut self.sealed)
            || !matches!(self.parts.last(), Some(DraftPart::Reasoning(_)))
        {
            self.parts.push(DraftPart::empty_reasoning());
        }
        let Some(DraftPart::Reasoning(reasoning)) = self.parts.last_mut() else {
            unreachable!("it was just added")
        };
        reasoning.text.push_str(more);
        reasoning
    }

    /// The reasoning at the start of the reply, for what arrives late but belongs there.
    pub fn first_reasoning(&mut self) -> &mut Reasoning {
        if !matches!(self.parts.first(), Some(DraftPart::Reasoning(_))) {
            self.parts.insert(0, DraftPart::empty_reasoning());
        }
        let Some(DraftPart::Reasoning(reasoning)) = self.parts.first_mut() else {
            unreachable!("it was just added")
        };
        reasoning
    }

    /// Keeps something that the provider wants back with the next part.
    pub fn mark(&mut self, replay: Value) {
        self.add_size(&replay);
        self.seal();
        self.reasoning("").replay = replay;
        self.seal();
    }

    /// Like [`Self::mark`], for something that arrives after the text that it belongs to.
    pub fn mark_text(&mut self, replay: Value) {
        let text = self.parts.pop_if(|part| matches!(part, DraftPart::Text(_)));
        self.mark(replay);
        self.parts.extend(text);
    }

    pub fn begin_call(&mut self, key: Value, id: &str, name: &str) {
        self.add_size(&key);
        self.size += id.len();
        self.parts.push(DraftPart::Call(DraftCall { key, id: id.into(), ..DraftCall::default() }));
        self.name_call(&Value::Null, name);
    }

    /// Names a call, in one piece or several. A name that is sent again is not doubled.
    pub fn name_call(&mut self, key: &Value, name: &str) {
        let Some(call) = self.call(key).filter(|call| !name.is_empty() && call.name != name) else {
            return;
        };
        let is_first = call.name.is_empty();
        call.name.push_str(name);
        self.size += name.len();
        if is_first {
            (self.on_delta)(Delta::ToolCall(name));
        }
    }

    /// The latest call under this key or, for null, the latest of all.
    pub fn call(&mut self, key: &Value) -> Option<&mut DraftCall> {
        self.calls().find(|call| key.is_null() || call.key == *key)
    }

    /// The calls, from the latest to the first.
    pub fn calls(&mut self) -> impl Iterator<Item = &mut DraftCall> {
        self.parts.iter_mut().rev().filter_map(|part| match part {
            DraftPart::Call(call) => Some(call),
            _ => None,
        })
    }

    /// Adds to a call's arguments: a fragment of their text, or all of them as a value.
    pub fn arguments(&mut self, key: &Value, more: &Value) {
        let more = match more {
            Value::Null => return,
            Value::String(fragment) => fragment,
            whole => &whole.to_string(),
        };
        self.size += more.len();
        if let Some(call) = self.call(key) {
            call.arguments.push(more);
        }
    }

    /// Keeps with a call those of an object's fields that are not `known`.
    pub fn call_fields(&mut self, key: &Value, object: &Value, known: &[&str]) {
        for (name, value) in other_fields(object, known) {
            self.add_size(&value);
            self.kept_size += name.len();
            if let Some(call) = self.call(key) {
                call.fields.insert(name, value);
            }
        }
    }

    /// Counts against the limit something that is kept of the reply besides what streams.
    pub fn add_size(&mut self, kept: &Value) {
        self.kept_size += kept.to_string().len();
    }

    pub fn refuse(&mut self, reason: &str) {
        self.stop = Some(StopReason::Refused(text::one_line(reason, 400)));
    }

    /// Counts tokens where the prompt's total includes those read from and written to the cache.
    pub fn count(&mut self, prompt: &Value, read: &Value, written: &Value, output: u64) {
        let [prompt, read, written] = [prompt, read, written].map(tokens);
        self.usage = Usage {
            input_tokens: prompt.saturating_sub(read + written),
            cache_read_tokens: read,
            cache_write_tokens: written,
            output_tokens: output,
            ..Usage::default()
        };
    }

    /// Counts tokens for OpenAI's two protocols, whose `usage` has a total and may state the cost.
    pub fn count_with_total(
        &mut self,
        usage: &Value,
        [prompt, read, written, output]: [&Value; 4],
    ) {
        // xAI and gateways to Gemini count reasoning only in the total. Others put the cache there.
        let rest = tokens(&usage["total_tokens"]).saturating_sub(tokens(prompt) + tokens(output));
        let is_reasoning = prompt.is_u64() && rest != tokens(read) + tokens(written);
        self.count(prompt, read, written, tokens(output) + if is_reasoning { rest } else { 0 });
        let by_ticks = || Some(usage["cost_in_usd_ticks"].as_f64()? / TICKS_IN_DOLLAR);
        self.charged = usage["cost"].as_f64().or_else(by_ticks);
    }

    /// What the provider has counted, and for the rest an estimate: `prompt`, and the size so far.
    pub fn usage_so_far(&self, prompt: Usage, max_output: u64) -> Usage {
        let written = (self.size.div_ceil(BYTES_PER_TOKEN) as u64).min(max_output);
        let written = written.max(self.usage.output_tokens);
        let prompt = if self.usage.prompt_tokens() > 0 { self.usage } else { prompt };
        let is_final = self.stop.is_some() && self.usage.output_tokens > 0;
        if is_final { self.usage } else { Usage { output_tokens: written, ..prompt } }
    }

    pub fn check_limits(&self) -> Result<(), AttemptError> {
        if self.size + self.kept_size > MAX_REPLY_BYTES {
            let detail = format!("it passed the limit of {}", text::size(MAX_REPLY_BYTES as u64));
            return Err(AttemptCause::OverLimit.error(&detail));
        }
        within_limit(&self.parts).map(drop)
    }

    /// The finished blocks, with no half-formed call and no id that `is_taken`.
    pub fn into_blocks(
        mut self,
        tools: &[ToolDefinition],
        keeps_text: bool,
        is_taken: impl Fn(&str) -> bool,
    ) -> Vec<Block> {
        let (mut ids, mut calls) = (HashSet::new(), HashSet::new());
        self.parts.retain(|part| match (&self.stop, part) {
            (Some(StopReason::Refused(_)), DraftPart::Call(_)) => false,
            (Some(StopReason::Length), DraftPart::Call(call)) => call.arguments.is_whole(),
            _ => true,
        });
        let mut blocks = Vec::new();
        for part in self.parts {
            match part {
                DraftPart::Text(text) if text.trim().is_empty() => {}
                DraftPart::Text(text) => blocks.push(Block::Text(text)),
                DraftPart::Reasoning(reasoning) => blocks.extend(kept(reasoning)),
                DraftPart::Call(call)
                    if call.name.is_empty() && call.arguments.text().is_empty() => {}
                // Some gateways send one call twice.
                DraftPart::Call(call)
                    if !call.id.is_empty()
                        && !calls.insert(
                            [&call.id, &call.name, call.arguments.text()].map(String::from),
                        ) => {}
                DraftPart::Call(call) => {
                    let is_new =
                        !call.id.is_empty() && !is_taken(&call.id) && ids.insert(call.id.clone());
                    blocks.extend(call.into_blocks(tools, is_new, keeps_text));
                }
            }
        }
        blocks
    }
}

impl DraftCall {
    /// The call, after a block with whatever of it could not be told from the call itself.
    fn into_blocks(
        self,
        tools: &[ToolDefinition],
        has_new_id: bool,
        keeps_text: bool,
    ) -> Vec<Block> {
        let (input, written) = (self.arguments.value(), self.arguments.text());
        let mut given = Map::new();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte);
        let id = if has_new_id && self.id.len() <= 64 && self.id.bytes().all(is_plain) {
            self.id
        } else {
            given.extend(has_new_id.then(|| ("id".into(), self.id.into())));
            format!("{OWN_ID}{}", uuid::Uuid::new_v4().simple())
        };
        // Servers refuse a history with arguments that are not an object, even their own.
        let is_object = input.is_object() && written.trim_start().starts_with('{');
        if keeps_text
            && is_object
            && serde_json::to_string(&input).is_ok_and(|usual| usual != written)
        {
            given.insert("arguments".into(), written.into());
        }
        given.extend((!self.fields.is_empty()).then(|| ("fields".into(), self.fields.into())));
        let mark = (!given.is_empty())
            .then(|| Reasoning { text: String::new(), replay: json!({"call": given}) });
        let tool = tools.iter().find(|tool| wire_name(&tool.name) == self.name);
        let name = tool.map_or(self.name, |tool| tool.name.clone());
        mark.and_then(kept)
            .into_iter()
            .chain([Block::ToolCall(ToolCall { id, name, input })])
            .collect()
    }
}

fn kept(reasoning: Reasoning) -> Option<Block> {
    let is_empty = reasoning.text.is_empty() && reasoning.replay.is_null();
    (!is_empty && is_shallow(&reasoning.replay)).then_some(Block::Reasoning(reasoning))
}

/// The fields of an object that are not `known`, and not null.
pub fn other_fields(object: &Value, known: &[&str]) -> Map<String, Value> {
    let fields = object.as_object().into_iter().flatten();
    let others = fields.filter(|(name, value)| !value.is_null() && !known.contains(&name.as_str()));
    others.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Calls or blocks, unless there are more than a reply may have.
pub fn within_limit<T>(parts: &[T]) -> Result<&[T], AttemptError> {
    if parts.len() > MAX_PARTS {
        let detail = format!("it passed the limit of {MAX_PARTS} calls and blocks");
        return Err(AttemptCause::OverLimit.error(&detail));
    }
    Ok(parts)
}

/// A count from a server, bounded so that no sum of them overflows.
pub fn tokens(count: &Value) -> u64 {
    count.as_u64().unwrap_or(0).min(u32::MAX.into())
}
