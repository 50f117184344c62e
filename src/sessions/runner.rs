//! A running session: its conversation, the engine that runs its turns, and how it was opened.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::branches::diff::{DiffSize, SessionDiff};
use super::hosting::ServeGuard;
use super::recorder::ActivityRecorder;
use super::status::StoredStatus;
use super::{HostContext, OpenRequest, OpenTarget, ResolvedSession};
use crate::agent::{Agent, AgentConfig, Conversation};
use crate::config::{Paths, ResolvedSpec};
use crate::control::{SessionControl, UnsentInput};
use crate::conversation::Role;
use crate::engines::Engine;
use crate::extensions::hooks::HookEvent;
use crate::protocol::Ask;
use crate::spec::Mode;
use crate::store::SessionState;

pub(super) struct SessionRunner {
    /// This field is dropped first, so that the socket is gone before the session's lock is free.
    pub serving: Option<ServeGuard>,
    pub conversation: Conversation,
    pub engine: Box<dyn Engine>,
    pub control: Arc<SessionControl>,
    pub recorder: Arc<ActivityRecorder>,
    pub opening: OpenRequest,
    pub hosting: HostContext,
    /// The permission mode of the session's own settings, without this run's flags.
    pub usual_mode: Mode,
    /// An earlier process left an ask waiting, which an empty input puts again.
    pub parked_ask: Option<Arc<Ask>>,
    /// For a new fork, the result of the calls that its parent has open.
    pub fork_note: Option<&'static str>,
    /// What a SessionStart hook has the session work on first.
    pub first_message: Option<String>,
    pub effects: InputEffects,
    /// Interrupts the current turn.
    pub cancel: CancellationToken,
    pub status_line: parking_lot::Mutex<Option<tokio_util::task::AbortOnDropHandle<()>>>,
}

/// What the work on the current input has led to.
#[derive(Default)]
pub(super) struct InputEffects {
    /// The model has had a turn.
    pub has_worked: bool,
    /// The session's check is to run, even if the model has had none.
    pub wants_check: bool,
    /// Its turns serve a review, a sync or a landing, and do not finish the session's own work.
    pub is_side_work: bool,
    pub may_have_changed_files: bool,
}

fn fork_note(resolution: &ResolvedSession) -> Option<&'static str> {
    let parent = resolution.source.as_ref().filter(|_| resolution.resumed().is_none())?;
    if !matches!(parent.state, SessionState::Asking | SessionState::Working) {
        return None;
    }
    let ask = StoredStatus::of(&resolution.store().ok()?, &parent.uuid).ok()?.ask;
    Some(match ask.is_some_and(|ask| ask.precedes_its_call()) {
        true => "Not run here: this session was forked while the call waited for the user.",
        false => super::display::RAN_IN_PARENT,
    })
}

impl SessionRunner {
    pub fn new(
        conversation: Conversation,
        engine: Box<dyn Engine>,
        resolution: ResolvedSession,
        hosting: HostContext,
    ) -> Self {
        let runner = Self {
            serving: None,
            control: conversation.config.session.control.clone(),
            recorder: ActivityRecorder::new(
                &conversation.config,
                conversation.journal.store().clone(),
            ),
            conversation,
            engine,
            hosting,
            usual_mode: resolution.usual_mode(),
            fork_note: fork_note(&resolution),
            opening: resolution.opening,
            parked_ask: None,
            first_message: None,
            effects: InputEffects::default(),
            cancel: CancellationToken::new(),
            status_line: <_>::default(),
        };
        runner.announce_config(resolution.resolved);
        runner
    }

    pub fn config(&self) -> &Arc<AgentConfig> {
        &self.conversation.config
    }

    pub fn paths(&self) -> &Paths {
        &self.config().context.paths
    }

    /// Whether the model has yet to answer the conversation's last message.
    pub fn is_unanswered(&self) -> bool {
        self.conversation.window().messages.last().is_some_and(|last| last.role == Role::User)
    }

    pub fn agent(&mut self) -> Result<Agent<'_>> {
        self.engine.agent(&mut self.conversation)
    }

    /// Makes the status, and what clients are told of the settings, follow a new configuration.
    pub fn announce_config(&self, ResolvedSpec { untrusted, warnings, .. }: ResolvedSpec) {
        self.engine.announce(self.config());
        self.control.update_status(|status| status.screen = self.engine.screen());
        self.conversation.publish_status();
        self.refresh_status_line();
        let mut facts = self.recorder.facts();
        (facts.config, facts.flags) = (Arc::downgrade(self.config()), self.opening.unsaved_flags());
        (facts.untrusted, facts.warnings, facts.usual_mode) =
            (untrusted, warnings, self.usual_mode);
    }

    /// Makes all that has happened survive a power cut.
    pub fn save(&mut self) -> Result<()> {
        self.conversation.commit_side_charges()?;
        self.conversation.commit(Vec::new())?;
        // A session that was started to plan has done so once its plan is approved.
        let has_planned = self.config().settings().permission_mode == Mode::Plan
            && self.control.mode() != Mode::Plan;
        let journal = &mut self.conversation.journal;
        if has_planned && journal.session().setup.layer["permissionMode"] == Mode::Plan.name() {
            journal.change_setup(|it| it.layer["permissionMode"] = Mode::Default.name().into())?;
        }
        journal.sync()
    }

    pub async fn close_checkpoint(&mut self) {
        let checkpoints = self.config().session.checkpoints.clone();
        self.effects.may_have_changed_files |= checkpoints.may_have_changes();
        checkpoints.close().await.into_iter().for_each(|notice| self.control.warn(notice));
    }

    /// What `clyde diff` would show.
    pub fn diff_size(&self) -> Option<DiffSize> {
        let (context, journal) = (&self.config().context, &self.conversation.journal);
        let diff =
            SessionDiff::of(&context.paths, &context.spec, journal.store(), journal.session());
        Some(diff.ok()?.size())
    }

    /// Counts the changed lines for the board. A run with nobody to ask ends too soon to be worth
    /// the work.
    pub fn count_lines(&self) {
        if self.control.attended && !self.opening.incognito {
            self.diff_size().inspect(|size| self.recorder.set_lines(size.lines));
        }
    }

    /// An opening of another session, for the same person and run.
    pub fn opening_of(&self, target: OpenTarget) -> OpenRequest {
        let other = self.opening.of_another(target, self.control.status().background);
        OpenRequest { has_terminal: self.opening.has_terminal, ..other }
    }

    /// Returns whether the session is left in the store.
    pub async fn close(self, reason: &str, failed_at_once: bool) -> bool {
        let Self { serving, mut conversation, mut engine, control, opening, .. } = self;
        engine.close(&mut conversation).await;
        drop(serving);
        conversation.hook(HookEvent::SessionEnd { reason }).await;
        let Conversation { journal, config, .. } = conversation;
        // A name that the user chose and opened is theirs, even if they said nothing.
        let has_draft = control.report().0.unsent != UnsentInput::default() && opening.attended;
        let is_wanted =
            has_draft || opening.background || opening.attended && opening.target.name().is_some();
        let is_unused = match opening.target {
            OpenTarget::New { .. } => !journal.has_written(),
            OpenTarget::Fork { .. } => failed_at_once && !opening.attended,
            _ => false,
        };
        if is_unused && !is_wanted && !opening.worktree {
            let _ = std::fs::remove_file(config.context.paths.input_history(&config.session.uuid));
            if let Err(error) = journal.discard() {
                control.warn(format!("{error:#}"));
            }
            return false;
        }
        !opening.incognito
    }
}
