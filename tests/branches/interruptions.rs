//! What a killed rewind, merge, delete or fork has begun, the next command finishes or undoes.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use super::{bash, fork_and_run, messages, tree, turn, with_git_that, with_parent, worktree_count};
use crate::support::{CLYDE, Run, World, say, wait_until};

/// Runs clyde, and kills it when it asks git for this subcommand while `condition` holds.
#[track_caller]
fn kill_at(world: &World, line: &str, subcommand: &str, condition: &str) {
    let path = with_git_that(world, subcommand, &format!("{condition} && kill -9 $PPID && exit"));
    assert_eq!(world.command(line).env("PATH", path).output().unwrap().status.code(), None);
}

const IS_UNDER_WAY: &str = "[ -n \"$(ls ~/.clyde/checkpoints/pending)\" ]";

#[test]
fn a_rewind_is_taken_back() {
    let world = World::new();
    world.sh("echo old > A; mkdir B");
    turn(&world, "s", "one", [bash("echo new | tee A README.md made; rmdir B; echo file > B")]);
    let before = tree(&world.project);
    // Only git has what README.md held, and the others come before it.
    kill_at(&world, "rewind s --yes", "cat-file", IS_UNDER_WAY);
    assert_eq!(world.sh("ls; cat A README.md"), "A\nB\nREADME.md\nold\nnew\n");

    world.run("list").ok().says("a rewind in s was interrupted, and has been taken back");
    assert_eq!((&tree(&world.project), messages(&world, "s").len()), (&before, 1));
    world.run("rewind s --undo --yes").exits(1).says("no rewind");
    world.run("rewind s --yes").ok();
    assert_eq!(world.sh("ls; cat A README.md"), "A\nB\nREADME.md\nold\n# Demo\n");
    world.run("rewind s --undo --yes").ok();
    assert_eq!(tree(&world.project), before);
}

#[test]
fn taking_a_rewind_back_spares_what_the_user_has_saved_since() {
    let world = World::new();
    world.sh("echo old > A");
    turn(&world, "s", "one", [bash("echo new | tee A README.md")]);
    kill_at(&world, "rewind s --yes", "cat-file", IS_UNDER_WAY);
    world.write("A", "mine\n");
    world.run("list").ok().says("A (edited since)");
    assert_eq!(world.read("A"), "mine\n");
}

#[test]
fn a_merge_is_taken_back_with_its_message() {
    let world = with_parent();
    let worktree = fork_and_run(&world, "main", "f", "echo a > copied");
    world.sh(&format!("cd {}; echo z > in-git; git add in-git", worktree.display()));
    kill_at(&world, "merge f", "cat-file", IS_UNDER_WAY);
    assert_eq!(world.sh("ls"), "README.md\ncopied\n");

    world
        .run("delete f --yes")
        .exits(1)
        .says("a merge in main was interrupted")
        .says("copied (not");
    assert_eq!((world.sh("ls"), messages(&world, "main").len()), ("README.md\n".into(), 1));
    world.run("merge f").ok().prints("2 files changed");
    assert_eq!(tree(&world.project), tree(&worktree));
}

#[test]
fn a_delete_is_finished_and_never_leaves_half_a_worktree_to_merge() {
    let world = with_parent();
    let worktree = fork_and_run(&world, "main", "f", "true");
    kill_at(&world, "delete f --yes", "'branch -D'", "true");
    assert!(!worktree.exists());
    world.run("merge f").exits(1).says("a delete was interrupted, and has been finished");
    assert_eq!((world.sh("ls"), worktree_count(&world)), ("README.md\n".into(), 0));
}

#[test]
fn a_worktree_that_got_no_session_is_removed_with_its_branch() {
    for stage in ["'worktree add'", "symbolic-ref", "update-index"] {
        let world = with_parent();
        world.sh("echo changed > README.md");
        kill_at(&world, "fork main f --worktree -p go", stage, "true");
        world.run("list").ok().says("making a worktree was interrupted");
        assert_eq!(worktree_count(&world), 0);
        assert_eq!(world.run("list").ok().stderr, "");
    }
}

#[test]
fn a_worktree_that_is_still_being_made_is_left_to_its_maker() {
    let world = with_parent();
    world.write("~/.clyde/settings.toml", format!("worktrees.setup = '{}'", super::pause(&world)));
    let running = world.begin("fork main f --worktree -p go", [say("Done.")]);
    super::wait_for_pause(&world);
    assert_eq!(world.run("list").ok().stderr, "");
    super::go_on(&world);
    running.finish().ok();
    assert_eq!(worktree_count(&world), 1);
}

#[test]
fn a_folder_that_is_read_only_does_not_stop_a_delete() {
    let world = with_parent();
    world.write(".gitignore", ".cache/\n");
    fork_and_run(
        &world,
        "main",
        "f",
        "mkdir -p .cache/mod; touch .cache/mod/f; chmod 555 .cache/mod",
    );
    // Root heeds modes too once it has given up its capabilities.
    let mut delete = world.program(CLYDE);
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes only system calls.
    unsafe {
        delete.pre_exec(|| {
            (0..64).for_each(|capability| _ = libc::prctl(libc::PR_CAPBSET_DROP, capability));
            Ok(())
        });
    }
    Run::of(delete.args(["delete", "f", "--yes"])).ok();
    assert_eq!(worktree_count(&world), 0);
}

#[test]
fn a_signal_ends_the_wait_for_a_store_that_another_program_has_locked() {
    let world = with_parent();
    let other = rusqlite::Connection::open(world.path("~/.clyde/sessions.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut waiting = world.command("resume main -p hi").stderr(Stdio::null()).spawn().unwrap();
    // It takes the session's own lock, and then waits for the store's.
    wait_until("the session to run", || world.run("list").ok().stdout.contains("running"));
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(waiting.id() as i32, libc::SIGINT) };
    wait_until("clyde to end", || waiting.try_wait().unwrap().is_some());
    assert!(!waiting.wait().unwrap().success());
}
