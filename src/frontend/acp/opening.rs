//! Finding and opening the sessions of an editor's threads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol_schema::v1::{self as acp, ErrorCode};
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::rpc::{self, RpcError};
use super::{options, threads};
use crate::config::{Config, Paths};
use crate::conversation::Message;
use crate::error::usage;
use crate::protocol::wire::{ClientRole, Hello};
use crate::protocol::{RecentMessages, SessionClient};
use crate::provider::Providers;
use crate::sessions::archive::deletion;
use crate::sessions::{OpenRequest, OpenTarget};
use crate::store::{Entry, Session, SessionState, Store};
use crate::{files, host, sessions};

/// How many messages a live session may add between the reading of its journal and the attaching.
const MAX_MISSED: usize = 32;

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
    pub params: OpenParams,
    pub client: SessionClient,
    pub paths: Paths,
    pub replay: Vec<Arc<Message>>,
    pub models: Vec<String>,
}

/// What the three requests that open a session have in common.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenParams {
    pub session_id: Option<String>,
    cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Vec<acp::McpServer>,
    #[serde(default)]
    additional_directories: Vec<PathBuf>,
}

impl OpenedSession {
    /// The id by which the editor knows the session.
    pub fn thread(&self) -> &str {
        let given = self.params.session_id.as_ref().filter(|_| self.start != OpenKind::New);
        given.unwrap_or(&self.client.view.status.uuid)
    }
}

impl SessionOpener {
    pub fn list(&self, request: acp::ListSessionsRequest) -> Result<acp::ListSessionsResponse> {
        let paths = request.cwd.as_deref().map(paths_at).transpose()?;
        let store = self.store(paths.as_ref().unwrap_or(&self.paths))?;
        let sessions = store.list(paths.as_ref().map(|paths| paths.project.main.as_path()))?;
        let describe = |session: Session| {
            let folder = request.cwd.clone().or(session.setup.worktree).unwrap_or(session.project);
            let thread = threads::id_for(&self.paths, &session.uuid);
            let info = acp::SessionInfo::new(thread, &*folder.to_string_lossy());
            info.title(session.name).updated_at(session.last_used.to_string())
        };
        Ok(acp::ListSessionsResponse::new(
            sessions.into_iter().filter(|it| !it.is_unnamed_run()).map(describe).collect(),
        ))
    }

    pub async fn open(
        &self,
        params: OpenParams,
        start: OpenKind,
    ) -> Result<OpenedSession, RpcError> {
        let paths = paths_at(&params.cwd)?;
        let mut opening = self.template.clone();
        for server in params.mcp_servers.clone() {
            opening.this_run.mcp_servers.extend([setting(server)?]);
        }
        for folder in &params.additional_directories {
            if folder.is_relative() {
                return Err(usage(format!("{} is not an absolute path", folder.display())).into());
            }
            opening.this_run.additional_directories.push(files::resolve(folder));
        }
        let mut replay = Vec::new();
        if start != OpenKind::New {
            let id =
                params.session_id.as_ref().ok_or_else(|| usage("invalid params: no sessionId"))?;
            let store = self.store(&paths)?;
            let session = self.find(&store, id)?.filter(|it| it.project == paths.project.main);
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
        let models =
            options::usable_models(&Providers::new(&resolution.resolved.spec.settings, &paths));
        let hello = Hello::new(ClientRole::Viewer, MAX_MISSED);
        if let Some(live) = resolution.resumed().filter(|_| resolution.is_live())
            && let Some(client) = host::attach(&paths, &live.uuid, &hello).await?
        {
            if start == OpenKind::Load {
                add_missed(&mut replay, &client.view.history);
            }
            return Ok(OpenedSession { start, params, client, paths, replay, models });
        }
        resolution.check_trust(false)?;
        // The editor's own process would take the run along when it ends.
        resolution.opening.background |=
            resolution.resumed().is_some_and(|it| it.state == SessionState::Asking);
        let client = match resolution.opening.background {
            true => host::open(&paths, resolution, hello, None).await?,
            false => resolution.open().await?,
        };
        Ok(OpenedSession { start, params, client, paths, replay, models })
    }

    /// A session that is missing counts as deleted. One whose work is nowhere else is kept.
    pub fn delete(&self, id: &str) -> Result<()> {
        let store = self.store(&self.paths)?;
        let sessions = Vec::from_iter(self.find(&store, id)?);
        let outcome = deletion::delete(&self.paths, &store, &sessions, None)?;
        outcome.kept.first().map_or(Ok(()), |(_, why)| Err(anyhow::anyhow!("{why}")))
    }

    /// Renames a session that is not open, and returns the name as it is stored.
    pub fn rename(&self, id: &str, name: &str) -> Result<String, RpcError> {
        let store = self.store(&self.paths)?;
        let missing =
            || rpc::error(ErrorCode::ResourceNotFound, format!("there is no session {id}"));
        Ok(store.rename(&self.find(&store, id)?.ok_or_else(missing)?, name)?)
    }

    fn find(&self, store: &Store, thread: &str) -> Result<Option<Session>> {
        store.find_by_uuid(&threads::session_of(&self.paths, thread))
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

fn add_missed(replay: &mut Vec<Arc<Message>>, RecentMessages { messages, .. }: &RecentMessages) {
    let known = replay.last().map_or(0, |last| {
        messages.iter().rposition(|it| it == last).map_or(messages.len(), |at| at + 1)
    });
    replay.extend(messages.range(known..).cloned());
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
