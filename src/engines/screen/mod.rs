//! The terminal that a session owns for another agent, and passes on to whoever is attached.
//!
//! Bytes go through threads of their own, so that neither the store nor a turn holds up a key.

mod escapes;
mod prompt;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
pub use escapes::{AgentState, AgentStatus, EscapeScanner, Sighting};
use parking_lot::{Condvar, Mutex};
pub use prompt::PromptState;
use regex::bytes::Regex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use super::process::AgentProcess;
pub use super::relay::connect;
use super::writes::AgentWrites;
use crate::process::{self, Child, Command};

const FLAG: &str = "--agent-terminal";
/// A terminal sends frames: one of these, two bytes of length, and the content.
const SIZE: u8 = b's';
const KEYS: u8 = b'k';
/// Few terminals have this size, so attaching one is a change, which makes an agent redraw.
const UNSEEN_SIZE: [u16; 2] = [117, 37];
/// A terminal that takes nothing for this long is dropped.
const LONGEST_WRITE: Duration = Duration::from_secs(5);
const TAIL_BYTES: usize = 600;
const GLANCE: Duration = Duration::from_millis(10);
const DIALOG_PAUSE: Duration = Duration::from_millis(400);
/// An Enter that comes sooner is taken for a part of the paste.
const PASTE_PAUSE: Duration = Duration::from_millis(300);
/// An agent that has not reported by now shows a dialog that it does not report, and needs keys.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
const TYPING_PAUSE: Duration = Duration::from_secs(5);
/// A read of this much suggests that more is on its way.
const FLOOD_BYTES: usize = 1024;

pub enum ScreenNews {
    /// With the number of the agent's start.
    Status(u64, AgentStatus),
    Attached,
    Detached,
    /// The user has begun a draft, or given one up.
    Draft,
}

pub struct AgentScreen {
    output: Mutex<ScreenOutput>,
    keyboard: Mutex<Option<Arc<File>>>,
    size: Mutex<[u16; 2]>,
    /// The number of the terminal that is attached, or 0.
    viewer: AtomicU64,
    starts: AtomicU64,
    /// As the agent has last reported it.
    state: Mutex<AgentState>,
    /// Since when what the user types at the prompt has to wait.
    held_since: Mutex<Option<Instant>>,
    /// With the time of the user's last key.
    prompt: Mutex<(PromptState, Option<Instant>)>,
    drained: Condvar,
    tell: Box<dyn Fn(ScreenNews) + Send + Sync>,
}

#[derive(Default)]
struct ScreenOutput {
    viewer: Option<UnixStream>,
    scanner: EscapeScanner,
    tail: Vec<u8>,
    is_open: bool,
}

/// An agent on the screen. Dropping it ends the agent.
pub struct ScreenChild {
    pub process: AgentProcess,
    pub number: u64,
    /// Without it, the terminal would seem closed until the agent has opened it.
    _terminal: File,
}

impl AgentScreen {
    pub fn new(tell: impl Fn(ScreenNews) + Send + Sync + 'static) -> Arc<Self> {
        let (output, keyboard, viewer, starts, state, held_since, prompt, drained) =
            Default::default();
        let (size, tell) = (UNSEEN_SIZE.into(), Box::new(tell));
        Arc::new(Self {
            output,
            keyboard,
            size,
            viewer,
            starts,
            state,
            held_since,
            prompt,
            drained,
            tell,
        })
    }

    fn state(&self) -> AgentState {
        *self.state.lock()
    }

    /// Shows a line of clyde's own while no agent runs.
    pub fn say(&self, line: &str) {
        self.output.lock().show(format!("{line}\r\n").as_bytes());
    }

    pub fn prompt(&self) -> PromptState {
        self.prompt.lock().0
    }

    pub fn set_prompt(&self, state: PromptState) {
        self.prompt.lock().0 = state;
    }

    /// Whether the user has stopped typing.
    pub fn is_left_alone(&self) -> bool {
        self.prompt.lock().1.is_none_or(|last_key| last_key.elapsed() > TYPING_PAUSE)
    }

    pub fn is_attached(&self) -> bool {
        self.viewer.load(Relaxed) != 0
    }

    pub fn start(
        self: &Arc<Self>,
        mut command: Command,
        writes: Arc<AgentWrites>,
    ) -> Result<ScreenChild> {
        let opened = || -> io::Result<_> {
            let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
            rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
            pty::grantpt(&master).and_then(|()| pty::unlockpt(&master))?;
            let name = OsString::from_vec(pty::ptsname(&master, Vec::new())?.into_bytes());
            let terminal = File::options().read(true).custom_flags(libc::O_NOCTTY).open(&name)?;
            Ok((Arc::new(File::from(master)), terminal, name))
        };
        let (master, _terminal, name) = opened().context("cannot open a terminal for the agent")?;
        *self.keyboard.lock() = Some(master.clone());
        self.resize(*self.size.lock());
        let program = std::mem::replace(&mut command.program, process::own_program()?.into());
        command.args.splice(..0, [FLAG.into(), name, program]);
        if command.env.get("TERM").is_none_or(|term| term == "dumb") {
            command.env.set.insert("TERM".into(), "xterm-256color".into());
        }
        let process = AgentProcess::new(Child::start(command, <_>::default())?, writes);
        self.set_prompt(PromptState::Clear);
        *self.state.lock() = AgentState::Unknown;
        let (screen, number) = (self.clone(), self.starts.fetch_add(1, Relaxed) + 1);
        std::thread::Builder::new().spawn(move || screen.pass_output(&master, number))?;
        Ok(ScreenChild { process, number, _terminal })
    }

    fn pass_output(&self, mut master: &File, number: u64) {
        let mut buffer = vec![0; 64 << 10];
        self.output.lock().is_open = true;
        while let Ok(length @ 1..) = read_all_ready(master, &mut buffer) {
            let (piece, mut output) = (&buffer[..length], self.output.lock());
            // The answer to a query must come before the terminal's answers to later ones.
            for sighting in output.scanner.scan(piece) {
                match sighting {
                    // Only the end of a dialog matters of what it withdraws.
                    Sighting::Status(AgentStatus { state: AgentState::Unknown, .. })
                        if self.state() != AgentState::Blocked => {}
                    Sighting::Status(status) => {
                        *self.state.lock() = status.state;
                        (self.tell)(ScreenNews::Status(number, status));
                    }
                    Sighting::StatusQuery => drop(master.write_all(b"\x1b]7501;?\x1b\\")),
                    Sighting::AttributesQuery if output.viewer.is_none() => {
                        drop(master.write_all(b"\x1b[?62;22c"))
                    }
                    Sighting::AttributesQuery => {}
                }
            }
            output.show(piece);
            output.tail.extend(&piece[length.saturating_sub(TAIL_BYTES)..]);
            let excess = output.tail.len().saturating_sub(TAIL_BYTES);
            output.tail.drain(..excess);
        }
        let mut output = self.output.lock();
        let leaving = std::mem::take(&mut output.scanner).sequence(false);
        output.show(leaving.as_bytes());
        output.is_open = false;
        self.drained.notify_all();
    }

    /// Once an agent has ended: waits for the last of its output, and returns its last words.
    pub async fn drain(self: &Arc<Self>) -> String {
        static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)\x1b(\[[ -?]*[@-~]|\][^\x07\x1b]*\x07?|[ -/]*.)|\x0f")
                .expect("a valid pattern")
        });
        self.keyboard.lock().take();
        let screen = self.clone();
        let drained = tokio::task::spawn_blocking(move || {
            let mut output = screen.output.lock();
            screen.drained.wait_while_for(&mut output, |it| it.is_open, Duration::from_secs(1));
            std::mem::take(&mut output.tail)
        });
        let tail = drained.await.unwrap_or_default();
        crate::text::one_line(&String::from_utf8_lossy(&ESCAPES.replace_all(&tail, b" ")), 300)
    }

    /// Types for the user. An agent that does not read would block the caller.
    pub async fn press(self: &Arc<Self>, keys: String) {
        let screen = self.clone();
        let _ = tokio::task::spawn_blocking(move || screen.write_keys(keys.as_bytes())).await;
    }

    /// Pastes a message and sends it. Each step waits for the prompt, so no dialog gets a key.
    pub async fn type_message(self: Arc<Self>, text: String) {
        self.until(AgentState::is_at_rest).await;
        self.press(format!("\x1b[200~{text}\x1b[201~")).await;
        tokio::time::sleep(PASTE_PAUSE).await;
        self.until(AgentState::is_at_rest).await;
        self.press("\r".into()).await;
    }

    /// Waits for a dialog that is about to open, and for its first moment, in which it takes no key.
    /// Returns whether it is still open.
    pub async fn until_dialog_takes_keys(&self) -> bool {
        self.until(|state| state == AgentState::Blocked).await;
        tokio::time::sleep(DIALOG_PAUSE).await;
        self.state() == AgentState::Blocked
    }

    async fn until(&self, is_reached: fn(AgentState) -> bool) {
        while !is_reached(self.state()) {
            tokio::time::sleep(GLANCE).await;
        }
    }

    pub fn hold_keys(&self, holds: bool) {
        *self.held_since.lock() = holds.then(Instant::now);
    }

    /// An agent keeps what is typed while it starts, and puts that in its prompt.
    fn must_keys_wait(&self) -> bool {
        let held_since = *self.held_since.lock();
        held_since.is_some_and(|since| match self.state() {
            AgentState::Unknown => since.elapsed() < LONGEST_SILENCE,
            state => state.is_at_rest(),
        })
    }

    fn write_keys(&self, keys: &[u8]) {
        let keyboard = self.keyboard.lock().clone();
        let _ = keyboard.map(|keyboard| (&*keyboard).write_all(keys));
    }

    fn resize(&self, [ws_col, ws_row]: [u16; 2]) {
        let size = Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 };
        let _ = self.keyboard.lock().as_ref().map(|master| tcsetwinsize(master, size));
    }

    /// Serves a terminal whose first byte has been read. It takes the place of any other.
    pub fn attach(self: &Arc<Self>, stream: UnixStream) {
        static TERMINALS: AtomicU64 = AtomicU64::new(1);
        let (screen, number) = (self.clone(), TERMINALS.fetch_add(1, Relaxed));
        let _ = std::thread::Builder::new().spawn(move || {
            let _ = screen.pass_keys(&stream, number);
            let mut output = screen.output.lock();
            if screen.viewer.compare_exchange(number, 0, Relaxed, Relaxed).is_ok() {
                output.let_go();
                *screen.size.lock() = UNSEEN_SIZE;
                screen.resize(UNSEEN_SIZE);
                (screen.tell)(ScreenNews::Detached);
            }
        });
    }

    fn pass_keys(&self, stream: &UnixStream, number: u64) -> io::Result<()> {
        stream.set_nonblocking(false)?;
        stream.set_write_timeout(Some(LONGEST_WRITE))?;
        let (mut frames, mut is_new) = (io::BufReader::new([SIZE].as_slice().chain(stream)), true);
        loop {
            let mut head = [0; 3];
            frames.read_exact(&mut head)?;
            let mut content = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
            frames.read_exact(&mut content)?;
            let (SIZE, &[a, b, c, d]) = (head[0], &content[..]) else {
                if prompt::is_typing(&content) {
                    while self.must_keys_wait() {
                        std::thread::park_timeout(GLANCE);
                    }
                    if self.state() != AgentState::Blocked {
                        let mut prompt = self.prompt.lock();
                        let had_draft = prompt.0.has_draft();
                        *prompt = (prompt.0.after(&content), Some(Instant::now()));
                        if prompt.0.has_draft() != had_draft {
                            (self.tell)(ScreenNews::Draft);
                        }
                    }
                }
                self.write_keys(&content);
                continue;
            };
            let size = [u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d])];
            let is_same = std::mem::replace(&mut *self.size.lock(), size) == size;
            if std::mem::take(&mut is_new) {
                self.welcome(stream.try_clone()?, number);
                if is_same {
                    // Only a real change of size makes an agent draw everything again.
                    self.resize([size[0].saturating_sub(1), size[1]]);
                    std::thread::park_timeout(Duration::from_millis(150));
                }
            }
            self.resize(size);
        }
    }

    fn welcome(&self, stream: UnixStream, number: u64) {
        let mut output = self.output.lock();
        output.let_go();
        output.viewer = Some(stream);
        self.viewer.store(number, Relaxed);
        if output.is_open {
            let entering = output.scanner.sequence(true) + "\x1b[H\x1b[2J";
            output.show(entering.as_bytes());
        }
        (self.tell)(ScreenNews::Attached);
    }

    pub fn close(&self) {
        self.hold_keys(false);
        self.output.lock().let_go();
    }
}

impl ScreenOutput {
    fn show(&mut self, bytes: &[u8]) {
        if let Some(gone) = self.viewer.take_if(|viewer| viewer.write_all(bytes).is_err()) {
            let _ = gone.shutdown(Shutdown::Both);
        }
    }

    /// Leaves the terminal as it was found.
    fn let_go(&mut self) {
        let leaving = self.scanner.sequence(false);
        self.show(leaving.as_bytes());
        let _ = self.viewer.take().map(|viewer| viewer.shutdown(Shutdown::Both));
    }
}

/// A terminal gives at most 4 kB to a read. Passing each on alone would wake the viewer for each.
fn read_all_ready(mut master: &File, buffer: &mut [u8]) -> io::Result<usize> {
    // Unlike a count of the bytes, a poll lets the kernel first move up those that it has queued.
    let has_more = move || {
        let mut watched = [PollFd::new(master, PollFlags::IN)];
        poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    };
    let mut length = master.read(buffer)?;
    while (FLOOD_BYTES..buffer.len()).contains(&length)
        && has_more()
        && let Ok(more @ 1..) = master.read(&mut buffer[length..])
    {
        length += more;
    }
    Ok(length)
}

/// A terminal's first frame must be one of these.
pub fn size_frame(columns: u16, rows: u16) -> Vec<u8> {
    [&[SIZE, 0, 4][..], &columns.to_be_bytes(), &rows.to_be_bytes()].concat()
}

pub fn key_frames(keys: &[u8]) -> Vec<u8> {
    let frame = |keys: &[u8]| [&[KEYS][..], &(keys.len() as u16).to_be_bytes(), keys].concat();
    keys.chunks(u16::MAX.into()).flat_map(frame).collect()
}

/// Stands between a keeper and an agent, to make the terminal the agent's own.
pub fn run_if_wrapper() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    args.next().filter(|first| first == FLAG)?;
    let (terminal, program) = args.next().zip(args.next())?;
    let enter = || -> io::Result<()> {
        use rustix::{process, stdio};
        // The leader of a group, which the keeper has made it, cannot start a session.
        process::setpgid(None, Some(process::getpgid(process::getppid())?))?;
        process::setsid()?;
        let terminal = File::options().read(true).write(true).open(terminal)?;
        process::ioctl_tiocsctty(&terminal)?;
        stdio::dup2_stdin(&terminal)
            .and(stdio::dup2_stdout(&terminal))
            .and(stdio::dup2_stderr(&terminal))?;
        Ok(())
    };
    let error = enter().err().unwrap_or_else(|| process::direct(&program).args(args).exec());
    let _ = writeln!(io::stderr(), "cannot start {}: {error}", program.display());
    Some(ExitCode::FAILURE)
}
