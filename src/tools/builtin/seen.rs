//! The content that each file had when the model last read or wrote it. It is session state, so
//! it lasts across resume and fork, and rewinds with the conversation. Paths are resolved ones.

use std::path::Path;

use crate::tools::ToolContext;

pub fn record(context: &ToolContext, path: &Path, content: &[u8]) {
    context.state.set(&key(context, path), digest(content));
}

/// `None` if the model has not seen the file.
pub fn is_current(context: &ToolContext, path: &Path, content: &[u8]) -> Option<bool> {
    Some(context.state.get::<String>(&key(context, path))? == digest(content))
}

/// Each file has its own key, because a change journals a key's whole value. It starts at the
/// project's root, so that it holds in a fork's worktree and after a move.
fn key(context: &ToolContext, path: &Path) -> String {
    format!("seen:{}", path.strip_prefix(&context.paths.project.root).unwrap_or(path).display())
}

fn digest(content: &[u8]) -> String {
    blake3::hash(content).to_hex()[..16].into()
}
