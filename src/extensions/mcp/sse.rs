//! The HTTP+SSE transport of protocol 2024-11-05: one event stream down, and a POST for each
//! message up.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use futures::stream::{BoxStream, StreamExt};
use reqwest::header::{ACCEPT, HeaderMap, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, Response, StatusCode};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use rmcp::transport::{AuthorizationManager, Transport};
use sse_stream::{Sse, SseStream};
use tokio::sync::Mutex;
use url::Url;

use super::endpoint::RemoteEndpoint;
use super::tokens::Unauthorised;

pub(super) struct SseTransport {
    sender: SseSender,
    post_to: Url,
    events: BoxStream<'static, Sse>,
}

#[derive(Clone)]
struct SseSender {
    http: reqwest::Client,
    headers: HeaderMap,
    signed_in: Option<Arc<Mutex<AuthorizationManager>>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub(super) struct SendError(anyhow::Error);

impl SseTransport {
    pub async fn open(
        remote: &RemoteEndpoint,
        signed_in: Option<Arc<Mutex<AuthorizationManager>>>,
    ) -> Result<Self> {
        let sender =
            SseSender { http: remote.client()?, headers: remote.headers.clone(), signed_in };
        let get = || sender.http.get(remote.url.clone()).header(ACCEPT, "text/event-stream");
        let mut events = events_of(sender.send(get).await?);
        let path = loop {
            let event = events.next().await.context("its event stream names no endpoint")?;
            if event.event.as_deref() == Some("endpoint") {
                break event.data.unwrap_or_default();
            }
        };
        let post_to = remote.url.join(path.trim()).context("its endpoint is not a URL")?;
        // The headers and the token are for this origin alone.
        ensure!(post_to.origin() == remote.url.origin(), "its endpoint is on another origin");
        Ok(Self { sender, post_to, events })
    }
}

/// Ends at the first fault, or at an event that is over the size limit.
fn events_of(response: Response) -> BoxStream<'static, Sse> {
    let unparsed = Arc::new(AtomicUsize::new(0));
    let counted = unparsed.clone();
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        match counted.fetch_add(chunk.len(), Ordering::Relaxed) {
            ..=DEFAULT_MAX_LINE_LENGTH => Ok(chunk),
            _ => Err(io::Error::other("the event is too large")),
        }
    });
    let events = SseStream::from_bytes_stream(bytes).scan((), move |(), event| {
        unparsed.store(0, Ordering::Relaxed);
        std::future::ready(event.ok())
    });
    events.boxed()
}

impl SseSender {
    /// A 401 means that nothing ran, so the request is sent once more with a fresh token.
    async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        let mut response = self.send_once(request()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(manager) = &self.signed_in
        {
            let is_refreshed = manager.lock().await.refresh_token().await.is_ok();
            if is_refreshed {
                response = self.send_once(request()).await?;
            }
        }
        let challenge = response.headers().get(WWW_AUTHENTICATE);
        let challenge = challenge.and_then(|value| value.to_str().ok()).map(String::from);
        match (response.status(), challenge) {
            (StatusCode::UNAUTHORIZED, challenge)
            | (StatusCode::FORBIDDEN, challenge @ Some(_)) => Err(Unauthorised(challenge).into()),
            (status, _) if status.is_success() => Ok(response),
            (status, _) => anyhow::bail!("the server answered HTTP {status}"),
        }
    }

    async fn send_once(&self, request: RequestBuilder) -> Result<Response> {
        let mut request = request.headers(self.headers.clone());
        if let Some(manager) = &self.signed_in
            && let Ok(token) = manager.lock().await.get_access_token().await
        {
            request = request.bearer_auth(token);
        }
        Ok(request.send().await.map_err(reqwest::Error::without_url)?)
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = SendError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), SendError>> + Send + 'static {
        let (sender, url) = (self.sender.clone(), self.post_to.clone());
        async move {
            let post = || sender.http.post(url.clone()).json(&message);
            sender.send(post).await.map(drop).map_err(SendError)
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let Sse { event, data, .. } = self.events.next().await?;
            if event.is_none_or(|kind| kind == "message")
                && let Ok(message) = serde_json::from_str(&data.unwrap_or_default())
            {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), SendError> {
        self.events = futures::stream::empty().boxed();
        Ok(())
    }
}

impl SendError {
    pub fn unauthorised(&self) -> Option<&Unauthorised> {
        self.0.downcast_ref()
    }
}
