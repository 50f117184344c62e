//! Keeping the store's record of a running session current, and telling the user of its news.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::explanation;
use super::restrictions::RunRestrictions;
use super::saved_run::{FolderIdentity, SavedRun, SavedState};
use crate::agent::{AgentConfig, failure_of};
use crate::config::{Paths, TrustItem};
use crate::control::{CloseCause, SessionCallbacks, SessionControl, StateSnapshot, UnsentInput};
use crate::extensions::hooks::HookEvent;
use crate::protocol::{Ask, Failure, FailureKind, Reply};
use crate::spec::{Mode, SettingsPatch};
use crate::store::{self, Activity, ActivitySummary, SessionState, Store};
use crate::{process, text};

/// Changes are gathered for this long, so that a busy session writes seldom.
const GATHERING: Duration = Duration::from_millis(15);

pub struct ActivityRecorder {
    control: Arc<SessionControl>,
    store: Store,
    paths: Arc<Paths>,
    uuid: String,
    cwd_identity: Option<FolderIdentity>,
    /// Notification hooks that are still running.
    pub notifying: TaskTracker,
    /// Written to after each change. The kernel also reports its closing, even after a kill.
    bell: OnceLock<Option<File>>,
    facts: Mutex<RecorderState>,
}

#[derive(Default)]
pub struct RecorderState {
    pub config: Weak<AgentConfig>,
    pub flags: SettingsPatch,
    /// The permission mode without this run's flags.
    pub usual_mode: Mode,
    pub untrusted: Vec<TrustItem>,
    pub warnings: Vec<String>,
    /// The lines added and removed, as of the last turn.
    pub lines: (usize, usize),
    /// What the store holds.
    pub stored: Option<(Activity, SavedState)>,
    /// Whether this process wrote `stored`, and did not only read it.
    has_written: bool,
    messages: u64,
}

impl ActivityRecorder {
    pub fn new(config: &AgentConfig, store: Store) -> Arc<Self> {
        let (session, paths) = (&config.session, config.context.paths.clone());
        let (control, uuid) = (session.control.clone(), session.uuid.clone());
        let (notifying, bell, facts) = Default::default();
        let cwd_identity = FolderIdentity::of(&paths.cwd);
        Arc::new(Self { control, store, paths, uuid, cwd_identity, notifying, bell, facts })
    }

    pub fn facts(&self) -> parking_lot::MutexGuard<'_, RecorderState> {
        self.facts.lock()
    }

    pub fn set_lines(&self, lines: (usize, usize)) {
        if std::mem::replace(&mut self.facts.lock().lines, lines) != lines {
            self.control.touch();
        }
    }

    /// Runs until it is dropped.
    pub async fn follow(self: Arc<Self>) {
        loop {
            let awaited = self.control.changed().await;
            let _ = tokio::time::timeout(GATHERING, awaited).await;
            // This shares the session's thread, which only a turn may block for long.
            while store::without_waiting(|| self.save(true)).is_none() {
                tokio::time::sleep(GATHERING).await;
            }
        }
    }

    /// `is_open` is false for the last record, which keeps only what a later process needs.
    pub fn save(&self, is_open: bool) -> Result<()> {
        // A command may have changed it.
        let branch = self.paths.project.branch();
        self.control.update_status(|status| status.branch = branch);
        let (report, replies) = self.control.report();
        let saved = self.write(report, is_open);
        if !store::has_given_up() {
            self.control.release_replies(replies, saved.as_ref().err().map(failure_of));
        }
        saved
    }

    /// For a session that the user leaves for another in the same process.
    pub fn save_as_left(&self) -> Result<()> {
        let chosen_mode = self.control.report().0.chosen_mode;
        let activity = Activity { is_seen: true, ..Activity::default() };
        self.write(StateSnapshot { activity, chosen_mode, ..StateSnapshot::default() }, false)
    }

    fn write(&self, report: StateSnapshot, is_open: bool) -> Result<()> {
        let mut facts = self.facts.lock();
        let Some(config) = facts.config.upgrade().filter(|it| !it.session.incognito) else {
            return Ok(());
        };
        let StateSnapshot { mut activity, ask, turn, ending, unsent, chosen_mode, messages } =
            report;
        let (lines_added, lines_removed) = facts.lines;
        let branch = self.control.status().branch;
        activity.summary =
            ActivitySummary { lines_added, lines_removed, branch, ..activity.summary };
        let earlier = facts.stored.as_ref().map(|(_, saved)| saved);
        let goes_on = is_open
            || matches!(self.control.closing(), Some(CloseCause::Park | CloseCause::Terminate));
        let run = match self.control.attended {
            true => goes_on.then(|| self.run(&config, &facts.flags, &activity)),
            false => earlier.and_then(|saved| saved.run.clone()),
        };
        let mode = match chosen_mode {
            // In the background, whoever comes next cannot see which flag tightened it.
            _ if activity.summary.background && facts.usual_mode.is_looser_than(config.mode()) => {
                Some(config.mode())
            }
            Some(mode) => config.settings().permission_mode.is_looser_than(mode).then_some(mode),
            None => earlier.and_then(|saved| saved.mode),
        };
        let ending = ending.filter(|_| !activity.is_seen || activity.state != SessionState::Done);
        let saved = SavedState { ask, turn, ending, unsent, mode, run };

        let must_last = earlier.map_or(saved.ask.is_some(), |earlier| earlier.ask != saved.ask)
            || earlier.map_or(&Vec::new(), |it| &it.unsent.waiting).len()
                < saved.unsent.waiting.len();
        // A record that outlasts a kill holds only for the head at which it was written.
        let is_behind = activity.is_resumable && messages != facts.messages;
        let now = Some((activity, saved));
        let Some((activity, saved)) = &now else { return Ok(()) };
        if !is_open && activity.is_seen && *saved == SavedState::default() {
            if facts.stored.take().is_none() {
                return Ok(());
            }
            self.store.forget_activity(&self.uuid)?;
        } else if !is_open || !facts.has_written || is_behind || facts.stored != now {
            self.store.record_activity(&self.uuid, activity, saved, is_open)?;
            (facts.stored, facts.has_written) = (now, true);
            if must_last {
                self.store.sync()?;
            }
        } else if messages == facts.messages {
            return Ok(());
        }
        facts.messages = messages;
        self.ring();
        Ok(())
    }

    fn run(&self, config: &AgentConfig, flags: &SettingsPatch, activity: &Activity) -> SavedRun {
        let grants = config.policy.grants.lock();
        SavedRun {
            is_background: activity.summary.background,
            trust_project: config.session.trust_project,
            // An editor's servers may come with secrets, and it names them again each time.
            flags: SettingsPatch { mode: None, mcp_servers: <_>::default(), ..flags.clone() },
            mode: config.mode(),
            // JSON cannot hold every path.
            grants: grants.iter().filter(|it| serde_json::to_vec(it).is_ok()).cloned().collect(),
            spent: if activity.is_resumable {
                config.session.costs.of_run()
            } else {
                <_>::default()
            },
            cwd: self.paths.cwd.to_str().map(Into::into),
            cwd_identity: self.cwd_identity,
            restrictions: RunRestrictions::of(&config.context.spec),
            launch_mode: config.settings().permission_mode,
        }
    }

    fn ring(&self) {
        let open = || self.paths.open_activity_bell();
        self.bell.get_or_init(open).as_ref().map(|bell| bell.write_at(b"\n", 0));
    }

    /// `kind` is Claude Code's name for it. The desktop is told only if nobody is looking.
    pub fn notify(&self, kind: &'static str, what: &str, detail: &str) {
        let Some(config) = self.facts.lock().config.upgrade() else { return };
        let title = format!("clyde {} {what}", self.control.status().name);
        let message = text::one_line(detail, 200);
        if !self.control.has_viewer() && !config.settings().terminal.quiet {
            process::notify_desktop(&title, &message);
        }
        // The hook may run on after the session has closed, so it must not hold the store open.
        let (hooks, mode) = (config.hooks.clone(), config.mode());
        let control = self.control.clone();
        self.notifying.spawn(async move {
            let event = HookEvent::Notification { kind, title: &title, message: &message };
            let session =
                crate::extensions::hooks::HookSession { mode, messages: &[], agent: None };
            hooks.run(event, session).await.notices.iter().for_each(|notice| control.warn(notice));
        });
    }
}

impl SessionCallbacks for ActivityRecorder {
    fn explain(&self, with_defaults: bool) -> Result<Reply, Failure> {
        let facts = self.facts.lock();
        let config =
            facts.config.upgrade().ok_or(FailureKind::Closing.because("the session is closing"))?;
        let spec = explanation::in_force(&config);
        let json = explanation::json(&spec, &facts.untrusted, &facts.warnings, &self.paths);
        let table = explanation::text(&spec, &self.paths, with_defaults);
        Ok(Reply::Explained { json, table: table.map_err(|error| failure_of(&error))? })
    }

    fn save_before_acting(&self) -> Result<()> {
        let is_replayable = |(_, saved): &(_, SavedState)| {
            let UnsentInput { in_hand, waiting, .. } = &saved.unsent;
            saved.ask.is_some() || in_hand.is_some() || !waiting.is_empty()
        };
        let must_save = self.facts.lock().stored.as_ref().is_some_and(is_replayable);
        if must_save { self.save(true) } else { Ok(()) }
    }

    fn tell_of_ask(&self, ask: &Ask) {
        let kind =
            if ask.permission.is_some() { "permission_prompt" } else { "elicitation_dialog" };
        self.notify(kind, "needs an answer", &ask.headline());
    }
}
