//! Clearing old, large results from the window, and fetching them again on request.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use indicatif::HumanCount;
use serde_json::json;

use super::known_lines::without_stale_notes;
use super::{Agent, unwrapped};
use crate::conversation::tokens::{block_tokens, message_tokens, text_tokens};
use crate::conversation::{Block, Message, Role, ToolCall, ToolResult, Usage};
use crate::protocol::{Event, NoticeLevel};
use crate::provider::Model;
use crate::store::CLEARED_RESULTS;
use crate::text;
use crate::tools::outputs::{SavedOutputs, log_of};

/// Until the window is this full nothing is cleared, since the model may have to fetch it again.
const CROWDED_PERCENT: u64 = 50;
/// How much of the window stays as it is, at its end, and how much a break must free.
const RECENT_PERCENT: u64 = 10;
const LEAST_SAVED_PERCENT: u64 = 25;
const LARGE_TOKENS: u64 = 250;
/// What a token costs to cache anew, in reads of it, where the model has no prices.
const USUAL_REWRITE_COST: f64 = 11.5;
/// Instructions, answers and sub-agents' reports are not among these.
const CLEARED_TOOLS: [&str; 9] =
    ["Bash", "Read", "Grep", "Glob", "WebFetch", "WebSearch", "TaskOutput", "Map", "Data"];

impl Agent<'_> {
    /// Replaces old, large results by a line each, in one break, if that pays.
    pub(super) fn clear_old_results(&mut self) -> Result<()> {
        let (size, before) =
            (self.models.current().context_window(), self.conversation.context_tokens());
        if !self.config.settings().session.auto_compact || before * 100 < size * CROWDED_PERCENT {
            return Ok(());
        }
        let messages = &self.conversation.window().messages;
        let old = &messages[..recent_from(messages, size * RECENT_PERCENT / 100)];
        let (lines, saved) = replacements(old);
        // A session is likely to go on for as long again as it has, and can until the window fills.
        let rounds = messages.iter().filter(|it| it.role == Role::Assistant).count() as f64;
        let rewritten = before.saturating_sub(saved) as f64;
        let pays = saved as f64 * rounds > rewritten * rewrite_cost(self.models.current());
        // A summary would lose the cache too.
        let spares_summary =
            self.is_nearly_full() && rewritten * 100.0 < (size * CROWDED_PERCENT) as f64;
        if saved * 100 < size * LEAST_SAVED_PERCENT || !(pays || spares_summary) {
            return Ok(());
        }
        let count = text::count(lines.len(), "old result");
        self.replace_results(&lines.iter().map(|(id, _)| id).collect(), &lines);
        self.conversation.context_usage.forget();
        self.conversation.commit(Vec::new())?;
        self.config.trace("compaction", "cleared", json!({"before": before, "saved": saved}));
        let text = format!("Cleared {count} from the context, about {} tokens.", HumanCount(saved));
        self.config.supervisor.narrate(Event::Notice(NoticeLevel::Info, text));
        Ok(())
    }

    /// Notes, for the next commit, the `lines` that stand in for results which are `leaving` the
    /// window, and new texts for the results that point at those.
    pub(super) fn replace_results(&self, leaving: &HashSet<&String>, lines: &[(String, String)]) {
        let (state, messages) = (&self.config.context.state, &self.conversation.window().messages);
        let mut texts = without_stale_notes(&self.config, messages, leaving);
        texts.extend_from_slice(lines);
        if texts.is_empty() {
            return;
        }
        let mut earlier: BTreeMap<String, String> = state.get(CLEARED_RESULTS).unwrap_or_default();
        let results = messages.iter().flat_map(|message| message.tool_results());
        let mut all: BTreeMap<_, _> =
            results.filter_map(|it| earlier.remove_entry(&it.call_id)).collect();
        all.extend(texts);
        state.set(CLEARED_RESULTS, all);
    }

    /// Fetches from the journal the cleared results that these calls name.
    pub(super) fn recall_results(&self, calls: &[&ToolCall]) -> Result<()> {
        let (outputs, journal) = (self.config.context.state.outputs(), &self.conversation.journal);
        let fields =
            calls.iter().flat_map(|call| ["file_path", "path"].map(|key| &call.input[key]));
        for name in fields.filter_map(|it| it.as_str()).filter(|it| SavedOutputs::is_name(it)) {
            if outputs.has(name) {
                continue;
            }
            let history = journal.store().history(journal.session().head)?;
            let messages = history.iter().filter_map(|(_, entry)| entry.message());
            let mut results = messages.flat_map(|message| message.tool_results());
            if let Some(result) = results.find(|it| SavedOutputs::name_for(&it.call_id) == name) {
                outputs.insert(name.into(), log_of(&result.text));
            }
        }
        Ok(())
    }
}

/// Where the last `budget` tokens start, or the last reply if that is earlier.
fn recent_from(messages: &[Arc<Message>], budget: u64) -> usize {
    let mut tokens = 0;
    let too_old = messages.iter().rposition(|message| {
        tokens += message_tokens(message);
        tokens > budget
    });
    let last_reply = messages.iter().rposition(|it| it.role == Role::Assistant);
    too_old.min(last_reply).unwrap_or(0)
}

/// The line for each large result, by its call, and the tokens that they save.
fn replacements(messages: &[Arc<Message>]) -> (Vec<(String, String)>, u64) {
    let calls = messages.iter().flat_map(|message| message.tool_calls());
    let calls: HashMap<_, _> = calls.map(|call| (&call.id, call)).collect();
    let (mut lines, mut saved) = (Vec::new(), 0);
    for block in messages.iter().flat_map(|message| &message.blocks) {
        if let Block::ToolResult(result) = block
            && block_tokens(block) > LARGE_TOKENS
            && let Some(call) = calls.get(&result.call_id).map(|call| unwrapped(call))
            && (CLEARED_TOOLS.contains(&&*call.name) || call.name.starts_with("mcp__"))
        {
            let line = stand_in(&call, result);
            saved += block_tokens(block).saturating_sub(text_tokens(&line));
            lines.push((result.call_id.clone(), line));
        }
    }
    (lines, saved)
}

fn stand_in(call: &ToolCall, result: &ToolResult) -> String {
    let how = match call.name == "Read" || !result.images.is_empty() {
        true => "Make the call again to see it".into(),
        false => format!("Read or Grep {} to see them", SavedOutputs::name_for(&call.id)),
    };
    let (lines, subject) = (result.text.lines().count(), text::one_line(&call.subject(), 60));
    format!(
        "[Cleared to save room: {} from {} {subject}. {how}.]",
        text::count(lines, "line"),
        call.name
    )
}

fn rewrite_cost(model: &Model) -> f64 {
    let read = model.cost_of(Usage { cache_read_tokens: 1_000, ..Usage::default() });
    let written = model.cost_of(Usage { cache_write_tokens: 1_000, ..Usage::default() });
    let plain = model.cost_of(Usage { input_tokens: 1_000, ..Usage::default() });
    if read > 0.0 { written.max(plain) / read - 1.0 } else { USUAL_REWRITE_COST }
}
