//! What a session's agent and its sub-agents are both given.

use std::sync::Arc;

use crate::agent::Toolbox;
use crate::agent::skills::has_skill_tool;
use crate::extensions::ContextSource;
use crate::extensions::active_skills::Skills;
use crate::extensions::mcp::McpServers;
use crate::policy::Policy;
use crate::tools::shell::{self, Jobs};
use crate::tools::{Tool, ToolSource, builtin};

/// The tools and sources that keep no state for one agent, and so can be shared.
pub(super) struct SharedTools {
    pub tools: Vec<Arc<dyn Tool>>,
    pub sources: Vec<Arc<dyn ToolSource>>,
    pub context_sources: Vec<Arc<dyn ContextSource>>,
}

impl SharedTools {
    pub fn sources(&self, mcp: &McpServers) -> Vec<Arc<dyn ToolSource>> {
        [self.sources.clone(), vec![Arc::new(mcp.clone())]].concat()
    }

    pub fn tools(&self, jobs: &Jobs) -> Vec<Arc<dyn Tool>> {
        [shell::tools(jobs), builtin::tools(), self.tools.clone()].concat()
    }
}

/// The sources of context that differ between an agent and its sub-agents.
pub(super) fn own_context_sources(
    mcp: &McpServers,
    skills: &Skills,
    toolbox: &Toolbox,
    policy: &Policy,
) -> [Arc<dyn ContextSource>; 2] {
    [Arc::new(mcp.clone()), skills.context_source(has_skill_tool(toolbox, policy))]
}
