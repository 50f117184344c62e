//! Plans and goals.

use serde_json::json;

use crate::support::{Reply, World, call, say};

const PLAN: &str = "## Goal\nShip login\n\n## Next Step\nWrite the form\n\n### Phase 1: form\n\
- **Status:** pending\n\n### Phase 2: tests\n- **Status:** pending\n\n## Decisions\nlong-detail\n";

fn present() -> Reply {
    call("ExitPlanMode", json!({"plan": PLAN}))
}

fn write() -> Reply {
    call("Write", json!({"file_path": "form.txt", "content": "x"}))
}

#[test]
fn an_approved_plan_ends_plan_mode_and_is_kept_out_of_git() {
    let world = World::new();
    let replies = [write(), present(), present(), write(), say("done")];
    world.converse("start demo --plan", &["plan it", "use OAuth", "1"], replies).ok();
    let results = world.model.last_request().results();
    assert!(results[0].contains("Denied") && results[1].contains("use OAuth"), "{results:?}");
    assert_eq!(
        world.sh("git status --porcelain; cat .clyde/plans/*.md"),
        format!("?? form.txt\n{PLAN}")
    );
    assert_eq!(world.run("explain demo --json").json()["spec"]["permissionMode"], "default");
}

#[test]
fn its_head_outlasts_clear_and_is_copied_by_a_fork() {
    let world = World::new();
    world
        .converse("start demo --plan", &["plan it", "1", "/goal plan"], [present(), say("ok")])
        .ok();
    world
        .converse("fork demo other", &["/plan done 1", "/clear", "/status", "go"], [say("ok")])
        .ok()
        .prints("1 of 2 phases");
    let text = world.model.last_request().text();
    assert!(
        text.contains("Goal: Ship login") && text.contains("Phase 1: form (complete)"),
        "{text}"
    );
    assert!(text.contains("Every phase") && !text.contains("long-detail"));
    world.run("resume demo -p /status").ok().prints("0 of 2 phases");

    let finish = call("Plan", json!({"phase": 2, "status": "complete"}));
    world.chat("resume other -p finish", [finish, say("ok")]).ok().says("the goal has ended");
    world.run("resume other -p /goal").ok().prints("There is no goal");
}

#[test]
fn the_users_edits_to_the_file_count() {
    let world = World::new();
    world.converse("start demo --plan", &["plan it", "1"], [present(), say("ok")]).ok();
    world.sh("sed -i 's/Write the form/Ask design first/' .clyde/plans/*.md");
    world.chat("resume demo -p go", [say("ok")]).ok();
    assert!(world.model.last_request().text().contains("Next Step: Ask design first"));
}

#[test]
fn a_plan_with_a_path_of_its_own_is_not_tracked() {
    let world = World::new();
    let present = call("ExitPlanMode", json!({"plan": PLAN, "planFilePath": "docs/plan.md"}));
    world
        .converse("start demo --plan", &["plan it", "1", "/plan"], [present, say("ok")])
        .ok()
        .says("no plan yet");
    assert_eq!(world.read("docs/plan.md"), PLAN);
}

#[test]
fn nobody_approves_a_plan_in_print_mode_and_incognito_writes_none() {
    let world = World::new();
    world.chat("-p 'plan it' --plan", [present(), write(), say("ok")]).ok();
    world
        .converse("incognito --plan", &["plan it", "1", "/plan"], [present(), say("ok")])
        .ok()
        .prints("Ship login");
    assert_eq!(world.sh("ls -A"), ".git\nREADME.md\n");
}

#[test]
fn a_goal_has_a_limit() {
    let world = World::new();
    world.run(&format!("-p '/goal {}'", "x".repeat(501))).exits(1).says("at most 500");
}

#[test]
fn a_plan_without_phases_has_no_count_of_them() {
    let world = World::new();
    let replies = [call("ExitPlanMode", json!({"plan": "Write the form."})), say("ok")];
    world.converse("start demo --plan", &["plan it", "1"], replies).ok();
    world.run("resume demo -p /status").ok().prints("approved, with no phases");
}
