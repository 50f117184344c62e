//! Waiting for any session's state to change, without polling.

use std::time::Duration;

use anyhow::Result;

use crate::config::Paths;

/// A process that is killed closes its files one by one, and its lock may be the last.
const SETTLING: Duration = Duration::from_millis(5);

/// Create the watch before reading the state, so that no change falls between the two.
pub struct ActivityWatch {
    #[cfg(target_os = "linux")]
    events: tokio::io::unix::AsyncFd<std::os::fd::OwnedFd>,
}

#[cfg(target_os = "linux")]
impl ActivityWatch {
    pub fn new(paths: &Paths) -> Result<Self> {
        use anyhow::Context;
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
        crate::files::create_private_dir(&paths.sockets())?;
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .context("cannot watch the sessions; raise fs.inotify.max_user_instances")?;
        let changes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::DELETE;
        inotify::add_watch(&events, paths.sockets(), changes)?;
        // SAFETY: the descriptor is owned, so it stays open for as long as it is registered.
        Ok(Self { events: unsafe { tokio::io::unix::AsyncFd::register(events) }? })
    }

    /// Dropping the future loses no change.
    pub async fn changed(&self) {
        let Ok(mut ready) = self.events.readable().await else {
            return std::future::pending().await;
        };
        tokio::time::sleep(SETTLING).await;
        while rustix::io::read(&self.events, &mut [0_u8; 4096]).is_ok() {}
        ready.clear_ready();
    }
}

/// Other systems do not report that a killed process has closed a file.
#[cfg(not(target_os = "linux"))]
impl ActivityWatch {
    pub fn new(_: &Paths) -> Result<Self> {
        Ok(Self {})
    }

    pub async fn changed(&self) {
        tokio::time::sleep(50 * SETTLING).await;
    }
}
