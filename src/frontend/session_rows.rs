//! The rows of `ps` and the boards, as text and as JSON.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::config::Paths;
use crate::store::{ActiveSession, ActivitySummary, Session, SessionState};
use crate::text;

pub const NOTHING_ACTIVE: &str =
    "No session is live or has news. `clyde list` shows the stored ones.";

fn detail_of(summary: &ActivitySummary) -> String {
    format!("{}{}", if summary.is_cut_off { "(cut off) " } else { "" }, summary.detail)
}

pub fn to_json(ActiveSession { session, since, summary }: &ActiveSession) -> Value {
    json!({
        "name": session.name,
        "state": session.state,
        "detail": detail_of(summary),
        "since": since,
        "askId": summary.ask_id,
        "branch": summary.branch,
        "linesAdded": summary.lines_added,
        "linesRemoved": summary.lines_removed,
        "cost": summary.cost,
        "background": summary.background,
        "pid": session.running,
        "id": session.is_started().then_some(&session.uuid),
        "project": session.project.to_string_lossy(),
    })
}

/// The least that is worth showing, and the most where there is no terminal to fill.
const DETAIL_WIDTH: (usize, usize) = (20, 60);
pub const COLUMNS: [&str; 8] =
    ["NAME", "PROJECT", "STATE", "FOR", "BRANCH", "LINES", "COST", "DETAIL"];

/// Whether it has no process and no news, as the board's selected row may after a peek.
pub fn is_only_seen(session: &Session) -> bool {
    session.state == SessionState::Idle && session.running.is_none()
}

/// With `projects`, it says where the session is.
pub fn cells(active: &ActiveSession, projects: Option<&Paths>) -> [String; 8] {
    let ActiveSession { session, since, summary } = active;
    let (added, removed) = (summary.lines_added, summary.lines_removed);
    [
        session.name.clone(),
        projects.map(|paths| paths.shown(&session.project)).unwrap_or_default(),
        if is_only_seen(session) { "seen" } else { session.state.name() }.into(),
        time_since(*since),
        summary.branch.clone().unwrap_or_default(),
        if added + removed > 0 { format!("+{added} -{removed}") } else { String::new() },
        if summary.cost > 0.0 { text::money(summary.cost) } else { String::new() },
        detail_of(summary),
    ]
}

/// A column with nothing in it is left out. With a `width`, the details are cut to fit it, and the
/// columns that matter least make room for them.
pub fn table(active: &[ActiveSession], projects: Option<&Paths>, width: Option<usize>) -> String {
    let rows: Vec<_> = active.iter().map(|it| cells(it, projects)).collect();
    let mut used: Vec<_> =
        (0..COLUMNS.len()).filter(|at| rows.iter().any(|row| !row[*at].is_empty())).collect();
    let room_in = |used: &[usize]| {
        let widest = |at: &usize| {
            rows.iter().map(|row| row[*at].width()).fold(COLUMNS[*at].len(), usize::max)
        };
        let taken: usize =
            used.iter().filter(|at| COLUMNS[**at] != "DETAIL").map(|at| widest(at) + 2).sum();
        width.map_or(DETAIL_WIDTH.1, |width| width.saturating_sub(taken))
    };
    for minor in ["BRANCH", "COST", "LINES", "FOR"] {
        if room_in(&used) < DETAIL_WIDTH.0 {
            used.retain(|at| COLUMNS[*at] != minor);
        }
    }
    let (header, room): (Vec<_>, _) =
        (used.iter().map(|at| COLUMNS[*at]).collect(), room_in(&used));
    let cell = |row: &[String; 8], at: usize| match COLUMNS[at] {
        "DETAIL" => text::one_line(&row[at], room.max(1)),
        _ => row[at].clone(),
    };
    let table =
        text::table(&header, rows.iter().map(|row| used.iter().map(|at| cell(row, *at)).collect()));
    let Some(width) = width else { return table };
    table.lines().map(|line| format!("{}\n", text::clip(line, width))).collect()
}

/// How long it is until one of these rows shows another age.
pub fn next_tick(active: &[ActiveSession]) -> Option<Duration> {
    let tick = |active: &ActiveSession| {
        let (age, (unit, _)) = age_and_unit(active.since);
        Duration::from_secs(unit - age % unit)
    };
    active.iter().map(tick).min()
}

/// Ages are coarse, so that a board on which nothing happens seldom has to wake.
fn time_since(then: Timestamp) -> String {
    match age_and_unit(then) {
        (..60, _) => "<1m".into(),
        (age, (unit, letter)) => format!("{}{letter}", age / unit),
    }
}

fn age_and_unit(then: Timestamp) -> (u64, (u64, char)) {
    let age = Timestamp::now().duration_since(then).as_secs().max(0) as u64;
    let unit = match age {
        ..3_600 => (60, 'm'),
        3_600..172_800 => (3_600, 'h'),
        _ => (86_400, 'd'),
    };
    (age, unit)
}
