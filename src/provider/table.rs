//! Providers as data: a built-in row or a cloud, with the settings and the variables laid over it.

use anyhow::Result;
use url::{Position, Url};

use super::catalogue::PlainName;
use super::cloud::{Cloud, CloudRoute};
use super::rows::{BUILT_IN, BuiltIn, CHAT};
use super::variables::ProviderVariables;
use crate::error::usage;
use crate::spec::{CacheTtl, Dialect, Protocol, ProviderSettings};

/// These variables hold a bearer token, whatever header the provider's keys go in.
pub const BEARER_VARIABLES: [&str; 3] =
    ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN"];
/// These variables hold one `Name: value` to a line, which may be a gateway's key.
pub const HEADER_VARIABLES: [&str; 2] = ["ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"];

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    pub protocol: Protocol,
    pub key_variables: Vec<String>,
    /// Whether a request without a key is pointless.
    pub needs_key: bool,
    /// Whether this is one of the built-in servers that users run themselves.
    pub is_local: bool,
    pub(super) cloud: Option<Cloud>,
    pub(super) dialect: Dialect,
    /// The usual model and the small one.
    pub(super) models: Option<(&'static str, &'static str)>,
    pub(super) settings: ProviderSettings,
    variables: ProviderVariables,
    /// The model that a cloud is to serve.
    model: PlainName,
    /// The address, and the setting or variable that gave it. A cloud works out its own.
    address: (String, String),
}

pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|row| row.name).chain(Cloud::ALL.map(Cloud::name))
}

/// The variables that hold keys for the built-in providers, whatever the settings say.
pub fn built_in_key_variables() -> impl Iterator<Item = &'static str> {
    let of_clouds = [
        Cloud::Bedrock.key_variables(Protocol::Anthropic),
        Cloud::Azure.key_variables(Protocol::Anthropic),
        Cloud::Azure.key_variables(Protocol::Responses),
    ];
    let lists = BUILT_IN.iter().map(|row| row.key_variables).chain(of_clouds);
    lists.flatten().copied().chain(HEADER_VARIABLES)
}

pub fn headers_in(list: &str) -> Vec<(String, String)> {
    let lines = list.lines().filter(|line| !line.trim().is_empty());
    // A line with no name is kept as one that is not valid, without its text, which may be a key.
    let pairs = lines.map(|line| line.split_once(':').unwrap_or_default());
    pairs.map(|(name, value)| (name.trim().into(), value.trim().into())).collect()
}

/// The key in a header, if that holds one, without a scheme such as `Bearer`.
pub fn secret_in(name: &str, value: &str) -> Option<String> {
    let key = value.split_whitespace().next_back();
    key.filter(|_| crate::redact::names_a_secret(name)).map(Into::into)
}

impl Provider {
    /// A cloud has a protocol, an address and a key for each family, so it depends on the `model`.
    pub(super) fn new(
        name: &str,
        settings: ProviderSettings,
        variables: &ProviderVariables,
        model: Option<&str>,
    ) -> Self {
        // With a protocol of its own, it is a provider of the user's that only shares the name.
        let cloud =
            Cloud::ALL.into_iter().find(|it| it.name() == name && settings.protocol.is_none());
        let in_cloud = cloud.map(|cloud| {
            let protocol = cloud.protocol(model, variables);
            let maker = BUILT_IN.iter().find(|row| row.protocol == protocol).unwrap_or(&CHAT);
            let dialect = if protocol == Protocol::Chat { Dialect::Common } else { maker.dialect };
            let models = maker.models.filter(|_| protocol != Protocol::Chat);
            BuiltIn {
                protocol,
                dialect,
                key_variables: cloud.key_variables(protocol),
                models,
                ..CHAT
            }
        });
        let row =
            in_cloud.as_ref().or(BUILT_IN.iter().find(|row| row.name == name)).unwrap_or(&CHAT);
        let setting = format!("providers.{name}.baseUrl");
        let address = match (&settings.base_url, variables.get(row.url_variable)) {
            (Some(url), _) => (url.clone(), setting),
            (None, Some(url)) => (with_path(url, row), row.url_variable.into()),
            (None, None) => (row.base_url.into(), setting),
        };
        // A gateway in front of a hosted provider may want no key, or one in a header.
        let is_hosted = row.models.is_some()
            && cloud.is_none()
            && address.0.trim_end_matches('/') == row.base_url;
        let is_anthropic = name == "anthropic";
        let key_variables = match &settings.api_key_env {
            Some(variable) => vec![variable.clone()],
            // The token is the gateway's, and the key may well be for Anthropic itself.
            None if is_anthropic && !is_hosted => {
                row.key_variables.iter().rev().map(|&it| it.into()).collect()
            }
            None => row.key_variables.iter().map(|&variable| variable.into()).collect(),
        };
        let dialect = if is_anthropic && is_hosted { Dialect::Anthropic } else { row.dialect };
        Self {
            name: name.into(),
            protocol: settings.protocol.unwrap_or(row.protocol),
            key_variables,
            needs_key: is_hosted || settings.api_key_env.is_some(),
            is_local: row.name == name && row.models.is_none(),
            cloud,
            dialect: settings.dialect.unwrap_or(dialect),
            models: row.models,
            settings,
            variables: variables.clone(),
            model: PlainName::of(model.unwrap_or_default()),
            address,
        }
    }

    pub(super) fn route(&self) -> Option<CloudRoute<'_>> {
        let Self { protocol, settings, variables, model, .. } = self;
        Some(CloudRoute { cloud: self.cloud?, protocol: *protocol, settings, variables, model })
    }

    /// Whether Claude Code's variables are about this provider.
    pub(super) fn serves_claude(&self) -> bool {
        self.name == "anthropic" || self.cloud.is_some()
    }

    /// Whether it has a list of models, by which a key can be checked at no cost.
    pub fn lists_models(&self) -> bool {
        self.cloud.is_none()
    }

    /// A plan's tokens open the user's account, so they go to no gateway unless that is set up.
    pub fn offers_chatgpt(&self) -> bool {
        let is_own_address = self.base_url().is_ok_and(|url| url == BUILT_IN[1].base_url);
        self.name == "openai" && (is_own_address || self.settings.sign_in_url.is_some())
    }

    pub(super) fn caches_for_an_hour(&self) -> bool {
        let by_variable = || self.variables.is_on("ENABLE_PROMPT_CACHING_1H");
        self.settings.cache_ttl.map_or_else(by_variable, |ttl| ttl == CacheTtl::OneHour)
    }

    /// The headers that the vendors' libraries take from variables and then those of the
    /// settings, each with where it was set.
    pub(super) fn headers(&self) -> Vec<(String, String, String)> {
        let (list, single): (_, &[_]) = match (self.name.as_str(), self.protocol) {
            (_, Protocol::Anthropic) if self.serves_claude() => (Some(HEADER_VARIABLES[0]), &[]),
            ("openai", _) => (
                Some(HEADER_VARIABLES[1]),
                &[
                    ("openai-organization", "OPENAI_ORG_ID"),
                    ("openai-project", "OPENAI_PROJECT_ID"),
                ],
            ),
            _ => (None, &[]),
        };
        let mut headers = Vec::new();
        for &(name, variable) in single {
            headers
                .extend(self.variables.get(variable).map(|it| (name.into(), it, variable.into())));
        }
        if let Some((lines, variable)) = self.variables.first(list.as_slice()) {
            let listed = headers_in(&lines).into_iter();
            headers.extend(listed.map(|(name, value)| (name, value, variable.into())));
        }
        let setting = || format!("providers.{}.headers", self.name);
        let set = self.settings.headers.clone().into_iter();
        headers.extend(set.map(|(name, value)| (name, value, setting())));
        headers
    }

    /// The address to which a stored key is bound. A cloud takes one key on several paths.
    pub(super) fn key_address(&self) -> Result<String> {
        let url = self.base_url()?;
        let Some(cloud) = self.cloud else { return Ok(url) };
        let origin = Url::parse(&url)?.origin().ascii_serialization();
        // One Azure resource has a host for each family of models.
        let resource =
            origin.strip_suffix(".services.ai.azure.com").filter(|_| cloud == Cloud::Azure);
        Ok(resource.map_or(origin.clone(), |start| format!("{start}.openai.azure.com")))
    }

    /// Whether a setting or a variable says where this provider is.
    pub(super) fn has_own_address(&self) -> bool {
        self.settings.base_url.is_some()
            || BUILT_IN.iter().any(|row| row.url_variable == self.address.1)
    }

    /// Where requests go, with no slash at the end.
    pub fn base_url(&self) -> Result<String> {
        let in_cloud = self.route().map(|route| route.address()).transpose()?;
        let (written, source) = in_cloud.as_ref().unwrap_or(&self.address);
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
