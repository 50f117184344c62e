//! Storing and removing the keys of `clyde login`.
use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::choose::Providers;
use super::endpoint::Endpoint;
use super::keys::{ApiKey, KeySource, StoredKey, is_plausible, key_file};
use super::table::{Provider, variable};
use crate::error::usage;
use crate::files;

impl Providers {
    /// Where this provider's key would come from. It runs no command.
    pub fn key_source(&self, provider: &Provider) -> Result<Option<KeySource>> {
        Ok(self.key(provider)?.map(|key| key.source))
    }

    /// Every key in the environment, the key file and the settings' headers, to keep out of traces and results.
    pub fn secrets(&self) -> Vec<String> {
        let in_variables = self.key_variables().into_iter().filter_map(|name| variable(&name));
        let stored = self.stored().unwrap_or_default().into_values().map(|stored| stored.key);
        let headers = self.settings.values().flat_map(|provider| &provider.headers);
        let in_headers = headers
            .filter(|(name, _)| crate::redact::names_a_secret(name))
            .map(|(_, value)| value.trim_start_matches("Bearer ").to_owned());
        in_variables.chain(stored).chain(in_headers).collect()
    }

    /// Stores the key once the provider has accepted it, and keeps the models that it listed.
    pub async fn log_in(&self, provider: &Provider, key: &str, check: bool) -> Result<()> {
        let secret = key.trim().to_owned();
        if !is_plausible(&secret) {
            return Err(usage("that is not an API key: a key is one word of ASCII characters"));
        }
        if check {
            let key = ApiKey { source: KeySource::Stored, secret: secret.clone() };
            let endpoint = Endpoint::new(provider.clone(), Some(key), &self.paths)?;
            self.check_key(&endpoint).await.context("the key was not stored")?;
        }
        let stored = StoredKey { key: secret, base_url: provider.base_url()? };
        self.edit_stored(|keys| drop(keys.insert(provider.name.clone(), stored)))
    }

    /// Forgets the stored key of one provider or of all, and returns whose keys went.
    pub fn log_out(&self, provider: Option<&str>) -> Result<Vec<String>> {
        let mut gone: Vec<String> = self.stored()?.into_keys().collect();
        gone.retain(|name| provider.is_none_or(|provider| provider == name));
        if !gone.is_empty() {
            self.edit_stored(|keys| keys.retain(|name, _| !gone.contains(name)))?;
        }
        Ok(gone)
    }

    pub(super) fn key(&self, provider: &Provider) -> Result<Option<ApiKey>> {
        if provider.settings.api_key_command.is_some() {
            return Ok(Some(ApiKey { source: KeySource::Command, secret: String::new() }));
        }
        for name in &provider.key_variables {
            if let Some(secret) = variable(name) {
                return Ok(Some(ApiKey { source: KeySource::Variable(name.clone()), secret }));
            }
        }
        let Some(stored) = self.stored()?.remove(&provider.name) else { return Ok(None) };
        let (name, url) = (&provider.name, provider.base_url()?);
        if stored.base_url != url {
            return Err(usage(format!(
                "the stored key of {name} is for {}, so it is not sent to {url}; run `clyde login {name}` or `clyde logout {name}`",
                stored.base_url
            )));
        }
        Ok(Some(ApiKey { source: KeySource::Stored, secret: stored.key }))
    }

    fn stored(&self) -> Result<BTreeMap<String, StoredKey>> {
        files::read_json(&key_file(&self.paths), |error| self.damaged_keys(&error))
    }

    /// The parser's own message could quote a key.
    fn damaged_keys(&self, error: &serde_json::Error) -> anyhow::Error {
        let (file, line) = (self.paths.shown(&key_file(&self.paths)), error.line());
        usage(format!(
            "{file} is damaged at line {line}; mend it, or delete it and run `clyde login`"
        ))
    }

    fn edit_stored(&self, edit: impl FnOnce(&mut BTreeMap<String, StoredKey>)) -> Result<()> {
        files::update_json(&key_file(&self.paths), |error| self.damaged_keys(&error), edit)
    }
}
