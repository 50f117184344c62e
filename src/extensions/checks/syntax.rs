//! Syntax errors, from the code map's grammars.

use std::time::Duration;

use tree_sitter::Node;

use super::problems::{self, NewProblem, Problem};
use crate::map::Language;
use crate::text;
use crate::tools::FileChange;

const MAX_BYTES: usize = 2 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);
/// One mistake can derail the parser for the rest of the file.
const MAX_REPORTED: usize = 3;

pub fn introduced(language: Language, change: &FileChange) -> Vec<NewProblem> {
    let compare = || {
        let new = errors(language, &change.after).filter(|new| !new.is_empty())?;
        let old = errors(language, change.before.as_deref().unwrap_or_default())?;
        Some(problems::introduced(change, old, new, |_| true))
    };
    let mut found = compare().unwrap_or_default();
    found.truncate(MAX_REPORTED);
    for problem in &mut found {
        let line = change.after.lines().nth(problem.line - 1).unwrap_or_default();
        problem.message += &format!(" in or after `{}`", text::clip(line.trim(), 100));
    }
    found
}

/// `None` if the text is too large or too slow to parse.
fn errors(language: Language, source: &str) -> Option<Vec<Problem>> {
    let tree = (source.len() <= MAX_BYTES).then(|| language.parse(source, TIMEOUT))??;
    let (mut pending, mut found) = (vec![tree.root_node()], Vec::new());
    while let Some(node) = pending.pop() {
        let inner: Vec<Node> = node.children(&mut node.walk()).filter(Node::has_error).collect();
        // The innermost error is nearest to the mistake.
        if inner.is_empty() && node.has_error() {
            let missing = if node.is_missing() {
                format!(": missing `{}`", node.kind())
            } else {
                String::new()
            };
            found.push(Problem {
                line: first_loose_token(node).start_position().row + 1,
                message: format!("syntax error{missing}"),
            });
        }
        pending.extend(inner.into_iter().rev());
    }
    found.dedup_by_key(|problem| problem.line);
    Some(found)
}

/// An error node may start with whole, valid definitions. The trouble starts at a loose token.
fn first_loose_token(error: Node<'_>) -> Node<'_> {
    error.children(&mut error.walk()).find(|child| !child.is_named()).unwrap_or(error)
}
