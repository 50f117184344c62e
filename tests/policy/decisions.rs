use clyde::internals::policy::{KernelLimits, Obstacle, Verdict};
use clyde::internals::process::SandboxSupport;
use clyde::internals::spec::Mode;

use super::{Desk, rows};

const MODES: [Mode; 6] = [
    Mode::Default,
    Mode::AcceptEdits,
    Mode::Plan,
    Mode::AllIn,
    Mode::DontAsk,
    Mode::BypassPermissions,
];

#[test]
fn every_call_in_the_table_gets_its_verdict_in_every_mode() {
    check(&Desk::new(), include_str!("decisions.txt"));
}

#[test]
fn what_cannot_be_undone_asks_by_its_kind() {
    check(&Desk::new(), include_str!("major_moves.txt"));
}

#[test]
fn what_the_kernel_enforces_is_not_asked_about() {
    let mut desk = Desk::new();
    desk.limits = KernelLimits { hosts: true, secrets: true, rules: true, read_only_project: true };
    check(&desk, include_str!("enforced.txt"));
}

#[test]
fn a_system_with_no_sandbox_is_trusted_with_nothing() {
    let mut desk = Desk::new();
    desk.limits = KernelLimits { hosts: true, secrets: true, rules: true, read_only_project: true };
    desk.support = SandboxSupport::Unavailable(String::new());
    check(&desk, include_str!("no_sandbox.txt"));
}

#[test]
fn a_denial_says_what_kind_of_obstacle_it_met() {
    let desk = Desk::new();
    let policy = desk.policy("deny Bash(git push:*)");
    for (mode, call, obstacle) in [
        (Mode::AllIn, "$ git push", Obstacle::Forbidden),
        (Mode::AllIn, "$ sudo ls", Obstacle::Forbidden),
        (Mode::BypassPermissions, "$ git $ACTION", Obstacle::Unjudged),
        (Mode::AllIn, "$ $TOOL build", Obstacle::Unjudged),
        (Mode::AllIn, "$ git reset --hard", Obstacle::NeedsYes),
        (Mode::Plan, "Edit a.txt", Obstacle::PlanMode),
    ] {
        assert_eq!(desk.decide(&policy, mode, call).obstacle, obstacle, "{call}");
    }
}

#[test]
fn plan_mode_keeps_the_project_read_only_for_a_parent_and_its_sub_agent() {
    let mut desk = Desk::new();
    desk.limits.read_only_project = true;
    let policy = desk.policy("allow Bash(make)");
    let planner = policy.narrowed(&policy, Some(Mode::Plan));
    assert!(desk.decide(&policy, Mode::Plan, "$ make").project_read_only);
    assert!(desk.decide(&planner, Mode::AllIn, "$ make").project_read_only);
    assert!(!desk.decide(&policy, Mode::AllIn, "$ make").project_read_only);
}

/// Rows are as the head of `decisions.txt` describes them.
pub(super) fn check(desk: &Desk, table: &str) {
    let (mut settings, mut policy) = (String::new(), desk.policy(""));
    let mut wrong = Vec::new();
    for row in rows(table) {
        if let Some(given) = row.strip_prefix("given") {
            settings = given.trim().to_owned();
            policy = desk.policy(&settings);
            continue;
        }
        let (expected, call) = row.split_once(' ').unwrap();
        let decisions = MODES.map(|mode| desk.decide(&policy, mode, call));
        let letter = |verdict| match verdict {
            Verdict::Allow => 'y',
            Verdict::Ask => '?',
            Verdict::Deny => 'n',
        };
        let got: String = decisions.iter().map(|decision| letter(decision.verdict)).collect();
        if got != expected || decisions.iter().any(|decision| decision.reason.is_empty()) {
            wrong.push(format!("[{settings}] {row:?}: got {got}, {}", decisions[0].reason));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_toolchain_on_the_path_is_read_with_no_yes() {
    check(
        &Desk::new(),
        "yyyyyy $ cat /toolchain/src/fmt/print.go\n????ny $ cat /toolchain/notes.txt",
    );
}
