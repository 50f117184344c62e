//! The keeper's seccomp listener, which hears of a command's calls on paths and sockets.
//!
//! It lets most go on, and the kernel then applies Landlock and the mounts. Where those would
//! refuse, it asks clyde. It stays outside them itself, so after a yes it can make the call for the
//! command, from its own copy of the arguments.
//!
//! The kernel reads the arguments of a call that goes on a second time. So what the listener alone
//! guards is safe from any ordinary program, but not from one that races it.

mod call;
mod dns;
mod file_calls;
mod files;
mod filter;
mod history;
mod hosts;
mod inspection;
mod proxy;
mod signals;
mod sockets;

use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock, OnceLock};
use std::{fs, io, thread};

pub use call::can_take_sockets;
use call::{CallReply, StoppedCall};
use files::FileSupervisor;
use filter::StopWhen;
use parking_lot::Mutex;
use rustix::thread::{SecureComputingMode, secure_computing_mode, set_no_new_privs};
use sockets::SocketSupervisor;

use super::layout::{Layout, PathSet};
use super::privileges;
use crate::process::Confinement;

/// A process can have only one.
static LISTENER: OnceLock<Listener> = OnceLock::new();

struct Listener {
    calls: OwnedFd,
    files: FileSupervisor,
    sockets: SocketSupervisor,
    /// Held by the thread that takes calls. One that has to wait gives it to another.
    turn: Mutex<()>,
    spare_threads: AtomicUsize,
}

/// The listener's first thread, which waits for the command's thread to be confined.
pub struct ListenerThread {
    sender: Sender<&'static Listener>,
    may_trace: bool,
}

/// Why this system cannot have a listener, if it cannot.
pub fn listener_lack() -> Option<&'static str> {
    static LACK: LazyLock<Option<&str>> = LazyLock::new(|| {
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        let is_barred = scope.trim() == "3" || (scope.trim() == "2" && !privileges::may_trace());
        // Only a filter around clyde can take the listener's place, or refuse its calls.
        let is_filtered = !matches!(secure_computing_mode(), Ok(SecureComputingMode::Disabled));
        if is_barred || (is_filtered && !call::can_read_memory()) {
            Some("this system does not let a process inspect its children")
        } else if is_filtered && !can_install_filter() {
            Some("something around clyde refuses seccomp's listener, or uses it already")
        } else {
            None
        }
    });
    *LACK
}

/// Whether these programs can be watched with no sandbox. Under a filter, none can gain privileges,
/// as `sudo` and every snap must.
pub fn can_watch(programs: &[String]) -> bool {
    static HAS_LISTENER: LazyLock<bool> =
        LazyLock::new(|| listener_lack().is_none() && can_install_filter());
    let gains_privileges = |file: PathBuf| {
        file.ends_with("snap") || file.metadata().is_ok_and(|about| about.mode() & 0o6000 != 0)
    };
    let mut files = programs.iter().filter_map(|name| which::which(name).ok()?.canonicalize().ok());
    *HAS_LISTENER && !files.any(gains_privileges)
}

fn can_install_filter() -> bool {
    let attempt = || set_no_new_privs(true).is_ok() && filter::install_empty().is_ok();
    thread::spawn(attempt).join().unwrap_or(false)
}

/// Reports the changes of this thread, and of all that it starts, and refuses none.
pub fn only_watch(confinement: &Confinement, layout: Arc<Layout>) -> io::Result<()> {
    let listener = spawn()?;
    set_no_new_privs(true)?;
    listener.attach(confinement, layout, PathSet::default(), PathSet::default())
}

pub fn spawn() -> io::Result<ListenerThread> {
    let (sender, receiver) = channel::<&Listener>();
    thread::Builder::new().spawn(move || {
        // What it does for a command must take no privilege that the command lacks.
        if privileges::keep_for_listener().is_err() {
            std::process::exit(1);
        }
        receiver.recv().map(Listener::serve)
    })?;
    Ok(ListenerThread { sender, may_trace: privileges::may_trace() })
}

/// Drops what clyde answered for the last command.
pub fn forget_command() {
    if let Some(listener) = LISTENER.get() {
        listener.files.forget();
        listener.sockets.forget();
    }
}

impl ListenerThread {
    /// Stops the calls of this thread, and of all that it starts. Landlock lets it write in
    /// `writable`, and connect to the Unix sockets in `sockets`.
    pub fn attach(
        self,
        confinement: &Confinement,
        layout: Arc<Layout>,
        writable: PathSet,
        sockets: PathSet,
    ) -> io::Result<()> {
        let files = FileSupervisor::new(confinement, layout, writable);
        let sockets = SocketSupervisor::new(sockets);
        let inspecting = inspection::rules().filter(|_| confinement.inspects_sockets);
        // Programs such as gpg-agent would hide their arguments, and then be refused everything.
        let hiding = (libc::SYS_prctl, StopWhen::Ignored(libc::PR_SET_DUMPABLE as u32));
        // Landlock keeps a read-only command from signalling at all.
        let guards = sockets::rules().chain((!confinement.read_only).then_some(signals::RULE));
        let guards = guards.chain(inspecting).chain((!self.may_trace).then_some(hiding));
        let rules = file_calls::rules(confinement);
        let calls = filter::install(rules.chain(guards.filter(|_| !confinement.only_watches)))?;
        let listener =
            Listener { calls, files, sockets, turn: Mutex::new(()), spare_threads: 1.into() };
        self.sender.send(LISTENER.get_or_init(|| listener)).map_err(io::Error::other)
    }
}

impl Listener {
    fn serve(&'static self) {
        loop {
            let turn = Cell::new(Some(self.turn.lock()));
            self.spare_threads.fetch_sub(1, Ordering::Relaxed);
            let has_turn = Cell::new(true);
            let give_way = || {
                if has_turn.get() && self.have_spare_thread() {
                    has_turn.set(false);
                    turn.take();
                }
            };
            while has_turn.get() {
                match StoppedCall::receive(&self.calls, &give_way) {
                    Ok(Some(call)) => call.reply(self.answer(&call)),
                    Ok(None) => {}
                    // The command's calls then fail, where they would otherwise hang.
                    Err(_) => std::process::exit(1),
                }
            }
            if self.spare_threads.load(Ordering::Relaxed) > 1 {
                return;
            }
            self.spare_threads.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn have_spare_thread(&'static self) -> bool {
        if self.spare_threads.load(Ordering::Relaxed) > 0 {
            return true;
        }
        let is_started = thread::Builder::new().spawn(|| self.serve()).is_ok();
        self.spare_threads.fetch_add(is_started.into(), Ordering::Relaxed);
        is_started
    }

    fn answer(&'static self, call: &StoppedCall) -> CallReply {
        let reply = self.sockets.answer(call, &self.files).or_else(|| inspection::answer(call));
        reply.or_else(|| signals::answer(call)).unwrap_or_else(|| self.files.answer(call))
    }
}
