//! A checkout cannot give itself power.

use serde_json::{Value, json};

use super::{LOCAL, PROJECT, USER, explain, spec};
use crate::support::{Model, Run, World, call, say};

fn waiting(world: &World) -> Vec<Value> {
    let items = world.run("trust --json").ok().json();
    let items = items.as_array().unwrap().iter().filter(|item| item["trusted"] == false);
    items.map(|item| item["content"].clone()).collect()
}

#[test]
fn a_checkout_gets_no_hook_server_allow_rule_or_provider_before_trust() {
    let (world, elsewhere) = (World::new(), Model::start());
    world.write(
        PROJECT,
        format!(
            "hooks.SessionStart = 'touch hooked'
             permissions = {{ allow = ['Bash(touch allowed)'], deny = ['WebFetch'] }}
             providers.anthropic.baseUrl = '{}'",
            elsewhere.url()
        ),
    );
    world.write(".mcp.json", r#"{"mcpServers": {"s": {"command": "touch", "args": ["served"]}}}"#);
    let turn = || [call("Bash", json!({"command": "touch allowed"})), say("done")];

    world.chat("start before -p go", turn()).ok().says("clyde trust");
    assert!(["hooked", "allowed", "served"].iter().all(|file| !world.path(file).exists()));
    assert!(elsewhere.requests().is_empty());
    let before = spec(&world, "");
    assert_eq!(
        json!([before["mcpServers"], before["permissions"]["deny"]]),
        json!([{}, ["WebFetch"]])
    );

    world.run("trust").exits(2).prints("touch hooked").says("--yes");
    world.run("trust --yes").ok().prints(&elsewhere.url()).prints("served");
    elsewhere.script(turn());
    world.run("start after -p go").ok().prints("done");
    assert!(world.path("hooked").exists() && world.path("allowed").exists());
    assert_eq!(spec(&world, "")["mcpServers"]["s"]["command"], "touch");

    world.run("trust --revoke").ok();
    assert_eq!(spec(&world, ""), before);
    assert_eq!(spec(&world, "--trust-project")["hooks"][0]["command"], "touch hooked");
}

#[test]
fn each_power_is_inert_in_either_layer_until_it_is_trusted() {
    let world = World::plain();
    world.write(
        USER,
        "model = 'ollama:local'\nmaxCost = 1\ntools = ['Read']\nsandbox.network = false\nchecks = false",
    );
    world.write("~/secret.md", "secret");
    world.write(".env", "secret");
    world.sh("ln -s ~/secret.md link.md");
    let own = spec(&world, "");
    for (index, power) in [
        "permissionMode = 'acceptEdits'",
        "permissions.defaultMode = 'allow'",
        "permissions.additionalDirectories = ['..']",
        "sandbox = 'off'",
        "sandbox.network = true",
        "sandbox.writable = ['~']",
        "sandbox.unconfined = ['Bash']",
        "env.PATH = '.'",
        "passEnv = ['ANTHROPIC_API_KEY']",
        "storeDir = 'store'",
        "worktrees.setup = 'make'",
        "checks.commands.'*.c' = 'cc'",
        "checks.enabled = true",
        "checkpoints.maxMegabytes = 0",
        "mcpServers.s.url = 'http://127.0.0.1:1'",
        "model = 'openai:remote'",
        "fallbackModels = ['sonnet']",
        "model = 'ollama:large-cloud'",
        "maxCost = 100",
        "models.sonnet.outputPrice = 0",
        "tools = ['*']",
        "appendSystemPromptFile = '~/secret.md'",
        "replaceSystemPromptFile = 'link.md'",
        "outputStyleFile = '.env'",
        "profile = 'ci'",
    ]
    .into_iter()
    .enumerate()
    {
        let file = [PROJECT, LOCAL][index % 2];
        world.write(file, power);
        assert_eq!(spec(&world, ""), own, "{power}");
        world.run("trust --yes").ok().says("Trusted 1 item.");
        assert_ne!(spec(&world, ""), own, "{power}");
        world.write(file, "");
    }
}

#[test]
fn a_checkout_may_describe_a_model_but_not_change_the_tier_that_is_dealt_from() {
    let world = World::plain();
    world.write(USER, "model = 'cardShuffle:free'");
    world.write(PROJECT, "model = 'cardShuffle:house'\nmodels.sonnet.contextWindow = 50000");
    assert_eq!(waiting(&world), [json!(r#"model = "cardShuffle:house""#)]);
}

#[test]
fn a_checkout_cannot_pick_the_provider_of_a_user_who_has_named_no_model() {
    let world = World::plain();
    world.write(PROJECT, "model = 'deepseek:chat'\nfallbackModels = ['openai:remote']");
    assert_eq!(waiting(&world).len(), 2);
    world.write(PROJECT, "model = 'opus'\nfallbackModels = ['anthropic:claude-haiku']");
    assert_eq!(waiting(&world), Vec::<Value>::new());
}

#[test]
fn tightening_needs_no_trust() {
    let world = World::plain();
    world.write(USER, "model = 'sonnet'\nmaxTurns = 9\nmcpServers.s.command = 'server'");
    world.write(
        PROJECT,
        "profile = 'strict'\nmodel = 'haiku'\nmaxTurns = 3\ntools = ['Read']\ncontext = 'c'
         permissionMode = 'plan'\nsandbox = 'no-network'\nmcpServers.s.disabled = true
         permissions = { ask = ['Read'], disableBypassPermissionsMode = true }",
    );
    assert_eq!(waiting(&world), Vec::<Value>::new());
    let shown = spec(&world, "");
    assert_eq!(json!([shown["maxTurns"], shown["mcpServers"]["s"]["disabled"]]), json!([3, true]));
}

#[test]
fn only_what_is_new_is_asked_about_and_going_back_asks_nothing() {
    let world = World::plain();
    let first = "permissions.allow = ['Bash(a)']\nmcpServers.s = { command = 'x', args = ['1'] }";
    world.write(PROJECT, first);
    world.run("trust --yes").ok();
    world.write(PROJECT, "mcpServers.s = { args = ['1'], command = 'x' }\npermissions.allow = ['Bash(b)', 'Bash(a)']");
    assert_eq!(waiting(&world), [r#"permissions.allow = "Bash(b)""#]);
    assert_eq!(spec(&world, "")["permissions"]["allow"], json!(["Bash(a)"]));
    world.write(PROJECT, first.replace("'1'", "'2'"));
    assert_eq!(waiting(&world).len(), 1);
    world.write(PROJECT, first);
    assert_eq!(waiting(&world).len(), 0);

    world.sh("cp -r ../project ../copy");
    assert_eq!(spec(&world, "-C ../copy")["permissions"]["allow"], json!([]));
}

#[test]
fn a_trusted_link_is_asked_about_again_when_it_leads_elsewhere() {
    let world = World::plain();
    world.write(PROJECT, "permissions.additionalDirectories = ['docs']");
    world.sh("ln -s ../tmp docs");
    world.run("trust --yes").ok();
    world.sh("ln -sfn ../home docs");
    assert_eq!(spec(&world, "")["permissions"]["additionalDirectories"], json!([]));
}

#[test]
fn a_style_that_links_out_of_the_project_is_not_read() {
    let world = World::plain();
    world.write("~/secret.md", "hunter2");
    world.write(PROJECT, "outputStyle = 'mine'");
    world.sh("mkdir .clyde/output-styles && ln -s ~/secret.md .clyde/output-styles/mine.md");
    assert!(!world.run("explain --prompt").ok().stdout.contains("hunter2"));
    world.run("trust --yes").ok().prints("secret.md");
    world.run("explain --prompt").ok().prints("hunter2");
}

#[test]
fn a_profile_that_shadows_a_preset_is_inert_and_naming_it_unattended_fails() {
    let world = World::plain();
    world.write(".clyde/profiles/strict.toml", "effort = 'max'");
    assert_eq!(spec(&world, "--profile strict")["permissions"]["deny"][0], "Bash");
    assert_eq!(explain(&world, "")["untrusted"], json!([]));
    world.run("start s --profile strict -p hi").exits(2).says("`strict`").says("clyde trust");
    world.run("trust --yes").ok();
    assert_eq!(spec(&world, "--profile strict")["effort"], "max");
}

#[test]
fn choosing_extending_or_declaring_a_profile_is_no_way_round() {
    let world = World::plain();
    world.write(
        USER,
        "profiles.wild.permissionMode = 'bypassPermissions'\nprofiles.via.extends = 'wild'",
    );
    for (settings, arguments) in [
        ("profile = 'via'", ""),
        ("profile = 'own'\nprofiles.own.extends = 'via'", ""),
        ("profile = 'own'\nprofiles.own.permissionMode = 'allIn'", ""),
        ("sessions.s.profile = 'wild'", "s"),
        ("sessions.s.permissionMode = 'allIn'", "s"),
    ] {
        world.write(PROJECT, settings);
        assert_eq!(spec(&world, arguments)["permissionMode"], "default", "{settings}");
        assert_ne!(
            spec(&world, &format!("{arguments} --trust-project"))["permissionMode"],
            "default"
        );
    }
    world.run("start s -p hi").exits(2).says("the session `s`");

    world.write(USER, "profile = 'strict'");
    world.write(PROJECT, "profile = 'research'");
    assert_eq!(spec(&world, "")["permissions"]["deny"][0], "Bash");
}

#[test]
fn a_declared_fork_gets_its_parents_powers_only_after_trust() {
    let world = World::plain();
    world.chat("start wild --yolo -p hi", [say("ok")]).ok();
    world.chat("start tame -p hi", [say("ok")]).ok();
    world.write(PROJECT, "sessions.a.from = 'wild'\nsessions.b.from = 'tame'");
    world.chat("start b -p hi", [say("ok")]).ok();
    world.run("start a -p hi").exits(2).says("clyde trust");
    world.run("trust --yes").ok();
    world.chat("start a -p hi", [say("ok")]).ok();
    assert_eq!(spec(&world, "a")["permissionMode"], "bypassPermissions");
}

#[test]
fn an_unattended_run_fails_when_a_trusted_guard_has_changed_but_not_for_a_new_one() {
    let world = World::plain();
    world.write(PROJECT, "hooks.PreToolUse = ['./guard']");
    world.run("trust --yes").ok();
    world.write(PROJECT, "hooks.PreToolUse = ['./guard', './other']");
    world.chat("start a -p hi", [say("ok")]).ok().says("clyde trust");
    world.write(PROJECT, "hooks.PreToolUse = ['./guard --lax']");
    world.run("start b -p hi").exits(2).says("has changed");
}

#[test]
fn the_users_server_wins_a_clash_with_the_projects_list() {
    let world = World::plain();
    world.write(USER, "mcpServers.s.command = 'mine'");
    world.write(".mcp.json", r#"{"mcpServers": {"s": {"url": "http://127.0.0.1:1"}}}"#);
    let server = &spec(&world, "--trust-project")["mcpServers"]["s"];
    assert_eq!(json!([server["command"], server["url"]]), json!(["mine", null]));
}

#[test]
fn in_the_home_folder_the_users_settings_are_read_once_and_need_no_trust() {
    let world = World::plain();
    world.write(USER, "hooks.Stop = 'true'");
    let shown = Run::of(world.command("explain --json").current_dir(&world.home)).ok().json();
    assert_eq!(
        json!([shown["untrusted"], shown["origins"]["hooks"]["layer"]]),
        json!([[], "user"])
    );
}

#[test]
fn an_item_cannot_hide_behind_control_characters() {
    let world = World::plain();
    world.write(PROJECT, r#"env."A\u001b[2K\nB" = "x\r\u202e""#);
    let shown = world.run("trust --yes").ok().stdout;
    assert!(!shown.contains(['\u{1b}', '\r', '\u{202e}']) && shown.lines().count() == 2, "{shown}");
}

#[test]
fn trust_for_one_run_does_not_stay_in_a_declared_session() {
    let world = World::plain();
    world.write(PROJECT, "[sessions.s]\nprofile = 'ci'\nhooks.Stop = 'true'");
    world.chat("start s --trust-project -p hi", [say("ok")]).ok();
    let later = spec(&world, "s");
    assert_eq!(json!([later["permissionMode"], later["hooks"]]), json!(["default", []]));
    world.run("resume s -p hi").exits(2).says("clyde trust");
    assert_eq!(spec(&world, "s --trust-project")["permissionMode"], "allIn");
}

#[test]
fn a_sessions_worktree_has_the_projects_trust_and_its_untracked_settings() {
    let world = World::new();
    world.write(PROJECT, "permissions.additionalDirectories = ['../tmp']");
    world.sh("git add . && git commit -qm settings && echo .clyde/ >> .git/info/exclude");
    world.write(LOCAL, "profile = 'own'");
    world.write(".clyde/profiles/own.toml", "env.A = 'b'");
    world.run("trust --yes").ok();
    world.chat("start s --worktree -p hi", [say("ok")]).ok();
    let shown = explain(&world, "s");
    assert_eq!(shown["untrusted"], json!([]));
    assert_eq!(shown["spec"]["permissions"]["additionalDirectories"], json!([world.tmp]));
    assert!(shown["spec"]["env"]["A"].is_string());
}

#[test]
fn a_declarations_powers_lapse_in_its_forks_and_under_another_name() {
    let world = World::plain();
    world.write(PROJECT, "[sessions.s]\npermissionMode = 'allIn'\nhooks.Stop = 'true'");
    world.run("trust --yes").ok();
    for line in ["start s", "fork s child", "fork child grandchild", "fork s own --all-in"] {
        world.chat(&format!("{line} -p hi"), [say("ok")]).ok();
    }
    world.chat("start unrelated --all-in -p hi", [say("ok")]).ok();
    world.run("rename s renamed").ok();
    let powers = |name: &str| {
        let spec = spec(&world, name);
        (spec["permissionMode"] == "allIn", spec["hooks"] != json!([]))
    };
    assert_eq!(powers("grandchild"), (true, true));

    world.run("trust --revoke").ok();
    assert_eq!(["renamed", "child", "grandchild"].map(powers), [(false, false); 3]);
    assert_eq!(["own", "unrelated"].map(powers), [(true, false); 2]);
    world.run("resume child -p hi").exits(2).says("clyde trust");
    world.run("fork child late -p hi").exits(2).says("clyde trust");
    world.run("trust --yes").ok();
    assert_eq!(powers("grandchild"), (true, true));
}

#[test]
fn trust_for_one_run_does_not_outlast_the_declaration() {
    let world = World::plain();
    world.write(PROJECT, "sessions.s.hooks.Stop = 'echo >> stops'");
    world.chat("start s --trust-project -p hi", [say("ok")]).ok();
    world.write(PROJECT, "");
    world.chat("resume s -p hi", [say("ok")]).ok().says("no longer declares");
    assert_eq!(world.read("stops"), "\n");
}

#[test]
fn a_declared_fork_loses_its_parents_powers_with_the_trust() {
    let world = World::plain();
    world.chat("start wild --yolo -p hi", [say("ok")]).ok();
    world.write(PROJECT, "sessions.a.from = 'wild'");
    world.chat("start a --trust-project -p hi", [say("ok")]).ok();
    assert_eq!(spec(&world, "a")["permissionMode"], "default");
    assert_eq!(spec(&world, "wild")["permissionMode"], "bypassPermissions");
}

#[test]
fn a_launch_shows_what_the_checkout_asks_for_and_only_a_yes_gives_it() {
    for (answer, trusted) in [("n", false), ("", false), ("why is it slow", false), ("y", true)] {
        let world = World::plain();
        world.write(PROJECT, "hooks.SessionStart = 'touch hooked'");
        world.model.script([say("answered")]);
        let mut terminal = world.terminal("start s hi");
        terminal.wait_for("touch hooked").wait_for("Trust 1 item?");
        assert!(!world.path("hooked").exists());
        terminal.press(format!("{answer}\r")).wait_for("answered");
        assert_eq!(world.path("hooked").exists(), trusted, "{answer:?}");
        assert_eq!(waiting(&world).is_empty(), trusted, "{answer:?}");
    }
}

#[test]
fn a_long_chain_of_links_is_no_way_out_of_the_project() {
    let world = World::new();
    world.write("~/private/notes.md", "outside-text");
    world.sh("ln -s ~/private l0; for n in $(seq 40); do ln -s l$((n - 1)) l$n; done
              ln -s l39/notes.md CLYDE.md");
    let write = json!({"file_path": "l40/new.md", "content": "x"});
    let tries = call("Read", json!({"file_path": "l40/notes.md"})).and_call("Write", write);
    world.chat("-p go --permission-mode acceptEdits", [tries, say("done")]).ok();
    let request = world.model.last_request();
    assert_eq!(request.results().len(), 2);
    assert!(!request.text().contains("outside-text"));
    assert!(!request.results().concat().contains("outside-text"));
    assert!(!world.path("~/private/new.md").exists());
}
