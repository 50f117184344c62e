//! What keys do.

use std::time::Instant;

use crossterm::event::KeyCode::{BackTab, Enter, Esc, PageUp, Up};

use super::dialogs::OpenDialog;
use super::{App, FOLDED};
use crate::frontend::terminal::input::composer::ComposerAction;
use crate::frontend::terminal::input::keymap::{self, KeyBinding};
use crate::frontend::terminal::input::keys::KeyPress::{self, Bare, Char, Ctrl};
use crate::frontend::terminal::input::{clipboard, interactive};
use crate::frontend::terminal::messages::MULTILINE;
use crate::protocol::{CallKind, NoticeLevel, Op, UserInput};
use crate::text;

/// Saving a longer reply takes long enough to be noticed.
const LONG_REPLY_BYTES: usize = 256 << 10;

impl App {
    /// The user's own keys hold in the prompt alone, so that none of them can answer an ask.
    pub fn binding(&self, key: KeyPress) -> KeyBinding {
        match self.open {
            Some(_) => KeyBinding::Key(key),
            None => keymap::binding(&self.status().terminal.keys, key),
        }
    }

    pub async fn press(&mut self, at: Instant, key: KeyPress) {
        (self.last_key, self.hint) = (at, None);
        self.note_drafts_soon();
        let showed_keys = std::mem::take(&mut self.shows_keys);
        let is_second = self.pressed_once.take().is_some_and(|first| first == key);
        let is_blank = self.composer.is_empty();
        if key == Bare(Enter) {
            self.last_enter = at;
        }
        match key {
            Ctrl('o') if !self.transcript.expand(&self.client.view.calls) => {
                self.hint = Some("Nothing is folded.".into())
            }
            Ctrl('o') => {}
            Ctrl('q') => self.detach(),
            Ctrl('s') => self.wants_viewer = Some(String::new()),
            Bare(PageUp) if is_blank && self.open.is_none() => {
                self.wants_viewer = Some(String::new())
            }
            Ctrl('b') if is_blank && self.open.is_none() && self.runs_command() => {
                self.submit("/jobs background".to_owned().into(), Op::Send).await;
            }
            Ctrl('t') => {
                self.flips_reasoning = !self.flips_reasoning;
                let state = if self.hides_reasoning() { "hidden" } else { "shown" };
                self.hint = Some(format!("Reasoning is {state}."));
            }
            Bare(BackTab) => {
                let asked = self.asked_mode.filter(|_| self.client.awaits_reply());
                let mode = *self.asked_mode.insert(asked.unwrap_or(self.status().mode).next());
                self.client.send(Op::SetMode(mode));
                let told = format!("From the next call on, the mode is {}.", mode.name());
                self.hint = self.open.is_some().then_some(told);
            }
            Bare(Enter) if self.open.as_ref().is_some_and(|open| open.dialog.is_undecided()) => {
                (self.open, self.ask_came) = (None, Some(at));
                self.send_draft(Op::Send).await;
            }
            Bare(Enter) if let Some(command) = self.take_command_from_ask() => {
                self.submit(command, Op::Send).await;
            }
            Ctrl('d') if self.open.as_ref().is_some_and(OpenDialog::can_be_left) => {
                self.exit(key, is_second);
            }
            key if self.open.as_ref().is_some_and(|open| open.takes_key_from(at)) => {
                self.press_in_dialog(&key);
            }
            Bare(Esc) if showed_keys => {}
            Bare(Esc) if is_second && is_blank => {
                self.client.send(Op::Send("/rewind".to_owned().into()));
            }
            Bare(Esc) if is_second => self.composer.discard(),
            Bare(Up) if is_blank && !self.status().waiting.is_empty() => {
                self.client.send(Op::Withdraw);
            }
            Char('?') if is_blank && !showed_keys => self.shows_keys = true,
            Ctrl('c') if !is_blank => self.composer.discard(),
            Ctrl('c') if self.client.is_busy() && !self.is_stopping => {
                self.interrupt();
            }
            Ctrl('c' | 'd') if is_blank => self.exit(key, is_second),
            Ctrl('r') if self.open.is_none() && !self.composer.takes_vim_commands() => {
                self.search_history()
            }
            key => {
                // The question mark that opened the keys may have been the start of a message.
                if showed_keys && matches!(key, Char(c) if c != '?') {
                    self.composer.editor.insert("?");
                }
                self.press_in_prompt(&key).await;
                self.last_typed = (!self.composer.is_empty()).then_some(at);
            }
        }
    }

    /// The text for `$EDITOR`, unless it is a secret.
    pub fn draft(&self) -> Option<String> {
        match &self.open {
            Some(open) if open.dialog.menu.ask.question.secret => None,
            Some(open) => Some(open.dialog.editor.text().into()),
            None => Some(self.composer.unfolded()),
        }
    }

    pub fn set_draft(&mut self, text: &str) {
        match &mut self.open {
            Some(open) => {
                open.dialog.editor.set(text);
                open.dialog.follow_text();
            }
            None => self.composer.set(text),
        }
    }

    pub(super) fn interrupt(&mut self) {
        if self.client.is_busy() {
            let view = &self.client.view;
            let is_long = view.turn.as_ref().is_some_and(|it| it.text.len() > LONG_REPLY_BYTES);
            (self.is_stopping, self.is_only_saving) = (true, is_long && view.calls.is_empty());
            self.transcript.hold_backlog();
            self.client.send(Op::Interrupt);
        }
    }

    pub(super) fn runs_command(&self) -> bool {
        let mut calls = self.client.view.calls.iter().map(|running| &running.info);
        calls.any(|info| info.kind == CallKind::Execute && !info.is_subagents())
    }

    fn escape(&mut self) {
        if self.client.is_busy() || self.open.is_some() {
            self.interrupt();
        } else if self.transcript.is_behind() {
            self.transcript.fold_backlog(FOLDED);
        } else {
            let deed = if self.composer.is_empty() { "rewind" } else { "clear the prompt" };
            self.ask_again(Bare(Esc), format!("Press Esc again to {deed}."));
        }
    }

    fn exit(&mut self, key: KeyPress, was_warned: bool) {
        match self.status().jobs_that_end_at_exit() {
            running if running > 0 && !was_warned && !self.status().background => {
                let jobs = text::count(running, "running job");
                let hint = format!("Exiting stops {jobs}. Press again to exit, or see /jobs.");
                self.ask_again(key, hint);
            }
            _ => self.leave(Op::Detach),
        }
    }

    fn ask_again(&mut self, key: KeyPress, hint: String) {
        (self.pressed_once, self.hint) = (Some(key), Some(hint));
    }

    async fn press_in_prompt(&mut self, key: &KeyPress) {
        match self.composer.press(key, self.transcript.width).await {
            Ok(ComposerAction::Send) => self.send_draft(Op::Send).await,
            Ok(ComposerAction::Queue) if self.client.is_busy() => self.send_draft(Op::Queue).await,
            Ok(ComposerAction::Escape) => self.escape(),
            Ok(ComposerAction::ImageAttached) if !self.status().reads_images => {
                let warning = format!("{} cannot read images; see /model.", self.status().model);
                self.transcript.notice(NoticeLevel::Warning, &warning);
            }
            Ok(_) => {}
            Err(error) => self.transcript.notice(NoticeLevel::Warning, &format!("{error:#}")),
        }
    }

    async fn send_draft(&mut self, op: fn(UserInput) -> Op) {
        let input = self.composer.input();
        if input.text.is_empty() {
            if self.status().was_cut_off {
                self.client.send(op("/continue".to_owned().into()));
            }
            return;
        }
        if let Err(error) = self.composer.retire(&input) {
            self.hint = Some(format!("The history was not saved: {error:#}"));
        }
        self.submit(input, op).await;
    }

    pub async fn submit(&mut self, input: UserInput, op: fn(UserInput) -> Op) {
        match input.text.as_str() {
            _ if let Some(command) = interactive::command(&input) => {
                self.transcript.request(input.shown());
                self.wants_to_run = Some(command.into());
            }
            MULTILINE => self.composer.is_multiline = !self.composer.is_multiline,
            "/vim" => self.composer.flip_vim(&self.client.view.status),
            _ if let Some(("transcript", search)) = input.slash_command() => {
                self.wants_viewer = Some(search.into())
            }
            "/detach" => self.detach(),
            "/board" if self.is_from_board => self.leave(Op::Detach),
            "/board" => self.wants_board = true,
            "/copy" if self.transcript.last_reply.is_empty() => {
                self.hint = Some("There is no reply to copy.".into());
            }
            "/copy" => {
                let copied = clipboard::write(&self.transcript.last_reply).await;
                self.hint = Some(copied.map_or_else(|error| format!("{error:#}"), String::from));
            }
            _ => {
                // The session forgets the drafts that it was told of when it gets a message.
                self.noted_drafts.clear();
                self.unconfirmed.push((self.client.send(op(input.clone())), input));
            }
        }
    }
}
