//! How a delimited file was saved.
//!
//! DuckDB finds separators and types well, but takes a title for the header, keeps empty rows, and
//! reads a file with one odd line as a single column. A look at the file settles those first.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::columns::{self, ColumnRepair, NarrowType};
use super::records::{self, CsvRecord};
use super::sample::{SNIFFED_ROWS, Sample};
use crate::text;

pub fn is_delimited(file: &str) -> bool {
    has_extension(file.as_ref(), &["", "csv", "tsv", "tab", "psv", "txt", "dat"])
}

pub fn is_json(file: &str) -> bool {
    has_extension(file.as_ref(), &["json", "jsonl", "ndjson"])
}

/// Behind a byte-order mark, DuckDB takes a JSON array for one value.
pub fn is_marked_json_array(path: &Path) -> bool {
    let start = || Some(BufReader::new(File::open(path).ok()?).fill_buf().ok()?.to_vec());
    let start = has_extension(path, &["json"]).then(start).flatten().unwrap_or_default();
    start.strip_prefix("\u{feff}".as_bytes()).is_some_and(|it| it.trim_ascii().starts_with(b"["))
}

/// For a compressed file, the extension before the last one counts.
fn has_extension(path: &Path, known: &[&str]) -> bool {
    let is_compressed = path.extension().is_some_and(|it| it == "gz" || it == "zst");
    let path = if is_compressed { &path.with_extension("") } else { path };
    let extension = path.extension().unwrap_or_default();
    known.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Files with the same dialect can share a reader.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CsvDialect {
    pub separator: Option<char>,
    /// DuckDB picks its reader by a few extensions only.
    pub has_odd_name: bool,
    pub utf16: bool,
    pub mixed_line_ends: bool,
    /// DuckDB leaves comments out of this count.
    pub title_lines: usize,
    pub has_years_as_names: bool,
    /// Each `#` below the title starts a line that is too short to be a row.
    pub has_comments: bool,
    /// Left to itself, DuckDB would drop a row such as `#1001,5` as a comment.
    pub has_hashes: bool,
    /// Left to itself, DuckDB would join the rows between two apostrophes.
    pub has_apostrophes: bool,
    pub has_short_rows: bool,
    pub has_quoted_line_ends: bool,
    pub has_empty_rows: bool,
    pub may_quote_late: bool,
    /// Fields that hold only these blanks are empty too.
    pub blanks: BTreeSet<String>,
    pub repairs: BTreeMap<usize, ColumnRepair>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CsvLayout {
    pub dialect: CsvDialect,
    /// DuckDB's sample of rows would settle on a wrong type.
    pub changes_late: bool,
    /// DuckDB's sample of files would settle on a wrong type.
    pub files_differ: bool,
    pub narrow: BTreeMap<usize, NarrowType>,
    pub notes: Vec<String>,
}

impl CsvLayout {
    /// `None` if it is empty.
    pub fn of(path: &Path, stop: &CancellationToken) -> Result<Option<Self>> {
        let sample = Sample::of(path, stop)?;
        let (mut records, last) = (sample.records(), sample.last_records());
        let has_hashes = records.iter().any(|record| record.text.contains('#'));
        let first_comment = records::take_comments(&mut records);
        let (title, table) = records.split_at(records::header_index(&records));
        let table = table.split_first().filter(|_| !records.iter().all(CsvRecord::is_empty));
        let Some((header, body)) = table else { return Ok(None) };
        let first_quoted = records.iter().find(|record| record.has_quotes());
        let ends_in = |end| records.iter().filter(|record| record.text.ends_with(end)).count();
        let dialect = CsvDialect {
            separator: sample.separator,
            has_odd_name: !has_extension(path, &["csv", "tsv"]),
            utf16: sample.encoding != encoding_rs::UTF_8,
            mixed_line_ends: (1..ends_in("\n")).contains(&ends_in("\r\n")),
            title_lines: title.len(),
            has_years_as_names: header.has_years_as_names()
                && !body.first().is_some_and(CsvRecord::has_years_as_names),
            has_comments: first_comment.is_some(),
            has_hashes,
            has_apostrophes: (records.iter().flat_map(|record| &record.fields))
                .any(|field| columns::has_open_apostrophe(field)),
            // In files with tabs or bars, a quote is often an ordinary character.
            may_quote_late: matches!(sample.separator, Some(',' | ';'))
                && first_quoted.is_some_and(|record| record.line >= SNIFFED_ROWS),
            ..CsvDialect::default()
        };
        let mut layout = Self { dialect, changes_late: sample.changes_late, ..Self::default() };
        if title.iter().any(|record| !record.is_empty()) {
            let lines = text::count(header.line - 1, "line");
            layout.notes.push(format!("skipped {lines} above the header"));
        }
        let is_decimal =
            |record: &CsvRecord| record.fields.len() == 2 && columns::is_number(record.text.trim());
        if title.len() == 1
            && sample.separator == Some(',')
            && [header].into_iter().chain(body).all(is_decimal)
        {
            let note = "its commas may be decimal ones, in one column; if so, use \
                        read_csv(FILE, delim = ';', decimal_separator = ',')";
            layout.notes.push(note.into());
        }
        layout.notes.extend(
            first_comment
                .map(|line| format!("skipped the lines that start with #, such as line {line}")),
        );
        layout.examine_rows(header, body, &last)?;
        layout.examine_columns(header, body);
        Ok(Some(layout))
    }

    fn examine_rows(
        &mut self,
        header: &CsvRecord,
        body: &[CsvRecord],
        last: &[CsvRecord],
    ) -> Result<()> {
        let (dialect, width) = (&mut self.dialect, header.fields.len());
        if let Some(long) = body.iter().find(|record| record.fields.len() > width) {
            bail!(
                "line {} has {} fields, but the header on line {} has {width}; quote values that \
                 hold {:?}, or choose with read_csv(FILE, skip = N, ignore_errors = true)",
                long.line,
                long.fields.len(),
                header.line,
                dialect.separator.unwrap_or(','),
            );
        }
        let empty_at_end = last.iter().filter(|record| record.is_empty());
        for record in body.iter().chain(empty_at_end).filter(|record| record.fields != [""]) {
            dialect.has_short_rows |= record.fields.len() < width;
            dialect.has_quoted_line_ends |= record.fields.iter().any(|field| field.contains('\n'));
            dialect.has_empty_rows |= record.is_empty();
            let blanks = record.fields.iter().filter(|it| !it.is_empty() && it.trim().is_empty());
            dialect.blanks.extend(blanks.map(|&blank| blank.into()));
        }
        if let Some(CsvRecord { line, .. }) =
            body.iter().find(|record| record.fields.len() < width && !record.is_empty())
        {
            self.notes
                .push(format!("line {line} has fewer fields than the header; the rest are NULL"));
        }
        let label = last.iter().chain(body.iter().rev()).find_map(|record| record.values().next());
        let label = label.unwrap_or_default().trim_end_matches(':').to_lowercase();
        if ["total", "totals", "grand total", "sum"].contains(&label.as_str()) {
            let note = "the last row looks like a totals row; filter it out before summing";
            self.notes.push(note.into());
        }
        Ok(())
    }

    fn examine_columns(&mut self, header: &CsvRecord, body: &[CsvRecord]) {
        let rows: Vec<&CsvRecord> = body.iter().filter(|record| !record.is_empty()).collect();
        for (index, name) in header.fields.iter().enumerate() {
            let cells = rows.iter().filter_map(|row| Some((row.line, *row.fields.get(index)?)));
            let cells: Vec<_> = cells.collect();
            let (repair, note) =
                columns::examine(columns::content(name), &cells, self.dialect.separator);
            self.dialect.repairs.extend(repair.map(|repair| (index, repair)));
            self.notes.extend(note);
            let values = cells.iter().map(|(_, cell)| columns::content(cell));
            self.narrow.extend(NarrowType::of(values).map(|narrow| (index, narrow)));
        }
    }

    /// Takes in another file of the same dialect.
    pub fn merge(&mut self, other: &Self) {
        self.changes_late |= other.changes_late;
        self.files_differ |= self.narrow != other.narrow;
        self.narrow.retain(|index, narrow| other.narrow.get(index) == Some(narrow));
    }

    /// Whether DuckDB reads it right unaided.
    pub fn is_tidy(&self) -> bool {
        let CsvDialect { separator, has_quoted_line_ends, .. } = self.dialect;
        self.dialect == CsvDialect { separator, has_quoted_line_ends, ..CsvDialect::default() }
            && !(self.changes_late || self.files_differ)
    }
}
