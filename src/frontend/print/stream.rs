//! A session's events as the lines of `stream-json`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::claude_json::tokens;
use crate::agent::unwrapped;
use crate::conversation::claude::model_name;
use crate::conversation::{Block, Message, Role, ToolResult, Usage};
use crate::extensions::GENERAL_PURPOSE;
use crate::protocol::{CallInfo, CallOrigin, Event, SessionStatus};
use crate::spec::{Mode, tree};

pub struct JsonStream {
    partial_messages: bool,
    /// What the session had spent at the last event.
    spent: Usage,
    /// A reply waits for the next event, which tells what it cost.
    reply: Option<Arc<Message>>,
    draft: Option<StreamedReply>,
    /// Each call's result with its own fields, until its line is printed.
    results: HashMap<String, Value>,
    /// Whether each job that has been announced is still running.
    jobs: HashMap<String, bool>,
    mode: Mode,
    lines: Vec<Value>,
}

/// A reply whose first pieces have been printed.
struct StreamedReply {
    id: String,
    blocks: usize,
    /// The type of the last block, until that is closed.
    open: Option<&'static str>,
}

impl JsonStream {
    pub fn new(partial_messages: bool, status: &SessionStatus) -> Self {
        let (reply, draft, results, jobs, lines) = Default::default();
        Self {
            partial_messages,
            spent: status.usage,
            reply,
            draft,
            results,
            jobs,
            mode: status.mode,
            lines,
        }
    }

    /// `status` already holds the event.
    pub fn lines(&mut self, event: &Event, status: &SessionStatus) -> Vec<Value> {
        if let Some(reply) = self.reply.take() {
            self.finish_reply(&reply, status);
        }
        self.spent = status.usage;
        match event {
            Event::Text(text) if self.partial_messages => self.delta("text", text, status),
            Event::Reasoning(text) if self.partial_messages => self.delta("thinking", text, status),
            // The next `message_start` tells a reader to drop the pieces of this one.
            Event::Retracted { .. } | Event::Finished(_) => self.draft = None,
            Event::Message { message, .. } if message.role == Role::Assistant => {
                self.reply = Some(message.clone())
            }
            // The caller knows its own prompt.
            Event::Message { message, .. } => {
                message.tool_results().for_each(|it| self.result(it, None))
            }
            Event::Detail(detail) if detail.get("type").is_some() => {
                self.lines.push((**detail).clone())
            }
            Event::Detail(detail) if let Some(id) = detail["tool_use_id"].as_str() => {
                self.results.insert(id.into(), detail["tool_use_result"].clone());
            }
            Event::Activity(text) if text == "Compacting" => {
                self.system("status", json!({"status": "compacting"}))
            }
            Event::Status(_) => self.follow(status),
            Event::ToolStarted(info) if let Some(parent) = parent_of(info) => {
                let message =
                    Message::assistant(vec![Block::ToolCall(info.call.clone())], &status.model);
                self.lines
                    .push(line(reply_json(&message, &new_id(), &Usage::default()), Some(parent)));
            }
            Event::ToolFinished { info, result, .. } if let Some(parent) = parent_of(info) => {
                self.result(result, Some(parent));
            }
            Event::ToolFinished { info, .. } if info.origin == CallOrigin::User => {
                self.results.remove(&info.call.id);
            }
            Event::ToolStarted(info) if is_subagent(info) => {
                let (id, input) = (&info.call.id, &info.call.input);
                let about = json!({
                    "task_id": id,
                    "tool_use_id": id,
                    "description": info.call.subject(),
                    "subagent_type": input["subagent_type"].as_str().unwrap_or(GENERAL_PURPOSE),
                    "task_type": "local_agent",
                    "prompt": input["prompt"],
                });
                self.system("task_started", about);
            }
            Event::ToolFinished { info, result, .. } if is_subagent(info) => {
                let (id, status) =
                    (&info.call.id, if result.is_error { "failed" } else { "completed" });
                let about = json!({"task_id": id, "tool_use_id": id, "status": status, "summary": result.text, "output_file": ""});
                self.system("task_notification", about);
            }
            _ => {}
        }
        std::mem::take(&mut self.lines)
    }

    fn result(&mut self, result: &ToolResult, parent: Option<&str>) {
        let mut line =
            line(Message::user(vec![Block::ToolResult(result.clone())]).to_claude_json(), parent);
        line["tool_use_result"] =
            self.results.remove(&result.call_id).unwrap_or_else(|| result.text.as_str().into());
        self.lines.push(line);
    }

    /// Tells of a new mode, and of jobs that have started or ended.
    fn follow(&mut self, status: &SessionStatus) {
        if std::mem::replace(&mut self.mode, status.mode) != status.mode {
            self.system(
                "status",
                json!({"status": null, "permissionMode": status.mode.claude_name()}),
            );
        }
        for job in &status.jobs {
            let was_running = self.jobs.insert(job.id.clone(), job.running);
            if was_running.is_none() && job.running {
                self.system(
                    "task_started",
                    json!({"task_id": job.id, "description": job.title, "is_backgrounded": true}),
                );
            } else if was_running == Some(true) && !job.running {
                let about = json!({"task_id": job.id, "status": "completed", "summary": job.title, "output_file": ""});
                self.system("task_notification", about);
            }
        }
    }

    fn system(&mut self, subtype: &str, fields: Value) {
        let mut line = json!({"type": "system", "subtype": subtype});
        tree::overlay(&mut line, &fields);
        self.lines.push(line);
    }

    fn finish_reply(&mut self, reply: &Message, status: &SessionStatus) {
        let since =
            |count: fn(&Usage) -> u64| count(&status.usage).saturating_sub(count(&self.spent));
        let usage = Usage {
            input_tokens: since(|it| it.input_tokens),
            output_tokens: since(|it| it.output_tokens),
            cache_read_tokens: since(|it| it.cache_read_tokens),
            cache_write_tokens: since(|it| it.cache_write_tokens),
            ..Usage::default()
        };
        let mut reply =
            Message { model: reply.model.clone().or(Some(status.model.clone())), ..reply.clone() };
        for block in &mut reply.blocks {
            if let Block::ToolCall(call) = block
                && let Cow::Owned(meant) = unwrapped(call)
            {
                *call = meant;
            }
        }
        for call in reply.tool_calls().filter(|_| self.partial_messages).collect::<Vec<_>>() {
            let block = json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}});
            let index = self.open_block("tool_use", block, status);
            let delta = json!({"type": "input_json_delta", "partial_json": call.input.to_string()});
            self.event(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        self.close_block();
        let draft = self.draft.take();
        let message =
            reply_json(&reply, &draft.as_ref().map_or_else(new_id, |it| it.id.clone()), &usage);
        let delta = json!({"stop_reason": message["stop_reason"], "stop_sequence": null});
        self.lines.push(line(message, None));
        if draft.is_some() {
            self.event(json!({"type": "message_delta", "delta": delta, "usage": tokens(&usage)}));
            self.event(json!({"type": "message_stop"}));
        }
    }

    fn delta(&mut self, kind: &'static str, text: &str, status: &SessionStatus) {
        let index = match &self.draft {
            Some(draft) if draft.open == Some(kind) => draft.blocks - 1,
            _ => self.open_block(kind, json!({"type": kind, kind: ""}), status),
        };
        let delta = json!({"type": format!("{kind}_delta"), kind: text});
        self.event(json!({"type": "content_block_delta", "index": index, "delta": delta}));
    }

    /// Returns the block's index.
    fn open_block(&mut self, kind: &'static str, block: Value, status: &SessionStatus) -> usize {
        self.close_block();
        let draft = self.draft.take().unwrap_or_else(|| {
            let id = new_id();
            let mut message = reply_json(
                &Message::assistant(Vec::new(), model_name(&status.model)),
                &id,
                &Usage::default(),
            );
            message["stop_reason"] = Value::Null;
            self.event(json!({"type": "message_start", "message": message}));
            StreamedReply { id, blocks: 0, open: None }
        });
        let index = draft.blocks;
        self.draft = Some(StreamedReply { blocks: index + 1, open: Some(kind), ..draft });
        self.event(json!({"type": "content_block_start", "index": index, "content_block": block}));
        index
    }

    fn close_block(&mut self) {
        if let Some(index) =
            self.draft.as_mut().and_then(|it| it.open.take().map(|_| it.blocks - 1))
        {
            self.event(json!({"type": "content_block_stop", "index": index}));
        }
    }

    fn event(&mut self, event: Value) {
        self.lines
            .push(json!({"type": "stream_event", "event": event, "parent_tool_use_id": null}));
    }
}

/// A sub-agent in the background does not count, because it is reported as a job.
fn is_subagent(info: &CallInfo) -> bool {
    info.call.name == "Agent" && info.call.input["run_in_background"] != true
}

fn parent_of(info: &CallInfo) -> Option<&str> {
    match &info.origin {
        CallOrigin::Subagent(call) => Some(call),
        _ => None,
    }
}

fn line(message: Value, parent: Option<&str>) -> Value {
    json!({"type": message["role"], "message": message, "parent_tool_use_id": parent, "timestamp": jiff::Timestamp::now()})
}

fn reply_json(reply: &Message, id: &str, usage: &Usage) -> Value {
    let mut message = reply.to_claude_json();
    let stop = if reply.tool_calls().next().is_some() { "tool_use" } else { "end_turn" };
    (message["id"], message["usage"]) = (id.into(), tokens(usage));
    (message["stop_reason"], message["stop_sequence"]) = (stop.into(), Value::Null);
    message
}

fn new_id() -> String {
    format!("msg_{}", uuid::Uuid::new_v4().simple())
}
