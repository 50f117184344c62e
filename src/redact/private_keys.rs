//! The bodies of private keys in PEM form, line by line, so that line numbers stay true and code
//! that only names the markers is left alone.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem;

use super::positions::{range_of, with_padding};
use super::shapes::long_words;
use super::words::looks_random;
use super::{Evidence, SecretSpan, Suspicion};

const MARKER: &str = "PRIVATE KEY";
const NAME: &str = "private-key";
/// The lengths of a full line, in PEM and as OpenSSH writes it.
const LINE_LENGTHS: [usize; 2] = [64, 70];
const SHORTEST_PIECE: usize = 20;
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
    bodies.into_iter().map(|body| SecretSpan::shaped(body, NAME)).collect()
}

/// A search shows lines of a key without its markers. These are the pieces of the `known` lines,
/// and whatever has the form of a full one.
pub fn find_loose_lines(text: &str, known: &str) -> Vec<SecretSpan> {
    let mut runs = loose_runs(text).peekable();
    let public = if runs.peek().is_some() { public_blocks(text) } else { Vec::new() };
    let is_public = |at: usize| {
        public.get(public.partition_point(|it| it.end <= at)).is_some_and(|it| it.contains(&at))
    };
    let judged = runs.filter(|run| !is_public(run.start)).filter_map(|run| {
        let mut forms = [run.start + lead(text, &run)..run.end, run].into_iter();
        let is_known = |it: &Range<usize>| known.contains(&text[it.clone()]);
        let (range, evidence) = match forms.clone().rev().find(is_known) {
            Some(range) => (range, Evidence::Shape),
            None => (forms.find(|it| is_full_line(text, it))?, Evidence::Resemblance),
        };
        Some(SecretSpan { range, name: NAME.into(), evidence })
    });
    judged.collect()
}

/// The runs of base64 that are too random to be names or paths.
pub fn loose_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let runs = long_words(text.as_bytes()).flat_map(|word| text[word].split(['_', '-', '.']));
    let is_random = |run: &&str| {
        let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
        (capitals * 5 >= run.len() || (capitals > 0 && looks_random(run)))
            && run.bytes().any(|it| it.is_ascii_lowercase())
    };
    runs.filter(|run| run.len() >= SHORTEST_PIECE)
        .filter(is_random)
        .map(|run| with_padding(range_of(run, text), text))
}

/// How many of the run's letters may be a diff's sign, or the end of `\n` or of a colour's code.
fn lead(text: &str, run: &Range<usize>) -> usize {
    let letters = &text.as_bytes()[run.clone()];
    match text.as_bytes()[..run.start].last() {
        Some(b'\\') => 1,
        Some(b'[' | b';') => {
            letters.iter().take(4).position(|it| *it == b'm').map_or(0, |at| at + 1)
        }
        _ => usize::from(letters[0] == b'+'),
    }
}

fn is_full_line(text: &str, run: &Range<usize>) -> bool {
    let (before, after) = (&text[..run.start], &text[run.end..]);
    let holds_text = || {
        let bytes = BASE64_STANDARD.decode(&text[run.start..run.start + 64]).unwrap_or(vec![0xff]);
        bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
    };
    LINE_LENGTHS.contains(&run.len())
        && (after.is_empty() || after.starts_with(['\n', '\r', '\\', '\x1b']))
        && !before.ends_with("sha384-")
        && !before.ends_with(['=', '_', '.'])
        && !holds_text()
}

/// What lies between the two markers of a certificate, a public key or the like, in order.
fn public_blocks(text: &str) -> Vec<Range<usize>> {
    let starts: Vec<_> = memmem::find_iter(text.as_bytes(), "-----BEGIN ").collect();
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    let blocks = starts.iter().zip(ends).filter_map(|(&start, end)| {
        let (label, _) = text[start + "-----BEGIN ".len()..end].split_once("-----")?;
        let length = text[start..end].find(&format!("-----END {label}"))?;
        (!label.contains("PRIVATE")).then_some(start..start + length)
    });
    blocks.collect()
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

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}
