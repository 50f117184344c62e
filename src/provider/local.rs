//! Models on this machine: what a local server has loaded, what would fit, and pulling one.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::attempt_error::{AttemptCause, AttemptError};
use super::catalogue::DEFAULT_LOCAL_WINDOW;
use super::endpoint::Endpoint;
use super::events::{EventStream, StreamEvent};
use super::listing::{self, LOCAL_TIMEOUT};
use super::registry::Providers;
use super::table::Provider;
use crate::spec::tree::items;
use crate::spec::{ModelSettings, Protocol, is_relayed};
use crate::text;

/// Models in Ollama's library that call tools, with the size of the download in megabytes.
const SUGGESTED: [(&str, u64); 9] = [
    ("qwen3:1.7b", 1_400),
    ("qwen3:4b", 2_500),
    ("qwen3:8b", 5_200),
    ("qwen3:14b", 9_300),
    ("gpt-oss:20b", 14_000),
    ("devstral:24b", 14_000),
    ("qwen3-coder:30b", 19_000),
    ("qwen3:32b", 20_000),
    ("gpt-oss:120b", 65_000),
];
/// Checking a large download's digest is silent.
const PULL_IDLE_TIMEOUT: Duration = Duration::from_secs(900);
const MAX_MODELS_TRIED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fit {
    Relax,
    Balance,
    Hard,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LocalModel {
    /// The model's name in Ollama.
    pub name: String,
    pub download_bytes: u64,
    pub memory_bytes: u64,
    pub fit: Fit,
    pub installed: bool,
}

/// One line of a pull's progress. The counts are of the layer being fetched.
pub struct PullProgress<'a> {
    pub status: &'a str,
    pub done: u64,
    pub total: u64,
}

/// The machine's memory, or its container's share of it.
pub fn memory_bytes() -> u64 {
    #[cfg(target_os = "linux")]
    let physical = {
        let system = rustix::system::sysinfo();
        u64::from(system.mem_unit).saturating_mul(system.totalram as _)
    };
    // SAFETY: sysconf only reads the system's configuration. rustix has no such call for macOS.
    #[cfg(not(target_os = "linux"))]
    let physical =
        unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let share = text::read("/sys/fs/cgroup/memory.max".as_ref()).unwrap_or_default();
    physical.min(share.trim().parse().unwrap_or(u64::MAX))
}

/// The models that fit in three quarters of this much memory, smallest first.
pub fn fitting(memory: u64, installed: &[(String, u64)]) -> Vec<LocalModel> {
    let budget = memory / 4 * 3;
    let is_new = |name: &str| installed.iter().all(|model| model.0 != name);
    let suggested = SUGGESTED.iter().filter(|model| is_new(model.0));
    let suggested = suggested.map(|&(name, size)| (name, size * 1_000_000));
    let rate = |(name, download_bytes): (&str, u64)| {
        // Besides its weights, a model needs memory for its context.
        let memory_bytes = download_bytes.saturating_add(download_bytes / 10 + 1_500_000_000);
        let limits =
            [(budget / 2, Fit::Relax), (budget / 5 * 4, Fit::Balance), (budget, Fit::Hard)];
        let (_, fit) = limits.into_iter().find(|(limit, _)| memory_bytes <= *limit)?;
        let installed = !is_new(name);
        Some(LocalModel { name: name.into(), download_bytes, memory_bytes, fit, installed })
    };
    let all = installed.iter().map(|(name, size)| (name.as_str(), *size)).chain(suggested);
    let mut models: Vec<_> = all.filter_map(rate).collect();
    models.sort_by_key(|model| model.memory_bytes);
    models
}

impl Fit {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl LocalModel {
    /// Describes the model for a picker, which has no headings to say what each size is.
    pub fn summary(&self) -> String {
        let download = format!("{} download", size(self.download_bytes));
        let source = if self.installed { "installed" } else { &download };
        format!("{source} · {} of memory · {}", size(self.memory_bytes), self.fit.name())
    }

    fn cells(&self) -> Vec<String> {
        let state = if self.installed { "installed" } else { "" };
        let (download, memory) = (size(self.download_bytes), size(self.memory_bytes));
        vec![self.name.clone(), download, memory, self.fit.name(), state.into()]
    }
}

fn size(bytes: u64) -> String {
    format!("{:.1} GB", bytes as f64 / 1e9)
}

pub fn table(models: &[LocalModel]) -> String {
    text::table(&["MODEL", "DOWNLOAD", "MEMORY", "FIT", ""], models.iter().map(LocalModel::cells))
}

impl Providers {
    /// The name and size of each model that Ollama has, newest first.
    pub async fn installed(&self) -> Result<Vec<(String, u64)>> {
        let endpoint = self.ollama()?;
        let tags = endpoint.document("/api/tags", None, LOCAL_TIMEOUT).await;
        let tags = tags.map_err(|error| ollama_error(&endpoint, &error))?;
        // A model that Ollama only relays is not on this machine.
        let here = items(&tags["models"]).iter().filter(|model| model["remote_host"].is_null());
        let entry = |model: &Value| {
            Some((model["name"].as_str()?.into(), model["size"].as_u64().unwrap_or(0)))
        };
        Ok(here.filter_map(entry).collect())
    }

    /// Downloads a model through Ollama. Dropping the future stops it, and a later pull resumes.
    pub async fn pull(
        &self,
        name: &str,
        on_progress: &mut (dyn FnMut(PullProgress<'_>) + Send),
    ) -> Result<()> {
        let endpoint = self.ollama()?;
        let body = [Bytes::from(json!({"model": name, "stream": true}).to_string())];
        let failed = |error| ollama_error(&endpoint, &error).context(format!("cannot pull {name}"));
        let response = timeout(PULL_IDLE_TIMEOUT, endpoint.send("/api/pull", Some(&body))).await;
        let response =
            response.unwrap_or(Err(AttemptError::silence(PULL_IDLE_TIMEOUT))).map_err(failed)?;
        let mut events = EventStream::new(response, PULL_IDLE_TIMEOUT);
        while let Some(StreamEvent::Json(line)) = events.next().await.map_err(failed)? {
            if let Some(error) = line["error"].as_str() {
                bail!("cannot pull {name}: {}", text::one_line(error, 400));
            }
            let status = line["status"].as_str().unwrap_or_default();
            if status == "success" {
                return Ok(());
            }
            let [done, total] =
                ["completed", "total"].map(|field| line[field].as_u64().unwrap_or(0));
            on_progress(PullProgress { status, done, total });
        }
        bail!("the pull of {name} broke off; run it again to carry on")
    }

    /// The newest model of a running Ollama that calls tools, or failing that any that chats.
    pub(super) async fn running_ollama(&self) -> Option<(Provider, String)> {
        let (endpoint, mut best) = (self.ollama().ok()?, None);
        for (name, _) in self.installed().await.ok()?.into_iter().take(MAX_MODELS_TRIED) {
            let Ok(shown) = show(&endpoint, &name).await else { continue };
            if can(&shown, "tools") != Some(false) {
                return Some((endpoint.provider, name));
            }
            best = best.or((can(&shown, "completion") == Some(true)).then_some(name));
        }
        Some((endpoint.provider, best?))
    }

    /// What a local server says of a model. If it does not answer, the first request reports that.
    pub(super) async fn ask_server(&self, endpoint: &Endpoint, id: &str) -> Result<ModelSettings> {
        let mut facts = match (endpoint.provider.protocol, endpoint.provider.name.as_str()) {
            (Protocol::Ollama, _) => match show(endpoint, id).await {
                Ok(shown) => shown_facts(&shown),
                Err(error) if error.cause == AttemptCause::NoSuchModel => {
                    bail!(endpoint.explain(&error, Some(id)))
                }
                Err(_) => ModelSettings::default(),
            },
            (_, "llamacpp") => {
                let props =
                    endpoint.document("/../props", None, LOCAL_TIMEOUT).await.unwrap_or_default();
                let context_window =
                    props["default_generation_settings"]["n_ctx"].as_u64().filter(|size| *size > 0);
                let vision = props["modalities"]["vision"].as_bool();
                ModelSettings { context_window, vision, ..Default::default() }
            }
            _ => listing::fetch(endpoint).await.unwrap_or_default().remove(id).unwrap_or_default(),
        };
        if endpoint.is_on_this_machine() && !is_relayed(id) {
            (facts.input_price, facts.output_price) = (Some(0.0), Some(0.0));
        }
        Ok(facts)
    }

    fn ollama(&self) -> Result<Endpoint> {
        self.endpoint(self.get("ollama")?)
    }
}

fn ollama_error(endpoint: &Endpoint, error: &AttemptError) -> anyhow::Error {
    match error.cause {
        AttemptCause::Unreachable => anyhow!(
            "Ollama is not running at {}; install it from https://ollama.com and run `ollama serve`",
            endpoint.shown_url()
        ),
        _ => anyhow!(endpoint.explain(error, None)),
    }
}

async fn show(endpoint: &Endpoint, name: &str) -> Result<Value, AttemptError> {
    endpoint.document("/api/show", Some(json!({"model": name})), 5 * LOCAL_TIMEOUT).await
}

fn can(shown: &Value, capability: &str) -> Option<bool> {
    Some(shown["capabilities"].as_array()?.iter().any(|listed| listed == capability))
}

fn shown_facts(shown: &Value) -> ModelSettings {
    let info = &shown["model_info"];
    let architecture = info["general.architecture"].as_str().unwrap_or_default();
    let trained = info[format!("{architecture}.context_length")].as_u64();
    let mut parameters = shown["parameters"].as_str().unwrap_or_default().lines();
    let chosen = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    // Ollama sets aside memory for the whole window, so a model's longest is not the default.
    let context_window =
        Some(chosen.unwrap_or(DEFAULT_LOCAL_WINDOW).min(trained.unwrap_or(u64::MAX)));
    let (vision, reasoning) = (can(shown, "vision"), can(shown, "thinking"));
    ModelSettings { context_window, vision, reasoning, ..Default::default() }
}
