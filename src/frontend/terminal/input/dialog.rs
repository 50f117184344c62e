//! A permission prompt, question or picker. Only Enter answers, so no first letter of the user's
//! own words ever does.

use std::collections::{BTreeSet, HashMap};

use crossterm::event::KeyCode::{Down, Enter, Esc, Tab, Up};

use super::editor::LineEditor;
use super::keys::KeyPress::{self, Bare, Char, Ctrl};
use super::list::{self, List, Unfolded};
use crate::frontend::menu::Menu;
use crate::frontend::terminal::draw::line::{BOLD, CYAN, DIM, Line};
use crate::frontend::terminal::draw::screen::{Frame, Size};
use crate::frontend::terminal::messages::PROMPT;
use crate::sessions::archive::search::ContentSearch;
use crate::text;

const MAX_ROWS: usize = 12;

pub enum DialogReply {
    Chosen(Vec<usize>),
    Words(String),
    Cancelled,
}

pub struct Dialog {
    pub menu: Menu,
    pub editor: LineEditor,
    /// Typing narrows the choices, where otherwise it names one.
    filters: bool,
    /// Finds more choices than their own words would, each with the text that it has found.
    search: Option<ContentSearch>,
    excerpts: HashMap<usize, String>,
    /// The choices on show.
    shown: Vec<usize>,
    selected: Option<usize>,
    ticked: BTreeSet<usize>,
    /// Esc stops the turn, where otherwise it only closes the dialog.
    pub stops_turn: bool,
    /// The dialog's session runs on without this terminal.
    pub can_wait: bool,
    /// The dialog has only just appeared, and highlights no choice yet.
    pub is_settling: bool,
}

impl Dialog {
    pub fn new(menu: Menu) -> Self {
        let filters = menu.is_long();
        Self::open(menu, filters)
    }

    pub fn picker(menu: Menu) -> Self {
        Self::open(menu, true)
    }

    pub fn of_sessions(menu: Menu, search: ContentSearch) -> Self {
        Self { search: Some(search), ..Self::picker(menu) }
    }

    pub fn outside_its_session(self) -> Self {
        Self { stops_turn: false, ..self }
    }

    /// Highlights no choice, because the next Enter may be meant for the draft that the dialog hides.
    pub fn cover_draft(&mut self) {
        self.selected = None;
    }

    /// Whether a dialog that hides a draft has had no key yet.
    pub fn is_undecided(&self) -> bool {
        self.selected.is_none() && self.editor.text().is_empty() && !self.shown.is_empty()
    }

    /// What the user has typed towards an answer in their own words.
    pub fn unsent_words(&self) -> Option<String> {
        let (question, typed) = (&self.menu.ask.question, self.editor.text().trim());
        let are_words = self.selected.is_none() && !self.filters && !question.secret;
        (are_words && !typed.is_empty() && typed != question.draft.trim()).then(|| typed.into())
    }

    fn open(menu: Menu, filters: bool) -> Self {
        let (editor, shown) = (LineEditor::of(&menu.ask.question.draft), menu.matching(""));
        let (stops_turn, ticked) = (menu.is_permission(), [].into());
        let mut dialog = Self {
            menu,
            editor,
            filters,
            search: None,
            excerpts: HashMap::new(),
            shown,
            selected: None,
            ticked,
            stops_turn,
            can_wait: false,
            is_settling: false,
        };
        dialog.follow_text();
        dialog
    }

    pub fn press(&mut self, key: &KeyPress, width: usize) -> Option<DialogReply> {
        let is_blank = self.editor.text().is_empty();
        if let Some(row) = list::moved(self.selected.unwrap_or(0), self.shown.len(), key) {
            self.selected = Some(self.selected.map_or(0, |_| row));
            return None;
        }
        match key {
            Ctrl('c') if !is_blank => self.editor.set(""),
            Bare(Esc) | Ctrl('c') => return Some(DialogReply::Cancelled),
            Ctrl('d') if is_blank => return Some(DialogReply::Cancelled),
            Bare(Enter) => return self.reply(),
            Bare(Up) => drop(self.editor.move_rows(-1, width.saturating_sub(2))),
            Bare(Down) => drop(self.editor.move_rows(1, width.saturating_sub(2))),
            Bare(Tab) | Char(' ')
                if self.menu.ask.question.multiple && (is_blank || *key == Bare(Tab)) =>
            {
                let choice = self.highlighted()?;
                if !self.ticked.remove(&choice) {
                    self.ticked.insert(choice);
                }
                return None;
            }
            key => {
                let before = self.editor.text().to_owned();
                self.editor.press(key);
                if self.editor.text() == before {
                    return None;
                }
            }
        }
        self.follow_text();
        None
    }

    /// Moves the highlight to what Enter would now choose.
    pub fn follow_text(&mut self) {
        let typed = self.editor.text().trim();
        if self.filters {
            self.shown = self.menu.matching(typed);
            self.excerpts.clear();
            for (name, excerpt) in self.search.iter().flat_map(|search| search.find(typed)) {
                let index = self.menu.ask.question.choices.iter().position(|it| it.0 == name);
                if let Some(index) = index.filter(|index| !self.shown.contains(index)) {
                    self.shown.push(index);
                    self.excerpts.insert(index, excerpt);
                }
            }
        }
        self.selected = match self.filters || typed.is_empty() {
            true => (!self.shown.is_empty()).then_some(0),
            false => self.menu.named(typed).and_then(|named| named.first().copied()),
        };
    }

    fn highlighted(&self) -> Option<usize> {
        self.shown.get(self.selected?).copied()
    }

    fn reply(&self) -> Option<DialogReply> {
        let typed = self.editor.text().trim();
        let Some(highlighted) = self.highlighted() else {
            return self.menu.ask.takes_text().then(|| DialogReply::Words(typed.into()));
        };
        let several = self.menu.ask.question.multiple && !self.filters;
        let mut chosen = self.ticked.clone();
        chosen.extend(self.menu.named(typed).filter(|_| several).into_iter().flatten());
        if chosen.is_empty() {
            chosen.insert(highlighted);
        }
        Some(DialogReply::Chosen(chosen.into_iter().collect()))
    }

    pub fn view(&self, size: Size) -> Frame {
        let mut frame = self.rows(size, false);
        frame.rows.extend(Line::of(self.hint(), DIM).hanging(&Line::spaces(2), size.width));
        frame
    }

    /// Draws the dialog with no hints, for a screen that needs its rows for what is asked.
    pub fn bare_view(&self, size: Size) -> Frame {
        self.rows(size, true)
    }

    fn rows(&self, size: Size, is_bare: bool) -> Frame {
        let question = &self.menu.ask.question;
        let mut frame = Frame::default();
        for line in question.title.lines() {
            frame.rows.extend(Line::of(line, BOLD).hanging(&Line::spaces(2), size.width));
        }
        let is_blank = self.editor.text().is_empty();
        let field = if is_bare && is_blank { Frame::default() } else { self.field(size) };
        let reserved = if is_bare { field.rows.len() } else { 5 };
        let height = size.height.saturating_sub(frame.rows.len() + reserved).clamp(1, MAX_ROWS);
        let (length, selected, width) =
            (self.shown.len(), self.selected.filter(|_| !self.is_settling), size.width);
        let choice = |row: usize| {
            let index = self.shown[row];
            let (label, about) = &question.choices[index];
            let number = if self.filters { String::new() } else { format!("{}. ", index + 1) };
            let tick = match (question.multiple, self.ticked.contains(&index)) {
                (false, _) => "",
                (true, false) => "[ ] ",
                (true, true) => "[x] ",
            };
            (
                format!("{number}{tick}{}", text::one_line(label, 300)),
                self.excerpts.get(&index).unwrap_or(about).as_str(),
            )
        };
        let rows = |unfolds| List { length, selected, height, width, unfolds }.rows(choice);
        // Where there is no room for all of them, the highlighted choice is still shown whole.
        let all = (!self.filters).then(|| rows(Unfolded::All));
        let room = if is_bare { size.height * 2 / 3 } else { size.height };
        let choices = all.filter(|all| all.len() + frame.rows.len() + reserved <= room);
        let one = if self.filters { Unfolded::None } else { Unfolded::Selected };
        let choices = choices.unwrap_or_else(|| rows(one));
        if self.filters {
            frame.append(field);
            frame.rows.extend(choices);
        } else {
            frame.rows.extend(choices);
            frame.append(field);
        }
        frame
    }

    fn field(&self, size: Size) -> Frame {
        let (prompt, typed) = (Line::of(PROMPT, CYAN), self.editor.text());
        if self.menu.ask.question.secret {
            let dots = "•".repeat(typed.chars().count().min(size.width.saturating_sub(3)));
            return LineEditor::of(&dots).view(&prompt, size.width, 1);
        }
        if !typed.is_empty() || self.menu.ask.question.choices.is_empty() {
            return self.editor.view(&prompt, size.width, (size.height / 3).max(1));
        }
        let invitation = match (self.filters, self.menu.ask.takes_text()) {
            (true, _) if self.search.is_some() => "type a name, or words that were said",
            (true, _) => "type to filter",
            (false, true) => "or answer in your own words",
            (false, false) => return Frame::default(),
        };
        Frame { rows: vec![Line::of(PROMPT, DIM).with(invitation, DIM)], cursor: None }
    }

    fn hint(&self) -> String {
        if self.is_undecided() {
            return "↓ or a number picks · enter sends your draft first".into();
        }
        if self.selected.is_none() && !self.menu.ask.takes_text() {
            return "no such choice · ctrl+c clears · esc cancels".into();
        }
        let question = &self.menu.ask.question;
        let hints = [
            self.filters.then(|| format!("{} of {}", self.shown.len(), question.choices.len())),
            (!self.filters && !self.shown.is_empty())
                .then(|| if question.multiple { "↑↓" } else { "↑↓ or a number" }.into()),
            question
                .multiple
                .then(|| if self.filters { "tab ticks" } else { "space ticks" }.into()),
            Some("enter confirms".into()),
            Some(if self.stops_turn { "esc stops" } else { "esc cancels" }.into()),
            self.can_wait.then(|| "ctrl+q leaves it waiting".into()),
        ];
        hints.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}
