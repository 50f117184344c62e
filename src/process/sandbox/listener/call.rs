//! A system call that waits for the listener: its arguments, its process, and the reply.

use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io, mem};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, geteuid, getpid, pidfd_getfd, pidfd_open};

use crate::files;
use crate::process::queries::{KeeperQuery, Ruling};
use crate::process::sandbox::syscalls::check;
use crate::process::wire;

pub struct StoppedCall<'a> {
    listener: &'a OwnedFd,
    id: u64,
    /// The thread that made it.
    pub pid: u32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
    give_way: &'a dyn Fn(),
}

pub enum CallReply {
    /// The kernel makes the call.
    Continue,
    Fail(Errno),
    Return(i64),
    /// Returns this file, which is closed on `exec` if the flag is set.
    File(OwnedFd, bool),
}

impl From<Result<(), Errno>> for CallReply {
    fn from(result: Result<(), Errno>) -> Self {
        result.map_or_else(Self::Fail, |()| Self::Return(0))
    }
}

impl<'a> StoppedCall<'a> {
    /// `None` if a signal came, or the caller has gone.
    pub fn receive(listener: &'a OwnedFd, give_way: &'a dyn Fn()) -> io::Result<Option<Self>> {
        // SAFETY: the kernel wants the request zeroed.
        let mut request: libc::seccomp_notif = unsafe { mem::zeroed() };
        match control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request) {
            Ok(_) => {}
            Err(Errno::INTR | Errno::NOENT) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
        let libc::seccomp_notif { id, pid, data, .. } = request;
        Ok(Some(Self { listener, id, pid, number: data.nr.into(), arguments: data.args, give_way }))
    }

    pub fn reply(&self, reply: CallReply) {
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error: 0, flags: 0 };
        match reply {
            CallReply::Continue => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            CallReply::Fail(error) => response.error = -error.raw_os_error(),
            CallReply::Return(value) => response.val = value,
            CallReply::File(file, closes) => match self.give(&file, None, closes) {
                Ok(number) => response.val = number.into(),
                Err(error) => response.error = -error.raw_os_error(),
            },
        }
        // It fails only if the caller has gone.
        let _ = control(self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    /// Lets another thread take calls, since this one is about to wait.
    pub fn will_wait(&self) {
        (self.give_way)();
    }

    /// `None` if clyde has gone.
    pub fn ask(&self, query: KeeperQuery) -> Option<Ruling> {
        self.will_wait();
        wire::ask(query)
    }

    /// Puts a file among the caller's descriptors, in `place` or else at a free number.
    pub fn give(&self, file: impl AsFd, place: Option<i32>, closes: bool) -> Result<i32, Errno> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: place.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_fd().as_raw_fd() as u32,
            newfd: place.unwrap_or(0) as u32,
            newfd_flags: if closes { libc::O_CLOEXEC as u32 } else { 0 },
        };
        control(self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    /// A copy of one of the caller's descriptors.
    pub fn take(&self, number: i32) -> Result<OwnedFd, Errno> {
        let open = |pid| pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, PidfdFlags::empty());
        // Only a process's first thread has its id.
        let process = open(self.pid as i32).or_else(|_| {
            open(self.status("Tgid:").and_then(|id| id.parse().ok()).unwrap_or_default())
        })?;
        let taken = pidfd_getfd(process, number, PidfdGetfdFlags::empty())?;
        self.still_waits().then_some(taken).ok_or(Errno::SRCH)
    }

    /// Once the caller has gone, its id may be another process's.
    pub fn still_waits(&self) -> bool {
        control(self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.id }).is_ok()
    }

    /// Whether the listener would act as the caller's user. Only root's commands can change theirs.
    pub fn is_same_user(&self) -> bool {
        !geteuid().is_root() || self.status("Uid:").is_some_and(|ids| ids.ends_with("\t0"))
    }

    /// Whether it is in a namespace of its own, from which it can name no process outside.
    pub fn has_own_process_ids(&self) -> bool {
        self.status("NSpid:").is_some_and(|ids| ids.contains('\t'))
    }

    /// Where this process finds the caller's `/`, if the caller has mounts of its own.
    pub fn own_root(&self) -> Option<PathBuf> {
        static OURS: LazyLock<Option<PathBuf>> =
            LazyLock::new(|| fs::read_link("/proc/self/ns/mnt").ok());
        let mounts = fs::read_link(format!("/proc/{}/ns/mnt", self.pid)).ok()?;
        (OURS.as_ref() != Some(&mounts)).then(|| format!("/proc/{}/root", self.pid).into())
    }

    pub fn umask(&self) -> u32 {
        self.status("Umask:").and_then(|mask| u32::from_str_radix(&mask, 8).ok()).unwrap_or(0o22)
    }

    fn status(&self, key: &str) -> Option<String> {
        let status = fs::read(format!("/proc/{}/status", self.pid)).ok()?;
        let status = String::from_utf8_lossy(&status);
        Some(status.lines().find_map(|line| line.strip_prefix(key))?.trim().to_owned())
    }

    /// The name under which this process finds one of the caller's descriptors.
    pub fn descriptor(&self, number: i32) -> PathBuf {
        format!("/proc/{}/fd/{number}", self.pid).into()
    }

    /// Reads the caller's memory, up to the end of what is mapped there.
    pub fn read<'b>(&self, address: u64, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let count = transfer(libc::process_vm_readv, self.pid, address, buffer)?;
        Some(&buffer[..count])
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Option<usize> {
        transfer(libc::process_vm_writev, self.pid, address, &mut bytes.to_vec())
    }

    /// The first fields of a structure of pointers and lengths.
    pub fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let mut words = [[0; 8]; N];
        let is_whole = self.read(address, words.as_flattened_mut())?.len() == N * 8;
        is_whole.then(|| words.map(u64::from_ne_bytes))
    }

    pub fn text(&self, address: u64) -> Option<PathBuf> {
        let up_to = |buffer: &mut [u8]| {
            let bytes = self.read(address, buffer)?;
            Some(OsStr::from_bytes(&bytes[..memchr::memchr(0, bytes)?]).into())
        };
        up_to(&mut [0; 256]).or_else(|| up_to(&mut [0; libc::PATH_MAX as usize]))
    }

    /// Makes a path absolute, as the caller sees it from its descriptor `folder`.
    pub fn absolute(&self, folder: i32, written: PathBuf) -> Option<PathBuf> {
        const OWN: [(&str, &str); 6] = [
            ("/proc/self", ""),
            ("/proc/thread-self", ""),
            ("/dev/fd", "fd"),
            ("/dev/stdin", "fd/0"),
            ("/dev/stdout", "fd/1"),
            ("/dev/stderr", "fd/2"),
        ];
        if written.is_relative() {
            let start = match folder {
                libc::AT_FDCWD => format!("/proc/{}/cwd", self.pid).into(),
                folder => self.descriptor(folder),
            };
            let start = fs::read_link(start).ok().filter(|start| start.is_absolute())?;
            return Some(start.join(written).components().collect());
        }
        let is_special =
            matches!(written.as_os_str().as_bytes().get(..5), Some(b"/proc" | b"/dev/"));
        let own = OWN.iter().filter(|_| is_special).find_map(|(name, inside)| {
            let rest = written.strip_prefix(name).ok()?;
            Some(Path::new("/proc").join(self.pid.to_string()).join(inside).join(rest))
        });
        Some(own.unwrap_or(written))
    }
}

/// Where an absolute path leads. A link at its end is followed only if `follows`.
pub fn resolve(path: &Path, follows: bool) -> PathBuf {
    let flags = if follows { OFlags::PATH } else { OFlags::PATH | OFlags::NOFOLLOW };
    // Most paths have no link in them, which one call can tell.
    if !path.components().any(|part| part == Component::ParentDir)
        && matches!(open_resolved(path, flags, Mode::empty()), Ok(_) | Err(Errno::NOENT))
    {
        return path.components().collect();
    }
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) if !follows => files::resolve(folder).join(name),
        _ => files::resolve(path),
    }
}

/// Opens a resolved path. It fails if a link has been put in the way since it was judged.
pub fn open_resolved(path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd, Errno> {
    openat2(CWD, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::NO_SYMLINKS)
}

/// A name for the file that is open, for calls that take no descriptor.
pub fn name_of(file: &OwnedFd) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd()).into()
}

pub fn can_read_memory() -> bool {
    let known = 0u8;
    transfer(libc::process_vm_readv, std::process::id(), &raw const known as u64, &mut [1])
        .is_some()
}

/// A container's filter usually forbids it.
pub fn can_take_sockets() -> bool {
    static CAN: LazyLock<bool> = LazyLock::new(|| {
        let own = pidfd_open(getpid(), PidfdFlags::empty());
        own.and_then(|own| pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty())).is_ok()
    });
    *CAN
}

type MemoryTransfer = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;

fn transfer(call: MemoryTransfer, pid: u32, address: u64, buffer: &mut [u8]) -> Option<usize> {
    let here = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let there = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: `here` describes `buffer`, and the kernel checks `there`.
    usize::try_from(unsafe { call(pid as i32, &here, 1, &there, 1, 0) }).ok()
}

fn control<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
    // SAFETY: each caller passes the type that its request names.
    let result = check(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw mut *argument) });
    result.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}
