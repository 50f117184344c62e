//! Tool calls: a live row while one runs, and a short record once it has ended.

use std::time::Duration;

use indicatif::HumanCount;
use serde::Deserialize;

use super::draw::diff::DiffRenderer;
use super::draw::line::{BOLD, CYAN, DIM, GREEN, Line, PLAIN, RED};
use super::{messages, status};
use crate::config::Paths;
use crate::conversation::{ToolCall, ToolResult};
use crate::escape::{escape_command, strip_ansi};
use crate::protocol::{CallInfo, CallOrigin, RunningCall, Todo, TodoStatus};
use crate::sessions::display;
use crate::text;
use crate::tools::FileChange;

const TAIL_ROWS: usize = 4;
/// A result this short stands beside its call.
const MAX_GIST_BYTES: usize = 24;
const DIFF_ROWS: usize = 60;
const MAX_RUNNING_ROWS: usize = 6;

pub struct CallRows {
    pub paths: Paths,
    /// The call that was asked about last.
    pub asked: Option<String>,
    /// Whether the preview of that call is in the scrollback.
    pub preview_stays: bool,
    pub has_tall_tails: bool,
}

pub struct CallRecord {
    title: Line,
    facts: Line,
    /// A command, which the title may not hold whole.
    command: Option<String>,
    body: CallBody,
    /// How much of the body is shown unasked.
    limit: usize,
    /// The user made the call, as with `@file`, and not the model.
    pub is_users: bool,
}

enum CallBody {
    Output(String),
    Diff(DiffRenderer),
    Todos(Vec<Todo>),
}

pub struct EndedCall<'a> {
    /// `None` where the call is from before the history that is shown.
    pub info: Option<&'a CallInfo>,
    pub result: &'a ToolResult,
    pub change: Option<&'a FileChange>,
    pub took: Option<Duration>,
    pub subagent_calls: usize,
}

impl CallRows {
    pub fn new(paths: Paths) -> Self {
        Self { paths, asked: None, preview_stays: false, has_tall_tails: false }
    }

    /// Returns the record of a call that has ended. A sub-agent's calls leave one only if they are
    /// edits, and a to-do list only once it is done.
    pub fn end(&self, ended: &EndedCall) -> Option<CallRecord> {
        let EndedCall { info, result, change, took, subagent_calls } = *ended;
        if info.is_some_and(CallInfo::is_subagents) && change.is_none() {
            return None;
        }
        let is_users = info.is_some_and(|info| info.origin == CallOrigin::User);
        let call = info.map(|info| &info.call);
        let call_of = |tool| call.filter(|call| call.name == tool);
        let output = || CallBody::Output(display::without_advice(result.text.trim_end()));
        let refusal = display::refusal(result);
        let (body, mut facts, limit) = if let Some(diff) =
            change.map(DiffRenderer::of).or_else(|| DiffRenderer::recorded(result))
        {
            let was_shown = self.preview_stays && self.asked.as_ref() == Some(&result.call_id);
            let tally = Line::spaces(2).then(&diff.tally());
            (CallBody::Diff(diff), tally, if was_shown { 0 } else { DIFF_ROWS })
        } else if let Some((word, reason)) = refusal {
            (CallBody::Output(reason.into()), Line::of(format!("  {word}"), DIM), TAIL_ROWS)
        } else if !result.is_error && call.iter().any(|it| it.input["run_in_background"] == true) {
            (output(), Line::of("  in the background", DIM), 0)
        } else if result.is_error || call.is_none() || call_of("Bash").is_some() {
            (output(), Line::default(), TAIL_ROWS)
        } else if let Some(call) = call_of("TodoWrite") {
            let todos = Vec::<Todo>::deserialize(&call.input["todos"]).ok()?;
            if todos.is_empty() || todos.iter().any(|todo| todo.status != TodoStatus::Completed) {
                return None;
            }
            (CallBody::Todos(todos), Line::of("  all done", DIM), usize::MAX)
        } else {
            let said = result.text.trim_end();
            let gist = match (subagent_calls, said.lines().count()) {
                (1.., _) => text::count(subagent_calls, "call"),
                _ if let Some(part) = call_of("Read").and_then(|_| part_read(said)) => part,
                (_, 0 | 1) if said.len() > MAX_GIST_BYTES => String::new(),
                (_, 0 | 1) if call_of("Read").is_none() => said.into(),
                (_, lines) => text::count(lines, "line"),
            };
            (output(), Line::of(format!("  {gist}").trim_end(), DIM), 0)
        };
        if let Some(took) = took.filter(|_| refusal.is_none()) {
            facts.push(&format!("  {}", display::duration(took)), DIM);
        }
        let mark = if result.is_error { Line::of("✗ ", RED) } else { Line::of("✓ ", GREEN) };
        let command = call_of("Bash").map(ToolCall::subject);
        let title = title(mark, info);
        Some(CallRecord { title, facts, command, body, limit, is_users })
    }

    pub fn live(
        &self,
        calls: &[RunningCall],
        spinner: &str,
        width: usize,
        height: usize,
    ) -> Vec<Line> {
        let own: Vec<_> = calls.iter().filter(|running| !running.info.is_subagents()).collect();
        let tail_rows = if self.has_tall_tails { height / 2 } else { TAIL_ROWS };
        let mut rows = Vec::new();
        for running in own.iter().take(MAX_RUNNING_ROWS) {
            let time = Line::of(format!("  {}", messages::elapsed(running.since)), DIM);
            let mark = Line::of(spinner, CYAN).with(" ", PLAIN);
            rows.push(headline(title(mark, Some(&running.info)), &time, width));
            let tail = running.tail.trim_end().lines().rev().take((tail_rows / own.len()).max(1));
            rows.extend(tail.map(output_row).collect::<Vec<_>>().into_iter().rev());
        }
        if own.len() > MAX_RUNNING_ROWS {
            rows.push(Line::of(format!("  and {} more", own.len() - MAX_RUNNING_ROWS), DIM));
        }
        rows
    }
}

/// "718 of 3,799 lines", from the note that ends a page of a longer file.
fn part_read(page: &str) -> Option<String> {
    let note = page.lines().next_back()?.strip_prefix("[Lines ")?;
    let total = note.split_once(" of ")?.1.split(|c: char| !c.is_ascii_digit()).next()?;
    let read = page.lines().count() as u64 - 1;
    Some(format!("{} of {} lines", HumanCount(read), HumanCount(total.parse().ok()?)))
}

fn title(mark: Line, info: Option<&CallInfo>) -> Line {
    let Some(info) = info else { return mark.with("Tool", BOLD) };
    mark.with(&info.call.name, BOLD).with(format!(" {}", info.subject).trim_end(), PLAIN)
}

impl CallRecord {
    /// The rows that are shown unasked, and whether they are all there is.
    pub fn brief(&self, width: usize) -> (Vec<Line>, bool) {
        let (mut rows, is_whole) = match &self.body {
            CallBody::Output(text) if self.limit == 0 => (Vec::new(), text.is_empty()),
            CallBody::Output(text) => tail(text, self.limit, width),
            CallBody::Diff(_) if self.limit == 0 => (Vec::new(), false),
            CallBody::Diff(diff) => {
                let mut all = diff.rows(width);
                let mut rows: Vec<_> = all.by_ref().take(self.limit).collect();
                let is_whole = all.next().is_none();
                rows.extend((!is_whole).then(|| more("the diff goes on")));
                (rows, is_whole)
            }
            CallBody::Todos(_) => return (self.whole(width), true),
        };
        rows.insert(0, headline(self.title.clone(), &self.facts, width));
        (rows, is_whole && self.hidden_command(width).is_none())
    }

    pub fn whole(&self, width: usize) -> Vec<Line> {
        let mut rows = vec![headline(self.title.clone(), &self.facts, width)];
        let command = self.hidden_command(width).map(escape_command).unwrap_or_default();
        rows.extend(command.lines().map(|line| Line::of("  │ ", DIM).with(line, BOLD)));
        match &self.body {
            CallBody::Output(text) => rows.extend(text.lines().map(output_row)),
            CallBody::Diff(diff) => rows.extend(diff.rows(width)),
            CallBody::Todos(todos) => rows.extend(todos.iter().map(status::todo)),
        }
        rows
    }

    fn hidden_command(&self, width: usize) -> Option<&str> {
        let is_clipped = self.title.width() + self.facts.width() > width;
        self.command.as_deref().filter(|command| is_clipped || command.trim().contains('\n'))
    }
}

fn headline(title: Line, facts: &Line, width: usize) -> Line {
    title.clipped(width.saturating_sub(facts.width())).then(facts)
}

/// About `limit` last lines that are not blank, and whether they are all there is.
fn tail(output: &str, limit: usize, width: usize) -> (Vec<Line>, bool) {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let hidden = if lines.len() > limit + 1 { lines.len() - limit } else { 0 };
    // A short output is often one sentence that gives the cause of a failure.
    let room = if lines.len() <= 2 { width * 3 } else { width };
    let mut rows = Vec::from_iter((hidden > 0).then(|| more(&format!("{hidden} lines"))));
    let mut is_whole = hidden == 0;
    for line in &lines[hidden..] {
        let line = Line::of(strip_ansi(line), DIM);
        is_whole &= line.width() + 4 <= room;
        let parts = line.clipped(room.saturating_sub(4)).wrapped(width.max(6) - 4);
        rows.extend(parts.iter().map(|part| output_row("").then(part)));
    }
    (rows, is_whole)
}

fn more(what: &str) -> Line {
    Line::of(format!("  │ … {what} (ctrl+o)"), DIM)
}

fn output_row(line: &str) -> Line {
    Line::of("  │ ", DIM).with(strip_ansi(line), DIM)
}
