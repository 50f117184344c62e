//! The loop, its ops and events, and the gate.

mod calls;
mod compaction;
pub mod context;
mod context_usage;
mod control;
mod cost;
mod gate;
pub mod laya;
mod mentions;
mod model_chain;
mod permission;
pub mod plan;
pub mod prompt;
mod protocol;
mod refine;
mod request;
pub mod skills;
pub mod subagents;
mod toolbox;
mod turn;

use std::sync::Arc;

use anyhow::Result;
pub use compaction::CompactionTrigger;
pub use context_usage::{block_tokens, prefix_tokens, text_tokens};
pub use control::Control;
pub use cost::CostTracker;
pub use model_chain::ModelChain;
use parking_lot::Mutex;
pub use protocol::*;
pub use refine::NoteProposal;
pub use toolbox::{Toolbox, unwrapped};

use crate::conversation::{Block, Context, Message, Usage};
use crate::extensions::ContextSource;
use crate::extensions::active_skills::{Skills, forget_loaded};
use crate::extensions::checks::Checks;
use crate::extensions::hooks::{HookEvent, HookOutcome, HookSession, Hooks};
use crate::extensions::mcp::McpServers;
use crate::policy::Policy;
use crate::provider::Providers;
use crate::spec::Effort;
use crate::store::checkpoints::Checkpoints;
use crate::store::{Entry, Journal};
use crate::tools::ToolContext;
use crate::tools::builtin::TODOS;
use crate::tools::shell::Jobs;
use crate::trace::Trace;

/// One conversation with a model: a session's own, or a sub-agent's.
pub struct Agent {
    pub journal: Journal,
    pub config: AgentConfig,
    pub models: ModelChain,
    pub effort: Option<Effort>,
    context_usage: context_usage::ContextUsage,
    /// What waits for the next message, such as a hook's context or an attached file.
    pending: Vec<Block>,
}

/// What `launch` wires together for an agent.
#[derive(Clone)]
pub struct AgentConfig {
    pub context: ToolContext,
    pub toolbox: Arc<Toolbox>,
    pub policy: Arc<Mutex<Arc<Policy>>>,
    pub hooks: Hooks,
    pub checks: Arc<Checks>,
    pub skills: Skills,
    pub context_sources: Vec<Arc<dyn ContextSource>>,
    pub providers: Providers,
    pub control: Arc<Control>,
    pub costs: Arc<CostTracker>,
    pub jobs: Jobs,
    pub mcp: McpServers,
    pub checkpoints: Checkpoints,
    pub trace: Trace,
    /// The checkout is trusted for this run.
    pub trust_project: bool,
    /// Set for a sub-agent.
    pub subagent: Option<SubagentTask>,
}

/// What sets a sub-agent apart from the session's own.
#[derive(Clone)]
pub struct SubagentTask {
    pub call_id: String,
    pub agent_type: String,
    pub instructions: String,
    pub in_background: bool,
    pub max_turns: Option<u32>,
}

impl Agent {
    pub fn new(
        journal: Journal,
        config: AgentConfig,
        models: ModelChain,
        effort: Option<Effort>,
    ) -> Self {
        let context_usage = context_usage::ContextUsage::default();
        let mut agent =
            Self { journal, config, models, effort, context_usage, pending: Vec::new() };
        agent.reload();
        agent
    }

    /// Takes in a window that was replaced from outside the loop, as by a rewind.
    pub fn reload(&mut self) {
        self.config.context.state.restore(self.journal.window().state.clone());
        self.context_usage.forget();
    }

    /// Journals the entries, together with any state that tools have changed.
    pub fn commit(&mut self, entries: Vec<Entry>) -> Result<()> {
        self.commit_charged(entries, None)
    }

    fn commit_charged(&mut self, entries: Vec<Entry>, charge: Option<(&str, Usage)>) -> Result<()> {
        let shown: Vec<_> = entries
            .iter()
            .filter_map(|entry| match entry {
                Entry::Message(message) => Some(message.clone()),
                _ => None,
            })
            .collect();
        let changes = self.config.context.state.take_changes();
        let mut all: Vec<_> =
            changes.into_iter().map(|(key, value)| Entry::State { key, value }).collect();
        all.extend(entries);
        match charge {
            Some((model, usage)) => {
                self.config.costs.charge(model, usage);
                self.journal.append_charged(all, model, usage)?;
            }
            None if all.is_empty() => {}
            None => drop(self.journal.append(all)?),
        }
        for message in shown {
            self.config.emit_own(Event::Message(message));
        }
        self.publish_status();
        Ok(())
    }

    /// Journals a message of the user's, and opens its checkpoint.
    pub fn commit_request(&mut self, request: Entry) -> Result<()> {
        self.commit_request_after(Vec::new(), request)
    }

    fn commit_request_after(&mut self, mut entries: Vec<Entry>, request: Entry) -> Result<()> {
        entries.push(request);
        self.commit(entries)?;
        if let Some(&request) =
            self.journal.window().ids.last().filter(|_| self.config.subagent.is_none())
        {
            self.config.checkpoints.open(request);
        }
        Ok(())
    }

    /// Adds something for the model to know, without starting a turn.
    pub fn add_context(&mut self, context: Context) -> Result<()> {
        self.commit(vec![user_entry(vec![Block::Context(context)])])
    }

    /// Starts the conversation afresh. The name, spec, context, goal and plan stay.
    pub async fn clear(&mut self) -> Result<()> {
        for key in [TODOS, compaction::LAST_REQUEST] {
            self.config.context.state.set(key, None::<()>);
        }
        forget_loaded(&self.config.context.state);
        self.context_usage.forget();
        self.commit(vec![Entry::Clear])?;
        self.start_session("clear").await;
        Ok(())
    }

    pub async fn start_session(&mut self, source: &str) {
        let outcome = self.hook(HookEvent::SessionStart { source }).await;
        self.config.context.state.export(outcome.exports);
        self.queue_context(hook_contexts(outcome.context));
    }

    /// Adds context to the next message.
    pub fn queue_context(&mut self, contexts: impl IntoIterator<Item = Context>) {
        self.pending.extend(contexts.into_iter().map(Block::Context));
    }

    pub async fn end_session(&self, reason: &str) {
        self.hook(HookEvent::SessionEnd { reason }).await;
    }

    async fn hook(&self, event: HookEvent<'_>) -> HookOutcome {
        self.config.hook(event, &self.journal.window().messages).await
    }

    pub fn publish_status(&self) {
        let config = &self.config;
        config.control.update_status(|status| {
            status.usage = config.costs.session_total();
            if config.subagent.is_none() {
                let model = self.models.current();
                status.model = model.name().into();
                status.effort = self.effort;
                status.reads_images = model.reads_images();
                status.context_window = model.context_window();
                status.context_tokens = self.context_tokens();
                status.todos = config.context.state.get(TODOS).unwrap_or_default();
                status.jobs = config.jobs.list();
            }
        });
    }

    pub fn context_tokens(&self) -> u64 {
        self.context_usage.tokens(self.journal.window())
    }
}

impl AgentConfig {
    pub fn policy(&self) -> Arc<Policy> {
        self.policy.lock().clone()
    }

    /// Lets the files of the skills that this conversation has loaded be read without a yes.
    fn open_skill_folders(&self) {
        for folder in self.skills.open_folders(&self.context.state) {
            Arc::make_mut(&mut self.policy.lock()).open_for_reading(folder);
        }
    }

    /// Sends an event of the conversation. Of a sub-agent's, only the tool calls are shown.
    fn emit_own(&self, event: Event) {
        if self.subagent.is_none() {
            self.control.emit(event);
        }
    }

    fn can_ask(&self) -> bool {
        self.control.attended
            && self.subagent.as_ref().is_none_or(|subagent| !subagent.in_background)
    }

    async fn hook(&self, event: HookEvent<'_>, messages: &[Arc<Message>]) -> HookOutcome {
        let hooks = self.hooks.and(self.skills.hooks(&self.context.state));
        let outcome = hooks.run(event, HookSession { mode: self.control.mode(), messages }).await;
        for notice in &outcome.notices {
            self.control.notify(NoticeLevel::Warning, notice);
        }
        outcome
    }
}

fn user_entry(blocks: Vec<Block>) -> Entry {
    Entry::Message(Arc::new(Message::user(blocks)))
}

fn hook_contexts(texts: Vec<String>) -> impl Iterator<Item = Context> {
    texts.into_iter().map(|text| Context::new("hook", text))
}
