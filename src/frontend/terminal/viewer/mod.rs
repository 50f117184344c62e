//! The transcript viewer: the whole conversation on the terminal's other screen, with a cursor.

mod blocks;

use anyhow::Result;
use crossterm::event::KeyCode::{BackTab, Down, End, Enter, Esc, Home, PageDown, PageUp, Tab, Up};
use regex::{Regex, RegexBuilder};

use self::blocks::ViewerHistory;
use super::draw::line::{BOLD, CYAN, DIM, Line, PLAIN, YELLOW};
use super::draw::screen::{Frame, Size};
use super::input::editor::LineEditor;
use super::input::keys::KeyPress::{self, Bare, Char, Ctrl};
use crate::config::Paths;
use crate::protocol::SessionView;
use crate::sessions::archive::local_time;

const KEYS: &str =
    "enter opens · tab next · [ ] your messages · / search · y copy · r rewind · f fork · q back";
const MIN_WIDTH: usize = 8;

pub struct Viewer {
    history: ViewerHistory,
    cursor: ViewerPlace,
    /// How many rows of the screen lie above the cursor.
    rows_above: usize,
    /// The room for the conversation in the last frame.
    room: Size,
    query: Option<Regex>,
    /// A search that is being typed.
    field: Option<LineEditor>,
    pub remark: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct ViewerPlace {
    /// Counted from the end of the conversation.
    block: usize,
    row: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Older,
    Newer,
}

/// What a key asks of the terminal around the viewer.
pub enum ViewerAction {
    Close,
    Copy(String),
    /// Closes the viewer and runs a command. The draft goes to the prompt.
    Run {
        command: String,
        draft: Option<String>,
    },
}

impl Direction {
    fn next(self, block: usize) -> Option<usize> {
        block.checked_add_signed(if self == Self::Older { 1 } else { -1 })
    }
}

impl Viewer {
    /// `None` while nothing has been said.
    pub fn open(view: &SessionView, paths: &Paths, search: &str) -> Result<Option<Self>> {
        let mut viewer = Self {
            history: ViewerHistory::of(view, paths)?,
            cursor: ViewerPlace { block: 0, row: usize::MAX },
            rows_above: usize::MAX,
            room: Size::default(),
            query: None,
            field: None,
            remark: None,
        };
        if viewer.history.get(0).is_none() {
            return Ok(None);
        }
        viewer.fit(Size::now());
        viewer.search(search);
        Ok(Some(viewer))
    }

    pub fn press(&mut self, key: &KeyPress) -> Result<Option<ViewerAction>> {
        use Direction::{Newer, Older};
        self.remark = None;
        if let Some(mut field) = self.field.take() {
            match key {
                Bare(Enter) => self.search(field.text()),
                Bare(Esc) | Ctrl('c') => {}
                key => {
                    field.press(key);
                    self.field = Some(field);
                }
            }
            return Ok(None);
        }
        let page = self.room.height.saturating_sub(1).max(1);
        match key {
            Bare(Esc) | Char('q') | Ctrl('c') => return Ok(Some(ViewerAction::Close)),
            Bare(Up) | Char('k') => {
                self.rows_above = self.rows_above.saturating_sub(self.go(Older, 1))
            }
            Bare(Down) | Char('j') => {
                self.rows_above = self.rows_above.saturating_add(self.go(Newer, 1))
            }
            Bare(PageUp) | Char('b') => drop(self.go(Older, page)),
            Bare(PageDown) | Char(' ') => drop(self.go(Newer, page)),
            Ctrl('u') => drop(self.go(Older, page / 2)),
            Ctrl('d') => drop(self.go(Newer, page / 2)),
            Bare(Home) | Char('g') => {
                let first = (self.cursor.block..).take_while(|at| self.history.get(*at).is_some());
                self.cursor = ViewerPlace { block: first.last().unwrap_or(0), row: 0 };
            }
            Bare(End) | Char('G') => self.cursor = ViewerPlace { block: 0, row: usize::MAX },
            Bare(BackTab) => self.jump(Older, |_| true),
            Bare(Tab) => self.jump(Newer, |_| true),
            Char('[') => self.jump(Older, blocks::ViewerBlock::is_request),
            Char(']') => self.jump(Newer, blocks::ViewerBlock::is_request),
            Char('/') | Ctrl('s') => self.field = Some(LineEditor::default()),
            Char('n') => self.find(Older),
            Char('N') => self.find(Newer),
            Bare(Enter) | Ctrl('o') => {
                self.history
                    .get(self.cursor.block)
                    .into_iter()
                    .for_each(|it| it.set_open(!it.is_open()));
                self.show(ViewerPlace { row: 0, ..self.cursor });
            }
            Char('y') => {
                return Ok(self
                    .history
                    .get(self.cursor.block)
                    .map(|it| ViewerAction::Copy(it.text().into())));
            }
            Char(key @ ('r' | 'f')) => return self.go_back(*key == 'f').map(Some),
            _ => {}
        }
        self.cursor.row = self.cursor.row.min(self.height_of(self.cursor.block).unwrap_or(1) - 1);
        Ok(None)
    }

    /// Rewinds or forks to before the user's message whose turn the cursor is in.
    fn go_back(&mut self, forks: bool) -> Result<ViewerAction> {
        let Some((entry, _)) = self.history.get(self.cursor.block).and_then(|it| it.entry) else {
            // An incognito session knows its messages' numbers only itself, and refuses to fork.
            let command = if forks { "/fork" } else { "/rewind" }.into();
            return Ok(ViewerAction::Run { command, draft: None });
        };
        let (number, text) = self.history.request_of(entry)?;
        let command =
            if forks { format!("/fork --at {number}") } else { format!("/rewind {number}") };
        Ok(ViewerAction::Run { command, draft: forks.then_some(text) })
    }

    fn height_of(&mut self, block: usize) -> Option<usize> {
        Some(self.history.get(block)?.rows(self.room.width).len())
    }

    fn beside(
        &mut self,
        ViewerPlace { block, row }: ViewerPlace,
        direction: Direction,
    ) -> Option<ViewerPlace> {
        match direction {
            Direction::Older if row > 0 => Some(ViewerPlace { block, row: row - 1 }),
            Direction::Older => {
                Some(ViewerPlace { block: block + 1, row: self.height_of(block + 1)? - 1 })
            }
            Direction::Newer if row + 1 < self.height_of(block)? => {
                Some(ViewerPlace { block, row: row + 1 })
            }
            Direction::Newer => Some(ViewerPlace { block: block.checked_sub(1)?, row: 0 }),
        }
    }

    /// Up to so many places from the cursor, the nearest first.
    fn around(&mut self, direction: Direction, count: usize) -> Vec<ViewerPlace> {
        let places = std::iter::successors(Some(self.cursor), |at| self.beside(*at, direction));
        places.skip(1).take(count).collect()
    }

    /// Returns by how many rows the cursor has moved.
    fn go(&mut self, direction: Direction, rows: usize) -> usize {
        let passed = self.around(direction, rows);
        self.cursor = passed.last().copied().unwrap_or(self.cursor);
        passed.len()
    }

    fn jump(&mut self, direction: Direction, is_wanted: fn(&blocks::ViewerBlock) -> bool) {
        let mut at = direction.next(self.cursor.block);
        while let Some((index, block)) = at.and_then(|at| Some((at, self.history.get(at)?))) {
            if is_wanted(block) {
                let row = block.rows(self.room.width).iter().position(|row| !row.is_empty());
                return self.show(ViewerPlace { block: index, row: row.unwrap_or(0) });
            }
            at = direction.next(index);
        }
    }

    /// Moves the cursor, and scrolls only if the place is not well on the screen.
    fn show(&mut self, place: ViewerPlace) {
        let (above, room) = (self.rows_above.min(self.room.height), self.room.height * 2 / 3);
        let distance =
            |places: Vec<ViewerPlace>| places.iter().position(|it| *it == place).map(|at| at + 1);
        let up = distance(self.around(Direction::Older, above)).map(|rows| above - rows);
        let down = distance(self.around(Direction::Newer, room)).map(|rows| above + rows);
        let same = (place == self.cursor).then_some(above);
        let kept = same.or(up).or(down).filter(|rows| *rows <= room);
        (self.cursor, self.rows_above) = (place, kept.unwrap_or(self.room.height / 3));
    }

    fn search(&mut self, typed: &str) {
        let pattern = regex::escape(typed.trim());
        let query = RegexBuilder::new(&pattern).case_insensitive(true).build();
        self.query = query.ok().filter(|_| !pattern.is_empty());
        // A match in the cursor's own row counts too.
        let (start, from) = (self.cursor, ViewerPlace { row: self.cursor.row + 1, ..self.cursor });
        if self.query.is_some() {
            let found = self
                .next_match(from, Direction::Older)
                .or_else(|| self.next_match(start, Direction::Newer));
            self.arrive(found, "Nothing matches.");
        }
    }

    fn find(&mut self, direction: Direction) {
        let found = self.next_match(self.cursor, direction);
        self.arrive(
            found,
            if direction == Direction::Older { "No earlier match." } else { "No later match." },
        );
    }

    fn arrive(&mut self, found: Option<ViewerPlace>, otherwise: &str) {
        match found {
            Some(place) => self.show(place),
            None => self.remark = Some(otherwise.into()),
        }
    }

    /// Finds the next match, and opens the block that holds it.
    fn next_match(&mut self, from: ViewerPlace, direction: Direction) -> Option<ViewerPlace> {
        let (query, mut index) = (self.query.as_ref()?, from.block);
        loop {
            let block = self.history.get(index)?;
            if block.holds(query) {
                let is_unseen = index != from.block || !block.is_open();
                if !block.is_open() {
                    block.set_open(true);
                }
                let rows = block.rows(self.room.width).iter().enumerate();
                let mut found = Vec::from_iter(
                    rows.filter(|(_, row)| query.is_match(&row.text())).map(|it| it.0),
                );
                // A match may lie across two rows.
                found.extend(found.is_empty().then_some(0));
                let mut found = found.into_iter();
                let row = match direction {
                    Direction::Older => found.rfind(|row| is_unseen || *row < from.row),
                    Direction::Newer => found.find(|row| is_unseen || *row > from.row),
                };
                if let Some(row) = row {
                    return Some(ViewerPlace { block: index, row });
                }
            }
            index = direction.next(index)?;
        }
    }

    fn fit(&mut self, room: Size) {
        self.room =
            Size { width: room.width.saturating_sub(2).max(MIN_WIDTH), height: room.height.max(1) };
        self.cursor.row = self.cursor.row.min(self.height_of(self.cursor.block).unwrap_or(1) - 1);
    }

    pub fn frame(&mut self, size: Size, session: &SessionView) -> Frame {
        let foot = self.foot(size, session);
        self.fit(Size { height: size.height.saturating_sub(foot.rows.len()), ..size });
        let others = self.room.height - 1;
        let (above, below) =
            (self.around(Direction::Older, others), self.around(Direction::Newer, others));
        self.rows_above = self.rows_above.max(others - below.len()).min(above.len());
        let places = above[..self.rows_above].iter().rev().chain([&self.cursor]).chain(&below);
        let places: Vec<_> = places.take(self.room.height).copied().collect();
        let mut rows: Vec<_> = places.into_iter().filter_map(|place| self.row(place)).collect();
        rows.resize(self.room.height, Line::default());
        let mut frame = Frame { rows, cursor: None };
        frame.append(foot);
        frame
    }

    fn row(&mut self, place: ViewerPlace) -> Option<Line> {
        let row = self.history.get(place.block)?.rows(self.room.width).get(place.row)?;
        let pointer = Line::of(if place == self.cursor { "› " } else { "  " }, CYAN | BOLD);
        Some(
            pointer
                .then(&self.query.as_ref().map_or_else(|| row.clone(), |query| row.marked(query))),
        )
    }

    fn foot(&mut self, size: Size, session: &SessionView) -> Frame {
        let time =
            self.history.get(self.cursor.block).and_then(|it| it.entry).map(|it| local_time(it.1));
        let mut rule = Line::of("── ", DIM).with(&session.status.name, BOLD);
        rule.push(&format!(" {} ", time.unwrap_or_default()), DIM);
        rule.push(if session.ask.is_some() { "needs an answer " } else { "" }, YELLOW | BOLD);
        let rest = "─".repeat(size.width.saturating_sub(rule.width()));
        let mut foot = Frame { rows: vec![rule.with(rest, DIM)], cursor: None };
        let (text, style) = match (&self.field, &self.remark, &self.query) {
            (Some(field), ..) => {
                foot.append(field.view(&Line::of("/", CYAN), size.width, 1));
                return foot;
            }
            (_, Some(remark), _) => (remark.as_str(), PLAIN),
            (.., Some(_)) => {
                ("n earlier match · N later · / search · r rewind · f fork · q back", DIM)
            }
            _ => (KEYS, DIM),
        };
        foot.rows.extend(super::status::fill(
            text.split(" · ").map(|it| Line::of(it, style)),
            " · ",
            size.width,
        ));
        foot
    }
}
