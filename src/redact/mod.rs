//! Finding secrets in text, by their values and by their shapes. Nothing is compiled, and no file
//! is read here.

mod encodings;
mod files;
pub mod placeholder;
mod positions;
mod private_keys;
mod shapes;
mod values;
mod words;

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encodings::Decoded;
pub use files::{
    has_secret_name, holds_credentials, lists_passwords, suggests_credentials,
    surely_holds_credentials,
};
use values::SecretValue;
pub use words::names_a_secret;

/// The most values that are looked for. Each costs a pass over the text.
const MAX_VALUES: usize = 1_000;
const MAX_KEY_LINE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct Redactor {
    values: Vec<SecretValue>,
    /// The lines of the private keys that are known.
    key_lines: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspicion {
    /// For text that someone works on, where ordinary code must stay as it is.
    Low,
    /// For logs, where hiding too much costs little.
    High,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretSpan {
    pub range: Range<usize>,
    /// The variable that holds it, or its kind.
    pub name: String,
    pub evidence: Evidence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// The text looks like a line of a private key, but so does a line of a certificate.
    Resemblance,
    /// The text looks like a secret, but so does a key that a test has made up.
    Shape,
    /// The text is a secret's value, but also a phrase that someone could have chosen for a sample.
    Phrase,
    Value,
}

impl Redactor {
    /// Takes in a value that is known to be secret.
    pub fn add(&mut self, name: &str, value: &str) {
        if self.values.len() == MAX_VALUES || self.values.iter().any(|it| it.is(name, value)) {
            return;
        }
        let Some(secret) = SecretValue::new(name, value) else { return };
        self.values.push(secret);
        // docker and npm keep `user:password` in base64.
        let decoded = BASE64_STANDARD.decode(value).ok();
        if let Some(bytes) = decoded.filter(|it| it.iter().all(u8::is_ascii_graphic)) {
            let text = String::from_utf8_lossy(&bytes);
            self.add(name, text.split_once(':').map_or(&text, |(_, password)| password));
        }
    }

    /// Takes in what is secret of a variable, if anything is.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        values::in_variable(name, value).into_iter().for_each(|secret| self.add(name, secret));
    }

    /// Takes in the secrets of a file that is known to hold some.
    pub fn add_file(&mut self, file_name: &str, content: &str) {
        for (name, value) in values::in_file(file_name, content) {
            self.add(name, value);
        }
        self.add_private_keys(content);
    }

    /// Takes in what a script or a file of settings sets under the name of a secret.
    pub fn add_script(&mut self, content: &str) {
        for (name, value) in values::entries(content).chain(values::spaced_passwords(content)) {
            if !value.contains(['$', '`', '(', '[', '{']) {
                self.add_variable(name, value);
            }
        }
    }

    /// Takes in each line of the private keys in a file that may be an ordinary one.
    pub fn add_private_keys(&mut self, content: &str) {
        for span in private_keys::find(content, Suspicion::Low) {
            let line = &content[span.range];
            if self.key_lines.len() < MAX_KEY_LINE_BYTES && !self.key_lines.contains(line) {
                self.key_lines.extend([line, "\n"]);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.key_lines.is_empty()
    }

    /// Finds the secrets in the text. The spans are in order, and do not overlap.
    pub fn find(&self, text: &str, suspicion: Suspicion) -> Vec<SecretSpan> {
        let mut found = shapes::find(text, suspicion);
        found.extend(private_keys::find(text, suspicion));
        found.extend(private_keys::find_loose_lines(text, &self.key_lines));
        self.values.iter().for_each(|value| value.find(text, &mut found));
        for ellipsis in ellipses(text) {
            self.values.iter().for_each(|value| value.find_around(text, &ellipsis, &mut found));
        }
        self.find_encoded(text, &mut found);
        found.sort_by_key(|span| span.range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.range.start < kept.range.end;
            if overlaps {
                kept.range.end = kept.range.end.max(next.range.end);
                if next.evidence > kept.evidence {
                    (kept.name, kept.evidence) = (std::mem::take(&mut next.name), next.evidence);
                }
            }
            overlaps
        });
        found
    }

    fn find_encoded(&self, text: &str, found: &mut Vec<SecretSpan>) {
        let mut add = |span: &SecretSpan, sources: Vec<Range<usize>>| {
            let lines = by_line(text, sources).into_iter();
            found.extend(lines.map(|range| SecretSpan { range, ..span.clone() }));
        };
        let flat = encodings::flattened(text, true);
        let has_phrase = self.values.iter().any(SecretValue::has_spaces);
        let packed = has_phrase.then(|| encodings::flattened(text, false));
        let is_new = |flat: &&Decoded| flat.bytes != text.trim_ascii_end().as_bytes();
        for flat in packed.iter().chain([&flat]).filter(is_new) {
            let spans = self.values.iter().flat_map(|value| value.find_in_flattened(&flat.bytes));
            spans.for_each(|span| add(&span, flat.sources(&span.range).collect()));
        }
        let unpacked = encodings::unpacked(&flat.bytes);
        for span in self.find_in_decoded(&unpacked) {
            let runs = unpacked.sources(&span.range).filter(|run| !run.is_empty());
            let sources = runs.flat_map(|run| Vec::from_iter(flat.sources(&run)));
            add(&span, sources.map(|source| whole_word(text, source)).collect());
        }
        let dumped = encodings::undumped(text);
        for span in self.find_in_decoded(&dumped) {
            // A dump shows each byte twice in its line.
            let line = |it: Range<usize>| {
                let start =
                    memchr::memrchr(b'\n', &text.as_bytes()[..it.start]).map_or(0, |at| at + 1);
                start..start + text[start..].lines().next().map_or(0, str::len)
            };
            add(&span, dumped.sources(&span.range).map(line).collect());
        }
    }

    fn find_in_decoded(&self, decoded: &Decoded) -> Vec<SecretSpan> {
        if decoded.bytes.is_empty() {
            return Vec::new();
        }
        let letter = |byte: &u8| if byte.is_ascii() { char::from(*byte) } else { ' ' };
        let text: String = decoded.bytes.iter().map(letter).collect();
        let mut found = shapes::find(&text, Suspicion::Low);
        found.extend(private_keys::find(&text, Suspicion::Low));
        found.extend(self.values.iter().flat_map(|value| value.find_in_decoded(&decoded.bytes)));
        found
    }
}

/// The ellipses that touch a word, where a program may have shortened a secret.
fn ellipses(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let all = ["...", "…"]
        .into_iter()
        .flat_map(|dots| memchr::memmem::find_iter(bytes, dots).map(move |at| at..at + dots.len()));
    all.filter(|it| {
        [bytes[..it.start].last(), bytes.get(it.end)]
            .into_iter()
            .flatten()
            .any(u8::is_ascii_alphanumeric)
    })
}

/// Joins the pieces that lie in one line, so that line numbers stay true.
fn by_line(text: &str, mut pieces: Vec<Range<usize>>) -> Vec<Range<usize>> {
    pieces.dedup_by(|next, kept| {
        let gap = text.as_bytes().get(kept.end..next.start).unwrap_or_default();
        let joins = !gap.contains(&b'\n');
        kept.end = if joins { kept.end.max(next.end) } else { kept.end };
        joins
    });
    let whole =
        |it: Range<usize>| text.floor_char_boundary(it.start)..text.ceil_char_boundary(it.end);
    pieces.into_iter().map(whole).collect()
}

/// Widens a piece of base64 over the letters beside it, which hold some of its bits.
fn whole_word(text: &str, piece: Range<usize>) -> Range<usize> {
    const MAX_WIDENING: usize = 80;
    let is_digit = |byte: &&u8| encodings::base64_digit(**byte).is_some();
    let (before, after) = (&text.as_bytes()[..piece.start], &text.as_bytes()[piece.end..]);
    let back = before.iter().rev().take(MAX_WIDENING).take_while(is_digit).count();
    let on = after.iter().take(MAX_WIDENING).take_while(is_digit).count();
    positions::with_padding(piece.start - back..piece.end + on, text)
}

/// If some lines could be from a private key, the files that they name as grep's lines do.
pub fn files_of_key_lines(text: &str) -> Option<Vec<&str>> {
    let mut runs = private_keys::loose_runs(text).peekable();
    runs.peek()?;
    let files = runs.filter_map(|run| {
        let before = &text[text.ceil_char_boundary(run.start.saturating_sub(1_000))..run.start];
        let line = before.rsplit('\n').next()?;
        Some(encodings::named_file(line).or(line.split_once(':'))?.0)
    });
    Some(files.collect())
}

/// The text with each of the spans that [`Redactor::find`] gave replaced.
pub fn replace(text: &str, spans: &[SecretSpan], with: impl Fn(&SecretSpan) -> String) -> String {
    let (mut clean, mut copied) = (String::with_capacity(text.len()), 0);
    for span in spans {
        clean.push_str(&text[copied..span.range.start]);
        clean.push_str(&with(span));
        copied = span.range.end;
    }
    clean + &text[copied..]
}

impl SecretSpan {
    fn shaped(range: Range<usize>, kind: &str) -> Self {
        Self { range, name: kind.into(), evidence: Evidence::Shape }
    }
}
