//! Finding out what a command can do, also on a system that lacks something.

use std::os::unix::process::CommandExt;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;
use crate::support::Run;

/// A script that prints those of the paths that it can write to.
pub fn probe(paths: &[&str]) -> String {
    let attempt = |path| format!("(echo >> {path}) 2>/dev/null && echo '{path}'\n");
    paths.iter().map(attempt).collect::<String>() + "echo end"
}

/// clyde on a system that refuses one system call.
pub fn without(world: &World, refused: libc::c_long, line: &str) -> std::process::Command {
    let refuse = SeccompAction::Errno(libc::ENOSYS as u32);
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new([(refused, vec![])].into(), SeccompAction::Allow, refuse, arch);
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let mut command = world.command(line);
    // SAFETY: applying a filter is two system calls.
    unsafe {
        command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(std::io::Error::other))
    };
    command
}

pub fn result_of(world: &World, clyde: &mut std::process::Command, command: &str) -> String {
    world.model.script([bash(command), say("done")]);
    Run::of(clyde).ok();
    world.model.last_request().last_result()
}

/// Starts clyde with this command line.
pub type System<'a> = &'a dyn Fn(&World, &str) -> std::process::Command;

/// Runs the test in a new world with namespaces, and in another without.
pub fn on_both_systems(test: impl Fn(&World, System)) {
    test(&World::new(), &World::command);
    test(&World::new(), &|world, line| without(world, libc::SYS_unshare, line));
}

/// A result without the lines that clyde has added.
pub fn without_notes(result: &str) -> String {
    Vec::from_iter(result.lines().filter(|line| !line.starts_with("[The "))).join("\n")
}

pub struct Asked {
    pub result: String,
    pub prompts: usize,
}

/// Runs a script under `--all-in`, with these lines as the answers to its prompts.
pub fn answering(world: &World, system: System, script: &str, answers: &str) -> Asked {
    world.write("script.sh", script);
    world.model.script([bash("bash script.sh"), say("done")]);
    let run =
        Run::with_stdin(&mut system(world, "start --all-in"), format!("go\n{answers}\n")).ok();
    let prompts = (run.stdout + &run.stderr).matches("Bash needs a yes").count();
    Asked { result: world.model.last_request().last_result(), prompts }
}
