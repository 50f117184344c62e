//! Which files a landing's check has written, as opposed to the user. It is on disk, so that it is
//! still known after a kill.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use parking_lot::Mutex;

use super::checkout::Checkout;
use super::intent::open_to_append;
use crate::process::{PendingWrite, WriteObserver};
use crate::workspace::events::{FileEvent, FileEvents};
use crate::workspace::generated::{is_built_file, is_generated_folder, is_litter};
use crate::workspace::index::GitIndex;
use crate::workspace::item::as_path;
use crate::workspace::transfer::everything_at;
use crate::workspace::{FileKind, FileStatus, clock, git, read_plain_file};

/// The list of what the check has written, in the worktree's git folder. An absolute path stands
/// for all below it too, and the worktree's root means that the check was not watched. A relative
/// path is one that someone else has written as well.
const FILE: &str = "clyde-check";
/// Lists the new files that appeared during an unwatched check, and so may be the user's.
const DOUBTFUL_FILE: &str = "clyde-check-left";
/// How much may be copied of the files that one check changes in place. Files that it removes are
/// hard-linked, and take no room.
const MAX_COPIED_BYTES: u64 = 1 << 30;

pub struct CheckWrites {
    git: Checkout,
    file: File,
    pub(super) began: i64,
    /// What is at these paths only stands in for files that were taken out.
    taken_out: HashSet<PathBuf>,
    index: OnceLock<GitIndex>,
    heard: Mutex<HeardWrites>,
}

/// Its paths are relative to the worktree.
#[derive(Default)]
struct HeardWrites {
    events: FileEvents,
    /// For each path that the check has announced, how many events that is still to cause.
    expected: HashMap<PathBuf, usize>,
    /// All below these is the check's.
    made: HashSet<PathBuf>,
    /// Someone else has written these since the check last did.
    overtaken: HashSet<PathBuf>,
    copied_bytes: u64,
    unsaved: Vec<(PathBuf, FileStatus)>,
}

impl CheckWrites {
    /// The check begins once `take_out` has dealt with the paths `taken_out`.
    pub(super) fn begin(
        git: &Checkout,
        taken_out: HashSet<PathBuf>,
        take_out: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        let file = open_to_append(&git.git_dirs()?.own.join(FILE))?;
        take_out()?;
        let (index, heard) = Default::default();
        Ok(Self { git: git.clone(), file, began: clock::now(), taken_out, index, heard })
    }

    /// Notes the last writes of others. Returns the files that it changed with no copy kept.
    pub(super) fn finish(&self) -> Vec<PathBuf> {
        let mut heard = self.heard.lock();
        self.hear_events(&mut heard);
        let is_lost = |(path, before): &(PathBuf, FileStatus)| {
            let now = FileStatus::at(&self.git.root.join(path));
            now.is_none_or(|now| (now.inode, now.modified) != (before.inode, before.modified))
        };
        heard.unsaved.drain(..).filter(is_lost).map(|(path, _)| path).collect()
    }

    /// `None` if no check is under way.
    pub(super) fn read(checkout: &Checkout) -> Option<HashSet<PathBuf>> {
        Self::paths_in(checkout, FILE)
    }

    fn paths_in(checkout: &Checkout, name: &str) -> Option<HashSet<PathBuf>> {
        let noted =
            read_plain_file(&checkout.git_dirs().ok()?.own.join(name), u64::MAX >> 1).ok()?;
        Some(git::records(&noted).map(|path| as_path(path).to_owned()).collect())
    }

    /// The files that either a check or the user has made.
    pub fn doubtful(checkout: &Checkout) -> HashSet<PathBuf> {
        Self::paths_in(checkout, DOUBTFUL_FILE).unwrap_or_default()
    }

    pub(super) fn note_doubtful(checkout: &Checkout, paths: &[PathBuf]) -> Result<()> {
        let file = open_to_append(&checkout.git_dirs()?.own.join(DOUBTFUL_FILE))?;
        paths.iter().for_each(|path| note(&file, path));
        Ok(())
    }

    pub(super) fn end(checkout: &Checkout) -> Result<()> {
        Ok(fs::remove_file(checkout.git_dirs()?.own.join(FILE))?)
    }

    fn index(&self) -> &GitIndex {
        let read = |dirs| GitIndex::read(&self.git.root, &dirs);
        self.index.get_or_init(|| self.git.git_dirs().map(read).unwrap_or_default())
    }

    fn is_tracked(&self, path: &Path) -> bool {
        self.index().all().reaches(path.as_os_str().as_bytes())
    }

    fn is_output(&self, folder: &Path) -> bool {
        folder != "" && is_generated_folder(&self.git.root.join(folder)) && !self.is_tracked(folder)
    }

    fn hear_events(&self, heard: &mut HeardWrites) {
        for event in heard.events.take() {
            let (FileEvent::Written(path) | FileEvent::Replaced(path)) = event else { continue };
            match heard.expected.get_mut(&path) {
                Some(0) => {
                    note(&self.file, &path);
                    heard.overtaken.insert(path);
                }
                Some(count) => *count -= 1,
                None => {}
            }
        }
    }

    /// Returns the folder of build output in which the path lies. `events` are those that the
    /// write will cause, and `is_removal` says that it leaves the file itself as it is.
    fn announce(
        &self,
        heard: &mut HeardWrites,
        file: &Path,
        events: usize,
        is_removal: bool,
    ) -> Option<PathBuf> {
        let root = &self.git.root;
        let path = file.strip_prefix(root).ok()?;
        let output = path.ancestors().skip(1).filter(|folder| self.is_output(folder)).last();
        if let Some(folder) = output.map(|folder| root.join(folder)) {
            note(&self.file, &folder);
            return Some(folder);
        }
        if let Some(folder) = path.parent() {
            heard.events.watch(&root.join(folder), folder);
            self.keep_version(heard, path, is_removal);
        }
        note(&self.file, file);
        *heard.expected.entry(path.into()).or_default() += events;
        None
    }

    /// Keeps what a file holds, unless that is the check's own, or git's, or is easily made again.
    fn keep_version(&self, heard: &mut HeardWrites, path: &Path, is_removal: bool) {
        let file = self.git.root.join(path);
        let Some(status) = FileStatus::at(&file).filter(|it| it.kind == FileKind::File) else {
            return;
        };
        let is_new_to_it = !heard.expected.contains_key(path)
            && !path.ancestors().any(|above| heard.made.contains(above));
        let is_just_saved = is_new_to_it && status.changed >= self.began;
        if is_just_saved {
            note(&self.file, path);
        }
        let is_only_copy = || {
            !(self.taken_out.contains(path)
                || self.is_tracked(path)
                || is_litter(path, false)
                || is_built_file(&file))
        };
        if !(heard.overtaken.remove(path) || is_just_saved || (is_new_to_it && is_only_copy())) {
            return;
        }
        let is_kept = self.git.place_for_replaced(path).is_ok_and(|place| {
            if is_removal && fs::hard_link(&file, &place).is_ok() {
                return true;
            }
            let total = heard.copied_bytes + status.bytes;
            total <= MAX_COPIED_BYTES && {
                heard.copied_bytes = total;
                fs::copy(&file, &place).inspect_err(|_| drop(fs::remove_file(&place))).is_ok()
            }
        });
        heard.unsaved.extend((!is_kept).then(|| (path.into(), status)));
    }

    fn announce_rename(&self, heard: &mut HeardWrites, from: &Path, to: &Path) -> Option<PathBuf> {
        let inside = |file: &Path| file.strip_prefix(&self.git.root).ok().map(Path::to_owned);
        // What it does to a folder's files under their new names is taken for its own business.
        let enters = |folder: &Path| inside(folder).is_some_and(|it| !self.is_output(&it));
        // A file that is still open is closed under its new name.
        let open = inside(from).and_then(|from| heard.expected.get(&from).copied());
        if self.announce(heard, from, 1, false).is_none() {
            let below = everything_at(from, enters).skip(1).filter_map(|(file, _)| inside(&file));
            below.for_each(|path| self.keep_version(heard, &path, false));
        }
        let output = self.announce(heard, to, 1 + open.unwrap_or(0), true);
        heard.made.extend(inside(to));
        output
    }
}

fn note(mut list: &File, path: &Path) {
    let _ = list.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat());
}

impl WriteObserver for CheckWrites {
    fn before(&self, write: &PendingWrite) -> Option<PathBuf> {
        let heard = &mut *self.heard.lock();
        self.hear_events(heard);
        match write {
            PendingWrite::Create(path) if path.exists() => None,
            PendingWrite::Create(path) | PendingWrite::Modify(path) => {
                self.announce(heard, path, 0, false)
            }
            PendingWrite::Open(path) => self.announce(heard, path, 1, false),
            PendingWrite::Remove(path) => self.announce(heard, path, 1, true),
            PendingWrite::Rename { from, to } => self.announce_rename(heard, from, to),
        }
    }
}
