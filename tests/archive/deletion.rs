//! `delete` and `prune`.

use std::path::{Path, PathBuf};

use clyde::internals::store::SessionRecord;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{names, stock, store};
use crate::store::{new, user};
use crate::support::{World, call, say};

#[test]
fn a_deleted_session_is_in_no_file_and_its_fork_stays_whole() {
    let world = World::new();
    world.chat("start quagga --context okapi -p 'shared words'", [say("shared answer")]).ok();
    world.chat("fork quagga heir -p more", [say("fine")]).ok();
    let write = call("Write", json!({"file_path": "draft.txt", "content": "narwhal draft"}));
    world
        .chat("resume quagga --accept-edits -p 'narwhal request'", [write, say("narwhal reply")])
        .ok();
    let remove = call("Bash", json!({"command": "rm draft.txt"}));
    world.chat("resume quagga --yolo -p undo", [remove, say("removed")]).ok();
    let id = world.run("inspect quagga --json").json()["id"].as_str().unwrap().to_owned();
    world.write(&format!("~/.clyde/history/{id}.jsonl"), "narwhal typed");
    world.write(&format!(".clyde/plans/{id}.md"), "narwhal plan");
    world.run("search narwhal").ok().prints("quagga");

    world.run("delete quagga --force").ok();
    for gone in ["narwhal", "quagga", &id] {
        assert_eq!(world.files_holding(gone), Vec::<PathBuf>::new(), "{gone}");
    }
    assert_eq!(names(world.run("search shared --json")), ["heir"]);
    world.chat("resume heir -p again", [say("here")]).ok();
    assert!(world.model.last_request().text().contains("shared answer"));

    world.run("delete heir --force").ok();
    for gone in ["shared answer", "okapi"] {
        assert_eq!(world.files_holding(gone), Vec::<PathBuf>::new(), "{gone}");
    }
}

#[test]
fn delete_needs_a_yes_and_every_name_to_exist() {
    let world = World::plain();
    stock(&world, "auth", vec![user("hi")]);
    world.run("delete auth").exits(2).says("--force");
    world.run("delete auth missing --force").exits(1).says("missing");
    assert_eq!(world.terminal("delete auth").wait_for("for good?").press("n").exit_code(), 1);
    assert_eq!(names(world.run("list --json")), ["auth"]);
    assert_eq!(world.terminal("delete auth").wait_for("for good?").press("y").exit_code(), 0);
    assert!(names(world.run("list --json")).is_empty());
}

#[test]
fn unmerged_work_keeps_its_session_unless_forced() {
    let world = World::new();
    let write = call("Write", json!({"file_path": "new.txt", "content": "work"}));
    world.chat("start side --worktree --accept-edits -p go", [write, say("done")]).ok();
    let worktree = PathBuf::from(world.run("list --json").json()[0]["worktree"].as_str().unwrap());

    world.run("delete side --yes").exits(1).says("new.txt (not merged)");
    world.run("prune --older-than 0s --yes").ok().says("new.txt (not merged)");
    assert!(worktree.join("new.txt").exists());
    world.run("delete side --force").ok().says("Gone for good with side:\n  new.txt");
    assert!(!worktree.exists());
}

#[test]
fn only_prune_deletes_for_age() {
    let world = World::plain();
    let far = Path::new("/no/longer/there");
    for (project, name, days) in
        [(&*world.project, "old", 91), (&world.project, "fresh", 89), (far, "far", 4_000)]
    {
        let last_used = Some(Timestamp::now() - SignedDuration::from_hours(24 * days));
        store(&world)
            .restore(new(project, name), SessionRecord { last_used, ..SessionRecord::default() })
            .unwrap();
    }
    world.chat("start today -p hi", [say("hello")]).ok();
    for age in ["6m", "90", "soon", "-3d", "99999y"] {
        world.run(&format!("prune --older-than={age}")).exits(2);
    }
    assert_eq!(names(world.run("prune --older-than 90d --dry-run --json")), ["old"]);
    assert_eq!(names(world.run("list --all --json")), ["today", "fresh", "old", "far"]);
    assert_eq!(names(world.run("prune --older-than 90d --json")), ["old"]);
    assert_eq!(names(world.run("prune --older-than 1y --all --json")), ["far"]);
    assert_eq!(names(world.run("list --all --json")), ["today", "fresh"]);
}
