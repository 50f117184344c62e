//! The one path of every tool call: validate, hooks, policy, ask, checkpoint, run, hooks, checks.

mod admission;
mod asking;
mod call_host;
mod checking;
mod patches;
mod results;
mod running;

use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::AgentConfig;
use super::changed_files::ChangedFiles;
use super::plan::EXIT_TOOL;
use crate::conversation::{Context, Message, ToolCall, ToolResult};
use crate::policy::{Action, Decision, Obstacle, Touch, Verdict};
use crate::protocol::{CallInfo, CallOrigin, Event};
use crate::provider::Model;
use crate::tools::redaction::CallSecrets;
use crate::tools::{RealFilesystem, Tool, describe_call};

/// How the result of a denied call starts, and goes on if the user refused it.
pub const DENIED: &str = "Denied: ";
pub const SAID_NO: &str = "the user said no";
pub const HELD: &str = "the user held it; their message follows";

#[derive(Clone)]
pub(super) struct Gate<'a> {
    pub config: &'a AgentConfig,
    pub model: &'a Model,
    pub messages: &'a [Arc<Message>],
    /// What the model will have before it when it gets the result.
    pub seen: &'a [Arc<Message>],
    pub cancel: &'a CancellationToken,
    pub parking: ParkPermission,
    pub changed: ChangedFiles,
    /// No later call of the reply can change a file, so the checks follow this one.
    pub checks_now: bool,
}

/// Whether the session may let go of its process while a call waits at its first ask.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ParkPermission {
    Never,
    Allowed,
    /// The session did so, and the answer is still owed, whatever the rules now say.
    Resumed,
}

/// What came of one call.
pub(super) struct CallOutcome {
    pub result: ToolResult,
    pub effects: CallEffects,
}

#[derive(Default)]
pub(super) struct CallEffects {
    pub context: Vec<Context>,
    /// The user refused, so the calls after this one should not run either.
    pub refused_by_user: bool,
    /// A hook ended the turn, for this reason.
    pub halt: Option<String>,
    /// A yes came with this input in place of the call's, and whether that yes was a hook's.
    changed_input: Option<(Value, bool)>,
}

/// A call that front ends have been told of, and that must therefore be finished.
struct StartedCall {
    call: ToolCall,
    info: Arc<CallInfo>,
    effects: CallEffects,
}

struct AuthorizedCall {
    tool: Arc<dyn Tool>,
    touches: Vec<Touch>,
    decision: Decision,
    approved: bool,
}

impl AuthorizedCall {
    fn secrets(&self) -> CallSecrets {
        CallSecrets {
            files: self.decision.secrets.clone(),
            files_read: self.decision.files_read.clone(),
            are_permitted: !self.decision.waives_secrets,
            changed_files: !self.decision.read_only,
        }
    }
}

impl Gate<'_> {
    pub async fn pass(&self, call: &ToolCall, origin: CallOrigin) -> CallOutcome {
        let call = self.config.toolbox.understand(call);
        if let Some(call) = self.as_patch(&call) {
            return Box::pin(self.pass_patch(call, origin)).await;
        }
        let mut started = self.start(call, origin);
        let admitted = self.admit(&mut started, None).await;
        self.finish(started, admitted).await
    }

    fn start(&self, call: ToolCall, origin: CallOrigin) -> StartedCall {
        let info = Arc::new(describe_call(call.clone(), origin, &self.config.context.paths));
        self.config.emit(Event::ToolStarted(info.clone()));
        StartedCall { call, info, effects: CallEffects::default() }
    }

    fn did_not_run(&self) -> anyhow::Error {
        anyhow::anyhow!("{} It did not run.", self.config.interrupted())
    }

    /// Whether the call changes nothing and needs no yes, so that it can run beside others.
    pub fn can_overlap(&self, call: &ToolCall) -> bool {
        let call = self.config.toolbox.understand(call);
        self.validate(&call).is_ok_and(|(tool, touches)| {
            let decision = self.decide(&call, &touches);
            decision.read_only
                && decision.verdict == Verdict::Allow
                && !tool.runs_alone(&call.input)
        })
    }

    pub fn has_left_subagent(&self, call: &ToolCall) -> bool {
        let AgentConfig { supervisor, session, .. } = self.config;
        supervisor.call_origin() == CallOrigin::Model && session.control.has_left_subagent(&call.id)
    }

    fn validate(&self, call: &ToolCall) -> Result<(Arc<dyn Tool>, Vec<Touch>)> {
        let tool = self.config.toolbox.find(&call.name)?;
        if !call.input.is_object() {
            bail!("the arguments were not a JSON object, so nothing ran. Send the call again.");
        }
        let touches = tool.touches(&call.input, &self.config.context)?;
        Ok((tool, touches))
    }

    fn decide(&self, call: &ToolCall, touches: &[Touch]) -> Decision {
        let action = Action { tool: &call.name, input: &call.input, touches };
        let (policy, room) = (self.config.policy(), self.config.session.checkpoints.room_left());
        let policy = room.map(|room| Arc::new(policy.with_checkpoint_room(room))).unwrap_or(policy);
        let decision = policy.decide(self.config.mode(), action, &RealFilesystem);
        match self.config.skills.refusal(action) {
            Some(reason) => {
                let obstacle = Obstacle::Forbidden;
                Decision { verdict: Verdict::Deny, would_ask: false, reason, obstacle, ..decision }
            }
            None => decision,
        }
    }
}

/// These tools do nothing before their first question, so they can be run again.
fn asks_by_itself(call: &ToolCall) -> bool {
    matches!(call.name.as_str(), "AskUserQuestion" | EXIT_TOOL)
}
