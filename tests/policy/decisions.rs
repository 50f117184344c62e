use clyde::internals::policy::Verdict;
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
    let desk = Desk::new();
    let (mut settings, mut policy) = (String::new(), desk.policy(""));
    let mut wrong = Vec::new();
    for row in rows(include_str!("decisions.txt")) {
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
