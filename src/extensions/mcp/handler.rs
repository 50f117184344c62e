//! What a server sends of its own accord: changed lists, progress and questions.

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProgressNotificationParam,
    ProtocolVersion,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot};

/// Something for the call that is running.
pub(super) enum CallMessage {
    Progress(String),
    /// The parameters of an elicitation, and the way back for its result.
    Form(Value, oneshot::Sender<Value>),
}

#[derive(Clone, Default)]
pub(super) struct McpHandler {
    pub attended: bool,
    pub lists_changed: Arc<Notify>,
    calls: Arc<Mutex<Vec<mpsc::Sender<CallMessage>>>>,
}

impl McpHandler {
    pub fn new(attended: bool) -> Self {
        Self { attended, ..Self::default() }
    }

    /// Progress and forms go to the newest call that still holds its receiver.
    pub fn messages(&self) -> mpsc::Receiver<CallMessage> {
        let (sender, receiver) = mpsc::channel(64);
        let mut calls = self.calls.lock();
        calls.retain(|call| !call.is_closed());
        calls.push(sender);
        receiver
    }

    fn forward(&self, message: CallMessage) {
        if let Some(call) = self.calls.lock().iter().rfind(|call| !call.is_closed()) {
            // If the call's queue is full, the message is dropped.
            let _ = call.try_send(message);
        }
    }
}

impl ClientHandler for McpHandler {
    fn get_info(&self) -> ClientConfig {
        let capabilities =
            if self.attended { json!({"elicitation": {"form": {}}}) } else { json!({}) };
        let clyde = Implementation::new("clyde", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(serde_json::from_value(capabilities).unwrap_or_default(), clyde)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }

    async fn on_progress(
        &self,
        params: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let count = params.total.map(|total| format!("{} of {total}", params.progress));
        if let Some(text) = params.message.or(count) {
            self.forward(CallMessage::Progress(text));
        }
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (reply, replied) = oneshot::channel();
        self.forward(CallMessage::Form(json!(request), reply));
        let result = replied.await.unwrap_or_else(|_| json!({"action": "cancel"}));
        serde_json::from_value(result)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}
