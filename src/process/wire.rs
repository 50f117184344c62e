//! What clyde and a keeper say to each other, over a socket that also carries descriptors.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use parking_lot::Mutex;
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Confinement;
use super::paths::OsText;
use super::queries::KeeperQuery;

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
    /// Drop the rulings that were to hold for the rest of the command.
    Forget,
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
    /// Comes with a socket for the [`super::Ruling`].
    Query(KeeperQuery),
}

/// Sends a keeper's report, from any of its threads.
pub fn report(report: &KeeperReport, descriptors: &[BorrowedFd]) -> io::Result<()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    send(io::stdin(), report, descriptors)
}

/// Waits for clyde's answer to a keeper. `None` if it has gone, or has nobody to decide.
#[cfg(target_os = "linux")]
pub fn ask(query: KeeperQuery) -> Option<super::Ruling> {
    let (ours, theirs) = UnixStream::pair().ok()?;
    report(&KeeperReport::Query(query), &[theirs.as_fd()]).ok()?;
    drop(theirs);
    Some(receive(&ours, true).ok()??.0)
}

pub fn send(
    socket: impl AsFd,
    message: &impl Serialize,
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let frame = [&(body.len() as u32).to_ne_bytes()[..], &body].concat();
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(descriptors.is_empty() || control.push(SendAncillaryMessage::ScmRights(descriptors)));
    let parts = [IoSlice::new(&frame)];
    let mut sent = retry_on_intr(|| sendmsg(&socket, &parts, &mut control, SendFlags::empty()))?;
    while sent < frame.len() {
        sent += retry_on_intr(|| rustix::io::write(&socket, &frame[sent..]))?;
    }
    Ok(())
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
