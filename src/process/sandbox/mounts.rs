//! A private mount namespace, in which paths are made read-only or empty.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use rustix::fs::CWD;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_bind,
    mount_change, move_mount, open_tree,
};
use rustix::process::{Pid, WaitOptions, getegid, geteuid, waitpid};
use rustix::thread::UnshareFlags;

use super::layout::Layout;
use super::privileges;
use super::syscalls::check;

/// Whether nothing that is known to forbid a namespace does so here.
pub fn seem_allowed() -> bool {
    let is = |switch: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(switch)).is_ok_and(|is| is.trim() == value)
    };
    // With no flags, only a container's system call filter refuses this.
    let unfiltered = unshare(UnshareFlags::empty()).is_ok();
    let users_barred = || {
        is("user/max_user_namespaces", "0")
            || is("kernel/unprivileged_userns_clone", "0")
            || is("kernel/apparmor_restrict_unprivileged_userns", "1")
    };
    unfiltered
        && !is("user/max_mnt_namespaces", "0")
        && (privileges::may_mount() || !users_barred())
}

/// Gives an ordinary user the right to mount. Returns false where the system does not allow it.
pub fn enter_user_namespace() -> Result<bool> {
    // A half-made user namespace cannot be left, so a copy of this process goes first.
    // SAFETY: a keeper has one thread.
    let Some(copy) = Pid::from_raw(check(unsafe { libc::fork() })?) else {
        std::process::exit(map_own_user().is_err().into());
    };
    if waitpid(Some(copy), WaitOptions::empty())?.is_none_or(|(_, end)| end.as_raw() != 0) {
        return Ok(false);
    }
    map_own_user().context("cannot make a user namespace")?;
    Ok(true)
}

/// Moves this thread only. Returns false where the system does not allow it.
pub fn enter_namespace() -> bool {
    // Mounts made outside still arrive here, and none made here gets out.
    let one_way = MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM;
    unshare(UnshareFlags::NEWNS).and_then(|()| mount_change("/", one_way)).is_ok()
}

fn unshare(namespaces: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: only a new table of descriptors could break another thread.
    unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }
}

fn map_own_user() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// Keeps the way to each guarded path as it is. Otherwise one could be moved aside together with
/// its folder, or a link to it replaced.
///
/// Nothing that is a mount point anywhere in the namespace can be moved or removed. But nor can a
/// file be moved or linked from one mount to another, so these mounts are made in copies of their
/// folders, which are stacked out of sight.
pub fn pin(pinned: &BTreeSet<PathBuf>) -> Result<()> {
    let hideaway = Path::new("/proc");
    let cover = copy(hideaway).context("cannot copy a mount")?;
    for path in pinned {
        let Some((folder, name)) =
            path.parent().zip(path.file_name()).filter(|_| path.symlink_metadata().is_ok())
        else {
            continue;
        };
        let apply = || {
            attach(copy(folder)?, hideaway)?;
            attach(copy(path)?, &hideaway.join(name))
        };
        apply().with_context(|| format!("cannot protect {}", path.display()))?;
    }
    attach(cover, hideaway).context("cannot restore /proc")
}

/// Makes the guarded paths read-only, but for the writable ones inside them.
pub fn guard(layout: &Layout) -> Result<()> {
    let is_reached = |path: &&PathBuf| layout.writable.holds(path) && path.exists();
    let guarded = Vec::from_iter(layout.protected.iter().filter(is_reached).cloned());
    let reopened =
        layout.writable.iter().filter(|path| guarded.iter().any(|it| path.starts_with(it)));
    let outermost_first: BTreeSet<_> = guarded.iter().chain(reopened).collect();
    for path in outermost_first {
        let apply = || {
            attach(copy(path)?, path)?;
            if guarded.contains(path) {
                return set_read_only(path, true);
            }
            // This fails if the path was read-only to begin with, which it then stays.
            set_read_only(path, false).or(Ok(()))
        };
        apply().with_context(|| format!("cannot protect {}", path.display()))?;
    }
    Ok(())
}

pub fn hide(hidden: &[PathBuf]) -> Result<()> {
    for path in hidden {
        let masked = match fs::metadata(path) {
            Ok(file) if file.is_dir() => mount("none", path, "tmpfs", MountFlags::RDONLY, None),
            Ok(_) => mount_bind("/dev/null", path),
            // What cannot be reached from here cannot be read from here.
            Err(_) => Ok(()),
        };
        masked.with_context(|| format!("cannot hide {}", path.display()))?;
    }
    Ok(())
}

/// A mount, not yet attached, of a path and all that is mounted below it. No link is followed.
fn copy(path: &Path) -> io::Result<OwnedFd> {
    let depth = OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    Ok(open_tree(
        CWD,
        path,
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | depth,
    )?)
}

fn attach(copy: OwnedFd, target: &Path) -> io::Result<()> {
    Ok(move_mount(copy, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn set_read_only(path: &Path, read_only: bool) -> io::Result<()> {
    let flag = libc::MOUNT_ATTR_RDONLY;
    let (attr_set, attr_clr, depth) =
        if read_only { (flag, 0, libc::AT_RECURSIVE) } else { (0, flag, 0) };
    let change = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    let (path, size) = (CString::new(path.as_os_str().as_encoded_bytes())?, size_of_val(&change));
    // SAFETY: the path ends in a nul, and `size` is that of `change`.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path.as_ptr(), depth, &change, size)
    })
    .map(drop)
}
