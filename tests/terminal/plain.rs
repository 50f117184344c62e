//! Plain lines, for pipes and dumb terminals.

use serde_json::json;

use super::bash;
use crate::support::terminal::{Terminal, ctrl};
use crate::support::{CLYDE, Run, World, call, say};

fn piped(world: &World, lines: &str) -> Run {
    Run::with_stdin(&mut world.command("start demo"), lines).ok()
}

#[test]
fn piped_lines_are_turns_and_answers_in_order() {
    let world = World::plain();
    world.model.script([say("One."), bash("touch made"), say("Two."), say("Three.")]);
    let run = piped(&world, "\u{feff}first\r\n\r\nsecond\r\ny\r\n/multiline\r\na\r\nb\r\n.\r\n");
    assert_eq!(run.says("$ touch made").says("clyde resume demo").stdout, "One.\nTwo.\nThree.\n");
    assert!(world.path("made").exists());
    assert!(!world.model.requests()[0].text().contains("second"));
    assert!(world.model.last_request().text().contains("a\nb"));
}

#[test]
fn the_end_of_the_input_declines_an_ask() {
    let world = World::plain();
    world.model.script([bash("touch made"), say("Fine.")]);
    piped(&world, "go").says("Run this command?");
    assert!(!world.path("made").exists());
}

#[test]
fn a_plain_prompt_spells_out_what_is_invisible() {
    let world = World::plain();
    let write = call("Write", json!({"file_path": "a\u{200b}", "content": "b\u{feff}c\n"}));
    world.model.script([write, say("Fine.")]);
    let run = piped(&world, "go").says(r"+b\u{feff}c");
    run.says(r"no rule allows changes to a\u{200b}").says(r"saves Edit(./a\u{200b})");
}

#[test]
fn a_dumb_terminal_and_the_plain_setting_get_no_control_sequences() {
    for (term, plain) in [("dumb", false), ("xterm", true)] {
        let world = World::plain();
        world.write("~/.clyde/settings.toml", format!("terminal.plain = {plain}"));
        world.model.script([say("\x1b[31mHalf").held()]);
        let mut command = world.terminal_command(CLYDE, "start demo");
        command.env("TERM", term);
        let mut terminal = Terminal::start(command, 80, 24);
        terminal.send("go").wait_for("Half").press(ctrl('c')).wait_for("Interrupted.");
        assert_eq!(terminal.press(ctrl('d')).exit_code(), 0);
        assert!(!terminal.raw().contains('\x1b'), "{:?}", terminal.raw());
    }
}

#[test]
fn the_session_picker_follows_the_plain_setting() {
    let world = World::plain();
    world.chat("start auth -p go", [say("Mended.")]).ok();
    world.write("~/.clyde/settings.toml", "terminal.plain = true");
    let mut terminal = world.terminal("resume");
    terminal.wait_for("1. auth").send("1").wait_for("Mended.");
    assert!(!terminal.raw().contains('\x1b'), "{:?}", terminal.raw());
}

#[test]
fn a_message_past_the_limit_ends_the_session_after_the_turns_before_it() {
    let half = format!("{}\n", "x".repeat(9 << 20));
    for long in ["x".repeat(17 << 20), format!("/multiline\n{half}{half}.")] {
        let world = World::plain();
        world.model.script([say("One.")]);
        let run = Run::with_stdin(&mut world.command("start demo"), format!("go\n{long}\nmore\n"));
        assert_eq!(run.exits(2).says("over 16").stdout, "One.\n");
        assert_eq!(world.model.request_count(), 1);
    }
}

#[test]
fn the_end_of_the_input_says_which_jobs_it_stops() {
    let world = World::plain();
    let job = call("Bash", json!({"command": "sleep 600", "run_in_background": true}));
    world.converse("start --yolo", &["go"], [job, say("ok")]).ok().says("stops 1 running job");
}

#[test]
fn a_double_mark_is_refused_where_there_is_no_terminal_to_give() {
    let world = World::plain();
    let mut command = world.terminal_command(CLYDE, "start demo");
    command.env("TERM", "dumb");
    let mut terminal = Terminal::start(command, 80, 24);
    terminal.wait_for("❯").send("!!vim").wait_for("is for the full terminal");
}
