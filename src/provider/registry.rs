//! The providers that a session can use: the built-in ones, and those that the settings add.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::catalogue::Catalogue;
use super::cloud::Cloud;
use super::endpoint::Endpoint;
use super::table::{self, Provider};
use super::variables::ProviderVariables;
use crate::config::Paths;
use crate::error::usage;
use crate::spec::{ModelSettings, ProviderSettings, Settings};
use crate::text;

/// The built-in providers and those in the settings. Making it does no I/O.
#[derive(Clone)]
pub struct Providers {
    pub(super) settings: Arc<BTreeMap<String, ProviderSettings>>,
    pub(super) models: Arc<BTreeMap<String, ModelSettings>>,
    pub(super) paths: Arc<Paths>,
    pub(super) variables: ProviderVariables,
    /// The clouds that a setting or a variable asks for.
    pub(super) clouds: Vec<Cloud>,
    pub(super) catalogue_url: Option<String>,
    pub(super) catalogue: Arc<OnceLock<Catalogue>>,
    pub(super) search_key_variable: Option<String>,
    /// The model that the settings name.
    pub(super) own_model: Option<String>,
}

impl Providers {
    pub fn new(settings: &Settings, paths: &Paths) -> Self {
        let variables = ProviderVariables(Arc::new(settings.provider_env.clone()));
        let names = settings.model.iter().chain(&settings.fallback_models);
        let names = names.filter_map(|name| Some(provider_and_id(name.trim())?.0));
        let names = names.chain(settings.providers.keys().map(String::as_str));
        let by_variables =
            Cloud::of_claude(&variables).into_iter().chain(Cloud::of_gemini(&variables));
        Self {
            settings: Arc::new(settings.providers.clone()),
            models: Arc::new(settings.models.clone()),
            paths: Arc::new(paths.clone()),
            clouds: names.filter_map(Cloud::named).chain(by_variables).collect(),
            variables,
            catalogue_url: settings.catalogue_url.clone(),
            catalogue: Arc::default(),
            search_key_variable: settings.web_search.key_variable().map(Into::into),
            own_model: settings.model.clone(),
        }
    }

    /// These providers, with the clouds that the named models need.
    pub fn with_models<'a>(&self, names: impl Iterator<Item = &'a str>) -> Self {
        let named = names.filter_map(|name| Some(provider_and_id(name.trim())?.0));
        let clouds = named.filter_map(Cloud::named);
        Self { clouds: self.clouds.iter().copied().chain(clouds).collect(), ..self.clone() }
    }

    pub(super) fn catalogue(&self) -> &Catalogue {
        self.catalogue.get_or_init(|| Catalogue::load(&self.paths))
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

    /// The variables that hold provider keys, to keep from children and out of traces.
    pub fn key_variables(&self) -> Vec<String> {
        let set = self.settings.values().filter_map(|provider| provider.api_key_env.clone());
        let set = set.chain(self.search_key_variable.clone());
        let of_accounts = self.clouds.iter().flat_map(|cloud| cloud.account_variables()).copied();
        table::built_in_key_variables().chain(of_accounts).map(Into::into).chain(set).collect()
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

    pub(super) fn provider(&self, name: &str) -> Provider {
        self.provider_of(name, None)
    }

    pub(super) fn provider_of(&self, name: &str, model: Option<&str>) -> Provider {
        let settings = self.settings.get(name).cloned().unwrap_or_default();
        Provider::new(name, settings, &self.variables, model)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let is_added = |name: &&str| table::built_in_names().all(|built_in| built_in != *name);
        let added = self.settings.keys().map(String::as_str).filter(is_added);
        table::built_in_names().map(|name| name as &str).chain(added)
    }
}

/// Bedrock's own ids say where they belong, and may hold a colon themselves.
pub(super) fn provider_and_id(name: &str) -> Option<(&str, &str)> {
    let start = name.split(':').next().unwrap_or_default();
    let is_bedrock_id = start == "arn" || start.contains("anthropic.claude-");
    if is_bedrock_id { Some((Cloud::Bedrock.name(), name)) } else { name.split_once(':') }
}
