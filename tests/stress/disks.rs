//! A read-only home and a full disk, made in a mount namespace of the test's own.
#![cfg(target_os = "linux")]

use serde_json::json;

use crate::support::{CLYDE, Run, World, call, say};

fn mounted(world: &World, script: &str) -> Run {
    Run::of(world.program("unshare").args(["-rm", "bash", "-c", script]).env("CLYDE", CLYDE))
}

#[test]
fn a_read_only_home_is_a_clear_error_and_incognito_still_works() {
    let world = World::new();
    world.chat("start demo -p earlier", [say("one")]).ok();
    let read_only = |line: &str| {
        world.model.script([call("Bash", json!({"command": "echo x > made"})), say("done")]);
        mounted(&world, &format!("mount --bind ~ ~ && mount -o remount,bind,ro ~ && $CLYDE {line}"))
    };
    read_only("start other -p hi").exits(1).says("storeDir");
    assert_eq!(world.model.request_count(), 0);
    read_only("incognito --yolo -p hi").ok().prints("done");
    assert_eq!(world.read("made"), "x\n");
    world.chat("resume demo -p again", [say("two")]).ok();
}

#[test]
fn a_full_disk_costs_no_file_its_old_content() {
    let world = World::plain();
    let edit =
        json!({"file_path": "a.txt", "old_string": "precious", "new_string": "x".repeat(100_000)});
    world.model.script([call("Edit", edit), say("done")]);
    let script = "mount -t tmpfs -o size=64k small . && cd $PWD && echo precious > a.txt && \
                  $CLYDE --yolo -p edit && cat a.txt && ls -A";
    assert_eq!(mounted(&world, script).ok().stdout, "done\nprecious\na.txt\n");
    assert!(world.model.last_request().last_result().contains("No space left"));
}

#[test]
fn a_full_home_stops_the_turn_and_the_session_resumes_once_there_is_room() {
    let world = World::plain();
    // The store compresses long entries, so a reply that repeats itself would still fit.
    let digest = |number: u32| blake3::hash(&number.to_le_bytes()).to_string();
    let long = (0..32_000).map(digest).collect::<Vec<_>>().join(" ");
    world.model.script([say("one"), say(&long), say("three")]);
    let script = "mount -t tmpfs -o size=8m small ~ && $CLYDE start demo -p first || exit 9
                  head -c 7500000 /dev/zero > ~/filler; $CLYDE resume demo -p second > /dev/null && exit 9
                  rm ~/filler && $CLYDE resume demo -p third";
    mounted(&world, script).ok().says("disk space").prints("three");
    let text = world.model.last_request().text();
    assert!(text.contains("first") && text.contains("second"));
}
