//! What an engine is started with, and what happens when it cannot be or goes wrong.

use clyde::internals::engines::{EscapeScanner, from_codex, to_codex};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::said;
use crate::support::{CLYDE, World, seeded};

/// Both vendors' engines are this script.
fn world_with(script: &str) -> World {
    let world = World::new();
    world.write("~/agent", format!("#!/bin/bash\n{script}\n"));
    world.sh("chmod +x ~/agent");
    let engines =
        ["claude", "codex", "other"].map(|it| format!("engines.{it}.command = '~/agent'\n"));
    world.write("~/.clyde/settings.toml", engines.concat());
    world
}

fn explained(world: &World, flags: &str) -> Value {
    world.run(&format!("explain --json {flags}")).ok().json()["engine"].take()
}

#[test]
fn only_what_a_layer_has_set_is_passed_on() {
    let world = world_with("");
    world.write(
        "~/.claude/settings.json",
        r#"{"model": "opus", "permissions": {"deny": ["Read(x)"]}}"#,
    );
    for (engine, usual) in [
        ("claude", ["--model", "--permission-mode", "Read(x)"]),
        ("codex", ["model=", "sandbox_mode", "approval_policy"]),
    ] {
        let plain = explained(&world, &format!("--engine {engine}")).to_string();
        assert!(usual.iter().all(|flag| !plain.contains(flag)), "{plain}");
    }
    let servers =
        r#"--mcp-config '{"mcpServers": {"db": {"command": "db", "env": {"TOKEN": "hush"}}}}'"#;
    let flags =
        format!("--fast --plan --add-dir /srv --output-style Terse --max-turns 3 {servers}");
    let claude = world.run(&format!("explain --engine claude {flags}")).ok();
    for part in [
        "--model haiku --effort low --permission-mode plan",
        "--add-dir=/srv",
        "--max-turns=3",
        "few words",
        "mcp.json",
    ] {
        assert!(
            claude.stdout.contains(part) && !claude.stdout.contains("hush"),
            "{part}: {}",
            claude.stdout
        );
    }
    let codex = explained(&world, &format!("--engine codex {flags}"));
    let command = codex["command"].to_string();
    for part in ["read-only", "writable_roots", "developer_instructions", "mcp_servers"] {
        assert!(command.contains(part) && !command.contains("hush"), "{part}: {command}");
    }
    assert_eq!(codex["unsupported"], json!(["the model haiku, in place of which it uses its own"]));
}

#[test]
fn an_engine_that_is_missing_untrusted_or_unguarded_does_not_start() {
    let world = world_with("touch ~/started");
    world.run("-p go --engine nothing").exits(2).says("clyde, claude, codex, other");
    world
        .run("-p go --engine other --profile strict")
        .exits(2)
        .says("cannot keep the deny rule Bash");
    world.run("-p go --engine other --sandbox on").exits(2).says("cannot keep a sandbox");
    world.run("incognito --engine other -p go").exits(1).says("cannot be incognito");
    world.run("start s --engine claude -p go -- --bare").exits(2).says("under --bare");
    world.write(".clyde/settings.toml", "engine = 'other'");
    world
        .chat("-p go", [crate::support::say("by clyde")])
        .ok()
        .prints("by clyde")
        .says("not trusted");
    assert!(!world.path("~/started").exists());
    world.sh("rm ~/agent");
    world.run("-p go --engine codex").exits(2).says("engines.codex.command");
}

#[test]
fn an_acp_agent_that_need_not_ask_cannot_plan() {
    let world = world_with("touch ~/started");
    world.run("-p go --engine other --plan").exits(2).says("cannot keep plan mode");
    assert!(!world.path("~/started").exists());
}

#[test]
fn an_acp_agent_starts_only_once_the_checkouts_files_for_it_are_trusted() {
    for file in ["opencode.json", ".opencode/plugin/run.js", ".agent/settings.json"] {
        let world = world_with("test $# = 0 && ls -A >> ~/seen");
        let name = file.split('/').next().unwrap();
        let has_seen = || world.sh("cat ~/seen || true").contains(name);
        world.write(file, "{}");
        world.run("-p go --engine other").exits(2).says(name).says("clyde trust");
        world.run("doctor");
        assert!(!has_seen(), "{file}");
        world.run("-p go --engine other --trust-project").says("ended early");
        world.run("trust --yes").ok().prints(name);
        world.run("-p go --engine other").says("ended early");
        assert!(has_seen(), "{file}");
    }
}

#[test]
fn a_crash_names_its_cause_and_loses_nothing() {
    let world = world_with(r#"echo "$@" > ~/args; read -r; echo out of memory >&2; exit 7"#);
    world
        .run("start s --engine claude -p kept -- --debug api")
        .exits(1)
        .says("exit status: 7; out of memory");
    assert!(world.read("~/args").ends_with("--debug api\n"));
    assert_eq!(said(&world, "s"), ["kept"]);
    world.run("doctor").prints("does not run");
}

#[test]
fn hooks_that_never_fire_and_rows_that_are_unknown_are_reported() {
    let world = world_with(
        r#"read -r; file=~/.claude/projects/$(echo -n $PWD | tr -c 'a-zA-Z0-9' -)/$2.jsonl
        mkdir -p ${file%/*}; echo '{"type":"from-the-future"}' >> $file
        echo '{"type":"user","uuid":"1","message":{"content":"go"}}' >> $file
        echo '{"type":"result","subtype":"success","is_error":false,"result":"ANSWER"}'; read -r"#,
    );
    let run = world.run("start s --engine claude -p go").ok().prints("ANSWER");
    run.says("does not run clyde's hooks").says("clyde cannot read");
    assert_eq!(said(&world, "s"), ["go", "ANSWER"]);
    world.run("-p go --engine claude --profile strict").exits(1).says("cannot keep the deny rule");
}

#[test]
fn a_typed_message_is_in_the_journal_before_the_agent_has_it() {
    let world = world_with(&format!(
        r#"{CLYDE} --agent-hook <<< '{{"hook_event_name":"UserPromptSubmit","prompt":"typed"}}'
        echo HOOKED; read -r"#
    ));
    let mut terminal = world.terminal("start s --engine claude");
    terminal.wait_for("HOOKED");
    assert_eq!(said(&world, "s"), ["typed"]);
}

#[test]
fn what_is_typed_before_a_guarded_agent_has_reported_waits_for_its_hooks() {
    let world = world_with(&format!(
        r#"echo STARTED; read -rt1 early; printf '\e]7501;state=idle\a'
        {CLYDE} --agent-hook <<< '{{"hook_event_name":"SessionStart"}}'
        [ -z "$early" ] && read -r late; echo "early=$early late=$late."; read -r"#
    ));
    let mut terminal = world.terminal("start --engine claude --disallowed-tools 'Bash(rm:*)'");
    terminal.wait_for("STARTED").press("go\r").wait_for("late=");
    assert!(terminal.text().contains("early= late=go."), "{}", terminal.text());
}

#[test]
fn a_guard_that_cannot_reach_its_session_denies() {
    World::new().run("--agent-hook guard").exits(2).says("cannot be reached");
}

#[test]
fn the_first_run_offers_an_installed_agent() {
    let world = world_with("echo AGENT-RUNS; read -r");
    world.sh("mkdir ~/bin && mv ~/agent ~/bin/codex && rm ~/.clyde/settings.toml");
    let mut command = world.terminal_command(CLYDE, "");
    command.env_remove("ANTHROPIC_API_KEY");
    command.env_remove("ANTHROPIC_BASE_URL");
    command.env("PATH", world.path("~/bin"));
    let mut terminal = crate::support::terminal::Terminal::start(command, 80, 24);
    terminal.wait_for("Use Codex").press("\x1b[B\x1b[B\r").wait_for("AGENT-RUNS").press("\r");
    assert_eq!(terminal.exit_code(), 0);
    assert!(world.read("~/.clyde/settings.toml").contains("codex"));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn output_means_the_same_wherever_it_is_cut(
        pieces in prop::collection::vec(prop::sample::select(&[
            "text", "\x1b[?1049h", "\x1b[?1049l", "\x1b[?2004;1000h", "\x1b[>5u", "\x1b[<u", "\x1b[>4;2m", "\x1b[1m", "\x1b[c",
            "\x1b]7501;?\x1b\\", "\x1b]7501;state=blocked:msg=aGk=\x07", "\x1b]0;title\x07", "\x1b]75\x1b[?25l",
        ][..]), 0..12),
        size in 1_usize..9,
    ) {
        let (bytes, mut whole, mut cut) = (pieces.concat().into_bytes(), EscapeScanner::default(), EscapeScanner::default());
        prop_assert_eq!(whole.scan(&bytes), Vec::from_iter(bytes.chunks(size).flat_map(|piece| cut.scan(piece))));
        let mut attached = EscapeScanner::default();
        attached.scan(cut.sequence(true).as_bytes());
        prop_assert_eq!(attached.sequence(true), whole.sequence(true));
        attached.scan(cut.sequence(false).as_bytes());
        prop_assert_eq!(attached.sequence(true), "");
    }

    #[test]
    fn an_edit_survives_the_way_to_codex_and_back(old in "([ -~]{0,6}\n){1,3}", new in "([ -~]{0,6}\n){0,3}") {
        let input = json!({"file_path": "a b.txt", "old_string": old, "new_string": new});
        let (name, patch) = to_codex("Edit", &input);
        let call = clyde::internals::conversation::ToolCall { id: "1".into(), name, input: json!({"input": patch}) };
        prop_assert_eq!(Vec::from_iter(from_codex(call).into_iter().map(|it| it.input)), [input]);
    }
}

#[test]
fn an_unknown_version_is_named_once_and_with_each_crash() {
    let world = world_with(
        r#"[ "$1" = --version ] && { echo 1.0.88; exit; }; echo unknown option >&2; exit 1"#,
    );
    for engine in super::VENDORS {
        let runs = [(); 2].map(|()| world.run(&format!("-p go --engine {engine}")).exits(1));
        assert_eq!(runs.each_ref().map(|it| it.stderr.contains("said once")), [true, false]);
        runs.into_iter().for_each(|it| drop(it.says("version 1.0.88").says("was tried with")));
    }
}

#[test]
fn a_kind_of_message_that_is_unknown_is_named_beside_known_ones() {
    let world = world_with(
        r#"read -r; file=~/.claude/projects/$(echo -n $PWD | tr -c 'a-zA-Z0-9' -)/$2.jsonl
        mkdir -p ${file%/*}; printf '%s\n' >> $file \
            '{"type":"user","message":{"content":"go"}}' \
            '{"type":"hologram","message":{"role":"user","content":"x"}}' \
            '{"type":"assistant","message":{"id":"1","stop_reason":"end_turn","content":"ANSWER"}}'
        echo '{"type":"result","subtype":"success","is_error":false,"result":"ANSWER"}'; read -r"#,
    );
    world.run("start s --engine claude -p go").ok().says("`hologram`").says(".jsonl");
    assert_eq!(said(&world, "s"), ["go", "ANSWER"]);
}

#[test]
fn a_crash_does_not_quote_the_agents_interface() {
    let world = world_with(r"printf '\e[?1049hSPINNER'; read -r; kill -9 $$");
    let mut terminal = world.terminal("start --engine claude");
    terminal.wait_for("SPINNER").press("\r").wait_for("ended early");
    assert!(!terminal.text().contains("SPINNER"), "{}", terminal.text());
}

#[test]
fn a_damaged_line_of_a_transcript_is_reported() {
    let world = world_with(
        r#"read -r; file=~/.claude/projects/$(echo -n $PWD | tr -c 'a-zA-Z0-9' -)/$2.jsonl
        mkdir -p ${file%/*}; printf '%s\n' >> $file '{"type":"user","message":{"content":"go"}}' '{"type":"assi'
        echo '{"type":"result","subtype":"success","is_error":false,"result":"ANSWER"}'; read -r"#,
    );
    world.run("start s --engine claude -p go").ok().says(".jsonl has a damaged line");
}
