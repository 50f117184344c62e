//! A client's connection to a session in another process.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::config::Paths;
use crate::process;
use crate::protocol::wire::{self, ClientRole, Hello, HostMessage, LineReader, SocketAddress};
use crate::protocol::{
    Event, FailureKind, Mailbox, NoticeLevel, NumberedEvent, Op, Request, RequestId, ServerMessage,
    SessionClient, SessionView, SlashCommandOutput,
};
use crate::store::{self, ActiveSession, Session, SessionState, Store};

/// A host that says nothing is first looked at, in case it is suspended, and then taken to be stuck.
const SILENCES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(10)];

/// A host that is closing still runs its `SessionEnd` hooks.
const LONGEST_CLOSING: Duration = Duration::from_secs(10);

pub struct Connection {
    reader: LineReader,
    writer: OwnedWriteHalf,
}

/// `None` if no process serves the session, or the one that did is closing.
pub async fn attach(paths: &Paths, uuid: &str, hello: &Hello) -> Result<Option<SessionClient>> {
    let Some((connection, view)) = connect(&paths.sockets(), uuid, hello).await? else {
        return Ok(None);
    };
    Ok(Some(connection.into_client(paths, hello.clone(), view)))
}

/// Returns whether a process served the session, once that has closed it.
pub async fn stop(paths: &Paths, uuid: &str) -> Result<bool> {
    let Some(mut connection) = Connection::to(&paths.sockets(), uuid).await else {
        return Ok(false);
    };
    connection.send(&Hello { stop: true, ..Hello::default() }).await?;
    while connection.reader.next::<serde_json::Value>().await.is_some() {}
    Ok(true)
}

/// Makes a live, idle session release its lock until the result is dropped. The session then takes
/// in whatever was changed.
pub async fn borrow(
    paths: &Paths,
    store: &Store,
    session: &Session,
) -> Result<Option<SessionClient>> {
    let hello = Hello::new(ClientRole::Visitor, 0);
    if let Some(mut client) = attach(paths, &session.uuid, &hello).await? {
        match client.request(Op::Borrow).await {
            Err(refusal) if refusal.kind == FailureKind::Closing => {
                while client.next().await.is_some() {}
            }
            reply => return Ok(reply.map(|_| Some(client))?),
        }
    }
    // A host that is closing keeps the lock until its engine has ended.
    once_parked(paths, store, session.clone()).await.map(|_| None)
}

/// A host outlives its last turn by a moment. This waits for one that has nothing left to do, and
/// returns the session as it is then.
pub async fn once_parked(paths: &Paths, store: &Store, session: Session) -> Result<Session> {
    if session.running.is_none() || session.state == SessionState::Working {
        return Ok(session);
    }
    let is_ending = match attach(paths, &session.uuid, &Hello::new(ClientRole::Visitor, 0)).await {
        Ok(Some(mut client)) => {
            client.request(Op::Park).await.err().is_none_or(|it| it.kind != FailureKind::Other)
        }
        unattached => unattached.is_ok(),
    };
    let began = Instant::now();
    loop {
        // The caller chose the session as it was, so one that has worked since must not pass for it.
        match store.find_by_uuid(&session.uuid)?.filter(|now| now.head == session.head) {
            Some(now) if now.running.is_none() => return Ok(now),
            Some(_) if is_ending && began.elapsed() < LONGEST_CLOSING => {
                tokio::time::sleep(Duration::from_millis(10)).await
            }
            _ => return Ok(session),
        }
    }
}

/// Removes the sockets of hosts that were killed.
pub async fn remove_dead_sockets(paths: &Paths, live: &[ActiveSession]) {
    let files = std::fs::read_dir(paths.sockets()).into_iter().flatten().flatten();
    for file in files {
        let name = file.file_name();
        let Some(uuid) = name.to_str().and_then(|name| name.strip_suffix(".sock")) else {
            continue;
        };
        // One that is newer may have been bound a moment ago, and be about to listen.
        let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
        if !live.iter().any(|it| it.session.uuid == uuid && it.session.running.is_some())
            && let Ok(address) = SocketAddress::of(&paths.sockets(), uuid)
            && UnixStream::connect(&address.path)
                .await
                .is_err_and(|it| it.kind() == std::io::ErrorKind::ConnectionRefused)
            && age().is_some_and(|age| age > Duration::from_millis(50))
        {
            let _ = std::fs::remove_file(file.path());
        }
    }
}

async fn connect(
    folder: &Path,
    uuid: &str,
    hello: &Hello,
) -> Result<Option<(Connection, SessionView)>> {
    let Some(mut connection) = Connection::to(folder, uuid).await else { return Ok(None) };
    if connection.send(hello).await.is_err() {
        return Ok(None);
    }
    let pid = connection.writer.as_ref().peer_cred().ok().and_then(|peer| peer.pid());
    for silence in SILENCES {
        if let Ok(view) = tokio::time::timeout(silence, connection.welcome()).await {
            return Ok(view?.filter(|view| !view.is_closed).map(|view| (connection, view)));
        }
        if let Some(pid) = pid.filter(|pid| process::is_suspended(*pid)) {
            bail!(
                "the session's process is suspended, so nothing was sent to it. `kill -CONT {pid}` \
                 lets it go on, and `clyde stop` ends it"
            );
        }
    }
    bail!("the session's process does not answer, so nothing was sent to it. `clyde stop` ends it")
}

/// Whether a process has the session open, and yet cannot be reached.
pub fn has_lost_socket(paths: &Paths, store: &Store, uuid: &str) -> Result<bool> {
    let Some(host) = store.host_of(uuid)? else { return Ok(false) };
    // It may have closed the session, and so removed the socket itself.
    Ok(!wire::socket_file(&paths.sockets(), uuid).exists() && store.host_of(uuid)? == Some(host))
}

impl Connection {
    pub fn new(stream: UnixStream) -> Self {
        let (reader, writer) = stream.into_split();
        Self { reader: LineReader::new(reader), writer }
    }

    async fn to(folder: &Path, uuid: &str) -> Option<Self> {
        let address = SocketAddress::of(folder, uuid).ok()?;
        UnixStream::connect(&address.path).await.ok().map(Self::new)
    }

    pub async fn send(&mut self, value: &impl serde::Serialize) -> std::io::Result<()> {
        self.writer.write_all(&wire::line(value)?).await
    }

    /// Returns the session's view, or `None` if the host closes the connection first.
    pub async fn welcome(&mut self) -> Result<Option<SessionView>> {
        while let Some(line) = self.reader.next().await {
            match line
                .context("the session runs in another version of clyde; `clyde stop` ends it")?
            {
                HostMessage::Waiting => drop(store::report_wait(true)),
                HostMessage::Welcome(view) => return Ok(Some(*view)),
                HostMessage::Refused(failure) => return Err(failure.into()),
                HostMessage::Message(_) => {}
            }
        }
        Ok(None)
    }

    pub fn into_client(self, paths: &Paths, hello: Hello, view: SessionView) -> SessionClient {
        let (mailbox, (sender, requests)) = (Arc::new(Mailbox::default()), unbounded_channel());
        let client = SessionClient::new(hello.client, view, mailbox.clone(), move |it| {
            drop(sender.send(it))
        });
        tokio::spawn(
            Relay { connection: self, mailbox, folder: paths.sockets(), hello }.run(requests),
        );
        client
    }
}

/// Carries messages both ways, and follows `/fork` and `/resume` to another host.
struct Relay {
    connection: Connection,
    mailbox: Arc<Mailbox>,
    folder: PathBuf,
    hello: Hello,
}

impl Relay {
    async fn run(mut self, mut requests: UnboundedReceiver<Request>) {
        loop {
            tokio::select! {
                biased;
                request = requests.recv() => match request {
                    // A host that has gone may have left its last words to be read.
                    Some(request) => drop(self.connection.send(&request).await),
                    None => break,
                },
                line = self.connection.reader.next() => match line {
                    Some(Ok(HostMessage::Message(message))) => self.receive(message).await,
                    _ => break,
                },
            }
        }
        self.mailbox.close();
    }

    async fn receive(&mut self, message: ServerMessage) {
        let ServerMessage::Event(envelope) = &message else { return self.deliver(message) };
        let Event::Moved { to, uuid, inputs, greeting } = &envelope.event else {
            return self.deliver(message);
        };
        if *to != self.hello.client {
            return self.deliver(message);
        }
        let stand_in =
            |event| ServerMessage::Event(Arc::new(NumberedEvent { event, ..(**envelope).clone() }));
        let Ok(Some((next, view))) = connect(&self.folder, uuid, &self.hello).await else {
            let (inputs, drafts) = inputs.iter().cloned().unzip();
            self.deliver(stand_in(Event::Returned { inputs, drafts, to: *to }));
            let lost = "the other session has closed, so this one carries on".into();
            return self.deliver(stand_in(Event::Notice(NoticeLevel::Warning, lost)));
        };
        self.leave(next).await;
        self.deliver(stand_in(Event::Replaced(Box::new(view))));
        greeting.iter().for_each(|it| {
            self.deliver(stand_in(Event::Report(SlashCommandOutput::Plain(it.clone()))))
        });
        for (id, input) in inputs.iter().cloned() {
            let _ = self.connection.send(&Request { id, op: Op::Queue(input) }).await;
        }
    }

    /// Switches to the next connection, and reads the old one until its turn has finished.
    async fn leave(&mut self, next: Connection) {
        let mut old = std::mem::replace(&mut self.connection, next);
        let detach =
            Request { id: RequestId { client: self.hello.client, number: 0 }, op: Op::Detach };
        while let Some(Ok(HostMessage::Message(message))) = old.reader.next().await {
            match message.event() {
                Some(Event::Closed { .. }) => {}
                Some(Event::Finished(_)) => {
                    self.deliver(message);
                    let _ = old.send(&detach).await;
                }
                _ => self.deliver(message),
            }
        }
    }

    fn deliver(&self, message: ServerMessage) {
        self.mailbox.push(message);
    }
}
