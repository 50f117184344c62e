//! `-p` and its output formats.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Reply, Run, World, call, say, wait_until};

fn write_and_finish() -> [Reply; 2] {
    [
        say("Writing.").and_call("Write", json!({"file_path": "new.txt", "content": "x"})),
        say("Done."),
    ]
}

#[test]
fn piped_input_is_appended_and_is_never_a_command() {
    let world = World::new();
    world.model.script([say("1"), say("2"), say("3")]);
    Run::with_stdin(&mut world.command("-p 'Sum these'"), "\u{feff}1\r\n2\r\n").ok();
    assert!(world.model.last_request().text().ends_with("Sum these\n\n1\n2"));
    Run::with_stdin(&mut world.command("-p"), "!touch made").ok();
    Run::with_stdin(&mut world.command("-p"), "/clear").ok();
    assert_eq!(world.model.request_count(), 3);
    assert!(!world.path("made").exists());
}

#[test]
fn input_past_the_limit_is_refused() {
    let world = World::new();
    Run::with_stdin(&mut world.command("-p hi"), vec![b'x'; 17 << 20]).exits(2).says("over 16");
}

#[test]
fn what_would_ask_is_denied_and_listed() {
    let world = World::new();
    let run = world.chat("-p write", write_and_finish()).ok().says("denied Write(new.txt)");
    assert_eq!(run.stdout, "Done.\n");
    assert!(world.model.last_request().last_result().contains("nobody to ask"));
    world.chat("-p write --fail-on-denied", write_and_finish()).exits(1).prints("Done.");
    world
        .chat("-p push --profile ci", [call("Bash", json!({"command": "git push"})), say("no")])
        .exits(1);
    assert!(!world.path("new.txt").exists());
    world.chat("-p write --profile ci", write_and_finish()).ok();
    assert_eq!(world.read("new.txt"), "x");
}

#[test]
fn json_has_claude_codes_fields() {
    let world = World::new();
    let [first, last] = write_and_finish();
    let replies = [first.usage(1_000, 100), last.usage(2_000, 200).cached(10_000, 0)];
    let result =
        world.chat("start demo --model sonnet -p --output-format json write", replies).ok().json();
    assert_eq!(result["type"], "result");
    assert_eq!(result["subtype"], "success");
    assert_eq!(result["is_error"], false);
    assert_eq!(result["result"], "Done.");
    assert_eq!(result["num_turns"], 2);
    assert_eq!(result["usage"]["input_tokens"], 3_000);
    assert_eq!(result["usage"]["cache_read_input_tokens"], 10_000);
    assert!((result["total_cost_usd"].as_f64().unwrap() - 0.01).abs() < 1e-9);
    assert_eq!(result["permission_denials"][0]["tool_name"], "Write");
    assert_eq!(result["permission_denials"][0]["tool_input"]["file_path"], "new.txt");

    let refusal = [Reply::http_error(404, "no such model")];
    let failed =
        world.chat("resume demo -p again -- --output-format json", refusal).exits(1).json();
    assert_eq!(failed["subtype"], "error_during_execution");
    assert_eq!(failed["session_id"], result["session_id"]);
    assert!(failed["errors"][0].as_str().unwrap().contains("no such model"));
}

#[test]
fn stream_json_has_a_line_for_each_message() {
    let world = World::new();
    let run = world
        .chat("-p write --accept-edits --output-format stream-json --verbose", write_and_finish())
        .ok();
    let lines: Vec<Value> =
        run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let types: Vec<_> = lines.iter().map(|line| line["type"].as_str().unwrap()).collect();
    assert_eq!(types, ["system", "assistant", "user", "assistant", "result"]);
    assert_eq!(lines[0]["permissionMode"], "acceptEdits");
    assert!(lines[0]["tools"].as_array().unwrap().contains(&json!("Bash")));
    let call = &lines[1]["message"]["content"][1];
    assert_eq!((&call["type"], &call["name"]), (&json!("tool_use"), &json!("Write")));
    assert_eq!(lines[2]["message"]["content"][0]["tool_use_id"], call["id"]);
    assert!(lines.iter().all(|line| line["session_id"] == lines[0]["session_id"]));
}

#[test]
fn a_closed_pipe_is_ordinary() {
    let world = World::new();
    world.model.script([say(&"line\n".repeat(100_000))]);
    let script = format!("set -o pipefail; {} -p talk 2>&1 | head -n 1", crate::support::CLYDE);
    assert_eq!(world.sh(&script), "line\n");
}

#[test]
fn a_run_that_loses_its_reader_exits_with_0_only_if_it_is_done() {
    let world = World::new();
    let unread = |flags: &str, reply| {
        world.model.script([reply]);
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = world.command(&format!("-p go --output-format {flags}"));
        command.stdin(Stdio::null()).stdout(writer).output().unwrap().status.code()
    };
    for flags in ["text", "json", "json --verbose"] {
        assert_eq!(unread(flags, say("Done.")), Some(0), "{flags}");
        assert_eq!(unread(flags, Reply::http_error(401, "bad key")), Some(1), "{flags}");
    }
    assert_eq!(unread("stream-json", say("Never").held()), Some(141));
}

#[test]
fn a_mention_of_a_file_that_is_not_there_is_a_warning() {
    let world = World::new();
    world.write("src/a.rs", "");
    let message = "@ada @types/node @app.route @pytest.fixture @src/a.rs, @missing.txt. @src/b:3";
    let run = world.chat(&format!("-p '{message}'"), [say("ok")]).ok();
    run.says("not attached, because there is no such file: @missing.txt, @src/b\n");
    assert!(world.model.last_request().text().contains(message));
}

#[test]
fn a_launch_that_fails_still_gives_json() {
    let world = World::new();
    for line in ["-p go --output-format json", "-p go --output-format stream-json", "review --json"]
    {
        let run = world.run(&format!("{line} --model nope:x"));
        let result = run.exits(2).says("no provider").json();
        assert_eq!((&result["type"], &result["is_error"]), (&json!("result"), &json!(true)));
        assert!(result["errors"][0].as_str().unwrap().contains("no provider"));
    }
}

#[test]
fn files_past_the_limit_of_attachments_are_named() {
    let world = World::new();
    let mentions = (1..=101).map(|number| {
        world.write(&format!("f{number}"), format!("content {number}."));
        format!("@f{number} ")
    });
    let line = format!("-p '{}'", mentions.collect::<String>());
    world.chat(&line, [say("ok")]).ok().says("at most 100 files, so @f101");
    let sent = world.model.last_request().text();
    assert!(sent.contains("content 100.") && !sent.contains("content 101."));
}

#[test]
fn a_script_carries_on_by_the_session_id_that_it_was_given() {
    let world = World::new();
    let first = world.chat("start demo -p one --output-format json", [say("1")]).ok().json();
    let id = first["session_id"].as_str().unwrap();
    world.write("~/.clyde/settings.toml", "sessions.demo.permissions.deny = ['Write']");
    let line = format!("--resume {id} -p two --yolo --output-format json");
    let second = world.chat(&line, write_and_finish()).ok().json();
    assert_eq!((&second["session_id"], &second["session_name"]), (&json!(id), &json!("demo")));
    assert_eq!(second["permission_denials"][0]["tool_name"], "Write");
    world.run(&format!("-C ../tmp delete {id} --force")).exits(1).says("run clyde there");
    world.run(&format!("delete {id} --force")).ok().says("Deleted demo.");
}

#[test]
fn partial_messages_start_again_when_a_reply_is_retried() {
    let world = World::plain();
    let line = "start -p go --output-format stream-json --include-partial-messages";
    let run = world.chat(line, [say("Half").broken_off(), say("Half and whole")]).ok();
    let mut text = String::new();
    for line in run.stdout.lines() {
        let event = &serde_json::from_str::<serde_json::Value>(line).unwrap()["event"];
        if event["type"] == "message_start" {
            text.clear();
        }
        text.push_str(event["delta"]["text"].as_str().unwrap_or_default());
    }
    assert_eq!(text, "Half and whole");
}

#[test]
fn a_file_that_cannot_be_given_to_the_model_is_a_warning() {
    let world = World::new();
    world.write("CLYDE.md", "x".repeat(300 << 10));
    world.write("data.bin", [0, 159, 146, 150].repeat(100));
    let run = world.chat("-p 'See @data.bin'", [say("ok")]).ok();
    let told = ["CLYDE.md is left out: memory files may hold", "@data.bin is not attached"];
    assert_eq!(told.map(|it| run.stderr.contains(it)), [true; 2], "{}", run.stderr);
}

#[test]
fn a_line_of_input_that_does_not_end_is_refused_at_the_limit() {
    let world = World::new();
    let mut command = world.command("-p --input-format stream-json --output-format stream-json");
    let out = std::fs::File::create(world.path("out")).unwrap();
    let mut child =
        command.stdin(Stdio::piped()).stdout(out).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&vec![b'x'; 65 << 20]).unwrap();
    wait_until("the refusal", || world.read("out").contains("a message is over 64"));
    child.wait().unwrap();
}
