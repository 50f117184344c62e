//! Edit: exact replacements, all or none.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::change::{ChangeInput, ProposedContent};
use super::document::Document;
use super::input::{define, object};
use super::mismatch::advice;
use super::open;
use super::patch::HunkPlace;
use crate::conversation::ToolDefinition;
use crate::text;

/// Each edit costs a pass over the file.
const MAX_EDITS: usize = 500;

#[derive(Deserialize)]
#[serde(try_from = "RawEdit")]
pub struct Edit {
    file_path: String,
    replacements: Vec<Replacement>,
}

#[derive(Deserialize)]
struct RawEdit {
    file_path: String,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    edits: Option<Vec<Replacement>>,
}

#[derive(Deserialize)]
struct Replacement {
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
    /// Set where the edit comes from a patch.
    hunk: Option<HunkPlace>,
}

impl TryFrom<RawEdit> for Edit {
    type Error = String;

    fn try_from(input: RawEdit) -> Result<Self, Self::Error> {
        let RawEdit { file_path, old_string, new_string, replace_all, edits } = input;
        let edits = edits.unwrap_or_default();
        if edits.len() > MAX_EDITS {
            return Err(format!("give at most {MAX_EDITS} edits in one call"));
        }
        // Some models fill every field, and leave the unused ones empty.
        let is_unused = |text: &Option<String>| text.as_deref().is_none_or(str::is_empty);
        let replacements = match (old_string, new_string) {
            (Some(old_string), Some(new_string)) if edits.is_empty() => {
                vec![Replacement { old_string, new_string, replace_all, hunk: None }]
            }
            (old, new) if !edits.is_empty() && is_unused(&old) && is_unused(&new) => edits,
            _ => return Err("give either both old_string and new_string, or edits".into()),
        };
        Ok(Self { file_path, replacements })
    }
}

impl ChangeInput for Edit {
    const NAME: &'static str = "Edit";

    fn definition() -> ToolDefinition {
        let replacement = json!({
            "old_string": {"type": "string"},
            "new_string": {"type": "string"},
            "replace_all": {"type": "boolean"},
        });
        let properties = json!({
            "file_path": {"type": "string"},
            "old_string": {"type": "string"},
            "new_string": {"type": "string"},
            "replace_all": {"type": "boolean"},
            "edits": {"type": "array", "items": object(&["old_string", "new_string"], replacement)},
        });
        define(
            Self::NAME,
            "Replace old_string with new_string in a file. old_string must match exactly, \
             indentation included, without Read's line numbers, and only once unless replace_all. \
             For several changes to one file give edits instead: applied in order, all or none.",
            object(&["file_path"], properties),
        )
    }

    fn path(&self) -> &str {
        &self.file_path
    }

    fn finds_its_place(&self) -> bool {
        self.replacements.iter().all(|it| it.replace_all != Some(true))
    }

    fn create(&self) -> Option<ProposedContent> {
        self.apply(&Document::default()).ok()
    }

    fn apply(&self, old: &Document) -> Result<ProposedContent> {
        ensure!(!open::is_binary(&old.bytes), "It is a binary file.");
        let (mut document, mut replaced, mut passed) = (Cow::Borrowed(old), 0, 0);
        let mut notes = String::new();
        for (index, replacement) in self.replacements.iter().enumerate() {
            let applied = match &replacement.hunk {
                Some(place) => replacement.apply_hunk(&document, place, &mut passed, &mut notes),
                None => replacement.apply(&document),
            };
            let (new, count) = match (applied, self.replacements.len()) {
                (result, 1) => result?,
                (result, all) => result.with_context(|| format!("edit {} of {all}", index + 1))?,
            };
            (document, replaced) = (Cow::Owned(new), replaced + count);
        }
        let first = self.replacements.first().context("There are no edits.")?;
        Ok(ProposedContent {
            new: document.into_owned(),
            summary: text::count(replaced, "replacement") + &notes,
            hook_response: json!({
                "oldString": first.old_string,
                "newString": first.new_string,
                "replaceAll": first.replace_all.unwrap_or(false),
                "userModified": false,
            }),
        })
    }
}

impl Replacement {
    /// `passed` is the offset at which the hunk before this one ended.
    fn apply_hunk(
        &self,
        document: &Document,
        place: &HunkPlace,
        passed: &mut usize,
        notes: &mut String,
    ) -> Result<(Document, usize)> {
        let (text, old, mut new) = (&document.text, &self.old_string, self.new_string.clone());
        let found = place.find(text, text.floor_char_boundary(*passed), old)?;
        // Hunks may come out of order, which is plain if the text stands only once.
        let earlier = || place.find(text, 0, old).ok()?.filter(|_| text.matches(old).count() == 1);
        let Some(range) = found.or_else(earlier) else {
            bail!("The hunk's lines were not found. {}", advice(text, old, &new));
        };
        if *old != new && place.fits_again(text, range.end, old) {
            let line = text[..range.start].matches('\n').count() + 1;
            *notes += &format!(". A hunk went to line {line}, though it also fits further down");
        }
        if range.end == text.len() && !text.is_empty() && !text.ends_with('\n') {
            new.pop();
            new.insert_str(0, if range.is_empty() { "\n" } else { "" });
        }
        *passed = range.start + new.len();
        Ok((document.splice([(range, new.as_str())])?, usize::from(*old != self.new_string)))
    }

    /// The new document, and the number of places changed.
    fn apply(&self, document: &Document) -> Result<(Document, usize)> {
        let [old, new] =
            [&self.old_string, &self.new_string].map(|text| text.replace("\r\n", "\n"));
        let text = &document.text;
        ensure!(old != new, "old_string and new_string are the same, line ends aside.");
        if old.is_empty() {
            ensure!(text.is_empty(), "old_string is empty. Quote the text to replace.");
            return Ok((document.with_text(&new)?, 1));
        }
        let starts: Vec<usize> = text.match_indices(&old).map(|(start, _)| start).collect();
        let Some(&first) = starts.first() else {
            bail!("old_string was not found. {}", advice(text, &old, &new));
        };
        if self.replace_all != Some(true) {
            // A second match may overlap the first, and is just as ambiguous.
            let next = text.ceil_char_boundary(first + 1);
            if text[next..].contains(&old) {
                let line = |&start: &usize| (text[..start].matches('\n').count() + 1).to_string();
                bail!(
                    "old_string matches {} places, from line {}. Add surrounding lines to single \
                     one out, or set replace_all.",
                    starts.len().max(2),
                    starts.iter().take(8).map(line).collect::<Vec<_>>().join(", line "),
                );
            }
        }
        let size = starts.len().saturating_mul(new.len()).saturating_add(text.len());
        ensure!(
            (size - starts.len() * old.len()) as u64 <= open::MAX_WHOLE_BYTES,
            "The result would be larger than the limit of {}.",
            text::size(open::MAX_WHOLE_BYTES)
        );
        let changes = starts.iter().map(|&start| (start..start + old.len(), new.as_str()));
        Ok((document.splice(changes)?, starts.len()))
    }
}
