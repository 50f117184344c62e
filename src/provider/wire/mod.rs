//! The five wire protocols, behind one trait.

mod anthropic;
mod chat;
mod chat_reply;
mod gemini;
mod ollama;
mod responses;

use serde_json::{Value, json};

use super::StopReason;
use super::attempt_error::{AttemptCause, AttemptError};
use super::catalogue::ModelFacts;
use super::cloud::Cloud;
use super::draft::ReplyDraft;
use super::history::{ModelPart, UserPart, WireResult, WireTurn};
use crate::conversation::{Image, ToolDefinition};
use crate::spec::{Dialect, Effort, Protocol};

/// The model that a request is for.
pub struct WireTarget {
    /// The model's id, as the provider names it.
    pub id: String,
    pub facts: ModelFacts,
    pub dialect: Dialect,
    pub cloud: Option<Cloud>,
    pub is_local: bool,
    /// Whether a ChatGPT plan pays, which takes fewer options than an API key does.
    pub is_on_plan: bool,
    /// Whether the output limit is the user's own.
    pub is_limit_set: bool,
    /// False where the user has turned the provider's cache off.
    pub is_cached: bool,
    pub caches_for_an_hour: bool,
}

/// What stands before the messages.
pub struct RequestHead<'a> {
    pub target: &'a WireTarget,
    pub system: Option<&'a str>,
    pub tools: &'a [ToolDefinition],
    pub is_cached: bool,
}

/// What may change from one request to the next.
pub struct RequestOptions<'a> {
    /// A level that the model has.
    pub effort: Option<Effort>,
    /// Whether the model is known to reason.
    pub thinks: bool,
    pub max_output_tokens: u64,
    /// False where a server need not be told the limit, or should not be.
    pub states_limit: bool,
    pub cache_key: Option<&'a str>,
    pub searches: bool,
    pub asks_for_usage: bool,
    pub asks_for_summary: bool,
    pub renames_limit: bool,
}

pub trait Wire: Sync {
    /// Follows the base URL.
    fn path(&self, target: &WireTarget) -> String;

    /// The start of the body: an object whose last field is the list that `items` go on.
    fn head(&self, head: RequestHead) -> Value;

    fn items(&self, target: &WireTarget, turn: &WireTurn) -> Vec<Value>;

    /// The rest of the body: an object with at least one field.
    fn options(&self, target: &WireTarget, options: &RequestOptions) -> Value;

    /// What this user turn ends with after the place where it can be marked for the cache.
    fn after_cache_mark(&self, _: &WireTarget, _: &WireTurn) -> Option<&'static str> {
        None
    }

    /// Whether a call's arguments are JSON inside a string, whose very bytes the model wrote.
    fn sends_arguments_as_text(&self) -> bool {
        false
    }

    /// Whether the turn after a reply's calls may hold nothing but their results.
    fn folds_notes(&self, _: &WireTarget) -> bool {
        false
    }

    fn max_megabytes(&self) -> usize {
        32
    }

    fn read(&self, event: &Value, draft: &mut ReplyDraft) -> Result<(), AttemptError>;

    /// What to make of a stream that ended cleanly without giving a reason.
    fn end_without_reason(
        &self,
        _target: &WireTarget,
        _draft: &mut ReplyDraft,
    ) -> Result<StopReason, AttemptError> {
        Err(unfinished())
    }
}

pub fn of(protocol: Protocol) -> &'static dyn Wire {
    match protocol {
        Protocol::Anthropic => &anthropic::Anthropic,
        Protocol::Responses => &responses::Responses,
        Protocol::Chat => &chat::Chat,
        Protocol::Gemini => &gemini::Gemini,
        Protocol::Ollama => &ollama::Ollama,
    }
}

/// Reads one event. Every protocol reports an error in much the same way.
pub fn read(wire: &dyn Wire, event: &Value, draft: &mut ReplyDraft) -> Result<(), AttemptError> {
    match &event["error"] {
        Value::Null if event["type"] == "error" || event["object"] == "error" => {
            Err(AttemptError::in_stream(event))
        }
        Value::Null => wire.read(event, draft),
        error => Err(AttemptError::in_stream(error)),
    }
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn unfinished() -> AttemptError {
    AttemptCause::Transient.error("the stream ended before the reply did")
}

/// An object without its null fields and empty lists, which providers reject.
fn pruned(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
        });
    }
    object
}

/// The object with this field added as its last.
fn with(mut object: Value, field: &str, value: impl Into<Value>) -> Value {
    object[field] = value.into();
    object
}

/// The object with these fields added, if they are an object's.
fn with_fields(mut object: Value, fields: &Value) -> Value {
    for (name, value) in fields.as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
    object
}

/// The text of a call's arguments: as the model wrote it, where that was kept.
fn arguments_text(input: &Value, given: &Value) -> String {
    given["arguments"].as_str().map_or_else(|| input.to_string(), Into::into)
}

fn cache_control(target: &WireTarget) -> Value {
    pruned(json!({"type": "ephemeral", "ttl": target.caches_for_an_hour.then_some("1h")}))
}

/// The `cache_control` field as text, to be spliced in after an object's other fields.
pub fn cache_mark(target: &WireTarget) -> String {
    format!(r#","cache_control":{}"#, cache_control(target))
}

/// An id as one segment of a path.
fn in_path(id: &str) -> String {
    url::form_urlencoded::byte_serialize(id.as_bytes()).collect::<String>().replace("%40", "@")
}

/// What Google documents as the signature for a call that the model did not make itself.
const UNSIGNED: &str = "skip_thought_signature_validator";

/// The word for a level, as most protocols spell it.
fn level(effort: Effort) -> Value {
    if effort == Effort::Off { json!("none") } else { json!(effort) }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// Encodes each part in a protocol's own form.
fn encode_parts(
    parts: &[UserPart],
    text: fn(&str) -> Value,
    image: fn(&Image) -> Value,
) -> Vec<Value> {
    let encode = |part: &UserPart| match part {
        UserPart::Text(it) => text(it),
        UserPart::Image(it) => image(it),
    };
    parts.iter().map(encode).collect()
}

fn result_images<'a>(results: &'a [WireResult]) -> impl Iterator<Item = &'a Image> {
    results.iter().flat_map(|result| &result.images).map(AsRef::as_ref)
}

fn user_text(parts: &[UserPart]) -> String {
    let texts = parts.iter().filter_map(|part| match part {
        UserPart::Text(text) => Some(text.as_ref()),
        UserPart::Image(_) => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}

/// The content of a reply, for the protocols that have it as one string.
fn model_text(outputs: &[ModelPart]) -> String {
    let texts = outputs.iter().filter_map(|output| match output {
        ModelPart::Text(text) => Some(text.as_ref()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}

/// The head that Chat Completions and Ollama share.
fn chat_head(RequestHead { target, system, tools, .. }: RequestHead) -> Value {
    let tool = |tool: &ToolDefinition| json!({"type": "function", "function": declaration(tool, "parameters")});
    let system: Value =
        system.into_iter().map(|text| json!({"role": "system", "content": text})).collect();
    let tools: Value = tools.iter().map(tool).collect();
    with(pruned(with(json!({"model": target.id}), "tools", tools)), "messages", system)
}

fn declaration(tool: &ToolDefinition, schema_field: &str) -> Value {
    json!({"name": tool.name, "description": tool.description, schema_field: tool.input_schema})
}

/// Says whose the images are, where a tool's result cannot hold them itself.
const IMAGES_OF_RESULTS: &str = "The images that the tools returned:";
