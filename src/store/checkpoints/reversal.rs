//! Working out how to take back a run of records without destroying anyone else's work.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use super::{ChangeCause, CheckpointRecord, FileHistory, FileStep};
use crate::workspace::{Item, PathChange};

#[derive(Debug, Default)]
pub struct Reversal {
    /// From what each path holds now to what it held, sorted by path.
    pub changes: Vec<PathChange>,
    /// Files that may hold someone else's work, with the reason to think so.
    pub left_alone: Vec<(PathBuf, &'static str)>,
    /// Files that cannot be restored, with the cause.
    pub lost: Vec<(PathBuf, &'static str)>,
    /// What the checkpoints do not cover.
    pub gaps: BTreeSet<String>,
}

const EDITED_SINCE: &str = "edited since";

impl FileHistory {
    /// `records` are in the order in which they happened.
    pub fn reversal(&self, records: &[CheckpointRecord], overwrite: bool) -> Result<Reversal> {
        let mut reversal = Reversal::default();
        let mut by_path = BTreeMap::<PathBuf, Vec<_>>::new();
        for record in records {
            reversal.gaps.extend(gap_in(record));
            for step in self.steps(record)? {
                let doubt = doubt_about(&step, record);
                let PathChange { path, before, after } = step.change;
                // A worktree has its own copy of the project, but not of what lies outside it.
                if path.is_relative() || record.root == self.root {
                    by_path.entry(path).or_default().push((before, after, doubt));
                }
            }
        }
        let mut contents = self.contents();
        for (path, steps) in by_path {
            let Some(&(target, ..)) = steps.first() else { continue };
            let change =
                PathChange { before: Item::read(&self.root.join(&path)).0, after: target, path };
            if change.before == target {
                continue;
            }
            let objection = objection(&change, &steps).filter(|_| !overwrite);
            match objection {
                // A folder that only comes or goes is not worth naming: its files are named.
                Some(_) if !change.is_of_file() => {}
                Some(reason) => reversal.left_alone.push((change.path, reason)),
                None if !target.is_known() => {
                    reversal.lost.push((change.path, "it was too large to save, or unreadable"));
                }
                None if contents.of(target).is_none() => {
                    reversal
                        .lost
                        .push((change.path, "neither git nor clyde still has its content"));
                }
                None => reversal.changes.push(change),
            }
        }
        Ok(reversal)
    }
}

fn gap_in(record: &CheckpointRecord) -> Option<String> {
    if record.dropped {
        Some("a checkpoint was dropped to stay under checkpoints.maxMegabytes".into())
    } else if record.facts.open.as_ref().is_some_and(|progress| progress.ran_command) {
        Some("commands of a turn that is unfinished in the parent session are not covered".into())
    } else {
        record.facts.partial.clone()
    }
}

fn doubt_about(step: &FileStep, record: &CheckpointRecord) -> Option<&'static str> {
    match step.cause {
        ChangeCause::Edit => None,
        ChangeCause::Outside => Some("changed while none of this session's commands ran"),
        ChangeCause::MovedIn => Some("moved here from a place that checkpoints do not cover"),
        ChangeCause::Command if record.facts.shared => {
            Some("another session was writing in this folder")
        }
        ChangeCause::Command if record.facts.head_moved => Some("HEAD moved during that turn"),
        ChangeCause::Command => None,
    }
}

/// Walks back from the file as it is. Each step must have left exactly what the next one found.
fn objection(
    change: &PathChange,
    steps: &[(Item, Item, Option<&'static str>)],
) -> Option<&'static str> {
    let mut state = change.before;
    for &(before, after, doubt) in steps.iter().rev() {
        if state == change.after {
            break;
        }
        // A step that is undone already, or was never carried out, stands in nobody's way.
        if state == before {
            continue;
        }
        if state != after {
            return Some(EDITED_SINCE);
        }
        if doubt.is_some() {
            return doubt;
        }
        state = before;
    }
    (!change.before.is_known()).then_some("too large to save, so this could not be undone")
}
