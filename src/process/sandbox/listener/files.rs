//! Deciding what becomes of a call on a path.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rustix::fs::{OFlags, RenameFlags};
use rustix::io::Errno;

use super::call::{CallReply, StoppedCall};
use super::file_calls::{FileAction, FileCall};
use super::history;
use crate::process::queries::{
    KeeperQuery, PathOperation, PathQuery, PathRestriction, PendingWrite, Ruling,
};
use crate::process::sandbox::layout::{Layout, PathSet};
use crate::process::{Confinement, privacy_of};

/// What is not a file is left to Landlock.
const SPECIAL: [&str; 3] = ["/dev", "/proc", "/sys"];

pub struct FileSupervisor {
    pub layout: Arc<Layout>,
    /// What Landlock lets the command write.
    writable: PathSet,
    /// The folders that it lets the command read. A single file may have been replaced since.
    readable: Option<PathSet>,
    read_only: bool,
    only_watches: bool,
    watched: PathSet,
    announced: Vec<PathBuf>,
    repositories: Vec<PathBuf>,
    unsaved: PathSet,
    home: PathBuf,
    rulings: Mutex<CommandRulings>,
}

/// What clyde has answered for the rest of the command.
#[derive(Default)]
struct CommandRulings {
    protected: PathSet,
    outside: PathSet,
    muted: PathSet,
    removable: PathSet,
}

/// What of a path a call changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChangeExtent {
    /// The file that is there, if there is one.
    Content,
    Name,
    /// Its name, and so the place of all below it.
    Tree,
}

/// Who can make a call that is allowed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Performer {
    Command,
    Listener,
    /// It only seems to be made: a file that is read is empty, and a folder that is removed stays.
    Nobody,
}

impl FileSupervisor {
    pub fn new(confinement: &Confinement, layout: Arc<Layout>, writable: PathSet) -> Self {
        let readable = layout.read_grants.as_ref().map(|grants| {
            let folders = grants.iter().filter(|path| path.is_dir()).cloned();
            // Every program is loaded through these links.
            let links = ["/lib", "/lib64", "/bin"].map(PathBuf::from).into_iter();
            let links = links.filter(|link| link.canonicalize().is_ok_and(|it| grants.holds(&it)));
            folders.chain(links).collect()
        });
        Self {
            layout,
            writable,
            readable,
            read_only: confinement.read_only,
            only_watches: confinement.only_watches,
            watched: confinement.watched.iter().cloned().collect(),
            announced: confinement.announced.clone(),
            repositories: confinement.repositories.clone(),
            unsaved: confinement.unsaved.iter().cloned().collect(),
            home: confinement.home.clone(),
            rulings: Mutex::default(),
        }
    }

    pub fn forget(&self) {
        *self.rulings.lock() = CommandRulings::default();
    }

    pub fn is_watched(&self, path: &Path) -> bool {
        self.watched.holds(path)
    }

    pub fn answer(&self, call: &StoppedCall) -> CallReply {
        let Some(mut file) = FileCall::decode(call) else { return CallReply::Continue };
        let performer = if self.only_watches {
            if !file.only_reads() {
                file.resolve();
                self.see_through_mounts(call, &mut file.path);
                if let FileAction::RenameFrom(from, _) | FileAction::LinkFrom(from) =
                    &mut file.action
                {
                    self.see_through_mounts(call, from);
                }
                self.report(call, &file);
            }
            Ok(Performer::Command)
        } else if file.only_reads() {
            let mut private = self.privacy(&file.path);
            // A command can put a link wherever it writes.
            let is_plain = || {
                !file.path.components().any(|part| part == Component::ParentDir)
                    && !self.layout.writable.holds(&file.path)
                    && !file.path.starts_with("/proc")
            };
            if private.is_none()
                && !self.layout.checks_reads
                && self.is_readable(&file.path)
                && is_plain()
            {
                return CallReply::Continue;
            }
            let written = file.path.clone();
            file.resolve();
            if private.is_none() && file.path != written {
                private = self.privacy(&file.path);
            }
            self.judge_read(call, &file, private)
        } else if self.read_only {
            file.resolve();
            // Landlock bars the rest.
            let is_refused = match file.action {
                FileAction::SetMode(_) | FileAction::SetAttributes => {
                    !self.writable.holds(&file.path)
                }
                _ => self.layout.denied_reads.globs.is_match(&file.path),
            };
            if is_refused { Err(Errno::ACCESS) } else { Ok(Performer::Command) }
        } else {
            file.resolve();
            // `chmod -R` comes to protected paths, and most often leaves them as they are.
            if self.layout.protector(&file.path).is_some() && file.keeps_the_mode() {
                return CallReply::Return(0);
            }
            self.judge_change(call, &file).inspect(|_| self.report(call, &file))
        };
        match performer {
            Ok(Performer::Command) => CallReply::Continue,
            Ok(Performer::Listener) => file.perform(call),
            Ok(Performer::Nobody) if !file.only_reads() => CallReply::Return(0),
            Ok(Performer::Nobody) => match File::open("/dev/null") {
                Ok(empty) => CallReply::File(empty.into(), true),
                Err(_) => CallReply::Fail(Errno::ACCESS),
            },
            Err(error) => CallReply::Fail(error),
        }
    }

    /// The caller may have a watched folder mounted elsewhere, as bubblewrap has while it makes the
    /// files to mount on. A path in there becomes the one that the file has here.
    fn see_through_mounts(&self, call: &StoppedCall, path: &mut PathBuf) {
        if self.is_watched(path) || is_special(path) {
            return;
        }
        let Some(root) = call.own_root() else { return };
        let identity = |folder: &Path| folder.metadata().ok().map(|it| (it.dev(), it.ino()));
        let watched = Vec::from_iter(self.watched.iter().map(|folder| (identity(folder), folder)));
        let here = path.ancestors().skip(1).find_map(|above| {
            let mounted = identity(&root.join(above.strip_prefix("/").ok()?))?;
            let (_, folder) = watched.iter().find(|it| it.0 == Some(mounted))?;
            Some(folder.join(path.strip_prefix(above).ok()?))
        });
        if let Some(here) = here {
            *path = here;
        }
    }

    fn is_readable(&self, path: &Path) -> bool {
        let is_granted = |folders: &PathSet| folders.holds(path);
        self.readable.as_ref().is_none_or(|folders| {
            // Landlock knows a folder that the command has made anew only by its old self.
            is_granted(folders) && !is_granted(&self.rulings.lock().outside)
        })
    }

    fn privacy(&self, path: &Path) -> Option<PathRestriction> {
        let is_the_projects = || {
            self.watched.holder(path).is_some_and(|folder| !self.home.starts_with(folder))
                && !path.components().any(|part| part == Component::ParentDir)
        };
        let is_personal =
            self.home.is_absolute() && path.starts_with(&self.home) && !is_the_projects();
        is_personal.then(|| privacy_of(path, &self.home))?.map(PathRestriction::Private)
    }

    fn judge_read(
        &self,
        call: &StoppedCall,
        file: &FileCall,
        private: Option<PathRestriction>,
    ) -> Result<Performer, Errno> {
        let (layout, path) = (&self.layout, &file.path);
        let is_denied = layout.denied_reads.globs.is_match(path);
        let secret = layout.is_secret(path).then_some(PathRestriction::Secret).or(private);
        let is_readable = self.is_readable(path);
        if (is_readable && !is_denied && secret.is_none())
            || is_special(path)
            || file.fails_anyway()
        {
            return Ok(Performer::Command);
        }
        if is_denied {
            ask(call, path, PathOperation::Read, PathRestriction::Denied)?;
        }
        if let Some(restriction) = secret
            && ask(call, path, PathOperation::Read, restriction)? == Ruling::Pretend
        {
            return Ok(Performer::Nobody);
        }
        Ok(if is_readable { Performer::Command } else { Performer::Listener })
    }

    fn judge_change(&self, call: &StoppedCall, file: &FileCall) -> Result<Performer, Errno> {
        let (layout, path) = (&self.layout, &file.path);
        let judge = |path: &Path, operation, extent| {
            self.judge_write(call, path, operation, extent, &|| file.fails_anyway())
        };
        if let Some((operation, folder)) = history::at_risk(file, &self.repositories) {
            ask(call, path, operation, PathRestriction::History(folder.into()))?;
        }
        if matches!(file.action, FileAction::Remove(_)) {
            self.judge_removal(call, path)?;
        }
        match &file.action {
            &FileAction::Open(flags, mode) => {
                let is_private = flags.contains(OFlags::EXCL) && mode & 0o777 == 0o600;
                if flags.contains(OFlags::RDWR) || !flags.contains(OFlags::WRONLY) {
                    let is_listed = layout.is_secret(path) && path.is_file();
                    let secret =
                        is_listed.then_some(PathRestriction::Secret).or_else(|| self.privacy(path));
                    if let Some(secret) = secret
                        && ask(call, path, PathOperation::Read, secret)? == Ruling::Pretend
                    {
                        return Err(Errno::ACCESS);
                    }
                }
                let operation =
                    if is_private { PathOperation::MakeTemporary } else { PathOperation::Write };
                judge(path, operation, ChangeExtent::Content)
            }
            FileAction::MakeFolder(_) => judge(path, PathOperation::MakeFolder, ChangeExtent::Name),
            FileAction::RenameFrom(from, flags) => {
                let operation = match flags.contains(RenameFlags::EXCHANGE) {
                    true => PathOperation::Write,
                    false => PathOperation::ReplaceWith(from.clone()),
                };
                let target = judge(path, operation, ChangeExtent::Tree)?;
                Ok(target.max(judge(from, PathOperation::MoveAway, ChangeExtent::Tree)?))
            }
            FileAction::LinkFrom(from) => {
                let target = judge(path, PathOperation::Write, ChangeExtent::Name)?;
                let is_guarded = layout.protector(from).is_some()
                    || layout.is_secret(from)
                    || self.privacy(from).is_some()
                    || layout.denied_writes.globs.is_match(from);
                let is_open = self.writable.holds(from) || self.rulings.lock().outside.holds(from);
                if !is_guarded && (target == Performer::Command || is_open) {
                    Ok(target)
                } else if target == Performer::Listener && from.parent() == path.parent() {
                    // The new name can be used to read and write the old file.
                    judge(from, PathOperation::Write, ChangeExtent::Name).map(|_| target)
                } else {
                    // Programs then make a copy.
                    Err(Errno::XDEV)
                }
            }
            FileAction::Remove(_) | FileAction::MakeSymlink(_) | FileAction::MakeNode(_) => {
                let removes = matches!(file.action, FileAction::Remove(_));
                let operation = if removes { PathOperation::Remove } else { PathOperation::Write };
                if !layout.pinned.contains(path) {
                    judge(path, operation, ChangeExtent::Name)
                } else if path.is_dir() && !path.is_symlink() {
                    // An empty folder leads to nothing, but a mount keeps the command from it.
                    judge(path, operation, ChangeExtent::Name).map(|it| it.max(Performer::Listener))
                } else {
                    judge(path, operation, ChangeExtent::Tree)
                }
            }
            _ => judge(path, PathOperation::Write, ChangeExtent::Content),
        }
    }

    fn judge_removal(&self, call: &StoppedCall, path: &Path) -> Result<(), Errno> {
        let Some(folder) = self.unsaved.holder(path) else { return Ok(()) };
        let is_free = self.rulings.lock().removable.holds(path);
        if !is_free
            && path.symlink_metadata().is_ok_and(|it| it.is_file())
            && let Ruling::AllowBelow(free) =
                ask(call, path, PathOperation::Remove, PathRestriction::Unsaved(folder.into()))?
        {
            self.rulings.lock().removable.insert(free);
        }
        Ok(())
    }

    pub fn judge_write(
        &self,
        call: &StoppedCall,
        path: &Path,
        operation: PathOperation,
        extent: ChangeExtent,
        fails_anyway: &dyn Fn() -> bool,
    ) -> Result<Performer, Errno> {
        let (layout, moves) = (&self.layout, extent == ChangeExtent::Tree);
        let denied = match layout.denied_writes.globs.is_match(path) {
            true => Some(path),
            false => {
                moves.then(|| layout.denied_writes.bases.below(path)).flatten().map(|it| &**it)
            }
        };
        let is_pinned = moves && layout.pinned.contains(path);
        let protector = layout.protector(path).or(is_pinned.then_some(path));
        let holds_secret =
            moves && path.is_dir() && layout.secret.below(path).is_some_and(|it| it.exists());
        let is_secret = layout.is_secret(path) || holds_secret;
        // The name of a writable path itself belongs to the folder that holds it.
        let is_in = |folders: &PathSet| {
            path.parent().is_some_and(|folder| folders.holds(folder))
                || (extent == ChangeExtent::Content && folders.holds(path) && path.exists())
        };
        let is_granted = is_in(&self.writable) && !self.rulings.lock().outside.holds(path);
        // The hooks of `git commit FILE` get a lock for their index, and lock that in turn.
        let is_second_lock = path.as_os_str().as_encoded_bytes().ends_with(b".lock.lock");
        let announces =
            |it: &PathBuf| it == path || (is_second_lock && it.parent() == path.parent());
        let is_announced = self.announced.iter().any(announces) && !path.exists();
        let is_free = is_granted && denied.is_none() && protector.is_none() && !is_secret;
        if (is_free && !is_announced) || (!is_granted && is_special(path)) || fails_anyway() {
            return Ok(Performer::Command);
        }
        if layout.sealed.holds(path) || (moves && layout.sealed.below(path).is_some()) {
            return Err(Errno::ACCESS);
        }
        let ask = |path, restriction| ask(call, path, operation.clone(), restriction);
        if let Some(denied) = denied {
            ask(denied, PathRestriction::Denied)?;
        }
        if is_announced {
            ask(path, PathRestriction::Announced)?;
        }
        if is_secret {
            ask(path, PathRestriction::Secret)?;
            return Ok(Performer::Listener);
        }
        if protector.is_none() && is_in(&layout.writable) {
            return Ok(if is_granted { Performer::Command } else { Performer::Listener });
        }
        let rulings = || {
            MutexGuard::map(self.rulings.lock(), |all| match protector {
                Some(_) => &mut all.protected,
                None => &mut all.outside,
            })
        };
        if !rulings().holds(path) {
            match ask(
                path,
                protector
                    .map_or(PathRestriction::Outside, |it| PathRestriction::Protected(it.into())),
            )? {
                Ruling::AllowBelow(folder) => rulings().insert(folder),
                Ruling::Pretend => return Ok(Performer::Nobody),
                _ => {}
            }
        }
        Ok(Performer::Listener)
    }

    fn report(&self, call: &StoppedCall, file: &FileCall) {
        let is_wanted =
            |path: &Path| self.is_watched(path) && !self.rulings.lock().muted.holds(path);
        let source = match &file.action {
            FileAction::RenameFrom(from, _) => Some(from),
            _ => None,
        };
        if !is_wanted(&file.path) && !source.is_some_and(|from| is_wanted(from))
            || file.fails_anyway()
        {
            return;
        }
        let path = file.path.clone();
        let write = match &file.action {
            FileAction::Open(..) => PendingWrite::Open(path),
            FileAction::RenameFrom(from, _) => {
                PendingWrite::Rename { from: from.clone(), to: path }
            }
            FileAction::Remove(_) => PendingWrite::Remove(path),
            FileAction::Truncate(_) | FileAction::SetMode(_) | FileAction::SetAttributes => {
                PendingWrite::Modify(path)
            }
            _ => PendingWrite::Create(path),
        };
        if let Some(Ruling::AllowBelow(folder)) = call.ask(KeeperQuery::Write(write)) {
            self.rulings.lock().muted.insert(folder);
        }
    }
}

/// A refusal is an error.
pub fn ask(
    call: &StoppedCall,
    path: &Path,
    operation: PathOperation,
    restriction: PathRestriction,
) -> Result<Ruling, Errno> {
    let is_needed = restriction != PathRestriction::Announced;
    let query = PathQuery { pid: call.pid, path: path.into(), operation, restriction };
    match call.ask(KeeperQuery::Path(query)) {
        None if !is_needed => Ok(Ruling::Allow),
        None | Some(Ruling::Refuse) => Err(Errno::ACCESS),
        Some(ruling) => Ok(ruling),
    }
}

fn is_special(path: &Path) -> bool {
    SPECIAL.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm")
}
