//! The protocol over a socket: one JSON value to a line.

use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::OwnedReadHalf;

use super::{ClientId, Failure, ServerMessage, SessionView};

/// Raise it with any change to the types of the protocol. [`Hello`] and `Refused` must stay
/// readable by every version.
pub const VERSION: u32 = 6;
const MAX_LINE_BYTES: u64 = 1 << 30;

/// A client's first line. [`super::Request`]s follow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hello {
    pub version: u32,
    pub client: ClientId,
    pub role: ClientRole,
    /// How many of the latest messages the client wants in a view.
    pub messages: usize,
    /// Stops the session, whatever the version.
    pub stop: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClientRole {
    /// Shows the session to the user, who therefore sees how its turns end.
    Viewer,
    /// Keeps the session open with nobody looking, as the session that a client is leaving does.
    Driver,
    /// Comes for one request, as `send` does. Its replies wait until its changes are in the store.
    #[default]
    Visitor,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum HostMessage {
    /// The session cannot open until another program lets go of the store.
    Waiting,
    Welcome(Box<SessionView>),
    Refused(Failure),
    Message(ServerMessage),
}

pub struct LineReader {
    reader: BufReader<OwnedReadHalf>,
    line: Vec<u8>,
}

/// A socket's path as short as the system needs it, which holds only while this does.
pub struct SocketAddress {
    pub path: PathBuf,
    _folder: std::fs::File,
}

impl Hello {
    pub fn new(role: ClientRole, messages: usize) -> Self {
        let client = uuid::Uuid::new_v4().as_u64_pair().1 >> 12 | 1;
        Self { version: VERSION, client, role, messages, stop: false }
    }
}

impl LineReader {
    pub fn new(reader: OwnedReadHalf) -> Self {
        Self { reader: BufReader::new(reader), line: Vec::new() }
    }

    /// `None` once the other side has gone. Dropping the future loses nothing.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<serde_json::Result<T>> {
        let room = MAX_LINE_BYTES - self.line.len() as u64;
        (&mut self.reader).take(room).read_until(b'\n', &mut self.line).await.ok()?;
        let line = std::mem::take(&mut self.line);
        line.ends_with(b"\n").then(|| serde_json::from_slice(&line))
    }
}

pub fn push_line(lines: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *lines, value)?;
    lines.push(b'\n');
    Ok(())
}

pub fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    push_line(&mut line, value).map(|()| line)
}

pub fn socket_file(folder: &Path, uuid: &str) -> PathBuf {
    folder.join(format!("{uuid}.sock"))
}

impl SocketAddress {
    /// An address holds about 100 bytes, which a home folder can exceed.
    pub fn of(folder: &Path, uuid: &str) -> io::Result<Self> {
        let opened = std::fs::File::open(folder)?;
        let by_descriptor = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&opened));
        let folder = if cfg!(target_os = "linux") { Path::new(&by_descriptor) } else { folder };
        Ok(Self { path: socket_file(folder, uuid), _folder: opened })
    }
}
