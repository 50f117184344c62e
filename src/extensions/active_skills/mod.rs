//! Skills in a running agent: those that it has loaded, and what they ask of its turn.

mod context;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::skills::{RenderedSkill, Skill, SkillAttachments, ToolLimit, ensure_loads};
use crate::extensions::GENERAL_PURPOSE;
use crate::extensions::installed::Extensions;
use crate::extensions::programs::in_sub_agent;
use crate::policy::Action;
use crate::spec::{Effort, Hook};
use crate::tools::{ToolContext, ToolState};

pub const TOOL: &str = "Skill";
/// The state key of the skill that was loaded last.
pub(super) const ACTIVE: &str = "active skill";
/// The state key of the names of all that were loaded.
const USED: &str = "used skills";

#[derive(Serialize, Deserialize)]
pub(super) struct ActiveSkill {
    pub text: String,
    /// A compaction may have taken its text out of the window.
    pub restated: bool,
}

#[derive(Clone)]
pub struct Skills {
    pub installed: Arc<Extensions>,
    is_sub_agent: bool,
    turn: Arc<Mutex<SkillTurnState>>,
}

/// What lasts until this agent's current turn ends.
#[derive(Default)]
struct SkillTurnState {
    limits: Vec<Arc<ToolLimit>>,
    /// How many of the limits come from a sub-agent's type, and so would survive a restart.
    limits_of_type: usize,
    model: Option<String>,
    effort: Option<Effort>,
    /// The name and arguments of a skill that the user typed, and that runs in a sub-agent.
    typed: Option<(String, String)>,
    command: Option<TypedCommand>,
    attachments: Vec<SkillAttachments>,
}

/// A skill as the user typed it, for hooks.
pub struct TypedCommand {
    pub name: String,
    pub arguments: String,
    pub source: &'static str,
    pub line: String,
}

/// Has the active skill repeated to the model from now on, as after a compaction. Returns its text.
pub fn restate_active(state: &ToolState) -> Option<String> {
    let active = ActiveSkill { restated: true, ..state.get(ACTIVE)? };
    state.set(ACTIVE, &active);
    Some(active.text)
}

/// Forgets which skills were loaded, for a conversation that starts afresh.
pub fn forget_loaded(state: &ToolState) {
    [ACTIVE, USED].into_iter().for_each(|key| state.set(key, None::<()>));
}

impl Skills {
    pub fn new(installed: Extensions) -> Self {
        Self { installed: Arc::new(installed), is_sub_agent: false, turn: Arc::default() }
    }

    /// A sub-agent starts under its parent's limits. Any that it adds do not bind the parent.
    pub fn for_sub_agent(&self) -> Self {
        let turn = SkillTurnState { limits: self.turn.lock().limits.clone(), ..Default::default() };
        Self { installed: self.installed.clone(), is_sub_agent: true, turn: Arc::new(turn.into()) }
    }

    pub fn loaded(&self) -> impl Iterator<Item = &Skill> {
        self.installed.skills.iter().filter(|skill| skill.info.status.loads())
    }

    pub(super) fn for_model(&self) -> impl Iterator<Item = &Skill> {
        self.loaded().filter(|skill| skill.header.for_model)
    }

    /// Finds a skill by its full name, its name without the plugin's, or its folder's name. A skill
    /// that loads is preferred.
    pub fn named(&self, name: &str) -> Option<&Skill> {
        let rank = |skill: &Skill| {
            let own = skill.info.name.as_str();
            let short = own.split_once(':').map_or(own, |(_, short)| short);
            let rank =
                [own, short, &skill.alias].iter().position(|it| it.eq_ignore_ascii_case(name))?;
            Some((rank > 0, !skill.info.status.loads()))
        };
        let ranked = self.installed.skills.iter().filter_map(|skill| Some((rank(skill)?, skill)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, skill)| skill)
    }

    /// The skill that a call of the Skill tool may have.
    pub fn asked_for(&self, asked: &str) -> Result<&Skill> {
        let skill = self.named(asked).filter(|skill| skill.info.status.loads());
        let skill = skill.ok_or_else(|| self.unknown(asked))?;
        let name = &skill.info.name;
        let was_typed = self.turn.lock().typed.take_if(|(typed, _)| typed == name).is_some();
        ensure!(
            skill.header.for_model || was_typed,
            "only the user can start {name}, by typing /{name}"
        );
        Ok(skill)
    }

    /// Has the coming turn open with a call of the Skill tool, which starts the sub-agent.
    pub fn delegate(&self, skill: &Skill, arguments: &str) -> Result<()> {
        ensure_loads(&skill.info.name, &skill.info.status)?;
        self.turn.lock().typed = Some((skill.info.name.clone(), arguments.into()));
        Ok(())
    }

    pub fn note_command(&self, skill: &Skill, arguments: &str, line: &str) {
        let (name, source) = (skill.info.name.clone(), skill.source());
        self.turn.lock().command =
            Some(TypedCommand { name, arguments: arguments.into(), source, line: line.into() });
    }

    pub fn take_command(&self) -> Option<TypedCommand> {
        self.turn.lock().command.take()
    }

    pub fn delegated(&self) -> Option<(String, String)> {
        self.turn.lock().typed.clone()
    }

    /// Activates a skill that asks for a sub-agent in this agent, because none can be started.
    pub fn activate_here(
        &self,
        skill: &Skill,
        arguments: &str,
        context: &ToolContext,
    ) -> Result<String> {
        let (name, agent) = (&skill.info.name, skill.header.agent.as_deref());
        let agent = agent.unwrap_or(GENERAL_PURPOSE);
        ensure!(
            agent == GENERAL_PURPOSE,
            "the skill {name} runs in a sub-agent of the type {agent}, and none can be started here"
        );
        self.activate(skill, arguments, context)
    }

    /// Makes it the active skill, and returns its instructions.
    pub fn activate(
        &self,
        skill: &Skill,
        arguments: &str,
        context: &ToolContext,
    ) -> Result<String> {
        let RenderedSkill { text, model, effort, attachments, .. } =
            self.load(skill, arguments, context)?;
        let mut turn = self.turn.lock();
        turn.attachments.push(attachments);
        (turn.model, turn.effort) = (model.or(turn.model.take()), effort.or(turn.effort));
        context.state.set(ACTIVE, ActiveSkill { text: text.clone(), restated: false });
        Ok(text)
    }

    /// The instructions of a skill that an agent type starts with.
    pub fn preload(&self, name: &str, context: &ToolContext) -> Result<String> {
        let skill = self.named(name).with_context(|| format!("there is no skill {name}"))?;
        Ok(self.load(skill, "", context)?.text)
    }

    /// Renders the skill, and puts its tool limit and its hooks into force.
    fn load(&self, skill: &Skill, arguments: &str, context: &ToolContext) -> Result<RenderedSkill> {
        let name = &skill.info.name;
        ensure_loads(name, &skill.info.status)?;
        let mut rendered = skill.render(arguments, context)?;
        self.limit(rendered.limit.take());
        let mut used: BTreeSet<String> = context.state.get(USED).unwrap_or_default();
        used.insert(name.clone());
        context.state.set(USED, used);
        Ok(rendered)
    }

    pub fn limit(&self, limit: Option<ToolLimit>) {
        self.turn.lock().limits.extend(limit.map(Arc::new));
    }

    /// The model that a skill has asked for since this was last called.
    pub fn take_model(&self) -> Option<String> {
        self.turn.lock().model.take()
    }

    /// The attachments of the skills that were loaded since the last call.
    pub fn take_attachments(&self) -> Vec<SkillAttachments> {
        std::mem::take(&mut self.turn.lock().attachments)
    }

    pub fn effort(&self) -> Option<Effort> {
        self.turn.lock().effort
    }

    /// Whether a skill has set limits that another process would not know of.
    pub fn limit_this_turn(&self) -> bool {
        let turn = self.turn.lock();
        turn.limits.len() > turn.limits_of_type
    }

    /// Records how many of a new sub-agent's limits come from its type and not from its `parent`.
    pub fn note_limits_of_type(&self, parent: &Self) {
        let inherited = parent.turn.lock().limits.len();
        let mut turn = self.turn.lock();
        turn.limits_of_type = turn.limits.len().saturating_sub(inherited);
    }

    pub fn end_turn(&self) {
        *self.turn.lock() = SkillTurnState::default();
    }

    /// Why the limits of this turn do not let the call through.
    pub fn refusal(&self, action: Action<'_>) -> Option<String> {
        self.turn.lock().limits.iter().find_map(|limit| limit.refusal(action))
    }

    pub fn open_folders(&self, state: &ToolState) -> Vec<&Path> {
        self.used(state).into_iter().filter_map(Skill::folder).collect()
    }

    pub fn hooks(&self, state: &ToolState) -> Vec<Hook> {
        let hooks = self.used(state).into_iter().flat_map(|skill| skill.programs.hooks.clone());
        hooks.map(|hook| if self.is_sub_agent { in_sub_agent(hook) } else { hook }).collect()
    }

    /// The skills that this conversation has loaded.
    fn used(&self, state: &ToolState) -> Vec<&Skill> {
        let Some(used) = state.get::<BTreeSet<String>>(USED) else { return Vec::new() };
        self.loaded().filter(|skill| used.contains(&skill.info.name)).collect()
    }
}
