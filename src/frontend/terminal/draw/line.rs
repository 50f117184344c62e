//! Styled text on one line. All text enters through [`Line::push`], which makes it printable.

use std::fmt::Write;
use std::ops::BitOr;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::text::printable;

const MAX_ADDRESS: usize = 2_000;
/// A word that is wider than a row breaks after one of these.
const JOINTS: &str = "/|.:_-,";

/// Only the terminal's own colours are used, so that every theme stays readable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TextStyle {
    /// Bit N is set for the SGR attribute N.
    attributes: u16,
    colour: Option<u8>,
}

pub const PLAIN: TextStyle = TextStyle { attributes: 0, colour: None };
pub const BOLD: TextStyle = TextStyle { attributes: 1 << 1, ..PLAIN };
pub const DIM: TextStyle = TextStyle { attributes: 1 << 2, ..PLAIN };
pub const ITALIC: TextStyle = TextStyle { attributes: 1 << 3, ..PLAIN };
pub const UNDERLINE: TextStyle = TextStyle { attributes: 1 << 4, ..PLAIN };
pub const REVERSE: TextStyle = TextStyle { attributes: 1 << 7, ..PLAIN };
pub const STRUCK: TextStyle = TextStyle { attributes: 1 << 9, ..PLAIN };
pub const RED: TextStyle = TextStyle { colour: Some(31), ..PLAIN };
pub const GREEN: TextStyle = TextStyle { colour: Some(32), ..PLAIN };
pub const YELLOW: TextStyle = TextStyle { colour: Some(33), ..PLAIN };
pub const MAGENTA: TextStyle = TextStyle { colour: Some(35), ..PLAIN };
pub const CYAN: TextStyle = TextStyle { colour: Some(36), ..PLAIN };

impl BitOr for TextStyle {
    type Output = Self;

    fn bitor(self, over: Self) -> Self {
        Self { attributes: self.attributes | over.attributes, colour: over.colour.or(self.colour) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line(Vec<(String, TextStyle)>);

#[derive(Clone, Copy)]
struct Cell<'a> {
    text: &'a str,
    width: usize,
    style: TextStyle,
}

impl Line {
    pub fn of(text: impl AsRef<str>, style: TextStyle) -> Self {
        Self::default().with(text, style)
    }

    /// Keeps the styles that the terminal's own colours can show, and drops other sequences.
    pub fn of_ansi(text: &str, base: TextStyle) -> Self {
        let mut parts = text.split("\x1b[");
        let (mut line, mut style) = (Self::of(parts.next().unwrap_or_default(), base), base);
        for part in parts {
            let rest = part.trim_start_matches(|c| matches!(c, '0'..='?'));
            let codes =
                part[..part.len() - rest.len()].split(';').filter(|_| rest.starts_with('m'));
            // What follows 38 or 48 is a colour of a larger palette.
            for code in
                codes.map(|code| code.parse().unwrap_or(0)).take_while(|it| !matches!(it, 38 | 48))
            {
                let own = if style == base { PLAIN } else { style };
                style = match code {
                    0 => base,
                    1..=4 | 7 | 9 => own | TextStyle { attributes: 1 << code, colour: None },
                    30..=37 | 90..=97 => TextStyle { colour: Some(code), ..own },
                    39 => TextStyle { colour: None, ..style },
                    _ => style,
                };
            }
            line.push(rest.strip_prefix(|c: char| c.is_ascii_alphabetic()).unwrap_or(rest), style);
        }
        line
    }

    pub fn spaces(count: usize) -> Self {
        Self::of(" ".repeat(count), PLAIN)
    }

    pub fn with(mut self, text: impl AsRef<str>, style: TextStyle) -> Self {
        self.push(text.as_ref(), style);
        self
    }

    pub fn push(&mut self, text: &str, style: TextStyle) {
        let text = printable(text);
        if text.contains(['\t', '\n']) {
            self.push_printable(&text.replace('\t', "    ").replace('\n', " "), style);
        } else {
            self.push_printable(&text, style);
        }
    }

    pub fn then(mut self, other: &Self) -> Self {
        other.0.iter().for_each(|(text, style)| self.push_printable(text, *style));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(text, _)| if text.is_ascii() { text.len() } else { text.width() }).sum()
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(text, _)| text.len()).sum()
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|(text, _)| text.as_str()).collect()
    }

    /// Returns the line with each match of the pattern highlighted.
    pub fn marked(&self, pattern: &regex::Regex) -> Self {
        let found = Vec::from_iter(pattern.find_iter(&self.text()).map(|found| found.range()));
        let mut at = 0;
        Self::from_cells(self.cells().map(|cell| {
            let is_found = found.iter().any(|range| range.contains(&at));
            at += cell.text.len();
            Cell { style: if is_found { YELLOW | REVERSE } else { cell.style }, ..cell }
        }))
    }

    pub fn padded(self, width: usize) -> Self {
        let padding = Self::spaces(width.saturating_sub(self.width()));
        self.then(&padding)
    }

    /// At most `width` cells, ending in an ellipsis if any were dropped.
    pub fn clipped(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut used = 0;
        let fits = |cell: &Cell| {
            used += cell.width;
            used < width
        };
        Self::from_cells(self.cells().take_while(fits)).with("…", DIM)
    }

    /// Rows of at most `width` cells, broken between words where that is possible.
    pub fn wrapped(&self, width: usize) -> Vec<Self> {
        self.rows(width, false)
    }

    /// Wraps a line for the scrollback, where an address that is wider than a row is left for the
    /// terminal to wrap, so that it can be clicked and copied.
    pub fn flowed(&self, width: usize) -> Vec<Self> {
        self.rows(width, true)
    }

    /// Rows of at most `width` cells with nothing dropped. A space at a break starts the next row,
    /// where it can be seen.
    pub fn verbatim(&self, width: usize) -> Vec<Self> {
        let (mut rows, mut row, mut used) = (Vec::new(), Vec::<Cell>::new(), 0);
        for cell in self.cells() {
            row.push(cell);
            used += cell.width;
            while used > width && row.len() > 1 {
                let gap = row.windows(2).rposition(|two| two[0].text != " " && two[1].text == " ");
                let rest = row.split_off(gap.map_or(row.len() - 1, |gap| gap + 1));
                rows.push(Self::from_cells(std::mem::replace(&mut row, rest)));
                used = row.iter().map(|cell| cell.width).sum();
            }
        }
        rows.push(Self::from_cells(row));
        rows
    }

    fn rows(&self, width: usize, keeps_addresses: bool) -> Vec<Self> {
        if self.width() <= width {
            return vec![self.clone()];
        }
        let (mut rows, mut row, mut used) = (Vec::new(), Vec::<Cell>::new(), 0);
        let mut in_address = false;
        for cell in self.cells() {
            let is_full = used + cell.width > width && !row.is_empty();
            in_address = is_full
                && keeps_addresses
                && cell.text != " "
                && used < MAX_ADDRESS
                && (in_address || is_address(&row));
            if is_full && !in_address {
                let indent = row.iter().take_while(|cell| cell.text == " ").count();
                let gap = row.iter().rposition(|cell| cell.text == " " || cell.width > 1);
                let joint = || row.iter().rposition(|cell| JOINTS.contains(cell.text));
                let gap = gap.filter(|gap| *gap >= indent).or_else(joint);
                let gap = gap.filter(|_| cell.text != " " && cell.width < 2);
                let rest = row.split_off(gap.map_or(row.len(), |gap| gap + 1));
                row.pop_if(|cell| cell.text == " ");
                rows.push(Self::from_cells(std::mem::replace(&mut row, rest)));
                used = row.iter().map(|cell| cell.width).sum();
                if cell.text == " " {
                    continue;
                }
            }
            used += cell.width;
            row.push(cell);
        }
        rows.push(Self::from_cells(row));
        rows
    }

    /// Wrapped rows, of which the first follows `marker` and the others line up with it.
    pub fn hanging(&self, marker: &Self, width: usize) -> Vec<Self> {
        marker.leading(width, |room| self.wrapped(room))
    }

    /// Stands before the first of the rows that fit beside it. The others line up with that.
    pub fn leading(&self, width: usize, rows: impl FnOnce(usize) -> Vec<Self>) -> Vec<Self> {
        let indent = Self::spaces(self.width());
        let rows = rows(width.saturating_sub(self.width()).max(2));
        let lead = |index| if index == 0 { self.clone() } else { indent.clone() };
        rows.iter().enumerate().map(|(index, row)| lead(index).then(row)).collect()
    }

    /// How often a terminal of `columns` breaks the line within its first `cells` cells.
    pub fn breaks(&self, cells: usize, columns: usize) -> usize {
        let (mut breaks, mut column, mut seen) = (0, 0, 0);
        for cell in self.cells() {
            if seen >= cells {
                break;
            }
            if column + cell.width > columns {
                (breaks, column) = (breaks + 1, 0);
            }
            column += cell.width;
            seen += cell.width;
        }
        breaks
    }

    pub fn write(&self, out: &mut String, colour: bool) {
        for (text, style) in &self.0 {
            let style = TextStyle { colour: style.colour.filter(|_| colour), ..*style };
            if style == PLAIN {
                out.push_str(text);
                continue;
            }
            out.push_str("\x1b[0");
            for code in (1..10).filter(|bit| style.attributes >> bit & 1 == 1).chain(style.colour) {
                let _ = write!(out, ";{code}");
            }
            let _ = write!(out, "m{text}\x1b[0m");
        }
    }

    fn push_printable(&mut self, text: &str, style: TextStyle) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some((last, last_style)) if *last_style == style => last.push_str(text),
            _ => self.0.push((text.into(), style)),
        }
    }

    fn from_cells<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Self {
        let mut line = Self::default();
        cells.into_iter().for_each(|cell| line.push_printable(cell.text, cell.style));
        line
    }

    fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.0.iter().flat_map(|(text, style)| {
            let (mut rest, style) = (text.as_str(), *style);
            std::iter::from_fn(move || {
                // Most text is ASCII, which needs no search for the end of a grapheme.
                let (length, width) = match rest.as_bytes() {
                    [0..128] | [0..128, 0..128, ..] => (1, 1),
                    _ => rest.graphemes(true).next().map(|cell| (cell.len(), cell.width()))?,
                };
                let text;
                (text, rest) = rest.split_at(length);
                Some(Cell { text, width, style })
            })
        })
    }
}

fn is_address(row: &[Cell]) -> bool {
    let text: String = row.iter().map(|cell| cell.text).collect();
    text.contains("://") && !text.trim_start().contains(' ')
}
