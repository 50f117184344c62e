//! Hearing that files were written, by whatever program. Only Linux says.
#![cfg_attr(not(target_os = "linux"), allow(unused))]

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub enum FileEvent {
    /// It was open for writing, and is closed.
    Written(PathBuf),
    /// It was deleted, renamed, or replaced by a rename.
    Replaced(PathBuf),
    /// Some events were lost.
    Overflow,
}

#[derive(Default)]
pub struct FileEvents {
    queue: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
}

impl FileEvents {
    /// Events in this folder will name their files as lying in `known_as`.
    pub fn watch(&mut self, folder: &Path, known_as: &Path) {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
            if self.queue.is_none() {
                self.queue = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok();
            }
            // The kernel joins equal events in a row. A write in between keeps two saves apart.
            let wanted = WatchFlags::MODIFY
                | WatchFlags::CLOSE_WRITE
                | WatchFlags::MOVE
                | WatchFlags::DELETE
                | WatchFlags::EXCL_UNLINK;
            let add = |queue| inotify::add_watch(queue, folder, wanted).ok();
            if let Some(watch) = self.queue.as_ref().and_then(add) {
                self.folders.insert(watch, known_as.to_owned());
            }
        }
    }

    /// What has happened since the last call.
    pub fn take(&mut self) -> Vec<FileEvent> {
        let mut events = Vec::new();
        #[cfg(target_os = "linux")]
        if let Some(queue) = &self.queue {
            use rustix::fs::inotify::{ReadFlags, Reader};
            let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
            let mut reader = Reader::new(queue, &mut buffer);
            while let Ok(event) = reader.next() {
                let name = event.file_name().map(|name| super::item::as_path(name.to_bytes()));
                let path = || Some(self.folders.get(&event.wd())?.join(name?));
                events.extend(match event.events() {
                    kind if kind.contains(ReadFlags::QUEUE_OVERFLOW) => Some(FileEvent::Overflow),
                    kind if kind.intersects(ReadFlags::ISDIR | ReadFlags::MODIFY) => None,
                    kind if kind.contains(ReadFlags::CLOSE_WRITE) => path().map(FileEvent::Written),
                    _ => path().map(FileEvent::Replaced),
                });
            }
        }
        events
    }
}

impl Drop for FileEvents {
    /// Closing the queue waits milliseconds for the kernel.
    fn drop(&mut self) {
        if let Some(queue) = self.queue.take() {
            let _ = std::thread::Builder::new().spawn(move || drop(queue));
        }
    }
}
