//! Version 1 of the Agent Client Protocol, through which an editor runs sessions.

mod asks;
mod calls;
mod content;
mod opening;
mod prompt;
mod rpc;
mod session;
mod updates;

use std::collections::HashMap;

use anyhow::Result;
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use opening::{OpenKind, OpenedSession, SessionOpener};
use rpc::{Incoming, RpcError, RpcErrorCode};
use serde_json::{Value, json};
use session::{AcpSession, EditorRequest};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::signals::Signals;
use crate::config::Paths;
use crate::sessions::OpenRequest;

const PROTOCOL_VERSION: u32 = 1;
/// Each holds a few descriptors, of which a process often has only 1,024.
const MAX_OPEN: usize = 100;

struct AcpServer<'a> {
    opener: &'a SessionOpener,
    threads: HashMap<String, UnboundedSender<EditorRequest>>,
    /// Sessions being opened and sessions that run, so that none holds up another.
    work: FuturesUnordered<LocalBoxFuture<'a, Option<(Value, OpenedSession)>>>,
}

/// Serves until stdin ends. Every session is opened with the flags in `template`.
pub async fn serve(paths: Paths, template: OpenRequest) -> Result<()> {
    let (mut signals, mut incoming) = (Signals::listen()?, rpc::listen()?);
    let opener = SessionOpener { paths, template };
    let mut server =
        AcpServer { opener: &opener, threads: HashMap::new(), work: FuturesUnordered::new() };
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
        // A thread closes its session once it can get no more orders.
        server.threads.clear();
        tokio::select! {
            _ = signals.next() => return Ok(()),
            done = server.work.next() => match done {
                Some(Some((request, opened))) => server.run(request, opened),
                Some(None) => {}
                None => return Ok(()),
            },
        }
    }
}

impl AcpServer<'_> {
    fn take(&mut self, message: Incoming) {
        match message {
            Incoming::Call { id: Some(id), method, params } => {
                if let Some(response) = self.handle(&id, &method, &params).transpose() {
                    rpc::respond(&id, response);
                }
            }
            Incoming::Call { id: None, method, params } => {
                if method == "session/cancel" {
                    let _ = self.editor_request(&params, EditorRequest::Cancel);
                }
            }
            Incoming::Response { id, result } => {
                for thread in self.threads.values() {
                    let _ = thread
                        .send(EditorRequest::Response { id: id.clone(), result: result.clone() });
                }
            }
            Incoming::Unreadable(fault) => rpc::respond(&Value::Null, Err(fault)),
        }
    }

    /// `None` where the response comes later.
    fn handle(
        &mut self,
        id: &Value,
        method: &str,
        params: &Value,
    ) -> Result<Option<Value>, RpcError> {
        let request = id.clone();
        match method {
            "initialize" => return Ok(Some(capabilities())),
            "session/list" => return self.opener.list(params).map(Some),
            "session/new" => self.open(request, params, OpenKind::New),
            "session/load" => self.open(request, params, OpenKind::Load),
            "session/resume" => self.open(request, params, OpenKind::Resume),
            "session/prompt" => {
                let input = prompt::read(&params["prompt"])?;
                self.editor_request(params, EditorRequest::Prompt { request, input })?;
            }
            "session/set_mode" => {
                let mode = rpc::parse::<&str>(&params["modeId"])?.parse();
                let mode = mode.map_err(|why: String| RpcErrorCode::InvalidParams.because(why))?;
                self.editor_request(params, EditorRequest::SetMode { request, mode })?;
            }
            "session/close" => {
                self.editor_request(params, EditorRequest::Close { request: Some(request) })?
            }
            _ => {
                return Err(
                    RpcErrorCode::NoSuchMethod.because(format!("clyde has no method {method}"))
                );
            }
        }
        Ok(None)
    }

    fn editor_request(
        &self,
        params: &Value,
        editor_request: EditorRequest,
    ) -> Result<(), RpcError> {
        let id: &str = rpc::parse(&params["sessionId"])?;
        let sent = self.threads.get(id).and_then(|thread| thread.send(editor_request).ok());
        sent.ok_or_else(|| {
            RpcErrorCode::NotFound.because(format!("session {id} is not open; load it"))
        })
    }

    fn open(&mut self, request: Value, params: &Value, start: OpenKind) {
        let (opener, params) = (self.opener, params.clone());
        let id = params["sessionId"].as_str().filter(|_| start != OpenKind::New);
        let earlier = id.and_then(|id| self.threads.remove(id));
        if earlier.is_none() && self.work.len() >= MAX_OPEN {
            let error = anyhow::anyhow!("{MAX_OPEN} sessions are open here; close one first");
            return rpc::respond(&request, Err(error.into()));
        }
        self.work.push(Box::pin(async move {
            // A session has one writer, so one that is loaded again is closed first.
            if let Some(thread) = earlier {
                let _ = thread.send(EditorRequest::Close { request: None });
                thread.closed().await;
            }
            let opened = opener.open(&params, start).await;
            let opened = opened.map_err(|fault| rpc::respond(&request, Err(fault))).ok()?;
            Some((request, opened))
        }));
    }

    fn run(&mut self, request: Value, opened: OpenedSession) {
        let (orders, receiver) = unbounded_channel();
        self.threads.retain(|_, thread| !thread.is_closed());
        self.threads.insert(opened.status.uuid.clone(), orders);
        self.work.push(Box::pin(async move {
            AcpSession::run(&request, opened, receiver).await;
            None
        }));
    }
}

fn capabilities() -> Value {
    json!({
        "protocolVersion": PROTOCOL_VERSION,
        "agentInfo": {"name": "clyde", "version": env!("CARGO_PKG_VERSION")},
        "authMethods": [],
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "audio": false, "embeddedContext": true},
            "mcpCapabilities": {"http": true, "sse": true},
            "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
        },
    })
}
