use clyde::internals::policy::Verdict;
use clyde::internals::spec::Mode;

use super::{Desk, rows};

/// The commands of the table that have this label.
fn labelled(label: &str) -> Vec<String> {
    let table = rows(include_str!("read_only.txt"));
    table.filter_map(|row| Some(format!("$ {}", row.strip_prefix(label)?))).collect()
}

#[test]
fn no_command_that_writes_or_runs_something_is_taken_for_read_only() {
    let desk = Desk::new();
    let policy = desk.policy("");
    let mut commands = labelled("w ");
    assert!(commands.len() >= 150);
    commands.retain(|command| {
        let decision = desk.decide(&policy, Mode::Default, command);
        decision.read_only || decision.verdict == Verdict::Allow
    });
    assert!(commands.is_empty(), "{commands:#?}");
}

#[test]
fn everyday_read_only_commands_need_no_prompt() {
    let desk = Desk::new();
    let policy = desk.policy("");
    let commands = labelled("r ");
    assert!(commands.len() >= 150);
    let prompt = |command: &String| {
        let decision = desk.decide(&policy, Mode::Default, command);
        let passes = decision.read_only && decision.verdict == Verdict::Allow;
        (!passes).then(|| format!("{command}: {}", decision.reason))
    };
    let prompts: Vec<_> = commands.iter().filter_map(prompt).collect();
    println!("{} of {} prompt: {prompts:#?}", prompts.len(), commands.len());
    assert!(prompts.len() * 100 <= commands.len() * 5);
}
