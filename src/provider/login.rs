//! Finding a provider's key, and storing and removing those of `clyde login`.

use anyhow::{Context, Result};

use super::chatgpt;
use super::endpoint::Endpoint;
use super::keys::{
    ApiKey, Credential, KeySource, StoredKey, edit_stored_keys, is_plausible, stored_keys,
};
use super::registry::Providers;
use super::table::{HEADER_VARIABLES, Provider, headers_in, secret_in};
use crate::error::usage;

/// What `clyde logout` has done.
pub struct LoggedOut {
    pub providers: Vec<String>,
    /// Whether one of them had a ChatGPT sign-in.
    pub had_sign_in: bool,
    pub warning: Option<String>,
}

impl Providers {
    /// Where this provider's key would come from. It runs no command.
    pub fn key_source(&self, provider: &Provider) -> Result<Option<KeySource>> {
        if provider.cloud.is_some() && !self.is_chosen(provider)? {
            return Ok(None);
        }
        Ok(self.key(provider)?.map(|key| key.source))
    }

    /// Every key in the environment, the key file and the headers, to keep out of traces and results.
    pub fn secrets(&self) -> Vec<String> {
        let names = self.key_variables().into_iter();
        let names = names.filter(|name| !HEADER_VARIABLES.contains(&name.as_str()));
        let in_variables = names.filter_map(|name| self.variables.get(&name));
        let stored = stored_keys(&self.paths).unwrap_or_default().into_values();
        let stored = stored.flat_map(|it| [Some(it.key), it.chatgpt.map(|it| it.refresh_token)]);
        let lists = HEADER_VARIABLES.into_iter().filter_map(|name| self.variables.get(name));
        let set = self.settings.values().flat_map(|provider| provider.headers.clone());
        let in_headers = set
            .chain(lists.flat_map(|list| headers_in(&list)))
            .filter_map(|(name, value)| secret_in(&name, &value));
        in_variables.chain(stored.flatten()).chain(in_headers).collect()
    }

    /// Stores the key once the provider has accepted it, and keeps the models that it listed.
    /// The text says what is left to do about a ChatGPT sign-in that the key replaces.
    pub async fn log_in(
        &self,
        provider: &Provider,
        key: &str,
        check: bool,
    ) -> Result<Option<String>> {
        let secret = key.trim().to_owned();
        if !is_plausible(&secret) {
            return Err(usage("that is not an API key: a key is one ASCII word of at most 16 KiB"));
        }
        if check && provider.lists_models() {
            let credential = Some(Credential::of(secret.clone()));
            let key = ApiKey { source: KeySource::Stored, credential };
            let endpoint = Endpoint::new(provider.clone(), Some(key), &self.paths)?;
            self.check_key(&endpoint).await.context("the key was not stored")?;
        }
        let stored = StoredKey { key: secret, base_url: provider.key_address()?, chatgpt: None };
        let warning = self.log_out(Some(&provider.name)).await?.warning;
        edit_stored_keys(&self.paths, |keys| drop(keys.insert(provider.name.clone(), stored)))?;
        Ok(warning)
    }

    /// Forgets the stored key of one provider or of all.
    pub async fn log_out(&self, provider: Option<&str>) -> Result<LoggedOut> {
        let mut gone = stored_keys(&self.paths)?;
        gone.retain(|name, _| provider.is_none_or(|provider| provider == name));
        let had_sign_in = gone.values().any(|stored| stored.chatgpt.is_some());
        let warning = if had_sign_in { chatgpt::sign_out(&self.paths).await? } else { None };
        if !gone.is_empty() {
            edit_stored_keys(&self.paths, |keys| keys.retain(|name, _| !gone.contains_key(name)))?;
        }
        Ok(LoggedOut { providers: gone.into_keys().collect(), had_sign_in, warning })
    }

    /// Whether the user has asked for this cloud, by a setting, a variable or a login.
    pub(super) fn is_chosen(&self, provider: &Provider) -> Result<bool> {
        Ok(provider.cloud.is_some_and(|cloud| self.clouds.contains(&cloud))
            || stored_keys(&self.paths)?.contains_key(&provider.name))
    }

    pub(super) fn key(&self, provider: &Provider) -> Result<Option<ApiKey>> {
        let fetched_later = |source| ApiKey { source, credential: None };
        if provider.settings.api_key_command.is_some() {
            return Ok(Some(fetched_later(KeySource::Command)));
        }
        for name in &provider.key_variables {
            if let Some(secret) = self.variables.get(name) {
                let credential = Some(Credential::of(secret));
                return Ok(Some(ApiKey { source: KeySource::Variable(name.clone()), credential }));
            }
        }
        let Some(stored) = stored_keys(&self.paths)?.remove(&provider.name) else {
            let route = provider.route().filter(|route| !route.skips_sign_in());
            return Ok(route.map(|_| fetched_later(KeySource::Cloud)));
        };
        let (name, url) = (&provider.name, provider.key_address()?);
        if stored.base_url != url {
            return Err(usage(format!(
                "the stored key of {name} is for {}, so it is not sent to {url}; run `clyde login {name}` or `clyde logout {name}`",
                stored.base_url
            )));
        }
        let source = if stored.chatgpt.is_some() { KeySource::ChatGpt } else { KeySource::Stored };
        Ok(Some(ApiKey { source, credential: Some(stored.credential()) }))
    }
}
