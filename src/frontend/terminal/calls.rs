//! Tool calls: a live row while one runs, and a short record once it has ended.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::draw::diff::DiffRenderer;
use super::draw::line::{BOLD, CYAN, DIM, GREEN, Line, PLAIN, RED};
use super::{messages, status};
use crate::config::Paths;
use crate::conversation::{ToolCall, ToolResult};
use crate::sessions::display::{self, escape_command, short_subject, strip_ansi};
use crate::text;
use crate::tools::FileChange;
use crate::tools::builtin::{Todo, TodoStatus};

const TAIL_ROWS: usize = 4;
const TAIL_BYTES: usize = 8 << 10;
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
    /// A call that is refused ends without having started.
    announced: HashMap<String, ToolCall>,
    running: Vec<RunningRow>,
    has_tall_tails: bool,
}

struct RunningRow {
    call: ToolCall,
    parent: Option<String>,
    since: Instant,
    tail: String,
    /// How many calls a sub-agent has made.
    subagent_calls: usize,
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
    pub result: &'a ToolResult,
    pub change: Option<&'a FileChange>,
    pub took: Option<Duration>,
}

impl CallRows {
    pub fn new(paths: Paths) -> Self {
        Self {
            paths,
            asked: None,
            preview_stays: false,
            announced: HashMap::new(),
            running: Vec::new(),
            has_tall_tails: false,
        }
    }

    pub fn announce(&mut self, call: &ToolCall) {
        self.announced.insert(call.id.clone(), call.clone());
    }

    pub fn start(&mut self, call: ToolCall, parent: Option<String>) {
        if let Some(parent) = &parent {
            let subagent = format!("{} {}\n", call.name, short_subject(&call, &self.paths));
            self.progress(parent, &subagent);
            self.find(parent).into_iter().for_each(|agent| agent.subagent_calls += 1);
        }
        let (since, tail) = (Instant::now(), String::new());
        self.running.push(RunningRow { call, parent, since, tail, subagent_calls: 0 });
    }

    /// The time spent waiting for a yes is not the call's own.
    pub fn restart_asked(&mut self) {
        if let Some(running) = self.asked.clone().and_then(|id| self.find(&id)) {
            running.since = Instant::now();
        }
    }

    pub fn progress(&mut self, id: &str, text: &str) {
        if let Some(RunningRow { tail, .. }) = self.find(id) {
            tail.push_str(text);
            if tail.len() > 2 * TAIL_BYTES {
                tail.drain(..tail.ceil_char_boundary(tail.len() - TAIL_BYTES));
            }
        }
    }

    /// Of a sub-agent's calls only the edits leave a record, and a to-do list only once it is done.
    pub fn end(&mut self, ended: &EndedCall) -> Option<CallRecord> {
        let EndedCall { result, change, took } = *ended;
        let running = self.running.extract_if(.., |r| r.call.id == result.call_id).next();
        let announced = self.announced.remove(&result.call_id);
        if running.as_ref().is_some_and(|running| running.parent.is_some()) && change.is_none() {
            return None;
        }
        let is_users = announced.is_none() && running.as_ref().is_some_and(|r| r.parent.is_none());
        let subagent_calls = running.as_ref().map_or(0, |running| running.subagent_calls);
        let call = running.map(|running| running.call).or(announced);
        let call_of = |tool| call.as_ref().filter(|call| call.name == tool);
        let output = || CallBody::Output(result.text.trim_end().into());
        let (body, mut facts, limit) = if let Some(diff) = change.map(DiffRenderer::of) {
            let was_shown = self.preview_stays && self.asked.as_ref() == Some(&result.call_id);
            let tally = Line::spaces(2).then(&diff.tally());
            (CallBody::Diff(diff), tally, if was_shown { 0 } else { DIFF_ROWS })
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
                (_, 0 | 1) if said.len() > MAX_GIST_BYTES => String::new(),
                (_, 0 | 1) if call_of("Read").is_none() => said.into(),
                (_, lines) => text::count(lines, "line"),
            };
            (output(), Line::of(format!("  {gist}").trim_end(), DIM), 0)
        };
        if let Some(took) = took {
            facts.push(&format!("  {}", display::duration(took)), DIM);
        }
        let mark = if result.is_error { Line::of("✗ ", RED) } else { Line::of("✓ ", GREEN) };
        let command = call_of("Bash").map(ToolCall::subject);
        let title = self.title(mark, call.as_ref());
        Some(CallRecord { title, facts, command, body, limit, is_users })
    }

    /// Forgets the calls of a turn. Those of sub-agents in the background go on.
    pub fn end_turn(&mut self) {
        self.announced.clear();
        self.running.retain(|running| running.parent.is_some());
        self.has_tall_tails = false;
    }

    /// Shows more or less of what is running. False if nothing has any output.
    pub fn toggle_tails(&mut self) -> bool {
        let has_output = self.running.iter().any(|r| r.parent.is_none() && !r.tail.is_empty());
        self.has_tall_tails ^= has_output;
        has_output
    }

    pub fn live(&self, spinner: &str, width: usize, height: usize) -> Vec<Line> {
        let own: Vec<_> = self.running.iter().filter(|running| running.parent.is_none()).collect();
        let tail_rows = if self.has_tall_tails { height / 2 } else { TAIL_ROWS };
        let mut rows = Vec::new();
        for running in own.iter().take(MAX_RUNNING_ROWS) {
            let time = Line::of(format!("  {}", messages::elapsed(running.since)), DIM);
            let mark = Line::of(spinner, CYAN).with(" ", PLAIN);
            rows.push(headline(self.title(mark, Some(&running.call)), &time, width));
            let tail = running.tail.trim_end().lines().rev().take((tail_rows / own.len()).max(1));
            rows.extend(tail.map(output_row).collect::<Vec<_>>().into_iter().rev());
        }
        if own.len() > MAX_RUNNING_ROWS {
            rows.push(Line::of(format!("  and {} more", own.len() - MAX_RUNNING_ROWS), DIM));
        }
        rows
    }

    fn find(&mut self, id: &str) -> Option<&mut RunningRow> {
        self.running.iter_mut().find(|running| running.call.id == id)
    }

    fn title(&self, mark: Line, call: Option<&ToolCall>) -> Line {
        let Some(call) = call else { return mark.with("Tool", BOLD) };
        let subject = format!(" {}", short_subject(call, &self.paths));
        mark.with(&call.name, BOLD).with(subject.trim_end(), PLAIN)
    }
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
