//! Text as it enters and leaves clyde.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The largest settings, prompt, memory or skill file that clyde reads.
pub const MAX_TEXT_FILE_BYTES: u64 = 4 << 20;

/// Reads a file that a person wrote: a byte-order mark is honoured and line ends become LF.
pub fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_TEXT_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_TEXT_FILE_BYTES {
        let limit = size(MAX_TEXT_FILE_BYTES);
        return Err(io::Error::other(format!(
            "it is larger than the limit of {limit}; shorten it"
        )));
    }
    Ok(decode(&bytes).replace('\r', "\n"))
}

/// Like [`read`], where a missing file is ordinary.
pub fn read_optional(path: &Path) -> anyhow::Result<Option<String>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match read(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        Err(error) => Err(anyhow::anyhow!("cannot read {}: {error}", path.display())),
    }
}

pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
}

/// Spells out characters that would command a terminal or reorder what it shows.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unsafe(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// At most `limit` characters, ending in an ellipsis if any were dropped.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    let mut ends = text.char_indices().skip(limit.saturating_sub(1));
    match (ends.next(), ends.next()) {
        (Some((end, _)), Some(_)) => Cow::Owned(format!("{}…", &text[..end])),
        _ => Cow::Borrowed(text),
    }
}

/// The text on one line of at most `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let words: Vec<_> = text.split_whitespace().take(limit).collect();
    clip(&words.join(" "), limit).into_owned()
}

/// The same for a shell script. Joined by a space, two commands would read as one.
pub fn script_on_one_line(script: &str, limit: usize) -> String {
    one_line(&script.trim().replace('\n', " ↵ "), limit)
}

/// The candidate that `typed` most likely misspells.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// "1 file", "3 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The lines added and removed in the hunks of one file.
pub fn tally(hunks: &str) -> (usize, usize) {
    let count = |sign| hunks.lines().filter(|line| line.starts_with(sign)).count();
    (count('+'), count('-'))
}

pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

pub fn money(dollars: f64) -> String {
    format!("${dollars:.*}", money_decimals(dollars))
}

pub fn money_decimals(dollars: f64) -> usize {
    if dollars > 0.0 && dollars < 0.1 { 4 } else { 2 }
}

/// How long ago, in the largest unit that fits: "5m ago".
pub fn age(then: jiff::Timestamp) -> String {
    match jiff::Timestamp::now().as_second() - then.as_second() {
        ..60 => "just now".into(),
        seconds @ ..3_600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3_600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

fn is_plain_ascii(text: &str) -> bool {
    text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

/// Rows in aligned columns. Each cell is made printable and kept on one line.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    use unicode_width::UnicodeWidthStr;
    let header = (!header.is_empty()).then(|| header.iter().map(|&cell| cell.into()).collect());
    let clean = |cell: String| match is_plain_ascii(&cell) {
        true => (cell.len(), cell),
        false => {
            let cell = printable(&cell).replace(['\n', '\t'], " ");
            (cell.width(), cell)
        }
    };
    let rows: Vec<Vec<(usize, String)>> = (header.into_iter().chain(rows))
        .map(|row: Vec<String>| row.into_iter().map(clean).collect())
        .collect();
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        for (width, (needed, _)) in widths.iter_mut().zip(row) {
            *width = (*needed).max(*width);
        }
    }
    let mut table =
        String::with_capacity(rows.len() * (widths.iter().sum::<usize>() + 2 * widths.len()));
    for row in &rows {
        for ((used, cell), width) in row.iter().zip(&widths) {
            table.push_str(cell);
            table.extend(std::iter::repeat_n(' ', width - used + 2));
        }
        table.truncate(table.trim_end_matches(' ').len());
        table.push('\n');
    }
    table
}

/// At most about `limit` bytes: the start and the end, around a note of what is left out.
pub fn head_and_tail(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    Cow::Owned(format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..]))
}

/// A Markdown code block that nothing in the text can close early.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
