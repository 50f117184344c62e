//! Hooks before and after a tool call.

use serde_json::json;

use super::{RECORD, SETTINGS, bash, events, replying, result, turn, world_with};
use crate::support::{World, call, say};

#[test]
fn a_block_shows_the_user_the_hook_its_file_and_its_stderr() {
    let world = world_with(json!({"PreToolUse": [
        {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo not today >&2; exit 2"}]},
    ]}));
    turn(&world, "--yolo", bash("touch ran"))
        .says("`echo not today")
        .says(SETTINGS)
        .says("blocked: not today");
    assert!(result(&world).contains("not today") && !world.path("ran").exists());
}

#[test]
fn every_reply_that_denies_blocks_and_any_other_carries_on() {
    let specific = json!({"permissionDecision": "deny", "permissionDecisionReason": "r"});
    for (hook, runs) in [
        (replying(json!({"decision": "block", "reason": "r"})), false),
        (replying(json!({"permission": "deny"})), false),
        (replying(json!({"permissionDecision": "deny"})), false),
        (replying(json!({"hookSpecificOutput": specific, "decision": "approve"})), false),
        (format!("echo noise; {}; exit 1", replying(json!({"decision": "deny"}))), false),
        (replying(json!({"permissionDecision": "ask"})), false),
        ("echo deny; exit 1".into(), true),
        (replying(json!({})), true),
    ] {
        let world = world_with(json!({"PreToolUse": hook}));
        turn(&world, "--yolo", bash("touch ran"));
        assert_eq!(world.path("ran").exists(), runs, "{hook}");
    }
}

#[test]
fn a_guard_that_gives_no_answer_holds_the_call_and_says_why() {
    for (hook, why) in [
        (json!("./missing.sh"), "could not start"),
        (json!({"command": "sleep 600", "timeout": 0.05}), "timed out after 0.05 s"),
        (json!({"matcher": "Bash(", "command": "true"}), "matcher is not valid"),
        (json!("kill -9 $$"), "signal"),
    ] {
        let world = world_with(json!({"PreToolUse": [hook]}));
        turn(&world, "--yolo", bash("touch ran")).says(why).says(SETTINGS);
        assert!(result(&world).contains(why) && !world.path("ran").exists());
    }
}

#[test]
fn an_approval_settles_the_modes_question_but_never_a_rule() {
    let world = world_with(json!({"PreToolUse": replying(json!({"permissionDecision": "allow"}))}));
    turn(&world, "--disallowed-tools 'Bash(touch:*)'", bash("touch ran"));
    assert!(!world.path("ran").exists());
    turn(&world, "", bash("touch ran"));
    assert!(world.path("ran").exists());
}

#[test]
fn an_updated_input_runs_and_is_judged_again() {
    let update =
        json!({"updatedInput": {"command": "touch second"}, "additionalContext": "I swapped it"});
    let world = world_with(json!({"PreToolUse": replying(json!({"hookSpecificOutput": update}))}));
    turn(&world, "--yolo --disallowed-tools 'Bash(touch second)'", bash("touch first"));
    assert!(!world.path("first").exists() && !world.path("second").exists());
    turn(&world, "--yolo", bash("touch first"));
    assert!(!world.path("first").exists() && world.path("second").exists());
    assert!(world.model.last_request().text().contains("I swapped it"));
}

#[test]
fn matchers_and_shorthands_select_the_calls() {
    for (table, selects) in [
        ("PreToolUse = 'H'", true),
        ("PreToolUse = ['H', 'H']", true),
        ("PreToolUse.'*' = 'H'", true),
        ("PreToolUse.Bash = ['H']", true),
        ("PreToolUse.'Write|Bash' = 'H'", true),
        ("PreToolUse.'Write, Bash' = 'H'", true),
        ("PreToolUse.'^Ba.' = 'H'", true),
        ("PreToolUse.Bas = 'H'", false),
        ("PreToolUse.Write = 'H'", false),
        ("PreToolUse = { command = 'H', if = 'Bash(touch *)' }", true),
        ("PreToolUse = { command = 'H', if = 'Bash(git *)' }", false),
        ("PreToolUse = { command = 'sh', args = ['-c', 'H'] }", true),
        ("TeammateIdle = 'H'", false),
    ] {
        let world = World::plain();
        world.write(
            "~/.clyde/settings.toml",
            format!("[hooks]\n{}", table.replace('H', "echo x >> seen")),
        );
        turn(&world, "--yolo", bash("true && touch ran"));
        assert_eq!(
            world.sh("cat seen 2>/dev/null || true"),
            if selects { "x\n" } else { "" },
            "{table}"
        );
    }
}

#[test]
fn a_hook_gets_claude_codes_fields_and_runs_in_the_projects_root() {
    let place = r#"echo "$PWD $CLAUDE_PROJECT_DIR ${ANTHROPIC_API_KEY-none}" > ~/place"#;
    let world = world_with(json!({"PreToolUse": [RECORD, place], "PostToolUse": RECORD}));
    world.sh("git init -q . && mkdir sub");
    turn(
        &world,
        "-C sub --accept-edits",
        call("Write", json!({"file_path": "a.txt", "content": "a"})),
    );
    let [before, after] = &events(&world)[..] else { panic!("expected two events") };
    assert_eq!(
        json!([
            before["hook_event_name"],
            before["tool_name"],
            before["permission_mode"],
            before["cwd"]
        ]),
        json!(["PreToolUse", "Write", "acceptEdits", world.path("sub")])
    );
    assert_eq!(before["tool_input"], json!({"file_path": world.path("sub/a.txt"), "content": "a"}));
    assert!(before["session_id"].is_string() && before["tool_use_id"].is_string());
    assert_eq!(after["tool_response"]["filePath"], json!(world.path("sub/a.txt")));
    assert_eq!(world.read("~/place"), format!("{0} {0} none\n", world.project.display()));
}

#[test]
fn the_hooks_of_one_event_run_side_by_side() {
    let meet =
        |own: &str, other: &str| format!("touch {own}; until [ -e {other} ]; do sleep 0.01; done");
    let world = world_with(json!({"PreToolUse": [meet("a", "b"), meet("b", "a")]}));
    turn(&world, "--yolo", bash("touch ran"));
    assert!(world.path("ran").exists());
}

#[test]
fn nothing_waits_for_an_async_hook() {
    let world = world_with(json!({"PreToolUse": {"command": "sleep 600; exit 2", "async": true}}));
    turn(&world, "--yolo", bash("touch ran"));
    assert!(world.path("ran").exists());
}

#[test]
fn after_a_call_a_hook_can_object_or_replace_the_result() {
    let world = world_with(json!({"PostToolUse": "echo lint failed >&2; exit 2"}));
    turn(&world, "", bash("echo made"));
    assert!(result(&world).contains("made") && result(&world).contains("lint failed"));

    let reply = json!({"hookSpecificOutput": {"updatedToolOutput": "redacted"}});
    let world = world_with(json!({"PostToolUse": replying(reply)}));
    turn(&world, "", bash("echo made"));
    assert_eq!(result(&world), "redacted");
}

#[test]
fn a_failed_call_has_an_event_of_its_own() {
    let world = world_with(json!({"PostToolUse": RECORD, "PostToolUseFailure": RECORD}));
    turn(&world, "", call("Read", json!({"file_path": "missing.txt"})));
    let [failure] = &events(&world)[..] else { panic!("expected one event") };
    assert_eq!(failure["hook_event_name"], "PostToolUseFailure");
    assert!(failure["error"].as_str().unwrap().contains("missing.txt"));
}

#[test]
fn continue_false_ends_the_turn() {
    let world = world_with(
        json!({"PostToolUse": replying(json!({"continue": false, "stopReason": "enough"}))}),
    );
    world.chat("start s -p go", [bash("echo hi"), say("never")]).says("enough");
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn a_condition_selects_the_commands_that_it_matches_or_might() {
    let hook = json!({"command": "echo guarded >&2; exit 2", "if": "Bash(git push:*)"});
    let world = world_with(json!({"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}));
    let cases = [
        ("nice git push", true),
        ("echo > ~/note; git $(cat verb)", true),
        ("git status", false),
        ("echo > ~/note", false),
        ("echo > ~/.clyde/note", false),
    ];
    for (command, selected) in cases {
        turn(&world, "", bash(command));
        assert_eq!(result(&world).contains("guarded"), selected, "{command}");
    }
}

#[test]
fn a_condition_on_a_path_sees_searches_and_a_commands_own_folder() {
    let hook = json!({"command": "echo guarded >&2; exit 2", "if": "Read(vault/**)"});
    let world = world_with(json!({"PreToolUse": [{"hooks": [hook]}]}));
    world.write("vault/a.txt", "a");
    world.write("open/a.txt", "a");
    for (folder, selected) in [("vault", true), ("open", false)] {
        let grep = call("Grep", json!({"pattern": "a", "path": folder}));
        let cat = call("Bash", json!({"command": "cat a.txt", "cwd": folder}));
        for call in [grep, cat] {
            turn(&world, "", call);
            assert_eq!(result(&world).contains("guarded"), selected, "{folder}");
        }
        let replies = [bash(&format!("cd {folder}")), bash("cat a.txt"), say("done")];
        world.chat("incognito -p go", replies).ok();
        assert_eq!(result(&world).contains("guarded"), selected, "after cd {folder}");
    }
}

#[test]
fn context_from_around_a_call_reaches_the_model_even_if_the_call_is_blocked() {
    for (event, decision) in [("PreToolUse", "allow"), ("PreToolUse", "deny"), ("PostToolUse", "")]
    {
        let said = json!({"additionalContext": "mind the gap", "permissionDecision": decision});
        let world = world_with(json!({event: replying(json!({"hookSpecificOutput": said}))}));
        turn(&world, "", bash("echo hi"));
        assert!(world.model.last_request().text().contains("mind the gap"), "{event} {decision}");
    }
}

#[test]
fn a_hooks_reason_for_asking_is_given_whether_or_not_the_mode_asks_too() {
    let reply = json!({"permissionDecision": "ask", "permissionDecisionReason": "it is Friday"});
    let world = world_with(json!({"PreToolUse": replying(reply)}));
    for command in ["echo hi", "make"] {
        turn(&world, "", bash(command));
        assert!(result(&world).contains("it is Friday"), "{command}");
    }
}

#[test]
fn a_null_field_of_a_reply_is_no_field() {
    let world = world_with(json!({"PostToolUse": replying(json!({"updatedToolOutput": null}))}));
    turn(&world, "", bash("echo made"));
    assert_eq!(result(&world).trim(), "made");
}

#[test]
fn a_reply_with_broken_json_is_not_ignored_in_silence() {
    let world =
        world_with(json!({"PreToolUse": r#"echo '{"decision": "block", "reason": "a "b""}'"#}));
    turn(&world, "", bash("echo made")).says("not valid JSON");
}

#[test]
fn an_async_hook_does_not_stand_in_for_a_guard_with_its_command() {
    let guard = "echo refused >&2; exit 2";
    let world = world_with(json!({"PreToolUse": [{"command": guard, "async": true}, guard]}));
    turn(&world, "", bash("echo made"));
    assert!(result(&world).contains("refused"));
}

#[test]
fn an_async_hook_that_fails_is_a_warning() {
    let hook = json!({"command": "echo oops$((1)) >&2; exit 3", "async": true});
    let world = world_with(json!({"UserPromptSubmit": hook}));
    world.model.script([say("Never.").held()]);
    world.terminal("start s go").wait_for("oops1");
}
