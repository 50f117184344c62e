//! What clyde adds to another agent. A script stands in for that, so that its own time is no noise.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::hosts::kilobytes;
use crate::terminal::Terminal;
use crate::{Bench, output, report};

const RUNS: usize = 15;
const MEGABYTES: usize = 50;

/// It answers a key, prints a file, or runs the two hooks of a call as Claude Code would.
const AGENT: &str = r#"#!/bin/bash
[ "$1" = --version ] && exit
stty raw -echo
hook() {
  $CLYDE --agent-hook <<< '{"hook_event_name":"'$1'","tool_name":"Bash","tool_use_id":"1",
    "tool_input":{"command":"touch made"}}'
}
echo READY
while read -rn1 key; do
  case $key in
    o) cat ~/output ;;
    p) hook UserPromptSubmit ;;
    c) hook PreToolUse; hook PostToolUse ;;
    q) exit ;;
  esac
  echo "DONE"
done
"#;

pub fn run(bench: &Bench) -> Result<()> {
    let agent = bench.home.join("agent");
    fs::write(&agent, AGENT)?;
    fs::set_permissions(&agent, fs::Permissions::from_mode(0o755))?;
    let line =
        "\x1b[38;5;174mSome\x1b[0m words \x1b[1mof a reply\x1b[22m that go on for a while\r\n";
    fs::write(bench.home.join("output"), line.repeat(bench.scaled(MEGABYTES << 20) / line.len()))?;
    output(bench.command("config set engines.claude.command").arg(&agent))?;
    let hosted = || {
        let mut command = bench.command("start --engine claude");
        command.env("CLYDE", &bench.clyde);
        command
    };
    let alone = || {
        let mut command = Command::new(&agent);
        command.current_dir(&bench.project).env("HOME", &bench.home).env("PATH", "/usr/bin:/bin");
        command
    };
    // They take turns, since the cost of waking a processor drifts, and a terminal is mostly that.
    let [mut by_itself, mut under_clyde]: [Timings; 2] = Default::default();
    for _ in 0..RUNS {
        by_itself.add_run(alone())?;
        under_clyde.add_run(hosted())?;
    }
    let (without, with) = (by_itself.report("alone"), under_clyde.report("under clyde"));
    let added = |at: usize| with[at].saturating_sub(without[at]).as_secs_f64() * 1e3;
    let speed = 100.0 * without[2].div_duration_f64(with[2]);
    println!("  clyde adds {:.1} ms to the launch and {:.3} ms to a key", added(0), added(1));
    println!("  output passes at {speed:.0}% of the speed");
    output_in_tmux(bench, alone, hosted)?;

    let mut command = bench.command("start calls --engine claude --disallowed-tools 'Bash(rm:*)'");
    command.env("CLYDE", &bench.clyde);
    let mut terminal = Terminal::start(command)?;
    terminal.wait_for("READY")?;
    terminal.answer("p", "DONE")?;
    let calls = (0..bench.scaled(200)).map(|_| terminal.answer("c", "DONE"));
    report(
        "the two hooks of a call, with a deny rule and a checkpoint",
        calls.collect::<Result<_>>()?,
    );
    terminal.answer("o", "DONE")?;
    let rows: serde_json::Value = serde_json::from_str(&output(&mut bench.command("ps --json"))?)?;
    for pid in rows.as_array().into_iter().flatten().filter_map(|row| row["pid"].as_u64()) {
        // The program's mapped code is shared with other sessions, and can be dropped.
        println!("  the host holds {} kB of private memory", kilobytes(pid as u32, "Anonymous"));
    }
    output(&mut bench.command("stop --all")).map(drop)
}

/// The benchmark's own terminal throws the output away, whereas a real one has to interpret it.
fn output_in_tmux(
    bench: &Bench,
    alone: impl Fn() -> Command,
    hosted: impl Fn() -> Command,
) -> Result<()> {
    let time = |run: usize, inner: Command| {
        let mut tmux = Command::new("tmux");
        tmux.args(["-f", "/dev/null", "-S"]).arg(bench.home.join(format!("tmux-{run}")));
        tmux.args(["new-session", "env"]).arg(inner.get_program()).args(inner.get_args());
        tmux.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        tmux.current_dir(&bench.project);
        let mut terminal = Terminal::start(tmux)?;
        terminal.wait_for("READY")?;
        let took = terminal.answer("o", "DONE")?;
        terminal.answer("q", "[exited]").map(|_| took)
    };
    let (mut without, mut with) = (Vec::new(), Vec::new());
    for run in 0..RUNS {
        without.push(time(2 * run, alone())?);
        with.push(time(2 * run + 1, hosted())?);
    }
    let without = report("the output in tmux, alone", without);
    let with = report("the output in tmux, under clyde", with);
    println!(
        "  in tmux, output passes at {:.0}% of the speed",
        100.0 * without.div_duration_f64(with)
    );
    Ok(())
}

#[derive(Default)]
struct Timings {
    launches: Vec<Duration>,
    keys: Vec<Duration>,
    outputs: Vec<Duration>,
}

impl Timings {
    fn add_run(&mut self, command: Command) -> Result<()> {
        let mut terminal = Terminal::start(command)?;
        self.launches.push(terminal.wait_for("READY")?);
        for _ in 0..20 {
            self.keys.push(terminal.answer("k", "DONE")?);
        }
        self.outputs.push(terminal.answer("o", "DONE")?);
        terminal.answer("q", "")?;
        terminal.read_for(Duration::from_millis(100));
        Ok(())
    }

    /// Returns the medians for the launch, a key and the output.
    fn report(self, how: &str) -> [Duration; 3] {
        let all = [("launch", self.launches), ("a key", self.keys), ("the output", self.outputs)];
        all.map(|(what, times)| report(&format!("{what}, {how}"), times))
    }
}
