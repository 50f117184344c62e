//! Rewind, diff, merge and delete after a sync or landing.

use super::*;

/// The session has changed line 5 in one turn, and line 10 and `made` in another.
fn with_two_turns() -> World {
    let world = with_list();
    world
        .chat("start a --worktree --yolo -p one", [bash("sed -i 5s/.*/first/ list"), say("Done.")])
        .ok();
    world
        .chat("resume a -p two", [bash("sed -i 10s/.*/second/ list; echo x > made"), say("Done.")])
        .ok();
    world
}

fn words(world: &World) -> String {
    inside(world, "a", "echo $(grep -v '[0-9]' list) $(ls)")
}

#[test]
fn a_rewind_takes_back_the_sessions_changes_and_keeps_the_targets() {
    let world = with_two_turns();
    world.sh(&format!("echo y > theirs; git add .; {}", commit_line(20, "theirs")));
    world.run("sync a").ok();
    world.run("rewind a --to 2 --yes").ok();
    assert_eq!(words(&world), "first theirs README.md list theirs\n");
    world.run("rewind a --undo --yes").ok();
    assert_eq!(words(&world), "first second theirs README.md list made theirs\n");
    world.run("rewind a --to 1 --yes").ok();
    assert_eq!(inside(&world, "a", "git status -s"), "");
}

#[test]
fn a_rewind_never_brings_back_markers_or_what_the_target_replaced() {
    let world = with_two_turns();
    world.sh(&commit_line(5, "theirs"));
    world.chat("sync a", resolution()).ok();
    world.run("rewind a --to 3 --yes").ok().prints("take back 1 message");
    assert_eq!(words(&world), "both second README.md list made\n");
    world.run("rewind a --to 1 --dry-run").ok().prints("list (a sync changed the same lines)");
    world.run("rewind a --to 2 --yes").ok();
    assert_eq!(words(&world), "both README.md list\n");
}

#[test]
fn a_rewind_after_a_failed_landing_goes_as_if_there_had_been_none() {
    let world = with_two_turns();
    world.sh(&commit_line(20, "theirs"));
    let replies = [say("Change it"), bash("sed -i 1s/.*/tried/ list"), say("Tried."), say("Try")];
    world.chat("land a --yes --verify false --attempts 1", replies).exits(1);
    world.run("rewind a --to 1 --yes").ok();
    assert_eq!(words(&world), "README.md list\n");
    assert_eq!(inside(&world, "a", "git status -s"), "");
}

#[test]
fn diff_and_merge_after_a_sync_have_the_sessions_work_alone() {
    let world = with_two_turns();
    let before = world.run("diff a --stat").ok().stdout;
    world.sh(&format!("echo y > theirs; git add .; {}", commit_line(20, "theirs")));
    world.run("sync a").ok();
    assert_eq!(world.run("diff a --stat").ok().stdout, before);
    world.run("delete a --yes").exits(1).says("made (not merged)");
    world.sh("git rm -q theirs; git commit -qm Remove");
    world.run("merge a").ok();
    assert_eq!(
        world.sh("echo $(grep -v '[0-9]' list) $(ls)"),
        "first second theirs README.md list made\n"
    );
}

#[test]
fn a_landed_session_has_no_diff_goes_on_working_and_deletes_without_force() {
    let world = with_two_turns();
    world.sh(&commit_line(20, "theirs"));
    world.chat("land a --yes", [say("Change it")]).ok();
    assert_eq!(world.run("diff a").ok().stdout, "");
    world.run("merge a").ok().says("nothing new");
    inside(&world, "a", "echo more > more");
    assert_eq!(world.run("diff a --stat").ok().stdout, "create  more  +1  -0\n");
    world.chat("land a --yes", [say("Add more")]).ok();
    world.sh(
        "seq 3 > list; git rm -q made; git commit -qam Rewrite; git switch -qc elsewhere HEAD~4",
    );
    world.run("delete a --yes").ok();
    assert_eq!(
        world.sh("git for-each-ref --format='%(refname)'"),
        "refs/heads/elsewhere\nrefs/heads/main\n"
    );
}

#[test]
fn a_landed_session_deletes_after_its_target_has_been_rebased() {
    let world = with_list();
    world.sh(&format!("git switch -qc upstream; {}; git switch -q main", commit_line(1, "theirs")));
    session(&world, "a", &commit_line(10, "ours"));
    land(&world, "a").ok();
    world.sh("git rebase -q upstream");
    world.run("prune --landed --yes").ok();
    assert_eq!(world.session_names().len(), 0);
}

#[test]
fn a_rewind_after_a_landing_takes_back_the_users_last_message() {
    let world = with_two_turns();
    world.chat("land a --yes", [say("Change it")]).ok();
    world.run("rewind a --yes").ok().prints("before message 2");
    assert_eq!(words(&world), "first README.md list\n");
}

#[test]
fn work_that_git_has_brought_to_the_target_is_landed() {
    let ways = ["merge -q --no-edit clyde/a", "merge -q --squash clyde/a; git commit -qm A"];
    for way in ways {
        let world = with_list();
        session(&world, "a", &format!("{}; {}", commit_line(5, "one"), commit_line(5, "two")));
        session(&world, "idle", "true");
        session(&world, "unfinished", &format!("{}; echo new > new", commit_line(15, "three")));
        world.sh(&format!(
            "{}; git {way}; git merge -q --no-edit clyde/unfinished",
            commit_line(1, "theirs")
        ));
        world.run("sync idle").ok();
        let listed = world.run("list --json").ok().json();
        let landed = listed.as_array().unwrap().iter().filter(|row| row["work"] == "landed");
        assert_eq!(Vec::from_iter(landed.map(|row| &row["name"])), ["a"]);
        world.run("prune --landed --yes").ok();
        assert_eq!(world.session_names().len(), 2);
    }
}

#[test]
fn taking_back_a_part_of_what_was_squashed_is_work_that_has_not_landed() {
    for follow_up in ["seq 20 > list", "seq 20 > list; git commit -qam Undo"] {
        let world = with_list();
        session(&world, "a", &format!("touch new; git add new; {}", commit_line(5, "debug")));
        world.sh("git merge -q --squash clyde/a; git commit -qm A");
        world.run("list").ok().prints("landed");
        inside(&world, "a", follow_up);
        world.run("prune --landed --yes").ok();
        assert_eq!(world.session_names(), ["a"]);
    }
}

#[test]
fn a_background_session_is_pruned_or_deleted_straight_after_its_landing() {
    for line in ["prune --landed --yes", "delete a --yes"] {
        let world = with_list();
        let slow_end = json!([{"hooks": [{"type": "command", "command": "sleep 1"}]}]);
        world.write(
            "~/.clyde/settings.json",
            json!({"hooks": {"SessionEnd": slow_end}}).to_string(),
        );
        world
            .chat(
                "start a --worktree --yolo --bg go",
                [bash(&commit_line(5, "ours")), say("Done.")],
            )
            .ok();
        world.run("wait a").ok();
        land(&world, "a").ok();
        world.run(line).ok();
        assert!(world.session_names().is_empty(), "{line}");
    }
}
