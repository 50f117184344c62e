//! One JSON or TOML file, whose errors are reported with their line.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use serde_json::value::RawValue;
use toml_edit::Item;

use crate::error::usage;
use crate::spec::{self, SettingError, TableKind};
use crate::text;

pub struct SettingsDocument {
    pub path: PathBuf,
    pub value: Value,
    text: String,
}

pub(super) fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

impl SettingsDocument {
    /// A missing file is ordinary. So is a device or pipe, which a read might wait on for ever.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(None);
        }
        let text = text::read_optional(path).map_err(|error| usage(error.to_string()))?;
        text.map(|text| Self::parse(path, text)).transpose()
    }

    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let value = if text.trim().is_empty() {
            spec::tree::empty()
        } else if is_toml(path) {
            let parsed = toml_edit::Document::parse(text.as_str()).map_err(|error| {
                let line = line_at(&text, error.span().map_or(0, |span| span.start));
                broken(path, line, error.message().trim())
            })?;
            from_toml(parsed.as_item())
        } else {
            serde_json::from_str(&text).map_err(|error| broken_json(path, &text, &error))?
        };
        Ok(Self { path: path.into(), value, text })
    }

    pub fn normalised(&self, table: TableKind, warnings: &mut Vec<String>) -> Result<Value> {
        self.refuse_repeated_keys()?;
        self.normalise_part(self.value.clone(), table, warnings)
    }

    /// Of a repeated key JSON keeps the last, which could drop a deny rule.
    pub(super) fn refuse_repeated_keys(&self) -> Result<()> {
        if !is_toml(&self.path) && !self.text.trim().is_empty() {
            // YAML's tables refuse one, as TOML's do.
            serde_json::from_str::<yaml_serde::Value>(&self.text)
                .map_err(|error| broken_json(&self.path, &self.text, &error))?;
        }
        Ok(())
    }

    /// For a file of which only some keys are clyde's to read.
    pub fn normalise_part(
        &self,
        mut part: Value,
        table: TableKind,
        warnings: &mut Vec<String>,
    ) -> Result<Value> {
        // Each line costs a parse of the file, and nobody reads more of them than this.
        const MAX_WARNINGS: usize = 20;
        let mut errors = Vec::new();
        spec::normalise(&mut part, table, &mut errors)
            .map_err(|error| usage(self.describe(&error)))?;
        warnings.extend(errors.iter().take(MAX_WARNINGS).map(|error| self.describe(error)));
        if let Some(more @ 1..) = errors.len().checked_sub(MAX_WARNINGS) {
            warnings.push(format!("{}: {more} more like these", self.path.display()));
        }
        Ok(part)
    }

    pub fn describe(&self, error: &SettingError) -> String {
        let offset = if is_toml(&self.path) { toml_offset } else { json_offset };
        let line = line_at(&self.text, offset(&self.text, &error.path).unwrap_or(0));
        format!("{}:{line}: {error}", self.path.display())
    }
}

fn broken(path: &Path, line: usize, cause: &str) -> anyhow::Error {
    usage(format!("{}:{line}: {cause}. Mend the file or move it away.", path.display()))
}

fn broken_json(path: &Path, text: &str, error: &serde_json::Error) -> anyhow::Error {
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let cause = match line.as_bytes().get(error.column().saturating_sub(1)) {
        Some(b'/' | b'#') => "JSON cannot hold comments".into(),
        _ => error.to_string().replace(&format!(" line {}", error.line()), ""),
    };
    broken(path, error.line(), &cause)
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// Where the deepest part of the path that the file has begins.
fn toml_offset(text: &str, path: &[String]) -> Option<usize> {
    let document = toml_edit::Document::parse(text).ok()?;
    let (mut item, mut offset) = (document.as_item(), None);
    for name in path {
        let found = item.as_table_like().and_then(|table| table.get_key_value(name));
        let Some((key, inner)) = found else { break };
        (item, offset) = (inner, key.span().map(|span| span.start).or(offset));
    }
    offset
}

fn json_offset(text: &str, path: &[String]) -> Option<usize> {
    let mut part = text;
    for name in path {
        let table = serde_json::from_str::<HashMap<String, &RawValue>>(part).unwrap_or_default();
        let Some(&inner) = table.get(name) else { break };
        part = inner.get();
    }
    part.as_ptr().addr().checked_sub(text.as_ptr().addr())
}

/// Keeps the order of keys, in which sessions are declared.
pub(super) fn from_toml(item: &Item) -> Value {
    match item {
        Item::None => Value::Null,
        Item::Value(written) => toml_value(written),
        Item::Table(table) => toml_table(table),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| toml_table(table)).collect(),
    }
}

fn toml_table(table: &dyn toml_edit::TableLike) -> Value {
    table.iter().map(|(key, item)| (key, from_toml(item))).collect()
}

pub(super) fn toml_value(written: &toml_edit::Value) -> Value {
    use toml_edit::Value as Toml;
    match written {
        Toml::String(text) => text.value().as_str().into(),
        Toml::Integer(number) => (*number.value()).into(),
        Toml::Float(number) => (*number.value()).into(),
        Toml::Boolean(switch) => (*switch.value()).into(),
        Toml::Datetime(time) => time.value().to_string().into(),
        Toml::Array(items) => items.iter().map(toml_value).collect(),
        Toml::InlineTable(table) => toml_table(table),
    }
}
