//! Guarding names that do not exist yet.
//!
//! Landlock and mounts hold files, so neither can keep one name in a writable folder from being
//! made, and a stand-in to mount on would be litter that breaks `git clean`. So seccomp stops each
//! call that makes a name, and a thread of the keeper lets it go on or fails it. The kernel then
//! reads the call's arguments again: this stops any ordinary program, but not one that races it.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io, mem, thread};

use libc::{c_long, seccomp_notif, sock_filter};

use super::check;
use crate::files;

/// All paths are resolved.
pub struct ProtectedNames {
    pub guarded: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub only_new: Vec<PathBuf>,
}

/// A system call that makes a name.
struct CreatingCall {
    call: c_long,
    /// The argument that holds the name.
    path: usize,
    /// The argument before it is the folder that a relative name starts in.
    has_folder: bool,
    way: CreationKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CreationKind {
    /// Fails by itself if the name is taken.
    Add,
    Replace,
    /// The flags and the mode follow the name.
    Open,
    /// A pointer to them follows the name.
    OpenByStruct,
    #[cfg(target_arch = "x86_64")]
    Create,
}

const fn at(call: c_long, path: usize, way: CreationKind) -> CreatingCall {
    CreatingCall { call, path, has_folder: true, way }
}

const MAKINGS: &[CreatingCall] = &[
    at(libc::SYS_openat, 1, CreationKind::Open),
    at(libc::SYS_openat2, 1, CreationKind::OpenByStruct),
    at(libc::SYS_mkdirat, 1, CreationKind::Add),
    at(libc::SYS_mknodat, 1, CreationKind::Add),
    at(libc::SYS_symlinkat, 2, CreationKind::Add),
    at(libc::SYS_linkat, 3, CreationKind::Add),
    at(libc::SYS_renameat2, 3, CreationKind::Replace),
    #[cfg(not(target_arch = "riscv64"))]
    at(libc::SYS_renameat, 3, CreationKind::Replace),
    #[cfg(target_arch = "x86_64")]
    CreatingCall { call: libc::SYS_open, path: 0, has_folder: false, way: CreationKind::Open },
    #[cfg(target_arch = "x86_64")]
    CreatingCall { call: libc::SYS_creat, path: 0, has_folder: false, way: CreationKind::Create },
    #[cfg(target_arch = "x86_64")]
    CreatingCall { call: libc::SYS_mkdir, path: 0, has_folder: false, way: CreationKind::Add },
    #[cfg(target_arch = "x86_64")]
    CreatingCall { call: libc::SYS_mknod, path: 0, has_folder: false, way: CreationKind::Add },
    #[cfg(target_arch = "x86_64")]
    CreatingCall { call: libc::SYS_symlink, path: 1, has_folder: false, way: CreationKind::Add },
    #[cfg(target_arch = "x86_64")]
    CreatingCall { call: libc::SYS_link, path: 1, has_folder: false, way: CreationKind::Add },
    #[cfg(target_arch = "x86_64")]
    CreatingCall { call: libc::SYS_rename, path: 1, has_folder: false, way: CreationKind::Replace },
];

/// The kernel's `AUDIT_ARCH_*`: 64 bits, little-endian, and the ELF machine.
const ARCHITECTURE: u32 = 0xc000_0000
    | match std::env::consts::ARCH.as_bytes() {
        b"x86_64" => libc::EM_X86_64,
        b"aarch64" => libc::EM_AARCH64,
        _ => libc::EM_RISCV,
    } as u32;

impl ProtectedNames {
    /// Holds this process and all that it starts to these names. A process can have one such
    /// listener, so where something around clyde has taken the place, nothing happens.
    pub fn watch(self) -> io::Result<()> {
        let Ok(listener) = listen() else { return Ok(()) };
        thread::Builder::new().spawn(move || while self.answer(&listener).is_ok() {}).map(drop)
    }

    fn answer(&self, listener: &OwnedFd) -> io::Result<()> {
        let listener = listener.as_raw_fd();
        // SAFETY: the kernel wants the request zeroed, and each call gets the type that it names.
        unsafe {
            let mut request: seccomp_notif = mem::zeroed();
            match check(libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request)) {
                Ok(_) => {}
                // A signal came, or the caller has gone.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::ENOENT)) => {
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
            let mut reply = libc::seccomp_notif_resp { id: request.id, val: 0, error: 0, flags: 0 };
            match self.refuses(&request) {
                Some(true) => reply.error = -libc::EROFS,
                _ => reply.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            }
            libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &reply);
        }
        Ok(())
    }

    /// `None` if the call makes nothing, or its arguments cannot be read.
    fn refuses(&self, request: &seccomp_notif) -> Option<bool> {
        let making = MAKINGS.iter().find(|making| making.call == c_long::from(request.data.nr))?;
        let (pid, following) = (request.pid, &request.data.args[making.path + 1..]);
        let (flags, mode) = match making.way {
            CreationKind::Add => (libc::O_CREAT | libc::O_EXCL, 0),
            CreationKind::Replace => (libc::O_CREAT | libc::O_NOFOLLOW, 0),
            CreationKind::Open => (following[0] as i32, following[1]),
            CreationKind::OpenByStruct => {
                let mut how = [[0; 8]; 2];
                peek(pid, following[0], how.as_flattened_mut())?;
                (u64::from_ne_bytes(how[0]) as i32, u64::from_ne_bytes(how[1]))
            }
            #[cfg(target_arch = "x86_64")]
            CreationKind::Create => (libc::O_CREAT, 0),
        };
        let path = making.named_in(request).filter(|_| flags & libc::O_CREAT != 0)?;
        let real = match flags & (libc::O_EXCL | libc::O_NOFOLLOW) {
            0 => files::resolve(&path),
            _ => files::resolve(path.parent()?).join(path.file_name()?),
        };
        let is_exclusive = flags & libc::O_EXCL != 0;
        let is_shut =
            self.is_guarded(&real) || self.is_stray(&real, is_exclusive && mode & 0o777 == 0o600);
        // `mkdir -p` must hear that a folder exists.
        Some(is_shut && !(is_exclusive && real.symlink_metadata().is_ok()))
    }

    /// The innermost listed folder decides.
    fn is_guarded(&self, path: &Path) -> bool {
        let depth = |listed: &[PathBuf]| {
            let above = listed.iter().filter(|listed| path.starts_with(listed));
            above.map(|listed| listed.as_os_str().len()).max()
        };
        depth(&self.guarded).is_some_and(|guarded| Some(guarded) >= depth(&self.writable))
    }

    /// Whether it lies beside the only names that may be new there, and is no draft of one.
    /// `is_private` says that it is made as `mkstemp` makes a file.
    fn is_stray(&self, path: &Path, is_private: bool) -> bool {
        let mut beside =
            self.only_new.iter().filter(|new| new.parent() == path.parent()).peekable();
        if beside.peek().is_none() || self.writable.iter().any(|open| open == path) {
            return false;
        }
        let own = path.file_name().unwrap_or_default().as_bytes();
        let is_named_after = |new: &PathBuf| {
            let new = new.file_name().unwrap_or_default().as_bytes();
            let rest = own.strip_prefix(new).or_else(|| own.strip_prefix(b".")?.strip_prefix(new));
            matches!(rest, Some([] | [b'.' | b'-' | b'~', ..]))
        };
        let is_temporary = is_private && (!own.starts_with(b".") || own.starts_with(b".tmp"));
        !is_temporary && !beside.any(is_named_after)
    }
}

impl CreatingCall {
    /// The absolute path that a stopped call names.
    fn named_in(&self, request: &seccomp_notif) -> Option<PathBuf> {
        let (pid, arguments) = (request.pid, &request.data.args);
        let mut bytes = [0; libc::PATH_MAX as usize];
        let written = peek(pid, arguments[self.path], &mut bytes)?.split(|&byte| byte == 0).next();
        let written = Path::new(OsStr::from_bytes(written?));
        if written.is_absolute() {
            return Some(written.into());
        }
        let start = match self.has_folder.then(|| arguments[self.path - 1] as i32) {
            None | Some(libc::AT_FDCWD) => format!("/proc/{pid}/cwd"),
            Some(folder) => format!("/proc/{pid}/fd/{folder}"),
        };
        Some(fs::read_link(start).ok()?.join(written))
    }
}

/// Reads another process's memory, up to the end of what is mapped there.
fn peek(pid: u32, address: u64, buffer: &mut [u8]) -> Option<&[u8]> {
    let here = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let there = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: `here` describes `buffer`, and the kernel checks `there`.
    let count = unsafe { libc::process_vm_readv(pid as i32, &here, 1, &there, 1, 0) };
    buffer.get(..usize::try_from(count).ok()?)
}

/// Installs the filter, and returns where its stopped calls arrive.
fn listen() -> io::Result<OwnedFd> {
    /// From Linux 6.6 this hands the processor over directly, and halves the cost of a stop.
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    let mut filter = filter();
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: `program` describes `filter`, and the descriptor is new.
    unsafe {
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        let listener = check(libc::syscall(libc::SYS_seccomp, mode, flags, &program))? as i32;
        libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP);
        Ok(OwnedFd::from_raw_fd(listener))
    }
}

/// seccompiler cannot notify, and kills the programs of another architecture.
fn filter() -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0);
    let unless = |test: u32, value: u32, skip: u8| step(libc::BPF_JMP | test, value, skip);
    let [stop, allow] = [libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_ALLOW]
        .map(|action| step(libc::BPF_RET, action, 0));
    let mut by_call = vec![load(mem::offset_of!(libc::seccomp_data, nr))];
    for &CreatingCall { call, path, way, .. } in MAKINGS {
        let flags = mem::offset_of!(libc::seccomp_data, args) + (path + 1) * size_of::<u64>();
        let steps = match way {
            CreationKind::Open => {
                &[load(flags), unless(libc::BPF_JSET, libc::O_CREAT as u32, 1), stop, allow]
            }
            _ => &[stop][..],
        };
        by_call.push(unless(libc::BPF_JEQ, call as u32, steps.len() as u8));
        by_call.extend(steps);
    }
    let architecture = load(mem::offset_of!(libc::seccomp_data, arch));
    let is_native = unless(libc::BPF_JEQ, ARCHITECTURE, by_call.len() as u8);
    [&[architecture, is_native], &by_call[..], &[allow]].concat()
}
