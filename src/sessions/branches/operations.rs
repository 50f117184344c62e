//! The operations that change files, as they are written down before they begin.
//!
//! To add one, give it a variant here, and say in `archive/recovery.rs` how the next command
//! finishes or undoes it.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::listing;
use super::undo::UndoHistory;
use crate::store::checkpoints::{
    FileHistory, PendingOperation, RecordId, RecordKind, ReversalMode,
};
use crate::store::{EntryId, Journal, Session, SessionState, Store};
use crate::workspace::{WorktreeRemains, draft_of};

#[derive(Serialize, Deserialize)]
pub struct OperationRecord {
    /// The folder of the session store.
    pub store: OsString,
    pub operation: Operation,
}

#[derive(Serialize, Deserialize)]
pub enum Operation {
    /// A rewind or merge. After a crash it is undone.
    Edit(RestorePoint),
    /// Making a worktree. After a crash it is undone, unless a session has the worktree.
    Creation { root: OsString, main: OsString },
    /// Checking out a session's worktree again. It is undone, but its branch stays.
    Revival { root: OsString, main: OsString },
    /// Deleting a session. After a crash it is finished, if the worktree had left its place.
    Deletion { session: String, remains: WorktreeRemains },
    /// A sync, or a landing on the branch `target` or its undoing. Half a step of it is undone.
    Landing { main: OsString, target: String, worktree: Option<LandingStart> },
}

/// The worktree that a session has begun to sync or land.
#[derive(Serialize, Deserialize)]
pub struct LandingStart {
    pub session: String,
    pub root: OsString,
    pub first_record: RecordId,
}

/// How a session stood before a rewind or merge.
#[derive(Clone, Serialize, Deserialize)]
pub struct RestorePoint {
    /// Such as "rewind".
    pub what: String,
    pub session: String,
    head: Option<EntryId>,
    undo: UndoHistory,
    first_record: RecordId,
}

/// An operation that has been written down. Unless it is finished, the next command takes it up.
pub struct BegunOperation(Option<PendingOperation>);

impl Operation {
    /// An incognito session, which has neither folder, leaves nothing to take up.
    pub fn begin(self, checkpoints: Option<&Path>, store: &Store) -> Result<BegunOperation> {
        let write = |(checkpoints, store): (&Path, &Path)| {
            let record = OperationRecord { store: store.into(), operation: self };
            PendingOperation::begin(checkpoints, &record)
        };
        let folders = checkpoints.zip(store.file().and_then(Path::parent));
        Ok(BegunOperation(folders.map(write).transpose()?))
    }
}

impl BegunOperation {
    pub fn finish(self) -> Result<()> {
        self.0.map_or(Ok(()), PendingOperation::finish)
    }
}

/// Does all of `work` or none: after an error or a kill, the session's files and conversation are
/// put back. `work` must change files only through [`FileHistory::prepare`].
pub(super) fn all_or_nothing<T>(
    what: &str,
    journal: &mut Journal,
    history: &FileHistory,
    work: impl FnOnce(&mut Journal) -> Result<T>,
) -> Result<T> {
    let session = journal.session();
    let start = RestorePoint {
        what: what.into(),
        session: session.uuid.clone(),
        head: session.head,
        undo: UndoHistory::of(session),
        first_record: history.next_record()?,
    };
    let begun = Operation::Edit(start.clone()).begin(history.folder(), journal.store())?;
    let done = work(journal).and_then(|done| journal.sync().map(|()| done));
    let done = match done {
        Ok(done) => Ok(done),
        Err(error) => match start.go_back(journal, history) {
            Ok(left) => {
                Err(anyhow!("the {what} was not made: {error:#}{}", left.unwrap_or_default()))
            }
            Err(why) => bail!("{error:#}; and the {what} could not be taken back yet: {why:#}"),
        },
    };
    begun.finish().and(done)
}

/// A session that waits at an ask is in the middle of a turn, even if it has no process.
pub fn require_no_ask(session: &Session) -> Result<()> {
    if session.state == SessionState::Asking {
        let (name, quoted) = (&session.name, shlex::try_quote(&session.name)?);
        bail!(
            "{name} waits for an answer; `clyde wait {quoted}` shows the ask, and \
             `clyde stop {quoted}` ends the turn"
        );
    }
    Ok(())
}

/// Fails if any of the changes could not be made.
pub(super) fn require_all(failed: &[(std::path::PathBuf, String)]) -> Result<()> {
    let mut lines = String::new();
    listing::lines(&mut lines, listing::reasons(failed))?;
    if failed.is_empty() { Ok(()) } else { bail!("these could not be written:{lines}") }
}

impl RestorePoint {
    /// Returns lines that name the files which have been changed since, and so stay. `None` if the
    /// session has had a turn since, and so nothing is done.
    pub fn go_back(&self, journal: &mut Journal, history: &FileHistory) -> Result<Option<String>> {
        let mut records = history.records_of(&self.session)?;
        records.retain(|record| record.id >= self.first_record);
        if records.iter().any(|record| record.facts.kind == RecordKind::Turn) {
            return Ok(None);
        }
        let mut left = String::new();
        if let Some(last) = records.last() {
            for record in &records {
                for step in history.steps(record)? {
                    let _ = fs::remove_file(draft_of(&history.root().join(step.change.path)));
                }
            }
            let reversal = history.reversal(&records, ReversalMode::Interrupted)?;
            let kind = RecordKind::Rewind { from: Some(self.first_record) };
            let failed = history.prepare(kind, last.position, &reversal.edit)?.carry_out();
            let stay =
                listing::reasons(&reversal.left_alone).chain(listing::reasons(&reversal.lost));
            listing::lines(&mut left, stay.chain(listing::reasons(&failed)))?;
        }
        if journal.session().head != self.head {
            journal.move_head(self.head)?;
        }
        self.undo.leave_in(journal)?;
        journal.sync()?;
        Ok(Some(if left.is_empty() { left } else { format!("\nThese were not put back:{left}") }))
    }
}
