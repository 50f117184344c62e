//! `clyde doctor`

use serde_json::json;

use crate::support::{CLYDE, Reply, Run, World, say};

fn healthy() -> World {
    let world = World::new();
    world.model.serve("/v1/models", Reply::json(json!({"data": [], "has_more": false})));
    world
}

#[test]
fn a_healthy_set_up_passes_every_check() {
    let world = healthy();
    world.chat("start demo -p hi", [say("ok")]).ok();
    let run =
        world.run("doctor").ok().prints(env!("CARGO_PKG_VERSION")).prints("ANTHROPIC_API_KEY");
    run.prints("anthropic answers").prints("1 session").prints("sandbox");
    world.run("-p /doctor").ok().prints("anthropic answers");
}

#[test]
fn every_failure_is_shown_with_its_remedy() {
    let world = healthy();
    world.model.require_key("another");
    world.write("~/.clyde/settings.toml", "model = ");
    world.write("~/.clyde/credentials.json", "{}");
    world.sh("chmod 644 ~/.clyde/credentials.json");
    let findings = world.run("doctor --json").exits(1).json();
    let failed: Vec<_> =
        findings.as_array().unwrap().iter().filter(|it| it["status"] == "failed").collect();
    let remedies =
        [("settings", "settings.toml"), ("keys", "chmod 600"), ("provider", "ANTHROPIC_API_KEY")];
    assert_eq!(failed.len(), remedies.len(), "{findings}");
    for (finding, (check, remedy)) in failed.iter().zip(remedies) {
        assert!(
            finding["check"] == check && finding["detail"].as_str().unwrap().contains(remedy),
            "{finding}"
        );
    }
}

#[test]
fn a_newer_store_is_not_taken_for_a_damaged_one() {
    let world = healthy();
    world.chat("start demo -p hi", [say("ok")]).ok();
    let store = rusqlite::Connection::open(world.path("~/.clyde/sessions.db")).unwrap();
    store.pragma_update(None, "user_version", 999).unwrap();
    assert!(!world.run("doctor").exits(1).prints("clyde update").stdout.contains("--repair"));
}

#[test]
fn repair_saves_what_can_be_read_of_a_damaged_store() {
    let world = healthy();
    world.chat("start demo -p precious", [say(&crate::store::noise(1_200_000))]).ok();
    world.run("doctor --repair").ok().says("left as it is");
    let file = world.path("~/.clyde/sessions.db");
    let mut bytes = std::fs::read(&file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 40_000].fill(0xAA);
    std::fs::write(&file, bytes).unwrap();
    world.run("doctor").exits(1).prints("--repair");
    world.run("doctor --repair").ok().says("Saved 1 session");
    world.chat("resume demo -p again", [say("ok")]).ok();
    assert!(world.model.last_request().text().contains("precious"));
}

#[test]
fn a_disk_with_no_room_fails_the_store() {
    let world = healthy();
    // A limit on the size of files stands in for a full disk.
    let limited = "trap '' XFSZ; ulimit -f 8; exec \"$0\" doctor";
    Run::of(world.program("bash").args(["-c", limited, CLYDE])).exits(1).prints("make room");
}

#[test]
fn a_store_that_cannot_be_written_is_not_taken_for_a_sound_or_damaged_one() {
    let world = healthy();
    world.chat("start demo -p hi", [say("ok")]).ok();
    // A link to itself is shut to root too, unlike a file's mode.
    world.sh("cd ~/.clyde && rm sessions.lock && ln -s sessions.lock sessions.lock");
    let run = world.run("doctor").exits(1).prints("sessions.lock").prints("mode 600");
    assert!(!run.stdout.contains("--repair"));
}

#[test]
fn damaged_checkpoints_fail_the_store() {
    let world = healthy();
    world.write("~/.clyde/checkpoints/checkpoints.db", "rubbish ".repeat(1_000));
    world.run("doctor").exits(1).prints("checkpoints.db").prints("move it away");
}

#[test]
fn repair_says_when_nothing_could_be_read() {
    let world = healthy();
    world.write("~/.clyde/sessions.db", "rubbish ".repeat(1_000));
    world.run("doctor --repair").ok().says("No session could be read");
}
