//! One model's evaluation: the tool check, and then the tasks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::tasks::{INSTRUCTIONS, TASKS};
use super::{EvalStep, Observer, Score};
use crate::conversation::{Block, Message, Prefix, ToolDefinition, ToolResult, Usage};
use crate::provider::{Delta, Model, ModelRequest, ProviderError, ProviderErrorKind};
use crate::spec::Effort;

const TOOL: &str = "read_file";
const FILE: &str = "release.txt";
pub const REQUESTS: u64 = TASKS.len() as u64 + 2;

/// The limit on a reply, which leaves room for a model that always thinks. A local one gets less,
/// since it writes slowly.
pub fn output_limit(model: &Model) -> u64 {
    model.max_output_tokens().min(if model.is_local() { 512 } else { 2_048 })
}

pub struct ModelRun<'a> {
    model: &'a Model,
    observer: Observer<'a>,
    usage: Usage,
    timings: Vec<Timing>,
}

struct Timing {
    waited: Duration,
    wrote_for: Duration,
    tokens: u64,
}

impl<'a> ModelRun<'a> {
    pub fn new(model: &'a Model, observer: Observer<'a>) -> Self {
        Self { model, observer, usage: Usage::default(), timings: Vec::new() }
    }

    /// An error says nothing about the model: its server was down, or the key was wrong.
    pub async fn score(mut self) -> Result<Score> {
        let failure = self.check_tool_use().await?;
        let (mut solved, mut missed) = (0, Vec::new());
        let tasks = if failure.is_none() { &TASKS[..] } else { &[] };
        for task in tasks {
            if task.is_solved_by(&self.ask(task.name, task.question).await?) {
                solved += 1;
            } else {
                missed.push(task.name.into());
            }
        }
        self.timings.sort_by_key(|timing| timing.waited);
        let median = self.timings.get(self.timings.len() / 2);
        let longest = self.timings.iter().max_by_key(|timing| timing.tokens);
        let speed =
            longest.map(|it| it.tokens.saturating_sub(1) as f64 / it.wrote_for.as_secs_f64());
        Ok(Score {
            model: self.model.name().into(),
            passed: failure.is_none(),
            failure,
            solved,
            missed,
            latency_ms: median.map_or(0, |timing| timing.waited.as_millis() as u64),
            tokens_per_second: speed.filter(|speed| speed.is_normal()),
            local: self.model.is_local(),
            output_price: (self.model)
                .cost_of(Usage { output_tokens: 1_000_000, ..Usage::default() }),
            usage: self.usage,
            at: jiff::Timestamp::now(),
        })
    }

    /// Why the model fails, if it does.
    async fn check_tool_use(&mut self) -> Result<Option<String>> {
        let tool = ToolDefinition {
            name: TOOL.into(),
            description: "Read a file.".into(),
            input_schema: json!({
                "type": "object",
                "properties": {"path": {"type": "string"}},
                "required": ["path"],
            }),
        };
        let prefix =
            Prefix { system: "Use the tool, then answer briefly.".into(), tools: vec![tool] };
        let mut messages =
            vec![from_user(&format!("What is the build number in the file {FILE}?"))];
        let reply = match self.send("tool check", &prefix, &messages).await {
            Ok(reply) => reply,
            Err(error) if is_rejection(&error) => {
                // Only a server that answers without the tool has refused the tool itself.
                self.ask("tool check", "What is 1 + 1?").await?;
                return Ok(Some(format!("it takes no tools: {error}")));
            }
            Err(error) => return Err(error),
        };
        let names_file = |path: &str| path.ends_with(FILE);
        let is_right = (reply.tool_calls())
            .any(|call| call.name == TOOL && call.input["path"].as_str().is_some_and(names_file));
        if !is_right {
            return Ok(Some("it did not call the tool with the file's path".into()));
        }
        // Fresh each time, so that it can be known only from the result.
        let number = (uuid::Uuid::new_v4().as_fields().0 % 90_000 + 10_000).to_string();
        let results = reply.tool_calls().map(|call| ToolResult {
            call_id: call.id.clone(),
            text: format!("build number: {number}"),
            images: Vec::new(),
            diff: None,
            is_error: false,
        });
        let results = Message::user(results.map(Block::ToolResult).collect());
        messages.extend([Arc::new(reply), Arc::new(results)]);
        let answer = self.send("tool check", &prefix, &messages).await?.text();
        let is_used = answer.replace(',', "").contains(&number);
        Ok((!is_used).then(|| "it did not use the tool's result".into()))
    }

    async fn ask(&mut self, part: &str, question: &str) -> Result<String> {
        let prefix = Prefix { system: INSTRUCTIONS.into(), tools: Vec::new() };
        Ok(self.send(part, &prefix, &[from_user(question)]).await?.text())
    }

    async fn send(
        &mut self,
        part: &str,
        prefix: &Prefix,
        messages: &[Arc<Message>],
    ) -> Result<Message> {
        let model = self.model.name();
        (self.observer)(EvalStep::Asking { model, part })?;
        let prefix = Arc::new(prefix.clone());
        let request = ModelRequest {
            effort: Some(Effort::Off),
            max_output_tokens: Some(output_limit(self.model)),
            ..ModelRequest::new(&prefix, messages)
        };
        let (mut sent, mut first_piece) = (Instant::now(), None);
        let mut watch = |delta: Delta<'_>| match delta {
            Delta::Text(_) | Delta::Reasoning(_) => {
                first_piece = first_piece.or(Some(Instant::now()))
            }
            Delta::Retry { wait, .. } => (sent, first_piece) = (Instant::now() + wait, None),
            _ => {}
        };
        let reply = self.model.stream(request, &mut watch).await?;
        // Some servers send a tool call in one piece, which says nothing of their speed.
        let is_streamed = first_piece.is_some() && reply.message.tool_calls().next().is_none();
        let first_piece = first_piece.unwrap_or_else(Instant::now);
        self.timings.push(Timing {
            waited: first_piece.saturating_duration_since(sent),
            wrote_for: first_piece.elapsed(),
            tokens: if is_streamed { reply.usage.output_tokens } else { 0 },
        });
        self.usage += reply.usage;
        (self.observer)(EvalStep::Spent { model, usage: reply.usage })?;
        Ok(reply.message)
    }
}

fn from_user(text: &str) -> Arc<Message> {
    Arc::new(Message::user(vec![Block::Text(text.into())]))
}

fn is_rejection(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<ProviderError>()
        .is_some_and(|failure| failure.kind == ProviderErrorKind::Rejected)
}
