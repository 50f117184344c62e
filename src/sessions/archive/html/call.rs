//! A tool call and what came of it, as one row.

use std::path::Path;
use std::time::Duration;

use super::{diff, escape, image, output, preformatted};
use crate::conversation::{ToolCall, ToolResult};
use crate::sessions::branches::hunks;
use crate::sessions::display;
use crate::text;
use crate::tools::FileChange;

const TAIL_BYTES: usize = 4 << 10;
/// A longer diff or output starts folded.
const MAX_UNFOLDED_LINES: usize = 40;

/// The pieces that are strings are HTML already, but for `id` and `tail`.
pub struct HtmlCall {
    pub id: String,
    pub is_nested: bool,
    pub is_running: bool,
    title: String,
    input: String,
    is_command: bool,
    /// The hunks that the input asks for, which is all that a journal knows of a change.
    requested: Option<String>,
    tail: String,
    ended: Option<HtmlCallResult>,
}

struct HtmlCallResult {
    is_error: bool,
    is_unfolded: bool,
    facts: String,
    body: String,
}

impl HtmlCall {
    pub fn new(call: &ToolCall, root: &Path) -> Self {
        let full_subject = crate::tools::call_subject(call);
        let command = call.input["command"].as_str();
        let within = Path::new(&full_subject).strip_prefix(root).ok().filter(|_| command.is_none());
        let subject = within.and_then(Path::to_str).unwrap_or(&full_subject);
        let subject = crate::escape::escape_command(&text::one_line(subject, 300));
        let input = match command {
            Some(command) if command == subject && command.len() <= 60 => String::new(),
            Some(command) => preformatted(&crate::escape::escape_command(command)),
            None => preformatted(&format!("{:#}", call.input)),
        };
        Self {
            id: call.id.clone(),
            is_nested: false,
            is_running: false,
            title: format!(
                "<strong>{}</strong> <span class=\"subject\">{}</span>",
                escape(&call.name),
                escape(&subject)
            ),
            input,
            is_command: command.is_some(),
            requested: requested_change(call),
            tail: String::new(),
            ended: None,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    pub fn progress(&mut self, text: &str) {
        self.tail.push_str(text);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..self.tail.ceil_char_boundary(excess));
    }

    pub fn end(
        &mut self,
        result: &ToolResult,
        change: Option<&FileChange>,
        took: Option<Duration>,
    ) {
        let requested = self.requested.take().filter(|_| !result.is_error);
        let (input, output_html) = (std::mem::take(&mut self.input), output(&result.text));
        let is_short = |text: &str| text.lines().count() <= MAX_UNFOLDED_LINES;
        let (mut facts, mut body, is_unfolded) = match change.map(FileChange::diff).or(requested) {
            Some(hunks) => {
                let (added, removed) = hunks::tally(&hunks);
                let counts = format!("<ins>+{added}</ins> <del>−{removed}</del>");
                (counts, diff(&hunks, change.is_some()) + &output_html, is_short(&hunks))
            }
            None => {
                let is_new = self.is_command || result.is_error;
                (String::new(), input + &output_html, is_new && is_short(&result.text))
            }
        };
        body.extend(result.images.iter().map(image));
        if result.is_error {
            facts += " failed";
        }
        facts.extend(took.map(|took| format!(" {}", display::duration(took))));
        self.tail = String::new();
        self.ended = Some(HtmlCallResult { is_error: result.is_error, is_unfolded, facts, body });
    }

    pub fn bytes(&self) -> usize {
        let ended = self.ended.as_ref().map_or(0, |ended| ended.body.len());
        self.title.len() + self.input.len() + self.requested.as_ref().map_or(0, String::len) + ended
    }

    pub fn html(&self) -> String {
        let (state, is_unfolded, facts, body) = match &self.ended {
            Some(HtmlCallResult { is_error, is_unfolded, facts, body }) => {
                let state = if *is_error { "failed" } else { "done" };
                (state, *is_unfolded, facts.as_str(), body.clone())
            }
            None if !self.tail.is_empty() => ("running", true, "", output(&self.tail)),
            None if self.is_running => ("running", false, "", self.input.clone()),
            None => ("unfinished", false, "", self.input.clone()),
        };
        let nested = if self.is_nested { " nested" } else { "" };
        let open = if is_unfolded { " open" } else { "" };
        format!(
            "<details class=\"call {state}{nested}\"{open}><summary>{} \
             <span class=\"facts\">{facts}</span></summary>{body}</details>",
            self.title
        )
    }
}

fn requested_change(call: &ToolCall) -> Option<String> {
    let text = |key: &str| call.input[key].as_str().map(String::from);
    let (before, after) = match call.name.as_str() {
        "Edit" => (text("old_string"), text("new_string")?),
        "Write" => (None, text("content")?),
        _ => return None,
    };
    Some(FileChange { path: Default::default(), before, after }.diff())
}
