//! A lock that says what its holder is in the middle of.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::workspace::{FileStatus, GitDirs};

/// A lock whose file records the holder's current step. The next holder first deals with any step
/// that a killed process has left there, so nobody builds on half of one.
pub(super) struct IntentLock(pub Arc<File>);

impl IntentLock {
    /// `None` if another holds it.
    pub fn take(path: &Path) -> Result<Option<Self>> {
        let file = open_to_append(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file.into()))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// `None` if nothing is left in it. The git of a killed holder may still be finishing its step.
    pub fn take_abandoned(path: &Path) -> Result<Option<Self>> {
        let is_clear = || path.metadata().map_or(true, |about| about.len() == 0);
        let take = || if is_clear() { Ok(None) } else { Self::take(path) };
        match patiently(take, |taken| matches!(taken, Ok(None)) && !is_clear())? {
            None if !is_clear() => bail!("a sync or landing is still at work there"),
            taken => Ok(taken),
        }
    }

    /// The last intent that was written whole.
    pub fn left<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let mut lines = vec![0; self.0.metadata()?.len().try_into()?];
        self.0.read_exact_at(&mut lines, 0)?;
        Ok(lines.rsplit(|&byte| byte == b'\n').find_map(|line| serde_json::from_slice(line).ok()))
    }

    /// Records a step without syncing, which survives a kill but not a power cut.
    pub fn note(&self, intent: &impl Serialize) -> Result<()> {
        let line = [b"\n", &serde_json::to_vec(intent)?[..]].concat();
        Ok(std::io::Write::write_all(&mut &*self.0, &line)?)
    }

    pub fn write(&self, intent: &impl Serialize) -> Result<()> {
        self.note(intent)?;
        Ok(self.0.sync_data()?)
    }

    pub fn clear(&self) -> Result<()> {
        Ok(self.0.set_len(0)?)
    }
}

impl Drop for IntentLock {
    fn drop(&mut self) {
        // A daemon that a hook or filter has started may have inherited it.
        let _ = self.0.unlock();
    }
}

/// A session's commands can write in the git folder, so a link there is not followed.
pub(super) fn open_to_append(path: &Path) -> Result<File> {
    let open = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        File::options().read(true).append(true).create(true).custom_flags(flags).open(path)
    };
    open().with_context(|| format!("cannot write {}", path.display()))
}

/// Whether this is an object's id. A session's commands can write in the git folder, so what is
/// read there must not pass for one of git's options.
pub(super) fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Removes the lock files that a killed git has left. Those are empty and stay so, whereas a
/// running git fills its own or soon removes it.
pub(super) fn remove_stale_locks(git: &GitDirs, branch: &str) {
    let mut locks = crate::files::children(&git.own);
    locks.extend((!branch.contains("..")).then(|| git.common.join(format!("{branch}.lock"))));
    locks.retain(|file| file.extension().is_some_and(|it| it == "lock"));
    let empty = |file| Some((FileStatus::at(file).filter(|it| it.bytes == 0)?, file));
    let mut stale = Vec::from_iter(locks.iter().map(PathBuf::as_path).filter_map(empty));
    let any_stays = || {
        stale.retain(|(status, file)| FileStatus::at(file) == Some(*status));
        !stale.is_empty()
    };
    patiently(any_stays, |any_stays| *any_stays);
    stale.iter().for_each(|(_, file)| drop(fs::remove_file(file)));
}

/// Tries again, for a few seconds, while something is in the way that should soon be gone.
pub(super) fn patiently<T>(mut attempt: impl FnMut() -> T, is_held_up: impl Fn(&T) -> bool) -> T {
    const PATIENCE: Duration = Duration::from_secs(3);
    let began = Instant::now();
    loop {
        let result = attempt();
        if !is_held_up(&result) || began.elapsed() > PATIENCE {
            return result;
        }
        #[expect(clippy::disallowed_methods, reason = "running git blocks this thread too")]
        std::thread::sleep(Duration::from_millis(20));
    }
}
