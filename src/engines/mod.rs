//! What runs a session's turns. The session owns the journal, checkpoints, asks and cost.

mod acp;
mod asking;
mod builtin;
pub mod claude;
pub mod codex;
mod driver;
mod examination;
mod foreign_calls;
mod handover;
mod limits;
mod mirror;
mod peer;
mod process;
mod program;
mod relay;
mod scratch;
pub mod screen;
mod summary;
mod transcript_files;
mod translation;
mod unready;
mod vendor;
mod version;
mod writes;

use std::process::ExitCode;

use anyhow::Result;
use async_trait::async_trait;
pub use examination::{describe, examine, installed};
pub use program::ENGINE_PREFIX;
use tokio_util::sync::CancellationToken;
pub use transcript_files::{own_transcripts, remove_transcripts};
pub use unready::UnreadyEngine;

use self::program::AgentProgram;
use self::translation::{AgentLaunch, LaunchPlan};
use self::vendor::Vendor;
use crate::agent::{Agent, AgentConfig, Conversation, TurnStart};
use crate::error::usage;
use crate::launch::CheckedSpec;
use crate::protocol::TurnOutcome;

/// An engine is made from one spec, and replaced when the spec changes.
#[async_trait]
pub trait Engine: Send + Sync {
    /// As `provider:model`, or `engine:NAME` for an agent that chooses its own.
    fn model_name(&self) -> &str;

    /// Puts its model in the status, and warns of what the spec asks for that it cannot do.
    fn announce(&self, config: &AgentConfig);

    /// Works on one input, and commits all that is said to the conversation.
    async fn turn(
        &mut self,
        conversation: &mut Conversation,
        start: TurnStart,
        cancel: &CancellationToken,
    ) -> TurnOutcome;

    /// clyde's own loop, for the commands that need it, such as `/compact`.
    fn agent<'a>(&'a mut self, _: &'a mut Conversation) -> Result<Agent<'a>> {
        Err(usage("this needs clyde's own loop; use the agent's own command, or --engine clyde"))
    }

    /// The socket on which it shows an interface of its own.
    fn screen(&self) -> Option<String> {
        None
    }

    /// Between turns, waits until it has something to tell. Dropping the future loses nothing.
    async fn until_news(&mut self) {
        std::future::pending().await
    }

    async fn take_news(&mut self, _: &mut Conversation) {}

    /// Whether it has begun a turn by itself, which [`TurnStart::News`] then follows.
    fn is_at_work(&self) -> bool {
        false
    }

    /// The conversation may have been changed without it, as by a rewind.
    async fn follow_journal(&mut self, _: &mut Conversation) {}

    /// Ends what it has started, and journals the last of what that has said.
    async fn close(&mut self, _: &mut Conversation) {}
}

/// Checks all that can fail. Nothing is started yet.
pub async fn prepare(checked: &CheckedSpec, has_terminal: bool) -> Result<Box<dyn Engine>> {
    let CheckedSpec { spec, paths, providers, .. } = checked;
    let Some(name) = spec.settings.other_engine() else {
        return Ok(Box::new(builtin::BuiltinEngine::new(providers.choose(&spec.model).await?)));
    };
    let program = AgentProgram::find(name, spec, paths)?;
    let plan =
        LaunchPlan { has_screen: has_terminal, ..LaunchPlan::preview(&program, spec, paths) };
    translate(&plan).check(&program)?;
    Ok(match vendor_of(name) {
        Some(vendor) => Box::new(driver::VendorEngine::new(vendor, program, paths, has_terminal)),
        None => Box::new(acp::AcpEngine::new(program)),
    })
}

/// Journals what an agent has said since its session last ran, as after a kill or in a plain
/// `claude --resume`.
pub fn catch_up(conversation: &mut Conversation) -> Result<()> {
    let Some(mut mirror) = mirror::Mirror::resume(conversation, vendor_of) else { return Ok(()) };
    mirror.sync(conversation, true).map(drop)
}

/// Does its work and returns the exit code, if this process was started for an agent.
pub fn run_if_helper() -> Option<ExitCode> {
    relay::run_if_hook().or_else(screen::run_if_wrapper)
}

/// `None` for an ACP agent.
fn vendor_of(name: &str) -> Option<&'static dyn Vendor> {
    let all: [&dyn Vendor; 2] = [&claude::ClaudeCode, &codex::Codex];
    all.into_iter().find(|vendor| vendor.name() == name)
}

fn translate(plan: &LaunchPlan<'_>) -> AgentLaunch {
    vendor_of(&plan.program.name).map_or_else(|| acp::translate(plan), |it| it.translate(plan))
}
