//! Edits to the notes, and the log that lets a review's edits be taken back.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{NotesFile, context};
use crate::config::Paths;
use crate::files::{self, Readers};
use crate::text;

const MAX_LOGGED: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NoteEdit {
    pub file: NotesFile,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// The quote that justified an edit is left out, so that deleting a session leaves none of it.
#[derive(Serialize, Deserialize)]
struct LoggedEdit {
    time: Timestamp,
    /// This entry takes back the latest edit that still stood.
    undo: bool,
    #[serde(flatten)]
    edit: NoteEdit,
}

impl NoteEdit {
    pub fn apply(&self, paths: &Paths) -> Result<()> {
        self.file.change(self.old.as_deref(), self.new.as_deref())?;
        self.new.as_ref().map_or(Ok(()), |note| context::record_saved(paths, note))
    }

    /// Applies an edit that a review proposed.
    pub fn apply_and_log(&self, paths: &Paths) -> Result<()> {
        self.apply(paths)?;
        log(paths, self, false)
    }
}

/// Takes back the latest logged edit that still stands, and returns what that took.
pub fn undo_latest(paths: &Paths) -> Result<NoteEdit> {
    let mut applied = Vec::new();
    let text = text::read_optional(&log_file(paths))?.unwrap_or_default();
    for LoggedEdit { undo, edit, .. } in
        text.lines().filter_map(|line| serde_json::from_str(line).ok())
    {
        if undo { drop(applied.pop()) } else { applied.push(edit) }
    }
    let NoteEdit { file, old, new } =
        applied.pop().context("no edit of /refine is left to undo")?;
    // The user may have dropped the note by hand since.
    let is_there = |note: &String| file.notes().is_ok_and(|notes| notes.contains(note));
    let reverse =
        NoteEdit { old: new.filter(is_there), new: old.filter(|old| !is_there(old)), file };
    reverse.apply(paths)?;
    log(paths, &reverse, true)?;
    Ok(reverse)
}

fn log(paths: &Paths, edit: &NoteEdit, undo: bool) -> Result<()> {
    let line =
        serde_json::to_string(&LoggedEdit { time: Timestamp::now(), undo, edit: edit.clone() })?;
    files::update(&log_file(paths), Readers::OwnerOnly, |text| {
        let lines: Vec<_> = text.lines().chain([line.as_str()]).collect();
        Ok(lines[lines.len().saturating_sub(MAX_LOGGED)..].join("\n") + "\n")
    })
}

fn log_file(paths: &Paths) -> PathBuf {
    paths.clyde_home.join("refine_history.jsonl")
}

impl fmt::Display for NoteEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.old, &self.new) {
            (None, Some(new)) => write!(f, "Add the note “{new}”"),
            (Some(old), None) => write!(f, "Drop the note “{old}”"),
            (Some(old), Some(new)) => write!(f, "Replace the note “{old}” with “{new}”"),
            (None, None) => write!(f, "Change nothing"),
        }
    }
}
