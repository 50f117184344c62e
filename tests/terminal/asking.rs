//! Permission prompts, questions and the session picker.

use serde_json::json;

use super::{IDLE, assert_once, bash, session};
use crate::support::terminal::{DOWN, ENTER, ESC, Terminal};
use crate::support::{World, call, say};

const ASKED: &str = "Run this command?";

/// At a prompt for `touch made`, which the model will then want to run again.
fn at_prompt(world: &World) -> Terminal {
    let replies = [bash("touch made"), say("Next."), bash("touch made"), say("Again.")];
    let mut terminal = session(world, "", replies);
    terminal.send("go").wait_for(ASKED);
    terminal
}

fn is_allowed_in_a_new_session(world: &World) -> bool {
    std::fs::remove_file(world.path("made")).unwrap();
    world.chat("start other -p go", [bash("touch made"), say("Tried.")]).prints("Tried.");
    world.path("made").exists()
}

#[test]
fn yes_allows_one_call() {
    let world = World::plain();
    let mut terminal = at_prompt(&world);
    terminal.wait_for("│ touch made").wait_for("saves Edit(./made)");
    terminal.confirm().wait_for("Next.").wait_for(IDLE).send("more").wait_for(ASKED);
    assert!(world.path("made").exists());
}

#[test]
fn a_yes_for_the_session_lasts_until_it_ends() {
    let world = World::plain();
    let mut terminal = at_prompt(&world);
    terminal.press(DOWN).press(ENTER).wait_for("Next.").wait_for(IDLE);
    terminal.send("more").wait_for("Again.");
    assert!(!is_allowed_in_a_new_session(&world));
}

#[test]
fn always_saves_the_rule() {
    let world = World::plain();
    at_prompt(&world).press("3\r").wait_for("Next.");
    assert!(is_allowed_in_a_new_session(&world));
}

#[test]
fn no_and_esc_both_hold_the_call() {
    for keys in ["4\r", "n\r", ESC] {
        let world = World::plain();
        at_prompt(&world).press(keys).wait_for("✗ Bash").wait_for(IDLE);
        assert!(!world.path("made").exists(), "{keys:?}");
    }
}

#[test]
fn own_words_are_judged_whole_whatever_they_start_with() {
    for (words, verdict) in
        [("yes but elsewhere", "NO"), ("2 of them", "NO"), ("no problem", "YES")]
    {
        let world = World::plain();
        world.model.script_side([say(verdict)]);
        let mut terminal = at_prompt(&world);
        terminal.press(words).wait_for(&format!("❯ {words}")).press(ENTER).wait_for("Next.");
        assert_eq!(world.path("made").exists(), verdict == "YES");
        assert_eq!(world.model.last_request().text().contains(words), verdict == "NO");
    }
}

#[test]
fn keys_typed_before_a_prompt_never_answer_it_and_the_draft_survives() {
    let world = World::plain();
    let wants = say("Let me").and_call("Bash", json!({"command": "touch made"})).held();
    let mut terminal = session(&world, "", [wants]);
    terminal.send("go").wait_for("Let me").press("\r\ryes").wait_for("❯ yes");
    world.model.release();
    terminal.wait_for(ASKED).wait_for("or answer in your own words");
    terminal.press(ESC).wait_for("Interrupted.").wait_for("❯ yes");
    assert!(!world.path("made").exists());
}

#[test]
fn a_prompt_shows_every_character_of_a_command() {
    let world = World::plain();
    let filler = "touch filler\n".repeat(60);
    let command = format!("touch first\r\x1b[2K\u{200b}\n{filler}touch last");
    let mut terminal = session(&world, "", [bash(&command)]);
    let text = terminal.send("go").wait_for("Run this command of 62 lines?").text();
    assert!(text.contains(r"│ touch first\r\u{1b}[2K\u{200b}"), "{text}");
    assert_once(&text, "│ touch last");
}

#[test]
fn a_prompt_spells_out_what_is_invisible_in_a_change_its_path_and_its_rules() {
    let world = World::plain();
    let content = "if a\u{200b}\u{e0041}\u{a0}b\r\ncafe\u{301}\n";
    let write = call("Write", json!({"file_path": "ne\u{2060}w", "content": content}));
    let mut terminal = session(&world, "", [write, say("Written.")]);
    terminal.send("go").wait_for(r"saves Edit(./ne\u{2060}w)");
    terminal.wait_for(r"? Write ne\u{2060}w").wait_for(r"no rule allows changes to ne\u{2060}w");
    terminal.wait_for(r"1 + if a\u{200b}\u{e0041}\u{a0}b").wait_for("2 + cafe\u{301}");
    terminal.confirm().wait_for("Written.");
    assert_eq!(world.read("ne\u{2060}w"), content);
}

#[test]
fn a_prompt_spells_out_what_is_invisible_in_a_text() {
    let world = World::plain();
    world.write("~/.clyde/settings.toml", "permissions.ask = ['Read']");
    world.write("a\u{200b}b", "x");
    let mut terminal = session(&world, "", [call("Read", json!({"file_path": "a\u{200b}b"}))]);
    let text = terminal.send("go").wait_for("Allow Read?").text();
    assert!(text.lines().any(|line| line.trim() == r"a\u{200b}b"), "{text}");
}

#[test]
fn a_review_only_reads_whatever_the_mode_becomes() {
    let world = World::new();
    let write = |name| json!({"file_path": name, "content": "x"});
    let during = say("Looking").and_call("Write", write("a")).held();
    let hire = call("Agent", json!({"description": "Mend", "prompt": "Write c"}));
    let review = [during, hire, call("Write", write("c")), say("Tried."), say("Reviewed.")];
    let after = [call("Write", write("b")), say("Mended.")];
    let mut terminal = session(&world, "", review.into_iter().chain(after));
    terminal.send("/review").wait_for("Looking").press("\x1b[Z");
    terminal.send("/status").wait_for("Mode     allIn");
    world.model.release();
    terminal.wait_for("Reviewed.").wait_for(IDLE).send("mend it").wait_for("Mended.");
    assert!(terminal.text().contains("✓ Agent Mend"), "{}", terminal.text());
    assert!(!world.path("a").exists() && !world.path("c").exists());
    assert_eq!(world.read("b"), "x");
}

#[test]
fn a_picker_says_when_what_is_typed_names_no_choice() {
    let world = World::plain();
    let mut terminal = session(&world, "", []);
    terminal.send("/think").wait_for("Think how hard?").press("hard").wait_for("no such choice");
    terminal.press("\x03").wait_for("enter confirms").press("low\r").wait_for("Thinking: low.");
}

#[test]
fn a_change_is_shown_before_it_is_made_and_left_on_the_screen_once() {
    let world = World::plain();
    let write = call("Write", json!({"file_path": "new.txt", "content": "fresh line\n"}));
    let mut terminal = session(&world, "", [write, say("Written.")]);
    terminal.send("go").wait_for("Create this file?").wait_for("1 + fresh line");
    assert_once(&terminal.press("y\r").wait_for("Written.").text(), "fresh line");
    assert_eq!(world.read("new.txt"), "fresh line\n");
}

#[test]
fn shift_tab_at_a_change_lets_later_ones_through_but_is_no_answer() {
    let world = World::plain();
    let write = |name| call("Write", json!({"file_path": name, "content": "x"}));
    let mut terminal = session(&world, "", [write("a"), write("b"), say("Written.")]);
    terminal.send("go").wait_for("shift+tab stops").press("\x1b[Z").wait_for("mode is acceptEdits");
    assert!(!world.path("a").exists());
    terminal.confirm().wait_for("Written.");
    assert_eq!(world.read("b"), "x");
}

#[test]
fn a_picker_of_values_starts_on_the_one_in_use() {
    let world = World::plain();
    let mut terminal = session(&world, "--model haiku --effort low", []);
    terminal.send("/model").wait_for("› anthropic:claude-haiku").press(ENTER).wait_for(IDLE);
    terminal.send("/think").wait_for("› 1. low").press("high\r").wait_for("Thinking: high.");
}

#[test]
fn a_preview_goes_with_its_prompt_unless_the_screen_cannot_hold_it() {
    let world = World::plain();
    let mut terminal = at_prompt(&world);
    assert!(!terminal.confirm().wait_for("Next.").wait_for(IDLE).text().contains("? Bash"));
    terminal.send("more").wait_for(ASKED).resize(80, 9).wait_for_no("Next.");
    assert_once(&terminal.confirm().wait_for("Again.").text(), "│ touch made");
}

#[test]
fn a_long_change_is_drawn_to_its_end_before_it_is_asked_about() {
    let world = World::plain();
    let content: String = (0..2_000).map(|n| format!("row {n:04}\n")).collect();
    let write = call("Write", json!({"file_path": "new.txt", "content": content}));
    let mut terminal = session(&world, "", [write, say("Written.")]);
    let raw = terminal.send("go").wait_for("Create this file?").raw();
    assert!(raw.find("row 1999").unwrap() < raw.find("Create this file?").unwrap());
    assert_once(&terminal.confirm().wait_for("Written.").text(), "row 0000");
}

#[test]
fn a_question_takes_one_choice_several_or_the_users_text() {
    let world = World::plain();
    let options = json!([{"label": "Red"}, {"label": "Green"}, {"label": "Blue"}]);
    let ask = |title, many| json!({"question": title, "options": options, "multiSelect": many});
    let questions = [ask("Walls?", false), ask("Doors?", true), ask("Roof?", false)];
    let replies = [call("AskUserQuestion", json!({"questions": questions})), say("Noted.")];
    let mut terminal = session(&world, "", replies);
    terminal.send("go").wait_for("Walls?").press("2\r");
    terminal.wait_for("Doors?").press(format!(" {DOWN}{DOWN} {ENTER}"));
    terminal.wait_for("Roof?").press("slate grey\r").wait_for("Noted.");
    let result = world.model.last_request().last_result();
    for answer in ["Green", "Red, Blue", "slate grey"] {
        assert_once(&result, answer);
    }
}

#[test]
fn the_session_picker_describes_and_filters() {
    let world = World::plain();
    world.chat("start auth -p 'mend the login'", [say("Login mended.")]).ok();
    world.chat("fork auth spike -p 'try tokens'", [say("Tokens tried.")]).ok();
    let mut terminal = world.terminal("resume");
    terminal.wait_for("fork of auth · try tokens").wait_for("2 of 2");
    terminal.press("LOGIN").wait_for("1 of 2").press(ENTER).wait_for("Login mended.");
    assert!(!terminal.wait_for(IDLE).text().contains("spike"));
}

#[test]
fn an_enter_that_comes_with_the_ask_is_no_answer() {
    let world = World::plain();
    let mut terminal = session(&world, "", [bash("touch made"), say("Next.")]);
    terminal.send("go").wait_for(ASKED);
    // The first frame of an ask marks no choice, and Enter counts only once one is marked.
    let raw = terminal.wait_for("› 1. Yes").raw();
    let first = raw[raw.find(ASKED).unwrap()..].split("\x1b[?2026l").next().unwrap();
    assert!(first.contains("  1. Yes") && !first.contains('›'), "{first:?}");
    terminal.confirm().wait_for("Next.");
}

#[test]
fn y_and_n_answer_a_confirmation_and_a_plan() {
    let world = World::new();
    let plan = call("ExitPlanMode", json!({"plan": "# Do it"}));
    let mut terminal = session(&world, "--permission-mode plan", [plan, say("Begun.")]);
    terminal.send("go").wait_for("Yes, and accept edits").press("y\r").wait_for("Begun.");
    terminal.wait_for("· default ·").wait_for(IDLE);
    terminal.send("/rewind 1").wait_for("1. Rewind").press("n\r").wait_for("Rewind? › Cancel");
    terminal.wait_for(IDLE).send("/rewind 1").wait_for("1. Rewind").press("y\r").wait_for("❯ go");
}

#[test]
fn only_a_bare_yes_from_the_judge_runs_the_call_and_the_judge_sees_the_words_alone() {
    use crate::support::Reply;
    for (verdict, runs) in [
        (say("**Yes.**"), true),
        (say("YES, but only if"), false),
        (say("NO"), false),
        (say("YES").refused(), false),
        (Reply::http_error(400, "no such model"), false),
    ] {
        let world = World::plain();
        world.model.script_side([verdict]);
        let mut terminal = at_prompt(&world);
        let text = terminal.press("vale, adelante\r").wait_for("Next.").text();
        assert_eq!(world.path("made").exists(), runs, "{text}");
        assert_eq!(text.contains("You answered › vale, adelante"), runs, "{text}");
        assert_eq!(world.model.last_request().text().contains("vale, adelante"), !runs);
        let judged = &world.model.side_requests()[0];
        assert!(judged.text().contains("vale, adelante"));
        assert!(!judged.body.to_string().contains("touch made"));
    }
}

#[test]
fn esc_at_an_ask_puts_half_typed_words_in_the_prompt() {
    let world = World::plain();
    let mut terminal = at_prompt(&world);
    terminal.press("rather use tee").wait_for("❯ rather use tee").press(ESC);
    terminal.wait_for("Interrupted.").wait_for("❯ rather use tee");
}
