//! The project's files as they were at an earlier message, for a new worktree.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::history::{Contents, StoredSnapshot};
use super::{CheckpointRecord, FileHistory};
use crate::store::EntryId;
use crate::workspace::{
    ContentKeeper, Item, NewContent, PathChange, Permit, Snapshot, head_position, restore,
};

pub struct EarlierFiles {
    /// The commit that was checked out.
    pub head: Option<String>,
    /// False if the files come from a later moment, with only the recorded changes taken back.
    pub is_exact: bool,
    files: Arc<Snapshot>,
    /// What these paths held, in place of what `files` says.
    taken_back: BTreeMap<PathBuf, Item>,
    root: PathBuf,
}

impl FileHistory {
    /// Keeps the snapshot of a message's files, unless it has one or its turn has begun to change them.
    pub(super) fn keep_at_message(
        &self,
        message: EntryId,
        head: Option<&str>,
        files: &StoredSnapshot,
    ) -> Result<()> {
        if self.records_at(&[message].into())?.iter().any(|record| record.session == self.session) {
            return Ok(());
        }
        self.store()?.pin_message(&self.session, message, head.unwrap_or_default(), files.id)
    }

    /// The files before the first of `messages`, which go on to the latest. `sessions` are those that
    /// may have had them, and `records` what they recorded, oldest first.
    pub fn files_before(
        &self,
        messages: &[EntryId],
        sessions: &[String],
        records: &[CheckpointRecord],
    ) -> Result<EarlierFiles> {
        let (store, first) = (self.store()?, *messages.first().context("there is no message")?);
        let asked =
            messages.iter().flat_map(|message| sessions.iter().map(move |it| (*message, it)));
        let mut kept = asked.filter_map(|(message, session)| {
            store.at_message(session, message).map(|it| Some((message, it?))).transpose()
        });
        let (until, head, files) = match kept.next().transpose()? {
            Some((message, (head, files))) => {
                (Some(message), Some(head).filter(|it| !it.is_empty()), files.into())
            }
            None => (None, head_position(&self.root), self.scan()?.files),
        };
        let mut taken_back = BTreeMap::new();
        let is_between = |at: EntryId| at >= first && until.is_none_or(|until| at < until);
        for record in records.iter().filter(|record| is_between(record.position)) {
            for change in
                self.steps(record)?.into_iter().filter(|it| !it.is_ignored).map(|it| it.change)
            {
                taken_back.entry(change.path).or_insert(change.before);
            }
        }
        taken_back.retain(|path, _| path.is_relative());
        Ok(EarlierFiles {
            head,
            is_exact: until == Some(first),
            files,
            taken_back,
            root: self.root.clone(),
        })
    }
}

impl EarlierFiles {
    /// Writes the files into a fresh checkout, other than those that git ignored. Returns the paths
    /// that it could not write, with the cause.
    pub fn write_into(&self, checkout: &FileHistory) -> Result<Vec<(PathBuf, String)>> {
        let fresh = checkout.scan()?.files;
        let differing = fresh.changes_to(&self.files).into_iter().map(|it| (it.path, it.after));
        let wanted: BTreeMap<_, _> = differing.chain(self.taken_back.clone()).collect();
        let change =
            |(path, after): (PathBuf, Item)| PathChange { before: fresh.item(&path), path, after };
        let mut changes = Vec::from_iter(wanted.into_iter().map(change));
        changes.retain(|it| {
            it.before != it.after && it.is_covered() && !self.files.is_ignored(&it.path)
        });
        let keeper = EarlierContent {
            root: &self.root,
            checkout: &checkout.root,
            contents: checkout.contents().into(),
        };
        // A large file that is nowhere any more stays as the commit has it.
        let (changes, lost): (Vec<_>, Vec<_>) = changes
            .into_iter()
            .partition(|it| it.after.is_known() || it.after.describes(&self.root.join(&it.path)));
        let mut failed = restore(&checkout.root, &changes, &keeper, &Permit::for_own_leftovers());
        failed.extend(
            lost.into_iter().map(|it| (it.path, "too large to save, and changed since".into())),
        );
        Ok(failed)
    }
}

struct EarlierContent<'a> {
    root: &'a Path,
    checkout: &'a Path,
    contents: Mutex<Contents<'a>>,
}

impl ContentKeeper for EarlierContent<'_> {
    fn supply(&self, change: &PathChange) -> Result<NewContent> {
        if !change.after.is_known() {
            return Ok(NewContent::CopyOf(self.root.join(&change.path)));
        }
        let content = self.contents.lock().of(change.after);
        content.map(NewContent::Bytes).context("neither git nor clyde still has its content")
    }

    /// The commit has all that a fresh checkout holds.
    fn release(&self, change: &PathChange) -> Result<()> {
        let is_large = !change.before.is_known();
        is_large.then(|| fs::remove_file(self.checkout.join(&change.path))).transpose()?;
        Ok(())
    }
}
