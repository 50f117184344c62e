//! What clyde and a keeper say to each other, over a socket that also carries descriptors.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Confinement;

/// Room for the descriptors of one message.
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(4));

/// The first message to a keeper. It holds for every command that the keeper runs.
#[derive(Serialize, Deserialize)]
pub struct KeeperSetup {
    pub env: Vec<(OsText, OsText)>,
    pub confinement: Option<Confinement>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum KeeperRequest {
    /// Comes with stdin, stdout, stderr and perhaps the note's pipe.
    Run {
        program: OsText,
        args: Vec<OsText>,
        cwd: OsText,
    },
    /// Let the command outlive clyde. Comes with the reading ends of its output.
    Release,
    End,
}

#[derive(Serialize, Deserialize)]
pub enum KeeperReport {
    Started {
        pid: i32,
    },
    Failed {
        cause: String,
        mounts_refused: bool,
    },
    Exited {
        status: i32,
        left_processes: bool,
    },
    /// The last process that the command left has gone.
    Emptied,
}

/// An `OsString` that travels as a string where it can, which is far quicker than as numbers.
#[derive(PartialEq, Serialize, Deserialize)]
pub enum OsText {
    Text(String),
    Bytes(OsString),
}

impl OsText {
    pub fn new(text: impl Into<OsString>) -> Self {
        text.into().into_string().map_or_else(Self::Bytes, Self::Text)
    }

    pub fn into_os(self) -> OsString {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// serde refuses a path that is not UTF-8, and any folder may hold such a name.
pub mod paths {
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serializer};

    use super::OsText;

    pub fn serialize<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(paths.iter().map(OsText::new))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().map(|path| OsText::into_os(path).into()).collect())
    }
}

pub fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let frame = [&(body.len() as u32).to_ne_bytes()[..], &body].concat();
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(descriptors.is_empty() || control.push(SendAncillaryMessage::ScmRights(descriptors)));
    let parts = [IoSlice::new(&frame)];
    let sent = retry_on_intr(|| sendmsg(socket, &parts, &mut control, SendFlags::empty()))?;
    socket.write_all(&frame[sent..])
}

/// The next message, or `None` once the other side has gone. Without `wait` it fails with
/// `WouldBlock` if no message has begun.
pub fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
    wait: bool,
) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let mut length = [0; 4];
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut parts = [IoSliceMut::new(&mut length)];
    let flags = if wait { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
    let received = retry_on_intr(|| recvmsg(socket, &mut parts, &mut control, flags))?.bytes;
    if received == 0 {
        return Ok(None);
    }
    let descriptors = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    descriptors.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    socket.read_exact(&mut length[received..])?;
    let mut body = vec![0; u32::from_ne_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok(Some((serde_json::from_slice(&body)?, descriptors)))
}

/// Where a child finds the pipe for its note. Shells leave this number alone.
pub const NOTE_FD: RawFd = 47;
