//! What deleting a session would destroy for good, and how to keep it.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::folder::{history_at, receiver_of};
use super::three_way::{self, PathMerge};
use super::undo::UndoHistory;
use super::work::WorktreeWork;
use crate::config::Paths;
use crate::spec::SessionSpec;
use crate::store::checkpoints::{ChangeCause, FileHistory, SetAsideFiles};
use crate::store::{Session, Store};
use crate::workspace::generated::{is_built_file, is_generated_folder, is_litter};
use crate::workspace::transfer::{everything_at, same_content};
use crate::workspace::{
    IgnoreCheck, Item, Losses, PathChange, Worktree, committed_content, unbuilt_files,
};

#[derive(Default)]
pub struct UnmergedWork {
    /// Paths are relative to the worktree, unless they lie outside it.
    pub losses: Losses,
    /// Sentences that say how to keep them.
    pub advice: Vec<String>,
    /// Caches and build output, which may go without a word from the user.
    pub generated: BTreeSet<PathBuf>,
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

    /// Returns whether a command keeps each of the losses that it added.
    fn add_set_aside(&mut self, session: &Session, files: SetAsideFiles) -> bool {
        let SetAsideFiles { large, mut overwritten } = files;
        large.iter().for_each(|file| self.losses.add(file, "set aside by a rewind or merge"));
        overwritten.retain(|it| {
            Item::read(&session.project.join(&it.path)).0.content() != Some(it.content)
        });
        let paths = overwritten.iter().map(|it| it.path.as_path()).filter(|it| it.is_relative());
        let committed = committed_content(&session.project, &Vec::from_iter(paths));
        overwritten.retain(|it| !committed.contains(&it.content));
        for file in &overwritten {
            let why = format!("{} as it was before a rewind overwrote it", file.path.display());
            self.losses.add(&file.place, why);
        }
        let undone = UndoHistory::of(session).undo.last().and_then(|undo| undo.record);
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
        large.is_empty() && (can_undo || overwritten.is_empty())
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
        let work = WorktreeWork::of(history, others[0], None)?;

        let mut contents = history.contents();
        let mut is_in = |folder: &Path, change: &PathChange| {
            let (file, ours) = (folder.join(&change.path), Item::read(&folder.join(&change.path)));
            let item = ours.0;
            match change.after {
                Item::Absent | Item::Folder { .. } => item != change.before,
                Item::Unsaved(_) => same_content(&file, &worktree.root.join(&change.path)),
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
        let committed = worktree.committed_elsewhere(&missing)?;
        missing.retain(|path| !committed.contains(path));
        let stranded = work.stranded(history, &others)?;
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
        let tips = worktree.add_git_losses(others[0], &mut self.losses)?;
        for (folder, commit) in &tips {
            let (folder, commit) = (folder.to_string_lossy(), &commit[..12]);
            let folder = shlex::try_quote(&folder)?;
            self.advice.push(format!(
                "`git -C {folder} branch kept-{commit} {commit}` keeps the commits."
            ));
        }
        for path in self.ignored_work(history, &work, &session.uuid)? {
            let file = worktree.root.join(&path);
            let why =
                if file.is_dir() { "it cannot be read" } else { "ignored by git, so never merged" };
            if !others.iter().any(|folder| same_content(&file, &folder.join(&path))) {
                self.losses.add(path, why);
            }
        }
        Ok(self.losses.0.len() <= count + tips.len())
    }

    /// What is out of a merge's sight and is new or changed. Caches and build output are only noted.
    fn ignored_work(
        &mut self,
        history: &FileHistory,
        work: &WorktreeWork,
        session: &str,
    ) -> Result<BTreeSet<PathBuf>> {
        let root = history.root();
        let check = LazyCell::new(|| IgnoreCheck::of(root));
        let is_put_away = |folder: &Path| folder != "" && check.ignores(&folder.join("-"));
        let is_cache =
            |folder: &&Path| is_generated_folder(&root.join(folder)) && is_put_away(folder);
        let is_changed = |path: &Path| {
            let (file, before) = (root.join(path), work.before.item(path));
            !before.describes(&file)
                && (before.content().is_none() || Item::read(&file).0 != before)
        };
        let mut found = BTreeSet::new();
        for (top, item, is_ignored) in work.now.files.iter() {
            if item != Item::Uncovered && (!is_ignored || item.is_folder()) {
                continue;
            }
            if let Some(cache) =
                top.ancestors().skip(1).find(|it| item == Item::Uncovered && is_cache(it))
            {
                self.generated.insert(cache.to_owned());
                continue;
            }
            let is_work = |folder: &Path| !is_ignored || !is_generated_folder(folder);
            for (file, kind) in everything_at(&root.join(top), is_work) {
                let path = file.strip_prefix(root)?;
                let is_generated = match kind.is_dir() {
                    true if is_work(&file) && file.read_dir().is_ok() => continue,
                    true => !is_work(&file),
                    // A link holds no content, and set-up scripts make many.
                    false if !kind.is_file() || !is_changed(path) => continue,
                    false => {
                        is_built_file(&file)
                            || is_litter(path, path.parent().is_some_and(is_put_away))
                    }
                };
                if is_generated { &mut self.generated } else { &mut found }.insert(path.to_owned());
            }
        }
        // A build may copy any kind of file from the project, under any name.
        let sources = LazyCell::new(|| {
            let seen = work.now.files.iter().filter(|(.., is_ignored)| !is_ignored);
            seen.filter_map(|(_, item, _)| item.content()).collect::<HashSet<_>>()
        });
        for file in self.generated.iter().flat_map(|folder| unbuilt_files(&root.join(folder))) {
            let item = Item::read(&file).0;
            if item.has_bytes() && !item.content().is_some_and(|id| sources.contains(&id)) {
                found.insert(file.strip_prefix(root)?.to_owned());
            }
        }
        // What an editing tool wrote is work wherever it lies.
        let records = history.records_of(session)?;
        for record in records.iter().filter(|it| it.root == root && !it.is_rewind()) {
            for step in
                history.steps(record)?.into_iter().filter(|it| it.cause == ChangeCause::Edit)
            {
                let PathChange { path, after, .. } = step.change;
                let is_out_of_sight = path.is_relative() && work.now.files.is_ignored(&path);
                if is_out_of_sight && after.has_bytes() && Item::read(&root.join(&path)).0 == after
                {
                    found.insert(path);
                }
            }
        }
        Ok(found)
    }
}
