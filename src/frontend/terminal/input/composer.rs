//! The prompt: a draft with its history, suggestions and pastes.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use crossterm::event::KeyCode::{Backspace, Down, Enter, Esc, Tab, Up};

use super::clipboard::{self, ClipboardContent};
use super::complete::{self, Completer, Suggestion};
use super::editor::{LineEditor, with_line_feeds};
use super::history::InputHistory;
use super::keys::KeyPress::{self, Bare, Ctrl, NewLine, Paste};
use super::list::{self, List, Unfolded};
use super::pastes::{self, Pastes};
use super::vim::Vim;
use crate::config::Paths;
use crate::frontend::terminal::draw::line::{BOLD, CYAN, DIM, Line, MAGENTA};
use crate::frontend::terminal::draw::screen::{Frame, Size};
use crate::frontend::terminal::messages::PROMPT;
use crate::protocol::{CommandInfo, SessionStatus, UserInput};

const MAX_SUGGESTION_ROWS: usize = 8;
/// A longer text comes back to the draft as a marker.
const MAX_DRAFT_BYTES: usize = 10_000;

/// What a key asks of the session.
pub enum ComposerAction {
    Nothing,
    Send,
    Queue,
    Escape,
    ImageAttached,
}

pub struct Composer {
    pub editor: LineEditor,
    /// Enter makes a new line, and the keys for a new line send.
    pub is_multiline: bool,
    /// `/vim` has reversed the setting.
    flips_vim: bool,
    vim: Option<Vim>,
    paths: Paths,
    history: InputHistory,
    pastes: Pastes,
    /// Drafts that came back together with this one, and cannot be one message with it.
    later: VecDeque<String>,
    completer: Completer,
    suggestions: Vec<Suggestion>,
    /// `None` until the user moves the highlight from the first suggestion.
    selected: Option<usize>,
}

impl Composer {
    pub fn new(paths: Paths) -> Self {
        Self {
            editor: LineEditor::default(),
            is_multiline: false,
            flips_vim: false,
            vim: None,
            paths,
            history: InputHistory::default(),
            pastes: Pastes::default(),
            later: VecDeque::new(),
            completer: Completer::default(),
            suggestions: Vec::new(),
            selected: None,
        }
    }

    pub fn follow(&mut self, status: &SessionStatus) {
        self.paths.cwd.clone_from(&status.cwd);
        self.history.keep_in(self.paths.input_history(&status.uuid), !status.incognito);
        let has_vim = status.terminal.vim != self.flips_vim;
        self.vim = has_vim.then(|| self.vim.take().unwrap_or_default());
    }

    pub fn flip_vim(&mut self, status: &SessionStatus) {
        self.flips_vim ^= true;
        self.follow(status);
    }

    pub fn vim_mode(&self) -> Option<&'static str> {
        self.vim.as_ref().map(Vim::mode)
    }

    pub fn takes_vim_commands(&self) -> bool {
        self.vim.as_ref().is_some_and(|vim| vim.is_normal)
    }

    pub fn set_commands(&mut self, commands: Vec<CommandInfo>) {
        self.completer.commands = commands;
    }

    pub fn is_empty(&self) -> bool {
        self.editor.text().is_empty()
    }

    pub fn history(&mut self) -> &[String] {
        self.history.entries()
    }

    pub fn set(&mut self, text: &str) {
        let text = if text.len() > MAX_DRAFT_BYTES { self.pastes.fold(text) } else { text.into() };
        self.editor.set(&text);
        self.suggestions.clear();
    }

    pub fn clear(&mut self) {
        let next = self.later.pop_front().unwrap_or_default();
        self.set(&next);
        self.vim.iter_mut().for_each(Vim::reset);
        self.history.stop_recalling();
    }

    /// Clears a draft that was not sent. This run's history still has it, and no file does.
    pub fn discard(&mut self) {
        if !self.is_private() && !self.editor.text().starts_with("/login") {
            self.history.add(self.editor.text());
        }
        self.clear();
    }

    /// Puts text back, before whatever has been typed since. Commands come back one by one.
    pub fn restore(&mut self, drafts: &[UserInput]) {
        let mut texts: Vec<_> = drafts.iter().map(|draft| self.pastes.take_back(draft)).collect();
        texts.extend([self.editor.text().into()].into_iter().chain(self.later.drain(..)));
        texts.retain(|text| !text.is_empty());
        let is_message = |text: &String| !UserInput::from(text.clone()).is_command();
        let groups = texts.chunk_by(|above, below| is_message(above) && is_message(below));
        self.later = groups.map(|group| group.join("\n")).collect();
        self.clear();
    }

    pub fn later(&self) -> impl Iterator<Item = &String> {
        self.later.iter()
    }

    /// All that is typed and not sent.
    pub fn drafts(&self) -> Vec<UserInput> {
        let texts = [self.editor.text()].into_iter().chain(self.later.iter().map(String::as_str));
        texts.filter(|text| !text.is_empty()).map(|text| self.pastes.expand(text.trim())).collect()
    }

    /// A line that starts with a space is private, as in a shell.
    pub fn is_private(&self) -> bool {
        self.editor.text().starts_with(' ')
    }

    /// The draft with its pastes written out.
    pub fn input(&self) -> UserInput {
        self.pastes.expand(self.editor.text().trim())
    }

    /// The draft for `$EDITOR`, with its pastes written out and the space around it kept.
    pub fn unfolded(&self) -> String {
        self.pastes.expand(self.editor.text()).text
    }

    /// Empties the draft into the history.
    pub fn retire(&mut self, input: &UserInput) -> Result<()> {
        let (typed, is_private) = (self.editor.text().to_owned(), self.is_private());
        self.clear();
        // A login may hold a key.
        let is_login = matches!(input.slash_command(), Some(("login", rest)) if !rest.is_empty());
        if is_private || is_login {
            return Ok(());
        }
        self.history.add(typed.trim());
        // A later run has no markers, so there a paste that looks like a command would be one.
        if !input.is_command() && UserInput::from(input.text.clone()).is_command() {
            return Ok(());
        }
        self.history.save(&input.text)
    }

    pub async fn press(&mut self, key: &KeyPress, width: usize) -> Result<ComposerAction> {
        let action = self.act_on(key, width).await;
        let selected = self.vim.as_ref().and_then(|vim| vim.selected(&self.editor));
        self.editor.selected = selected.unwrap_or_default();
        action
    }

    async fn act_on(&mut self, key: &KeyPress, width: usize) -> Result<ComposerAction> {
        if let Some(request) = self.press_in_suggestions(key) {
            return Ok(request);
        }
        let left = match &mut self.vim {
            Some(vim) => vim.press(key, &mut self.editor),
            None => Some(key.clone()),
        };
        let Some(key) = &left else {
            self.suggestions.clear();
            return Ok(ComposerAction::Nothing);
        };
        let before = self.editor.before_cursor();
        match key {
            Bare(Up | Enter) if self.is_empty() && !self.later.is_empty() => self.clear(),
            Bare(Enter) if before.ends_with('\\') => self.editor.replace_last(1, "\n"),
            Bare(Enter) if self.is_multiline && !self.editor.text().starts_with('/') => {
                self.editor.insert("\n");
            }
            NewLine if self.is_multiline => return Ok(ComposerAction::Send),
            Bare(Enter) => return Ok(ComposerAction::Send),
            Bare(Tab) => return Ok(ComposerAction::Queue),
            Bare(Esc) => return Ok(ComposerAction::Escape),
            Bare(Up | Down) => {
                self.move_or_recall(*key == Bare(Up), width);
                return Ok(ComposerAction::Nothing);
            }
            Bare(Backspace) if let Some(length) = self.pastes.marker_ending(before) => {
                self.editor.replace_last(length, "");
            }
            Paste(text) => return self.paste(text).await,
            Ctrl('v') => return self.paste_from_clipboard().await,
            key => self.editor.press(key),
        }
        self.suggest();
        Ok(ComposerAction::Nothing)
    }

    /// Returns when there are new suggestions to show.
    pub async fn changed(&mut self) {
        self.completer.listed().await;
        if self.selected.is_none() {
            self.suggest();
        }
    }

    pub fn view(&self, placeholder: &str, size: Size) -> Frame {
        let colour = if self.editor.text().starts_with('!') { MAGENTA } else { CYAN };
        let prompt = Line::of(PROMPT, colour | BOLD);
        let mut frame = self.editor.view(&prompt, size.width, size.height / 2);
        let hint = self.completer.arguments(self.editor.text());
        if let Some(last) = frame.rows.last_mut() {
            last.push(if self.is_empty() { placeholder } else { hint.unwrap_or_default() }, DIM);
        }
        frame
    }

    pub fn suggestion_rows(&self, size: Size) -> Vec<Line> {
        let list = List {
            length: self.suggestions.len(),
            selected: Some(self.selected.unwrap_or(0)),
            height: MAX_SUGGESTION_ROWS.min(size.height / 2),
            width: size.width,
            unfolds: Unfolded::None,
        };
        list.rows(|row| (self.suggestions[row].label.clone(), &self.suggestions[row].about))
    }

    fn suggest(&mut self) {
        let word = complete::word(self.editor.before_cursor());
        (self.suggestions, self.selected) = (self.completer.suggest(word, &self.paths), None);
    }

    fn press_in_suggestions(&mut self, key: &KeyPress) -> Option<ComposerAction> {
        let suggestion = self.suggestions.get(self.selected.unwrap_or(0))?;
        let word = complete::word(self.editor.before_cursor())?;
        let is_whole = word == "/"
            || word == suggestion.text.trim_end()
            || (word.strip_prefix('@').filter(|path| !path.is_empty()))
                .is_some_and(|path| self.paths.absolute(path.as_ref(), &self.paths.cwd).is_file());
        match key {
            // The keys that follow are meant as Vim's commands, whatever was being suggested.
            Bare(Esc) if self.vim.as_ref().is_some_and(|vim| !vim.is_normal) => return None,
            Bare(Esc) => self.suggestions.clear(),
            Bare(Enter) if is_whole && self.selected.is_none() => return None,
            Bare(Enter | Tab) => {
                let runs = *key == Bare(Enter) && suggestion.is_runnable;
                self.editor.replace_last(word.len(), &suggestion.text);
                self.suggest();
                return Some(if runs { ComposerAction::Send } else { ComposerAction::Nothing });
            }
            key => {
                let row = list::moved(self.selected.unwrap_or(0), self.suggestions.len(), key)?;
                self.selected = Some(row);
            }
        }
        Some(ComposerAction::Nothing)
    }

    fn move_or_recall(&mut self, upwards: bool, width: usize) {
        if self.editor.move_rows(if upwards { -1 } else { 1 }, width.saturating_sub(2)) {
            return;
        }
        let recalled =
            if upwards { self.history.older(self.editor.text()) } else { self.history.newer() };
        if let Some(text) = recalled {
            self.set(&text);
        }
    }

    async fn paste(&mut self, text: &str) -> Result<ComposerAction> {
        self.suggestions.clear();
        // After `!` a path is an argument.
        let is_command = self.editor.text().starts_with('!');
        let Some(paths) = pastes::image_paths(text, &self.paths).filter(|_| !is_command) else {
            self.editor.insert(&self.pastes.add_text(with_line_feeds(text))?);
            return Ok(ComposerAction::Nothing);
        };
        let mut markers = Vec::new();
        for path in paths {
            let image =
                pastes::read_image(&path).await.inspect_err(|_| self.editor.insert(text))?;
            markers.push(self.pastes.add_image(image));
        }
        self.editor.insert(&markers.join(" "));
        Ok(ComposerAction::ImageAttached)
    }

    async fn paste_from_clipboard(&mut self) -> Result<ComposerAction> {
        let bytes = match clipboard::read().await? {
            ClipboardContent::Image(bytes) => bytes,
            ClipboardContent::Text(text) => return self.paste(&text).await,
        };
        let image = pastes::prepare_image(bytes).await.context("cannot attach the clipboard")?;
        self.editor.insert(&self.pastes.add_image(image));
        Ok(ComposerAction::ImageAttached)
    }
}
