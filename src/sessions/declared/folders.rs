//! Keeping a session that can write alone in its folder.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use crate::files;
use crate::spec::{Mode, SessionSpec, Verdict};

/// A reader takes one of a folder's permits, and a writer all of them.
const PERMITS: u32 = 1 << 20;
const RETRY: Duration = Duration::from_millis(100);

pub(super) struct FolderLocks {
    lock_files: PathBuf,
    known: Mutex<HashMap<PathBuf, Arc<FolderLock>>>,
}

struct FolderLock {
    permits: Arc<Semaphore>,
    /// Readers share one lock, since hundreds may be waiting for their turn.
    lock: Mutex<Weak<File>>,
}

pub(super) struct FolderGuard {
    _among_runs: Arc<File>,
    _in_this_run: OwnedSemaphorePermit,
}

impl FolderLocks {
    pub fn new(clyde_home: &Path) -> Self {
        Self { lock_files: clyde_home.join("folders"), known: Mutex::default() }
    }

    /// Sessions of this run get their permits in the order in which they ask.
    pub async fn enter(&self, folder: &Path, writes: bool) -> Result<FolderGuard> {
        let permits = Arc::new(Semaphore::new(PERMITS as usize));
        let new = || Arc::new(FolderLock { permits, lock: Mutex::default() });
        let known = self.known.lock().await.entry(folder.to_owned()).or_insert_with(new).clone();
        let permit =
            known.permits.clone().acquire_many_owned(if writes { PERMITS } else { 1 }).await?;
        let mut shared = known.lock.lock().await;
        let lock = match shared.upgrade() {
            Some(lock) => lock,
            None => self.lock(folder, writes).await?.into(),
        };
        *shared = Arc::downgrade(&lock);
        Ok(FolderGuard { _among_runs: lock, _in_this_run: permit })
    }

    async fn lock(&self, folder: &Path, writes: bool) -> Result<File> {
        files::create_private_dir(&self.lock_files)?;
        let name = blake3::hash(folder.as_os_str().as_bytes()).to_hex();
        let file = File::create(self.lock_files.join(&name[..16]))?;
        loop {
            match if writes { file.try_lock() } else { file.try_lock_shared() } {
                Err(TryLockError::WouldBlock) => tokio::time::sleep(RETRY).await,
                locked => break locked?,
            }
        }
        Ok(file)
    }
}

/// Whether anything could let the session change a file when there is nobody to ask.
pub(super) fn can_write(spec: &SessionSpec) -> bool {
    const READERS: [&str; 5] = ["Read", "Grep", "Glob", "WebFetch", "WebSearch"];
    let only_reads =
        |rule: &str| rule.split('(').next().is_some_and(|tool| READERS.contains(&tool));
    match spec.settings.permission_mode {
        Mode::Plan => false,
        Mode::Default | Mode::DontAsk => {
            !spec.hooks.is_empty()
                || spec.rules.iter().any(|r| r.verdict == Verdict::Allow && !only_reads(&r.text))
        }
        Mode::AcceptEdits | Mode::AllIn | Mode::BypassPermissions => true,
    }
}
