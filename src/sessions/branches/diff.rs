//! What a session changed, and how the files of two sessions differ.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::folder::{history_of, parent_of, target_of};
pub use super::patch::FilePatch;
use super::patch::git_mode;
use super::work::WorktreeChanges;
use crate::config::Paths;
use crate::spec::SessionSpec;
use crate::store::checkpoints::{FileHistory, NetChanges};
use crate::store::{Session, Store};
use crate::workspace::generated::{is_built_file, is_litter};
use crate::workspace::transfer::same_content;
use crate::workspace::{Item, PathChange, Snapshot};

pub struct SessionDiff {
    /// Of files and links only, sorted by path.
    pub changes: Vec<PathChange>,
    /// The changes to files that git ignores, which are only named.
    pub ignored: Vec<PathChange>,
    history: FileHistory,
}

pub struct DiffSize {
    pub files: usize,
    /// Added and removed.
    pub lines: (usize, usize),
}

impl SessionDiff {
    /// For the session that a worktree was made for, all that has changed in it, by any hand.
    /// For another session, what its checkpoints hold.
    pub fn of(paths: &Paths, spec: &SessionSpec, store: &Store, session: &Session) -> Result<Self> {
        let history = history_of(paths, spec, session)?;
        let parents_worktree = parent_of(store, session)?.and_then(|parent| parent.setup.worktree);
        let changes =
            if session.setup.worktree.is_some() && session.setup.worktree != parents_worktree {
                let parent = target_of(paths, store, session).unwrap_or(session.project.clone());
                let work = WorktreeChanges::of(&history, &parent, None)?;
                let NetChanges { mut ignored, .. } = differences(&work.before, &work.now.files);
                let seen = HashSet::<_>::from_iter(work.changes.iter().map(|it| &it.path));
                ignored.retain(|it| !seen.contains(&it.path));
                NetChanges { seen: work.changes, ignored }
            } else {
                settled_changes(store, session, &history)?
            };
        Ok(Self::new(changes, history))
    }

    /// From the files of `first` to those of `second`. Two that share a folder are compared as
    /// if each had been alone in it.
    pub fn between(
        paths: &Paths,
        spec: &SessionSpec,
        store: &Store,
        [first, second]: [&Session; 2],
    ) -> Result<Self> {
        let (old, new) = (history_of(paths, spec, first)?, history_of(paths, spec, second)?);
        if old.root() != new.root() {
            let mut changes = differences(&old.scan()?.files, &new.scan()?.files);
            // A snapshot knows an ignored file by its time, which differs between two copies.
            changes
                .ignored
                .retain(|it| !same_content(&old.root().join(&it.path), &new.root().join(&it.path)));
            return Ok(Self::new(changes, new));
        }
        let (first, second) =
            (settled_changes(store, first, &old)?, settled_changes(store, second, &new)?);
        let (seen, ignored) =
            (in_place_of(first.seen, second.seen), in_place_of(first.ignored, second.ignored));
        Ok(Self::new(NetChanges { seen, ignored }, new))
    }

    fn new(NetChanges { seen: mut changes, ignored }: NetChanges, history: FileHistory) -> Self {
        changes.retain(is_shown);
        Self { changes, ignored, history }
    }

    /// Patches that name the ignored files, other than logs and build output.
    pub fn ignored_patches(&self) -> impl Iterator<Item = FilePatch> {
        named(&self.ignored, &self.history)
    }

    /// The whole diff as a person reads it, with the ignored files last.
    pub fn text(&self) -> String {
        self.patches().chain(self.ignored_patches()).map(|file| file.patch).collect()
    }

    pub fn size(&self) -> DiffSize {
        let lines = self.patches().fold((0, 0), |sum, it| (sum.0 + it.added, sum.1 + it.removed));
        DiffSize { files: self.changes.len(), lines }
    }

    pub fn patches(&self) -> impl Iterator<Item = FilePatch> {
        let mut contents = self.history.contents();
        self.changes.iter().map(move |change| FilePatch::of(change, &mut contents))
    }

    /// Each with its file's new text, if it has lines that differ.
    pub fn patches_with_texts(&self) -> impl Iterator<Item = (FilePatch, Option<String>)> {
        let mut contents = self.history.contents();
        self.changes.iter().map(move |change| FilePatch::with_text(change, &mut contents))
    }
}

/// [`SessionDiff::text`] for a history that is already open.
pub fn net_text(history: &FileHistory) -> Result<String> {
    let (NetChanges { seen, ignored }, mut contents) = (history.net_changes()?, history.contents());
    let seen = seen.iter().filter(|it| is_shown(it)).map(|it| FilePatch::of(it, &mut contents));
    Ok(seen.chain(named(&ignored, history)).map(|file| file.patch).collect())
}

fn named(ignored: &[PathChange], history: &FileHistory) -> impl Iterator<Item = FilePatch> {
    let is_work = |it: &&PathChange| {
        is_shown(it)
            && !is_litter(&it.path, false)
            && !is_built_file(&history.root().join(&it.path))
    };
    ignored.iter().filter(is_work).map(FilePatch::of_ignored)
}

fn differences(before: &Snapshot, after: &Snapshot) -> NetChanges {
    let changes = before.changes_to(after).into_iter();
    let (ignored, seen) =
        changes.partition(|it| before.is_ignored(&it.path) || after.is_ignored(&it.path));
    NetChanges { seen, ignored }
}

/// The changes that take back `first` and make `second` instead.
fn in_place_of(first: Vec<PathChange>, second: Vec<PathChange>) -> Vec<PathChange> {
    let mut changes = BTreeMap::new();
    for PathChange { path, before, after } in first {
        changes.insert(path.clone(), PathChange { path, before: after, after: before });
    }
    for change in second {
        let after = change.after;
        changes.entry(change.path.clone()).or_insert(change).after = after;
    }
    changes.into_values().collect()
}

fn is_shown(change: &PathChange) -> bool {
    // A patch knows one bit of a mode.
    let in_patch = |item: Item| (git_mode(item), item.identity());
    in_patch(change.before) != in_patch(change.after) && change.is_covered() && change.is_of_file()
}

/// A turn that a crash left open is closed first, unless the session is running.
fn settled_changes(store: &Store, session: &Session, history: &FileHistory) -> Result<NetChanges> {
    if history.records_of(&session.uuid)?.iter().any(|record| record.facts.open.is_some())
        && let Ok(_lock) = store.resume(session)
    {
        history.settled_records()?;
    }
    history.net_changes()
}
