//! The system calls on paths: what each would do, and doing it for a command.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use libc::c_long;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::call::{CallReply, StoppedCall, name_of, open_resolved, resolve};
use super::filter::StopWhen;
use crate::process::Confinement;
use crate::process::sandbox::syscalls::{
    FCHMODAT2, MODES, OWNERS_AND_ATTRIBUTES, REMOVEXATTRAT, SETXATTRAT,
};

/// Opening a file this way reads and changes nothing in it.
const HARMLESS: i32 = libc::O_DIRECTORY | libc::O_PATH;
const WRITING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

/// Each call with the number of the argument that holds its flags.
const OPENING: &[(c_long, usize)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

const ON_PATHS: &[c_long] = &[
    libc::SYS_openat2,
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_symlinkat,
    libc::SYS_linkat,
    libc::SYS_unlinkat,
    libc::SYS_renameat2,
    #[cfg(not(target_arch = "riscv64"))]
    libc::SYS_renameat,
    libc::SYS_truncate,
];

pub struct FileCall {
    /// Absolute, and resolved once [`Self::resolve`] has run.
    pub path: PathBuf,
    pub action: FileAction,
    /// A link at the end of the path is followed.
    follows: bool,
}

pub enum FileAction {
    Open(OFlags, u32),
    MakeFolder(u32),
    MakeNode(u32),
    /// With the link's text.
    MakeSymlink(PathBuf),
    LinkFrom(PathBuf),
    RenameFrom(PathBuf, RenameFlags),
    Remove(AtFlags),
    Truncate(u64),
    SetMode(u32),
    /// Changes its times, owner or extended attributes, which can hold permissions too.
    SetAttributes,
}

pub fn rules(confinement: &Confinement) -> impl Iterator<Item = (c_long, StopWhen)> + use<> {
    let Confinement { read_only, only_watches, .. } = *confinement;
    let opening = OPENING.iter().map(move |&(call, flags)| match only_watches {
        true => (call, StopWhen::AnyOfBits(flags, WRITING as u32)),
        false => (call, StopWhen::NoneOfBits(flags, HARMLESS as u32)),
    });
    // What a ring does would pass the listener by.
    let ring = [(libc::SYS_io_uring_setup, StopWhen::Missing)];
    let others = [ON_PATHS, MODES, OWNERS_AND_ATTRIBUTES, legacy::CALLS].into_iter().flatten();
    let others = others.map(|&call| (call, StopWhen::Always));
    // Archivers set the times of every file, which is not worth a stop where writes are allowed.
    let times = read_only.then_some((libc::SYS_utimensat, StopWhen::Always));
    opening.chain(times).chain(ring).chain(others)
}

impl FileCall {
    /// `None` if it is harmless, or its arguments cannot be read.
    pub fn decode(call: &StoppedCall) -> Option<Self> {
        use FileAction::*;
        let (number, [a, b, c, d, e, _]) = legacy::modern(call.number, call.arguments);
        let at = |folder: u64, name: u64| call.absolute(folder as i32, call.text(name)?);
        let here = libc::AT_FDCWD as u64;
        let open_file = || Some(call.descriptor(a as i32));
        let follows = |flags: u64| flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0;
        let open = |flags: u64, mode: u64| {
            let flags = OFlags::from_bits_retain(flags as u32);
            let is_new = flags.contains(OFlags::CREATE | OFlags::EXCL);
            let path = at(a, b).filter(|_| flags.bits() as i32 & HARMLESS == 0)?;
            Some((path, Open(flags, mode as u32), !is_new && !flags.contains(OFlags::NOFOLLOW)))
        };
        let rename = |flags: u64| {
            let flags = RenameFlags::from_bits_retain(flags as u32);
            Some((at(c, d)?, RenameFrom(resolve(&at(a, b)?, false), flags), false))
        };
        let (path, action, follows) = match number {
            libc::SYS_openat => open(c, d)?,
            libc::SYS_openat2 => call.words(c).and_then(|[flags, mode]| open(flags, mode))?,
            libc::SYS_mkdirat => (at(a, b)?, MakeFolder(c as u32), false),
            libc::SYS_mknodat => (at(a, b)?, MakeNode(c as u32), false),
            libc::SYS_symlinkat => (at(b, c)?, MakeSymlink(call.text(a)?), false),
            libc::SYS_linkat => {
                let follows = e as i32 & libc::AT_SYMLINK_FOLLOW != 0;
                (at(c, d)?, LinkFrom(resolve(&at(a, b)?, follows)), false)
            }
            libc::SYS_unlinkat => (at(a, b)?, Remove(AtFlags::from_bits_retain(c as u32)), false),
            libc::SYS_renameat2 => rename(e)?,
            #[cfg(not(target_arch = "riscv64"))]
            libc::SYS_renameat => rename(0)?,
            libc::SYS_truncate => (at(here, a)?, Truncate(b), true),
            libc::SYS_fchmod => (open_file()?, SetMode(b as u32), true),
            libc::SYS_fchmodat => (at(a, b)?, SetMode(c as u32), true),
            FCHMODAT2 => (at(a, b)?, SetMode(c as u32), follows(d)),
            libc::SYS_fchownat => (at(a, b)?, SetAttributes, follows(e)),
            libc::SYS_utimensat if b != 0 => (at(a, b)?, SetAttributes, follows(d)),
            SETXATTRAT | REMOVEXATTRAT => match b {
                0 => (open_file()?, SetAttributes, true),
                _ => (at(a, b)?, SetAttributes, follows(c)),
            },
            libc::SYS_setxattr | libc::SYS_removexattr => (at(here, a)?, SetAttributes, true),
            libc::SYS_lsetxattr | libc::SYS_lremovexattr => (at(here, a)?, SetAttributes, false),
            _ => (open_file()?, SetAttributes, true),
        };
        Some(Self { path, action, follows })
    }

    pub fn resolve(&mut self) {
        // A descriptor's link holds a resolved path already.
        let is_open_file = self.follows
            && self.path.starts_with("/proc")
            && self.path.parent().is_some_and(|it| it.ends_with("fd"));
        let linked = is_open_file.then(|| self.path.read_link().ok()).flatten();
        self.path = match linked {
            Some(real) => {
                if real.is_absolute() {
                    real
                } else {
                    self.path.clone()
                }
            }
            None => resolve(&self.path, self.follows),
        };
    }

    pub fn only_reads(&self) -> bool {
        let writing = OFlags::WRONLY | OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC;
        matches!(self.action, FileAction::Open(flags, _) if !flags.intersects(writing))
    }

    pub fn keeps_the_mode(&self) -> bool {
        let is_so =
            |mode: u32| fs::stat(&self.path).is_ok_and(|it| it.st_mode & 0o7777 == mode & 0o7777);
        matches!(self.action, FileAction::SetMode(mode) if is_so(mode))
    }

    /// Whether it would fail with no sandbox too. Programs often try what they cannot do, and
    /// `mkdir -p` must hear that a folder exists.
    pub fn fails_anyway(&self) -> bool {
        use FileAction::*;
        let exists = |path: &Path| path.symlink_metadata().is_ok();
        let may_write = |path: &Path| fs::access(path, fs::Access::WRITE_OK).is_ok();
        let has_room = || self.path.parent().is_some_and(may_write);
        let is_there = exists(&self.path);
        !match &self.action {
            Open(flags, _) if !is_there => flags.contains(OFlags::CREATE) && has_room(),
            Open(flags, _) if flags.contains(OFlags::CREATE | OFlags::EXCL) => false,
            Open(..) if self.only_reads() => !self.path.is_dir(),
            Open(..) | Truncate(_) => may_write(&self.path) && !self.path.is_dir(),
            MakeFolder(_) | MakeNode(_) | MakeSymlink(_) | LinkFrom(_) => !is_there && has_room(),
            RenameFrom(from, _) => exists(from) && has_room(),
            Remove(_) => is_there && has_room(),
            SetMode(_) | SetAttributes => is_there,
        }
    }

    /// Makes the call from outside the sandbox.
    pub fn perform(&self, call: &StoppedCall) -> CallReply {
        if !call.is_same_user() || !call.still_waits() {
            return CallReply::Continue;
        }
        self.try_to_perform(call).unwrap_or_else(CallReply::Fail)
    }

    fn try_to_perform(&self, call: &StoppedCall) -> Result<CallReply, Errno> {
        use FileAction::*;
        let path = &self.path;
        let masked = |mode: u32| Mode::from_raw_mode(mode & !call.umask());
        let (folder, name) = place(path)?;
        match &self.action {
            &Open(flags, mode) => {
                if !path.is_file() {
                    // Opening a pipe waits for its other end.
                    call.will_wait();
                }
                let mode =
                    if flags.contains(OFlags::CREATE) { masked(mode) } else { Mode::empty() };
                let ours = flags | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
                let file = fs::openat(folder, name, ours, mode)?;
                return Ok(CallReply::File(file, flags.contains(OFlags::CLOEXEC)));
            }
            &MakeFolder(mode) => fs::mkdirat(folder, name, masked(mode)),
            &MakeNode(mode) => {
                fs::mknodat(folder, name, FileType::from_raw_mode(mode), masked(mode), 0)
            }
            MakeSymlink(text) => fs::symlinkat(text, folder, name),
            LinkFrom(from) => {
                let (old_folder, old_name) = place(from)?;
                fs::linkat(old_folder, old_name, folder, name, AtFlags::empty())
            }
            RenameFrom(from, flags) => {
                let (old_folder, old_name) = place(from)?;
                fs::renameat_with(old_folder, old_name, folder, name, *flags)
            }
            &Remove(flags) => fs::unlinkat(folder, name, flags),
            &Truncate(length) => {
                let flags = OFlags::WRONLY | OFlags::NONBLOCK;
                fs::ftruncate(open_resolved(path, flags, Mode::empty())?, length)
            }
            &SetMode(mode) => {
                let file = open_resolved(path, OFlags::PATH, Mode::empty())?;
                fs::chmodat(CWD, name_of(&file), Mode::from_raw_mode(mode), AtFlags::empty())
            }
            // Landlock does not bar these.
            SetAttributes => return Ok(CallReply::Continue),
        }?;
        Ok(CallReply::Return(0))
    }
}

/// The folder that holds a resolved path, and its name there.
pub fn place(path: &Path) -> Result<(OwnedFd, &OsStr), Errno> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::ACCESS)?;
    Ok((open_resolved(folder, OFlags::PATH, Mode::empty())?, name))
}

/// The calls that newer processors have only in their `at` form.
#[cfg(target_arch = "x86_64")]
mod legacy {
    use libc::*;

    pub const CALLS: &[c_long] = &[
        SYS_creat,
        SYS_mkdir,
        SYS_mknod,
        SYS_symlink,
        SYS_link,
        SYS_unlink,
        SYS_rmdir,
        SYS_rename,
    ];

    #[expect(non_upper_case_globals)]
    pub fn modern(call: c_long, arguments: [u64; 6]) -> (c_long, [u64; 6]) {
        let ([a, b, c, ..], here) = (arguments, AT_FDCWD as u64);
        match call {
            SYS_open => (SYS_openat, [here, a, b, c, 0, 0]),
            SYS_creat => (SYS_openat, [here, a, (O_CREAT | O_WRONLY | O_TRUNC) as u64, b, 0, 0]),
            SYS_mkdir => (SYS_mkdirat, [here, a, b, 0, 0, 0]),
            SYS_mknod => (SYS_mknodat, [here, a, b, c, 0, 0]),
            SYS_symlink => (SYS_symlinkat, [a, here, b, 0, 0, 0]),
            SYS_link => (SYS_linkat, [here, a, here, b, 0, 0]),
            SYS_unlink => (SYS_unlinkat, [here, a, 0, 0, 0, 0]),
            SYS_rmdir => (SYS_unlinkat, [here, a, AT_REMOVEDIR as u64, 0, 0, 0]),
            SYS_rename => (SYS_renameat, [here, a, here, b, 0, 0]),
            SYS_chmod => (SYS_fchmodat, [here, a, b, 0, 0, 0]),
            SYS_chown => (SYS_fchownat, [here, a, b, c, 0, 0]),
            SYS_lchown => (SYS_fchownat, [here, a, b, c, AT_SYMLINK_NOFOLLOW as u64, 0]),
            _ => (call, arguments),
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod legacy {
    pub const CALLS: &[libc::c_long] = &[];

    pub fn modern(call: libc::c_long, arguments: [u64; 6]) -> (libc::c_long, [u64; 6]) {
        (call, arguments)
    }
}
