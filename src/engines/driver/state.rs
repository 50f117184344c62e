//! What is known of a running Claude Code or Codex, and of the work that it is at.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::agent::AgentConfig;
use crate::engines::foreign_calls::CallsUnderWay;
use crate::engines::mirror::Mirror;
use crate::engines::peer::JsonPeer;
use crate::engines::program::AgentProgram;
use crate::engines::relay::HookCall;
use crate::engines::scratch::ScratchFolder;
use crate::engines::screen::{AgentScreen, AgentState, PromptState, ScreenChild, ScreenNews};
use crate::engines::translation::LaunchPlan;
use crate::engines::vendor::Vendor;
use crate::protocol::TurnEnd;
use crate::spec::{Effort, Mode};

pub struct VendorEngine {
    pub(super) vendor: &'static dyn Vendor,
    pub(super) program: AgentProgram,
    pub(super) model: String,
    pub(super) folder: PathBuf,
    pub(super) screen: Option<Arc<AgentScreen>>,
    pub(super) agent: Option<RunningAgent>,
    pub(super) mirror: Option<Mirror>,
    /// Made when it is announced, so that a terminal finds it.
    pub(super) station: parking_lot::Mutex<Option<AgentStation>>,
    pub(super) sender: UnboundedSender<AgentEvent>,
    pub(super) events: UnboundedReceiver<AgentEvent>,
    pub(super) news: Option<AgentEvent>,
    pub(super) work: Option<AgentWork>,
    pub(super) calls: CallsUnderWay,
    pub(super) asks: JoinSet<()>,
    pub(super) permissions: Vec<WaitingPermission>,
    /// The ask for a dialog that no hook has told of.
    pub(super) dialog: Option<AbortOnDropHandle<()>>,
    /// The next interrupt that the agent reports is clyde's own no in a dialog.
    pub(super) has_pressed_escape: bool,
    /// What the user has chosen in the agent's interface, in place of the spec's.
    pub(super) model_choice: Option<String>,
    pub(super) effort_choice: Option<Effort>,
}

#[derive(Clone, Default)]
pub struct WaitingPermission {
    pub call_id: String,
    pub withdrawn: CancellationToken,
    /// Its hook has returned, so that the agent's own dialog opens.
    pub shown: CancellationToken,
}

/// What lasts from one start of the agent to the next.
pub struct AgentStation {
    pub _listening: AbortOnDropHandle<()>,
    pub folder: ScratchFolder,
    /// For an incognito session, the agent's home, and the variables that point to it.
    pub stand_in: Option<(ScratchFolder, BTreeMap<String, String>)>,
}

pub struct RunningAgent {
    pub link: AgentLink,
    pub mode: Mode,
    pub state: AgentState,
    pub has_hooks: bool,
    /// It runs something in the background, which a new start would end.
    pub has_jobs: bool,
    /// It has guards, so it gets no message before its first hook.
    pub is_held: bool,
    /// Tells when that hook is overdue.
    pub patience: Option<AbortOnDropHandle<()>>,
}

pub enum AgentLink {
    Screen(Box<ScreenChild>),
    Structured(Box<JsonPeer>),
}

pub enum AgentEvent {
    Hook(HookCall),
    Screen(ScreenNews),
    Line(Value),
    /// `None` for an exit in good order.
    Exited(Option<String>),
    /// The user's no to a call is about to end the turn. The model is to be told this.
    Refused(String),
    /// The user has said no to this question, which the agent cannot start without.
    Declined(String),
    /// The user has agreed to a new start, whatever its prompt holds.
    PromptGivenUp,
    HooksOverdue,
    Tick,
}

/// From a message to the agent's last word on it.
pub struct AgentWork {
    pub since: Instant,
    /// For a message of clyde's that the agent's hook has yet to report: the context to add to it.
    pub undelivered: Option<String>,
    pub typing: Option<AbortOnDropHandle<()>>,
    /// Its message is in the journal.
    pub has_request: bool,
    /// The user has typed that message, and so may have rewound the agent first.
    pub may_have_branched: bool,
    /// The message that is to follow it within the session's turn.
    pub follow_up: Option<String>,
    pub has_begun: bool,
    pub turn_id: String,
    pub rounds: u32,
    pub last_reply: String,
    /// What the agent has said that its last reply was.
    pub answer: Option<String>,
    pub structured: Option<Value>,
    pub error: Option<(String, String)>,
    pub was_interrupted: bool,
    /// One checkpoint stands for all its calls, since no hook tells of them.
    pub lacks_hooks: bool,
    pub end: Option<TurnEnd>,
}

impl AgentWork {
    pub fn new() -> Self {
        Self {
            since: Instant::now(),
            undelivered: None,
            typing: None,
            has_request: false,
            may_have_branched: false,
            follow_up: None,
            has_begun: false,
            turn_id: String::new(),
            rounds: 0,
            last_reply: String::new(),
            answer: None,
            structured: None,
            error: None,
            was_interrupted: false,
            lacks_hooks: false,
            end: None,
        }
    }
}

impl VendorEngine {
    pub(super) fn state(&self) -> AgentState {
        self.agent.as_ref().map(|agent| agent.state).unwrap_or_default()
    }

    pub(super) fn is_attached(&self) -> bool {
        self.screen.as_ref().is_some_and(|screen| screen.is_attached())
    }

    pub(super) fn prompt(&self) -> PromptState {
        self.screen.as_ref().map(|screen| screen.prompt()).unwrap_or_default()
    }

    pub(super) fn has_draft(&self) -> bool {
        self.agent.is_some() && self.prompt().has_draft()
    }

    pub(super) fn has_jobs(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.has_jobs)
    }

    pub(super) fn plan<'a>(
        &self,
        program: &'a AgentProgram,
        config: &'a AgentConfig,
    ) -> LaunchPlan<'a> {
        let plan = LaunchPlan::preview(program, &config.context.spec, &config.context.paths);
        LaunchPlan {
            mode: config.mode(),
            model: self.model_choice.clone().or(plan.model),
            effort: self.effort_choice.or(plan.effort),
            ..plan
        }
    }

    pub(super) fn set_prompt(&self, state: PromptState) {
        self.screen.iter().for_each(|screen| screen.set_prompt(state));
    }

    pub(super) fn is_left_alone(&self) -> bool {
        self.screen.as_ref().is_none_or(|screen| screen.is_left_alone())
    }

    pub(super) fn is_held(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.is_held)
    }

    pub(super) fn transcript_id(&self) -> &str {
        self.mirror.as_ref().map_or("", |mirror| &mirror.place.id)
    }

    pub(super) fn send(&self, line: Value) {
        if let Some(RunningAgent { link: AgentLink::Structured(peer), .. }) = &self.agent {
            peer.send(line);
        }
    }

    /// The first cause stands.
    pub(super) fn end_work(&mut self, end: TurnEnd) {
        if let Some(work) = &mut self.work {
            work.end.get_or_insert(end);
        }
    }

    pub(super) fn withdraw_asks(&mut self) {
        self.permissions.drain(..).for_each(|it| it.withdrawn.cancel());
        self.dialog = None;
        while self.asks.try_join_next().is_some() {}
    }
}
