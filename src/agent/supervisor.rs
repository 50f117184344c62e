//! Whom an agent works for. This is all that sets a sub-agent's loop apart from a session's.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::control::SessionControl;
use crate::extensions::hooks::HookEvent;
use crate::protocol::{CallOrigin, Event, Op, SessionStatus, UserInput};
use crate::spec::HookPoint;
use crate::store::EntryId;

pub trait Supervisor: Send + Sync {
    fn call_origin(&self) -> CallOrigin;

    /// Whether a permission or a question can be put to the user.
    fn can_ask(&self) -> bool;

    /// Takes an event of the conversation. Tool calls and warnings always reach the user.
    fn narrate(&self, _event: Event) {}

    fn update_status(&self, _update: &dyn Fn(&mut SessionStatus)) {}

    fn steering(&self) -> &dyn SteeringQueue;

    /// The event as hooks know it for this agent, if they do.
    fn hook_event<'a>(&'a self, event: HookEvent<'a>) -> Option<HookEvent<'a>>;

    /// The id and type of a sub-agent.
    fn identity(&self) -> Option<(&str, &str)> {
        None
    }

    fn request_committed(&self, _request: EntryId) {}

    fn count_round(&self, model_time: Duration);

    /// The rounds that count against `maxTurns`.
    fn rounds(&self) -> u32;
}

/// Where an agent's messages come from.
pub trait SteeringQueue {
    fn push(&self, input: UserInput);

    fn is_waiting(&self) -> bool;

    fn take(&self) -> Option<UserInput>;

    /// Takes back a message that did not reach the journal.
    fn give_back(&self, _input: UserInput) {}

    /// The text in which `@path` attaches a file.
    fn mentions_in<'a>(&self, _input: &'a UserInput) -> &'a str {
        ""
    }
}

/// The call that a sub-agent works for.
#[derive(Default)]
pub struct SubagentTask {
    call_id: String,
    agent_type: String,
    can_ask: bool,
    /// For one in the background, its session. It asks only while that is in the background too.
    pub job_of: Option<Arc<SessionControl>>,
    /// What the user has said in answer to this sub-agent's asks.
    steering: Mutex<VecDeque<UserInput>>,
    rounds: AtomicU32,
}

impl SubagentTask {
    pub fn new(call_id: &str, agent_type: &str, can_ask: bool) -> Self {
        Self { call_id: call_id.into(), agent_type: agent_type.into(), can_ask, ..Self::default() }
    }
}

impl Supervisor for SubagentTask {
    fn call_origin(&self) -> CallOrigin {
        CallOrigin::Subagent(self.call_id.clone())
    }

    fn can_ask(&self) -> bool {
        self.can_ask && self.job_of.as_ref().is_none_or(|session| session.status().background)
    }

    fn steering(&self) -> &dyn SteeringQueue {
        self
    }

    fn hook_event<'a>(&'a self, event: HookEvent<'a>) -> Option<HookEvent<'a>> {
        use HookPoint::{InstructionsLoaded, Interrupt, StopFailure};
        let agent_type = &self.agent_type;
        match event {
            HookEvent::UserPromptSubmit { .. } if self.rounds() == 0 => {
                Some(HookEvent::SubagentStart { agent_type })
            }
            HookEvent::Other { point: Interrupt | StopFailure | InstructionsLoaded, .. } => None,
            HookEvent::SessionStart { .. } | HookEvent::UserPromptSubmit { .. } => None,
            HookEvent::Stop { active, last_message } => {
                Some(HookEvent::SubagentStop { active, last_message, agent_type })
            }
            event => Some(event),
        }
    }

    fn identity(&self) -> Option<(&str, &str)> {
        Some((&self.call_id, &self.agent_type))
    }

    fn count_round(&self, _: Duration) {
        self.rounds.fetch_add(1, Ordering::Relaxed);
    }

    fn rounds(&self) -> u32 {
        self.rounds.load(Ordering::Relaxed)
    }
}

impl SteeringQueue for SubagentTask {
    fn push(&self, input: UserInput) {
        self.steering.lock().push_back(input);
    }

    fn is_waiting(&self) -> bool {
        !self.steering.lock().is_empty()
    }

    fn take(&self) -> Option<UserInput> {
        self.steering.lock().pop_front()
    }
}

impl SteeringQueue for SessionControl {
    fn push(&self, input: UserInput) {
        self.apply(Op::Send(input));
    }

    fn is_waiting(&self) -> bool {
        self.is_steered()
    }

    fn take(&self) -> Option<UserInput> {
        self.take_steering()
    }

    fn give_back(&self, input: UserInput) {
        SessionControl::give_back(self, input);
    }

    fn mentions_in<'a>(&self, input: &'a UserInput) -> &'a str {
        input.shown()
    }
}
