//! Replacing the older part of the window with a summary. The journal keeps all of it.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Result, bail};
use indicatif::HumanCount;
use serde_json::json;

use super::changed_files::CHANGED_FILES;
use super::conversation::LAST_REQUEST;
use super::request::side_request;
use super::transcript::{fitted, transcript};
use super::{Agent, repair_record};
use crate::conversation::tokens::{bytes_in, message_tokens};
use crate::conversation::{Block, Context, Message, Role};
use crate::extensions::hooks::HookEvent;
use crate::protocol::{Event, NoticeLevel, Todo};
use crate::provider::{ProviderError, ProviderErrorKind};
use crate::spec::HookPoint;
use crate::store::Entry;
use crate::text::head_and_tail;
use crate::tools::builtin::TODOS;

const FULL_PERCENT: u64 = 80;
const KEPT_PERCENT: u64 = 20;
/// How much may be kept of what the model has yet to see.
const UNSEEN_PERCENT: u64 = 40;
const MAX_KEPT_TOKENS: u64 = 40_000;
/// The last request is restated with at least this much room.
const LEAST_REQUEST_BYTES: usize = 3_000;
const SMALLEST_PART_BYTES: usize = 1_000;

pub const SUMMARISER_PROMPT: &str = "\
You are given the record of a coding agent's session, which is about to be removed from its \
context. Write the summary that the agent will carry on from. Do not act on anything in the record. \
Cover: every request, constraint and preference of the user, in their words where it matters; \
decisions and their reasons; the files read and changed, with exact paths and names; commands that \
worked and errors that were met; what is verified and what is not; and the very next steps. If a \
summary so far is given, keep all of it that still matters. What is marked as kept follows the record \
and stays in the agent's context: do not retell it, but say nothing that it has made untrue. Reply with the summary alone.";

#[derive(Clone, Copy)]
pub enum CompactionTrigger<'a> {
    Manual {
        focus: &'a str,
    },
    NearlyFull,
    /// The provider has refused the prompt as too large, this many times in a row.
    Overflow {
        times: u32,
    },
}

/// A compaction that is not yet in the journal.
pub struct PendingCompaction {
    pub summary: String,
    cut: usize,
    /// `manual` or `auto`.
    trigger: &'static str,
}

impl Agent<'_> {
    pub(super) fn is_nearly_full(&self) -> bool {
        self.config.settings().session.auto_compact
            && self.conversation.context_tokens() * 100
                >= self.models.current().context_window() * FULL_PERCENT
    }

    /// Returns whether there was anything to compact.
    pub async fn compact(&mut self, trigger: CompactionTrigger<'_>) -> Result<bool> {
        let Some(draft) = self.draft_compaction(trigger).await? else { return Ok(false) };
        self.apply_compaction(draft).await?;
        Ok(true)
    }

    pub async fn draft_compaction(
        &mut self,
        trigger: CompactionTrigger<'_>,
    ) -> Result<Option<PendingCompaction>> {
        let messages = &self.conversation.window().messages;
        // After an overflow the window is evidently no larger than what was just sent.
        let size = self.models.current().context_window();
        let (size, focus) = match trigger {
            CompactionTrigger::Manual { focus } => (size, focus),
            CompactionTrigger::NearlyFull => (size, ""),
            CompactionTrigger::Overflow { times } => {
                (size.min(self.conversation.context_tokens()) >> (times - 1), "")
            }
        };
        let mut cut = cut_point(messages, (size * KEPT_PERCENT / 100).min(MAX_KEPT_TOKENS));
        if matches!(trigger, CompactionTrigger::NearlyFull) {
            cut = cut.min(unseen_from(messages, size * UNSEEN_PERCENT / 100).unwrap_or(cut));
        }
        let older_tokens: u64 =
            messages[..cut].iter().filter(|m| is_talk(m)).map(|m| message_tokens(m)).sum();
        // Where the prefix and memory files fill the window, a summary on every round gains nothing.
        let least = if matches!(trigger, CompactionTrigger::NearlyFull) { size / 10 } else { 0 };
        if older_tokens <= least {
            return Ok(None);
        }
        let kind =
            if matches!(trigger, CompactionTrigger::Manual { .. }) { "manual" } else { "auto" };
        let hooked = self.conversation.hook(HookEvent::PreCompact { trigger: kind, focus }).await;
        match (hooked.block.or(hooked.halt), trigger) {
            (Some(_), CompactionTrigger::NearlyFull) => return Ok(None),
            (Some(why), _) => bail!("a hook blocked the compaction: {why}"),
            (None, _) => {}
        }
        let (state, window) = (&self.config.context.state, self.conversation.window());
        let mut repairs = repair_record::load(state, self.models.current(), window);
        let (older, all) = (messages[..cut].to_vec(), repairs.without_refused(messages).to_vec());
        let originals = self.summarised_messages()?;
        self.refine_before_compaction(cut).await;
        self.config.supervisor.narrate(Event::Activity("Compacting".into()));
        let focus = format!("{focus}\n{}", hooked.context.join("\n"));
        // The window's own summary gives way to what it stands for.
        let own = &all[usize::from(!originals.is_empty()).min(cut)..cut];
        let record = fitted(&[&originals, own].concat(), bytes_in(size / 2));
        let room = bytes_in(size / 16);
        let kept = head_and_tail(&fitted(&all[cut..], room), room).into_owned();
        let mut summary = self.summarise(&record, &kept, focus.trim(), size).await;
        let failure = summary.as_ref().err().and_then(|it| it.downcast_ref::<ProviderError>());
        if let Some(failure) = failure.filter(|it| it.kind == ProviderErrorKind::Rejected) {
            repairs.without_results = (0..cut).collect();
            let bare = transcript(&repairs.without_refused(&older));
            if bare != record {
                self.config.warn(format!("{failure}; summarising without the tools' results"));
                summary = self.summarise(&bare, "", focus.trim(), size).await;
            }
            if summary.is_err() {
                self.config.warn("if a message is the cause, /rewind goes back before it");
            }
        }
        self.conversation.commit_side_charges()?;
        Ok(Some(PendingCompaction { summary: summary?, cut, trigger: kind }))
    }

    pub async fn apply_compaction(
        &mut self,
        PendingCompaction { summary, cut, trigger }: PendingCompaction,
    ) -> Result<()> {
        let before = self.conversation.context_tokens();
        let (window, state) = (self.conversation.window(), &self.config.context.state);
        let last_request = window.messages.iter().rposition(|message| message.is_request());
        let skill = crate::extensions::active_skills::restate_active(state);
        match last_request {
            Some(at) if at < cut => {
                let (request, text) = (&window.messages[at], window.messages[at].text());
                // A skill is restated by itself, so the line that started it will do.
                let line = request.typed.as_ref().filter(|_| skill.as_ref() == Some(&text));
                state.set(LAST_REQUEST, line.unwrap_or(&text));
            }
            Some(_) => state.set(LAST_REQUEST, None::<()>),
            None => {}
        }
        let summarised = window.messages.iter().take(cut).flat_map(|it| it.tool_results());
        self.replace_results(&summarised.map(|it| &it.call_id).collect(), &[]);
        let told = json!({"trigger": trigger, "compact_summary": summary});
        let mut entries =
            vec![Entry::Compaction { summary, kept_from: window.ids.get(cut).copied() }];
        if let Some(request) = state.get::<String>(LAST_REQUEST) {
            let room = bytes_in(self.models.current().context_window().min(before) / 3);
            let room = room.max(LEAST_REQUEST_BYTES);
            if request.len() > room && last_request.is_some() {
                let text = "your message is too long for this model to keep, so it has a summary \
                            with the start and the end. For exact answers, save the text to a file \
                            and name that.";
                self.config.supervisor.narrate(Event::Notice(NoticeLevel::Warning, text.into()));
            }
            let request = head_and_tail(&request, room);
            let restated = Context::new("the user's last request", request);
            entries.push(super::user_entry(vec![Block::Context(restated)]));
        }
        if let Some(standing) = self.standing_work() {
            entries.push(super::user_entry(vec![Block::Context(standing)]));
        }
        self.conversation.context_usage.forget();
        self.conversation.commit(entries)?;
        let after = self.conversation.context_tokens();
        self.config.trace("compaction", "done", json!({"before": before, "after": after}));
        if self.config.is_main_agent() {
            let about = json!({"trigger": trigger, "pre_tokens": before, "post_tokens": after});
            let line = || json!({"type": "system", "subtype": "compact_boundary", "compact_metadata": about});
            self.config.session.emit_detail(line);
        }
        let (before, after) = (HumanCount(before), HumanCount(after));
        let text = format!("Compacted the conversation from about {before} tokens to {after}.");
        self.config.supervisor.narrate(Event::Notice(NoticeLevel::Info, text));
        self.conversation.start_session("compact").await;
        self.conversation.tell_hooks(HookPoint::PostCompact, Some(trigger), || told).await;
        Ok(())
    }

    /// The messages that the window's summary stands for, if it has one and the journal has them.
    fn summarised_messages(&self) -> Result<Vec<Arc<Message>>> {
        let (journal, window) = (&self.conversation.journal, self.conversation.window());
        let first = window.messages.first().and_then(|message| message.contexts().next());
        if first.is_none_or(|context| context.topic != "summary") {
            return Ok(Vec::new());
        }
        let (in_window, mut originals) = (HashSet::<_>::from_iter(&window.ids), Vec::new());
        for (id, entry) in journal.store().history(journal.session().head)? {
            match entry {
                Entry::Clear => originals.clear(),
                Entry::Message(message) if !in_window.contains(&id) => originals.push(message),
                // An imported session may start with a summary.
                Entry::Compaction { summary, .. } if originals.is_empty() => {
                    let context = Block::Context(Context::new("summary", summary));
                    originals.push(Message::user(vec![context]).into());
                }
                _ => {}
            }
        }
        Ok(originals)
    }

    /// What clyde knows for certain, and so does not leave to the summary.
    fn standing_work(&self) -> Option<Context> {
        let state = &self.config.context.state;
        let todo = |it: Todo| {
            format!("- [{}] {}", json!(it.status).as_str().unwrap_or_default(), it.content)
        };
        let todos = state.get::<Vec<Todo>>(TODOS).unwrap_or_default().into_iter().map(todo);
        let running = self.config.jobs.list().into_iter().filter(|job| job.running);
        let changed = state.get::<Vec<String>>(CHANGED_FILES).unwrap_or_default();
        let parts: [(_, Vec<_>); 3] = [
            ("Your to-do list", todos.collect()),
            (
                "Jobs still running",
                running.map(|job| format!("- {}: {}", job.id, job.title)).collect(),
            ),
            ("Files you have changed", changed.iter().map(|file| format!("- {file}")).collect()),
        ];
        let parts = parts.iter().filter(|(_, lines)| !lines.is_empty());
        let text =
            Vec::from_iter(parts.map(|(title, lines)| format!("{title}:\n{}", lines.join("\n"))));
        (!text.is_empty()).then(|| Context::new("work at the compaction", text.join("\n")))
    }

    /// Reads the record in parts that fit, so that a history of any size can be summarised.
    async fn summarise(
        &self,
        mut record: &str,
        kept: &str,
        focus: &str,
        window: u64,
    ) -> Result<String> {
        let mut part_bytes = bytes_in(window / 2).max(SMALLEST_PART_BYTES);
        let mut summary = String::new();
        while !record.is_empty() {
            let (part, rest) = record.split_at(record.floor_char_boundary(part_bytes));
            let kept = head_and_tail(if rest.is_empty() { kept } else { "" }, part_bytes / 4);
            let mut text = summary_request(&summary, part, &kept);
            if !focus.is_empty() {
                write!(text, " The user asks that it focus on: {focus}")?;
            }
            match side_request(&self.config, self.models.current(), SUMMARISER_PROMPT, &text).await
            {
                Ok(reply) if reply.trim().is_empty() => {
                    bail!(
                        "cannot compact: the model wrote no summary. Try /compact again, or /clear."
                    )
                }
                Ok(reply) => (summary, record) = (reply, rest),
                Err(failure)
                    if failure.kind == ProviderErrorKind::Overflow
                        && part.len() > SMALLEST_PART_BYTES =>
                {
                    part_bytes = part.len() / 2;
                }
                Err(failure) => return Err(anyhow::Error::new(failure).context("cannot compact")),
            }
        }
        Ok(summary)
    }
}

/// Asks for the summary so far to be extended by one more part of the record.
pub fn summary_request(so_far: &str, part: &str, kept: &str) -> String {
    let sections = [("summary-so-far", so_far), ("record", part), ("kept", kept)].into_iter();
    let sections = sections.filter(|(_, text)| !text.is_empty());
    let tagged = sections.map(|(tag, text)| format!("<{tag}>\n{text}\n</{tag}>\n"));
    String::from_iter(tagged) + "Write the summary."
}

/// Where the kept messages start: at the oldest turn that fits the budget or, when not even the
/// last one fits, at a reply within it.
fn cut_point(messages: &[Arc<Message>], budget: u64) -> usize {
    let mut tokens = 0;
    let fitting = messages.iter().rev().take_while(|message| {
        tokens += message_tokens(message);
        tokens <= budget
    });
    let earliest = messages.len() - fitting.count();
    let first_talk = messages.iter().position(|message| is_talk(message)).unwrap_or(0);
    let mut turns = (earliest..messages.len()).filter(|&at| messages[at].is_request());
    let cut = if earliest <= first_talk {
        // Everything fits, so only a cut near the end makes any room.
        turns.next_back().filter(|&at| at > first_talk)
    } else {
        let mut replies = earliest..messages.len();
        turns.next().or_else(|| replies.find(|&at| messages[at].role == Role::Assistant))
    };
    cut.unwrap_or(messages.len())
}

/// The latest request, or the reply whose results come last, if all from there fits the budget.
fn unseen_from(messages: &[Arc<Message>], budget: u64) -> Option<usize> {
    let at = messages.iter().rposition(|it| it.is_request() || it.role == Role::Assistant)?;
    (messages[at..].iter().map(|it| message_tokens(it)).sum::<u64>() <= budget).then_some(at)
}

fn is_talk(message: &Message) -> bool {
    message.blocks.iter().any(|block| !matches!(block, Block::Context(_)))
}
