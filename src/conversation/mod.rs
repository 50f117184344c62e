//! The provider-neutral message types that the rest of clyde shares.
//!
//! The journal stores them as they serialise here, so a change must still read the old form.

pub mod claude;
mod image;
pub mod tokens;
mod usage;

pub use image::Image;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use usage::{BYTES_PER_TOKEN, IMAGE_TOKENS, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub role: Role,
    #[serde(deserialize_with = "without_spare_room")]
    pub blocks: Vec<Block>,
    /// The `provider:model` that wrote a reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What the user typed, where the model gets more: expanded pastes, or a skill's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub typed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Block {
    Text(String),
    Image(Image),
    Context(Context),
    Reasoning(Reasoning),
    ToolCall(ToolCall),
    ToolResult(ToolResult),
}

/// What clyde, not the user, tells the model: the date, a memory file, a change of mode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    pub topic: String,
    pub text: String,
}

/// Valid only for the model that wrote it, and only while the prompt before it is unchanged. One
/// with no text may only hold what the provider gave with the block that follows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    pub text: String,
    /// Whatever the provider needs in order to be given this block again.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub replay: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object, or the raw text of arguments that were not a JSON object.
    pub input: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// For a call that changed a file which was there before. No model is sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<Box<RecordedDiff>>,
}

/// What a call's input does not tell of its change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedDiff {
    pub added: usize,
    pub removed: usize,
    /// Left out if they are very long, or their file holds a secret.
    pub hunks: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

/// What stands before the messages in every request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prefix {
    pub system: String,
    pub tools: Vec<ToolDefinition>,
}

impl Message {
    pub fn user(blocks: Vec<Block>) -> Self {
        Self { role: Role::User, blocks, model: None, typed: None }
    }

    pub fn assistant(blocks: Vec<Block>, model: &str) -> Self {
        Self { role: Role::Assistant, blocks, model: Some(model.into()), typed: None }
    }

    /// Whether the user said this, as opposed to a tool or clyde.
    pub fn is_request(&self) -> bool {
        self.role == Role::User
            && self.blocks.iter().any(|block| matches!(block, Block::Text(_) | Block::Image(_)))
    }

    /// Whether clyde sent this in the user's place: for a check, a merge or a landing.
    pub fn is_from_clyde(&self) -> bool {
        self.contexts().any(|it| matches!(it.topic.as_str(), "verify" | "merge" | "landing"))
    }

    /// What was said, without context, reasoning or tool traffic.
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    /// The text that a transcript shows.
    pub fn shown_text(&self) -> String {
        self.typed.clone().unwrap_or_else(|| self.text())
    }

    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    pub fn tool_results(&self) -> impl Iterator<Item = &ToolResult> {
        self.blocks.iter().filter_map(|block| match block {
            Block::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    /// Those that the user gave, and those in results.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.blocks.iter().flat_map(|block| match block {
            Block::Image(image) => std::slice::from_ref(image),
            Block::ToolResult(result) => &result.images,
            _ => &[],
        })
    }

    pub fn contexts(&self) -> impl DoubleEndedIterator<Item = &Context> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Context(context) => Some(context),
            _ => None,
        })
    }
}

pub const MAX_NESTING: usize = 100;

/// Whether the journal can hold this. JSON nested much deeper could be written but not read again.
pub fn is_shallow(value: &Value) -> bool {
    fn fits(value: &Value, depth: usize) -> bool {
        match value {
            Value::Array(items) => depth > 0 && items.iter().all(|item| fits(item, depth - 1)),
            Value::Object(map) => depth > 0 && map.values().all(|item| fits(item, depth - 1)),
            _ => true,
        }
    }
    fits(value, MAX_NESTING)
}

impl Reasoning {
    /// Whether it is the model's thinking, if only in a sealed form, and not just another block's fields.
    pub fn is_thought(&self) -> bool {
        let sealed = ["signature", "redacted", "item", "thoughtSignature", "details"];
        !self.text.is_empty()
            || sealed.iter().any(|field| self.replay.get(field).is_some())
            || self.replay["call"]["fields"].get("extra_content").is_some()
    }
}

impl Context {
    pub fn new(topic: impl Into<String>, text: impl Into<String>) -> Self {
        Self { topic: topic.into(), text: text.into() }
    }

    /// The text that a model is sent. Its content cannot close the fence early.
    pub fn fenced(&self) -> String {
        let text = self.text.replace("</context", "<\\/context");
        format!("<context topic={:?}>\n{text}\n</context>", self.topic)
    }
}

impl ToolCall {
    /// The input that says most about the call: its command, path or pattern.
    pub fn subject(&self) -> String {
        const TELLING: [&str; 11] = [
            "command",
            "file_path",
            "notebook_path",
            "pattern",
            "url",
            "query",
            "sql",
            "skill",
            "description",
            "path",
            "name",
        ];
        TELLING.iter().find_map(|key| self.input[key].as_str()).unwrap_or_default().to_owned()
    }
}

/// A list that grows as it is read has room for four blocks, where most messages have one. That
/// room adds up over a long session.
fn without_spare_room<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Block>, D::Error> {
    let mut read = Vec::deserialize(from)?;
    let mut exact = Vec::with_capacity(read.len());
    exact.append(&mut read);
    Ok(exact)
}
