//! Telling whether another session is changing the same folder.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

/// A shared lock on the folder itself: it needs no file, and ends with its process.
pub struct FolderPresence(File);

impl FolderPresence {
    pub fn announce(folder: &Path) -> Option<Self> {
        let presence = Self(File::open(folder).ok()?);
        presence.lock(libc::F_OFD_SETLK, libc::F_RDLCK as _)?;
        Some(presence)
    }

    pub fn has_company(&self) -> bool {
        let found = self.lock(libc::F_OFD_GETLK, libc::F_WRLCK as _);
        found.is_some_and(|kind| kind != libc::F_UNLCK as libc::c_short)
    }

    fn lock(&self, command: libc::c_int, kind: libc::c_short) -> Option<libc::c_short> {
        // SAFETY: all zeroes is a valid `flock`, and means the whole file.
        let mut lock = libc::flock { l_type: kind, ..unsafe { std::mem::zeroed() } };
        // SAFETY: the descriptor is open, and both commands take a pointer to a `flock`.
        let done = unsafe { libc::fcntl(self.0.as_raw_fd(), command, &raw mut lock) } == 0;
        done.then_some(lock.l_type)
    }
}
