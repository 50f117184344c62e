//! Version 1 of the Agent Client Protocol, through which an editor runs sessions.

mod asks;
mod calls;
mod opening;
mod options;
mod prompt;
mod rpc;
mod session;
mod threads;
mod updates;

use std::collections::HashMap;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{self as acp, ErrorCode};
use anyhow::Result;
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use opening::{OpenKind, OpenParams, OpenedSession, SessionOpener};
use rpc::{Incoming, RpcError};
use serde_json::{Value, json};
use session::{AcpSession, EditorAbilities, EditorRequest, OwedResponse};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::json_lines;
use super::signals::Signals;
use crate::config::Paths;
use crate::sessions::OpenRequest;

/// Each open session holds a few descriptors, and a process often has only 1,024.
const MAX_OPEN: usize = 100;

struct AcpServer<'a> {
    opener: &'a SessionOpener,
    abilities: EditorAbilities,
    /// The open sessions, by the id of their thread.
    sessions: HashMap<String, UnboundedSender<EditorRequest>>,
    /// Sessions being opened and sessions that run, so that none holds up another.
    work: FuturesUnordered<LocalBoxFuture<'a, Option<(Value, OpenedSession)>>>,
}

/// Serves until stdin ends. Every session is opened with the flags in `template`.
pub async fn serve(paths: Paths, template: OpenRequest) -> Result<()> {
    let (mut signals, mut incoming) = (Signals::listen()?, rpc::listen()?);
    let writing = json_lines::start_writing();
    let opener = SessionOpener { paths, template };
    let mut server = AcpServer {
        opener: &opener,
        abilities: <_>::default(),
        sessions: HashMap::new(),
        work: FuturesUnordered::new(),
    };
    loop {
        tokio::select! {
            biased;
            _ = signals.next() => break,
            Some(done) = server.work.next() => {
                if let Some((request, opened)) = done {
                    server.run(request, opened);
                }
            }
            message = incoming.recv() => match message {
                Some(message) => server.take(message),
                None => break,
            },
        }
    }
    loop {
        // A session closes once it can get no more requests.
        server.sessions.clear();
        tokio::select! {
            _ = signals.next() => return Ok(()),
            done = server.work.next() => match done {
                Some(Some((request, opened))) => server.run(request, opened),
                Some(None) => {}
                None => break,
            },
        }
    }
    json_lines::stop_writing();
    tokio::select! {
        _ = signals.next() => Ok(()),
        written = writing => Ok(written?),
    }
}

impl AcpServer<'_> {
    fn take(&mut self, message: Incoming) {
        match message {
            Incoming::Call { id: Some(id), method, params } => {
                self.handle(&id, &method, &params).unwrap_or_else(|error| rpc::fail(&id, error));
            }
            Incoming::Call { id: None, method, params } => {
                if method == "session/cancel" {
                    let _ = self.forward(&params, EditorRequest::Cancel);
                }
            }
            Incoming::Response { id, result } => {
                for session in self.sessions.values() {
                    let _ = session
                        .send(EditorRequest::Response { id: id.clone(), result: result.clone() });
                }
            }
            Incoming::Unreadable(error) => rpc::fail(&Value::Null, error),
        }
    }

    fn handle(&mut self, id: &Value, method: &str, params: &Value) -> Result<(), RpcError> {
        let request = id.clone();
        match method {
            "initialize" => {
                let client = &params["clientCapabilities"];
                self.abilities = EditorAbilities {
                    notices: client["session"]["notices"].is_object(),
                    forms: client["elicitation"]["form"].is_object(),
                };
                rpc::respond(id, capabilities(client));
            }
            "session/list" => rpc::respond(id, self.opener.list(rpc::parse(params)?)?),
            "session/new" => self.open(request, rpc::parse(params)?, OpenKind::New),
            "session/load" => self.open(request, rpc::parse(params)?, OpenKind::Load),
            "session/resume" => self.open(request, rpc::parse(params)?, OpenKind::Resume),
            "session/prompt" => {
                let input = prompt::read(rpc::parse(params)?)?;
                self.forward(params, EditorRequest::Prompt { request, input })?;
            }
            "session/set_mode" => {
                let acp::SetSessionModeRequest { mode_id, .. } = rpc::parse(params)?;
                let (mode, response) = (mode_id.0.parse().map_err(invalid)?, OwedResponse::Nothing);
                self.forward(params, EditorRequest::SetMode { request, mode, response })?;
            }
            "session/set_config_option" => {
                let (value, response): (&str, _) =
                    (rpc::parse(&params["value"])?, OwedResponse::Pickers);
                let change = match rpc::parse(&params["configId"])? {
                    options::MODE => EditorRequest::SetMode {
                        request,
                        mode: value.parse().map_err(invalid)?,
                        response,
                    },
                    options::MODEL if !value.trim().is_empty() => EditorRequest::Command {
                        request,
                        line: format!("/model {value}"),
                        response,
                    },
                    options::EFFORT if options::efforts().any(|it| it == value) => {
                        EditorRequest::Command {
                            request,
                            line: format!("/think {value}"),
                            response,
                        }
                    }
                    other => {
                        return Err(invalid(format!(
                            "there is no option {other} with the value {value:?}"
                        )));
                    }
                };
                self.forward(params, change)?;
            }
            "session/set_title" => {
                let title: &str = rpc::parse(&params["title"])?;
                let (line, response) = (format!("/rename {title}"), OwedResponse::Title);
                if self.forward(params, EditorRequest::Command { request, line, response }).is_err()
                {
                    let title = self.opener.rename(rpc::parse(&params["sessionId"])?, title)?;
                    rpc::respond(id, json!({"title": title}));
                }
            }
            "session/delete" => self.delete(request, rpc::parse(&params["sessionId"])?),
            "session/close" => {
                self.forward(params, EditorRequest::Close { request: Some(request) })?
            }
            _ => {
                return Err(rpc::error(
                    ErrorCode::MethodNotFound,
                    format!("clyde has no method {method}"),
                ));
            }
        }
        Ok(())
    }

    fn forward(&self, params: &Value, request: EditorRequest) -> Result<(), RpcError> {
        let id: &str = rpc::parse(&params["sessionId"])?;
        let sent = self.sessions.get(id).and_then(|session| session.send(request).ok());
        sent.ok_or_else(|| {
            rpc::error(ErrorCode::ResourceNotFound, format!("session {id} is not open; load it"))
        })
    }

    fn open(&mut self, request: Value, params: OpenParams, start: OpenKind) {
        let opener = self.opener;
        let id = params.session_id.as_ref().filter(|_| start != OpenKind::New);
        let earlier = id.and_then(|id| self.sessions.remove(id));
        if earlier.is_none() && self.work.len() >= MAX_OPEN {
            let error = anyhow::anyhow!("{MAX_OPEN} sessions are open here; close one first");
            return rpc::fail(&request, error);
        }
        self.work.push(Box::pin(async move {
            // A session has one writer, so one that is loaded again is closed first.
            close(earlier).await;
            let opened = opener.open(params, start).await;
            let opened = opened.map_err(|error| rpc::fail(&request, error)).ok()?;
            Some((request, opened))
        }));
    }

    fn delete(&mut self, request: Value, id: String) {
        let (opener, open) = (self.opener, self.sessions.remove(&id));
        self.work.push(Box::pin(async move {
            close(open).await;
            match opener.delete(&id) {
                Ok(()) => rpc::respond(&request, json!({})),
                Err(error) => rpc::fail(&request, error),
            }
            None
        }));
    }

    fn run(&mut self, request: Value, opened: OpenedSession) {
        let ((requests, receiver), abilities) = (unbounded_channel(), self.abilities);
        let opener = self.opener;
        self.sessions.retain(|_, session| !session.is_closed());
        self.sessions.insert(opened.thread().into(), requests);
        self.work.push(Box::pin(async move {
            AcpSession::run(opener, &request, opened, abilities, receiver).await;
            None
        }));
    }
}

async fn close(session: Option<UnboundedSender<EditorRequest>>) {
    if let Some(session) = session {
        let _ = session.send(EditorRequest::Close { request: None });
        session.closed().await;
    }
}

fn invalid(why: String) -> RpcError {
    rpc::error(ErrorCode::InvalidParams, why)
}

fn capabilities(client: &Value) -> Value {
    let sessions = acp::SessionCapabilities::new()
        .list(acp::SessionListCapabilities::new())
        .delete(acp::SessionDeleteCapabilities::new())
        .additional_directories(acp::SessionAdditionalDirectoriesCapabilities::new())
        .resume(acp::SessionResumeCapabilities::new())
        .close(acp::SessionCloseCapabilities::new());
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true).sse(true))
        .session_capabilities(sessions);
    // The editor runs its own command line for clyde in a terminal, with these arguments added.
    let sign_in = acp::AuthMethodTerminal::new("login", "Set up a model")
        .description("Enter an API key, or get a model for this machine")
        .args(vec!["--login".into()]);
    let has_terminal = client["auth"]["terminal"] == true;
    let response = acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_info(acp::Implementation::new("clyde", env!("CARGO_PKG_VERSION")))
        .agent_capabilities(capabilities)
        .auth_methods(Vec::from_iter(has_terminal.then_some(acp::AuthMethod::Terminal(sign_in))));
    let mut response = json!(response);
    response["agentCapabilities"]["sessionCapabilities"]["title"] = json!({});
    response
}
