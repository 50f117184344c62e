//! Where a session runs.

use anyhow::Result;
use futures::future::BoxFuture;
use tokio_util::task::AbortOnDropHandle;

use super::ResolvedSession;
use crate::config::Paths;
use crate::control::server::{SocketGuard, SocketServer};
use crate::store::{Session, Store};

/// Opens a session in a host of its own, and gives its id and name.
pub(super) type Relocate =
    fn(Paths, ResolvedSession) -> BoxFuture<'static, Result<(String, String)>>;

/// Does what `clyde stop` does to another session.
type EndSession = fn(Paths, Store, Session) -> BoxFuture<'static, Result<String>>;

#[derive(Clone)]
pub struct HostContext {
    pub server: SocketServer,
    /// Set if the process is the session's own, which therefore never runs another.
    pub relocate: Option<Relocate>,
    /// Set under the same condition as `relocate`.
    pub end: Option<EndSession>,
}

/// Dropping it ends the recording, and removes the socket.
pub(super) struct ServeGuard {
    pub recording: AbortOnDropHandle<()>,
    pub _socket: Option<SocketGuard>,
}
