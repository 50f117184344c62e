//! Go tells whose a message is by its indentation, or with `-v` by the line that last named a test.

use rustc_hash::FxHashMap;

use super::{Revision, Revisions};

const FAIL: &str = "--- FAIL: ";
const INDENT: usize = 4;

/// Puts each message under the name of its test, and gives no other name of a test that failed.
pub fn revise(lines: &[&str], revisions: &mut Revisions) {
    revise_results(lines, revisions);
    revise_turns(lines, revisions);
}

/// Whether the line starts something that a test logged, as `a_test.go:12: wrong` does.
pub fn is_logged(line: &str) -> bool {
    let place = line.trim_start().split(' ').next().unwrap_or_default();
    place.contains(".go:") && place.ends_with(':')
}

fn revise_results(lines: &[&str], revisions: &mut Revisions) {
    // A failed test, and those that it is a subtest of.
    let mut open = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let depth = (line.len() - line.trim_start_matches(' ').len()) / INDENT;
        if let Some((name, true)) = result(line) {
            open.truncate(depth);
            open.push(name);
            // The name of a subtest holds those of its parents.
            let next = lines.get(at + 1).and_then(|it| result(it)).filter(|it| it.1);
            if next.and_then(|it| it.0.strip_prefix(name)).is_some_and(|it| it.starts_with('/')) {
                revisions.insert(at, Revision::Drop);
            }
        } else if turn(line).is_some() {
            open.clear();
        } else if is_logged(line) && (1..open.len()).contains(&depth) {
            open.truncate(depth);
            revisions.insert(at, Revision::Title(format!("{FAIL}{}", open[depth - 1])));
        }
    }
}

/// With `-v`, a test's messages come before its result.
fn revise_turns(lines: &[&str], revisions: &mut Revisions) {
    let is_runners = |line: &str| {
        result(line).is_some() || line.starts_with("=== ") || ["FAIL", "PASS"].contains(&line)
    };
    let (mut results, mut end) = (FxHashMap::default(), lines.len());
    for (at, &line) in lines.iter().enumerate().rev() {
        if let Some((name, has_failed)) = result(line) {
            results.insert(name, (at, has_failed));
        }
        match turn(line).filter(|_| at + 1 < end).map(|name| (name, results.get(name))) {
            Some((name, Some(&(result, true)))) => {
                revisions.insert(at, Revision::Replace(format!("{FAIL}{name}")));
                // A panic follows the result of its test.
                if lines.get(result + 1).is_none_or(|next| is_runners(next)) {
                    revisions.insert(result, Revision::Drop);
                }
            }
            Some((_, Some(_))) => revisions.extend((at..end).map(|at| (at, Revision::Aside))),
            Some((_, None)) => _ = revisions.insert(at, Revision::Replace(line.into())),
            None => {}
        }
        if is_runners(line) {
            end = at;
        }
    }
}

/// The test that the line gives the result of, and whether it failed.
fn result(line: &str) -> Option<(&str, bool)> {
    let (verdict, rest) = line.trim_start().strip_prefix("--- ")?.split_once(": ")?;
    let name = rest.split(' ').next().filter(|_| ["FAIL", "PASS", "SKIP"].contains(&verdict))?;
    Some((name, verdict == "FAIL"))
}

/// The test whose output follows the line.
fn turn(line: &str) -> Option<&str> {
    let starts = ["=== RUN ", "=== CONT ", "=== NAME "];
    starts.iter().find_map(|start| line.strip_prefix(start)).map(str::trim_start)
}
