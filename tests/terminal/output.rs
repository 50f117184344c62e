//! What a session shows.

use serde_json::json;
use vt100::Color;

use super::{IDLE, assert_once, bash, session};
use crate::support::terminal::{Terminal, ctrl};
use crate::support::{Reply, World, call, say, wait_until};

fn cell_at(terminal: &Terminal, text: &str) -> vt100::Cell {
    let screen = terminal.screen();
    let found = screen.rows(0, u16::MAX).enumerate().find_map(|(row, line)| {
        screen.cell(row as u16, line[..line.find(text)?].chars().count() as u16).cloned()
    });
    found.unwrap_or_else(|| panic!("no {text:?} in:\n{}", screen.contents()))
}

#[test]
fn markdown_is_rendered_while_it_streams() {
    let world = World::plain();
    let reply = "# Plan\n\n- a **bold** step\n\n```rust\nlet x = 1;\n```\n\n\
                 | Name | Size |\n|---|--:|\n| alpha | 7 |\n\nstill `going`";
    let mut terminal = session(&world, "", [say(reply).held()]);
    terminal.send("go").wait_for("still going");
    let screen = terminal.screen().contents();
    assert!(screen.contains("  • a bold step") && screen.contains("  alpha     7"), "{screen}");
    assert!(cell_at(&terminal, "bold").bold());
    assert_eq!(cell_at(&terminal, "let").fgcolor(), Color::Idx(5));
    world.model.release();
    assert_once(&terminal.wait_for(IDLE).text(), "still going");
    assert!(!terminal.raw().contains("\x1b[?1049h"));
}

#[test]
fn each_line_is_in_the_scrollback_once_after_six_resizes() {
    let world = World::plain();
    let part = |part: usize| {
        let lines: String = (0..34).map(|n| format!("line {:03} of it\n", part * 34 + n)).collect();
        say(&format!("{lines}end of part {part}")).and_call("Glob", json!({"pattern": "*"})).held()
    };
    let mut terminal = session(&world, "", (0..6).map(part).chain([say("All done.")]));
    terminal.send("go");
    for (part, columns) in [50, 100, 40, 120, 60, 80].into_iter().enumerate() {
        terminal.wait_for(&format!("end of part {part}")).resize(columns, 24);
        let rule = "─".repeat(usize::from(columns) - 1);
        terminal.wait("a new rule", |screen| screen.rows(0, columns).any(|row| row == rule));
        world.model.release();
    }
    let text = terminal.wait_for("All done.").wait_for(IDLE).text();
    (0..204).for_each(|n| assert_once(&text, &format!("line {n:03} of it")));
    assert_once(&text, "❯");
    assert!(!text.contains("Working"), "{text}");
    assert!(!terminal.raw().contains("\x1b[3J") && !terminal.raw().contains("\x1b[2J"));
}

#[test]
fn narrowing_a_terminal_that_does_not_rewrap_erases_nothing() {
    let world = World::plain();
    let mut terminal = session(&world, "", [say("Keep this.")]);
    terminal.send("go").wait_for("Keep this.").wait_for(IDLE);
    terminal.press(format!("{}end", "word ".repeat(28))).wait_for("word end").resize(30, 24);
    let rule = "─".repeat(29);
    terminal.wait("a new rule", |screen| screen.rows(0, 30).any(|row| row == rule));
    assert_once(&terminal.text(), "Keep this.");
}

#[test]
fn control_sequences_from_the_model_and_from_tools_stay_text() {
    let world = World::plain();
    world.write("evil.txt", "\x1b]0;from a file\x07\nso \x1b[1;31mred\x1b[0m\n");
    let reply = "\x1b]52;c;Zm9v\x07 &#27;[3J \u{9b}2J\n```\n\x1b[?1049h\n```\nthe end";
    let mut terminal = session(&world, "", [bash("cat evil.txt"), say(reply).thinking("\x1b[8m")]);
    terminal.send("go").wait_for("the end").wait_for(IDLE);
    let own_titles =
        regex::Regex::new("\x1b](2;(● )?clyde demo\x07|7501;state=[a-z]+:app=clyde\x1b)").unwrap();
    let raw = own_titles.replace_all(&terminal.raw(), "").into_owned();
    for sequence in ["\x1b]", "\x1b[3J", "\u{9b}", "\x1b[?1049h", "\x1b[8m"] {
        assert!(!raw.contains(sequence), "{sequence:?}");
    }
    assert!(terminal.text().contains("│ so red"));
    assert!(terminal.text().contains(r"\u{1b}]52;c;Zm9v"));
}

#[test]
fn a_command_shows_a_live_tail_and_then_a_record_that_expands() {
    let world = World::plain();
    let command = "seq 101 130; until [ -e go ]; do sleep 0.05; done";
    let mut terminal = session(&world, "--yolo", [bash(command), say("Counted.")]);
    terminal.send("count").wait_for("│ 130");
    world.write("go", "");
    let text = terminal.wait_for("Counted.").wait_for(IDLE).text();
    assert!(text.contains("✓ Bash seq 101 130") && !text.contains("│ 101"), "{text}");
    terminal.press(ctrl('o')).wait_for("│ 120");
    assert_once(&terminal.text(), "│ 101");
}

#[test]
fn a_command_that_its_record_cut_short_expands_too() {
    let world = World::plain();
    let command = format!("true {} last-word", "word ".repeat(30));
    let mut terminal = session(&world, "--yolo", [bash(&command), say("Done.")]);
    assert!(!terminal.send("go").wait_for("Done.").wait_for(IDLE).text().contains("last-word"));
    terminal.press(ctrl('o')).wait_for("last-word");
}

#[test]
fn an_edit_is_a_coloured_diff() {
    let world = World::plain();
    world.write("a.txt", "keep\nold words here\n");
    let edit = json!({"file_path": "a.txt", "old_string": "old", "new_string": "new"});
    let replies = [call("Read", json!({"file_path": "a.txt"})), call("Edit", edit), say("Done.")];
    let mut terminal = session(&world, "--accept-edits", replies);
    terminal.send("go").wait_for("Done.").wait_for("✓ Edit a.txt  +1 -1");
    assert_eq!(cell_at(&terminal, "- old").fgcolor(), Color::Idx(1));
    assert_eq!(cell_at(&terminal, "+ new").fgcolor(), Color::Idx(2));
    assert!(cell_at(&terminal, "new words").inverse() && cell_at(&terminal, "old w").inverse());
    assert!(!cell_at(&terminal, "words here").inverse());
}

#[test]
fn an_attachment_stands_below_its_message_and_a_short_result_beside_its_call() {
    let world = World::plain();
    world.write("a.txt", "one\n");
    let mut terminal =
        session(&world, "", [call("Glob", json!({"pattern": "*.txt"})), say("Done.")]);
    let text = terminal.send("see @a.txt please").wait_for("Done.").wait_for(IDLE).text();
    assert!(text.contains("▌ see @a.txt please\n\n✓ Read a.txt  1 line"), "{text}");
    assert!(text.contains("✓ Glob *.txt  a.txt"), "{text}");
}

#[test]
fn a_new_file_is_highlighted_as_code() {
    let world = World::plain();
    let write = call("Write", json!({"file_path": "a.py", "content": "import os\n"}));
    let mut terminal = session(&world, "--accept-edits", [write, say("Done.")]);
    terminal.send("go").wait_for("1 + import os");
    assert_eq!(cell_at(&terminal, "import").fgcolor(), Color::Idx(5));
}

#[test]
fn reasoning_is_dim_and_can_be_hidden() {
    let world = World::plain();
    let replies = [say("One.").thinking("first thought"), say("Two.").thinking("second thought")];
    let mut terminal = session(&world, "", replies);
    terminal.send("go").wait_for("One.").wait_for(IDLE);
    assert!(cell_at(&terminal, "first thought").dim());
    terminal.press(ctrl('t')).send("again").wait_for("Two.");
    assert!(!terminal.raw().contains("second thought"));
}

#[test]
fn the_to_do_list_is_visible_while_the_model_works_and_recorded_once_done() {
    let world = World::plain();
    let todos = json!({"todos": [
        {"content": "Read it", "status": "completed"},
        {"content": "Mend it", "status": "in_progress"},
    ]});
    let done = serde_json::from_str(&todos.to_string().replace("in_progress", "completed"));
    let working = say("On it").and_call("TodoWrite", done.unwrap()).held();
    let mut terminal = session(&world, "", [call("TodoWrite", todos), working, say("Done.")]);
    terminal.send("go").wait_for("On it").wait_for("✓ Read it").wait_for("● Mend it");
    world.model.release();
    let text = terminal.wait_for("Done.").wait_for(IDLE).text();
    assert_once(&text, "TodoWrite");
    assert_once(&text, "✓ Mend it");
}

#[test]
fn at_60_columns_without_colour_every_fact_and_caution_is_shown() {
    let world = World::plain();
    let mut command = world.terminal_command(crate::support::CLYDE, "incognito quiet-owl --yolo");
    command.env("NO_COLOR", "1");
    let mut terminal = Terminal::start(command, 60, 24);
    let screen = terminal.wait_for(IDLE).screen().contents();
    let facts = screen.rsplit('─').next().unwrap();
    for fact in ["INCOGNITO", "YOLO", "quiet-owl", "claude", "bypass", "sandbox", "% context", "$0"]
    {
        assert!(facts.contains(fact), "no {fact} in:\n{screen}");
    }
    assert!(cell_at(&terminal, "YOLO").inverse());
    assert!(!terminal.raw().contains(";3"), "{:?}", terminal.raw());
}

#[test]
fn resume_shows_the_last_turns() {
    let world = World::plain();
    world.chat("start demo -p request-0", [say("answer-0")]).ok();
    for n in 1..5 {
        world.chat(&format!("resume demo -p request-{n}"), [say(&format!("answer-{n}"))]).ok();
    }
    let text = world.terminal("resume demo").wait_for(IDLE).text();
    assert!(text.contains("2 earlier turns") && !text.contains("answer-1"), "{text}");
    assert!(text.contains("▌ request-2") && text.contains("answer-4"), "{text}");
}

#[test]
fn a_failed_turn_shows_its_cause() {
    let world = World::plain();
    let mut terminal = session(&world, "", [Reply::http_error(400, "no such thing")]);
    terminal.send("go").wait_for("no such thing").wait_for(IDLE);
}

#[test]
fn the_bell_rings_only_for_a_user_who_is_elsewhere() {
    let world = World::plain();
    let mut terminal = session(&world, "", [say("Here."), say("Away.")]);
    terminal.press("\x1b[I").send("go").wait_for("Here.").wait_for(IDLE);
    assert!(!has_rung(&terminal));
    terminal.press("\x1b[O").send("again");
    wait_until("the bell", || has_rung(&terminal));
}

/// The bell's character also ends a title or a notification.
fn has_rung(terminal: &Terminal) -> bool {
    let raw = terminal.raw();
    raw.matches('\x07').count() > raw.matches("\x1b]2;").count() + raw.matches("\x1b]9;").count()
}

#[test]
fn a_notification_is_wrapped_for_tmux_and_never_names_an_incognito_session() {
    let world = World::plain();
    world.model.script([say("Done.")]);
    let mut command = world.terminal_command(crate::support::CLYDE, "incognito quiet-owl");
    command.env("TMUX", "none");
    command.env("KITTY_WINDOW_ID", "1");
    let mut terminal = Terminal::start(command, 80, 24);
    terminal.wait_for(IDLE).press("\x1b[O").send("go");
    wait_until("the bell", || has_rung(&terminal));
    assert!(terminal.raw().contains("\x1bPtmux;\x1b\x1b]9;clyde has finished\x07\x1b\\"));
    assert!(terminal.raw().contains("\x1b]2;clyde\x07"));
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_session_is_never_woken() {
    let world = World::plain();
    let mut terminal = session(&world, "", [say("Done.")]);
    terminal.send("go").wait_for("Done.").wait_for(IDLE);
    let switches = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", terminal.pid())).unwrap();
        let status =
            threads.flatten().flat_map(|t| std::fs::read_to_string(t.path().join("status")));
        let counts = |status: String| {
            status.lines().filter(|line| line.contains("ctxt_switches")).collect::<String>()
        };
        status.map(counts).collect::<String>()
    };
    wait_until("half a second in which no thread runs", || {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_millis(500));
        before == switches()
    });
}

#[test]
fn a_running_sub_agent_shows_its_latest_calls() {
    let world = World::plain();
    let errand = call("Agent", json!({"description": "Survey", "prompt": "look around"}));
    let look = call("Glob", json!({"pattern": "*.md"}));
    let mut terminal = session(&world, "", [errand, look, say("Nothing.").held(), say("Done.")]);
    terminal.send("go").wait_for("Agent Survey").wait_for("│ Glob *.md");
    world.model.release();
    assert!(!terminal.wait_for("Done.").wait_for("✓ Agent Survey  1 call").text().contains("Glob"));
}

#[test]
fn diff_shows_what_an_incognito_session_changed() {
    let world = World::plain();
    world.model.script([bash("echo fresh > made.txt"), say("Done.")]);
    let mut terminal = world.terminal("incognito --yolo");
    terminal.send("go").wait_for("Done.").wait_for(IDLE).send("/diff").wait_for("+ fresh");
}

#[test]
fn help_keeps_its_columns_at_60() {
    let world = World::plain();
    let command = world.terminal_command(crate::support::CLYDE, "start demo");
    let mut terminal = Terminal::start(command, 60, 24);
    let text = terminal.wait_for(IDLE).send("/help").wait_for("attaches a file").text();
    let rows = text.lines().skip_while(|row| !row.contains("List the commands"));
    let rows: Vec<_> = rows.take_while(|row| !row.trim().is_empty()).collect();
    assert!(rows.len() > 30 && rows.iter().all(|row| row.starts_with("  ")), "{text}");
}
