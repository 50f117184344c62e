//! Output that was written for a terminal, as plain lines.

use std::borrow::Cow;

pub struct PlainLine<'a> {
    pub text: Cow<'a, str>,
    /// It seems to be a step of a progress bar, which a terminal would no longer show.
    pub is_overwritten: bool,
}

/// The text without escape codes, and with a line for all that a carriage return ends.
pub fn as_displayed(text: String) -> String {
    if is_plain(&text) {
        return text;
    }
    Vec::from_iter(plain_lines(&text).into_iter().map(|line| line.text)).join("\n")
}

/// The last is empty if the output ends with a line feed.
pub fn plain_lines(output: &str) -> Vec<PlainLine<'_>> {
    let rows = output.split('\n');
    if is_plain(output) {
        return rows.map(|text| PlainLine { text: text.into(), is_overwritten: false }).collect();
    }
    // In output that is otherwise plain, a colour is data, as in the diff of a failed test.
    let (count, coloured) =
        (rows.clone().count(), rows.clone().filter(|it| it.contains("\u{1b}[")));
    let spells_colours = coloured.count() * 5 < count;
    let mut lines = Vec::new();
    for (row, number) in rows.zip(1..) {
        let versions = row.split('\r').map(|it| without_escapes(it, spells_colours));
        let mut versions: Vec<_> = versions.filter(|it| !it.trim().is_empty()).collect();
        let last = versions.pop().unwrap_or_default();
        // A progress bar ends with a line feed. Without one, carriage returns may be the line ends.
        lines.extend(versions.into_iter().map(|text| PlainLine {
            is_overwritten: number < count || text.contains('%'),
            text: text.into(),
        }));
        lines.push(PlainLine { text: last.into(), is_overwritten: false });
    }
    lines
}

fn is_plain(text: &str) -> bool {
    memchr::memchr3(0x1b, b'\r', 0x08, text.as_bytes()).is_none()
}

fn without_escapes(line: &str, spells_colours: bool) -> String {
    let (mut plain, mut rest) = (String::with_capacity(line.len()), line.chars());
    while let Some(next) = rest.next() {
        match next {
            '\u{8}' => drop(plain.pop()),
            '\u{1b}' => match rest.next() {
                Some('[') => {
                    let code = rest.as_str();
                    match rest.find(|it| ('@'..='~').contains(it)) {
                        // Spinners go back to the first column this way.
                        Some('G') => plain.clear(),
                        Some('m') if spells_colours => {
                            let code = &code[..code.len() - rest.as_str().len()];
                            plain.extend(["\\x1b[", code]);
                        }
                        _ => {}
                    }
                }
                Some(']') => {
                    let end = rest.find(|it| matches!(it, '\u{7}' | '\u{1b}'));
                    end.filter(|it| *it == '\u{1b}').and_then(|_| rest.next());
                }
                Some('(' | ')') => drop(rest.next()),
                _ => {}
            },
            other => plain.push(other),
        }
    }
    plain
}
