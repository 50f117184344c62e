//! Providers as data: the built-in table, with the settings and the environment laid over it.

use anyhow::Result;
use url::{Position, Url};

use crate::env;
use crate::error::usage;
use crate::spec::{Protocol, ProviderSettings};

/// How a server of Chat Completions departs from the common ground.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ChatDialect {
    #[default]
    Common,
    OpenAi,
    OpenRouter,
    DeepSeek,
    Mistral,
}

struct BuiltIn {
    name: &'static str,
    protocol: Protocol,
    dialect: ChatDialect,
    base_url: &'static str,
    url_variable: &'static str,
    key_variables: &'static [&'static str],
    /// The usual model and the small one. A server that the user runs has neither.
    models: Option<(&'static str, &'static str)>,
}

const CHAT: BuiltIn = BuiltIn {
    name: "",
    protocol: Protocol::Chat,
    dialect: ChatDialect::Common,
    base_url: "",
    url_variable: "",
    key_variables: &[],
    models: None,
};

/// In the order in which keys are looked for when no model is set.
const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "anthropic",
        protocol: Protocol::Anthropic,
        base_url: "https://api.anthropic.com",
        url_variable: "ANTHROPIC_BASE_URL",
        key_variables: &["ANTHROPIC_API_KEY", BEARER_VARIABLE],
        models: Some(("sonnet", "haiku")),
        ..CHAT
    },
    BuiltIn {
        name: "openai",
        protocol: Protocol::Responses,
        dialect: ChatDialect::OpenAi,
        base_url: "https://api.openai.com/v1",
        url_variable: "OPENAI_BASE_URL",
        key_variables: &["OPENAI_API_KEY"],
        models: Some(("gpt-6.2-sol", "gpt-6-luna")),
    },
    BuiltIn {
        name: "google",
        protocol: Protocol::Gemini,
        base_url: "https://generativelanguage.googleapis.com",
        url_variable: "GOOGLE_GEMINI_BASE_URL",
        key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        models: Some(("gemini-4-neon", "gemini-3.8-flash")),
        ..CHAT
    },
    BuiltIn {
        name: "openrouter",
        dialect: ChatDialect::OpenRouter,
        base_url: "https://openrouter.ai/api/v1",
        url_variable: "OPENROUTER_BASE_URL",
        key_variables: &["OPENROUTER_API_KEY"],
        models: Some(("openrouter/auto", "openai/gpt-oss-20b")),
        ..CHAT
    },
    BuiltIn {
        name: "deepseek",
        dialect: ChatDialect::DeepSeek,
        base_url: "https://api.deepseek.com/v1",
        url_variable: "DEEPSEEK_BASE_URL",
        key_variables: &["DEEPSEEK_API_KEY"],
        models: Some(("deepseek-v4-pro", "deepseek-flash")),
        ..CHAT
    },
    BuiltIn {
        name: "mistral",
        dialect: ChatDialect::Mistral,
        base_url: "https://api.mistral.ai/v1",
        url_variable: "MISTRAL_BASE_URL",
        key_variables: &["MISTRAL_API_KEY"],
        models: Some(("mistral-large-latest", "mistral-small-latest")),
        ..CHAT
    },
    BuiltIn {
        name: "groq",
        base_url: "https://api.groq.com/openai/v1",
        url_variable: "GROQ_BASE_URL",
        key_variables: &["GROQ_API_KEY"],
        models: Some(("openai/gpt-oss-120b", "openai/gpt-oss-20b")),
        ..CHAT
    },
    BuiltIn {
        name: "cerebras",
        base_url: "https://api.cerebras.ai/v1",
        url_variable: "CEREBRAS_BASE_URL",
        key_variables: &["CEREBRAS_API_KEY"],
        models: Some(("gpt-oss-120b", "gpt-oss-120b")),
        ..CHAT
    },
    BuiltIn {
        name: "ollama",
        protocol: Protocol::Ollama,
        base_url: "http://127.0.0.1:11434",
        url_variable: "OLLAMA_HOST",
        key_variables: &["OLLAMA_API_KEY"],
        ..CHAT
    },
    BuiltIn {
        name: "llamacpp",
        base_url: "http://127.0.0.1:8080/v1",
        url_variable: "LLAMACPP_BASE_URL",
        key_variables: &["LLAMACPP_API_KEY"],
        ..CHAT
    },
    BuiltIn {
        name: "lmstudio",
        base_url: "http://127.0.0.1:1234/v1",
        url_variable: "LMSTUDIO_BASE_URL",
        key_variables: &["LMSTUDIO_API_KEY"],
        ..CHAT
    },
    BuiltIn {
        name: "vllm",
        base_url: "http://127.0.0.1:8000/v1",
        url_variable: "VLLM_BASE_URL",
        key_variables: &["VLLM_API_KEY"],
        ..CHAT
    },
];

/// Holds a token that Anthropic takes as a bearer's, not as a key.
pub const BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    pub protocol: Protocol,
    pub key_variables: Vec<String>,
    /// Whether a request without a key is pointless.
    pub needs_key: bool,
    /// Whether this is one of the built-in servers that users run themselves.
    pub is_local: bool,
    pub(super) dialect: ChatDialect,
    pub(super) default_model: Option<&'static str>,
    pub(super) settings: ProviderSettings,
    /// The address, and the setting or variable that gave it.
    address: (String, String),
}

pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|row| row.name)
}

/// The variables that hold keys for the built-in providers, whatever the settings say.
pub fn built_in_key_variables() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().flat_map(|row| row.key_variables).copied()
}

pub fn variable(name: &str) -> Option<String> {
    env::text(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Provider {
    pub(super) fn new(name: &str, mut settings: ProviderSettings) -> Self {
        let row = BUILT_IN.iter().find(|row| row.name == name).unwrap_or(&CHAT);
        let setting = format!("providers.{name}.baseUrl");
        let address = match (&settings.base_url, variable(row.url_variable)) {
            (Some(url), _) => (url.clone(), setting),
            (None, Some(url)) => (with_path(url, row), row.url_variable.into()),
            (None, None) => (row.base_url.into(), setting),
        };
        let key_variables = match &settings.api_key_env {
            Some(variable) => vec![variable.clone()],
            None => row.key_variables.iter().map(|&variable| variable.into()).collect(),
        };
        settings.small_model = settings.small_model.or(row.models.map(|models| models.1.into()));
        // A gateway in front of a hosted provider may want no key, or one in a header.
        let is_hosted = row.models.is_some() && address.0 == row.base_url;
        Self {
            name: name.into(),
            protocol: settings.protocol.unwrap_or(row.protocol),
            key_variables,
            needs_key: is_hosted || settings.api_key_env.is_some(),
            is_local: row.name == name && row.models.is_none(),
            dialect: row.dialect,
            default_model: row.models.map(|models| models.0),
            settings,
            address,
        }
    }

    /// Whether a setting or a variable says where this provider is.
    pub(super) fn has_own_address(&self) -> bool {
        self.settings.base_url.is_some()
            || BUILT_IN.iter().any(|row| row.url_variable == self.address.1)
    }

    /// Where requests go, with no slash at the end.
    pub fn base_url(&self) -> Result<String> {
        let (written, source) = &self.address;
        let is_bare_host = self.protocol == Protocol::Ollama && !written.contains("://");
        let url = if is_bare_host { ollama_host(written) } else { Url::parse(written).ok() };
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            usage(format!(
                "the provider {} needs an http:// or https:// address in {source}",
                self.name
            ))
        })?;
        let query = &url[Position::AfterPath..Position::AfterQuery];
        let url = url[..Position::AfterPath].trim_end_matches('/');
        // These protocols name their version in each path, and people write it in the address too.
        let version = match self.protocol {
            Protocol::Anthropic | Protocol::Ollama => "/v1",
            Protocol::Gemini => "/v1beta",
            Protocol::Responses | Protocol::Chat => "",
        };
        Ok([url.strip_suffix(version).unwrap_or(url), query].concat())
    }
}

/// Groq's and Cerebras's own libraries read the same variables, and add the path themselves.
fn with_path(written: String, row: &BuiltIn) -> String {
    let whole = || {
        let bare = Url::parse(&written).ok().filter(|url| url.path() == "/")?;
        bare.join(Url::parse(row.base_url).ok()?.path()).ok().map(String::from)
    };
    matches!(row.name, "groq" | "cerebras").then(whole).flatten().unwrap_or(written)
}

/// `host`, `host:port` or `:port`, as Ollama itself reads them.
fn ollama_host(written: &str) -> Option<Url> {
    let (authority, path) = written.split_once('/').unwrap_or((written, ""));
    let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let host = if authority.starts_with(':') { "127.0.0.1" } else { "" };
    let port = if has_port { "" } else { ":11434" };
    Url::parse(&format!("http://{host}{authority}{port}/{path}")).ok()
}
