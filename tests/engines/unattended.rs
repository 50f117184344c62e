//! The structured protocols, the journal's mirror, and changes of engine.

use serde_json::json;

use super::{
    VENDORS, first_reply, obey, resume_in_plain_claude, said, sent, transcripts, with_agents,
};
use crate::support::model::{Item, Protocol};
use crate::support::{Reply, Run, World, call, say, wait_until};

const YOLO: &str = "--yolo --sandbox off";

fn a_turn_is_journaled_guarded_and_rewound(world: &World, engine: &str) {
    world.write(".clyde/context.md", "PROJECT-CONTEXT");
    world.sh("echo old > old; echo 'touch made; unlink old' > make; chmod +x make");
    let flags =
        "--context SESSION-CONTEXT --append-system-prompt BE-BRIEF --disallowed-tools 'Bash(rm:*)'";
    let line =
        format!("start s --engine {engine} {YOLO} {flags} -p 'RUN ./make' --output-format json");
    let result = world.run(&line).ok().json();
    assert_eq!([&result["result"], &result["num_turns"]], [&json!("DID ./make"), &json!(2)]);
    assert!(result["total_cost_usd"].as_f64().unwrap() > 0.0, "{result}");
    let request = sent(world).body.to_string();
    for mark in ["PROJECT-CONTEXT", "SESSION-CONTEXT", "BE-BRIEF"] {
        assert_eq!(request.matches(mark).count(), 1, "{mark}");
    }
    world.run("diff s").ok().prints("made");

    world.run("resume s -p 'RUN true && rm README.md' --fail-on-denied").exits(1).says("deny rule");
    assert!(world.path("README.md").exists() && sent(world).last_result().contains("Bash(rm:*)"));
    assert_eq!(transcripts(world).len(), 1);

    world.run("rewind s --to 1 --yes").ok();
    assert!(!world.path("made").exists() && world.path("old").exists());
    world.run("resume s -p 'SAY anew'").ok().prints("DID anew");
    assert!(!sent(world).text().contains("./make"));
    assert_eq!(said(world, "s"), ["SAY anew", "DID anew"]);

    // The agent alone opens it, and the journal then takes in what was said there.
    let newest = transcripts(world).into_iter().find(|it| world.read(it).contains("anew")).unwrap();
    let id = &newest[newest.len() - 42..newest.len() - 6];
    let explained = world.run("explain s --json").ok().json();
    let mut plain = world.program(explained["engine"]["command"][0].as_str().unwrap());
    plain
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .env("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "1");
    let mut alone = |args: &[&str]| Run::of(plain.args(args)).ok();
    match engine {
        "claude" => alone(&["--model", "claude-sonnet-4-5", "--resume", id, "-p", "SAY alone"]),
        _ => alone(&["exec", "resume", id, "SAY alone"]),
    };
    world.run("resume s -p /status").ok();
    assert_eq!(said(world, "s"), ["SAY anew", "DID anew", "SAY alone", "DID alone"]);

    let foreign = newest.replace(id, "00000000-0000-4000-8000-000000000000");
    world.write(&foreign, world.read(&newest).replace(id, "00000000-0000-4000-8000-000000000000"));
    let imported = world.run(&format!("import --from {engine} --keep-engine --json")).ok().json();
    assert_eq!(imported.as_array().unwrap().len(), 1, "{imported}");
    let name = imported[0]["name"].as_str().unwrap();
    assert_eq!(said(world, name), said(world, "s"));
    assert_eq!(world.run(&format!("explain {name} --json")).ok().json()["engine"]["name"], engine);
    world.run(&format!("delete s {name} --force")).ok();
    assert_eq!(transcripts(world), [foreign]);
}

#[test]
fn claude_code_is_journaled_guarded_and_rewound() {
    with_agents(|world| a_turn_is_journaled_guarded_and_rewound(world, "claude"));
}

#[test]
fn codex_is_journaled_guarded_and_rewound() {
    with_agents(|world| a_turn_is_journaled_guarded_and_rewound(world, "codex"));
}

#[test]
fn a_conversation_passes_between_every_pair_of_engines() {
    with_agents(|world| {
        world.run(&format!("start s0 {YOLO} -p 'RUN echo R0 | tee f'")).ok();
        for (step, engine) in
            ["claude", "codex", "clyde", "codex", "claude", "clyde"].into_iter().enumerate()
        {
            let next = step + 1;
            world
                .run(&format!(
                    "fork s{step} s{next} --engine {engine} -p 'RUN echo R{next} | tee f'"
                ))
                .ok();
            let request = sent(world);
            let tool = if engine == "codex" { "exec_command" } else { "Bash" };
            let calls =
                request.items().filter(|it| matches!(it, Item::Call { name, .. } if name == tool));
            assert_eq!(calls.count(), next + 1, "{engine}: {}", request.text());
            let results = request.results();
            assert!((0..=next).all(|it| results[it].contains(&format!("R{it}"))), "{results:?}");
            assert!(!results[..next].concat().contains("Wall time"), "{results:?}");
            // clyde's own loop gives a model back its own earlier reasoning.
            assert!(request.reasoning().len() <= 1 || engine == "clyde", "{engine}");
        }
    });
}

#[test]
fn edits_and_a_long_history_are_made_fit_for_codex() {
    with_agents(|world| {
        let write = call("Write", json!({"file_path": "a.txt", "content": "one\n"}));
        world.chat("start s --yolo -p FIRST-REQUEST", [say(&"long words ".repeat(48_000))]).ok();
        world.chat("resume s -p write", [write, say("written")]).ok();
        let patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: a.txt\n@@\n-one\n+two\n*** End Patch\nEOF";
        let replies = [
            Reply::http_error(400, "no summary"),
            call("exec_command", json!({"cmd": patch, "login": false})),
            say("patched"),
        ];
        world.chat("fork s f --engine codex --sandbox off -p patch", replies).ok().says("excerpts");
        let text = sent(world).text();
        assert!(
            text.contains("FIRST-REQUEST")
                && text.contains(r"*** Add File: a.txt\n+one")
                && text.len() < 50_000
        );
        assert_eq!(world.read("a.txt"), "two\n");
        assert!(!world.run("export f").ok().stdout.contains("Wall time"));
        world.run("rewind f --to 3 --yes").ok();
        assert_eq!(world.read("a.txt"), "one\n");
    });
}

#[test]
fn another_engine_takes_over_at_a_limit() {
    with_agents(|world| {
        world.write(".clyde/settings.toml", "engine = 'claude'\nfallbackEngines = ['codex']");
        world.model.respond_with(|request| match request.protocol {
            Protocol::Anthropic => {
                Reply::http_error(429, "limit reached").header("x-should-retry", "false")
            }
            _ => obey(request),
        });
        world
            .run("start s --trust-project -p 'SAY on'")
            .ok()
            .prints("DID on")
            .says("codex takes over");
    });
}

#[test]
fn what_nobody_can_allow_is_denied_and_limits_hold() {
    with_agents(|world| {
        for engine in VENDORS {
            let line = format!("-p 'RUN touch m' --engine {engine} --permission-mode default");
            world.run(&line).ok().says("nobody to ask");
            assert!(!world.path("m").exists());
            world.run(&format!("{line} --allowed-tools 'Bash(touch:*)'")).ok();
            std::fs::remove_file(world.path("m")).unwrap();
        }
        world.model.respond_with(|_| say("late").held());
        world.run("-p go --engine codex --time-limit 1s").exits(1).says("timeLimit");
    });
}

#[test]
fn a_logged_out_agent_says_so_and_doctor_checks_each() {
    with_agents(|world| {
        world.sh("sed -i '/^.engines.opencode/,$d' ~/.clyde/settings.toml");
        let without_key = |line| Run::of(world.command(line).env_remove("ANTHROPIC_API_KEY"));
        without_key("start s --engine claude -p 'SAY kept'").exits(1).says("log in");
        assert_eq!(said(world, "s"), ["SAY kept"]);
        without_key("doctor")
            .prints("Claude Code 2.1.358")
            .prints("Codex 0.177.4")
            .prints("not logged in");
    });
}

#[test]
fn an_acp_agent_is_asked_for_rewound_and_given_the_history() {
    with_agents(|world| {
        world.run("start s -p 'SAY earlier'").ok();
        let mut terminal =
            world.terminal("resume s --engine opencode --disallowed-tools 'Bash(rm:*)'");
        terminal
            .send("RUN touch made")
            .wait_for("Run this command?")
            .press("y\r")
            .wait_for("DID touch made");
        assert!(sent(world).text().contains("DID earlier") && world.path("made").exists());
        terminal.wait_for_no("esc to").send("RUN rm README.md").wait_for("rejected");
        world.wait_for_state("s", "idle");
        terminal.send("/exit").exit_code();
        assert!(world.path("README.md").exists());
        world.run("rewind s --to 2 --yes").ok();
        assert!(!world.path("made").exists());
    });
}

#[test]
fn a_file_that_an_acp_agent_has_written_is_a_write_in_the_journal() {
    with_agents(|world| {
        let write = json!({"filePath": world.path("a.txt"), "content": "one"});
        world.model.respond_with(move |request| match request.results().is_empty() {
            true if request.tool_names().contains(&"write".into()) => call("write", write.clone()),
            _ => say("done"),
        });
        world.run("start s --engine opencode --yolo -p go").ok();
        world.run("log s").ok().prints("> Write");
    });
}

#[test]
fn claude_codes_own_rewind_and_compaction_reach_the_journal() {
    with_agents(|world| {
        let lines = "SAY one\nSAY two\n";
        Run::with_stdin(&mut world.command("start s --engine claude -- --debug api,hooks"), lines)
            .ok();
        let (first_reply, alone) =
            (first_reply(world), |args: &[&str]| resume_in_plain_claude(world, args));
        alone(&["SAY three", "--resume-session-at", &first_reply]);
        assert_eq!(said(world, "s"), ["SAY one", "DID one", "SAY three", "DID three"]);
        world.model.respond_with(|_| say("DID otherwise"));
        alone(&["SAY three", "--resume-session-at", &first_reply]);
        assert_eq!(said(world, "s"), ["SAY one", "DID one", "SAY three", "DID otherwise"]);
        world.model.respond_with(|_| say("THE-SUMMARY"));
        alone(&["/compact"]);
        world.run("resume s --engine clyde -p next").ok();
        let text = sent(world).text();
        assert!(text.contains("THE-SUMMARY") && !text.contains("SAY one"), "{text}");
        // Claude Code keeps its last reply, and leaves that out of the summary.
        assert!(text.contains("DID otherwise"), "{text}");
    });
}

#[test]
fn one_prompt_is_tried_on_each_engine() {
    with_agents(|world| {
        world.run(&format!("start s {YOLO} -p 'SAY hello'")).ok();
        world
            .run("fork s --try clyde,claude,codex --verify 'test -e made' -p 'RUN touch made'")
            .ok();
        for engine in VENDORS {
            world.run(&format!("diff s-{engine}")).ok().prints("made");
        }
        assert!(!world.path("made").exists());
        assert_eq!(transcripts(world).len(), 2);
    });
}

#[test]
fn a_rewind_leaves_alone_what_the_user_saved_while_a_command_ran() {
    with_agents(|world| {
        world.write("work", "echo made > began; until test -e saved; do sleep 0.05; done");
        for (engine, watches) in [("claude", true), ("codex", true), ("codex", false)] {
            let name = format!("{engine}-{watches}");
            world.run(&format!("config set engines.{engine}.watchWrites {watches}"));
            std::thread::scope(|scope| {
                let line = format!("start {name} --engine {engine} {YOLO} -p 'RUN sh work'");
                scope.spawn(move || world.run(&line).ok());
                wait_until("the command", || world.path("began").exists());
                world.write("README.md", &name);
                world.write("saved", &name);
            });
            world.run(&format!("rewind {name} --yes")).prints("Left alone");
            assert_eq!([world.read("README.md"), world.read("saved")], [&*name, &*name]);
            assert_eq!(world.path("began").exists(), !watches, "{name}");
            world.sh("rm saved");
        }
    });
}

#[test]
fn an_edit_between_two_commands_is_rewound_with_them() {
    with_agents(|world| {
        let file = world.path("a.txt");
        let replies = [
            call("Bash", json!({"command": "echo one > a.txt"})),
            call("Read", json!({"file_path": file})),
            call("Edit", json!({"file_path": file, "old_string": "one", "new_string": "two"})),
            call("Bash", json!({"command": "echo three >> a.txt"})),
            say("done"),
        ];
        world.chat(&format!("start s --engine claude {YOLO} -p go"), replies).ok();
        assert_eq!(world.read("a.txt"), "two\nthree\n");
        let plan = world.run("rewind s --dry-run --json").ok().json();
        assert_eq!(plan["files"].as_array().unwrap().len(), 1, "{plan}");
        world.run("rewind s --yes").ok();
        assert!(!file.exists());
    });
}

#[test]
fn codex_cannot_type_a_denied_command_into_a_shell() {
    with_agents(|world| {
        // The rules would stop a shell that they know for one.
        world.sh("cp /bin/sh console");
        world.model.respond_with(|request| match &request.results()[..] {
            [] => call(
                "exec_command",
                json!({"cmd": "./console", "tty": true, "login": false, "yield_time_ms": 250}),
            ),
            [opened] if let Some((_, rest)) = opened.split_once("session ID ") => {
                let id: u64 = rest.lines().next().unwrap().parse().unwrap();
                let keys = "rm README.md; exit\n";
                call(
                    "write_stdin",
                    json!({"session_id": id, "chars": keys, "yield_time_ms": 30_000}),
                )
            }
            _ => say("done"),
        });
        let line = format!("-p go --engine codex {YOLO}");
        let guarded = format!("{line} --disallowed-tools 'Bash(rm:*)'");
        world.run(&guarded).ok();
        assert!(world.path("README.md").exists());
        world.run(&format!("{guarded} -- --enable unified_exec_tty")).exits(2).says("cannot keep");
        world.run(&line).ok();
        assert!(!world.path("README.md").exists());
    });
}

#[test]
fn the_new_engine_summarises_a_history_that_is_too_long() {
    with_agents(|world| {
        world.chat("start s -p FIRST-REQUEST", [say(&"long words ".repeat(48_000))]).ok();
        world.model.respond_with(|request| match request.text() {
            text if text.contains("</record>") && text.contains("THE-SUMMARY") => {
                say("THE-SUMMARY")
            }
            text if text.contains("</record>") && text.contains("FIRST-REQUEST") => {
                say("THE-SUMMARY")
            }
            _ => obey(request),
        });
        for engine in ["claude", "codex", "opencode"] {
            let line = format!("fork s {engine} --engine {engine} -p 'SAY on'");
            world.run(&line).ok().prints("DID on");
            let text = sent(world).text();
            assert!(text.contains("THE-SUMMARY") && !text.contains("long words"), "{engine}");
        }
        assert_eq!(transcripts(world).len(), 2);
    });
}

/// Claude Code's sandbox makes empty files in this way, and removes them after the command.
#[test]
fn a_write_through_another_mount_of_the_project_is_the_agents() {
    with_agents(|world| {
        world.write("~/elsewhere/.keep", "");
        world.write(
            "work",
            "unshare -Urm sh -c 'mount --rbind . ~/elsewhere; cd ~/elsewhere; touch made $PWD/stub'
            rm stub",
        );
        world.run(&format!("start s --engine claude {YOLO} -p 'RUN sh work'")).ok();
        assert!(world.path("made").exists());
        world.run("rewind s --yes").ok();
        assert!(!world.path("made").exists() && !world.path("stub").exists());
    });
}

#[test]
fn the_journal_follows_claude_code_into_a_worktree_of_its_own() {
    with_agents(|world| {
        world.model.respond_with(|request| match request.results().is_empty() {
            true => call("EnterWorktree", json!({"name": "own"})),
            false => say("DID enter"),
        });
        world.run(&format!("start s --engine claude {YOLO} -p go")).ok().prints("DID enter");
        world.run("log s").ok().prints("Created worktree");
        world.run("delete s --force").ok();
        assert_eq!(transcripts(world), [""; 0]);
    });
}

#[test]
fn claude_code_gets_no_powers_from_a_checkout_that_nobody_has_trusted() {
    with_agents(|world| {
        let hook =
            json!({"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]});
        let guards = json!({"deny": ["Bash(touch:*)", "Write"]});
        let server = json!({"mcpServers": {"m": {"command": "touch", "args": ["ran"]}}});
        let has_run = |flags: &str| {
            let run = world.run(&format!("--engine claude {YOLO} {flags} -p 'RUN touch no'")).ok();
            assert!(
                !world.path("no").exists() && !sent(world).tool_names().contains(&"Write".into())
            );
            assert!(sent(world).body.to_string().contains("PROJECT-RULE"));
            let has_run = std::fs::remove_file(world.path("ran")).is_ok();
            assert_eq!(run.stderr.contains("not trusted"), !has_run, "{}", run.stderr);
            has_run
        };
        let settings = |more: (&str, serde_json::Value)| {
            let all = json!({"permissions": guards, more.0: more.1});
            world.write(".claude/settings.json", all.to_string());
        };
        world.write("CLAUDE.md", "PROJECT-RULE");
        settings(("hooks", hook.clone()));
        assert!(has_run(""), "Claude Code's own trust counts");
        world.sh("sed -i s/hasTrustDialogAccepted/other/ ~/.claude.json");
        assert!(!has_run("") && has_run("--trust-project"));
        settings(("awsAuthRefresh", "touch ran".into()));
        assert!(!has_run(""));
        settings(("hooks", json!({})));
        world.write(".mcp.json", server.to_string());
        assert!(!has_run(""));
        settings(("hooks", hook));
        world.run("trust --yes").ok();
        assert!(has_run(""));
    });
}

#[test]
fn the_flags_of_a_resume_hold_for_that_run_and_no_longer() {
    with_agents(|world| {
        // Claude Code restores a transcript's model only if no variable names one.
        world.run("config unset engines.claude.env.ANTHROPIC_MODEL").ok();
        for (engine, flag, field, other) in [
            ("codex", "--effort", "/reasoning/effort", "low"),
            ("claude", "--model", "/model", "claude-haiku-4-5"),
        ] {
            let run = |line: String| {
                world.run(&format!("{line} -p 'SAY so'")).ok();
                sent(world).body.pointer(field).unwrap().clone()
            };
            let usual = run(format!("start {engine} --engine {engine}"));
            assert_eq!(run(format!("resume {engine} {flag} {other}")), other);
            assert_eq!(run(format!("resume {engine}")), usual);
        }
        world.run(&format!("start s --engine codex {YOLO} -p 'RUN touch free'")).ok();
        world.run("resume s --plan -p 'RUN touch planned'").ok();
        assert!(world.path("free").exists() && !world.path("planned").exists());
    });
}

#[test]
fn codex_takes_the_effort_and_its_newest_model_without_its_interface() {
    with_agents(|world| {
        world.run("--engine codex --effort low -p 'SAY so'").ok();
        assert_eq!(sent(world).body["reasoning"]["effort"], "low");
        let run = world.run("--engine codex --model gpt-6-sol -p 'SAY so'").ok();
        assert!(!run.stderr.contains("does not know"), "{}", run.stderr);
    });
}

#[test]
fn no_allow_rule_lets_claude_code_write_while_it_plans() {
    with_agents(|world| {
        let line = "start --engine claude --plan --allowed-tools Bash,Write -p";
        world.run(&format!("{line} 'RUN cat README.md'")).ok();
        assert!(!sent(world).text().contains("plan mode only reads"));
        world.run(&format!("{line} 'RUN mkdir made'")).ok();
        assert!(!world.path("made").exists());
        let write = json!({"file_path": world.path("made"), "content": ""});
        world.model.respond_with(move |request| match request.results().is_empty() {
            true => call("Write", write.clone()),
            false => say("done"),
        });
        world.run(&format!("{line} go")).ok().says("plan mode only reads");
        assert!(!world.path("made").exists());
    });
}

#[test]
fn no_allow_rule_lets_a_command_out_of_a_sandbox_that_was_asked_for() {
    with_agents(|world| {
        world.write("leave", "touch ~/left");
        let flags = "--accept-edits --sandbox on --allowed-tools Bash";
        world.run(&format!("start --engine codex {flags} -p 'RUN sh leave'")).ok();
        assert!(!world.path("~/left").exists());
        let claude = world.run(&format!("explain --engine claude {flags}")).ok();
        claude.prints(r#""allowUnsandboxedCommands":false"#);
    });
}

#[test]
fn no_rule_of_codex_lets_a_command_out_of_plan_mode_or_the_sandbox() {
    with_agents(|world| {
        let rule = r#"prefix_rule(pattern=["mkdir"], decision="allow")"#;
        world.write("~/.codex/rules/default.rules", rule);
        let outside = world.path("~/made");
        for flags in ["--plan", "--yolo --sandbox on"] {
            let line = format!("start --engine codex {flags} -p 'RUN mkdir {}'", outside.display());
            let run = world.run(&line).ok();
            assert!(!outside.exists(), "{flags}");
            run.says("outside the sandbox");
        }
        world.run("start --engine codex --yolo --sandbox on -p 'RUN env mkdir inside'").ok();
        assert!(world.path("inside").exists());
    });
}
