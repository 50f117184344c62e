//! `clyde update`, against a local repository whose program is a stand-in that builds in a moment.

use crate::support::{CLYDE, Run, World, wait_until};

const MAKEFILE: &str = "install:\n\ttest ! -e broken\n\t\
printf '#!/bin/sh\\necho %s\\n' $$(cat edition) > $(PREFIX)/new && chmod +x $(PREFIX)/new\n\t\
mv $(PREFIX)/new $(PREFIX)/bin/clyde\n";

/// The project is the source. Its first commit counts as the one installed under `~/prefix`.
fn installed() -> World {
    let world = World::new();
    world.write("Makefile", MAKEFILE);
    world.write("Cargo.toml", "[package]\nname = 'clyde'\nversion = '0.1.0'\nedition = '2024'\n");
    world
        .write("Cargo.lock", "version = 4\n\n[[package]]\nname = \"clyde\"\nversion = \"0.1.0\"\n");
    world.write("src/main.rs", r#"fn main() { print!(include_str!("../edition")) }"#);
    publish(&world, "first");
    world.sh(&format!("mkdir -p ~/prefix/bin ~/prefix/lib/clyde; ln {CLYDE} ~/prefix/bin/ || cp {CLYDE} ~/prefix/bin/"));
    world.sh("(pwd; git rev-parse HEAD) > ~/prefix/lib/clyde/source");
    world
}

fn publish(world: &World, edition: &str) {
    world.sh(&format!("echo {edition} > edition; git add -A; git commit -qm {edition}"));
}

fn copy(world: &World, line: &str) -> std::process::Command {
    let mut command = world.program(world.path("~/prefix/bin/clyde").to_str().unwrap());
    command.args(line.split_whitespace());
    command
}

fn path_with_cargo() -> String {
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
    format!("{}:/usr/local/bin:/usr/bin:/bin", toolchain.display())
}

fn run(world: &World, line: &str) -> Run {
    Run::of(&mut copy(world, line))
}

#[test]
fn latest_follows_main_and_check_only_reports() {
    let world = installed();
    run(&world, "update --check").ok().prints("up to date");
    publish(&world, "second");
    run(&world, "update --check").exits(1).prints("main at");
    run(&world, "update").ok().prints("Installed");
    run(&world, "").ok().prints("second");
}

#[test]
fn stable_takes_the_newest_tag_and_never_goes_back() {
    let world = installed();
    run(&world, "update --channel stable").ok().prints("no release tag");
    world.sh("git tag v0.0.9; git tag v8.0.0 HEAD~1");
    run(&world, "update").ok().prints("so it stays");
    for (edition, tag) in [("nine", "v9.9.0"), ("ten", "v9.10.0"), ("candidate", "v10.0.0-rc1")] {
        publish(&world, edition);
        world.sh(&format!("git tag -a {tag} -m {tag}"));
    }
    run(&world, "update").ok().prints("Installed v9.10.0");
    run(&world, "").ok().prints("ten");
}

#[test]
fn a_failed_update_leaves_the_old_program_working() {
    let world = installed();
    world.write("broken", "");
    publish(&world, "second");
    run(&world, "update").exits(1).says("unchanged");
    run(&world, "--version").ok().prints("clyde 0.");
    world.write("~/prefix/lib/clyde/source", "/nowhere\nabc\n");
    run(&world, "update --check").exits(2).says("cannot reach /nowhere");
}

#[test]
fn a_copy_that_cargo_installed_is_updated_by_cargo() {
    let world = installed();
    let record = r#"printf '[v1]\n"clyde 0.1.0 (git+file://%s#%s)" = ["clyde"]\n' $PWD $(git rev-parse HEAD)"#;
    world.sh(&format!("rm -r ~/prefix/lib; {record} > ~/prefix/.crates.toml"));
    let shared = world.path("~/shared-target");
    for version in ["second", "third"] {
        publish(&world, version);
        let mut update = copy(&world, "update");
        Run::of(update.env("PATH", path_with_cargo()).env("CARGO_TARGET_DIR", &shared)).ok();
        run(&world, "").ok().prints(version);
        // What was installed is a stand-in, which cannot update itself.
        world.sh(&format!("rm ~/prefix/bin/clyde; cp {CLYDE} ~/prefix/bin"));
    }
}

#[test]
fn a_copy_in_a_checkout_is_at_the_commit_that_it_was_built_from() {
    let world = installed();
    world.write("profiles/quick.toml", "");
    publish(&world, "built");
    world.sh(&format!(
        "GIT_COMMITTER_DATE=2020-01-01T00:00Z git clone -q . ~/clone; cd ~/clone
         mkdir -p target/release; cp {CLYDE} target/release; touch -d 2021-01-01 target/release/clyde"
    ));
    let in_clone = |line: &str| {
        let mut command =
            world.program(world.path("~/clone/target/release/clyde").to_str().unwrap());
        Run::of(command.args(line.split_whitespace()).env("PATH", path_with_cargo()))
    };
    in_clone("update --check").ok();
    publish(&world, "pulled");
    world.sh("git -C ~/clone pull -q");
    in_clone("update --check").exits(1);
    in_clone("update --ref main~1").exits(1).says("git checkout");
    in_clone("update").ok();
    in_clone("").ok().prints("pulled");
}

#[test]
fn the_daily_check_runs_behind_an_interactive_session_only() {
    let world = installed();
    publish(&world, "second");
    let checking = |line: &str| {
        let mut command = copy(&world, line);
        command.env_remove("CLYDE_NO_UPDATE_CHECK");
        command
    };
    let answer = world.path("~/.clyde/update_check.json");
    Run::of(&mut checking("-p /help")).ok();
    assert!(!answer.exists());
    let mut first = checking("")
        .stdin(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the check", || answer.exists());
    drop(first.stdin.take());
    assert!(first.wait().unwrap().success());
    Run::of(&mut checking("")).ok().says("A newer clyde exists");
    assert!(!run(&world, "").ok().stderr.contains("newer"));
}

#[test]
fn a_repository_that_the_environment_names_is_left_alone() {
    let world = installed();
    world.sh("git clone -q . ~/mine; git -C ~/mine branch precious");
    let state = || world.sh("cd ~/mine; git show-ref; cat .git/config");
    let before = state();
    publish(&world, "second");
    Run::of(copy(&world, "update --check").env("GIT_DIR", world.path("~/mine/.git"))).exits(1);
    assert_eq!(state(), before);
}

#[test]
fn an_interrupted_update_leaves_no_build_behind() {
    let world = installed();
    world.write("Makefile", "install:\n\ttouch $(PREFIX)/building; sleep 600\n");
    publish(&world, "second");
    let mut update = copy(&world, "update").stdout(std::process::Stdio::null()).spawn().unwrap();
    wait_until("the build", || world.path("~/prefix/building").exists());
    // SAFETY: takes no pointers.
    unsafe { libc::kill(update.id() as i32, libc::SIGINT) };
    assert_eq!(update.wait().unwrap().code(), Some(130));
    assert!(!world.sh("ls ~/.clyde/source.git").contains("build-"));
}

#[test]
fn a_closed_pipe_changes_neither_the_exit_code_nor_the_work() {
    let world = installed();
    publish(&world, "second");
    let unread = |line| Run::of(copy(&world, line).stdout(std::io::pipe().unwrap().1));
    unread("update --check").exits(1);
    unread("update --check --json").exits(1);
    unread("update").ok();
    run(&world, "").ok().prints("second");
}
