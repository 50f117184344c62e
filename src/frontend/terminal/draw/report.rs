//! Plain text with its spacing kept, as far as the width of the terminal allows.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use unicode_width::UnicodeWidthStr;

use super::line::{Line, PLAIN};
use super::table::MarkdownTable;

const INDENT: usize = 2;
const GAP: &str = "  ";
const MAX_COLUMNS: usize = 12;

/// Where a paragraph is too wide, its columns are narrowed, or else it breaks between words.
pub fn render(lines: impl Iterator<Item = String>, width: usize) -> Vec<Line> {
    let room = width.saturating_sub(INDENT).max(2);
    let lines: Vec<_> = lines.collect();
    let fit = |paragraph: &[String]| {
        let is_wide = paragraph.iter().any(|line| Line::of(line, PLAIN).width() > room);
        let table = is_wide.then(|| MarkdownTable::fitted(cells(paragraph)?, room)).flatten();
        table.unwrap_or_else(|| paragraph.iter().flat_map(|line| wrapped(line, room)).collect())
    };
    let paragraphs = lines.chunk_by(|above, below| !above.is_empty() && !below.is_empty());
    paragraphs.flat_map(fit).map(|row| Line::spaces(INDENT).then(&row)).collect()
}

/// A word wider than a row, such as an address, is left to the terminal so that it copies whole.
fn wrapped(line: &str, room: usize) -> Vec<Line> {
    let words = line.trim_start_matches(' ');
    let indent = line.len() - words.len();
    if words.split(' ').any(|word| indent + word.width() > room) {
        return vec![Line::of(line, PLAIN)];
    }
    Line::of(words, PLAIN).hanging(&Line::spaces(indent), room)
}

/// The cells of each line, if the lines stand in aligned columns.
fn cells(lines: &[String]) -> Option<Vec<Vec<Line>>> {
    let rows: Vec<_> = lines.iter().map(|line| placed(line)).collect();
    let starts: BTreeSet<_> = rows.iter().flatten().map(|(start, _)| *start).collect();
    let crosses_a_column = |&(start, cell): &(usize, &str)| {
        let next = starts.range((Excluded(start), Unbounded)).next();
        next.is_some_and(|next| start + cell.width() >= *next)
    };
    let is_table = rows.len() > 1
        && (2..=MAX_COLUMNS).contains(&starts.len())
        && !rows.iter().flatten().any(crosses_a_column);
    let in_columns = |row: &Vec<(usize, &str)>| {
        let at = |column: &usize| row.iter().find(|(start, _)| start == column);
        starts.iter().map(|column| Line::of(at(column).map_or("", |cell| cell.1), PLAIN)).collect()
    };
    is_table.then(|| rows.iter().map(in_columns).collect())
}

/// The parts of a line between its gaps, each with the column at which it starts.
fn placed(line: &str) -> Vec<(usize, &str)> {
    let (mut cells, mut column) = (Vec::new(), 0);
    for part in line.split(GAP) {
        let cell = part.trim_start_matches(' ');
        if !cell.is_empty() {
            cells.push((column + part.len() - cell.len(), cell));
        }
        column += part.width() + GAP.len();
    }
    cells
}
