//! Wiring a sub-agent: its parent's configuration, narrowed by its type.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use super::shared_tools::{SharedTools, add_own_context_sources};
use crate::agent::subagents::SubagentSpawner;
use crate::agent::{self, Agent, AgentConfig, ModelChain, NoticeLevel, SubagentTask, Toolbox};
use crate::config::{Config, LaunchLayers};
use crate::conversation::Context;
use crate::extensions::ContextSource;
use crate::extensions::agent_types::AgentType;
use crate::extensions::programs::in_sub_agent;
use crate::extensions::skills::ToolLimit;
use crate::policy::Policy;
use crate::provider::Model;
use crate::spec::{LayerName, ModelChoice, Selection, SessionSpec};
use crate::store::SubagentJournals;
use crate::text::one_line;
use crate::tools::shell::Jobs;
use crate::tools::{ToolContext, ToolState};

pub(super) struct SubagentFactory {
    /// The parent's configuration, without its tools: they hold this factory.
    pub parent: AgentConfig,
    pub shared_tools: SharedTools,
    /// `None` where nothing is launched.
    pub subagent_journals: Option<SubagentJournals>,
    pub types: Vec<AgentType>,
}

#[async_trait]
impl SubagentSpawner for SubagentFactory {
    async fn spawn(&self, agent_type: &str, call_id: &str, in_background: bool) -> Result<Agent> {
        let found = self.types.iter().find(|known| known.name.eq_ignore_ascii_case(agent_type));
        let reader = AgentType::reader(agent_type, &self.parent.context.spec.settings.agents);
        let kind = found.or(reader.as_ref()).with_context(|| {
            let names: Vec<_> = self.types.iter().map(|known| known.name.as_str()).collect();
            format!("there is no agent type {agent_type}; there are: {}", names.join(", "))
        })?;
        let profile = kind.profile.as_deref().map(|name| self.profile(name)).transpose()?;
        let config = self.config(kind, profile.as_ref(), call_id, in_background)?;
        let set_by_profile =
            |key| profile.as_ref().filter(|spec| spec.origin(key).layer == LayerName::Profile);
        let of_profile = set_by_profile("model").map(|spec| spec.model.clone());
        let model = match kind.model.clone().map(ModelChoice::Named).or(of_profile) {
            Some(ModelChoice::Named(name)) if !self.may_use(&name, kind)? => None,
            // The files may name another provider than the session is on, or none.
            Some(ModelChoice::Small { .. }) => {
                Some(ModelChoice::Small { displaced: Some(config.control.status().model) })
            }
            other => other,
        };
        let effort = (kind.effort)
            .or(set_by_profile("effort").and_then(|spec| spec.settings.effort))
            .or(config.control.status().effort);
        let models = ModelChain::new(self.model(model).await?);
        let journal =
            self.subagent_journals.as_ref().context("no session is running")?.branch(call_id)?;
        Ok(Agent::new(journal, config, models, effort))
    }
}

impl SubagentFactory {
    fn profile(&self, name: &str) -> Result<SessionSpec> {
        let choice = LaunchLayers {
            saved: json!({"profile": name}),
            is_new: true,
            ..LaunchLayers::default()
        };
        Ok(Config::load(&self.parent.context.paths, self.parent.trust_project)?
            .resolve(&choice)?
            .spec)
    }

    /// A checkout cannot take requests to another provider by itself.
    fn may_use(&self, name: &str, kind: &AgentType) -> Result<bool> {
        let AgentConfig { providers, control, context, trust_project, .. } = &self.parent;
        if let Some(item) = &kind.model_trust
            && !providers.share_provider(name, &control.status().model)
            && !Config::load(&context.paths, *trust_project)?.is_trusted(item)
        {
            let notice =
                format!("a sub-agent uses this session's model: {name} needs `clyde trust`");
            control.notify(NoticeLevel::Warning, notice);
            return Ok(false);
        }
        Ok(true)
    }

    /// A type written for another agent may name a model that this user has no key for.
    async fn model(&self, wanted: Option<ModelChoice>) -> Result<Model> {
        let AgentConfig { providers, control, .. } = &self.parent;
        if let Some(wanted) = wanted {
            match providers.choose(&wanted).await {
                Ok(model) => return Ok(model),
                Err(error) => {
                    control.notify(
                        NoticeLevel::Warning,
                        format!("a sub-agent uses this session's model: {error:#}"),
                    );
                }
            }
        }
        providers.choose(&ModelChoice::Named(control.status().model)).await
    }

    fn config(
        &self,
        kind: &AgentType,
        profile: Option<&SessionSpec>,
        call_id: &str,
        in_background: bool,
    ) -> Result<AgentConfig> {
        let mut config = self.parent.clone();
        let parent_spec = config.context.spec.clone();
        let mut instructions = kind.instructions.clone();
        let mut selections = vec![parent_spec.settings.tools.clone()];
        if let Some(profile) = profile {
            let names_mode = profile.origin("permissionMode").layer == LayerName::Profile;
            let mode = names_mode.then_some(profile.settings.permission_mode);
            let limit = Policy::new(profile, &config.context.paths)?;
            config.policy = Arc::new(Mutex::new(Arc::new(config.policy().narrowed(&limit, mode))));
            selections.push(profile.settings.tools.clone());
            config.mcp = config.mcp.narrowed(profile.settings.mcp.clone());
            let prompts =
                [&profile.settings.replace_system_prompt, &profile.settings.append_system_prompt];
            for prompt in prompts.into_iter().flatten() {
                instructions = format!("{instructions}\n\n{prompt}");
            }
            let sandbox = &mut Arc::make_mut(&mut config.context.spec).settings.sandbox;
            sandbox.network &= profile.settings.sandbox.network;
        }
        if kind.mode.is_some() {
            let policy = config.policy();
            config.policy = Arc::new(Mutex::new(Arc::new(policy.narrowed(&policy, kind.mode))));
        }
        let mut hooks = config.skills.hooks(&config.context.state);
        hooks.extend(kind.programs.hooks.iter().cloned().map(in_sub_agent));
        config.hooks = config.hooks.and(hooks).into_owned();
        let servers = kind.programs.server_entries(&format!("agent type {}", kind.name));
        config.mcp = config.mcp.with_own(servers, &parent_spec.settings.mcp, &config.context.env);
        (config.context.state, config.jobs) = (ToolState::default(), Jobs::default());
        config.context.state.export(self.parent.context.state.exports());
        config.skills = config.skills.for_sub_agent();
        let (source, (allowed, disallowed)) =
            (format!("the agent type {}", kind.name), kind.rules.clone());
        config.skills.limit(ToolLimit::new(source, allowed, disallowed, &config.context)?);
        for name in &kind.skills {
            match config.skills.preload(name, &config.context) {
                Ok(skill) => instructions = format!("{instructions}\n\n{skill}"),
                Err(error) => {
                    let notice = format!("{} starts without a skill: {error:#}", kind.name);
                    config.control.notify(NoticeLevel::Warning, notice);
                }
            }
        }
        let allowed = Selection(kind.tools.clone());
        let disallowed = Selection(Some(kind.disallowed_tools.clone()));
        let keeps = move |name: &str| {
            let folded = name.to_lowercase();
            selections.iter().all(|kept| kept.keeps(name))
                && allowed.keeps(&folded)
                && !disallowed.keeps(&folded)
        };
        let mut tools = self.shared_tools.tools(&config.jobs);
        tools.extend(agent::skills::tool(&config.skills, None));
        config.toolbox = Toolbox::new(tools, self.shared_tools.sources(&config), keeps);
        add_own_context_sources(&mut config);
        config.subagent = Some(SubagentTask {
            call_id: call_id.into(),
            agent_type: kind.name.clone(),
            instructions,
            in_background: in_background || kind.background,
            max_turns: kind.max_turns,
        });
        Ok(config)
    }
}

impl ContextSource for SubagentFactory {
    fn topics(&self, _: &ToolContext, request: Option<&str>) -> Result<Vec<Context>> {
        if request.is_none() || self.types.len() < 2 {
            return Ok(Vec::new());
        }
        let line =
            |kind: &AgentType| format!("{}: {}", kind.name, one_line(&kind.description, 200));
        let lines: Vec<_> = self.types.iter().map(line).collect();
        Ok(vec![Context::new("subagent types", lines.join("\n"))])
    }
}
