//! Hosts and their clients, killed at random while two clients answer at once.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use super::{Dice, size};
use crate::support::{World, call, say, wait_until};

#[test]
fn no_acknowledged_message_is_lost_and_no_call_runs_twice() {
    let (mut dice, mut kills) = (Dice(17), 0);
    // A session's log grows with each round, so each has only so many.
    while kills < size(12, 1_000) {
        kills += kill_in_one_session(&mut dice, size(12, 50));
    }
}

fn kill_in_one_session(dice: &mut Dice, wanted: usize) -> usize {
    let (world, calls) = (World::plain(), AtomicUsize::new(0));
    world.model.respond_with(move |_| match calls.fetch_add(1, Ordering::Relaxed) {
        number if number % 3 == 2 => say("Done."),
        number => call("Bash", json!({"command": format!("echo {number} >> ran")})),
    });
    world.run("start demo --bg").ok();
    let (mut acknowledged, mut kills, mut round) = (Vec::new(), 0, 0);
    while kills < wanted {
        round += 1;
        let message = format!("message-{round}-");
        let queue = ["", "--queue"][dice.below(2)];
        let lines = [
            format!("send demo {message} {queue}"),
            "answer demo yes".into(),
            "answer demo yes".into(),
        ];
        let mut clients = lines.map(|line| {
            world.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        });
        std::thread::sleep(Duration::from_micros(dice.below(120_000) as u64));
        match (dice.below(4), world.ps("demo")["pid"].as_i64()) {
            (0, _) => {
                let client = &mut clients[dice.below(3)];
                kills += usize::from(client.try_wait().unwrap().is_none() && client.kill().is_ok());
            }
            // SAFETY: this takes no pointer, and the process is one that this world started.
            (_, Some(pid)) => {
                kills += usize::from(unsafe { libc::kill(pid as i32, libc::SIGKILL) } == 0)
            }
            (_, None) => {}
        }
        if clients.map(|mut client| client.wait().unwrap().success())[0] {
            acknowledged.push(message);
        }
    }
    wait_until("the last messages to be worked on", || {
        world.run("answer demo yes");
        world.run("resume demo --bg");
        world.run("wait demo").code == 0
    });
    let log = world.run("log demo").ok().stdout;
    for message in &acknowledged {
        assert_eq!(log.matches(message).count(), 1, "{message} in {log}");
    }
    let ran = std::fs::read_to_string(world.path("ran")).unwrap_or_default();
    assert_eq!(ran.lines().count(), ran.lines().collect::<BTreeSet<_>>().len(), "{ran}");
    assert!(!acknowledged.is_empty());
    kills
}
