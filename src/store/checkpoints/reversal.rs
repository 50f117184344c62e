//! Working out how to take back a run of records without destroying anyone else's work.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::halves::{MOVED_IN, OTHER_HALF, Unrestored};
use super::only_copies::has_new_lines;
use super::records::FileStep;
use super::repairs::GitRepairs;
use super::sync::SyncedTargets;
use super::{ChangeCause, CheckpointRecord, FileEdit, FileHistory, LargeSource, RecordKind};
use crate::workspace::{
    ContentId, FileStatus, GitDirs, IndexReversal, Item, PathChange, add_missing_folders,
};

#[derive(Debug, Default)]
pub struct Reversal {
    /// Its changes are sorted by path.
    pub edit: FileEdit,
    pub repairs: GitRepairs,
    /// Files that may hold someone else's work, or the only copy of something, with the reason.
    pub left_alone: Vec<(PathBuf, &'static str)>,
    /// Whether [`ReversalMode::Overwrite`] would restore any of the files that are left alone.
    pub can_overwrite: bool,
    /// Files that cannot be restored, with the cause.
    pub lost: Vec<(PathBuf, &'static str)>,
    /// Staged versions that do not go back into git's index, each with its id.
    pub displaced: Vec<(PathBuf, String)>,
    /// Whether one of the records was dropped to keep the checkpoints under their size limit.
    pub has_dropped: bool,
    /// What the checkpoints should cover, and do not.
    pub gaps: BTreeSet<String>,
    /// Ignored paths that checkpoints never cover, and that commands changed or may have changed.
    pub not_covered: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReversalMode {
    Careful,
    /// Also restores the files that may hold someone else's work.
    Overwrite,
    /// For records that were cut short, and may have left a path empty.
    Interrupted,
}

const EDITED_SINCE: &str = "edited since";
const IGNORED_UNSAVED: &str = "changed while a command ran; ignored, and not saved";

/// One step of a path, with the reason to think that it was not the session's.
type DoubtedStep<'a> = (&'a PathChange, Option<&'static str>);

impl FileHistory {
    /// `records` are in the order in which they happened.
    pub fn reversal(&self, records: &[CheckpointRecord], mode: ReversalMode) -> Result<Reversal> {
        let mut reversal = Reversal { repairs: self.repairs(records), ..Reversal::default() };
        let copies = reversal.repairs.repositories.iter().map(|(copy, _)| copy.copy.clone());
        reversal.edit.repositories = copies.collect();
        let mut steps = Vec::new();
        for record in records {
            reversal.gaps.extend(gap_in(record));
            reversal.not_covered.extend(record.facts.not_covered.iter().cloned());
            let mut own = self.steps(record)?;
            // A worktree has its own copy of the project, but not of what lies outside it.
            own.retain(|step| step.change.path.is_relative() || record.root == self.root);
            steps.push(own);
        }
        let mut by_path = BTreeMap::<&Path, Vec<DoubtedStep>>::new();
        for (record, step) in
            records.iter().zip(&steps).flat_map(|(r, steps)| steps.iter().map(move |it| (r, it)))
        {
            by_path
                .entry(&step.change.path)
                .or_default()
                .push((&step.change, doubt_about(step, record)));
        }
        let mut unrestored = HashMap::new();
        let synced = self.synced_targets(records, &steps, &mut reversal.edit.made)?;
        let mut changes =
            self.wanted_changes(&by_path, &synced, mode, &mut reversal, &mut unrestored);
        self.find_content(&mut changes, records, &steps, &mut reversal, &mut unrestored);

        let has_loss =
            !reversal.lost.is_empty() || reversal.repairs.lost.iter().any(|it| it.is_stash());
        let is_careful = mode != ReversalMode::Overwrite;
        let mixed = steps.iter().flatten().filter(|step| step.cause == ChangeCause::Mixed);
        let mut contents = self.contents();
        let emptied = mixed.map(|step| &step.change).filter(|change| {
            let [old, new] =
                [change.before, change.after].map(|it| contents.of(it).unwrap_or_default());
            !has_new_lines(&new, &old, b"")
        });
        let held = Unrestored {
            emptied: emptied.filter_map(|change| change.before.identity()).collect(),
            paths: unrestored,
            has_loss,
            is_careful,
            root: &self.root,
            records,
            steps: &steps,
        }
        .hold_back(&mut changes);
        reversal.can_overwrite |= is_careful && !has_loss && !held.is_empty();
        reversal.left_alone.extend(held);
        reversal.left_alone.sort();
        add_missing_folders(&self.root, &mut changes);
        if mode == ReversalMode::Overwrite {
            let careful = self.reversal(records, ReversalMode::Careful)?.edit.changes;
            let own: HashSet<_> = careful.iter().map(|change| &change.path).collect();
            let others = changes.iter().map(|change| &change.path).filter(|it| !own.contains(it));
            reversal.edit.overwritten = others.cloned().collect();
        }
        reversal.edit.changes = changes;
        reversal.edit.passed_over = self.passed_over(records, &steps, &reversal.edit);
        reversal.has_dropped = records.iter().any(|record| record.dropped);
        self.reverse_index(records, &mut reversal)?;
        reversal
            .gaps
            .extend(reversal.repairs.lost.iter().map(|it| format!("git has dropped {it}")));
        Ok(reversal)
    }

    fn reverse_index(&self, records: &[CheckpointRecord], reversal: &mut Reversal) -> Result<()> {
        let run = Vec::from_iter(records.iter().filter_map(|record| record.facts.index.as_ref()));
        let Some(git) = GitDirs::of(&self.root).filter(|_| !run.is_empty()) else { return Ok(()) };
        let mut copies = reversal.repairs.repositories.iter().map(|(copy, _)| copy);
        let was_replaced = copies.any(|it| it.original == git.common && it.has_lost_history());
        let stay: HashSet<_> = reversal.left_alone.iter().map(|(path, _)| path.as_path()).collect();
        let stays = |path: &Path| !was_replaced && stay.contains(path);
        let mut index = IndexReversal::of(&self.root, &run, was_replaced, stays)?;
        for changes in run {
            let mut lost = changes.missing_in(&git.common);
            for copy in &reversal.edit.repositories {
                lost = &lost & &changes.missing_in(copy);
            }
            let dropped =
                |path: PathBuf| format!("git has dropped the staged version of {}", path.display());
            reversal.gaps.extend(index.without(&lost).into_iter().map(dropped));
        }
        (reversal.edit.index, reversal.displaced) = (index.changes, index.displaced);
        Ok(())
    }

    /// Returns the changes that can be made without destroying someone else's work.
    fn wanted_changes(
        &self,
        by_path: &BTreeMap<&Path, Vec<DoubtedStep<'_>>>,
        synced: &SyncedTargets,
        mode: ReversalMode,
        reversal: &mut Reversal,
        unrestored: &mut HashMap<PathBuf, Item>,
    ) -> Vec<PathChange> {
        let mut changes = Vec::new();
        for (path, steps) in by_path {
            let (file, synced) = (self.root.join(path), synced.get(*path).copied());
            let target = synced.flatten().unwrap_or(steps[0].0.before);
            let change =
                PathChange { path: path.into(), before: Item::read(&file).0, after: target };
            if change.before == target || target.describes(&file) {
                continue;
            }
            let collision = (synced == Some(None)).then_some("a sync changed the same lines");
            let objection = collision.or_else(|| objection(&change, &file, steps, mode));
            let reason = match objection {
                _ if change.before == Item::Uncovered => "unreadable, so this could not be undone",
                Some(reason) if mode != ReversalMode::Overwrite => {
                    reversal.can_overwrite |= change.is_of_file() && reason != IGNORED_UNSAVED;
                    reason
                }
                _ => {
                    changes.push(change);
                    continue;
                }
            };
            // A folder that only comes or goes is not worth naming: its files are named.
            if change.is_of_file() {
                reversal.left_alone.push((change.path.clone(), reason));
                unrestored.insert(change.path, target);
            }
        }
        changes
    }

    /// Removes the changes whose content cannot be found, and notes where each large file can be
    /// had.
    fn find_content(
        &self,
        changes: &mut Vec<PathChange>,
        records: &[CheckpointRecord],
        steps: &[Vec<FileStep>],
        reversal: &mut Reversal,
        unrestored: &mut HashMap<PathBuf, Item>,
    ) {
        let mut large = LargeFiles::default();
        if changes.iter().any(|change| !change.after.is_known()) {
            large = LargeFiles::of(self, records, steps);
        }
        let planned: HashSet<_> = changes.iter().map(|change| change.path.clone()).collect();
        let mut contents = self.contents().also_in(&reversal.edit.repositories);
        changes.retain_mut(|change| {
            let why = match change.after {
                Item::Unsaved(id) => match large.take(id, &change.path, &planned) {
                    Some(LargeSource::Replaced(_, item)) if item.is_known() => {
                        change.after = item;
                        reversal.edit.made.extend(
                            item.content().and_then(|id| Some((id, large.read.remove(&id)?))),
                        );
                        return true;
                    }
                    Some(source) => {
                        reversal.edit.large.insert(change.path.clone(), source);
                        return true;
                    }
                    None if large.stays.contains(&id) => {
                        reversal.left_alone.push((change.path.clone(), OTHER_HALF));
                        unrestored.insert(change.path.clone(), change.after);
                        return false;
                    }
                    None => "it was too large to save, ignored or unreadable",
                },
                item if contents.of(item).is_some() => return true,
                _ => "neither git nor clyde still has its content",
            };
            reversal.lost.push((change.path.clone(), why));
            unrestored.insert(change.path.clone(), change.after);
            false
        });
    }
}

/// Locates the files that were too large to read, which steps know only by size and time. Each
/// source comes with the path that the file had.
#[derive(Default)]
struct LargeFiles {
    sources: HashMap<ContentId, Vec<(PathBuf, LargeSource)>>,
    /// The large files that are still in the project, at a path that is left alone.
    stays: HashSet<ContentId>,
    /// The content of those that turned out small enough.
    read: HashMap<ContentId, Vec<u8>>,
}

impl LargeFiles {
    fn of(history: &FileHistory, records: &[CheckpointRecord], steps: &[Vec<FileStep>]) -> Self {
        let (mut large, mut seen) = (Self::default(), HashSet::new());
        let all = || steps.iter().flatten().map(|step| &step.change);
        let wanted: HashSet<_> = all()
            .filter(|it| !it.before.is_known())
            .filter_map(|it| it.before.identity())
            .collect();
        for path in all().map(|change| &change.path).filter(|path| seen.insert(*path)) {
            let file = history.root.join(path);
            let id = FileStatus::at(&file).and_then(|status| Item::unsaved(&status).identity());
            let Some(id) = id.filter(|id| wanted.contains(id)) else { continue };
            let (item, content) = Item::read(&file);
            large.read.extend(item.content().map(|id| (id, content)));
            large
                .sources
                .entry(id)
                .or_default()
                .push((path.clone(), LargeSource::Replaced(path.clone(), item)));
        }
        for (record, steps) in records.iter().zip(steps) {
            let Some(kept) = history.kept(&record.facts) else { continue };
            for PathChange { path, before, .. } in steps.iter().map(|step| &step.change) {
                let Some((id, file)) = before.identity().zip(kept.find(path, *before)) else {
                    continue;
                };
                // What a command's record saved may serve a fork's rewind too, so it stays there.
                let is_movable = record.facts.is_precious && record.root == history.root;
                let source = if is_movable {
                    LargeSource::SetAside(file)
                } else {
                    LargeSource::CopyOf(file)
                };
                large.sources.entry(id).or_default().push((path.clone(), source));
            }
        }
        large
    }

    /// Files of one size and time are told apart by their paths, or not at all.
    fn take(
        &mut self,
        id: ContentId,
        path: &Path,
        planned: &HashSet<PathBuf>,
    ) -> Option<LargeSource> {
        let sources = self.sources.get_mut(&id)?;
        let count = sources.len();
        sources.retain(|(at, source)| {
            !matches!(source, LargeSource::Replaced(..)) || planned.contains(at)
        });
        self.stays.extend((sources.len() < count).then_some(id));
        let likeness = |other: &Path| {
            other.iter().rev().zip(path.iter().rev()).take_while(|(a, b)| a == b).count()
        };
        let best = sources.iter().map(|(at, _)| likeness(at)).max()?;
        let mut likeliest = sources.iter().enumerate().filter(|(_, (at, _))| likeness(at) == best);
        let (index, (first, _)) = likeliest.next()?;
        likeliest.all(|(_, (at, _))| at == first).then(|| sources.remove(index).1)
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
        _ if record.facts.kind == RecordKind::Sync => None,
        ChangeCause::Edit => None,
        ChangeCause::Outside => Some("changed while none of this session's commands ran"),
        ChangeCause::Foreign => Some("changed by a program other than this session's commands"),
        ChangeCause::Mixed => Some("also changed by another program while a command ran"),
        ChangeCause::MovedIn => Some(MOVED_IN),
        ChangeCause::Doubtful if step.is_ignored && !step.change.before.is_known() => {
            Some(IGNORED_UNSAVED)
        }
        ChangeCause::Command | ChangeCause::Doubtful if record.facts.shared => {
            Some("another session was writing in this folder")
        }
        _ if record.facts.head_moved && !step.is_ignored => Some("HEAD moved during that turn"),
        ChangeCause::Doubtful => {
            Some("changed while a command ran unwatched or was killed, perhaps by you")
        }
        ChangeCause::Command | ChangeCause::Watched => None,
    }
}

/// Walks back from the file as it is. Each step must have left exactly what the next one found.
fn objection(
    change: &PathChange,
    file: &Path,
    steps: &[DoubtedStep<'_>],
    mode: ReversalMode,
) -> Option<&'static str> {
    let mut state = change.before;
    for &(step, doubt) in steps.iter().rev() {
        if state == change.after {
            break;
        }
        let is = |item: Item| state == item || (state == change.before && item.describes(file));
        // A step that is undone already, or was never carried out, stands in nobody's way.
        if is(step.before) {
            state = step.before;
            continue;
        }
        let is_half_done =
            mode == ReversalMode::Interrupted && state == Item::Absent && step.empties_path();
        if !is(step.after) && !is_half_done {
            return Some(EDITED_SINCE);
        }
        if doubt.is_some() {
            return doubt;
        }
        state = step.before;
    }
    None
}
