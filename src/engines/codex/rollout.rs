//! Reading and writing Codex's rollouts: one JSON row to a line, in order.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::tools;
use crate::conversation::{Block, Context, Image, Message, Role, ToolCall, ToolResult, Usage};
use crate::engines::foreign_calls::{result_of, unknown_result};
use crate::engines::vendor::{
    OWN_CONTEXT, TranscriptCursor, TranscriptPart, json_lines, lines_with_ends,
};
use crate::provider::{ModelPart, UserPart, WireTurn};
use crate::spec::tree;
use crate::store::Entry;

/// How Codex starts the messages that it adds in the user's name.
const NOT_TYPED: [&str; 8] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<skill>",
    "<subagent_notification>",
    "<hook_prompt",
    "<image",
];
/// How it starts the record of a command that the user has run with `!`.
const USERS_COMMAND: &str = "<user_shell_command>";
/// These items are of no use to another agent.
const ITS_OWN: [&str; 8] = [
    "additional_tools",
    "message",
    "reasoning",
    "compaction",
    "ghost_snapshot",
    "web_search_call",
    "tool_search_call",
    "tool_search_output",
];
const SEALED_SUMMARY: &str =
    "Codex compacted the conversation here, into a form that only it can read.";
/// How many forks and rewinds a history is followed through.
const MAX_ANCESTORS: usize = 1_000;

/// A reply that is being read, with the results that have come.
#[derive(Default)]
struct OpenReply {
    blocks: Vec<Block>,
    calls: Vec<(ToolCall, Option<ToolResult>)>,
    /// The commands that have run meanwhile.
    commands: Vec<Value>,
}

pub fn read(text: &str, cursor: &mut TranscriptCursor, is_final: bool) -> TranscriptPart {
    let (mut part, mut reply, mut charges) =
        (TranscriptPart::default(), OpenReply::default(), Vec::new());
    for (line, end) in lines_with_ends(text) {
        let row: Value = serde_json::from_str(line).unwrap_or_default();
        part.is_damaged |= row.is_null() && !line.trim().is_empty();
        let (payload, mut next) = (&row["payload"], None);
        let field = |name: &str| payload[name].as_str().unwrap_or_default();
        let mut ends_reply = false;
        match (row["type"].as_str().unwrap_or_default(), field("type"), field("role")) {
            ("turn_context", ..) => cursor.model = field("model").into(),
            ("token_usage_record", ..) => {
                charges.push((format!("openai:{}", field("model")), usage(&payload["usage"])))
            }
            ("compacted", ..) => (ends_reply, next) = (true, Some(compaction(payload))),
            ("event_msg", "task_complete" | "turn_aborted", _) => {
                let error = &payload["error"];
                let said = error["message"].as_str();
                part.error = said.map(|said| (error["codex_error_info"].to_string(), said.into()));
                ends_reply = true;
            }
            ("event_msg", "item_completed", _) if payload["item"]["type"] == "CommandExecution" => {
                reply.commands.push(payload["item"].clone());
            }
            ("response_item", "message", "user") => {
                next = from_user(payload);
                ends_reply = next.is_some();
            }
            // The row of the compaction holds this summary again.
            ("response_item", ..) if row["metadata"]["compaction_output"] == true => {}
            ("response_item", "message", "assistant") => {
                reply.blocks.extend(blocks(&payload["content"]))
            }
            ("response_item", "function_call" | "custom_tool_call", _) => {
                let arguments =
                    serde_json::from_str::<Value>(field("arguments")).ok().filter(Value::is_object);
                let input = arguments.unwrap_or_else(
                    || json!({"input": payload.get("input").unwrap_or(&payload["arguments"])}),
                );
                let name =
                    [field("namespace"), field("name")].join("__").trim_start_matches('_').into();
                reply.calls.push((ToolCall { id: field("call_id").into(), name, input }, None));
            }
            ("response_item", "function_call_output" | "custom_tool_call_output", _) => {
                let output = Message::user(blocks(&payload["output"]));
                if let Some((call, result)) =
                    reply.calls.iter_mut().find(|it| it.0.id == field("call_id"))
                {
                    let failed = |it: &Value| it["id"] == call.id && it["status"] != "completed";
                    let (images, is_error) =
                        (output.images().cloned().collect(), reply.commands.iter().any(failed));
                    *result = Some(ToolResult {
                        images,
                        ..tools::result_from_codex(call, &output.text(), is_error)
                    });
                }
                ends_reply = reply.calls.iter().all(|(_, result)| result.is_some());
            }
            ("response_item", kind, _) if !ITS_OWN.contains(&kind) => {
                part.unknown.push(kind.into())
            }
            _ => {}
        }
        if ends_reply {
            part.entries.extend(std::mem::take(&mut reply).into_entries(&cursor.model).chain(next));
        }
        if is_final || (reply.blocks.is_empty() && reply.calls.is_empty()) {
            part.bytes = end;
            part.charges.append(&mut charges);
        }
    }
    if is_final {
        part.entries.extend(reply.into_entries(&cursor.model));
    }
    part
}

impl OpenReply {
    fn into_entries(self, model: &str) -> impl Iterator<Item = Entry> + use<> {
        let (Self { mut blocks, calls, commands }, mut results) = (self, Vec::new());
        let mut add = |call: ToolCall, result: ToolResult| {
            results.push(Block::ToolResult(ToolResult { call_id: call.id.clone(), ..result }));
            blocks.push(Block::ToolCall(call));
        };
        let is_alone = calls.len() == 1;
        for (call, result) in calls {
            // Some models run their commands from a script, which no other agent has a tool for.
            let script = call.input["input"].as_str().filter(|_| call.name == "exec");
            if is_alone
                && !commands.is_empty()
                && script.is_some_and(|it| !it.contains(tools::PATCH))
            {
                for (number, ran) in commands.iter().enumerate() {
                    let input = json!({"command": tools::command_line(&ran["command"])});
                    let call = ToolCall {
                        id: format!("{}_{number}", call.id),
                        name: "Bash".into(),
                        input,
                    };
                    add(
                        call,
                        result_of(
                            "",
                            ran["aggregated_output"].as_str().unwrap_or_default(),
                            ran["exit_code"] != 0,
                        ),
                    );
                }
                continue;
            }
            let result = result.unwrap_or_else(|| unknown_result(&call.id));
            tools::from_codex(call).into_iter().for_each(|part| add(part, result.clone()));
        }
        let messages =
            [Message::assistant(blocks, &format!("openai:{model}")), Message::user(results)];
        messages.into_iter().filter(|it| !it.blocks.is_empty()).map(|it| Entry::Message(it.into()))
    }
}

/// What Codex adds by itself describes its own tools and state, and is left out.
fn from_user(message: &Value) -> Option<Entry> {
    let kept = blocks(&message["content"]).into_iter().filter_map(|block| match block {
        Block::Text(text) if text.starts_with(OWN_CONTEXT) || text.starts_with(USERS_COMMAND) => {
            Some(Block::Context(Context::new("from Codex", text)))
        }
        Block::Text(text)
            if text == "</image>" || NOT_TYPED.iter().any(|it| text.starts_with(it)) =>
        {
            None
        }
        block => Some(block),
    });
    let kinds = &message["internal_chat_message_metadata_passthrough"]["content_item_kinds"];
    let is_users = |kind: &Value| {
        let is_known = |it: &str| matches!(it, "unknown" | "shell.user_command");
        kind.as_str().is_none_or(|it| it.starts_with("user.") || is_known(it))
    };
    let is_typed = kinds.as_array().is_none_or(|kinds| kinds.iter().any(is_users));
    let kept = Vec::from_iter(kept.filter(|_| is_typed));
    (!kept.is_empty()).then(|| Entry::Message(Message::user(kept).into()))
}

fn compaction(row: &Value) -> Entry {
    let summary = row["message"].as_str().filter(|it| !it.is_empty()).map(String::from);
    let requests = || {
        let kept =
            tree::items(&row["replacement_history"]).iter().filter(|it| it["role"] == "user");
        let texts = kept.filter_map(from_user).filter_map(|entry| Some(entry.message()?.text()));
        format!("{SEALED_SUMMARY} The user had said:\n\n{}", Vec::from_iter(texts).join("\n\n"))
    };
    Entry::Compaction { summary: summary.unwrap_or_else(requests), kept_from: None }
}

fn blocks(content: &Value) -> Vec<Block> {
    let block = |part: &Value| match part.as_str().or(part["text"].as_str()) {
        Some(text) => (!text.trim().is_empty()).then(|| Block::Text(text.into())),
        None => {
            let (kind, data) =
                part["image_url"].as_str()?.strip_prefix("data:")?.split_once(";base64,")?;
            Some(Block::Image(Image { media_type: kind.into(), base64: data.into() }))
        }
    };
    tree::one_or_many(content).iter().filter_map(block).collect()
}

pub(super) fn usage(counted: &Value) -> Usage {
    let count = |name: &str| counted[name].as_u64().unwrap_or_default();
    let (read, written) = (count("cached_input_tokens"), count("cache_write_input_tokens"));
    Usage {
        input_tokens: count("input_tokens").saturating_sub(read.saturating_add(written)),
        cache_read_tokens: read,
        cache_write_tokens: written,
        output_tokens: count("output_tokens"),
        ..Usage::default()
    }
}

/// The payload of its first row.
pub fn header(rollout: &Path) -> Option<Value> {
    let line = BufReader::new(File::open(rollout).ok()?.take(16 << 20)).lines().next()?.ok()?;
    serde_json::from_str::<Value>(&line).ok()?.get_mut("payload").map(Value::take)
}

/// Those below Codex's `sessions` folder, oldest first.
pub fn all_in(sessions: &Path) -> Vec<PathBuf> {
    let walk = ignore::WalkBuilder::new(sessions)
        .standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .build();
    let files = walk.flatten().map(ignore::DirEntry::into_path);
    files.filter(|file| file.extension().is_some_and(|it| it == "jsonl")).collect()
}

/// A fork or a rewind copies nothing, but names the rollout that it goes on from, and how far.
pub fn inherited(rollout: &Path) -> String {
    let all =
        std::cell::LazyCell::new(|| rollout.ancestors().nth(4).map(all_in).unwrap_or_default());
    let base_of = |file: &Path| {
        let base = header(file)?["history_base"].take();
        let ending = format!("{}.jsonl", base["thread_id"].as_str()?);
        let parent =
            all.iter().find(|it| it.to_string_lossy().ends_with(&ending) && *it != file)?;
        Some((parent.clone(), base["end_byte_offset"].as_u64()?))
    };
    let bases = Vec::from_iter(
        std::iter::successors(base_of(rollout), |(file, _)| base_of(file)).take(MAX_ANCESTORS),
    );
    let mut bytes = Vec::new();
    for (file, length) in bases.iter().rev() {
        let _ = File::open(file).and_then(|file| file.take(*length).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into()
}

pub fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// The model reads the `response_item` rows, and the screen shows the `event_msg` ones.
pub fn write(id: &str, cwd: &Path, provider: &str, turns: &[WireTurn<'_>]) -> String {
    let now = format!("{:.3}", jiff::Timestamp::now());
    let header = json!({
        "id": id, "timestamp": now, "cwd": cwd.to_string_lossy(), "originator": "clyde",
        "cli_version": "0", "model_provider": provider, "history_mode": "paginated",
    });
    let mut writer =
        RolloutWriter { id, rows: vec![("session_meta", header)], turn: None, patches: Vec::new() };
    turns.iter().for_each(|turn| writer.add(turn));
    writer.end_turn();
    let row = |(ordinal, (kind, payload))| json!({"timestamp": now, "ordinal": ordinal, "type": kind, "payload": payload});
    json_lines(writer.rows.into_iter().enumerate().map(row))
}

struct RolloutWriter<'a> {
    id: &'a str,
    rows: Vec<(&'static str, Value)>,
    turn: Option<String>,
    /// The ids of the calls that are patches, whose results are of another type.
    patches: Vec<String>,
}

impl RolloutWriter<'_> {
    fn add(&mut self, turn: &WireTurn<'_>) {
        let text = |text: &str| json!({"type": "input_text", "text": text});
        let image = |image: &Image| json!({"type": "input_image", "image_url": data_url(image)});
        match turn {
            WireTurn::User { results, parts } => {
                for result in results {
                    let is_patch = self.patches.contains(&result.call.id);
                    let kind =
                        if is_patch { "custom_tool_call_output" } else { "function_call_output" };
                    let output = match result.images.is_empty() {
                        true => json!(result.text),
                        false => [text(&result.text)]
                            .into_iter()
                            .chain(result.images.iter().map(|it| image(it)))
                            .collect(),
                    };
                    self.item(json!({"type": kind, "call_id": result.call.id, "output": output}));
                }
                let (mut content, mut typed) = (Vec::new(), Vec::new());
                for part in parts {
                    content.push(match part {
                        UserPart::Image(shown) => image(shown),
                        UserPart::Text(said) => {
                            typed.extend(
                                (!said.starts_with(OWN_CONTEXT))
                                    .then(|| json!({"type": "text", "text": said})),
                            );
                            text(said)
                        }
                    });
                }
                if !typed.is_empty() {
                    self.end_turn();
                    self.show("UserMessage", typed.into());
                }
                if !content.is_empty() {
                    self.item(json!({"type": "message", "role": Role::User, "content": content}));
                }
            }
            WireTurn::Model(parts) => parts.iter().for_each(|part| self.add_from_model(part)),
        }
    }

    fn add_from_model(&mut self, part: &ModelPart<'_>) {
        match part {
            ModelPart::Reasoning(_) => {}
            ModelPart::Text(said) => {
                self.show("AgentMessage", json!([{"type": "Text", "text": said}]));
                let content = json!([{"type": "output_text", "text": said}]);
                self.item(json!({"type": "message", "role": Role::Assistant, "content": content}));
            }
            ModelPart::Call { call, input, .. } => match tools::to_codex(&call.name, input) {
                (name, Value::String(patch)) => {
                    self.patches.push(call.id.clone());
                    self.item(json!({"type": "custom_tool_call", "name": name, "input": patch, "call_id": call.id}));
                }
                (name, input) => {
                    let arguments = input.to_string();
                    self.item(json!({"type": "function_call", "name": name, "arguments": arguments, "call_id": call.id}));
                }
            },
        }
    }

    fn item(&mut self, item: Value) {
        self.rows.push(("response_item", item));
    }

    fn show(&mut self, kind: &str, content: Value) {
        let Self { id, rows, turn, .. } = self;
        let turn = turn.get_or_insert_with(|| {
            let turn = uuid::Uuid::now_v7().to_string();
            rows.push(("event_msg", json!({"type": "task_started", "turn_id": turn})));
            turn
        });
        let item = json!({"type": kind, "id": format!("item-{}", rows.len()), "content": content});
        rows.push((
            "event_msg",
            json!({"type": "item_completed", "thread_id": id, "turn_id": turn, "item": item}),
        ));
    }

    fn end_turn(&mut self) {
        let ended = self.turn.take().map(|turn| json!({"type": "task_complete", "turn_id": turn}));
        self.rows.extend(ended.map(|ended| ("event_msg", ended)));
    }
}
