//! TaskOutput and TaskStop, for background commands and sub-agents.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Jobs;
use super::jobs::{BackgroundJob, MAX_SHOWN_BYTES, OutputLog, how_to_read};
use crate::conversation::ToolDefinition;
use crate::policy::Touch;
use crate::tools::{Tool, ToolContext, ToolInvocation, ToolOutput, parse_input};

const DEFAULT_WAIT_MS: f64 = 30_000.0;
const MAX_WAIT_MS: f64 = 600_000.0;
const POLL_PERIOD: Duration = Duration::from_millis(50);
const QUIET_PERIOD: Duration = Duration::from_secs(2);

pub struct TaskOutput(pub Jobs);

pub struct TaskStop(pub Jobs);

#[derive(Deserialize)]
struct TaskInput {
    #[serde(alias = "shell_id", alias = "bash_id")]
    task_id: String,
    block: Option<bool>,
    timeout: Option<f64>,
    offset: Option<u64>,
    until: Option<String>,
}

#[async_trait]
impl Tool for TaskOutput {
    fn name(&self) -> &str {
        "TaskOutput"
    }

    fn definition(&self) -> ToolDefinition {
        ToolDefinition {
            name: self.name().into(),
            description: "Wait for a background job or agent, and read its status and new output. \
                It returns when the job ends or its new output goes quiet."
                .into(),
            input_schema: json!({
                "type": "object",
                "properties": {
                    "task_id": {"type": "string"},
                    "block": {"type": "boolean", "description": "true waits for the end; false does not wait"},
                    "until": {"type": "string", "description": "Wait for a line that matches this regex"},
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

    /// The calls after a wait are meant to see what the job has done.
    fn runs_alone(&self, _: &Value) -> bool {
        true
    }

    fn touches(&self, input: &Value, _context: &ToolContext) -> Result<Vec<Touch>> {
        parse_input::<TaskInput>(input).map(|_| Vec::new())
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let TaskInput { task_id, block, timeout, offset, until } = parse_input(input)?;
        let job = self.0.find(&task_id)?;
        let until = until.filter(|it| !it.is_empty()).map(|it| line_pattern(&it)).transpose()?;
        let mut missed = "";
        if until.is_some() || block.unwrap_or(offset.is_none()) {
            let longest = timeout.unwrap_or(DEFAULT_WAIT_MS).clamp(0.0, MAX_WAIT_MS);
            let news = async {
                match &until {
                    Some(pattern) => until_printed(&job, pattern).await,
                    None if block.is_none() => until_quiet(&job).await,
                    None => std::future::pending().await,
                }
            };
            let waiting = call.cancel.run_until_cancelled(job.ended.run_until_cancelled(news));
            let _ = tokio::time::timeout(Duration::from_millis(longest as u64), waiting).await;
            if until.is_some_and(|pattern| !job.has_unread(&pattern)) {
                missed = "; no new line matches";
            }
        }
        job.told.fetch_or(!job.is_running(), Ordering::Relaxed);
        let text = match offset {
            Some(offset) => page(&job.id, &job.log, offset)?,
            None => job.take_unread(call.context),
        };
        let text = if text.is_empty() { "(no new output; offset 0 gives it all)" } else { &text };
        Ok(ToolOutput::text(format!("{}\n[{} {}{missed}]", text.trim_end(), job.id, job.status())))
    }
}

/// Text that is no valid regex stands for itself.
fn line_pattern(written: &str) -> Result<Regex> {
    let compiled = |pattern: &str| RegexBuilder::new(pattern).multi_line(true).build();
    Ok(compiled(written).or_else(|_| compiled(&regex::escape(written)))?)
}

async fn until_printed(job: &BackgroundJob, pattern: &Regex) {
    let mut seen = 0;
    loop {
        let printed = job.log.lock().len();
        if printed > seen && job.has_unread(pattern) {
            return;
        }
        seen = printed;
        tokio::time::sleep(POLL_PERIOD).await;
    }
}

/// A watcher never ends, but it falls silent once it has said what it found.
async fn until_quiet(job: &BackgroundJob) {
    loop {
        let printed = job.log.lock().len();
        tokio::time::sleep(QUIET_PERIOD).await;
        if printed == job.log.lock().len() && printed > job.read_to.load(Ordering::Relaxed) {
            return;
        }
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
        let (more, how) = (log.len() - range.end, how_to_read(id, range.end));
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

    /// The calls before and after it are meant to see the job running and stopped.
    fn runs_alone(&self, _: &Value) -> bool {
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
