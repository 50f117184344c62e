//! JSON-RPC 2.0 on stdin and stdout, one message to a line.

use std::io;

use agent_client_protocol_schema::v1::{self as acp, ErrorCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::agent::failure_of;
use crate::frontend::json_lines::{self, BadLine};
use crate::protocol::{Failure, FailureKind};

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

pub fn listen() -> io::Result<UnboundedReceiver<Incoming>> {
    json_lines::listen(|line| {
        Some(line.map_or_else(
            |why| {
                let code = match why {
                    BadLine::TooLong => ErrorCode::InvalidRequest,
                    BadLine::NotJson(_) => ErrorCode::ParseError,
                };
                Incoming::Unreadable(error(code, why.to_string()))
            },
            classify,
        ))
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

/// Withdraws a request that the editor has not answered.
pub fn cancel(request: &Value) {
    notify("$/cancel_request", json!({"requestId": request}));
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    json_lines::send(&message);
}
