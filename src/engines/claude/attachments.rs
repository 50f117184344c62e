//! What Claude Code adds to a conversation between its messages: mentioned files, what hooks
//! said, and the like.

use serde_json::Value;

use crate::conversation::{Block, Context};
use crate::engines::vendor::OWN_CONTEXT;
use crate::spec::tree;

pub const TOPIC: &str = "from Claude Code";

/// These describe Claude Code's own tools and state, of which clyde gives the model its own.
const ITS_OWN: [&str; 15] = [
    "agent_listing_delta",
    "auto_mode",
    "auto_mode_exit",
    "date",
    "date_change",
    "deferred_tools_delta",
    "environment",
    "instructions",
    "mcp_instructions_delta",
    "model",
    "output_style",
    "plan_mode",
    "remote_session_change",
    "skill_listing",
    "todo_reminder",
];

/// `read` turns a message's content into blocks.
pub fn blocks(attachment: &Value, rendered: &Value, read: fn(&Value) -> Vec<Block>) -> Vec<Block> {
    let kind = attachment["type"].as_str().unwrap_or_default();
    if ITS_OWN.contains(&kind) {
        return Vec::new();
    }
    let sent: Vec<_> = match rendered.as_array() {
        Some(messages) => messages.iter().flat_map(|message| read(&message["content"])).collect(),
        None => unrendered(kind, attachment).map(Block::Text).into_iter().collect(),
    };
    let (texts, others): (Vec<_>, Vec<_>) =
        sent.into_iter().partition(|it| matches!(it, Block::Text(_)));
    let text = crate::conversation::Message::user(texts).text();
    let topic = match ["filename", "path"].iter().find_map(|key| attachment[key].as_str()) {
        Some(path) => format!("attached {path}"),
        None => format!("{TOPIC}: {kind}"),
    };
    // What clyde has had its hook add is in the journal already.
    let is_new = !(kind == "hook_additional_context" && text.contains(OWN_CONTEXT));
    let context = (is_new && !text.is_empty()).then(|| Block::Context(Context::new(topic, text)));
    context
        .into_iter()
        .chain(others.into_iter().filter(|it| matches!(it, Block::Image(_))))
        .collect()
}

/// Older versions kept only the attachment's own fields.
fn unrendered(kind: &str, attachment: &Value) -> Option<String> {
    let content = &attachment["content"];
    let text = match kind {
        "file" => &content["file"]["content"],
        "nested_memory" => &content["content"],
        "edited_text_file" => &attachment["snippet"],
        "plan_file_reference" => &attachment["planContent"],
        "directory" | "hook_additional_context" | "selected_lines_in_ide" => content,
        "hook_success"
            if matches!(
                attachment["hookEvent"].as_str(),
                Some("SessionStart" | "UserPromptSubmit")
            ) =>
        {
            content
        }
        _ => return None,
    };
    Some(tree::one_or_many(text).iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"))
}
