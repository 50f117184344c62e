//! Telling work from caches and build output, among the files that a merge does not see.
//!
//! This only chooses between keeping the session and the trash, so a wrong guess loses nothing.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::work::WorktreeChanges;
use crate::store::Session;
use crate::store::checkpoints::{ChangeCause, FileHistory};
use crate::workspace::generated::{is_built_file, is_generated_folder, is_litter};
use crate::workspace::transfer::everything_at;
use crate::workspace::{IgnoreCheck, Item, files_added_by_hand, unbuilt_files};

/// Every ignored file and link of a worktree, divided into work and the rest.
#[derive(Default)]
pub(super) struct IgnoredFiles {
    pub work: BTreeSet<PathBuf>,
    /// Caches and build output, links, and what the worktree began with. Some are whole folders.
    pub others: BTreeSet<PathBuf>,
}

impl IgnoredFiles {
    pub fn of(history: &FileHistory, work: &WorktreeChanges, session: &Session) -> Result<Self> {
        let mut files = Self::by_name(history.root(), work)?;
        files.add_results(history.root(), work, session.last_used.as_nanosecond() as i64)?;
        files.add_edits(history, work, &session.uuid)?;
        // Clyde makes its own cache again.
        for paths in [&mut files.work, &mut files.others] {
            paths.retain(|path| !path.starts_with(crate::map::FOLDER));
        }
        Ok(files)
    }

    fn by_name(root: &Path, work: &WorktreeChanges) -> Result<Self> {
        let check = LazyCell::new(|| IgnoreCheck::of(root));
        let is_put_away = |folder: &Path| folder != "" && check.ignores(&folder.join("-"));
        let is_cache =
            |folder: &&Path| is_generated_folder(&root.join(folder)) && is_put_away(folder);
        let is_changed = |path: &Path| {
            let (file, before) = (root.join(path), work.before.item(path));
            !before.describes(&file)
                && (before.content().is_none() || Item::read(&file).0 != before)
        };
        let mut files = Self::default();
        for (top, item, is_ignored) in work.now.files.iter() {
            if item != Item::Uncovered && (!is_ignored || item.is_folder()) {
                continue;
            }
            if let Some(cache) =
                top.ancestors().skip(1).find(|it| item == Item::Uncovered && is_cache(it))
            {
                files.others.insert(cache.to_owned());
                continue;
            }
            let may_hold_work = |folder: &Path| !is_ignored || !is_generated_folder(folder);
            for (file, kind) in everything_at(&root.join(top), may_hold_work) {
                let path = file.strip_prefix(root)?;
                let is_work = match kind.is_dir() {
                    true if may_hold_work(&file) && file.read_dir().is_ok() => continue,
                    true => may_hold_work(&file),
                    false if !kind.is_file() && !kind.is_symlink() => continue,
                    // Set-up scripts make many links.
                    false => {
                        kind.is_file()
                            && is_changed(path)
                            && !is_built_file(&file)
                            && !is_litter(path, path.parent().is_some_and(is_put_away))
                    }
                };
                if is_work { &mut files.work } else { &mut files.others }.insert(path.to_owned());
            }
        }
        Ok(files)
    }

    /// Adds the results that lie in folders which builds write to as well. The session last ran at
    /// `last_used`.
    fn add_results(&mut self, root: &Path, work: &WorktreeChanges, last_used: i64) -> Result<()> {
        // A build may copy any kind of file from the project, under any name.
        let sources = LazyCell::new(|| {
            let seen = work.now.files.iter().filter(|(.., is_ignored)| !is_ignored);
            seen.filter_map(|(_, item, _)| item.content()).collect::<HashSet<_>>()
        });
        for folder in self.others.iter().map(|path| root.join(path)).filter(|it| it.is_dir()) {
            for file in [unbuilt_files(&folder), files_added_by_hand(&folder, last_used)].concat() {
                let item = Item::read(&file).0;
                if item.has_bytes() && !item.content().is_some_and(|id| sources.contains(&id)) {
                    self.work.insert(file.strip_prefix(root)?.to_owned());
                }
            }
        }
        Ok(())
    }

    /// What an editing tool wrote is work wherever it lies, until it is again as the tool found it.
    fn add_edits(
        &mut self,
        history: &FileHistory,
        work: &WorktreeChanges,
        session: &str,
    ) -> Result<()> {
        let (root, mut found) = (history.root(), HashMap::new());
        let records = history.records_of(session)?;
        for record in records.iter().filter(|it| it.root == root && !it.is_rewind()) {
            let edits =
                history.steps(record)?.into_iter().filter(|it| it.cause == ChangeCause::Edit);
            for change in edits.map(|step| step.change).filter(|it| it.path.is_relative()) {
                found.entry(change.path).or_insert(change.before);
            }
        }
        for (path, first) in found.into_iter().filter(|it| work.now.files.is_ignored(&it.0)) {
            let now = Item::read(&root.join(&path)).0;
            if now.has_bytes() && now.identity() != first.identity() {
                self.work.insert(path);
            }
        }
        Ok(())
    }
}
