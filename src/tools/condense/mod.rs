//! Making a command's output small, without losing what it says of failures.

mod accounts;
mod cut;
mod failures;
mod go;
mod javascript;
mod pytest;
mod runners;
mod terminal;
mod wording;

use std::borrow::Cow;
use std::ops::Range;

pub use accounts::starts_failure;
pub use failures::is_about_failure_above;
pub use pytest::names_its_file;
use runners::{TestRun, is_filler, is_only_frame, without_frame, without_padding};
use rustc_hash::FxHashMap;
use terminal::PlainLine;
pub use terminal::as_displayed;
pub use wording::gives_totals;
use wording::names_failure;

use crate::text;

/// About the most that the model is sent of what a program reports.
pub const REPORT_BYTES: usize = 8_000;
/// Where that is too little for all failures in full, those within this much keep their details.
const DETAIL_BYTES: usize = 2_000;
/// Below this, no fold saves much more than its note costs.
const SMALL_BYTES: usize = 500;
const MIN_FOLDED_BYTES: usize = 120;

/// One line of the output, or a note that stands for several.
#[derive(Clone)]
struct Row<'a> {
    /// Counted from 0.
    lines: Range<usize>,
    text: Cow<'a, str>,
    /// It gives a failed test's message, or stands for it.
    is_message: bool,
    /// A test that passed has logged it, so it tells of no failure.
    is_aside: bool,
}

/// What becomes of a line, so that each failure is named once and above its message.
enum Revision {
    Drop,
    Replace(String),
    /// This name goes above it.
    Title(String),
    /// It stays, as a row that [`Row::is_aside`].
    Aside,
}

/// By the number of the line.
type Revisions = FxHashMap<usize, Revision>;

impl<'a> Row<'a> {
    fn new(lines: Range<usize>, text: impl Into<Cow<'a, str>>) -> Self {
        Self { lines, text: text.into(), is_message: false, is_aside: false }
    }

    /// A note in place of these rows, of which there is at least one.
    fn instead_of(rows: &[Self], note: String) -> Self {
        let lines = rows[0].lines.start..rows[rows.len() - 1].lines.end;
        Self { is_message: rows.iter().any(|row| row.is_message), ..Self::new(lines, note) }
    }
}

/// The output with its routine and repeated lines folded, and cut to size. `None` if
/// [`as_displayed`] will do.
pub fn report(output: &str) -> Option<String> {
    if output.len() <= SMALL_BYTES {
        return None;
    }
    let mut lines = terminal::plain_lines(output);
    lines.pop_if(|last| last.text.is_empty());
    let whole = lines.iter().map(|it| it.text.len() + 1).sum::<usize>();
    let width = if whole <= REPORT_BYTES { REPORT_BYTES } else { REPORT_BYTES / 2 };
    let rows = without_routine(&lines);
    let with_details = |bytes| without_repeats(&failures::in_short(&rows, bytes), width);
    let full = with_details(usize::MAX);
    let size = size_of(&full);
    let rows = if size <= REPORT_BYTES { full } else { with_details(DETAIL_BYTES) };
    // A small gain is not worth a text that differs from the real one.
    let gains = size + SMALL_BYTES / 4 < whole || size > REPORT_BYTES;
    gains.then(|| pytest::with_each_file_once(cut::to_size(&rows, REPORT_BYTES)))
}

fn size_of(rows: &[Row<'_>]) -> usize {
    rows.iter().map(|row| row.text.len() + 1).sum()
}

fn without_routine<'a>(plain: &'a [PlainLine<'_>]) -> Vec<Row<'a>> {
    let lines: Vec<&str> = plain.iter().map(|line| &*line.text).collect();
    let (run, is_own) = (TestRun::of(&lines), accounts::own_words(&lines));
    let mut revisions = Revisions::default();
    for revise in [pytest::revise, go::revise, javascript::revise] {
        revise(&lines, &mut revisions);
    }
    let says_little = |at: usize| match revisions.get(&at) {
        Some(revision) => matches!(revision, Revision::Drop),
        None if plain[at].is_overwritten && !names_failure(lines[at]) => true,
        None => !is_own[at] && run.is_routine(lines[at], at),
    };
    let (mut rows, mut at) = (Vec::new(), 0);
    while let Some(&line) = lines.get(at) {
        let revision = revisions.get(&at);
        let is_decoration = is_filler(&lines, at) || !is_own[at] && is_only_frame(line);
        if is_decoration || matches!(revision, Some(Revision::Drop)) {
            at += 1;
            continue;
        }
        if says_little(at) {
            let ends_run = |at: &usize| !lines[*at].is_empty() && !says_little(*at);
            let end = (at..lines.len()).find(ends_run).unwrap_or(lines.len());
            let count = lines[at..end].iter().filter(|line| !line.is_empty()).count();
            let bytes = lines[at..end].iter().map(|line| line.len() + 1).sum::<usize>();
            // A runner's totals say all that the note would.
            let is_counted = run.has_totals_after(at);
            if is_counted || count > 1 && bytes > MIN_FOLDED_BYTES / 2 {
                let note = format!("[… {count} lines of passes or progress]");
                rows.extend((!is_counted).then(|| Row::new(at..end, note)));
                at = end;
                continue;
            }
        }
        if let Some(Revision::Title(name)) = revision {
            rows.push(Row::new(at..at, name.clone()));
        }
        let text = match revision {
            Some(Revision::Replace(text)) => text.clone().into(),
            _ => without_frame(line)
                .filter(|_| !is_own[at])
                .map_or_else(|| without_padding(line), Cow::from),
        };
        let is_aside = matches!(revision, Some(Revision::Aside));
        rows.push(Row { is_aside, ..Row::new(at..at + 1, text) });
        at += 1;
    }
    rows
}

/// Folds runs of one line, and runs that stood before. No row is left wider than `width`.
fn without_repeats<'a>(rows: &[Row<'a>], width: usize) -> Vec<Row<'a>> {
    let (mut kept, mut at) = (Vec::new(), 0);
    // Where each pair of lines first stood.
    let mut pairs = FxHashMap::default();
    while let Some(row) = rows.get(at) {
        let rest = &rows[at..];
        let same = rest.iter().take_while(|it| it.text == row.text).count();
        // The note names the run by its first line, so that may not be blank.
        let next = rest.get(1).filter(|_| !row.text.trim().is_empty());
        let first = next.map_or(at, |next| *pairs.entry((&row.text, &next.text)).or_insert(at));
        let echoes = rows[first..at].iter().zip(rest);
        let is_echo = |(old, new): &(&Row<'_>, &Row<'_>)| {
            let is_news = new.is_message || names_failure(&new.text) || starts_failure(&new.text);
            old.text == new.text && !is_news
        };
        let echoed = echoes.take_while(is_echo).count();
        let folds = [(same, "the same"), (echoed, "as they follow that line above")];
        let pays = |count: usize| count > 2 && size_of(&rest[1..count]) >= MIN_FOLDED_BYTES;
        let text = text::head_and_tail(&row.text, width).into_owned().into();
        kept.push(Row { text, ..row.clone() });
        let Some((count, kind)) = folds.into_iter().find(|it| pays(it.0)) else {
            at += 1;
            continue;
        };
        kept.push(Row::instead_of(
            &rest[1..count],
            format!("[… {} more lines, {kind}]", count - 1),
        ));
        at += count;
    }
    kept
}
