//! What a session keeps for as long as it runs, whatever happens to its spec.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::supervisor::{SteeringQueue, Supervisor};
use super::{CostTracker, FileWatch};
use crate::control::SessionControl;
use crate::extensions::SdkCaller;
use crate::extensions::hooks::HookEvent;
use crate::protocol::{CallOrigin, Event, SessionStatus};
use crate::store::checkpoints::Checkpoints;
use crate::store::{EntryId, SubagentJournals};
use crate::tools::redaction::Redaction;
use crate::trace::Trace;

/// Which lines of `stream-json` a client wants that no other event stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum StreamDetail {
    #[default]
    None,
    Usual,
    WithHooks,
}

pub struct SessionServices {
    pub uuid: String,
    pub incognito: bool,
    /// The checkout is trusted for this run.
    pub trust_project: bool,
    pub control: Arc<SessionControl>,
    pub caller: Option<Arc<dyn SdkCaller>>,
    pub costs: CostTracker,
    pub checkpoints: Checkpoints,
    pub trace: Trace,
    pub redaction: Redaction,
    /// `None` where nothing is launched.
    pub subagent_journals: Option<SubagentJournals>,
    pub warned: Mutex<HashSet<String>>,
    pub watch: FileWatch,
    pub detail: StreamDetail,
}

impl SessionServices {
    pub fn emit_detail(&self, line: impl FnOnce() -> serde_json::Value) {
        if self.detail != StreamDetail::None {
            self.control.emit(Event::Detail(Arc::new(line())));
        }
    }

    /// Some warnings would otherwise be given again each time that the settings are read.
    pub fn warn_once(&self, warning: String) {
        if self.warned.lock().insert(warning.clone()) {
            self.control.warn(warning);
        }
    }
}

/// The session's own agent works for the user.
impl Supervisor for SessionServices {
    fn call_origin(&self) -> CallOrigin {
        CallOrigin::Model
    }

    fn can_ask(&self) -> bool {
        self.control.attended
    }

    fn narrate(&self, event: Event) {
        self.control.emit(event);
    }

    fn update_status(&self, update: &dyn Fn(&mut SessionStatus)) {
        self.control.update_status(update);
    }

    fn steering(&self) -> &dyn SteeringQueue {
        &*self.control
    }

    fn hook_event<'a>(&'a self, event: HookEvent<'a>) -> Option<HookEvent<'a>> {
        Some(event)
    }

    fn request_committed(&self, request: EntryId) {
        self.checkpoints.open(request);
    }

    fn count_round(&self, model_time: Duration) {
        self.costs.count_round(model_time);
    }

    fn rounds(&self) -> u32 {
        self.costs.rounds()
    }
}
