//! Sessions with a worktree of their own.

use std::fs;

use super::{
    bash, fork_and_run, messages, move_project, tree, turn, with_git_that, with_parent,
    worktree_count, worktree_on,
};
use crate::support::{Run, World, say};

#[test]
fn a_fork_starts_from_the_files_as_they_are_and_leaves_them_alone() {
    let world = with_parent();
    world.sh("git init -q ../lib; (cd ../lib; echo lib > f; git add .; git commit -qm lib)
        git -c protocol.file.allow=always submodule -q add ../lib sub; echo gone > gone
        git add .; git commit -qm more; rm gone; echo staged > staged; git add staged
        echo edited >> README.md; echo new > untracked; chmod +x untracked; ln -s staged link
        mkdir empty; echo dirty >> sub/f");
    let (files, status) = (tree(&world.project), world.sh("git status --porcelain"));
    let worktree = fork_and_run(&world, "main", "f", "pwd; git status --porcelain");
    assert!(worktree.starts_with(world.path("~/.local/share/clyde/worktrees")));
    let seen = world.model.last_request().last_result();
    assert!(seen.contains(&format!("{}\n{}", worktree.display(), status.trim_end())), "{seen}");
    assert_eq!(tree(&worktree), files);

    turn(&world, "f", "change", [bash("echo fork > sub/f; rm README.md")]);
    assert!(!worktree.join("README.md").exists());
    assert_eq!((tree(&world.project), world.sh("git status --porcelain")), (files, status));
    world.run("merge f").ok();
    assert_eq!(world.read("sub/f"), "fork\n");
    world.run("delete f --force").ok();
    assert_eq!(worktree_count(&world), 0);
    assert_eq!(world.sh("git -C sub worktree list").lines().count(), 1);
}

#[test]
fn git_knows_the_clean_copies_without_reading_them_and_misses_no_changed_one() {
    let world = with_parent();
    let age = "touch -t 202001010000 clean changed";
    world.sh(&format!("echo one | tee clean changed; {age}; git add clean changed"));
    world.sh("echo two > changed; touch -t 202001010000 changed");
    let path = with_git_that(&world, "update-index", "exit 1");
    world.model.script([say("Done.")]);
    Run::of(world.command("fork main f --worktree -p go").env("PATH", path)).ok();
    let git = format!("git -C {}", worktree_on(&world, "clyde/f").display());
    let differing =
        world.sh(&format!("{git} fsck >&2 && {git} diff-files --name-only clean changed"));
    assert_eq!(differing, "changed\n");
}

#[test]
fn settings_name_ignored_files_to_copy_and_a_command_to_run() {
    let world = with_parent();
    world.sh("printf '.env\\nbuild\\n' > .gitignore; touch .env; mkdir build; touch build/{keep.cfg,big.o}");
    let setup = "echo key=$ANTHROPIC_API_KEY > ready; cat $CLYDE_MAIN_CHECKOUT/README.md >> ready";
    world.write(
        "~/.clyde/settings.toml",
        format!("[worktrees]\ncopy = ['.env', '*.cfg']\nsetup = '{setup}'"),
    );
    let worktree = fork_and_run(&world, "main", "f", "true");
    let exists = [".env", "build/keep.cfg", "build/big.o"].map(|file| worktree.join(file).exists());
    assert_eq!(exists, [true, true, false]);
    assert_eq!(fs::read_to_string(worktree.join("ready")).unwrap(), "key=\n# Demo\n");
    assert_eq!(world.run("diff f").ok().stdout, "");
}

#[test]
fn a_launch_that_fails_leaves_no_worktree() {
    let world = with_parent();
    world.run("start main --worktree -p hi").exits(1).says("clyde resume main");
    world.write("~/.clyde/settings.toml", "worktrees.setup = 'echo no compiler; exit 3'");
    world.run("start new --worktree -p hi").exits(1).says("no compiler");
    assert_eq!(worktree_count(&world), 0);
    assert!(!world.run("list").ok().stdout.contains("new"));
}

#[test]
fn a_worktree_needs_a_repository_with_a_commit() {
    let world = World::plain();
    world.run("start s --worktree -p hi").exits(2).says("git init");
    world.sh("git init -q");
    world.run("start s --worktree -p hi").exits(2).says("commit first");
}

#[test]
fn a_name_is_never_a_path_and_never_takes_a_branch() {
    let world = World::new();
    world.sh("git branch clyde/up-here");
    world.chat("start '../../up here' --worktree -p hi", [say("Hi.")]).ok();
    let worktree = worktree_on(&world, "clyde/up-here-*");
    assert_eq!(worktree.parent().unwrap(), world.path("~/.local/share/clyde/worktrees"));
    world.run("delete '../../up here' --force").ok();
    assert_eq!(world.sh("git branch --format='%(refname:short)'"), "clyde/up-here\nmain\n");
}

#[test]
fn its_sessions_and_trust_are_those_of_the_main_checkout() {
    let world = with_parent();
    world.write(".clyde/settings.toml", "env.GREETING = 'trusted'");
    world.run("trust --yes").ok();
    let worktree = fork_and_run(&world, "main", "f", "echo is $GREETING");
    assert!(world.model.last_request().last_result().contains("is trusted"));
    Run::of(world.command("list").current_dir(worktree)).ok().prints("main");
}

#[test]
fn a_users_own_worktree_is_a_project_of_its_own() {
    let world = with_parent();
    world.sh("git worktree add -q ../theirs");
    assert!(!world.run("-C ../theirs list").ok().stdout.contains("hello"));
    world.chat("-C ../theirs start main -p other", [say("Hi.")]).ok();
    assert_eq!(messages(&world, "main"), ["hello"]);
}

#[test]
fn unmerged_work_survives_a_prune() {
    let world = with_parent();
    let commit = "touch c; git add c; git commit -qm c";
    let kept = [("dirty", "touch new"), ("committed", commit)]
        .map(|(name, script)| fork_and_run(&world, "main", name, script));
    fork_and_run(&world, "main", "clean", "true");
    fork_and_run(&world, "main", "landed", "touch d; git add d; git commit -qm d");
    world.sh("git merge -q clyde/landed");
    world.run("prune --older-than 0s --yes").says("new (not merged)").says("no other branch");
    assert!(kept.iter().all(|worktree| worktree.exists()));
    assert_eq!(worktree_count(&world), 2);
}

#[test]
fn a_worktree_stays_while_a_fork_works_in_it() {
    let world = with_parent();
    let worktree = fork_and_run(&world, "main", "f", "touch first");
    world.chat("fork f g -p more", [bash("touch second"), say("Done.")]).ok();
    assert_eq!(world.run("diff g --stat").ok().stdout, "create  second  +0  -0\n");
    world.run("delete f --force").ok();
    assert!(worktree.join("second").exists());
}

#[test]
fn it_is_still_resumed_and_merged_after_the_project_has_moved() {
    let mut world = with_parent();
    fork_and_run(&world, "main", "f", "echo 1 > new");
    move_project(&mut world);
    turn(&world, "f", "more", [bash("git status --porcelain && echo 2 >> new")]);
    world.run("merge f").ok();
    assert_eq!(world.read("new"), "1\n2\n");
}

#[test]
fn a_worktree_that_is_gone_leaves_nothing_when_its_session_is_deleted() {
    let world = with_parent();
    fs::remove_dir_all(fork_and_run(&world, "main", "f", "true")).unwrap();
    world.run("delete f --yes").ok();
    assert_eq!(worktree_count(&world), 0);
}

#[test]
fn the_last_worktree_that_holds_a_commit_is_kept() {
    let world = with_parent();
    fork_and_run(&world, "main", "f", "touch c; git add c; git commit -qm precious");
    fork_and_run(&world, "f", "g", "true");
    world.run("delete f g --yes").exits(1).says("Deleted f").says("no other branch");
    assert_eq!(world.sh("git log -1 --format=%s clyde/g"), "precious\n");
    world.sh("git merge -q clyde/g");
    world.run("delete g --yes").ok();
    assert_eq!(worktree_count(&world), 0);
}
