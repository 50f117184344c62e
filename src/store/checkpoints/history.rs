//! One session's view of the checkpoints of its folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::CheckpointOptions;
use super::records::{
    self, ChangeCause, CheckpointRecord, FileStep, RecordDetails, RecordId, RecordKind,
};
use super::store::{self, CheckpointStore, Pin};
use crate::store::EntryId;
use crate::workspace::{
    Blobs, ContentId, Copies, Item, PathChange, Snapshot, SnapshotScan, restore,
};

/// Every method blocks.
pub struct FileHistory {
    pub(super) folder: Option<PathBuf>,
    pub(super) root: PathBuf,
    pub(super) session: String,
    pub(super) max_bytes: u64,
    /// Folders inside the project that are not part of it, such as clyde's own.
    skipped: Vec<PathBuf>,
    holds_home: bool,
    store: OnceLock<CheckpointStore>,
}

/// A snapshot that is in the store.
pub struct StoredSnapshot {
    pub files: Snapshot,
    pub(super) id: ContentId,
}

/// Finds content among the copies, and else in the project's repository.
pub struct Contents<'a> {
    history: &'a FileHistory,
    git: Option<Option<Blobs>>,
}

/// Changes that clyde itself makes to the files, as one record.
pub struct RecordedEdit<'a> {
    pub kind: RecordKind,
    pub position: EntryId,
    pub changes: &'a [PathChange],
}

impl FileHistory {
    /// `skipped` holds more folders that are clyde's own.
    pub fn new(options: CheckpointOptions<'_>, mut skipped: Vec<PathBuf>) -> Self {
        let CheckpointOptions { folder, project, home, session_uuid, max_bytes } = options;
        skipped.extend(folder.clone());
        Self {
            folder,
            holds_home: home.starts_with(&project.root),
            root: project.root.clone(),
            session: session_uuid.to_owned(),
            max_bytes,
            skipped,
            store: OnceLock::new(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn store(&self) -> Result<&CheckpointStore> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = CheckpointStore::open(self.folder.as_deref())?;
        Ok(self.store.get_or_init(|| store))
    }

    /// For reading, which should create nothing.
    fn existing_store(&self) -> Result<Option<&CheckpointStore>> {
        let exists = self.store.get().is_some()
            || self.folder.as_deref().is_some_and(CheckpointStore::exists);
        exists.then(|| self.store()).transpose()
    }

    /// The files as they are now.
    pub fn scan(&self) -> Result<StoredSnapshot> {
        ensure!(!self.holds_home, "clyde takes no snapshot of the home folder or one above it");
        // One scan uses every core, so more at once would only take more memory.
        static SCANNING: Mutex<()> = Mutex::new(());
        let _one_at_a_time = SCANNING.lock();
        let store = self.store()?;
        let _held = store.hold()?;
        let scan = SnapshotScan {
            root: &self.root,
            skipped: &self.skipped,
            earlier: &|| Ok(store.pinned(&self.root, Pin::Latest)?.unwrap_or_default()),
            // The other half is for what then changes.
            max_copied_bytes: self.max_bytes / 2,
            keep: &|copies| store.keep(copies),
        };
        let files = scan.take()?;
        Ok(StoredSnapshot { id: store.save(&self.root, &files)?, files })
    }

    /// Remembers the files of a new worktree.
    pub fn mark_start(&self) -> Result<()> {
        let _held = self.store()?.hold()?;
        let start = self.scan()?;
        store::pin(&self.store()?.db(), &self.root, Pin::Start, start.id)
    }

    pub fn start(&self) -> Result<Option<Snapshot>> {
        self.existing_store()?.map_or(Ok(None), |store| store.pinned(&self.root, Pin::Start))
    }

    /// The records of any session, oldest first.
    pub fn records_of(&self, session_uuid: &str) -> Result<Vec<CheckpointRecord>> {
        self.existing_store()?.map_or(Ok(Vec::new()), |store| store.records(session_uuid))
    }

    /// The session's own records, after closing any that a crash left open. Only for the holder
    /// of the session's lock, between turns.
    pub fn settled_records(&self) -> Result<Vec<CheckpointRecord>> {
        if self.records_of(&self.session)?.iter().any(|record| record.facts.open.is_some()) {
            self.settle_abandoned(self.scan().ok().as_ref(), None)?;
        }
        self.records_of(&self.session)
    }

    pub fn steps(&self, record: &CheckpointRecord) -> Result<Vec<FileStep>> {
        self.store()?.steps(record.id)
    }

    /// What the session has changed in all, by path.
    pub fn net_changes(&self) -> Result<Vec<PathChange>> {
        let mut net = BTreeMap::<PathBuf, PathChange>::new();
        for record in self.records_of(&self.session)? {
            for FileStep { change, cause } in self.steps(&record)? {
                if cause != ChangeCause::Outside {
                    let after = change.after;
                    net.entry(change.path.clone()).or_insert(change).after = after;
                }
            }
        }
        Ok(net.into_values().filter(|change| change.before != change.after).collect())
    }

    /// The files of `fork` at its latest merge into this session that has not been rewound.
    pub fn last_merge_of(&self, fork: &str) -> Result<Option<Snapshot>> {
        let mut records = self.records_of(&self.session)?;
        while let Some(record) = records.pop() {
            match (record.facts.kind, record.snapshot) {
                (RecordKind::Rewind { from: Some(from) }, _) => {
                    records.retain(|earlier| earlier.id < from)
                }
                (RecordKind::Merge { fork: merged }, Some(id)) if merged == fork => {
                    return self.store()?.snapshot(id);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn contents(&self) -> Contents<'_> {
        Contents { history: self, git: None }
    }

    /// Records the changes and saves what they replace, without making them. `made` holds
    /// content that is not stored yet.
    pub fn prepare(&self, edit: RecordedEdit<'_>, made: Copies) -> Result<RecordId> {
        let store = self.store()?;
        let _held = store.hold()?;
        store.keep(made)?;
        store.write(|db| {
            let facts = RecordDetails { kind: edit.kind, ..RecordDetails::default() };
            let id = records::insert(db, &self.session, edit.position, &self.root, &facts, None)?;
            for change in edit.changes {
                let found = self.save_item(db, &change.path)?;
                ensure!(
                    found == change.before,
                    "{} has just changed, so nothing was done; try again",
                    change.path.display()
                );
                records::add_step(
                    db,
                    id,
                    &FileStep { change: change.clone(), cause: ChangeCause::Edit },
                )?;
            }
            Ok(id)
        })
    }

    /// Notes which of the fork's files a merge brought, once they are all written. A merge that was
    /// cut short has no such note, so the next one brings what is missing.
    pub fn finish_merge(&self, record: RecordId, source: &StoredSnapshot) -> Result<()> {
        self.store()?.write(|db| records::set_snapshot(db, record, source.id))
    }

    /// Makes prepared changes, and returns those that failed, with the cause.
    pub fn carry_out(&self, changes: &[PathChange]) -> Vec<(PathBuf, String)> {
        let contents = Mutex::new(self.contents());
        restore(&self.root, changes, |id| contents.lock().get(id))
    }

    /// What the path holds now. Its content is copied.
    pub(super) fn save_item(&self, db: &rusqlite::Connection, path: &Path) -> Result<Item> {
        let (item, content) = Item::read(&self.root.join(path));
        if let Some(id) = item.content() {
            store::put(db, id, &content)?;
        }
        Ok(item)
    }

    /// Removes the session's records and, `with_folder`, the snapshots of its folder. Their
    /// content goes with the next `scrub`, which serves any number of sessions and folders.
    pub fn forget(&self, with_folder: bool) -> Result<()> {
        let roots = if with_folder { &[self.root.as_path()][..] } else { &[] };
        self.existing_store()?.map_or(Ok(()), |store| store.forget(&self.session, roots))
    }

    pub fn scrub(&self) -> Result<()> {
        self.existing_store()?.map_or(Ok(()), CheckpointStore::scrub)
    }
}

impl Contents<'_> {
    /// `None` if it has been evicted, or git has dropped it.
    pub fn get(&mut self, id: ContentId) -> Option<Vec<u8>> {
        if id == ContentId::of(b"") {
            return Some(Vec::new());
        }
        let is_whole = |content: &Vec<u8>| ContentId::of(content) == id;
        let copy = self.history.store().and_then(|store| store.content(id)).ok().flatten();
        copy.filter(is_whole).or_else(|| {
            let git = self.git.get_or_insert_with(|| Blobs::of(&self.history.root));
            git.as_mut()?.read(id).filter(is_whole)
        })
    }

    /// The bytes of a file or link, and none for a path that holds neither.
    pub fn of(&mut self, item: Item) -> Option<Vec<u8>> {
        item.content().map_or_else(|| item.is_known().then(Vec::new), |id| self.get(id))
    }
}
