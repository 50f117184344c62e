//! Sessions in the background: starting, listing and attaching, and what they hold meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clyde::internals::store::{Entry, Store};
use serde_json::{Value, json};

use crate::model::{Model, call, say};
use crate::terminal::{IDLE, Terminal, start, time_on_cpu, turn};
use crate::{Bench, output, report, time};

const RUNS: usize = 15;
/// Once a minute for a day.
const VISITS: usize = 24 * 60;

pub fn run(bench: &Bench) -> Result<()> {
    let model = Model::start();
    model.stop_recording();
    let store = Store::open(&bench.home.join(".clyde"))?;
    for number in 0..bench.scaled(10_000) {
        start(bench, &store, &format!("stored{number}"))?.append(turn("Go on.").into())?;
    }
    let measured = parking(bench, &model)
        .and_then(|()| attaching(bench, &model, &store))
        .and_then(|()| watching(bench, &model))
        .and_then(|()| crowd(bench, &model));
    output(&mut bench.command("stop --all")).and(measured)
}

fn parking(bench: &Bench, model: &Model) -> Result<()> {
    model.respond_with(|_| call("Bash", json!({"command": "touch made"})));
    let (mut started, mut answered) = (Vec::new(), Vec::new());
    for run in 0..RUNS {
        let timed = |line: String| {
            let began = Instant::now();
            output(&mut bench.talking_to(model, &line))?;
            let took = began.elapsed();
            wait_until("the ask to park", || Ok(pids(bench)?.is_empty())).map(|()| took)
        };
        started.push(timed(format!("start asking{run} --bg go"))?);
        answered.push(timed(format!("answer asking{run} yes"))?);
    }
    report("start --bg", started);
    report("answer, to an ask that has no process", answered);
    output(&mut bench.command("stop --all")).map(drop)
}

fn attaching(bench: &Bench, model: &Model, store: &Store) -> Result<()> {
    model.respond_with(|_| say("Halfway").held());
    for messages in [10, bench.scaled(100_000)] {
        let name = format!("long{messages}");
        let mut journal = start(bench, store, &name)?;
        for _ in 0..messages.div_ceil(1_000) {
            let summary = Entry::Compaction { summary: "So far.".into(), kept_from: None };
            let turns = (0..messages.min(1_000) / 2).flat_map(|_| turn("Go on."));
            journal.append([summary].into_iter().chain(turns).collect())?;
        }
        drop(journal);
        output(&mut bench.talking_to(model, &format!("send {name} go")))?;
        let attach =
            || Terminal::start(bench.command(&format!("attach {name}")))?.wait_for("Halfway");
        report(
            &format!("attach, at {messages} messages"),
            (0..RUNS).map(|_| attach()).collect::<Result<_>>()?,
        );
        if messages == 10 {
            let pid = *pids(bench)?.first().context("the session has no process")?;
            let before = private_kilobytes(pid);
            (0..bench.scaled(VISITS)).try_for_each(|_| attach().map(drop))?;
            println!(
                "  a host before and after {VISITS} visits: {before} kB, {} kB",
                private_kilobytes(pid)
            );
        }
    }
    output(&mut bench.command("stop --all")).map(drop)
}

fn watching(bench: &Bench, model: &Model) -> Result<()> {
    let mut session = Terminal::start(bench.talking_to(model, "start watched"))?;
    let mut board = Terminal::start(bench.command("board"))?;
    session.wait_for(IDLE)?;
    board.wait_for("watched")?;
    let mut times = Vec::new();
    for _ in 0..RUNS {
        model.respond_with(|_| say("Halfway").held());
        board.restart_clock();
        session.answer("go\r", "Halfway")?;
        times.push(board.wait_for("1 working")?);
        board.restart_clock();
        session.answer("\x1b", "Interrupted.")?;
        board.wait_for("1 idle")?;
    }
    report("from Enter in a session to the board", times);
    let pid = board.pid()?;
    board.read_for(Duration::from_secs(1));
    let before = time_on_cpu(pid).unwrap_or_default();
    board.read_for(Duration::from_secs(5));
    report(
        "the board's CPU time in 5 idle seconds",
        vec![time_on_cpu(pid).unwrap_or_default() - before],
    );
    output(&mut bench.command("stop --all")).map(drop)
}

fn crowd(bench: &Bench, model: &Model) -> Result<()> {
    let count = bench.scaled(100);
    model.respond_with(|_| call("Bash", json!({"command": "sleep 500", "timeout": 600_000})));
    for number in 0..count {
        output(&mut bench.talking_to(model, &format!("start busy{number} --bg go --yolo")))?;
    }
    let (mut own, mut commands) = (Vec::new(), Vec::new());
    wait_until("every command to run", || {
        let all = pids(bench)?.into_iter().flat_map(family);
        (commands, own) = all.partition(|pid| proc_file(*pid, "comm") == "sleep\n");
        Ok(commands.len() == count)
    })?;
    let sum = |pids: &[u32]| pids.iter().map(|pid| private_kilobytes(*pid)).sum::<u64>() / 1_000;
    println!(
        "  {count} sessions, each with a command running: {} MB, and {} MB for the commands",
        sum(&own),
        sum(&commands)
    );
    time(&format!("ps, with {count} live and {} stored", bench.scaled(10_000)), RUNS, |_| {
        output(&mut bench.command("ps"))
    })
}

fn pids(bench: &Bench) -> Result<Vec<u32>> {
    let rows: Vec<Value> = serde_json::from_str(&output(&mut bench.command("ps --json"))?)?;
    Ok(rows.iter().filter_map(|row| u32::try_from(row["pid"].as_u64()?).ok()).collect())
}

/// A process and all its descendants.
fn family(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok()).collect();
    let children = children.split_whitespace().filter_map(|child| child.parse().ok());
    [pid].into_iter().chain(children.flat_map(family)).collect()
}

pub fn private_kilobytes(pid: u32) -> u64 {
    kilobytes(pid, "Private_")
}

/// The sum of the process's totals of memory whose names start this way.
pub fn kilobytes(pid: u32, kind: &str) -> u64 {
    let totals = proc_file(pid, "smaps_rollup");
    let of_kind = totals.lines().filter(|line| line.starts_with(kind));
    of_kind.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).sum()
}

fn proc_file(pid: u32, name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default()
}

fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
