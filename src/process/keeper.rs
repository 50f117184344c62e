//! The keeper: the process that stands between clyde and a command.
//!
//! It confines itself once and then runs one command at a time, so confinement costs a command
//! nothing. It has its own session and adopts orphans, so every descendant can be found, and it
//! survives whatever kills clyde. When its socket closes it ends them all.

use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{FdFlags, dup2, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::process::{Pid, Signal, WaitOptions, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::paths::OsText;
use super::wire::{self, KeeperReport, KeeperRequest, KeeperSetup};
use super::{MountsRefused, NOTE_FD, descendants, sandbox};
use crate::env;

/// Set in a keeper's environment, and in no other.
pub const MARK: &str = "KEEPER_FOR_CLYDE";

/// How long processes have to obey TERM.
const GRACE: Duration = Duration::from_millis(500);
/// How long to go on sending KILL, which a process stuck in the kernel may never act on.
const PATIENCE: Duration = Duration::from_secs(3);

struct Keeper {
    socket: UnixStream,
    /// Readable after a signal.
    wake: UnixStream,
    told_to_stop: Arc<AtomicBool>,
    /// Holds [`NOTE_FD`] between commands, so that nothing else is given that number.
    note: OwnedFd,
    /// The command's first process, while it runs.
    leader: Option<Pid>,
    /// Its process group, while any descendant runs.
    group: Option<Pid>,
    /// The output of a command that may outlive clyde.
    released: Option<Vec<OwnedFd>>,
}

/// A keeper is clyde started again. Returns `None` at once in any other process.
pub fn run_if_keeper() -> Option<ExitCode> {
    env::is_set(MARK).then(|| u8::from(serve().is_err()).into())
}

fn serve() -> Result<()> {
    descendants::become_reaper()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (wake, told_to_stop) = catch_signals()?;
    let note = fcntl_dupfd_cloexec(&wake, NOTE_FD)?;
    let mut keeper =
        Keeper { socket, wake, told_to_stop, note, leader: None, group: None, released: None };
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
fn catch_signals() -> io::Result<(UnixStream, Arc<AtomicBool>)> {
    let ((reader, writer), told_to_stop) = (UnixStream::pair()?, Arc::default());
    reader.set_nonblocking(true)?;
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&told_to_stop))?;
    }
    for signal in [SIGCHLD, SIGTERM, SIGINT, SIGHUP] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok((reader, told_to_stop))
}

impl Keeper {
    /// Follows orders until clyde has gone.
    fn serve_requests(&mut self) -> Result<()> {
        while !self.told_to_stop.load(Ordering::Relaxed) {
            if self.sleep(&[io::stdin().as_fd()], None).is_empty() {
                continue;
            }
            match wire::receive(&self.socket, true)? {
                Some((KeeperRequest::Run { program, args, cwd }, pipes)) => {
                    sandbox::forget_command();
                    match self.spawn(program, args, cwd.into_os().into(), pipes) {
                        Ok(pid) => {
                            (self.leader, self.group) = (Some(pid), Some(pid));
                            self.report(&KeeperReport::Started { pid: pid.as_raw_pid() });
                        }
                        Err(error) => self.fail(&error),
                    }
                }
                Some((KeeperRequest::Release, output)) => {
                    self.released = self.group.and(Some(output))
                }
                Some((KeeperRequest::Forget, _)) => sandbox::forget_command(),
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
        while self.group.is_some() && !self.told_to_stop.load(Ordering::Relaxed) {
            let ready = self.sleep(&Vec::from_iter(output.iter().map(File::as_fd)), None);
            output.retain_mut(|pipe| {
                !ready.contains(&pipe.as_raw_fd()) || !matches!(pipe.read(&mut discarded), Ok(0))
            });
        }
    }

    fn end_all(&mut self) {
        let began = Instant::now();
        if let Some(group) = self.group {
            descendants::signal(group, &[Signal::TERM, Signal::CONT]);
        }
        while let Some(group) = self.group.filter(|_| began.elapsed() < PATIENCE) {
            // Repeated, because a process may fork between being listed and being killed.
            if began.elapsed() >= GRACE {
                descendants::signal(group, &[Signal::KILL]);
            }
            self.sleep(&[], Some(&Timespec { tv_sec: 0, tv_nsec: 20_000_000 }));
        }
    }

    /// Waits for input or a signal, reaps what has exited, and returns what can be read.
    fn sleep(&mut self, watched: &[BorrowedFd], timeout: Option<&Timespec>) -> Vec<RawFd> {
        let all = watched.iter().copied().chain([self.wake.as_fd()]);
        let mut entries = Vec::from_iter(all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        // Being interrupted is a wake-up.
        let _ = poll(&mut entries, timeout);
        let ready = watched.iter().zip(entries).filter(|(_, entry)| !entry.revents().is_empty());
        let ready = ready.map(|(fd, _)| fd.as_raw_fd()).collect();
        let _ = self.wake.read(&mut [0; 256]);
        self.reap();
        ready
    }

    fn reap(&mut self) {
        let Some(group) = self.group else { return };
        let mut exited = None;
        let has_children = loop {
            match wait(WaitOptions::NOHANG) {
                Err(_) => break false,
                Ok(None) => break true,
                Ok(Some((pid, status))) if Some(pid) == self.leader => {
                    (exited, self.leader) = (Some(status.as_raw()), None);
                }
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
        let mounts_refused = error.is::<MountsRefused>();
        self.report(&KeeperReport::Failed { cause: format!("{error:#}"), mounts_refused });
    }

    fn report(&self, report: &KeeperReport) {
        // If clyde has gone, the next read says so.
        let _ = wire::report(report, &[]);
    }

    fn spawn(
        &mut self,
        program: OsText,
        args: Vec<OsText>,
        cwd: PathBuf,
        pipes: Vec<OwnedFd>,
    ) -> Result<Pid> {
        let mut pipes = pipes.into_iter();
        let (Some(stdin), Some(stdout), Some(stderr)) = (pipes.next(), pipes.next(), pipes.next())
        else {
            bail!("cannot start a command: too many files are open");
        };
        pipes.next().map(|note| dup2(note, &mut self.note)).transpose()?;
        let mut command = super::direct(program.into_os());
        command.args(args.into_iter().map(OsText::into_os)).current_dir(&cwd).process_group(0);
        let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn();
        dup2(&self.wake, &mut self.note)?;
        fcntl_setfd(&self.note, FdFlags::CLOEXEC)?;
        let child = child.with_context(|| match cwd.is_dir() {
            true => format!("cannot start {}", command.get_program().display()),
            false => format!("cannot work in {}", cwd.display()),
        })?;
        Ok(Pid::from_child(&child))
    }
}
