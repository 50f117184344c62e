//! Stores and exports that released versions made. They never change, and must always open whole.

use std::path::Path;

use clyde::internals::store::Store;
use rusqlite::Connection;
use serde_json::Value;

use crate::support::{World, say};

fn released(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stress").join(name)).unwrap()
}

/// With a connection that knows nothing of later formats, as a clyde of that time has.
pub fn with_store(format: u32) -> (World, Connection) {
    let world = World::new();
    world.write("~/.clyde/sessions.db", released(&format!("format-{format}/sessions.db")));
    // The sessions were made in a project that is not on this machine.
    let project = world.project.as_os_str().as_encoded_bytes();
    let db = Connection::open(world.path("~/.clyde/sessions.db")).unwrap();
    db.execute("UPDATE sessions SET project = ?", [project]).unwrap();
    assert_eq!(format_of(&db), format);
    (world, db)
}

pub fn format_of(db: &Connection) -> u32 {
    db.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

#[track_caller]
pub fn has_all_of_trunk(world: &World) {
    let exported = world.run("export trunk --format json").ok().json();
    let expected: Value = serde_json::from_slice(&released("format-1/trunk.json")).unwrap();
    assert!(expected["journal"]["entries"].as_array().unwrap().len() > 10);
    assert_eq!(exported["journal"], expected["journal"]);
    world.run("search pelican").ok().prints("trunk");
    assert_eq!(Store::open(&world.path("~/.clyde")).unwrap().check(), [""; 0]);
}

pub fn opens_whole(world: &World) {
    has_all_of_trunk(world);
    assert_eq!(world.run("inspect naïve-fork --json").ok().json()["parent"], "trunk");
    world.run("resume trunk -p /cost").ok().prints("claude-sonnet");
    carries_on(world, "trunk");
    world.chat("resume naïve-fork -p again", [say("ok")]).ok();
    assert!(world.model.last_request().text().contains("pelican"));
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let world = with_store(1).0;
    assert_eq!(world.session_names(), ["naïve-fork", "trunk"]);
    opens_whole(&world);
}

#[test]
fn a_store_of_format_2_opens_whole() {
    let world = with_store(2).0;
    assert_eq!(world.session_names(), ["copy", "naïve-fork", "trunk"]);
    world.run("search 'pe*'").ok().prints("copy").prints("trunk");
    opens_whole(&world);
    carries_on(&world, "copy");
}

#[test]
fn a_store_of_format_4_opens_whole() {
    let world = with_store(4).0;
    world.run("search '\"cormorant were diving\"'").ok().prints("[cormorants were diving]");
    world.run("log copy").ok().prints("cormorants");
    opens_whole(&world);
}

#[test]
fn the_first_delete_also_wipes_what_format_1_freed() {
    let (world, older) = with_store(1);
    let free = "CREATE TABLE freed AS SELECT printf('%.99999c xylophone', '.'); DROP TABLE freed";
    older.execute_batch(free).unwrap();
    drop(older);
    world.run("list").ok();
    assert!(!world.files_holding("xylophone").is_empty());
    world.run("delete naïve-fork --force").ok();
    assert!(world.files_holding("xylophone").is_empty());
    has_all_of_trunk(&world);
}

#[test]
fn what_a_clyde_of_format_1_adds_after_the_migration_is_kept_and_found() {
    let (world, older) = with_store(1);
    world.run("search pelican").ok();
    let append = r#"
        INSERT INTO entries SELECT head + 1, 1, last_used, NULL, NULL,
            '{"message":{"role":"assistant","blocks":[{"text":"albatross"}]}}' FROM sessions WHERE id = 2;
        INSERT OR IGNORE INTO unindexed SELECT head >> 24, head + 1 FROM sessions WHERE id = 2;
        UPDATE sessions SET head = head + 1, tip = head + 1 WHERE id = 2"#;
    older.execute_batch(append).unwrap();
    world.run("search albatross").ok().prints("naïve-fork");
    has_all_of_trunk(&world);
}

#[test]
fn an_export_of_format_1_opens_whole() {
    let world = World::new();
    world.write("trunk.json", released("format-1/trunk.json"));
    world.run("import trunk.json --name back").ok();
    world.run("log back").ok().prints("pelican");
    carries_on(&world, "back");
}

fn carries_on(world: &World, name: &str) {
    world.chat(&format!("resume {name} -p again"), [say("ok")]).ok();
    let request = world.model.last_request();
    for kept in ["A summary of the start.", "Ticket 42", "Ship it", "second message"] {
        assert!(request.text().contains(kept), "{kept}");
    }
    assert_eq!(request.images().len(), 1);
}
