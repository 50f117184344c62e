//! The loopback server to which the browser returns at the end of an OAuth sign-in.

use std::collections::HashMap;

use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

pub type CallbackQuery = HashMap<String, String>;

pub struct CallbackServer {
    /// The queries that came with the right `state`.
    pub answers: mpsc::Receiver<CallbackQuery>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl CallbackServer {
    pub fn start(listener: TcpListener, path: &str, state: String) -> Self {
        let (sender, answers) = mpsc::channel(1);
        let answer = async move |Query(query): Query<CallbackQuery>| {
            if query.get("state") != Some(&state) {
                return (StatusCode::BAD_REQUEST, "This is not the sign-in that clyde waits for.");
            }
            let _ = sender.try_send(query);
            (StatusCode::OK, "clyde has the answer. Close this page and go back to the terminal.")
        };
        let router = Router::new().route(path, axum::routing::get(answer));
        let serving = tokio::spawn(axum::serve(listener, router).into_future());
        Self { answers, _serving: AbortOnDropHandle::new(serving) }
    }
}
