//! Taking files and conversation back: first a plan that can be shown, then carrying it out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::folder::parent_of;
use super::listing;
use crate::conversation::{Block, Context, Message};
use crate::error::usage;
use crate::store::checkpoints::{
    CheckpointRecord, Checkpoints, FileHistory, RecordId, RecordKind, RecordedEdit, Reversal,
};
use crate::store::{Entry, EntryId, Journal, UserRequest};
use crate::text::{count, one_line};
use crate::workspace::PathChange;

/// Names entries and checkpoints by id, so it means nothing in another store.
pub(in crate::sessions) const UNDO_MARK: &str = "undo";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RewindScope {
    #[default]
    Both,
    Files,
    Conversation,
}

#[derive(Clone, Copy, Debug)]
pub enum RewindTarget {
    /// The state before this message of the user's, counted from 1. `None` is the last.
    Message { number: Option<usize>, scope: RewindScope },
    /// The state before the latest rewind, undo or merge.
    Undo,
}

/// A message that can be rewound to.
#[derive(Debug, Serialize)]
pub struct RewindPoint {
    pub number: usize,
    pub text: String,
    /// The files that its turn changed.
    pub files: Vec<String>,
}

pub struct RewindPlan {
    goal: String,
    conversation: Option<HeadMove>,
    files: Option<FileRewind>,
}

struct HeadMove {
    head: Option<EntryId>,
    removed: usize,
    returned: usize,
    draft: Option<String>,
}

struct FileRewind {
    reversal: Reversal,
    from: Option<RecordId>,
    position: EntryId,
}

pub struct Rewound {
    pub summary: String,
    /// The message that was taken back, to edit and send again.
    pub draft: Option<String>,
    /// False if a file could not be restored. One that was left alone does not count.
    pub complete: bool,
}

/// The way back from the latest rewind or merge.
#[derive(Serialize, Deserialize)]
pub(super) struct UndoRecord {
    pub moved_conversation: bool,
    pub head: Option<EntryId>,
    pub record: Option<RecordId>,
}

impl UndoRecord {
    pub fn leave_in(self, journal: &mut Journal) -> Result<()> {
        let mark = serde_json::to_value(self)?;
        journal.change_setup(|setup| drop(setup.marks.insert(UNDO_MARK.into(), mark)))
    }
}

pub fn points(journal: &Journal, checkpoints: &Checkpoints) -> Result<Vec<RewindPoint>> {
    let history = checkpoints.history();
    let requests = journal.store().requests(journal.session().head)?;
    let mut records = history.settled_records()?;
    records.extend(inherited_records(journal, history, &requests)?);
    let mut files = HashMap::<EntryId, BTreeSet<String>>::new();
    for record in records.iter().filter(|record| !record.is_rewind()) {
        let changes = history.steps(record)?.into_iter().map(|step| step.change);
        let paths = changes.filter(PathChange::is_of_file).map(|it| it.path.display().to_string());
        files.entry(record.position).or_default().extend(paths);
    }
    let point = |(request, number): (&UserRequest, usize)| {
        let files = files.remove(&request.id).into_iter().flatten().collect();
        RewindPoint { number, text: request.message.shown_text(), files }
    };
    Ok(requests.iter().zip(1..).map(point).collect())
}

/// `overwrite` also restores the files that may hold someone else's work.
pub fn plan(
    journal: &Journal,
    checkpoints: &Checkpoints,
    target: RewindTarget,
    overwrite: bool,
) -> Result<RewindPlan> {
    let (history, session) = (checkpoints.history(), journal.session());
    let name = &session.name;
    let requests = journal.store().requests(session.head)?;
    let reverse = |mut inherited: Vec<CheckpointRecord>,
                   is_first: &dyn Fn(&CheckpointRecord) -> bool| {
        let mut own = history.settled_records()?;
        let newest = own.iter().map(|record| record.position).chain(session.head).max();
        own.drain(..own.iter().position(is_first).unwrap_or(own.len()));
        let from = own.first().map(|record| record.id);
        inherited.append(&mut own);
        let reversal = history.reversal(&inherited, overwrite)?;
        anyhow::Ok(FileRewind { reversal, from, position: newest.unwrap_or(EntryId(0)) })
    };
    let move_to = |head, draft| {
        let then = journal.store().requests(head)?;
        let common = requests.iter().zip(&then).take_while(|(a, b)| a.id == b.id).count();
        let (removed, returned) = (requests.len() - common, then.len() - common);
        anyhow::Ok(HeadMove { head, removed, returned, draft })
    };
    match target {
        RewindTarget::Message { number, scope } => {
            if requests.is_empty() {
                bail!("{name} has no message to rewind");
            }
            let number = number.unwrap_or(requests.len());
            let request = number.checked_sub(1).and_then(|index| requests.get(index));
            let request = request.ok_or_else(|| {
                let last = requests.len();
                usage(format!("{name} has no message {number}; choose one from 1 to {last}"))
            })?;
            let files = (scope != RewindScope::Conversation).then(|| {
                let mut inherited = inherited_records(journal, history, &requests)?;
                inherited.retain(|record| record.position >= request.id);
                reverse(inherited, &|record| record.position >= request.id)
            });
            // Anything else may have been typed with a stand-in for a paste.
            let command = request.message.typed.clone().filter(|typed| typed.starts_with('!'));
            let draft = Some(command.unwrap_or_else(|| request.message.text()));
            let conversation =
                (scope != RewindScope::Files).then(|| move_to(request.before, draft));
            let words = one_line(&request.message.shown_text(), 60);
            let goal = format!("before message {number} (\"{words}\")");
            Ok(RewindPlan {
                goal,
                conversation: conversation.transpose()?,
                files: files.transpose()?,
            })
        }
        RewindTarget::Undo => {
            let undo =
                session.setup.marks.get(UNDO_MARK).and_then(|m| UndoRecord::deserialize(m).ok());
            let undo = undo.with_context(|| format!("{name} has no rewind or merge to undo"))?;
            let files = undo.record.map(|id| reverse(Vec::new(), &|record| record.id >= id));
            let conversation = undo.moved_conversation.then(|| move_to(undo.head, None));
            let goal = "before the last rewind or merge".into();
            Ok(RewindPlan {
                goal,
                conversation: conversation.transpose()?,
                files: files.transpose()?,
            })
        }
    }
}

/// What the session's ancestors recorded for the messages that it has or had, oldest first.
fn inherited_records(
    journal: &Journal,
    history: &FileHistory,
    requests: &[UserRequest],
) -> Result<Vec<CheckpointRecord>> {
    let session = journal.session();
    if session.parent.is_none() {
        return Ok(Vec::new());
    }
    let mut messages: HashSet<_> = requests.iter().map(|request| request.id).collect();
    // Reversing one of its rewinds brings back the work of the messages that it took away.
    for record in history.records_of(&session.uuid)?.iter().filter(|record| record.is_rewind()) {
        let then = journal.store().requests(Some(record.position))?;
        messages.extend(then.iter().map(|request| request.id));
    }
    let mut seen = HashSet::from([session.uuid.clone()]);
    let (mut next, mut records) = (parent_of(journal.store(), session)?, Vec::new());
    while let Some(ancestor) = next.filter(|found| seen.insert(found.uuid.clone())) {
        records.extend(history.records_of(&ancestor.uuid)?);
        next = parent_of(journal.store(), &ancestor)?;
    }
    records.retain(|record| messages.contains(&record.position) && !record.is_rewind());
    records.sort_by_key(|record| record.id);
    Ok(records)
}

pub fn apply(
    plan: RewindPlan,
    journal: &mut Journal,
    checkpoints: &Checkpoints,
) -> Result<Rewound> {
    let history = checkpoints.history();
    let RewindPlan { goal, conversation, files } = plan;
    let record = files.as_ref().map(|FileRewind { reversal, from, position }| {
        let kind = RecordKind::Rewind { from: *from };
        let edit = RecordedEdit { kind, position: *position, changes: &reversal.changes };
        history.prepare(edit, Vec::new())
    });
    // The way back is stored before anything moves, so a crash from here on can be undone.
    let (head, record) = (journal.session().head, record.transpose()?);
    UndoRecord { moved_conversation: conversation.is_some(), head, record }.leave_in(journal)?;

    let reversal = files.map(|files| files.reversal).unwrap_or_default();
    let failed = history.carry_out(&reversal.changes);
    let unwritten: HashSet<_> = failed.iter().map(|(path, _)| path).collect();
    let restored: Vec<_> =
        listing::files(&reversal.changes).filter(|it| !unwritten.contains(&it.path)).collect();
    if let Some(HeadMove { head, .. }) = conversation {
        journal.move_head(head)?;
    } else if !restored.is_empty() {
        let mut note = format!("The user put these files back as they were {goal}:");
        listing::lines(&mut note, restored.iter().map(|change| change.path.display().to_string()))?;
        let note = Message::user(vec![Block::Context(Context::new("rewind", note))]);
        journal.append(vec![Entry::Message(Arc::new(note))])?;
    }
    journal.sync()?;

    let what = match (record, &conversation) {
        (None, _) => "the conversation".into(),
        (Some(_), Some(_)) if restored.is_empty() => "the conversation".into(),
        (Some(_), None) => count(restored.len(), "file"),
        (Some(_), Some(_)) => format!("the conversation and {}", count(restored.len(), "file")),
    };
    let mut summary = format!("Rewound {what} to {goal}.");
    listing::lines(&mut summary, listing::reasons(&failed).map(|line| format!("failed: {line}")))?;
    let complete = failed.is_empty() && reversal.lost.is_empty();
    Ok(Rewound { summary, draft: conversation.and_then(|moved| moved.draft), complete })
}

impl RewindPlan {
    pub fn leaves_files_alone(&self) -> bool {
        self.files.as_ref().is_some_and(|files| !files.reversal.left_alone.is_empty())
    }

    pub fn to_json(&self) -> Value {
        let nothing = Reversal::default();
        let Reversal { changes, left_alone, lost, gaps } =
            self.files.as_ref().map_or(&nothing, |files| &files.reversal);
        json!({
            "messagesRemoved": self.conversation.as_ref().map_or(0, |moved| moved.removed),
            "messagesReturned": self.conversation.as_ref().map_or(0, |moved| moved.returned),
            "files": listing::actions_json(changes),
            "leftAlone": listing::reasons_json(left_alone),
            "lost": listing::reasons_json(lost),
            "partial": gaps,
        })
    }
}

impl fmt::Display for RewindPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rewind to {}:", self.goal)?;
        if let Some(HeadMove { removed, returned, .. }) = self.conversation {
            for (verb, number) in [("take back", removed), ("bring back", returned)] {
                if number > 0 {
                    write!(f, "\n  {verb} {}", count(number, "message"))?;
                }
            }
        }
        let Some(FileRewind { reversal, .. }) = &self.files else { return Ok(()) };
        if listing::files(&reversal.changes).next().is_none() {
            f.write_str("\n  change no file")?;
        }
        listing::lines(f, listing::actions(&reversal.changes))?;
        for (heading, files) in
            [("Left alone", &reversal.left_alone), ("Cannot be restored", &reversal.lost)]
        {
            if !files.is_empty() {
                write!(f, "\n{heading}:")?;
                listing::lines(f, listing::reasons(files))?;
            }
        }
        reversal.gaps.iter().try_for_each(|gap| write!(f, "\nPartial: {gap}."))
    }
}
