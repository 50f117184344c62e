//! What a command costs in each sandbox, beside plain bash.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::json;

use crate::model::{Model, call, say};
use crate::{Bench, output, time};

const RUNS: usize = 9;
const ROUNDS: usize = 12;
/// How long the model takes over its first reply, and over each later one.
const THINKING: [Duration; 2] = [Duration::from_millis(300), Duration::from_millis(20)];
const BY_RULE: &str = "--allowed-tools 'Bash(bash:*),Bash(umask:*)'";

pub fn run(bench: &Bench) -> Result<()> {
    crate::branches::commit_files(bench, 10)?;
    time("plain bash", RUNS * ROUNDS, |_| {
        output(Command::new("bash").args(["-c", "echo"]).env_clear().current_dir(&bench.project))
    })?;
    rounds(bench, "read-only, with the sandbox off", "--sandbox off", "echo")?;
    rounds(bench, "read-only", "", "echo")?;
    rounds(bench, "writing, with the sandbox off", "--yolo --sandbox off", "umask 22; echo")?;
    rounds(bench, "writing, under --yolo", "--yolo", "umask 22; echo")?;
    rounds(bench, "writing, by a rule", BY_RULE, "umask 22; echo")?;

    // The listener hears of each file that is made or removed.
    let script = "cd $(mktemp -d); for ((n = 0; n < 1000; n++)); do : > $n; done; rm -r $PWD";
    std::fs::write(bench.project.join("make.sh"), script)?;
    rounds(bench, "1,000 new files, with the sandbox off", "--yolo --sandbox off", "bash make.sh")?;
    rounds(bench, "1,000 new files, by a rule", BY_RULE, "bash make.sh")
}

/// A round lasts from a reply to the next request.
fn rounds(bench: &Bench, what: &str, flags: &str, command: &'static str) -> Result<()> {
    let (mut first, mut later) = (Vec::new(), Vec::new());
    for _ in 0..bench.scaled(RUNS) {
        let (model, marks) = (Model::start(), Arc::new(Mutex::new(Vec::new())));
        let recorded = marks.clone();
        model.respond_with(move |_| {
            let (arrived, round) = (Instant::now(), recorded.lock().len());
            std::thread::sleep(THINKING[round.min(1)]);
            recorded.lock().push((arrived, Instant::now()));
            match round {
                ROUNDS => say("Done."),
                _ => call("Bash", json!({"command": format!("{command} {round}")})),
            }
        });
        output(&mut bench.talking_to(&model, &format!("incognito {flags} -p go")))?;
        let results = model.last_request().results();
        let ran = |result: &String| result == "(no output)" || result.parse::<usize>().is_ok();
        ensure!(results.len() == ROUNDS && results.iter().all(ran), "{results:?}");
        let marks = marks.lock();
        let mut gaps = marks.windows(2).map(|pair| pair[1].0 - pair[0].1);
        first.extend(gaps.next());
        later.extend(gaps);
    }
    let [first, later] = [first, later].map(|mut gaps| {
        gaps.sort();
        gaps[gaps.len() / 2].as_secs_f64() * 1e3
    });
    println!("  a round, {what:<49} {later:>10.3} ms   (a turn's first {first:.3})");
    Ok(())
}
