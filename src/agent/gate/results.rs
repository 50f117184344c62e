//! From a tool's output to the result that the model, the journal and front ends get.

use std::ops::Range;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::{AuthorizedCall, CallOutcome, Gate, StartedCall};
use crate::agent::StreamDetail;
use crate::agent::known_lines::without_known_lines;
use crate::agent::line_numbers;
use crate::conversation::{RecordedDiff, ToolResult};
use crate::extensions::hooks::claude_response;
use crate::protocol::{CallOrigin, Event, FileChange};
use crate::text;
use crate::tools::{ToolOutput, outputs};

/// Instructions lose their sense when they are cut, so only the absurdly long are.
const MAX_INSTRUCTION_BYTES: usize = 512 << 10;
const MAX_RECORDED_DIFF_BYTES: usize = 64 << 10;
/// The largest usual private key has fewer lines than this.
const SECRET_LINES: usize = 150;

impl Gate<'_> {
    /// Runs the call if it was admitted, and tells front ends what came of it.
    pub(super) async fn finish(
        &self,
        StartedCall { call, info, mut effects }: StartedCall,
        admitted: Result<AuthorizedCall>,
    ) -> CallOutcome {
        let (began, config) = (Instant::now(), self.config);
        let secrets = admitted.as_ref().map(AuthorizedCall::secrets).unwrap_or_default();
        let mut output = match admitted {
            Ok(admitted) => self.run(&call, admitted, &mut effects).await,
            Err(error) => ToolOutput::error(format!("{error:#}")),
        };
        let took = began.elapsed();
        // Earlier changes are still unchecked if the last call did not run, or this one ends the reply.
        if self.checks_now || effects.refused_by_user || effects.halt.is_some() {
            self.check_changes(&mut output).await;
        }
        let redact = |text| config.redact(text, self.messages, &secrets);
        for context in &mut effects.context {
            context.text = redact(std::mem::take(&mut context.text)).await;
        }
        if config.session.detail != StreamDetail::None && !output.is_error {
            let response = claude_response(&call.name, &call.id, &call.input, &output, took);
            if let Some(response) = without_secrets(response, &redact).await {
                let detail = || json!({"tool_use_id": call.id, "tool_use_result": response});
                config.session.emit_detail(detail);
            }
        }
        let mut text = redact(output.text).await;
        if info.origin != CallOrigin::User && output.images.is_empty() {
            text = without_known_lines(config, &call, &text, self.seen).unwrap_or(text);
            if call.name == "Read" {
                text = line_numbers::thinned(&text).unwrap_or(text);
            }
        }
        let is_whole = output.is_instructions && text.len() <= MAX_INSTRUCTION_BYTES;
        let diff = match &output.change {
            Some(change) => Box::pin(recorded_diff(change, &redact)).await,
            None => None,
        };
        let result = ToolResult {
            call_id: call.id,
            text: if is_whole { text } else { outputs::shorten(&config.context, text) },
            images: output.images,
            is_error: output.is_error,
            diff,
        };
        let fields = json!({
            "tool": call.name,
            "input": call.input,
            "ms": took.as_millis(),
            "error": result.is_error.then_some(&result.text),
        });
        config.trace("tools", "call", fields);
        config.emit(Event::tool_finished(info, result.clone(), output.change, took));
        CallOutcome { result, effects }
    }
}

/// `None` if any text in the value holds a secret, since lines of a diff may each hide a part.
async fn without_secrets<F: Future<Output = String>>(
    value: Value,
    redact: impl Fn(String) -> F,
) -> Option<Value> {
    let (mut text, mut open) = (String::new(), vec![&value]);
    while let Some(next) = open.pop() {
        match next {
            Value::String(part) => text.extend([part, "\n"]),
            Value::Array(items) => open.extend(items.iter().rev()),
            Value::Object(fields) => open.extend(fields.values()),
            _ => {}
        }
    }
    (redact(text.clone()).await == text).then_some(value)
}

/// The lines around each hunk are searched for secrets too, since it may show only a part of one.
async fn recorded_diff<F: Future<Output = String>>(
    change: &FileChange,
    redact: impl Fn(String) -> F,
) -> Option<Box<RecordedDiff>> {
    let (before, hunks) = (change.before.as_ref()?, change.diff());
    let (added, removed) = text::tally(&hunks);
    let is_kept = hunks.len() <= MAX_RECORDED_DIFF_BYTES && {
        let searched = format!("{}\n{hunks}", surroundings(&hunks, before));
        redact(searched.clone()).await == searched
    };
    Some(Box::new(RecordedDiff { added, removed, hunks: is_kept.then_some(hunks) }))
}

/// The lines of the old file that are in or near a hunk.
fn surroundings(hunks: &str, before: &str) -> String {
    let (mut lines, mut passed, mut near) = (before.split_inclusive('\n'), 0, String::new());
    for hunk in hunks.lines().filter_map(old_lines) {
        let start = hunk.start.saturating_sub(SECRET_LINES).max(passed);
        let end = start.max(hunk.end + SECRET_LINES);
        near.extend(lines.by_ref().take(end - passed).skip(start - passed));
        passed = end;
    }
    near
}

/// Reads the first range of `@@ -12,7 +12,8 @@`.
fn old_lines(header: &str) -> Option<Range<usize>> {
    let range = header.strip_prefix("@@ -")?.split(' ').next()?;
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    let start: usize = start.parse().ok()?;
    Some(start..start + count.parse::<usize>().ok()?)
}
