//! The loop and its gate.

use serde_json::json;

use crate::support::{Reply, World, call, say};

fn bash(command: &str) -> Reply {
    call("Bash", json!({"command": command}))
}

#[test]
fn read_only_calls_run_at_once_and_changes_in_order() {
    let world = World::new();
    // Each reader waits for the other's hook, so neither finishes unless both have started.
    let meet = "touch ~/met/$$; until [ $(ls ~/met | wc -l) -ge 2 ]; do sleep 0.01; done";
    world.write(
        "~/.clyde/settings.json",
        json!({"hooks": {"PostToolUse": {"Glob": meet}}}).to_string(),
    );
    world.sh("mkdir ~/met");
    let reply = call("Glob", json!({"pattern": "*.md"}))
        .and_call("Glob", json!({"pattern": "*.txt"}))
        .and_call("Bash", json!({"command": "echo one > log.txt"}))
        .and_call("Read", json!({"file_path": "log.txt"}));
    let run = world.chat("-p go --yolo", [reply, say("ok")]).ok();
    assert_eq!(run.stderr, "");
    let results = world.model.last_request().results();
    assert!(
        results[0].contains("README.md")
            && !results[1].contains("log.txt")
            && results[3].contains("one")
    );
}

#[test]
fn bad_calls_get_errors_and_the_turn_goes_on() {
    let world = World::new();
    let reply = call("Raed", json!({}))
        .and_raw_call("Bash", "{not json")
        .and_call("Read", json!({"place": 3}));
    world.chat("-p go --yolo", [reply, say("Sorry.")]).ok();
    let results = world.model.last_request().results();
    assert!(results[0].contains("did you mean Read?"), "{results:?}");
    assert!(
        results[1].contains("not a JSON object") && results[2].contains("file_path"),
        "{results:?}"
    );
}

#[test]
fn seldom_used_tools_are_found_and_pass_the_same_gate() {
    let world = World::new();
    let notebook = json!({"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5});
    world.write("n.ipynb", notebook.to_string());
    let input = json!({"notebook_path": "n.ipynb", "new_source": "1 + 1", "edit_mode": "insert", "cell_type": "code"});
    let replies = || {
        [
            call("ToolSearch", json!({"query": "notebook"}))
                .and_call("Read", json!({"file_path": "n.ipynb"})),
            call("UseTool", json!({"name": "NotebookEdit", "input": input})),
            say("ok"),
        ]
    };
    world.chat("-p go", replies()).ok().says("denied NotebookEdit(n.ipynb)");
    let requests = world.model.requests();
    assert!(
        !requests[0].tool_names().contains(&"NotebookEdit".into())
            && requests[0].text().contains("NotebookEdit")
    );
    assert!(requests[1].results()[0].contains("new_source") && requests[2].extends(&requests[0]));
    world.chat("-p go --accept-edits", replies()).ok();
    assert!(world.read("n.ipynb").contains("1 + 1"));
}

#[test]
fn a_tool_that_the_profile_leaves_out_cannot_be_called() {
    let world = World::new();
    let replies =
        [call("UseTool", json!({"name": "Grep", "input": {"pattern": "Demo"}})), say("ok")];
    world.chat("-p go --profile minimal", replies).ok();
    assert!(world.model.last_request().last_result().contains("no tool named Grep"));
}

#[test]
fn a_no_stops_the_calls_after_it() {
    let world = World::new();
    let reply = bash("touch first").and_call("Bash", json!({"command": "touch second"}));
    world.converse("start demo", &["go", "n"], [reply, say("ok")]).ok();
    let results = world.model.last_request().results();
    assert!(results[0].contains("said no") && results[1].contains("Not run"), "{results:?}");
    assert!(!world.path("first").exists() && !world.path("second").exists());
}

#[test]
fn each_kind_of_yes_lasts_as_long_as_it_says() {
    let world = World::new();
    let twice = || [bash("touch a"), bash("touch a"), say("ok")];
    let asks = |typed: &[&str]| {
        world.converse("start demo --or-resume", typed, twice()).ok();
        world
            .model
            .last_request()
            .results()
            .iter()
            .rev()
            .take(2)
            .filter(|it| it.contains("Denied"))
            .count()
    };
    assert_eq!(asks(&["go", "y", "n"]), 1);
    assert_eq!(asks(&["go", "session"]), 0);
    assert_eq!(asks(&["go", "n", "always"]), 1);
    assert_eq!(asks(&["go"]), 0);
    assert_eq!(world.sh("git status --porcelain"), "?? a\n");
}

#[test]
fn an_answer_in_words_is_read_without_the_action() {
    let world = World::new();
    world.model.script_side([
        say("Yes."),
        say("NO"),
        say("YES, but only partly"),
        Reply::http_error(400, "down"),
    ]);
    let replies = [bash("touch a"), bash("touch b"), bash("touch c"), bash("touch d"), say("ok")];
    let typed = ["go", "dale", "no, use src/ instead", "yes but only the old ones", "sure thing"];
    world.converse("start demo", &typed, replies).ok().says("the action is held");
    assert_eq!(world.sh("git status --porcelain"), "?? a\n");
    let readings = world.model.side_requests();
    assert_eq!(readings.iter().map(|it| it.text()).collect::<Vec<_>>(), typed[1..]);
    assert!(readings.iter().all(|it| !it.body.to_string().contains("touch")));
    assert!(world.model.requests()[2].text().ends_with("no, use src/ instead"));
}

#[test]
fn an_answer_in_words_whose_reading_never_ends_holds_the_action() {
    let world = World::new();
    world.model.script_side([say("YES").held()]);
    let run = world.converse("start demo", &["go", "sure thing"], [bash("touch a"), say("ok")]);
    run.ok().says("the action is held").says("did not answer in time");
    assert!(!world.path("a").exists());
    assert!(world.model.last_request().text().ends_with("sure thing"));
}

#[test]
fn a_reply_cut_at_its_limit_is_carried_on() {
    let world = World::new();
    let cut = say("First half, ").and_raw_call("Bash", r#"{"command": "touch ma"#).cut();
    world.chat("-p go --yolo", [cut, say("second half.")]).ok().prints("First half, second half.");
    assert_eq!(world.sh("git status --porcelain"), "");
    world.chat("-p go", [(); 4].map(|()| say("more").cut())).exits(1).says("token limit");
}

#[test]
fn a_fallback_model_takes_over_when_the_provider_stays_down() {
    let world = World::new();
    world.write(
        "~/.clyde/settings.toml",
        "fallbackModels = ['nobody:x', 'haiku']\nproviders.anthropic.maxRetries = 0",
    );
    let replies = [
        bash("echo x >> log").thinking("bound"),
        Reply::http_error(529, "Overloaded"),
        say("saved"),
    ];
    world
        .chat("start demo --model opus --yolo -p go", replies)
        .ok()
        .prints("saved")
        .says("takes over");
    let last = world.model.last_request();
    assert!(last.model().contains("haiku") && last.reasoning().is_empty());
    assert_eq!(world.read("log"), "x\n");
    world.chat("resume demo -p again", [say("ok")]).ok();
    assert!(world.model.last_request().model().contains("opus"));
}

#[test]
fn a_turn_that_goes_in_circles_is_told_and_then_ended() {
    let world = World::new();
    let replies = (0..12).map(|n| {
        call("Edit", json!({"file_path": "absent", "old_string": n.to_string(), "new_string": "x"}))
    });
    world.chat("start demo --yolo -p go", replies).exits(1).says("stuck");
    let told = world.model.requests().iter().position(|it| it.text().contains("you may be stuck"));
    assert_eq!(told, Some(4));
    world.run("resume demo -p /laya").ok().prints("stuck");
}

#[test]
fn a_long_failure_that_repeats_is_being_stuck_too() {
    let world = World::new();
    world.model.respond_with(|_| bash("seq 9000; false"));
    world.run("-p go --yolo --max-turns 20").exits(1).says("the model is stuck");
}

#[test]
fn paging_and_polling_are_not_being_stuck() {
    let world = World::new();
    world.sh("seq 100 > long.txt");
    let pages =
        (1..15).map(|n| call("Read", json!({"file_path": "long.txt", "offset": n, "limit": 1})));
    let polls = (0..14).map(|_| bash("sleep 0; cat README.md"));
    world.chat("-p go --yolo", pages.chain(polls).chain([say("ok")])).ok();
    assert!(!world.model.last_request().text().contains("stuck"));
}

#[test]
fn a_call_after_a_cd_starts_where_that_ended() {
    let world = World::new();
    world.write("sub/inner.txt", "");
    let both = bash("cd sub").and_call("Bash", json!({"command": "ls"}));
    world.chat("start demo -p go", [both, say("done")]).ok();
    let results = world.model.last_request().results();
    assert!(results[0].contains("for Bash alone"), "{results:?}");
    assert_eq!(results[1].trim(), "inner.txt");

    world.converse("resume demo", &["/clear", "next"], [say("ok")]).ok();
    let told = format!("Bash is now in: {}", world.path("sub").display());
    assert!(world.model.last_request().text().contains(&told));
}
