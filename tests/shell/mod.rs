//! Child processes, the Bash tool, background jobs and the sandbox.

mod bash;
mod children;
#[cfg(target_os = "linux")]
mod confinement;
#[cfg(target_os = "linux")]
mod hosts;
mod jobs;
#[cfg(target_os = "linux")]
mod losses;
#[cfg(target_os = "linux")]
mod midway;
#[cfg(target_os = "linux")]
mod network;
mod output;
#[cfg(target_os = "linux")]
pub mod probing;
#[cfg(target_os = "linux")]
mod program_folders;
mod runners;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod secrets;
#[cfg(target_os = "linux")]
mod settings;
mod spool;
#[cfg(target_os = "linux")]
mod toolchains;
#[cfg(target_os = "linux")]
mod unlisted_secrets;

use std::path::Path;

use clyde::internals::process::{ChildEnv, Command, KEEPER_PROGRAM};
use serde_json::json;

use crate::support::{CLYDE, Reply, World, call, say, wait_until};

fn bash(command: &str) -> Reply {
    call("Bash", json!({"command": command}))
}

/// A command that this process starts by itself, under a keeper.
fn kept(program: &str, folder: &Path, env: &ChildEnv) -> Command {
    KEEPER_PROGRAM.get_or_init(|| CLYDE.into());
    Command::new(program, folder, env)
}

/// Runs one turn of these calls, and returns the results of the whole session.
#[track_caller]
fn results(world: &World, line: &str, calls: impl IntoIterator<Item = Reply>) -> Vec<String> {
    world.chat(&format!("{line} -p go"), calls.into_iter().chain([say("done")])).ok();
    world.model.last_request().results()
}

/// The results of these commands in a new session that asks nothing.
#[track_caller]
fn run<const N: usize>(world: &World, commands: [&str; N]) -> [String; N] {
    results(world, "start --yolo", commands.map(bash)).try_into().unwrap()
}

/// The result of a script that the policy cannot see into, run with no yes but a rule's.
#[cfg(target_os = "linux")]
#[track_caller]
fn run_script(world: &World, flags: &str, script: &str) -> String {
    world.write("script.sh", script);
    let line = format!("start --allowed-tools 'Bash(bash script.sh)' {flags}");
    results(world, &line, [bash("bash script.sh")]).remove(0)
}

/// The process id that a command writes to this file.
fn pid_in(file: &Path) -> i32 {
    let read = || std::fs::read_to_string(file).ok()?.strip_suffix('\n')?.parse().ok();
    wait_until("a process id", || read().is_some());
    read().unwrap()
}

fn is_alive(pid: i32) -> bool {
    let ps =
        std::process::Command::new("ps").args(["-o", "stat=", "-p"]).arg(pid.to_string()).output();
    ps.unwrap().stdout.trim_ascii().first().is_some_and(|&state| state != b'Z')
}

#[track_caller]
fn wait_for_end(pid: i32) {
    wait_until("a process to end", || !is_alive(pid));
}

fn signal(pid: i32, signal: i32) {
    // SAFETY: `kill` takes no pointers.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in {text:?}");
}

/// Starts a process that ignores TERM and whose parent exits. On Linux it leaves its session too.
const STUBBORN: &str = if cfg!(target_os = "linux") {
    r#"(setsid bash -c 'trap "" TERM; echo $$ > stubborn; exec sleep 300' &)"#
} else {
    r#"(bash -c 'trap "" TERM; echo $$ > stubborn; exec sleep 300' &)"#
};
