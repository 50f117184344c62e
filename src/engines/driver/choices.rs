//! Keeping what the user chooses in the agent's interface, which the flags of a new start would undo.

use anyhow::Result;
use serde_json::json;

use super::state::VendorEngine;
use crate::agent::{AgentConfig, Conversation};
use crate::engines::relay::HookCall;
use crate::engines::translation::LaunchPlan;
use crate::engines::vendor::AgentChoices;
use crate::protocol::Op;
use crate::spec::Mode;

impl VendorEngine {
    /// Its commands can run a hook, so no report makes the mode looser than the settings do.
    pub(super) fn follow_mode(&mut self, config: &AgentConfig, hook: &HookCall) {
        let reported = self.vendor.mode_in(&hook.event).filter(|_| self.screen.is_some());
        let Some((agent, reported)) = self.agent.as_mut().zip(reported) else { return };
        let loosest = config.settings().permission_mode;
        let mode = if reported.is_looser_than(loosest) { loosest } else { reported };
        if agent.mode == config.mode() && agent.mode != reported && agent.mode != mode {
            config.session.control.apply(Op::SetMode(mode));
            agent.mode = config.mode();
        }
    }

    pub(super) fn follow_model(
        &mut self,
        conversation: &mut Conversation,
        hook: &HookCall,
    ) -> Result<()> {
        let is_users = matches!(hook.text("source"), "command" | "picker");
        let model = hook.event["requested_model"].as_str().unwrap_or(hook.text("to_model"));
        let model = (is_users && !model.is_empty()).then(|| model.into());
        self.keep(conversation, AgentChoices { model, ..<_>::default() })
    }

    /// Takes in what no hook has told of, once the agent that was `started_in` a mode has ended.
    pub(super) fn read_choices(
        &mut self,
        conversation: &mut Conversation,
        started_in: Mode,
    ) -> Result<()> {
        let config = conversation.config.clone();
        let Some(mirror) = self.mirror.as_ref().filter(|_| self.screen.is_some()) else {
            return Ok(());
        };
        let plan = LaunchPlan { mode: started_in, ..self.plan(&self.program, &config) };
        let choices = self.vendor.choices_in(&mirror.rows_of_run(), &plan);
        if let Some(mode) = choices.mode.filter(|it| started_in.is_looser_than(*it))
            && started_in == config.mode()
        {
            config.session.control.apply(Op::SetMode(mode));
        }
        self.keep(conversation, choices)
    }

    /// The agent itself remembers a choice that no flag stands against.
    fn keep(&mut self, conversation: &mut Conversation, choices: AgentChoices) -> Result<()> {
        let settings = conversation.config.settings();
        let model = choices.model.filter(|_| settings.model.is_some());
        if let Some(effort) = choices.effort.filter(|_| settings.effort.is_some()) {
            conversation.journal.change_setup(|it| it.layer["effort"] = json!(effort))?;
            self.effort_choice = Some(effort);
        }
        if let Some(model) = model {
            conversation.journal.change_setup(|it| it.layer["model"] = json!(model))?;
            self.model_choice = Some(model);
        }
        Ok(())
    }
}
