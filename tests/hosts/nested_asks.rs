//! Asks that come from inside a call: from a sub-agent, or from a command that is running.

use serde_json::json;

use super::{append, bash, parked};
use crate::support::{Reply, Request, World, call, say, wait_until};

fn delegate(prompt: &str) -> Reply {
    call("Agent", json!({"prompt": prompt}))
}

/// A sub-agent runs its prompt as a command, and reports. Its parent repeats the reports.
fn team(first: Reply) -> impl Fn(&Request) -> Reply {
    move |request| {
        let (results, text) = (request.results(), request.text());
        match (
            text.split_once("run: ").filter(|_| request.system().contains("one task")),
            &results[..],
        ) {
            (Some((_, script)), []) => bash(script.lines().next().unwrap()),
            (Some(_), [result, ..]) => say(&format!("[{}]", result.trim())),
            (None, []) => first.clone(),
            (None, reports) => say(&reports.concat()),
        }
    }
}

fn answer_parked(world: &World, shown: &str) {
    world.run("wait demo").exits(3).prints(shown);
    world.wait_until_parked("demo");
    world.run("answer demo yes").ok();
}

#[test]
fn the_ask_of_a_sub_agent_waits_with_no_process() {
    let replies =
        [delegate("do it"), bash("echo looked"), append(), say("The report."), say("Done.")];
    let world = parked(replies);
    world.run("answer demo yes").ok();
    world.run("wait demo").ok().prints("Done.");
    let requests = world.model.requests();
    assert_eq!(requests[3].results().len(), 2);
    assert_eq!((requests.len(), requests[4].last_result()), (5, "The report.".into()));
    assert_eq!(world.read("ran"), "ran\n");
}

#[test]
fn sub_agents_side_by_side_park_together_and_each_call_runs_once() {
    let world = World::new();
    let tasks = ["run: echo b >> ran; echo b", "run: echo c"].map(|it| json!({"prompt": it}));
    let first = delegate("run: echo a >> ran; echo a");
    world
        .model
        .respond_with(team(tasks.into_iter().fold(first, |it, task| it.and_call("Agent", task))));
    world.run("start demo --bg go").ok();
    answer_parked(&world, ">> ran");
    answer_parked(&world, ">> ran");
    world.run("wait demo").ok().prints("[a][b][c]");
    assert_eq!((world.read("ran").len(), world.model.request_count()), (4, 8));
}

#[test]
fn after_a_kill_one_sub_agent_is_answered_and_the_other_repeats_nothing() {
    let world = World::new();
    world.write(
        "~/.clyde/settings.toml",
        "permissionMode = 'allIn'\npermissions.ask = ['Bash(touch *)']",
    );
    let slow = json!({"prompt": "run: echo once >> ran; sleep 600"});
    world.model.respond_with(team(delegate("run: touch asked").and_call("Agent", slow)));
    world.run("start demo --bg go").ok();
    world.run("wait demo").exits(3);
    wait_until("the other command", || world.path("ran").exists());
    world.kill_host("demo");
    assert_eq!(world.ps("demo")["state"], "asking");
    world.run("answer demo yes").ok();
    world.run("wait demo").ok().prints("Outcome unknown");
    assert!(world.path("asked").exists() && world.read("ran") == "once\n");
}

#[test]
fn a_sub_agent_that_needed_a_yes_to_start_needs_no_second_one() {
    let world = World::new();
    world.write("~/.clyde/settings.toml", "permissions.ask = ['Agent']");
    world.model.respond_with(team(delegate("run: echo a >> ran; echo a")));
    world.run("start demo --bg go").ok();
    answer_parked(&world, "Allow Agent");
    answer_parked(&world, ">> ran");
    world.run("wait demo").ok().prints("[a]");
}

#[test]
fn the_yes_to_a_command_that_was_killed_holds_when_the_model_repeats_it() {
    let world = World::new();
    world.write("script.sh", "git config core.hooksPath mine");
    let script = || bash("bash script.sh");
    world.chat("start demo --bg go", [script(), script(), say("Done.")]).ok();
    answer_parked(&world, "bash script.sh");
    world.run("wait demo").exits(3).prints(".git/config");
    world.kill_host("demo");
    let row = world.ps("demo");
    let detail = row["detail"].as_str().unwrap();
    assert!(row["state"] == "asking" && detail.starts_with("(cut off) "), "{row}");
    assert!(detail.contains(".git/config") && detail.ends_with("(Bash bash script.sh)"), "{row}");
    world.run(&format!("answer demo yes --id {}", row["askId"])).ok().says("was cut off");
    answer_parked(&world, "bash script.sh");
    world.run("wait demo").ok();
    assert_eq!(world.sh("git config core.hooksPath"), "mine\n");
    let told = &world.model.requests()[1];
    assert!(
        told.last_result().contains("Outcome unknown")
            && told.text().contains("has since answered")
    );
}

#[test]
fn a_shutdown_leaves_the_ask_of_a_running_command_to_be_answered() {
    let world = World::new();
    world.write("script.sh", "git config core.hooksPath mine");
    let script = || bash("bash script.sh");
    world.chat("start demo --bg go --all-in", [script(), script(), say("Done.")]).ok();
    world.run("wait demo").exits(3).prints(".git/config");
    world.end_host("demo", libc::SIGTERM);
    world.run("answer demo yes").ok().says("was cut off");
    world.run("wait demo").ok();
    assert_eq!(world.sh("git config core.hooksPath"), "mine\n");
}

#[test]
fn the_ask_of_a_sub_agent_in_the_background_outlasts_its_parents_turn() {
    for (key, runs) in [("\r", true), ("\x1b", false)] {
        let world = World::new();
        let task = json!({"prompt": "run: echo a >> ran", "run_in_background": true});
        world.model.respond_with(team(call("Agent", task)));
        world.run("start demo --bg go").ok();
        world.run("wait demo").exits(3).prints("echo a >> ran");
        wait_until("the parent's answer", || {
            world.run("log demo").stdout.matches("Started as task").count() == 2
        });
        let mut terminal = world.terminal("attach demo");
        terminal.wait_for("esc cancels").wait_for("› 1. Yes").press(key);
        wait_until("the report", || world.model.request_count() == 5);
        assert_eq!(world.path("ran").exists(), runs);
    }
}

#[test]
fn the_ask_of_a_sub_agent_in_the_background_outlasts_its_process() {
    for signal in [libc::SIGKILL, libc::SIGTERM] {
        let world = World::new();
        let task = json!({"prompt": "run: echo a >> ran", "run_in_background": true});
        let replies = team(call("Agent", task));
        world.model.respond_with(move |request| {
            let reply = replies(request);
            if request.system().contains("one task") { reply.held() } else { reply }
        });
        world.run("start demo --bg go").ok();
        wait_until("the parent's answer", || {
            world.run("log demo").stdout.matches("Started as task").count() == 2
        });
        world.model.release();
        world.run("wait demo").exits(3);
        world.end_host("demo", signal);
        world.run("wait demo").exits(3).prints("echo a >> ran");

        world.model.respond_with(|request| match request.results().len() {
            1 => bash("echo a >> ran"),
            _ => say("Done."),
        });
        world.run("answer demo yes").ok().says("was cut off");
        world.run("wait demo").ok().prints("Done.");
        assert!(world.model.last_request().text().contains("has since answered"));
        assert_eq!(world.read("ran"), "a\n");
    }
}
