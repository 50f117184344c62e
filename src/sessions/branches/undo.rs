//! The ways back from a session's rewinds and merges.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::store::checkpoints::RecordId;
use crate::store::{EntryId, Journal, Session};

/// Names entries and checkpoints by id, so it means nothing in another store.
pub(in crate::sessions) const UNDO_MARK: &str = "undo";
const MAX_STEPS: usize = 100;

/// The way back from one step.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct UndoRecord {
    pub moved_conversation: bool,
    pub head: Option<EntryId>,
    /// The first of the records to reverse.
    pub record: Option<RecordId>,
    /// The record that the step made, if it was an undo or a redo.
    #[serde(default)]
    pub made: Option<RecordId>,
}

/// Each list ends with the latest.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct UndoHistory {
    pub(super) undo: Vec<UndoRecord>,
    pub(super) redo: Vec<UndoRecord>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UndoStep {
    New,
    Undo,
    Redo,
}

impl UndoHistory {
    pub(super) fn of(session: &Session) -> Self {
        let read = |mark| {
            // 0.1.0 stored only the latest.
            let single = |only| Self { undo: vec![only], redo: Vec::new() };
            Self::deserialize(mark).or_else(|_| UndoRecord::deserialize(mark).map(single)).ok()
        };
        session.setup.marks.get(UNDO_MARK).and_then(read).unwrap_or_default()
    }

    pub(super) fn after(mut self, step: UndoStep, way_back: UndoRecord) -> Self {
        match step {
            UndoStep::New => self.redo.clear(),
            UndoStep::Undo => drop(self.undo.pop()),
            UndoStep::Redo => drop(self.redo.pop()),
        }
        if step == UndoStep::Undo { &mut self.redo } else { &mut self.undo }.push(way_back);
        self.undo.drain(..self.undo.len().saturating_sub(MAX_STEPS));
        self
    }

    pub(super) fn leave_in(&self, journal: &mut Journal) -> Result<()> {
        let mark = serde_json::to_value(self)?;
        journal.change_setup(|setup| drop(setup.marks.insert(UNDO_MARK.into(), mark)))
    }
}
