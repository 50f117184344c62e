//! Serving a session's protocol on its socket.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::Handle;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::SessionControl;
use crate::protocol::wire::{self, ClientRole, Hello, HostMessage, LineReader, SocketAddress};
use crate::protocol::{
    Event, FailureKind, Mailbox, NumberedEvent, Op, Request, RequestId, ServerMessage, SessionView,
};
use crate::{files, process};

/// A client that is this many events behind gets a fresh view in their place.
const MAX_BACKLOG: usize = 50_000;
const BATCH_BYTES: usize = 64 << 10;

/// The tasks that serve the clients of every session in this process.
pub static CONNECTIONS: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Where connections are served. It is not the session's own thread, which the store may block.
#[derive(Clone)]
pub struct SocketServer {
    runtime: Handle,
}

/// Dropping this removes the socket. Clients that are connected stay connected.
pub struct SocketGuard {
    file: PathBuf,
    _accepting: AbortOnDropHandle<()>,
}

impl SocketServer {
    pub fn on_this_runtime() -> Self {
        Self { runtime: Handle::current() }
    }

    /// The caller holds the session's lock, so any socket that is there already is a dead one.
    pub fn listen(
        &self,
        control: Arc<SessionControl>,
        folder: &Path,
        uuid: &str,
    ) -> Result<SocketGuard> {
        files::create_private_dir(folder)?;
        let file = wire::socket_file(folder, uuid);
        let _ = std::fs::remove_file(&file);
        let _entered = self.runtime.enter();
        let listener = SocketAddress::of(folder, uuid).and_then(|it| UnixListener::bind(&it.path));
        let listener = listener.with_context(|| format!("cannot listen at {}", file.display()))?;
        let accepting = self.runtime.spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(CONNECTIONS.spawn(greet(control.clone(), stream))),
                    // Descriptors have run out, which lasts until some client leaves.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(SocketGuard { file, _accepting: AbortOnDropHandle::new(accepting) })
    }
}

impl Drop for SocketGuard {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.file);
    }
}

/// Before the process ends: gives its clients time to read the last events.
pub async fn finish(grace: Duration) {
    CONNECTIONS.close();
    let _ = tokio::time::timeout(grace, CONNECTIONS.wait()).await;
}

/// A client can approve calls, so the peer must be this user, and not a confined command.
pub fn is_the_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| {
        // A process outside this one's namespace has the id 0.
        peer.uid() == rustix::process::geteuid().as_raw()
            && !peer.pid().is_some_and(|pid| pid != 0 && process::is_confined(pid))
    })
}

async fn greet(control: Arc<SessionControl>, stream: UnixStream) {
    if !is_the_user(&stream) {
        return;
    }
    let (reader, mut writer) = stream.into_split();
    let mut reader = LineReader::new(reader);
    let Some(Ok(hello)) = reader.next::<Hello>().await else { return };
    if hello.stop {
        control.apply(Op::Stop);
        let mut client = control.attach(ClientRole::Visitor);
        while client.next().await.is_some() {}
    } else if hello.version == wire::VERSION {
        serve(&control, hello, reader, writer).await;
    } else {
        let name = control.status().quoted_name();
        let refusal =
            FailureKind::Other.because(format!("{name} runs in another version of clyde"));
        let hint = format!("`clyde stop {name}` ends that, and then this version can resume it");
        let refusal = wire::line(&HostMessage::Refused(refusal.with_hint(hint)));
        let _ = writer.write_all(&refusal.unwrap_or_default()).await;
    }
}

/// The client is attached by the time that this returns. The future serves it until either side
/// has gone.
pub fn serve(
    control: &Arc<SessionControl>,
    Hello { client, role, messages, .. }: Hello,
    mut reader: LineReader,
    writer: OwnedWriteHalf,
) -> impl Future<Output = ()> + use<> {
    let (control, (view, mailbox)) = (control.clone(), control.connect(client, role, MAX_BACKLOG));
    async move {
        let reading = async {
            while let Some(Ok(Request { id, op })) = reader.next().await {
                control.handle(Request { id: RequestId { client, ..id }, op });
            }
        };
        tokio::select! {
            _ = write(writer, view, &mailbox, messages) => {}
            () = reading => {}
        }
        control.disconnect(client);
    }
}

async fn write(
    mut writer: OwnedWriteHalf,
    mut view: SessionView,
    mailbox: &Mailbox,
    messages: usize,
) -> std::io::Result<()> {
    view.history.keep_last(messages);
    writer.write_all(&wire::line(&HostMessage::Welcome(Box::new(view)))?).await?;
    while let Some(first) = mailbox.next().await {
        let (mut lines, mut next) = (Vec::new(), Some(first));
        while let Some(mut message) = next {
            if let ServerMessage::Event(envelope) = &mut message
                && matches!(envelope.event, Event::Replaced(_))
                && let NumberedEvent { event: Event::Replaced(view), .. } = Arc::make_mut(envelope)
            {
                view.history.keep_last(messages);
            }
            wire::push_line(&mut lines, &HostMessage::Message(message))?;
            next = if lines.len() < BATCH_BYTES { mailbox.pop() } else { None };
        }
        writer.write_all(&lines).await?;
    }
    Ok(())
}
