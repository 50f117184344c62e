//! Making a command's output small, without losing what it says of failures.

mod runners;
mod terminal;

use std::collections::BTreeMap;
use std::ops::Range;

use runners::{is_only_frame, is_parent_test, is_routine, joined, names_failure, without_padding};
use rustc_hash::FxHashMap;
use terminal::PlainLine;
pub use terminal::as_displayed;

use crate::text;

/// About the most that the model is sent of what a program reports.
pub const REPORT_BYTES: usize = 8_000;
/// Where very much has failed, the names and messages alone may take this much.
const FAILURE_BYTES: usize = 28_000;
/// Below this, no fold saves much more than its note costs.
const SMALL_BYTES: usize = 500;
const MIN_FOLDED_BYTES: usize = 120;
const MAX_LINE_BYTES: usize = 1_000;
const MAX_DETAIL_BYTES: usize = 300;
/// About what a note of left-out lines takes.
const GAP_BYTES: usize = 22;

/// One line of the output, or a note that stands for several.
struct Row {
    /// Counted from 0.
    lines: Range<usize>,
    text: String,
}

/// The output with its routine and repeated lines folded, and cut to size. `None` if
/// [`as_displayed`] will do.
pub fn report(output: &str) -> Option<String> {
    if output.len() <= SMALL_BYTES {
        return None;
    }
    let mut lines = terminal::plain_lines(output);
    lines.pop_if(|last| last.text.is_empty());
    let (rows, whole) = (fold(&lines), lines.iter().map(|it| it.text.len() + 1).sum::<usize>());
    let size = size_of(&rows);
    // A small gain is not worth a text that differs from the real one.
    let gains = size + SMALL_BYTES / 4 < whole || size > REPORT_BYTES;
    gains.then(|| cut(&rows, REPORT_BYTES))
}

fn size_of(rows: &[Row]) -> usize {
    rows.iter().map(|row| row.text.len() + 1).sum()
}

fn fold(plain: &[PlainLine<'_>]) -> Vec<Row> {
    let lines: Vec<&str> = plain.iter().map(|line| &*line.text).collect();
    let (mut rows, mut at) = (Vec::new(), 0);
    // Where each pair of lines first stood.
    let mut pairs = FxHashMap::default();
    let is_recapped = runners::is_recapped(&lines);
    let says_little = |at: &usize| {
        is_routine(lines[*at], is_recapped)
            || plain[*at].is_overwritten && !names_failure(lines[*at])
    };
    let fits = lines.iter().map(|line| line.len() + 1).sum::<usize>() <= REPORT_BYTES;
    let width = if fits { REPORT_BYTES } else { REPORT_BYTES / 2 };
    while let Some(&line) = lines.get(at) {
        let rest = &lines[at..];
        let bytes = |count: usize| rest[1..count].iter().map(|line| line.len() + 1).sum::<usize>();
        if is_only_frame(line) || is_parent_test(rest) {
            at += 1;
            continue;
        }
        if says_little(&at) {
            let run = (at..lines.len()).take_while(|at| lines[*at].is_empty() || says_little(at));
            let length = run.count();
            let count = rest[..length].iter().filter(|line| !line.is_empty()).count();
            if count > 1 && line.len() + bytes(length) >= MIN_FOLDED_BYTES / 2 {
                let text = format!("[… {count} lines of passes or progress]");
                rows.push(Row { lines: at..at + length, text });
                at += length;
                continue;
            }
        }
        let same = rest.iter().take_while(|it| **it == line).count();
        let first = rest.get(1).map_or(at, |next| *pairs.entry((line, *next)).or_insert(at));
        let echoes = lines[first..at].iter().zip(rest);
        // Each failure is given in full, even if it reads like the one before.
        let echoed = echoes.take_while(|(old, new)| old == new && !names_failure(new)).count();
        let folds = [(same, "the same"), (echoed, "as they follow that line above")];
        let fold = folds.into_iter().find(|it| it.0 > 2 && bytes(it.0) >= MIN_FOLDED_BYTES);
        let bare = without_padding(line, lines[..at].last().unwrap_or(&""), is_recapped);
        let text = text::head_and_tail(&bare, width).into_owned();
        rows.push(Row { lines: at..at + 1, text });
        let Some((count, kind)) = fold else {
            at += 1;
            continue;
        };
        let text = format!("[… {} more lines, {kind}]", count - 1);
        rows.push(Row { lines: at + 1..at + count, text });
        at += count;
    }
    rows
}

/// The lower the rank, the more the row at `at` says of a failure.
fn rank(rows: &[Row], at: usize) -> Option<u8> {
    let line = &rows[at].text;
    let before = |back: usize| at.checked_sub(back).map_or("", |at| rows[at].text.as_str());
    let continues = line.starts_with("E  ") && before(1).starts_with("E  ");
    let is_place = || {
        let mut parts = line.trim_start().splitn(3, ':');
        parts.next().is_some_and(|file| file.contains('.') && !file.contains(' '))
            && parts.next().is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let alarms = ["error", "Error", "fail", "Fail", "warning", "Warning", "Traceback", "denied"];
    if names_failure(line) && !continues || before(1).contains("panicked at ") {
        Some(0)
    } else if is_place() || line.starts_with("__") || line.starts_with('>') || continues {
        Some(1)
    } else if (1..=3).any(|back| names_failure(before(back))) && !line.trim().is_empty() {
        Some(2)
    } else {
        alarms.iter().any(|word| line.contains(word)).then_some(3)
    }
}

/// Keeps a short head, the rows that report failures, and a longer tail.
fn cut(rows: &[Row], limit: usize) -> String {
    if size_of(rows) <= limit {
        return joined(rows.iter().map(|row| row.text.clone()));
    }
    let mut kept = KeptRows { rows, texts: BTreeMap::new(), bytes: GAP_BYTES };
    kept.take_run(0..rows.len(), limit / 16);
    kept.take_run((0..rows.len()).rev(), limit / 4);
    let ranked = (0..rows.len()).filter_map(|at| Some((rank(rows, at)?, at)));
    let mut seen = FxHashMap::default();
    // Every different line comes before any second copy of one.
    let mut ranked: Vec<_> =
        ranked.map(|(rank, at)| (seen.insert(&rows[at].text, ()).is_some(), rank, at)).collect();
    ranked.sort_unstable();
    let mut lost = 0;
    for (is_copy, rank, at) in ranked {
        match (is_copy, rank) {
            (false, 0) => lost += usize::from(!kept.take(at, MAX_LINE_BYTES, FAILURE_BYTES)),
            _ => _ = kept.take(at, MAX_DETAIL_BYTES, limit),
        }
    }
    kept.take_run((0..rows.len()).rev(), limit);
    let (mut shown, mut next) = (Vec::new(), 0);
    for (at, text) in kept.texts {
        let gap = &rows[next..at];
        if let Some((first, last)) = gap.first().zip(gap.last()) {
            let note = format!("[… lines {}-{}]", first.lines.start + 1, last.lines.end);
            match gap.len() < 4 && size_of(gap) <= note.len() {
                true => shown.extend(gap.iter().map(|row| row.text.clone())),
                false => shown.push(note),
            }
        }
        shown.push(text);
        next = at + 1;
    }
    shown
        .extend((lost > 0).then(|| format!("[Left out: {lost} more lines that report failures.]")));
    joined(shown)
}

struct KeptRows<'a> {
    rows: &'a [Row],
    texts: BTreeMap<usize, String>,
    bytes: usize,
}

impl KeptRows<'_> {
    /// Returns whether the row is kept, with `limit` bytes for all rows.
    fn take(&mut self, at: usize, width: usize, limit: usize) -> bool {
        if self.texts.contains_key(&at) {
            return true;
        }
        let text = text::head_and_tail(&self.rows[at].text, width).replace('\n', " ");
        let is_alone = ![at.wrapping_sub(1), at + 1].iter().any(|it| self.texts.contains_key(it));
        let bytes = self.bytes + text.len() + 1 + if is_alone { GAP_BYTES } else { 0 };
        // The first and the last row are always kept.
        let fits = bytes <= limit || at == 0 || at + 1 == self.rows.len();
        if fits {
            self.bytes = bytes;
            self.texts.insert(at, text);
        }
        fits
    }

    fn take_run(&mut self, mut order: impl Iterator<Item = usize>, limit: usize) {
        order.all(|at| self.take(at, MAX_LINE_BYTES, limit));
    }
}
