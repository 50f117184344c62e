//! Write: a whole file.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::change::{ChangeInput, ProposedContent};
use super::document::Document;
use super::input::{define, object};
use super::open;
use crate::conversation::ToolDefinition;
use crate::text;

#[derive(Deserialize)]
pub struct Write {
    file_path: String,
    content: String,
}

impl ChangeInput for Write {
    const NAME: &'static str = "Write";
    const OVERWRITES: bool = true;

    fn definition() -> ToolDefinition {
        let properties = json!({"file_path": {"type": "string"}, "content": {"type": "string"}});
        define(
            Self::NAME,
            "Create a file and its folders, or replace a file you have Read. Prefer Edit for changes.",
            object(&["file_path", "content"], properties),
        )
    }

    fn path(&self) -> &str {
        &self.file_path
    }

    fn create(&self) -> Option<ProposedContent> {
        Some(self.propose(Document::new(self.content.clone().into()), "create"))
    }

    fn apply(&self, old: &Document) -> Result<ProposedContent> {
        // Content that spells out its own line ends or mark means them.
        let is_exact = self.content.contains("\r\n") || self.content.starts_with('\u{feff}');
        let new = if is_exact || open::is_binary(&old.bytes) {
            let has_mark = old.bytes.starts_with("\u{feff}".as_bytes());
            let mark =
                if has_mark && !self.content.starts_with('\u{feff}') { "\u{feff}" } else { "" };
            Document::new([mark, &self.content].concat().into())
        } else {
            old.with_text(&self.content)?
        };
        Ok(self.propose(new, "update"))
    }
}

impl Write {
    fn propose(&self, new: Document, kind: &str) -> ProposedContent {
        let summary = text::count(new.text.lines().count(), "line");
        ProposedContent {
            new,
            summary,
            hook_response: json!({"type": kind, "content": self.content}),
        }
    }
}
