//! The map as a session uses it.

use serde_json::json;

use super::shop;
use crate::support::{say, wait_until};
use crate::tools::{holds, results_of};

#[test]
fn the_tool_builds_on_first_use_and_answers_as_the_command_does() {
    let world = shop();
    world.chat("-p hello", [say("ok")]).ok();
    assert!(!world.path(".clyde/code-map").exists());
    let explain = json!({"action": "explain", "target": "save"});
    let [answer, vague] =
        results_of(&world, "--plan", [("Map", explain), ("Map", json!({"action": "path"}))]);
    assert!(world.path(".clyde/code-map/graph").exists());
    assert_eq!(answer, world.run("map explain save").stdout.trim_end());
    holds(&vague, "path with target and to");
}

#[test]
fn incognito_answers_and_writes_nothing() {
    let world = shop();
    let [answer] = results_of(&world, "incognito", [("Map", json!({"action": "god_nodes"}))]);
    holds(&answer, "Store shop/db.py:1");
    assert!(!world.path(".clyde/code-map").exists());
}

#[test]
fn the_context_names_the_hubs_that_the_session_may_read() {
    let world = shop();
    world.run("map update").ok();
    let told = || {
        world.chat("-p hello", [say("ok")]).ok();
        world.model.last_request().body.to_string()
    };
    holds(&told(), "Store (shop/db.py)");
    world.write(".clyde/settings.json", r#"{"permissions": {"deny": ["Read(shop/db.py)"]}}"#);
    assert!(told().contains("authenticate_user") && !told().contains("Store (shop"));
    world.write(".clyde/settings.json", r#"{"map": {"enabled": false}}"#);
    assert!(!told().contains("code map"));
}

#[test]
fn an_interactive_session_refreshes_the_map_in_the_background() {
    let world = shop();
    let _session = world.terminal("start work");
    wait_until("the map is built", || world.path(".clyde/code-map/graph").exists());
    world.run("map update").ok().prints("Parsed 0 files");
}

#[test]
fn the_definition_is_small() {
    use clyde::internals::tools::Tool;
    let definition = serde_json::to_string(&clyde::internals::tools::MapTool.definition()).unwrap();
    assert!(definition.len() < 550, "{}", definition.len());
}
