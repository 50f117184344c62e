//! The agents' own interfaces, in the terminal that a host owns.

use serde_json::json;

use super::{first_reply, obey, resume_in_plain_claude, said, sent, transcripts, with_agents};
use crate::support::terminal::{ENTER, Terminal, ctrl};
use crate::support::{CLYDE, Reply, Request, Run, World, call, say, wait_until};
use crate::web::client::Bonnie;

const ASKING: &str = "--permission-mode default";

fn open(world: &World, line: &str) -> Terminal {
    Terminal::start(world.terminal_command(CLYDE, line), 100, 40)
}

/// Enter comes only once the line shows, so that it is not taken for part of a paste.
fn enter<'a>(terminal: &'a mut Terminal, line: &str) -> &'a mut Terminal {
    terminal.paste(line).wait_for(line).press(ENTER)
}

#[track_caller]
fn wait_for_words(world: &World, last: &[&str]) {
    wait_until(&format!("the journal to end in {last:?}"), || {
        said(world, "s").ends_with(&Vec::from_iter(last.iter().map(|it| it.to_string())))
    });
    wait_until("the turn to end", || world.ps("s")["state"] != "working");
}

fn it_is_driven_from_outside_and_at_a_terminal(world: &World, engine: &str, dialog: &str) {
    world.run(&format!("start s --engine {engine} {ASKING} --bg 'RUN touch first'")).ok();
    world.run("wait s").exits(3).prints("touch first");
    // A message waits for the turn, and is never typed into the dialog.
    world.run("send s 'SAY queued'").ok();
    assert!(!world.path("first").exists());
    world.run("answer s yes").ok();
    world.run("wait s").ok().prints("DID queued");
    assert!(world.path("first").exists());
    world.wait_until_parked("s");

    let mut terminal = open(world, "attach s");
    terminal.wait_for("DID queued");
    wait_until("the agent to be ready", || terminal.raw().contains("state=idle"));
    enter(&mut terminal, "RUN touch second").wait_for(dialog);
    world.wait_for_state("s", "asking");
    terminal.press(ctrl('\\')).wait_for("runs on in the background");
    assert_eq!(terminal.exit_code(), 0);
    assert!(!terminal.screen().alternate_screen() && !terminal.screen().bracketed_paste());

    let mut terminal = open(world, "attach s");
    terminal.wait_for(dialog);
    assert!(terminal.screen().bracketed_paste());
    // An agent ignores keys in the first moment of a dialog.
    wait_until("the yes", || {
        terminal.press(ENTER).wait("anything", |_| true).raw().contains("state=done")
            || world.path("second").exists()
    });
    wait_for_words(world, &["RUN touch second", "DID touch second"]);

    world.run("rewind s --to 3 --yes").ok();
    assert!(world.path("first").exists() && !world.path("second").exists());
    world.run("send s 'SAY after'").ok();
    terminal.wait_for("DID after");
    wait_for_words(world, &["DID queued", "SAY after", "DID after"]);
    assert!(!sent(world).text().contains("touch second"));

    enter(&mut terminal, "/clear").wait_for_no("DID after");
    enter(&mut terminal, "SAY afresh");
    wait_for_words(world, &["DID after", "clear", "SAY afresh", "DID afresh"]);
    enter(&mut terminal, "/exit");
    assert_eq!(terminal.exit_code(), 0, "{}", terminal.text());
    world.wait_until_parked("s");
    world.run("delete s --force").ok();
    assert_eq!(transcripts(world), [""; 0]);
}

#[test]
fn claude_code_is_driven_from_outside_and_at_a_terminal() {
    with_agents(|world| it_is_driven_from_outside_and_at_a_terminal(world, "claude", "proceed?"));
}

#[test]
fn codex_is_driven_from_outside_and_at_a_terminal() {
    with_agents(|world| it_is_driven_from_outside_and_at_a_terminal(world, "codex", "proceed"));
}

#[test]
fn incognito_leaves_no_text_even_after_a_kill() {
    with_agents(|world| {
        world.write("~/memory/.keep", "");
        for engine in super::VENDORS {
            let mut command = world.terminal_command(
                CLYDE,
                &format!("incognito i --engine {engine} {ASKING} 'SAY SECRETWORD'"),
            );
            command.env("XDG_RUNTIME_DIR", world.path("~/memory"));
            let mut terminal = Terminal::start(command, 100, 40);
            terminal.wait_for("DID SECRETWORD");
            wait_until("the transcript", || !world.files_holding("SECRETWORD").is_empty());
            assert!(
                world
                    .files_holding("SECRETWORD")
                    .iter()
                    .all(|it| it.starts_with(world.path("~/memory")))
            );
            // Either file can hold a key, so neither is copied.
            let name = if engine == "claude" { ".claude.json" } else { "config.toml" };
            assert_eq!(world.sh(&format!("find ~/memory -name {name} -printf %y")).trim(), "l");
            // SAFETY: this takes no pointer, and the process is the one that was started above.
            unsafe { libc::kill(terminal.pid(), libc::SIGKILL) };
            wait_until("the text to go", || world.files_holding("SECRETWORD").is_empty());
        }
    });
}

#[test]
fn incognito_leaves_no_text_in_the_settings_that_it_links_to() {
    with_agents(|world| {
        for engine in super::VENDORS {
            let line = format!("incognito i --engine {engine} {ASKING} 'SAY SECRETWORD'");
            let mut terminal = open(world, &line);
            enter(terminal.wait_for("DID SECRETWORD"), "/exit");
            assert_eq!(terminal.exit_code(), 0, "{}", terminal.text());
            assert!(world.files_holding("SECRETWORD").is_empty(), "{engine}");
        }
    });
}

#[test]
fn a_guarded_agent_gets_no_message_until_its_hooks_are_known_to_run() {
    with_agents(|world| {
        let guarded = format!("{ASKING} --disallowed-tools 'Bash(rm:*)'");
        let without_hooks = |line: String| {
            Run::of(world.command(&line).env("CLAUDE_CODE_SAFE_MODE", "1"));
        };
        without_hooks(format!("start c --engine claude {guarded} --bg 'RUN /bin/rm README.md'"));
        without_hooks(format!(
            "start x --engine codex {guarded} --bg 'RUN rm README.md' -- --disable hooks"
        ));
        let mut typed_at =
            world.terminal_command(CLYDE, &format!("start --engine claude {guarded}"));
        typed_at.env("CLAUDE_CODE_SAFE_MODE", "1");
        let mut terminal = Terminal::start(typed_at, 100, 40);
        wait_until("its prompt", || terminal.raw().contains("state=idle"));
        terminal.paste("RUN /bin/rm README.md").press(ENTER).wait_for("cannot keep the deny rule");
        for name in ["x", "c"] {
            world.run(&format!("wait {name}")).exits(1).says("cannot keep the deny rule");
        }
        assert_eq!(world.model.requests().len(), 0);

        for engine in super::VENDORS {
            world.run(&format!("start {engine} --engine {engine} {guarded} --bg 'SAY so'")).ok();
            world.run(&format!("wait {engine}")).ok().prints("DID so");
        }
    });
}

#[test]
fn a_dialog_of_codex_is_answered_from_outside() {
    with_agents(|world| {
        let mut terminal = open(world, &format!("start s --engine codex {ASKING} 'RUN touch yes'"));
        terminal.wait_for("proceed");
        world.wait_for_state("s", "asking");
        world.run("answer s yes").ok();
        wait_for_words(world, &["DID touch yes"]);
        assert!(world.path("yes").exists());

        enter(terminal.wait_for("DID touch yes"), "RUN touch no").wait_for("proceed");
        world.wait_for_state("s", "asking");
        world.run("answer s 'no, use THE-OTHER-WAY'").ok();
        wait_until("the reason", || sent(world).text().contains("THE-OTHER-WAY"));
        world.run("wait s").ok();
        assert!(!world.path("no").exists());
    });
}

#[test]
fn dialogs_of_codex_that_come_together_are_answered_in_turn() {
    with_agents(|world| {
        let touch = |file: &str| {
            let command = format!("touch {file}");
            json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "May I?"})
        };
        world.model.respond_with(move |request| match request.results().is_empty() {
            true if request.tool_names().contains(&"exec_command".into()) => {
                call("exec_command", touch("a")).and_call("exec_command", touch("b"))
            }
            _ => say("DID both"),
        });
        let mut terminal = open(world, &format!("start s --engine codex {ASKING} go"));
        terminal.wait_for("proceed");
        for made in 1..=2 {
            world.run("wait s").exits(3).prints("touch");
            world.run("answer s yes").ok();
            wait_until("the file", || {
                ["a", "b"].iter().filter(|it| world.path(it).exists()).count() == made
            });
        }
        terminal.wait_for("DID both");
    });
}

#[test]
fn a_dialog_for_trusting_the_folder_is_answered_from_outside() {
    with_agents(|world| {
        world.sh("sed -i s/hasTrustDialogAccepted/other/ ~/.claude.json");
        world.sh("sed -i /trust_level/d ~/.codex/config.toml");
        for engine in super::VENDORS {
            let wait = || world.run(&format!("wait {engine}"));
            world.run(&format!("start {engine} --engine {engine} {ASKING} --bg 'SAY first'")).ok();
            wait().exits(3).prints("trust this folder");
            world.run(&format!("answer {engine} no")).ok();
            wait().exits(1).says("you said no");

            world.run(&format!("send {engine} 'SAY second'")).ok();
            wait().exits(3).prints("trust this folder");
            world.run(&format!("send {engine} 'SAY third'")).ok();
            world.run(&format!("answer {engine} yes")).ok();
            wait().ok().prints("DID third");
        }
    });
}

#[test]
fn bonnie_answers_another_agent_and_shows_its_call_once() {
    with_agents(|world| {
        let bonnie = Bonnie::admitted(&mut world.command("bonnie --no-open"));
        for engine in super::VENDORS {
            world.run(&format!("start {engine} --engine {engine} {ASKING} -p 'SAY so'")).ok();
            let session = bonnie.path_of(engine);
            let mut page = bonnie.page(&session);
            bonnie.send(&session, "SAY again");
            page.shows("DID again");
            bonnie.send(&session, &format!("RUN touch {engine}"));
            let yes = json!({"do": "answer", "card": page.card()["key"], "choices": [0]});
            bonnie.post(&session, yes).json();
            let html = page.shows("DID touch").rests().html();
            assert_eq!(html.matches(">Bash<").count(), 1, "{html}");
        }
    });
}

/// The model makes each of these calls in turn, and then answers `DID all`.
fn make_calls(world: &World, calls: impl Fn(&Request) -> Vec<Reply> + Send + Sync + 'static) {
    world.model.respond_with(move |request| {
        let is_turn = request.tool_names().contains(&"Bash".into());
        let next = is_turn.then(|| calls(request).into_iter().nth(request.results().len()));
        next.flatten().unwrap_or_else(|| say("DID all"))
    });
}

#[test]
fn a_rewind_leaves_alone_what_the_user_saved_while_an_edit_waited_for_a_yes() {
    with_agents(|world| {
        let file = world.path("notes");
        make_calls(world, move |_| {
            let edit = json!({"file_path": file, "old_string": "old", "new_string": "new"});
            vec![call("Read", json!({"file_path": file})), call("Edit", edit)]
        });
        for (answer, watches) in [("yes", true), ("no", true), ("yes", false), ("no", false)] {
            let name = format!("{answer}-{watches}");
            world.write("notes", "old\n");
            world.run(&format!("config set engines.claude.watchWrites {watches}"));
            world.run(&format!("start {name} --engine claude {ASKING} --bg go")).ok();
            let asked = world.run(&format!("wait {name}")).exits(3);
            world.write("notes", "old\nmine\n");
            world.run(&format!("answer {name} {answer}")).ok();
            world.run(&format!("wait {name}")).ok();
            assert_eq!(world.read("notes").starts_with("new"), answer == "yes");
            // The agent is still ending at this point, and the rewind has to wait for that.
            world.run(&format!("rewind {name} --yes")).ok();
            assert_eq!(world.read("notes"), "old\nmine\n", "{name}");
            asked.prints("+new");
        }
    });
}

#[test]
fn a_rewind_takes_back_edits_that_the_agents_own_hook_has_formatted() {
    with_agents(|world| {
        let file = world.path("notes");
        make_calls(world, move |_| {
            let edit = |old: &str| {
                call("Edit", json!({"file_path": file, "old_string": old, "new_string": "new"}))
            };
            vec![call("Read", json!({"file_path": file})), edit("one"), edit("two")]
        });
        let format = json!({"type": "command", "command": "sleep 0.3; echo formatted >> notes"});
        let hooks = json!({"hooks": {"PostToolUse": [{"matcher": "Edit", "hooks": [format]}]}});
        world.write("~/.claude/settings.json", hooks.to_string());
        world.write("notes", "one\ntwo\n");
        world.run("start s --engine claude --accept-edits -p go").ok();
        assert_eq!(world.read("notes"), "new\nnew\nformatted\nformatted\n");
        world.run("rewind s --yes").ok();
        assert_eq!(world.read("notes"), "one\ntwo\n");
    });
}

#[test]
fn a_plan_is_approved_from_outside() {
    with_agents(|world| {
        make_calls(world, |request| {
            let plan = regex::Regex::new(r"/[\w./-]+/plans/[\w-]+\.md").unwrap();
            let file = plan.find(&request.body.to_string()).map(|it| it.as_str().to_owned());
            let written = json!({"file_path": file, "content": "# THE-PLAN"});
            vec![call("Write", written), call("ExitPlanMode", json!({}))]
        });
        world.run("start s --engine claude --plan --bg go").ok();
        world.run("wait s").exits(3).prints("# THE-PLAN");
        world.run("answer s yes").ok();
        world.run("wait s").ok().prints("DID all");
    });
}

#[test]
fn a_mode_that_was_tightened_in_claude_code_outlasts_a_rewind() {
    with_agents(|world| {
        let mut terminal = open(world, "start s --engine claude --accept-edits 'SAY one'");
        terminal.wait_for("DID one").wait_for("accept edits on");
        terminal.press("\x1b[Z").wait_for("plan mode on");
        enter(&mut terminal, "SAY two");
        wait_for_words(world, &["SAY two", "DID two"]);
        world.run("rewind s --yes").ok();
        terminal.wait_for_no("DID two").wait_for("DID one").wait_for("plan mode on");
    });
}

#[test]
fn the_end_of_a_background_command_is_no_message_of_the_users() {
    with_agents(|world| {
        world.model.respond_with(|request| match request.results().is_empty() {
            _ if !request.tool_names().contains(&"Bash".into()) => obey(request),
            true => call("Bash", json!({"command": "sh work", "run_in_background": true})),
            false if request.text().contains("<status>completed") => say("DID notice"),
            false => say("DID start"),
        });
        world.write("work", "until test -e go; do sleep 0.05; done");
        let line = format!("start s --engine claude --allowed-tools Bash {ASKING} go");
        let mut terminal = open(world, &line);
        terminal.wait_for("DID start");
        world.write("go", "");
        wait_for_words(world, &["DID notice"]);
        assert_eq!(said(world, "s"), ["go", "DID start", "DID notice"]);
    });
}

#[test]
fn a_mode_that_was_only_chosen_outlasts_a_rewind_and_can_be_left_again() {
    with_agents(|world| {
        world.write("~/.claude/settings.json", r#"{"skipDangerousModePermissionPrompt": true}"#);
        let mut terminal = open(world, "start s --engine claude --yolo 'SAY one'");
        terminal.wait_for("DID one").wait_for("bypass permissions on");
        wait_for_words(world, &["DID one"]);
        for mode in ["manual mode on", "accept edits on", "plan mode on"] {
            terminal.press("\x1b[Z").wait_for(mode);
        }
        let starts = |terminal: &Terminal| terminal.raw().matches("]7501;?").count();
        let earlier = starts(&terminal);
        world.run("rewind s --yes").ok();
        wait_until("its new start", || starts(&terminal) > earlier);
        terminal.wait_for_no("DID one").wait_for("plan mode on");
        terminal.press("\x1b[Z").wait_for("bypass permissions on");
    });
}

#[test]
fn the_agents_own_rewind_keeps_a_message_that_its_prompt_has_changed() {
    with_agents(|world| {
        let first = "A line of a long paste.\n".repeat(50) + "Its end.";
        let mut terminal = open(world, &format!("start s --engine claude {ASKING}"));
        wait_until("its prompt", || terminal.raw().contains("state=idle"));
        world.run(&format!("send s '{first}'")).ok();
        world.run("send s 'SAY two'").ok();
        wait_for_words(world, &["DID two"]);
        assert_eq!(enter(&mut terminal, "/exit").exit_code(), 0);
        resume_in_plain_claude(world, &["SAY three", "--resume-session-at", &first_reply(world)]);
        assert_eq!(said(world, "s"), [&first, "DID nothing", "SAY three", "DID three"]);
    });
}

#[test]
fn a_typed_turn_is_rewound_even_if_no_hook_runs() {
    with_agents(|world| {
        let line = format!("start s --engine claude {ASKING} --allowed-tools Bash");
        let mut command = world.terminal_command(CLYDE, &line);
        command.env("CLAUDE_CODE_SAFE_MODE", "1");
        let mut terminal = Terminal::start(command, 100, 40);
        wait_until("its prompt", || terminal.raw().contains("state=idle"));
        enter(&mut terminal, "RUN touch typed");
        wait_for_words(world, &["DID touch typed"]);
        world.run("send s 'RUN touch sent'").ok();
        wait_for_words(world, &["DID touch sent"]);
        let made = || ["typed", "sent"].map(|file| world.path(file).exists());
        assert_eq!(made(), [true; 2]);
        world.run("rewind s --to 1 --yes").ok();
        assert_eq!(made(), [false; 2]);
    });
}

#[test]
fn a_rewind_leaves_alone_what_the_user_saved_during_the_agents_own_dialog() {
    with_agents(|world| {
        for (place, watches, saved) in [("notes", false, "mine\n"), ("~/notes", true, "")] {
            let file = world.path(place);
            make_calls(world, move |_| {
                let edit = json!({"file_path": file, "old_string": "old", "new_string": "new"});
                vec![call("Read", json!({"file_path": file})), call("Edit", edit)]
            });
            world.write(place, "old\n");
            world.run(&format!("config set engines.claude.watchWrites {watches}"));
            let line = format!("start s --engine claude {ASKING} --allowed-tools Read go");
            let mut terminal = open(world, &line);
            terminal.wait_for("make this edit");
            world.wait_for_state("s", "asking");
            world.write(place, format!("old\n{saved}"));
            wait_until("the edit", || {
                terminal.press(ENTER).wait("anything", |_| true);
                world.read(place).starts_with("new")
            });
            wait_for_words(world, &["DID all"]);
            let rewind = world.run("rewind s --yes");
            let expected = if saved.is_empty() { "old\n" } else { "new\nmine\n" };
            assert_eq!(world.read(place), expected, "{place}");
            let told = rewind.stdout + &rewind.stderr;
            assert_eq!(told.contains("another program"), !saved.is_empty(), "{told}");
            world.run("stop s").ok();
            terminal.exit_code();
            world.run("delete s --force").ok();
        }
    });
}

#[test]
fn a_command_that_the_user_runs_in_codex_is_journaled() {
    with_agents(|world| {
        let mut terminal = open(world, &format!("start s --engine codex {ASKING} 'SAY one'"));
        terminal.wait_for("DID one");
        wait_for_words(world, &["DID one"]);
        terminal.press("!").wait_for("Shell mode");
        enter(&mut terminal, "echo OUT$((6*7))").wait_for("OUT42");
        wait_until("the journal", || world.run("export s").stdout.contains("OUT42"));
        world.run("fork s f --engine clyde -p 'SAY two'").ok();
        assert!(sent(world).text().contains("OUT42"));
    });
}

#[test]
fn a_message_gets_past_a_menu_but_never_past_a_draft() {
    with_agents(|world| {
        let mut terminal = open(world, &format!("start s --engine claude {ASKING} 'SAY one'"));
        terminal.wait_for("DID one");
        wait_for_words(world, &["DID one"]);
        enter(&mut terminal, "/config").wait_for("Auto-compact");
        world.run("send s 'SAY two'").ok();
        wait_for_words(world, &["DID two"]);

        terminal.wait_for("DID two").press("SAY draft").wait_for("SAY draft");
        world.run("send s 'SAY three'").ok();
        world.run("wait s").exits(3).prints("its prompt is in use");
        terminal.press(ENTER);
        wait_for_words(world, &["SAY draft", "DID draft", "SAY three", "DID three"]);
    });
}

#[test]
fn a_draft_outlasts_a_detach_and_a_message() {
    with_agents(|world| {
        let detach = |terminal: &mut Terminal| {
            assert_eq!(terminal.press(ctrl('\\')).exit_code(), 0);
            world.run("send s 'SAY sent'").ok();
            world.run("wait s").exits(3).prints("its prompt is in use");
        };
        let mut terminal = open(world, &format!("start s --engine codex {ASKING} 'SAY one'"));
        terminal.wait_for("DID one");
        wait_for_words(world, &["DID one"]);
        detach(terminal.press("SAY draft").wait_for("SAY draft"));
        let mut terminal = open(world, "attach s");
        terminal.wait_for("SAY draft").press(ENTER);
        wait_for_words(world, &["SAY draft", "DID draft", "SAY sent", "DID sent"]);

        detach(terminal.wait_for("DID sent").press("unwanted").wait_for("unwanted"));
        world.run("answer s 2").ok();
        wait_for_words(world, &["DID sent", "SAY sent", "DID sent"]);
    });
}

#[test]
fn the_model_and_effort_chosen_in_claude_code_outlast_a_new_start() {
    with_agents(|world| {
        let line = format!("start s --engine claude {ASKING} --model sonnet --effort high");
        let mut terminal = open(world, &line);
        wait_until("its prompt", || terminal.raw().contains("state=idle"));
        enter(&mut terminal, "/model opus").wait_for("Set model to");
        enter(&mut terminal, "/effort low").wait_for("Set effort level");
        for word in ["attached", "parked"] {
            world.run(&format!("send s 'SAY {word}'")).ok();
            wait_for_words(world, &[&format!("DID {word}")]);
            let body = sent(world).body;
            assert!(body["model"].to_string().contains("opus"), "{word}: {}", body["model"]);
            assert_eq!(body["output_config"]["effort"], "low", "{word}");
            if word == "attached" {
                assert_eq!(terminal.press(ctrl('\\')).exit_code(), 0);
            }
            world.wait_until_parked("s");
        }
    });
}

#[test]
fn permissions_and_effort_chosen_in_codex_outlast_a_new_start() {
    with_agents(|world| {
        let line = "start s --engine codex --accept-edits --effort high 'SAY one'";
        let mut terminal = open(world, line);
        terminal.wait_for("DID one");
        wait_for_words(world, &["DID one"]);
        enter(&mut terminal, "/model").wait_for("Select Model").press(ENTER);
        terminal.wait_for("Select Reasoning").press("1").wait_for("Model changed");
        enter(&mut terminal, "/permissions").wait_for("4. Read Only").press("4");
        wait_until("the choice", || world.read(&transcripts(world)[0]).contains(":read-only"));
        assert_eq!(terminal.press(ctrl('\\')).exit_code(), 0);
        world.wait_until_parked("s");
        world.run("send s 'SAY two'").ok();
        wait_for_words(world, &["DID two"]);
        let body = sent(world).body;
        let told = body["input"].to_string();
        let sandbox = told.rsplit("`sandbox_mode` is `").next().unwrap().split('`').next();
        assert_eq!((sandbox, &body["reasoning"]["effort"]), (Some("read-only"), &json!("low")));
    });
}

#[test]
fn a_dialog_that_the_agent_does_not_report_is_named() {
    with_agents(|world| {
        world.sh("sed -i /^model_provider/d ~/.codex/config.toml");
        for (engine, cause) in [("claude", "bypassing permissions"), ("codex", "not logged in")] {
            world.run(&format!("start {engine} --engine {engine} --yolo --bg 'SAY kept'")).ok();
            world.run(&format!("wait {engine}")).exits(3).prints(cause);
            assert_eq!(said(world, engine), ["SAY kept"]);
        }
    });
}

#[test]
fn a_command_that_cannot_gain_privileges_is_explained_to_the_user_and_the_model() {
    with_agents(|world| {
        world.write("install", r#"echo 'sudo: The "no new privileges" flag is set'; exit 1"#);
        for engine in super::VENDORS {
            let flags = "--accept-edits --allowed-tools Bash";
            let line = format!("start {engine} --engine {engine} {flags} 'RUN sh install'");
            let setting = format!("engines.{engine}.watchWrites");
            open(world, &line).wait_for("DID sh install").wait_for(&setting);
            assert!(sent(world).body.to_string().contains(&setting), "{engine}");
        }
    });
}
