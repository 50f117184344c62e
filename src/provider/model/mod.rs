//! One model, and what is known about it.

mod attempt;
mod retries;

use std::sync::Arc;

use parking_lot::Mutex;

use super::cloud::Cloud;
use super::endpoint::Endpoint;
use super::prompt::Prompt;
use super::wire::{self, Wire, WireTarget};
use super::{Delta, ProviderError};
use crate::conversation::Usage;
use crate::spec::{Dialect, Protocol, is_relayed};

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
    /// That request's size as the provider counted it, which the next request should find in the
    /// cache.
    cached_tokens: u64,
    /// How many blocks of reasoning the provider has dropped. Each reply repeats them all, and only
    /// new ones are worth a notice.
    dropped_reasoning: usize,
}

type OnDelta<'a> = &'a mut (dyn FnMut(Delta<'_>) + Send);

impl Model {
    pub(super) fn new(mut endpoint: Endpoint, target: WireTarget) -> Self {
        let name = format!("{}:{}", endpoint.provider.name, target.id);
        let wire = wire::of(endpoint.provider.protocol);
        let model = &target.facts.name;
        // The clouds refuse the header for a model that lacks the feature.
        let has_feature = model.is_at_least("claude", 4) && !model.line().contains(&"haiku");
        let takes_header = endpoint.provider.protocol == Protocol::Anthropic
            && (target.dialect == Dialect::Anthropic || (target.cloud.is_some() && has_feature));
        // Without this, a model with a budget thinks only before its first call.
        if takes_header && target.facts.has_budget {
            endpoint.add_beta("interleaved-thinking-2025-05-14");
        }
        Self(Arc::new(ModelInner { name, target, endpoint, wire, state: Mutex::default() }))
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

    /// Whether the model reads images, which is assumed unless the opposite is known.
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

    pub fn reasons(&self) -> bool {
        self.0.target.facts.known.reasoning == Some(true)
    }

    /// Whether the model may reason, which is assumed unless the opposite is known.
    pub fn may_reason(&self) -> bool {
        self.0.target.facts.known.reasoning != Some(false)
    }

    /// Whether its provider may have a web search. Behind a gateway, only a try will tell.
    pub fn can_search(&self) -> bool {
        let provider = &self.0.endpoint.provider;
        match (provider.protocol, provider.name.as_str(), provider.dialect) {
            _ if provider.cloud == Some(Cloud::Bedrock) => false,
            (Protocol::Anthropic, ..) if provider.serves_claude() => true,
            (Protocol::Anthropic, _, Dialect::Anthropic) => true,
            (Protocol::Responses, "xai", _) | (Protocol::Responses, _, Dialect::OpenAi) => true,
            (Protocol::Gemini, ..) | (Protocol::Chat, _, Dialect::OpenRouter) => true,
            _ => false,
        }
    }

    /// How it is reached, for a bug report. A gateway's address is left out.
    pub fn description(&self) -> String {
        let Endpoint { provider, key_source, .. } = &self.0.endpoint;
        let key =
            key_source.as_ref().map_or("no key".into(), |source| format!("a key from {source}"));
        let (protocol, dialect, window) =
            (provider.protocol, provider.dialect, self.context_window());
        let place = if provider.has_own_address() { ", at an address of your own" } else { "" };
        let wire = format!("protocol {protocol:?}, dialect {dialect:?}").to_lowercase();
        format!("{}{place}\n{wire}, a window of {window} tokens, {key}", self.name())
    }

    /// Whether there are credentials to send, which for a cloud takes a run of its program.
    pub async fn check_sign_in(&self) -> Result<(), ProviderError> {
        self.0.endpoint.credential(None).await.map(drop).map_err(|error| self.failure(error))
    }
}
