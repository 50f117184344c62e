//! A few words around what matched, with the matches marked.

use std::collections::BTreeSet;
use std::ops::Range;

use super::query::Query;
use super::words;
use crate::text;

const EXCERPT_WORDS: usize = 18;
const WORDS_BEFORE_MATCH: usize = 4;
/// One word can be a megabyte of base64.
const MAX_PART_CHARS: usize = 200;
/// The best excerpt is chosen among the first matches, so that a long output is not read to its end.
const MATCHES_CONSIDERED: usize = 50;

struct Match {
    words: Range<usize>,
    phrase: usize,
}

/// The excerpt comes in parts, of which every second one is a match.
pub fn excerpt(text: &str, query: &Query) -> Vec<String> {
    let words: Vec<_> = words::split(text).collect();
    let matches = matches(text, &words, query);
    let window = |first: &Match| {
        let start = first.words.start.saturating_sub(WORDS_BEFORE_MATCH);
        let start = start.min(words.len().saturating_sub(EXCERPT_WORDS));
        start..(start + EXCERPT_WORDS).max(first.words.end).min(words.len())
    };
    let within = |window: Range<usize>| {
        matches
            .iter()
            .filter(move |it| window.start <= it.words.start && it.words.end <= window.end)
    };
    let phrases = |window: &Range<usize>| {
        within(window.clone()).map(|it| it.phrase).collect::<BTreeSet<_>>().len()
    };
    let Some(shown) = matches.iter().rev().map(window).max_by_key(phrases) else {
        return Vec::new();
    };

    let (is_first, is_last) = (shown.start == 0, shown.end == words.len());
    let mut edges = vec![if is_first { 0 } else { words[shown.start].start }];
    for it in within(shown.clone()) {
        edges.extend([words[it.words.start].start, words[it.words.end - 1].end]);
    }
    edges.push(if is_last { text.len() } else { words[shown.end - 1].end });
    let mut parts: Vec<_> = edges.windows(2).map(|at| one_line(&text[at[0]..at[1]])).collect();
    let last = parts.len() - 1;
    parts[0] = if is_first { parts[0].trim_start().into() } else { format!("…{}", parts[0]) };
    parts[last] =
        if is_last { parts[last].trim_end().into() } else { format!("{}…", parts[last]) };
    parts
}

/// They are in order, and none overlaps another.
fn matches(text: &str, words: &[Range<usize>], query: &Query) -> Vec<Match> {
    let (mut matches, mut at) = (Vec::new(), 0);
    while at < words.len() && matches.len() < MATCHES_CONSIDERED {
        let folded = |word: &Range<usize>| words::fold(&text[word.clone()]);
        let found = query.0.iter().enumerate().find(|(_, phrase)| {
            phrase.len() <= words.len() - at
                && phrase
                    .iter()
                    .zip(&words[at..])
                    .all(|(it, word)| it.matches_folded(&folded(word)))
        });
        let end = at + found.map_or(1, |(_, phrase)| phrase.len());
        matches.extend(found.map(|(phrase, _)| Match { words: at..end, phrase }));
        at = end;
    }
    matches
}

/// Unlike `text::one_line`, this keeps a space at either end, where another part follows.
fn one_line(part: &str) -> String {
    let mut chars: Vec<_> = part.chars().map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
    chars.dedup_by(|next, last| *next == ' ' && *last == ' ');
    text::clip(&String::from_iter(chars), MAX_PART_CHARS).into()
}
