//! Interrupts, kills and a full disk.

use serde_json::json;

use crate::support::{CLYDE, Run, World, call, say, wait_until};

#[test]
fn a_call_cut_by_a_kill_has_an_unknown_outcome_and_is_not_run_again() {
    let world = World::new();
    let reply = call("Bash", json!({"command": "echo finished"}))
        .and_call("Bash", json!({"command": "echo x >> log; sleep 60"}));
    let running = world.begin("start demo --yolo -p go", [reply]);
    wait_until("the slow call", || world.path("log").exists());
    running.signal(libc::SIGKILL);
    world.chat("resume demo -p 'and now?'", [say("ok")]).ok();
    let results = world.model.last_request().results();
    assert!(
        results[0].contains("finished") && results[1].contains("Outcome unknown"),
        "{results:?}"
    );
    assert_eq!(world.read("log"), "x\n");
}

#[test]
fn an_interrupt_keeps_what_was_said() {
    let world = World::new();
    let mut terminal = world.terminal("start demo");
    world.model.script([say("Half a thought").held()]);
    terminal.wait_for("❯").send("go").wait_for("Half a thought");
    // SAFETY: the terminal has not waited for its child, so the id is still that child's.
    unsafe { libc::kill(terminal.pid(), libc::SIGTERM) };
    assert_eq!(terminal.exit_code(), 130);
    world.chat("resume demo -p again", [say("ok")]).ok();
    let text = world.model.last_request().text();
    assert!(text.contains("Half a thought") && text.contains("cut off"));
}

#[test]
fn an_interrupt_ends_the_call_and_answers_the_rest() {
    let world = World::new();
    let reply = call("Bash", json!({"command": "echo so far; touch started; sleep 60"}))
        .and_call("Bash", json!({"command": "touch never"}));
    let running = world.begin("start demo --yolo -p go", [reply]);
    wait_until("the slow call", || world.path("started").exists());
    running.signal(libc::SIGINT).exits(130);
    world.chat("resume demo -p again", [say("ok")]).ok();
    let results = world.model.last_request().results();
    assert!(results[0].contains("so far") && results[1].contains("interrupted"), "{results:?}");
    assert!(!world.path("never").exists());
}

#[test]
fn a_failed_write_is_reported_at_once_and_earlier_turns_still_open() {
    let world = World::new();
    world.chat("start demo -p earlier", [say("one")]).ok();
    let huge =
        say(&crate::store::noise(5 << 20)).and_call("Bash", json!({"command": "touch made"}));
    world.model.script([huge]);
    let script = format!("trap '' XFSZ; ulimit -f 1024; exec {CLYDE} resume demo --yolo -p more");
    Run::of(world.program("bash").args(["-c", &script])).exits(1).says("disk");
    assert!(!world.path("made").exists());
    world.chat("resume demo -p again", [say("ok")]).ok();
    let text = world.model.last_request().text();
    assert!(text.contains("earlier") && text.contains("more"));
}
