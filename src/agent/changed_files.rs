//! The files that the calls of one reply change, which are checked once after the last of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::map::Language;
use crate::process::{PendingWrite, WriteObserver};
use crate::tools::{FileChange, ToolContext};
use crate::workspace::generated::{is_generated_folder, is_installed};
use crate::workspace::read_plain_file;
use crate::{files, text};

/// The state key of the files that the conversation has changed, the latest last.
pub(super) const CHANGED_FILES: &str = "changedFiles";
const MAX_REMEMBERED: usize = 100;
/// A command that writes more source files than this is generating or fetching them.
const MAX_FROM_COMMANDS: usize = 20;
const MAX_BYTES: u64 = 2 << 20;

/// What each file held before its first change.
#[derive(Clone, Default)]
pub(super) struct ChangedFiles(Arc<Mutex<BTreeMap<PathBuf, Option<String>>>>);

impl ChangedFiles {
    pub fn note_edit(&self, change: &FileChange) {
        self.0.lock().entry(change.path.clone()).or_insert_with(|| change.before.clone());
    }

    /// Called before a command writes the file.
    pub fn note_write(&self, path: &Path, root: &Path) {
        if !is_own_source(path, root) || self.0.lock().len() >= MAX_FROM_COMMANDS {
            return;
        }
        let before = read(path);
        if before.is_some() || !path.exists() {
            self.0.lock().entry(path.into()).or_insert(before);
        }
    }

    /// What is only moved has no new problems of its own, but what used it may have.
    fn note_move(&self, from: &Path, to: &Path, root: &Path) {
        if let Some(source) = source_at(from, root) {
            self.note_write(&source, root);
        }
        let mut noted = self.0.lock();
        if let Some(before) = noted.get(from).cloned().filter(|_| is_own_source(to, root)) {
            noted.entry(to.into()).or_insert(before);
        }
    }

    /// The changes since this was last called, as the files now stand. One that is gone is empty.
    pub fn take(&self, context: &ToolContext) -> Vec<Arc<FileChange>> {
        let noted = std::mem::take(&mut *self.0.lock());
        let change = |(path, before): (PathBuf, Option<String>)| {
            let is_gone = before.is_some() && !path.exists();
            let after = read(&path).filter(|after| before.as_ref() != Some(after));
            let after = after.or_else(|| is_gone.then(String::new))?;
            Some(Arc::new(FileChange { path, before, after }))
        };
        let changes: Vec<_> = noted.into_iter().filter_map(change).collect();
        if !changes.is_empty() {
            let mut known: Vec<String> = context.state.get(CHANGED_FILES).unwrap_or_default();
            for shown in changes.iter().map(|change| context.paths.shown(&change.path)) {
                if !known.contains(&shown) {
                    known.push(shown);
                }
            }
            context.state.set(CHANGED_FILES, &known[known.len().saturating_sub(MAX_REMEMBERED)..]);
        }
        changes
    }

    /// Listens in on the writes that a command announces to `checkpoint`.
    pub fn observer(
        &self,
        checkpoint: Arc<dyn WriteObserver>,
        root: &Path,
    ) -> Arc<dyn WriteObserver> {
        Arc::new(ChangeObserver { changed: self.clone(), checkpoint, root: files::resolve(root) })
    }
}

fn is_own_source(path: &Path, root: &Path) -> bool {
    let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != root);
    Language::of(path).is_some()
        && path.starts_with(root)
        && !is_installed(path)
        && !folders.any(is_generated_folder)
}

/// The source file at the path, or one in the folder there, which is enough to tell the compiler.
pub(super) fn source_at(path: &Path, root: &Path) -> Option<PathBuf> {
    let inside = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    [path.to_owned()].into_iter().chain(inside).find(|it| is_own_source(it, root) && it.is_file())
}

fn read(path: &Path) -> Option<String> {
    read_plain_file(path, MAX_BYTES).ok().map(|bytes| text::decode(&bytes))
}

struct ChangeObserver {
    changed: ChangedFiles,
    checkpoint: Arc<dyn WriteObserver>,
    root: PathBuf,
}

impl WriteObserver for ChangeObserver {
    fn before(&self, write: &PendingWrite) -> Option<PathBuf> {
        match write {
            PendingWrite::Rename { from, to }
                if !to.exists() && (Language::of(from).is_some() || from.is_dir()) =>
            {
                self.changed.note_move(from, to, &self.root)
            }
            PendingWrite::Open(path)
            | PendingWrite::Modify(path)
            | PendingWrite::Remove(path)
            | PendingWrite::Rename { to: path, .. } => self.changed.note_write(path, &self.root),
            PendingWrite::Create(_) => {}
        }
        self.checkpoint.before(write)
    }
}
