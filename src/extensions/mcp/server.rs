//! One server: its state, and the task that keeps its connection.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ConnectionState::{Connected, Connecting, Failed, NeedsSignIn};
use anyhow::{Result, anyhow, bail};
use rmcp::ServiceError;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use super::connection::{self, McpClient, ServerProcess, request_failure};
use super::endpoint::{McpEndpoint, RemoteEndpoint, VariableExpander};
use super::features::ServerFeatures;
use super::handler::McpHandler;
use super::login;
use super::tokens::{TokenStore, Unauthorised};
use crate::config::Paths;
use crate::extensions::SdkCaller;
use crate::extensions::listing::{self, LoadStatus};
use crate::extensions::scanner;
use crate::files;
use crate::process::ChildEnv;
use crate::spec::McpServer;
use crate::text::one_line;
use crate::trace::Trace;

/// Long enough for `npx` or `uvx` to fetch a server the first time.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a server with cached features leaves the processors to clyde's own launch.
const START_DELAY: Duration = Duration::from_millis(50);
/// The least time between two listings, however often a server says that its lists changed.
const RELIST_PAUSE: Duration = Duration::from_millis(100);

/// What the servers of one session, or one command, have in common.
pub struct McpContext {
    pub paths: Arc<Paths>,
    pub trace: Trace,
    pub incognito: bool,
    /// Whether there is someone for a server to ask.
    pub attended: bool,
    pub caller: Option<Arc<dyn SdkCaller>>,
    pub warn: Box<dyn Fn(String) + Send + Sync>,
}

/// All that decides what is started. A server is restarted only when this changes.
#[derive(Clone, PartialEq)]
pub(super) struct ServerConfig {
    pub name: String,
    pub prefix: String,
    pub entry: McpServer,
    pub env: ChildEnv,
}

pub(super) struct Server {
    pub config: ServerConfig,
    /// `mcp__SERVER__`
    pub prefix: String,
    pub started: Instant,
    pub handler: McpHandler,
    context: Arc<McpContext>,
    changed: Arc<Notify>,
    awaited: Notify,
    snapshot: watch::Sender<ServerSnapshot>,
}

#[derive(Clone, Default)]
pub(super) struct ServerSnapshot {
    pub connection: ConnectionState,
    /// The features from this connection or, until there is one, from the last.
    pub features: Option<Arc<ServerFeatures>>,
    /// What the scanner makes of the features.
    pub status: LoadStatus,
}

#[derive(Clone, Default)]
pub(super) enum ConnectionState {
    /// Setting this is what asks the server's task for a connection.
    #[default]
    Connecting,
    Connected(Arc<McpClient>),
    NeedsSignIn(Option<String>),
    Failed(String),
}

impl Server {
    pub fn new(config: ServerConfig, context: Arc<McpContext>, changed: Arc<Notify>) -> Self {
        let server = Self {
            prefix: config.prefix.clone(),
            config,
            started: Instant::now(),
            handler: McpHandler::new(context.attended),
            context,
            changed,
            awaited: Notify::new(),
            snapshot: watch::Sender::default(),
        };
        if server.has_cache()
            && let Some(features) = files::read_cache(&server.cache_file())
        {
            server.publish(features);
        }
        server
    }

    /// An SDK's server is not cached, because another program may use the same name for its own.
    fn has_cache(&self) -> bool {
        self.config.entry.transport.as_deref() != Some("sdk")
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn snapshot(&self) -> ServerSnapshot {
        let mut snapshot = self.snapshot.borrow().clone();
        if matches!(&snapshot.connection, Connected(client) if client.is_transport_closed()) {
            snapshot.connection = Failed("the connection closed".into());
        }
        snapshot
    }

    /// What the model may see.
    pub fn features(&self) -> Option<Arc<ServerFeatures>> {
        let snapshot = self.snapshot.borrow();
        snapshot.features.clone().filter(|_| snapshot.status.loads())
    }

    /// Accepts what the scanner found in the features as they are now. False if it found nothing.
    pub fn allow(&self) -> Result<bool> {
        let status = self.snapshot().status;
        if status.is_flagged() {
            scanner::allow(&self.context.paths, &format!("mcp:{}", self.name()), &status.hash)?;
            self.snapshot
                .send_modify(|snapshot| snapshot.status.state = listing::LoadState::Allowed);
            self.changed.notify_one();
        }
        Ok(status.is_flagged())
    }

    pub fn call_timeout(&self) -> Duration {
        self.config.entry.timeout.filter(|ms| *ms > 0).map_or(CALL_TIMEOUT, Duration::from_millis)
    }

    /// Waits for the attempt to connect that is under way, if there is one.
    pub async fn wait_for_connection(&self) {
        self.awaited.notify_one();
        let mut snapshot = self.snapshot.subscribe();
        let _ = snapshot.wait_for(|snapshot| !matches!(snapshot.connection, Connecting)).await;
    }

    pub fn reconnect(&self) {
        self.set_connection(Connecting);
    }

    /// The connection, made anew if it was lost. Nothing has been sent when this fails.
    pub async fn client(&self) -> Result<Arc<McpClient>> {
        if matches!(self.snapshot().connection, Failed(_) | NeedsSignIn(_)) {
            self.reconnect();
        }
        self.wait_for_connection().await;
        let name = self.name();
        match self.snapshot().connection {
            Connected(client) => Ok(client),
            NeedsSignIn(_) => {
                bail!("the MCP server {name} {}", self.sign_in_hint())
            }
            Failed(cause) => {
                bail!("the MCP server {name} is not connected: {cause}")
            }
            Connecting => bail!("the MCP server {name} is reconnecting"),
        }
    }

    /// Makes one request, within the time-out.
    pub async fn request<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T> {
        let outcome = timeout(self.call_timeout(), request).await.map_err(|_| self.timed_out())?;
        outcome.map_err(|error| self.failed(error))
    }

    pub fn timed_out(&self) -> anyhow::Error {
        let seconds = self.call_timeout().as_secs_f64();
        self.trace("a request timed out");
        anyhow!(
            "the MCP server {} did not answer in {seconds} s, so the request was cancelled. It may have run in part.",
            self.name()
        )
    }

    /// Explains a failed request. It is never sent again: the next one gets a new connection.
    pub fn failed(&self, error: ServiceError) -> anyhow::Error {
        let is_lost = match &error {
            ServiceError::TransportSend(_) | ServiceError::TransportClosed => true,
            // Many servers answer so for a session from before their restart, instead of 404.
            ServiceError::McpError(error) => {
                error.code.0 == -32000 && error.message.to_lowercase().contains("session")
            }
            _ => false,
        };
        let error = request_failure(error);
        let (name, cause) = (self.name(), self.explain(&error));
        self.trace(&cause);
        match self.connection_after(&error) {
            NeedsSignIn(challenge) => {
                self.save_challenge(challenge.clone());
                self.set_connection(NeedsSignIn(challenge));
                anyhow!("the MCP server {name} {}", self.sign_in_hint())
            }
            connection if is_lost => {
                self.set_connection(connection);
                anyhow!(
                    "the request to the MCP server {name} broke off: {cause}. Whether it ran is not known, so it was not sent again."
                )
            }
            _ => anyhow!("the MCP server {name} answered: {cause}"),
        }
    }

    pub async fn login(&self, show: &(dyn Fn(&str) + Sync)) -> Result<()> {
        let remote = self.remote()?;
        self.wait_for_connection().await;
        let challenge = match self.snapshot().connection {
            NeedsSignIn(challenge) => challenge,
            _ => None,
        };
        let outcome = login::login(&self.context.paths, &remote, challenge, show).await;
        outcome.map_err(|error| anyhow!(self.explain(&error)))?;
        self.reconnect();
        Ok(())
    }

    /// Returns whether there were tokens to forget.
    pub fn logout(&self) -> Result<bool> {
        let tokens = TokenStore::of(&self.context.paths, &self.remote()?);
        let was_signed_in = tokens.read()?.is_some();
        if was_signed_in {
            tokens.change(|account| *account = None)?;
            // The features were those of that account.
            let _ = std::fs::remove_file(self.cache_file());
            let connection = NeedsSignIn(None);
            self.snapshot.send_replace(ServerSnapshot { connection, ..ServerSnapshot::default() });
            self.changed.notify_one();
        }
        Ok(was_signed_in)
    }

    /// The server's task. Dropping it ends the server.
    pub async fn keep_connected(self: Arc<Self>) {
        if self.snapshot().features.is_some() {
            let _ = timeout(START_DELAY, self.awaited.notified()).await;
        }
        let mut snapshot = self.snapshot.subscribe();
        while snapshot.wait_for(|snapshot| matches!(snapshot.connection, Connecting)).await.is_ok()
        {
            let too_slow = || anyhow!("it did not answer in {} s", CONNECT_TIMEOUT.as_secs());
            let opened =
                timeout(CONNECT_TIMEOUT, self.open()).await.unwrap_or_else(|_| Err(too_slow()));
            let error = match opened {
                Ok((client, mut process)) => {
                    self.set_connection(Connected(client.clone()));
                    let _close_on_drop = CloseOnDrop(&client);
                    let is_dropped =
                        |snapshot: &ServerSnapshot| !matches!(snapshot.connection, Connected(_));
                    tokio::select! {
                        biased;
                        _ = async { snapshot.wait_for(is_dropped).await.is_ok() } => continue,
                        Some(cause) = async { Some(process.as_mut()?.ended().await) } => anyhow!(cause),
                        never = self.follow_changes(&client) => match never {},
                    }
                }
                Err(error) => error,
            };
            let connection = self.connection_after(&error);
            self.warn(match &connection {
                Failed(cause) => cause.clone(),
                _ => format!("it {}", self.sign_in_hint()),
            });
            self.set_connection(connection);
        }
    }

    async fn open(&self) -> Result<(Arc<McpClient>, Option<ServerProcess>)> {
        let paths = &self.context.paths;
        let endpoint = self.endpoint()?;
        let was_legacy = self.snapshot().features.is_some_and(|features| features.is_legacy);
        let (client, process) = connection::connect(
            &endpoint,
            paths,
            &self.handler,
            was_legacy,
            (self.name(), self.context.caller.clone()),
        )
        .await?;
        self.refresh_features(&client).await?;
        Ok((Arc::new(client), process))
    }

    async fn refresh_features(&self, client: &McpClient) -> Result<()> {
        let features =
            ServerFeatures::fetch(client, &self.prefix, |warning| self.warn(warning)).await?;
        if self.snapshot().features.as_deref() != Some(&features) {
            if !self.context.incognito
                && self.has_cache()
                && let Err(error) = files::write_cache(&self.cache_file(), &features)
            {
                self.trace(&format!("{error:#}"));
            }
            self.publish(features);
        }
        Ok(())
    }

    fn publish(&self, features: ServerFeatures) {
        let McpContext { paths, incognito, warn, .. } = &*self.context;
        let name = format!("mcp:{}", self.name());
        let status = scanner::scan_server(paths, &name, &json!(features), *incognito);
        if status != self.snapshot().status
            && let Some(warning) = status.warning("server", &name)
        {
            warn(warning);
        }
        self.snapshot.send_modify(|snapshot| {
            (snapshot.features, snapshot.status) = (Some(Arc::new(features)), status)
        });
        self.changed.notify_one();
    }

    async fn follow_changes(&self, client: &McpClient) -> std::convert::Infallible {
        let relist = async {
            loop {
                self.handler.lists_changed.notified().await;
                if let Ok(Err(error)) =
                    timeout(CONNECT_TIMEOUT, self.refresh_features(client)).await
                {
                    self.trace(&self.explain(&error));
                }
                tokio::time::sleep(RELIST_PAUSE).await;
            }
        };
        tokio::join!(relist, self.subscribe(client)).0
    }

    /// Since 2026-07-28 a server tells of changed lists only those who subscribe.
    async fn subscribe(&self, client: &McpClient) -> Option<()> {
        let info = client.peer_info().filter(|info| !info.protocol_version.has_initialize())?;
        let capabilities = json!(info.capabilities);
        let changes = |list: &str| (capabilities[list]["listChanged"] == true).then_some(true);
        changes("tools").or(changes("prompts"))?;
        let filter =
            json!({"toolsListChanged": changes("tools"), "promptsListChanged": changes("prompts")});
        loop {
            let mut subscription =
                client.listen(serde_json::from_value(filter.clone()).ok()?).await.ok()?;
            // A list may have changed before the subscription began.
            self.handler.lists_changed.notify_one();
            while let Ok(Some(_)) = subscription.next().await {
                self.handler.lists_changed.notify_one();
            }
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }

    fn set_connection(&self, connection: ConnectionState) {
        self.snapshot.send_modify(|snapshot| snapshot.connection = connection);
    }

    fn connection_after(&self, error: &anyhow::Error) -> ConnectionState {
        match error.downcast_ref() {
            Some(Unauthorised(challenge)) if self.remote().is_ok_and(|it| it.may_use_oauth()) => {
                NeedsSignIn(challenge.clone())
            }
            Some(Unauthorised(_)) => Failed("it refused the Authorization header".into()),
            None => Failed(self.explain(error)),
        }
    }

    /// Lets `clyde mcp login`, which makes no call itself, ask for the scopes that a call lacked.
    fn save_challenge(&self, challenge: Option<String>) {
        if let (Ok(remote), false) = (self.remote(), self.context.incognito) {
            let tokens = TokenStore::of(&self.context.paths, &remote);
            if let Err(error) = tokens.change(|it| it.get_or_insert_default().challenge = challenge)
            {
                self.trace(&format!("{error:#}"));
            }
        }
    }

    fn endpoint(&self) -> Result<McpEndpoint> {
        VariableExpander::new(&self.config.env).endpoint(&self.config.entry, &self.context.paths)
    }

    fn remote(&self) -> Result<RemoteEndpoint> {
        match self.endpoint()? {
            McpEndpoint::Remote(remote) => Ok(*remote),
            McpEndpoint::Local(_) | McpEndpoint::InCaller => {
                bail!("it is a local server, which has no sign-in")
            }
        }
    }

    fn sign_in_hint(&self) -> String {
        format!("needs sign-in: run `/mcp login {0}` or `clyde mcp login {0}`", self.name())
    }

    /// The error on one line, without the values of the entry's variables.
    pub fn explain(&self, error: &anyhow::Error) -> String {
        let mut expander = VariableExpander::new(&self.config.env);
        let _ = expander.endpoint(&self.config.entry, &self.context.paths);
        one_line(&expander.hide_secrets(&format!("{error:#}")), 1_000)
    }

    fn cache_file(&self) -> PathBuf {
        let ServerConfig { name, prefix, entry, .. } = &self.config;
        let paths = &self.context.paths;
        // The same command may be another program in another project.
        let project = entry.command.as_ref().map(|_| paths.project.main.to_string_lossy());
        let digest = blake3::hash(json!([name, prefix, entry, project]).to_string().as_bytes());
        paths.clyde_home.join("cache/mcp").join(format!("{}.json", &digest.to_hex()[..24]))
    }

    fn warn(&self, warning: String) {
        self.trace(&warning);
        (self.context.warn)(format!("MCP server {}: {warning}", self.name()));
    }

    fn trace(&self, error: &str) {
        self.context.trace.record("mcp", "error", json!({"server": self.name(), "error": error}));
    }
}

/// Closes a connection that others may still hold, which fails their requests.
struct CloseOnDrop<'a>(&'a McpClient);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.cancellation_token().cancel();
    }
}
