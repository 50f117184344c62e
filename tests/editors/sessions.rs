use serde_json::{Value, json};

use crate::support::{Run, World, call, say};

#[test]
fn a_session_moves_between_the_editor_and_the_terminal() {
    let world = World::new();
    let write = call("Write", json!({"file_path": "new.txt", "content": "hi\n"}));
    let replies = [write.thinking("Easy."), say("Written.")];
    let name = world.converse_in_editor("--model haiku", &["write it"], replies);
    assert_eq!(world.session_names(), [name.as_str()]);
    world.chat(&format!("resume {name} -p 'and now?'"), [say("Nothing.")]).ok();
    assert!(world.model.last_request().model().contains("haiku"));
    world.run(&format!("resume {name} -p /compact")).ok();

    let mut editor = world.editor("");
    let listed = editor.call("session/list", json!({"cwd": world.project}))["result"].take();
    assert_eq!(listed["sessions"][0]["title"], name);
    let elsewhere = editor.call("session/list", json!({"cwd": world.tmp}));
    assert_eq!(elsewhere["result"]["sessions"], json!([]));
    let session = listed["sessions"][0]["sessionId"].as_str().unwrap();
    // The second load finds it open.
    for _ in 0..2 {
        editor.heard.clear();
        assert!(editor.open("session/load", Some(session))["error"].is_null());
        assert_eq!(editor.text("user_message_chunk"), "write itand now?");
        assert_eq!(editor.text("agent_thought_chunk"), "Easy.");
        assert!(editor.text("agent_message_chunk").contains("Written.Nothing."));
        assert_eq!(editor.updates("tool_call_update")[0]["content"][0]["newText"], "hi\n");
    }
    world.run(&format!("resume {name} -p 'me too'")).exits(1);

    assert!(editor.call("session/close", json!({"sessionId": session}))["error"].is_null());
    assert_eq!(editor.prompt(session, "closed")["error"]["code"], -32002);
    world.chat(&format!("resume {name} -p 'me now'"), [say("Yes.")]).ok();
    editor.heard.clear();
    editor.open("session/resume", Some(session));
    world.model.script([say("Back.")]);
    editor.prompt(session, "back again");
    assert_eq!(editor.text("user_message_chunk"), "");
    assert!(world.model.last_request().text().contains("me now"));
    let commands = &editor.updates("available_commands_update")[0]["availableCommands"];
    assert!(commands.as_array().unwrap().iter().any(|command| command["name"] == "compact"));
    assert!(commands.as_array().unwrap().iter().all(|command| command["name"] != "copy"));
}

#[test]
fn the_editors_mcp_servers_are_settings_of_this_run_alone() {
    let world = World::new();
    let mut editor = world.editor("");
    let env = json!([{"name": "TOKEN", "value": "editor-secret"}]);
    let servers = json!([
        {"name": "piped", "command": "/bin/true", "args": ["--editor-argument"], "env": env},
        {"name": "hosted", "type": "http", "url": world.model.url() + "/mcp", "headers": env},
    ]);
    let opened = editor.call("session/new", json!({"cwd": world.project, "mcpServers": servers}));
    let session = opened["result"]["sessionId"].as_str().unwrap();
    world.model.script([say("Hello.")]);
    editor.prompt(session, "hello");
    editor.prompt(session, "/explain");
    let shown = editor.text("agent_message_chunk");
    assert!(shown.contains("mcpServers.piped") && shown.contains("mcpServers.hosted"), "{shown}");
    editor.quit();
    assert_eq!(world.files_holding("editor-secret"), [] as [std::path::PathBuf; 0]);
    let explained = world.run(&format!("explain {}", world.session_names()[0])).ok();
    assert!(!explained.stdout.contains("mcpServers"), "{}", explained.stdout);
}

/// What clyde prints for these lines, without the client library.
fn exchange(command: &mut std::process::Command, lines: &[String]) -> Vec<Value> {
    let run = Run::with_stdin(command, lines.join("\r\n")).ok();
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn request(id: u32, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

#[test]
fn bad_messages_get_errors_and_an_unused_session_leaves_nothing() {
    let world = World::new();
    let lines = [
        "{not json".into(),
        String::new(),
        "[1]".into(),
        json!({"jsonrpc": "2.0", "method": "unknown/notification"}).to_string(),
        request(1, "unknown/method", json!({})),
        request(2, "session/new", json!({"cwd": "relative"})),
        request(3, "session/new", json!(7)),
        request(4, "session/load", json!({"cwd": world.project, "sessionId": "gone"})),
        request(5, "session/prompt", json!({"sessionId": "gone", "prompt": []})),
        request(6, "session/new", json!({"cwd": world.project})),
    ];
    let heard = exchange(&mut world.command("--acp"), &lines);
    let codes: Vec<_> = heard.iter().filter_map(|line| line["error"]["code"].as_i64()).collect();
    assert_eq!(codes, [-32700, -32600, -32601, -32602, -32602, -32002, -32002]);
    assert!(heard.iter().any(|line| line["id"] == 6 && line["result"]["sessionId"].is_string()));
    assert!(world.session_names().is_empty());
    world.run("--acp -p 'hello there'").exits(2).says("--acp");
}

#[test]
fn no_model_and_an_untrusted_profile_are_errors_that_say_what_to_do() {
    let world = World::new();
    let new = [request(1, "session/new", json!({"cwd": world.project}))];
    let heard = exchange(world.command("--acp").env_remove("ANTHROPIC_API_KEY"), &new);
    assert_eq!(heard[0]["error"]["code"], -32000);
    assert!(heard[0]["error"]["message"].as_str().unwrap().contains("clyde login"));

    world.write(".clyde/settings.toml", "profiles.loose.permissionMode = 'bypassPermissions'");
    let heard = exchange(&mut world.command("--acp --profile loose"), &new);
    assert!(heard[0]["error"]["message"].as_str().unwrap().contains("clyde trust"), "{heard:?}");
}

#[test]
fn a_session_past_the_limit_is_refused() {
    let world = World::plain();
    let mut editor = world.editor("");
    (0..100).for_each(|_| assert!(editor.open("session/new", None)["error"].is_null()));
    let refused = editor.open("session/new", None);
    assert!(refused["error"]["message"].to_string().contains("100 sessions"), "{refused}");
}

#[test]
fn a_thread_reopens_as_the_session_that_it_has_moved_to() {
    let world = World::new();
    world.model.script([say("In the first."), say("In the fork."), say("Still there.")]);
    let mut editor = world.editor("");
    let thread = editor.new_session();
    for text in ["/rename first", "one", "/fork spike", "two"] {
        editor.prompt(&thread, text);
    }
    editor.quit();

    let mut editor = world.editor("");
    editor.open("session/load", Some(&thread));
    editor.prompt(&thread, "three");
    assert!(editor.text("agent_message_chunk").contains("In the fork."));
    world.run("log spike").ok().prints("Still there.");

    // The session that the thread has left can still be opened, as another thread.
    let listed = editor.call("session/list", json!({"cwd": world.project}))["result"].take();
    let first = listed["sessions"].as_array().unwrap().iter().find(|it| it["title"] == "first");
    let other = first.unwrap()["sessionId"].as_str().unwrap();
    editor.heard.clear();
    editor.open("session/load", Some(other));
    assert_eq!(editor.text("agent_message_chunk"), "In the first.");
    editor.call("session/close", json!({"sessionId": other}));

    editor.prompt(&thread, "/resume first");
    editor.heard.clear();
    editor.open("session/load", Some(&thread));
    assert_eq!(editor.text("agent_message_chunk"), "In the first.");
    editor.prompt(&thread, "/resume spike");
    for _ in 0..2 {
        assert!(editor.call("session/delete", json!({"sessionId": thread}))["error"].is_null());
    }
    assert_eq!(world.session_names(), ["first"]);
}
