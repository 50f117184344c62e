//! Finding and opening sessions. A session's id is its UUID, which outlasts a rename.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol_schema::v1::{self as acp, ErrorCode};
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::rpc::{self, RpcError};
use crate::config::{Config, Paths};
use crate::conversation::Message;
use crate::error::usage;
use crate::protocol::SessionClient;
use crate::protocol::wire::{ClientRole, Hello};
use crate::sessions::{OpenRequest, OpenTarget};
use crate::store::{Entry, Session, SessionState, Store};
use crate::{host, sessions};

pub struct SessionOpener {
    pub paths: Paths,
    pub template: OpenRequest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OpenKind {
    New,
    Load,
    /// A load without the replay.
    Resume,
}

pub struct OpenedSession {
    pub start: OpenKind,
    pub client: SessionClient,
    pub paths: Paths,
    pub replay: Vec<Arc<Message>>,
}

/// What the three requests that open a session have in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenParams {
    pub session_id: Option<String>,
    cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Vec<acp::McpServer>,
}

impl SessionOpener {
    pub fn list(&self, request: acp::ListSessionsRequest) -> Result<acp::ListSessionsResponse> {
        let paths = request.cwd.as_deref().map(paths_at).transpose()?;
        let store = self.store(paths.as_ref().unwrap_or(&self.paths))?;
        let sessions = store.list(paths.as_ref().map(|paths| paths.project.main.as_path()))?;
        let describe = |session: Session| {
            let folder = request.cwd.clone().or(session.setup.worktree).unwrap_or(session.project);
            let info = acp::SessionInfo::new(session.uuid, &*folder.to_string_lossy());
            info.title(session.name).updated_at(session.last_used.to_string())
        };
        Ok(acp::ListSessionsResponse::new(sessions.into_iter().map(describe).collect()))
    }

    pub async fn open(
        &self,
        params: OpenParams,
        start: OpenKind,
    ) -> Result<OpenedSession, RpcError> {
        let paths = paths_at(&params.cwd)?;
        let mut opening = self.template.clone();
        for server in params.mcp_servers {
            opening.this_run.mcp_servers.extend([setting(server)?]);
        }
        let mut replay = Vec::new();
        if start != OpenKind::New {
            let id = params.session_id.ok_or_else(|| usage("invalid params: no sessionId"))?;
            let store = self.store(&paths)?;
            let session = store.find_by_uuid(&id)?.filter(|it| it.project == paths.project.main);
            let session = session.ok_or_else(|| {
                let why = format!("this project has no session {id}; see `clyde list`");
                rpc::error(ErrorCode::ResourceNotFound, why)
            })?;
            if start == OpenKind::Load {
                replay = conversation(&store, &session)?;
            }
            opening.target = OpenTarget::Resume { name: session.name };
        }
        let mut resolution = sessions::resolve(&paths, opening)?;
        let paths = resolution.paths.clone();
        if let Some(live) = resolution.resumed().filter(|_| resolution.is_live())
            && let Some(client) =
                host::attach(&paths, &live.uuid, &Hello::new(ClientRole::Viewer, 0)).await?
        {
            return Ok(OpenedSession { start, client, paths, replay });
        }
        resolution.check_trust(false)?;
        // The editor's own process would take the run along when it ends.
        let is_asking = resolution.resumed().is_some_and(|it| it.state == SessionState::Asking);
        if resolution.opening.background || is_asking {
            resolution.opening.background = true;
            let client =
                host::open(&paths, resolution, Hello::new(ClientRole::Viewer, 0), None).await?;
            return Ok(OpenedSession { start, client, paths, replay });
        }
        Ok(OpenedSession { start, client: resolution.open().await?, paths, replay })
    }

    fn store(&self, paths: &Paths) -> Result<Store> {
        Store::open_existing(&Config::load(paths, self.template.trust_project)?.store_dir())
    }
}

/// The name of an editor's MCP server, and its entry in `mcpServers`.
fn setting(server: acp::McpServer) -> Result<(String, Value)> {
    let remote = |transport, url: String, headers: Vec<acp::HttpHeader>| {
        let headers: Value = headers.into_iter().map(|it| (it.name, it.value)).collect();
        json!({"type": transport, "url": url, "headers": headers})
    };
    let (name, entry) = match server {
        acp::McpServer::Http(server) => (server.name, remote("http", server.url, server.headers)),
        acp::McpServer::Sse(server) => (server.name, remote("sse", server.url, server.headers)),
        acp::McpServer::Stdio(acp::McpServerStdio { name, command, args, env, .. }) => {
            let env: Value = env.into_iter().map(|it| (it.name, it.value)).collect();
            (name, json!({"command": command, "args": args, "env": env}))
        }
        _ => return Err(usage("one of the editor's MCP servers has an unknown transport")),
    };
    if name.is_empty() {
        Err(usage("one of the editor's MCP servers has no name"))
    } else {
        Ok((name, entry))
    }
}

fn paths_at(cwd: &Path) -> Result<Paths> {
    if cwd.is_relative() {
        return Err(usage(format!("cwd must be an absolute path, not {cwd:?}")));
    }
    Paths::find(cwd)
}

/// All that was said since the last `/clear`, including what a compaction has summarised.
fn conversation(store: &Store, session: &Session) -> Result<Vec<Arc<Message>>> {
    let history = store.history(session.head)?;
    let since_clear = history.rsplit(|(_, entry)| matches!(entry, Entry::Clear)).next();
    Ok(since_clear
        .into_iter()
        .flatten()
        .filter_map(|(_, entry)| entry.message().cloned())
        .collect())
}
