//! Session names are what people type. They are never used as paths.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, params};
use unicode_normalization::UnicodeNormalization;

use super::columns::key;
use crate::error::usage;
use crate::text;

const MAX_NAME_CHARS: usize = 128;

/// The error of creating a session under a name that the project has.
#[derive(Debug, thiserror::Error)]
#[error("this project already has a session named {0}")]
pub struct NameTaken(pub String);

/// The one spelling of a name, however a keyboard composed its accents.
pub fn normalised(name: &str) -> String {
    name.trim().nfc().collect()
}

/// The name as it is stored, or why it cannot be one.
pub fn checked_name(name: &str) -> Result<String> {
    let name = normalised(name);
    let problem = if name.is_empty() {
        "is empty".into()
    } else if name.chars().count() > MAX_NAME_CHARS {
        format!("is longer than {MAX_NAME_CHARS} characters")
    } else if name.starts_with('-') {
        "starts with a dash, like a flag".into()
    } else if name.contains(char::is_control) || text::printable(&name) != name {
        "has a control character in it".into()
    } else {
        return Ok(name);
    };
    Err(usage(format!("the session name {:?} {problem}; choose another", text::clip(&name, 40))))
}

/// The name with a number after it, for when it is taken.
pub fn numbered(name: &str, number: u32) -> String {
    let suffix = format!("-{number}");
    name.chars().take(MAX_NAME_CHARS - suffix.len()).chain(suffix.chars()).collect()
}

pub fn free_name(db: &Connection, project: &Path, name: &str) -> Result<String> {
    let (mut free, mut number) = (name.to_owned(), 1);
    while is_taken(db, project, &free)? {
        number += 1;
        free = numbered(name, number);
    }
    Ok(free)
}

pub(super) fn is_taken(db: &Connection, project: &Path, name: &str) -> Result<bool> {
    let mut query = db.prepare_cached("SELECT 1 FROM sessions WHERE project = ? AND name = ?")?;
    Ok(query.exists(params![key(project), name])?)
}
