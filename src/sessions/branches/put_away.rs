//! Uncommitted files that a worktree has lost to git. A stash, reset or clean there is not the
//! session's work, and a merge must not repeat it on the parent's files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::three_way::{self, PathMerge};
use crate::store::checkpoints::{
    ChangeCause, Contents, FileHistory, FileStep, FileVersion, VersionSource,
};
use crate::workspace::{Item, PathChange, Snapshot, Worktree};

/// Removes from `changes` those that only stash, reset or clean an inherited file, and returns
/// their paths. The changes count from `commit` and from `start`.
pub(super) fn take_put_away(
    changes: &mut Vec<PathChange>,
    history: &FileHistory,
    start: &Snapshot,
    commit: &str,
) -> Result<Vec<PathBuf>> {
    let worktree = Worktree { root: history.root().to_owned() };
    let paths = HashSet::from_iter(changes.iter().map(|change| &*change.path));
    // Without its commit, nothing says which of them were uncommitted.
    let Ok(committed) = worktree.blobs_in(commit, &paths) else { return Ok(Vec::new()) };
    let (mut contents, mut put_away) = (history.contents(), Vec::new());
    changes.retain_mut(|change| {
        let blob = committed.get(&change.path).copied();
        let is_inherited = change.before == start.item(&change.path)
            && change.before.identity() != blob
            && change.is_of_file();
        let is_dropped = match (blob, change.after) {
            (None, Item::Absent) => change.is_of_file() && !was_removed_on_purpose(history, change),
            (None, _) => false,
            (Some(_), after) => is_inherited && after.content() == blob,
        };
        if is_dropped {
            put_away.push(change.path.clone());
        } else if let (true, Some(id), Item::File { mode, .. }) =
            (is_inherited, blob, change.before)
        {
            let inherited = PathChange {
                path: change.path.clone(),
                before: Item::File { id, mode },
                after: change.before,
            };
            // It was reset and then changed, unless editing tools alone took it out.
            if lacks_all_of(&inherited, &worktree.root, &mut contents)
                && !was_only_edited(history, change)
            {
                put_away.push(inherited.path);
                change.before = inherited.before;
            }
        }
        !is_dropped
    });
    let still_in_use: HashSet<_> = put_away.iter().flat_map(|it| it.ancestors().skip(1)).collect();
    changes.retain(|it| it.is_of_file() || !still_in_use.contains(&*it.path));
    Ok(put_away)
}

/// Whether the folder has no part of this change, so that taking it back there would do nothing.
pub(super) fn lacks_all_of(
    change: &PathChange,
    folder: &Path,
    contents: &mut Contents<'_>,
) -> bool {
    let back = PathChange { path: change.path.clone(), before: change.after, after: change.before };
    let ours = Item::read(&folder.join(&change.path));
    let content = ours.0.content();
    match three_way::resolve(&back, ours, contents, ["", ""]) {
        PathMerge::KeepOurs => true,
        PathMerge::Combined { item, .. } => item.content() == content,
        PathMerge::TakeTheirs | PathMerge::Conflict(_) => false,
    }
}

/// Newest first.
fn versions_here(history: &FileHistory, change: &PathChange) -> Vec<FileVersion> {
    history.versions(&change.path, VersionSource::Folder(history.root())).unwrap_or_default()
}

fn was_only_edited(history: &FileHistory, change: &PathChange) -> bool {
    let versions = versions_here(history, change);
    versions.last().is_some_and(|first| first.step.change.before == change.before)
        && versions.iter().all(|version| version.step.cause == ChangeCause::Edit)
}

/// Whether the session meant this file to go, and a merge brings whatever it made of it.
fn was_removed_on_purpose(history: &FileHistory, removal: &PathChange) -> bool {
    let last = versions_here(history, removal).into_iter().next();
    let Some(last) = last.filter(|it| it.step.change.after == Item::Absent) else { return false };
    let Ok(record) = history.record(last.record) else { return false };
    let is_now_ignored = history.steps(&record).iter().flatten().any(|step| {
        step.is_ignored
            && step.change.before == Item::Absent
            && removal.before.has_bytes()
            && Item::read(&history.root().join(&step.change.path)).0 == removal.before
    });
    let FileStep { cause, is_named, .. } = last.step;
    let is_not_gits =
        is_named || cause == ChangeCause::Edit || record.facts.discards == Some(false);
    cause.may_be_own() && is_not_gits && !is_now_ignored
}
