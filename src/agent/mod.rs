//! The loop, and the gate that every tool call passes.

mod aside;
mod budget;
mod calls;
mod changed_files;
mod compaction;
mod config;
pub mod context;
mod context_usage;
mod conversation;
mod cost;
mod gate;
mod grants;
mod hook_events;
mod known_lines;
mod laya;
mod line_numbers;
mod mentions;
mod model_chain;
mod old_results;
mod outside_changes;
mod permission_updates;
pub mod plan;
pub mod prompt;
pub mod provider_search;
mod refine;
mod repair_record;
mod request;
mod services;
pub mod skills;
pub mod structured_output;
pub mod subagents;
mod supervisor;
mod toolbox;
mod transcript;
mod turn;
mod watching;

use std::sync::Arc;

pub use budget::SharedBudget;
pub use calls::errors_for_open_calls;
pub use compaction::{CompactionTrigger, SUMMARISER_PROMPT, summary_request};
pub use config::{AgentConfig, INTERRUPTED, Verifier};
pub use conversation::Conversation;
pub use cost::{CostTracker, RunSpending, out_of_rounds, out_of_time};
pub use gate::{DENIED, HELD, SAID_NO};
pub use grants::{GrantLog, SessionPolicy};
pub use hook_events::SessionHookListener;
pub use model_chain::ModelChain;
pub use permission_updates::suggested_updates;
pub use refine::NoteProposal;
pub use services::{SessionServices, StreamDetail};
pub use supervisor::SubagentTask;
pub use toolbox::{Toolbox, unwrapped};
pub use transcript::fitted;
pub use turn::{CARRY_ON, TurnStart};
pub use watching::FileWatch;

use crate::conversation::{Block, Context, Message};
use crate::error::UsageError;
use crate::protocol::{Failure, FailureKind};
use crate::provider::{NoModel, ProviderError, ProviderErrorKind};
use crate::store::{Entry, SessionHeld, StoreBusy};

/// The loop at work on one conversation: a session's own, or a sub-agent's.
pub struct Agent<'a> {
    conversation: &'a mut Conversation,
    models: &'a mut ModelChain,
    config: Arc<AgentConfig>,
}

impl<'a> Agent<'a> {
    pub fn new(conversation: &'a mut Conversation, models: &'a mut ModelChain) -> Self {
        Self { config: conversation.config.clone(), conversation, models }
    }
}

/// Gives an error the kind by which a client tells it from others.
pub fn failure_of(error: &anyhow::Error) -> Failure {
    let kind = match error.downcast_ref::<ProviderError>().map(|error| error.kind) {
        Some(ProviderErrorKind::Overflow) => FailureKind::ContextOverflow,
        Some(ProviderErrorKind::Unavailable) => FailureKind::ProviderUnavailable,
        Some(ProviderErrorKind::Rejected) => FailureKind::ProviderRejected,
        None if error.is::<NoModel>() => FailureKind::NoModel,
        None if error.is::<SessionHeld>() => FailureKind::Held,
        None if error.is::<StoreBusy>() => FailureKind::StoreBusy,
        None if error.is::<UsageError>() => FailureKind::Usage,
        None => error.downcast_ref().map_or(FailureKind::Other, |it: &Failure| it.kind),
    };
    kind.because(format!("{error:#}"))
}

fn user_entry(blocks: Vec<Block>) -> Entry {
    Entry::Message(Arc::new(Message::user(blocks)))
}

pub fn hook_contexts(texts: Vec<String>) -> impl Iterator<Item = Context> {
    texts.into_iter().map(|text| Context::new("hook", text))
}
