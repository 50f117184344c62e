//! The sessions of all projects that are live or have news, as server-sent events.

use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::feed;
use super::registry::{RegistryState, SessionRegistry, project_name};
use crate::frontend::session_rows;
use crate::sessions::status;
use crate::store::ActiveSession;
use crate::text;

/// Busy sessions report often, and the board is read at most this often.
const REST: Duration = Duration::from_millis(200);
/// Deleting or queueing a session wakes no watcher, so the board is also read this often.
const POLL: Duration = Duration::from_secs(5);

pub async fn follow(State(registry): RegistryState) -> impl IntoResponse {
    feed::events(futures::stream::unfold(Value::Null, move |sent| {
        let registry = registry.clone();
        async move {
            loop {
                let mut open = registry.open.subscribe();
                let board = read(&registry).await;
                if board != sent {
                    return Some((board.to_string(), board));
                }
                sleep(REST).await;
                let _ = timeout(POLL, open.changed()).await;
            }
        }
    }))
}

async fn read(registry: &SessionRegistry) -> Value {
    let reading = registry.read(|paths, store| {
        let row = |active: &ActiveSession| {
            let (mut row, cost) = (session_rows::to_json(active), active.summary.cost);
            row["isHere"] = json!(active.session.project == paths.project.main);
            row["project"] = json!(project_name(&active.session.project));
            row["cost"] = json!((cost > 0.0).then(|| text::money(cost)));
            row
        };
        let rows: Value = status::active(paths, store, true)?.iter().map(row).collect();
        Ok(json!({"rows": rows}))
    });
    reading.await.unwrap_or_else(|error| json!({"rows": [], "problem": format!("{error:#}")}))
}
