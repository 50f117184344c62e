//! clyde inside a pod. It waits for its work, runs it, and holds the results until it is deleted.
//!
//! It prints nothing of the work, since that would be in the pod's log.

mod feed;
mod project;
mod session;

use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use futures::future::{Fuse, FusedFuture, join};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use self::feed::PodFeed;
use self::project::ProjectImport;
use self::session::PodSession;
use super::frames::{self, FromPod, LINK_FLAG, POD_FLAG, PodStart, TALLY_FILE, ToPod, VERSION};
use crate::{files, process};

/// This path is relative to the working folder. It is among clyde's own sockets, which confined commands cannot reach.
const SOCKET: &str = "state/run/pod";
const PROJECT: &str = "project";
/// Whoever made a pod that has got no work by then has gone.
const LONGEST_IDLE: Duration = Duration::from_secs(15 * 60);
/// A pod that is asked to end waits this long for somebody to take its work. That is less than the
/// time that Kubernetes gives it.
const LONGEST_FAREWELL: Duration = Duration::from_secs(20);

pub fn run_if_pod() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let is_link = arguments.next().filter(|it| it == POD_FLAG || it == LINK_FLAG)? == LINK_FLAG;
    if !is_link && arguments.next().is_none_or(|version| version != VERSION) {
        eprintln!("this is clyde {VERSION}");
        return Some(ExitCode::from(2));
    }
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ended = if is_link { runtime.block_on(relay()) } else { runtime.block_on(serve()) };
        runtime.shutdown_background();
        ended
    };
    let ended = run().inspect_err(|error| eprintln!("clyde: {error:#}"));
    process::wait_for_dropped();
    Some(if ended.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Joins the standard streams of an `exec` to the pod's main process.
async fn relay() -> Result<()> {
    let connect = async {
        loop {
            match UnixStream::connect(SOCKET).await {
                Ok(socket) => return socket.into_std(),
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let socket = tokio::time::timeout(Duration::from_secs(10), connect).await??;
    socket.set_nonblocking(false)?;
    let inward = socket.try_clone()?;
    std::thread::spawn(move || {
        let _ = pump(io::stdin(), &inward);
        inward.shutdown(std::net::Shutdown::Both)
    });
    Ok(pump(socket, io::stdout())?)
}

fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
        to.flush()?;
    }
    Ok(())
}

async fn serve() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    files::create_private_dir(std::path::Path::new(SOCKET).parent().context("no folder")?)?;
    let listener = UnixListener::bind(SOCKET)?;
    let _ = std::fs::write(TALLY_FILE, "{}");
    let (connection, start, import) = tokio::select! {
        given = tokio::time::timeout(LONGEST_IDLE, receive_work(&listener)) => match given {
            Ok(given) => given?,
            Err(_) => return Ok(()),
        },
        _ = terminate.recv() => return Ok(()),
    };
    let session = PodSession::new(&start);
    let feed = PodFeed::new(&session);
    let mut working = join(session.run(start, import), session.keep_tally()).boxed_local().fuse();
    let mut feeding = feed.serve(connection).boxed_local().fuse();
    let mut farewell = Fuse::terminated();
    loop {
        tokio::select! {
            _ = &mut working => {}
            _ = &mut feeding => {}
            // The newest connection is the only one, since an older one may be dead unnoticed.
            accepted = listener.accept() => {
                let (socket, feed) = (accepted?.0, &feed);
                feeding = async move { feed.serve(hello(socket, true).await?).await }.boxed_local().fuse();
            }
            _ = terminate.recv(), if farewell.is_terminated() => {
                session.stop.cancel();
                farewell = tokio::time::sleep(LONGEST_FAREWELL).boxed_local().fuse();
            }
            () = &mut farewell => return Ok(()),
        }
        let is_idle = working.is_terminated() && feeding.is_terminated();
        if !farewell.is_terminated() && is_idle && feed.has_handed_over.get() {
            return Ok(());
        }
    }
}

async fn hello(mut socket: UnixStream, has_started: bool) -> Result<BufReader<UnixStream>> {
    socket.write_all(&frames::encode(&FromPod::Hello { has_started }, &[])?).await?;
    Ok(BufReader::with_capacity(64 << 10, socket))
}

/// What a connection that breaks has brought is dropped, and the next starts again.
async fn receive_work(
    listener: &UnixListener,
) -> Result<(BufReader<UnixStream>, PodStart, ProjectImport)> {
    let receive = async |socket| {
        let (mut connection, mut import) =
            (hello(socket, false).await?, ProjectImport::begin(PROJECT.as_ref()));
        loop {
            match frames::read(&mut connection).await? {
                (ToPod::File(file), content) => import.add(&file, &content),
                (ToPod::Start(start), _) => return Ok((connection, *start, import)),
                _ => bail!("there is no session yet"),
            }
        }
    };
    let mut socket = listener.accept().await?.0;
    loop {
        socket = tokio::select! {
            Ok(work) = receive(socket) => return Ok(work),
            accepted = listener.accept() => accepted?.0,
        };
    }
}
