//! The keeper: the process that stands between clyde and a command.
//!
//! It confines itself once and then runs one command at a time, so confinement costs a command
//! nothing. It has its own session and adopts orphans, so every descendant can be found, and it
//! survives whatever kills clyde. When its socket closes it ends them all.

use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::wire::{self, KeeperReport, KeeperRequest, KeeperSetup, OsText};
use super::{NOTE_FD, check, descendants, sandbox};
use crate::env;

/// Set in a keeper's environment, and in no other.
pub const MARK: &str = "KEEPER_FOR_CLYDE";

/// How long processes have to obey TERM.
const GRACE: Duration = Duration::from_millis(500);
/// How long to go on sending KILL, which a process stuck in the kernel may never act on.
const PATIENCE: Duration = Duration::from_secs(3);

/// A keeper is the running program started again. It takes over before `main`, so that any
/// program that links this library can start children.
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn serve_if_marked() {
        if env::is_set(MARK) {
            std::process::exit(serve().is_err().into());
        }
    }
    serve_if_marked
};

static WAKE_FD: AtomicI32 = AtomicI32::new(-1);
static TOLD_TO_STOP: AtomicBool = AtomicBool::new(false);

struct Keeper {
    socket: UnixStream,
    /// Readable after a signal.
    wake: UnixStream,
    /// The command's first process, while it runs.
    leader: Option<i32>,
    /// Its process group, while any descendant runs.
    group: Option<i32>,
    /// The output of a command that may outlive clyde.
    released: Option<Vec<OwnedFd>>,
}

fn serve() -> Result<()> {
    descendants::become_reaper()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut keeper =
        Keeper { socket, wake: catch_signals()?, leader: None, group: None, released: None };
    let Some((setup, _)) = wire::receive(&keeper.socket, true)? else { return Ok(()) };
    if let Err(error) = adopt(setup) {
        keeper.fail(&error.context("cannot set up the sandbox"));
        // clyde may not have sent its order yet, and must get as far as reading the cause.
        return wire::receive::<KeeperRequest>(&keeper.socket, true).map(drop).map_err(Into::into);
    }
    let obeyed = keeper.serve_requests();
    keeper.detach();
    keeper.end_all();
    obeyed
}

fn adopt(setup: KeeperSetup) -> Result<()> {
    // SAFETY: a keeper has one thread until it is confined.
    unsafe {
        env::all().for_each(|(name, _)| std::env::remove_var(name));
        for (name, value) in setup.env {
            std::env::set_var(name.into_os(), value.into_os());
        }
    }
    setup.confinement.as_ref().map_or(Ok(()), sandbox::enter)
}

/// Handlers, unlike masks and ignored signals, are not passed on to a command.
fn catch_signals() -> io::Result<UnixStream> {
    extern "C" fn wake(signal: i32) {
        if signal == libc::SIGPIPE {
            return;
        }
        TOLD_TO_STOP.fetch_or(signal != libc::SIGCHLD, Ordering::Relaxed);
        // SAFETY: `write` may be called in a handler, and the byte outlives the call.
        unsafe { libc::write(WAKE_FD.load(Ordering::Relaxed), [0u8].as_ptr().cast(), 1) };
    }
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    writer.set_nonblocking(true)?;
    WAKE_FD.store(writer.into_raw_fd(), Ordering::Relaxed);
    for signal in [libc::SIGCHLD, libc::SIGPIPE, libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        // SAFETY: the handler does only what a handler may.
        unsafe { libc::signal(signal, wake as extern "C" fn(i32) as libc::sighandler_t) };
    }
    Ok(reader)
}

impl Keeper {
    /// Follows orders until clyde has gone.
    fn serve_requests(&mut self) -> Result<()> {
        while !TOLD_TO_STOP.load(Ordering::Relaxed) {
            if self.sleep(&[self.socket.as_raw_fd()], None).is_empty() {
                continue;
            }
            match wire::receive(&self.socket, true)? {
                Some((KeeperRequest::Run { program, args, cwd }, pipes)) => {
                    match spawn(program, args, cwd.into_os().into(), pipes) {
                        Ok(pid) => {
                            (self.leader, self.group) = (Some(pid), Some(pid));
                            self.report(&KeeperReport::Started { pid });
                        }
                        Err(error) => self.fail(&error),
                    }
                }
                Some((KeeperRequest::Release, output)) => {
                    self.released = self.group.and(Some(output))
                }
                Some((KeeperRequest::End, _)) => {
                    self.released = None;
                    break;
                }
                None => break,
            }
        }
        Ok(())
    }

    /// Reads and drops a released command's output, since a closed pipe would kill it.
    fn detach(&mut self) {
        let Some(output) = self.released.take() else { return };
        // clyde waits for this before it exits.
        let _ = self.socket.shutdown(Shutdown::Both);
        let mut output: Vec<File> = output.into_iter().map(File::from).collect();
        let mut discarded = vec![0; 1 << 16];
        while self.group.is_some() && !TOLD_TO_STOP.load(Ordering::Relaxed) {
            let ready = self.sleep(&Vec::from_iter(output.iter().map(File::as_raw_fd)), None);
            output.retain_mut(|pipe| {
                !ready.contains(&pipe.as_raw_fd()) || !matches!(pipe.read(&mut discarded), Ok(0))
            });
        }
    }

    fn end_all(&mut self) {
        let began = Instant::now();
        if let Some(group) = self.group {
            descendants::signal(group, &[libc::SIGTERM, libc::SIGCONT]);
        }
        while let Some(group) = self.group.filter(|_| began.elapsed() < PATIENCE) {
            // Repeated, because a process may fork between being listed and being killed.
            if began.elapsed() >= GRACE {
                descendants::signal(group, &[libc::SIGKILL]);
            }
            self.sleep(&[], Some(20));
        }
    }

    /// Waits for input or a signal, reaps what has exited, and returns what can be read.
    fn sleep(&mut self, watched: &[RawFd], timeout_ms: Option<i32>) -> Vec<RawFd> {
        let entry = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        let mut entries: Vec<_> = watched.iter().copied().map(entry).collect();
        entries.push(entry(self.wake.as_raw_fd()));
        // SAFETY: the pointer and length describe `entries`. Being interrupted is a wake-up.
        unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, timeout_ms.unwrap_or(-1)) };
        entries.pop();
        let _ = self.wake.read(&mut [0; 256]);
        self.reap();
        entries.iter().filter(|entry| entry.revents != 0).map(|entry| entry.fd).collect()
    }

    fn reap(&mut self) {
        let Some(group) = self.group else { return };
        let mut exited = None;
        let has_children = loop {
            let mut status = 0;
            // SAFETY: `status` is a valid place to write.
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
                -1 => break false,
                0 => break true,
                pid if Some(pid) == self.leader => (exited, self.leader) = (Some(status), None),
                _ => {}
            }
        };
        let left_processes = has_children || descendants::has_unadopted(group);
        if !left_processes {
            (self.group, self.released) = (None, None);
        }
        match exited {
            Some(status) => self.report(&KeeperReport::Exited { status, left_processes }),
            None if !left_processes => self.report(&KeeperReport::Emptied),
            None => {}
        }
    }

    fn fail(&self, error: &anyhow::Error) {
        let mounts_refused = sandbox::is_refusal_of_mounts(error);
        self.report(&KeeperReport::Failed { cause: format!("{error:#}"), mounts_refused });
    }

    fn report(&self, report: &KeeperReport) {
        // If clyde has gone, the next read says so.
        let _ = wire::send(&self.socket, report, &[]);
    }
}

fn spawn(program: OsText, args: Vec<OsText>, cwd: PathBuf, pipes: Vec<OwnedFd>) -> Result<i32> {
    let mut pipes = pipes.into_iter();
    let (Some(stdin), Some(stdout), Some(stderr)) = (pipes.next(), pipes.next(), pipes.next())
    else {
        bail!("cannot start a command: too many files are open");
    };
    let _note = pipes.next().map(forward_as_note).transpose()?;
    let mut command = super::direct(program.into_os());
    command.args(args.into_iter().map(OsText::into_os)).current_dir(&cwd).process_group(0);
    let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn().with_context(|| {
        match cwd.is_dir() {
            true => format!("cannot start {}", command.get_program().display()),
            false => format!("cannot work in {}", cwd.display()),
        }
    })?;
    Ok(child.id() as i32)
}

fn forward_as_note(pipe: OwnedFd) -> io::Result<OwnedFd> {
    // SAFETY: a keeper holds a handful of descriptors, so nothing else owns this number.
    unsafe {
        let note = check(libc::dup2(pipe.as_raw_fd(), NOTE_FD))?;
        Ok(std::os::fd::FromRawFd::from_raw_fd(note))
    }
}
