//! Describing a tool's input, and reading it as models really send it.

use std::fmt::Display;
use std::str::FromStr;

use serde::de::{Deserialize, Deserializer, Error};
use serde_json::{Value, json};

use crate::conversation::ToolDefinition;

pub fn define(name: &str, description: &str, input_schema: Value) -> ToolDefinition {
    ToolDefinition { name: name.into(), description: description.into(), input_schema }
}

pub fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

/// An optional number or flag, which small models often put in quotes.
pub fn loose<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    let written = match Value::deserialize(deserializer)? {
        Value::Null => return Ok(None),
        Value::String(text) if text.is_empty() => return Ok(None),
        Value::String(text) => text.to_lowercase(),
        other => other.to_string(),
    };
    let parsed = written.trim_end_matches(".0").parse();
    parsed.map(Some).map_err(|error| D::Error::custom(format!("cannot use {written}: {error}")))
}
