//! Grep and Glob beside ripgrep and fd, on 50,000 made-up files or the tree that `BENCH_TREE` names.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::model::{Model, call, say};
use crate::{Bench, output, report};

const RUNS: usize = 15;
/// After this long the turn's first snapshot is under way, and the search runs beside it.
const THINKING: Duration = Duration::from_millis(50);

/// A tool's input, and the arguments with which its peer finds the same.
fn searches() -> Vec<(&'static str, Value, &'static str)> {
    let content = |pattern| json!({"pattern": pattern, "output_mode": "content"});
    vec![
        ("Grep", json!({"pattern": "777$"}), "-l 777$"),
        ("Grep", json!({"pattern": "line 77|deadlock", "-i": true}), "-li 'line 77|deadlock'"),
        ("Grep", content(r"\w+ \d{3}7\b"), r"-n '\w+ \d{3}7\b'"),
        ("Grep", content("line"), "-n line"),
        ("Grep", json!({"pattern": "line", "glob": "*.txt"}), "-l line -g *.txt"),
        ("Glob", json!({"pattern": "**/*77*"}), "*77*"),
        ("Glob", json!({"pattern": "**/*.{txt,rs}"}), "*.{txt,rs}"),
    ]
}

/// The two take turns. clyde's time is from the model's call until the model has the result.
pub fn run(bench: &Bench) -> Result<()> {
    let tree = match std::env::var_os("BENCH_TREE") {
        Some(tree) => PathBuf::from(tree),
        None => {
            crate::branches::commit_files(bench, bench.scaled(50_000))?;
            bench.project.clone()
        }
    };
    let model = Model::start();
    let clyde = |tool: &'static str, input: Value| {
        let (times, heard) = mpsc::channel();
        let has_called = AtomicBool::new(false);
        model.respond_with(move |_| {
            let is_first = !has_called.swap(true, Ordering::Relaxed);
            if is_first {
                std::thread::sleep(THINKING);
            }
            let _ = times.send(Instant::now());
            if is_first { call(tool, input.clone()) } else { say("Done.") }
        });
        let mut command = bench.talking_to(&model, "incognito -p go");
        output(command.env("CLYDE_MAP", "off").current_dir(&tree))?;
        let (called, answered) = (heard.recv()?, heard.recv()?);
        anyhow::Ok(answered - called)
    };
    for (tool, input, args) in searches() {
        let (names, always) = match tool {
            "Grep" => (&["rg"][..], "--no-config --hidden -g !.git"),
            _ => (&["fd", "fdfind"][..], "--hidden -E .git -t f --glob"),
        };
        let Some(program) = names.iter().find_map(|name| which::which(name).ok()) else {
            println!("  {} is not installed", names[0]);
            continue;
        };
        let mut peer = Command::new(program);
        peer.args(shlex::split(&format!("{always} {args} .")).unwrap_or_default());
        peer.current_dir(&tree).stdin(Stdio::null()).stdout(Stdio::null());
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            ours.push(clyde(tool, input.clone())?);
            let found = model.last_request().last_result();
            ensure!(found.contains('/') && !found.starts_with("No "), "{tool} {input}: {found}");
            theirs.push(timed(&mut peer)?);
        }
        let ours = report(&format!("{tool} {input}"), ours);
        let theirs = report(&format!("{} {args}", names[0]), theirs);
        println!("  ratio {:.2}", ours.div_duration_f64(theirs));
    }
    Ok(())
}

fn timed(command: &mut Command) -> Result<Duration> {
    let start = Instant::now();
    output(command)?;
    Ok(start.elapsed())
}
