//! Showing text so that nothing in it hides from the reader.

use crate::text;

/// A command with even its invisible characters spelled out, for the user to judge.
pub fn escape_command(command: &str) -> String {
    use unicode_width::UnicodeWidthChar;
    let mut shown = String::with_capacity(command.len());
    for c in command.chars() {
        let hides = c == '\r' || (!c.is_ascii() && (c.width() == Some(0) || c.is_whitespace()));
        if hides { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    text::printable(&escape_invisible(&shown)).into_owned()
}

/// A line of output without its colours, and without what a progress bar has drawn over.
pub fn strip_ansi(line: &str) -> String {
    let line = line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default();
    let mut parts = line.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let after_sequence = parts.map(|part| {
        let rest = part.trim_start_matches(|c| matches!(c, '0'..='?'));
        rest.strip_prefix(|c: char| c.is_ascii_alphabetic()).unwrap_or(rest)
    });
    [first].into_iter().chain(after_sequence).collect()
}

/// Text with its invisible characters spelled out. Unlike in a command, accents and the vowel
/// signs of other scripts stay as they are, so that a document can still be read.
pub fn escape_invisible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let hides = !c.is_ascii() && (c.is_whitespace() || is_ignorable(c));
        if hides { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// What Unicode lets a font draw as nothing.
fn is_ignorable(c: char) -> bool {
    matches!(
        u32::from(c),
        0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f
            | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f
            | 0xfeff | 0xffa0 | 0xfff0..=0xfffb | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}
