//! Taking files and conversation back: first a plan that can be shown, then carrying it out.

mod display;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use serde::Serialize;

use super::listing;
use super::operations::{all_or_nothing, require_all};
use super::undo::{UndoHistory, UndoRecord, UndoStep};
use crate::conversation::{Block, Context, Message};
use crate::error::usage;
use crate::store::checkpoints::{
    CheckpointRecord, Checkpoints, FileHistory, RecordId, RecordKind, Reversal, ReversalMode,
};
use crate::store::{Entry, EntryId, Journal, Session, Store, UserRequest, is_from_landing};
use crate::text::{count, one_line};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RewindScope {
    #[default]
    Both,
    Files,
    Conversation,
}

#[derive(Clone, Copy, Debug)]
pub enum RewindTarget {
    /// The state before this message of the user's, counted from 1. `None` is the last that a
    /// sync or landing did not send.
    Message { number: Option<usize>, scope: RewindScope },
    /// The state before the latest rewind or merge that is not undone. With none, it redoes.
    Undo,
    /// The state before the latest undo.
    Redo,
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
    step: UndoStep,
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
    /// If this only takes back an undo or redo: where that one's reversal began.
    resumes: Option<RecordId>,
    position: EntryId,
}

pub struct RewindOutcome {
    pub summary: String,
    /// The message that was taken back, to edit and send again.
    pub draft: Option<String>,
    /// Whether an undo was made, so that a redo takes it back.
    pub was_undo: bool,
    /// False if a file could not be restored. One that was left alone does not count.
    pub complete: bool,
}

pub fn points(journal: &Journal, checkpoints: &Checkpoints) -> Result<Vec<RewindPoint>> {
    let history = checkpoints.history();
    let requests = journal.store().requests(journal.session().head)?;
    let mut records = history.settled_records()?;
    records.extend(inherited_records(journal.store(), journal.session(), history, &requests)?);
    let mut files = HashMap::<EntryId, BTreeSet<String>>::new();
    for record in records.iter().filter(|record| !record.is_rewind()) {
        let steps = history.steps(record)?.into_iter();
        let own = steps.filter(|step| step.cause.may_be_own() && step.change.is_of_file());
        let paths = own.map(|step| step.change.path.display().to_string());
        files.entry(record.position).or_default().extend(paths);
    }
    let point = |(request, number): (&UserRequest, usize)| {
        let files = files.remove(&request.id).into_iter().flatten().collect();
        RewindPoint { number, text: request.message.shown_text(), files }
    };
    let points = requests.iter().zip(1..).map(point);
    // A command of the user's that changed nothing is no point to go back to.
    Ok(points.filter(|point| !(point.text.starts_with('!') && point.files.is_empty())).collect())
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
        let mode = if overwrite { ReversalMode::Overwrite } else { ReversalMode::Careful };
        let reversal = history.reversal(&inherited, mode)?;
        anyhow::Ok(FileRewind {
            reversal,
            from,
            resumes: None,
            position: newest.unwrap_or(EntryId(0)),
        })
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
            let own = requests.iter().rposition(|request| !is_from_landing(&request.message));
            let number = number.unwrap_or(own.map_or(requests.len(), |index| index + 1));
            let request = number.checked_sub(1).and_then(|index| requests.get(index));
            let request = request.ok_or_else(|| {
                let last = requests.len();
                usage(format!("{name} has no message {number}; choose one from 1 to {last}"))
            })?;
            let files = (scope != RewindScope::Conversation).then(|| {
                let mut inherited =
                    inherited_records(journal.store(), journal.session(), history, &requests)?;
                inherited.retain(|record| record.position >= request.id);
                let mut files = reverse(inherited, &|record| record.position >= request.id)?;
                for (owner, message, _) in history.unrecorded() {
                    let number = requests.iter().position(|it| it.id == message);
                    if let Some(index) = number.filter(|_| message >= request.id)
                        && journal.store().find_by_uuid(&owner)?.is_some()
                    {
                        let gap =
                            format!("no checkpoint could be stored for message {}", index + 1);
                        files.reversal.gaps.insert(gap);
                    }
                }
                anyhow::Ok(files)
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
                step: UndoStep::New,
                conversation: conversation.transpose()?,
                files: files.transpose()?,
            })
        }
        RewindTarget::Undo | RewindTarget::Redo => {
            let UndoHistory { undo, redo } = UndoHistory::of(session);
            let (step, undo, goal) = match (target, undo.last()) {
                (RewindTarget::Undo, Some(undo)) => {
                    (UndoStep::Undo, Some(undo), "the last rewind or merge")
                }
                _ => (UndoStep::Redo, redo.last(), "the last undo"),
            };
            let wanted = if matches!(target, RewindTarget::Undo) {
                "rewind or merge to undo"
            } else {
                "undo to take back"
            };
            let undo = undo.with_context(|| format!("{name} has no {wanted}"))?;
            let files = undo.record.map(|id| {
                let files = reverse(Vec::new(), &|record| record.id >= id)?;
                let latest = history.records_of(&session.uuid)?.pop();
                let resumes = latest.filter(|it| Some(it.id) == undo.made).and_then(|it| match it
                    .facts
                    .kind
                {
                    RecordKind::Rewind { from } => from,
                    _ => None,
                });
                anyhow::Ok(FileRewind { resumes, ..files })
            });
            let conversation = undo.moved_conversation.then(|| move_to(undo.head, None));
            Ok(RewindPlan {
                goal: format!("before {goal}"),
                step,
                conversation: conversation.transpose()?,
                files: files.transpose()?,
            })
        }
    }
}

/// What other sessions, even deleted ones, recorded for the messages that this one has or had.
/// Oldest first.
pub(super) fn inherited_records(
    store: &Store,
    session: &Session,
    history: &FileHistory,
    requests: &[UserRequest],
) -> Result<Vec<CheckpointRecord>> {
    let mut messages: HashSet<_> = requests.iter().map(|request| request.id).collect();
    // Reversing one of its rewinds brings back the work of the messages that it took away.
    let rewinds =
        history.records_of(&session.uuid)?.into_iter().filter(CheckpointRecord::is_rewind);
    for position in rewinds.map(|record| record.position).collect::<HashSet<_>>() {
        if store.has_entry(position)? {
            messages.extend(store.requests(Some(position))?.iter().map(|request| request.id));
        }
    }
    let mut records = history.records_at(&messages)?;
    // Another store numbers its messages in the same way.
    let mut owners = HashSet::from([store.heirs()]);
    for owner in records.iter().map(|record| &record.session).collect::<HashSet<_>>() {
        owners.extend(store.find_by_uuid(owner)?.map(|owner| owner.uuid));
    }
    records
        .retain(|it| it.session != session.uuid && owners.contains(&it.session) && !it.is_rewind());
    Ok(records)
}

pub fn apply(
    plan: RewindPlan,
    journal: &mut Journal,
    checkpoints: &Checkpoints,
) -> Result<RewindOutcome> {
    let history = checkpoints.history();
    let RewindPlan { goal, step, conversation, files } = plan;
    let changes = files.iter().flat_map(|files| listing::files(&files.reversal.edit.changes));
    let restored: Vec<_> = changes.map(|change| change.path.display().to_string()).collect();
    let work = |journal: &mut Journal| {
        let (head, undo) = (journal.session().head, UndoHistory::of(journal.session()));
        let (mut record, mut set_aside) = (None, Vec::new());
        if let Some(FileRewind { reversal, from, position, .. }) = &files {
            let prepared =
                history.prepare(RecordKind::Rewind { from: *from }, *position, &reversal.edit)?;
            reversal.repairs.carry_out()?;
            require_all(&prepared.carry_out())?;
            (record, set_aside) = (Some(prepared.record), prepared.set_aside());
        }
        if let Some(HeadMove { head, .. }) = conversation {
            journal.move_head(head)?;
        } else if !restored.is_empty() {
            let mut note = format!("The user put these files back as they were {goal}:");
            listing::lines(&mut note, restored.iter().cloned())?;
            let note = Message::user(vec![Block::Context(Context::new("rewind", note))]);
            journal.append(vec![Entry::Message(Arc::new(note))])?;
        }
        // Repeating a step must also reach the files that it left alone the first time.
        let (made, resumes) =
            (record.filter(|_| step != UndoStep::New), files.as_ref().and_then(|it| it.resumes));
        let way_back = UndoRecord {
            moved_conversation: conversation.is_some(),
            head,
            record: resumes.or(record),
            made,
        };
        undo.after(step, way_back).leave_in(journal)?;
        journal.sync().map(|()| set_aside)
    };
    // The conversation alone needs no checkpoints, which may be damaged.
    let set_aside = match files {
        Some(_) => all_or_nothing("rewind", journal, history, work)?,
        None => work(journal)?,
    };
    let what = match (&conversation, restored.len()) {
        (Some(_), 0) => "the conversation".into(),
        (Some(_), files) => format!("the conversation and {}", count(files, "file")),
        (None, files) => count(files, "file"),
    };
    let mut summary = format!("Rewound {what} to {goal}.");
    if !set_aside.is_empty() {
        write!(summary, "\nThese may be the only copies, and so were moved aside:")?;
        listing::lines(&mut summary, set_aside.iter().map(|file| file.display().to_string()))?;
    }
    Ok(RewindOutcome {
        summary,
        draft: conversation.and_then(|moved| moved.draft),
        was_undo: step == UndoStep::Undo,
        complete: files.is_none_or(|it| it.reversal.lost.is_empty() && !it.reversal.has_dropped),
    })
}

impl RewindPlan {
    /// Whether `overwrite` would restore more.
    pub fn leaves_files_alone(&self) -> bool {
        self.files.as_ref().is_some_and(|files| files.reversal.can_overwrite)
    }
}
