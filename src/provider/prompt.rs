//! The body of a request, kept encoded from round to round so that each message is encoded once.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use super::attempt_error::{AttemptCause, AttemptError};
use super::history::{HistoryRules, WireHistory, WireTurn, is_blank, wire_name};
use super::wire::{RequestHead, RequestOptions, Wire, WireTarget, cache_mark};
use crate::conversation::{Message, Prefix, ToolDefinition};

/// Encoded messages are shared between requests in chunks of about this size.
const CHUNK_BYTES: usize = 32 << 10;
/// The least that any provider allows.
const MAX_IMAGES: usize = 100;

pub struct Prompt {
    prefix: Arc<Prefix>,
    /// The messages that are encoded. Holding them keeps another message from getting the same
    /// address.
    messages: Vec<Arc<Message>>,
    pub history: WireHistory,
    is_final: bool,
    encoded: Encoded,
}

#[derive(Clone, Default)]
struct Encoded {
    sealed: Vec<Bytes>,
    sealed_length: usize,
    open: Vec<u8>,
    has_items: bool,
    images: usize,
    /// Where the latest user turn can be marked, and the last one before the model's latest reply.
    user_end: Option<usize>,
    previous_end: Option<usize>,
}

impl Prompt {
    pub fn new(
        wire: &dyn Wire,
        target: &WireTarget,
        prefix: &Arc<Prefix>,
        rules: HistoryRules,
    ) -> Self {
        let system = Some(prefix.system.as_str()).filter(|system| !is_blank(system));
        let (tools, is_cached) = (&wire_tools(&prefix.tools), rules.is_cached);
        let head = wire.head(RequestHead { target, system, tools, is_cached });
        // The head ends with the list of messages, which is reopened here to be added to.
        let mut open = head.to_string().into_bytes();
        open.truncate(open.len() - "]}".len());
        let encoded = Encoded { has_items: !open.ends_with(b"["), open, ..Encoded::default() };
        let history = WireHistory::new(rules);
        Self { prefix: prefix.clone(), messages: Vec::new(), history, is_final: true, encoded }
    }

    /// Whether what is encoded here is the start of this request.
    pub fn leads_to(
        &self,
        prefix: &Arc<Prefix>,
        messages: &[Arc<Message>],
        rules: &HistoryRules,
    ) -> bool {
        self.is_final
            && self.history.rules == *rules
            && self.history.can_go_on(messages)
            && messages.len() >= self.messages.len()
            && self.messages.iter().zip(messages).all(|(a, b)| Arc::ptr_eq(a, b) || a == b)
            && self.prefix == *prefix
    }

    pub fn body(
        &mut self,
        wire: &dyn Wire,
        target: &WireTarget,
        messages: &[Arc<Message>],
        options: &RequestOptions,
    ) -> Result<Vec<Bytes>, AttemptError> {
        let encoded = &mut self.encoded;
        self.is_final =
            self.history.advance(messages, &mut |turn| encoded.add(wire, target, &turn));
        self.messages.extend_from_slice(&messages[self.messages.len()..]);

        let mut body = self.encoded.clone();
        if let Some(turn) = self.history.closing() {
            body.add(wire, target, &turn);
        }
        if body.images > MAX_IMAGES {
            return Err(AttemptCause::Overflow.error(&format!("it holds over {MAX_IMAGES} images")));
        }
        let megabytes = wire.max_megabytes();
        if body.length() > megabytes * 1_000_000 {
            return Err(AttemptCause::Overflow.error(&format!("it is larger than {megabytes} MB")));
        }
        body.open.extend_from_slice(b"],");
        let rest = wire.options(target, options).to_string();
        body.open.extend_from_slice(&rest.as_bytes()["{".len()..]);
        body.seal();
        // Marking where the request before ended finds its cache however many blocks came since.
        if options.cache_key.is_some() {
            for end in [body.user_end, body.previous_end].into_iter().flatten() {
                splice(&mut body.sealed, end, cache_mark(target));
            }
        }
        Ok(match body.sealed_length {
            ..=CHUNK_BYTES => vec![body.sealed.concat().into()],
            _ => body.sealed,
        })
    }
}

impl Encoded {
    fn length(&self) -> usize {
        self.sealed_length + self.open.len()
    }

    fn add(&mut self, wire: &dyn Wire, target: &WireTarget, turn: &WireTurn) {
        for item in wire.items(target, turn) {
            if std::mem::replace(&mut self.has_items, true) {
                self.open.push(b',');
            }
            write_json(&item, &mut self.open);
        }
        self.images += turn.image_count();
        match turn {
            WireTurn::User { .. } => {
                let after = wire.after_cache_mark(target, turn);
                self.user_end = after.map(|after| self.length() - after.len());
            }
            WireTurn::Model(_) => self.previous_end = self.user_end,
        }
        if self.open.len() >= CHUNK_BYTES {
            self.seal();
        }
    }

    fn seal(&mut self) {
        self.sealed_length += self.open.len();
        self.sealed.push(Bytes::copy_from_slice(&self.open));
        self.open.clear();
        self.open.shrink_to(2 * CHUNK_BYTES);
    }
}

/// serde_json escapes text a byte at a time, which would be the largest part of a long resume.
fn write_json(value: &Value, out: &mut Vec<u8>) {
    let separate = |at: usize, out: &mut Vec<u8>| out.extend((at > 0).then_some(b','));
    match value {
        Value::String(text) => json_escape_simd::escape_into(text, out),
        Value::Array(items) => {
            out.push(b'[');
            for (at, item) in items.iter().enumerate() {
                separate(at, out);
                write_json(item, out);
            }
            out.push(b']');
        }
        Value::Object(fields) => {
            out.push(b'{');
            for (at, (name, field)) in fields.iter().enumerate() {
                separate(at, out);
                json_escape_simd::escape_into(name, out);
                out.push(b':');
                write_json(field, out);
            }
            out.push(b'}');
        }
        plain => out.extend(plain.to_string().bytes()),
    }
}

fn splice(chunks: &mut Vec<Bytes>, mut offset: usize, text: String) {
    for (index, chunk) in chunks.iter_mut().enumerate() {
        if offset < chunk.len() {
            let rest = chunk.split_off(offset);
            chunks.splice(index + 1..index + 1, [Bytes::from(text), rest]);
            return;
        }
        offset -= chunk.len();
    }
}

/// The tools under distinct, valid names, each with a schema whose root is a plain object.
fn wire_tools(tools: &[ToolDefinition]) -> Vec<ToolDefinition> {
    let mut names = HashSet::new();
    let wire_tool = |tool: &ToolDefinition| {
        let mut schema = tool.input_schema.as_object().cloned().unwrap_or_default();
        schema.retain(|key, _| {
            !matches!(key.as_str(), "$schema" | "oneOf" | "anyOf" | "allOf" | "not" | "enum")
        });
        schema.insert("type".into(), "object".into());
        schema.entry("properties").or_insert_with(|| json!({}));
        let (name, description) = (wire_name(&tool.name).into(), tool.description.clone());
        ToolDefinition { name, description, input_schema: Value::Object(schema) }
    };
    tools.iter().filter(|tool| names.insert(&tool.name)).map(wire_tool).collect()
}
