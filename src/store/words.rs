//! The words of an entry, in the form in which a search compares them.

use std::borrow::Cow;
use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::Entry;
use crate::conversation::Block;

/// Only this much of a word counts, since one can be a megabyte of base64.
const MAX_WORD_BYTES: usize = 128;

/// What a search looks through: what was said, tool calls and their results, and summaries.
pub fn text_of(entry: &Entry) -> String {
    fn strings<'a>(value: &'a Value, parts: &mut Vec<&'a str>) {
        match value {
            Value::String(text) => parts.push(text),
            Value::Array(items) => items.iter().for_each(|item| strings(item, parts)),
            Value::Object(map) => map.values().for_each(|item| strings(item, parts)),
            _ => {}
        }
    }
    let mut parts = Vec::new();
    match entry {
        Entry::Compaction { summary, .. } => parts.push(summary.as_str()),
        Entry::Message(message) => {
            parts.extend(message.typed.as_deref());
            for block in &message.blocks {
                match block {
                    Block::Text(text) => parts.push(text),
                    Block::ToolCall(call) => strings(&call.input, &mut parts),
                    Block::ToolResult(result) => parts.push(&result.text),
                    Block::Image(_) | Block::Context(_) | Block::Reasoning(_) => {}
                }
            }
        }
        Entry::Prefix { .. } | Entry::State { .. } | Entry::Clear => {}
    }
    parts.join("\n")
}

/// Where the words are. In scripts that put no spaces between words each character is one, so that
/// any stretch of them is found as a phrase.
pub fn split(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut chars = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, first) = chars.find(|(_, c)| c.is_alphanumeric())?;
        let goes_on =
            |&(_, c): &(usize, char)| c.is_alphanumeric() && !is_unspaced(c) || is_accent(c);
        while !is_unspaced(first) && chars.next_if(goes_on).is_some() {}
        Some(start..chars.peek().map_or(text.len(), |(end, _)| *end))
    })
}

/// The word in lower case and without accents.
pub fn fold(word: &str) -> Cow<'_, str> {
    let word = &word[..word.floor_char_boundary(MAX_WORD_BYTES)];
    if !word.is_ascii() {
        // Going through upper case makes one letter of the two Greek sigmas.
        let letters = word.nfd().filter(|&c| !is_accent(c)).flat_map(char::to_uppercase);
        letters.flat_map(char::to_lowercase).collect()
    } else if word.bytes().any(|byte| byte.is_ascii_uppercase()) {
        word.to_ascii_lowercase().into()
    } else {
        word.into()
    }
}

/// A folded word without its English ending. The index holds these.
pub fn stem(folded: &str) -> Cow<'_, str> {
    match folded.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        true => Stemmer::create(Algorithm::English).stem(folded),
        false => folded.into(),
    }
}

fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3ffff}')
}

fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}')
}
