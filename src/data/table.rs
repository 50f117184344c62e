//! Results, and how they read as text.

use serde::Serialize;
use serde_json::Value;

use super::{MAX_RESULT_BYTES, MAX_ROWS};
use crate::text;

#[derive(Debug, Default, Serialize)]
pub struct ResultTable {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// There were more rows than the limits allow.
    pub truncated: bool,
    /// How untidy files were read, and what is ambiguous in them.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum DataProfile {
    File { rows: u64, columns: Vec<ColumnProfile>, sample: Vec<Vec<Value>>, notes: Vec<String> },
    Database { tables: Vec<DatabaseTable> },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ColumnProfile {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub null_percent: f64,
    pub approx_distinct: Value,
    pub min: Value,
    pub max: Value,
    pub mean: Value,
}

#[derive(Debug, Serialize)]
pub struct DatabaseTable {
    pub name: String,
    /// `None` for a view, or a table that needs a missing extension.
    pub rows: Option<u64>,
    pub columns: Vec<DatabaseColumn>,
}

#[derive(Debug, Serialize)]
pub struct DatabaseColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
}

impl ResultTable {
    /// Aligned columns and the number of rows, without the notes.
    pub fn render(&self) -> String {
        let count = text::count(self.rows.len(), "row");
        let limits = format!("{MAX_ROWS} rows and {}", text::size(MAX_RESULT_BYTES as u64));
        let more = if self.truncated {
            format!("; truncated, as the limit is {limits}")
        } else {
            String::new()
        };
        // A single row may be wide, since it pushes no other row out of line.
        let width = if self.rows.len() == 1 { 4_000 } else { 200 };
        format!("{}({count}{more})", grid(&self.columns, &self.rows, width))
    }
}

impl DataProfile {
    pub fn notes(&self) -> &[String] {
        match self {
            Self::File { notes, .. } => notes,
            Self::Database { .. } => &[],
        }
    }

    pub fn render(&self) -> String {
        match self {
            Self::File { rows, columns, sample, .. } => {
                let header = ["column", "type", "null %", "~distinct", "min", "max", "mean"];
                let line = |column: &ColumnProfile| {
                    let ColumnProfile { name, kind, null_percent, approx_distinct, min, max, mean } =
                        column;
                    let shown = |value: &Value| {
                        if value.is_null() { String::new() } else { cell(value, 40) }
                    };
                    let known = [name.clone(), kind.clone(), null_percent.to_string()];
                    known.into_iter().chain([approx_distinct, min, max, mean].map(shown)).collect()
                };
                let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
                format!(
                    "{}, {}\n\n{}\n{}",
                    text::count(*rows as usize, "row"),
                    text::count(columns.len(), "column"),
                    text::table(&header, columns.iter().map(line)),
                    grid(&names, sample, 60),
                )
            }
            Self::Database { tables } => {
                let line = |table: &DatabaseTable| {
                    let column = |it: &DatabaseColumn| {
                        format!("{} {}", it.name, it.kind).trim_end().to_owned()
                    };
                    let columns: Vec<_> = table.columns.iter().map(column).collect();
                    let rows = table.rows.map_or("-".into(), |rows| rows.to_string());
                    vec![table.name.clone(), rows, columns.join(", ")]
                };
                text::table(&["table", "rows", "columns"], tables.iter().map(line))
            }
        }
    }
}

fn grid(columns: &[String], rows: &[Vec<Value>], width: usize) -> String {
    // Every row is padded to the width of its column's name.
    let names: Vec<_> = columns.iter().map(|name| text::clip(name, width)).collect();
    let header: Vec<&str> = names.iter().map(|name| &**name).collect();
    text::table(&header, rows.iter().map(|row| row.iter().map(|it| cell(it, width)).collect()))
}

fn cell(value: &Value, width: usize) -> String {
    match value {
        Value::Null => "NULL".into(),
        Value::String(value) => text::clip(value, width).into(),
        other => text::clip(&other.to_string(), width).into(),
    }
}
