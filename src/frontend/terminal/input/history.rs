//! What was typed at earlier prompts. Each session appends to its own file.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{files, text};

const MAX_FILES: usize = 30;
const MAX_ENTRIES: usize = 1_000;
const MAX_SAVED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct InputHistory {
    file: PathBuf,
    is_saved: bool,
    /// Newest first.
    entries: Vec<String>,
    is_loaded: bool,
    /// The entry on show, and the draft that it displaced.
    recalled: Option<(usize, String)>,
}

impl InputHistory {
    pub fn keep_in(&mut self, file: PathBuf, is_saved: bool) {
        (self.file, self.is_saved) = (file, is_saved);
    }

    /// Remembers a prompt as typed for this run, in which paste markers keep their meaning.
    pub fn add(&mut self, typed: &str) {
        self.recalled = None;
        self.entries.retain(|entry| entry != typed);
        self.entries.insert(0, typed.into());
    }

    /// Saves a prompt for later runs, with its pastes written out.
    pub fn save(&self, full: &str) -> Result<()> {
        if !self.is_saved || full.len() > MAX_SAVED_BYTES {
            return Ok(());
        }
        files::create_private_dir(self.file.parent().unwrap_or(&self.file))?;
        let line = format!("{}\n", serde_json::to_string(full)?);
        let file = OpenOptions::new().create(true).append(true).mode(0o600).open(&self.file);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .with_context(|| format!("cannot write {}", self.file.display()))
    }

    pub fn entries(&mut self) -> &[String] {
        if !std::mem::replace(&mut self.is_loaded, true) {
            let saved = recent_files(&self.file).into_iter().flat_map(|file| read(&file));
            let mut seen = HashSet::new();
            let all = std::mem::take(&mut self.entries).into_iter().chain(saved);
            self.entries = all.filter(|e| seen.insert(e.clone())).take(MAX_ENTRIES).collect();
        }
        &self.entries
    }

    pub fn older(&mut self, draft: &str) -> Option<String> {
        let index = self.recalled.as_ref().map_or(0, |(index, _)| index + 1);
        let entry = self.entries().get(index)?.clone();
        self.recalled.get_or_insert_with(|| (0, draft.into())).0 = index;
        Some(entry)
    }

    pub fn newer(&mut self) -> Option<String> {
        let (index, draft) = self.recalled.take()?;
        let Some(index) = index.checked_sub(1) else { return Some(draft) };
        self.recalled = Some((index, draft));
        self.entries.get(index).cloned()
    }

    pub fn stop_recalling(&mut self) {
        self.recalled = None;
    }
}

/// The session's own file, and then those that were written last.
fn recent_files(own: &Path) -> Vec<PathBuf> {
    let folder = own.parent().and_then(|folder| fs::read_dir(folder).ok());
    let dated = |entry: fs::DirEntry| {
        let path = entry.path();
        Some((path == own, entry.metadata().ok()?.modified().ok()?, path))
    };
    let mut files: Vec<_> = folder.into_iter().flatten().flatten().filter_map(dated).collect();
    files.sort_unstable();
    files.into_iter().rev().take(MAX_FILES).map(|(.., path)| path).collect()
}

fn read(file: &Path) -> Vec<String> {
    let lines = text::decode(&fs::read(file).unwrap_or_default());
    lines.lines().rev().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
