//! Values as they are written to columns and read from them.

use std::cell::RefCell;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::Row;
use rusqlite::types::{Value, ValueRef};
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};

/// Compressing less than this saves next to nothing.
const MIN_COMPRESSED_BYTES: usize = 512;
const COMPRESSION_LEVEL: i32 = 1;
/// SQLite stores no longer text, so a frame that claims more is damaged.
const MAX_JSON_BYTES: usize = 1_000_000_000;

thread_local! {
    /// Setting one up takes longer than reading a message with it.
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn digest(text: &str) -> i64 {
    let mut bytes = [0; 8];
    blake3::Hasher::new().update(text.as_bytes()).finalize_xof().fill(&mut bytes);
    i64::from_le_bytes(bytes)
}

pub const DAMAGED: &str =
    "the session store is damaged; `clyde doctor --repair` saves what can be read";

/// Long JSON becomes a compressed blob. Either form is read by `json_in`.
pub fn compressed(json: String) -> Result<Value> {
    if json.len() < MIN_COMPRESSED_BYTES {
        return Ok(json.into());
    }
    ensure!(json.len() <= MAX_JSON_BYTES, "a message of over 1 GB cannot be saved");
    let mut compressor = Compressor::new(COMPRESSION_LEVEL)?;
    // Without a checksum, a damaged frame could be read as other text.
    compressor.include_checksum(true)?;
    Ok(compressor.compress(json.as_bytes())?.into())
}

pub fn json_in<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    match row.get_ref(column)? {
        ValueRef::Blob(frame) => {
            let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten();
            let size = size.filter(|&size| size <= MAX_JSON_BYTES as u64).context(DAMAGED)?;
            let json = DECOMPRESSOR.with_borrow_mut(|it| it.decompress(frame, size as usize));
            let json = String::from_utf8(json.context(DAMAGED)?).context(DAMAGED)?;
            serde_json::from_str(&json).context(DAMAGED)
        }
        text => serde_json::from_str(text.as_str().context(DAMAGED)?).context(DAMAGED),
    }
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
