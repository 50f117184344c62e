//! An ACP agent's updates, as messages of the journal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::agent::{AgentConfig, Conversation};
use crate::conversation::{Block, Message, ToolCall, ToolResult, Usage};
use crate::engines::codex::tools::command_line;
use crate::engines::foreign_calls::result_of;
use crate::engines::writes::explain_privileges;
use crate::protocol::{CallInfo, CallOrigin, Event};
use crate::spec::tree;
use crate::store::Entry;
use crate::tools::describe_call;

#[derive(Default)]
pub struct AcpTurn {
    model: String,
    /// What has streamed of the reply that is not in the journal yet.
    text: String,
    calls: Vec<AcpCall>,
    pub answer: String,
    pub rounds: u32,
    /// Of the agent's whole session.
    pub cost: Option<f64>,
    pub is_cancelled: bool,
    /// The id of the request for a permission that is being answered.
    pub open_ask: Option<Value>,
}

struct AcpCall {
    /// All that the updates have said of it.
    fields: Value,
    shown: Option<(Arc<CallInfo>, Instant)>,
    result: Option<ToolResult>,
}

/// As a call of the tool of clyde's that does the same, by which the rules know it.
pub fn call_of(fields: &Value) -> ToolCall {
    let mut input =
        Some(fields["rawInput"].clone()).filter(Value::is_object).unwrap_or_else(tree::empty);
    let diff = tree::items(&fields["content"])
        .iter()
        .find(|it| it["type"] == "diff")
        .unwrap_or(&Value::Null);
    let paths =
        [&diff["path"], &fields["locations"][0]["path"], &input["filePath"], &input["path"]];
    let path = paths.into_iter().find_map(Value::as_str).map(String::from);
    let title = fields["title"].as_str().unwrap_or("tool");
    let name = match (fields["kind"].as_str(), &path) {
        (Some("execute"), _) => {
            let command = input.get("command").map_or(title.into(), command_line);
            input["command"] = command.into();
            "Bash"
        }
        (Some("read"), Some(_)) => "Read",
        (Some("edit" | "delete" | "move"), _) if input["content"].is_string() => "Write",
        (Some("edit" | "delete" | "move"), _) => "Edit",
        (Some("search"), _) => "Grep",
        (Some("fetch"), _) => "WebFetch",
        _ => title,
    };
    if let ("Read" | "Write" | "Edit", Some(path)) = (name, path) {
        input["file_path"] = path.into();
    }
    if name == "Edit" && diff["newText"].is_string() {
        (input["old_string"], input["new_string"]) =
            (json!(diff["oldText"].as_str().unwrap_or_default()), diff["newText"].clone());
    }
    ToolCall {
        id: fields["toolCallId"].as_str().unwrap_or_default().into(),
        name: name.into(),
        input,
    }
}

/// What the agent's whole session has cost, if the update says so.
pub fn cost_in(update: &Value) -> Option<f64> {
    update["cost"]["amount"].as_f64().filter(|_| update["cost"]["currency"] == "USD")
}

pub fn usage_of(counted: &Value, cost: Option<f64>, requests: u64) -> Usage {
    let count = |name: &str| counted[name].as_u64().unwrap_or_default();
    Usage {
        input_tokens: count("inputTokens"),
        cache_read_tokens: count("cachedReadTokens"),
        cache_write_tokens: count("cachedWriteTokens"),
        output_tokens: count("outputTokens"),
        cost: cost.unwrap_or_default().max(0.0),
        requests,
        unpriced_requests: if cost.is_some() { 0 } else { requests },
        ..Usage::default()
    }
}

impl AcpTurn {
    pub fn new(model: &str) -> Self {
        Self { model: model.into(), ..Self::default() }
    }

    pub fn is_between_requests(&self) -> bool {
        self.text.is_empty() && self.calls.is_empty()
    }

    pub fn take(&mut self, conversation: &mut Conversation, update: &Value) -> Result<()> {
        let (config, said) =
            (conversation.config.clone(), update["content"]["text"].as_str().unwrap_or_default());
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") => {
                self.text.push_str(said);
                config.emit(Event::Text(said.into()));
            }
            Some("agent_thought_chunk") => config.emit(Event::Reasoning(said.into())),
            Some("usage_update") => self.cost = cost_in(update).or(self.cost),
            Some("tool_call" | "tool_call_update") | None if update["toolCallId"].is_string() => {
                self.take_call(&config, update);
                if self.calls.iter().all(|call| call.result.is_some()) {
                    self.commit(conversation)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn take_call(&mut self, config: &AgentConfig, update: &Value) {
        let id = &update["toolCallId"];
        let at =
            self.calls.iter().position(|call| call.fields["toolCallId"] == *id).unwrap_or_else(
                || {
                    self.calls.push(AcpCall { fields: tree::empty(), shown: None, result: None });
                    self.calls.len() - 1
                },
            );
        let fields = &mut self.calls[at].fields;
        for (key, value) in
            tree::entries(Some(update)).filter(|(_, it)| !it.is_null() && **it != json!([]))
        {
            match (key.as_str(), &mut fields[key], value) {
                // The first title names the tool, and later ones what it has done.
                ("title", Value::String(_), _) => {}
                // A request for a permission tells only a part of the input.
                ("rawInput", Value::Object(known), Value::Object(more)) => {
                    known.extend(more.clone())
                }
                (_, field, _) => *field = value.clone(),
            }
        }
        let (is_over, is_error) = (
            fields["status"] == "completed" || fields["status"] == "failed",
            fields["status"] == "failed",
        );
        let texts =
            tree::items(&fields["content"]).iter().filter_map(|it| it["content"]["text"].as_str());
        let result =
            result_of(id.as_str().unwrap_or_default(), &Vec::from_iter(texts).join("\n"), is_error);
        if is_over || fields["status"] == "in_progress" {
            self.announce(config, id);
        }
        if is_over {
            self.calls[at].end(config, result);
        }
    }

    /// Shows a call as begun, once its input is known.
    pub fn announce(&mut self, config: &AgentConfig, id: &Value) -> Option<ToolCall> {
        let AcpCall { fields, shown, .. } =
            self.calls.iter_mut().find(|call| call.fields["toolCallId"] == *id)?;
        shown.get_or_insert_with(|| {
            let info =
                Arc::new(describe_call(call_of(fields), CallOrigin::Model, &config.context.paths));
            config.emit(Event::ToolStarted(info.clone()));
            (info, Instant::now())
        });
        Some(call_of(fields))
    }

    fn commit(&mut self, conversation: &mut Conversation) -> Result<()> {
        let (text, mut results) = (std::mem::take(&mut self.text), Vec::new());
        let mut blocks =
            Vec::from_iter((!text.trim().is_empty()).then(|| Block::Text(text.clone())));
        for mut call in self.calls.drain(..) {
            let made = call_of(&call.fields);
            call.end(
                &conversation.config,
                result_of(&made.id, "The turn ended before this call had a result.", true),
            );
            results.extend(call.result.map(Block::ToolResult));
            blocks.push(Block::ToolCall(made));
        }
        if blocks.is_empty() {
            return Ok(());
        }
        (self.answer, self.rounds) = (text, self.rounds + 1);
        conversation.config.supervisor.count_round(Duration::ZERO);
        let messages = [Message::assistant(blocks, &self.model), Message::user(results)];
        conversation.commit(
            messages
                .into_iter()
                .filter(|it| !it.blocks.is_empty())
                .map(|it| Entry::Message(it.into()))
                .collect(),
        )
    }

    pub fn finish(
        &mut self,
        conversation: &mut Conversation,
        counted: &Value,
        cost: Option<f64>,
    ) -> Result<()> {
        self.commit(conversation)?;
        let usage = usage_of(counted, cost, self.rounds.into());
        conversation.commit_charged(Vec::new(), (self.rounds > 0).then_some((&self.model, usage)))
    }
}

impl AcpCall {
    fn end(&mut self, config: &AgentConfig, result: ToolResult) {
        if self.result.is_none() {
            explain_privileges(config, &call_of(&self.fields), &result.text);
            let shown = self.shown.iter().map(|(info, since)| {
                Event::tool_finished(info.clone(), result.clone(), None, since.elapsed())
            });
            shown.for_each(|event| config.emit(event));
            self.result = Some(result);
        }
    }
}
