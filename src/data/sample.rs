//! The records that stand for a delimited file: its first, its last, and any of a new kind.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use rustc_hash::FxHashSet;
use tokio_util::sync::CancellationToken;

use super::columns::{self, ValueShape};
use super::records::{self, CsvRecord, MAX_TITLE_LINES};

/// DuckDB settles quotes and types on about this many rows.
pub const SNIFFED_ROWS: usize = 20_000;
/// How much of each end is kept whole.
const END_BYTES: u64 = 64 << 10;
const CHUNK_BYTES: u64 = 1 << 20;
/// DuckDB refuses a longer record, so there is no use in looking past one.
const MAX_RECORD_BYTES: usize = 2 << 20;

pub struct Sample {
    pub encoding: &'static Encoding,
    pub separator: Option<char>,
    /// Whether a column has values that its first [`SNIFFED_ROWS`] give no hint of.
    pub changes_late: bool,
    /// Each record's text, after the number of its line.
    kept: Vec<(usize, String)>,
    tail: String,
}

impl Sample {
    pub fn of(path: &Path, stop: &CancellationToken) -> Result<Self> {
        let mut file = unpacked(path)?;
        let (mut decoder, mut bytes) = (UTF_8.new_decoder(), Vec::new());
        let mut read_on = |text: &mut String, length: u64| {
            bytes.clear();
            let is_last = ((&mut file).take(length).read_to_end(&mut bytes)? as u64) < length;
            text.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
            let _ = decoder.decode_to_string(&bytes, text, is_last);
            anyhow::Ok((is_last, decoder.encoding()))
        };
        let mut text = String::new();
        let (mut is_last, encoding) = read_on(&mut text, END_BYTES)?;
        ensure!(encoding != UTF_16BE, "it is big-endian UTF-16; save it as UTF-8");
        let (separator, mut tail) = (records::separator(&text), String::new());
        let (mut kept, mut seen, mut line) = (Vec::new(), SeenKinds::default(), 1);
        for chunk in 0.. {
            let mut used = 0;
            for record in records::split(&text, separator, line) {
                line = record.line;
                // The last record may go on in the next chunk.
                if !is_last && used + record.text.len() == text.len() {
                    break;
                }
                used += record.text.len();
                if line <= MAX_TITLE_LINES || seen.is_new(&record) || chunk == 0 {
                    kept.push((line, record.text.to_owned()));
                }
            }
            // The first chunk is kept whole anyway.
            if chunk > 0 {
                tail +=
                    &text[text.floor_char_boundary(used.saturating_sub(END_BYTES as usize))..used];
                tail.drain(
                    ..tail.floor_char_boundary(tail.len().saturating_sub(END_BYTES as usize)),
                );
            }
            text.drain(..used);
            if is_last || text.len() > MAX_RECORD_BYTES {
                break;
            }
            ensure!(!stop.is_cancelled(), "interrupted");
            is_last = read_on(&mut text, CHUNK_BYTES)?.0;
        }
        ensure!(
            is_last
                || text.len() <= MAX_RECORD_BYTES
                || kept.iter().any(|it| !it.1.trim().is_empty()),
            "its first row is longer than the limit of {}; is a quote left open?",
            crate::text::size(MAX_RECORD_BYTES as u64)
        );
        Ok(Self { encoding, separator, changes_late: seen.changes_late, kept, tail })
    }

    pub fn records(&self) -> Vec<CsvRecord<'_>> {
        self.kept
            .iter()
            .flat_map(|(line, text)| records::split(text, self.separator, *line))
            .collect()
    }

    /// The last records, in reverse. Where quotes open is unknown here, so they stop at a line with one.
    pub fn last_records(&self) -> Vec<CsvRecord<'_>> {
        let lines = self.tail.split_once('\n').unwrap_or_default().1.lines().rev();
        let lines = lines.take(MAX_TITLE_LINES).take_while(|line| !line.contains('"'));
        lines.flat_map(|line| records::split(line, self.separator, 0)).collect()
    }
}

/// The compression is chosen by the file's name, as DuckDB chooses it.
fn unpacked(path: &Path) -> Result<Box<dyn Read>> {
    let file = File::open(path)?;
    Ok(match path.extension().and_then(|it| it.to_str()) {
        Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Some("zst") => Box::new(zstd::Decoder::new(file)?),
        _ => Box::new(file),
    })
}

/// The kinds of record and value that a file has shown so far.
#[derive(Default)]
struct SeenKinds {
    empty_rows: FxHashSet<String>,
    /// The number of fields, and whether the line ends in CRLF.
    outlines: FxHashSet<(usize, bool)>,
    /// Fields that hold only blanks.
    blanks: FxHashSet<String>,
    /// The number of fields of a record with a `#`, and whether that starts it.
    hashes: FxHashSet<(usize, bool)>,
    has_open_apostrophe: bool,
    /// A column, and whether a field of it is quoted, is padded, and holds a line end.
    forms: FxHashSet<(usize, [bool; 3])>,
    shapes: FxHashSet<(usize, ValueShape)>,
    changes_late: bool,
}

impl SeenKinds {
    fn is_new(&mut self, record: &CsvRecord) -> bool {
        let mut is_new = self.outlines.insert((record.fields.len(), record.text.ends_with("\r\n")));
        if record.is_empty() {
            return self.empty_rows.insert(record.text.into());
        }
        if record.text.contains('#') {
            is_new |= self.hashes.insert((record.fields.len(), record.text.starts_with('#')));
        }
        for (column, field) in record.fields.iter().enumerate() {
            let value = columns::content(field);
            if value.is_empty() && !field.is_empty() && !self.blanks.contains(*field) {
                is_new |= self.blanks.insert((*field).into());
            }
            if !self.has_open_apostrophe && columns::has_open_apostrophe(field) {
                (self.has_open_apostrophe, is_new) = (true, true);
            }
            if value.len() < field.len() {
                let form = [field.contains('"'), columns::is_padded(field), field.contains('\n')];
                is_new |= self.forms.insert((column, form));
            }
            let shape = ValueShape::of(value);
            if self.shapes.insert((column, shape)) {
                // Once a column is text, no value changes its type.
                let is_text =
                    shape != ValueShape::Word && self.shapes.contains(&(column, ValueShape::Word));
                self.changes_late |=
                    record.line >= SNIFFED_ROWS && shape != ValueShape::Empty && !is_text;
                is_new = true;
            }
        }
        is_new
    }
}
