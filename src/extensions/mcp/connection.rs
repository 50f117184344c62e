//! Reaching a server over one of the three transports, in either protocol flow.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{AuthClient, StreamableHttpClientTransport};
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient, ServiceError};
use tokio::sync::oneshot;
use tokio_util::io::InspectReader;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::endpoint::{McpEndpoint, RemoteEndpoint, Transport};
use super::flood::FloodGuard;
use super::handler::McpHandler;
use super::relay;
use super::sse::{SendError, SseTransport};
use super::tokens::{TokenStore, Unauthorised};
use crate::config::Paths;
use crate::extensions::SdkCaller;
use crate::process::Command;
use crate::text;

pub(super) type McpClient = RunningService<RoleClient, McpHandler>;

/// How much of a server's stderr is kept, to say why it stopped.
const STDERR_TAIL_BYTES: usize = 600;
/// rmcp skips a line that is too long for it, and would wait for ever for the end of one that has none.
const MAX_LINE_BYTES: usize = 64 << 20;
/// How long after a server closes its output its exit is waited for.
const EXIT_WAIT: Duration = Duration::from_secs(1);

/// A local server. Dropping it ends the server and all that it started.
pub(super) struct ServerProcess {
    ended: oneshot::Receiver<String>,
    _stop: DropGuard,
}

#[derive(Clone, Copy, PartialEq)]
enum Handshake {
    /// `server/discover`, then `initialize` if the server does not know that.
    Probe,
    Initialize,
}

/// Some older servers exit or fail on any first request but `initialize`, so each flow gets a
/// connection of its own. `was_legacy` spares a known older server the probe.
pub(super) async fn connect(
    endpoint: &McpEndpoint,
    paths: &Paths,
    handler: &McpHandler,
    was_legacy: bool,
    caller: (&str, Option<Arc<dyn SdkCaller>>),
) -> Result<(McpClient, Option<ServerProcess>)> {
    let flows = if was_legacy {
        [Handshake::Initialize, Handshake::Probe]
    } else {
        [Handshake::Probe, Handshake::Initialize]
    };
    let remote = match endpoint {
        McpEndpoint::Local(command) => {
            let attempt = |flow| over_stdio(command, handler, flow);
            let (client, process) = or_else(attempt(flows[0]), attempt(flows[1])).await?;
            return Ok((client, Some(process)));
        }
        McpEndpoint::Remote(remote) => remote,
        McpEndpoint::InCaller => {
            let (name, caller) = caller;
            let caller = caller.context("only a program that drives clyde can serve it")?;
            let (output, input) = tokio::io::split(relay::to_caller(name, caller));
            let transport = AsyncRwTransport::new_client(output, input);
            return Ok((initialize(transport, handler, Handshake::Initialize).await?, None));
        }
    };
    let http = remote.client()?;
    let signed_in = TokenStore::of(paths, remote).manager(remote).await?;
    let signed_in = signed_in.map(|manager| AuthClient::new(http.clone(), manager));
    let attempt = |flow| over_http(remote, &http, signed_in.as_ref(), handler, flow);
    let streamable = or_else(attempt(flows[0]), attempt(flows[1]));
    let sse = async {
        let manager = signed_in.as_ref().map(|client| client.auth_manager.clone());
        initialize(SseTransport::open(remote, manager).await?, handler, Handshake::Initialize).await
    };
    let client = match remote.transport {
        Transport::Sse => sse.await,
        Transport::Auto => or_else(streamable, sse).await,
        _ => streamable.await,
    };
    Ok((client?, None))
}

/// Tries the second way, unless the first has had a clear answer.
async fn or_else<T>(
    first: impl Future<Output = Result<T>>,
    second: impl Future<Output = Result<T>>,
) -> Result<T> {
    let is_clear =
        |error: &anyhow::Error| error.is::<Unauthorised>() || error.is::<NoCommonVersion>();
    match Box::pin(first).await {
        Err(error) if !is_clear(&error) => {
            Box::pin(second).await.map_err(|later| if is_clear(&later) { later } else { error })
        }
        outcome => outcome,
    }
}

async fn over_stdio(
    command: &Command,
    handler: &McpHandler,
    flow: Handshake,
) -> Result<(McpClient, ServerProcess)> {
    let mut child = command.clone().spawn()?;
    let pipes = child.stdout.take().zip(child.stdin.take());
    let (output, input) = pipes.context("the server has no pipes")?;
    let (stop, (report, ended)) = (CancellationToken::new(), oneshot::channel());
    let mut process = ServerProcess { ended, _stop: stop.clone().drop_guard() };
    let (overflow, mut length) = (CancellationToken::new(), 0);
    let overflowed = overflow.clone().cancelled_owned();
    let output = InspectReader::new(output, move |bytes: &[u8]| {
        length = memchr::memrchr(b'\n', bytes).map_or(length + bytes.len(), |at| bytes.len() - at);
        if length > MAX_LINE_BYTES {
            overflow.cancel();
        }
    });
    tokio::spawn(stop.run_until_cancelled_owned(async move {
        let mut tail = Vec::new();
        let mut keep = |_, bytes: &[u8]| {
            tail.extend_from_slice(bytes);
            tail.drain(..tail.len().saturating_sub(STDERR_TAIL_BYTES));
        };
        let how = tokio::select! {
            exit = child.read_to_exit(&mut keep) => match exit {
                Ok(status) => format!("it stopped ({status})"),
                Err(error) => format!("{error:#}"),
            },
            () = overflowed => format!("it sent a line of over {}", text::size(MAX_LINE_BYTES as u64)),
        };
        let words = text::one_line(&text::decode(&tail), STDERR_TAIL_BYTES);
        let _ = report.send(if words.is_empty() { how } else { format!("{how}: {words}") });
    }));
    match initialize(AsyncRwTransport::new_client(output, input), handler, flow).await {
        Ok(client) => Ok((client, process)),
        Err(error) if error.is::<NoCommonVersion>() => Err(error),
        Err(error) => {
            let cause = tokio::time::timeout(EXIT_WAIT, process.ended()).await;
            Err(cause.map_or(error, anyhow::Error::msg))
        }
    }
}

async fn over_http(
    remote: &RemoteEndpoint,
    http: &reqwest::Client,
    signed_in: Option<&AuthClient<reqwest::Client>>,
    handler: &McpHandler,
    flow: Handshake,
) -> Result<McpClient> {
    let headers = remote.headers.iter().map(|(name, value)| (name.clone(), value.clone()));
    let config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str())
        .custom_headers(headers.collect());
    match signed_in {
        Some(client) => {
            let transport = StreamableHttpClientTransport::with_client(client.clone(), config);
            initialize(transport, handler, flow).await
        }
        None => {
            let transport = StreamableHttpClientTransport::with_client(http.clone(), config);
            initialize(transport, handler, flow).await
        }
    }
}

async fn initialize(
    transport: impl rmcp::transport::Transport<RoleClient> + 'static,
    handler: &McpHandler,
    flow: Handshake,
) -> Result<McpClient> {
    let lifecycle = match flow {
        Handshake::Initialize => ClientLifecycleMode::Initialize,
        Handshake::Probe => ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        },
    };
    let transport = FloodGuard::around(transport);
    handler.clone().serve_with_lifecycle(transport, lifecycle).await.map_err(handshake_failure)
}

fn handshake_failure(error: ClientInitializeError) -> anyhow::Error {
    if let Some(challenge) = error.auth_challenge() {
        return Unauthorised(Some(challenge.into())).into();
    }
    match error {
        error if error.is_authorization_required() => Unauthorised(None).into(),
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
            handshake_failure(*fallback)
        }
        ClientInitializeError::TransportError { error, .. } => transport_failure(&*error.error),
        ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
            let versions: Vec<_> = server_supported.iter().map(ProtocolVersion::as_str).collect();
            NoCommonVersion(versions.join(", ")).into()
        }
        error => anyhow!("{error}"),
    }
}

pub(super) fn request_failure(error: ServiceError) -> anyhow::Error {
    if let Some(challenge) = error.auth_challenge() {
        return Unauthorised(Some(challenge.into())).into();
    }
    match error {
        error if error.is_authorization_required() => Unauthorised(None).into(),
        ServiceError::TransportSend(error) => transport_failure(&*error.error),
        ServiceError::TransportClosed => anyhow!("the connection closed"),
        ServiceError::McpError(error) => anyhow!("{} (error {})", error.message, error.code.0),
        error => anyhow!("{error}"),
    }
}

/// rmcp's own message names its types, and leaves out the cause that reqwest gives.
fn transport_failure(error: &(dyn std::error::Error + 'static)) -> anyhow::Error {
    use rmcp::transport::streamable_http_client::StreamableHttpError;
    if let Some(Unauthorised(challenge)) = error.downcast_ref().and_then(SendError::unauthorised) {
        return Unauthorised(challenge.clone()).into();
    }
    let error: &(dyn std::error::Error + 'static) =
        match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            Some(StreamableHttpError::Client(error)) => error,
            _ => error,
        };
    let cause = std::iter::successors(error.source(), |error| error.source()).last();
    match (error.to_string(), cause) {
        // A 401 with no challenge has no type of its own.
        (message, _) if message.contains("HTTP 401") => Unauthorised(None).into(),
        (message, Some(cause)) => anyhow!("{message}: {cause}"),
        (message, None) => anyhow!(message),
    }
}

impl ServerProcess {
    /// Waits for the server to exit, and says how it did.
    pub async fn ended(&mut self) -> String {
        (&mut self.ended).await.unwrap_or_else(|_| "it stopped".into())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it speaks only protocol {0}, which clyde does not")]
struct NoCommonVersion(String);
