//! Deciding which of the differences between two snapshots a turn made.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

use super::FileHistory;
use super::history::StoredSnapshot;
use super::records::{
    self, ChangeCause, CheckpointRecord, FileStep, RecordDetails, RecordId, TurnProgress,
};
use crate::store::EntryId;
use crate::workspace::{Item, PathChange, Snapshot, clock, has_real_parent, head_position};

/// Closes a turn's record. `ends` holds its baseline and the files as they are now.
pub(super) fn settle(
    history: &FileHistory,
    record: RecordId,
    mut facts: RecordDetails,
    ends: Option<(&Snapshot, &Snapshot)>,
) -> Result<RecordDetails> {
    let (store, root) = (history.store()?, &history.root);
    let progress = facts.open.take().unwrap_or_default();
    let mut steps = Vec::new();
    if let Some((baseline, now)) = ends.filter(|_| progress.ran_command) {
        steps = unrecorded_steps(root, &progress, store.steps(record)?, baseline, now);
        facts.head_moved = head_position(root) != progress.head;
        facts.shared |= store.was_shared(&history.session, root, progress.began)?;
    } else if progress.ran_command {
        facts.partial.get_or_insert_with(|| "there is no snapshot to compare with".into());
    }
    store.write(|db| {
        for mut step in steps {
            if step.change.after == Item::Uncovered {
                // It has only now become ignored, so what it held before is known.
                step.change.after = history.save_item(db, &step.change.path)?;
            }
            let PathChange { path, before, after } = &step.change;
            if before != after {
                if matches!(before, Item::Unsaved(_)) {
                    facts.partial.get_or_insert_with(|| not_saved(path));
                }
                records::add_step(db, record, &step)?;
            }
        }
        records::update(db, record, &facts)
    })?;
    Ok(facts)
}

pub(super) fn not_saved(path: &Path) -> String {
    format!("{} was too large to save, or could not be read", path.display())
}

fn unrecorded_steps(
    root: &Path,
    progress: &TurnProgress,
    recorded: Vec<FileStep>,
    baseline: &Snapshot,
    now: &Snapshot,
) -> Vec<FileStep> {
    let edited: BTreeMap<_, _> =
        recorded.into_iter().map(|step| (step.change.path, step.change.after)).collect();
    let mut changes = baseline.changes_to(now);
    changes.retain(|change| !edited.contains_key(&change.path));
    let since_edit =
        |(path, before)| PathChange { after: now.item(Path::new(&path)), path, before };
    changes.extend(edited.into_iter().map(since_edit));
    changes.retain(|change| change.before != Item::Uncovered && change.before != change.after);

    let known_inodes = LazyCell::new(|| baseline.inodes().collect::<HashSet<_>>());
    // An old file at a new path has been moved. Unless it came from within the snapshot,
    // deleting it would destroy the only copy.
    let came_from_elsewhere = |change: &PathChange| {
        let Some(about) = metadata(&root.join(&change.path)) else { return false };
        let is_old = |born| born + clock::tick(born) < progress.began;
        !about.is_dir()
            && clock::born_at(&about).is_some_and(is_old)
            && !known_inodes.contains(&about.ino())
    };
    let judge = |change: PathChange| {
        let cause = if !changed_during_calls(root, progress, &change) {
            ChangeCause::Outside
        } else if came_from_elsewhere(&change) {
            ChangeCause::MovedIn
        } else {
            ChangeCause::Command
        };
        FileStep { change, cause }
    };
    changes.into_iter().map(judge).collect()
}

/// The time of a deletion shows on the nearest folder that is left.
pub(super) fn changed_during_calls(
    root: &Path,
    progress: &TurnProgress,
    change: &PathChange,
) -> bool {
    let path = root.join(&change.path);
    let Some(about) = path.ancestors().find_map(metadata) else {
        return false;
    };
    let is_new_folder = change.after.is_folder() && !change.before.is_folder();
    let born = clock::born_at(&about).filter(|_| is_new_folder);
    [clock::changed_at(&about)].into_iter().chain(born).any(|at| {
        // A file whose folder was renamed keeps its old time.
        at + clock::tick(at) < progress.began
            || progress.calls.iter().any(|(from, to)| (from - clock::tick(at)..=*to).contains(&at))
    })
}

/// What lies behind a link is not what the snapshot saw at this path.
fn metadata(path: &Path) -> Option<Metadata> {
    path.symlink_metadata().ok().filter(|_| has_real_parent(path))
}

impl FileHistory {
    /// Closes the open records of turns before the message `current`.
    pub(super) fn settle_abandoned(
        &self,
        now: Option<&StoredSnapshot>,
        current: Option<EntryId>,
    ) -> Result<()> {
        let store = self.store()?;
        for CheckpointRecord { id, position, facts, snapshot, .. } in
            store.records(&self.session)?
        {
            if facts.open.is_some() && current.is_none_or(|current| position < current) {
                let baseline = snapshot.map(|id| store.snapshot(id)).transpose()?.flatten();
                let ends = baseline.as_ref().zip(now.map(|now| &now.files));
                settle(self, id, facts, ends)?;
            }
        }
        Ok(())
    }
}
