//! Following a file that one side of a merge has renamed and the other has changed.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use super::work::WorktreeChanges;
use crate::store::checkpoints::{Contents, FileHistory};
use crate::workspace::{Item, PathChange};

/// As in git, two files are one if at least half of the larger is in both.
const MIN_PERCENT: usize = 50;
/// Past this many pairs of files, only those that are exactly alike are found.
const MAX_PAIRS: usize = 1_000_000;

/// One of the fork's changes, as it bears on the parent's files.
pub(super) struct AlignedChange {
    /// At the path where the result belongs, and from the version that both sides began with.
    pub change: PathChange,
    /// Where the parent has the file. If that is another path, the file leaves it.
    pub ours: PathBuf,
    /// Where the fork has it.
    pub theirs: PathBuf,
    pub conflict: Option<String>,
}

impl AlignedChange {
    pub fn in_place(change: &PathChange) -> Self {
        Self {
            change: change.clone(),
            ours: change.path.clone(),
            theirs: change.path.clone(),
            conflict: None,
        }
    }
}

/// All of the fork's changes, for a merge into the folder of `parent`.
pub(super) fn align(
    work: &WorktreeChanges,
    fork: &FileHistory,
    parent: &FileHistory,
) -> Vec<AlignedChange> {
    let (mut contents, ours) =
        (fork.contents(), |path: &Path| Item::read(&parent.root().join(path)).0);
    let was_file = work.changes.iter().filter(|change| matches!(change.before, Item::File { .. }));
    let mut touched = HashMap::new();
    for change in was_file {
        let now = ours(&change.path);
        touched.extend((now != change.before).then_some((change.path.as_path(), (change, now))));
    }
    let is_gone = |item: Item| item == Item::Absent;
    let by_fork = match touched.values().any(|(change, _)| is_gone(change.after)) {
        true => renames(&work.changes, &mut contents),
        false => HashMap::new(),
    };
    let scan = touched.values().any(|(_, now)| is_gone(*now)).then(|| parent.scan().ok()).flatten();
    let mut in_parent = scan.map(|now| work.before.changes_to(&now.files)).unwrap_or_default();
    let at = |path: &Path| work.changes.binary_search_by(|it| it.path.as_path().cmp(path)).ok();
    // What both have through git is new to neither.
    in_parent.retain(|it| at(&it.path).is_some() || work.now.files.item(&it.path) == it.before);
    let by_parent = renames(&in_parent, &mut contents);

    let mut aligned = Vec::from_iter(work.changes.iter().map(AlignedChange::in_place));
    let mut moved = HashSet::new();
    for (old, (change, now)) in touched {
        let Some(own) = at(old) else { continue };
        let (in_fork, in_parent) = (by_fork.get(old).and_then(|new| at(new)), by_parent.get(old));
        match (in_fork, in_parent) {
            (Some(new), _) => {
                let renamed = &mut aligned[new];
                match (now, ours(&renamed.theirs), in_parent) {
                    (Item::File { .. }, Item::Absent, _) => {
                        (renamed.change.before, renamed.ours) = (change.before, old.into());
                        moved.insert(old);
                    }
                    (Item::Absent, Item::File { .. }, _) => renamed.change.before = change.before,
                    (Item::Absent, Item::Absent, other) => {
                        let fate = other.map_or("deleted".into(), |other| {
                            format!("renamed to {}", other.display())
                        });
                        renamed.conflict =
                            Some(format!("it was {}, which the other side {fate}", old.display()));
                    }
                    _ => {}
                }
            }
            (None, Some(new)) if is_gone(change.after) => {
                aligned[own].conflict = Some(format!(
                    "deleted on one side, and renamed to {} on the other",
                    new.display()
                ));
            }
            (None, Some(new)) if at(new).is_none() && matches!(change.after, Item::File { .. }) => {
                (aligned[own].change.path, aligned[own].ours) = (new.clone(), new.clone());
            }
            _ => {}
        }
    }
    aligned.retain(|it| !moved.contains(it.theirs.as_path()));
    aligned
}

/// From the old name to the new, among the files that these changes delete and create.
fn renames(changes: &[PathChange], contents: &mut Contents<'_>) -> HashMap<PathBuf, PathBuf> {
    let side = |gone: fn(&PathChange) -> (Item, Item)| {
        let is_file = |item: Item| matches!(item, Item::File { .. }) && item.has_bytes();
        let files = changes.iter().map(|change| (&change.path, gone(change)));
        Vec::from_iter(
            files
                .filter(|(_, it)| is_file(it.0) && it.1 == Item::Absent)
                .map(|(path, it)| (path, it.0)),
        )
    };
    let (mut old, mut new) = (side(|it| (it.before, it.after)), side(|it| (it.after, it.before)));
    let mut found = HashMap::new();
    // Files that are exactly alike come first, and of those the ones that kept their own name.
    for by_name in [true, false] {
        let key = |path: &Path, item: &Item| {
            (item.content(), path.file_name().filter(|_| by_name).map(ToOwned::to_owned))
        };
        let mut sources = HashMap::<_, Vec<_>>::new();
        old.iter()
            .rev()
            .for_each(|(path, item)| sources.entry(key(path, item)).or_default().push(*path));
        new.retain(|(path, item)| {
            let source = sources.get_mut(&key(path, item)).and_then(Vec::pop);
            source.map(|source| found.insert(source.clone(), (*path).clone())).is_none()
        });
        old.retain(|(path, _)| !found.contains_key(*path));
    }
    if old.is_empty() || old.len().saturating_mul(new.len()) > MAX_PAIRS {
        return found;
    }
    let (mut taken, mut pairs) = (HashSet::new(), similar_pairs(&old, &new, contents));
    pairs.sort_by_key(|&(percent, from, to)| {
        (usize::MAX - percent, old[from].0.file_name() != new[to].0.file_name(), from, to)
    });
    for (_, from, to) in pairs {
        if !found.contains_key(old[from].0) && taken.insert(to) {
            found.insert(old[from].0.clone(), new[to].0.clone());
        }
    }
    found
}

/// How alike each pair is that is alike enough, with their places in the lists.
fn similar_pairs(
    old: &[(&PathBuf, Item)],
    new: &[(&PathBuf, Item)],
    contents: &mut Contents<'_>,
) -> Vec<(usize, usize, usize)> {
    let hasher = RandomState::new();
    let mut bytes_by_line = |item: Item| {
        let (content, mut lines) =
            (contents.of(item).unwrap_or_default(), HashMap::<_, usize>::new());
        for line in content.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(64))
        {
            *lines.entry(hasher.hash_one(line)).or_default() += line.len();
        }
        (content.len(), lines)
    };
    let (mut sizes, mut holders) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for (from, (_, item)) in old.iter().enumerate() {
        let (size, lines) = bytes_by_line(*item);
        sizes.push(size);
        lines
            .into_iter()
            .for_each(|(line, bytes)| holders.entry(line).or_default().push((from, bytes)));
    }
    let mut pairs = Vec::new();
    for (to, (_, item)) in new.iter().enumerate() {
        let ((size, lines), mut shared) = (bytes_by_line(*item), vec![0; old.len()]);
        for (line, bytes) in lines {
            holders
                .get(&line)
                .into_iter()
                .flatten()
                .for_each(|(from, had)| shared[*from] += bytes.min(*had));
        }
        let percents =
            shared.iter().zip(&sizes).map(|(shared, had)| shared * 100 / size.max(*had).max(1));
        pairs.extend(
            percents
                .enumerate()
                .filter(|it| it.1 >= MIN_PERCENT)
                .map(|(from, percent)| (percent, from, to)),
        );
    }
    pairs
}
