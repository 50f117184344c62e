//! A file as the model sees it, and the way back from a change in that text to the file's bytes.
//!
//! The model sees no byte-order mark, LF for every line end, and U+FFFD for bytes that are not
//! text. So the new file is never encoded from the new text: what stays is copied from the old
//! bytes, and only what is new is encoded.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use similar::{DiffTag, TextDiff};

use crate::text;

#[derive(Clone, Debug, Default)]
pub struct Document {
    pub bytes: Vec<u8>,
    pub text: String,
}

impl Document {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { text: text::decode(&bytes), bytes }
    }

    /// Puts new text in place of ranges of the text, which are in order and do not overlap.
    pub fn splice<'a>(
        &self,
        changes: impl IntoIterator<Item = (Range<usize>, &'a str)>,
    ) -> Result<Self> {
        let mut writer = DocumentWriter::new(&self.bytes);
        let is_plain = self.bytes == self.text.as_bytes();
        let mut done = 0;
        for (range, new) in changes {
            writer.keep(&self.text[done..range.start]);
            done = range.end;
            if is_plain {
                writer.take(&self.text[range]);
                writer.out.extend(new.as_bytes());
            } else {
                writer.replace(&self.text[range], new, DiffGranularity::Lines);
            }
        }
        writer.out.extend(writer.rest);
        ensure!(
            !(writer.added_non_ascii && is_legacy(&self.bytes) && is_invalid(&writer.out)),
            "The file is not UTF-8, so adding characters outside ASCII would mix two encodings. \
             Add only ASCII, or convert the file first, for example with `iconv`."
        );
        Ok(Self::new(writer.out))
    }

    /// The same file with other text. Lines that stay keep their bytes.
    pub fn with_text(&self, text: &str) -> Result<Self> {
        self.splice([(0..self.text.len(), text)])
    }
}

fn is_invalid(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_err()
}

/// Whether this is in an older encoding, as opposed to UTF-8 with a stray byte.
fn is_legacy(bytes: &[u8]) -> bool {
    let balance = |chunk: std::str::Utf8Chunk<'_>| {
        let valid = chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        chunk.invalid().len() as isize - valid as isize
    };
    Encoding::for_bom(bytes).is_none() && bytes.utf8_chunks().map(balance).sum::<isize>() > 0
}

#[derive(Clone, Copy, PartialEq)]
enum DiffGranularity {
    Lines,
    Characters,
}

/// Walks the old bytes in step with their text.
struct DocumentWriter<'a> {
    rest: &'a [u8],
    out: Vec<u8>,
    encoding: &'static Encoding,
    carriage_return: &'static [u8],
    /// Whether the last line end passed, or at first the file's first, is CRLF.
    crlf: bool,
    added_non_ascii: bool,
}

impl<'a> DocumentWriter<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (mark, rest) = bytes.split_at(mark);
        let carriage_return: &[u8] = match encoding {
            _ if encoding == UTF_8 => b"\r",
            _ if encoding == UTF_16BE => b"\0\r",
            _ => b"\r\0",
        };
        let raw = UTF_8.decode(bytes).0;
        let crlf = raw.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
        Self { rest, out: mark.into(), encoding, carriage_return, crlf, added_non_ascii: false }
    }

    /// Passes over the bytes that `text` was decoded from.
    fn take(&mut self, text: &str) -> &'a [u8] {
        let start = self.rest;
        let unit = self.carriage_return.len();
        for c in text.chars() {
            let width = match c {
                '\n' => {
                    self.crlf = self.rest.starts_with(self.carriage_return);
                    unit * (1 + usize::from(self.crlf))
                }
                _ if self.encoding != UTF_8 => c.len_utf16() * unit,
                char::REPLACEMENT_CHARACTER => {
                    let next = self.rest[..self.rest.len().min(4)].utf8_chunks().next();
                    let invalid = next.filter(|chunk| chunk.valid().is_empty());
                    invalid.map_or(c.len_utf8(), |chunk| chunk.invalid().len())
                }
                _ => c.len_utf8(),
            };
            self.rest = self.rest.get(width..).unwrap_or_default();
        }
        &start[..start.len() - self.rest.len()]
    }

    fn keep(&mut self, text: &str) {
        let bytes = self.take(text);
        self.out.extend(bytes);
    }

    fn insert(&mut self, text: &str) {
        self.added_non_ascii |= !text.is_ascii();
        let text = if self.crlf { &text.replace('\n', "\r\n") } else { text };
        if self.encoding == UTF_8 {
            self.out.extend(text.as_bytes());
        } else {
            let order = if self.encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
            self.out.extend(text.encode_utf16().flat_map(order));
        }
    }

    fn replace(&mut self, old: &str, new: &str, grain: DiffGranularity) {
        let mut config = TextDiff::configure();
        config.timeout(Duration::from_secs(2));
        let diff = match grain {
            DiffGranularity::Lines => config.diff_lines(old, new),
            DiffGranularity::Characters => config.diff_chars(old, new),
        };
        for op in diff.ops() {
            let old: String = op.old_range().filter_map(|index| diff.old_slice(index)).collect();
            let new: String = op.new_range().filter_map(|index| diff.new_slice(index)).collect();
            let has_stand_ins = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
            if op.tag() == DiffTag::Equal {
                self.keep(&old);
            } else if grain == DiffGranularity::Lines && has_stand_ins(&old) && has_stand_ins(&new)
            {
                self.replace(&old, &new, DiffGranularity::Characters);
            } else {
                // A changed line takes the ending of the line whose place it takes.
                let mut old_lines = old.split_inclusive('\n');
                for line in new.split_inclusive('\n') {
                    self.take(old_lines.next().unwrap_or_default());
                    self.insert(line);
                }
                self.take(&old_lines.collect::<String>());
            }
        }
    }
}
