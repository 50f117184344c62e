//! Finding secrets in text, by their values and by their shapes. Nothing is compiled, and no file
//! is read here.

pub mod placeholder;
mod private_keys;
mod shapes;
mod values;
mod words;

use std::ops::Range;

use values::SecretValue;
pub use words::names_a_secret;

/// The most values that are looked for. Each costs a pass over the text.
const MAX_VALUES: usize = 1_000;

#[derive(Clone, Debug, Default)]
pub struct Redactor {
    values: Vec<SecretValue>,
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
    /// It looks like a secret, as a test's made-up one would.
    Shape,
    /// It is the value of one, and also a phrase that a person could have chosen for a sample.
    Phrase,
    Value,
}

impl Redactor {
    /// Takes in a value that is known to be secret.
    pub fn add(&mut self, name: &str, value: &str) {
        let is_new =
            self.values.len() < MAX_VALUES && self.values.iter().all(|it| !it.is(name, value));
        self.values.extend(SecretValue::new(name, value).filter(|_| is_new));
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
    }

    /// Takes in the secret variables that a shell script sets.
    pub fn add_script(&mut self, content: &str) {
        for (name, value) in content.lines().filter_map(values::entry) {
            if !value.contains(['$', '`']) {
                self.add_variable(name, value);
            }
        }
    }

    /// Takes in each line of the private keys in a file that may be an ordinary one.
    pub fn add_private_keys(&mut self, content: &str) {
        let known = self.values.len();
        for span in private_keys::find(content, Suspicion::Low) {
            self.add(&span.name, &content[span.range]);
        }
        // A test's key has such lines too.
        self.values[known..].iter_mut().for_each(|value| value.evidence = Evidence::Shape);
    }

    /// In order, and apart from one another.
    pub fn find(&self, text: &str, suspicion: Suspicion) -> Vec<SecretSpan> {
        let mut found = shapes::find(text, suspicion);
        found.extend(private_keys::find(text, suspicion));
        self.values.iter().for_each(|value| value.find(text, &mut found));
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
}

/// Whether some word is as long as a line of a private key.
pub fn may_hold_key_lines(text: &str) -> bool {
    shapes::long_words(text.as_bytes()).any(|word| word.len() >= 64)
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
