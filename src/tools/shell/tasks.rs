//! TaskOutput and TaskStop, for background commands, sub-agents and outputs that were cut.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Jobs;
use super::jobs::{MAX_SHOWN_BYTES, OutputLog, how_to_read};
use crate::conversation::ToolDefinition;
use crate::policy::Touch;
use crate::tools::{Tool, ToolContext, ToolInvocation, ToolOutput, parse_input};

const DEFAULT_WAIT_MS: f64 = 30_000.0;
const MAX_WAIT_MS: f64 = 600_000.0;

pub struct TaskOutput(pub Jobs);

pub struct TaskStop(pub Jobs);

#[derive(Deserialize)]
struct TaskInput {
    #[serde(alias = "shell_id", alias = "bash_id")]
    task_id: String,
    block: Option<bool>,
    timeout: Option<f64>,
    offset: Option<u64>,
}

#[async_trait]
impl Tool for TaskOutput {
    fn name(&self) -> &str {
        "TaskOutput"
    }

    fn definition(&self) -> ToolDefinition {
        ToolDefinition {
            name: self.name().into(),
            description: "Read a background job's status and new output, a background agent's \
                answer, or the part of a long output that was left out."
                .into(),
            input_schema: json!({
                "type": "object",
                "properties": {
                    "task_id": {"type": "string"},
                    "block": {"type": "boolean", "description": "Wait for the job to end; default true"},
                    "timeout": {"type": "number", "description": "Longest wait in ms; default 30000"},
                    "offset": {"type": "integer", "description": "Read from this byte, without waiting"}
                },
                "required": ["task_id"]
            }),
        }
    }

    fn is_deferred(&self) -> bool {
        true
    }

    fn touches(&self, input: &Value, _context: &ToolContext) -> Result<Vec<Touch>> {
        parse_input::<TaskInput>(input).map(|_| Vec::new())
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let TaskInput { task_id, block, timeout, offset } = parse_input(input)?;
        if let Some(log) = self.0.cut_output(&task_id) {
            return page(&task_id, &log, offset.unwrap_or(0)).map(ToolOutput::text);
        }
        let job = self.0.find(&task_id)?;
        if block.unwrap_or(offset.is_none()) {
            let wait = timeout.unwrap_or(DEFAULT_WAIT_MS).clamp(0.0, MAX_WAIT_MS);
            let ended = call.cancel.run_until_cancelled(job.ended.cancelled());
            let _ = tokio::time::timeout(Duration::from_millis(wait as u64), ended).await;
        }
        job.told.fetch_or(!job.is_running(), Ordering::Relaxed);
        let text = match offset {
            Some(offset) => page(&job.id, &job.log, offset)?,
            None => job.take_unread(MAX_SHOWN_BYTES, true),
        };
        let text = if text.is_empty() { "(no new output; offset 0 gives it all)" } else { &text };
        Ok(ToolOutput::text(format!("{}\n[{} {}]", text.trim_end(), job.id, job.status())))
    }
}

fn page(id: &str, log: &OutputLog, offset: u64) -> Result<String> {
    let log = log.lock();
    ensure!(offset <= log.len(), "offset {offset} is past the end; {id} has {} bytes", log.len());
    let range = log.page(offset, MAX_SHOWN_BYTES);
    let mut text = log.text(range.clone());
    if range.start > offset {
        let lost = range.start - offset;
        text = format!("[… {lost} bytes were past the size limit and not kept …]\n{text}");
    }
    if range.end < log.len() {
        let (more, how) = (log.len() - range.end, how_to_read(id, range.end, true));
        text += &format!("\n[… {more} more bytes{how} …]");
    }
    Ok(text)
}

#[async_trait]
impl Tool for TaskStop {
    fn name(&self) -> &str {
        "TaskStop"
    }

    fn definition(&self) -> ToolDefinition {
        ToolDefinition {
            name: self.name().into(),
            description: "Stop a background job or agent, with all that it started.".into(),
            input_schema: json!({
                "type": "object",
                "properties": {"task_id": {"type": "string"}},
                "required": ["task_id"]
            }),
        }
    }

    fn is_deferred(&self) -> bool {
        true
    }

    fn touches(&self, input: &Value, _context: &ToolContext) -> Result<Vec<Touch>> {
        parse_input::<TaskInput>(input).map(|_| Vec::new())
    }

    async fn run(&self, input: &Value, _call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let job = self.0.find(&parse_input::<TaskInput>(input)?.task_id)?;
        if job.is_running() {
            self.0.stop(&job.id)?;
            job.ended.cancelled().await;
        }
        job.told.store(true, Ordering::Relaxed);
        Ok(ToolOutput::text(format!("{} {}.", job.id, job.status())))
    }
}
