//! Keeping a rewind from taking back half of a rename, a move or a compression.
//!
//! Both halves are found by content. Where one path must stay as it is, so must those that hold what
//! it held, or what may have been made of that.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::records::{ChangeCause, CheckpointRecord, FileStep, RecordKind};
use crate::workspace::{ContentId, Item, PathChange, take_obstructed};

pub(super) const OTHER_HALF: &str = "part of a rename or copy whose other part stays";
pub(super) const MOVED_IN: &str = "moved here from a place that checkpoints do not cover";
const OBSTRUCTED: &str = "something that stays is in its way";
const FROM_OUTSIDE: &str = "it may be all that is left of a file from outside the project";
const DATABASE: &str = "part of a database whose other files stay";
const LAST_FORM: &str = "it may be all that is left of a file that does not come back";

/// What a rewind knows of the paths that it will not restore.
pub(super) struct Unrestored<'a> {
    /// The paths that stay as they are, each with what it held at first.
    pub paths: HashMap<PathBuf, Item>,
    /// What a command may have taken from a path that someone else then wrote anew.
    pub emptied: HashSet<ContentId>,
    /// Whether some content is gone for good.
    pub has_loss: bool,
    /// Whether other people's work is to be kept.
    pub is_careful: bool,
    pub root: &'a Path,
    pub records: &'a [CheckpointRecord],
    /// The steps of each record, in the same order.
    pub steps: &'a [Vec<FileStep>],
}

impl Unrestored<'_> {
    /// Takes from `changes` those that must not be made, and returns them with the reason.
    pub fn hold_back(mut self, changes: &mut Vec<PathChange>) -> Vec<(PathBuf, &'static str)> {
        let mut held = Vec::new();
        loop {
            let (needed, elsewhere) = (self.needed_content(), self.content_that_stays());
            let planned = changes.iter().map(|change| change.path.clone()).collect();
            let split =
                changes.iter().map(|it| &it.path).filter(|it| self.splits_database(it, &planned));
            let split: HashSet<_> = split.cloned().collect();
            let reason = |change: &PathChange| {
                let is_needed = |item: Item| needed.get(&item.identity()?).copied();
                let is_return = change.before == Item::Absent
                    && change.after.identity().is_some_and(|id| elsewhere.contains(&id));
                let is_last = is_needed(change.before);
                is_last
                    .or(is_return.then_some(OTHER_HALF))
                    .or(split.contains(&change.path).then_some(DATABASE))
            };
            let count = held.len();
            changes.retain(|change| {
                let Some(why) = reason(change) else { return true };
                held.push((change.path.clone(), why));
                self.paths.insert(change.path.clone(), change.after);
                false
            });
            for (change, _) in take_obstructed(self.root, changes) {
                held.extend(change.is_of_file().then(|| (change.path.clone(), OBSTRUCTED)));
                self.paths.insert(change.path, change.after);
            }
            if held.len() == count {
                break;
            }
        }
        // A folder does not come back without its files.
        let above = |paths: &mut dyn Iterator<Item = &PathBuf>| -> HashSet<PathBuf> {
            paths.flat_map(|path| path.ancestors().skip(1)).map(Path::to_owned).collect()
        };
        let of_held = above(&mut self.paths.keys());
        let is_return = |it: &PathChange| it.before == Item::Absent && it.after.is_folder();
        let stays_away = |it: &PathChange| is_return(it) && of_held.contains(&it.path);
        let of_restored =
            above(&mut changes.iter().filter(|it| !stays_away(it)).map(|it| &it.path));
        changes.retain(|it| !stays_away(it) || of_restored.contains(&it.path));
        held
    }

    /// The content that left a place outside the project and came here as it was, and whether any
    /// left that did not.
    fn content_from_outside(&self) -> (HashMap<ContentId, &'static str>, bool) {
        let taken = self.records.iter().filter(|_| self.is_careful);
        let taken: HashSet<_> =
            taken.flat_map(|it| &it.facts.taken_from_outside).map(|id| ContentId(*id)).collect();
        let steps = self.steps.iter().flatten().filter(|_| self.is_careful);
        let is_moved_in = |step: &FileStep, id: &ContentId| {
            step.cause == ChangeCause::MovedIn || taken.contains(id)
        };
        let arrived = steps.filter(|it| it.change.after.has_bytes());
        let arrived = arrived
            .filter_map(|step| step.change.after.identity().filter(|id| is_moved_in(step, id)));
        let arrived: HashMap<_, _> = arrived.map(|id| (id, MOVED_IN)).collect();
        let has_untraced = taken.iter().any(|id| !arrived.contains_key(id));
        (arrived, has_untraced)
    }

    /// Whether this is one of an SQLite database's files, of which another stays.
    fn splits_database(&self, path: &Path, planned: &HashSet<PathBuf>) -> bool {
        const ENDINGS: [&str; 3] = ["-wal", "-shm", "-journal"];
        let Some(name) = path.to_str() else { return false };
        let main = ENDINGS.iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name);
        let parts = ["", "-wal", "-journal"].map(|ending| PathBuf::from(format!("{main}{ending}")));
        let has_bytes =
            |part: &PathBuf| self.root.join(part).metadata().is_ok_and(|it| it.len() > 0);
        let stays = |part: &PathBuf| {
            self.paths.contains_key(part)
                || (*part != parts[0] && !planned.contains(part) && has_bytes(part))
        };
        let is_database = || {
            let mut start = [0; 15];
            let file = self.root.join(&parts[0]);
            file.is_file()
                && File::open(file).and_then(|mut it| it.read_exact(&mut start)).is_ok()
                && start == *b"SQLite format 3"
        };
        parts.iter().any(|part| part != path && stays(part)) && is_database()
    }

    /// Content that must stay in the project, followed through every later change to it.
    fn needed_content(&self) -> HashMap<ContentId, &'static str> {
        let (mut needed, has_untraced) = self.content_from_outside();
        let earlier = self.steps.iter().flatten().filter_map(|it| it.change.before.identity());
        let earlier: HashSet<_> = earlier.collect();
        // What each path's last step found and left, and whether someone else had a hand in each.
        let mut latest = HashMap::<&Path, [(Item, bool); 2]>::new();
        for (record, steps) in self.records.iter().zip(self.steps) {
            let arrived: HashSet<_> =
                steps.iter().filter_map(|it| it.change.after.identity()).collect();
            let departed: HashSet<_> =
                steps.iter().filter_map(|it| it.change.before.identity()).collect();
            let mut was_consumed = false;
            for FileStep { change: PathChange { path, before, after }, cause, .. } in steps {
                // That step may never have been carried out.
                let found = |last: &[(Item, bool); 2]| {
                    last.iter().rfind(|it| it.0 == *before).is_none_or(|it| it.1)
                };
                let was_theirs = latest.get(path.as_path()).is_some_and(found);
                let is_theirs = (!cause.may_be_own() && record.facts.kind != RecordKind::Sync)
                    || matches!(cause, ChangeCause::Mixed | ChangeCause::Doubtful);
                let left = (*after, (was_theirs || is_theirs) && after.has_bytes());
                latest.insert(path, [(*before, was_theirs), left]);
                let stays_away = before.identity().is_some_and(|id| needed.contains_key(&id))
                    || (was_theirs && self.is_careful)
                    || self.paths.get(path).is_some_and(Item::has_bytes);
                if let Some(id) = before.identity().filter(|_| stays_away && before.has_bytes()) {
                    needed.entry(id).or_insert(OTHER_HALF);
                    // A path that another file was moved to may have been removed first.
                    let was_vacated = after.identity().is_none_or(|it| departed.contains(&it));
                    was_consumed |= cause.may_be_own()
                        && (was_vacated || self.emptied.contains(&id))
                        && !arrived.contains(&id);
                }
            }
            for FileStep { change, cause, .. } in
                steps.iter().filter(|it| it.change.after.has_bytes())
            {
                let by_command = cause.may_be_own() && *cause != ChangeCause::Edit;
                let may_hold_it = match record.facts.kind {
                    RecordKind::Turn => {
                        by_command || (cause.may_be_own() && change.before == Item::Absent)
                    }
                    RecordKind::Merge { .. } => true,
                    RecordKind::Rewind { .. } | RecordKind::Sync => false,
                };
                let why = match change.before.identity().and_then(|id| needed.get(&id)) {
                    Some(why) => *why,
                    None if (by_command && self.has_loss) || (may_hold_it && was_consumed) => {
                        LAST_FORM
                    }
                    None if has_untraced
                        && by_command
                        && change.before == Item::Absent
                        && change.after.identity().is_some_and(|id| !earlier.contains(&id)) =>
                    {
                        FROM_OUTSIDE
                    }
                    None => continue,
                };
                needed.entry(change.after.identity().unwrap_or_default()).or_insert(why);
            }
        }
        needed
    }

    /// Content that arrived at a path that stays, in a record in which it also left one.
    fn content_that_stays(&self) -> HashSet<ContentId> {
        let mut stays = HashSet::new();
        for steps in self.steps.iter().rev() {
            let changes = || steps.iter().map(|step| &step.change);
            let left =
                changes().filter(|it| it.before.has_bytes() && it.after.identity().is_none());
            let left: HashSet<_> = left.filter_map(|it| it.before.identity()).collect();
            let kept = changes().filter(|it| self.paths.contains_key(&it.path));
            stays.extend(kept.filter_map(|it| it.after.identity()).filter(|id| left.contains(id)));
        }
        stays
    }
}
