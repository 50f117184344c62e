//! Bringing a fork's files and findings into its parent.

mod display;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::folder::{history_at, history_of, receiver_of, target_of};
use super::listing;
use super::operations::{all_or_nothing, require_all, require_no_ask};
use super::renames::{self, AlignedChange};
use super::three_way::{self, PathMerge};
use super::undo::{UndoHistory, UndoRecord, UndoStep};
use super::work::WorktreeChanges;
use crate::config::Paths;
use crate::conversation::{Block, Context, Message, Role};
use crate::error::usage;
use crate::spec::SessionSpec;
use crate::store::checkpoints::{FileEdit, FileHistory, LargeSource, RecordKind};
use crate::store::{Entry, Journal, Session, Store};
use crate::text::{clip, one_line};
use crate::workspace::generated::is_litter;
use crate::workspace::transfer::same_content;
use crate::workspace::{
    Copies, Item, PathChange, Project, Worktree, add_missing_folders, git_in, take_obstructed,
};

const MAX_ANSWER_CHARACTERS: usize = 4_000;
const SAME_LINES: &str = "both sides changed the same lines";

#[derive(Default)]
pub struct MergePlan {
    pub fork: String,
    /// The session whose conversation has the merge as a step.
    pub receiver: String,
    pub folder: PathBuf,
    /// The branch that is checked out in `folder`.
    branch: Option<String>,
    /// Relative to `folder`.
    pub changes: Vec<PathChange>,
    pub conflicts: Vec<(PathBuf, String)>,
    /// Uncommitted files that the fork began with and `folder` no longer has.
    pub left_out: Vec<PathBuf>,
    /// Files whose uncommitted change the fork has only stashed or dropped. They stay as they are.
    put_away: Vec<PathBuf>,
    /// The fork's own branch, if it has checked out something else.
    branch_left: Option<String>,
    /// The files that are followed from one name to another.
    renamed: Vec<(PathBuf, PathBuf)>,
    /// How many of the fork's commits the branch lacks. A merge brings only their files.
    commits_left: usize,
    is_dry_run: bool,
    /// False if conflicts stop it, or there is nothing new.
    pub has_news: bool,
    pub applied: bool,
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct MergeOptions {
    /// On a conflict, merge the rest and leave conflict markers
    #[arg(long)]
    pub markers: bool,
    /// Also bring what the fork began with or an earlier merge brought, and the parent no longer has
    #[arg(long)]
    pub again: bool,
    /// Show what would change, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
}

/// `own` is the journal of a session that this process has open.
pub fn merge(
    paths: &Paths,
    spec: &SessionSpec,
    store: &Store,
    fork: &Session,
    options: MergeOptions,
    own: Option<&mut Journal>,
) -> Result<MergePlan> {
    let name = &fork.name;
    let is_own = own.as_ref().is_some_and(|journal| journal.session().uuid == fork.uuid);
    if let Some(process) = fork.running.filter(|_| !is_own) {
        bail!("{name} is open in process {process}; merge it when that has ended");
    }
    let receiver = receiver_of(store, fork)?;
    [fork, &receiver].into_iter().try_for_each(require_no_ask)?;
    let has_parent = receiver.uuid != fork.uuid;
    if !has_parent && fork.setup.worktree.is_none() {
        return Err(usage(format!("{name} has no parent and no worktree, so nothing to merge")));
    }
    let folder = target_of(paths, store, fork)?;
    let journal = match own.filter(|journal| journal.session().uuid == receiver.uuid) {
        Some(journal) => journal,
        None => &mut store.resume(&receiver)?,
    };
    let (ours, theirs) = (history_of(paths, spec, &receiver)?, history_of(paths, spec, fork)?);
    ours.settled_records()?;

    let receiver = receiver.name;
    let branch = Project::around(&folder, &paths.home, &paths.worktrees).branch();
    let is_dry_run = options.dry_run;
    let mut merge = MergePlan {
        fork: name.clone(),
        receiver,
        folder,
        branch,
        is_dry_run,
        ..MergePlan::default()
    };
    let (mut made, mut source) = (Copies::new(), None);
    if theirs.root() != merge.folder {
        let worktree = Worktree { root: theirs.root().to_owned() };
        require_mergeable(name, &worktree)?;
        // What it lacks of an earlier merge is then on the branch that it left, and not deleted.
        merge.branch_left = worktree.branch_it_left();
        let is_new_only = !options.again && merge.branch_left.is_none();
        let since = ours.last_merge_of(&fork.uuid)?.filter(|_| is_new_only);
        let work = source.insert(WorktreeChanges::of(&theirs, &merge.folder, since)?);
        let mut stranded = work.stranded(&theirs, &[&merge.folder])?;
        stranded.retain(|change| !is_litter(&change.path, false));
        merge.put_away = std::mem::take(&mut work.put_away);
        merge
            .put_away
            .retain(|path| Item::read(&merge.folder.join(path)).0 != work.now.files.item(path));
        if !merge.put_away.is_empty() {
            let skipped = Worktree { root: merge.folder.clone() }.skipped_files()?;
            merge.put_away.retain(|path| !skipped.contains(path));
        }
        for submodule in worktree.staged_submodules(work.commit.as_deref(), &merge.folder)? {
            work.changes.retain(|change| !change.path.starts_with(&submodule));
            let why = "a submodule that it added or moved, which only `clyde land` brings";
            merge.conflicts.push((submodule, why.into()));
        }
        if options.again {
            let changes = work.changes.drain(..).chain(stranded).map(|it| (it.path.clone(), it));
            let changes: BTreeMap<_, _> = changes.collect();
            work.changes = changes.into_values().collect();
        } else {
            merge.left_out = stranded.into_iter().map(|change| change.path).collect();
        }
        let parent = history_at(paths, spec, "", &merge.folder);
        made = merge.plan(&theirs, renames::align(work, &theirs, &parent));
        merge.commits_left = worktree.commits_beyond(&merge.folder);
    }
    if !merge.conflicts.is_empty() && !options.markers {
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

    merge.has_news = true;
    if options.dry_run {
        return Ok(merge);
    }

    // As one of the user's messages, the merge has a number to rewind to.
    let said = Block::Text(format!("I merged the session {name}."));
    let account = Block::Context(Context::new("merge", format!("{found}{merge}")));
    let prefix = if ours.root() == merge.folder { "".as_ref() } else { merge.folder.as_path() };
    let mut edit = FileEdit { made, ..FileEdit::default() };
    for change in &merge.changes {
        let path = prefix.join(&change.path);
        if !change.after.is_known() {
            edit.large.insert(path.clone(), LargeSource::CopyOf(theirs.root().join(&change.path)));
        }
        edit.changes.push(PathChange { path, ..*change });
    }
    let base = source.as_ref().and_then(|work| work.commit.clone());
    // What was left out must be offered again by the next merge.
    let is_whole = merge.conflicts.iter().all(|(_, why)| why == SAME_LINES);
    let source = source.filter(|_| is_whole && merge.branch_left.is_none());
    all_or_nothing("merge", journal, &ours, |journal| {
        let (head, undo) = (journal.session().head, UndoHistory::of(journal.session()));
        let position =
            journal.append(vec![Entry::Message(Message::user(vec![account, said]).into())])?;
        let prepared =
            ours.prepare(RecordKind::Merge { fork: fork.uuid.clone(), base }, position, &edit)?;
        require_all(&prepared.carry_out())?;
        source.map(|work| ours.finish_merge(prepared.record, &work.now)).transpose()?;
        let way_back = UndoRecord {
            moved_conversation: true,
            head,
            record: Some(prepared.record),
            made: None,
        };
        undo.after(UndoStep::New, way_back).leave_in(journal)
    })?;
    Ok(MergePlan { applied: true, ..merge })
}

/// Fails where the fork's files are not what it has made of the parent's.
fn require_mergeable(name: &str, worktree: &Worktree) -> Result<()> {
    if let Some(command) = worktree.unfinished_command() {
        bail!(
            "{name} is in the middle of a git {command}; finish that first, or give it up with \
             `{} {command} --abort`",
            git_in(&worktree.root)?
        );
    }
    if let Some((folder, first)) = worktree.stray_checkout()? {
        let own = worktree.branch_it_left().filter(|_| folder == worktree.root);
        let back = own
            .map_or(Ok(format!("--detach {first}")), |it| shlex::try_quote(&it).map(Into::into))?;
        bail!(
            "{name} has checked out a commit that does not follow from the one it began with, so a \
             merge would take back the parent's files; `{} switch {back}` returns",
            git_in(&folder)?
        );
    }
    Ok(())
}

impl MergePlan {
    /// Fills in the changes and conflicts, and returns the content that merging made.
    fn plan(&mut self, fork: &FileHistory, work: Vec<AlignedChange>) -> Copies {
        let (mut contents, mut made) = (fork.contents(), Copies::new());
        let mut moves = Vec::new();
        for AlignedChange { change, ours, theirs, conflict } in work {
            let (file, path) = (self.folder.join(&ours), change.path.clone());
            if let Some(why) = conflict {
                self.conflicts.push((path, why));
                continue;
            }
            if !change.after.is_known() && same_content(&file, &fork.root().join(&path)) {
                continue;
            }
            let (found, content) = Item::read(&file);
            let is_moved = ours != path;
            made.extend(found.content().filter(|_| is_moved).map(|id| (id, content.clone())));
            let our_label = if self.receiver == self.fork { "checkout" } else { &self.receiver };
            let labels = [our_label, &self.fork];
            let after = match three_way::resolve(&change, (found, content), &mut contents, labels) {
                PathMerge::KeepOurs => found,
                PathMerge::TakeTheirs => change.after,
                PathMerge::Combined { item, content, has_markers } => {
                    made.extend(item.content().map(|id| (id, content)));
                    self.conflicts.extend(has_markers.then(|| (path.clone(), SAME_LINES.into())));
                    item
                }
                PathMerge::Conflict(why) => {
                    self.conflicts.push((path, why.into()));
                    continue;
                }
            };
            let before = if is_moved { Item::Absent } else { found };
            if before == after {
                continue;
            }
            if is_moved {
                self.changes.push(PathChange {
                    path: ours.clone(),
                    before: found,
                    after: Item::Absent,
                });
                moves.push((ours, path.clone()));
            } else if theirs != path {
                self.renamed.push((theirs, path.clone()));
            }
            self.changes.push(PathChange { path, before, after });
        }
        loop {
            let obstructed = take_obstructed(&self.folder, &mut self.changes);
            if obstructed.is_empty() {
                break;
            }
            for (change, obstacle) in obstructed {
                // A file that cannot take its new name keeps the old one.
                for (old, _) in moves.extract_if(.., |(_, new)| *new == change.path) {
                    self.changes.retain(|change| change.path != old);
                }
                self.conflicts.push((change.path, format!("{} is in its way", obstacle.display())));
            }
        }
        self.renamed.append(&mut moves);
        add_missing_folders(&self.folder, &mut self.changes);
        made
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
