//! A running agent. A task of its own listens to its keeper, since each write waits for that.

use std::process::ExitStatus;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::writes::AgentWrites;
use crate::process::Child;

/// Dropping it ends the agent.
pub struct AgentProcess {
    ending: CancellationToken,
    exit: Shared<BoxFuture<'static, Result<ExitStatus, String>>>,
}

impl AgentProcess {
    pub fn new(mut child: Child, writes: Arc<AgentWrites>) -> Self {
        let ending = CancellationToken::new();
        let is_ending = ending.clone();
        let keeping = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = child.wait() => break,
                    () = is_ending.cancelled() => break,
                    () = writes.command_begins.notified() => child.forget_rulings(),
                }
            }
            child.end(&mut |_, _| {}).await;
            child.wait().await.map_err(|error| format!("{error:#}"))
        }));
        let exit = keeping.map(|joined| joined.unwrap_or_else(|error| Err(error.to_string())));
        Self { ending, exit: exit.boxed().shared() }
    }

    /// Waits until it has gone, with all that it started. Dropping the future loses nothing.
    pub async fn wait(&self) -> Result<ExitStatus, String> {
        self.exit.clone().await
    }

    pub async fn end(&self) {
        self.ending.cancel();
        let _ = self.wait().await;
    }
}
