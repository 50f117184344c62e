//! The header of a Markdown file, as people really write it: strict YAML or not.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value};

const MAX_HEADER_BYTES: usize = 64 << 10;
/// The YAML parser's time grows with the square of their nesting.
const MAX_BRACKETS: usize = 1_000;
/// Each one repeats what its anchor holds, and those within an anchor multiply.
const MAX_ALIASES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FrontMatter {
    /// By the keys as they were written. The accessors ignore case, `-` and `_` in a key.
    pub fields: Map<String, Value>,
    pub body: String,
}

/// Text without a header is all body. Fails, with the cause, on a header that cannot be read.
pub fn parse(text: &str) -> Result<FrontMatter> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut lines = text.trim_start().split_inclusive('\n');
    if lines.next().is_none_or(|line| line.trim_end() != "---") {
        return Ok(FrontMatter { fields: Map::new(), body: text });
    }
    let mut header = String::new();
    loop {
        match lines.next() {
            Some(line) if matches!(line.trim_end(), "---" | "...") => break,
            Some(line) => header.push_str(line),
            None => bail!("its front matter has no closing `---` line"),
        }
    }
    ensure!(
        header.len() <= MAX_HEADER_BYTES && header.matches(['[', '{']).count() <= MAX_BRACKETS,
        "its front matter is over the limit of {} or {MAX_BRACKETS} brackets; shorten it",
        crate::text::size(MAX_HEADER_BYTES as u64)
    );
    let anchors: HashSet<_> = names_after('&', &header).collect();
    ensure!(
        names_after('*', &header).filter(|name| anchors.contains(name)).count() <= MAX_ALIASES,
        "its front matter is over the limit of {MAX_ALIASES} YAML aliases; write the values out"
    );
    let body = lines.collect::<String>().trim_start_matches('\n').to_owned();
    let mut fields = match yaml_serde::from_str(&header) {
        Ok(Value::Object(fields)) => fields,
        _ => parse_each_field(&header)?,
    };
    keep_hashes(&mut fields, &header);
    Ok(FrontMatter { fields, body })
}

/// In a sentence, `#12` or `#general` is a word, though YAML starts a comment there.
fn keep_hashes(fields: &mut Map<String, Value>, header: &str) {
    for (key, written) in header.lines().filter_map(|line| line.split_once(':')) {
        let written = written.trim();
        if matches!(key, "description" | "when_to_use")
            && let Some(Value::String(read)) = fields.get_mut(key)
            && let Some(cut) = written.strip_prefix(read.as_str())
            && cut.strip_prefix(" #").is_some_and(|word| word.starts_with(char::is_alphanumeric))
        {
            *read = written.into();
        }
    }
}

fn names_after(mark: char, header: &str) -> impl Iterator<Item = &str> {
    let ends_name = |c: char| !(c.is_ascii_alphanumeric() || "-_".contains(c));
    let names = header.split(mark).skip(1).filter_map(move |rest| rest.split(ends_name).next());
    names.filter(|name| !name.is_empty())
}

/// One field that is not YAML, such as a description with a colon in it, spoils no other.
fn parse_each_field(header: &str) -> Result<Map<String, Value>> {
    let mut blocks: Vec<(&str, String)> = Vec::new();
    let first = header.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let margin = &first[..first.len() - first.trim_start().len()];
    let lines = header.lines().map(|line| line.strip_prefix(margin).unwrap_or(line));
    for (index, line) in lines.enumerate().filter(|(_, line)| !line.starts_with('#')) {
        let is_key = |key: &str| {
            key.starts_with(char::is_alphabetic)
                && key.trim_end().chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
        };
        match (line.split_once(':').filter(|(key, _)| is_key(key)), blocks.last_mut()) {
            (Some((key, rest)), _) => blocks.push((key.trim_end(), rest.trim().into())),
            (None, Some((_, block))) => {
                let indented = line.trim_start_matches('\t');
                block.push('\n');
                block.push_str(&"  ".repeat(line.len() - indented.len()));
                block.push_str(indented);
            }
            (None, None) if line.trim().is_empty() => {}
            (None, None) => bail!("line {} of its front matter is not `key: value`", index + 1),
        }
    }
    let read = |block: &str| {
        let strict = yaml_serde::from_str::<Value>(&format!("field: {block}\n")).ok();
        strict
            .filter(|one| one.as_object().is_some_and(|one| one.len() == 1))
            .map_or_else(|| parse_loosely(block), |mut one| one["field"].take())
    };
    Ok(blocks.iter().map(|(key, block)| (key.to_string(), read(block))).collect())
}

fn parse_loosely(block: &str) -> Value {
    let lines: Vec<_> = block.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let items: Option<Vec<_>> =
        lines.iter().map(|line| line.strip_prefix("- ").map(unquoted)).collect();
    items.map_or_else(|| unquoted(&lines.join(" ")).into(), Value::from)
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    ['"', '\''].iter().find_map(|&mark| text.strip_prefix(mark)?.strip_suffix(mark)).unwrap_or(text)
}

impl FrontMatter {
    pub fn get(&self, key: &str) -> Option<&Value> {
        let folded = |key: &str| key.replace(['-', '_'], "").to_lowercase();
        let key = folded(key);
        let found = self.fields.iter().find(|(written, _)| folded(written) == key);
        found.map(|(_, value)| value).filter(|value| !value.is_null())
    }

    /// Null where there is no such field.
    pub fn value(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&Value::Null)
    }

    /// What YAML took for a number or a list, such as `argument-hint: [file]`, is text again.
    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key).map(as_text).filter(|text| !text.is_empty())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        match self.text(key)?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    /// A YAML list, or names separated by commas or spaces outside brackets: `Read Bash(git add *)`.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        let text = match self.get(key)? {
            Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
            other => as_text(other),
        };
        let text = text.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(&text);
        let mut depth = 0_usize;
        let separates = |c: char| {
            depth = match c {
                '(' | '{' => depth + 1,
                ')' | '}' => depth.saturating_sub(1),
                _ => depth,
            };
            depth == 0 && (c == ',' || c.is_whitespace())
        };
        Some(
            text.split(separates)
                .map(unquoted)
                .filter(|name| !name.is_empty())
                .map(Into::into)
                .collect(),
        )
    }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(as_text).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
