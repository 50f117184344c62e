//! Commands that are typed while a turn runs.

use serde_json::json;

use super::{IDLE, bash, session};
use crate::support::terminal::{ESC, Terminal, ctrl};
use crate::support::{Reply, World, call, say, wait_until};

const WAITS: &str = "echo be''gun; until [ -e go ]; do sleep 0.02; done; echo en''ded";

/// With a command of the model's running until the file `go` exists.
fn at_work(world: &World, later: impl IntoIterator<Item = Reply>) -> Terminal {
    let mut terminal = session(world, "--yolo", [bash(WAITS)].into_iter().chain(later));
    terminal.send("work").wait_for("│ begun");
    terminal
}

#[test]
fn every_command_that_only_reports_answers_at_once() {
    let world = World::new();
    let write = call("Write", json!({"file_path": "new.txt", "content": "fresh\n"}));
    let mut terminal = session(&world, "--yolo", [write, bash(WAITS), say("Done.")]);
    terminal.send("mend the pelican").wait_for("│ begun");
    for (command, shown) in [
        ("/diff", "1 file changed"),
        ("/context", "System prompt"),
        ("/search pelican", "[pelican]"),
        ("/permissions", "/permissions replay"),
        ("/skills", "No skills"),
        ("/plugins", "No plugins"),
        ("/memory", "There are no notes"),
        ("/mcp", "No MCP servers"),
        ("/goal", "There is no goal"),
        ("/plan", "there is no plan yet"),
        ("/todos", "no to-do list"),
        ("/debug path", ".jsonl"),
    ] {
        terminal.send(command).wait_for(shown);
    }
    assert_eq!(world.model.request_count(), 2);
    world.write("go", "");
    terminal.wait_for("Done.");
}

#[test]
fn a_command_of_the_users_runs_at_once_and_the_next_round_has_its_output() {
    let world = World::plain();
    world.write("sub/a", "");
    let mut terminal = at_work(&world, [bash("pwd"), say("Done.")]);
    terminal.send("!cd sub; echo si''de").wait_for("  side");
    world.write("go", "");
    terminal.wait_for("Done.");
    assert!(world.model.requests()[1].text().contains("\nside"));
    assert_eq!(world.model.last_request().last_result().trim(), world.project.to_str().unwrap());
}

#[test]
fn ctrl_b_makes_a_job_of_the_running_command() {
    let world = World::plain();
    let mut terminal = at_work(&world, [say("Meanwhile."), say("Heard.")]);
    terminal.wait_for("ctrl+b").press(ctrl('b')).wait_for("Meanwhile.").wait_for("◆ job-1");
    let result = world.model.last_request().last_result();
    assert!(result.contains("begun") && result.contains("job-1"), "{result}");
    world.write("go", "");
    terminal.wait_for("Heard.").wait_for(IDLE);
    assert!(world.model.last_request().text().contains("\nended"));
    terminal.send("/jobs background").wait_for("no command is running");
}

#[test]
fn btw_sees_the_conversation_and_leaves_it_as_it_was() {
    let world = World::plain();
    let mut terminal =
        at_work(&world, [say("Aside one."), say("Done."), say("Aside two."), say("Next.")]);
    terminal.send("/btw why pelicans?").wait_for("Aside one.");
    let requests = world.model.requests();
    assert!(requests[1].extends(&requests[0]) && requests[1].text().contains("why pelicans?"));
    world.write("go", "");
    terminal.wait_for("Done.").wait_for(IDLE).send("/btw and pelicans?").wait_for("Aside two.");
    terminal.wait_for(IDLE).send("more").wait_for("Next.").wait_for(IDLE);
    for text in [world.model.last_request().text(), world.run("log demo --full").stdout] {
        assert!(!text.contains("pelicans") && !text.contains("Aside"), "{text}");
    }
    assert_eq!(world.run("usage --json").json()[0]["requests"], 5);
}

#[test]
fn model_is_picked_at_once_and_has_the_turns_next_request() {
    let world = World::plain();
    let mut terminal = at_work(&world, [say("Done."), say("Next.")]);
    terminal
        .send("/model")
        .wait_for("Which model")
        .press("claude-haiku")
        .wait_for("› anthropic:claude-haiku");
    terminal.press("\r").wait_for("↳ /model anthropic:claude-haiku");
    world.write("go", "");
    terminal.wait_for("Done.").wait_for(IDLE).send("more").wait_for("Next.");
    let models =
        Vec::from_iter(world.model.requests().iter().map(|it| it.model().contains("haiku")));
    assert_eq!(models, [false, true, true]);
}

#[test]
fn model_ends_a_wait_for_a_rate_limit() {
    for (seconds, flags, waiting) in
        [("50", "", "Waiting to try again"), ("90000", "--bg", "Waiting until")]
    {
        let world = World::plain();
        world.model.script([
            Reply::http_error(429, "slow down").header("retry-after", seconds),
            say("Done."),
        ]);
        let mut terminal = world.terminal(&format!("start demo {flags} go"));
        if !flags.is_empty() {
            terminal.exit_code();
            terminal = world.terminal("attach demo");
        }
        terminal.wait_for(waiting).send("/model haiku").wait_for("Done.");
        assert!(world.model.last_request().model().contains("haiku"));
    }
}

#[test]
fn fork_moves_the_terminal_at_once_and_the_turn_goes_on_behind_it() {
    let world = World::plain();
    let mut terminal = at_work(&world, [say("In the fork."), say("Done.")]);
    terminal.send("/fork spike").wait_for("demo works on in the background").wait_for(IDLE);
    assert!(
        terminal.text().contains("left to the parent") && !terminal.text().contains("Check what")
    );
    terminal.send("other idea").wait_for("In the fork.");
    assert!(world.model.last_request().text().contains("forked while the call ran"));
    world.write("go", "");
    world.run("wait demo").ok().prints("Done.");
}

#[test]
fn a_change_of_model_that_still_waits_holds_on_both_sides_of_a_fork() {
    for is_picked in [false, true] {
        let world = World::plain();
        let mut terminal = at_work(&world, [say("In the fork."), say("Done.")]);
        if is_picked {
            terminal.send("/model").wait_for("Which model").press("claude-haiku");
            terminal.wait_for("› anthropic:claude-haiku").press("\r");
        } else {
            terminal.send("/model haiku");
        }
        terminal.wait_for("↳ /model").send("/fork spike").wait_for("works on in the background");
        terminal.wait_for(IDLE).send("other idea").wait_for("In the fork.");
        world.write("go", "");
        world.run("wait demo").ok().prints("Done.");
        let requests = world.model.requests();
        let models = Vec::from_iter(requests.iter().map(|it| it.model().contains("haiku")));
        assert_eq!(models, [false, true, true]);
    }
}

#[test]
fn esc_stops_what_runs_beside_the_turn_too() {
    let world = World::plain();
    let mut terminal = at_work(&world, [say("Never").held()]);
    terminal.send("!echo si''de; sleep 600").wait_for("│ side").send("/btw why?");
    wait_until("the question", || world.model.request_count() == 2);
    terminal.press(ESC).wait_for("Interrupted.").wait_for(IDLE);
}

#[test]
fn plan_with_a_message_sends_it_in_plan_mode() {
    let world = World::plain();
    let mut terminal = session(&world, "", [say("Thinking it over.")]);
    terminal.send("/plan start the refactor").wait_for("Thinking it over.").wait_for("· plan ·");
    assert!(world.model.last_request().text().ends_with("start the refactor"));
    super::assert_once(&terminal.text(), "start the refactor");
}

#[test]
fn a_to_do_list_can_be_dismissed_for_good() {
    let world = World::plain();
    let todos = json!({"todos": [{"content": "Feed the pelican", "status": "pending"}]});
    let mut terminal = session(&world, "", [call("TodoWrite", todos), say("Later.")]);
    terminal.send("go").wait_for("Later.").wait_for("○ Feed").wait_for(IDLE);
    terminal.send("/todos clear").wait_for_no("○ Feed").wait_for(IDLE).press(ctrl('d')).exit_code();
    assert!(!world.terminal("resume demo").wait_for(IDLE).text().contains("○ Feed"));
}

#[test]
fn diff_has_the_lines_that_a_command_has_written_in_this_turn() {
    let world = World::new();
    let mut terminal = session(&world, "--yolo", [bash("echo fre''sh > new.txt"), bash(WAITS)]);
    terminal.send("go").wait_for("│ begun").send("/diff").wait_for("1 + fresh");
}

#[test]
fn a_job_of_the_users_own_says_how_it_ended_and_shows_no_advice() {
    let world = World::plain();
    let mut terminal = session(&world, "", [say("Noted.")]);
    terminal.send(&format!("!{WAITS}; exit 3")).wait_for("│ begun").press(ctrl('b'));
    terminal.wait_for("as job-1.]").wait_for("◆ job-1");
    world.write("go", "");
    terminal.wait_for("job-1 (echo").wait_for("code 3.");
}

#[test]
fn a_command_of_the_users_own_at_an_ask_runs_and_is_no_answer() {
    let world = World::plain();
    let mut terminal = session(&world, "", [bash("touch made"), say("Done.")]);
    terminal.send("go").wait_for("› 1. Yes").send("!echo lo''oked").wait_for("looked");
    terminal.send("/stauts").wait_for("↳ /stauts");
    terminal.send("!!echo le''nt").wait_for("It has ended").wait_for("› 1. Yes");
    assert!(world.model.request_count() == 1 && !world.path("made").exists());
    terminal.press("y\r").wait_for("Done.");
    assert!(world.path("made").exists());
}

#[test]
fn an_interrupted_flood_keeps_its_ends_and_shows_no_advice() {
    let world = World::plain();
    let flood = bash("seq 200000; echo fl''ooded; sleep 300");
    let mut terminal = session(&world, "--yolo", [flood, say("Done.")]);
    terminal.send("go").wait_for("│ flooded").press(ESC).wait_for("Interrupted.");
    assert!(!terminal.text().contains("Read or Grep"));
    terminal.send("more").wait_for("Done.");
    let told = world.model.last_request().last_result();
    assert!(told.starts_with("1\n2\n") && told.contains("200000\nflooded"), "{told}");
    assert!(told.contains("Read or Grep output:") && told.len() < 9_000, "{told}");
}

#[test]
fn an_ask_names_its_subject_again_below_a_commands_output() {
    let world = World::plain();
    let write = call("Write", json!({"file_path": "long.txt", "content": "row\n".repeat(80)}));
    let mut terminal = session(&world, "", [write]);
    terminal.send("go").wait_for("› 1. Yes").send("!seq 100 200");
    terminal.wait("the subject below the output", |screen| {
        screen.contents().split_once("200\n").is_some_and(|it| it.1.contains("Write long.txt"))
    });
}
