//! The models that providers say they have. Each listing is kept, to fill in the catalogue.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use super::attempt_error::{AttemptCause, AttemptError};
use super::catalogue;
use super::endpoint::Endpoint;
use super::registry::Providers;
use super::table::Provider;
use super::tier::Tier;
use crate::spec::tree::items;
use crate::spec::{Dialect, ModelSettings, Protocol};
use crate::{files, text};

const TIMEOUT: Duration = Duration::from_secs(20);
/// The time limit for a local server, which may well not be running.
pub const LOCAL_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_PAGES: usize = 20;

pub type Models = BTreeMap<String, ModelSettings>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListingScope {
    /// The models of the providers that can be used now, from the catalogue or else from their
    /// listings.
    Usable,
    /// Every model that is known, of every provider.
    All,
    /// Every model of the usable providers, asked for anew.
    Refresh,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedModel {
    /// `provider:model`.
    pub name: String,
    pub provider: String,
    /// Whether the provider has a key, or needs none.
    pub usable: bool,
    pub failed_eval: bool,
    #[serde(flatten)]
    pub facts: ModelSettings,
}

#[derive(Clone, Debug, Default)]
pub struct ModelListing {
    pub models: Vec<ListedModel>,
    /// One line for each provider that could not be asked.
    pub problems: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CachedListing {
    base_url: String,
    models: Models,
}

impl Providers {
    /// Fetches newer facts about models, which later commands use.
    pub async fn refresh_catalogue(&self) -> Result<()> {
        catalogue::refresh(self.catalogue_url.as_deref(), &self.paths).await
    }

    /// Models that have failed their eval are listed only under `All`.
    pub async fn list(&self, scope: ListingScope) -> ModelListing {
        let mut listing = self.list_with_failures(scope).await;
        let scores = self.scores().map_err(|error| listing.problems.push(format!("{error:#}")));
        let scores = scores.unwrap_or_default();
        for model in &mut listing.models {
            model.failed_eval = scores.get(&model.name).is_some_and(|score| !score.passed);
        }
        listing.models.retain(|model| scope == ListingScope::All || !model.failed_eval);
        listing
    }

    pub(super) async fn list_with_failures(&self, scope: ListingScope) -> ModelListing {
        let each = join_all(self.all().map(|provider| self.list_one(provider, scope))).await;
        let (models, problems): (Vec<_>, Vec<_>) =
            each.into_iter().map(|one| (one.models, one.problems)).unzip();
        ModelListing { models: models.concat(), problems: problems.concat() }
    }

    /// The aliases, and every `provider:model` that is known without asking anybody.
    pub fn known_names(&self) -> Vec<String> {
        let built_in = self.catalogue().models().map(|(provider, id)| format!("{provider}:{id}"));
        let mut names = BTreeSet::from_iter(built_in.chain(self.models.keys().cloned()));
        names.extend(Tier::ALL.map(Tier::name));
        for provider in self.all() {
            let listed = self.cached_listing(&provider).into_keys();
            names.extend(listed.map(|id| format!("{}:{id}", provider.name)));
        }
        catalogue::ALIASES.iter().map(|alias| alias.0.to_string()).chain(names).collect()
    }

    /// Whether the provider answers and takes its key. The error is one line.
    pub async fn check(&self, provider: &Provider) -> Result<()> {
        self.check_key(&self.endpoint(provider.clone())?).await
    }

    pub(super) async fn check_key(&self, endpoint: &Endpoint) -> Result<()> {
        // OpenRouter lists its models to anybody.
        if endpoint.provider.dialect == Dialect::OpenRouter {
            let checked = endpoint.document("/key", None, TIMEOUT).await;
            checked.map_err(|error| anyhow!(endpoint.explain(&error, None)))?;
        }
        let models = listed(endpoint).await?;
        // A full disk is no fault of the provider's.
        let _ = self.save_listing(endpoint, models);
        Ok(())
    }

    async fn list_one(&self, provider: Provider, scope: ListingScope) -> ModelListing {
        let mut problems = Vec::new();
        let source = self.key_source(&provider).map_err(|error| problems.push(error.to_string()));
        let has_key = matches!(source, Ok(Some(_)));
        // Of the local servers that nobody has pointed clyde to, only Ollama is looked for.
        let is_guess = provider.is_local && !provider.has_own_address() && !has_key;
        let is_ollama = provider.protocol == Protocol::Ollama;
        let is_keyless = !provider.needs_key && provider.cloud.is_none();
        let mut usable = has_key || (source.is_ok() && is_keyless && (!is_guess || is_ollama));

        let built_in = self.catalogue().models().filter(|(owner, _)| *owner == provider.name);
        let mut ids: Vec<String> = built_in.map(|(_, id)| id.into()).collect();
        if let Some((usual, small)) = provider.models.filter(|_| !provider.lists_models()) {
            ids.extend([usual, small].map(|id| self.with_model(provider.clone(), id).1));
        }
        let mut models: Vec<_> = ids.into_iter().map(|id| (id, ModelSettings::default())).collect();
        let mut listed = self.cached_listing(&provider);
        let is_unlisted = models.is_empty() && listed.is_empty();
        let is_asked = scope == ListingScope::Refresh || provider.is_local || is_unlisted;
        if usable && is_asked && provider.lists_models() {
            match async { self.refresh(&self.endpoint(provider.clone())?).await }.await {
                Ok(fresh) => listed = fresh,
                Err(_) if is_guess => usable = false,
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        if scope != ListingScope::Usable || models.is_empty() {
            listed.retain(|id, _| models.iter().all(|model| model.0 != *id));
            models.extend(listed);
        }
        for (owner, id) in self.models.keys().filter_map(|name| self.split(name).ok()) {
            if owner.name == provider.name && models.iter().all(|model| model.0 != id) {
                models.push((id, ModelSettings::default()));
            }
        }

        let describe = |(id, listed): (String, ModelSettings)| {
            let mut facts = self.facts(&provider, &id, &|| Some(listed.clone()));
            self.apply_settings(&mut facts, &provider, &id);
            let name = format!("{}:{id}", provider.name);
            let provider = provider.name.clone();
            ListedModel { name, provider, usable, failed_eval: false, facts: facts.known }
        };
        models.retain(|_| usable || scope == ListingScope::All);
        ModelListing { models: models.into_iter().map(describe).collect(), problems }
    }

    async fn refresh(&self, endpoint: &Endpoint) -> Result<Models> {
        self.save_listing(endpoint, listed(endpoint).await?)
    }

    fn save_listing(&self, endpoint: &Endpoint, models: Models) -> Result<Models> {
        // What a local server has is asked each time, since it changes from hour to hour.
        if endpoint.provider.is_local {
            return Ok(models);
        }
        let cached = CachedListing { base_url: endpoint.base_url.clone(), models };
        files::write_cache(&self.listing_file(&endpoint.provider), &cached)?;
        Ok(cached.models)
    }

    /// A listing that is missing, damaged or from another address is as good as none.
    pub(super) fn cached_listing(&self, provider: &Provider) -> Models {
        let cached = files::read_cache::<CachedListing>(&self.listing_file(provider));
        let cached =
            cached.filter(|cached| provider.base_url().is_ok_and(|url| url == cached.base_url));
        cached.map(|cached| cached.models).unwrap_or_default()
    }

    fn listing_file(&self, provider: &Provider) -> PathBuf {
        self.paths.clyde_home.join("models").join(format!("{}.json", escaped(&provider.name)))
    }
}

impl ModelListing {
    pub fn table(&self) -> String {
        let tokens =
            |count: Option<u64>| count.map_or("-".into(), |count| format!("{}k", count / 1000));
        let price = |dollars: Option<f64>| dollars.map_or("-".into(), text::money);
        let row = |model: &ListedModel| {
            let facts = &model.facts;
            let notes = [
                (facts.vision, "images"),
                (facts.reasoning, "reasoning"),
                (Some(!model.usable), "not set up"),
                (Some(model.failed_eval), "failed eval"),
            ];
            let notes: Vec<_> =
                notes.iter().filter(|note| note.0 == Some(true)).map(|note| note.1).collect();
            let (window, limit) = (tokens(facts.context_window), tokens(facts.max_output_tokens));
            let (input, output) = (price(facts.input_price), price(facts.output_price));
            vec![model.name.clone(), window, limit, input, output, notes.join(", ")]
        };
        let header = ["MODEL", "WINDOW", "OUTPUT", "IN/M", "OUT/M", ""];
        text::table(&header, self.models.iter().map(row))
    }
}

fn escaped(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}

pub async fn fetch(endpoint: &Endpoint) -> Result<Models, AttemptError> {
    let provider = &endpoint.provider;
    let (first, field) = match provider.protocol {
        Protocol::Anthropic => ("/v1/models?limit=1000", "data"),
        Protocol::Responses | Protocol::Chat => ("/models", "data"),
        Protocol::Gemini => ("/v1beta/models?pageSize=1000", "models"),
        Protocol::Ollama => ("/api/tags", "models"),
    };
    let limit = if provider.is_local { LOCAL_TIMEOUT } else { TIMEOUT };
    let (mut models, mut path) = (Models::new(), first.to_owned());
    for _ in 0..MAX_PAGES {
        let page = endpoint.document(&path, None, limit).await?;
        if !page.is_object() && !page.is_array() {
            return Err(AttemptCause::Malformed.error("its answer is not a list of models"));
        }
        // Together sends a bare list, and a ChatGPT plan has its own name for it.
        let entries = page.get(field).or(page.get("models")).unwrap_or(&page);
        models.extend(items(entries).iter().filter_map(|entry| describe(entry, provider)));
        path = match (provider.protocol, page["last_id"].as_str(), page["nextPageToken"].as_str()) {
            (Protocol::Anthropic, Some(last), _) if page["has_more"] == true => {
                format!("{first}&after_id={}", escaped(last))
            }
            (Protocol::Gemini, _, Some(token)) if !token.is_empty() => {
                format!("{first}&pageToken={}", escaped(token))
            }
            _ => break,
        };
    }
    Ok(models)
}

/// Reads one entry of any provider's listing. It gives nothing for a model that cannot chat.
fn describe(entry: &Value, provider: &Provider) -> Option<(String, ModelSettings)> {
    let id = ["id", "slug", "name"].iter().find_map(|field| entry[field].as_str())?;
    let id =
        if provider.protocol == Protocol::Gemini { id.trim_start_matches("models/") } else { id };
    let first = |pointers: &[&str]| {
        pointers.iter().filter_map(|pointer| entry.pointer(pointer)).find(|value| !value.is_null())
    };
    let count = |pointers: &[&str]| first(pointers)?.as_u64().filter(|count| *count > 0);
    let flag = |pointers: &[&str]| first(pointers)?.as_bool();
    let lists = |pointer: &str, word: &str| {
        Some(entry.pointer(pointer)?.as_array()?.iter().any(|item| item == word))
    };
    // OpenRouter's prices are for one token, and negative where they vary.
    let price = |name: &str| {
        let each: f64 = entry["pricing"][name].as_str()?.parse().ok()?;
        (each >= 0.0).then(|| (each * 1e12).round() / 1e6)
    };
    let not_for_chat = ["embed", "whisper", "tts", "dall-e", "moderation", "transcribe"];
    if not_for_chat.iter().any(|word| id.contains(word))
        || lists("/supportedGenerationMethods", "generateContent") == Some(false)
        || flag(&["/capabilities/completion_chat"]) == Some(false)
        || entry["lifecycle"] == "retired"
        || entry["visibility"] == "hide"
    {
        return None;
    }
    let facts = ModelSettings {
        same_as: None,
        context_window: count(&[
            "/max_input_tokens",
            "/inputTokenLimit",
            "/context_length",
            "/context_window",
            "/max_context_length",
            "/max_model_len",
        ]),
        max_output_tokens: count(&[
            "/max_tokens",
            "/outputTokenLimit",
            "/top_provider/max_completion_tokens",
            "/max_completion_tokens",
        ]),
        input_price: price("prompt"),
        output_price: price("completion"),
        cache_read_price: price("input_cache_read"),
        cache_write_price: price("input_cache_write"),
        vision: flag(&["/capabilities/image_input/supported", "/capabilities/vision"])
            .or(lists("/architecture/input_modalities", "image")),
        reasoning: flag(&[
            "/capabilities/thinking/types/adaptive/supported",
            "/capabilities/reasoning",
            "/thinking",
        ])
        .or(lists("/supported_parameters", "reasoning")),
    };
    Some((id.into(), facts))
}

async fn listed(endpoint: &Endpoint) -> Result<Models> {
    fetch(endpoint).await.map_err(|error| anyhow!(endpoint.explain(&error, None)))
}
