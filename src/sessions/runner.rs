//! A running session: its conversation, the engine that runs its turns, and how it was opened.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{OpenRequest, OpenTarget, explanation};
use crate::agent::{Agent, AgentConfig, Conversation};
use crate::config::{Paths, ResolvedSpec};
use crate::control::Control;
use crate::engines::Engine;
use crate::extensions::hooks::HookEvent;
use crate::protocol::{FailureKind, Reply};
use crate::spec::Mode;

pub(super) struct SessionRunner {
    pub conversation: Conversation,
    pub engine: Box<dyn Engine>,
    pub control: Arc<Control>,
    pub opening: OpenRequest,
    /// Interrupts the current turn.
    pub cancel: CancellationToken,
}

impl SessionRunner {
    pub fn new(
        conversation: Conversation,
        engine: Box<dyn Engine>,
        opening: OpenRequest,
        resolved: ResolvedSpec,
    ) -> Self {
        let control = conversation.config.session.control.clone();
        let runner = Self { conversation, engine, control, opening, cancel: <_>::default() };
        runner.announce_config(resolved);
        runner
    }

    pub fn config(&self) -> &Arc<AgentConfig> {
        &self.conversation.config
    }

    pub fn paths(&self) -> &Paths {
        &self.config().context.paths
    }

    pub fn agent(&mut self) -> Result<Agent<'_>> {
        self.engine.agent(&mut self.conversation)
    }

    /// Makes the status, and what clients are told of the settings, follow a new configuration.
    pub fn announce_config(&self, ResolvedSpec { untrusted, warnings, .. }: ResolvedSpec) {
        self.engine.announce(self.config());
        self.conversation.publish_status();
        let config = Arc::downgrade(self.config());
        self.control.set_explainer(Arc::new(move || {
            let config =
                config.upgrade().ok_or(FailureKind::TooLate.because("the session has closed"))?;
            let spec = explanation::in_force(&config);
            Ok(Reply::Explained(explanation::json(
                &spec,
                &untrusted,
                &warnings,
                &config.context.paths,
            )))
        }));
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

    /// An opening of another session, for the same person and run.
    pub fn opening_of(&self, target: OpenTarget) -> OpenRequest {
        let OpenRequest { attended, trust_project, debug, .. } = self.opening.clone();
        OpenRequest { attended, trust_project, debug, ..OpenRequest::of(target) }
    }

    /// Returns whether the session is left in the store.
    pub async fn close(self, reason: &str, failed_at_once: bool) -> bool {
        let Self { conversation, control, opening, .. } = self;
        conversation.hook(HookEvent::SessionEnd { reason }).await;
        let Conversation { journal, config, .. } = conversation;
        // A name that the user chose and opened is theirs, even if they said nothing.
        let is_wanted = opening.attended && opening.target.name().is_some();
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
