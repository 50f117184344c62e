//! Sending a request until it is answered: waiting out failures, and repairing what is refused.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use super::attempt::Listening;
use super::{Model, ModelInner, OnDelta};
use crate::conversation::{Block, Context, Message};
use crate::provider::attempt_error::{AttemptCause, AttemptError};
use crate::provider::repairs::RepairSearch;
use crate::provider::{Delta, ModelReply, ModelRequest, ProviderError, ProviderErrorKind};
use crate::text;

const MAX_RETRIES: u32 = 6;
/// A server on this machine that is not running seldom starts by itself.
const MAX_LOCAL_RETRIES: u32 = 2;
const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
const MAX_BACK_OFF: Duration = Duration::from_secs(16);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const PROBE: &str = "This only checks that the request is accepted. Reply with OK.";
const REWIND: &str = "if a message is the cause, /rewind goes back before it";

impl Model {
    /// Sends the request, retrying and repairing as needed. Dropping the future cancels it.
    pub async fn stream(
        &self,
        mut request: ModelRequest<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<ModelReply, ProviderError> {
        let mut search = RepairSearch::new(request.messages, self.name(), request.repairs.clone());
        loop {
            let error = match self.send(&request, false, on_delta).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let Some(change) = search.next(&error, &self.sent_options(&request)) else {
                return match error.may_be_refusal && search.has_history() {
                    true => Box::pin(self.guess(request, search, error, on_delta)).await,
                    false => Err(self.failure(error)),
                };
            };
            request.repairs = search.repairs.clone();
            request.max_output_tokens = search.affordable.or(request.max_output_tokens);
            announce(search.tries, RepairSearch::MAX_TRIES, &error, change, on_delta);
        }
    }

    /// Retries passing failures. While a repair is being guessed, a failure that may be a refusal
    /// is not retried.
    async fn send(
        &self,
        request: &ModelRequest<'_>,
        is_guess: bool,
        on_delta: OnDelta<'_>,
    ) -> Result<ModelReply, AttemptError> {
        let mut attempt = 0;
        loop {
            let error = match self.attempt(request, Listening::ToTheEnd, on_delta).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            attempt += 1;
            let (of, wait) =
                (self.retries(error.cause), error.wait.unwrap_or_else(|| back_off(attempt)));
            if attempt > of || wait > LONGEST_WAIT || (is_guess && error.may_be_refusal) {
                return Err(error);
            }
            on_delta(Delta::Retry { attempt, of, wait, cause: &error.detail });
            tokio::time::sleep(wait).await;
        }
    }

    /// Looks for the cause of an error that names none: in the images and the reasoning, and then in
    /// either the new text or the older part.
    async fn guess(
        &self,
        mut request: ModelRequest<'_>,
        search: RepairSearch<'_>,
        error: AttemptError,
        on_delta: OnDelta<'_>,
    ) -> Result<ModelReply, ProviderError> {
        let failure = self.failure(error.clone());
        let mut guesses = search.guesses(&self.sent_options(&request));
        let first_at_text = guesses.len();
        guesses.extend(search.guesses_at_new_text());
        let of = guesses.len() as u32;
        for tried in 0..=guesses.len() {
            // In an outage a guess would work by chance, and what it gave up would stay lost.
            if error.cause != AttemptCause::Request
                && !self.accepts(&search.last_request_text(), &request, on_delta).await
            {
                return Err(failure);
            }
            if tried == first_at_text && self.accepts(&search.new_text(), &request, on_delta).await
            {
                // A model that has nothing to say is no reason to give up its history.
                let has_cure = error.cause != AttemptCause::Empty;
                return Err(if has_cure { in_older_part(failure, on_delta) } else { failure });
            }
            let Some((repairs, change)) = guesses.get(tried) else { break };
            announce(tried as u32 + 1, of, &error, change, on_delta);
            request.repairs = repairs.clone();
            match self.send(&request, true, on_delta).await {
                Ok(reply) => return Ok(reply),
                Err(other) if !other.may_be_refusal => return Err(self.failure(other)),
                Err(_) => {}
            }
        }
        Err(failure.kind.because(format!("{}; {REWIND}", failure.message)))
    }

    /// Whether the provider starts a reply to this text alone.
    async fn accepts(&self, said: &str, request: &ModelRequest<'_>, on_delta: OnDelta<'_>) -> bool {
        let said = text::head_and_tail(said, self.context_window() as usize).into_owned();
        let blocks = vec![Block::Text(said), Block::Context(Context::new("probe", PROBE))];
        let messages = [Arc::new(Message::user(blocks))];
        let mut probe = ModelRequest { messages: &messages, ..request.clone() };
        (probe.repairs.without_results, probe.repairs.without_text) = Default::default();
        let reply = self.attempt(&probe, Listening::UntilAccepted, &mut |_| {}).await;
        reply.inspect(|reply| on_delta(Delta::ProbeUsage(reply.usage))).is_ok()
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

    pub(super) fn failure(&self, fault: AttemptError) -> ProviderError {
        let kind = match fault.cause {
            AttemptCause::Overflow => ProviderErrorKind::Overflow,
            AttemptCause::Transient
            | AttemptCause::Unreachable
            | AttemptCause::Quota
            | AttemptCause::NotInPlan
            | AttemptCause::PlanLimit
            | AttemptCause::Malformed
            | AttemptCause::Empty
            | AttemptCause::OverLimit => ProviderErrorKind::Unavailable,
            _ => ProviderErrorKind::Rejected,
        };
        let ModelInner { target, endpoint, .. } = &*self.0;
        let is_limit = fault.cause == AttemptCause::PlanLimit;
        let reset_in =
            fault.wait.filter(|wait| *wait > LONGEST_WAIT || (is_limit && !wait.is_zero()));
        let fault = match reset_in {
            Some(wait) if is_limit => fault.adding(&format!("it resets {}", reset_time(wait))),
            Some(wait) => fault.adding(&format!("it asks for a wait of {} s", wait.as_secs())),
            None => fault,
        };
        let usual = endpoint.provider.models.filter(|it| it.0 == target.id && it.1 != target.id);
        let stand_in = usual.filter(|_| fault.cause == AttemptCause::NotInPlan);
        let stand_in = stand_in.map(|(_, small)| format!("{}:{small}", endpoint.provider.name));
        ProviderError {
            kind,
            message: endpoint.explain(&fault, Some(&target.id)),
            reset_in,
            stand_in,
        }
    }
}

fn announce(attempt: u32, of: u32, error: &AttemptError, change: &str, on_delta: OnDelta<'_>) {
    let cause = &format!("{}; {change}", error.detail);
    on_delta(Delta::Retry { attempt, of, wait: Duration::ZERO, cause });
}

/// The error that leads to a compaction.
fn in_older_part(
    ProviderError { message, .. }: ProviderError,
    on_delta: OnDelta<'_>,
) -> ProviderError {
    on_delta(Delta::Notice(&format!(
        "{message}; it accepts what is new alone, so compacting may help"
    )));
    ProviderErrorKind::Overflow.because(format!("{message}; {REWIND}"))
}

fn reset_time(wait: Duration) -> String {
    let then = jiff::Timestamp::now() + wait.min(Duration::from_secs(400 * 86_400));
    then.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("on %a %-d %b at %R").to_string()
}

/// Doubles with each attempt, less up to a quarter so that parallel sessions do not retry in step.
fn back_off(attempt: u32) -> Duration {
    let full = FIRST_BACK_OFF.saturating_mul(1 << (attempt - 1).min(16)).min(MAX_BACK_OFF);
    full.mul_f64(1.0 - (RandomState::new().hash_one(attempt) % 250) as f64 / 1000.0)
}
