//! Unix sockets. A server outside the sandbox would act for the command with the user's full rights.

use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, SocketAddrUnix};

use crate::process::queries::{PathOperation, PathRestriction};
use crate::process::sandbox::access::{HOST_SERVICES, USER_SERVICES};
use crate::process::sandbox::layout::PathSet;
use crate::process::sandbox::listener::call::{
    CallReply, StoppedCall, can_take_sockets, name_of, open_resolved, resolve,
};
use crate::process::sandbox::listener::file_calls::place;
use crate::process::sandbox::listener::files::{ChangeExtent, FileSupervisor, Performer, ask};

/// Returns where the path leads, if the command may reach the socket there.
pub fn check(call: &StoppedCall, path: &Path, files: &FileSupervisor) -> Result<PathBuf, Errno> {
    let path = resolve(path, true);
    let is_among = |folders: [&str; 2]| folders.iter().any(|folder| path.starts_with(folder));
    if !path.exists() || is_among(HOST_SERVICES) {
        return Err(Errno::NOENT);
    }
    if files.layout.sealed.holds(&path) {
        return Err(Errno::ACCESS);
    }
    if files.layout.is_secret(&path) {
        ask(call, &path, PathOperation::Connect, PathRestriction::Secret)?;
    } else if !files.is_watched(&path) && !is_among(USER_SERVICES) {
        ask(call, &path, PathOperation::Connect, PathRestriction::Outside)?;
    }
    Ok(path)
}

pub fn connect(
    call: &StoppedCall,
    path: &Path,
    files: &FileSupervisor,
    reachable: &PathSet,
) -> Result<CallReply, Errno> {
    let path = check(call, path, files)?;
    // The server should see who really connects, where that can be.
    if reachable.holds(&path) || !can_take_sockets() || !call.is_same_user() {
        return Ok(CallReply::Continue);
    }
    call.will_wait();
    let file = open_resolved(&path, OFlags::PATH, Mode::empty())?;
    let address = SocketAddrUnix::new(name_of(&file))?;
    Ok(net::connect(call.take(call.arguments[0] as i32)?, &address).into())
}

pub fn bind(call: &StoppedCall, path: &Path, files: &FileSupervisor) -> Result<CallReply, Errno> {
    let path = resolve(path, false);
    let is_taken = || path.symlink_metadata().is_ok();
    let performer =
        files.judge_write(call, &path, PathOperation::Write, ChangeExtent::Name, &is_taken)?;
    if !files.is_watched(&path) && !is_taken() {
        ask(call, &path, PathOperation::Listen, PathRestriction::Announced)?;
    }
    if performer == Performer::Command || !can_take_sockets() || !call.is_same_user() {
        return Ok(CallReply::Continue);
    }
    let (folder, name) = place(&path)?;
    let address = SocketAddrUnix::new(name_of(&folder).join(name))?;
    Ok(net::bind(call.take(call.arguments[0] as i32)?, &address).into())
}
