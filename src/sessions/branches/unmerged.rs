//! What deleting a session would destroy for good, and how to keep it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use memchr::memmem;

use super::folder::{history_at, receiver_of};
use super::ignored::IgnoredFiles;
use super::renames;
use super::three_way::{self, PathMerge};
use super::undo::UndoHistory;
use super::work::WorktreeChanges;
use crate::config::Paths;
use crate::spec::SessionSpec;
use crate::store::checkpoints::{Contents, EarlierVersion, FileHistory, SetAsideFiles};
use crate::store::{Session, Store};
use crate::workspace::generated::is_litter;
use crate::workspace::landing::LandingLog;
use crate::workspace::transfer::same_content;
use crate::workspace::{
    Item, Losses, PathChange, Worktree, committed_content, is_large_and_committed,
};

#[derive(Default)]
pub struct UnmergedWork {
    /// Paths are relative to the worktree, unless they lie outside it.
    pub losses: Losses,
    /// Sentences that say how to keep them.
    pub advice: Vec<String>,
    /// Files that exist nowhere else but seem to be no work. They go to the trash.
    pub for_trash: BTreeSet<PathBuf>,
    /// The session's last commit, if the parent has its files but not the commit. A ref must keep
    /// it.
    pub merged_commit: Option<String>,
    /// Versions that its rewinds and merges replaced, and that only its checkpoints have. They go
    /// to the trash too.
    pub taken: Vec<EarlierVersion>,
}

impl UnmergedWork {
    /// `worktree` is the one that would go with the session.
    pub fn of(
        paths: &Paths,
        store: &Store,
        session: &Session,
        worktree: Option<&Worktree>,
    ) -> Self {
        let mut work = Self::default();
        let root = worktree.map_or(&session.project, |worktree| &worktree.root);
        let history = history_at(paths, &SessionSpec::default(), &session.uuid, root);
        // Checkpoints that cannot be opened are not removed either.
        let mut needs_copying =
            !work.add_set_aside(session, history.set_aside().unwrap_or_default());
        let folders = session.setup.worktree.iter().chain([&session.project]).map(PathBuf::as_path);
        work.taken = history.taken_versions(&Vec::from_iter(folders)).unwrap_or_default();
        if let Some(worktree) = worktree.filter(|worktree| worktree.root.exists()) {
            match work.inspect(paths, store, session, worktree, &history) {
                Ok(is_all_advised) => needs_copying |= !is_all_advised,
                Err(error) => {
                    work.losses.add(root, format!("it cannot be checked: {error:#}"));
                    needs_copying = true;
                }
            }
        }
        work.advice
            .extend(needs_copying.then(|| "Move away by hand what you want to keep.".into()));
        work
    }

    /// Counts the replaced versions as losses, since a delete by force puts nothing of them in the
    /// trash.
    pub fn add_taken_to(&mut self, losses: &mut Losses) {
        for (path, _) in self.taken.drain(..) {
            losses.add(path, "a version that a rewind or merge replaced");
        }
    }

    /// Returns whether a command keeps each of the losses that it added.
    fn add_set_aside(&mut self, session: &Session, files: SetAsideFiles) -> bool {
        let SetAsideFiles { mut others, mut overwritten } = files;
        others.retain(|(file, path)| !is_large_and_committed(&session.project, path, file));
        others.iter().for_each(|(file, _)| self.losses.add(file, "set aside by a rewind or merge"));
        overwritten.retain(|it| {
            Item::read(&session.project.join(&it.path)).0.content() != Some(it.content)
        });
        let paths = overwritten.iter().map(|it| it.path.as_path()).filter(|it| it.is_relative());
        let committed = committed_content(&session.project, &Vec::from_iter(paths));
        overwritten.retain(|it| !committed.contains(&it.content));
        for file in &overwritten {
            let why =
                format!("{} as it was before a rewind or a pod overwrote it", file.path.display());
            self.losses.add(&file.place, why);
        }
        let undone =
            UndoHistory::of(session).undo.last().and_then(|undo| undo.made.or(undo.record));
        let has_folder = session.setup.worktree.as_ref().unwrap_or(&session.project).is_dir();
        let can_undo = has_folder
            && undone.is_some()
            && overwritten.iter().all(|it| it.returns_with == undone);
        if can_undo
            && !overwritten.is_empty()
            && let Ok(name) = shlex::try_quote(&session.name)
        {
            self.advice
                .push(format!("`clyde rewind {name} --undo` puts back what was overwritten."));
        }
        others.is_empty() && (can_undo || overwritten.is_empty())
    }

    /// Returns whether a command keeps each of the losses that it added.
    fn inspect(
        &mut self,
        paths: &Paths,
        store: &Store,
        session: &Session,
        worktree: &Worktree,
        history: &FileHistory,
    ) -> Result<bool> {
        let receiver = receiver_of(store, session)?;
        let parents = receiver.setup.worktree.as_ref().filter(|root| **root != worktree.root);
        let mut others: Vec<&Path> = parents.into_iter().map(PathBuf::as_path).collect();
        others.push(&session.project);
        let work = WorktreeChanges::of(history, others[0], None)?;

        let mut contents = history.contents();
        // A link in the other folder may lead back here.
        let has_copy = |folder: &Path, path: &Path| {
            let other = folder.join(path);
            other.parent().is_some_and(|it| !crate::files::resolve(it).starts_with(&worktree.root))
                && same_content(&worktree.root.join(path), &other)
        };
        let mut is_in = |folder: &Path, change: &PathChange| {
            let ours = Item::read(&folder.join(&change.path));
            let item = ours.0;
            match change.after {
                Item::Absent | Item::Folder { .. } => item != change.before,
                Item::Unsaved(_) => has_copy(folder, &change.path),
                _ => match three_way::resolve(change, ours, &mut contents, ["", ""]) {
                    PathMerge::KeepOurs => true,
                    PathMerge::Combined { item: merged, .. } => merged == item,
                    PathMerge::TakeTheirs | PathMerge::Conflict(_) => false,
                },
            }
        };
        let files = work.changes.iter().filter(|change| change.is_of_file());
        let missing = files.filter(|change| !others.iter().any(|folder| is_in(folder, change)));
        let mut missing: Vec<_> = missing.map(|change| change.path.as_path()).collect();
        if !missing.is_empty() {
            let parent = history_at(paths, &SessionSpec::default(), "", others[0]);
            let aligned = renames::align(&work, history, &parent).into_iter();
            // A merge may have put a change in a file of another name.
            let followed = aligned.filter(|it| it.conflict.is_none() && it.ours == it.change.path);
            let followed = followed.filter(|it| {
                missing.binary_search(&it.theirs.as_path()).is_ok() && is_in(others[0], &it.change)
            });
            let followed = BTreeSet::from_iter(followed.map(|it| it.theirs));
            missing.retain(|path| !followed.contains(*path));
            // The parent may since have renamed a new file, or given its lines another form.
            let now = parent.scan()?.files;
            let arrived = work.before.changes_to(&now).into_iter();
            let arrived = HashSet::<_>::from_iter(arrived.filter_map(|it| it.after.identity()));
            let is_reshaped = |path: &mut &Path| {
                let at = work.changes.binary_search_by(|change| change.path.as_path().cmp(path));
                at.is_ok_and(|at| match &work.changes[at] {
                    PathChange { before: Item::Absent, after, .. }
                        if after.has_bytes()
                            && after.content().is_some_and(|id| arrived.contains(&id)) =>
                    {
                        true
                    }
                    change => has_added_lines(others[0], change, &mut contents),
                })
            };
            self.for_trash.extend(missing.extract_if(.., is_reshaped).map(Path::to_owned));
        }
        let committed = worktree.committed_elsewhere(&missing)?;
        missing.retain(|path| !committed.contains(path));
        self.for_trash.extend(worktree.filtered(&Vec::from_iter(committed))?);
        let mut stranded = work.stranded(history, &others)?;
        let litter = stranded.extract_if(.., |change| is_litter(&change.path, false));
        self.for_trash.extend(litter.map(|change| change.path));
        let (mut again, mut rewritten) = (!stranded.is_empty(), Vec::new());
        if !missing.is_empty() {
            let merges = history_at(paths, &SessionSpec::default(), &receiver.uuid, others[0]);
            let merged = merges.last_merge_of(&session.uuid)?.map(|(files, _)| files);
            let was_merged = |path: &&Path| {
                merged.as_ref().is_some_and(|it| it.item(path) == work.now.files.item(path))
            };
            // Merging one of these again would only bring a conflict.
            let is_rewritten = |path: &mut &Path| {
                let found = work.changes.binary_search_by(|change| change.path.as_path().cmp(path));
                found.ok().map(|at| &work.changes[at]).filter(|_| was_merged(path)).is_some_and(
                    |change| {
                        let ours = Item::read(&others[0].join(&change.path));
                        matches!(
                            three_way::resolve(change, ours, &mut contents, ["", ""]),
                            PathMerge::Conflict(_) | PathMerge::Combined { has_markers: true, .. }
                        )
                    },
                )
            };
            rewritten.extend(missing.extract_if(.., is_rewritten));
            again |= missing.iter().any(was_merged);
        }
        missing.iter().for_each(|path| self.losses.add(path, "not merged"));
        for change in stranded.iter().filter(|it| !missing.contains(&it.path.as_path())) {
            self.losses
                .add(&change.path, "uncommitted when the worktree was made, and now only here");
        }
        if again || !missing.is_empty() {
            let (name, again) =
                (shlex::try_quote(&session.name)?, if again { " --again" } else { "" });
            self.advice.push(format!("`clyde merge {name}{again}` brings the files over."));
        }

        let count = self.losses.0.len();
        rewritten
            .iter()
            .for_each(|path| self.losses.add(path, "merged, and since rewritten in the parent"));
        let is_merged = missing.is_empty() && rewritten.is_empty() && !work.changes.is_empty();
        self.merged_commit = is_merged.then(|| worktree.own_tip()).flatten();
        let delivered = LandingLog::of(&paths.project).delivered(&session.uuid, &worktree.root);
        let tips = worktree.add_git_losses(
            others[0],
            &delivered,
            &mut self.merged_commit,
            &mut self.losses,
        )?;
        for (folder, commit) in &tips {
            let (folder, commit) = (folder.to_string_lossy(), &commit[..12]);
            let folder = shlex::try_quote(&folder)?;
            self.advice.push(format!(
                "`git -C {folder} branch kept-{commit} {commit}` keeps the commits."
            ));
        }
        let ignored = IgnoredFiles::of(history, &work, session)?;
        let is_only_here = |path: &PathBuf| !others.iter().any(|folder| has_copy(folder, path));
        self.for_trash.extend(ignored.others.into_iter().filter(is_only_here));
        for path in ignored.work.into_iter().filter(is_only_here) {
            let is_folder = worktree.root.join(&path).is_dir();
            let why =
                if is_folder { "it cannot be read" } else { "ignored by git, so never merged" };
            self.losses.add(path, why);
        }
        Ok(self.losses.0.len() <= count + tips.len())
    }
}

/// Whether the folder's file has all the lines that the change added, and in their order, whatever
/// a formatter or the resolving of a conflict has done to them.
fn has_added_lines(folder: &Path, change: &PathChange, contents: &mut Contents<'_>) -> bool {
    let bare = |text: &[u8]| {
        let is_kept = |byte: &u8| !byte.is_ascii_whitespace() && !b"'\";,()".contains(byte);
        Vec::from_iter(text.iter().copied().filter(is_kept))
    };
    let (Some(before), Some(after)) = (contents.of(change.before), contents.of(change.after))
    else {
        return false;
    };
    let (old, theirs) = (bare(&before), bare(&Item::read(&folder.join(&change.path)).1));
    let known = HashSet::<_>::from_iter(before.split(|&byte| byte == b'\n'));
    let added = after.split(|&byte| byte == b'\n').filter(|line| !known.contains(line));
    let added = Vec::from_iter(added.map(bare).filter(|line| !line.is_empty()));
    let has_all = |text: &[u8]| {
        let rest_after =
            |rest: &'_ [u8], line: &Vec<u8>| Some(memmem::find(rest, line)? + line.len());
        added.iter().try_fold(0, |at, line| Some(at + rest_after(&text[at..], line)?)).is_some()
    };
    has_all(&theirs) && !has_all(&old)
}
