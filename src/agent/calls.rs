//! The tool calls of one reply, each of which gets a result.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::changed_files::ChangedFiles;
use super::gate::{CallOutcome, Gate, ParkPermission};
use super::{Agent, repair_record, user_entry};
use crate::conversation::{Block, Message, Role, ToolCall, ToolResult};
use crate::policy::Grant;
use crate::protocol::CallOrigin;
use crate::store::Entry;

const MAX_CONCURRENT_CALLS: usize = 16;

impl Agent<'_> {
    /// Runs the calls in order, and those that change nothing side by side. Each result is
    /// journaled before a later call can change anything. Returns why a hook ended the turn.
    pub(super) async fn run_calls(
        &mut self,
        calls: &[&ToolCall],
        cancel: &CancellationToken,
    ) -> Result<Option<String>> {
        self.run_in_order(calls, false, cancel).await
    }

    /// Takes up the last reply at the call whose ask was left waiting.
    pub(super) async fn run_open_calls(
        &mut self,
        cancel: &CancellationToken,
    ) -> Result<Option<String>> {
        let open = open_calls(&self.conversation.window().messages);
        self.run_in_order(&open.iter().collect::<Vec<_>>(), true, cancel).await
    }

    async fn run_in_order(
        &mut self,
        mut calls: &[&ToolCall],
        mut is_resumed: bool,
        cancel: &CancellationToken,
    ) -> Result<Option<String>> {
        // The files of the skills that this conversation has loaded can be read without a yes.
        for folder in self.config.skills.open_folders(&self.config.context.state) {
            self.config
                .policy
                .grant(Grant { readable: vec![folder.into()], ..Grant::default() }, false);
        }
        let (config, model) = (self.config.clone(), self.models.current().clone());
        let messages = self.conversation.window().messages.clone();
        self.recall_results(calls)?;
        let mut gate = Gate {
            config: &config,
            model: &model,
            messages: &messages,
            seen: &[],
            cancel,
            parking: ParkPermission::Never,
            changed: ChangedFiles::default(),
            checks_now: true,
        };
        // The ask is then a sub-agent's, and the calls that started those run side by side again.
        is_resumed &= !calls.iter().any(|call| gate.has_left_subagent(call));
        let (mut halt, mut refused) = (None, false);
        while !(calls.is_empty() || refused || halt.is_some() || cancel.is_cancelled()) {
            let overlapping = match calls {
                _ if calls.len() == 1 || is_resumed => 1,
                _ => calls.iter().take_while(|call| gate.can_overlap(call)).count(),
            };
            let (batch, rest) = calls.split_at(overlapping.max(1));
            calls = rest;
            gate.checks_now = rest.iter().all(|call| gate.can_overlap(call));
            // What this process alone knows of the turn would be lost with it.
            let has_own_jobs = config.supervisor.call_origin() != CallOrigin::Model
                && config.jobs.list().iter().any(|job| job.running);
            let is_bound =
                config.policy.has_limit() || config.skills.limit_this_turn() || has_own_jobs;
            gate.parking = match std::mem::take(&mut is_resumed) {
                true => ParkPermission::Resumed,
                false if batch.len() == 1 && !is_bound => ParkPermission::Allowed,
                false => ParkPermission::Never,
            };
            let window = self.conversation.window();
            let repairs = repair_record::load(&config.context.state, &model, window);
            let seen = repairs.without_refused(&window.messages).into_owned();
            let gate = Gate { seen: &seen, ..gate.clone() };
            let outcomes: Vec<_> =
                batch.iter().map(|call| gate.pass(call, config.supervisor.call_origin())).collect();
            let mut outcomes = stream::iter(outcomes).buffered(MAX_CONCURRENT_CALLS);
            while let Some(CallOutcome { result, effects }) = outcomes.next().await {
                self.conversation.commit(vec![user_entry(vec![Block::ToolResult(result)])])?;
                self.conversation.queue_context(effects.context);
                refused |= effects.refused_by_user;
                halt = halt.or(effects.halt);
            }
        }
        self.conversation.commit_side_charges()?;
        if !calls.is_empty() {
            self.answer_open_calls(&match cancel.is_cancelled() {
                true => config.interrupted(),
                false => "Not run, because an earlier call was stopped.".into(),
            })?;
        }
        Ok(halt)
    }

    pub(super) fn answer_open_calls(&mut self, text: &str) -> Result<()> {
        // A result that could not be saved at the time comes first.
        self.conversation.commit(Vec::new())?;
        let errors = errors_for_open_calls(&self.conversation.window().messages, text);
        errors.map_or(Ok(()), |errors| self.conversation.commit(vec![errors]))
    }
}

/// The calls of the last reply that have no result.
fn open_calls(messages: &[Arc<Message>]) -> Vec<ToolCall> {
    let (reply, after) = since_last_reply(messages);
    let results = after.iter().flat_map(|message| message.tool_results());
    let answered: HashSet<_> = results.map(|result| &result.call_id).collect();
    let calls = reply.into_iter().flat_map(Message::tool_calls);
    calls.filter(|call| !answered.contains(&call.id)).cloned().collect()
}

/// An entry that gives each call without a result an error result, if there are any.
pub fn errors_for_open_calls(messages: &[Arc<Message>], text: &str) -> Option<Entry> {
    let error = |call: ToolCall| {
        Block::ToolResult(ToolResult {
            call_id: call.id,
            text: text.into(),
            images: Vec::new(),
            is_error: true,
            diff: None,
        })
    };
    let errors: Vec<_> = open_calls(messages).into_iter().map(error).collect();
    (!errors.is_empty()).then(|| user_entry(errors))
}

/// The model's latest message, and what follows it.
pub(super) fn since_last_reply(messages: &[Arc<Message>]) -> (Option<&Message>, &[Arc<Message>]) {
    match messages.iter().rposition(|message| message.role == Role::Assistant) {
        Some(at) => (Some(&messages[at]), &messages[at + 1..]),
        None => (None, messages),
    }
}
