//! Unified diffs, coloured and with line numbers.

use similar::{Algorithm, DiffTag};
use unicode_segmentation::UnicodeSegmentation;

use super::highlight::{Highlighter, diff_style};
use super::line::{BOLD, DIM, GREEN, Line, PLAIN, RED, REVERSE};
use crate::escape::escape_invisible;
use crate::sessions::branches::hunks::{self, DiffLine};
use crate::tools::FileChange;

/// Longer lines are not compared word by word.
const MAX_COMPARED_BYTES: usize = 400;

#[derive(Clone)]
pub struct DiffRenderer {
    text: String,
    /// For a new file, where green would say nothing.
    highlighter: Option<Highlighter>,
}

impl DiffRenderer {
    pub fn new(text: &str) -> Self {
        Self { text: escape_invisible(text), highlighter: None }
    }

    pub fn of(change: &FileChange) -> Self {
        let extension = change.path.extension().filter(|_| change.before.is_none());
        let highlighter = extension.map(|extension| Highlighter::of(&extension.to_string_lossy()));
        let highlighter = highlighter.filter(Highlighter::knows_language);
        Self { highlighter, ..Self::new(&change.diff()) }
    }

    /// `+3 -1`, for the hunks of one file.
    pub fn tally(&self) -> Line {
        let (added, removed) = hunks::tally(&self.text);
        Line::of(format!("+{added}"), GREEN).with(format!(" -{removed}"), RED)
    }

    pub fn rows(&self, width: usize) -> impl Iterator<Item = Line> {
        let lines: Vec<_> = hunks::read(&self.text).collect();
        let (counterparts, mut highlighter) = (counterparts(&lines), self.highlighter.clone());
        lines.into_iter().zip(counterparts).flat_map(move |(line, counterpart)| match line {
            DiffLine::Code { sign, number, code } => {
                let style = diff_style(sign);
                let gutter = Line::of(format!("{number:>5} "), DIM).with(format!("{sign} "), style);
                let code = match &mut highlighter {
                    Some(highlighter) => highlighter.line(code, PLAIN),
                    None => counterpart
                        .and_then(|other| with_changed_words(sign, code, other))
                        .unwrap_or_else(|| Line::of(code, style)),
                };
                code.hanging(&gutter, width)
            }
            DiffLine::Remark(remark) => vec![Line::spaces(8).with(remark, DIM)],
            DiffLine::Gap => vec![Line::of("    ⋮", DIM)],
            DiffLine::Header(line) => file_header(line, width),
        })
    }
}

/// For each line, the one that it replaces or is replaced by.
fn counterparts<'a>(lines: &[DiffLine<'a>]) -> Vec<Option<&'a str>> {
    let changed = |line: &DiffLine<'a>| match *line {
        DiffLine::Code { sign, code, .. } if sign != " " => Some((sign, code)),
        _ => None,
    };
    let mut found = Vec::with_capacity(lines.len());
    for run in lines.chunk_by(|above, below| changed(above).and(changed(below)).is_some()) {
        let is_removed = |line: &&DiffLine<'a>| matches!(changed(line), Some(("-", _)));
        let (removed, added) = run.split_at(run.iter().take_while(is_removed).count());
        for (side, other) in [(removed, added), (added, removed)] {
            found.extend((0..side.len()).map(|index| Some(changed(other.get(index)?)?.1)));
        }
    }
    found
}

/// `None` if the two lines have too little in common for that to help.
fn with_changed_words(sign: &str, code: &str, other: &str) -> Option<Line> {
    if code.len().max(other.len()) > MAX_COMPARED_BYTES {
        return None;
    }
    let is_added = sign == "+";
    let sides = if is_added { [other, code] } else { [code, other] };
    let [old, new] = sides.map(|line| line.split_word_bounds().collect::<Vec<_>>());
    let steps = similar::capture_diff_slices(Algorithm::Myers, &old, &new);
    let (mut line, mut shared) = (Line::default(), 0);
    for (tag, in_old, in_new) in steps.iter().map(similar::DiffOp::as_tag_tuple) {
        let words = if is_added { new[in_new].concat() } else { old[in_old].concat() };
        let is_shared = tag == DiffTag::Equal;
        shared += if is_shared { words.len() } else { 0 };
        line.push(&words, diff_style(sign) | if is_shared { PLAIN } else { REVERSE });
    }
    let indent = sides.map(|line| line.len() - line.trim_start().len()).into_iter().min()?;
    let longer = code.len().max(other.len()) - indent;
    (shared.saturating_sub(indent) * 5 >= longer * 2).then_some(line)
}

fn file_header(line: &str, width: usize) -> Vec<Line> {
    let style = match line.split(' ').next() {
        Some("diff") => BOLD,
        Some("index" | "---" | "+++") => DIM,
        _ => PLAIN,
    };
    Line::of(line, style).hanging(&Line::spaces(2), width)
}
