//! What the index is told of an entry, and how it is asked about typed text.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::Entry;
use crate::conversation::Block;

pub const TOKENIZER: &str = "porter unicode61 remove_diacritics 2";

/// Parts words for the tokenizer, and shows as nothing.
pub const WORD_BREAK: char = '\u{200b}';

/// FTS5 answers `a*` by gathering every use of every word that begins so. So the first one and two
/// letters of an entry's words are indexed as words of their own, between two of these.
const INITIALS_MARK: char = '\u{e000}';

/// Whole words are asked for in groups, so that a long query can end at its first few.
const WORDS_AT_ONCE: usize = 4;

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
    with_word_breaks(parts.join("\n"))
}

/// Makes each character a word in scripts that put no spaces between words, so that any stretch of
/// them is found as a phrase.
fn with_word_breaks(text: String) -> String {
    let is_unspaced = |c: char| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3ffff}');
    if text.is_ascii() {
        return text;
    }
    let mut broken = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unspaced(c) { broken.extend([WORD_BREAK, c, WORD_BREAK]) } else { broken.push(c) }
    }
    broken
}

fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}')
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || is_accent(c)
}

fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars().filter(|&c| !is_accent(c)).map(|c| c.to_ascii_lowercase())
}

/// Latin, Greek and Cyrillic, where the tokenizer agrees with `is_in_word` on what a word is.
fn has_initials(letter: char) -> bool {
    letter < '\u{530}'
}

/// The text as it is indexed.
pub fn with_initials(text: &str) -> String {
    let (mut seen, mut indexed) = (FxHashSet::default(), String::new());
    for word in text.split(|c| !is_in_word(c)) {
        let mut letters = letters(word).take_while(|&letter| has_initials(letter));
        let Some(first) = letters.next() else { continue };
        for second in [None, letters.next()] {
            if seen.insert((first, second)) {
                indexed.extend([INITIALS_MARK, first]);
                indexed.extend(second);
                indexed.extend([INITIALS_MARK, ' ']);
            }
        }
    }
    indexed + text
}

/// A word or a phrase. It is always quoted, so nothing typed is an operator.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    text: String,
    is_prefix: bool,
}

/// Terms that must all be in one entry, the longest first.
#[derive(Clone, PartialEq)]
pub struct Query(Vec<Term>);

/// Part of a query, in FTS5's syntax.
pub struct Clause {
    pub expression: String,
    /// Its cost follows the uses of all the words with some beginning, however few entries match.
    pub is_prefix: bool,
}

impl Query {
    /// `None` if there is no word in it.
    pub fn parse(typed: &str) -> Option<Self> {
        let typed = typed.replace(char::is_control, " ");
        let parts = typed.split('"').enumerate().flat_map(|(number, part)| match number % 2 {
            0 => part.split_whitespace().collect(),
            _ => vec![part],
        });
        let term = |part: &str| Term {
            text: with_word_breaks(part.trim_matches(|c| !is_in_word(c)).into()),
            is_prefix: part.ends_with('*'),
        };
        let mut terms: Vec<_> =
            parts.filter(|part| part.contains(char::is_alphanumeric)).map(term).collect();
        terms.sort_by_cached_key(|term| (Reverse(term.text.len()), term.clone()));
        terms.dedup();
        (!terms.is_empty()).then_some(Self(terms))
    }

    /// The same with each term that ends in three letters or more taken as a beginning.
    pub fn as_prefixes(&self) -> Self {
        let mut query = self.clone();
        for term in &mut query.0 {
            term.is_prefix |= letters(term.split_last_word().1).count() >= 3;
        }
        query
    }

    /// What the index is asked. An entry matches if it matches every clause.
    pub fn clauses(&self) -> Vec<Clause> {
        let (mut whole, mut prefixes) = (Vec::new(), Vec::new());
        for term in &self.0 {
            let (before, last) = term.split_last_word();
            if !term.is_prefix {
                whole.push(term.expression());
                continue;
            }
            let is_initials =
                matches!(letters(last).count(), 1 | 2) && letters(last).all(has_initials);
            if is_initials {
                let initials: String = letters(last).collect();
                whole.push(format!("\"{INITIALS_MARK}{initials}{INITIALS_MARK}\""));
            }
            if !before.is_empty() {
                whole.push(format!("\"{before}\""));
            }
            if !is_initials || !before.is_empty() {
                prefixes.push(Clause { expression: term.expression(), is_prefix: true });
            }
        }
        let group = |words: &[String]| Clause { expression: words.join(" "), is_prefix: false };
        whole.chunks(WORDS_AT_ONCE).map(group).chain(prefixes).collect()
    }

    /// Matches any of the terms, in text that has no initials added.
    pub fn any_term(&self) -> String {
        self.0.iter().map(Term::expression).collect::<Vec<_>>().join(" OR ")
    }

    pub fn longest_term(&self) -> &str {
        self.0.first().map_or("", |term| &term.text)
    }
}

impl Term {
    fn expression(&self) -> String {
        format!("\"{}\"{}", self.text, if self.is_prefix { "*" } else { "" })
    }

    fn split_last_word(&self) -> (&str, &str) {
        let text = self.text.trim_matches(WORD_BREAK);
        text.rsplit_once(|c| !is_in_word(c)).unwrap_or(("", text))
    }
}
