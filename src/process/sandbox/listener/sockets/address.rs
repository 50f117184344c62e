//! The socket and the address that a stopped call names.

use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use crate::process::sandbox::listener::call::{StoppedCall, can_take_sockets};

pub enum SocketTarget {
    Internet(SocketAddr),
    /// A Unix socket's path, made absolute.
    Path(PathBuf),
    /// No address, an abstract one or the kernel's own.
    Other,
}

/// The socket in a call's first argument.
pub struct CallerSocket {
    pub is_stream: bool,
    handle: SocketHandle,
}

enum SocketHandle {
    Taken(OwnedFd),
    /// Where sockets cannot be taken, only this much is known.
    Described {
        family: AddressFamily,
        inode: u64,
    },
}

impl SocketTarget {
    pub fn read(call: &StoppedCall, address: u64, length: u64) -> Result<Self, Errno> {
        let mut storage = [0; size_of::<libc::sockaddr_storage>()];
        let length = (length as u32 as usize).min(storage.len());
        if address == 0 || length < 2 {
            return Ok(Self::Other);
        }
        call.read(address, &mut storage[..length]).ok_or(Errno::ACCESS)?;
        let word = |at: usize| std::array::from_fn(|index| storage[at + index]);
        let port = u16::from_be_bytes([storage[2], storage[3]]);
        let version_4 = Self::Internet((Ipv4Addr::from(word(4)), port).into());
        Ok(match i32::from(u16::from_ne_bytes([storage[0], storage[1]])) {
            libc::AF_INET => version_4,
            // UDP sends to it as to the other.
            libc::AF_UNSPEC if call.number != libc::SYS_connect && port != 0 => version_4,
            libc::AF_INET6 => {
                let ip = Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|at| storage[8 + at]));
                Self::Internet(SocketAddrV6::new(ip, port, 0, u32::from_ne_bytes(word(24))).into())
            }
            libc::AF_UNIX if storage[2] != 0 => {
                let name = storage[2..].split(|&byte| byte == 0).next().unwrap_or_default();
                let path = call.absolute(libc::AT_FDCWD, OsStr::from_bytes(name).into());
                Self::Path(path.ok_or(Errno::ACCESS)?)
            }
            _ => Self::Other,
        })
    }
}

impl CallerSocket {
    pub fn of(call: &StoppedCall) -> Result<Self, Errno> {
        let number = call.arguments[0] as i32;
        if can_take_sockets() {
            let socket = call.take(number)?;
            let is_stream = sockopt::socket_type(&socket)? == SocketType::STREAM;
            return Ok(Self { is_stream, handle: SocketHandle::Taken(socket) });
        }
        let mut name = [0; 32];
        let length =
            rustix::fs::getxattr(call.descriptor(number), "system.sockprotoname", &mut name)?;
        let is_version_6 = name[..length].contains(&b'6');
        let family = if is_version_6 { AddressFamily::INET6 } else { AddressFamily::INET };
        let handle = SocketHandle::Described { family, inode: inode(call).ok_or(Errno::BADF)? };
        Ok(Self { is_stream: name.starts_with(b"TCP"), handle })
    }

    pub fn was_replaced(&self, replaced: &Mutex<Vec<u64>>) -> bool {
        matches!(self.handle, SocketHandle::Described { inode, .. } if replaced.lock().contains(&inode))
    }

    /// The socket itself or else, once, a new one in its place, which lacks its options.
    pub fn acquire(
        &self,
        call: &StoppedCall,
        replaced: &Mutex<Vec<u64>>,
    ) -> Result<OwnedFd, Errno> {
        let family = match &self.handle {
            SocketHandle::Taken(socket) => return rustix::io::fcntl_dupfd_cloexec(socket, 0),
            _ if self.was_replaced(replaced) => return Err(Errno::ISCONN),
            SocketHandle::Described { family, .. } => *family,
        };
        let number = call.arguments[0] as i32;
        let about =
            fs::read_to_string(format!("/proc/{}/fdinfo/{number}", call.pid)).unwrap_or_default();
        let flags = about.lines().find_map(|line| line.strip_prefix("flags:"));
        let flags =
            flags.and_then(|it| u32::from_str_radix(it.trim(), 8).ok()).ok_or(Errno::BADF)?;
        let flags =
            SocketFlags::from_bits_truncate(flags) & (SocketFlags::NONBLOCK | SocketFlags::CLOEXEC);
        let kind = if self.is_stream { SocketType::STREAM } else { SocketType::DGRAM };
        let socket = net::socket_with(family, kind, flags | SocketFlags::CLOEXEC, None)?;
        if self.is_stream {
            sockopt::set_tcp_nodelay(&socket, true)?;
        }
        call.give(&socket, Some(number), flags.contains(SocketFlags::CLOEXEC))?;
        replaced.lock().push(rustix::fs::fstat(&socket)?.st_ino);
        Ok(socket)
    }
}

/// That of the socket in a call's first argument.
pub fn inode(call: &StoppedCall) -> Option<u64> {
    Some(call.descriptor(call.arguments[0] as i32).metadata().ok()?.ino())
}

pub fn local_port(socket: &OwnedFd) -> Option<u16> {
    Some(SocketAddr::try_from(net::getsockname(socket).ok()?).ok()?.port())
}

/// An address as the kernel writes it.
pub fn encode(address: SocketAddr) -> Vec<u8> {
    let (family, rest) = match address {
        SocketAddr::V4(address) => (libc::AF_INET, [&address.ip().octets()[..], &[0; 8]].concat()),
        SocketAddr::V6(address) => {
            let scope = address.scope_id().to_ne_bytes();
            (libc::AF_INET6, [&[0; 4][..], &address.ip().octets(), &scope].concat())
        }
    };
    [&(family as u16).to_ne_bytes()[..], &address.port().to_be_bytes(), &rest].concat()
}
