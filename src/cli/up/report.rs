//! The tables of `up`. In a large run, rows that are alike are folded into one.

use std::collections::HashMap;
use std::hash::Hash;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::conversation::Usage;
use crate::frontend::output;
use crate::sessions::declared::{Assignment, AssignmentOutcome, AssignmentSummary};
use crate::text;

/// A run with more sessions is a large one.
pub const MAX_ROWS: usize = 20;
/// How many failures of a large run get a row, and how many causes are told.
const MAX_FAILURES: usize = 10;

/// The places that have the same key, in the order in which the keys first come.
fn grouped<K: Eq + Hash>(keys: impl Iterator<Item = K>) -> Vec<Vec<usize>> {
    let (mut groups, mut known) = (Vec::<Vec<_>>::new(), HashMap::new());
    for (place, key) in keys.enumerate() {
        let group = *known.entry(key).or_insert(groups.len());
        groups.resize_with(known.len(), Vec::new);
        groups[group].push(place);
    }
    groups
}

/// What each is folded with: its family, the sessions that have none, or in a small run nothing.
fn labels(all: &[Assignment]) -> Vec<String> {
    let has_many_single = all.iter().filter(|it| it.item.is_none()).count() > MAX_ROWS;
    let label = |it: &Assignment| match it.item {
        Some(_) if all.len() > MAX_ROWS => format!("{}/*", it.declared_as),
        None if has_many_single => "*".into(),
        _ => it.name.clone(),
    };
    all.iter().map(label).collect()
}

fn title(group: &[usize], all: &[Assignment], labels: &[String]) -> String {
    match group {
        [only] => all[*only].name.clone(),
        _ => format!("{} ({})", labels[group[0]], group.len()),
    }
}

pub fn say_redeclared(all: &[Assignment]) -> Result<()> {
    let changed = Vec::from_iter(all.iter().filter(|it| it.redeclared));
    for group in grouped(changed.iter().map(|it| &it.declared_as)) {
        let first = changed[group[0]];
        let name = if group.len() == 1 { &first.name } else { &first.declared_as };
        output::say(format_args!(
            "{name} was redeclared after it began; `clyde up --fresh {}` starts it over.",
            shlex::try_quote(name)?
        ));
    }
    Ok(())
}

pub fn show_plan(all: &[Assignment], json: bool) -> Result<()> {
    if json {
        let entry = |it: &Assignment| {
            json!({
                "name": it.name, "item": it.item, "action": it.action, "from": it.from,
                "after": it.after, "verify": it.verify, "redeclared": it.redeclared,
                "held": it.is_held,
            })
        };
        return output::json(&Vec::from_iter(all.iter().map(entry)));
    }
    let labels = labels(all);
    let action = |it: &Assignment| {
        (if it.is_held { "held".into() } else { word(&it.action) }) + redeclared(it.redeclared)
    };
    let row = |group: Vec<usize>| {
        let shared =
            |cell: fn(&Assignment) -> String| alike(group.iter().map(|at| cell(&all[*at])));
        let (from, verify) = (shared(|it| word(&it.from)), shared(|it| word(&it.verify)));
        vec![title(&group, all, &labels), action(&all[group[0]]), from, verify]
    };
    let groups = grouped(labels.iter().zip(all.iter().map(action)));
    output::report(text::table(
        &["SESSION", "ACTION", "FROM", "VERIFY"],
        groups.into_iter().map(row),
    ))
}

/// `rows` are in the order of the assignments.
pub fn table(all: &[Assignment], rows: &[AssignmentSummary], with_lines: bool) -> String {
    // Trials are there to be compared.
    let labels =
        if with_lines { all.iter().map(|it| it.name.clone()).collect() } else { labels(all) };
    let outcome = |row: &AssignmentSummary| word(&row.outcome) + redeclared(row.redeclared);
    let mut failures = 0;
    let groups = grouped(rows.iter().zip(&labels).map(|(row, label)| {
        let has_failed = row.outcome == AssignmentOutcome::Failed;
        failures += usize::from(has_failed);
        (if has_failed && failures <= MAX_FAILURES { &row.name } else { label }, outcome(row))
    }));
    let cells = |group: Vec<usize>| {
        let own = || group.iter().map(|place| &rows[*place]);
        let sum = |count: fn(&AssignmentSummary) -> usize| own().map(count).sum::<usize>();
        let mut usage = Usage::default();
        own().for_each(|row| usage += row.usage);
        let cells = [
            Some(title(&group, all, &labels)),
            Some(outcome(&rows[group[0]])),
            Some(alike(own().map(|row| word(&row.verify)))),
            Some(word(&own().filter_map(|row| row.files_changed).reduce(|a, b| a + b))),
            with_lines
                .then(|| format!("+{} -{}", sum(|it| it.lines_added), sum(|it| it.lines_removed))),
            Some(usage.shown_cost()),
            Some(format!("{:.1}s", own().map(|row| row.seconds).sum::<f64>())),
        ];
        cells.into_iter().flatten().collect()
    };
    let mut header = vec!["SESSION", "OUTCOME", "VERIFY", "FILES", "LINES", "COST", "TIME"];
    header.retain(|name| with_lines || *name != "LINES");
    text::table(&header, groups.into_iter().map(cells))
}

pub fn say_problems(rows: &[AssignmentSummary]) {
    let failed =
        Vec::from_iter(rows.iter().filter_map(|it| Some((&it.name, it.problem.as_ref()?))));
    let is_large = rows.len() > MAX_ROWS;
    let groups =
        grouped(failed.iter().map(|(name, problem)| if is_large { *problem } else { *name }));
    let shown = if is_large { MAX_FAILURES } else { MAX_ROWS };
    for group in groups.iter().take(shown) {
        let (name, problem) = failed[group[0]];
        match group.len() - 1 {
            0 => output::say(format_args!("{name}: {problem}")),
            more => output::say(format_args!("{name} and {more} more: {problem}")),
        }
    }
    if let rest @ 1.. = groups.iter().skip(shown).map(Vec::len).sum::<usize>() {
        output::say(format_args!("{rest} more are not done. With --json, each has its problem."));
    }
}

pub fn answers(rows: &[AssignmentSummary]) -> String {
    let answer = |row: &AssignmentSummary| {
        let lines: String = row.answer.trim().lines().map(|line| format!("  {line}\n")).collect();
        format!("\n{}:\n{lines}", row.name)
    };
    rows.iter().filter(|row| !row.answer.trim().is_empty()).map(answer).collect()
}

fn redeclared(is_redeclared: bool) -> &'static str {
    if is_redeclared { " (redeclared)" } else { "" }
}

/// The cell of a folded row.
fn alike(cells: impl Iterator<Item = String>) -> String {
    cells.reduce(|a, b| if a == b { a } else { "various".into() }).unwrap_or_default()
}

/// A cell says what the JSON says.
pub fn word(value: &impl Serialize) -> String {
    match json!(value) {
        serde_json::Value::Null => "-".into(),
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    }
}
