//! Bringing a fork's files and findings into its parent.

use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::diff::start_of;
use super::folder::{folder_of, history_of, parent_of};
use super::listing;
use super::rewind::UndoRecord;
use super::three_way::{self, PathMerge};
use crate::config::Paths;
use crate::conversation::{Block, Context, Message, Role};
use crate::error::usage;
use crate::spec::SessionSpec;
use crate::store::checkpoints::{FileHistory, RecordKind, RecordedEdit};
use crate::store::{Entry, Session, Store};
use crate::text::{clip, count, one_line};
use crate::workspace::{Copies, Item, PathChange, Snapshot};

const MAX_ANSWER_CHARACTERS: usize = 4_000;
const SAME_LINES: &str = "both sides changed the same lines";

#[derive(Default)]
pub struct MergePlan {
    pub fork: String,
    /// The session whose conversation has the merge as a step.
    pub receiver: String,
    pub folder: PathBuf,
    /// Relative to `folder`.
    pub changes: Vec<PathChange>,
    pub conflicts: Vec<(PathBuf, String)>,
    /// False if conflicts stopped it, or there was nothing new.
    pub applied: bool,
}

/// The session that records a merge of `fork`: its parent or, if it has none, the fork itself.
pub(super) fn receiver_of(store: &Store, fork: &Session) -> Result<Session> {
    Ok(parent_of(store, fork)?.unwrap_or_else(|| fork.clone()))
}

/// With `markers`, conflicts do not stop the merge.
pub fn merge(
    paths: &Paths,
    spec: &SessionSpec,
    store: &Store,
    fork: &Session,
    markers: bool,
) -> Result<MergePlan> {
    let name = &fork.name;
    if let Some(process) = fork.running {
        bail!("{name} is open in process {process}; merge it when that has ended");
    }
    let receiver = receiver_of(store, fork)?;
    let has_parent = receiver.uuid != fork.uuid;
    if !has_parent && fork.setup.worktree.is_none() {
        return Err(usage(format!("{name} has no parent and no worktree, so nothing to merge")));
    }
    let folder = if has_parent { folder_of(paths, &receiver)? } else { paths.project.main.clone() };
    let mut journal = store.resume(&receiver)?;
    let (ours, theirs) = (history_of(paths, spec, &receiver)?, history_of(paths, spec, fork)?);
    ours.settled_records()?;

    let receiver = receiver.name;
    let mut merge = MergePlan { fork: name.clone(), receiver, folder, ..MergePlan::default() };
    let (mut made, mut source) = (Copies::new(), None);
    if theirs.root() != merge.folder {
        let base = ours.last_merge_of(&fork.uuid)?.map_or_else(|| start_of(&theirs, fork), Ok)?;
        made = merge.plan(&theirs, &base, &source.insert(theirs.scan()?).files);
    }
    if !merge.conflicts.is_empty() && !markers {
        return Ok(merge);
    }
    let found = if has_parent { findings(store, fork, journal.session())? } else { String::new() };
    let told = |message: &Arc<Message>| {
        message.contexts().any(|note| note.topic == "merge" && note.text.starts_with(&found))
    };
    if merge.changes.is_empty() && (found.is_empty() || journal.window().messages.iter().any(told))
    {
        return Ok(merge);
    }

    // As one of the user's messages, the merge has a number to rewind to.
    let said = Block::Text(format!("I merged the session {name}."));
    let account = Block::Context(Context::new("merge", format!("{found}{merge}")));
    let head = journal.session().head;
    let position =
        journal.append(vec![Entry::Message(Message::user(vec![account, said]).into())])?;
    let prefix = if ours.root() == merge.folder { "".as_ref() } else { merge.folder.as_path() };
    let placed = |change: &PathChange| PathChange { path: prefix.join(&change.path), ..*change };
    let changes: Vec<_> = merge.changes.iter().map(placed).collect();
    // What was left out must be offered again by the next merge.
    let source =
        source.as_ref().filter(|_| merge.conflicts.iter().all(|(_, why)| why == SAME_LINES));
    let kind = RecordKind::Merge { fork: fork.uuid.clone() };
    let record = match ours.prepare(RecordedEdit { kind, position, changes: &changes }, made) {
        Ok(record) => record,
        Err(error) => return journal.move_head(head).and(Err(error)),
    };
    UndoRecord { moved_conversation: true, head, record: Some(record) }.leave_in(&mut journal)?;
    let failed = ours.carry_out(&changes);
    journal.sync()?;
    if let Some((path, why)) = failed.first() {
        let (path, receiver) = (path.display(), shlex::try_quote(&merge.receiver)?);
        bail!("cannot write {path}: {why}; `clyde rewind {receiver} --undo` takes the merge back");
    }
    source.map(|source| ours.finish_merge(record, source)).transpose()?;
    Ok(MergePlan { applied: true, ..merge })
}

impl MergePlan {
    /// Fills in the changes and conflicts, and returns the content that merging made.
    fn plan(&mut self, theirs: &FileHistory, base: &Snapshot, now: &Snapshot) -> Copies {
        let (mut contents, mut made) = (theirs.contents(), Copies::new());
        let mut planned = BTreeMap::new();
        for change in base.changes_to(now).into_iter().filter(PathChange::is_covered) {
            let ours = Item::read(&self.folder.join(&change.path));
            let (before, path) = (ours.0, change.path.clone());
            let our_label = if self.receiver == self.fork { "checkout" } else { &self.receiver };
            let after =
                match three_way::resolve(&change, ours, &mut contents, [our_label, &self.fork]) {
                    PathMerge::KeepOurs => continue,
                    PathMerge::TakeTheirs => change.after,
                    PathMerge::Combined { item, content, has_markers } => {
                        made.extend(item.content().map(|id| (id, content)));
                        self.conflicts
                            .extend(has_markers.then(|| (path.clone(), SAME_LINES.into())));
                        item
                    }
                    PathMerge::Conflict(why) => {
                        self.conflicts.push((path, why.into()));
                        continue;
                    }
                };
            if before != after {
                planned.insert(path.clone(), PathChange { path, before, after });
            }
        }
        for change in planned.values() {
            match self.obstacle(change, &planned) {
                Some(path) => {
                    let why = format!("{} is in its way", path.display());
                    self.conflicts.push((change.path.clone(), why));
                }
                None => self.changes.push(change.clone()),
            }
        }
        made
    }

    /// A file where the change needs a folder, or one inside a folder that it replaces.
    fn obstacle(
        &self,
        change: &PathChange,
        planned: &BTreeMap<PathBuf, PathChange>,
    ) -> Option<PathBuf> {
        if change.after == Item::Absent {
            return None;
        }
        let stays = |path: &Path| !planned.contains_key(path);
        let is_no_folder = |path: &Path| {
            self.folder.join(path).symlink_metadata().is_ok_and(|about| !about.is_dir())
        };
        let above = change.path.ancestors().skip(1).find(|path| stays(path) && is_no_folder(path));
        above.map(Path::to_owned).or_else(|| {
            let replaces_folder = change.before.is_folder() && !change.after.is_folder();
            let mut inside = ignore::WalkBuilder::new(self.folder.join(&change.path));
            let inside = replaces_folder.then(|| inside.standard_filters(false).build())?.flatten();
            let relative = |path: &Path| path.strip_prefix(&self.folder).ok().map(Path::to_owned);
            inside.filter_map(|entry| relative(entry.path())).find(|path| stays(path))
        })
    }

    pub fn conflict_lines(&self) -> String {
        listing::reasons(&self.conflicts).map(|line| format!("\n  {line}")).collect()
    }

    pub fn to_json(&self) -> Value {
        json!({
            "merged": self.applied,
            "into": self.receiver,
            "files": listing::actions_json(&self.changes),
            "conflicts": listing::reasons_json(&self.conflicts),
        })
    }
}

impl fmt::Display for MergePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = count(listing::files(&self.changes).count(), "file");
        write!(f, "Merged {}: {files} changed in {}", self.fork, self.folder.display())?;
        listing::lines(f, listing::actions(&self.changes))?;
        if !self.conflicts.is_empty() {
            write!(f, "\nConflicts to resolve:{}", self.conflict_lines())?;
        }
        Ok(())
    }
}

/// What the fork was asked and how it last answered, in its own words. Empty if it did nothing.
fn findings(store: &Store, fork: &Session, parent: &Session) -> Result<String> {
    let shared: HashSet<_> = store.requests(parent.head)?.iter().map(|said| said.id).collect();
    let mut asked = store.requests(fork.head)?;
    asked.retain(|request| !shared.contains(&request.id));
    let Some(first) = asked.first() else { return Ok(String::new()) };
    let mut account = format!("In the fork {}, the user asked:", fork.name);
    listing::lines(
        &mut account,
        asked.iter().map(|request| one_line(&request.message.text(), 300)),
    )?;
    let window = store.window(fork.head)?;
    let latest_first = window.ids.iter().zip(&window.messages).rev();
    let mut answers = latest_first
        .filter(|(id, message)| **id > first.id && message.role == Role::Assistant)
        .map(|(_, message)| message.text());
    if let Some(answer) = answers.find(|answer| !answer.trim().is_empty()) {
        write!(account, "\nIts last answer:\n{}", clip(&answer, MAX_ANSWER_CHARACTERS))?;
    }
    Ok(account + "\n\n")
}
