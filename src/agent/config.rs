//! What an agent works with: the parts that one spec gives it.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::supervisor::Supervisor;
use super::{SessionPolicy, SessionServices, Toolbox};
use crate::conversation::Message;
use crate::extensions::ContextSource;
use crate::extensions::active_skills::Skills;
use crate::extensions::checks::Checks;
use crate::extensions::hooks::Hooks;
use crate::extensions::mcp::McpServers;
use crate::policy::Policy;
use crate::protocol::Event;
use crate::provider::Providers;
use crate::spec::{Mode, Settings};
use crate::tools::redaction::{CallSecrets, RedactionScope};
use crate::tools::shell::Jobs;
use crate::tools::{ToolContext, ToolOutput};

/// How the result of a call starts that the user has stopped.
pub const INTERRUPTED: &str = "The user interrupted this call.";

/// Runs the sub-agent of an `agent` hook, which only reads and asks nothing. `launch` supplies it.
#[async_trait]
pub trait Verifier: Send + Sync {
    async fn verify(&self, model: Option<&str>, task: String) -> Result<ToolOutput>;
}

/// All that follows from one spec. It never changes: new settings give a new one.
pub struct AgentConfig {
    pub session: Arc<SessionServices>,
    pub supervisor: Arc<dyn Supervisor>,
    pub context: ToolContext,
    pub toolbox: Arc<Toolbox>,
    pub policy: SessionPolicy,
    pub hooks: Hooks,
    pub verifier: Option<Arc<dyn Verifier>>,
    pub checks: Arc<Checks>,
    pub skills: Skills,
    pub context_sources: Vec<Arc<dyn ContextSource>>,
    pub providers: Providers,
    /// These two end with their last clone, so a sub-agent must not hold its parent's jobs.
    pub jobs: Jobs,
    pub mcp: McpServers,
}

impl AgentConfig {
    pub fn settings(&self) -> &Settings {
        &self.context.spec.settings
    }

    pub fn policy(&self) -> Arc<Policy> {
        match (self.policy.current(), self.session.watch.new_guards()) {
            (policy, guards) if guards.is_empty() => policy,
            (policy, guards) => Arc::new(policy.with_rules(&guards)),
        }
    }

    pub fn mode(&self) -> Mode {
        self.session.control.mode()
    }

    pub(super) fn is_main_agent(&self) -> bool {
        self.supervisor.identity().is_none()
    }

    /// A pause would end the limits that a skill has put on the turn.
    pub(super) fn may_pause(&self) -> bool {
        self.is_main_agent() && !self.skills.limit_this_turn()
    }

    /// Returns once the user wants another model, for which no wait need be sat out.
    pub(super) async fn until_pause_wanted(&self) {
        match self.may_pause() {
            true => self.session.control.until_pause_wanted().await,
            false => std::future::pending().await,
        }
    }

    /// What has cut the turn off, unless that was the user's wish.
    pub(super) fn stopped_by(&self) -> Option<&'static str> {
        self.session.control.closing()?.in_words()
    }

    /// The start of the result of a call that was cut off.
    pub(super) fn interrupted(&self) -> String {
        let is_late = self.session.costs.time_left(self.settings()).is_some_and(|it| it.is_zero());
        match self.stopped_by() {
            Some(cause) => format!("The session ended, because {cause}."),
            None if is_late => "The run's time limit ended this call.".into(),
            None => INTERRUPTED.into(),
        }
    }

    pub fn emit(&self, event: Event) {
        self.session.control.emit(event);
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.session.control.warn(text);
    }

    pub fn trace(&self, category: &str, event: &str, fields: Value) {
        self.session.trace.record(category, event, fields);
    }

    /// The text as it may join a conversation of these `messages`.
    pub async fn redact(
        &self,
        text: String,
        messages: &[Arc<Message>],
        call: &CallSecrets,
    ) -> String {
        let (context, policy, provider_keys) =
            (&self.context, self.policy(), &|| self.providers.secrets());
        let scope = RedactionScope { context, policy, provider_keys, messages, call };
        self.session.redaction.apply(text, &scope).await
    }
}
