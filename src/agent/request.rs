//! Requests to the model: a round's own, and side requests such as a summary.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Agent, AgentConfig, repair_record};
use crate::conversation::{Block, Message, Prefix, Usage};
use crate::protocol::Event;
use crate::provider::{
    Delta, Model, ModelReply, ModelRequest, ProviderError, ProviderErrorKind, StopReason,
};
use crate::spec::{Effort, Mode};
use crate::store::{Entry, Window};

/// The session fills in whether there was text, and drops this if nothing has streamed.
const RETRACTED: Event = Event::Retracted { had_text: false };
const LEAST_OUTPUT_TOKENS: u64 = 1_024;

pub(super) enum ModelResponse {
    Reply(Arc<Message>, StopReason),
    Failure(ProviderError),
    Interrupted,
    /// A wait to try again was given up for another model.
    Abandoned,
}

impl Agent<'_> {
    /// Sends the window, and journals the reply or as much of it as was said.
    pub(super) async fn request_reply(
        &mut self,
        follows_empty_reply: bool,
        cancel: &CancellationToken,
    ) -> Result<ModelResponse> {
        let (config, model) = (&self.config, self.models.current().clone());
        self.models.publish(config);
        let window = self.conversation.window();
        let room = model.context_window().saturating_sub(self.conversation.context_tokens());
        let cache_key = cache_key(config, window);
        let known = repair_record::load(&config.context.state, &model, window);
        if known.no_reasoning {
            config.session.warn_once(format!(
                "{} refused its own reasoning, so it is sent none until the next /compact",
                model.name()
            ));
        }
        let request = ModelRequest {
            prefix: &window.prefix,
            messages: &window.messages,
            effort: config.skills.effort().or(config.settings().effort),
            max_output_tokens: (room < model.max_output_tokens())
                .then_some(room.max(LEAST_OUTPUT_TOKENS)),
            cache_key: Some(&cache_key),
            repairs: known.clone(),
            searches: false,
            follows_empty_reply,
        };
        let mut said = String::new();
        let mut on_delta = |delta: Delta<'_>| match delta {
            Delta::Sent => {
                config.session.redaction.look_ahead(&config.context, config.policy());
                // Nothing can change in plan mode, so it needs no snapshot.
                if config.mode() != Mode::Plan {
                    config.session.checkpoints.start_baseline();
                }
            }
            Delta::Text(text) => {
                said.push_str(text);
                config.supervisor.narrate(Event::Text(text.into()));
            }
            Delta::Reasoning(text) => config.supervisor.narrate(Event::Reasoning(text.into())),
            Delta::ToolCall(tool) => {
                config.supervisor.narrate(Event::Activity(format!("Preparing {tool}")))
            }
            Delta::Retry { .. } => {
                said.clear();
                config.supervisor.narrate(RETRACTED);
                report(config, &delta);
            }
            Delta::Notice(_) => report(config, &delta),
            Delta::Usage(_) | Delta::ProbeUsage(_) => {}
        };
        let started = Instant::now();
        let (is_waiting, mut waits) = watch::channel(false);
        let mut follow = |delta: Delta<'_>| {
            if !matches!(delta, Delta::Notice(_) | Delta::Usage(_) | Delta::ProbeUsage(_)) {
                let is_retry = matches!(delta, Delta::Retry { .. });
                is_waiting.send_if_modified(|it| std::mem::replace(it, is_retry) != is_retry);
            }
            on_delta(delta);
        };
        let given_up = async {
            config.until_pause_wanted().await;
            let _ = waits.wait_for(|is_waiting| *is_waiting).await;
        };
        let response = tokio::select! {
            biased;
            response = cancel.run_until_cancelled(traced(config, &model, request, &mut follow)) => response,
            () = given_up => return Ok(ModelResponse::Abandoned),
        };
        if !matches!(response, Some(Err(_))) {
            config.supervisor.count_round(started.elapsed());
        }
        match response {
            Some(Ok(ModelReply { message, stop, usage, repairs, .. })) => {
                if repairs != known {
                    repair_record::save(&config.context.state, &model, window, repairs);
                }
                let message = Arc::new(message);
                let entry = (!message.blocks.is_empty()).then(|| Entry::Message(message.clone()));
                let counted = window.messages.len() + entry.iter().len();
                self.conversation.context_usage.take_report(counted, usage);
                self.conversation
                    .commit_charged(entry.into_iter().collect(), Some((model.name(), usage)))?;
                Ok(ModelResponse::Reply(message, stop))
            }
            Some(Err(failure)) => {
                config.supervisor.narrate(RETRACTED);
                Ok(ModelResponse::Failure(failure))
            }
            None => {
                if !said.trim().is_empty() {
                    let partial = Message::assistant(vec![Block::Text(said)], model.name());
                    self.conversation.commit(vec![Entry::Message(Arc::new(partial))])?;
                }
                Ok(ModelResponse::Interrupted)
            }
        }
    }

    /// Asks the model one thing, with no tools and outside the conversation.
    pub async fn ask_model(&mut self, instructions: &str, text: &str) -> Result<String> {
        let answer = side_request(&self.config, self.models.current(), instructions, text).await;
        self.conversation.commit_side_charges()?;
        Ok(answer?)
    }
}

/// A fork has its parent's project and prefix, so it is routed to the same cache.
pub(super) fn cache_key(config: &AgentConfig, window: &Window) -> String {
    let project = config.context.paths.project.main.as_os_str().as_encoded_bytes();
    let hash = blake3::Hasher::new().update(project).update(window.basis.as_bytes()).finalize();
    hash.to_hex()[..32].into()
}

pub(super) async fn side_request(
    config: &AgentConfig,
    model: &Model,
    instructions: &str,
    text: &str,
) -> Result<String, ProviderError> {
    side_request_with(config, model, instructions, text, false).await
}

pub(super) async fn side_request_with(
    config: &AgentConfig,
    model: &Model,
    instructions: &str,
    text: &str,
    searches: bool,
) -> Result<String, ProviderError> {
    let request = ModelRequest {
        prefix: &Arc::new(Prefix { system: instructions.into(), tools: Vec::new() }),
        messages: &[Arc::new(Message::user(vec![Block::Text(text.into())]))],
        effort: Some(Effort::Low),
        max_output_tokens: Some(model.max_output_tokens().min(model.context_window() / 5)),
        cache_key: None,
        repairs: repair_record::load(&config.context.state, model, &Window::default()),
        searches,
        follows_empty_reply: false,
    };
    let reply = traced(config, model, request, &mut |delta| report(config, &delta)).await?;
    config.session.costs.charge_later(model.name(), reply.usage);
    match reply.stop {
        StopReason::Refused(message) => Err(ProviderErrorKind::Rejected.because(message)),
        _ => Ok(reply.message.text()),
    }
}

/// What a provider has counted of a reply that is not finished. It is charged however that ends.
struct UnfinishedUsage<'a> {
    config: &'a AgentConfig,
    model: &'a Model,
    usage: Option<Usage>,
}

impl UnfinishedUsage<'_> {
    fn follow(&mut self, delta: &Delta<'_>) {
        match delta {
            Delta::Usage(usage) => self.usage = Some(*usage),
            Delta::ProbeUsage(usage) => {
                self.config.session.costs.charge_later(self.model.name(), *usage)
            }
            Delta::Retry { .. } => self.charge(),
            _ => {}
        }
    }

    fn charge(&mut self) {
        if let Some(usage) = self.usage.take() {
            self.config.session.costs.charge_later(self.model.name(), usage);
        }
    }
}

impl Drop for UnfinishedUsage<'_> {
    fn drop(&mut self) {
        self.charge();
    }
}

pub(super) async fn traced(
    config: &AgentConfig,
    model: &Model,
    request: ModelRequest<'_>,
    on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
) -> Result<ModelReply, ProviderError> {
    let (started, is_side) = (Instant::now(), request.cache_key.is_none());
    let mut unfinished = UnfinishedUsage { config, model, usage: None };
    let mut follow = |delta: Delta<'_>| {
        unfinished.follow(&delta);
        on_delta(delta);
    };
    let reply = model.stream(request, &mut follow).await;
    let mut fields = json!({"model": model.name(), "ms": started.elapsed().as_millis()});
    match &reply {
        Ok(reply) => {
            unfinished.usage = None;
            fields["usage"] = json!(reply.usage);
            fields["stop"] = format!("{:?}", reply.stop).to_lowercase().into();
        }
        Err(failure) => fields["error"] = failure.message.as_str().into(),
    }
    config.trace("api", if is_side { "side request" } else { "request" }, fields);
    reply
}

fn report(config: &AgentConfig, delta: &Delta<'_>) {
    let notice = match delta {
        Delta::Retry { attempt, of, wait, cause } => {
            config.trace("api", "retry", json!({"attempt": attempt, "cause": cause}));
            match wait.as_secs_f64() {
                0.0 => format!("{cause}; retry {attempt} of {of}"),
                seconds => format!("{cause}; retry {attempt} of {of} in {seconds:.1}s"),
            }
        }
        Delta::Notice(text) => (*text).into(),
        _ => return,
    };
    config.warn(notice);
    if matches!(delta, Delta::Retry { wait, .. } if !wait.is_zero()) {
        config.emit(Event::Activity("Waiting to try again".into()));
    }
}
