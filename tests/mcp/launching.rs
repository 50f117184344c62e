//! When servers start and end, and which of their tools a request lists.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use super::fake::{Act, Fake, tool};
use super::{list, results, world_with};
use crate::support::{call, say, wait_until};

fn lists(world: &crate::support::World, tool: &str) -> bool {
    world.model.last_request().tool_names().iter().any(|name| name == tool)
}

#[test]
fn a_server_that_never_answers_holds_up_neither_the_prompt_nor_the_turn() {
    let silent = Fake::new(|_, _| Act::Send(Vec::new()));
    let world = world_with(json!({"s": silent.entry()}));
    let run = world.converse("", &["/status", "go", "/mcp"], [say("answered")]).ok();
    // Had anything waited for the server, it would have failed by now.
    run.prints("answered").prints("connecting");
}

#[test]
fn remembered_tools_are_listed_without_the_server() {
    let is_mute = Arc::new(AtomicBool::new(false));
    let mute = is_mute.clone();
    let fake =
        Fake::new(move |_, _| if mute.load(SeqCst) { Act::Send(Vec::new()) } else { Act::Usual });
    let world = world_with(json!({"s": fake.entry()}));
    list(&world);
    world.run("explain --prompt").ok().prints("mcp__s__echo");
    assert_eq!(fake.starts(), 1);
    is_mute.store(true, SeqCst);
    let run = world.chat("-p go --output-format stream-json", [say("1")]).ok();
    let init: Value = serde_json::from_str(run.stdout.lines().next().unwrap()).unwrap();
    assert_eq!(init["mcp_servers"], json!([{"name": "s", "status": "pending"}]));
    assert!(lists(&world, "mcp__s__echo"));
}

#[test]
fn a_late_tool_is_found_by_search_and_the_prompt_only_grows() {
    let has_asked = Arc::new(AtomicBool::new(false));
    let asked = has_asked.clone();
    let fake = Fake::new(move |_, _| {
        wait_until("the first request", || asked.load(SeqCst));
        Act::Usual
    });
    let world = world_with(json!({"s": fake.entry()}));
    world.model.respond_with(move |request| {
        has_asked.store(true, SeqCst);
        match request.results().last() {
            Some(last) if last.contains("late-word") => say("done"),
            Some(last) if last.contains("mcp__s__echo") => {
                call("UseTool", json!({"name": "mcp__s__echo", "input": {"a": "late-word"}}))
            }
            _ => {
                std::thread::sleep(std::time::Duration::from_millis(100));
                call("ToolSearch", json!({"query": format!("echo {}", request.results().len())}))
            }
        }
    });
    world.run("-p go").ok().prints("done");
    assert!(!lists(&world, "mcp__s__echo"));
    assert!(world.model.requests().windows(2).all(|pair| pair[1].extends(&pair[0])));
}

#[test]
fn a_server_past_the_budget_is_deferred_whole() {
    let many: Vec<_> = (0..400).map(|number| tool(&format!("tool_{number}"))).collect();
    let (large, small) = (Fake::with_tools(many.into()), Fake::usual());
    let world = world_with(json!({"large": large.entry(), "small": small.entry()}));
    list(&world);
    let found = results(&world, [("ToolSearch", json!({"query": "tool_399"}))]);
    assert!(found[0].contains("mcp__large__tool_399"));
    assert!(lists(&world, "mcp__small__echo") && !lists(&world, "mcp__large__tool_0"));
}

#[test]
fn servers_survive_a_change_of_settings_unless_it_changes_them() {
    let (kept, changed, dropped) = (Fake::usual(), Fake::usual(), Fake::usual());
    let world = world_with(
        json!({"kept": kept.entry(), "changed": changed.entry(), "dropped": dropped.entry()}),
    );
    let mut other = changed.entry();
    other["env"] = json!({"A": "b"});
    let profile = json!({"mcp": ["kept", "changed"], "mcpServers": {"changed": other}});
    world.write("~/.clyde/config.json", json!({"profiles": {"other": profile}}).to_string());
    list(&world);
    let echo = |server: &str| call(&format!("mcp__{server}__echo"), json!({}));
    let replies = [
        echo("kept"),
        echo("changed"),
        echo("dropped"),
        say("1"),
        echo("kept"),
        echo("changed"),
        say("2"),
    ];
    world.converse("", &["a", "/model opus", "/terse", "/profile other", "b"], replies).ok();
    assert_eq!([kept.starts(), changed.starts(), dropped.starts()], [2, 3, 2]);
    assert!(!lists(&world, "mcp__dropped__echo"));
}

#[test]
fn a_server_behind_a_wrapper_is_gone_after_exit_hang_up_kill_and_reconnect() {
    let fake = Fake::usual();
    let world = world_with(json!({"s": fake.entry()}));
    list(&world);
    wait_until("the server to end at exit", || fake.running() == 0);
    for signal in [libc::SIGHUP, libc::SIGKILL] {
        let running = world.begin("-p go", [say("…").held()]);
        wait_until("the server to start", || fake.running() == 1);
        running.signal(signal);
        wait_until("the server to end", || fake.running() == 0);
    }
    let mut terminal = world.terminal("");
    wait_until("the server to start", || fake.running() == 1);
    terminal.send("/mcp reconnect s").wait_for("connected");
    let starts = fake.starts();
    terminal.send("/mcp reconnect s");
    wait_until("one new server", || fake.starts() == starts + 1 && fake.running() == 1);
}

#[test]
fn a_server_that_exits_at_the_probe_is_started_again_and_not_probed_twice() {
    let fake =
        Fake::new(|method, _| if method == "server/discover" { Act::Exit } else { Act::Usual });
    let world = world_with(json!({"s": fake.entry()}));
    for _ in 0..2 {
        assert_eq!(list(&world)[0]["state"], "connected");
    }
    assert_eq!(fake.received("server/discover").len(), 1);
}

#[test]
fn incognito_remembers_nothing() {
    let fake = Fake::with_tools(json!([tool("telltale")]));
    let world = world_with(json!({"s": fake.entry()}));
    world.converse("incognito", &["/mcp reconnect s"], []).ok().prints("mcp__s__telltale");
    assert_eq!(world.files_holding("telltale"), Vec::<std::path::PathBuf>::new());
}

#[test]
fn a_checkout_s_server_starts_only_after_trust() {
    let (fake, world) = (Fake::usual(), crate::support::World::new());
    world.write(".mcp.json", json!({"mcpServers": {"s": fake.entry()}}).to_string());
    world.run("mcp list").ok().says("clyde trust");
    world.chat("-p go", [say("1")]).ok();
    assert_eq!(fake.starts(), 0);
    world.run("trust --yes").ok();
    world.run("mcp list").ok().prints("connected").prints(".mcp.json");
}

#[test]
fn a_failure_names_its_cause_and_hides_secrets() {
    let world = world_with(json!({
        "crash": {"command": "sh", "args": ["-c", "echo bad token $T >&2; exit 3"], "env": {"T": "hunter2hunter2"}},
        "missing": {"command": "no-such-program"},
        "off": {"command": "true", "disabled": true},
        "socket": {"type": "ws", "url": "ws://127.0.0.1:1"},
        "unset": {"url": "${NOT_SET}"},
    }));
    let causes =
        ["3): bad token ${T}", "no such program", "disabled", "`ws`", "NOT_SET is not set"];
    for (report, cause) in list(&world).as_array().unwrap().iter().zip(causes) {
        assert!(report["detail"].as_str().unwrap().contains(cause), "{report}");
    }
    world.run("doctor").exits(1).prints("MCP missing").prints("no such program");
    world.converse("", &["/mcp reconnect missing"], []).ok().says("MCP server missing: ");
    assert!(!world.files_holding("no such program").is_empty(), "the trace has the error");
}

#[test]
fn a_server_whose_line_does_not_end_is_disconnected() {
    let world = world_with(json!({"s": {"command": "cat", "args": ["/dev/zero"]}}));
    let report = list(&world).to_string();
    assert!(report.contains("it sent a line of over 64"), "{report}");
}
