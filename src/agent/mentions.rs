//! `@path` in a message attaches that file, or that folder's listing.

use std::collections::HashSet;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::gate::{Gate, ParkPermission};
use crate::conversation::{ToolCall, ToolResult};
use crate::protocol::CallOrigin;

const MAX_ATTACHED: usize = 100;

impl Agent<'_> {
    pub(super) async fn attach_mentions(&mut self, text: &str, cancel: &CancellationToken) {
        let context = self.config.context.clone();
        let mut attached: Vec<&str> = Vec::new();
        let mut seen = HashSet::new();
        for mention in mentions(text).filter(|mention| seen.insert(*mention)) {
            let spellings =
                [mention, mention.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])];
            let exists = |written: &&str| !written.is_empty() && context.path(written).exists();
            let Some(written) = spellings.into_iter().find(exists) else { continue };
            if attached.contains(&written) {
                continue;
            }
            if attached.len() == MAX_ATTACHED {
                let notice = format!(
                    "a message attaches at most {MAX_ATTACHED} files, so @{written} and those after \
                     it are only named; the model can read them"
                );
                return self.config.warn(notice);
            }
            attached.push(written);
            let (tool, input) = if context.path(written).is_dir() {
                ("Glob", json!({"pattern": "**/*", "path": written}))
            } else {
                ("Read", json!({"file_path": written}))
            };
            let result = self.call(tool, input, cancel).await;
            self.conversation.attach(&format!("file {written}"), result);
        }
    }

    /// Calls a tool for the user. The call goes through the gate like any other, since the text
    /// that led to it may have been piped in from anywhere.
    pub async fn call(&self, tool: &str, input: Value, cancel: &CancellationToken) -> ToolResult {
        let messages = &self.conversation.window().messages;
        let gate = Gate {
            config: &self.config,
            model: self.models.current(),
            messages,
            cancel,
            parking: ParkPermission::Never,
        };
        let id = format!("attached_{}", uuid::Uuid::new_v4().simple());
        gate.pass(&ToolCall { id, name: tool.into(), input }, CallOrigin::User).await.result
    }
}

/// What follows each `@` that starts a word: up to a space, or between double quotes.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    const MAX_PATH_BYTES: usize = 4_096;
    let starts_word =
        |at: &usize| text[..*at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '(');
    text.match_indices('@').map(|(at, _)| at).filter(starts_word).filter_map(|at| {
        let rest = &text[at + 1..text.floor_char_boundary(at + MAX_PATH_BYTES)];
        match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').map(|(path, _)| path),
            None => rest.split(char::is_whitespace).next(),
        }
    })
}
