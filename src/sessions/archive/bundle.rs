//! Exporting a session, and the JSON form that `import` reads.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{html, transcript};
use crate::store::{Session, SessionRecord, Store};
use crate::text;

const FORMAT: &str = "clyde-session";
const VERSION: u32 = 1;
/// The largest export or transcript that is imported.
const MAX_IMPORT_BYTES: u64 = 2 << 30;
/// This much of a file is enough to tell that it is no export.
const CHECKED_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ExportFormat {
    /// The whole session, for `clyde import`
    #[default]
    Json,
    /// The conversation as text
    #[value(alias = "md")]
    Markdown,
    /// The conversation as one page that needs nothing else
    Html,
}

/// A session without what ties it to one machine: its project, worktree and checkpoints.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionExport {
    #[serde(flatten)]
    pub header: ExportHeader,
    pub name: String,
    pub model: String,
    /// Its own layer.
    pub settings: Value,
    pub interactive: bool,
    pub journal: SessionRecord,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExportHeader {
    format: String,
    version: u32,
}

pub fn export(store: &Store, session: &Session, format: ExportFormat) -> Result<String> {
    Ok(match format {
        ExportFormat::Markdown => transcript::markdown(session, &transcript::read(store, session)?),
        ExportFormat::Html => html::page(session, &transcript::read(store, session)?),
        ExportFormat::Json => {
            let bundle = SessionExport {
                header: ExportHeader { format: FORMAT.into(), version: VERSION },
                name: session.name.clone(),
                model: session.setup.model.clone(),
                settings: session.setup.layer.clone(),
                interactive: session.setup.interactive,
                journal: store.record(session)?,
            };
            serde_json::to_string_pretty(&bundle)? + "\n"
        }
    })
}

impl SessionExport {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        const NOT_AN_EXPORT: &str =
            "it is not a whole export; make one with `clyde export NAME --format json`";
        let json = read_long(path, |start| {
            let is_json_so_far = serde_json::from_str::<IgnoredAny>(start).err();
            let is_json_so_far = is_json_so_far.is_none_or(|error| error.is_eof());
            let is_ours = [FORMAT, "\"journal\""].iter().any(|sign| start.contains(sign));
            ensure!(is_json_so_far && is_ours, NOT_AN_EXPORT);
            Ok(())
        })?;
        let export = serde_json::from_str::<Self>(&json);
        // A newer export may have another shape, and only its header can say so.
        let header = match &export {
            Ok(export) => export.header.clone(),
            Err(_) => serde_json::from_str(&json).context(NOT_AN_EXPORT)?,
        };
        ensure!(header.format == FORMAT, NOT_AN_EXPORT);
        ensure!(header.version <= VERSION, "a newer clyde exported it; run `clyde update`");
        export.context(NOT_AN_EXPORT)
    }
}

fn too_large() -> String {
    format!("it is larger than the limit of {}", text::size(MAX_IMPORT_BYTES))
}

/// A stream has no size to check, so it is cut one byte past the limit.
pub(super) fn open_within_limit(path: &Path) -> Result<std::io::Take<File>> {
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= MAX_IMPORT_BYTES, too_large());
    Ok(file.take(MAX_IMPORT_BYTES + 1))
}

/// `check` sees the start of a long file, and can refuse it before the rest is read.
fn read_long(path: &Path, check: impl FnOnce(&str) -> Result<()>) -> Result<String> {
    let mut file = open_within_limit(if path == "-" { "/dev/stdin".as_ref() } else { path })?;
    let mut bytes = Vec::new();
    if file.by_ref().take(CHECKED_BYTES).read_to_end(&mut bytes)? as u64 == CHECKED_BYTES {
        // The cut may fall inside a number, which would then look malformed.
        check(text::decode(&bytes).trim_end_matches(|c| "+-.eE".contains(c)))?;
        file.read_to_end(&mut bytes)?;
    }
    ensure!(bytes.len() as u64 <= MAX_IMPORT_BYTES, too_large());
    Ok(text::decode(&bytes))
}

/// A session of another agent's.
pub(super) struct ForeignSession {
    /// Its id there.
    pub source: String,
    /// The name or id there of the session that it was forked from.
    pub parent: Option<String>,
    pub bundle: SessionExport,
    /// What the user should know if it is imported.
    pub remarks: Vec<String>,
}
