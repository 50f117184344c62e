//! Finding Codex's sessions, to import them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::bundle::{ForeignSession, SessionExport};
use super::claude::{is_conversation, name_from};
use super::transcript_lines::each_line;
use crate::config::Paths;
use crate::engines::codex::{HOME_VARIABLE, rollout};
use crate::env;
use crate::store::{Entry, EntryId, LoggedEntry, SessionRecord};
use crate::workspace::Project;

/// Lines are turned into entries once there are this many bytes of them.
const BATCH_BYTES: usize = 1 << 20;

/// The sessions that were begun in this project, oldest first, so that each comes after its parent.
pub(super) fn sessions(paths: &Paths) -> impl Iterator<Item = Result<ForeignSession>> + use<> {
    let home = env::get(HOME_VARIABLE).map_or_else(|| paths.home.join(".codex"), PathBuf::from);
    let mut found = Vec::<(PathBuf, Value)>::new();
    for file in rollout::all_in(&home.join("sessions")) {
        let Some(header) = rollout::header(&file).filter(|it| it["parent_thread_id"].is_null())
        else {
            continue;
        };
        let is_here = |cwd: &str| {
            Project::around(cwd.as_ref(), &paths.home, &paths.worktrees).main == paths.project.main
        };
        // A rewind goes on in a new file, under the same id.
        match found.iter_mut().find(|(_, earlier)| earlier["id"] == header["id"]) {
            Some((earlier, _)) => *earlier = file,
            None if header["id"].is_string() && header["cwd"].as_str().is_some_and(is_here) => {
                found.push((file, header))
            }
            None => {}
        }
    }
    found.into_iter().filter_map(|(file, header)| session(&file, &header).transpose())
}

/// Also returns a remark on the lines that could not be read.
fn entries_of(file: &Path) -> Result<(Vec<Entry>, Option<String>)> {
    let (mut entries, mut cursor) = (Vec::new(), Default::default());
    let (mut unread, mut enough) = (rollout::inherited(file), BATCH_BYTES);
    let damage = each_line(file, |line| {
        if serde_json::from_str::<IgnoredAny>(line).is_err() {
            return false;
        }
        // The reader takes a line with no end for one that Codex is still writing.
        unread.extend([line.trim_end(), "\n"]);
        if unread.len() > enough {
            let part = rollout::read(&unread, &mut cursor, false);
            entries.extend(part.entries);
            unread.drain(..part.bytes);
            // A reply that is still open is read again, so a long one must not be read often.
            enough = BATCH_BYTES.max(2 * unread.len());
        }
        true
    })?;
    entries.extend(rollout::read(&unread, &mut cursor, true).entries);
    Ok((entries, damage))
}

fn session(file: &Path, header: &Value) -> Result<Option<ForeignSession>> {
    let (entries, damage) = entries_of(file)?;
    let text = |name: &str| header[name].as_str().map(String::from);
    let at = text("timestamp").and_then(|time| time.parse().ok()).unwrap_or_else(Timestamp::now);
    let entries = entries.into_iter().zip(0..);
    let entries =
        Vec::from_iter(entries.map(|(entry, id)| LoggedEntry { id: EntryId(id), at, entry }));
    if !entries.iter().any(is_conversation) {
        return Ok(None);
    }
    let first = entries.iter().filter_map(|it| it.entry.message()).find(|it| it.is_request());
    let name = name_from(&first.map(|request| request.text()).unwrap_or_default(), "codex");
    let last_used = file.metadata()?.modified()?.try_into().ok();
    let journal =
        SessionRecord { created: Some(at), last_used, entries, ..SessionRecord::default() };
    let bundle = SessionExport { name, journal, interactive: true, ..SessionExport::default() };
    let (parent, remarks) = (text("forked_from_id"), Vec::from_iter(damage));
    Ok(text("id").map(|source| ForeignSession { source, parent, bundle, remarks }))
}
