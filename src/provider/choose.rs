//! Making a model ready to use, with its endpoint, limits and prices.

use anyhow::Result;

use super::catalogue::{DEFAULT_LOCAL_WINDOW, MAX_OUTPUT, ModelFacts};
use super::keys::KeySource;
use super::model::Model;
use super::registry::Providers;
use super::table::Provider;
use super::tier::Tier;
use super::wire::WireTarget;
use crate::conversation::Usage;
use crate::error::usage;
use crate::spec::{ModelChoice, ModelSettings, Protocol};

/// The window that ChatGPT plans give most models, until their listing says otherwise.
const PLAN_WINDOW: u64 = 272_000;

/// The error of having no model configured and none to be found. It says what to do.
#[derive(Debug, thiserror::Error)]
#[error(
    "there is no model to use. Give clyde an API key with `clyde login` (or set ANTHROPIC_API_KEY, \
     OPENAI_API_KEY or GEMINI_API_KEY), or run a model on this machine with `clyde models local`. \
     For Bedrock, Vertex or Azure, name the cloud, as in `--model azure:DEPLOYMENT`. \
     To use your own Claude Code or Codex, add `--engine claude` or `--engine codex`."
)]
pub struct NoModel;

impl Providers {
    /// A model ready to use. It fails for an unknown provider or a missing key.
    pub async fn choose(&self, choice: &ModelChoice) -> Result<Model> {
        match Tier::of(choice)? {
            Some(tier) => Ok(self.choose_in_tier(tier, false, None).await?.model),
            None => self.choose_real(choice).await,
        }
    }

    pub(super) async fn choose_real(&self, choice: &ModelChoice) -> Result<Model> {
        let (provider, id) = match self.resolve(choice)? {
            Some(found) => found,
            None => self.running_ollama().await.ok_or(NoModel)?,
        };
        let endpoint = self.endpoint(provider)?;
        let provider = &endpoint.provider;
        let mut facts = self.facts(provider, &id, &|| self.cached_listing(provider).remove(&id));
        if provider.is_local || provider.protocol == Protocol::Ollama {
            // Only the server knows what it has loaded, so it outranks any other source.
            facts.override_with(&self.ask_server(&endpoint, &id).await?);
            facts.known.context_window.get_or_insert(DEFAULT_LOCAL_WINDOW);
        }
        let is_on_plan = endpoint.key_source == Some(KeySource::ChatGpt);
        if is_on_plan {
            let listed = self.cached_listing(provider).remove(&id).and_then(|it| it.context_window);
            facts.known.context_window = listed.or(Some(facts.window().min(PLAN_WINDOW)));
            facts.scale_prices(0.0);
            (facts.known.input_price, facts.known.output_price) = (Some(0.0), Some(0.0));
        }
        let caches_for_an_hour = facts.name.family() == "claude" && provider.caches_for_an_hour();
        if caches_for_an_hour {
            facts.known.cache_write_price = facts.known.input_price.map(|price| 2.0 * price);
        }
        facts.known.max_output_tokens =
            facts.known.max_output_tokens.map(|limit| limit.min(MAX_OUTPUT));
        let is_claude = provider.serves_claude() && provider.protocol == Protocol::Anthropic;
        let limit = self.variables.get("CLAUDE_CODE_MAX_OUTPUT_TOKENS").filter(|_| is_claude);
        if let Some(limit) = limit {
            let invalid =
                || usage("CLAUDE_CODE_MAX_OUTPUT_TOKENS needs a number of tokens, such as 32000");
            let limit = limit.parse().ok().filter(|limit| *limit > 0).ok_or_else(invalid)?;
            facts.known.max_output_tokens = Some(limit);
        }
        let is_limit_set = self.apply_settings(&mut facts, provider, &id);
        let target = WireTarget {
            id,
            facts,
            dialect: provider.dialect,
            cloud: provider.cloud,
            is_local: provider.is_local,
            is_on_plan,
            is_limit_set,
            is_cached: !(is_claude && self.variables.is_on("DISABLE_PROMPT_CACHING")),
            caches_for_an_hour,
        };
        Ok(Model::new(endpoint, target))
    }

    /// What is known of a model that another agent talks to, without asking any provider.
    fn known_facts(&self, name: &str) -> Option<ModelFacts> {
        let (provider, id) = self.split(name).ok()?;
        let mut facts = self.facts(&provider, &id, &|| None);
        self.apply_settings(&mut facts, &provider, &id);
        Some(facts)
    }

    /// The usage of one request that another agent made, with its cost at list prices.
    pub fn priced(&self, name: &str, usage: Usage) -> Usage {
        let unpriced = Usage { requests: 1, unpriced_requests: 1, ..usage };
        self.known_facts(name).map_or(unpriced, |facts| facts.priced(usage, None))
    }

    /// The catalogue's facts. Unless it has this very model, the provider's listing outranks them.
    pub(super) fn facts(
        &self,
        provider: &Provider,
        id: &str,
        listed: &dyn Fn() -> Option<ModelSettings>,
    ) -> ModelFacts {
        let model = self.same_as(provider, id).unwrap_or(id);
        if let Some(facts) = self.catalogue().exact(&provider.name, model) {
            return facts;
        }
        let is_claude = provider.serves_claude() && provider.protocol == Protocol::Anthropic;
        let mut facts = match (is_claude && model == id).then(|| self.stands_for(id)).flatten() {
            Some(claude) => self.catalogue().unpriced(claude),
            // A model on the user's own server may have been cut down or renamed in any way.
            None if provider.is_local && model == id && !id.contains("gpt-oss") => {
                ModelFacts::unknown(id)
            }
            None => self.catalogue().nearest(&provider.name, model),
        };
        facts.scale_prices(provider.route().map_or(1.0, |route| route.price_factor(id)));
        listed().inspect(|listed| facts.override_with(listed));
        facts
    }

    /// Returns whether the settings give an output limit.
    pub(super) fn apply_settings(
        &self,
        facts: &mut ModelFacts,
        provider: &Provider,
        id: &str,
    ) -> bool {
        let names_it = |name: &str| {
            self.split(name).is_ok_and(|found| found.0.name == provider.name && found.1 == id)
        };
        let mut is_limit_set = false;
        for (_, set) in self.models.iter().filter(|(name, _)| names_it(name)) {
            facts.override_with(set);
            is_limit_set |= set.max_output_tokens.is_some();
        }
        is_limit_set
    }
}
