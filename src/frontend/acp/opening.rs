//! Finding and opening sessions. A session's id is its UUID, which outlasts a rename.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::rpc::{self, RpcError, RpcErrorCode};
use crate::agent::{Event, SessionStatus};
use crate::config::{Config, Paths};
use crate::conversation::Message;
use crate::error::usage;
use crate::sessions::{self, OpenRequest, OpenTarget, SessionHandle};
use crate::store::{Entry, Session, Store};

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
    pub link: SessionHandle,
    pub paths: Paths,
    pub status: Box<SessionStatus>,
    pub replay: Vec<Arc<Message>>,
    /// What the session said as it opened, which an editor can take only after the response.
    pub early: Vec<Event>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenParams {
    cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Vec<AcpMcpServer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AcpMcpServer {
    name: String,
    #[serde(rename = "type")]
    transport: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: Vec<NameValue>,
    url: Option<String>,
    headers: Vec<NameValue>,
}

#[derive(Deserialize)]
struct NameValue {
    name: String,
    value: String,
}

impl SessionOpener {
    pub fn list(&self, params: &Value) -> Result<Value, RpcError> {
        let cwd: Option<PathBuf> = rpc::parse(&params["cwd"])?;
        let paths = cwd.as_deref().map(paths_at).transpose()?;
        let store = self.store(paths.as_ref().unwrap_or(&self.paths))?;
        let sessions = store.list(paths.as_ref().map(|paths| paths.project.main.as_path()))?;
        let describe = |session: &Session| {
            let folder = cwd.as_ref().or(session.setup.worktree.as_ref());
            json!({
                "sessionId": session.uuid,
                "cwd": folder.unwrap_or(&session.project).to_string_lossy(),
                "title": session.name,
                "updatedAt": session.last_used,
            })
        };
        Ok(json!({"sessions": sessions.iter().map(describe).collect::<Vec<_>>()}))
    }

    pub async fn open(&self, params: &Value, start: OpenKind) -> Result<OpenedSession, RpcError> {
        let OpenParams { cwd, mcp_servers } = rpc::parse(params)?;
        let paths = paths_at(&cwd)?;
        let mut opening = self.template.clone();
        for server in mcp_servers {
            opening.this_run["mcpServers"][&server.name] = server.setting()?;
        }
        let mut replay = Vec::new();
        if start != OpenKind::New {
            let (id, store) = (rpc::parse::<&str>(&params["sessionId"])?, self.store(&paths)?);
            let session = store.find_by_uuid(id)?.filter(|it| it.project == paths.project.main);
            let session = session.ok_or_else(|| {
                RpcErrorCode::NotFound
                    .because(format!("this project has no session {id}; see `clyde list`"))
            })?;
            if start == OpenKind::Load {
                replay = conversation(&store, &session)?;
            }
            opening.target = OpenTarget::Resume { name: session.name };
        }
        let resolution = sessions::resolve(&paths, opening)?;
        resolution.check_trust(false)?;
        let paths = resolution.paths.clone();
        let (mut link, mut early) = (resolution.open().await?, Vec::new());
        while let Some(event) = link.events.recv().await {
            if let Event::Opened { status, commands, .. } = event {
                early.push(Event::Commands(commands));
                return Ok(OpenedSession { start, link, paths, status, replay, early });
            }
            early.push(event);
        }
        Err(RpcErrorCode::Failed.because("the session closed before it had opened"))
    }

    fn store(&self, paths: &Paths) -> Result<Store> {
        Store::open_existing(&Config::load(paths, self.template.trust_project)?.store_dir())
    }
}

impl AcpMcpServer {
    fn setting(&self) -> Result<Value> {
        let table = |pairs: &[NameValue]| -> Value {
            pairs.iter().map(|pair| (pair.name.as_str(), pair.value.as_str())).collect()
        };
        match (&self.command, &self.url) {
            _ if self.name.is_empty() => Err(usage("one of the editor's MCP servers has no name")),
            (Some(command), _) => {
                Ok(json!({"command": command, "args": self.args, "env": table(&self.env)}))
            }
            (None, Some(url)) => {
                let transport = self.transport.as_deref().unwrap_or("http");
                Ok(json!({"type": transport, "url": url, "headers": table(&self.headers)}))
            }
            (None, None) => {
                Err(usage(format!("the editor's MCP server {} has no command or url", self.name)))
            }
        }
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
