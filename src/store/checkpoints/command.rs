//! Recording what one command writes, each file just before the command changes it.
//!
//! A command that is watched announces each write, and any other write is someone else's. Of one
//! that is not, the files that its text names are saved, but nothing says who then writes them.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::Connection;

use super::attribution::NOT_YET_KNOWN;
use super::foreseen::NamedWrite;
use super::records::{self, ChangeCause, FileStep};
use super::store;
use super::turn::{Saving, TurnRecord};
use super::zones::ProjectZone;
use crate::process::PendingWrite;
use crate::workspace::generated::is_generated_folder;
use crate::workspace::transfer::everything_at;
use crate::workspace::{
    ContentId, FileEvent, FileEvents, FileKind, FileStatus, Item, MAX_FILE_BYTES, PathChange,
    clock, has_real_parent, is_open_for_writing,
};

/// Past this many files of one command, its ignored ones are only named by their folder.
const MAX_IGNORED_FILES: usize = 20_000;
/// How much of what a command wrote is read when it ends, and how much of that is stored at once.
/// The turn's last snapshot stores the rest.
const MAX_READ_BYTES: u64 = 256 << 20;
const MAX_STORED_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub(super) struct CommandWrites {
    is_watched: bool,
    /// The command's text holds code, so whatever it writes counts as named.
    pub has_code: bool,
    pending: HashMap<PathBuf, PendingPath>,
    /// Named paths that held nothing else. Whatever appears below one is the command's.
    trees: Vec<PathBuf>,
    /// The inodes of the files that the command found at its paths, and may have moved to others.
    inodes: HashSet<u64>,
    /// What those files held.
    found: HashSet<ContentId>,
    /// The size and time of older files outside the project that it moves or removes. A move from
    /// another disk keeps only these.
    outside: HashSet<(u64, (i64, i64))>,
    events: FileEvents,
}

/// A step that waits for the command to end, with the events that the command itself will cause.
#[derive(Default)]
struct PendingPath {
    row: i64,
    closes: u32,
    is_being_replaced: bool,
    was_absent: bool,
    is_mixed: bool,
    is_from_outside: bool,
}

impl CommandWrites {
    /// Saves what a write is about to change. Returns a folder whose further writes need not be
    /// announced.
    pub fn announce(
        &mut self,
        turn: &mut TurnRecord,
        db: &Connection,
        write: &PendingWrite,
    ) -> Result<Option<PathBuf>> {
        self.is_watched = true;
        self.hear_events(db)?;
        let (path, saving) = match write {
            PendingWrite::Open(path) | PendingWrite::Modify(path) => (path, Saving::Copy),
            PendingWrite::Create(path) => (path, Saving::Nothing),
            PendingWrite::Remove(path) => (path, Saving::Link),
            PendingWrite::Rename { from, to } => {
                return self.rename(turn, db, from, to).map(|()| None);
            }
        };
        let muted = match turn.zone_of(path) {
            ProjectZone::Work(path)
                if self.pending.len() > MAX_IGNORED_FILES && turn.ignores(&path) =>
            {
                let folder =
                    path.parent().filter(|it| turn.ignores(&it.join("-"))).unwrap_or(&path);
                turn.facts.partial.get_or_insert_with(|| {
                    format!("a command changed too many ignored files, as in {}", folder.display())
                });
                Some(folder.to_owned())
            }
            // Making what is there already fails, and changes nothing.
            ProjectZone::Work(_) if saving == Saving::Nothing && FileStatus::at(path).is_some() => {
                None
            }
            ProjectZone::Work(path) => {
                if let Some(pending) = self.touch(turn, db, &path, saving)? {
                    pending.closes += u32::from(matches!(write, PendingWrite::Open(_)));
                    pending.is_being_replaced |= saving == Saving::Link;
                }
                None
            }
            ProjectZone::Generated(folder) => {
                turn.facts.leave_out(&folder);
                Some(folder).filter(|folder| !turn.zones.follows_files_in(folder))
            }
            ProjectZone::Git(folder) => {
                let inside = path.strip_prefix(&turn.history.root).unwrap_or(path);
                turn.has_changed_refs |= is_about_refs(inside);
                let is_users =
                    ["info", "hooks"].iter().any(|it| inside.starts_with(folder.join(it)));
                if is_users && saving == Saving::Copy && path.exists() {
                    turn.facts.leave_out(inside);
                }
                let destroys = saving == Saving::Link && is_part_of_repository(path);
                destroys
                    .then(|| turn.save_repository(db, &folder, true))
                    .transpose()?
                    .map(|()| folder)
            }
            ProjectZone::Elsewhere if path.starts_with(&turn.history.root) => None,
            // In an extra folder, where only what leaves it matters.
            ProjectZone::Elsewhere => {
                let cache = path.ancestors().skip(1).find(|folder| is_generated_folder(folder));
                let cache = cache.filter(|cache| !turn.history.root.starts_with(cache));
                if saving == Saving::Link && cache.is_none() {
                    turn.note_outside(path);
                }
                cache.map(Path::to_owned)
            }
        };
        Ok(muted.map(|folder| turn.history.root.join(folder)))
    }

    fn rename(
        &mut self,
        turn: &mut TurnRecord,
        db: &Connection,
        from: &Path,
        to: &Path,
    ) -> Result<()> {
        turn.has_changed_refs |=
            is_about_refs(from.strip_prefix(&turn.history.root).unwrap_or(from));
        let target = match turn.zone_of(to) {
            ProjectZone::Work(path) => Some(path),
            _ => None,
        };
        // A large file that stays in the project needs no copy.
        let saving = if target.is_some() { Saving::Nothing } else { Saving::Link };
        let source = from.strip_prefix(&turn.history.root).unwrap_or(from).to_owned();
        let is_inside = from.starts_with(&turn.history.root);
        let mut moved = if is_inside { self.remove(turn, db, from, saving)? } else { Vec::new() };
        self.pending.get_mut(&source).into_iter().for_each(|it| it.is_being_replaced = true);
        let Some(target) = target else { return Ok(()) };
        if !is_inside {
            moved = everything_at(from, |_| true).map(|(path, _)| path).collect();
        } else if moved.is_empty() {
            moved.push(source.clone());
        }
        for old in moved {
            let new: PathBuf = target.join(old.strip_prefix(&source)?).components().collect();
            // A file may be renamed while it is still open.
            let closes = self.pending.get(&old).map_or(0, |pending| pending.closes);
            let is_from_outside = old.is_absolute() && turn.note_outside(&old).is_some();
            if let Some(pending) = self.touch(turn, db, &new, Saving::Link)? {
                pending.is_being_replaced |= new == target;
                pending.closes += closes;
                pending.is_from_outside |= is_from_outside;
            }
            if let Some((old, new)) = old.parent().zip(new.parent()).filter(|_| old != source) {
                self.events.watch(&turn.history.root.join(old), new);
            }
        }
        Ok(())
    }

    /// Takes note of a path that is about to go, and of all below it. Returns those that are work.
    fn remove(
        &mut self,
        turn: &mut TurnRecord,
        db: &Connection,
        top: &Path,
        saving: Saving,
    ) -> Result<Vec<PathBuf>> {
        let mut work = Vec::new();
        for (path, zone) in zones_at(turn, top) {
            match zone {
                ProjectZone::Work(path) => {
                    self.touch(turn, db, &path, saving)?;
                    work.push(path);
                }
                ProjectZone::Generated(folder) => turn.facts.leave_out(&folder),
                ProjectZone::Git(folder) if is_part_of_repository(&path) => {
                    turn.save_repository(db, &folder, true)?;
                }
                ProjectZone::Git(_) | ProjectZone::Elsewhere => {}
            }
        }
        Ok(work)
    }

    /// Saves the paths that an unwatched command names, before it runs.
    pub fn foresee(
        &mut self,
        turn: &mut TurnRecord,
        db: &Connection,
        named: &[NamedWrite],
    ) -> Result<()> {
        for write in named {
            let (NamedWrite::Write(path) | NamedWrite::Remove(path)) = write;
            let is_folder = FileStatus::at(path).is_some_and(|it| it.kind == FileKind::Folder);
            let is_removal = matches!(write, NamedWrite::Remove(_));
            let (mut paths, saving) = match is_removal {
                true => (self.remove(turn, db, path, Saving::Link)?, Saving::Link),
                false => (Vec::new(), Saving::Copy),
            };
            match turn.zone_of(path) {
                ProjectZone::Work(inside) => {
                    let is_new = |folder: &&Path| !turn.history.root.join(folder).exists();
                    paths.extend(inside.ancestors().skip(1).take_while(is_new).map(Path::to_owned));
                    self.trees.extend((is_removal || !is_folder).then(|| path.clone()));
                    if !paths.contains(&inside) {
                        paths.push(inside);
                    }
                }
                ProjectZone::Generated(folder) => turn.facts.leave_out(&folder),
                ProjectZone::Elsewhere if is_removal && !turn.history.root.starts_with(path) => {
                    let files = everything_at(path, |_| true).take(MAX_IGNORED_FILES);
                    let older = files.filter_map(|(file, _)| turn.note_outside(&file));
                    self.outside.extend(older.map(|status| (status.bytes, status.modified)));
                }
                ProjectZone::Git(_) | ProjectZone::Elsewhere => {}
            }
            for path in paths {
                self.touch(turn, db, &path, saving)?;
            }
        }
        Ok(())
    }

    /// Saves what the path holds, unless that is done. `None` for a pipe, socket or device.
    fn touch(
        &mut self,
        turn: &mut TurnRecord,
        db: &Connection,
        path: &Path,
        saving: Saving,
    ) -> Result<Option<&mut PendingPath>> {
        let file = turn.history.root.join(path);
        let status = FileStatus::at(&file);
        if status.is_some_and(|status| status.kind == FileKind::Other) {
            return Ok(None);
        }
        if !self.pending.contains_key(path) {
            self.inodes.extend(status.map(|status| status.inode));
            let before = status.map_or(Ok(Item::Absent), |it| turn.save(db, path, &it))?;
            let row = turn.open_step(db, path, before, self.cause())?;
            self.found.extend(before.identity().filter(|_| before.has_bytes()));
            // A server that keeps it open may write at any time, and no event would show that.
            let is_mixed =
                status.is_some_and(|it| it.kind == FileKind::File) && is_open_for_writing(&file);
            if is_mixed {
                records::finish_step(db, row, NOT_YET_KNOWN, Some(ChangeCause::Mixed))?;
            }
            let pending =
                PendingPath { row, is_mixed, was_absent: status.is_none(), ..<_>::default() };
            self.pending.insert(path.to_owned(), pending);
        }
        status.into_iter().for_each(|status| turn.keep_large(path, &status, saving));
        if let Some((folder, known_as)) =
            file.parent().zip(path.parent()).filter(|_| self.is_watched)
        {
            self.events.watch(folder, known_as);
        }
        Ok(self.pending.get_mut(path))
    }

    fn cause(&self) -> ChangeCause {
        if self.is_watched { ChangeCause::Watched } else { ChangeCause::Command }
    }

    /// A file with more events than the command accounts for was saved by someone else too.
    pub fn hear_events(&mut self, db: &Connection) -> Result<()> {
        let count_off = |count: &mut u32| count.checked_sub(1).map(|rest| *count = rest).is_some();
        for event in self.events.take() {
            let unexplained: Vec<_> = match &event {
                FileEvent::Overflow => self.pending.values_mut().collect(),
                FileEvent::Written(path) | FileEvent::Replaced(path) => {
                    let Some(pending) = self.pending.get_mut(path) else { continue };
                    let is_announced = match event {
                        FileEvent::Written(_) => count_off(&mut pending.closes),
                        _ => std::mem::take(&mut pending.is_being_replaced),
                    };
                    Vec::from_iter((!is_announced).then_some(pending))
                }
            };
            for pending in unexplained.into_iter().filter(|pending| !pending.is_mixed) {
                pending.is_mixed = true;
                records::finish_step(db, pending.row, NOT_YET_KNOWN, Some(ChangeCause::Mixed))?;
            }
        }
        Ok(())
    }

    /// Notes what the command has left at its paths.
    pub fn settle(mut self, turn: &mut TurnRecord, db: &Connection) -> Result<()> {
        turn.zones.look_again();
        for tree in std::mem::take(&mut self.trees) {
            for (_, zone) in zones_at(turn, &tree) {
                if let ProjectZone::Work(path) = zone
                    && !self.pending.contains_key(&path)
                {
                    let change = PathChange { path, before: Item::Absent, after: NOT_YET_KNOWN };
                    let row = records::add_step(
                        db,
                        turn.id,
                        &FileStep::new(change.clone(), self.cause()),
                    )?;
                    self.pending.insert(
                        change.path,
                        PendingPath { row, was_absent: true, ..<_>::default() },
                    );
                }
            }
        }
        let (mut read_bytes, mut left) = (0, Vec::new());
        for path in self.pending.keys() {
            let file = turn.history.root.join(path);
            let about = fs::symlink_metadata(&file).ok().filter(|_| has_real_parent(&file));
            read_bytes += about.as_ref().map_or(0, |about| about.len().min(MAX_FILE_BYTES));
            let (after, content) = match &about {
                Some(about) if about.is_file() && read_bytes > MAX_READ_BYTES => {
                    (Item::unsaved(&FileStatus::of(about)), Vec::new())
                }
                _ => Item::read(&file),
            };
            if let Some(id) = after.content().filter(|_| read_bytes <= MAX_STORED_BYTES) {
                store::put(db, id, &content)?;
            }
            let is_old = about.as_ref().is_some_and(|about| {
                let FileStatus { inode, bytes, modified, .. } = FileStatus::of(about);
                let is_stranger = || {
                    clock::born_at(about).is_some_and(|born| turn.began_after(born))
                        && !self.inodes.contains(&inode)
                        && !turn.had_inode(inode)
                };
                !about.is_dir()
                    && (self.pending[path].is_from_outside
                        || self.outside.contains(&(bytes, modified))
                        || is_stranger())
            });
            left.push((path.clone(), after, is_old));
        }
        // After the reading, so that a save in the meantime is heard of.
        self.hear_events(db)?;
        for (path, after, is_old) in left {
            let pending = &self.pending[&path];
            let moved_in = (is_old && !pending.is_mixed).then_some(ChangeCause::MovedIn);
            // Taking back a removal, a move or a new empty file cannot lose what someone saved.
            let has_new_content = after.identity().is_some_and(|id| {
                !self.found.contains(&id) && (after.has_bytes() || !pending.was_absent)
            });
            let doubt = (has_new_content && !self.is_watched).then_some(ChangeCause::Doubtful);
            if let ProjectZone::Generated(folder) = turn.zone_of(&turn.history.root.join(&path)) {
                // Its first files came before it could be known for what it is.
                turn.facts.leave_out(&folder);
                records::finish_step(db, pending.row, after, None)?;
                records::drop_creation(db, pending.row)?;
            } else {
                records::finish_step(db, pending.row, after, moved_in.or(doubt))?;
                turn.named.written.extend(self.has_code.then(|| path.clone()));
                turn.seen.insert(path, after);
            }
        }
        Ok(())
    }
}

/// The path and all below it, but for what lies within a git folder or a cache.
fn zones_at(turn: &mut TurnRecord, top: &Path) -> Vec<(PathBuf, ProjectZone)> {
    let root = turn.history.root.clone();
    let enters =
        |folder: &Path| folder == root || matches!(turn.zone_of(folder), ProjectZone::Work(_));
    let paths: Vec<_> = everything_at(top, enters).map(|(path, _)| path).collect();
    paths
        .into_iter()
        .map(|path| (turn.zone_of(&path), path))
        .map(|(zone, path)| (path, zone))
        .collect()
}

fn is_about_refs(path: &Path) -> bool {
    let names = ["refs", "logs", "packed-refs", "reftable"];
    path.starts_with(".git")
        && path
            .iter()
            .any(|name| names.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes())))
}

/// Whether this is a lasting file of a repository, and not a lock or draft that git removes in its
/// daily work.
fn is_part_of_repository(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_draft = name.ends_with(".lock") || name.starts_with("tmp_") || name.starts_with(".tmp");
    !is_draft && path.symlink_metadata().is_ok()
}
