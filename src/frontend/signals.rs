//! The ways in which a session is told to stop from outside.

use std::io::{self, IsTerminal};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StopSignal {
    Interrupt,
    Terminate,
    HangUp,
}

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
    terminal_gone: UnboundedReceiver<()>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let (gone, terminal_gone) = unbounded_channel();
        if io::stdin().is_terminal() {
            // Only the leader of a terminal's session is sure to get SIGHUP.
            std::thread::Builder::new().spawn(move || wait_for_hang_up().then(|| gone.send(())))?;
        }
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: signal(SignalKind::hangup())?,
            terminal_gone,
        })
    }

    pub async fn next(&mut self) -> StopSignal {
        tokio::select! {
            _ = self.interrupt.recv() => StopSignal::Interrupt,
            _ = self.terminate.recv() => StopSignal::Terminate,
            _ = self.hang_up.recv() => StopSignal::HangUp,
            Some(()) = self.terminal_gone.recv() => StopSignal::HangUp,
        }
    }
}

fn wait_for_hang_up() -> bool {
    let stdin = io::stdin();
    let mut watched = [PollFd::new(&stdin, PollFlags::empty())];
    retry_on_intr(|| poll(&mut watched, None)).is_ok()
        && watched[0].revents().contains(PollFlags::HUP)
}

/// Changes what a signal does, until it is dropped. This is for code that blocks the runtime.
pub struct SignalOverride {
    signal: libc::c_int,
    earlier: libc::sigaction,
}

impl SignalOverride {
    /// # Safety
    /// `handler` must do only what a signal handler may.
    pub unsafe fn new(signal: libc::c_int, handler: libc::sighandler_t) -> Self {
        // SAFETY: sigaction is plain data, and both pointers outlive the call.
        unsafe {
            let (mut action, mut earlier): (libc::sigaction, _) = std::mem::zeroed();
            action.sa_sigaction = handler;
            libc::sigaction(signal, &action, &mut earlier);
            Self { signal, earlier }
        }
    }
}

impl Drop for SignalOverride {
    fn drop(&mut self) {
        // SAFETY: this puts back what the kernel gave.
        unsafe { libc::sigaction(self.signal, &self.earlier, std::ptr::null_mut()) };
    }
}
