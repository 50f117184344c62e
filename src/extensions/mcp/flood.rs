//! Hanging up on a server that asks faster than it takes the answers. rmcp starts a task for each
//! request, so such a server would fill the memory within seconds.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;

const MAX_UNANSWERED: usize = 1_000;

pub(super) struct FloodGuard<T> {
    transport: T,
    unanswered: Arc<AtomicUsize>,
}

impl<T> FloodGuard<T> {
    pub fn around(transport: T) -> Self {
        Self { transport, unanswered: Arc::default() }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for FloodGuard<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let is_answer = matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_));
        let (sending, unanswered) = (self.transport.send(message), self.unanswered.clone());
        async move {
            let sent = sending.await;
            if is_answer {
                let _ = unanswered.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
            }
            sent
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.transport.receive().await?;
        let asks = matches!(message, JsonRpcMessage::Request(_));
        (self.unanswered.fetch_add(asks.into(), Relaxed) < MAX_UNANSWERED).then_some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        // Closing politely would wait behind the answers that the server is not taking.
        match self.unanswered.load(Relaxed) {
            ..MAX_UNANSWERED => self.transport.close().await,
            _ => Ok(()),
        }
    }
}
