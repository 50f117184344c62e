//! MCP servers. They start in the background, and their tools come and go as a [`ToolSource`].

mod connection;
mod content;
mod endpoint;
mod features;
mod flood;
mod form;
mod handler;
pub mod import;
mod login;
mod prompts;
mod relay;
mod report;
pub mod schema;
mod server;
mod sse;
mod tokens;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
pub use endpoint::{Transport, expanded, target};
use features::{ServerFeatures, prefix_of};
use futures::future::join_all;
use parking_lot::Mutex;
pub use prompts::PromptCommand;
pub use report::{ServerReport, ServerState};
use rmcp::model::CallToolRequestParams;
use serde_json::{Value, json};
pub use server::McpContext;
use server::{Server, ServerConfig};
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};
use tools::{ListResources, ReadResource, ServerTool};

use super::ContextSource;
use crate::config::Paths;
use crate::conversation::Context;
use crate::error::usage;
use crate::process::ChildEnv;
use crate::spec::{McpServer, Selection, SessionSpec, Settings};
use crate::tools::{Tool, ToolContext, ToolSource};

/// How long after its start a server with no cached features may hold up a request.
const STARTUP_WAIT: Duration = Duration::from_secs(3);
/// The most that servers' tools add to a request. The rest are found with ToolSearch.
const LISTED_BYTES: usize = 8_000;

/// The servers of one session. They end when the last clone is dropped.
#[derive(Clone)]
pub struct McpServers {
    shared: Arc<McpServersInner>,
    /// What a sub-agent's profile keeps.
    within: Selection,
    /// The servers that a sub-agent's type brings, which end with that sub-agent.
    own: Option<Box<Self>>,
}

struct McpServersInner {
    context: Arc<McpContext>,
    starts: bool,
    changed: Arc<Notify>,
    slots: Mutex<Vec<ServerSlot>>,
}

/// A server as the settings, or a plugin, give it.
#[derive(Clone)]
pub struct ServerEntry {
    pub name: String,
    pub settings: McpServer,
    pub origin: String,
    /// The plugin that its tools are named after, as in Claude Code.
    pub plugin: Option<String>,
}

impl ServerEntry {
    fn prefix(&self) -> String {
        match &self.plugin {
            Some(plugin) => prefix_of(&format!("plugin_{plugin}_{}", self.name)),
            None => prefix_of(&self.name),
        }
    }
}

struct ServerSlot {
    entry: ServerEntry,
    /// The running server, or the reason why it was not started.
    running: Result<(Arc<Server>, DropGuard), String>,
}

/// The entries of `mcpServers`.
pub fn entries(spec: &SessionSpec, paths: &Paths) -> Vec<ServerEntry> {
    let entry = |(name, settings): (&String, &McpServer)| {
        let mut origin = spec.server_origin(name);
        origin.file = origin.file.map(|file| paths.shown(&file).into());
        ServerEntry {
            name: name.clone(),
            settings: settings.clone(),
            origin: origin.to_string(),
            plugin: None,
        }
    };
    spec.settings.mcp_servers.iter().map(entry).collect()
}

impl McpServers {
    /// Unless it `starts` them, the servers have only their cached features.
    pub fn new(context: impl Into<Arc<McpContext>>, starts: bool) -> Self {
        let (changed, slots) = Default::default();
        let shared = McpServersInner { context: context.into(), starts, changed, slots };
        Self { shared: Arc::new(shared), within: Selection::default(), own: None }
    }

    /// Starts what is new or changed, ends what has gone, and leaves the rest running. Of two
    /// entries whose tools would get the same names, the first wins.
    pub fn configure(&self, entries: Vec<ServerEntry>, settings: &Settings, env: &ChildEnv) {
        let mut slots = self.shared.slots.lock();
        let mut before: Vec<_> = slots.drain(..).filter_map(|slot| slot.running.ok()).collect();
        for entry in entries {
            let name = &entry.name;
            let config = ServerConfig {
                name: name.clone(),
                prefix: entry.prefix(),
                entry: entry.settings.clone(),
                env: env.clone(),
            };
            let clash = slots
                .iter()
                .find(|slot| slot.entry.name == *name || slot.entry.prefix() == config.prefix);
            let running = if entry.settings.disabled {
                Err("its entry says `disabled`".into())
            } else if settings.claude_code.denies(&entry.settings) {
                Err("`deniedMcpServers` names it".into())
            } else if !settings.mcp.keeps(&entry.name) {
                Err("the `mcp` setting leaves it out".into())
            } else if let Some(ServerSlot { entry: clash, .. }) = clash {
                let reason = format!("its name clashes with {}, from {}", clash.name, clash.origin);
                (self.shared.context.warn)(format!("MCP server {name} is skipped: {reason}"));
                Err(reason)
            } else if let Some(same) = before.iter().position(|(server, _)| server.config == config)
            {
                Ok(before.swap_remove(same))
            } else {
                Ok(self.start(config))
            };
            slots.push(ServerSlot { entry, running });
        }
    }

    /// This is not inlined, so that a launch with no server does not touch the stack that it needs.
    #[inline(never)]
    fn start(&self, config: ServerConfig) -> (Arc<Server>, DropGuard) {
        let McpServersInner { context, starts, changed, .. } = &*self.shared;
        let server = Arc::new(Server::new(config, context.clone(), changed.clone()));
        let stop = CancellationToken::new();
        if *starts {
            tokio::spawn(stop.clone().run_until_cancelled_owned(server.clone().keep_connected()));
        }
        (server, stop.drop_guard())
    }

    pub fn narrowed(&self, within: Selection) -> Self {
        Self { within, ..self.clone() }
    }

    /// Starts more for one sub-agent. A name that the session has keeps its server, and its rules.
    pub fn with_own(
        &self,
        mut entries: Vec<ServerEntry>,
        settings: &Settings,
        env: &ChildEnv,
    ) -> Self {
        let McpServersInner { context, starts, slots, .. } = &*self.shared;
        let taken: Vec<_> = slots.lock().iter().map(|slot| slot.entry.prefix()).collect();
        entries.retain(|it| self.within.keeps(&it.name) && !taken.contains(&it.prefix()));
        let own = Self::new(context.clone(), *starts);
        own.configure(entries, settings, env);
        Self { own: Some(own.into()), ..self.clone() }
    }

    pub fn reports(&self) -> Vec<ServerReport> {
        let report = |slot: &ServerSlot| {
            let snapshot = slot.running.as_ref().map(|(server, _)| server.snapshot());
            ServerReport::new(&slot.entry, snapshot.map_err(String::clone))
        };
        self.shared.slots.lock().iter().map(report).collect()
    }

    /// Waits until no server is still connecting, or for `limit`.
    pub async fn wait_for_connections(&self, limit: Duration) {
        let servers = self.running();
        let _ = tokio::time::timeout(
            limit,
            join_all(servers.iter().map(|it| it.wait_for_connection())),
        )
        .await;
    }

    /// Waits until a server's tools or prompts have changed.
    pub async fn changed(&self) {
        self.shared.changed.notified().await;
    }

    /// Signs in through the browser. `show` is given the page, for when no browser opens.
    pub async fn login(&self, name: &str, show: &(dyn Fn(&str) + Sync)) -> Result<()> {
        let server = self.named(name)?;
        server.login(show).await.with_context(|| format!("cannot sign in to {name}"))?;
        server.wait_for_connection().await;
        Ok(())
    }

    /// Forgets the server's tokens, and says what it did.
    pub fn logout(&self, name: &str) -> Result<String> {
        let had_tokens =
            self.named(name)?.logout().with_context(|| format!("cannot sign out of {name}"))?;
        Ok(if had_tokens {
            format!("Signed out of {name}.")
        } else {
            format!("You were not signed in to {name}.")
        })
    }

    /// Lets the model have the server's features as they are now, whatever the scanner found.
    pub async fn allow(&self, name: &str) -> Result<String> {
        let server = self.named(name)?;
        server.wait_for_connection().await;
        Ok(if server.allow()? {
            format!("Allowed the server {name}, until its tools or prompts change.")
        } else {
            format!("The scanner is not holding back {name}.")
        })
    }

    pub async fn reconnect(&self, name: &str) -> Result<()> {
        let server = self.named(name)?;
        server.reconnect();
        server.wait_for_connection().await;
        Ok(())
    }

    /// Calls a tool for one of the user's hooks, so that no rule applies.
    pub async fn call(&self, name: &str, tool: &str, input: &Value) -> Result<String> {
        let server = self.running().into_iter().find(|it| it.prefix == prefix_of(name));
        let server = server.map_or_else(|| self.named(name), Ok)?;
        let mut params = CallToolRequestParams::new(tool.to_owned());
        params.arguments = input.as_object().cloned();
        let client = server.client().await?;
        let output = content::tool_result(&json!(server.request(client.call_tool(params)).await?));
        anyhow::ensure!(!output.is_error, "{}", output.text);
        Ok(output.text)
    }

    fn named(&self, name: &str) -> Result<Arc<Server>> {
        let slots = self.shared.slots.lock();
        match slots.iter().find(|slot| slot.entry.name == name).map(|slot| &slot.running) {
            Some(Ok((server, _))) => Ok(server.clone()),
            Some(Err(reason)) => {
                Err(usage(format!("the MCP server {name} is not started: {reason}")))
            }
            None => {
                Err(usage(format!("there is no MCP server {name}; `clyde mcp list` shows them")))
            }
        }
    }

    fn running(&self) -> Vec<Arc<Server>> {
        let slots = self.shared.slots.lock();
        let servers = slots.iter().filter_map(|slot| Some(&slot.running.as_ref().ok()?.0));
        let shared = servers.filter(|server| self.within.keeps(server.name())).cloned();
        self.own.iter().flat_map(|own| own.running()).chain(shared).collect()
    }

    fn features_by_server(&self) -> impl Iterator<Item = (Arc<Server>, Arc<ServerFeatures>)> {
        self.running()
            .into_iter()
            .filter_map(|server| server.features().map(|features| (server, features)))
    }
}

#[async_trait]
impl ToolSource for McpServers {
    async fn settle(&self) {
        for server in self.running().iter().filter(|server| server.snapshot().features.is_none()) {
            let _ = tokio::time::timeout_at(
                server.started + STARTUP_WAIT,
                server.wait_for_connection(),
            )
            .await;
        }
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        let (mut bytes_left, mut with_resources) = (LISTED_BYTES, Vec::new());
        for (server, features) in self.features_by_server() {
            // All of a server's tools or none, so that the model never takes a part for the whole.
            let left = bytes_left.checked_sub(features.tools.iter().map(|tool| tool.bytes).sum());
            bytes_left = left.unwrap_or(bytes_left);
            for tool in features.tools.iter().cloned() {
                let (server, is_deferred) = (server.clone(), left.is_none());
                tools.push(Arc::new(ServerTool { server, tool, is_deferred }));
            }
            with_resources.extend(features.has_resources.then_some(server));
        }
        if !with_resources.is_empty() {
            // First, so that they are named however long the index of deferred tools is.
            tools.insert(0, Arc::new(ListResources(with_resources.clone())));
            tools.insert(1, Arc::new(ReadResource(with_resources)));
        }
        tools
    }
}

impl ContextSource for McpServers {
    fn topics(&self, _: &ToolContext, _: Option<&str>) -> Result<Vec<Context>> {
        let instructing =
            self.features_by_server().filter(|(_, features)| !features.instructions.is_empty());
        let note = |(server, features): (Arc<Server>, Arc<ServerFeatures>)| {
            format!("{} says of its own tools:\n{}", server.name(), features.instructions)
        };
        let notes: Vec<_> = instructing.map(note).collect();
        Ok(vec![Context::new("MCP servers", notes.join("\n\n"))])
    }
}
