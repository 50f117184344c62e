//! What went wrong with one attempt, and whether another could go better.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptCause {
    /// An overload, a rate limit, or a stream that broke or fell silent.
    Transient,
    Unreachable,
    Certificate,
    /// An answer that is not in the protocol.
    Malformed,
    /// A second reply in a row with no text and no call.
    Empty,
    /// A reply past one of clyde's own limits.
    OverLimit,
    Overflow,
    Key,
    KeyCommand,
    Quota,
    /// The model needs a paid plan.
    NotInPlan,
    /// A ChatGPT plan is used up for now.
    PlanLimit,
    NoSuchModel,
    Request,
}

#[derive(Clone, Debug)]
pub struct AttemptError {
    pub cause: AttemptCause,
    /// The error in the provider's words, on one line.
    pub detail: String,
    /// How long the provider asked clyde to wait.
    pub wait: Option<Duration>,
    /// Whether something in the conversation may be the cause, whatever the server calls it.
    pub may_be_refusal: bool,
    /// The detail before it was shortened.
    whole: String,
    /// All that the provider said, in lower case.
    said: String,
}

const OVERFLOW: [&str; 24] = [
    "prompt is too long",
    "input is too long",
    "context_length_exceeded",
    "exceeds the context window",
    "exceed context limit",
    "exceeds the available context size",
    "exceeds the context length",
    "longer than the context length",
    "maximum context length",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "greater than the context length",
    "request_too_large",
    "maximum prompt length",
    "prompt too long",
    "prompt exceeds max length",
    "exceeded model token limit",
    "context window exceeds limit",
    "context window exceeded",
    "range of input length",
    "longer than the model's context length",
    "maximum allowed input length",
    "maximum allowed content length",
    "prompt token count of",
];
const QUOTA: [&str; 6] = [
    "insufficient_quota",
    "credit balance is too low",
    "billing_error",
    "spend_limit_reached",
    "insufficient balance",
    "requestsperday",
];
const KEY: [&str; 7] = [
    "api key not valid",
    "api_key_invalid",
    "invalid_api_key",
    "authentication_error",
    "security token included in the request",
    "signature we calculated",
    "bearer token has expired",
];
const MODEL: [&str; 9] = [
    "deploymentnotfound",
    "model identifier is invalid",
    "publisher model",
    "model_not_found",
    "invalid model",
    "invalid_model",
    "not a valid model",
    "model not exist",
    "unknown model",
];
/// Inside a stream there is no status, and what is not one of these is worth another try.
const FINAL: [&str; 5] =
    ["invalid_", "_policy", "permission_error", "not_eligible", "unsupported_"];
/// Some servers report what they refuse of a conversation as their own error, or as a missing model.
const REFUSED: [&str; 4] = ["must alternate", "image input", "image_parse_error", "image_too_"];
/// A small request may get through to a busy server where a large one does not.
const BUSY: [&str; 5] =
    ["overloaded", "rate limit", "rate_limit", "capacity", "resource_exhausted"];

impl AttemptCause {
    pub fn error(self, detail: &str) -> AttemptError {
        let (said, whole) = (detail.to_lowercase(), detail.into());
        let may_be_refusal = matches!(self, Self::Request | Self::Empty);
        AttemptError {
            cause: self,
            detail: shortened(detail),
            wait: None,
            may_be_refusal,
            whole,
            said,
        }
    }
}

impl AttemptError {
    pub fn silence(limit: Duration) -> Self {
        AttemptCause::Transient.error(&format!("it was silent for {} s", limit.as_secs_f32()))
    }

    pub fn network(error: reqwest::Error) -> Self {
        let cause =
            if error.is_connect() { AttemptCause::Unreachable } else { AttemptCause::Transient };
        let detail = anyhow::Error::from(error.without_url()).root_cause().to_string();
        if detail.contains("certificate") { AttemptCause::Certificate } else { cause }
            .error(&detail)
    }

    pub fn http(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let parsed: Value = serde_json::from_str(body).unwrap_or_default();
        let parsed = parsed.get(0).unwrap_or(&parsed);
        let said = match header("location").filter(|_| status.is_redirection()) {
            Some(place) => format!("it redirects to {place}, where the key is not sent"),
            None if body.trim_start().starts_with('<') => {
                status.canonical_reason().unwrap_or_default().into()
            }
            None => explanation(parsed).unwrap_or(body.into()),
        };
        let cause = match (header("x-should-retry"), cause_of(Some(status.as_u16()), body)) {
            (Some("true"), cause) if cause != AttemptCause::Overflow => AttemptCause::Transient,
            (Some("false"), AttemptCause::Transient) => AttemptCause::Request,
            (_, cause) => cause,
        };
        let in_milliseconds =
            header("retry-after-ms").and_then(|ms| ms.parse::<f64>().ok()).map(|ms| ms / 1000.0);
        let seconds = in_milliseconds
            .or_else(|| header("retry-after").and_then(seconds_until))
            .or_else(|| delay_in(parsed));
        let detail = format!("HTTP {}: {said}", status.as_u16());
        let error = cause.error(detail.trim_end_matches([':', ' ', '.']));
        Self { wait: seconds.map(duration), said: body.to_lowercase(), ..error }
            .with_status(Some(status.as_u16()))
    }

    /// An error that came inside a stream.
    pub fn in_stream(error: &Value) -> Self {
        let whole = error.to_string();
        let code = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        let status = code.filter(|code| (400..600).contains(code)).map(|code| code as u16);
        let said = whole.to_lowercase();
        let found = cause_of(status, &whole).error(&explanation(error).unwrap_or(whole));
        Self { wait: delay_in(error).map(duration), said, ..found }.with_status(status)
    }

    fn with_status(mut self, status: Option<u16>) -> Self {
        let is_busy = matches!(status, Some(408 | 409 | 429 | 503 | 529)) || self.mentions(&BUSY);
        self.may_be_refusal |= match self.cause {
            AttemptCause::Transient => !is_busy && self.wait.is_none_or(|wait| wait.is_zero()),
            cause => matches!(cause, AttemptCause::NoSuchModel | AttemptCause::Malformed),
        };
        self
    }

    /// Some servers quote the key that they refuse.
    pub fn hiding<'a>(mut self, secrets: impl IntoIterator<Item = &'a String>) -> Self {
        for secret in secrets.into_iter().filter(|secret| secret.len() >= 8) {
            if self.whole.contains(secret) {
                self.whole = self.whole.replace(secret, "[the key]");
                self.detail = shortened(&self.whole);
            }
        }
        self
    }

    pub fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.said.contains(word))
    }

    pub fn number_after(&self, words: &str) -> Option<u64> {
        self.said.split_once(words)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    pub fn adding(self, more: &str) -> Self {
        Self { detail: format!("{}; {more}", self.detail), ..self }
    }
}

fn shortened(detail: &str) -> String {
    text::printable(&text::one_line(detail, 400)).into()
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)
}

fn cause_of(status: Option<u16>, body: &str) -> AttemptCause {
    let body = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    match status {
        _ if says(&["subscription_sharing"]) && says(&["usage_limit_exceeded"]) => {
            AttemptCause::PlanLimit
        }
        Some(429) if says(&["free_tier"]) && says(&["limit: 0"]) => AttemptCause::NotInPlan,
        _ if says(&QUOTA) => AttemptCause::Quota,
        Some(429) => AttemptCause::Transient,
        _ if says(&OVERFLOW) => AttemptCause::Overflow,
        _ if says(&KEY) => AttemptCause::Key,
        _ if says(&MODEL) => AttemptCause::NoSuchModel,
        _ if says(&REFUSED) => AttemptCause::Request,
        // Groq's word for a call that the model wrote badly, which it may not do twice.
        _ if says(&["tool_use_failed"]) => AttemptCause::Transient,
        Some(401) => AttemptCause::Key,
        Some(402) => AttemptCause::Quota,
        Some(404) if says(&["model"]) => AttemptCause::NoSuchModel,
        Some(413) => AttemptCause::Overflow,
        Some(408 | 409 | 500..) => AttemptCause::Transient,
        Some(..=399 | 405) => AttemptCause::Malformed,
        Some(404) if !says(&["image"]) => AttemptCause::Malformed,
        None if !says(&FINAL) => AttemptCause::Transient,
        _ => AttemptCause::Request,
    }
}

/// The provider's message and, from a router, that of the provider behind it.
fn explanation(body: &Value) -> Option<String> {
    let metadata = &body.get("error").unwrap_or(body)["metadata"];
    let upstream = match &metadata["raw"] {
        Value::Null => return message_in(body).map(Into::into),
        Value::String(raw) => serde_json::from_str(raw).unwrap_or_else(|_| raw.as_str().into()),
        parsed => parsed.clone(),
    };
    let upstream = upstream.get(0).unwrap_or(&upstream);
    let said = message_in(upstream).map_or_else(|| upstream.to_string(), Into::into);
    Some(format!("{} said: {said}", metadata["provider_name"].as_str().unwrap_or("its provider")))
}

fn message_in(error: &Value) -> Option<&str> {
    let paths = ["/error/message", "/error", "/message", "/Message", "/detail", ""];
    paths.into_iter().find_map(|path| error.pointer(path)?.as_str())
}

/// `Retry-After` holds seconds or a date.
fn seconds_until(value: &str) -> Option<f64> {
    value.trim().parse().ok().or_else(|| {
        let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(then.duration_since(jiff::Timestamp::now()).as_secs_f64())
    })
}

/// The reset of an OpenAI plan's limit, or Gemini's `RetryInfo`.
fn delay_in(body: &Value) -> Option<f64> {
    let error = body.get("error").unwrap_or(body);
    let until =
        error["resets_at"].as_f64().map(|end| end - jiff::Timestamp::now().as_second() as f64);
    if let Some(seconds) = error["resets_in_seconds"].as_f64().or(until) {
        return Some(seconds);
    }
    let details = error["details"].as_array()?;
    details.iter().find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok())
}
