//! The record of one turn, while it is being written. Every method blocks.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::FileHistory;
use super::attribution::{self, changed_during_calls, not_saved};
use super::records::{self, ChangeCause, FileStep, RecordDetails, RecordId};
use crate::files;
use crate::store::EntryId;
use crate::workspace::{ContentId, Item, PathChange, Snapshot};

/// What an edit left if clyde was killed in the middle of it.
const NOT_YET_KNOWN: Item = Item::Unsaved(ContentId([0; 20]));

pub(super) struct TurnRecord {
    history: Arc<FileHistory>,
    id: RecordId,
    /// The files before the turn, or why they are not known.
    baseline: Result<ContentId, String>,
    loaded_baseline: Option<Snapshot>,
    /// What each edited path held when last seen.
    seen: HashMap<PathBuf, Item>,
    /// The rows of the steps that each edit under way has begun, by the file that it named.
    unfinished: HashMap<PathBuf, Vec<(PathBuf, i64)>>,
    pub facts: RecordDetails,
}

impl TurnRecord {
    pub fn begin(
        history: Arc<FileHistory>,
        message: EntryId,
        baseline: Result<ContentId, String>,
        facts: RecordDetails,
    ) -> Result<Self> {
        let snapshot = baseline.as_ref().ok().copied();
        let FileHistory { session, root, .. } = &*history;
        let id = records::insert(&history.store()?.db(), session, message, root, &facts, snapshot)?;
        Ok(Self {
            history,
            id,
            baseline,
            loaded_baseline: None,
            seen: HashMap::new(),
            unfinished: HashMap::new(),
            facts,
        })
    }

    fn ran_command(&self) -> bool {
        self.facts.open.as_ref().is_some_and(|progress| progress.ran_command)
    }

    fn load_baseline(&self) -> Result<Snapshot> {
        let id = self.baseline.clone().map_err(anyhow::Error::msg)?;
        self.history.store()?.snapshot(id)?.context("the snapshot has been evicted")
    }

    /// Saves the files as they are, before an editing tool writes them.
    pub fn before_edit(&mut self, named: &[PathBuf]) -> Result<()> {
        if self.ran_command() && self.loaded_baseline.is_none() {
            self.loaded_baseline = self.load_baseline().ok();
        }
        let history = self.history.clone();
        history.store()?.write(|db| {
            for named in named {
                let file = files::resolve(named);
                // The tool makes the folders that are missing.
                let new_folders = file.ancestors().skip(1).take_while(|folder| !folder.exists());
                for path in [file.as_path()].into_iter().chain(new_folders) {
                    let path = path.strip_prefix(&history.root).unwrap_or(path);
                    let before = history.save_item(db, path)?;
                    if !before.is_known() {
                        self.facts.partial.get_or_insert_with(|| not_saved(path));
                    }
                    if let Some(change) = self.change_by_command(path, before) {
                        records::add_step(
                            db,
                            self.id,
                            &FileStep { change, cause: ChangeCause::Command },
                        )?;
                    }
                    let change = PathChange { path: path.to_owned(), before, after: NOT_YET_KNOWN };
                    let row = records::add_step(
                        db,
                        self.id,
                        &FileStep { change, cause: ChangeCause::Edit },
                    )?;
                    self.unfinished.entry(named.clone()).or_default().push((path.to_owned(), row));
                }
            }
            records::update(db, self.id, &self.facts)
        })
    }

    /// What an earlier command of this turn did to a file that is about to be edited.
    fn change_by_command(&self, path: &Path, now: Item) -> Option<PathChange> {
        let progress = self.facts.open.as_ref().filter(|progress| progress.ran_command)?;
        let in_baseline = || Some(self.loaded_baseline.as_ref()?.item(path));
        let before = self.seen.get(path).copied().or_else(in_baseline)?;
        let change = PathChange { path: path.to_owned(), before, after: now };
        let differs = before != now && before != Item::Uncovered;
        (differs && changed_during_calls(&self.history.root, progress, &change)).then_some(change)
    }

    pub fn after_edit(&mut self, named: &[PathBuf]) -> Result<()> {
        let begun = named.iter().filter_map(|named| self.unfinished.remove(named)).flatten();
        self.history.store()?.write(|db| {
            for (path, row) in begun {
                let after = self.history.save_item(db, &path)?;
                records::finish_step(db, row, after)?;
                self.seen.insert(path, after);
            }
            Ok(())
        })
    }

    /// Stores what a comparison after a crash would need.
    pub fn save_progress(&self) -> Result<()> {
        records::update(&self.history.store()?.db(), self.id, &self.facts)
    }

    /// Returns why the checkpoint is partial, if it is.
    pub fn finish(&mut self) -> Result<Option<String>> {
        let interrupted: Vec<_> = self.unfinished.keys().cloned().collect();
        if !interrupted.is_empty() {
            self.after_edit(&interrupted)?;
        }
        let ran_command = self.ran_command();
        let mut facts = std::mem::take(&mut self.facts);
        let store = self.history.store()?;
        let held = store.hold()?;
        let mut ends = None;
        if ran_command {
            let baseline = self.loaded_baseline.take().map_or_else(|| self.load_baseline(), Ok);
            match baseline.and_then(|baseline| Ok((baseline, self.history.scan()?))) {
                Ok(both) => ends = Some(both),
                Err(why) => facts.partial = Some(format!("commands are not covered: {why:#}")),
            }
        }
        let ends = ends.as_ref().map(|(baseline, now)| (baseline, &now.files));
        let facts = attribution::settle(&self.history, self.id, facts, ends)?;
        drop(held);
        store.trim(self.history.max_bytes)?;
        Ok(facts.partial)
    }
}
