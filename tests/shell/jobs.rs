//! Background jobs.

use serde_json::json;

use super::*;

fn background(command: &str) -> Reply {
    call("Bash", json!({"command": command, "run_in_background": true}))
}

fn task(tool: &str, id: &str) -> Reply {
    call(tool, json!({"task_id": id}))
}

#[test]
fn what_a_command_leaves_behind_delays_nothing_and_ends_with_clyde() {
    let world = World::plain();
    let [left, later] = run(&world, ["sleep 300 & echo $! > left; echo done", "ps -p $(cat left)"]);
    assert!(left.starts_with("done\n"), "{left}");
    assert_has(&later, "sleep");
    assert!(!is_alive(pid_in(&world.path("left"))));
}

#[test]
fn clyde_exits_only_once_its_jobs_have_gone() {
    let world = World::plain();
    world.write("job.sh", format!("{STUBBORN}; until [ -s stubborn ]; do sleep 0.01; done"));
    run(&world, ["bash job.sh"]);
    assert!(!is_alive(pid_in(&world.path("stubborn"))));
}

#[test]
fn the_calls_after_a_wait_come_after_it() {
    let world = World::plain();
    let waiting = call("TaskOutput", json!({"task_id": "job-1", "until": "ready"}))
        .and_call("Read", json!({"file_path": "made"}))
        .and_call("TaskStop", json!({"task_id": "job-1"}));
    let job = background("sleep 1; echo content > made; echo ready; sleep 900");
    world.chat("start --yolo -p go", [job, waiting, say("done")]).ok();
    let results = world.model.last_request().results();
    assert_has(&results[1], "ready\n[job-1 is still running]");
    assert_has(&results[2], "content");
}

#[test]
fn a_job_can_be_polled_and_waited_for() {
    let world = World::plain();
    let results = results(
        &world,
        "start --yolo",
        [
            background(
                "echo one; touch up; until [ -e go ]; do sleep 0.01; done; echo two; exit 4",
            ),
            bash("until [ -e up ]; do sleep 0.01; done"),
            call("TaskOutput", json!({"task_id": "job-1", "block": false})),
            call("TaskOutput", json!({"task_id": "job-1", "timeout": 1})),
            bash("touch go").and_call("TaskOutput", json!({"task_id": "job-1"})),
            call("TaskOutput", json!({"task_id": "job-1", "offset": 0})),
            task("TaskOutput", "job-7"),
        ],
    );
    assert_has(&results[0], "job-1");
    assert_eq!(results[2], "one\n[job-1 is still running]");
    assert_has(&results[3], "no new output");
    assert_eq!(results[5], "two\n[job-1 ended with exit code 4]");
    assert!(results[6].starts_with("one\ntwo\n"));
    assert_has(&results[7], "its jobs are: job-1");
    assert_lacks(&world.model.last_request().text(), "Background job");
}

#[test]
fn the_model_hears_once_that_a_job_ended() {
    let world = World::plain();
    let news = "job-1 (echo built-$((6 * 7))) ended with exit code 0";
    world.model.respond_with(move |request| match request.results().len() {
        0 => background("echo built-$((6 * 7))"),
        _ if request.text().contains(news) => say("done"),
        count => bash(&format!("sleep 0.05; echo {count}")),
    });
    world.run("start s --yolo -p go").ok();
    world.run("resume s -p more").ok();
    let text = world.model.last_request().text();
    assert_eq!(text.matches("Background job").count(), 1);
    assert_has(&text, "built-42");
}

#[test]
fn stopping_a_job_ends_all_that_it_started() {
    let world = World::plain();
    world.write("job.sh", format!("{STUBBORN}; sleep 300"));
    let results = results(
        &world,
        "start --yolo",
        [
            background("bash job.sh"),
            bash("until [ -s stubborn ]; do sleep 0.01; done"),
            task("TaskStop", "job-1"),
            bash("ps -o comm= -p $(cat stubborn) || echo gone"),
        ],
    );
    assert_eq!(results[2..], ["job-1 was stopped.", "gone"]);
}

#[test]
fn job_ids_are_not_used_again_after_a_resume() {
    let world = World::plain();
    results(&world, "start s --yolo", [background("sleep 300")]);
    let results = results(&world, "resume s", [background("sleep 300"), task("TaskStop", "job-1")]);
    assert_has(&results[1], "job-2");
    assert_has(&results[2], "there is no job");
}

#[test]
fn a_job_past_the_limit_is_refused() {
    let input = |number| json!({"command": format!("sleep 3{number}0"), "run_in_background": true});
    let calls = (0..100).fold(background("sleep 300"), |reply, n| reply.and_call("Bash", input(n)));
    let results = results(&World::plain(), "start --yolo", [calls, bash("sleep 300 &")]);
    assert_has(&results[99], "Started job-100");
    assert_has(&results[100], "100 jobs are running");
    assert_has(&results[101], "What it left running was ended");
}

#[test]
fn a_character_that_arrives_in_two_parts_is_read_whole() {
    let calls = [
        background(
            r"printf 'a\303'; touch up; until [ -e go ]; do sleep 0.01; done; printf '\251'",
        ),
        bash("until [ -e up ]; do sleep 0.01; done"),
        call("TaskOutput", json!({"task_id": "job-1", "block": false})),
        bash("touch go").and_call("TaskOutput", json!({"task_id": "job-1"})),
    ];
    let results = results(&World::plain(), "start --yolo", calls);
    assert_eq!(results[2], "a\n[job-1 is still running]");
    assert_eq!(results[4], "é\n[job-1 ended with exit code 0]");
}
