//! Values as they are written to columns and read from them.
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::Row;
use serde::de::DeserializeOwned;

pub fn digest(text: &str) -> i64 {
    let mut bytes = [0; 8];
    blake3::Hasher::new().update(text.as_bytes()).finalize_xof().fill(&mut bytes);
    i64::from_le_bytes(bytes)
}

pub const DAMAGED: &str =
    "the session store is damaged; `clyde doctor --repair` saves what can be read";

pub fn json_in<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str().context(DAMAGED)?).context(DAMAGED)
}

/// The time as precisely as it is stored.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
}

pub fn time_in(row: &Row<'_>, column: usize) -> Result<Timestamp> {
    Timestamp::from_microsecond(row.get(column)?).context(DAMAGED)
}

pub fn key(project: &Path) -> &[u8] {
    project.as_os_str().as_bytes()
}
