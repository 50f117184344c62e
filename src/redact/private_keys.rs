//! The bodies of private keys in PEM form, line by line, so that line numbers stay true and code
//! that only names the markers is left alone.

use std::ops::Range;

use memchr::memmem;

use super::{SecretSpan, Suspicion};

const MARKER: &str = "PRIVATE KEY";
/// Full lines have 64 characters or more, but output may be cut or wrapped.
const LONG_LINE: usize = 32;
/// Headers such as `Proc-Type` may come before the body.
const MAX_HEADER_LINES: usize = 4;
/// Four times the size of the largest usual key.
const MAX_KEY_BYTES: usize = 48 << 10;

pub fn find(text: &str, suspicion: Suspicion) -> Vec<SecretSpan> {
    let markers: Vec<_> = memmem::find_iter(text.as_bytes(), MARKER).collect();
    let mut bodies = Vec::new();
    for (index, &at) in markers.iter().enumerate() {
        let rest = &text[at + MARKER.len()..];
        let Some(after) = rest.strip_prefix(" BLOCK").unwrap_or(rest).strip_prefix("-----") else {
            continue;
        };
        // A body lies between two markers, so each byte is looked at twice at most.
        let floor = index.checked_sub(1).map_or(0, |previous| markers[previous]);
        let floor = floor.max(text.ceil_char_boundary(at.saturating_sub(MAX_KEY_BYTES)));
        let Some(dashes) = text[floor..at].rfind("-----").map(|found| floor + found) else {
            continue;
        };
        if text[dashes..].starts_with("-----END") {
            bodies.extend(before_end(text, floor..dashes));
        } else if suspicion == Suspicion::High {
            bodies.push(at + "PRIVATE".len()..text.len());
        } else {
            let start = text.len() - after.len();
            let ceiling = markers.get(index + 1).copied().unwrap_or(text.len());
            let ceiling = ceiling.min(text.floor_char_boundary(start + MAX_KEY_BYTES));
            bodies.extend(after_start(text, start..ceiling.max(start)));
        }
    }
    bodies.into_iter().map(|body| SecretSpan::shaped(body, "private-key")).collect()
}

fn after_start(text: &str, within: Range<usize>) -> Vec<Range<usize>> {
    let (mut bodies, mut headers) = (Vec::new(), 0);
    for line in lines(text, within) {
        let runs = long_runs(text, &line);
        headers += usize::from(runs.is_empty());
        if runs.is_empty() && (headers > MAX_HEADER_LINES || !bodies.is_empty()) {
            break;
        }
        bodies.extend(runs);
    }
    bodies
}

/// Finds the last line too, which may be short, and all of a key whose start was cut off.
fn before_end(text: &str, within: Range<usize>) -> Vec<Range<usize>> {
    let before = &text[within.clone()];
    let line_start = before.rfind('\n').max(before.rfind("\\n")).map(|at| within.start + at);
    // On its own line the marker follows only a line number, a file's name or a quote.
    let is_alone = |start: &usize| long_runs(text, &(*start..within.end)).is_empty();
    let mut lines = lines(text, within.start..line_start.filter(is_alone).unwrap_or(within.end));
    let Some(last) = lines.pop() else { return Vec::new() };
    let whole =
        lines.iter().rev().map(|line| long_runs(text, line)).take_while(|it| !it.is_empty());
    let mut bodies: Vec<_> = whole.flatten().chain(long_runs(text, &last)).collect();
    let follows_start = lines.last().is_some_and(|line| text[line.clone()].ends_with("KEY-----"));
    let line = text[last.clone()].trim_end_matches([' ', '\r', '"', '\'', '\\', ',']);
    let short = line.bytes().rev().take_while(is_base64).count();
    let is_apart =
        line[..line.len() - short].bytes().last().is_none_or(|it| b" \t:\"'-".contains(&it));
    if short > 0 && is_apart && (follows_start || !bodies.is_empty()) {
        bodies.push(last.start + line.len() - short..last.start + line.len());
    }
    bodies
}

/// In a string of JSON or code, a line ends at `\n`.
fn lines(text: &str, within: Range<usize>) -> Vec<Range<usize>> {
    let pieces = text[within].split('\n').flat_map(|line| {
        let mut pieces = line.split("\\n").enumerate();
        let has_text = |piece: &str| piece.contains(|letter: char| letter.is_ascii_alphanumeric());
        std::iter::from_fn(move || pieces.find(|(index, piece)| *index == 0 || has_text(piece)))
    });
    pieces.map(|(_, piece)| range_of(piece, text)).collect()
}

fn long_runs(text: &str, line: &Range<usize>) -> Vec<Range<usize>> {
    let runs =
        text[line.clone()].split(|letter| !u8::try_from(letter).is_ok_and(|it| is_base64(&it)));
    // A path is made of the same letters, but is in one case.
    let is_body =
        |run: &&str| run.len() >= LONG_LINE && run.contains(|it: char| it.is_ascii_uppercase());
    runs.filter(is_body).map(|run| range_of(run, text)).collect()
}

fn range_of(part: &str, text: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}
