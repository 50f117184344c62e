//! Cutting delimited text into records, and finding its separator and header.

use std::collections::BTreeMap;

use super::columns;

pub const MAX_TITLE_LINES: usize = 30;

pub struct CsvRecord<'a> {
    pub line: usize,
    /// As written, with its line end.
    pub text: &'a str,
    /// As written, with their quotes.
    pub fields: Vec<&'a str>,
}

impl CsvRecord<'_> {
    pub fn has_quotes(&self) -> bool {
        self.fields.iter().any(|field| field.trim_start().starts_with(['"', '\'']))
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| columns::content(field)).filter(|value| !value.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.values().next().is_none()
    }

    /// As in `region,2023,2024`: a header, although it has numbers.
    pub fn has_years_as_names(&self) -> bool {
        let numbers = self.values().filter(|value| columns::is_number(value));
        let year = |value: &str| value.parse::<u16>().ok().filter(|it| (1900..2100).contains(it));
        numbers.map(year).collect::<Option<Vec<_>>>().is_some_and(|years| {
            years.len() > 1
                && (years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b))
        })
    }
}

/// `line` is the number of the first line. With no separator, a record has one field.
pub fn split(
    mut rest: &str,
    separator: Option<char>,
    mut line: usize,
) -> impl Iterator<Item = CsvRecord<'_>> {
    let mut width = 0;
    std::iter::from_fn(move || {
        let (text, bytes, first_line) = (rest, rest.as_bytes(), line);
        let mut fields = Vec::with_capacity(width);
        let (mut start, mut end, mut quoted) = (0, text.len(), false);
        let mut opens_with_quote = None;
        for (at, &byte) in bytes.iter().enumerate() {
            let ends_line = byte == b'\n' || (byte == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
            line += usize::from(ends_line);
            // A quote inside a bare field, as in 5" disk, is an ordinary character.
            let starts_with_quote = || text[start..].trim_start_matches(' ').starts_with('"');
            if byte == b'"' && *opens_with_quote.get_or_insert_with(starts_with_quote) {
                quoted = !quoted;
            } else if !quoted && ends_line {
                end = at + 1;
                break;
            } else if !quoted && Some(char::from(byte)) == separator {
                fields.push(&text[start..at]);
                (start, opens_with_quote) = (at + 1, None);
            }
        }
        fields.push(text[start..end].trim_end_matches(['\r', '\n']));
        (rest, width) = (&text[end..], fields.len());
        (end > 0).then_some(CsvRecord { line: first_line, text: &text[..end], fields })
    })
}

/// The number of fields that accounts for the most cells, and how many records have it.
fn usual_width(records: &[CsvRecord]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    for record in records.iter().filter(|record| !record.is_empty()) {
        *counts.entry(record.fields.len()).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|(width, count)| (width * count, *count)).unwrap_or((1, 0))
}

/// The separator that gives the most records one width, or `None` for a single column. In a tie
/// the comma loses, since it also stands in numbers and prose.
pub fn separator(text: &str) -> Option<char> {
    let score = |separator| {
        let (width, count) = usual_width(&Vec::from_iter(split(text, Some(separator), 1)));
        (width > 1).then_some((count, width, separator))
    };
    let best = [',', '|', ';', '\t'].into_iter().filter_map(score).max_by_key(|it| (it.0, it.1));
    best.map(|(.., separator)| separator)
}

/// The first record that is not a title: those are narrower than the table, or mostly empty.
pub fn header_index(records: &[CsvRecord]) -> usize {
    let (width, _) = usual_width(records);
    let filled = |record: &CsvRecord| record.values().count();
    let used = records.iter().map(filled).max().unwrap_or(0);
    let top = &records[..records.len().min(MAX_TITLE_LINES)];
    let is_wide = |record: &CsvRecord| record.fields.len() >= width && !record.is_empty();
    let is_header = |record: &CsvRecord| {
        let lacks_only_first = filled(record) + 1 == used && record.fields.first() == Some(&"");
        is_wide(record) && (filled(record) * 2 > used || lacks_only_first)
    };
    // A full row with numbers in it is data, and the sparse row above it was the header.
    let has_only_names = |index: &usize| {
        !top[*index].values().any(columns::is_number)
            || top[*index].has_years_as_names()
                && top.get(index + 1).is_some_and(|next| !next.has_years_as_names())
    };
    top.iter()
        .position(is_header)
        .filter(has_only_names)
        .or(top.iter().position(is_wide))
        .unwrap_or(0)
}

/// Removes the comments that stand among the rows, with those above them, and gives the line of the
/// first. DuckDB cuts a line at any `#`, so a file that has one in its data can have no comments.
pub fn take_comments(records: &mut Vec<CsvRecord>) -> Option<usize> {
    let table = records.get(header_index(records)..)?;
    let width = table.first()?.fields.len();
    let is_comment =
        |record: &CsvRecord| record.text.starts_with('#') && record.fields.len() < width;
    let first = table.iter().find(|record| is_comment(record))?.line;
    if !records.iter().filter(|record| record.text.contains('#')).all(is_comment) {
        return None;
    }
    records.retain(|record| !is_comment(record));
    Some(first)
}
