//! One provider's server, and the key and headers that it is sent.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Body, Method, Response};
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::attempt_error::AttemptCause::*;
use super::attempt_error::AttemptError;
use super::http::{http_client, is_loopback};
use super::keys::{ApiKey, KeySource, is_plausible, run_key_command};
use super::table::{BEARER_VARIABLE, Provider};
use crate::config::Paths;
use crate::error::usage;
use crate::spec::Protocol;

const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_DOCUMENT_BYTES: usize = 32 << 20;

pub struct Endpoint {
    pub provider: Provider,
    pub base_url: String,
    key_source: Option<KeySource>,
    secret: Mutex<String>,
    headers: HeaderMap,
    client: reqwest::Client,
    cwd: PathBuf,
}

impl Endpoint {
    pub fn new(provider: Provider, key: Option<ApiKey>, paths: &Paths) -> Result<Self> {
        let base_url = provider.base_url()?;
        let mut headers = HeaderMap::new();
        if provider.protocol == Protocol::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        for (name, value) in &provider.settings.headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let invalid =
                || format!("providers.{}.headers: {name:?} is not a valid header", provider.name);
            let (name, value) = header.ok_or_else(|| usage(invalid()))?;
            headers.insert(name, value);
        }
        if let Some(key) =
            key.as_ref().filter(|key| !key.secret.is_empty() && !is_plausible(&key.secret))
        {
            return Err(usage(format!(
                "the key from {} is not one word of ASCII characters; set it again",
                key.source
            )));
        }
        // A redirect would carry the key to a server that the user did not choose.
        let client = http_client(&Url::parse(&base_url)?, false)?;
        let (key_source, secret) = key.map(|key| (key.source, key.secret)).unzip();
        let secret = Mutex::new(secret.unwrap_or_default());
        Ok(Self { provider, base_url, key_source, secret, headers, client, cwd: paths.cwd.clone() })
    }

    /// Posts the body, or without one gets the path. Any answer but a success is an error.
    pub async fn send(&self, path: &str, body: Option<&[Bytes]>) -> Result<Response, AttemptError> {
        let mut may_renew = self.key_source == Some(KeySource::Command);
        loop {
            let secret = self.secret().await?;
            let response =
                self.request(path, body, &secret).send().await.map_err(AttemptError::network)?;
            if response.status().is_success() {
                return Ok(response);
            }
            if response.status() == 401 && std::mem::take(&mut may_renew) {
                self.secret.lock().await.clear();
                continue;
            }
            let (status, headers) = (response.status(), response.headers().clone());
            let text = read_up_to(response, MAX_ERROR_BYTES).await.unwrap_or_default();
            let mut text = String::from_utf8_lossy(&text).into_owned();
            // Some servers quote the key that they refuse.
            if secret.len() >= 8 {
                text = text.replace(&secret, "[the key]");
            }
            return Err(AttemptError::http(status, &headers, &text));
        }
    }

    /// One JSON document, such as a listing.
    pub async fn document(
        &self,
        path: &str,
        body: Option<Value>,
        limit: Duration,
    ) -> Result<Value, AttemptError> {
        let body = body.map(|body| [Bytes::from(body.to_string())]);
        let fetch = async {
            let response = self.send(path, body.as_ref().map(|body| &body[..])).await?;
            let bytes = read_up_to(response, MAX_DOCUMENT_BYTES).await?;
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

    /// One line, with the cause and the next step.
    pub fn explain(&self, error: &AttemptError, model: Option<&str>) -> String {
        let (name, url, detail) = (&self.provider.name, self.shown_url(), &error.detail);
        let login = format!("run `clyde login {name}`");
        match (error.cause, &self.key_source, model) {
            (Key, None, _) => format!("{name} wants an API key ({detail}); {login}"),
            (Key, Some(KeySource::Stored), _) => {
                format!("{name} refused the API key ({detail}); {login} with a valid one")
            }
            (Key, Some(source), _) => {
                format!("{name} refused the API key from {source} ({detail}); correct it there")
            }
            (NoSuchModel, _, Some(model)) if self.provider.protocol == Protocol::Ollama => {
                format!(
                    "{name} has no model {model}; get it with `clyde models local {model}`, or see `clyde models`"
                )
            }
            (NoSuchModel, _, Some(model)) => {
                format!(
                    "{name} has no model {model} at {url} ({detail}); `clyde models refresh` lists those that it has"
                )
            }
            (Unreachable, ..) if self.provider.is_local => format!(
                "cannot reach {name} at {url} ({detail}); start it, or set providers.{name}.baseUrl"
            ),
            (Unreachable, ..) => format!(
                "cannot reach {name} at {url} ({detail}); check the network, any proxy and the address"
            ),
            (Certificate, ..) => format!(
                "cannot trust {name} at {url} ({detail}); add its authority to the system's certificates, or name it in SSL_CERT_FILE"
            ),
            (Malformed | NoSuchModel, ..) => format!(
                "{name} at {url} does not answer in its protocol ({detail}); check providers.{name}.baseUrl and .protocol"
            ),
            (Transient, ..) => format!(
                "{name} is unavailable ({detail}); try again later, or choose another model"
            ),
            (Quota, ..) => {
                format!("{name} refused for lack of credit ({detail}); check the account's billing")
            }
            (Overflow, ..) => {
                format!("the conversation does not fit the model's window ({detail})")
            }
            (OverLimit, ..) => format!(
                "the reply from {name} was dropped: {detail}; try again, or choose another model"
            ),
            (KeyCommand, ..) => detail.clone(),
            (Request, ..) => format!("{name} rejected the request: {detail}"),
        }
    }

    async fn secret(&self) -> Result<String, AttemptError> {
        let mut secret = self.secret.lock().await;
        if secret.is_empty() && self.key_source == Some(KeySource::Command) {
            let key = run_key_command(&self.provider, &self.cwd).await;
            *secret = key.map_err(|error| KeyCommand.error(&format!("{error:#}")))?;
        }
        Ok(secret.clone())
    }

    fn request(&self, path: &str, body: Option<&[Bytes]>, secret: &str) -> reqwest::RequestBuilder {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let url = match self.base_url.split_once('?') {
            Some((base, query)) if path.contains('?') => format!("{base}{path}&{query}"),
            Some((base, query)) => format!("{base}{path}?{query}"),
            None => format!("{}{path}", self.base_url),
        };
        let request = self.client.request(method, url);
        let request = match (self.provider.protocol, &self.key_source) {
            (_, None) => request,
            (_, Some(KeySource::Variable(name))) if name == BEARER_VARIABLE => {
                request.bearer_auth(secret)
            }
            // Gateways differ in which of the two they read.
            (Protocol::Anthropic, Some(KeySource::Command)) => {
                request.header("x-api-key", secret).bearer_auth(secret)
            }
            (Protocol::Anthropic, _) => request.header("x-api-key", secret),
            (Protocol::Gemini, _) => request.header("x-goog-api-key", secret),
            _ => request.bearer_auth(secret),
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

async fn read_up_to(mut response: Response, limit: usize) -> Result<Vec<u8>, AttemptError> {
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(chunk) = response.chunk().await.map_err(AttemptError::network)?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
