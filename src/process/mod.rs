//! Spawning, confining and reaping children. Nothing started here outlives clyde.
//!
//! A [`Command`] is handed to a [`keeper`], a small process that is already confined, adopts
//! whatever the command leaves behind, and ends it all when clyde goes. Only [`direct`] skips that.

mod child;
mod daemon;
mod descendants;
mod desktop;
pub mod huge_pages;
mod keeper;
mod launch;
mod paths;
mod pool;
mod privacy;
mod queries;
#[cfg_attr(not(target_os = "linux"), path = "sandbox/unavailable.rs")]
mod sandbox;
mod servers;
mod spool;
mod wire;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use child::{Child, DetachHandle, OutputStream};
pub use daemon::{leave_terminal, own_program};
pub use descendants::is_suspended;
pub use desktop::{notify_desktop, open_in_browser};
pub use keeper::run_if_keeper;
pub use launch::{PipeOptions, Standby, start_ahead};
pub use pool::{KEEPER_PROGRAM, release_idle, wait_for_dropped};
pub use privacy::{Privacy, privacy_of};
pub use queries::{
    HandlerSlot, HostQuery, KeeperQuery, PathOperation, PathQuery, PathRestriction, PendingWrite,
    QueryHandler, Ruling, WriteObserver,
};
pub use sandbox::{can_watch, is_confined, listener_lack, support};
use serde::{Deserialize, Serialize};
pub use servers::until_serving;
pub use spool::Spool;
pub use wire::NOTE_FD;

use crate::env;

/// The most that [`Command::capture`] returns of each stream.
const MAX_CAPTURED_BYTES: u64 = 4 << 20;

/// How a child's environment differs from clyde's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChildEnv {
    pub set: BTreeMap<String, String>,
    /// Removed before `set` is applied.
    pub withheld: Vec<String>,
}

impl ChildEnv {
    /// The value that a child would see.
    pub fn get(&self, name: &str) -> Option<OsString> {
        let is_passed = !self.withheld.iter().any(|withheld| withheld == name);
        self.set.get(name).map(Into::into).or_else(|| env::verbatim(name).filter(|_| is_passed))
    }
}

/// What the kernel lets a child do. It may read whatever is not secret or hidden.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Confinement {
    #[serde(with = "paths")]
    pub writable: Vec<PathBuf>,
    /// Read-only even inside a writable folder, but for the writable paths inside them. One
    /// that does not exist cannot be made.
    #[serde(with = "paths")]
    pub protected: Vec<PathBuf>,
    /// Files that are removed when the child exits, should it have got round their protection.
    #[serde(with = "paths")]
    pub removed_if_made: Vec<PathBuf>,
    /// Never writable, whatever else is. No socket in one can be reached.
    #[serde(with = "paths")]
    pub sealed: Vec<PathBuf>,
    /// Made to look empty. Without [`SandboxSupport::Full`] the child does not start.
    #[serde(with = "paths")]
    pub hidden: Vec<PathBuf>,
    #[serde(with = "paths")]
    pub secret: Vec<PathBuf>,
    /// The exceptions inside `secret`.
    #[serde(with = "paths")]
    pub readable: Vec<PathBuf>,
    /// The listener hears of its calls, and asks the handler about those that the kernel would
    /// refuse, and about each connection. The next nine need this, and it needs a system with no
    /// [`listener_lack`].
    pub supervised: bool,
    #[serde(skip)]
    pub handler: HandlerSlot,
    pub denied: Vec<DeniedPaths>,
    /// The handler hears of each change below these.
    #[serde(with = "paths")]
    pub watched: Vec<PathBuf>,
    /// Nothing is confined, and only `watched` and the handler count. It needs [`can_watch`].
    pub only_watches: bool,
    /// The handler may refuse a write to one of these.
    #[serde(with = "paths")]
    pub announced: Vec<PathBuf>,
    /// The handler is asked before the history in one of these git folders is rewritten.
    #[serde(with = "paths")]
    pub repositories: Vec<PathBuf>,
    /// The handler is asked before a file in one of these folders is removed.
    #[serde(with = "paths")]
    pub unsaved: Vec<PathBuf>,
    /// Root's files must not seem to be nobody's, as they do in a user namespace. So an ordinary
    /// user's protected paths get no mounts.
    pub keeps_owners: bool,
    /// The handler is asked before a file in this folder is read that has a [`Privacy`].
    #[serde(with = "paths::one")]
    pub home: PathBuf,
    /// It may learn which sockets other processes hold. This slows each `stat`.
    pub inspects_sockets: bool,
    pub network: bool,
    /// Also bars changing any file's mode, owner or times, and signalling other processes.
    pub read_only: bool,
}

impl Confinement {
    pub fn only_watching(observer: Arc<dyn WriteObserver>) -> Self {
        let handler = HandlerSlot(Some(Arc::new(observer)));
        Self { only_watches: true, watched: vec!["/".into()], handler, ..Self::default() }
    }
}

/// Paths that the handler is asked about, wherever they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeniedPaths {
    /// All of them are or lie in this one.
    #[serde(with = "paths::one")]
    pub base: PathBuf,
    pub glob: String,
    pub bars_reading: bool,
}

/// How much this system can confine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SandboxSupport {
    Full,
    /// No mount namespace, so only the listener guards the paths inside a writable folder.
    NoMounts,
    Unavailable(String),
}

/// A keeper found that the system allows no mounts after all.
#[derive(Debug)]
struct MountsRefused;

impl std::fmt::Display for MountsRefused {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        to.write_str("this system refused to hide guarded files from it; run it again")
    }
}

#[derive(Clone, Debug)]
pub struct Command {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: ChildEnv,
    pub confinement: Option<Confinement>,
}

#[derive(Debug)]
pub struct Captured {
    /// `None` after a time-out or a signal.
    pub code: Option<i32>,
    pub timed_out: bool,
    /// Both streams are bounded: past a limit, the head and tail are kept.
    pub stdout: String,
    pub stderr: String,
}

impl Command {
    pub fn new(program: impl Into<OsString>, cwd: &Path, env: &ChildEnv) -> Self {
        let (cwd, env) = (cwd.to_owned(), env.clone());
        Self { program: program.into(), args: Vec::new(), cwd, env, confinement: None }
    }

    pub fn shell(script: &str, cwd: &Path, env: &ChildEnv) -> Self {
        Self::new("bash", cwd, env).args(["-c", script])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Runs to the end. Dropping the future ends the command and all its descendants. What a
    /// finished command left in the background runs on, until clyde exits.
    pub async fn capture(self, stdin: &[u8], timeout: Duration) -> Result<Captured> {
        self.run_to_end(stdin, timeout, usize::MAX, false).await
    }

    /// The same, but a command is ended, as at a time-out, once its stdout has `max_bytes`.
    pub async fn capture_up_to(self, max_bytes: usize, timeout: Duration) -> Result<Captured> {
        self.run_to_end(&[], timeout, max_bytes, false).await
    }

    /// Like [`Self::capture`], but what a finished command left in the background outlives clyde.
    pub async fn capture_and_release(self, stdin: &[u8], timeout: Duration) -> Result<Captured> {
        self.run_to_end(stdin, timeout, usize::MAX, true).await
    }

    async fn run_to_end(
        self,
        stdin: &[u8],
        timeout: Duration,
        max_bytes: usize,
        releases: bool,
    ) -> Result<Captured> {
        let mut child = Child::start(self, PipeOptions { stdin: true, stderr: true, note: false })?;
        let (mut stdout, mut stderr) = (Spool::default(), Spool::default());
        let (mut room, full) = (max_bytes, tokio::sync::Notify::new());
        let mut collect = |stream, bytes: &[u8]| match stream {
            OutputStream::Out => {
                stdout.push(bytes);
                room = room.saturating_sub(bytes.len());
                if room == 0 {
                    full.notify_one();
                }
            }
            OutputStream::Err => stderr.push(bytes),
        };
        child.feed(stdin.to_vec());
        let run = child.read_to_exit(&mut collect);
        let status = tokio::select! {
            status = tokio::time::timeout(timeout, run) => status.ok().transpose()?,
            () = full.notified() => None,
        };
        if status.is_none() {
            child.end(&mut collect).await;
        } else if child.has_processes() {
            if releases {
                // It fails only if they have ended meanwhile.
                let _ = child.release().and_then(|handle| handle.detach());
            }
            tokio::spawn(async move { child.read_to_last_exit(&mut |_, _| ()).await });
        }
        let text = |spool: Spool| spool.excerpt(0, MAX_CAPTURED_BYTES, |_| String::new());
        Ok(Captured {
            code: status.and_then(|status| status.code()),
            timed_out: status.is_none(),
            stdout: text(stdout),
            stderr: text(stderr),
        })
    }

    /// Starts a child, such as a server, with all three streams piped.
    pub fn spawn(self) -> Result<Child> {
        // The keeper would say so too, but only to a caller who waits.
        let path = self.env.get("PATH");
        if path.is_some() && which::which_in(&self.program, path, &self.cwd).is_err() {
            anyhow::bail!("cannot start {}: no such program", self.program.display());
        }
        Child::start(self, PipeOptions { stdin: true, stderr: true, note: false })
    }
}

/// A program that runs with no keeper or sandbox, such as git or the user's editor. It must never
/// be one that the model chose.
#[expect(clippy::disallowed_methods)]
pub fn direct(program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
    std::process::Command::new(program)
}
