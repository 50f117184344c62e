use clyde::internals::provider::TASKS;
use serde_json::json;

use crate::support::{Reply, Request, World, call, say};

fn uses_the_tool(request: &Request) -> Reply {
    match request.results().pop() {
        Some(result) => say(&format!("It says {result}.")),
        None => call("read_file", json!({"path": "./release.txt"})),
    }
    .usage(100, 10)
}

/// A model that uses the tool, and knows the answers to the first `known` tasks.
fn examinee(known: usize) -> World {
    let world = World::plain();
    world.model.respond_with(uses_the_tool);
    world.model.respond_to_side_with(move |request| {
        let task = TASKS[..known].iter().find(|task| request.text().contains(task.question));
        say(task.map_or("No idea.", |task| task.answer)).usage(100, 10)
    });
    world
}

#[test]
fn money_is_spent_only_after_a_yes_and_is_counted() {
    let world = examinee(10);
    world.run("eval sonnet").exits(2).says("Evaluate 1 model for about $").says("--yes");
    assert_eq!(world.model.request_count() + world.model.side_requests().len(), 0);

    let scores =
        world.run("eval sonnet --yes --json").ok().says("1400 tokens in and 140 out").json();
    assert_eq!(scores.as_array().unwrap().len(), 1);
    assert_eq!((&scores[0]["passed"], &scores[0]["solved"]), (&json!(true), &json!(10)));
    assert_eq!(scores[0]["missed"], json!(["json", "bits"]));
    assert!((scores[0]["usage"]["cost"].as_f64().unwrap() - 0.0042).abs() < 1e-9);
    assert!(scores[0]["tokensPerSecond"].as_f64() > Some(0.0));
    let spent = world.run("usage --by session --json").ok().json();
    assert_eq!((&spent[0]["key"], &spent[0]["requests"]), (&json!("(no session)"), &json!(14)));
    assert!((spent[0]["cost"].as_f64().unwrap() - 0.0042).abs() < 1e-9);
    world
        .chat("--model cardShuffle:house -p 'hi there'", [say("Hi.")])
        .ok()
        .says("deals anthropic:claude-sonnet");
    world.run("eval no-such-model").exits(2).says("clyde models");
}

#[test]
fn a_local_model_needs_no_yes_and_few_tokens() {
    let world = examinee(12);
    world.model.serve("/api/tags", Reply::json(json!({"models": [{"name": "tiny:latest"}]})));
    world.run("eval ollama:tiny").ok().prints("ollama:tiny:latest").prints("12/12");
    let requests = [world.model.requests(), world.model.side_requests()].concat();
    assert!(requests.iter().map(|request| request.text().len()).sum::<usize>() < 4_000);
    assert!(requests.iter().all(|request| request.body["think"] == false));
    world.run("eval ollama:huge-cloud").exits(2).says("unknown price");
}

#[test]
fn a_model_that_cannot_use_tools_leaves_the_list_until_it_passes() {
    let world = examinee(12);
    let is_listed = || world.run("models").ok().stdout.contains("claude-haiku-5-5");
    let calls = || call("read_file", json!({"path": "release.txt"}));
    for (replies, why) in [
        (vec![say("It is 12345.")], "did not call the tool"),
        (vec![calls(), say("I cannot tell.")], "did not use the tool's result"),
        (vec![Reply::http_error(400, "tools are not supported")], "takes no tools"),
    ] {
        world.chat("eval haiku --yes", replies).ok().prints(why);
        assert!(!is_listed());
    }
    world.run("models all").ok().prints("failed eval");
    assert!(!world.run("-p /models").ok().stdout.contains("claude-haiku-5-5"));
    world.model.respond_with(uses_the_tool);
    world.run("eval haiku --yes").ok();
    assert!(is_listed());

    world.model.require_key("another");
    world.run("eval haiku --yes").exits(1).says("was not scored");
    assert!(is_listed());
}

#[test]
fn the_slash_command_asks_first_and_charges_the_session() {
    let world = examinee(12);
    world.run("-p '/eval sonnet'").exits(1).says("--yes");
    assert_eq!(world.model.request_count(), 0);
    let mut editor = world.editor("");
    let session = editor.new_session();
    for (option, requests) in [("reject", 0), ("0", 2)] {
        let prompt = editor.begin(&session, "/eval sonnet");
        assert!(editor.permission()["toolCall"]["title"].as_str().unwrap().contains("about $"));
        editor.pick(option);
        editor.response(prompt);
        assert_eq!(world.model.request_count(), requests);
    }
    assert!(editor.text("agent_message_chunk").contains("12/12"));
    let cost = editor.updates("usage_update").last().unwrap()["cost"]["amount"].as_f64().unwrap();
    assert!((cost - 0.0042).abs() < 1e-9);
}

#[test]
fn a_damaged_score_file_is_named_and_kept_and_troubles_no_other_session() {
    let world = examinee(12);
    world.write("~/.clyde/evals.json", "{broken");
    world.run("eval sonnet --yes").exits(1).says("evals.json is damaged");
    assert_eq!(world.model.request_count(), 0);
    assert_eq!(world.read("~/.clyde/evals.json"), "{broken");
    world.run("models").ok().prints("sonnet").says("evals.json is damaged");
    assert_eq!(world.chat("-p 'hi there'", [say("Hi.")]).ok().stderr, "");
}

#[test]
fn grading_forgives_wrapping_and_nothing_else() {
    for task in &TASKS {
        let wrapped = ["@", " @.\r\n", "```text\n@\n```", "**@**", "Let me see.\n\n`@`"];
        let wrong = ["", "@0", "-@", "@ or 7", "@\nOr perhaps not."];
        for (forms, is_right) in [(wrapped, true), (wrong, false)] {
            for reply in forms.map(|form| form.replace('@', &task.answer.replace(',', ", "))) {
                assert_eq!(task.is_solved_by(&reply), is_right, "{reply:?}");
            }
        }
    }
}

#[test]
fn the_answers_are_what_real_interpreters_give() {
    let world = World::plain();
    let task = |name: &str| TASKS.iter().find(|task| task.name == name).unwrap();
    let programs = [
        ("loop", "python3", "-c"),
        ("aliasing", "python3", "-c"),
        ("sorting", "node", "-e"),
        ("shell", "bash", "-c"),
    ];
    for (name, program, flag) in programs {
        let code = task(name).question.split_once('\n').unwrap().1;
        let mut command = world.program(which::which(program).unwrap().to_str().unwrap());
        let printed = crate::support::Run::of(command.args([flag, code])).ok().stdout;
        assert_eq!(printed.trim(), task(name).answer);
    }
    let db = rusqlite::Connection::open_in_memory().unwrap();
    db.execute_batch("CREATE TABLE t (x); INSERT INTO t VALUES (3), (NULL), (3), (5), (NULL)")
        .unwrap();
    let query = task("sql").question.split_once('\n').unwrap().1;
    let counted: i64 = db.query_row(query, [], |row| row.get(0)).unwrap();
    assert_eq!(counted.to_string(), task("sql").answer);
}
