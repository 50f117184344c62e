//! Gives each failure of vitest, mocha and `node --test` one line that names it.

use super::wording::is_numbered;
use super::{Revision, Revisions};

/// Of the lines that TAP gives with each test, these tell nothing.
const TAP_FILLERS: [&str; 5] =
    ["---", "...", "type: 'test'", "type: 'suite'", "failureType: 'testCodeFailure'"];

pub fn revise(lines: &[&str], revisions: &mut Revisions) {
    revise_vitest(lines, revisions);
    revise_mocha(lines, revisions);
    revise_node(lines, revisions);
    revise_tap(lines, revisions);
}

/// vitest lists each failure with its message, before it gives them all in full.
fn revise_vitest(lines: &[&str], revisions: &mut Revisions) {
    let is_heading = |line: &&str| line.trim_matches('⎯').starts_with(" Failed Tests ");
    let end = lines.iter().rposition(is_heading).unwrap_or(0);
    let mut is_listed = false;
    for (at, line) in lines[..end].iter().enumerate() {
        let starts = |starts: &[&str]| starts.iter().any(|it| line.trim_start().starts_with(it));
        is_listed &= !starts(&["✓ ", "❯ ", "↓ ", "⎯", "stdout | ", "stderr | "]);
        // Anything else that follows a name is a message only if an arrow starts it.
        let has_message = || lines[at + 1].trim_start().starts_with("→ ");
        let is_name = starts(&["× "]);
        is_listed = if is_name { has_message() } else { is_listed };
        revisions.extend((is_name || is_listed).then_some((at, Revision::Drop)));
    }
}

/// mocha gives a test's suites and its own name on a line each.
fn revise_mocha(lines: &[&str], revisions: &mut Revisions) {
    let start = lines.iter().position(|it| it.starts_with("  ") && it.ends_with(" failing"));
    for at in start.unwrap_or(lines.len())..lines.len() {
        if !lines[at].strip_prefix("  ").is_some_and(is_numbered) {
            continue;
        }
        let names = lines[at..].iter().take_while(|line| line.starts_with("  "));
        if let Some(last) = names.take(20).position(|line| line.ends_with(':')) {
            let names = Vec::from_iter(lines[at..=at + last].iter().map(|line| line.trim()));
            revisions.insert(at, Revision::Replace(format!("  {}", names.join(" > "))));
            revisions.extend((at + 1..=at + last).map(|at| (at, Revision::Drop)));
        }
    }
}

/// Node.js gives a test's place above its name, where it would pass for part of the failure before.
fn revise_node(lines: &[&str], revisions: &mut Revisions) {
    for (at, pair) in lines.windows(2).enumerate() {
        if pair[0].starts_with("test at ") && pair[1].starts_with("✖ ") {
            let timed = pair[1].rsplit_once(" (").filter(|it| it.1.ends_with("ms)"));
            let name = timed.map_or(pair[1], |it| it.0);
            revisions.insert(at, Revision::Drop);
            revisions.insert(at + 1, Revision::Replace(format!("{name} ({})", pair[0])));
        }
    }
}

fn revise_tap(lines: &[&str], revisions: &mut Revisions) {
    let start = lines.iter().position(|line| line.starts_with("TAP version "));
    let has_counts = lines.iter().any(|line| line.starts_with("# pass "));
    for at in start.unwrap_or(lines.len())..lines.len() {
        let (line, next) = (lines[at].trim(), lines.get(at + 1).map_or("", |it| it.trim()));
        let is_filler = TAP_FILLERS.contains(&line) || line.starts_with("duration_ms: ");
        let is_pass = has_counts && line.starts_with("ok ") && !line.contains(" # ");
        let is_named_next = line.strip_prefix("# Subtest: ").is_some_and(|name| {
            next.split_once(" - ").is_some_and(|(_, rest)| rest.starts_with(name))
        });
        revisions.extend((is_filler || is_pass || is_named_next).then_some((at, Revision::Drop)));
    }
}
