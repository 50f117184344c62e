//! What the agent loop calls around each turn and each changing call.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::FileHistory;
use super::records::{RecordDetails, TurnProgress};
use super::turn::TurnRecord;
use crate::store::EntryId;
use crate::workspace::{ContentId, FolderPresence, clock, head_position};

/// A turn that fails or ends sooner than this starts no snapshot.
const BASELINE_DELAY: Duration = Duration::from_millis(30);
const BASELINE_PATIENCE: Duration = Duration::from_secs(2);
/// After a crash, changes up to the last beat are known to be the session's.
const HEARTBEAT: Duration = Duration::from_millis(100);

/// One session's recorder, shared with its sub-agents. Making one does no I/O.
#[derive(Clone)]
pub struct Checkpoints {
    history: Arc<FileHistory>,
    open: Arc<Mutex<Option<Arc<OpenCheckpoint>>>>,
    latest_message: Arc<Mutex<Option<EntryId>>>,
}

/// The checkpoint of the turn under way.
struct OpenCheckpoint {
    history: Arc<FileHistory>,
    message: EntryId,
    /// Opened after its turn had ended, for a sub-agent in the background. It ends with the call.
    is_late: bool,
    /// Runs once something awaits it.
    baseline: Shared<BoxFuture<'static, BaselineSnapshot>>,
    /// Set by the first changing call, so a turn with none stores no record.
    turn: OnceCell<Option<Mutex<TurnRecord>>>,
    calls: Mutex<RunningCalls>,
}

#[derive(Clone)]
struct BaselineSnapshot {
    began: i64,
    head: Option<String>,
    /// Only the id is held, since most turns never need the snapshot itself.
    files: Result<ContentId, String>,
}

/// Kept apart from the turn, so that a command never waits for the database.
#[derive(Default)]
struct RunningCalls {
    progress: TurnProgress,
    running: usize,
    unsaved: bool,
    presence: Option<FolderPresence>,
    shared: bool,
    fault: Option<String>,
}

impl Checkpoints {
    pub fn history(&self) -> &FileHistory {
        &self.history
    }

    /// Opens the checkpoint of a message, closing any that is open. It returns at once.
    pub fn open(&self, message: EntryId) {
        *self.latest_message.lock() = Some(message);
        self.open_for(message, false);
    }

    fn open_for(&self, message: EntryId, is_late: bool) {
        let mut open = self.open.lock();
        let (history, earlier) = (self.history.clone(), open.take());
        let earlier = earlier.map(|earlier| tokio::spawn(earlier.close()));
        let baseline = async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            let taken = spawn_blocking(move || BaselineSnapshot::take(&history, message)).await;
            taken.unwrap_or_else(|error| BaselineSnapshot::missing(error.to_string()))
        };
        *open = Some(Arc::new(OpenCheckpoint {
            history: self.history.clone(),
            message,
            is_late,
            baseline: baseline.boxed().shared(),
            turn: OnceCell::new(),
            calls: Mutex::default(),
        }));
    }

    /// Starts the baseline in the background. Called once the request is on its way.
    pub fn start_baseline(&self) {
        let Some(open) = self.current().filter(|open| open.baseline.peek().is_none()) else {
            return;
        };
        let open = Arc::downgrade(&open);
        tokio::spawn(async move {
            sleep(BASELINE_DELAY).await;
            if let Some(baseline) = open.upgrade().map(|open| open.baseline.clone()) {
                baseline.await;
            }
        });
    }

    /// Waits, for 2 s at most, for the baseline. `files` are those an editing tool will write;
    /// with none, the call may change anything. A fault in storage does not stop the call:
    /// [`Self::close`] reports it.
    pub async fn before_change(&self, files: &[PathBuf]) -> Result<()> {
        let latest_message = *self.latest_message.lock();
        if let (None, Some(message)) = (self.current(), latest_message) {
            self.open_for(message, true);
        }
        let Some(open) = self.current() else { return Ok(()) };
        open.turn.get_or_init(|| open.begin()).await;
        if !files.is_empty() {
            let files = files.to_vec();
            open.with_turn(move |turn| turn.before_edit(&files)).await;
        }
        if open.calls.lock().start(files.is_empty()) {
            open.with_turn(|turn| turn.save_progress()).await;
        }
        Ok(())
    }

    /// Called with the same `files` when the call has ended, however it ended.
    pub async fn after_change(&self, files: &[PathBuf]) {
        let Some(open) = self.current() else { return };
        open.calls.lock().end();
        if !files.is_empty() {
            let files = files.to_vec();
            open.with_turn(move |turn| turn.after_edit(&files)).await;
        }
        if open.is_late && open.calls.lock().running == 0 {
            self.open.lock().take_if(|current| Arc::ptr_eq(current, &open));
            open.close().await;
        }
    }

    /// Ends the turn's checkpoint. Returns what to tell the user if it is partial.
    pub async fn close(&self) -> Option<String> {
        let open = self.open.lock().take()?;
        let why = open.close().await?;
        Some(format!("This turn's checkpoint is partial: {why}."))
    }

    fn current(&self) -> Option<Arc<OpenCheckpoint>> {
        self.open.lock().clone()
    }
}

impl From<FileHistory> for Checkpoints {
    fn from(history: FileHistory) -> Self {
        Self { history: Arc::new(history), open: Arc::default(), latest_message: Arc::default() }
    }
}

impl BaselineSnapshot {
    fn take(history: &FileHistory, message: EntryId) -> Self {
        let (began, head) = (clock::now(), head_position(&history.root));
        let files = history.scan().and_then(|files| {
            history.settle_abandoned(Some(&files), Some(message))?;
            Ok(files.id)
        });
        Self { began, head, files: files.map_err(|error| format!("{error:#}")) }
    }

    fn missing(why: String) -> Self {
        Self { began: clock::now(), head: None, files: Err(why) }
    }
}

impl OpenCheckpoint {
    async fn begin(self: &Arc<Self>) -> Option<Mutex<TurnRecord>> {
        // A baseline that is still being taken would hold half of what the call does.
        let baseline = timeout(BASELINE_PATIENCE, self.baseline.clone()).await;
        let BaselineSnapshot { began, head, files } = baseline.unwrap_or_else(|_| {
            BaselineSnapshot::missing("the snapshot of the project took longer than 2 s".into())
        });
        let progress = TurnProgress { began, head, ..TurnProgress::default() };
        let facts = RecordDetails { open: Some(progress.clone()), ..RecordDetails::default() };
        let presence = FolderPresence::announce(&self.history.root);
        *self.calls.lock() = RunningCalls { progress, presence, ..RunningCalls::default() };
        let (history, message) = (self.history.clone(), self.message);
        let turn =
            self.off_thread(move || TurnRecord::begin(history, message, files, facts)).await?;
        tokio::spawn(beat(Arc::downgrade(self)));
        Some(Mutex::new(turn))
    }

    /// Does nothing before the first changing call, or once the turn has been closed.
    async fn with_turn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut TurnRecord) -> Result<T> + Send + 'static,
    ) -> Option<T> {
        self.turn.get()?.as_ref()?;
        let open = self.clone();
        let work = move || {
            let turn = open.turn.get().and_then(Option::as_ref).map(Mutex::lock);
            let Some(mut turn) = turn.filter(|turn| turn.facts.open.is_some()) else {
                return Ok(None);
            };
            open.calls.lock().report_to(&mut turn.facts);
            work(&mut turn).map(Some)
        };
        self.off_thread(work).await?
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Option<T> {
        let result = spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
        result.map_err(|error| self.calls.lock().fault = Some(format!("{error:#}"))).ok()
    }

    async fn close(self: Arc<Self>) -> Option<String> {
        let partial = self.with_turn(TurnRecord::finish).await.flatten();
        let mut calls = self.calls.lock();
        calls.presence = None;
        partial.or(calls.fault.take())
    }
}

async fn beat(open: Weak<OpenCheckpoint>) {
    loop {
        sleep(HEARTBEAT).await;
        let Some(open) = open.upgrade() else { return };
        if open.calls.lock().take_unsaved() {
            open.with_turn(|turn| turn.save_progress()).await;
        }
    }
}

impl RunningCalls {
    /// Returns whether this is the turn's first command.
    fn start(&mut self, is_command: bool) -> bool {
        let now = clock::now();
        let follows_closely = |(_, end): &(i64, i64)| now - end < clock::FINEST_TICK;
        if self.running == 0 && !self.progress.calls.last().is_some_and(follows_closely) {
            self.progress.calls.push((now, now));
        }
        self.running += 1;
        self.observe();
        is_command && !std::mem::replace(&mut self.progress.ran_command, true)
    }

    fn end(&mut self) {
        self.observe();
        self.running = self.running.saturating_sub(1);
        self.unsaved = true;
    }

    fn observe(&mut self) {
        if let Some((_, end)) = self.progress.calls.last_mut().filter(|_| self.running > 0) {
            *end = clock::now();
        }
        self.shared |= self.presence.as_ref().is_some_and(FolderPresence::has_company);
    }

    fn take_unsaved(&mut self) -> bool {
        std::mem::take(&mut self.unsaved) || self.running > 0
    }

    fn report_to(&mut self, facts: &mut RecordDetails) {
        self.observe();
        facts.open = Some(self.progress.clone());
        facts.shared = self.shared;
        facts.partial = facts.partial.take().or_else(|| self.fault.clone());
    }
}
