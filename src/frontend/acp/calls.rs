//! Tool calls, as an editor shows them.

use agent_client_protocol_schema::v1::{self as acp, ToolCallContent, ToolCallStatus, ToolKind};

use crate::conversation::{Image, ToolResult};
use crate::escape::strip_ansi;
use crate::protocol::{CallInfo, CallKind, FileChange, RunningCall};
use crate::text;

const TAIL_BYTES: usize = 4 << 10;

pub fn describe(info: &CallInfo, status: ToolCallStatus) -> acp::ToolCall {
    let kind = match info.kind {
        CallKind::Read => ToolKind::Read,
        CallKind::Edit => ToolKind::Edit,
        CallKind::Search => ToolKind::Search,
        CallKind::Execute => ToolKind::Execute,
        CallKind::Fetch => ToolKind::Fetch,
        CallKind::Plan => ToolKind::Think,
        CallKind::SwitchMode => ToolKind::SwitchMode,
        CallKind::Other => ToolKind::Other,
    };
    let locations = info.path.iter().map(|path| acp::ToolCallLocation::new(path).line(info.line));
    let call = acp::ToolCall::new(info.call.id.clone(), text::printable(&info.title()));
    call.kind(kind).status(status).locations(locations.collect()).raw_input(info.call.input.clone())
}

pub fn progress(RunningCall { info, tail, .. }: &RunningCall) -> acp::ToolCallUpdate {
    let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(TAIL_BYTES))..];
    let fields = acp::ToolCallUpdateFields::new().content(vec![output(tail)]);
    acp::ToolCallUpdate::new(info.call.id.clone(), fields)
}

pub fn end(result: &ToolResult, change: Option<&FileChange>) -> acp::ToolCallUpdate {
    let mut content = Vec::from_iter(change.map(diff));
    content.extend((!result.text.trim().is_empty()).then(|| output(&result.text)));
    content.extend(result.images.iter().map(|it| image(it).into()));
    let status = if result.is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
    let fields = acp::ToolCallUpdateFields::new().status(status).content(content);
    acp::ToolCallUpdate::new(result.call_id.clone(), fields)
}

pub fn status(id: impl Into<acp::ToolCallId>, status: ToolCallStatus) -> acp::ToolCallUpdate {
    acp::ToolCallUpdate::new(id, acp::ToolCallUpdateFields::new().status(status))
}

pub fn diff(change: &FileChange) -> ToolCallContent {
    acp::Diff::new(&*change.path.to_string_lossy(), &change.after)
        .old_text(change.before.clone())
        .into()
}

pub fn image(image: &Image) -> acp::ContentBlock {
    acp::ContentBlock::Image(acp::ImageContent::new(&image.base64, &image.media_type))
}

/// Editors render text as Markdown, which a tool's output is not.
fn output(text: &str) -> ToolCallContent {
    text::fenced("", &text.lines().map(strip_ansi).collect::<Vec<_>>().join("\n")).into()
}
