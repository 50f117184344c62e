//! A child that speaks lines of JSON on its standard streams.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Split};
use tokio::net::unix::pipe::Receiver;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::process::AgentProcess;
use super::program::AgentProgram;
use super::writes::AgentWrites;
use crate::process::Command;
use crate::text;

/// How long an agent has to finish its files once its input has ended.
const LONGEST_EXIT: Duration = Duration::from_secs(3);
const LONGEST_SET_UP: Duration = Duration::from_secs(120);
const LAST_LINES: usize = 4;

pub struct JsonPeer {
    program: AgentProgram,
    process: AgentProcess,
    lines: Split<BufReader<Receiver>>,
    outbox: Option<UnboundedSender<Value>>,
    complaints: Arc<Mutex<Vec<String>>>,
    listening: Option<AbortOnDropHandle<()>>,
    requests: u64,
}

impl JsonPeer {
    pub fn start(
        program: &AgentProgram,
        command: Command,
        writes: Arc<AgentWrites>,
    ) -> Result<Self> {
        let mut child = command.spawn()?;
        let streams = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, stdout), stderr) = streams.context("the agent has no pipes")?;
        let (outbox, mut unsent) = unbounded_channel::<Value>();
        tokio::spawn(async move {
            while let Some(line) = unsent.recv().await
                && stdin.write_all(format!("{line}\n").as_bytes()).await.is_ok()
            {}
        });
        let complaints = Arc::<Mutex<Vec<String>>>::default();
        let (heard, mut stderr) = (complaints.clone(), BufReader::new(stderr).split(b'\n'));
        let listening = tokio::spawn(async move {
            while let Ok(Some(line)) = stderr.next_segment().await {
                let mut heard = heard.lock();
                let line = text::one_line(&String::from_utf8_lossy(&line), 300);
                heard.extend(Some(line).filter(|it| !it.is_empty()));
                if heard.len() > LAST_LINES {
                    heard.remove(0);
                }
            }
        });
        Ok(Self {
            program: program.clone(),
            process: AgentProcess::new(child, writes),
            lines: BufReader::new(stdout).split(b'\n'),
            outbox: Some(outbox),
            complaints,
            listening: Some(AbortOnDropHandle::new(listening)),
            requests: 0,
        })
    }

    pub fn send(&self, line: Value) {
        // If it has gone, the next read says so.
        let _ = self.outbox.as_ref().map(|outbox| outbox.send(line));
    }

    /// The error says how it has ended. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Value, String> {
        let status = loop {
            tokio::select! {
                biased;
                line = self.lines.next_segment() => match line {
                    Ok(Some(line)) if let Ok(line) = serde_json::from_slice(&line) => return Ok(line),
                    Ok(Some(_)) => {}
                    _ => break self.process.wait().await,
                },
                // What it has left running may hold its output open.
                status = self.process.wait() => break status,
            }
        };
        if let Some(listening) = self.listening.take() {
            let _ = timeout(Duration::from_millis(200), listening).await;
        }
        let status = status.map_or_else(|error| error, |status| status.to_string());
        Err([vec![status], self.complaints.lock().clone()].concat().join("; "))
    }

    /// Sends a request of JSON-RPC, and returns its id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}),
        );
        self.requests
    }

    /// For setting up: whatever comes before the reply is dropped or refused.
    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.request_hearing(method, params, |_| {}).await
    }

    /// The same, but `hear` gets the notifications.
    pub async fn request_hearing(
        &mut self,
        method: &str,
        params: Value,
        mut hear: impl FnMut(&Value),
    ) -> Result<Value> {
        let id = self.begin(method, params);
        loop {
            let line = timeout(LONGEST_SET_UP, self.next()).await;
            let line = line.unwrap_or_else(|_| Err(format!("it did not answer `{method}`")));
            let mut line = line.map_err(|how| self.program.crash(&how))?;
            match (line.get("method"), line.get("id")) {
                (Some(_), Some(_)) => self.send(unknown_method(&line)),
                (None, Some(answered)) if *answered == id => {
                    return match line["error"]["message"].as_str() {
                        Some(said) => Err(self.program.failure("", said).into()),
                        None => Ok(line["result"].take()),
                    };
                }
                _ => hear(&line),
            }
        }
    }

    pub async fn end(mut self) {
        self.outbox = None;
        let _ = timeout(LONGEST_EXIT, async { while self.next().await.is_ok() {} }).await;
        self.process.end().await;
    }
}

pub fn client_info() -> Value {
    json!({"name": "clyde", "version": env!("CARGO_PKG_VERSION")})
}

pub fn unknown_method(request: &Value) -> Value {
    let error = json!({"code": -32601, "message": "clyde does not offer this"});
    json!({"jsonrpc": "2.0", "id": request["id"], "error": error})
}
