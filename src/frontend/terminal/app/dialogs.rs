//! When a dialog appears, what stands above it, and what its answer does.

use std::time::{Duration, Instant};

use super::App;
use crate::agent::{Answer, Ask, NoticeLevel, Op};
use crate::frontend::menu::Menu;
use crate::frontend::terminal::draw::line::Line;
use crate::frontend::terminal::draw::screen::{Frame, Size};
use crate::frontend::terminal::input::dialog::{Dialog, DialogReply};
use crate::frontend::terminal::input::keys::KeyPress;
use crate::frontend::terminal::input::pastes;
use crate::frontend::terminal::preview;
use crate::spec::Mode;
use crate::text;
use crate::tools::{Preview, Question};

/// An ask waits for this pause in typing, so that the rest of a sentence does not land in it.
const TYPING_PAUSE: Duration = Duration::from_millis(800);
/// An ask waits this long for keys that are still on their way.
const KEYS_IN_FLIGHT: Duration = Duration::from_millis(25);

pub(super) struct OpenDialog {
    pub dialog: Dialog,
    /// `None` for the search of the history.
    ask: Option<u64>,
    /// What a permission is for. It goes with the dialog, unless it outgrows the screen.
    preview: Vec<Line>,
    /// When it first reached the screen.
    shown: Option<Instant>,
}

impl App {
    pub(super) fn ask_is_due(&self) -> Option<Instant> {
        let (.., came) = self.coming.as_ref()?;
        self.last_typed.map(|typed| typed + TYPING_PAUSE).max(Some(*came + KEYS_IN_FLIGHT))
    }

    /// Opens an ask whose time has come, and moves a preview that does not fit to the scrollback,
    /// where no length is too long.
    pub fn advance(&mut self, size: Size) {
        self.transcript.width = size.width;
        let is_due = self.open.is_none() && self.ask_is_due().is_some_and(|t| t <= Instant::now());
        if let Some((id, ask, _)) = self.coming.take_if(|_| is_due) {
            self.open_ask(id, ask);
        }
        let Some(open) = self.open.as_mut().filter(|open| !open.preview.is_empty()) else { return };
        let height = open.preview.len() + open.dialog.view(size).rows.len();
        // Two blank rows and a hint come besides.
        if height + 3 > size.height || open.preview.iter().any(|row| row.width() > size.width) {
            self.transcript.block(std::mem::take(&mut open.preview));
            self.transcript.calls.preview_stays = true;
        }
    }

    fn open_ask(&mut self, id: u64, ask: Ask) {
        let preview = match &ask {
            Ask::Permission(permission) => {
                let calls = &mut self.transcript.calls;
                (calls.asked, calls.preview_stays) = (Some(permission.call.id.clone()), false);
                preview::rows(permission, &calls.paths, self.transcript.width)
            }
            Ask::Question(question) => {
                self.transcript.markdown(&question.detail);
                Vec::new()
            }
        };
        if self.status.mode == Mode::Default
            && matches!(&ask, Ask::Permission(it) if matches!(it.preview, Preview::Change(_)))
        {
            self.hint = Some("shift+tab stops the asking about edits".into());
        }
        let dialog = Dialog::new(preview::menu(ask));
        self.open = Some(OpenDialog { dialog, ask: Some(id), preview, shown: None });
        self.alert_user("needs an answer");
    }

    pub(super) fn close_ask(&mut self, id: u64) {
        self.coming.take_if(|(coming, ..)| *coming == id);
        if self.open.take_if(|open| open.ask == Some(id)).is_some() {
            self.hint = None;
        }
        self.transcript.calls.restart_asked();
    }

    pub(super) fn search_history(&mut self) {
        let choices = self.composer.history().iter().map(|e| (e.clone(), String::new())).collect();
        let question = Question { title: "History".into(), choices, ..Question::default() };
        let dialog = Dialog::picker(Menu::of(Ask::Question(question)));
        self.open = Some(OpenDialog { dialog, ask: None, preview: Vec::new(), shown: None });
    }

    pub(super) fn press_in_dialog(&mut self, key: &KeyPress) {
        if let KeyPress::Paste(text) = key
            && let Err(error) = pastes::check_size(text)
        {
            return self.transcript.notice(NoticeLevel::Warning, &error.to_string());
        }
        let width = self.transcript.width;
        let Some(reply) = self.open.as_mut().and_then(|open| open.dialog.press(key, width)) else {
            return;
        };
        let Some(OpenDialog { dialog: Dialog { menu, .. }, ask, .. }) = self.open.take() else {
            return;
        };
        let Some(id) = ask else {
            if let DialogReply::Chosen(chosen) = reply {
                self.composer.set(&menu.labels(&chosen).concat());
            }
            return;
        };
        let (answer, shown) = match reply {
            DialogReply::Cancelled if menu.is_permission() => return self.interrupt(),
            DialogReply::Cancelled => return self.send(Op::Answer { id, answer: Answer::No }),
            DialogReply::Chosen(chosen) => (menu.answer(&chosen), menu.record(&chosen)),
            DialogReply::Words(words) if menu.question.secret => {
                (Answer::Words(words), "••••".into())
            }
            DialogReply::Words(words) => (Answer::Words(words.clone()), words),
        };
        // The record of the call says as much of a plain yes or no.
        if !matches!(answer, Answer::Once | Answer::No) {
            let asked = if menu.is_permission() { "You answered" } else { &menu.question.title };
            let record = format!("{asked} › {}", text::one_line(&shown, 200));
            self.transcript.notice(NoticeLevel::Info, &record);
        }
        self.send(Op::Answer { id, answer });
    }
}

impl OpenDialog {
    pub fn is_ask(&self) -> bool {
        self.ask.is_some()
    }

    pub fn is_shown(&self) -> bool {
        self.shown.is_some()
    }

    /// A key that was pressed before an ask appeared is no answer to it.
    pub fn takes_key_from(&self, pressed: Instant) -> bool {
        !self.is_ask() || self.shown.is_some_and(|shown| shown <= pressed)
    }

    /// Must be called only for a frame that is about to be drawn.
    pub fn show(&mut self, size: Size) -> Frame {
        self.shown.get_or_insert_with(Instant::now);
        let mut frame = Frame { rows: vec![Line::default()], cursor: None };
        if !self.preview.is_empty() {
            frame.rows.extend(self.preview.iter().cloned().chain([Line::default()]));
        }
        frame.append(self.dialog.view(size));
        frame
    }
}
