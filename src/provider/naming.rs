//! Working out which provider and model a name stands for, or which to use if none is named.

use anyhow::Result;

use super::catalogue;
use super::cloud::Cloud;
use super::registry::{Providers, provider_and_id};
use super::table::{HEADER_VARIABLES, Provider};
use super::tier::Tier;
use crate::error::usage;
use crate::spec::{ModelChoice, Protocol, is_relayed};
use crate::text;

impl Providers {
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

    pub(super) fn resolve(&self, choice: &ModelChoice) -> Result<Option<(Provider, String)>> {
        let usual = match choice {
            ModelChoice::Named(name) | ModelChoice::Small { displaced: Some(name) } => {
                Some(self.split(name)?)
            }
            ModelChoice::Preferred(name) => match self.split(name) {
                Ok(found) if self.key(&found.0)?.is_some() => Some(found),
                _ => self.first_with_key()?,
            },
            ModelChoice::Automatic | ModelChoice::Small { displaced: None } => {
                self.first_with_key()?
            }
        };
        let is_small = matches!(choice, ModelChoice::Small { .. });
        Ok(usual.map(|(provider, id)| match self.small_model(&provider).filter(|_| is_small) {
            // The small model keeps to the region of the model that it replaces.
            Some(small) => {
                Self { own_model: Some(id), ..self.clone() }.with_model(provider, &small)
            }
            None => (provider, id),
        }))
    }

    pub(super) fn split(&self, name: &str) -> Result<(Provider, String)> {
        let name = name.trim();
        let (provider, id) = match provider_and_id(name) {
            Some((provider, id)) if !id.is_empty() => (provider, id),
            None if name.starts_with("claude-")
                || catalogue::alias(without_window(name)).is_some() =>
            {
                (self.claude_provider(), name)
            }
            None if name.starts_with("gpt-") => ("openai", name),
            None if name.starts_with("gemini-") => {
                (Cloud::of_gemini(&self.variables).map_or("google", Cloud::name), name)
            }
            _ => {
                let hint = text::nearest(name, catalogue::ALIASES.map(|alias| alias.0))
                    .map(|alias| format!(" Did you mean {alias}?"));
                return Err(usage(format!(
                    "{name:?} is not a model's name: write provider:model, or haiku, sonnet or opus. `clyde models` lists them.{}",
                    hint.unwrap_or_default()
                )));
            }
        };
        Ok(self.with_model(self.get(provider)?, id))
    }

    /// The provider as it serves this model, and the model's id there.
    pub(super) fn with_model(&self, provider: Provider, written: &str) -> (Provider, String) {
        let id = self.expand(&provider, written);
        if provider.cloud.is_none() {
            return (provider, id);
        }
        let model = self.same_as(&provider, &id).or_else(|| self.stands_for(&id)).unwrap_or(&id);
        (self.provider_of(&provider.name, Some(model)), id)
    }

    /// The Claude behind a name that does not tell, such as a deployment that replaces an alias.
    pub(super) fn stands_for(&self, id: &str) -> Option<&'static str> {
        let is_set_to_it =
            |variable| self.variables.get(variable).is_some_and(|it| without_window(&it) == id);
        let of_alias = catalogue::ALIASES.into_iter().rfind(|alias| is_set_to_it(alias.2));
        let long = format!("{id}[1m]");
        let is_claude = id.starts_with("arn:") || self.named_models().any(|it| it.ends_with(&long));
        let usual = catalogue::alias("sonnet").filter(|_| is_claude).map(|alias| alias.0);
        of_alias.map(|alias| alias.1).or(usual).filter(|_| !catalogue::has_known_family(id))
    }

    pub(super) fn same_as(&self, provider: &Provider, id: &str) -> Option<&str> {
        let other = self.models.get(&format!("{}:{id}", provider.name))?.same_as.as_deref()?;
        let other =
            other.split_once(':').filter(|it| self.get(it.0).is_ok()).map_or(other, |it| it.1);
        Some(catalogue::alias(other).map_or(other, |alias| alias.0))
    }

    /// The user's own model, and those that Claude Code's variables name.
    fn named_models(&self) -> impl Iterator<Item = String> {
        let variables = ["ANTHROPIC_MODEL"].into_iter().chain(catalogue::ALIASES.map(|it| it.2));
        self.own_model.clone().into_iter().chain(variables.filter_map(|it| self.variables.get(it)))
    }

    fn expand(&self, provider: &Provider, written: &str) -> String {
        if !provider.serves_claude() && provider.protocol != Protocol::Anthropic {
            return written.into();
        }
        let written = without_window(written);
        let id = match catalogue::alias(written) {
            Some((id, variable)) => match self.variables.get(variable) {
                Some(other) if provider.serves_claude() => return without_window(&other).into(),
                _ => id,
            },
            None => written,
        };
        match provider.route().filter(|route| route.cloud == Cloud::Bedrock) {
            Some(route) => route.bedrock_id(id, self.catalogue(), self.named_models()),
            None => id.into(),
        }
    }

    fn small_model(&self, provider: &Provider) -> Option<String> {
        let small = provider.models.map(|models| models.1);
        let is_claude = provider.serves_claude() && small == Some("haiku");
        let by_variable = || self.variables.get("ANTHROPIC_SMALL_FAST_MODEL").filter(|_| is_claude);
        provider.settings.small_model.clone().or_else(by_variable).or(small.map(Into::into))
    }

    fn claude_provider(&self) -> &'static str {
        Cloud::of_claude(&self.variables).map_or("anthropic", Cloud::name)
    }

    fn first_with_key(&self) -> Result<Option<(Provider, String)>> {
        let has_claude_in_cloud = Cloud::of_claude(&self.variables).is_some();
        for provider in self.all() {
            let Some((usual, _)) = provider.models else { continue };
            let is_claude = provider.name == "anthropic";
            // A gateway may take its key in a header of its own.
            let has_gateway =
                || provider.has_own_address() && self.variables.get(HEADER_VARIABLES[0]).is_some();
            if is_claude && (has_claude_in_cloud || has_gateway() || self.key(&provider)?.is_some())
            {
                let provider = self.provider(self.claude_provider());
                let named = self.variables.get("ANTHROPIC_MODEL");
                let named =
                    named.filter(|it| !["default", "opusplan"].contains(&without_window(it)));
                return Ok(Some(self.with_model(provider, named.as_deref().unwrap_or(usual))));
            }
            if provider.name == "google" && Cloud::of_gemini(&self.variables).is_some() {
                return self.split(usual).map(Some);
            }
            if !is_claude && self.key_source(&provider)?.is_some() {
                return Ok(Some(self.with_model(provider, usual)));
            }
        }
        Ok(None)
    }
}

/// Claude Code asks for the long window with `[1m]`, and clyde always uses all of a window.
fn without_window(id: &str) -> &str {
    id.strip_suffix("[1m]").unwrap_or(id)
}
