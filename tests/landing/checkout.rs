//! The user's uncommitted work and index, in the checkout that has the target.

use serde_json::json;

use super::*;

const OWN_WORK: &str = "git status -s -uall; git diff; git diff --cached; git stash list";

#[test]
fn uncommitted_work_elsewhere_stays_as_it_is() {
    let world = with_list();
    session(&world, "a", &commit_line(5, "ours"));
    world.sh("git config merge.autoStash true; echo a >> README.md; git add -u; echo b >> README.md; echo c > notes; touch list");
    let before = world.sh(OWN_WORK);
    land(&world, "a").ok();
    assert_eq!((world.sh(OWN_WORK), world.sh("sed -n 5p list")), (before, "ours\n".into()));
}

#[test]
fn uncommitted_work_in_the_way_stops_it_with_nothing_changed() {
    let cases = [
        ("echo mine >> list", "list (changed)"),
        ("rm list", "list (changed)"),
        ("echo mine >> list; git add list; git show HEAD:list > list", "list (staged)"),
        ("echo mine > new", "new (untracked or ignored)"),
        ("echo new > .git/info/exclude; echo mine > new", "new (untracked or ignored)"),
        ("echo new > .git/info/exclude; mkdir new; echo mine > new/file", "new/file (untracked"),
        ("echo folder > .git/info/exclude; echo mine > folder", "folder (untracked"),
        ("git update-index --assume-unchanged list; echo mine >> list", "list"),
    ];
    for (script, named) in cases {
        let world = with_list();
        session(
            &world,
            "a",
            &format!(
                "mkdir folder; echo x | tee new > folder/file; git add .; {}",
                commit_line(5, "ours")
            ),
        );
        world.sh(script);
        let before = (world.sh(STATE), state(&world, "a"));
        land(&world, "a").exits(1).says(named);
        assert_eq!((world.sh(STATE), state(&world, "a")), before, "{script}");
    }
}

#[test]
fn a_file_that_is_saved_during_verify_stays() {
    let world = with_list();
    session(&world, "a", &commit_line(5, "ours"));
    let landing = world.begin(&format!("land a --yes --verify '{}'", pause(&world)), []);
    wait_for_pause(&world);
    let before = world.sh(&format!("echo mine >> list; {STATE}"));
    go_on(&world);
    landing.finish().exits(1).says("list (changed)");
    assert_eq!(world.sh(STATE), before);
}

#[test]
fn the_users_files_that_came_along_are_not_verified_and_do_not_land() {
    let world = with_list();
    world.sh("echo private > notes; echo draft >> README.md; echo staged > staged; git add staged");
    session(&world, "a", "echo new > new");
    world.sh("sed -i 1s/.*/theirs/ list; git commit -qm Theirs list");
    let before = world.sh(OWN_WORK);
    let line = "land a --yes --json --verify '! ls notes && ! grep draft README.md'";
    let done = world.chat(line, [say("Add it")]).ok().json();
    assert_eq!(done[0]["leftOut"], json!(["README.md", "notes", "staged"]));
    assert_eq!(
        (world.sh(OWN_WORK), world.sh("git show --format= --name-only")),
        (before, "new\n".into())
    );
    assert_eq!(
        inside(&world, "a", "cat notes staged; tail -1 README.md"),
        "private\nstaged\ndraft\n"
    );
    assert_eq!(world.run("diff a").ok().stdout, "");
    world.run("delete a --yes").ok();
}

#[test]
fn a_draft_that_the_user_has_since_finished_gives_way_without_a_conflict() {
    let world = with_list();
    world.sh("sed -i 5s/.*/draft/ list");
    session(&world, "a", "echo new > new");
    world.sh(&commit_line(5, "finished"));
    world.run("sync a").ok().says("uncommitted versions of list");
    assert_eq!(inside(&world, "a", "sed -n 5p list; git status -s"), "finished\n?? new\n");
    assert_eq!(
        world.sh("git show $(git for-each-ref --format='%(refname)' refs/clyde):list | sed -n 5p"),
        "draft\n"
    );
}

/// The parent has written in the user's checkout, and its fork `a` has run this script.
fn with_fork_of_writer(script: &str) -> World {
    let world = with_list();
    world
        .chat(
            "start parent --yolo -p write",
            [bash("echo help > helper; echo 21 >> list"), say("Done.")],
        )
        .ok();
    world.chat("fork parent a --worktree -p more", [bash(script), say("Done.")]).ok();
    world
}

#[test]
fn what_the_parent_session_wrote_lands_with_its_fork_and_an_undo_leaves_it_there() {
    let world = with_fork_of_writer("echo use > user");
    let before = world.sh(STATE);
    world.chat("land a --yes --verify 'ls helper user'", [say("Add both")]).ok();
    assert_eq!(world.sh("git status -s; git show --format= --name-only"), "helper\nlist\nuser\n");
    land(&world, "--undo").ok();
    assert_eq!(world.sh(STATE), before);
}

#[test]
fn a_filter_that_fails_half_way_leaves_the_checkout_as_it_was() {
    let world = with_list();
    session(
        &world,
        "a",
        &format!("mkdir d; echo a > d/a; echo z > z.bad; git add .; {}", commit_line(5, "ours")),
    );
    let smudge = format!("test $PWD != {} && cat", world.project.display());
    world.sh(&format!(
        "echo '*.bad filter=bad' > .git/info/attributes; git config filter.bad.required true
        git config filter.bad.clean cat; git config filter.bad.smudge '{smudge}'"
    ));
    let before = world.sh(STATE);
    land(&world, "a").exits(1);
    assert_eq!((world.sh(STATE), world.path("d").exists()), (before, false));
}

#[test]
fn the_users_files_come_out_of_commits_that_swept_them_up() {
    for first in ["true", "sync a"] {
        let world = with_list();
        world.sh("echo private > notes; echo draft >> README.md");
        let commits = "git commit -qam Swept; echo new > new; git add -A; git commit -q --author 'Ann <ann@test>' -m New; echo more > more";
        session(&world, "a", commits);
        let (before, was) = (world.sh(OWN_WORK), state(&world, "a"));
        world.chat("land a --yes --verify false --attempts 0", [say("More")]).exits(1);
        assert_eq!(state(&world, "a"), was);
        if first != "true" {
            world.sh("sed -i 1s/.*/theirs/ list; git commit -qm Theirs list");
            world.run(first).ok();
        }
        world.chat("land a --yes", [say("More")]).ok().prints("not its work: README.md, notes");
        assert_eq!(
            world.sh("git log -2 --format=%an:%s --name-only"),
            "test:More\n\nmore\nAnn:New\n\nnew\n"
        );
        assert_eq!(
            (world.sh(OWN_WORK), world.sh("git log --oneline -G'private|draft' main")),
            (before, "".into())
        );
        assert_eq!(inside(&world, "a", "git status -s"), " M README.md\n?? notes\n");
        world.run("delete a --yes").ok();
    }
}

#[test]
fn the_parents_version_gives_way_to_its_forks_unless_the_user_has_changed_it() {
    let world = with_fork_of_writer("echo more | tee -a helper >> list");
    let before = world.sh(STATE);
    world.chat("land a --yes", [say("Add both")]).ok();
    assert_eq!(world.sh("git status -s; cat helper; tail -2 list"), "help\nmore\n21\nmore\n");
    land(&world, "--undo").ok();
    assert_eq!(world.sh(STATE), before);
    world.sh("echo mine >> list");
    land(&world, "a").exits(1).says("again:\n  list (changed)\n");
}

#[test]
fn a_file_that_the_session_stops_tracking_leaves_the_target_and_stays_in_the_worktree() {
    let world = with_list();
    session(&world, "a", "git rm -q --cached README.md; echo README.md > .gitignore");
    world.sh(&commit_line(1, "theirs"));
    world.chat("land a --yes --verify '! ls README.md'", [say("Stop tracking it")]).ok();
    assert_eq!(
        (world.sh("git ls-files"), inside(&world, "a", "cat README.md")),
        (".gitignore\nlist\n".into(), "# Demo\n".into())
    );
}

/// The session `a` began with the user's draft of line 5, and has run this script. The user has
/// since stashed the draft.
fn with_shared_draft(script: &str) -> World {
    let world = with_list();
    world.sh("sed -i 5s/.*/draft/ list; echo private > notes");
    world.chat("start a --worktree --yolo -p work", [bash(script), say("Done.")]).ok();
    world.sh("git stash -qu");
    world
}

#[test]
fn only_the_sessions_lines_land_from_a_file_that_the_user_had_changed_too() {
    let world = with_shared_draft("sed -i 15s/.*/ours/ list");
    let was = state(&world, "a");
    world.run("land a --dry-run").ok().prints("list (without the changes from before");
    world.chat("land a --yes --verify false --attempts 0", [say("Change it")]).exits(1);
    assert_eq!(state(&world, "a"), was);
    world.chat("land a --yes --verify '! grep draft list'", [say("Change it")]).ok();
    assert_eq!(world.sh("git show main:list | sed -n '5p;15p'"), "5\nours\n");
    assert_eq!(world.sh("git stash pop -q >&2; sed -n '5p;15p' list"), "draft\nours\n");
    world.run("delete a --yes").ok();
}

#[test]
fn the_users_lines_that_cannot_be_taken_out_land_only_on_request() {
    let cases = [
        ("sed -i 5s/$/-ours/ list", "list", "draft"),
        ("sed -i 15s/.*/ours/ list; git commit -qam Both", "list", "draft"),
        ("echo ours >> notes", "notes", "private"),
    ];
    for (script, file, line) in cases {
        let world = with_shared_draft(script);
        world.model.respond_with(|_| say("Change it"));
        let was = (world.sh(STATE), state(&world, "a"));
        land(&world, "a").exits(1).says(file).says("--with-inherited");
        assert_eq!((world.sh(STATE), state(&world, "a")), was);
        land(&world, "a --with-inherited").ok();
        assert!(world.read(file).contains(line));
    }
}

#[test]
fn a_draft_that_the_user_has_since_committed_is_in_nobodys_way() {
    let world = with_shared_draft("sed -i 5s/$/-ours/ list");
    world.sh("git stash pop -q; git commit -qam Draft");
    world.chat("land a --yes", [say("Change it")]).ok();
    assert_eq!(world.sh("sed -n 5p list"), "draft-ours\n");
}

#[test]
fn a_fork_does_not_land_the_users_lines_in_a_file_that_its_parent_went_on_with() {
    let world = with_list();
    world.sh("sed -i 5s/.*/draft/ list");
    world.chat("start parent --yolo -p write", [bash("echo 21 >> list"), say("Done.")]).ok();
    world.chat("fork parent a --worktree -p more", [bash("touch new"), say("Done.")]).ok();
    world.model.respond_with(|_| say("Change it"));
    land(&world, "a").exits(1).says("list").says("--with-inherited");
}
