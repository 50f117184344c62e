//! What a session's agent and its sub-agents are both given.
use std::sync::Arc;

use crate::agent::AgentConfig;
use crate::tools::shell::Jobs;
use crate::tools::{Tool, ToolSource, builtin, shell};

/// The tools that a session's agent and its sub-agents all have.
#[derive(Clone)]
pub(super) struct SharedTools {
    /// Those that keep nothing for one agent, and so can be shared.
    pub shared: Vec<Arc<dyn Tool>>,
    pub sources: Vec<Arc<dyn ToolSource>>,
}

impl SharedTools {
    pub fn sources(&self, config: &AgentConfig) -> Vec<Arc<dyn ToolSource>> {
        let mut sources = self.sources.clone();
        sources.push(Arc::new(config.mcp.clone()));
        sources
    }

    pub fn tools(&self, jobs: &Jobs) -> Vec<Arc<dyn Tool>> {
        [shell::tools(jobs), builtin::tools(), self.shared.clone()].concat()
    }
}

/// Those that differ between an agent and its sub-agents.
pub(super) fn add_own_context_sources(config: &mut AgentConfig) {
    let context_sources =
        [Arc::new(config.mcp.clone()), config.skills.context_source(config.has_skill_tool())];
    config.context_sources.extend(context_sources);
}
