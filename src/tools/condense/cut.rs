//! Choosing what is kept of an output that is too long.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::accounts::starts_failure;
use super::wording::{gives_message, names_failure};
use super::{Row, size_of};
use crate::text;

/// Where very much has failed, the names and messages alone may take this much.
const FAILURE_BYTES: usize = 28_000;
const MAX_LINE_BYTES: usize = 1_000;
const MAX_DETAIL_BYTES: usize = 300;
/// About what a note of left-out lines takes.
const GAP_BYTES: usize = 22;
/// A note gives the numbers of the lines that it stands for only if they are this many.
const MIN_NUMBERED_GAP: usize = 20;

/// The lower the rank, the more the row at `at` says of a failure.
fn rank(rows: &[Row<'_>], at: usize) -> Option<u8> {
    let line = &rows[at].text;
    let before = |back: usize| at.checked_sub(back).map_or("", |at| &*rows[at].text);
    let is_place = || {
        let mut parts = line.trim_start().splitn(3, ':');
        parts.next().is_some_and(|file| file.contains('.') && !file.contains(' '))
            && parts.next().is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let alarms = ["error", "Error", "fail", "Fail", "warning", "Warning", "Traceback", "denied"];
    let precedes_failure = || rows.get(at + 1).is_some_and(|next| names_failure(&next.text));
    if rows[at].is_aside {
        None
    } else if rows[at].is_message || starts_failure(line) || gives_message(line, before(1)) {
        Some(0)
    } else if line.contains(": warning") {
        Some(3)
    } else if is_place() || line.starts_with("__") || line.starts_with('>') || names_failure(line) {
        Some(1)
    } else if ((1..=3).any(|back| names_failure(before(back))) || precedes_failure())
        && !line.trim().is_empty()
    {
        Some(2)
    } else {
        alarms.iter().any(|word| line.contains(word)).then_some(3)
    }
}

/// Keeps a short head, the rows that report failures, and a longer tail.
pub fn to_size(rows: &[Row<'_>], limit: usize) -> Vec<String> {
    if size_of(rows) <= limit {
        return rows.iter().map(|row| row.text.to_string()).collect();
    }
    let mut kept = KeptRows { rows, texts: BTreeMap::new(), bytes: GAP_BYTES };
    kept.take_run(0..rows.len(), limit / 16);
    kept.take_run((0..rows.len()).rev(), limit / 4);
    // However many messages there are, one failure keeps its details.
    let mut names = (0..rows.len()).filter(|&at| starts_failure(&rows[at].text));
    if let Some((first, second)) = names.next().zip(names.next()) {
        kept.take_run(first..second, kept.bytes + limit / 8);
    }
    let ranked = (0..rows.len()).filter_map(|at| Some((rank(rows, at)?, at)));
    let mut seen = FxHashSet::default();
    // Every different line comes before any second copy of one, but each failure has its message.
    let mut is_copy = |at: usize| {
        !seen.insert(&rows[at].text) && !rows[at].is_message && !starts_failure(&rows[at].text)
    };
    let mut ranked: Vec<_> = ranked.map(|(rank, at)| (is_copy(at), rank, at)).collect();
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
            let note = match first.lines.start..last.lines.end {
                lines if lines.len() < MIN_NUMBERED_GAP => "[…]".into(),
                lines => format!("[… lines {}-{}]", lines.start + 1, lines.end),
            };
            match gap.len() < 4 && size_of(gap) <= note.len() {
                true => shown.extend(gap.iter().map(|row| row.text.to_string())),
                false => shown.push(note),
            }
        }
        shown.push(text);
        next = at + 1;
    }
    shown
        .extend((lost > 0).then(|| format!("[Left out: {lost} more lines that report failures.]")));
    shown
}

struct KeptRows<'a> {
    rows: &'a [Row<'a>],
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
