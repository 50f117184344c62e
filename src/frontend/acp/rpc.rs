//! JSON-RPC 2.0 on stdin and stdout, one message to a line.

use std::io::{self, BufRead, Read};
use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};

use agent_client_protocol_schema::v1::{self as acp, ErrorCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;

use crate::agent::failure_of;
use crate::frontend::output;
use crate::protocol::{Failure, FailureKind};
use crate::text;

const MAX_MESSAGE_BYTES: u64 = 64 << 20;

/// The lines for stdout, and `None` after the last.
static OUTGOING: OnceLock<Sender<Option<String>>> = OnceLock::new();

pub enum Incoming {
    /// A notification has no id.
    Call {
        id: Option<Value>,
        method: String,
        params: Value,
    },
    /// `result` is null where the editor answered with an error.
    Response {
        id: Value,
        result: Value,
    },
    Unreadable(RpcError),
}

pub struct RpcError(acp::Error);

pub fn error(code: ErrorCode, message: impl Into<String>) -> RpcError {
    RpcError(acp::Error::new(code.into(), message))
}

impl From<Failure> for RpcError {
    fn from(failure: Failure) -> Self {
        let code = match failure.kind {
            FailureKind::NoModel => ErrorCode::AuthRequired,
            FailureKind::Usage => ErrorCode::InvalidParams,
            _ => ErrorCode::InternalError,
        };
        error(code, failure.to_string())
    }
}

impl From<anyhow::Error> for RpcError {
    fn from(error: anyhow::Error) -> Self {
        failure_of(&error).into()
    }
}

/// Writes on a thread, so that an editor that is slow to read holds up no request or signal.
pub fn start_writing() -> JoinHandle<()> {
    let (sender, lines) = channel();
    let _ = OUTGOING.set(sender);
    tokio::task::spawn_blocking(move || {
        // An editor that has gone has closed stdin too, and that ends every session.
        lines.iter().map_while(|line| line).for_each(|line| drop(output::write(line.as_bytes())));
    })
}

pub fn stop_writing() {
    OUTGOING.get().map(|lines| lines.send(None));
}

/// Reads on a thread, so that an editor can always write, even while it is slow to read.
pub fn listen() -> io::Result<UnboundedReceiver<Incoming>> {
    let (sender, receiver) = unbounded_channel();
    std::thread::Builder::new().spawn(move || {
        let mut stdin = io::stdin().lock();
        while let Some(message) = read(&mut stdin) {
            let _ = sender.send(message);
        }
    })?;
    Ok(receiver)
}

fn read(input: &mut impl BufRead) -> Option<Incoming> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        let mut limited = input.by_ref().take(MAX_MESSAGE_BYTES);
        limited.read_until(b'\n', &mut line).ok().filter(|read| *read > 0)?;
    }
    if line.len() as u64 == MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n').ok()?;
        let why = format!("a message is over {}; attach less", text::size(MAX_MESSAGE_BYTES));
        return Some(Incoming::Unreadable(error(ErrorCode::InvalidRequest, why)));
    }
    Some(match serde_json::from_str::<Value>(&text::decode(&line)) {
        Ok(message) => classify(message),
        Err(why) => Incoming::Unreadable(error(ErrorCode::ParseError, format!("not JSON: {why}"))),
    })
}

fn classify(mut message: Value) -> Incoming {
    let mut take = |key: &str| message.get_mut(key).map(Value::take);
    match (take("id"), take("method")) {
        (id, Some(Value::String(method))) => {
            Incoming::Call { id, method, params: take("params").unwrap_or_else(|| json!({})) }
        }
        (Some(id), None) => Incoming::Response { id, result: take("result").unwrap_or_default() },
        _ => Incoming::Unreadable(error(ErrorCode::InvalidRequest, "not a JSON-RPC message")),
    }
}

pub fn parse<'a, T: Deserialize<'a>>(params: &'a Value) -> Result<T, RpcError> {
    T::deserialize(params)
        .map_err(|why| error(ErrorCode::InvalidParams, format!("invalid params: {why}")))
}

pub fn respond(id: &Value, result: impl Serialize) {
    send(json!({"id": id, "result": result}));
}

pub fn fail(id: &Value, error: impl Into<RpcError>) {
    send(json!({"id": id, "error": error.into().0}));
}

pub fn notify(method: &str, params: impl Serialize) {
    send(json!({"method": method, "params": params}));
}

/// Returns the id that the response will carry.
pub fn request(method: &str, params: impl Serialize) -> Value {
    let id = json!(uuid::Uuid::new_v4());
    send(json!({"id": id, "method": method, "params": params}));
    id
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    OUTGOING.get().map(|lines| lines.send(Some(format!("{message}\n"))));
}
