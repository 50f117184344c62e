//! A running session: it takes ops from a front end, and works on one input at a time.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{OpenRequest, OpenTarget};
use crate::agent::{Agent, Control, NoticeLevel};
use crate::config::Paths;
use crate::spec::Mode;

pub(super) struct SessionRunner {
    pub agent: Agent,
    pub control: Arc<Control>,
    pub opening: OpenRequest,
    /// Interrupts the work on the current input.
    pub cancel: CancellationToken,
}

impl SessionRunner {
    pub(super) fn save(&mut self) -> Result<()> {
        self.agent.journal_side_requests()?;
        self.agent.commit(Vec::new())?;
        // A session that was started to plan has done so once its plan is approved.
        let layer = &self.agent.journal.session().setup.layer;
        if layer["permissionMode"] == Mode::Plan.name()
            && self.agent.config.context.spec.settings.permission_mode == Mode::Plan
            && self.control.mode() != Mode::Plan
        {
            let journal = &mut self.agent.journal;
            journal.change_setup(|setup| {
                setup.layer["permissionMode"] = Mode::Default.name().into()
            })?;
        }
        self.agent.journal.sync()
    }

    pub fn paths(&self) -> &Paths {
        &self.agent.config.context.paths
    }

    /// An opening of another session, for the same person and run.
    pub fn opening_of(&self, target: OpenTarget) -> OpenRequest {
        let OpenRequest { attended, trust_project, debug, .. } = self.opening.clone();
        OpenRequest { attended, trust_project, debug, ..OpenRequest::of(target) }
    }

    /// Returns whether the session is left in the store.
    pub(super) async fn close(self, reason: &str, failed_at_once: bool) -> bool {
        let Self { agent, control, opening, .. } = self;
        agent.end_session(reason).await;
        // A name that the user chose and opened is theirs, even if they said nothing.
        let is_wanted = opening.attended && opening.target.name().is_some();
        let is_unused = match opening.target {
            OpenTarget::New { .. } => !agent.journal.has_written(),
            OpenTarget::Fork { .. } => failed_at_once && !opening.attended,
            _ => false,
        };
        if is_unused && !is_wanted && !opening.worktree {
            let uuid = &agent.journal.session().uuid;
            let _ = std::fs::remove_file(agent.config.context.paths.input_history(uuid));
            if let Err(error) = agent.journal.discard() {
                control.notify(NoticeLevel::Warning, format!("{error:#}"));
            }
            return false;
        }
        !opening.incognito
    }
}
