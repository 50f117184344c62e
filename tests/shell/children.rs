//! The process API that hooks, servers and checkers use.

use std::path::Path;
use std::time::Duration;

use clyde::internals::process::{Captured, ChildEnv, Command};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{STUBBORN, assert_has, is_alive, kept, pid_in, wait_for_end};

const AMPLE: Duration = Duration::from_secs(60);

fn shell(script: &str, folder: &Path) -> Command {
    kept("bash", folder, &ChildEnv::default()).args(["-c", script])
}

async fn capture(script: &str, stdin: &[u8]) -> Captured {
    shell(script, Path::new("/")).capture(stdin, AMPLE).await.unwrap()
}

#[tokio::test]
async fn capture_gives_both_streams_and_the_exit_code() {
    let captured = capture("cat; echo err >&2; exit 3", b"in").await;
    assert_eq!((captured.code, &*captured.stdout, &*captured.stderr), (Some(3), "in", "err\n"));
    assert_eq!(capture("kill -9 $$", b"").await.code, None);
}

#[tokio::test]
async fn large_input_blocks_neither_a_reader_nor_a_command_that_ignores_it() {
    let input = "line\n".repeat(400_000);
    assert!(capture("cat", input.as_bytes()).await.stdout == input);
    assert_eq!(capture("echo deaf", input.as_bytes()).await.stdout, "deaf\n");
}

#[tokio::test]
async fn a_command_dies_of_a_closed_pipe_as_usual() {
    let captured = capture("yes | head -1; echo ${PIPESTATUS[0]}", b"").await;
    assert_eq!((&*captured.stdout, &*captured.stderr), ("y\n141\n", ""));
}

#[tokio::test]
async fn the_environment_is_changed_as_asked_and_holds_nothing_of_the_keeper() {
    let env = ChildEnv { set: [("A".into(), "1".into())].into(), withheld: vec!["HOME".into()] };
    let command = kept("env", Path::new("/"), &env);
    let listed = command.capture(b"", AMPLE).await.unwrap().stdout;
    let has = |start| listed.lines().any(|line| line.starts_with(start));
    assert_eq!(["A=1", "PATH=", "HOME=", "KEEPER"].map(has), [true, true, false, false]);
}

#[tokio::test]
async fn what_cannot_start_is_named() {
    let missing = kept("no-such-program", Path::new("/"), &ChildEnv::default());
    assert_has(&missing.clone().spawn().err().unwrap().to_string(), "no-such-program");
    assert_has(&missing.capture(b"", AMPLE).await.unwrap_err().to_string(), "no-such-program");
    let lost = shell("true", Path::new("/no/such/folder")).capture(b"", AMPLE).await;
    assert_has(&lost.unwrap_err().to_string(), "cannot work in /no/such/folder");
}

#[tokio::test]
async fn a_time_out_is_reported() {
    let run = shell("sleep 300", Path::new("/")).capture(b"", Duration::from_millis(20));
    let captured = run.await.unwrap();
    assert_eq!((captured.code, captured.timed_out), (None, true));
}

#[tokio::test]
async fn a_server_talks_over_its_pipes() {
    let mut child = shell("read -r line; echo got $line", Path::new("/")).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"ping\n").await.unwrap();
    let mut answer = String::new();
    child.stdout.take().unwrap().read_to_string(&mut answer).await.unwrap();
    assert_eq!(answer, "got ping\n");
    assert!(child.wait().await.unwrap().success());
}

#[tokio::test]
async fn ending_or_dropping_a_child_ends_its_descendants_and_no_others() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let start = |folder| shell(&format!("{STUBBORN}; sleep 300"), folder).spawn().unwrap();
    let (mut ended, dropped) = (start(folders[0].path()), start(folders[1].path()));
    let pids = folders.each_ref().map(|folder| pid_in(&folder.path().join("stubborn")));
    ended.end(&mut |_, _| ()).await;
    assert_eq!(pids.map(is_alive), [false, true]);
    drop(dropped);
    wait_for_end(pids[1]);
}

#[tokio::test]
async fn a_released_child_survives_its_handle_and_can_still_print() {
    let folder = tempfile::tempdir().unwrap();
    let script = "until [ -e go ]; do sleep 0.01; done; seq 100000 && echo $$ > survived";
    let mut child = shell(script, folder.path()).spawn().unwrap();
    child.release().unwrap().detach().unwrap();
    drop(child);
    std::fs::write(folder.path().join("go"), "").unwrap();
    wait_for_end(pid_in(&folder.path().join("survived")));
}
