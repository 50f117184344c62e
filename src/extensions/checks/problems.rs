//! Telling the problems that an edit brought from those that were there, wherever lines moved.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::time::Duration;

use similar::{DiffOp, DiffTag, TextDiff};

use crate::tools::FileChange;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Lines are counted from 1.
    pub line: usize,
    pub message: String,
}

/// A problem that was not reported before the change.
#[derive(Debug, PartialEq, Eq)]
pub struct NewProblem {
    pub file: PathBuf,
    pub line: usize,
    pub message: String,
    /// The checker may have stopped short of it before, at an error that is gone.
    pub may_be_old: bool,
}

impl Problem {
    /// The message without numbers of other lines, which shift too: "already defined on line 3".
    fn without_line_numbers(&self) -> String {
        let mut parts = self.message.split("line ");
        let first = parts.next().unwrap_or_default();
        parts.fold(first.into(), |without_line_numbers, part| {
            without_line_numbers + part.trim_start_matches(|c: char| c.is_ascii_digit())
        })
    }
}

/// `is_fatal` tells the problems after which the checker may report no others.
pub fn introduced(
    change: &FileChange,
    mut old: Vec<Problem>,
    mut new: Vec<Problem>,
    is_fatal: fn(&Problem) -> bool,
) -> Vec<NewProblem> {
    let texts = [change.before.as_deref().unwrap_or_default(), &change.after];
    let diff =
        TextDiff::configure().timeout(Duration::from_millis(500)).diff_lines(texts[0], texts[1]);
    let lines = texts.map(|text| text.lines().collect::<Vec<_>>());
    // The part of the diff that a problem is in and, in a part that stayed, its line there.
    let place = |side: usize, problem: &Problem| {
        let range = |op: &DiffOp| if side == 0 { op.old_range() } else { op.new_range() };
        let line = problem.line.min(lines[side].len()).saturating_sub(1);
        let part = diff.ops().partition_point(|op| range(op).end <= line);
        let stayed = diff.ops().get(part).filter(|op| op.tag() == DiffTag::Equal);
        (part, stayed.map(|op| line.saturating_sub(range(op).start)))
    };
    let text = |side: usize, problem: &Problem| {
        lines[side].get(problem.line.saturating_sub(1)).map(|it| it.trim())
    };
    // The surest matches go first: the same line, then a line that moved, then one that changed.
    remove_pairs(&mut old, &mut new, |side, problem| (place(side, problem), text(side, problem)));
    remove_pairs(&mut old, &mut new, text);
    remove_pairs(&mut old, &mut new, place);
    let sees_further = old.iter().any(is_fatal);
    let attributed = |Problem { line, message }| {
        let may_be_old = sees_further && !is_new_line(change, line);
        NewProblem { file: change.path.clone(), line, message, may_be_old }
    };
    new.into_iter().map(attributed).collect()
}

/// Whether the line of this number, after the change, stood nowhere in the file before it.
pub fn is_new_line(change: &FileChange, number: usize) -> bool {
    let line = change.after.lines().nth(number.saturating_sub(1));
    !change.before.as_deref().unwrap_or_default().lines().any(|old| Some(old) == line)
}

/// Removes pairs with the same message and key. `key` is told the side: 0 before, 1 after.
fn remove_pairs<K: Eq + Hash>(
    old: &mut Vec<Problem>,
    new: &mut Vec<Problem>,
    key: impl Fn(usize, &Problem) -> K,
) {
    let mut waiting: HashMap<_, Vec<Problem>> = HashMap::new();
    for problem in old.drain(..) {
        waiting
            .entry((problem.without_line_numbers(), key(0, &problem)))
            .or_default()
            .push(problem);
    }
    new.retain(|problem| {
        waiting
            .get_mut(&(problem.without_line_numbers(), key(1, problem)))
            .and_then(Vec::pop)
            .is_none()
    });
    old.extend(waiting.into_values().flatten());
}
