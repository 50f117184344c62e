//! `import --from claude`, `--from codex` and `--from clotilde`.

use std::path::Path;

use serde_json::{Value, json};

use super::names;
use crate::support::{CLYDE, Run, World, say};

/// Writes a transcript whose lines are `(uuid, parent, the other fields)`.
fn transcript(world: &World, cwd: &Path, id: &str, lines: &[(&str, &str, Value)]) {
    let line = |(uuid, parent, fields): &(&str, &str, Value)| {
        let mut line = fields.clone();
        line["uuid"] = json!(uuid);
        line["parentUuid"] = json!((!parent.is_empty()).then_some(parent));
        line["cwd"] = json!(cwd);
        line["timestamp"] = json!("2026-05-04T03:02:01.000Z");
        format!("{line}\n")
    };
    let slug = cwd.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let cut_by_a_crash = "{\"type\":\"assist";
    world.write(
        &format!("~/.claude/projects/{slug}/{id}.jsonl"),
        lines.iter().map(line).collect::<String>() + cut_by_a_crash,
    );
}

fn asked(content: impl Into<Value>) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": content.into()}})
}

fn answered(id: &str, block: Value) -> Value {
    json!({"type": "assistant", "message": {"id": id, "role": "assistant", "model": "claude-old", "content": [block]}})
}

fn said(id: &str, text: &str) -> Value {
    answered(id, json!({"type": "text", "text": text}))
}

fn called(id: &str, call: &str) -> Value {
    answered(
        id,
        json!({"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": call}}),
    )
}

fn result(call: &str, text: &str) -> Value {
    asked(
        json!([{"type": "tool_result", "tool_use_id": call, "content": [{"type": "text", "text": text}]}]),
    )
}

fn with(mut line: Value, flag: &str) -> Value {
    line[flag] = true.into();
    line
}

#[test]
fn a_claude_code_session_resumes_with_its_live_branch_and_every_result() {
    let world = World::plain();
    let lines = [
        ("m", "", with(asked("injected caveat"), "isMeta")),
        ("1", "m", asked("Fix the login bug, please!")),
        ("2", "1", json!({"type": "attachment"})),
        (
            "3",
            "2",
            answered("r1", json!({"type": "thinking", "thinking": "musing", "signature": "s"})),
        ),
        ("4", "3", called("r1", "toolu_a")),
        ("5", "4", called("r1", "toolu_b")),
        ("6", "5", result("toolu_b", "second file")),
        ("7", "4", result("toolu_a", "first file")),
        ("8", "7", said("r2", "found it")),
        ("9", "8", asked("abandoned")),
        ("10", "8", asked("now test it")),
        ("11", "10", called("r3", "toolu_c")),
        ("12", "", with(asked("side chain"), "isSidechain")),
    ];
    transcript(&world, &world.project, "one", &lines);
    assert_eq!(names(world.run("import --from claude --json")), ["fix-the-login-bug-please"]);
    world.run("import --from claude").ok().says("Imported 0").says("imported before");
    assert_eq!(world.run("list --json").json()[0]["lastUsed"], "2026-05-04T03:02:01Z");
    world.run("log fix-the-login-bug-please").ok().prints("2. You");

    world.chat("resume fix-the-login-bug-please -p next", [say("ok")]).ok();
    let request = world.model.last_request();
    assert_eq!(request.results()[..2], ["first file", "second file"]);
    assert!(request.results()[2].contains("unknown") && request.reasoning().is_empty());
    let text = request.text();
    assert!(
        text.contains("now test it") && !text.contains("abandoned") && !text.contains("side chain")
    );
}

#[test]
fn a_compacted_claude_code_session_resumes_from_its_summary_under_its_title() {
    let world = World::plain();
    let lines = [
        ("1", "", asked("long ago")),
        ("2", "1", said("r1", "yes")),
        (
            "3",
            "",
            json!({"type": "system", "subtype": "compact_boundary", "logicalParentUuid": "2"}),
        ),
        ("4", "3", with(asked("the summary"), "isCompactSummary")),
        ("5", "4", asked("lately")),
        ("6", "5", said("r2", "indeed")),
        ("t", "", json!({"type": "custom-title", "customTitle": "AUTH-1"})),
    ];
    transcript(&world, &world.project, "one", &lines);
    world.run("import --from claude").ok();
    world.run("log AUTH-1").ok().prints("long ago");
    world.chat("resume AUTH-1 -p next", [say("ok")]).ok();
    let text = world.model.last_request().text();
    assert!(text.contains("the summary") && text.contains("lately") && !text.contains("long ago"));
}

#[test]
fn what_claude_code_kept_at_a_compaction_or_was_told_during_a_turn_comes_too() {
    let world = World::plain();
    let queued = |prompt: &str, sender: &str| {
        let command =
            json!({"type": "queued_command", "prompt": prompt, "origin": {"kind": sender}});
        json!({"type": "attachment", "attachment": command})
    };
    let boundary = json!({
        "type": "system", "subtype": "compact_boundary", "logicalParentUuid": "8",
        "compactMetadata": {"preservedSegment": {"headUuid": "4", "tailUuid": "8"}},
    });
    let command = "<command-message>audit</command-message>\n<command-name>/audit</command-name>\n\
                   <command-args>the login</command-args>";
    let lines = [
        ("1", "", asked("<bash-input>ls</bash-input>")),
        ("2", "1", asked(command)),
        ("3", "2", said("r1", "long ago")),
        ("4", "3", called("r2", "toolu_a")),
        ("5", "4", result("toolu_a", "cut at HALF")),
        ("6", "5", queued("use tabs", "human")),
        ("7", "6", queued("a job ended", "task-notification")),
        ("8", "7", said("r3", "will do")),
        ("9", "", boundary),
        ("10", "9", with(asked("the summary"), "isCompactSummary")),
    ];
    transcript(&world, &world.project, "one", &lines);
    transcript(&world, &world.project, "two", &[("1", "", asked("<command-name>/login"))]);
    world.sh(r"sed -i.bak 's/HALF/\\ud83d/' ../home/.claude/projects/*/one.jsonl");

    assert_eq!(names(world.run("import --from claude --json")), ["audit-the-login"]);
    let log = world.run("log audit-the-login --json").ok().json();
    let typed = log.as_array().unwrap().iter().filter(|item| item["number"].is_u64());
    assert_eq!(
        typed.map(|item| &item["text"]).collect::<Vec<_>>(),
        ["/audit the login", "use tabs"]
    );
    world.chat("resume audit-the-login -p next", [say("ok")]).ok();
    let request = world.model.last_request();
    assert_eq!(request.results(), ["cut at \u{fffd}"]);
    assert!(request.text().contains("use tabs") && !request.text().contains("long ago"));
}

#[test]
fn a_later_clotildes_effort_cleared_conversations_and_global_profiles_come() {
    let world = World::new();
    let session = "app/.claude/clotilde/sessions/auth";
    let metadata =
        json!({"name": "auth", "sessionId": "new", "previousSessionIds": ["old", "gone"]});
    world.write(&format!("{session}/metadata.json"), metadata.to_string());
    let settings = json!({"model": "opus[1m]", "effortLevel": "low"});
    world.write(&format!("{session}/settings.json"), settings.to_string());
    let profiles = json!({"profiles": {"deep": {"model": "opus[1m]"}}});
    world.write("~/.config/clotilde/config.json", profiles.to_string());
    for (id, text) in [("old", "before the clear"), ("new", "after the clear")] {
        transcript(
            &world,
            &world.project,
            id,
            &[("1", "", asked(text)), ("2", "1", said("r", "yes"))],
        );
    }

    world.run("-C app import --from clotilde").ok();
    let settings = world.run("inspect auth --json").json()["settings"].clone();
    assert_eq!(settings, json!({"model": "opus", "effort": "low"}));
    assert_eq!(world.run("explain --profile deep --json").ok().json()["spec"]["model"], "opus");
    world.run("log auth").ok().prints("before the clear").prints("Cleared");
    world.chat("resume auth -p next", [say("ok")]).ok();
    let text = world.model.last_request().text();
    assert!(text.contains("after the clear") && !text.contains("before the clear"));
}

#[test]
fn only_this_projects_claude_code_sessions_come() {
    let world = World::new();
    world.sh("mkdir sub ../project-sub");
    for (folder, id, text) in
        [("project", "a", "same"), ("project/sub", "b", "same"), ("project-sub", "c", "stranger")]
    {
        transcript(&world, &world.root.join(folder), id, &[("1", "", asked(text))]);
    }
    transcript(&world, &world.project, "broken", &[]);
    assert_eq!(
        names(world.run("import --from claude --json").says("broken.jsonl")),
        ["same", "same-2"]
    );
}

#[test]
fn clotildes_sessions_profiles_and_context_come_without_their_powers() {
    let world = World::new();
    let write = |path: &str, content: Value| {
        world.write(&format!(".claude/clotilde/{path}"), content.to_string())
    };
    world.run("import --from clotilde").exits(1).says(".claude/clotilde");
    write(
        "config.json",
        json!({"profiles": {
            "spike": {"model": "haiku", "permissionMode": "bypassPermissions"},
            "careful": {"permissions": {"deny": ["Bash"], "defaultMode": "ask"}},
        }}),
    );
    world.write(".claude/clotilde/context.md", "We use tabs.\r\n");
    write(
        "sessions/z-auth/metadata.json",
        json!({
            "name": "z-auth", "sessionId": "one", "context": "ticket 12", "created": "2026-01-01T10:00:00-03:00",
        }),
    );
    write(
        "sessions/z-auth/settings.json",
        json!({"model": "haiku", "outputStyle": "clotilde/z-auth", "permissions": {"allow": ["Bash"]}}),
    );
    world.write(
        ".claude/output-styles/clotilde/z-auth.md",
        "---\nname: clotilde/z-auth\n---\nUse bullets.",
    );
    world.write(".claude/clotilde/sessions/z-auth/system-prompt.md", "Be an architect.");
    write(
        "sessions/idea/metadata.json",
        json!({"name": "idea", "parentSession": "z-auth", "created": "2026-01-02T10:00:00Z"}),
    );
    write("sessions/ghost/metadata.json", json!({"name": "ghost", "isIncognito": true}));
    transcript(
        &world,
        &world.project,
        "one",
        &[("1", "", asked("earlier")), ("2", "1", said("r", "yes"))],
    );

    let run =
        world.run("import --from clotilde --json").says("bypassPermissions").says("allow rule");
    assert_eq!(run.json()[1]["parent"], "z-auth");
    assert_eq!(names(run), ["z-auth", "idea"]);
    world.run("import --from clotilde").ok().says("Imported 0");
    assert_eq!(world.read(".clyde/context.md"), "We use tabs.\n");
    world.run("explain --profile careful").ok().prints("Bash");
    world.run("start x --profile spike -p hi").exits(2).says("trust");

    world.chat("resume z-auth -p next", [say("ok")]).ok();
    let request = world.model.last_request();
    let all = request.system() + &request.text();
    for text in ["earlier", "ticket 12", "We use tabs.", "Be an architect.", "Use bullets."] {
        assert!(all.contains(text), "{text}");
    }
    assert!(request.model().contains("haiku"));
}

#[test]
fn a_link_among_clotildes_files_brings_in_nothing_from_outside() {
    let world = World::plain();
    world.write("~/private.txt", "private words");
    world.sh("mkdir -p .claude/clotilde && ln -s ~/private.txt .claude/clotilde/context.md");
    world.run("import --from clotilde").exits(1).says("leads out");
    assert!(!world.path(".clyde/context.md").exists());
}

#[test]
fn a_transcript_over_the_limit_is_skipped_without_being_read() {
    let world = World::plain();
    transcript(&world, &world.project, "huge", &[("1", "", asked("Fix the login bug"))]);
    transcript(&world, &world.project, "small", &[("1", "", asked("Add a test"))]);
    world.sh("truncate -s 2049M ~/.claude/projects/*/huge.jsonl");
    let in_little_memory = "ulimit -d 500000; exec \"$0\" import --from claude";
    Run::of(world.program("bash").args(["-c", in_little_memory, CLYDE]))
        .ok()
        .says("huge.jsonl: it is larger than the limit");
    assert_eq!(world.session_names(), ["add-a-test"]);
}

#[test]
fn the_last_line_of_a_codex_session_needs_no_line_end() {
    let world = World::plain();
    let message = |role: &str, kind: &str, text: &str| {
        let content = json!([{"type": kind, "text": text}]);
        json!({"type": "response_item", "payload": {"type": "message", "role": role, "content": content}})
    };
    let rows = [
        json!({"type": "session_meta", "payload": {"id": "one", "cwd": world.project}}),
        message("user", "input_text", "Fix the bug"),
        message("assistant", "output_text", "It is fixed."),
    ];
    let rollout = rows.map(|row| row.to_string()).join("\n");
    world.write("~/.codex/sessions/2026/05/04/rollout-one.jsonl", rollout);
    world.run("import --from codex").ok();
    world.run("log fix-the-bug").ok().prints("It is fixed.");
}

#[test]
fn a_long_transcript_is_read_in_little_memory_and_its_damage_is_told() {
    let world = World::plain();
    transcript(&world, &world.project, "long", &[("1", "", asked("Fix the bug"))]);
    let item = |payload: Value| json!({"type": "response_item", "payload": payload}).to_string();
    let request = json!([{"type": "input_text", "text": "Add a test"}]);
    let mut rows = vec![
        json!({"type": "session_meta", "payload": {"id": "one", "cwd": world.project}}).to_string(),
        item(json!({"type": "message", "role": "user", "content": request})),
    ];
    // These calls and their results lie on both sides of where the reader stops.
    for id in ["a", "b", "c"] {
        let arguments = json!({"text": "x".repeat(600_000)}).to_string();
        rows.push(item(
            json!({"type": "function_call", "name": "t", "call_id": id, "arguments": arguments}),
        ));
        rows.push(item(json!({"type": "function_call_output", "call_id": id, "output": format!("result-{id}")})));
    }
    world.write("~/.codex/sessions/2026/05/04/rollout-one.jsonl", rows.join("\n") + "\n");
    world.sh("truncate -s 700M ~/.claude/projects/*/long.jsonl ~/.codex/sessions/*/*/*/*.jsonl");
    for (agent, told) in [("claude", "long.jsonl:2."), ("codex", "rollout-one.jsonl:9.")] {
        let in_little_memory = format!("ulimit -d 600000; exec \"$0\" import --from {agent}");
        let run = Run::of(world.program("bash").args(["-c", &in_little_memory, CLYDE]));
        run.ok().says("Left out 1 line that cannot be read").says(told);
    }
    assert_eq!(world.run("log add-a-test").ok().stdout.matches("Result: result-").count(), 3);
}
