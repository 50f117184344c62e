//! Keeping a session's records true while its worktree is rebased.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;

use super::history::FileHistory;
use super::records::{
    self, ChangeCause, CheckpointRecord, FileStep, RecordDetails, RecordId, RecordKind,
};
use super::three_way::{self, PathMerge};
use crate::store::EntryId;
use crate::workspace::{Copies, IgnoreCheck, Item, PathChange};

pub(super) type SyncedTargets = HashMap<PathBuf, Option<Item>>;

/// The files that a rewind could reach, as they were before a rebase.
pub struct SyncStart {
    first_record: RecordId,
    files: BTreeMap<PathBuf, Item>,
}

impl FileHistory {
    /// The steps in the project that these messages, or the session's other records, have made.
    pub fn steps_up_to(&self, messages: &HashSet<EntryId>) -> Result<Vec<FileStep>> {
        let mut records = self.records_at(messages)?;
        records.retain(|record| record.session != self.session);
        let mut steps = Vec::new();
        for record in records.iter().chain(&self.records_of(&self.session)?) {
            steps.extend(self.steps(record)?.into_iter().filter(|it| it.change.path.is_relative()));
        }
        Ok(steps)
    }

    /// The steps of the session's own records in its folder.
    pub fn steps_here(&self) -> Result<Vec<FileStep>> {
        self.steps_up_to(&HashSet::new())
    }

    pub fn begin_sync(&self, messages: &HashSet<EntryId>) -> Result<SyncStart> {
        let mut files = BTreeMap::new();
        for FileStep { change, is_ignored, .. } in self.steps_up_to(messages)? {
            if change.is_of_file() && !is_ignored {
                files.entry(change.path).or_insert_with_key(|it| Item::read(&self.root.join(it)).0);
            }
        }
        Ok(SyncStart { first_record: self.next_record()?, files })
    }

    /// Records the rebase as one change, in place of the turns that resolved its conflicts.
    pub fn finish_sync(&self, start: SyncStart, position: EntryId) -> Result<()> {
        self.forget_steps_since(start.first_record)?;
        let mut files = start.files;
        files.retain(|path, before| Item::read(&self.root.join(path)).0 != *before);
        if files.is_empty() {
            return Ok(());
        }
        let facts = RecordDetails { kind: RecordKind::Sync, ..RecordDetails::default() };
        self.store()?.write(|db| {
            let record = records::insert(db, &self.session, position, &self.root, &facts, None)?;
            for (path, before) in files {
                let change = PathChange { after: self.save_item(db, &path)?, path, before };
                records::add_step(db, record, &FileStep::new(change, ChangeCause::Foreign))?;
            }
            Ok(())
        })
    }

    /// For each path that a sync among these records has changed, what it would hold with the syncs
    /// alone. `None` where they touch the lines that are to be taken back.
    pub(super) fn synced_targets(
        &self,
        records: &[CheckpointRecord],
        steps: &[Vec<FileStep>],
        made: &mut Copies,
    ) -> Result<SyncedTargets> {
        let (mut first, mut targets, mut contents) =
            (HashMap::new(), SyncedTargets::new(), self.contents());
        for (record, steps) in records.iter().zip(steps) {
            for FileStep { change, .. } in steps {
                let first = *first.entry(&change.path).or_insert(change.before);
                if record.facts.kind != RecordKind::Sync {
                    continue;
                }
                let target = targets.entry(change.path.clone()).or_insert(Some(first));
                let Some(ours) = target.take() else { continue };
                let Some(content) = contents.of(ours) else { continue };
                *target = match three_way::resolve(change, (ours, content), &mut contents, ["", ""])
                {
                    PathMerge::KeepOurs => Some(ours),
                    PathMerge::TakeTheirs => Some(change.after),
                    PathMerge::Combined { item, content, has_markers: false } => {
                        made.extend(item.content().map(|id| (id, content)));
                        self.lend(&made[made.len() - 1..].into())?;
                        Some(item)
                    }
                    PathMerge::Combined { .. } | PathMerge::Conflict(_) => None,
                };
            }
        }
        Ok(targets)
    }

    /// Forgets the steps of turns whose files git has since taken back or carried on, because
    /// rewinding them would bring back conflict markers. Steps of ignored files stay.
    pub fn forget_steps_since(&self, first: RecordId) -> Result<()> {
        let ignore = std::cell::LazyCell::new(|| IgnoreCheck::of(&self.root));
        for record in self.settled_records()?.iter().filter(|record| record.id >= first) {
            let paths = self.steps(record)?.into_iter().map(|step| step.change.path);
            let paths: Vec<_> =
                paths.filter(|it| it.is_relative() && !ignore.ignores(it)).collect();
            self.store()?.write(|db| {
                let mut delete =
                    db.prepare_cached("DELETE FROM steps WHERE record = ? AND path = ?")?;
                for path in &paths {
                    delete.execute(rusqlite::params![record.id.0, path.as_os_str().as_bytes()])?;
                }
                records::update(
                    db,
                    record.id,
                    &RecordDetails { index: None, ..record.facts.clone() },
                )
            })?;
        }
        Ok(())
    }
}
