//! Comparing and merging the files of sessions.

use serde_json::json;

use super::{bash, fork_and_run, messages, tree, turn, worktree_on};
use crate::support::{World, say};

fn with_parent() -> World {
    let world = World::new();
    world.sh(
        "seq 9 > lines; echo old > old; printf '\\0a' > binary; git add .; git commit -qm more",
    );
    turn(&world, "main", "hello", []);
    world
}

fn replacing(from: &str, to: &str) -> String {
    format!("sed 's/^{from}$/{to}/' lines > new-lines; cat new-lines > lines; rm new-lines")
}

#[test]
fn a_diff_is_a_patch_that_git_applies() {
    let world = with_parent();
    world.write("inherited", "not the fork's work\n");
    world.write("gone", "soon\n");
    let script = "printf 'no newline' >> lines; ln -sf lines old; rm gone; chmod +x README.md; ln -s lines link
        mkdir d; printf 'a\\r\\n' > 'd/a b'; echo q > $'odd\\n\"é'; : > empty; printf '1%%\\r2%%\\n3%%\\r' > progress
        git add lines; git commit -qm f";
    let worktree = fork_and_run(&world, "main", "f", script);
    let patch = world.run("diff f").ok().stdout;
    assert!(!patch.contains("inherited"));
    world.write("../patch", patch);
    world.sh("git apply --whitespace=nowarn ../patch");
    assert_eq!(tree(&world.project), tree(&worktree));
}

#[test]
fn text_that_is_not_utf_8_is_in_the_patch_byte_for_byte() {
    let world = with_parent();
    world.sh(r"printf 'caf\351\nold\n' > é; git add .; git commit -qm latin");
    let worktree = fork_and_run(&world, "main", "f", r"printf 'caf\351\nth\351\n' > é");
    world.run("diff f --stat").ok().prints("+1  -1");
    world.write("../patch", world.command("diff f").output().unwrap().stdout);
    world.sh("git apply ../patch");
    assert_eq!(tree(&world.project), tree(&worktree));
}

#[test]
fn a_mode_that_git_does_not_know_is_in_no_patch() {
    let world = with_parent();
    turn(&world, "main", "one", [bash("chmod 600 old; echo n > new")]);
    world.write("../patch", world.run("diff main").ok().stdout);
    world.sh("rm new; git apply ../patch; test -f new");
}

#[test]
fn a_session_without_a_worktree_shows_its_net_change() {
    let world = with_parent();
    turn(&world, "main", "one", [bash("echo 10 >> lines; touch scratch; printf '\\0b' > binary")]);
    turn(&world, "main", "two", [bash("echo 11 >> lines; rm scratch")]);
    world.write("old", "by hand");
    assert_eq!(
        world.run("diff main --stat").ok().stdout,
        "change  binary  +0  -0\nchange  lines   +2  -0\n"
    );
    world.run("diff main").ok().prints("Binary files a/binary and b/binary differ");
    world.run("rewind main --to 1 --yes").ok();
    assert_eq!(world.run("diff main --json").ok().json(), json!([]));
}

#[test]
fn two_sessions_are_compared_in_worktrees_and_in_one_folder() {
    let world = with_parent();
    fork_and_run(&world, "main", "a", &replacing("1", "from-a"));
    fork_and_run(&world, "main", "b", &replacing("1", "from-b"));
    world.run("diff a b").ok().prints("-from-a\n+from-b\n");
    turn(&world, "c", "one", [bash("echo c > by-c")]);
    turn(&world, "d", "one", [bash("echo d > by-d")]);
    assert_eq!(
        world.run("diff c d --stat").ok().stdout,
        "delete  by-c  +0  -1\ncreate  by-d  +1  -0\n"
    );
}

#[test]
fn a_merge_combines_both_sides_tells_the_parent_and_can_be_rewound() {
    let world = with_parent();
    let script =
        format!("{}; rm old; mkdir d; echo n > d/new; chmod +x lines", replacing("1", "fork"));
    fork_and_run(&world, "main", "f", &script);
    world.sh(&replacing("9", "parent"));
    let (before, index) = (tree(&world.project), world.sh("git ls-files -s"));
    world.run("merge f").ok().prints("3 files changed");
    assert_eq!(
        world.sh("test -x lines; test ! -e old; cat lines d/new | xargs"),
        "fork 2 3 4 5 6 7 8 parent n\n"
    );
    assert_eq!(world.sh("git ls-files -s"), index);
    world.run("merge f").ok().says("nothing new");

    turn(&world, "main", "go on", []);
    let sent = world.model.last_request().text();
    assert!(
        ["work in f", "Findings of f.", "d/new"].iter().all(|text| sent.contains(text)),
        "{sent}"
    );
    world.run("rewind main --to 2 --yes").ok();
    assert_eq!((tree(&world.project), messages(&world, "main")), (before, vec!["hello".into()]));
    world.run("merge f").ok().prints("3 files changed");
}

#[test]
fn a_second_merge_brings_only_what_is_new() {
    let world = with_parent();
    fork_and_run(&world, "main", "f", &format!("{}; touch unwanted", replacing("1", "first")));
    world.run("merge f").ok();
    world.sh("rm unwanted");
    turn(&world, "f", "more", [bash(&replacing("first", "second"))]);
    world.run("merge f").ok().prints("1 file changed");
    assert!(world.read("lines").starts_with("second\n") && !world.path("unwanted").exists());
}

#[test]
fn a_conflict_changes_nothing_unless_markers_are_asked_for() {
    let world = with_parent();
    let script = "printf '\\0f' > binary; rm old; touch fine; mkdir d; touch d/in";
    fork_and_run(&world, "main", "f", &format!("{}; {script}", replacing("5", "fork")));
    world.sh(&format!(
        "{}; printf '\\0p' > binary; echo edited > old; touch d",
        replacing("5", "parent")
    ));
    let before = tree(&world.project);
    let refused = world.run("merge f").exits(1).says("lines (both sides").says("binary (a binary");
    refused.says("old (deleted on one side").says("d/in (d is in its way)");
    assert_eq!((&tree(&world.project), messages(&world, "main").len()), (&before, 1));

    assert_eq!(world.run("merge f --markers --json").exits(1).json()["merged"], true);
    assert!(world.read("lines").contains("4\n<<<<<<< main\nparent\n=======\nfork\n>>>>>>> f\n6\n"));
    assert!(world.path("fine").exists() && world.read("old") == "edited\n");
    world.run("rewind main --undo --yes").ok();
    assert_eq!(tree(&world.project), before);
}

#[test]
fn text_in_any_encoding_keeps_its_bytes() {
    let world = with_parent();
    world.write("latin", b"caf\xe9\r\n2\r\n3\r\n4\r\n5");
    fork_and_run(&world, "main", "f", "printf '\\377' >> latin");
    world.write("latin", b"th\xe9\r\n2\r\n3\r\n4\r\n5");
    world.run("merge f").ok();
    assert_eq!(std::fs::read(world.path("latin")).unwrap(), b"th\xe9\r\n2\r\n3\r\n4\r\n5\xff");
}

#[test]
fn a_fork_of_a_fork_merges_into_its_parents_worktree() {
    let world = with_parent();
    let worktree = fork_and_run(&world, "main", "f", "touch one");
    fork_and_run(&world, "f", "g", "mv one two");
    world.run("merge g").ok();
    assert!(worktree.join("two").exists() && !worktree.join("one").exists());
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn a_session_with_no_parent_merges_into_the_checkout() {
    let world = with_parent();
    world.run("merge main").exits(2).says("nothing to merge");
    world.chat("start s --worktree --yolo -p go", [bash("echo x > new"), say("Done.")]).ok();
    world.run("merge s").ok();
    assert_eq!(world.read("new"), "x\n");
    world.run("rewind s --yes").ok();
    assert!(!world.path("new").exists() && worktree_on(&world, "clyde/s").join("new").exists());
}

#[test]
fn a_fork_in_the_same_folder_brings_only_its_findings() {
    let world = with_parent();
    world.chat("fork main f -p why", [say("Because of the cache.")]).ok();
    world.run("merge f").ok().prints("0 files");
    turn(&world, "main", "go on", []);
    assert!(world.model.last_request().text().contains("Because of the cache."));
}

#[test]
fn what_a_sparse_checkout_leaves_out_is_not_deleted() {
    let world = with_parent();
    world.sh("mkdir in out; echo 1 | tee in/a in/b out/c; git add .; git commit -qm more");
    let worktree = fork_and_run(&world, "main", "f", "rm in/a");
    world.sh(&format!("git -C {} sparse-checkout set in", worktree.display()));
    assert!(!worktree.join("out").exists());
    world.run("merge f").ok();
    assert_eq!(world.sh("git status --porcelain"), " D in/a\n");
}

#[test]
fn a_merge_names_its_target_and_the_commits_that_it_leaves_behind() {
    let world = with_parent();
    fork_and_run(
        &world,
        "main",
        "f",
        "for n in 1 2; do echo $n > new; git add .; git commit -qm $n; done",
    );
    world.sh("git switch -qc topic");
    let target = format!("into main ({}, on the branch topic)", world.project.display());
    world.run("merge f").ok().prints(&target).says("leaves behind the 2 commits of f");
    world.sh("rm new; git merge -q clyde/f");
    let again = world.run("merge f --json").ok().says(&target).json();
    assert_eq!((&again["branch"], &again["commitsLeft"]), (&json!("topic"), &json!(0)));
}

#[test]
fn a_dry_run_shows_the_merge_and_its_conflicts_and_changes_nothing() {
    let world = with_parent();
    fork_and_run(&world, "main", "f", &format!("{}; rm old", replacing("5", "fork")));
    let before = tree(&world.project);
    world
        .run("merge f --dry-run")
        .ok()
        .prints("Would merge f")
        .prints("change lines\n  delete old");
    assert_eq!(world.run("merge f -n --json").ok().json()["merged"], false);
    assert_eq!((&tree(&world.project), messages(&world, "main").len()), (&before, 1));
    world.sh(&replacing("5", "parent"));
    world.run("merge f --dry-run").exits(1).says("lines (both sides");
    world.run("merge f --dry-run --markers").exits(1).prints("Conflicts to resolve");
    assert!(world.path("old").exists());
}
