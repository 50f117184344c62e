//! What a session changed, and how the files of two sessions differ.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::folder::{history_of, parent_of};
pub use super::patch::FilePatch;
use crate::config::Paths;
use crate::spec::SessionSpec;
use crate::store::checkpoints::FileHistory;
use crate::store::{Session, Store};
use crate::workspace::{PathChange, Snapshot};

pub struct SessionDiff {
    /// Of files and links only, sorted by path.
    pub changes: Vec<PathChange>,
    history: FileHistory,
}

impl SessionDiff {
    /// For the session that a worktree was made for, all that has changed in it, by any hand.
    /// For another session, what its checkpoints hold.
    pub fn of(paths: &Paths, spec: &SessionSpec, store: &Store, session: &Session) -> Result<Self> {
        let history = history_of(paths, spec, session)?;
        let parents_worktree = parent_of(store, session)?.and_then(|parent| parent.setup.worktree);
        let changes =
            if session.setup.worktree.is_some() && session.setup.worktree != parents_worktree {
                start_of(&history, session)?.changes_to(&history.scan()?.files)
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
            return Ok(Self::new(old.scan()?.files.changes_to(&new.scan()?.files), new));
        }
        let mut changes = BTreeMap::new();
        for PathChange { path, before, after } in settled_changes(store, first, &old)? {
            changes.insert(path.clone(), PathChange { path, before: after, after: before });
        }
        for change in settled_changes(store, second, &new)? {
            let after = change.after;
            changes.entry(change.path.clone()).or_insert(change).after = after;
        }
        Ok(Self::new(changes.into_values().collect(), new))
    }

    fn new(mut changes: Vec<PathChange>, history: FileHistory) -> Self {
        changes.retain(is_shown);
        Self { changes, history }
    }

    pub fn patches(&self) -> impl Iterator<Item = FilePatch> {
        let mut contents = self.history.contents();
        self.changes.iter().map(move |change| FilePatch::of(change, &mut contents))
    }
}

/// The net change in a history that is already open.
pub fn net_patches(history: &FileHistory) -> Result<impl Iterator<Item = FilePatch>> {
    let (changes, mut contents) = (history.net_changes()?, history.contents());
    Ok(changes.into_iter().filter(is_shown).map(move |it| FilePatch::of(&it, &mut contents)))
}

fn is_shown(change: &PathChange) -> bool {
    change.before != change.after && change.is_covered() && change.is_of_file()
}

/// A turn that a crash left open is closed first, unless the session is running.
fn settled_changes(
    store: &Store,
    session: &Session,
    history: &FileHistory,
) -> Result<Vec<PathChange>> {
    if history.records_of(&session.uuid)?.iter().any(|record| record.facts.open.is_some())
        && let Ok(_lock) = store.resume(session)
    {
        history.settled_records()?;
    }
    history.net_changes()
}

pub(super) fn start_of(history: &FileHistory, session: &Session) -> Result<Snapshot> {
    history.start()?.with_context(|| {
        let (name, root) = (&session.name, history.root().display());
        format!("the record of how the worktree of {name} began is gone; use git in {root}")
    })
}
