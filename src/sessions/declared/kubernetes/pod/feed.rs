//! Sending a pod's journal and changed files to whoever is connected.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::session::{PodSession, StoredWork};
use crate::conversation::Role;
use crate::sessions::declared::assignment::AssignmentEvent;
use crate::sessions::declared::kubernetes::frames::{
    self, CheckProgress, FileForm, FileFrame, FromPod, HEARTBEAT, PodUpdate, ToPod,
};
use crate::sessions::declared::kubernetes::outbound::{read_file, too_large};
use crate::sessions::verify::Verification;
use crate::store::{JournalPlace, SessionRecord};
use crate::workspace::{Item, Snapshot, has_real_parent};

/// Changes are gathered for this long.
const GATHERING: Duration = Duration::from_millis(200);

pub struct PodFeed<'a> {
    session: &'a PodSession,
    latest: RefCell<Option<Arc<Snapshot>>>,
    /// All that has ever changed, with the number of the last scan that found it so. A file that is
    /// sent again for no reason would replace what the user has made of it.
    changed: RefCell<BTreeMap<PathBuf, usize>>,
    scans: Cell<usize>,
    /// A connection has been sent all that there is to send, and has closed.
    pub has_handed_over: Cell<bool>,
}

/// How far one connection has got.
struct FeedReader {
    connection: BufReader<UnixStream>,
    place: JournalPlace,
    notices: usize,
    scans: usize,
    has_files: bool,
}

impl FeedReader {
    async fn send(&mut self, message: FromPod, content: &[u8]) -> Result<()> {
        if let FromPod::Update(update) = &message {
            self.place.advance(&update.journal)?;
            self.notices += update.notices.len();
        }
        Ok(self.connection.write_all(&frames::encode(&message, content)?).await?)
    }
}

impl<'a> PodFeed<'a> {
    pub fn new(session: &'a PodSession) -> Self {
        let (latest, changed, scans, has_handed_over) = Default::default();
        Self { session, latest, changed, scans, has_handed_over }
    }

    /// Ends when the other side has had the session's end, or has gone.
    pub async fn serve(&self, mut connection: BufReader<UnixStream>) -> Result<()> {
        let mut reader = loop {
            match frames::read(&mut connection).await?.0 {
                ToPod::Follow { place, notices, scans, limit } => {
                    limit.map(|limit| self.session.budget.set_limit(limit)).transpose()?;
                    break FeedReader { connection, place, notices, scans, has_files: false };
                }
                ToPod::Stop => self.session.stop.cancel(),
                ToPod::File(_) | ToPod::Start(_) => {}
            }
        };
        let mut progress = self.session.progress.subscribe();
        loop {
            progress.mark_unchanged();
            match self.send_news(&mut reader).await {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) => {
                    // If it is the connection that has failed, this goes nowhere.
                    reader.send(FromPod::Fault(format!("{error:#}")), &[]).await?;
                    break;
                }
            }
            let _ = timeout(HEARTBEAT, progress.changed()).await;
            let _ = timeout(GATHERING, progress.wait_for(|it| it.end.is_some())).await;
        }
        // A pod that ended now could cut off what is still on its way.
        let _ = frames::read::<ToPod>(&mut reader.connection).await;
        self.has_handed_over.set(true);
        Ok(())
    }

    /// Returns whether that was the last. The files are read after the journal, so they are never behind it.
    async fn send_news(&self, reader: &mut FeedReader) -> Result<bool> {
        let end = self.session.progress.borrow().end.clone();
        let mut update = PodUpdate::default();
        if let Some(stored @ StoredWork { store, .. }) = self.session.stored.get() {
            // This is read first, so that a reply which counts as sent is among the entries.
            update.usage = store.usage_of(&self.session.uuid)?;
            let session = store.find_by_uuid(&self.session.uuid)?.context("the session is gone")?;
            update.journal = store.record(&session)?.since(&reader.place);
            update.check = Verification::of(&session).map(|it| CheckProgress {
                retries: it.retries,
                is_owed: it.is_owed,
                has_answered: it.has_answered,
            });
            // A message goes ahead of the files, which are recorded as the changes of its turn.
            let entries = &mut update.journal.entries;
            let is_said = |it: &crate::store::LoggedEntry| {
                it.entry.message().is_some_and(|it| it.is_request() || it.role == Role::Assistant)
            };
            let has_news = !entries.is_empty() || !update.journal.agents.is_empty();
            if let Some(at) = entries.iter().position(is_said)
                && entries[at].entry.message().is_some_and(|it| it.is_request())
            {
                let journal =
                    SessionRecord { entries: entries.drain(..=at).collect(), ..<_>::default() };
                reader
                    .send(FromPod::Update(PodUpdate { journal, ..<_>::default() }.into()), &[])
                    .await?;
            }
            if has_news || end.is_some() || !reader.has_files {
                self.send_files(stored, reader).await?;
            }
        }
        {
            let progress = self.session.progress.borrow();
            update.doing.clone_from(&progress.doing);
            update.notices = progress.notices.get(reader.notices..).unwrap_or_default().into();
        }
        update.scans = reader.scans;
        let is_last = end.is_some();
        reader.send(FromPod::Update(PodUpdate { end, ..update }.into()), &[]).await?;
        Ok(is_last)
    }

    async fn send_files(&self, stored: &StoredWork, reader: &mut FeedReader) -> Result<()> {
        let earlier = self.latest.borrow().clone().unwrap_or_else(|| stored.first_files.clone());
        let (history, known) = (stored.history.clone(), earlier.clone());
        let now =
            tokio::task::spawn_blocking(move || history.scan_after(Some(known))).await??.files;
        let mut changes = earlier.changes_to(&now);
        changes.retain(|it| {
            let side = if it.after == Item::Absent { &earlier } else { &now };
            it.after != Item::Uncovered && !side.is_ignored(&it.path)
        });
        let scan = self.scans.get() + 1;
        self.scans.set(scan);
        self.changed.borrow_mut().extend(changes.into_iter().map(|change| (change.path, scan)));
        self.latest.replace(Some(now));
        let unsent =
            |(path, scan): (&PathBuf, &usize)| (*scan > reader.scans).then(|| path.clone());
        let paths = Vec::from_iter(self.changed.borrow().iter().filter_map(unsent));
        (reader.scans, reader.has_files) = (scan, true);
        // What is gone comes first, deepest first, to make room for what takes its place.
        let root = stored.history.root();
        let is_there = |path: &PathBuf| {
            let file = root.join(path);
            has_real_parent(&file) && file.symlink_metadata().is_ok()
        };
        let (there, gone): (Vec<_>, Vec<_>) = paths.into_iter().partition(is_there);
        for path in gone.into_iter().rev() {
            reader
                .send(FromPod::File(FileFrame { path: path.into(), form: FileForm::Gone }), &[])
                .await?;
        }
        for path in there {
            let is_new = stored.first_files.item(&path) == Item::Absent;
            let remark = match read_file(&root.join(&path)) {
                Ok(Some((form, content))) => {
                    let kind = if is_new { FromPod::NewFile } else { FromPod::File };
                    reader.send(kind(FileFrame { path: path.into(), form }), &content).await?;
                    continue;
                }
                Ok(None) => too_large(&path, "does not come back"),
                Err(error) => format!("{} does not come back: {error}", path.display()),
            };
            self.session.report(AssignmentEvent::Notice(remark));
            // The start of a new file may have been sent already, and would pass for the whole.
            if is_new {
                let gone = FileFrame { path: path.into(), form: FileForm::Gone };
                reader.send(FromPod::File(gone), &[]).await?;
            }
        }
        Ok(())
    }
}
