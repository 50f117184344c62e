//! What the agent loop calls around each turn and each changing call.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::command::CommandWrites;
use super::foreseen::ForeseenChanges;
use super::records::{RecordDetails, TurnProgress};
use super::turn::TurnRecord;
use super::{FileHistory, StoredSnapshot};
use crate::process::{Confinement, PendingWrite, WriteObserver};
use crate::store::EntryId;
use crate::workspace::{FolderPresence, GitDirs, Priority, clock, head_position};

/// A turn that fails or ends sooner than this starts no snapshot.
const BASELINE_DELAY: Duration = Duration::from_millis(30);
const BASELINE_PATIENCE: Duration = Duration::from_secs(2);
/// How soon progress is saved. After a crash, changes up to then are known to be the session's.
const SAVE_DELAY: Duration = Duration::from_millis(100);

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
    is_closed: AtomicBool,
    /// Runs once something awaits it.
    baseline: Shared<BoxFuture<'static, BaselineSnapshot>>,
    /// Set by the first changing call, so a turn with none stores no record.
    turn: OnceCell<Option<Mutex<TurnRecord>>>,
    calls: Mutex<RunningCalls>,
    /// The writes of each running command, by its number. Lock this only after `turn`.
    commands: Mutex<HashMap<u32, CommandWrites>>,
    /// Notified when a call starts, ends or announces a write, and when the turn ends.
    progressed: Arc<Notify>,
}

/// Records the writes of one call's command, and of what that leaves running until the turn ends.
#[derive(Clone)]
pub struct CommandRecorder {
    open: Weak<OpenCheckpoint>,
    number: u32,
}

#[derive(Clone)]
struct BaselineSnapshot {
    began: i64,
    since: Option<i64>,
    head: Option<String>,
    files: Result<StoredSnapshot, String>,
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

    /// How many more bytes the turn under way may save, once it has saved any.
    pub fn room_left(&self) -> Option<u64> {
        let room = self.current()?.turn.get()?.as_ref()?.lock().room;
        (room < self.history.max_bytes / 2).then_some(room)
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
            let shared = history.clone();
            let taken = spawn_blocking(move || BaselineSnapshot::take(&shared, message)).await;
            taken.unwrap_or_else(|error| BaselineSnapshot::missing(&history, error.to_string()))
        };
        *open = Some(Arc::new(OpenCheckpoint {
            history: self.history.clone(),
            message,
            is_late,
            is_closed: false.into(),
            baseline: baseline.boxed().shared(),
            turn: OnceCell::new(),
            calls: Mutex::default(),
            commands: Mutex::default(),
            progressed: Arc::default(),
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
            open.with_turn(TurnRecord::note_refs).await;
        }
        open.progressed.notify_one();
        Ok(())
    }

    /// For an edit that has waited since [`Self::before_change`], and has written nothing yet. What
    /// has happened to its files meanwhile is someone else's work.
    pub async fn restart_change(&self, files: &[PathBuf]) {
        if let Some(open) = self.current().filter(|_| !files.is_empty()) {
            let files = files.to_vec();
            open.with_turn(move |turn| turn.restart_edit(&files)).await;
        }
    }

    /// For an edit that has waited, and has now written the file. Unless it `explains` how the
    /// earlier content became the present one, someone else has written the file too.
    pub async fn check_change(
        &self,
        file: PathBuf,
        explains: impl Fn(&[u8], &[u8]) -> bool + Send + 'static,
    ) {
        if let Some(open) = self.current() {
            open.with_turn(move |turn| turn.check_edit(&file, explains)).await;
        }
    }

    /// For a call that may run a command, between [`Self::before_change`] and [`Self::after_change`].
    pub fn command(&self) -> CommandRecorder {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let open = self.current().filter(|_| !self.history.holds_home);
        let open = open.as_ref().map(Arc::downgrade).unwrap_or_default();
        CommandRecorder { open, number: NEXT.fetch_add(1, Ordering::Relaxed) }
    }

    /// Called with the same `files` when the call has ended, however it ended.
    pub async fn after_change(&self, files: &[PathBuf]) {
        let Some(open) = self.current() else { return };
        open.calls.lock().end();
        open.progressed.notify_one();
        if !files.is_empty() {
            let files = files.to_vec();
            open.with_turn(move |turn| turn.after_edit(&files)).await;
        }
        if open.is_late && open.calls.lock().running == 0 {
            self.open.lock().take_if(|current| Arc::ptr_eq(current, &open));
            open.close().await;
        }
    }

    /// Whether the open checkpoint has had a call that can change files.
    pub fn may_have_changes(&self) -> bool {
        self.current().is_some_and(|open| open.turn.initialized())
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

impl CommandRecorder {
    /// Whether its turn is still under way.
    pub fn is_open(&self) -> bool {
        self.open.upgrade().is_some_and(|open| !open.is_closed.load(Ordering::Relaxed))
    }

    /// Counts the command as watched, so call it only for one that will announce all its writes.
    pub fn observer(&self) -> Option<Arc<dyn WriteObserver>> {
        let open = self.open.upgrade()?;
        let mut calls = open.calls.lock();
        (calls.progress.watched, calls.unsaved) = (calls.progress.watched + 1, true);
        open.progressed.notify_one();
        Some(Arc::new(self.clone()))
    }

    /// Before a command that will run in `confinement`. Where that is none, it is watched if that
    /// cannot get in its way. Otherwise what its text names is saved now.
    pub async fn begin(&self, changes: ForeseenChanges, confinement: &mut Option<Confinement>) {
        let (Some(open), number) = (self.open.upgrade(), self.number) else { return };
        if confinement.is_none()
            && changes.plain_programs.as_deref().is_some_and(crate::process::can_watch)
        {
            *confinement = self.observer().map(Confinement::only_watching);
        }
        let is_watched = confinement.as_ref().is_some_and(|it| !it.watched.is_empty());
        if is_watched && changes.named.is_empty() && !changes.discards && !changes.has_code {
            return;
        }
        let shared = open.clone();
        let work = move |turn: &mut TurnRecord| {
            turn.note_foreseen(&changes)?;
            if is_watched {
                if changes.has_code {
                    shared.commands.lock().entry(number).or_default().has_code = true;
                }
                return Ok(());
            }
            turn.named.has_unwatched_code |= changes.has_code;
            turn.write(|turn, db| {
                let root = turn.history.root.clone();
                if let Some(GitDirs { common, .. }) = GitDirs::of(&root) {
                    turn.save_repository(db, common.strip_prefix(&root).unwrap_or(&common), false)?;
                }
                shared.commands.lock().entry(number).or_default().foresee(turn, db, &changes.named)
            })
        };
        open.with_turn(work).await;
    }

    /// Records the command's results, once its call has ended.
    pub async fn finish(&self) {
        let Some(open) = self.open.upgrade() else { return };
        let (shared, number) = (open.clone(), self.number);
        // The command's own thread holds this only while it saves a file.
        if open.commands.try_lock().is_none_or(|commands| commands.contains_key(&number)) {
            open.with_turn(move |turn| shared.settle_commands(turn, Some(number))).await;
        }
    }
}

impl WriteObserver for CommandRecorder {
    fn before(&self, write: &PendingWrite) -> Option<PathBuf> {
        let everything = || Some(PathBuf::from("/"));
        let Some(open) = self.open.upgrade() else { return everything() };
        let announce = |turn: &mut TurnRecord| {
            turn.write(|turn, db| {
                open.commands.lock().entry(self.number).or_default().announce(turn, db, write)
            })
        };
        let muted = open.noting_fault(open.using_turn(announce)).flatten();
        open.progressed.notify_one();
        muted.unwrap_or_else(everything)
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
        let since = history.store().and_then(|store| store.latest_use()).ok();
        let files = history.scan().and_then(|files| {
            history.keep_at_message(message, head.as_deref(), &files)?;
            history.settle_abandoned(Some(&files), Some(message))?;
            Ok(files)
        });
        Self { began, since, head, files: files.map_err(|error| format!("{error:#}")) }
    }

    fn missing(history: &FileHistory, why: String) -> Self {
        Self {
            began: clock::now(),
            since: None,
            head: head_position(&history.root),
            files: Err(why),
        }
    }
}

impl OpenCheckpoint {
    async fn begin(self: &Arc<Self>) -> Option<Mutex<TurnRecord>> {
        // A baseline that is still being taken would hold half of what the call does.
        let priority = Priority::for_snapshot();
        let baseline = timeout(BASELINE_PATIENCE, self.baseline.clone()).await;
        drop(priority);
        let BaselineSnapshot { began, since, head, files } = baseline.unwrap_or_else(|_| {
            BaselineSnapshot::missing(
                &self.history,
                "the snapshot of the project took longer than 2 s".into(),
            )
        });
        let progress = TurnProgress { began, since, head, ..TurnProgress::default() };
        let facts = RecordDetails { open: Some(progress.clone()), ..RecordDetails::default() };
        let presence = FolderPresence::announce(&self.history.root);
        *self.calls.lock() = RunningCalls { progress, presence, ..RunningCalls::default() };
        let (history, message) = (self.history.clone(), self.message);
        let begin = move || {
            let begun = TurnRecord::begin(history.clone(), message, files, facts);
            begun.inspect_err(|_| drop(history.note_unrecorded(message)))
        };
        let turn = self.off_thread(begin).await?;
        tokio::spawn(keep_saving(Arc::downgrade(self), self.progressed.clone()));
        Some(Mutex::new(turn))
    }

    /// Does nothing before the first changing call, or once the turn has been closed.
    async fn with_turn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut TurnRecord) -> Result<T> + Send + 'static,
    ) -> Option<T> {
        self.turn.get()?.as_ref()?;
        let open = self.clone();
        self.off_thread(move || open.using_turn(work)).await?
    }

    /// Like [`Self::with_turn`], but on the calling thread.
    fn using_turn<T>(&self, work: impl FnOnce(&mut TurnRecord) -> Result<T>) -> Result<Option<T>> {
        let turn = self.turn.get().and_then(Option::as_ref).map(Mutex::lock);
        let Some(mut turn) = turn.filter(|turn| turn.facts.open.is_some()) else { return Ok(None) };
        self.calls.lock().report_to(&mut turn.facts);
        work(&mut turn).map(Some)
    }

    /// Notes what the command with this number has left, or with `None` what every command has.
    fn settle_commands(&self, turn: &mut TurnRecord, number: Option<u32>) -> Result<()> {
        let mut commands = self.commands.lock();
        let ended = commands.extract_if(|own, _| number.is_none_or(|number| number == *own));
        ended
            .into_iter()
            .try_for_each(|(_, command)| turn.write(|turn, db| command.settle(turn, db)))
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Option<T> {
        self.noting_fault(spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into())))
    }

    fn noting_fault<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.calls.lock().fault = Some(format!("{error:#}"))).ok()
    }

    async fn close(self: Arc<Self>) -> Option<String> {
        self.is_closed.store(true, Ordering::Relaxed);
        let open = self.clone();
        let finish = move |turn: &mut TurnRecord| {
            open.noting_fault(open.settle_commands(turn, None));
            turn.finish()
        };
        let partial = self.with_turn(finish).await.flatten();
        let mut calls = self.calls.lock();
        calls.presence = None;
        self.progressed.notify_one();
        partial.or(calls.fault.take())
    }
}

async fn keep_saving(open: Weak<OpenCheckpoint>, progressed: Arc<Notify>) {
    let mut pause = SAVE_DELAY;
    loop {
        if timeout(pause, progressed.notified()).await.is_ok() {
            pause = SAVE_DELAY;
            sleep(pause).await;
        }
        let Some(open) = open.upgrade() else { return };
        let has_commands = open.commands.try_lock().is_none_or(|commands| !commands.is_empty());
        // Writes to an open file, and those of an unwatched command, come with no announcement.
        let may_write = has_commands || open.calls.lock().may_write_unannounced();
        pause = if may_write { pause.saturating_mul(2) } else { Duration::MAX };
        if open.calls.lock().take_unsaved() || has_commands {
            let shared = open.clone();
            let save = move |turn: &mut TurnRecord| {
                let store = turn.history.store()?;
                shared
                    .commands
                    .lock()
                    .values_mut()
                    .try_for_each(|it| it.hear_events(&store.db()))?;
                turn.save_progress()
            };
            open.with_turn(save).await;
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
        self.progress.commands += u32::from(is_command);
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

    fn may_write_unannounced(&self) -> bool {
        self.running > 0 && self.progress.has_unwatched()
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
