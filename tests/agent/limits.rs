//! Limits stop a run cleanly, and cost is counted where it belongs.

use serde_json::json;

use crate::support::{Reply, World, call, say};

fn look(number: u32) -> Reply {
    call("Glob", json!({"pattern": format!("*{number}")}))
}

fn resumes(world: &World) {
    world.chat("resume demo -p 'carry on'", [say("finished")]).ok().prints("finished");
}

#[test]
fn max_turns_stops_after_that_many_requests() {
    let world = World::new();
    let line = "start demo --max-turns 2 -p go --output-format json";
    let result = world.chat(line, (0..2).map(look)).exits(1).says("maxTurns").json();
    assert_eq!((&result["subtype"], &result["num_turns"]), (&json!("error_max_turns"), &json!(2)));
    resumes(&world);
    assert_eq!(world.model.last_request().results().len(), 2);
}

#[test]
fn max_cost_stops_before_the_next_request() {
    let world = World::new();
    let line = "start demo --model sonnet --max-cost 0.3 -p go --output-format json";
    let replies = (0..2).map(|n| look(n).usage(100_000, 0));
    assert_eq!(world.chat(line, replies).exits(1).json()["subtype"], "error_max_budget_usd");
    resumes(&world);
}

#[test]
fn max_cost_refuses_a_model_whose_price_is_unknown() {
    let world = World::new();
    let line = "-p go --model anthropic:unheard-of --max-cost 1";
    world.model.respond_with(|_| say("ok"));
    world.run(line).exits(1).says("price is not known");
    assert_eq!(world.model.request_count(), 0);
    let price = "models.'anthropic:unheard-of' = { inputPrice = 1.0, outputPrice = 1.0 }";
    world.write("~/.clyde/settings.toml", price);
    world.run(line).ok();
}

#[test]
fn the_time_limit_stops_a_running_call() {
    let world = World::new();
    let slow = call("Bash", json!({"command": "sleep 600"}));
    world.chat("start demo --yolo -p go -- --time-limit 1s", [slow]).exits(1).says("timeLimit");
    resumes(&world);
}

#[test]
fn a_fork_is_not_charged_for_its_parents_past() {
    let world = World::new();
    world.chat("start demo --model sonnet -p a", [say("1").usage(500_000, 0)]).ok();
    world.chat("fork demo other -p b", [say("2").usage(100_000, 0)]).ok();
    world.run("resume demo -p /cost").ok().prints("$1.00");
    world.run("resume other -p /cost").ok().prints("$0.20");
}

#[test]
fn a_reply_that_never_ends_is_charged_what_was_reported() {
    let world = World::new();
    let mut terminal = world.terminal("start demo --model sonnet");
    world.model.script([say("Half a thought").usage(500_000, 0).held()]);
    terminal.wait_for("❯").send("go").wait_for("Half a thought");
    // SAFETY: the terminal has not waited for its child, so the id is still that child's.
    unsafe { libc::kill(terminal.pid(), libc::SIGTERM) };
    assert_eq!(terminal.exit_code(), 130);
    world.run("resume demo -p /cost").ok().prints("500,000").prints("$1.00");

    let replies = [say("lost").usage(200_000, 0).broken_off(), say("ok").usage(100_000, 0)];
    let result = world.chat("start other -p go --output-format json", replies).ok().json();
    assert_eq!(result["usage"]["input_tokens"], 300_000);
}

fn stream(block: &str, stop_reason: &str) -> Reply {
    Reply::raw(&format!(
        r#"data: {{"type": "content_block_start", "index": 0, "content_block": {block}}}

data: {{"type": "message_delta", "delta": {{"stop_reason": "{stop_reason}"}}}}

data: {{"type": "message_stop"}}

"#
    ))
}

#[test]
fn a_provider_that_only_ever_pauses_is_given_up_on() {
    let world = World::new();
    world.model.respond_with(|_| stream(r#"{"type": "text", "text": "wait"}"#, "pause_turn"));
    world.run("-p go").exits(1).says("keeps pausing");
    assert_eq!(world.model.request_count(), 21);
}

#[test]
fn json_too_deep_for_the_journal_costs_only_its_own_block() {
    let world = World::new();
    let deep = "[".repeat(124) + &"]".repeat(124);
    let replies = [
        say("").and_raw_call("Glob", &format!(r#"{{"pattern": {deep}}}"#)),
        stream(&format!(r#"{{"type": "redacted_thinking", "data": {deep}}}"#), "end_turn"),
        say("Done."),
    ];
    world.chat("start demo -p go", replies).ok();
    resumes(&world);
    assert!(world.model.last_request().results()[0].contains("nothing ran"));
}

#[test]
fn a_search_for_tools_has_a_limit() {
    let world = World::new();
    let search = call("ToolSearch", json!({"query": "word ".repeat(1_000)}));
    world.chat("-p go", [search, say("ok")]).ok();
    assert!(world.model.last_request().last_result().contains("over 4 KiB"));
}
