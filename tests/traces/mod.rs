//! Traces: what they hold, what they never hold, and how many are kept.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clyde::internals::trace::{Trace, TraceOptions};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{KEY, Reply, Run, World, call, say, seeded};

fn traces(world: &World) -> Vec<PathBuf> {
    let entries = fs::read_dir(world.path("~/.clyde/traces")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn glob() -> Reply {
    call("Glob", json!({"pattern": "*"}))
}

fn trace_in(folder: Option<PathBuf>) -> Trace {
    let secrets = vec!["plain secret words".into(), "ollama".into()];
    Trace::new(TraceOptions { folder, session_uuid: "id".into(), debug: None, secrets })
}

/// What a trace shows of this text.
fn shown(text: &str) -> String {
    let trace = trace_in(None);
    trace.record("tools", "call", json!({"text": text}));
    serde_json::from_str(trace.last_turn().split_once("text=").unwrap().1).unwrap()
}

#[test]
fn a_session_writes_its_requests_calls_and_ending_to_a_private_file() {
    let world = World::plain();
    world.chat(&format!("start a -p 'my key is {KEY}'"), [glob(), say("Done.").usage(70, 3)]).ok();
    let [file] = &traces(&world)[..] else { panic!("not one trace") };
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let text = fs::read_to_string(file).unwrap();
    assert!(!text.contains(KEY));
    let mut events: Vec<Value> =
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    events.retain(|event| ["turn", "api", "tools"].map(Value::from).contains(&event["category"]));
    let kinds: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["start", "request", "call", "request", "end"]);
    assert_eq!(events[3]["usage"]["inputTokens"], 70);
}

#[test]
fn either_switch_and_incognito_leave_no_trace() {
    let world = World::plain();
    world.model.respond_with(|_| say("Hi."));
    Run::of(world.command("start a -p hi").env("CLYDE_TRACE", "off")).ok();
    world.run("incognito --debug -p hi").ok().says("[api] request");
    world.write("~/.clyde/config.json", r#"{"session": {"trace": false}}"#);
    world.run("start b -p hi").ok();
    assert!(traces(&world).is_empty());
}

#[test]
fn debug_prints_the_categories_that_its_filter_selects() {
    let world = World::plain();
    for (filter, expected) in
        [("", [true, true]), ("API,hooks", [true, false]), ("'!api'", [false, true])]
    {
        let run =
            world.chat(&format!("incognito x -p hi --debug {filter}"), [glob(), say("Done.")]).ok();
        assert_eq!(
            ["[api]", "[tools]"].map(|category| run.stderr.contains(category)),
            expected,
            "{filter}"
        );
        assert_eq!(run.stdout, "Done.\n");
    }
    world.run("start x --debug 'fix it'").exits(2).says("put --debug last");
}

#[test]
fn the_newest_fifty_are_kept() {
    let world = World::plain();
    for age in 1..=60 {
        let name = format!("~/.clyde/traces/{age}.jsonl");
        world.write(&name, "");
        let then = SystemTime::now() - Duration::from_secs(age * 60);
        File::open(world.path(&name)).unwrap().set_modified(then).unwrap();
    }
    world.write("~/.clyde/traces/notes.txt", "not a trace");
    world.chat("start a -p hi", [say("Hi.")]).ok();
    assert_eq!(traces(&world).len(), 51);
    let kept = ["49.jsonl", "50.jsonl", "notes.txt"]
        .map(|name| world.path("~/.clyde/traces").join(name).exists());
    assert_eq!(kept, [true, false, true]);
}

#[test]
fn a_trace_that_cannot_be_written_does_not_fail_the_session() {
    let world = World::plain();
    world.write("~/.clyde/traces", "a file in the folder's place");
    world.chat("start a -p hi", [say("Hi.")]).ok().prints("Hi.");
}

#[test]
fn secrets_are_redacted_and_ordinary_text_is_not() {
    let tail = "A1b2C3d4E5f6G7h8I9j0";
    for (text, expected) in [
        (format!("use sk-ant-{tail}, then ghp_{tail}"), "use [redacted], then [redacted]"),
        (
            format!("curl -H 'Authorization: Bearer {tail}' x"),
            "curl -H 'Authorization: Bearer [redacted]' x",
        ),
        (
            "export DB_PASSWORD=\"hunter2 and more\"; ls".into(),
            "export DB_PASSWORD=\"[redacted]\"; ls",
        ),
        (r#"{"apiKey": "abc", "n": 1}"#.into(), r#"{"apiKey": "[redacted]", "n": 1}"#),
        ("run --token abc --fast".into(), "run --token [redacted] --fast"),
        (
            "https://me:pw@host/a?access_token=abc&b=1".into(),
            "https://me:[redacted]@host/a?access_token=[redacted]&b=1",
        ),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIE".into(), "-----BEGIN RSA PRIVATE[redacted]"),
        ("xplain secret wordsx".into(), "x[redacted]x"),
    ] {
        assert_eq!(shown(&text), expected);
    }
    for text in [
        "ollama has a task-list-that-is-rather-long",
        "the token limit",
        "http://host:80/a@b",
        "max_tokens=5 é",
    ] {
        assert_eq!(shown(text), text);
    }
    let trace = trace_in(None);
    trace.record("mcp", "error", json!({"headers": [{"X-Api-Key": "abc"}], "event": "own"}));
    assert!(
        trace
            .last_turn()
            .ends_with("[mcp] error headers=[{\"X-Api-Key\":\"[redacted]\"}] event_=\"own\"\n")
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_value_is_cut_to_500_characters_and_never_in_a_secret(before in "[a é=:\"/]{470,510}", after in "\\PC{0,30}") {
        let shown = shown(&format!("{before}plain secret words{after}"));
        prop_assert!(shown.chars().count() <= 500 && !shown.contains("plain"), "{shown}");
    }
}

#[test]
fn the_last_turn_is_shown_in_this_run_and_the_next() {
    let world = World::plain();
    let trace = trace_in(Some(world.tmp.clone()));
    for prompt in ["first", "second \u{9b}"] {
        trace.record("turn", "start", json!({"prompt": prompt}));
        trace.record("turn", "end", json!({"rounds": 2}));
    }
    let last = trace.last_turn();
    assert_eq!(
        last.lines().map(|line| line.split_once(' ').unwrap().1).collect::<Vec<_>>(),
        ["[turn] start prompt=\"second \\u{9b}\"", "[turn] end rounds=2"]
    );
    assert_eq!(trace_in(Some(world.tmp.clone())).last_turn(), last);
}
