//! Starting keepers, holding idle ones for the next command of their kind, and dismissing them.

use std::net::Shutdown;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::paths::OsText;
use super::wire::{self, KeeperRequest, KeeperSetup};
use super::{ChildEnv, Confinement, direct, keeper};
use crate::env;

const MAX_IDLE: usize = 6;
const MAX_WAIT_AT_EXIT: Duration = Duration::from_secs(2);

/// The path of clyde, for another program that starts children through this library.
pub static KEEPER_PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Oldest first. Dropping a keeper's socket makes it exit.
static IDLE: Mutex<Vec<(KeeperKind, UnixStream)>> = Mutex::new(Vec::new());

/// Keepers that are ending their command's processes, and close the socket when they have.
static ENDING: Mutex<Vec<UnixStream>> = Mutex::new(Vec::new());

/// All that a keeper fixes when it starts.
#[derive(PartialEq)]
pub struct KeeperKind {
    env: ChildEnv,
    confinement: Option<Confinement>,
    /// Rules and mounts hold files, not names, so one that was replaced needs a new keeper.
    files: Vec<Option<FileIdentity>>,
}

#[derive(PartialEq)]
struct FileIdentity {
    device: u64,
    inode: u64,
    /// Inode numbers are used again.
    created: Option<SystemTime>,
    changed: Option<(i64, i64)>,
}

impl KeeperKind {
    pub fn new(env: ChildEnv, confinement: Option<Confinement>) -> Self {
        let mut files = Vec::new();
        if let Some(it @ Confinement { writable, protected, sealed, hidden, readable, .. }) =
            &confinement
        {
            let paths = [writable, protected, sealed, hidden, readable].into_iter().flatten();
            files.extend(paths.map(|path| identify(path, false)));
            files.extend(folders_around_secrets(it).into_iter().map(|path| identify(path, true)));
        }
        Self { env, confinement, files }
    }

    /// Gives the order to a keeper of this kind, and returns the socket to it.
    pub fn assign(&self, order: &KeeperRequest, pipes: &[BorrowedFd]) -> Result<UnixStream> {
        while let Some(socket) = self.take_idle() {
            if wire::send(&socket, order, pipes).is_ok() {
                return Ok(socket);
            }
        }
        let setup = self.setup()?;
        let start = || {
            let socket = start_keeper()?;
            wire::send(&socket, &setup, &[])?;
            wire::send(&socket, order, pipes)?;
            io::Result::Ok(socket)
        };
        start().context("cannot start a process")
    }

    pub fn put_back(self, socket: UnixStream) {
        let mut idle = IDLE.lock();
        if idle.len() == MAX_IDLE {
            idle.remove(0);
        }
        idle.push((self, socket));
    }

    fn take_idle(&self) -> Option<UnixStream> {
        let mut idle = IDLE.lock();
        let index = idle.iter().rposition(|(kind, _)| kind == self)?;
        Some(idle.remove(index).1)
    }

    fn setup(&self) -> Result<KeeperSetup> {
        let ChildEnv { set, withheld } = &self.env;
        let mut env: Vec<_> = env::all()
            .filter(|(name, _)| !withheld.iter().any(|withheld| name == withheld.as_str()))
            .filter(|(name, _)| !name.as_encoded_bytes().contains(&b'='))
            .map(|(name, value)| (OsText::new(name), OsText::new(value)))
            .collect();
        for (name, value) in set {
            ensure!(
                !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'),
                "{name:?} cannot be put in a command's environment; correct it in `env`"
            );
            env.push((OsText::new(name), OsText::new(value)));
        }
        Ok(KeeperSetup { env, confinement: self.confinement.clone() })
    }
}

/// Lets the idle keepers go, after work that is not soon repeated.
pub fn release_idle() {
    IDLE.lock().clear();
}

/// Tells a keeper to end its command's processes and exit.
pub fn dismiss(socket: UnixStream) {
    // Unlike closing, this leaves the way back open, and works while a copy of the socket lives.
    if socket.shutdown(Shutdown::Write).is_ok() {
        let mut ending = ENDING.lock();
        ending.retain(|socket| {
            socket.set_nonblocking(true).is_ok()
                && io::copy(&mut &*socket, &mut io::sink()).is_err()
        });
        ending.push(socket);
    }
}

/// Blocks until the processes of dropped children have gone. They end in any case; this lets
/// whatever runs after clyde count on their ports and files being free.
pub fn wait_for_dropped() {
    for socket in std::mem::take(&mut *ENDING.lock()) {
        let _ = socket
            .set_nonblocking(false)
            .and_then(|()| socket.set_read_timeout(Some(MAX_WAIT_AT_EXIT)))
            .and_then(|()| io::copy(&mut &socket, &mut io::sink()));
    }
}

/// Landlock opens each entry of these by itself, so a new entry needs a new keeper.
fn folders_around_secrets(confinement: &Confinement) -> Vec<&Path> {
    let mut folders: Vec<&Path> = Vec::new();
    for secret in &confinement.secret {
        for folder in secret.ancestors().skip(1) {
            if folders.iter().any(|known| known.as_os_str() == folder.as_os_str()) {
                break;
            }
            folders.push(folder);
        }
    }
    folders.retain(|folder| {
        !confinement.writable.iter().any(|it| it.as_os_str() == folder.as_os_str())
    });
    folders
}

fn identify(path: &Path, with_entries: bool) -> Option<FileIdentity> {
    let file = fs::metadata(path).ok()?;
    let created = file.created().ok();
    let counts_changes = with_entries || (created.is_none() && file.is_file());
    let changed = counts_changes.then(|| (file.ctime(), file.ctime_nsec()));
    Some(FileIdentity { device: file.dev(), inode: file.ino(), created, changed })
}

fn start_keeper() -> io::Result<UnixStream> {
    let program = KEEPER_PROGRAM.get().cloned().map_or_else(super::own_program, Ok)?;
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = tokio::process::Command::from(direct(program));
    // The command's environment follows on the socket, lest it steer the loader of a keeper that
    // is not yet confined.
    command.arg0("keeper").current_dir("/").env_clear().env(keeper::MARK, "1");
    command.envs(env::get("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    // The runtime reaps it.
    command.spawn()?;
    Ok(ours)
}
