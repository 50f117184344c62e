//! Naming the files of a rewind or merge, as lines and as JSON.

use std::fmt::{self, Write};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::workspace::PathChange;

const MAX_LINES: usize = 40;

/// Adds an indented line for each item, up to a limit.
pub fn lines(out: &mut impl Write, mut items: impl Iterator<Item = String>) -> fmt::Result {
    items.by_ref().take(MAX_LINES).try_for_each(|item| write!(out, "\n  {item}"))?;
    match items.count() {
        0 => Ok(()),
        more => write!(out, "\n  and {more} more"),
    }
}

/// A folder that only comes or goes is not worth naming.
pub fn files(changes: &[PathChange]) -> impl Iterator<Item = &PathChange> {
    changes.iter().filter(|change| change.is_of_file())
}

pub fn actions(changes: &[PathChange]) -> impl Iterator<Item = String> {
    files(changes).map(|change| format!("{} {}", change.verb(), change.path.display()))
}

pub fn actions_json(changes: &[PathChange]) -> Value {
    files(changes)
        .map(|it| json!({"path": it.path.to_string_lossy(), "action": it.verb()}))
        .collect()
}

pub fn reasons<T: AsRef<str>>(files: &[(PathBuf, T)]) -> impl Iterator<Item = String> {
    files.iter().map(|(path, why)| format!("{} ({})", path.display(), why.as_ref()))
}

pub fn reasons_json<T: AsRef<str>>(files: &[(PathBuf, T)]) -> Value {
    let entry = |(path, why): &(PathBuf, T)| json!({"path": path.to_string_lossy(), "reason": why.as_ref()});
    files.iter().map(entry).collect()
}
