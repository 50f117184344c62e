//! One session's view of the checkpoints of its folder.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::CheckpointOptions;
use super::kept::KeptFolder;
use super::records::{
    self, CheckpointRecord, FileStep, RecordDetails, RecordId, RecordKind, SavedRepository,
};
use super::store::{self, CheckpointStore, Pin};
use crate::store::EntryId;
use crate::workspace::{
    Blobs, ContentId, Copies, Item, PathChange, RepositoryCopy, Snapshot, SnapshotScan,
    folder_identity,
};

/// Holds a link for each project. Its name is the folder's identity, which a move keeps, and it
/// leads to where the folder last was.
const LAST_PATHS: &str = "projects";
/// Beside the checkpoints' folder: an empty file for each turn that could store nothing in it.
const UNRECORDED: &str = "unrecorded";

/// Every method blocks.
pub struct FileHistory {
    pub(super) folder: Option<PathBuf>,
    pub(super) root: PathBuf,
    pub(super) session: String,
    pub(super) max_bytes: u64,
    /// Folders inside the project that are not part of it, such as clyde's own.
    pub(super) skipped: Vec<PathBuf>,
    pub(super) holds_home: bool,
    main: PathBuf,
    store: OnceLock<CheckpointStore>,
}

/// A snapshot that is in the store.
#[derive(Clone)]
pub struct StoredSnapshot {
    pub files: Arc<Snapshot>,
    pub(super) id: ContentId,
}

/// Both lists are sorted by path.
pub struct NetChanges {
    pub seen: Vec<PathChange>,
    /// The changes to files that git ignores, unless an editing tool is known to have made them.
    pub ignored: Vec<PathChange>,
}

/// Finds content among the copies, and else in the project's repository.
pub struct Contents<'a> {
    history: &'a FileHistory,
    more_repositories: Vec<PathBuf>,
    git: Option<Vec<Blobs>>,
}

/// The link that says where the project's folder was when it last had a checkpoint.
pub fn last_path_of(checkpoints: &Path, project: &Path) -> Option<PathBuf> {
    Some(checkpoints.join(LAST_PATHS).join(folder_identity(project)?))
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
            main: project.main.clone(),
            session: session_uuid.to_owned(),
            max_bytes,
            skipped,
            store: OnceLock::new(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// `None` for an incognito session.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// What an incognito session sets aside is the user's own, and must outlast it. So it stays in
    /// the project.
    pub(super) fn kept(&self, facts: &RecordDetails) -> Option<KeptFolder> {
        let in_project = || facts.is_precious.then(|| self.root.join(".clyde"));
        Some(KeptFolder(self.folder.clone().or_else(in_project)?.join(facts.folder.as_ref()?)))
    }

    pub(super) fn repository_copy(
        &self,
        facts: &RecordDetails,
        saved: &SavedRepository,
    ) -> Option<RepositoryCopy> {
        let copy = self.kept(facts)?.repository(saved.number);
        Some(RepositoryCopy { original: self.root.join(&saved.folder), copy })
    }

    pub(super) fn store(&self) -> Result<&CheckpointStore> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = CheckpointStore::open(self.folder.as_deref())?;
        Ok(self.store.get_or_init(|| store))
    }

    /// Opens the store only if it exists, since reading should create nothing.
    pub(super) fn existing_store(&self) -> Result<Option<&CheckpointStore>> {
        let exists = self.store.get().is_some()
            || self.folder.as_deref().is_some_and(CheckpointStore::exists);
        exists.then(|| self.store()).transpose()
    }

    /// The files as they are now.
    pub fn scan(&self) -> Result<StoredSnapshot> {
        self.scan_after(None)
    }

    /// Like [`Self::scan`], but it does not read again a file that is unchanged since `earlier`, or
    /// else since the latest snapshot.
    pub fn scan_after(&self, earlier: Option<Arc<Snapshot>>) -> Result<StoredSnapshot> {
        ensure!(!self.holds_home, "clyde takes no snapshot of the home folder or one above it");
        // One scan uses every core, so more at once would only take more memory.
        static SCANNING: Mutex<()> = Mutex::new(());
        let _one_at_a_time = SCANNING.lock();
        let store = self.store()?;
        let _held = store.hold()?;
        let scan = SnapshotScan {
            root: &self.root,
            skipped: &self.skipped,
            earlier: &|| earlier.clone().map_or_else(|| self.latest().map(Arc::new), Ok),
            // The other half is for what then changes.
            max_copied_bytes: self.max_bytes / 2,
            keep: &|copies| store.keep(&copies),
        };
        let files = scan.take()?;
        if let Some(link) = self.last_path().filter(|link| !link.is_symlink()) {
            // Without it, each launch only looks further for signs of a move.
            let _ = link.parent().map(fs::create_dir);
            let _ = std::os::unix::fs::symlink(&self.main, link);
        }
        Ok(StoredSnapshot { id: store.save(&self.root, &files)?, files: files.into() })
    }

    fn last_path(&self) -> Option<PathBuf> {
        last_path_of(self.folder.as_ref()?, &self.main)
    }

    /// The folder's latest snapshot, or an empty one.
    pub fn latest(&self) -> Result<Snapshot> {
        Ok(self.store()?.pinned(&self.root, Pin::Latest)?.unwrap_or_default())
    }

    /// Remembers the files of a new worktree, of which some are `known` already.
    pub fn mark_start(&self, known: Snapshot) -> Result<()> {
        let _held = self.store()?.hold()?;
        let start = self.scan_after(Some(known.into()))?;
        store::pin(&self.store()?.db(), &self.root, Pin::Start, start.id)
    }

    pub fn start(&self) -> Result<Option<Snapshot>> {
        self.existing_store()?.map_or(Ok(None), |store| store.pinned(&self.root, Pin::Start))
    }

    /// The records of any session, oldest first.
    pub fn records_of(&self, session_uuid: &str) -> Result<Vec<CheckpointRecord>> {
        self.existing_store()?.map_or(Ok(Vec::new()), |store| store.records(session_uuid))
    }

    /// The records, of any session, that these messages opened.
    pub fn records_at(&self, messages: &HashSet<EntryId>) -> Result<Vec<CheckpointRecord>> {
        let Some(store) = self.existing_store()? else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        for message in messages {
            found.extend(records::select(&store.db(), "position = ?", [message.0])?);
        }
        found.sort_by_key(|record| record.id);
        Ok(found)
    }

    pub fn next_record(&self) -> Result<RecordId> {
        self.store()?.next_record()
    }

    pub(super) fn note_unrecorded(&self, message: EntryId) -> Result<()> {
        let Some(folder) = self.folder.as_ref().map(|it| it.with_file_name(UNRECORDED)) else {
            return Ok(());
        };
        crate::files::create_private_dir(&folder)?;
        Ok(fs::write(folder.join(format!("{}.{}", self.session, message.0)), "")?)
    }

    /// The session and message of each turn that changed files and could store no record.
    pub fn unrecorded(&self) -> Vec<(String, EntryId, PathBuf)> {
        let folder =
            self.folder.as_ref().and_then(|it| fs::read_dir(it.with_file_name(UNRECORDED)).ok());
        let parse = |file: fs::DirEntry| {
            let name = file.file_name().into_string().ok()?;
            let (session, message) = name.split_once('.')?;
            Some((session.into(), EntryId(message.parse().ok()?), file.path()))
        };
        folder.into_iter().flatten().flatten().filter_map(parse).collect()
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

    /// What the session's latest change to each path left there.
    pub fn last_written(&self) -> Result<HashMap<PathBuf, Item>> {
        let mut written = HashMap::new();
        for record in self.records_of(&self.session)? {
            let changes = self.steps(&record)?.into_iter().map(|step| step.change);
            written.extend(changes.map(|change| (change.path, change.after)));
        }
        Ok(written)
    }

    /// What the session has changed in all.
    pub fn net_changes(&self) -> Result<NetChanges> {
        let mut net = BTreeMap::<PathBuf, PathChange>::new();
        let mut ignored = net.clone();
        for record in self.records_of(&self.session)? {
            for FileStep { change, cause, is_ignored, .. } in self.steps(&record)? {
                if cause.may_be_own() {
                    let (net, after) =
                        (if is_ignored { &mut ignored } else { &mut net }, change.after);
                    net.entry(change.path.clone()).or_insert(change).after = after;
                }
            }
        }
        let [seen, ignored] = [net, ignored]
            .map(|net| net.into_values().filter(|it| it.before != it.after).collect::<Vec<_>>());
        Ok(NetChanges { seen, ignored })
    }

    /// The files of `fork`, and the commit at which its work began, at its latest merge into this
    /// session that has not been taken back.
    pub fn last_merge_of(&self, fork: &str) -> Result<Option<(Snapshot, Option<String>)>> {
        let merge = self.merges_from(|merged| merged == fork)?.pop();
        let Some(CheckpointRecord { snapshot: Some(id), facts, .. }) = merge else {
            return Ok(None);
        };
        let RecordKind::Merge { base, .. } = facts.kind else { return Ok(None) };
        Ok(self.store()?.snapshot(id)?.map(|files| (files, base)))
    }

    /// The latest merge of each fork into this session that has not been taken back.
    pub fn standing_merges(&self) -> Result<HashMap<String, RecordId>> {
        let entry = |record: CheckpointRecord| match record.facts.kind {
            RecordKind::Merge { fork, .. } => Some((fork, record.id)),
            _ => None,
        };
        Ok(self.merges_from(|_| true)?.into_iter().filter_map(entry).collect())
    }

    fn merges_from(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<CheckpointRecord>> {
        let (mut records, mut found) = (self.records_of(&self.session)?, HashMap::new());
        while let Some(record) = records.pop() {
            match (&record.facts.kind, record.snapshot) {
                (RecordKind::Rewind { from: Some(from) }, _) => {
                    records.retain(|earlier| earlier.id < *from)
                }
                (RecordKind::Merge { fork, .. }, Some(_))
                    if is_wanted(fork) && !found.contains_key(fork) =>
                {
                    // Another session or git may have taken it back, so the files themselves say.
                    let is_back = |step: &FileStep| {
                        !step.change.is_of_file()
                            || Item::read(&self.root.join(&step.change.path)).0
                                == step.change.before
                    };
                    if !self.steps(&record)?.iter().all(is_back) {
                        found.insert(fork.clone(), record);
                    }
                }
                _ => {}
            }
        }
        Ok(found.into_values().collect())
    }

    pub fn contents(&self) -> Contents<'_> {
        Contents { history: self, more_repositories: Vec::new(), git: None }
    }

    /// Stores content that no record refers to, so it lasts only until the next sweep.
    pub fn lend(&self, content: &Copies) -> Result<()> {
        self.store()?.keep(content)
    }

    /// Notes which of the fork's files a merge brought, once they are all written.
    pub fn finish_merge(&self, record: RecordId, source: &StoredSnapshot) -> Result<()> {
        self.store()?.write(|db| records::set_snapshot(db, record, source.id))
    }

    /// What the path holds now. Its content is copied.
    pub(super) fn save_item(&self, db: &rusqlite::Connection, path: &Path) -> Result<Item> {
        let (item, content) = Item::read(&self.root.join(path));
        if let Some(id) = item.content() {
            store::put(db, id, &content)?;
        }
        Ok(item)
    }

    /// Hands the session's records to `heirs` and, `with_folder`, removes the snapshots of its
    /// folder. The rest goes with the next `scrub`, which serves any number of sessions and folders.
    pub fn forget(&self, heirs: &str, with_folder: bool) -> Result<()> {
        let own = self.unrecorded().into_iter().filter(|(session, ..)| *session == self.session);
        let link = self.last_path().filter(|_| with_folder && self.root == self.main);
        own.map(|(.., file)| file).chain(link).for_each(|file| drop(fs::remove_file(file)));
        let roots = if with_folder { &[self.root.as_path()][..] } else { &[] };
        self.existing_store()?.map_or(Ok(()), |store| store.forget(&self.session, heirs, roots))
    }

    /// `is_inherited` tells whether any session still has a message.
    pub fn scrub(&self, heirs: &str, is_inherited: &dyn Fn(EntryId) -> Result<bool>) -> Result<()> {
        self.existing_store()?.map_or(Ok(()), |store| store.scrub(heirs, is_inherited))
    }

    /// Updates the checkpoints after the folder of these sessions has moved here from `old`.
    pub fn follow(&self, sessions: &[String], old: &Path) -> Result<()> {
        self.existing_store()?.map_or(Ok(()), |store| store.follow(sessions, old, &self.root))?;
        self.last_path().into_iter().for_each(|link| drop(fs::remove_file(link)));
        Ok(())
    }
}

impl Contents<'_> {
    pub(super) fn also_in(self, git_folders: &[PathBuf]) -> Self {
        Self { more_repositories: git_folders.into(), ..self }
    }

    /// `None` if it has been evicted, or git has dropped it.
    pub fn get(&mut self, id: ContentId) -> Option<Vec<u8>> {
        if id == ContentId::of(b"") {
            return Some(Vec::new());
        }
        let is_whole = |content: &Vec<u8>| ContentId::of(content) == id;
        let copy = self.history.store().and_then(|store| store.content(id)).ok().flatten();
        copy.filter(is_whole).or_else(|| {
            let more = self.more_repositories.iter().filter_map(|it| Blobs::in_git_folder(it));
            let git = self.git.get_or_insert_with(|| {
                Blobs::of(&self.history.root).into_iter().chain(more).collect()
            });
            git.iter_mut().find_map(|blobs| blobs.read(id).filter(is_whole))
        })
    }

    /// What a change has left. Until its turn ends, only the file itself may hold that.
    pub fn after(&mut self, change: &PathChange) -> Option<Vec<u8>> {
        self.of(change.after).or_else(|| {
            let (now, content) = Item::read(&self.history.root.join(&change.path));
            (now.content().is_some() && now == change.after).then_some(content)
        })
    }

    /// The bytes of a file or link, and none for a path that holds neither.
    pub fn of(&mut self, item: Item) -> Option<Vec<u8>> {
        item.content().map_or_else(|| item.is_known().then(Vec::new), |id| self.get(id))
    }
}
