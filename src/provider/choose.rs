//! From a model's name, or none, to a model that is ready to use.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::catalogue::{self, DEFAULT_LOCAL_WINDOW, MAX_OUTPUT, ModelFacts};
use super::endpoint::Endpoint;
use super::model::Model;
use super::table::{self, Provider};
use super::tier::Tier;
use super::wire::WireTarget;
use crate::config::Paths;
use crate::error::usage;
use crate::spec::{ModelChoice, ModelSettings, Protocol, ProviderSettings, Settings, is_relayed};
use crate::text;

/// The built-in providers and those in the settings. Making it does no I/O.
#[derive(Clone)]
pub struct Providers {
    pub(super) settings: Arc<BTreeMap<String, ProviderSettings>>,
    pub(super) models: Arc<BTreeMap<String, ModelSettings>>,
    pub(super) paths: Arc<Paths>,
}

/// The error of having no model configured and none to be found. It says what to do.
#[derive(Debug, thiserror::Error)]
#[error(
    "there is no model to use. Give clyde an API key with `clyde login` (or set ANTHROPIC_API_KEY, \
     OPENAI_API_KEY or GEMINI_API_KEY), or run a model on this machine with `clyde models local`."
)]
pub struct NoModel;

impl Providers {
    pub fn new(settings: &Settings, paths: &Paths) -> Self {
        Self {
            settings: Arc::new(settings.providers.clone()),
            models: Arc::new(settings.models.clone()),
            paths: Arc::new(paths.clone()),
        }
    }

    /// The built-in providers, and then those that the settings add.
    pub fn all(&self) -> impl Iterator<Item = Provider> {
        self.names().map(|name| self.provider(name))
    }

    pub fn get(&self, name: &str) -> Result<Provider> {
        let name =
            if name == "gemini" && !self.settings.contains_key(name) { "google" } else { name };
        let Some(name) = self.names().find(|known| known.eq_ignore_ascii_case(name)) else {
            let hint = match text::nearest(name, self.names()) {
                Some(nearest) => format!("did you mean {nearest}?"),
                None => format!("there are {}", self.names().collect::<Vec<_>>().join(", ")),
            };
            return Err(usage(format!("there is no provider {name:?}; {hint}")));
        };
        Ok(self.provider(name))
    }

    fn provider(&self, name: &str) -> Provider {
        Provider::new(name, self.settings.get(name).cloned().unwrap_or_default())
    }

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
        let mut facts = self.facts(provider, &id);
        if provider.is_local || provider.protocol == Protocol::Ollama {
            // Only the server knows what it has loaded, so it outranks any other source.
            facts.override_with(&self.ask_server(&endpoint, &id).await?);
            facts.known.context_window.get_or_insert(DEFAULT_LOCAL_WINDOW);
        }
        facts.known.max_output_tokens =
            facts.known.max_output_tokens.map(|limit| limit.min(MAX_OUTPUT));
        self.apply_settings(&mut facts, provider, &id);
        let target =
            WireTarget { id, facts, dialect: provider.dialect, is_local: provider.is_local };
        Ok(Model::new(endpoint, target))
    }

    /// The `provider:model` that a choice stands for, without any network call or key.
    pub fn full_name(&self, choice: &ModelChoice) -> Option<String> {
        if let Some(tier) = Tier::of(choice).ok()? {
            return Some(tier.name());
        }
        let (provider, id) = self.resolve(choice).ok()??;
        Some(format!("{}:{id}", provider.name))
    }

    /// Fails for a name that is no model's, as a launch would.
    pub fn check_name(&self, choice: &ModelChoice) -> Result<()> {
        match (Tier::of(choice)?, choice) {
            (None, ModelChoice::Named(name)) => self.split(name).map(drop),
            _ => Ok(()),
        }
    }

    /// Whether both are names of models, whose requests end up in the same place.
    pub fn share_provider(&self, one: &str, other: &str) -> bool {
        let provider = |name| self.split(name).ok().map(|(it, id)| (it.name, is_relayed(&id)));
        provider(one).is_some_and(|it| Some(it) == provider(other))
    }

    /// The variables that hold provider keys, to keep from children and out of traces.
    pub fn key_variables(&self) -> Vec<String> {
        let set = self.settings.values().filter_map(|provider| provider.api_key_env.clone());
        table::built_in_key_variables().map(Into::into).chain(set).collect()
    }

    pub(super) fn endpoint(&self, provider: Provider) -> Result<Endpoint> {
        let key = self.key(&provider)?;
        if key.is_none() && provider.needs_key {
            let (name, variables) = (&provider.name, provider.key_variables.join(" or "));
            return Err(usage(format!(
                "{name} needs an API key: run `clyde login {name}`, or set {variables}"
            )));
        }
        Endpoint::new(provider, key, &self.paths)
    }

    /// The built-in facts or, failing those, the ones in the listing that was last fetched.
    fn facts(&self, provider: &Provider, id: &str) -> ModelFacts {
        let mut facts = ModelFacts::built_in(&provider.name, id).unwrap_or_default();
        if !facts.has_price()
            && let Some(listed) = self.cached_listing(provider).get(id)
        {
            facts.override_with(listed);
        }
        facts
    }

    pub(super) fn apply_settings(&self, facts: &mut ModelFacts, provider: &Provider, id: &str) {
        let names_it = |name: &str| {
            self.split(name).is_ok_and(|found| found.0.name == provider.name && found.1 == id)
        };
        for (_, set) in self.models.iter().filter(|(name, _)| names_it(name)) {
            facts.override_with(set);
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let is_added = |name: &&str| table::built_in_names().all(|built_in| built_in != *name);
        let added = self.settings.keys().map(String::as_str).filter(is_added);
        table::built_in_names().map(|name| name as &str).chain(added)
    }

    fn resolve(&self, choice: &ModelChoice) -> Result<Option<(Provider, String)>> {
        let usual = match choice {
            ModelChoice::Named(name) | ModelChoice::Small { displaced: Some(name) } => {
                Some(self.split(name)?)
            }
            ModelChoice::Automatic | ModelChoice::Small { displaced: None } => {
                self.first_with_key()?
            }
        };
        Ok(usual.map(|(provider, id)| {
            let is_small = matches!(choice, ModelChoice::Small { .. });
            let small = provider.settings.small_model.as_ref().filter(|_| is_small);
            let id = expand(&provider, small.unwrap_or(&id));
            (provider, id)
        }))
    }

    fn first_with_key(&self) -> Result<Option<(Provider, String)>> {
        for provider in self.all() {
            if let Some(id) = provider.default_model
                && self.key(&provider)?.is_some()
            {
                return Ok(Some((provider, id.into())));
            }
        }
        Ok(None)
    }

    pub(super) fn split(&self, name: &str) -> Result<(Provider, String)> {
        let name = name.trim();
        let families = [("claude-", "anthropic"), ("gpt-", "openai"), ("gemini-", "google")];
        let family =
            families.iter().find(|(start, _)| name.starts_with(start)).map(|found| found.1);
        let (provider, id) = match (name.split_once(':'), family) {
            (Some((provider, id)), _) if !id.is_empty() => (provider, id),
            (None, Some(provider)) => (provider, name),
            _ if catalogue::alias(name).is_some() => ("anthropic", name),
            _ => {
                let hint = text::nearest(name, catalogue::ALIASES.map(|(alias, _)| alias))
                    .map(|alias| format!(" Did you mean {alias}?"));
                return Err(usage(format!(
                    "{name:?} is not a model's name: write provider:model, or haiku, sonnet or opus. `clyde models` lists them.{}",
                    hint.unwrap_or_default()
                )));
            }
        };
        let provider = self.get(provider)?;
        let id = expand(&provider, id);
        Ok((provider, id))
    }
}

fn expand(provider: &Provider, id: &str) -> String {
    catalogue::alias(id).filter(|_| provider.protocol == Protocol::Anthropic).unwrap_or(id).into()
}
