//! A running command, as clyde sees it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::unix::pipe::{Receiver, Sender};

use super::launch::{self, ChildPipes, PipeOptions};
use super::pool::{self, KeeperKind};
use super::queries::QueryHandler;
use super::wire::{self, KeeperReport, KeeperRequest};
use super::{Command, sandbox};

const CHUNK_BYTES: usize = 32 << 10;
/// No pipe holds more than this, so any further output came after the exit.
const MAX_PIPE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputStream {
    Out,
    Err,
}

/// A running child. Dropping it ends the child and all its descendants.
pub struct Child {
    pub stdin: Option<Sender>,
    pub stdout: Option<Receiver>,
    pub stderr: Option<Receiver>,
    note: Option<OwnedFd>,
    lease: Lease,
}

/// The means to let a child outlive clyde.
pub struct DetachHandle {
    socket: UnixStream,
    output: Vec<OwnedFd>,
}

/// The use of a keeper, and what it has reported so far.
struct Lease {
    /// `None` once the keeper has gone.
    keeper: Option<(KeeperKind, AsyncFd<UnixStream>)>,
    pid: Option<i32>,
    outcome: Option<Result<ExitStatus, String>>,
    has_processes: bool,
    /// Nothing but the one command has been asked of the keeper.
    reusable: bool,
    /// Files that must not come to exist, and those of them that had to be removed.
    forbidden: Vec<PathBuf>,
    removed: Vec<PathBuf>,
    handler: Option<Arc<dyn QueryHandler>>,
}

impl Child {
    pub fn start(command: Command, wiring: PipeOptions) -> Result<Self> {
        let forbidden = command.confinement.iter().flat_map(|it| it.removed_if_made.clone());
        let forbidden = forbidden.collect();
        let handler = command.confinement.as_ref().and_then(|it| it.handler.0.clone());
        let (kind, ChildPipes { socket, stdin, stdout, stderr, note }) =
            launch::start(command, wiring)?;
        // SAFETY: the socket owns its descriptor, and is never swapped for another.
        let socket = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) };
        let keeper = Some((kind, socket.map_err(io::Error::from)?));
        let lease = Lease {
            keeper,
            pid: None,
            outcome: None,
            has_processes: true,
            reusable: true,
            forbidden,
            removed: Vec::new(),
            handler,
        };
        let receiver = |pipe: Option<_>| pipe.map(Receiver::from_owned_fd_unchecked).transpose();
        Ok(Self {
            stdin: stdin.map(Sender::from_owned_fd_unchecked).transpose()?,
            stdout: receiver(Some(stdout))?,
            stderr: receiver(stderr)?,
            note,
            lease,
        })
    }

    /// Writes the child's input and closes it. What the pipe cannot hold follows in the
    /// background, and a child need not read it.
    pub fn feed(&mut self, input: Vec<u8>) {
        let Some(mut pipe) = self.stdin.take() else { return };
        let written = rustix::io::write(&pipe, &input).unwrap_or(0);
        if written < input.len() {
            tokio::spawn(async move { pipe.write_all(&input[written..]).await });
        }
    }

    /// Those of [`super::Confinement::removed_if_made`] that it had made when a wait last returned.
    pub fn removed(&self) -> &[PathBuf] {
        &self.lease.removed
    }

    /// Waits for the child itself, not for what it left in the background. It fails if the child
    /// could not start. Like the other waits, it can be cancelled and called again.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        loop {
            match &self.lease.outcome {
                Some(outcome) => return outcome.clone().map_err(|cause| anyhow!(cause)),
                None => self.lease.receive_report().await,
            }
        }
    }

    /// Its process group. `None` if it could not start.
    pub async fn group(&mut self) -> Option<i32> {
        while self.lease.pid.is_none() && self.lease.outcome.is_none() {
            self.lease.receive_report().await;
        }
        self.lease.pid
    }

    /// Like [`Self::wait`], passing on output as it comes.
    pub async fn read_to_exit(
        &mut self,
        sink: &mut impl FnMut(OutputStream, &[u8]),
    ) -> Result<ExitStatus> {
        self.read_while(|lease| lease.outcome.is_none(), sink).await;
        self.wait().await
    }

    /// Passes on output until the child and all its descendants have gone.
    pub async fn read_to_last_exit(&mut self, sink: &mut impl FnMut(OutputStream, &[u8])) {
        self.read_while(|lease| lease.has_processes, sink).await;
    }

    /// Ends the child and all its descendants, by TERM and soon after by KILL, and passes on
    /// their last output.
    pub async fn end(&mut self, sink: &mut impl FnMut(OutputStream, &[u8])) {
        if let Some((_, socket)) = &self.lease.keeper {
            self.lease.reusable = false;
            // A keeper that cannot be told has gone, which the wait finds out.
            let _ = wire::send(socket.get_ref(), &KeeperRequest::End, &[]);
        }
        self.read_to_last_exit(sink).await;
    }

    /// Has the keeper ask again about all that the handler has settled for good.
    pub fn forget_rulings(&self) {
        if let Some((_, socket)) = &self.lease.keeper {
            let _ = wire::send(socket.get_ref(), &KeeperRequest::Forget, &[]);
        }
    }

    /// Whether the child or any descendant was running when a wait last returned.
    pub fn has_processes(&self) -> bool {
        self.lease.has_processes
    }

    /// What the child has written to [`NOTE_FD`].
    pub fn take_note(&mut self) -> Vec<u8> {
        let mut note = Vec::new();
        drain(&self.note, |bytes| note.extend(bytes));
        note
    }

    pub fn release(&mut self) -> Result<DetachHandle> {
        let (_, socket) = self.lease.keeper.as_ref().context("the command has ended")?;
        self.lease.reusable = false;
        let output = [&self.stdout, &self.stderr].into_iter().flatten();
        let output = output.map(|pipe| pipe.as_fd().try_clone_to_owned());
        Ok(DetachHandle {
            socket: socket.get_ref().try_clone()?,
            output: output.collect::<io::Result<_>>()?,
        })
    }

    async fn read_while(
        &mut self,
        running: impl Fn(&Lease) -> bool,
        sink: &mut impl FnMut(OutputStream, &[u8]),
    ) {
        let (mut out, mut err) = (Vec::new(), Vec::new());
        while running(&self.lease) {
            tokio::select! {
                () = read(&mut self.stdout, &mut out) => sink(OutputStream::Out, &out),
                () = read(&mut self.stderr, &mut err) => sink(OutputStream::Err, &err),
                () = self.lease.receive_report() => {}
            }
        }
        // The end of the pipes is not waited for: a background process may hold them open.
        drain(&self.stdout, |bytes| sink(OutputStream::Out, bytes));
        drain(&self.stderr, |bytes| sink(OutputStream::Err, bytes));
    }
}

impl DetachHandle {
    /// From now on the child survives being dropped, though not [`Child::end`].
    pub fn detach(&self) -> Result<()> {
        let output = Vec::from_iter(self.output.iter().map(AsFd::as_fd));
        wire::send(&self.socket, &KeeperRequest::Release, &output).context("the command has ended")
    }
}

impl Lease {
    /// Takes in the keeper's next report.
    async fn receive_report(&mut self) {
        let Some((_, socket)) = &self.keeper else { return };
        let heard = socket.async_io(Interest::READABLE, |socket| wire::receive(socket, false));
        let (report, descriptors) = heard.await.ok().flatten().unzip();
        match report {
            Some(KeeperReport::Query(query)) => {
                let reply = descriptors.into_iter().flatten().next();
                if let Some((handler, reply)) = self.handler.clone().zip(reply) {
                    tokio::spawn(
                        async move { wire::send(reply, &handler.answer(query).await, &[]) },
                    );
                }
                return;
            }
            Some(KeeperReport::Started { pid }) => self.pid = Some(pid),
            Some(KeeperReport::Exited { status, left_processes }) => {
                self.outcome = Some(Ok(ExitStatus::from_raw(status)));
                self.has_processes = left_processes;
            }
            Some(KeeperReport::Emptied) => self.has_processes = false,
            Some(KeeperReport::Failed { cause, mounts_refused }) => {
                if mounts_refused {
                    sandbox::note_mounts_refused();
                }
                self.give_up(cause);
            }
            None => {
                if let Some(group) = self.pid.filter(|_| self.has_processes).and_then(Pid::from_raw)
                {
                    let _ = kill_process_group(group, Signal::KILL);
                }
                self.give_up("the command's parent process was killed, so it was ended".into());
            }
        }
        if self.outcome.is_some() {
            self.remove_forbidden();
        }
    }

    fn remove_forbidden(&mut self) {
        let made = self.forbidden.iter().filter(|file| std::fs::remove_file(file).is_ok());
        self.removed.extend(made.cloned());
    }

    fn give_up(&mut self, cause: String) {
        self.outcome.get_or_insert(Err(cause));
        (self.keeper, self.has_processes) = (None, false);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some((kind, socket)) = self.keeper.take() else { return };
        if self.reusable && !self.has_processes {
            kind.put_back(socket.into_inner());
        } else {
            pool::dismiss(socket.into_inner());
            self.remove_forbidden();
        }
    }
}

/// Fills `chunk` with the next output. At the end of the pipe it waits for ever.
async fn read(pipe: &mut Option<Receiver>, chunk: &mut Vec<u8>) {
    if let Some(open) = pipe {
        chunk.clear();
        chunk.reserve(CHUNK_BYTES);
        if open.read_buf(chunk).await.is_ok_and(|count| count > 0) {
            return;
        }
        *pipe = None;
    }
    std::future::pending().await
}

/// Reads what a pipe holds now, which the runtime may not have noticed yet.
fn drain(pipe: &Option<impl AsFd>, mut sink: impl FnMut(&[u8])) {
    let Some(pipe) = pipe else { return };
    let mut chunk = [0; 4096];
    for _ in 0..MAX_PIPE_BYTES / chunk.len() {
        match rustix::io::read(pipe, &mut chunk) {
            Ok(0) | Err(_) => break,
            Ok(count) => sink(&chunk[..count]),
        }
    }
}
