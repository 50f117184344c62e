//! Letting `lsof` and its like see which process holds a socket. Landlock hides the descriptors of
//! every process that another keeper started, so clyde looks instead.

use std::mem::offset_of;

use libc::c_long;
use rustix::net::{AddressFamily, SocketType, socket};

use super::call::{CallReply, StoppedCall};
use super::filter::StopWhen;
use crate::process::queries::{KeeperQuery, Ruling};

const CALLS: &[c_long] = &[
    libc::SYS_readlinkat,
    libc::SYS_newfstatat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_readlink,
];

pub fn rules() -> impl Iterator<Item = (c_long, StopWhen)> {
    CALLS.iter().map(|&call| (call, StopWhen::Always))
}

/// `None` if it is no such call.
pub fn answer(call: &StoppedCall) -> Option<CallReply> {
    CALLS.contains(&call.number).then(|| describe_socket(call).unwrap_or(CallReply::Continue))
}

fn describe_socket(call: &StoppedCall) -> Option<CallReply> {
    let [folder, name, buffer, last] = match (call.number, call.arguments) {
        (libc::SYS_readlinkat | libc::SYS_newfstatat, [a, b, c, d, ..]) => [a, b, c, d],
        (_, [a, b, c, ..]) => [libc::AT_FDCWD as u64, a, b, c],
    };
    let wants_status = call.number == libc::SYS_newfstatat;
    let path = call.absolute(folder as i32, call.text(name)?)?;
    let (pid, number) = path.to_str()?.strip_prefix("/proc/")?.split_once("/fd/")?;
    let query = KeeperQuery::Descriptor { pid: pid.parse().ok()?, number: number.parse().ok()? };
    if wants_status && last as i32 & libc::AT_SYMLINK_NOFOLLOW != 0 {
        return None;
    }
    let Ruling::Socket { inode } = call.ask(query)? else { return None };
    if !wants_status {
        let link = format!("socket:[{inode}]");
        let link = &link.as_bytes()[..link.len().min(last as usize)];
        return Some(CallReply::Return(call.write(buffer, link)? as i64));
    }
    // All sockets lie on one device.
    let own =
        rustix::fs::fstat(socket(AddressFamily::UNIX, SocketType::STREAM, None).ok()?).ok()?;
    let mut status = [0; size_of::<libc::stat>()];
    let mut set = |at: usize, bytes: &[u8]| status[at..at + bytes.len()].copy_from_slice(bytes);
    set(offset_of!(libc::stat, st_dev), &own.st_dev.to_ne_bytes());
    set(offset_of!(libc::stat, st_mode), &own.st_mode.to_ne_bytes());
    set(offset_of!(libc::stat, st_nlink), &[1]);
    set(offset_of!(libc::stat, st_ino), &inode.to_ne_bytes());
    call.write(buffer, &status).map(|_| CallReply::Return(0))
}
