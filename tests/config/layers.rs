//! Files, variables and flags, and the spellings that they may use.

use serde_json::json;

use super::{LOCAL, PROJECT, USER, explain, spec};
use crate::support::{Run, World, say};

#[test]
fn each_layer_beats_those_below_and_is_named_as_the_origin() {
    let world = World::plain();
    let winner = |variable: &str, flags: &str| {
        let mut command = world.command(&format!("explain --json {flags}"));
        let shown = Run::of(command.env("CLYDE_MODEL", variable)).ok().json();
        json!([shown["spec"]["model"], shown["origins"]["model"]["layer"]])
    };
    world.write("~/.clyde/config.json", r#"{"model": "a:1", "profiles": {"p": {"model": "a:7"}}}"#);
    assert_eq!(winner("", ""), json!(["a:1", "user"]));
    world.write("~/.clyde/settings.json", r#"{"model": "a:2"}"#);
    assert_eq!(winner("", ""), json!(["a:2", "user"]));
    for (file, model, layer) in
        [(USER, "a:3", "user"), (PROJECT, "a:4", "project"), (LOCAL, "a:5", "local")]
    {
        world.write(file, format!("model = '{model}'"));
        assert_eq!(winner("", ""), json!([model, layer]));
        assert_eq!(explain(&world, "")["origins"]["model"]["file"], json!(world.path(file)));
    }
    assert_eq!(winner("a:6", ""), json!(["a:6", "env"]));
    assert_eq!(winner("a:6", "--profile p"), json!(["a:7", "profile"]));
    assert_eq!(winner("a:6", "--profile p --model a:8")[0], "a:8");
}

#[test]
fn guards_accumulate_and_allowed_tools_replaces_only_the_profiles_list() {
    let world = World::plain();
    world.write(
        USER,
        "permissions = { allow = ['Bash(ls)'], deny = ['Bash(a)'] }
         profiles.p.permissions = { allow = ['Bash(make)'], deny = ['Bash(c)'] }",
    );
    world.write(PROJECT, "permissions.deny = ['Bash(b)', 'Bash(a)']");
    let shown = spec(&world, "--profile p --allowed-tools Read --disallowed-tools Write");
    assert_eq!(shown["permissions"]["allow"], json!(["Bash(ls)", "Read"]));
    assert_eq!(shown["permissions"]["deny"], json!(["Bash(a)", "Bash(b)", "Bash(c)", "Write"]));
}

#[test]
fn other_spellings_mean_the_same() {
    let world = World::plain();
    for (written, pointer, meant) in [
        ("permissions.defaultMode = 'ask'", "/permissionMode", json!("default")),
        ("permissions.defaultMode = 'allow'", "/permissionMode", json!("allIn")),
        ("permissions.defaultMode = 'deny'", "/permissionMode", json!("dontAsk")),
        ("permissions.defaultMode = 'plan'", "/permissionMode", json!("plan")),
        ("permissionMode = 'accept-edits'", "/permissionMode", json!("acceptEdits")),
        ("permissionMode = 'hold'", "/permissionMode", json!("default")),
        ("model = 'Sonnet'", "/model", json!("sonnet")),
        ("effort = 'High'", "/effort", json!("high")),
        ("sandbox = 'off'", "/sandbox/enabled", json!(false)),
        ("sandbox = false", "/sandbox/enabled", json!(false)),
        ("sandbox = 'no-network'", "/sandbox/network", json!(false)),
        ("context = 'one, two'", "/context", json!(["one, two"])),
        ("tools = 'Read, Grep'", "/tools", json!(["Read", "Grep"])),
        ("timeLimit = '1h 30m'", "/timeLimit", json!(5400.0)),
        ("timeLimit = 90", "/timeLimit", json!(90.0)),
        ("maxCost = 2", "/maxCost", json!(2.0)),
        ("maxCost = '0.1'", "/maxCost", json!(0.1)),
        ("data.timeoutSeconds = ' 90'", "/data/timeoutSeconds", json!(90)),
        ("checks = 'off'", "/checks/enabled", json!(false)),
        ("session.trace = 'Off'", "/session/trace", json!(false)),
        ("fast = 'true'", "/model", json!("haiku")),
        ("'$schema' = 'schema.json'\nfast = true", "/effort", json!("low")),
    ] {
        world.write(USER, written);
        let run = world.run("explain --json").ok();
        assert_eq!(run.json()["spec"].pointer(pointer), Some(&meant), "{written}");
        assert_eq!(run.stderr, "", "{written}");
    }
}

#[test]
fn a_selection_takes_names_in_any_case() {
    let world = World::plain();
    world.write(USER, "tools = ['bash', 'READ']");
    world.chat("-p hi", [say("ok")]).ok();
    assert_eq!(world.model.last_request().tool_names(), ["Bash", "Read"]);
}

#[test]
fn a_projects_config_json_is_a_file_of_its_layer() {
    let world = World::plain();
    let profile = json!({"model": "haiku", "permissionMode": "bypassPermissions"});
    world.write(".clyde/config.json", json!({"profiles": {"spike": profile}}).to_string());
    let shown = spec(&world, "--profile spike");
    assert_eq!(json!([shown["model"], shown["permissionMode"]]), json!(["haiku", "default"]));
    world.run("trust --yes").ok();
    assert_eq!(spec(&world, "--profile spike")["permissionMode"], "bypassPermissions");
}

#[test]
fn variables_turn_features_off_and_a_wrong_one_is_named() {
    let world = World::plain();
    let mut command = world.command("explain --json");
    command.envs(["CLYDE_TRACE", "CLYDE_MAP", "CLYDE_CHECKS"].map(|name| (name, "off")));
    let shown = Run::of(&mut command).ok().json();
    for pointer in ["/spec/session/trace", "/spec/map/enabled", "/spec/checks/enabled"] {
        assert_eq!(shown.pointer(pointer), Some(&json!(false)));
    }
    Run::of(command.env("CLYDE_EFFORT", "huge")).exits(2).says("CLYDE_EFFORT").says("huge");
}

#[test]
fn a_file_that_is_wrong_stops_the_launch_with_its_line_and_cause() {
    for (file, text, line, cause) in [
        (PROJECT, "model = 'a'\n\neffort = \n", 3, "string"),
        (PROJECT, "# note\n[permissions]\ndeny = 3\n", 3, "permissions.deny"),
        (USER, "[profiles.p]\nmodel = 'a'\npermissionMode = 'wild'\n", 3, "not a mode"),
        (USER, "\ntimeLimit = '-5m'", 2, "length of time"),
        (USER, "\ntimeLimit = '3700d'", 2, "ten years"),
        (USER, "\n[[hooks.Stop]]\ntype = 'command'", 2, "no `command`"),
        ("~/.clyde/settings.json", "{\n\"model\": \"a\"\n\"effort\": \"low\"}", 3, "expected"),
        (
            ".clyde/settings.json",
            "{\n\"model\": \"a\",\n\"maxTurns\": \"many\"}",
            3,
            "`maxTurns`: expected a whole number",
        ),
        (".clyde/settings.json", "{\n  // why\n}", 2, "cannot hold comments"),
        (
            ".clyde/settings.json",
            "{\"permissions\": {\"deny\": [\"Bash\"]},\n\"permissions\": {}}",
            2,
            "duplicate entry with key \"permissions\"",
        ),
        (".claude/settings.json", "{\n\"permissions\": ", 2, "EOF"),
    ] {
        let world = World::plain();
        world.write(file, text);
        let place = format!("{}:{line}:", world.path(file).display());
        world.run("start s -p hi").exits(2).says(&place).says(cause);
        assert!(world.model.requests().is_empty());
    }
}

#[test]
fn an_unknown_key_is_warned_of_with_the_nearest_known_one() {
    let world = World::plain();
    world.write(
        USER,
        "modle = 'a'\ndeny = ['Bash']\n[providers.x]\nbaseURL = 'u'\n[hooks]\nPreTolUse = 'x'",
    );
    let run = world.run("explain").ok().says("settings.toml:1: `modle`").says("`model`?");
    run.says("`permissions.deny`?")
        .says(":4: `providers.x.baseURL`")
        .says("`baseUrl`?")
        .says("`PreToolUse`?");
}

#[test]
fn files_saved_on_windows_read_like_clean_ones() {
    let world = World::plain();
    world.write("~/.clyde/settings.json", "\u{feff}{\r\n\"effort\": \"high\"\r\n}\r\n");
    world.write(PROJECT, "\u{feff}context = '''\r\na\r\nb'''\r\n");
    world.write(LOCAL, "");
    let shown = spec(&world, "");
    assert_eq!((&shown["effort"], &shown["context"]), (&json!("high"), &json!(["a\nb"])));
}

#[test]
fn with_claude_code_off_its_deny_and_ask_rules_hold_and_its_allow_rules_do_not() {
    let world = World::plain();
    world.write("~/.clyde/settings.toml", "claudeCode = false");
    let settings = json!({"theme": 1, "permissions": {"deny": ["Bash(a)"], "allow": ["Bash"], "defaultMode": "auto"}});
    world.write("~/.claude/settings.json", settings.to_string());
    world.write(".claude/settings.local.json", r#"{"permissions": {"ask": ["Bash(b)"]}}"#);
    let rules = &spec(&world, "")["permissions"];
    assert_eq!(
        json!([rules["deny"], rules["ask"], rules["allow"]]),
        json!([["Bash(a)"], ["Bash(b)"], []])
    );
}

#[test]
fn no_higher_layer_turns_bypass_back_on() {
    let world = World::plain();
    world.write(
        USER,
        "permissions.disableBypassPermissionsMode = 'disable'
         [profiles.p]
         permissionMode = 'bypassPermissions'
         permissions.disableBypassPermissionsMode = false",
    );
    world.run("explain --yolo --profile p").exits(2).says("disableBypassPermissionsMode");
    assert_eq!(spec(&world, "--profile p")["permissionMode"], "default");
}

#[test]
fn secrets_are_masked_wherever_settings_are_shown() {
    let world = World::plain();
    world.write(
        USER,
        "env.TOKEN = 'hunter2'
         providers.x = { baseUrl = 'http://me:hunter2@127.0.0.1/?key=hunter2', headers.K = 'hunter2' }
         mcpServers.env = { command = 'server', env.K = 'hunter2', oauth.clientSecret = 'hunter2' }
         hooks.Stop = { command = 'true', env.K = 'hunter2' }",
    );
    for line in
        ["explain", "explain --json", "config get", "config get --user", "hooks list --json"]
    {
        let run = world.run(line).ok().prints("***");
        assert!(!run.stdout.contains("hunter2"), "{line}: {}", run.stdout);
    }
}

#[test]
fn styles_come_by_name_built_in_or_inline() {
    let world = World::plain();
    world.write(".claude/output-styles/pirate.md", "---\nname: Sea Dog\n---\nSay arr.");
    world.write("~/.clyde/output-styles/pirate.md", "Say ahoy.");
    world.write("~/.claude/output-styles/poet.md", "Rhyme it.");
    for (style, text) in [
        ("pirate", "Say arr."),
        ("'Sea Dog'", "Say arr."),
        ("poet", "Rhyme it."),
        ("Learning", "TODO(human)"),
        ("'Use bullet points'", "Use bullet points"),
    ] {
        world.run(&format!("explain --prompt --output-style {style}")).ok().prints(text);
    }
    world.run("explain --output-style explanatory").ok().says("did you mean `Explanatory`?");
}

#[test]
fn a_prompt_file_is_read_from_the_projects_root_and_a_missing_one_is_named() {
    let world = World::new();
    world.write(PROJECT, "appendSystemPromptFile = 'prompts/a.md'");
    world.run("explain").exits(2).says("prompts/a.md").says("appendSystemPromptFile");
    world.write("prompts/a.md", "Mind the gap.");
    world.chat("-C prompts start s -p hi", [say("ok")]).ok();
    assert!(world.model.last_request().system().contains("Mind the gap."));
}

#[test]
fn a_declaration_joins_a_new_session_and_its_later_guards_reach_it() {
    let world = World::plain();
    world.write(
        PROJECT,
        "[sessions.docs]\nprofile = 'review'\neffort = 'low'\ncontext = 'Docs only.'",
    );
    world.chat("start docs --effort high -p hi", [say("ok")]).ok();
    world.write(PROJECT, "[sessions.docs]\npermissions.deny = ['WebFetch']");
    let shown = spec(&world, "docs");
    assert_eq!(
        json!([
            shown["permissionMode"],
            shown["effort"],
            shown["context"],
            shown["permissions"]["deny"]
        ]),
        json!(["plan", "high", ["Docs only."], ["WebFetch"]])
    );
}

#[test]
fn settings_past_a_limit_are_refused() {
    let world = World::plain();
    let hooks = |count| format!("hooks.Stop = [{}]", "'true', ".repeat(count));
    let matcher = |bytes| format!("hooks.PreToolUse.{} = 'true'", "x".repeat(bytes));
    let profiles = |count| (0..count).map(|n| format!("[profiles.p{n}]\n")).collect::<String>();
    for (most, too_much, cause) in [
        (hooks(1_000), hooks(1_001), "over 1000 hooks"),
        (matcher(16_384), matcher(16_385), "over 16 KiB"),
        (profiles(5_000), profiles(5_001), "over 5000 profiles"),
    ] {
        world.write(USER, most);
        world.run("explain").ok();
        world.write(USER, too_much);
        world.run("explain").exits(2).says(cause).says("settings.toml");
    }
}
