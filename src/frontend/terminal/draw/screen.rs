//! The inline renderer. Finished lines are written once; only the live area below is redrawn.

use std::fmt::Write as _;
use std::io::{self, Write};

use super::line::Line;
use crate::env;
use crate::frontend::output::has_colour;

/// The live area.
#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    pub rows: Vec<Line>,
    /// Row and column. Without one the cursor hides in the first cell, where no reflow can move
    /// it away from the top of the live area.
    pub cursor: Option<(usize, usize)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    /// One less than the terminal has: terminals disagree on what follows a full row.
    pub width: usize,
    pub height: usize,
}

pub struct Screen {
    colour: bool,
    /// Whether the terminal is sure to rewrap every row when it narrows, as tmux and screen are.
    /// Others differ, and cannot be told apart over ssh. To count on rows that were not added
    /// would erase the conversation above, whereas overlooking some only leaves them behind.
    reflows: bool,
    drawn: Frame,
    drawn_at: Size,
}

impl Frame {
    pub fn append(&mut self, below: Self) {
        let above = self.rows.len();
        self.cursor = below.cursor.map(|(row, column)| (above + row, column)).or(self.cursor);
        self.rows.extend(below.rows);
    }

    /// Drops rows from the top, and then from below the cursor.
    fn fit(&mut self, size: Size) {
        let excess = self.rows.len().saturating_sub(size.height);
        let dropped = self.cursor.map_or(excess, |(row, _)| excess.min(row));
        let rows = std::mem::take(&mut self.rows).into_iter().skip(dropped).take(size.height);
        self.rows = rows.map(|row| row.clipped(size.width)).collect();
        self.cursor = self.cursor.map(|(row, column)| (row - dropped, column.min(size.width)));
    }
}

impl Size {
    pub fn now() -> Self {
        let size = crossterm::terminal::window_size().map(|size| (size.columns, size.rows));
        let (columns, rows) = size.ok().filter(|size| size.0 > 1 && size.1 > 0).unwrap_or((80, 24));
        Self { width: usize::from(columns) - 1, height: rows.into() }
    }
}

impl Screen {
    pub fn of_stdout() -> Self {
        let term = env::text("TERM").unwrap_or_default();
        let reflows = term.starts_with("tmux") || term.starts_with("screen");
        Self { colour: has_colour(), reflows, drawn: Frame::default(), drawn_at: Size::default() }
    }

    /// Writes the finished lines and the live area, as one synchronised frame.
    pub fn draw(&mut self, finished: &[Line], mut frame: Frame, size: Size) -> io::Result<()> {
        frame.fit(size);
        let afresh = !finished.is_empty() || size != self.drawn_at;
        if !afresh && frame == self.drawn {
            return Ok(());
        }
        let mut out = String::from("\x1b[?2026h\x1b[?25l\r");
        move_up(&mut out, self.rows_above_cursor(size));
        if afresh || frame.rows.len() < self.drawn.rows.len() {
            // Erasing from the second cell keeps tmux from saving the live area as scrollback.
            out.push_str("\x1b[2K\x1b[C\x1b[J\r");
            self.drawn.rows.clear();
        }
        for line in finished {
            line.write(&mut out, self.colour);
            out.push_str("\r\n");
        }
        // With wrapping off, a glyph that is wider than expected cannot add a row.
        out.push_str("\x1b[?7l");
        for (index, row) in frame.rows.iter().enumerate() {
            out.push_str(if index == 0 { "" } else { "\r\n" });
            if self.drawn.rows.get(index) != Some(row) {
                out.push_str("\x1b[2K");
                row.write(&mut out, self.colour);
            }
        }
        let (row, column) = frame.cursor.unwrap_or_default();
        move_up(&mut out, frame.rows.len().saturating_sub(row + 1));
        let _ = write!(out, "\x1b[{}G\x1b[?7h", column + 1);
        out.push_str(if frame.cursor.is_some() { "\x1b[?25h" } else { "" });
        out.push_str("\x1b[?2026l");
        (self.drawn, self.drawn_at) = (frame, size);
        send(&out)
    }

    /// Removes the live area, leaving the cursor where the next program should write.
    pub fn leave(&mut self, finished: &[Line]) -> io::Result<()> {
        self.draw(finished, Frame { cursor: Some((0, 0)), ..Frame::default() }, Size::now())
    }

    /// Scrolls what is on the screen into the scrollback, which is never cleared.
    pub fn scroll_away(&mut self) -> io::Result<()> {
        self.leave(&[])?;
        send(&format!("{}\x1b[H", "\n".repeat(Size::now().height - 1)))
    }

    fn rows_above_cursor(&self, size: Size) -> usize {
        let (row, column) = self.drawn.cursor.unwrap_or_default();
        if !self.reflows || size.width >= self.drawn_at.width {
            return row;
        }
        let cells = std::iter::repeat_n(usize::MAX, row).chain([column + 1]);
        let rows = self.drawn.rows.iter().zip(cells);
        row + rows.map(|(line, cells)| line.breaks(cells, size.width + 1)).sum::<usize>()
    }
}

pub fn send(sequence: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(sequence.as_bytes())?;
    stdout.flush()
}

fn move_up(out: &mut String, rows: usize) {
    if rows > 0 {
        let _ = write!(out, "\x1b[{rows}A");
    }
}
