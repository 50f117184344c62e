//! Reading Claude Code's transcripts: one JSON record to a line, each naming its parent.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::attachments;
use crate::conversation::{Block, Context, Image, Message, Reasoning, ToolCall, ToolResult, Usage};
use crate::engines::foreign_calls::unknown_result;
use crate::engines::vendor::{
    OWN_CONTEXT, TranscriptCursor, TranscriptPart, lines_with_ends, parse_lenient,
};
use crate::store::{Entry, EntryId, LoggedEntry};

/// How many of the latest records a new message may name as its parent.
const RECENT_RECORDS: usize = 16;
pub const TASK_NOTICE: &str = "<task-notification>";
/// The last is a copy of a request, which it keeps for debugging.
const WITH_MESSAGE: [&str; 4] = ["user", "assistant", "system", "api-request-blob"];
/// How Claude Code starts text that it adds to the user's messages.
const NOT_TYPED: [&str; 9] = [
    "<bash-",
    "<command-",
    OWN_CONTEXT,
    "<ide_",
    "<local-command-",
    "<system-reminder>",
    TASK_NOTICE,
    "<user-prompt-submit-hook>",
    "[Request interrupted",
];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaudeRecord {
    #[serde(rename = "type")]
    kind: String,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    /// Of a compaction's boundary, which has no parent.
    logical_parent_uuid: Option<String>,
    timestamp: Option<String>,
    pub cwd: Option<PathBuf>,
    pub is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    pub custom_title: Option<String>,
    pub ai_title: Option<String>,
    message: Value,
    attachment: Value,
    /// The messages that an attachment was sent as.
    rendered: Value,
    pub request_session_id: Option<String>,
    pub forked_from: Value,
    compact_metadata: Value,
    /// The kind of the error that a reply stands for.
    error: Value,
}

impl ClaudeRecord {
    /// `None` for the half line that a crash leaves.
    pub fn parse(text: &str) -> Option<Self> {
        let mut line: Self = parse_lenient(text)?;
        // What arrives during a turn is no message of its own there.
        let queued = &line.attachment;
        if queued["type"] == "queued_command" {
            let sender = queued["origin"]["kind"].as_str().unwrap_or("human");
            line.is_meta = Some(queued["isMeta"] == true || sender != "human");
            (line.kind, line.message) = ("user".into(), json!({"content": queued["prompt"]}));
        }
        Some(line)
    }
}

/// The records that later ones cannot change or, if it `is_final`, all of them.
pub fn read(text: &str, cursor: &mut TranscriptCursor, is_final: bool) -> TranscriptPart {
    let (mut lines, mut open) = (Vec::new(), HashSet::new());
    let (mut settled, mut part, mut is_in_reply) = (0, TranscriptPart::default(), false);
    for (line, end) in lines_with_ends(text) {
        let record = ClaudeRecord::parse(line);
        part.is_damaged |= record.is_none() && !line.trim().is_empty();
        if let Some(line) = record.filter(|it| it.is_sidechain != Some(true)) {
            for block in line.message["content"].as_array().into_iter().flatten() {
                let call = block["id"].as_str().filter(|_| block["type"] == "tool_use");
                open.extend(call.map(String::from));
                open.remove(block["tool_use_id"].as_str().unwrap_or_default());
            }
            if line.message.is_object() {
                is_in_reply = line.kind == "assistant"
                    && line.message["stop_reason"].as_str().is_none_or(|why| why == "tool_use");
            }
            lines.push(line);
        }
        if is_final || (open.is_empty() && !is_in_reply) {
            (settled, part.bytes) = (lines.len(), end);
        }
    }
    lines.truncate(settled);
    for line in &lines {
        part.has_branched |= follow(line, &mut cursor.recent);
        if line.message["role"].is_string() && !WITH_MESSAGE.contains(&line.kind.as_str()) {
            part.unknown.push(line.kind.clone());
        }
        let Some(id) = line.message["id"].as_str() else { continue };
        let model = line.message["model"].as_str().unwrap_or("claude");
        if let Some(kind) = line.error.as_str() {
            let said = Message::user(blocks(&line.message["content"])).text();
            part.error = Some((kind.into(), said));
        } else if model != "<synthetic>" {
            // Each record of a reply repeats its usage, and the last has counted most.
            let is_repeat = std::mem::replace(&mut cursor.reply, id.into()) == id;
            if !is_repeat || part.charges.pop().is_some() {
                part.charges.push((format!("anthropic:{model}"), usage(&line.message["usage"])));
            }
        }
    }
    part.entries = entries(&lines).into_iter().map(|logged| logged.entry).collect();
    part
}

/// Returns whether the record starts a branch, as the first one after Claude Code's own rewind does.
fn follow(line: &ClaudeRecord, recent: &mut Vec<String>) -> bool {
    let Some(uuid) = &line.uuid else { return false };
    let content = &line.message["content"];
    let is_prompt =
        line.kind == "user" && line.is_meta != Some(true) && content[0]["type"] != "tool_result";
    let follows = line.parent_uuid.as_ref().is_some_and(|parent| recent.contains(parent));
    let has_branched = !recent.is_empty() && !follows && line.kind != "system" && is_prompt;
    recent.drain(..if is_prompt { recent.len() } else { recent.len() / RECENT_RECORDS });
    recent.push(uuid.clone());
    has_branched
}

pub(super) fn usage(counted: &Value) -> Usage {
    let count = |name: &str| counted[name].as_u64().unwrap_or_default();
    Usage {
        input_tokens: count("input_tokens"),
        cache_read_tokens: count("cache_read_input_tokens"),
        cache_write_tokens: count("cache_creation_input_tokens"),
        output_tokens: count("output_tokens"),
        ..Usage::default()
    }
}

/// The lines from the first to the latest message, without the branches that were rewound.
fn chain(lines: &[ClaudeRecord]) -> Vec<&ClaudeRecord> {
    let mut position_of = HashMap::new();
    for (at, line) in lines.iter().enumerate() {
        position_of.entry(line.uuid.as_ref()).or_insert(at);
    }
    let message_before =
        |end: usize| lines[..end].iter().rposition(|line| line.message.is_object());
    let parent_of = |&at: &usize| {
        let line = &lines[at];
        let parent = line.parent_uuid.as_ref().or(line.logical_parent_uuid.as_ref());
        if parent.is_none() && line.uuid.is_some() && line.kind != "system" {
            return None;
        }
        // Where a link is broken, the order of the file is the best guide.
        let known = parent.and_then(|_| position_of.get(&parent)).copied();
        known.or_else(|| message_before(at))
    };
    let mut seen = HashSet::new();
    // What was attached to the last message follows it.
    let follows = |last: usize, at: usize| {
        let is_next = lines[at].uuid.is_some() && lines[at].parent_uuid == lines[last].uuid;
        if is_next && lines[at].attachment.is_object() { at } else { last }
    };
    let last = message_before(lines.len()).map(|at| (at + 1..lines.len()).fold(at, follows));
    let positions = std::iter::successors(last, parent_of);
    let mut chain: Vec<_> =
        positions.take_while(|&at| seen.insert(at)).map(|at| &lines[at]).collect();
    chain.reverse();
    chain
}

pub fn entries(lines: &[ClaudeRecord]) -> Vec<LoggedEntry> {
    // A reply spans lines, and with calls in parallel some of them, and some results, lie off the chain.
    let mut replies = HashMap::<_, Vec<_>>::new();
    let mut results = HashMap::new();
    for line in lines {
        let blocks = blocks(&line.message["content"]);
        for block in &blocks {
            if let Block::ToolResult(result) = block {
                results.insert(result.call_id.clone(), result.clone());
            }
        }
        if let Some(id) = line.message["id"].as_str() {
            let reply = replies.entry(id).or_default();
            let new: Vec<_> = blocks.into_iter().filter(|block| !reply.contains(block)).collect();
            reply.extend(new);
        }
    }

    let (mut log, mut at) = (Vec::new(), Timestamp::now());
    let (mut entry_of, mut kept_from) = (HashMap::new(), None);
    for line in chain(lines) {
        entry_of.insert(line.uuid.as_deref(), EntryId(log.len() as i64));
        if line.compact_metadata.is_object() {
            let first_kept = line.compact_metadata["preservedSegment"]["headUuid"].as_str();
            kept_from = first_kept.and_then(|_| entry_of.get(&first_kept)).copied();
        }
        at = line.timestamp.as_ref().and_then(|time| time.parse().ok()).unwrap_or(at);
        let own = || blocks(&line.message["content"]);
        let model = line.message["model"].as_str().unwrap_or("claude");
        let entries = match (line.kind.as_str(), line.message["id"].as_str()) {
            ("user", _) if line.is_compact_summary == Some(true) => {
                let summary = Message::user(own()).text();
                vec![Entry::Compaction { summary, kept_from: kept_from.take() }]
            }
            ("user", _) => Vec::from_iter(from_user(line, own())),
            ("assistant", _) if model == "<synthetic>" => Vec::new(),
            ("assistant", None) => from_model(own(), model, &mut results),
            ("assistant", Some(id)) => {
                from_model(replies.remove(id).unwrap_or_default(), model, &mut results)
            }
            ("attachment", _) => {
                let blocks = attachments::blocks(&line.attachment, &line.rendered, blocks);
                Vec::from_iter(
                    (!blocks.is_empty()).then(|| Entry::Message(Message::user(blocks).into())),
                )
            }
            _ => Vec::new(),
        };
        for entry in entries {
            log.push(LoggedEntry { id: EntryId(log.len() as i64), at, entry });
        }
    }
    log
}

fn from_user(line: &ClaudeRecord, blocks: Vec<Block>) -> Option<Entry> {
    let is_injected = |text: &str| {
        line.is_meta == Some(true) || NOT_TYPED.iter().any(|start| text.starts_with(start))
    };
    let blocks = blocks.into_iter().filter_map(|block| match block {
        Block::Text(text)
            if text.starts_with("<command-message>") && line.is_meta != Some(true) =>
        {
            Some(Block::Text(typed_command(&text)))
        }
        Block::Text(text) if is_injected(&text) => {
            Some(Block::Context(Context::new(attachments::TOPIC, text)))
        }
        Block::Text(_) | Block::Image(_) => Some(block),
        _ => None,
    });
    let blocks: Vec<_> = blocks.collect();
    (!blocks.is_empty()).then(|| Entry::Message(Message::user(blocks).into()))
}

/// What the user typed to run a skill or a prompt of their own.
fn typed_command(tagged: &str) -> String {
    let inside = |tag: &str| {
        let rest = tagged.split_once(&format!("<command-{tag}>"))?.1;
        Some(rest.rsplit_once(&format!("</command-{tag}>"))?.0)
    };
    let Some(name) = inside("name") else { return tagged.into() };
    format!("{name} {}", inside("args").unwrap_or_default()).trim_end().into()
}

/// The reply, and a result for each of its calls.
fn from_model(
    blocks: Vec<Block>,
    model: &str,
    results: &mut HashMap<String, ToolResult>,
) -> Vec<Entry> {
    let reply = Message::assistant(blocks, &format!("anthropic:{model}"));
    let answer = |call: &ToolCall| {
        Block::ToolResult(results.remove(&call.id).unwrap_or_else(|| unknown_result(&call.id)))
    };
    let answers = Message::user(reply.tool_calls().map(answer).collect());
    let messages = [reply, answers]
        .into_iter()
        .filter(|message| message.blocks.iter().any(|it| !matches!(it, Block::Reasoning(_))));
    messages.map(|message| Entry::Message(message.into())).collect()
}

/// Reasoning is kept to be read. It is signed for Claude Code's prompt, so no request has it.
fn blocks(content: &Value) -> Vec<Block> {
    let text = |text: &str| (!text.trim().is_empty()).then(|| Block::Text(text.into()));
    let block = |block: &Value| {
        let field = |name: &str| block[name].as_str().map(String::from);
        Some(match block["type"].as_str()? {
            "text" => text(block["text"].as_str()?)?,
            "thinking" => Block::Reasoning(Reasoning {
                text: field("thinking").filter(|it| !it.is_empty())?,
                replay: Value::Null,
            }),
            "image" => Block::Image(Image {
                media_type: block["source"]["media_type"].as_str()?.into(),
                base64: block["source"]["data"].as_str()?.into(),
            }),
            "document" => text(match block["source"]["type"].as_str() {
                Some("text") => block["source"]["data"].as_str()?,
                _ => "[A document was attached here, and could not be imported.]",
            })?,
            "tool_use" => Block::ToolCall(ToolCall {
                id: field("id")?,
                name: field("name")?,
                input: block["input"].clone(),
            }),
            "tool_result" => {
                let inner = Message::user(blocks(&block["content"]));
                Block::ToolResult(ToolResult {
                    call_id: field("tool_use_id")?,
                    text: inner.text(),
                    images: inner.images().cloned().collect(),
                    is_error: block["is_error"] == true,
                    diff: None,
                })
            }
            _ => return None,
        })
    };
    match content {
        Value::String(said) => Vec::from_iter(text(said)),
        Value::Array(items) => items.iter().filter_map(block).collect(),
        _ => Vec::new(),
    }
}
