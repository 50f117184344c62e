//! Markdown that is rendered as it streams. Each byte is finished once, and what is held back is
//! bounded, so the time is linear whatever the shape of the text.

use super::highlight::Highlighter;
use super::inline;
use super::line::{BOLD, CYAN, DIM, ITALIC, Line, PLAIN, TextStyle, UNDERLINE};
use super::table::MarkdownTable;

/// A line of prose this long is finished in pieces, where no emphasis is open.
const LONG_LINE: usize = 400;
/// Any line this long is finished in pieces.
const MAX_LINE: usize = 4_000;
const MARGIN: usize = 2;

#[derive(Clone, Default)]
pub struct Markdown {
    style: TextStyle,
    /// The part of the current line that has not been rendered.
    partial: String,
    block: MarkdownBlock,
    /// Where a line that was cut goes on.
    cut: Option<WrappingLine>,
    /// Blank lines are held back, so that none starts or ends the text.
    owes_blank: bool,
    has_written: bool,
}

#[derive(Clone, Default)]
enum MarkdownBlock {
    #[default]
    Prose,
    Code {
        fence: String,
        highlighter: Highlighter,
    },
    /// The next line tells whether this is the header of a table.
    MaybeTable(String),
    Table(MarkdownTable),
}

/// A line that is being wrapped.
#[derive(Clone)]
struct WrappingLine {
    /// What stands before the next row, and before those after it.
    lead: Line,
    indent: Line,
    style: TextStyle,
    unfinished_row: Line,
}

impl Markdown {
    pub fn new(style: TextStyle) -> Self {
        Self { style, ..Self::default() }
    }

    /// The lines that this text finishes.
    pub fn push(&mut self, mut text: &str, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        while !text.is_empty() {
            let piece = &text[..text.ceil_char_boundary(LONG_LINE)];
            let piece = piece.split_inclusive('\n').next().unwrap_or(piece);
            text = &text[piece.len()..];
            self.partial.push_str(piece);
            if piece.ends_with('\n') {
                self.end_line(width, &mut lines);
            } else if let Some(at) = self.place_to_cut(piece.len()) {
                let rest = self.partial.split_off(at);
                let start = std::mem::replace(&mut self.partial, rest);
                self.line(&start, false, width, &mut lines);
            }
        }
        lines
    }

    /// The lines that were held back.
    pub fn finish(mut self, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        if !self.partial.is_empty() || self.cut.is_some() {
            self.end_line(width, &mut lines);
        }
        self.end_table(width, &mut lines);
        lines
    }

    fn end_line(&mut self, width: usize, out: &mut Vec<Line>) {
        let line = std::mem::take(&mut self.partial);
        self.line(line.trim_end(), true, width, out);
    }

    /// Looks only at the `fresh` bytes at the end, since the others have been tried.
    fn place_to_cut(&self, fresh: usize) -> Option<usize> {
        let text = &self.partial;
        if text.len() < LONG_LINE {
            return None;
        }
        let start = text.len() - fresh;
        let space = text[start..].rfind(' ').map(|at| text[..start + at].trim_end().len());
        let space = space.filter(|at| *at > 0);
        if text.len() >= MAX_LINE {
            return space.or(Some(text.len() - usize::from(text.ends_with('\r'))));
        }
        if !matches!(self.block, MarkdownBlock::Prose) || text.starts_with('|') {
            return None;
        }
        space.filter(|at| {
            let count = |mark: &str| text[..*at].matches(mark).count();
            ["`", "*", "**", "~~"].iter().all(|mark| count(mark) % 2 == 0)
                && count("[") == count("]")
        })
    }

    fn line(&mut self, text: &str, is_whole: bool, width: usize, out: &mut Vec<Line>) {
        let trimmed = text.trim_start();
        if let MarkdownBlock::Code { fence, highlighter } = &mut self.block {
            let closes =
                trimmed.starts_with(&**fence) && trimmed.chars().all(|c| fence.contains(c));
            if closes && self.cut.is_none() {
                (self.block, self.owes_blank) = (MarkdownBlock::Prose, true);
                return;
            }
            let (margin, code) = (Line::spaces(MARGIN), highlighter.line(text, self.style));
            if is_whole && self.cut.is_none() {
                // The terminal wraps it, so that a copy of it has no added breaks.
                return self.write([if code.is_empty() { code } else { margin.then(&code) }], out);
            }
            let flow = self.cut.take().unwrap_or_else(|| WrappingLine::new(margin, self.style));
            return self.flow(flow, &code, is_whole, width, out);
        }
        if let Some(flow) = self.cut.take() {
            let rest = inline::render(text, flow.style);
            return self.flow(flow, &rest, is_whole, width, out);
        }
        if is_whole && trimmed.contains('|') && self.table_row(trimmed, width, out) {
            return;
        }
        self.end_table(width, out);
        if trimmed.is_empty() {
            self.owes_blank = true;
        } else if let Some((fence, language)) = fence(trimmed).filter(|_| is_whole) {
            self.block =
                MarkdownBlock::Code { fence: fence.into(), highlighter: Highlighter::of(language) };
            self.owes_blank = true;
        } else if is_whole && is_rule(trimmed) {
            self.write([Line::of("─".repeat(width.saturating_sub(MARGIN).min(40)), DIM)], out);
        } else if is_whole && (trimmed.starts_with('|') || trimmed.contains(" | ")) {
            self.block = MarkdownBlock::MaybeTable(text.into());
        } else {
            self.prose(text, is_whole, width, out);
        }
    }

    /// Whether the line belongs to a table.
    fn table_row(&mut self, row: &str, width: usize, out: &mut Vec<Line>) -> bool {
        match &mut self.block {
            MarkdownBlock::MaybeTable(header) => {
                match MarkdownTable::start(header, row, self.style) {
                    Some(table) => self.block = MarkdownBlock::Table(table),
                    None => return false,
                }
            }
            MarkdownBlock::Table(table) => {
                let lines = table.push(row, width.saturating_sub(MARGIN));
                self.write(lines, out);
            }
            _ => return false,
        }
        true
    }

    fn end_table(&mut self, width: usize, out: &mut Vec<Line>) {
        match std::mem::take(&mut self.block) {
            MarkdownBlock::MaybeTable(text) => self.prose(&text, true, width, out),
            MarkdownBlock::Table(mut table) => {
                self.write(table.flush(width.saturating_sub(MARGIN)), out)
            }
            MarkdownBlock::Prose | MarkdownBlock::Code { .. } => {}
        }
    }

    fn prose(&mut self, text: &str, is_whole: bool, width: usize, out: &mut Vec<Line>) {
        let mut rest = text.trim_start();
        let depth = Line::of(&text[..text.len() - rest.len()], PLAIN).width();
        let mut flow = WrappingLine::new(Line::spaces(depth.min(width / 3)), self.style);
        while let Some(quoted) = rest.strip_prefix('>').filter(|_| flow.lead.width() < width / 2) {
            flow = WrappingLine::new(flow.lead.with("│ ", DIM), self.style | ITALIC);
            rest = quoted.trim_start();
        }
        if let Some((marker, after)) = rest.split_once(' ') {
            if (1..=6).contains(&marker.len()) && marker.bytes().all(|byte| byte == b'#') {
                flow.style = flow.style | BOLD | if marker.len() == 1 { UNDERLINE } else { PLAIN };
                (rest, self.owes_blank) = (after, true);
            } else if let Some((bullet, item)) = list_item(marker, after.trim_start(), depth) {
                flow.lead = flow.lead.with(bullet, self.style | CYAN).with(" ", PLAIN);
                flow.indent = flow.indent.padded(flow.lead.width());
                rest = item;
            }
        }
        let body = inline::render(rest, flow.style);
        self.flow(flow, &body, is_whole, width, out);
    }

    fn flow(
        &mut self,
        mut flow: WrappingLine,
        text: &Line,
        ends: bool,
        width: usize,
        out: &mut Vec<Line>,
    ) {
        let room = width.saturating_sub(MARGIN + flow.indent.width()).max(2);
        let mut rows = std::mem::take(&mut flow.unfinished_row).then(text).flowed(room);
        if !ends {
            // Characters with no width never fill a row.
            flow.unfinished_row = rows.pop_if(|row| row.bytes() < MAX_LINE).unwrap_or_default();
        }
        let mut lead = || std::mem::replace(&mut flow.lead, flow.indent.clone());
        self.write(rows.iter().map(|row| lead().then(row)), out);
        self.cut = (!ends).then_some(flow);
    }

    fn write(&mut self, lines: impl IntoIterator<Item = Line>, out: &mut Vec<Line>) {
        for line in lines {
            if std::mem::take(&mut self.owes_blank) && self.has_written {
                out.push(Line::default());
            }
            self.has_written = true;
            out.push(if line.is_empty() { line } else { Line::spaces(MARGIN).then(&line) });
        }
    }
}

impl WrappingLine {
    fn new(lead: Line, style: TextStyle) -> Self {
        Self { indent: lead.clone(), lead, style, unfinished_row: Line::default() }
    }
}

/// A whole text as rows that fit the width, for a screen that does not leave wrapping to the terminal.
pub fn rows(text: &str, width: usize) -> Vec<Line> {
    let mut markdown = Markdown::new(PLAIN);
    let rows = [markdown.push(text, width), markdown.finish(width)].concat();
    rows.iter().flat_map(|row| row.wrapped(width)).collect()
}

/// The fence and language of a line that opens a code block.
fn fence(line: &str) -> Option<(&str, &str)> {
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let (fence, info) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (fence.len() >= 3 && !info.contains(mark)).then(|| (fence, info.trim()))
}

fn is_rule(line: &str) -> bool {
    let is_made_of = |mark| line.chars().all(|c| c == mark || c == ' ');
    ['-', '*', '_'].into_iter().any(|mark| is_made_of(mark) && line.matches(mark).count() >= 3)
}

/// The bullet to show for a list's marker, and the text of the item.
fn list_item<'a>(marker: &'a str, after: &'a str, depth: usize) -> Option<(&'a str, &'a str)> {
    if let "-" | "*" | "+" = marker {
        return Some(match after.split_at_checked(4) {
            Some(("[ ] ", task)) => ("☐", task),
            Some(("[x] " | "[X] ", task)) => ("✓", task),
            _ => (if depth < 2 { "•" } else { "◦" }, after),
        });
    }
    let number = marker.strip_suffix(['.', ')'])?;
    (number.len() < 10 && number.parse::<u32>().is_ok()).then_some((marker, after))
}
