//! One model: sending it a request, and trying again when that may help.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::attempt_error::{AttemptCause, AttemptError};
use super::draft::ReplyDraft;
use super::endpoint::Endpoint;
use super::events::{EventStream, StreamEvent};
use super::history::HistoryRules;
use super::prompt::Prompt;
use super::table::ChatDialect;
use super::wire::{self, RequestOptions, Wire, WireTarget};
use super::{Delta, ModelReply, ModelRequest, ProviderError, ProviderErrorKind, StopReason};
use crate::conversation::{BYTES_PER_TOKEN, IMAGE_TOKENS, Message, Usage};
use crate::spec::{Seconds, is_relayed};

const MAX_RETRIES: u32 = 6;
/// A server on this machine that is not running seldom starts by itself.
const MAX_LOCAL_RETRIES: u32 = 2;
const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
const MAX_BACK_OFF: Duration = Duration::from_secs(16);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// A server on this machine says nothing while it loads the model and reads the prompt.
const LOCAL_IDLE_TIMEOUT: Duration = Duration::from_secs(900);
const LONGEST_REPLY: Duration = Duration::from_secs(2 * 3600);
/// Even a reply that says nothing is counted as a few tokens.
const MAX_EMPTY_REPLY_TOKENS: u64 = 8;

#[derive(Clone)]
pub struct Model(Arc<ModelInner>);

struct ModelInner {
    name: String,
    target: WireTarget,
    endpoint: Endpoint,
    wire: &'static dyn Wire,
    state: Mutex<ModelState>,
}

#[derive(Default)]
struct ModelState {
    /// The latest request that was worth caching.
    prompt: Option<Prompt>,
    /// Its size as the provider counted it, which the next request is taken to find in the cache.
    cached_tokens: u64,
    /// What the server has shown that it wants.
    alternates: bool,
    takes_no_effort: bool,
}

/// What one call of `stream` leaves out because the server refused it.
#[derive(Default)]
struct Omitted {
    reasoning: bool,
    images: bool,
}

type OnDelta<'a> = &'a mut (dyn FnMut(Delta<'_>) + Send);

impl Model {
    pub(super) fn new(endpoint: Endpoint, target: WireTarget) -> Self {
        let name = format!("{}:{}", endpoint.provider.name, target.id);
        let wire = wire::of(endpoint.provider.protocol);
        let state = ModelState {
            alternates: target.dialect == ChatDialect::Mistral,
            ..ModelState::default()
        };
        Self(Arc::new(ModelInner { name, target, endpoint, wire, state: Mutex::new(state) }))
    }

    /// `provider:model`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn context_window(&self) -> u64 {
        // A larger figure means "no limit", and would overflow the sums that are done with it.
        self.0.target.facts.window().min(1 << 40)
    }

    pub fn max_output_tokens(&self) -> u64 {
        self.0.target.facts.output_limit()
    }

    /// True also where it is not known.
    pub fn reads_images(&self) -> bool {
        self.0.target.facts.known.vision != Some(false)
    }

    pub fn has_price(&self) -> bool {
        self.0.target.facts.has_price()
    }

    /// Dollars, or 0 where the price is not known.
    pub fn cost_of(&self, usage: Usage) -> f64 {
        self.0.target.facts.priced(usage, None).cost
    }

    pub fn is_local(&self) -> bool {
        self.0.target.is_local && !is_relayed(&self.0.target.id)
    }

    /// Sends the request, retrying as needed. Dropping the future cancels it.
    pub async fn stream(
        &self,
        request: ModelRequest<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<ModelReply, ProviderError> {
        let (mut attempt, mut omitted) = (0, Omitted::default());
        loop {
            let error = match self.attempt(&request, &omitted, on_delta).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if let Some(change) = self.adjust(&error, &request, &mut omitted) {
                let cause = format!("{}; {change}", error.detail);
                on_delta(Delta::Retry { attempt: 1, of: 1, wait: Duration::ZERO, cause: &cause });
                continue;
            }
            attempt += 1;
            let (of, wait) =
                (self.retries(error.cause), error.wait.unwrap_or_else(|| back_off(attempt)));
            if attempt > of || wait > LONGEST_WAIT {
                return Err(self.failure(error));
            }
            on_delta(Delta::Retry { attempt, of, wait, cause: &error.detail });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(
        &self,
        request: &ModelRequest<'_>,
        omitted: &Omitted,
        on_delta: OnDelta<'_>,
    ) -> Result<ModelReply, AttemptError> {
        let ModelInner { name, target, endpoint, wire, .. } = &*self.0;
        let (body, path, idle) =
            (self.body(request, omitted)?, wire.path(target), self.idle_timeout());
        on_delta(Delta::Sent);
        let started = Instant::now();
        let response = timeout(idle, endpoint.send(&path, Some(&body))).await;
        let mut events =
            EventStream::new(response.map_err(|_| AttemptError::silence(idle))??, idle);
        let prompt = self.estimate(request, body);

        let mut draft = ReplyDraft::new(on_delta);
        let read = async {
            let mut reported = Usage::default();
            while !draft.complete {
                match events.next().await? {
                    Some(StreamEvent::Json(event)) => wire::read(*wire, &event, &mut draft)?,
                    Some(StreamEvent::Done) => draft.complete = true,
                    None => break,
                }
                let so_far = draft.usage_so_far(prompt, self.max_output_tokens());
                if std::mem::replace(&mut reported, so_far) != so_far {
                    (draft.on_delta)(Delta::Usage(target.facts.priced(so_far, draft.charged)));
                }
                draft.check_limits()?;
            }
            Ok(())
        };
        let endless = |_| AttemptCause::OverLimit.error("it had not ended after two hours");
        let time_left = LONGEST_REPLY.saturating_sub(started.elapsed());
        match timeout(time_left, read).await.map_err(endless)? {
            Ok(()) => events.finish().await,
            // Only the count of tokens can follow the reason for stopping.
            Err(AttemptError { cause: AttemptCause::Transient, .. }) if draft.stop.is_some() => {}
            Err(error) => return Err(error),
        }
        let stop =
            draft.stop.clone().map_or_else(|| wire.end_without_reason(target, &mut draft), Ok)?;

        let usage = target.facts.priced(draft.usage, draft.charged);
        if request.cache_key.is_some() {
            self.0.state.lock().cached_tokens = usage.prompt_tokens();
        }
        let blocks = draft.into_blocks(&request.prefix.tools, |id| {
            self.0.state.lock().prompt.as_ref().is_some_and(|prompt| prompt.history.has_id(id))
        });
        // Ollama, for one, silently drops a call that it cannot parse.
        if blocks.is_empty()
            && stop == StopReason::Done
            && usage.output_tokens > MAX_EMPTY_REPLY_TOKENS
        {
            let written = usage.output_tokens;
            on_delta(Delta::Notice(&format!(
                "{name} wrote {written} tokens, but its server passed on none; it may have dropped a malformed call"
            )));
        }
        let message = Message::assistant(blocks, name);
        // With calls to answer, the conversation is sent again in any case.
        let is_done = stop == StopReason::Paused && message.tool_calls().next().is_some();
        let stop = if is_done { StopReason::Done } else { stop };
        Ok(ModelReply { message, stop, usage })
    }

    /// The prompt's tokens, going by its size, for a reply that ends before they are reported.
    fn estimate(&self, request: &ModelRequest<'_>, body: Vec<Bytes>) -> Usage {
        let mut bytes: usize = body.iter().map(Bytes::len).sum();
        let mut tokens = 0;
        let images = request.messages.iter().flat_map(|message| message.images());
        for image in images.filter(|_| self.reads_images()) {
            bytes = bytes.saturating_sub(image.base64.len());
            tokens += IMAGE_TOKENS;
        }
        tokens += (bytes / BYTES_PER_TOKEN) as u64;
        let cached = request.cache_key.map_or(0, |_| self.0.state.lock().cached_tokens).min(tokens);
        Usage { input_tokens: tokens - cached, cache_read_tokens: cached, ..Usage::default() }
    }

    fn body(
        &self,
        request: &ModelRequest<'_>,
        omitted: &Omitted,
    ) -> Result<Vec<Bytes>, AttemptError> {
        let ModelInner { name, target, wire, .. } = &*self.0;
        let ModelRequest { prefix, messages, cache_key, .. } = *request;
        let mut state = self.0.state.lock();
        let kept = state.prompt.take_if(|_| cache_key.is_some());
        let kept = kept.filter(|prompt| prompt.leads_to(prefix, messages));
        let mut rules =
            kept.as_ref().map_or_else(HistoryRules::default, |prompt| prompt.history.rules.clone());
        let mut is_unchanged = kept.is_some() && rules.alternates == state.alternates;
        if omitted.reasoning || omitted.images || cache_key.is_none() {
            (rules.reasoning_from, is_unchanged) = (messages.len(), false);
        }
        if !self.reads_images() {
            rules.images_from = usize::MAX;
        } else if omitted.images {
            rules.images_from = messages.len();
        }
        let mut prompt =
            kept.filter(|prompt| is_unchanged && prompt.is_final()).unwrap_or_else(|| {
                let rules =
                    HistoryRules { model: name.clone(), alternates: state.alternates, ..rules };
                Prompt::new(*wire, target, prefix, rules, cache_key.is_some())
            });

        let limit = self.max_output_tokens();
        let effort = request.effort.filter(|_| !state.takes_no_effort);
        let asked = request.max_output_tokens;
        let options = RequestOptions {
            effort: effort.and_then(|effort| target.facts.nearest(effort)),
            thinks: target.facts.known.reasoning == Some(true) && !state.takes_no_effort,
            max_output_tokens: asked.map_or(limit, |asked| asked.clamp(1, limit)),
            is_limit_known: asked.or(target.facts.known.max_output_tokens).is_some(),
            cache_key,
        };
        let body = prompt.body(*wire, target, messages, &options);
        if cache_key.is_some() {
            state.prompt = Some(prompt);
        }
        body
    }

    /// Leaves out what the server named in refusing the request, so that the session can go on.
    fn adjust(
        &self,
        error: &AttemptError,
        request: &ModelRequest<'_>,
        omitted: &mut Omitted,
    ) -> Option<&'static str> {
        let mut state = self.0.state.lock();
        let names_any = |words: &[&str], done: &mut bool| {
            error.cause == AttemptCause::Request
                && error.mentions(words)
                && !std::mem::replace(done, true)
        };
        let has_images =
            request.cache_key.is_none() || state.prompt.as_ref().is_some_and(Prompt::has_images);
        let has_effort =
            request.effort.is_some() || self.0.target.facts.known.reasoning == Some(true);
        let replayed = [
            "signature",
            "encrypted",
            "different conversation",
            "thinking block",
            "`thinking`",
            "'reasoning' item",
            "type 'reasoning'",
            "reasoning_content",
        ];
        if names_any(&replayed, &mut omitted.reasoning) {
            Some("leaving out earlier reasoning")
        } else if has_images && names_any(&["image", "vision", "multimodal"], &mut omitted.images) {
            Some("leaving out the images so far")
        } else if names_any(
            &["alternate", "after role 'tool'", "length of 9"],
            &mut state.alternates,
        ) {
            Some("making the roles alternate")
        } else if has_effort
            && names_any(&["effort", "think", "reasoning"], &mut state.takes_no_effort)
        {
            Some("leaving the effort to the model")
        } else {
            None
        }
    }

    fn idle_timeout(&self) -> Duration {
        let provider = &self.0.endpoint.provider;
        let usual = if provider.is_local { LOCAL_IDLE_TIMEOUT } else { IDLE_TIMEOUT };
        provider.settings.idle_timeout.map_or(usual, Seconds::duration)
    }

    fn retries(&self, cause: AttemptCause) -> u32 {
        let provider = &self.0.endpoint.provider;
        let usual = match cause {
            AttemptCause::Unreachable if self.0.endpoint.is_on_this_machine() => MAX_LOCAL_RETRIES,
            AttemptCause::Transient | AttemptCause::Unreachable => MAX_RETRIES,
            _ => return 0,
        };
        provider.settings.max_retries.unwrap_or(usual)
    }

    fn failure(&self, fault: AttemptError) -> ProviderError {
        let kind = match fault.cause {
            AttemptCause::Overflow => ProviderErrorKind::Overflow,
            AttemptCause::Transient
            | AttemptCause::Unreachable
            | AttemptCause::Quota
            | AttemptCause::Malformed
            | AttemptCause::OverLimit => ProviderErrorKind::Unavailable,
            _ => ProviderErrorKind::Rejected,
        };
        let reset_in = fault.wait.filter(|wait| *wait > LONGEST_WAIT);
        let fault = match reset_in {
            Some(wait) => AttemptError {
                detail: format!("{}; it asks for a wait of {} s", fault.detail, wait.as_secs()),
                ..fault
            },
            None => fault,
        };
        let message = self.0.endpoint.explain(&fault, Some(&self.0.target.id));
        ProviderError { kind, message, reset_in }
    }
}

/// Doubles with each attempt, less up to a quarter so that parallel sessions do not retry in step.
fn back_off(attempt: u32) -> Duration {
    let full = FIRST_BACK_OFF.saturating_mul(1 << (attempt - 1).min(16)).min(MAX_BACK_OFF);
    full.mul_f64(1.0 - (RandomState::new().hash_one(attempt) % 250) as f64 / 1000.0)
}
