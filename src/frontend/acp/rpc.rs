//! JSON-RPC 2.0 on stdin and stdout, one message to a line.

use std::io::{self, BufRead, Read};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::error::UsageError;
use crate::frontend::output;
use crate::provider::NoModel;
use crate::text;

const MAX_MESSAGE_BYTES: u64 = 64 << 20;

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

pub struct RpcError {
    code: RpcErrorCode,
    message: String,
}

#[derive(Clone, Copy)]
pub enum RpcErrorCode {
    NotJson = -32700,
    InvalidRequest = -32600,
    NoSuchMethod = -32601,
    InvalidParams = -32602,
    Failed = -32603,
    NeedsLogin = -32000,
    NotFound = -32002,
}

impl RpcErrorCode {
    pub fn because(self, message: impl Into<String>) -> RpcError {
        RpcError { code: self, message: message.into() }
    }
}

impl From<anyhow::Error> for RpcError {
    fn from(error: anyhow::Error) -> Self {
        let code = if error.is::<NoModel>() {
            RpcErrorCode::NeedsLogin
        } else if error.is::<UsageError>() {
            RpcErrorCode::InvalidParams
        } else {
            RpcErrorCode::Failed
        };
        code.because(format!("{error:#}"))
    }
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
        return Some(Incoming::Unreadable(RpcErrorCode::InvalidRequest.because(why)));
    }
    Some(match serde_json::from_str::<Value>(&text::decode(&line)) {
        Ok(message) => classify(message),
        Err(error) => {
            Incoming::Unreadable(RpcErrorCode::NotJson.because(format!("not JSON: {error}")))
        }
    })
}

fn classify(mut message: Value) -> Incoming {
    let mut take = |key: &str| message.get_mut(key).map(Value::take);
    match (take("id"), take("method")) {
        (id, Some(Value::String(method))) => {
            Incoming::Call { id, method, params: take("params").unwrap_or_else(|| json!({})) }
        }
        (Some(id), None) => Incoming::Response { id, result: take("result").unwrap_or_default() },
        _ => Incoming::Unreadable(RpcErrorCode::InvalidRequest.because("not a JSON-RPC message")),
    }
}

pub fn parse<'a, T: Deserialize<'a>>(params: &'a Value) -> Result<T, RpcError> {
    T::deserialize(params)
        .map_err(|error| RpcErrorCode::InvalidParams.because(format!("invalid params: {error}")))
}

pub fn respond(id: &Value, response: Result<Value, RpcError>) {
    send(match response {
        Ok(result) => json!({"id": id, "result": result}),
        Err(RpcError { code, message }) => {
            json!({"id": id, "error": {"code": code as i32, "message": message}})
        }
    });
}

pub fn notify(method: &str, params: Value) {
    send(json!({"method": method, "params": params}));
}

/// Returns the id that the response will carry.
pub fn request(method: &str, params: Value) -> Value {
    let id = json!(uuid::Uuid::new_v4());
    send(json!({"id": id, "method": method, "params": params}));
    id
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    // An editor that has gone has closed stdin too, and that ends every session.
    let _ = output::write(format!("{message}\n").as_bytes());
}
