//! Datagram sockets that are led to the listener: those for a name server, and those for a host
//! that has not been allowed.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

use super::address::{self, local_port};
use crate::process::sandbox::listener::call::{CallReply, StoppedCall};
use crate::process::sandbox::listener::dns;
use crate::process::sandbox::listener::hosts::{Destination, Hosts, in_family_of};

const MAX_REMEMBERED: usize = 128;
/// Further packets are dropped while this many wait, and their senders try again.
const MAX_PENDING: usize = 64;
const MAX_PACKET_BYTES: usize = 4096;

#[derive(Default)]
pub struct Diversions {
    /// Opened when it is first needed.
    server: OnceLock<io::Result<UdpSocket>>,
    /// Oldest first.
    sockets: Mutex<VecDeque<Arc<DivertedSocket>>>,
    pending: AtomicUsize,
}

struct DivertedSocket {
    socket: OwnedFd,
    inode: u64,
    /// Its number in the command, and the thread that used it.
    number: u64,
    pid: u32,
    meant: Destination,
    is_for_names: bool,
}

impl Diversions {
    pub fn forget(&self) {
        self.sockets.lock().clear();
    }

    pub fn connect(
        &'static self,
        call: &StoppedCall,
        socket: OwnedFd,
        meant: Destination,
        is_for_names: bool,
        hosts: &'static Hosts,
    ) -> Result<CallReply, Errno> {
        let server = self.address_for(&meant, hosts)?;
        let diverted = self.remember(call, socket, meant, is_for_names)?;
        Ok(net::connect(&diverted.socket, &server).into())
    }

    /// Sends a question that names its server, as musl's resolver does.
    pub fn send(
        &'static self,
        call: &StoppedCall,
        socket: Result<OwnedFd, Errno>,
        meant: Destination,
        hosts: &'static Hosts,
    ) -> Result<CallReply, Errno> {
        let (start, length) = buffer_of(call).ok_or(Errno::ACCESS)?;
        let mut packet = vec![0; length.min(MAX_PACKET_BYTES)];
        let packet = call.read(start, &mut packet).ok_or(Errno::FAULT)?;
        let server = self.address_for(&meant, hosts)?;
        let diverted =
            self.find(call).map_or_else(|| self.remember(call, socket?, meant, true), Ok)?;
        let sent = net::sendto(&diverted.socket, packet, SendFlags::DONTWAIT, &server)?;
        Ok(CallReply::Return(sent as i64))
    }

    /// Hands over an answer as if the server that was meant had sent it. `None` for any other call.
    pub fn receive(&self, call: &StoppedCall) -> Option<CallReply> {
        let diverted = self.find(call).filter(|diverted| diverted.is_for_names)?;
        let [_, message, _, flags, name, name_length] = call.arguments;
        let (name, name_length, flags) = match call.number {
            libc::SYS_recvfrom => (name, name_length, RecvFlags::from_bits_retain(flags as u32)),
            _ => (call.words::<1>(message)?[0], message + 8, RecvFlags::empty()),
        };
        let (start, length) = buffer_of(call)?;
        let mut packet = vec![0; length.min(MAX_PACKET_BYTES)];
        let (length, _) =
            net::recv(&diverted.socket, &mut packet[..], flags | RecvFlags::DONTWAIT).ok()?;
        call.write(start, &packet[..length])?;
        let (source, mut room) = (address::encode(diverted.meant.address), [0; 4]);
        if name != 0 && call.read(name_length, &mut room).is_some() {
            call.write(name, &source[..source.len().min(u32::from_ne_bytes(room) as usize)]);
            call.write(name_length, &(source.len() as u32).to_ne_bytes());
        }
        Some(CallReply::Return(length as i64))
    }

    fn find(&self, call: &StoppedCall) -> Option<Arc<DivertedSocket>> {
        let sockets = self.sockets.lock();
        let inode = std::cell::LazyCell::new(|| address::inode(call));
        sockets
            .iter()
            .rfind(|it| it.number == call.arguments[0] && Some(it.inode) == *inode)
            .cloned()
    }

    fn remember(
        &self,
        call: &StoppedCall,
        socket: OwnedFd,
        meant: Destination,
        is_for_names: bool,
    ) -> Result<Arc<DivertedSocket>, Errno> {
        let (inode, number, pid) =
            (rustix::fs::fstat(&socket)?.st_ino, call.arguments[0], call.pid);
        let diverted = Arc::new(DivertedSocket { socket, inode, number, pid, meant, is_for_names });
        let mut sockets = self.sockets.lock();
        if sockets.len() == MAX_REMEMBERED {
            sockets.pop_front();
        }
        sockets.push_back(diverted.clone());
        Ok(diverted)
    }

    fn address_for(
        &'static self,
        meant: &Destination,
        hosts: &'static Hosts,
    ) -> Result<SocketAddr, Errno> {
        let server = self.server.get_or_init(|| {
            let server = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
            thread::Builder::new().spawn(move || self.serve(hosts))?;
            Ok(server)
        });
        let address = server.as_ref().ok().and_then(|server| server.local_addr().ok());
        address.and_then(|address| in_family_of(meant.address, address)).ok_or(Errno::NETUNREACH)
    }

    fn serve(&'static self, hosts: &'static Hosts) {
        let Ok(server) = self.server.wait() else { return };
        let mut buffer = [0; MAX_PACKET_BYTES];
        loop {
            let Ok((length, from)) = server.recv_from(&mut buffer) else { continue };
            let is_sender = |it: &&Arc<DivertedSocket>| local_port(&it.socket) == Some(from.port());
            let sender = self.sockets.lock().iter().rfind(is_sender).cloned();
            let has_room = self.pending.load(Ordering::Relaxed) < MAX_PENDING;
            let Some(sender) = sender.filter(|_| has_room) else { continue };
            let packet = buffer[..length].to_vec();
            let handle = move || {
                self.pending.fetch_add(1, Ordering::Relaxed);
                if !sender.is_for_names {
                    let _ = sender.release(&packet, hosts);
                } else if let Some(answer) = dns::answer(&packet, sender.pid, hosts) {
                    let _ = server.send_to(&answer, from);
                }
                self.pending.fetch_sub(1, Ordering::Relaxed);
            };
            let _ = thread::Builder::new().spawn(handle);
        }
    }
}

impl DivertedSocket {
    /// Connects it as the command meant, and sends what it has sent, if clyde allows that.
    fn release(&self, packet: &[u8], hosts: &Hosts) -> Result<usize, Errno> {
        let is_allowed = hosts.allows(self.pid, &self.meant.host, self.meant.address.port(), false);
        let address = is_allowed.then(|| hosts.addresses(&self.meant).into_iter().next()).flatten();
        let address = address.ok_or(Errno::ACCESS)?;
        // Otherwise its own address would stay that of loopback.
        net::connect_unspec(&self.socket)?;
        net::connect(&self.socket, &address)?;
        net::send(&self.socket, packet, SendFlags::DONTWAIT)
    }
}

/// Where the data of a call lies, if it is in one piece.
fn buffer_of(call: &StoppedCall) -> Option<(u64, usize)> {
    let [_, second, third, ..] = call.arguments;
    let [start, length] = match call.number {
        libc::SYS_sendto | libc::SYS_recvfrom => [second, third],
        libc::SYS_sendmsg | libc::SYS_recvmsg => match call.words(second)? {
            [_, _, pieces, 1] => call.words(pieces)?,
            _ => return None,
        },
        _ => return None,
    };
    Some((start, length as usize))
}
