//! Which of Claude Code's settings, and of the files that hooks watch, have changed.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::config::Paths;
use crate::spec::{Hook, HookPoint, Rule};

/// It lasts as long as the session, and sub-agents share it.
pub struct FileWatch(Mutex<WatchState>);

struct WatchState {
    /// When the settings were read.
    read_at: SystemTime,
    /// When each file had last changed as it was last seen, if it was there.
    settings: BTreeMap<PathBuf, SystemTime>,
    files: BTreeMap<PathBuf, Option<SystemTime>>,
    new_guards: Vec<Rule>,
}

fn changed_at(file: &Path) -> Option<SystemTime> {
    let about = file.metadata().ok()?;
    let since = Duration::new(about.ctime().try_into().ok()?, about.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since)
}

impl Default for FileWatch {
    fn default() -> Self {
        let (settings, files, new_guards) = Default::default();
        Self(Mutex::new(WatchState { read_at: SystemTime::now(), settings, files, new_guards }))
    }
}

impl FileWatch {
    /// Starts again from settings that have just been read, and watches the files of their hooks.
    pub fn restart(&self, hooks: &[Hook], paths: &Paths) {
        let watching = hooks.iter().filter(|hook| hook.event == HookPoint::FileChanged);
        let names = watching.flat_map(|hook| hook.matcher.split('|')).map(str::trim);
        self.add(names.filter(|name| !name.is_empty()).map(|name| paths.cwd.join(name)));
        let mut state = self.0.lock();
        (state.read_at, state.settings, state.new_guards) =
            (SystemTime::now(), <_>::default(), Vec::new());
    }

    pub(super) fn add(&self, files: impl IntoIterator<Item = PathBuf>) {
        for file in files {
            self.0.lock().files.entry(file).or_insert_with_key(|file| changed_at(file));
        }
    }

    /// The deny and ask rules that have come into the settings since they were read.
    pub(super) fn new_guards(&self) -> Vec<Rule> {
        self.0.lock().new_guards.clone()
    }

    pub(super) fn set_guards_of(&self, file: &Path, rules: Vec<Rule>) {
        let new_guards = &mut self.0.lock().new_guards;
        new_guards.retain(|it| it.origin.file.as_deref() != Some(file));
        new_guards.extend(rules);
    }

    pub(super) fn has_new_settings(&self, file: &Path) -> bool {
        let (Some(now), mut state) = (changed_at(file), self.0.lock()) else { return false };
        state.settings.insert(file.into(), now).map_or(now > state.read_at, |last| last != now)
    }

    /// Each file comes with Claude Code's word for what happened to it.
    pub(super) fn changed_files(&self) -> Vec<(PathBuf, &'static str)> {
        let change = |(file, last): (&PathBuf, &mut Option<SystemTime>)| {
            let now = changed_at(file);
            match (std::mem::replace(last, now), now) {
                (last, now) if last == now => None,
                (None, _) => Some((file.clone(), "add")),
                (_, None) => Some((file.clone(), "unlink")),
                _ => Some((file.clone(), "change")),
            }
        };
        self.0.lock().files.iter_mut().filter_map(change).collect()
    }
}
