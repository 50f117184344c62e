//! How the board looks.

use std::ops::Range;

use anyhow::Result;

use super::{Board, Pager};
use crate::config::Paths;
use crate::conversation::Role;
use crate::frontend::session_rows::{self, COLUMNS};
use crate::frontend::terminal::draw::line::{
    BOLD, CYAN, DIM, GREEN, Line, MAGENTA, PLAIN, RED, TextStyle, YELLOW,
};
use crate::frontend::terminal::draw::markdown;
use crate::frontend::terminal::draw::screen::{Frame, Size};
use crate::frontend::terminal::preview;
use crate::protocol::Ask;
use crate::sessions::archive::transcript::{self, ItemContent};
use crate::sessions::status::StoredStatus;
use crate::store::{Session, SessionState, Store};
use crate::text;

const KEYS: &str = "enter attach · a answer · s send · p peek · d diff · l land · n new · f fork · x stop · A all · q quit";
const PEEKED_MESSAGES: usize = 12;
const SHOWN_BYTES: usize = 6_000;
/// Below this width the columns that matter least make room for the detail.
const NARROW: usize = 70;
/// Below this height the list of keys would crowd out the sessions.
const LOW: usize = 12;
const WIDEST_CELL: usize = 28;

impl Board {
    pub(super) fn frame(&self, size: Size) -> Frame {
        let foot = self.foot(size);
        let room = size.height.saturating_sub(foot.rows.len());
        let mut rows = match &self.pager {
            Some(Pager { lines, top }) => lines.iter().skip(*top).take(room).cloned().collect(),
            None => self.overview(size, room),
        };
        rows.resize(room, Line::default());
        let mut frame = Frame { rows, cursor: None };
        frame.append(foot);
        frame
    }

    pub(super) fn room_for_pager(&self, size: Size) -> usize {
        size.height.saturating_sub(self.foot(size).rows.len()).max(1)
    }

    pub(super) fn rows_on_screen(&self, size: Size) -> Range<usize> {
        if self.pager.is_some() {
            return 0..0;
        }
        let (height, all) = ((self.room_for_pager(size) / 2).max(2), self.rows.len());
        let first = self.selected.saturating_sub(height / 2).min(all.saturating_sub(height));
        first..all.min(first + height)
    }

    fn foot(&self, size: Size) -> Frame {
        let mut foot = Frame { rows: vec![rule(size.width)], cursor: None };
        let (text, style) = match (&self.prompt, &self.remark, &self.pager) {
            (Some((dialog, _)), _, pager) => {
                foot.append(dialog.view(size));
                let room = size.height.saturating_sub(foot.rows.len());
                let hidden =
                    pager.as_ref().map_or(0, |it| it.lines.len().saturating_sub(it.top + room));
                if hidden > 0 {
                    let more = format!("── {} more below (page down)", text::count(hidden, "line"));
                    foot.rows[0] = Line::of(more, YELLOW | BOLD);
                }
                return foot;
            }
            (_, Some(Ok(remark)), _) => (remark.as_str(), PLAIN),
            (_, Some(Err(problem)), _) => (problem.as_str(), RED),
            (_, _, Some(_)) => ("↑↓ page up and page down scroll · q goes back", DIM),
            _ if size.height < LOW => ("a answer · q quit", DIM),
            _ => (KEYS, DIM),
        };
        foot.rows.extend(Line::of(text, style).hanging(&Line::spaces(2), size.width));
        foot
    }

    fn overview(&self, size: Size, room: usize) -> Vec<Line> {
        let mut rows = vec![self.title(), Line::default()];
        if self.rows.is_empty() {
            rows.push(
                Line::spaces(2).with("No session is live or has news. Press n to start one.", DIM),
            );
            return rows;
        }
        let shown = self.rows_on_screen(size);
        let hidden = [(shown.start, "above"), (self.rows.len() - shown.end, "below")];
        let hidden = hidden
            .iter()
            .filter(|it| it.0 > 0)
            .map(|(count, side)| format!("── {count} more {side} "));
        rows.extend(self.table(size.width, shown));
        let more = hidden.collect::<String>();
        rows.push(
            Line::of(&more, YELLOW).then(&rule(size.width.saturating_sub(more.chars().count()))),
        );
        let room = room.saturating_sub(rows.len());
        // An ask is read from its start, and a conversation from its end.
        let is_asking = self.current().is_some_and(|it| it.state == SessionState::Asking);
        let skipped = if is_asking { 0 } else { self.peek.len().saturating_sub(room) };
        rows.extend(self.peek.iter().skip(skipped).take(room).cloned());
        rows
    }

    fn title(&self) -> Line {
        let place = match self.covers_all {
            true => "every project".into(),
            false => self.paths.project.main.file_name().unwrap_or_default().to_string_lossy(),
        };
        let mut title = Line::spaces(2).with("clyde ", CYAN | BOLD).with(place, BOLD);
        let rows =
            Vec::from_iter(self.rows.iter().filter(|it| !session_rows::is_only_seen(&it.session)));
        for same in rows.chunk_by(|a, b| a.session.state == b.session.state) {
            let state = same[0].session.state;
            title.push(&format!("  {} {}", same.len(), state.name()), style_of(state));
        }
        title
    }

    fn table(&self, width: usize, shown: Range<usize>) -> Vec<Line> {
        let projects = self.covers_all.then_some(&self.paths);
        let cells: Vec<_> =
            self.rows.iter().map(|row| session_rows::cells(row, projects)).collect();
        let widths: Vec<_> = (0..COLUMNS.len())
            .map(|at| match cells.iter().map(|row| Line::of(&row[at], PLAIN).width()).max() {
                None | Some(0) => 0,
                _ if width < NARROW && matches!(COLUMNS[at], "BRANCH" | "LINES" | "COST") => 0,
                Some(widest) if at + 1 == COLUMNS.len() => widest.max(COLUMNS[at].len()),
                Some(widest) => widest.clamp(COLUMNS[at].len(), WIDEST_CELL),
            })
            .collect();
        let row = |lead: Line, cells: Vec<Line>| {
            let used =
                cells.into_iter().zip(&widths).enumerate().filter(|(_, (_, width))| **width > 0);
            used.fold(lead, |row, (at, (cell, width))| match at + 1 == COLUMNS.len() {
                true => row.then(&cell),
                false => row.then(&cell.clipped(*width).padded(width + 2)),
            })
        };
        let mut rows = vec![row(Line::spaces(2), COLUMNS.map(|name| Line::of(name, DIM)).into())];
        for (index, cells) in cells.iter().enumerate().skip(shown.start).take(shown.len()) {
            let (pointer, name) =
                if index == self.selected { ("› ", CYAN | BOLD) } else { ("  ", BOLD) };
            let styles =
                [name, DIM, style_of(self.rows[index].session.state), DIM, DIM, PLAIN, DIM, PLAIN];
            let cells = cells.iter().zip(styles).map(|(cell, style)| Line::of(cell, style));
            rows.push(row(Line::of(pointer, CYAN | BOLD), cells.collect()));
        }
        rows
    }
}

pub(super) fn peek(store: &Store, session: &Session, paths: &Paths) -> Result<Vec<Line>> {
    let (stored, width) = (StoredStatus::of(store, &session.uuid)?, Size::now().width);
    if let Some(ask) = &stored.ask {
        let title = Line::spaces(2).with(&ask.question.title, BOLD).with("  (a answers)", DIM);
        return Ok([vec![title, Line::default()], ask_rows(ask, paths, width)].concat());
    }
    let mut rows = conversation(store, session, PEEKED_MESSAGES, width)?;
    if matches!(stored.state, SessionState::Failed | SessionState::Stopped) {
        let why = Line::of(stored.in_words(store, &session.uuid)?, RED);
        rows.extend(why.hanging(&Line::of("✗ ", RED | BOLD), width));
    } else if let Some(report) = &stored.ending {
        let lines = report.lines().map(|line| Line::of(line, GREEN));
        rows.extend(lines.flat_map(|line| line.hanging(&Line::spaces(2), width)));
    }
    Ok(rows)
}

pub(super) fn ask_rows(ask: &Ask, paths: &Paths, width: usize) -> Vec<Line> {
    let mut rows = markdown::rows(&ask.question.detail, width);
    rows.extend(ask.permission.iter().flat_map(|it| preview::rows(it, paths, width)));
    // Nothing that is agreed to may lie beyond the screen's edge.
    rows.iter().flat_map(|row| row.wrapped(width)).collect()
}

pub(super) fn conversation(
    store: &Store,
    session: &Session,
    messages: usize,
    width: usize,
) -> Result<Vec<Line>> {
    let mut rows = Vec::new();
    for item in transcript::latest(store, session, messages)? {
        let ItemContent::Message { message, text: shown, .. } = &item.content else {
            continue;
        };
        let shown = text::head_and_tail(shown, SHOWN_BYTES);
        match message.role {
            Role::Assistant => rows.extend(markdown::rows(&shown, width)),
            Role::User if message.is_from_clyde() && !shown.is_empty() => {
                rows.extend(Line::of(&shown, DIM).hanging(&Line::of("clyde › ", CYAN), width));
            }
            Role::User => {
                let bar = Line::of("▌ ", CYAN);
                rows.extend(
                    shown.lines().flat_map(|line| Line::of(line, BOLD).hanging(&bar, width)),
                );
            }
        }
        let call = |call| Line::of("● ", DIM).with(transcript::call_title(call), DIM);
        rows.extend(message.tool_calls().map(call));
    }
    Ok(rows)
}

fn rule(width: usize) -> Line {
    Line::of("─".repeat(width), DIM)
}

fn style_of(state: SessionState) -> TextStyle {
    match state {
        SessionState::Asking => YELLOW | BOLD,
        SessionState::Failed => RED | BOLD,
        SessionState::Stopped => MAGENTA,
        SessionState::Done => GREEN,
        SessionState::Working => CYAN,
        SessionState::Idle => DIM,
    }
}
