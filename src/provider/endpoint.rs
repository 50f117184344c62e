//! One provider's server, and the key and headers that it is sent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Body, Method, RequestBuilder, Response};
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::attempt_error::AttemptCause::{Key, KeyCommand, Malformed, Transient};
use super::attempt_error::AttemptError;
use super::chatgpt;
use super::cloud::Cloud;
use super::cloud::sigv4::AwsSigner;
use super::http::{http_client, is_loopback, read_up_to};
use super::keys::{ApiKey, Credential, KeySource, is_plausible, run_for_credentials};
use super::table::{BEARER_VARIABLES, Provider, secret_in};
use crate::config::Paths;
use crate::error::usage;
use crate::process::{ChildEnv, Command};
use crate::spec::Protocol;

const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_DOCUMENT_BYTES: usize = 32 << 20;

pub struct Endpoint {
    pub provider: Provider,
    pub base_url: String,
    pub key_source: Option<KeySource>,
    credential: Mutex<Option<Credential>>,
    /// The region for which requests to Bedrock are signed.
    region: String,
    headers: HeaderMap,
    /// The keys in those headers, which errors must not show.
    header_secrets: Vec<String>,
    client: reqwest::Client,
    paths: Arc<Paths>,
}

impl Endpoint {
    pub fn new(provider: Provider, key: Option<ApiKey>, paths: &Arc<Paths>) -> Result<Self> {
        let base_url = provider.base_url()?;
        let (key_source, credential) = key.map(|key| (key.source, key.credential)).unzip();
        let credential = credential.flatten();
        let (mut headers, mut header_secrets) = (HeaderMap::new(), Vec::new());
        if provider.protocol == Protocol::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        for (name, value, source) in provider.headers() {
            header_secrets.extend(secret_in(&name, &value));
            let header = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
            let invalid = || match name.as_str() {
                "" => format!("{source} needs `Name: value` on each line"),
                _ => format!("{source}: {name:?} is not a valid header"),
            };
            let (name, value) = header.ok_or_else(|| usage(invalid()))?;
            // An organisation and a project belong to an API key.
            if key_source != Some(KeySource::ChatGpt) || !name.as_str().starts_with("openai-") {
                headers.insert(name, value);
            }
        }
        if let Some((source, key)) = key_source.as_ref().zip(credential.as_ref()) {
            ensure!(
                is_plausible(&key.secret),
                usage(format!(
                    "the key from {source} is not one word of ASCII characters; set it again"
                ))
            );
        }
        let bedrock = provider.route().filter(|route| route.cloud == Cloud::Bedrock);
        let region = bedrock.map(|route| route.region()).transpose()?.unwrap_or_default();
        // A redirect would carry the key to a server that the user did not choose.
        let client = http_client(&Url::parse(&base_url)?, false)?;
        let (credential, paths) = (Mutex::new(credential), paths.clone());
        Ok(Self {
            provider,
            base_url,
            key_source,
            credential,
            region,
            headers,
            header_secrets,
            client,
            paths,
        })
    }

    /// Asks for one of Anthropic's beta features, besides those that the user has asked for.
    pub fn add_beta(&mut self, feature: &str) {
        let others = self.headers.get("anthropic-beta").and_then(|value| value.to_str().ok());
        let all = others.into_iter().chain([feature]).collect::<Vec<_>>().join(",");
        if let Ok(value) = all.try_into() {
            self.headers.insert("anthropic-beta", value);
        }
    }

    /// Posts the body, or without one gets the path. Any answer but a success is an error.
    pub async fn send(&self, path: &str, body: Option<&[Bytes]>) -> Result<Response, AttemptError> {
        let is_renewable = matches!(
            self.key_source,
            Some(KeySource::Command | KeySource::ChatGpt | KeySource::Cloud)
        );
        let mut refused = None::<String>;
        loop {
            let credential = self.credential(refused.as_deref()).await?;
            let request = self.request(path, body, &credential);
            let response = request.send().await.map_err(AttemptError::network)?;
            if response.status().is_success() {
                return Ok(response);
            }
            let (status, headers) = (response.status(), response.headers().clone());
            let text = read_up_to(response, MAX_ERROR_BYTES).await.unwrap_or_default();
            let error = AttemptError::http(status, &headers, &String::from_utf8_lossy(&text));
            let error = self.without_secrets(error).await;
            let is_refused = status == 401 || error.cause == Key;
            if !(is_refused && is_renewable) || refused.replace(credential.secret).is_some() {
                return Err(error);
            }
        }
    }

    pub async fn without_secrets(&self, error: AttemptError) -> AttemptError {
        let credential = self.credential.lock().await;
        let own = credential
            .iter()
            .flat_map(|it| it.aws.iter().flat_map(|aws| &aws.session_token).chain([&it.secret]));
        error.hiding(own.chain(&self.header_secrets))
    }

    /// Fetches one JSON document, such as a listing.
    pub async fn document(
        &self,
        path: &str,
        body: Option<Value>,
        limit: Duration,
    ) -> Result<Value, AttemptError> {
        let body = body.map(|body| [Bytes::from(body.to_string())]);
        let fetch = async {
            let response = self.send(path, body.as_ref().map(|body| &body[..])).await?;
            let bytes =
                read_up_to(response, MAX_DOCUMENT_BYTES).await.map_err(AttemptError::network)?;
            serde_json::from_slice(&bytes).map_err(|_| Malformed.error("its answer is not JSON"))
        };
        tokio::time::timeout(limit, fetch).await.map_err(|_| AttemptError::silence(limit))?
    }

    pub fn is_on_this_machine(&self) -> bool {
        Url::parse(&self.base_url).is_ok_and(|url| is_loopback(&url))
    }

    /// The address without any password in it.
    pub fn shown_url(&self) -> String {
        let url = Url::parse(&self.base_url);
        url.map(|url| url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
            .unwrap_or_default()
    }

    /// What to send now. It is fetched if there is none, or it is near its end or was `refused`.
    pub async fn credential(&self, refused: Option<&str>) -> Result<Credential, AttemptError> {
        let mut kept = self.credential.lock().await;
        if let Some(good) = kept.as_ref().filter(|it| !it.is_stale() && refused != Some(&it.secret))
        {
            return Ok(good.clone());
        }
        let fetched = match (&self.key_source, self.provider.route()) {
            (Some(KeySource::Command), _) => self.run_key_command().await,
            (Some(KeySource::ChatGpt), _) => chatgpt::current_token(&self.paths, refused).await,
            (Some(KeySource::Cloud), Some(route)) => route.credential(&self.paths.cwd).await,
            _ => Ok(Credential::default()),
        };
        let fetched = fetched.map_err(|error| {
            let cause = if error.is::<chatgpt::RenewalDelayed>() { Transient } else { KeyCommand };
            cause.error(&format!("{error:#}"))
        })?;
        Ok(kept.insert(fetched).clone())
    }

    async fn run_key_command(&self) -> Result<Credential> {
        let script = self.provider.settings.api_key_command.as_deref().unwrap_or_default();
        let setting = format!("providers.{}.apiKeyCommand", self.provider.name);
        let command = Command::shell(script, &self.paths.cwd, &ChildEnv::default());
        let key = run_for_credentials(command, &setting).await?;
        ensure!(is_plausible(&key), "{setting} must print one key and nothing else");
        Ok(Credential::of(key))
    }

    fn with_key(&self, request: RequestBuilder, secret: &str) -> RequestBuilder {
        let Some(source) = &self.key_source else { return request };
        let is_token = match (source, self.provider.cloud) {
            (KeySource::Cloud, _) | (_, Some(Cloud::Vertex)) => true,
            (KeySource::Variable(name), _) => BEARER_VARIABLES.contains(&name.as_str()),
            // Entra's tokens are JSON Web Tokens, which all start so.
            (_, Some(Cloud::Azure)) => secret.starts_with("eyJ"),
            _ => false,
        };
        match (self.provider.protocol, self.provider.cloud) {
            _ if is_token => request.bearer_auth(secret),
            // Gateways differ in which of the two they read.
            (Protocol::Anthropic, None) if *source == KeySource::Command => {
                request.header("x-api-key", secret).bearer_auth(secret)
            }
            // Anthropic's own libraries differ in the same way here.
            (Protocol::Anthropic, Some(Cloud::Azure)) => {
                request.header("x-api-key", secret).header("api-key", secret)
            }
            (Protocol::Anthropic, _) => request.header("x-api-key", secret),
            (Protocol::Gemini, _) => request.header("x-goog-api-key", secret),
            (_, Some(Cloud::Azure)) => request.header("api-key", secret),
            _ => request.bearer_auth(secret),
        }
    }

    fn request(&self, path: &str, body: Option<&[Bytes]>, key: &Credential) -> RequestBuilder {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let url = match self.base_url.split_once('?') {
            Some((base, query)) if path.contains('?') => format!("{base}{path}&{query}"),
            Some((base, query)) => format!("{base}{path}?{query}"),
            None => format!("{}{path}", self.base_url),
        };
        let request = self.client.request(method.clone(), &url);
        let request = match key.aws.as_ref().and_then(|aws| Some((aws, Url::parse(&url).ok()?))) {
            Some((identity, url)) => {
                let signer = AwsSigner { identity, secret: &key.secret, region: &self.region };
                let headers = signer.headers(method.as_str(), &url, body.unwrap_or_default());
                headers
                    .into_iter()
                    .fold(request, |request, (name, value)| request.header(name, value))
            }
            None => self.with_key(request, &key.secret),
        };
        let request = request.headers(self.headers.clone());
        let Some(chunks) = body else { return request };
        let length: usize = chunks.iter().map(Bytes::len).sum();
        let body = match chunks {
            [whole] => Body::from(whole.clone()),
            _ => {
                let chunks: Vec<std::io::Result<_>> = chunks.iter().cloned().map(Ok).collect();
                Body::wrap_stream(futures::stream::iter(chunks))
            }
        };
        request.header(CONTENT_TYPE, "application/json").header(CONTENT_LENGTH, length).body(body)
    }
}
