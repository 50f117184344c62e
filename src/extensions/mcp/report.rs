//! The state of each server, for `/mcp`, `clyde mcp list` and `clyde doctor`.

use serde::Serialize;

use super::ServerEntry;
use super::endpoint::{Transport, target};
use super::server::ConnectionState::{Connected, Connecting, Failed, NeedsSignIn};
use super::server::ServerSnapshot;
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ServerReport {
    pub name: String,
    pub origin: String,
    pub transport: Option<Transport>,
    pub target: String,
    pub state: ServerState,
    /// Why it is not connected, or what the scanner found.
    pub detail: Option<String>,
    pub protocol: Option<String>,
    pub tools: Vec<String>,
    pub prompts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerState {
    Connecting,
    Connected,
    /// The server runs, but the scanner keeps its features from the model.
    Held,
    NeedsSignIn,
    Failed,
    Disabled,
}

impl ServerState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::Held => "held back",
            Self::NeedsSignIn => "needs sign-in",
            Self::Failed => "failed",
            Self::Disabled => "disabled",
        }
    }

    /// The state's name in Claude Code's `init` line.
    pub fn claude_name(self) -> &'static str {
        match self {
            Self::Connecting => "pending",
            Self::Held => "disabled",
            Self::NeedsSignIn => "needs-auth",
            state => state.name(),
        }
    }
}

impl Serialize for ServerState {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl ServerReport {
    /// `snapshot` is why the server was not started, if it was not.
    pub(super) fn new(entry: &ServerEntry, snapshot: Result<ServerSnapshot, String>) -> Self {
        let features = snapshot.as_ref().ok().and_then(|snapshot| snapshot.features.clone());
        let name = format!("mcp:{}", entry.name);
        let flagged =
            snapshot.as_ref().ok().and_then(|snapshot| snapshot.status.warning("server", &name));
        let is_held = snapshot.as_ref().is_ok_and(|snapshot| !snapshot.status.loads());
        let (state, detail) = match snapshot.map(|snapshot| snapshot.connection) {
            Err(reason) => (ServerState::Disabled, Some(reason)),
            Ok(Connecting) => (ServerState::Connecting, None),
            Ok(Connected(_)) if is_held => (ServerState::Held, flagged),
            Ok(Connected(_)) => (ServerState::Connected, flagged),
            Ok(NeedsSignIn(_)) => {
                (ServerState::NeedsSignIn, Some(format!("run `clyde mcp login {}`", entry.name)))
            }
            Ok(Failed(cause)) => (ServerState::Failed, Some(cause)),
        };
        let tools = features.iter().flat_map(|features| &features.tools);
        let prompts = features.iter().flat_map(|features| &features.prompts);
        Self {
            name: entry.name.clone(),
            origin: entry.origin.clone(),
            transport: Transport::of(&entry.settings).ok(),
            target: target(&entry.settings),
            state,
            detail,
            protocol: features.as_ref().map(|features| features.protocol.clone()),
            tools: tools.map(|tool| tool.full_name.clone()).collect(),
            prompts: prompts.map(|prompt| prompt.name.clone()).collect(),
        }
    }

    /// A table, and under it a line for each server that is not connected.
    pub fn table(reports: &[Self]) -> String {
        let row = |report: &Self| {
            let Self { name, origin, target, state, tools, .. } = report;
            let (tools, target) = (tools.len().to_string(), text::one_line(target, 60));
            vec![name.clone(), state.name().into(), tools, origin.clone(), target]
        };
        let table =
            text::table(&["NAME", "STATE", "TOOLS", "FROM", "TARGET"], reports.iter().map(row));
        let details =
            reports.iter().filter_map(|it| Some(format!("\n{}: {}", it.name, it.detail.as_ref()?)));
        format!("{}\n{}", table.trim_end(), details.collect::<String>())
    }
}
