//! Shortening the account of each failed test by what it, or the one before it, has said already.

use super::accounts::{Runner, is_source, starts_failure};
use super::{Row, size_of};

/// Up to this many failures keep the source lines around the one that failed.
const FEW: usize = 3;
/// In a longer value, the eye needs a diff to find what differs.
const SHORT_VALUE_BYTES: usize = 40;
/// Fewer bytes are not worth a note.
const MIN_SHARED_BYTES: usize = 45;
const ONLY_MESSAGES: &str = "[From here on, only the name and message of each failure.]";
const AS_ABOVE: &str = " as above]";

/// Whether the line is a note that stands for lines of the failure before.
pub fn is_about_failure_above(line: &str) -> bool {
    line.starts_with('[') && line.ends_with(AS_ABOVE)
}

/// Once the failures have taken `detail_bytes`, the rest keep only their messages.
pub fn in_short<'a>(rows: &[Row<'a>], detail_bytes: usize) -> Vec<Row<'a>> {
    let are_many = rows.iter().filter(|row| starts_failure(&row.text)).count() > FEW;
    let (mut kept, mut previous, mut spent) = (Vec::new(), Vec::new(), 0);
    let (mut rest, mut is_announced) = (rows, false);
    while let Some((name, after)) = rest.split_first() {
        let Some(runner) = Runner::naming(&name.text) else {
            kept.push(name.clone());
            rest = after;
            continue;
        };
        let goes_on =
            |row: &&Row<'_>| !starts_failure(&row.text) && !runner.ends_account(&row.text);
        let (account, after) = after.split_at(after.iter().take_while(goes_on).count());
        rest = after;
        let mut account = tidied(account, runner, are_many);
        // The last part may run on into what another program printed.
        let is_late = are_many && spent > detail_bytes && !rest.is_empty();
        if is_late && drop_details(&mut account) && !is_announced {
            let at = name.lines.start;
            kept.push(Row { is_message: true, ..Row::new(at..at, ONLY_MESSAGES) });
            is_announced = true;
        }
        let shown = [std::slice::from_ref(name), &without_shared(&account, &previous)].concat();
        spent += size_of(&shown);
        kept.extend(shown);
        previous = account;
    }
    kept
}

fn tidied<'a>(account: &[Row<'a>], runner: Runner, is_among_many: bool) -> Vec<Row<'a>> {
    let mut account = account.to_vec();
    for at in runner.message(&Vec::from_iter(account.iter().map(|row| &*row.text))) {
        account[at].is_message = true;
    }
    drop_restatements(&mut account);
    if is_among_many {
        drop_source_context(&mut account);
    }
    account.dedup_by(|a, b| a.text.is_empty() && b.text.is_empty());
    account.pop_if(|last| last.text.is_empty());
    account
}

/// Returns whether it dropped any. An account in which no message is recognised stays whole.
fn drop_details(account: &mut Vec<Row<'_>>) -> bool {
    let drops =
        account.iter().any(|row| row.is_message) && account.iter().any(|row| !row.is_message);
    account.retain(|row| !drops || row.is_message);
    drops
}

/// Drops what only says the message again.
fn drop_restatements(account: &mut Vec<Row<'_>>) {
    let Some(message) = account.iter().find(|row| row.is_message) else { return };
    let message = message.text.clone();
    let is_quoted = |value: &str| {
        value.len() <= SHORT_VALUE_BYTES
            && ['\'', '"'].iter().any(|quote| message.contains(&format!("{quote}{value}{quote}")))
    };
    let is_diff = |row: &Row<'_>| compared_value(&row.text).is_some();
    let values = Vec::from_iter(account.iter().filter_map(|row| compared_value(&row.text)));
    if values.len() == 2 && values.into_iter().all(is_quoted) {
        account.retain(|row| !is_diff(row) && !row.text.starts_with("E     ? "));
    }
    account.retain(|row| !["E     ", "E     Use -v to get more diff"].contains(&&*row.text));
    for row in account {
        if let Some(definition) = row.text.strip_prefix("E    +  where ")
            && let Some((value, source)) = definition.rsplit_once(" = ")
            && value.len() > SHORT_VALUE_BYTES
            && message.contains(value)
        {
            let start = &value[..value.floor_char_boundary(SHORT_VALUE_BYTES / 2)];
            row.text = format!("E    +  where {start}… = {source}").into();
        }
    }
}

/// The text on a line that gives one side of a comparison of texts.
fn compared_value(line: &str) -> Option<&str> {
    let after = |labels: [&str; 2]| labels.iter().find_map(|label| line.strip_prefix(label));
    after(["E     - ", "E     + "])
        .or_else(|| after(["Expected: \"", "Received: \""])?.strip_suffix('"'))
}

/// Keeps of each excerpt of source only the line that a caret points at.
fn drop_source_context(account: &mut Vec<Row<'_>>) {
    let is_caret =
        |row: &Row<'_>| row.text.trim_start().strip_prefix('|').is_some_and(|it| it.trim() == "^");
    let is_source = |row: &Row<'_>| is_source(&row.text) || is_caret(row);
    let excerpts = account.chunk_by(|a, b| is_source(a) && is_source(b));
    let marked = excerpts.flat_map(|rows| match rows.iter().position(is_caret) {
        Some(caret @ 1..) => &rows[caret - 1..caret],
        _ => rows,
    });
    *account = marked.cloned().collect();
}

/// Has a note for the lines with which both accounts start, and one for those with which they end.
fn without_shared<'a>(account: &[Row<'a>], previous: &[Row<'a>]) -> Vec<Row<'a>> {
    let is_same = |(new, old): &(&Row<'_>, &Row<'_>)| new.text == old.text;
    let start = account.iter().zip(previous).take_while(is_same).count();
    let noted = |rows: &[Row<'a>], which: &str| {
        let note = match rows.len() {
            count if count == account.len() && count == previous.len() => {
                format!("[same{AS_ABOVE}")
            }
            1 => format!("[{which} line{AS_ABOVE}"),
            count => format!("[{which} {count} lines{AS_ABOVE}"),
        };
        let pays = size_of(rows) >= MIN_SHARED_BYTES;
        if pays { vec![Row::instead_of(rows, note)] } else { rows.to_vec() }
    };
    let (first, rest) = account.split_at(start);
    let end = rest.iter().rev().zip(previous.iter().rev()).take_while(is_same).count();
    let (own, last) = rest.split_at(rest.len() - end);
    [noted(first, "first"), own.to_vec(), noted(last, "last")].concat()
}
