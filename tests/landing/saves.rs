//! What the user saves in the worktree while the session has a turn of the landing.

use super::*;

/// The session runs `command`, and the user runs `save` in the middle of that.
fn saving_during(world: &World, flags: &str, command: &str, save: &str) -> Run {
    let replies = [bash(&format!("{command}; {}", pause(world))), say("Done."), say("Mend it")];
    let landing = world.begin(&format!("land a --yes {flags}"), replies);
    wait_for_pause(world);
    inside(world, "a", save);
    go_on(world);
    landing.finish()
}

const RESOLVE: &str = "sed -i '/^<<<<<<</,/^>>>>>>>/c both' list; touch its";

#[test]
fn a_new_file_is_no_part_of_a_resolution() {
    let world = with_conflict();
    saving_during(&world, "", RESOLVE, "echo mine > mine").ok().says("did not make mine");
    assert_eq!(world.sh("git ls-files"), "README.md\nits\nlist\n");
    assert_eq!(inside(&world, "a", "cat mine"), "mine\n");
}

#[test]
fn a_change_during_a_resolution_stops_the_landing_and_stays() {
    let world = with_conflict();
    saving_during(&world, "", RESOLVE, "echo mine > README.md").exits(1).says("README.md changed");
    let now = inside(&world, "a", "git status -s; cat README.md; sed -n 5p list");
    assert_eq!(now, " M README.md\nmine\nours\n");
}

#[test]
fn a_change_during_a_mend_stops_the_landing_and_stays() {
    let world = with_list();
    session(&world, "a", &commit_line(5, "ours"));
    saving_during(&world, "--verify 'test -e ok'", "touch ok", "echo mine > README.md")
        .exits(1)
        .says("README.md changed");
    assert_eq!(inside(&world, "a", "cat README.md"), "mine\n");
    assert_eq!(world.sh("git log --oneline -Gmine main"), "");
}

#[test]
fn a_change_while_the_message_is_written_is_not_blamed_on_a_hook() {
    for has_hook in [false, true] {
        let world = with_list();
        session(&world, "a", "touch new");
        world.sh(&commit_line(5, "theirs"));
        has_hook.then(|| hook(&world, "pre-commit", "true"));
        let landing = world.begin("land a --yes", [say("Add it").held()]);
        crate::support::wait_until("the request", || world.model.request_count() > 0);
        inside(&world, "a", "echo mine > README.md");
        world.model.release();
        landing.finish().exits(1).says("README.md changed");
        assert_eq!(inside(&world, "a", "cat README.md"), "mine\n");
    }
}

#[test]
fn a_save_to_a_file_that_the_session_writes_too_stops_the_landing_and_is_kept() {
    for user_is_first in [true, false] {
        let world = with_conflict();
        let (waiting, resolving) = (bash(&pause(&world)), bash(RESOLVE));
        let calls = if user_is_first { [waiting, resolving] } else { [resolving, waiting] };
        let landing = world.begin("land a --yes", calls.into_iter().chain([say("Done.")]));
        wait_for_pause(&world);
        inside(&world, "a", "echo mine >> list");
        go_on(&world);
        landing.finish().exits(1).says("list changed");
        assert_eq!(world.sh("git log --oneline -Gmine main"), "");
        let kept = "git show $(git for-each-ref --format='%(refname)' refs/clyde):list | tail -1";
        assert_eq!(world.sh(kept), "mine\n");
    }
}
