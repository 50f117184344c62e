//! The record of one turn, while it is being written. Every method blocks.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use rusqlite::Connection;

use super::attribution::{self, EarlierGit, NOT_YET_KNOWN, cause_of_unannounced};
use super::foreseen::{ForeseenChanges, NamedPaths, NamedWrite};
use super::kept::KeptFolder;
use super::records::{self, ChangeCause, FileStep, RecordDetails, RecordId, SavedRepository};
use super::zones::{ProjectZone, ProjectZones};
use super::{FileHistory, StoredSnapshot, store};
use crate::files;
use crate::store::EntryId;
use crate::workspace::transfer::copy_file;
use crate::workspace::{
    EarlierIndex, FileKind, FileStatus, GitDirs, Item, MAX_FILE_BYTES, PathChange, RepositoryCopy,
    Snapshot, clock, list_refs, session_branches,
};

/// What is spent on a repository in each turn, in case a command that nothing watches destroys it.
const MAX_PRECAUTION_FILES: usize = 20_000;
const MAX_PRECAUTION_BYTES: u64 = 16 << 20;

pub(super) struct TurnRecord {
    pub history: Arc<FileHistory>,
    pub id: RecordId,
    /// The files before the turn, or why they are not known.
    baseline: Result<StoredSnapshot, String>,
    baseline_inodes: OnceCell<HashSet<u64>>,
    git: EarlierGit,
    /// Whether a command has announced a change to a ref.
    pub has_changed_refs: bool,
    /// What each recorded path held when last seen.
    pub seen: HashMap<PathBuf, Item>,
    /// The rows of the steps that each edit under way has begun, by the file that it named.
    unfinished: HashMap<PathBuf, Vec<(PathBuf, i64)>>,
    /// Files that a step began with, and that the database has not taken, by their inodes.
    large: HashMap<u64, (PathBuf, Item)>,
    /// How much more may be saved.
    pub room: u64,
    pub zones: ProjectZones,
    pub named: NamedPaths,
    pub facts: RecordDetails,
}

/// How to keep a large file from what is about to happen to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Saving {
    /// It will be written to.
    Copy,
    /// It will lose its name.
    Link,
    Nothing,
}

impl TurnRecord {
    pub fn begin(
        history: Arc<FileHistory>,
        message: EntryId,
        baseline: Result<StoredSnapshot, String>,
        mut facts: RecordDetails,
    ) -> Result<Self> {
        let snapshot = baseline.as_ref().ok().map(|baseline| baseline.id);
        (facts.folder, facts.discards) = (Some(KeptFolder::new_name(false)), Some(false));
        let FileHistory { session, root, .. } = &*history;
        let id = records::insert(&history.store()?.db(), session, message, root, &facts, snapshot)?;
        Ok(Self {
            room: history.max_bytes / 2,
            history,
            id,
            baseline,
            baseline_inodes: OnceCell::new(),
            git: EarlierGit::default(),
            has_changed_refs: false,
            seen: HashMap::new(),
            unfinished: HashMap::new(),
            large: HashMap::new(),
            zones: ProjectZones::default(),
            named: NamedPaths::default(),
            facts,
        })
    }

    fn ran_command(&self) -> bool {
        self.facts.open.as_ref().is_some_and(|progress| progress.ran_command)
    }

    /// Runs `work` in a transaction.
    pub fn write<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &Connection) -> Result<T>,
    ) -> Result<T> {
        self.history.clone().store()?.write(|db| work(self, db))
    }

    fn baseline(&self) -> Option<&Snapshot> {
        self.baseline.as_ref().ok().map(|baseline| &*baseline.files)
    }

    pub fn zone_of(&mut self, path: &Path) -> ProjectZone {
        let baseline = self.baseline.as_ref().ok().map(|baseline| &*baseline.files);
        self.zones.of(&self.history, baseline, path)
    }

    pub fn ignores(&self, path: &Path) -> bool {
        self.zones.ignores(&self.history, path)
    }

    pub fn began_after(&self, file_time: i64) -> bool {
        self.facts.open.as_ref().is_some_and(|it| file_time + clock::tick(file_time) < it.began)
    }

    pub fn had_inode(&self, inode: u64) -> bool {
        let all = || self.baseline().iter().flat_map(|files| files.inodes()).collect();
        self.baseline_inodes.get_or_init(all).contains(&inode)
    }

    /// Called before the turn's first command.
    pub fn note_refs(&mut self) -> Result<()> {
        let root = &self.history.root;
        if let Some(git) = GitDirs::of(root) {
            // Other sessions rebase and delete their branches at any time.
            let own = git.branch();
            let (kept, is_sessions) = (self.history.kept(&self.facts), session_branches(&git));
            let refs = self.git.refs.insert(list_refs(&git));
            refs.retain(|it| {
                it.branch().is_none_or(|name| !is_sessions(name) || own.as_deref() == Some(name))
            });
            kept.iter().try_for_each(|kept| kept.save_refs(refs))?;
            self.git.index = EarlierIndex::hold(&git, kept.map(|it| it.index()).as_deref());
        }
        self.save_progress()
    }

    /// Called before a command.
    pub fn note_foreseen(&mut self, changes: &ForeseenChanges) -> Result<()> {
        for named in &changes.named {
            self.named.add(&self.history.root, named);
            if let NamedWrite::Write(file) = named
                && let ProjectZone::Generated(folder) = self.zone_of(file)
            {
                self.zones.follow(&self.history.root, &folder, file);
            }
        }
        if changes.discards {
            self.facts.discards = Some(true);
            self.save_progress()?;
        }
        Ok(())
    }

    /// Saves the files as they are, before an editing tool writes them.
    pub fn before_edit(&mut self, named: &[PathBuf]) -> Result<()> {
        self.write(|turn, db| {
            for named in named {
                let file = files::resolve(named);
                // The tool makes the folders that are missing.
                let new_folders = file.ancestors().skip(1).take_while(|folder| !folder.exists());
                for path in [file.as_path()].into_iter().chain(new_folders) {
                    let path = path.strip_prefix(&turn.history.root).unwrap_or(path);
                    let before = turn.history.save_item(db, path)?;
                    if let Some(status) = FileStatus::at(&file).filter(|_| !before.is_known()) {
                        turn.large.insert(status.inode, (path.to_owned(), before));
                        turn.keep_large(path, &status, Saving::Copy);
                    }
                    let row = turn.open_step(db, path, before, ChangeCause::Edit)?;
                    turn.unfinished.entry(named.clone()).or_default().push((path.to_owned(), row));
                }
            }
            records::update(db, turn.id, &turn.facts)
        })
    }

    /// Begins a step, after one for what a command that nothing watched may have done to the path.
    pub fn open_step(
        &self,
        db: &Connection,
        path: &Path,
        now: Item,
        cause: ChangeCause,
    ) -> Result<i64> {
        let in_baseline = || Some(self.baseline()?.item(path));
        let earlier = self.seen.get(path).copied().or_else(in_baseline).unwrap_or(now);
        let change = PathChange { path: path.to_owned(), before: earlier, after: now };
        if let Some(progress) = &self.facts.open
            && progress.has_unwatched()
            && earlier != now
            && earlier != Item::Uncovered
            && !earlier.describes(&self.history.root.join(path))
            && cause_of_unannounced(&self.history.root, progress, &change) == ChangeCause::Doubtful
        {
            records::add_step(db, self.id, &FileStep::new(change, ChangeCause::Doubtful))?;
        }
        let change = PathChange { path: path.to_owned(), before: now, after: NOT_YET_KNOWN };
        records::add_step(db, self.id, &FileStep::new(change, cause))
    }

    /// Begins the unfinished edits of these files again, from what the files hold now.
    pub fn restart_edit(&mut self, named: &[PathBuf]) -> Result<()> {
        let begun = named.iter().filter_map(|named| self.unfinished.remove_entry(named));
        let (named, steps): (Vec<_>, Vec<_>) = begun.unzip();
        self.write(|_, db| {
            steps.iter().flatten().try_for_each(|(_, row)| records::drop_step(db, *row))
        })?;
        self.before_edit(&named)
    }

    pub fn check_edit(&self, file: &Path, explains: impl Fn(&[u8], &[u8]) -> bool) -> Result<()> {
        let store = self.history.store()?;
        let steps = records::unfinished_steps(&store.db(), self.id, NOT_YET_KNOWN)?;
        for (row, change) in steps.iter().filter(|it| self.history.root.join(&it.1.path) == file) {
            if let Some(id) = change.before.content()
                && let Some((before, after)) = store.content(id)?.zip(fs::read(file).ok())
                && !explains(&before, &after)
            {
                records::finish_step(&store.db(), *row, NOT_YET_KNOWN, Some(ChangeCause::Mixed))?;
            }
        }
        Ok(())
    }

    pub fn after_edit(&mut self, named: &[PathBuf]) -> Result<()> {
        let begun = named.iter().filter_map(|named| self.unfinished.remove(named)).flatten();
        self.history.store()?.write(|db| {
            for (path, row) in begun {
                let after = self.history.save_item(db, &path)?;
                records::finish_step(db, row, after, None)?;
                self.seen.insert(path, after);
            }
            Ok(())
        })
    }

    /// What a path holds, with its content stored if there is room.
    pub fn save(&mut self, db: &Connection, path: &Path, status: &FileStatus) -> Result<Item> {
        if let Some(item) = self.baseline().and_then(|files| files.vouch_for(path, status)) {
            return Ok(item);
        }
        let fits = status.kind != FileKind::File || status.bytes <= self.room.min(MAX_FILE_BYTES);
        let (item, content) = match fits {
            true => Item::read_known(&self.history.root.join(path), status),
            false => (Item::unsaved(status), Vec::new()),
        };
        if let Some(id) = item.content() {
            self.room = self.room.saturating_sub(content.len() as u64);
            store::put(db, id, &content)?;
        } else if !item.is_known() {
            self.large.insert(status.inode, (path.to_owned(), item));
        }
        Ok(item)
    }

    /// Keeps a file that the database has not taken, if there is room. A rewind names one that it
    /// does not find.
    pub fn keep_large(&mut self, path: &Path, status: &FileStatus, saving: Saving) {
        let file = self.history.root.join(path);
        let mut keep = || {
            let (first, item) = self.large.get(&status.inode).filter(|it| it.1.describes(&file))?;
            let kept = self.history.kept(&self.facts).filter(|_| saving != Saving::Nothing)?;
            let is_linked =
                |place: &Path| FileStatus::at(place).is_some_and(|it| it.inode == status.inode);
            match kept.find(first, *item) {
                Some(place) if saving == Saving::Copy && is_linked(&place) => {
                    fs::remove_file(place).ok()?
                }
                Some(_) => return None,
                None => self.room = self.room.checked_sub(status.bytes)?,
            }
            let place = kept.make_place(first, *item).ok()?;
            let linked =
                (saving == Saving::Link).then(|| fs::hard_link(&file, &place).ok()).flatten();
            linked.or_else(|| copy_file(&file, &place).ok())
        };
        keep();
    }

    /// Before a command moves or removes a file outside the project. Returns its status, if it was
    /// there before the turn.
    pub fn note_outside(&mut self, file: &Path) -> Option<FileStatus> {
        const MAX_NOTED: usize = 200;
        let about = file.symlink_metadata().ok().filter(|about| !about.is_dir())?;
        let since = clock::born_at(&about).unwrap_or_else(|| clock::changed_at(&about));
        let status = self.began_after(since).then(|| FileStatus::of(&about))?;
        let noted = &mut self.facts.taken_from_outside;
        // Content that is not known is found nowhere in the project, which errs on the safe side.
        let item =
            if noted.len() < MAX_NOTED { Item::read_known(file, &status).0 } else { NOT_YET_KNOWN };
        noted.extend(item.identity().filter(|_| item.has_bytes()).map(|id| id.0));
        Some(status)
    }

    /// Links the files of a git folder, once in a turn. Unless it `is_threatened`, that is done
    /// only where it is cheap.
    pub fn save_repository(
        &mut self,
        db: &Connection,
        folder: &Path,
        is_threatened: bool,
    ) -> Result<()> {
        let Some(kept) = self.history.kept(&self.facts) else { return Ok(()) };
        let original = self.history.root.join(folder);
        let number = self.facts.repositories.len();
        let is_saved = |saved: &SavedRepository| saved.folder == folder.as_os_str();
        if self.facts.repositories.iter().any(is_saved) || !original.join("HEAD").exists() {
            return Ok(());
        }
        let (max_files, max_bytes) = match is_threatened {
            true => (usize::MAX, self.room),
            false => (MAX_PRECAUTION_FILES, MAX_PRECAUTION_BYTES),
        };
        files::create_private_dir(&kept.0)?;
        let copy = RepositoryCopy { original, copy: kept.repository(number) };
        let is_copied = copy.make(max_files, max_bytes).is_ok();
        if !is_copied {
            KeptFolder(copy.copy).remove()?;
        }
        if is_copied || is_threatened {
            self.facts.repositories.push(SavedRepository { folder: folder.into(), number });
        }
        records::update(db, self.id, &self.facts)
    }

    /// Stores what a comparison after a crash would need.
    pub fn save_progress(&self) -> Result<()> {
        records::update(&self.history.store()?.db(), self.id, &self.facts)
    }

    /// Returns why the checkpoint is partial, if it is.
    pub fn finish(&mut self) -> Result<Option<String>> {
        let interrupted: Vec<_> = self.unfinished.keys().cloned().collect();
        if !interrupted.is_empty() {
            self.after_edit(&interrupted)?;
        }
        let store = self.history.store()?;
        let held = store.hold()?;
        let mut ends = Err(String::new());
        if self.ran_command() {
            ends = self.baseline.clone().and_then(|StoredSnapshot { files: baseline, .. }| {
                let now = self.history.scan_after(Some(baseline.clone()));
                Ok((baseline, now.map_err(|why| format!("{why:#}"))?))
            });
        }
        let ends =
            ends.as_ref().map(|(baseline, now)| (&**baseline, &*now.files)).map_err(String::as_str);
        let is_all_heard =
            self.facts.open.as_ref().is_some_and(|progress| !progress.has_unwatched())
                && self.history.root.join(".git").is_dir();
        if is_all_heard && !self.has_changed_refs && self.facts.repositories.is_empty() {
            // Whatever has gone, someone else took.
            self.git.refs = Some(Vec::new());
        }
        let facts = std::mem::take(&mut self.facts);
        let facts = attribution::settle(
            &self.history,
            self.id,
            facts,
            ends,
            std::mem::take(&mut self.git),
        )?;
        if self.named.has_any() {
            let is_named = |change: &PathChange| self.named.covers(change);
            store.write(|db| records::mark(db, self.id, records::NAMED, is_named))?;
        }
        drop(held);
        store.trim(self.history.max_bytes, self.id)?;
        Ok(facts.partial)
    }
}
