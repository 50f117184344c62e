//! What clyde and a keeper say to each other, over a socket that also carries descriptors.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Confinement, check};

const MAX_DESCRIPTORS: usize = 4;
const DESCRIPTOR_BYTES: usize = size_of::<RawFd>();
/// Room for one control message, aligned as its header must be.
type ControlBuffer = [u64; 8];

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
    assert!(descriptors.len() <= MAX_DESCRIPTORS);
    let body = serde_json::to_vec(message)?;
    let mut frame = [&(body.len() as u32).to_ne_bytes()[..], &body].concat();
    let mut control = ControlBuffer::default();
    let mut part = libc::iovec { iov_base: frame.as_mut_ptr().cast(), iov_len: frame.len() };
    let mut header = header(&mut part);
    // SAFETY: the header points at live buffers, and `control` has room for the descriptors.
    let sent = unsafe {
        if !descriptors.is_empty() {
            let bytes = size_of_val(descriptors);
            header.msg_control = control.as_mut_ptr().cast();
            header.msg_controllen = libc::CMSG_SPACE(bytes as u32) as _;
            let rights = libc::CMSG_FIRSTHDR(&header);
            (*rights).cmsg_level = libc::SOL_SOCKET;
            (*rights).cmsg_type = libc::SCM_RIGHTS;
            (*rights).cmsg_len = libc::CMSG_LEN(bytes as u32) as _;
            libc::CMSG_DATA(rights).copy_from(descriptors.as_ptr().cast(), bytes);
        }
        retry(|| libc::sendmsg(socket.as_raw_fd(), &header, libc::MSG_NOSIGNAL))?
    };
    socket.write_all(&frame[sent..])
}

/// The next message, or `None` once the other side has gone. Without `wait` it fails with
/// `WouldBlock` if no message has begun.
pub fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
    wait: bool,
) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let mut length = [0; 4];
    let mut control = ControlBuffer::default();
    let mut part = libc::iovec { iov_base: length.as_mut_ptr().cast(), iov_len: length.len() };
    let mut header = header(&mut part);
    header.msg_control = control.as_mut_ptr().cast();
    header.msg_controllen = size_of::<ControlBuffer>() as _;
    let flags = if wait { 0 } else { libc::MSG_DONTWAIT };
    // SAFETY: the header points at live buffers of the lengths that it states.
    let received = retry(|| unsafe { libc::recvmsg(socket.as_raw_fd(), &mut header, flags) })?;
    if received == 0 {
        return Ok(None);
    }
    let mut descriptors = Vec::new();
    // SAFETY: the kernel filled in the control message, and the descriptors in it are new.
    unsafe {
        let rights = libc::CMSG_FIRSTHDR(&header);
        if !rights.is_null() && (*rights).cmsg_type == libc::SCM_RIGHTS {
            let bytes = (*rights).cmsg_len as usize - libc::CMSG_LEN(0) as usize;
            for index in 0..bytes / DESCRIPTOR_BYTES {
                let raw = libc::CMSG_DATA(rights).cast::<RawFd>().add(index).read_unaligned();
                libc::fcntl(raw, libc::F_SETFD, libc::FD_CLOEXEC);
                descriptors.push(OwnedFd::from_raw_fd(raw));
            }
        }
    }
    socket.read_exact(&mut length[received..])?;
    let mut body = vec![0; u32::from_ne_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok(Some((serde_json::from_slice(&body)?, descriptors)))
}

fn header(part: &mut libc::iovec) -> libc::msghdr {
    // SAFETY: all zeroes is an empty header.
    let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
    header.msg_iov = part;
    header.msg_iovlen = 1;
    header
}

fn retry(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        match check(call()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map(|count| count as usize),
        }
    }
}

/// Where a child finds the pipe for its note. Shells leave this number alone.
pub const NOTE_FD: RawFd = 47;
