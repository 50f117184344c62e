//! What to change in a request that was refused, so that no message can wedge a session.
//!
//! The words of an error are a shortcut to the right repair. Where they name none, and the
//! conversation has been accepted before, each is tried in turn.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::attempt_error::{AttemptCause, AttemptError};
use super::catalogue::DEFAULT_OUTPUT;
use crate::conversation::{Block, Context, Message, Role};
use crate::spec::Effort;

/// A reply shorter than this is not worth the last of a balance.
const LEAST_AFFORDABLE: u64 = 256;
const REPLAY_WORDS: [&str; 9] = [
    "signature",
    "encrypted",
    "different conversation",
    "thinking block",
    "`thinking`",
    "'reasoning' item",
    "type 'reasoning'",
    "reasoning_content",
    "extra_content",
];
/// How the topics start under which clyde passes on a file or a command's output.
const QUOTING_TOPICS: [&str; 6] =
    ["file ", "attached", "changes", "jobs", "output of", "the user ran"];
const REFUSED_RESULT: &str = "[This output was left out, since the provider refused it or one that \
came with it. Do not fetch all of it again.]";
const REFUSED_TEXT: &str = "[A message was left out, since the provider refused it.]";

/// Repairs, and the words that announce them.
pub type RepairGuess = (Repairs, &'static str);

/// How one conversation's requests to one model have to differ from the usual.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Repairs {
    /// The messages before this one are sent without their reasoning.
    #[serde(skip)]
    pub reasoning_from: usize,
    /// The messages whose images become notes, in order.
    #[serde(skip)]
    pub without_images: Vec<usize>,
    /// The messages whose tool results and attachments become notes and, in `without_text`, those
    /// whose own text does.
    #[serde(skip)]
    pub without_results: Vec<usize>,
    #[serde(skip)]
    pub without_text: Vec<usize>,
    /// The server refuses even the reasoning that it has just given.
    pub no_reasoning: bool,
    pub(super) alternates: bool,
    pub(super) no_cache_marks: bool,
    pub(super) no_stream_options: bool,
    pub(super) no_summary: bool,
    /// The output limit goes under the other of its two names in Chat Completions.
    pub(super) renames_limit: bool,
    /// `None` among them stands for the options that are sent where no effort is asked for.
    pub(super) refused_efforts: Vec<Option<Effort>>,
    pub(super) output_limit: Option<u64>,
}

impl Repairs {
    /// The messages with a note in place of each text that was refused.
    pub fn without_refused<'a>(&self, messages: &'a [Arc<Message>]) -> Cow<'a, [Arc<Message>]> {
        let mut messages = Cow::Borrowed(messages);
        for (places, is_text) in [(&self.without_results, false), (&self.without_text, true)] {
            for &at in places {
                let Some(message) = messages.to_mut().get_mut(at) else { continue };
                for block in &mut Arc::make_mut(message).blocks {
                    match block {
                        Block::Text(text) if is_text => *text = REFUSED_TEXT.into(),
                        Block::ToolResult(result) => result.text = REFUSED_RESULT.into(),
                        Block::Context(it) if is_quoted(it) => it.text = REFUSED_RESULT.into(),
                        _ => {}
                    }
                }
            }
        }
        messages
    }
}

fn is_quoted(context: &Context) -> bool {
    QUOTING_TOPICS.iter().any(|start| context.topic.starts_with(start))
}

/// What the refused request had in it, besides its messages.
pub struct SentOptions {
    pub effort: Option<Effort>,
    pub has_effort_options: bool,
    pub output_limit: u64,
    pub reads_images: bool,
}

pub struct RepairSearch<'a> {
    messages: &'a [Arc<Message>],
    model: &'a str,
    /// What the next attempt is sent with.
    pub repairs: Repairs,
    /// The output that an account's balance covers now, which is not worth remembering.
    pub affordable: Option<u64>,
    /// Where the messages start that the model has not answered.
    first_new: usize,
    last_request: Option<usize>,
    pub tries: u32,
}

impl<'a> RepairSearch<'a> {
    pub const MAX_TRIES: u32 = 8;

    pub fn new(messages: &'a [Arc<Message>], model: &'a str, repairs: Repairs) -> Self {
        let is_answer = |message: &Arc<Message>| {
            message.role == Role::Assistant
                && message.blocks.iter().any(|block| !matches!(block, Block::Reasoning(_)))
        };
        let first_new = messages.iter().rposition(is_answer).map_or(0, |at| at + 1);
        let last_request = messages.iter().rposition(|message| message.is_request());
        Self { messages, model, repairs, affordable: None, first_new, last_request, tries: 0 }
    }

    /// Whether anything but the user's last message can be the cause.
    pub fn has_history(&self) -> bool {
        let is_summary = |message: &Message| message.contexts().any(|it| it.topic == "summary");
        self.messages.iter().any(|message| message.model.is_some() || is_summary(message))
            || self.unanswered().next().is_some()
    }

    /// Makes the change that the error's words call for, if there is one, and says which.
    pub fn next(&mut self, error: &AttemptError, sent: &SentOptions) -> Option<&'static str> {
        let change = match error.cause {
            _ if self.tries == Self::MAX_TRIES => None,
            AttemptCause::Quota if self.affordable.is_none() => {
                // The balance goes on falling while other sessions run.
                let tokens = error.number_after("can only afford ").map(|tokens| tokens / 10 * 9);
                self.affordable = tokens.filter(|tokens| *tokens >= LEAST_AFFORDABLE);
                self.affordable.map(|_| "asking for a reply that the balance covers")
            }
            AttemptCause::Request => self.named_by(error, sent),
            _ => None,
        };
        self.tries += u32::from(change.is_some());
        change
    }

    fn named_by(&mut self, error: &AttemptError, sent: &SentOptions) -> Option<&'static str> {
        let if_named = |words: &[&str], repair: Option<_>| repair.filter(|_| error.mentions(words));
        let images = self.without_new_images(sent).or_else(|| self.without_any_images(sent));
        let found = if_named(&REPLAY_WORDS, self.without_reasoning())
            .or(if_named(&["image", "vision", "multimodal"], images));
        if let Some((repairs, change)) = found {
            self.repairs = repairs;
            return Some(change);
        }
        let repairs = &mut self.repairs;
        let is_first = |words: &[&str], done: &mut bool| {
            error.mentions(words) && !std::mem::replace(done, true)
        };
        let limits =
            ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"];
        let lower =
            [DEFAULT_OUTPUT, DEFAULT_OUTPUT / 2].into_iter().find(|it| *it < sent.output_limit);
        if is_first(&["alternate", "after role 'tool'", "length of 9"], &mut repairs.alternates) {
            Some("making the roles alternate")
        } else if is_first(&["cache_control", "prompt_cache_key"], &mut repairs.no_cache_marks) {
            Some("leaving out the cache marks")
        } else if is_first(&["stream_options", "include_usage"], &mut repairs.no_stream_options) {
            Some("leaving out stream_options")
        } else if error.mentions(&limits[..1])
            && is_first(&limits[1..2], &mut repairs.renames_limit)
        {
            Some("giving the output limit its other name")
        } else if sent.has_effort_options && is_first(&["summar"], &mut repairs.no_summary) {
            Some("asking for no summary of the reasoning")
        } else if sent.has_effort_options && error.mentions(&["effort", "think", "reasoning"]) {
            repairs.refused_efforts.push(sent.effort);
            Some("leaving the effort to the model")
        } else if lower.is_some() && error.mentions(&limits) {
            repairs.output_limit = lower;
            Some("asking for a shorter reply")
        } else {
            None
        }
    }

    /// The repairs to try, each by itself so that no more is given up than necessary. The first
    /// changes nothing, since one refusal may be a slip.
    pub fn guesses(&self, sent: &SentOptions) -> Vec<RepairGuess> {
        let all = [
            Some((self.repairs.clone(), "sending it again")),
            self.without_new_images(sent),
            self.without_reasoning(),
            self.without_any_images(sent),
        ];
        all.into_iter().flatten().collect()
    }

    /// The guesses for when what is new is refused even by itself.
    pub fn guesses_at_new_text(&self) -> Vec<RepairGuess> {
        let (mut repairs, mut guesses) = (self.repairs.clone(), Vec::new());
        let new = self.first_new..self.messages.len();
        let with_results = new.filter(|at| {
            let message = &self.messages[*at];
            message.tool_results().next().is_some() || message.contexts().any(is_quoted)
        });
        if add_places(&mut repairs.without_results, with_results) {
            guesses.push((repairs.clone(), "leaving out the new results and attachments"));
        }
        if add_places(&mut repairs.without_text, self.unanswered()) {
            guesses.push((repairs, "leaving out your earlier messages that got no answer"));
        }
        guesses
    }

    /// The text of the user's last message, which every compaction keeps.
    pub fn last_request_text(&self) -> String {
        self.last_request.map(|at| self.messages[at].text()).unwrap_or_default()
    }

    /// The user's last message, and all the text that the model has not answered.
    pub fn new_text(&self) -> String {
        let messages = self.repairs.without_refused(self.messages);
        let blocks = messages[self.first_new..].iter().flat_map(|message| &message.blocks);
        let new = blocks.filter_map(|block| match block {
            Block::Text(text) | Block::Context(Context { text, .. }) => Some(text.clone()),
            Block::ToolResult(result) => Some(result.text.clone()),
            _ => None,
        });
        let is_answered = self.last_request.is_some_and(|at| at < self.first_new);
        let request = is_answered.then(|| self.last_request_text());
        request.into_iter().chain(new).collect::<Vec<_>>().join("\n\n")
    }

    /// The user's messages since the last answer, but for the latest.
    fn unanswered(&self) -> impl Iterator<Item = usize> {
        let earlier = self.first_new..self.last_request.unwrap_or(0);
        earlier.filter(|at| self.messages[*at].is_request())
    }

    fn without_reasoning(&self) -> Option<RepairGuess> {
        let Repairs { reasoning_from, no_reasoning, .. } = self.repairs;
        let has_reasoning = |message: &&Arc<Message>| {
            message.model.as_deref() == Some(self.model)
                && message.blocks.iter().any(|block| matches!(block, Block::Reasoning(_)))
        };
        let sent = self.messages.iter().skip(reasoning_from).filter(has_reasoning).count();
        let repairs = Repairs {
            reasoning_from: self.messages.len(),
            no_reasoning: sent == 1 && reasoning_from > 0,
            ..self.repairs.clone()
        };
        (sent > 0 && !no_reasoning).then_some((repairs, "leaving out earlier reasoning"))
    }

    fn without_new_images(&self, sent: &SentOptions) -> Option<RepairGuess> {
        Some((self.without_images_from(self.first_new, sent)?, "leaving out the new images"))
    }

    /// Leaving out old images changes what earlier replies followed, so their reasoning has to go
    /// too.
    fn without_any_images(&self, sent: &SentOptions) -> Option<RepairGuess> {
        let repairs = self.without_images_from(0, sent)?;
        let reasoning_from =
            self.without_reasoning().map_or(repairs.reasoning_from, |it| it.0.reasoning_from);
        let repairs = Repairs { reasoning_from, ..repairs };
        let is_tried = self.without_new_images(sent).is_some_and(|new| new.0 == repairs);
        (!is_tried).then_some((repairs, "leaving out all images so far"))
    }

    fn without_images_from(&self, start: usize, sent: &SentOptions) -> Option<Repairs> {
        let mut repairs = self.repairs.clone();
        let has_images =
            |at: &usize| sent.reads_images && self.messages[*at].images().next().is_some();
        let places = (start..self.messages.len()).filter(has_images);
        add_places(&mut repairs.without_images, places).then_some(repairs)
    }
}

/// Keeps the list in order, and returns whether it has grown.
fn add_places(places: &mut Vec<usize>, more: impl Iterator<Item = usize>) -> bool {
    let before = places.len();
    places.extend(more);
    places.sort_unstable();
    places.dedup();
    places.len() > before
}
