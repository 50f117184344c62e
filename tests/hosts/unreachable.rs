//! Hosts that are suspended, or whose socket is gone.

use clyde::internals::store::Store;

use super::started;
use crate::support::{World, say, wait_until};

fn at_work() -> (World, i32) {
    let world = started([say("Half").held(), say("More.")]);
    wait_until("the request", || world.model.request_count() == 1);
    let pid = world.wait_for_state("demo", "working")["pid"].as_i64().unwrap();
    (world, pid as i32)
}

fn suspended() -> (World, i32) {
    let (world, pid) = at_work();
    let store = rusqlite::Connection::open(world.path("~/.clyde/sessions.db")).unwrap();
    // So that it is not suspended in the middle of a write.
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    world.sh(&format!("kill -STOP {pid}; while grep -L 'T (stopped)' /proc/{pid}/task/*/status | grep -q .; do sleep 0.01; done"));
    (world, pid)
}

#[test]
fn a_suspended_host_is_sent_nothing() {
    let (world, pid) = suspended();
    world.run("send demo precious").exits(1).says("suspended");
    world.run("answer demo yes").exits(1).says("suspended");
    assert_eq!(world.terminal("attach demo").wait_for("suspended").exit_code(), 1);
    world.sh(&format!("kill -CONT {pid}"));
    world.model.release();
    world.run("wait demo").ok().prints("Half");
    assert_eq!(world.model.request_count(), 1);
}

#[test]
fn stop_ends_a_suspended_host() {
    let (world, _) = suspended();
    world.run("stop demo").ok().says("Stopped demo");
    let row = world.ps("demo");
    assert!(row["state"] == "stopped" && row["pid"].is_null(), "{row}");
}

#[test]
fn a_host_with_no_socket_is_said_to_be_out_of_reach_and_stop_ends_it() {
    let (world, _) = at_work();
    world.sh("rm ~/.clyde/run/*.sock");
    for line in ["send demo precious", "answer demo yes", "resume demo --bg"] {
        world.run(line).exits(1).says("its socket");
    }
    world.run("stop demo").ok().says("Stopped demo");
    assert_eq!(world.ps("demo")["state"], "stopped");
    world.run("send demo /continue").ok();
    world.run("wait demo").ok().prints("More.");
}

/// A clyde of the first release holds a session in this way, with no socket.
#[test]
fn a_session_that_its_holder_does_not_serve_names_a_step_that_works() {
    let world = World::new();
    world.chat("start demo -p go", [say("Done."), say("Forked.")]).ok();
    let store = Store::open(&world.path("~/.clyde")).unwrap();
    let session = store.find(&world.project, "demo").unwrap().unwrap();
    let _journal = store.resume(&session).unwrap();
    world.run("send demo more").exits(1).says("does not answer").says("`clyde fork demo NEW`");
    world.run("fork demo new -p more").ok().prints("Forked.");
}
