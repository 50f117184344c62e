//! When a dialog appears, what stands above it, and what its answer does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::KeyCode::Enter;

use super::App;
use crate::escape::escape_command;
use crate::frontend::menu::Menu;
use crate::frontend::terminal::draw::line::{BOLD, Line};
use crate::frontend::terminal::draw::screen::{Frame, Size};
use crate::frontend::terminal::input::dialog::{Dialog, DialogReply};
use crate::frontend::terminal::input::keys::KeyPress;
use crate::frontend::terminal::input::pastes;
use crate::frontend::terminal::preview;
use crate::protocol::{Answer, Ask, CallOrigin, NoticeLevel, Op, UserInput};
use crate::sessions::archive::search::ContentSearch;
use crate::sessions::display::PICK_SESSION;
use crate::spec::Mode;
use crate::text;
use crate::tools::AskPreview;

/// An ask waits for this pause in typing, so that the rest of a sentence does not land in it.
const TYPING_PAUSE: Duration = Duration::from_millis(800);
/// An ask waits this long after an Enter, so that a second press or a held key approves nothing.
const ENTER_PAUSE: Duration = Duration::from_millis(700);
/// An ask waits this long for keys that are still on their way.
const KEYS_IN_FLIGHT: Duration = Duration::from_millis(25);

/// Nobody can have read an ask that has been on the screen for less, so Enter alone is no answer.
const SETTLING: Duration = Duration::from_millis(400);

pub(super) struct OpenDialog {
    pub dialog: Dialog,
    /// `None` for the search of the history.
    ask: Option<u64>,
    /// What a permission is for. It goes with the dialog, unless it outgrows the screen.
    preview: Vec<Line>,
    /// A short form of a preview that has moved to the scrollback, for a screen too small to show both.
    subject: Option<String>,
    /// A command's output may stand between that preview and the dialog.
    is_apart: bool,
    /// When the dialog first reached the screen.
    shown: Option<Instant>,
    /// When an Enter last came too soon.
    hasty_enter: Option<Instant>,
}

impl App {
    pub(super) fn ask_is_due(&self) -> Option<Instant> {
        let came = self.ask_came?;
        let is_of_work = self.client.view.ask.as_ref().is_some_and(|ask| ask.is_of_work());
        let pauses = [
            self.last_typed.map(|typed| typed + TYPING_PAUSE),
            is_of_work.then(|| self.last_enter + ENTER_PAUSE),
            Some(came + KEYS_IN_FLIGHT),
        ];
        pauses.into_iter().flatten().max()
    }

    pub(super) fn take_command_from_ask(&mut self) -> Option<UserInput> {
        let OpenDialog { dialog, is_apart, .. } = self.open.as_mut().filter(|it| it.is_ask())?;
        let line = UserInput::from(dialog.editor.text().trim().to_owned());
        self.client.view.is_command_at_ask(&line).then(|| {
            dialog.editor.set("");
            dialog.follow_text();
            *is_apart = true;
            line
        })
    }

    /// Opens an ask whose time has come, and moves a preview that does not fit to the scrollback,
    /// where no length is too long.
    pub fn advance(&mut self, size: Size) {
        self.transcript.width = size.width;
        self.note_drafts();
        let is_due = self.open.is_none() && self.ask_is_due().is_some_and(|t| t <= Instant::now());
        if let Some(ask) = self.ask_came.take_if(|_| is_due).and(self.client.view.ask.clone()) {
            self.open_ask(ask);
        }
        self.place_unsent_answer();
        let Some(open) = self.open.as_mut().filter(|open| !open.preview.is_empty()) else { return };
        let height = open.preview.len() + open.dialog.view(size).rows.len();
        // Two blank rows and a hint come besides.
        if height + 3 > size.height || open.preview.iter().any(|row| row.width() > size.width) {
            self.transcript.block(std::mem::take(&mut open.preview));
            self.transcript.calls.preview_stays = true;
            let ask = &open.dialog.menu.ask;
            open.subject = Some(match ask.permission.as_ref().map(|it| &it.preview) {
                Some(AskPreview::Command(command)) => escape_command(command),
                _ => escape_command(&ask.headline()),
            });
        }
    }

    /// Puts the words back in their ask or, if that has been settled, in the prompt.
    fn place_unsent_answer(&mut self) {
        let is_due = |_: &mut _| self.open.is_some() || !self.client.is_busy();
        let Some(words) = self.unsent_answer.take_if(is_due) else { return };
        match self.open.as_mut().filter(|open| open.ask == words.ask) {
            Some(OpenDialog { dialog, .. }) if dialog.unsent_words().is_none() => {
                dialog.editor.set(&words.text);
                dialog.follow_text();
            }
            _ => self.composer.restore(&[words]),
        }
    }

    fn open_ask(&mut self, ask: Arc<Ask>) {
        self.transcript.markdown(&ask.question.detail);
        let mut preview = Vec::new();
        if let Some(permission) = &ask.permission {
            let calls = &mut self.transcript.calls;
            (calls.asked, calls.preview_stays) = (Some(permission.call.call.id.clone()), false);
            preview = preview::rows(permission, &calls.paths, self.transcript.width);
            if self.status().mode == Mode::Default
                && matches!(permission.preview, AskPreview::Change(_))
            {
                self.hint = Some("shift+tab stops the asking about edits".into());
            }
        }
        // Stopping the turn would not end the ask of a sub-agent in the background.
        let is_of_job = ask.permission.as_ref().is_some_and(|it| {
            matches!(&it.call.origin, CallOrigin::Subagent(id) if self.client.view.running(id).is_none())
        });
        let (ask, menu) = (Some(ask.id), Menu::of(ask));
        let mut dialog = match menu.ask.question.title == PICK_SESSION && !menu.ask.is_of_work() {
            true => Dialog::of_sessions(menu, ContentSearch::new(&self.transcript.calls.paths)),
            false => Dialog::new(menu),
        };
        dialog.stops_turn &= !is_of_job;
        if dialog.menu.ask.is_of_work() && !self.composer.is_empty() {
            dialog.cover_draft();
        }
        dialog.can_wait = self.status().background;
        dialog.is_settling = dialog.menu.ask.is_of_work();
        self.open = Some(OpenDialog { ask, preview, ..OpenDialog::of(dialog) });
        self.alert_user("needs an answer");
    }

    /// Call this on return from another screen, a program or the shell. The last keys that were pressed
    /// there must not answer an ask.
    pub fn come_back(&mut self) {
        self.last_typed = Some(Instant::now());
        if let Some(open) = self.open.as_mut().filter(|open| open.is_ask()) {
            (open.shown, open.hasty_enter, open.dialog.is_settling) = (None, None, true);
        }
    }

    pub(super) fn close_ask(&mut self) {
        self.ask_came = None;
        if let Some(open) = self.open.take_if(|open| open.is_ask()).filter(|_| !self.is_closing) {
            // An Enter that was meant for this ask must not answer the next.
            self.last_typed = Some(Instant::now());
            self.transcript.notice(NoticeLevel::Info, "That ask was settled elsewhere.");
            let words = open.dialog.unsent_words();
            self.hint = words.as_ref().map(|_| "your words are kept".into());
            words.into_iter().for_each(|words| self.composer.restore(&[words.into()]));
        }
    }

    pub(super) fn search_history(&mut self) {
        let choices = self.composer.history().iter().map(|e| (e.clone(), String::new())).collect();
        let dialog = Dialog::picker(Menu::picker("History", choices));
        self.open = Some(OpenDialog::of(dialog));
    }

    pub(super) fn press_in_dialog(&mut self, key: &KeyPress) {
        if let KeyPress::Paste(text) = key
            && let Err(error) = pastes::check_size(text)
        {
            return self.transcript.notice(NoticeLevel::Warning, &error.to_string());
        }
        if let Some(open) = self.open.as_mut().filter(|open| open.dialog.is_settling) {
            if *key == KeyPress::Bare(Enter) && open.dialog.editor.text().is_empty() {
                return open.hasty_enter = Some(Instant::now());
            }
            open.dialog.is_settling = false;
        }
        let width = self.transcript.width;
        let Some(reply) = self.open.as_mut().and_then(|open| open.dialog.press(key, width)) else {
            return;
        };
        let Some(OpenDialog { dialog, ask, .. }) = self.open.take() else { return };
        if let Some(words) = dialog.unsent_words().filter(|_| dialog.menu.ask.is_of_work())
            && matches!(reply, DialogReply::Cancelled)
        {
            self.composer.restore(&[words.into()]);
        }
        let Dialog { menu, stops_turn, .. } = dialog;
        let Some(id) = ask else {
            if let DialogReply::Chosen(chosen) = reply {
                self.composer.set(&menu.ask.labels(&chosen).concat());
            }
            return;
        };
        let (answer, shown) = match reply {
            DialogReply::Cancelled if stops_turn => return self.interrupt(),
            DialogReply::Cancelled => (Answer::No, String::new()),
            DialogReply::Chosen(chosen) => (menu.ask.answer(&chosen), menu.record(&chosen)),
            DialogReply::Words(words) if menu.ask.question.secret => {
                (Answer::Words(words), "••••".into())
            }
            DialogReply::Words(words) => (Answer::Words(words.clone()), words),
        };
        // The record of the call says as much of a plain yes or no, and other words are a message.
        if menu.is_permission() && matches!(answer, Answer::Words(_)) {
            self.words_being_read = Some(shown);
        } else if answer == Answer::No && !menu.ask.is_of_work() {
            // What was proposed or picked so far stays in the scrollback, and would read as done.
            self.transcript.notice(NoticeLevel::Info, "Cancelled.");
        } else if !matches!(answer, Answer::Once | Answer::No) {
            let asked =
                if menu.is_permission() { "You answered" } else { &menu.ask.question.title };
            let record = format!("{asked} › {}", text::one_line(&shown, 200));
            self.transcript.notice(NoticeLevel::Info, &record);
        }
        self.client.send(Op::Answer { id, answer });
    }
}

impl OpenDialog {
    fn of(dialog: Dialog) -> Self {
        let (ask, preview, subject, is_apart, shown, hasty_enter) = Default::default();
        Self { dialog, ask, preview, subject, is_apart, shown, hasty_enter }
    }

    /// When Enter begins to count. A key that is held puts that off.
    pub fn settles_at(&self) -> Option<Instant> {
        let since = self.hasty_enter.or(self.shown).filter(|_| self.dialog.is_settling)?;
        Some(since + SETTLING)
    }

    pub fn is_ask(&self) -> bool {
        self.ask.is_some()
    }

    /// Whether Ctrl+D leaves the terminal, as at an empty prompt. It only closes a command's picker.
    pub fn can_be_left(&self) -> bool {
        let Dialog { menu, editor, .. } = &self.dialog;
        editor.text().is_empty() && menu.ask.is_of_work()
    }

    pub fn unsent_answer(&self) -> Option<UserInput> {
        Some(UserInput { ask: Some(self.ask?), ..self.dialog.unsent_words()?.into() })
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
        self.dialog.is_settling = self.settles_at().is_some_and(|at| Instant::now() < at);
        let whole = self.dialog.view(size);
        let needs_subject = self.is_apart || whole.rows.len() > size.height / 2;
        if let Some(subject) = self.subject.as_ref().filter(|_| needs_subject) {
            let bare =
                self.dialog.bare_view(Size { height: size.height.saturating_sub(1), ..size });
            let room = size.height.saturating_sub(bare.rows.len()).max(1);
            let subject = Line::of(text::script_on_one_line(subject, room * size.width), BOLD);
            let mut frame = Frame { rows: subject.verbatim(size.width), cursor: None };
            if frame.rows.len() > room {
                frame.rows.truncate(room);
                let last = frame.rows.pop().unwrap_or_default();
                frame.rows.push(last.with("…", BOLD).clipped(size.width));
            }
            frame.append(bare);
            return frame;
        }
        if whole.rows.len() >= size.height {
            return self.dialog.bare_view(size);
        }
        let mut frame = Frame { rows: vec![Line::default()], cursor: None };
        if !self.preview.is_empty() {
            frame.rows.extend(self.preview.iter().cloned().chain([Line::default()]));
        }
        frame.append(whole);
        frame
    }
}
