//! Unified diffs, coloured and with line numbers.

use super::highlight::{Highlighter, diff_style};
use super::line::{BOLD, DIM, GREEN, Line, PLAIN, RED, REVERSE};
use crate::conversation::ToolResult;
use crate::escape::escape_invisible;
use crate::sessions::branches::hunks::{self, DiffLine};
use crate::text;
use crate::tools::FileChange;

#[derive(Clone)]
pub struct DiffRenderer {
    text: String,
    /// Colours the code of a new file, where every line would otherwise be green.
    highlighter: Option<Highlighter>,
}

impl DiffRenderer {
    pub fn new(text: &str) -> Self {
        Self { text: escape_invisible(text), highlighter: None }
    }

    pub fn of(change: &FileChange) -> Self {
        let extension = change.path.extension().filter(|_| change.before.is_none());
        let highlighter = extension.map(|extension| Highlighter::of(&extension.to_string_lossy()));
        let highlighter = highlighter.filter(Highlighter::knows_language);
        Self { highlighter, ..Self::new(&change.diff()) }
    }

    /// Returns the diff that a stored result holds, if it has one.
    pub fn recorded(result: &ToolResult) -> Option<Self> {
        result.diff.as_ref()?.hunks.as_deref().map(Self::new)
    }

    /// `+3 -1`, for the hunks of one file.
    pub fn tally(&self) -> Line {
        let (added, removed) = hunks::tally(&self.text);
        tally(added, removed)
    }

    pub fn rows(&self, width: usize) -> impl Iterator<Item = Line> {
        let lines: Vec<_> = hunks::read(&self.text).collect();
        let (counterparts, mut highlighter) =
            (hunks::counterparts(&lines), self.highlighter.clone());
        lines.into_iter().zip(counterparts).flat_map(move |(line, counterpart)| match line {
            DiffLine::Code { sign, number, code } => {
                let style = diff_style(sign);
                let gutter = Line::of(format!("{number:>5} "), DIM).with(format!("{sign} "), style);
                let code = match &mut highlighter {
                    Some(highlighter) => highlighter.line(code, PLAIN),
                    None => counterpart
                        .and_then(|other| with_changed_words(sign, code, other))
                        .unwrap_or_else(|| Line::of(code, style)),
                };
                code.hanging(&gutter, width)
            }
            DiffLine::Remark(remark) => vec![Line::spaces(8).with(remark, DIM)],
            DiffLine::Gap => vec![Line::of("    ⋮", DIM)],
            DiffLine::Header(line) if line.starts_with("--- ") || line.starts_with("+++ ") => {
                Vec::new()
            }
            DiffLine::Header(line) => Line::of(line, DIM).hanging(&Line::spaces(8), width),
        })
    }
}

fn with_changed_words(sign: &str, code: &str, other: &str) -> Option<Line> {
    let mut line = Line::default();
    for (words, is_changed) in hunks::changed_words(sign, code, other)? {
        line.push(words, diff_style(sign) | if is_changed { REVERSE } else { PLAIN });
    }
    Some(line)
}

/// A patch of several files: a summary, and then each file as an edit is shown.
pub fn of_files(patch: &str, width: usize) -> Vec<Line> {
    let patch = format!("\n{patch}");
    let (mut summary, mut bodies, mut total) = (Vec::new(), Vec::new(), (0, 0));
    for file in patch.split("\ndiff --git ").skip(1) {
        let (names, rest) = file.split_once('\n').unwrap_or((file, ""));
        // Both sides have the same name.
        let path = names.get(names.len() / 2 + 1..).unwrap_or(names).replacen("b/", "", 1);
        let (added, removed) = hunks::tally(rest.find("@@ -").map_or("", |at| &rest[at..]));
        total = (total.0 + added, total.1 + removed);
        let (first, below) = rest.split_once('\n').unwrap_or((rest, ""));
        let (fate, rest) = match first.split_once(" file mode ") {
            Some((fate, _)) => (format!("  {fate}"), below),
            None => (String::new(), rest),
        };
        let title = |style| {
            let title = Line::of(escape_invisible(&path), style).with("  ", PLAIN);
            title.then(&tally(added, removed)).with(&fate, DIM).hanging(&Line::spaces(2), width)
        };
        summary.extend(title(PLAIN));
        bodies.extend([Line::default()].into_iter().chain(title(BOLD)));
        bodies.extend(DiffRenderer::new(rest).rows(width));
    }
    let files = patch.matches("\ndiff --git ").count();
    let head = Line::spaces(2).with(format!("{} changed  ", text::count(files, "file")), BOLD);
    summary.retain(|_| files > 1);
    [vec![head.then(&tally(total.0, total.1))], summary, bodies].concat()
}

fn tally(added: usize, removed: usize) -> Line {
    Line::of(format!("+{added}"), GREEN).with(format!(" -{removed}"), RED)
}
