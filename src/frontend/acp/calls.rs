//! Tool calls, as an editor shows them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::content::{image_block, text_block};
use crate::config::Paths;
use crate::conversation::{ToolCall, ToolResult};
use crate::sessions::display::{short_subject, strip_ansi};
use crate::text;
use crate::tools::FileChange;

const TAIL_BYTES: usize = 4 << 10;

pub struct AcpCalls {
    pub paths: Paths,
    /// The latest output of each call that is running.
    tails: HashMap<String, String>,
}

impl AcpCalls {
    pub fn new(paths: Paths) -> Self {
        Self { paths, tails: HashMap::new() }
    }

    pub fn describe(&self, call: &ToolCall, status: &str) -> Value {
        let title = format!("{} {}", call.name, short_subject(call, &self.paths));
        let location = self.path_of(call).map(|path| {
            let line = call.input["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
            json!({"path": path.to_string_lossy(), "line": line.filter(|_| call.name == "Read")})
        });
        json!({
            "toolCallId": call.id,
            "title": text::printable(title.trim_end()),
            "kind": kind(&call.name),
            "status": status,
            "locations": Vec::from_iter(location),
            "rawInput": call.input,
        })
    }

    pub fn progress(&mut self, id: &str, text: &str) -> Value {
        let tail = self.tails.entry(id.into()).or_default();
        tail.push_str(text);
        tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(TAIL_BYTES)));
        json!({"toolCallId": id, "content": [output(tail)]})
    }

    pub fn end(&mut self, result: &ToolResult, change: Option<&FileChange>) -> Value {
        self.tails.remove(&result.call_id);
        let mut content = Vec::from_iter(change.map(diff));
        content.extend((!result.text.trim().is_empty()).then(|| output(&result.text)));
        let images = result.images.iter().map(image_block);
        content.extend(images.map(|image| json!({"type": "content", "content": image})));
        let status = if result.is_error { "failed" } else { "completed" };
        json!({"toolCallId": result.call_id, "status": status, "content": content})
    }

    /// The journal does not hold the file, so an old edit is shown from the call alone.
    pub fn change_asked_for(&self, call: &ToolCall) -> Option<FileChange> {
        let text = |key: &str| call.input[key].as_str().map(String::from);
        let after = text("new_string").or_else(|| text("content"))?;
        let path = self.path_of(call).filter(|_| kind(&call.name) == "edit")?;
        Some(FileChange { path, before: text("old_string"), after })
    }

    fn path_of(&self, call: &ToolCall) -> Option<PathBuf> {
        let keys = ["file_path", "notebook_path", "path"];
        let written = keys.iter().find_map(|key| call.input[key].as_str());
        let written = written.filter(|_| kind(&call.name) != "other")?;
        Some(self.paths.absolute(Path::new(written), &self.paths.cwd))
    }
}

fn kind(tool: &str) -> &'static str {
    match tool {
        "Read" | "Data" => "read",
        "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => "edit",
        "Grep" | "Glob" | "Map" | "ToolSearch" => "search",
        "Bash" => "execute",
        "WebFetch" => "fetch",
        "TodoWrite" | "Plan" => "think",
        "ExitPlanMode" => "switch_mode",
        _ => "other",
    }
}

pub fn diff(change: &FileChange) -> Value {
    let path = change.path.to_string_lossy();
    json!({"type": "diff", "path": path, "oldText": change.before, "newText": change.after})
}

pub fn markdown(text: &str) -> Value {
    json!({"type": "content", "content": text_block(text)})
}

/// Editors render text as Markdown, which a tool's output is not.
fn output(text: &str) -> Value {
    markdown(&text::fenced("", &text.lines().map(strip_ansi).collect::<Vec<_>>().join("\n")))
}
