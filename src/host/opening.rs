//! Reaching a session: attaching to its host, or else starting one.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::agent::failure_of;
use crate::config::Paths;
use crate::control::connection::{Connection, attach, has_lost_socket};
use crate::process;
use crate::protocol::wire::{ClientRole, Hello};
use crate::protocol::{FailureKind, SessionClient};
use crate::sessions::{self, OpenRequest, OpenTarget, ResolvedSession};

/// The first argument of a host.
pub const FLAG: &str = "--host";
/// How long a process may hold a session's lock without serving it, as it does while it closes.
const LONGEST_HANDOVER: Duration = Duration::from_secs(10);

/// A host's first line, from the client that started it.
#[derive(Serialize, Deserialize)]
pub(super) struct LaunchRequest {
    pub opening: OpenRequest,
    pub hello: Hello,
}

/// A host that has yet to be told its session. It starts up meanwhile, and ends if this is dropped.
pub struct HostProcess(Connection);

impl HostProcess {
    pub fn start(paths: &Paths) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = tokio::process::Command::from(process::direct(process::own_program()?));
        command.as_std_mut().arg0("clyde").arg(FLAG).current_dir(&paths.cwd);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // The runtime reaps the child once it has ended.
        command.spawn().context("cannot start the session's process")?;
        ours.set_nonblocking(true)?;
        Ok(Self(Connection::new(tokio::net::UnixStream::from_std(ours)?)))
    }

    async fn launch(mut self, paths: &Paths, launch: LaunchRequest) -> Result<SessionClient> {
        let ended = "the session's process ended as it started; `clyde doctor` may say why";
        self.0.send(&launch).await.context(ended)?;
        let view = self.0.welcome().await?.context(ended)?;
        Ok(self.0.into_client(paths, launch.hello, view))
    }
}

/// Attaches to the session if it is live, and otherwise opens it in a host. `paths` are those that
/// it was resolved from.
pub async fn open(
    paths: &Paths,
    resolution: ResolvedSession,
    hello: Hello,
    mut host: Option<HostProcess>,
) -> Result<SessionClient> {
    resolution.resumed().map(|session| session.require_no_pod()).transpose()?;
    let resumed = resolution.resumed().map(|session| session.uuid.clone());
    if let Some(session) = resolution.resumed().filter(|_| resolution.is_live())
        && has_lost_socket(paths, &resolution.store()?, &session.uuid)?
    {
        let name = shlex::try_quote(&session.name)?;
        bail!(
            "{name} is running, but cannot be reached, because its socket in {} is gone. `clyde stop \
             {name}` ends it, and then it can be resumed",
            paths.shown(&paths.sockets())
        );
    }
    // The resolution keeps the store open meanwhile, so the host need not read its whole log again.
    let mut opening = resolution.opening.clone();
    opening.attended = true;
    // Nobody is there to get the work of `up` past the dialogs that an agent starts with.
    opening.has_terminal = !opening.is_assigned();
    opening.runs_waiting_input = hello.role == ClientRole::Visitor;
    let (resumed, opening, hello) = (&resumed, &opening, &hello);
    let attempt = |host: Option<HostProcess>| async move {
        if let Some(uuid) = resumed
            && let Some(client) = attach(paths, uuid, hello).await?
        {
            opening.check_attachable(&client.view.status.name)?;
            return Ok(client);
        }
        let launch = LaunchRequest { opening: opening.clone(), hello: hello.clone() };
        host.map_or_else(|| HostProcess::start(paths), Ok)?.launch(paths, launch).await
    };
    match (retrying(|| attempt(host.take())).await, resolution.resumed()) {
        (Err(error), Some(session)) if failure_of(&error).kind == FailureKind::Held => {
            let name = shlex::try_quote(&session.name)?;
            let holder =
                session.running.map_or("another process".into(), |it| format!("process {it}"));
            bail!(
                "{name} is open in {holder}, which does not answer and may be an older clyde. Close it \
                 there, or branch off with `clyde fork {name} NEW`"
            )
        }
        (opened, _) => opened,
    }
}

/// Tries again for as long as the session passes from one process to another.
pub(super) async fn retrying<T, F: Future<Output = Result<T>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(2));
    loop {
        match attempt().await {
            Err(error)
                if matches!(failure_of(&error).kind, FailureKind::Held | FailureKind::Closing)
                    && began.elapsed() < LONGEST_HANDOVER =>
            {
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(Duration::from_millis(250));
            }
            done => return done,
        }
    }
}

/// Reaches a session by its name. One that has no process is woken in the background.
pub async fn wake(paths: &Paths, name: &str, hello: Hello) -> Result<SessionClient> {
    let target = OpenTarget::Resume { name: name.into() };
    let opening = OpenRequest { attended: true, background: true, ..OpenRequest::of(target) };
    let resolution = sessions::resolve(paths, opening)?;
    resolution.check_trust(resolution.is_live())?;
    open(paths, resolution, hello, None).await
}
