//! What keys do on the board.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use crossterm::event::KeyCode::{Down, End, Enter, Esc, Home, PageDown, PageUp, Up};
use futures::FutureExt;

use super::{Board, BoardExit, Pager, PromptPurpose, view};
use crate::config::{Config, Paths};
use crate::frontend::menu::Menu;
use crate::frontend::terminal::draw::diff::of_files;
use crate::frontend::terminal::draw::screen::Size;
use crate::frontend::terminal::input::dialog::{Dialog, DialogReply};
use crate::frontend::terminal::input::keys::KeyPress::{self, Bare, Char, Ctrl};
use crate::frontend::terminal::input::list;
use crate::host;
use crate::protocol::{Answer, Op, Question};
use crate::sessions::branches::diff::SessionDiff;
use crate::sessions::status::{self, StoredStatus};
use crate::sessions::{self, OpenRequest, OpenTarget, archive, display};
use crate::spec::SettingsPatch;
use crate::store::Session;
use crate::text::one_line;

const USUAL_PROFILE: &str = "(your usual settings)";
const STOP: &str = "Stop it";
const PAGED_MESSAGES: usize = 200;

impl Board {
    pub(super) fn press(&mut self, key: &KeyPress, size: Size) -> Result<Option<BoardExit>> {
        self.remark = None;
        if self.pager.is_some() && (self.prompt.is_none() || matches!(key, Bare(PageUp | PageDown)))
        {
            self.scroll(key, size);
        } else if let Some((dialog, _)) = &mut self.prompt {
            if let Some(reply) = dialog.press(key, size.width) {
                self.conclude(reply)?;
            }
        } else {
            return self.press_in_list(key, size);
        }
        Ok(None)
    }

    fn scroll(&mut self, key: &KeyPress, size: Size) {
        let room = self.room_for_pager(size);
        let Some(Pager { lines, top }) = &mut self.pager else { return };
        let step = match key {
            Bare(Up) | Char('k') => -1,
            Bare(Down | Enter) | Char('j') => 1,
            Bare(PageUp) | Char('b') => -(room as isize),
            Bare(PageDown) | Char(' ') => room as isize,
            Bare(Home) | Char('g') => isize::MIN,
            Bare(End) | Char('G') => isize::MAX,
            Bare(Esc) | Char('q' | 'd' | 'p') | Ctrl('c') => return self.pager = None,
            _ => 0,
        };
        *top = top.saturating_add_signed(step).min(lines.len().saturating_sub(room));
    }

    fn press_in_list(&mut self, key: &KeyPress, size: Size) -> Result<Option<BoardExit>> {
        let key = match key {
            Char('j') => &Bare(Down),
            Char('k') => &Bare(Up),
            key => key,
        };
        if let Some(row) = list::moved(self.selected, self.rows.len(), key) {
            self.selected = row;
            return self.refresh().map(|()| None);
        }
        match (key, self.current().cloned()) {
            (Char('q') | Bare(Esc) | Ctrl('c' | 'd' | 'q'), _) => return Ok(Some(BoardExit::Quit)),
            (Char('A'), _) => {
                self.covers_all ^= true;
                self.refresh()?;
            }
            (Char('n'), _) => {
                let profiles = Config::load(&self.paths, false)?.profiles()?.into_iter();
                let profiles = profiles.map(|it| (it.name, it.description.unwrap_or_default()));
                let choices = [(USUAL_PROFILE.into(), String::new())].into_iter().chain(profiles);
                let menu = Menu::picker("Start a session with which profile?", choices.collect());
                self.prompt = Some((Dialog::picker(menu), PromptPurpose::Profile));
            }
            (Bare(Enter) | Char('a' | 's' | 'l' | 'f' | 'd' | 'p' | ' '), Some(session))
                if !session.is_started() =>
            {
                bail!("{} is queued, and has not begun", session.name)
            }
            (Bare(Enter), Some(session)) => return Ok(Some(BoardExit::Attach(session.into()))),
            (Char(key), Some(session)) => self.act_on(session, *key, size)?,
            _ => {}
        }
        Ok(None)
    }

    fn act_on(&mut self, session: Session, key: char, size: Size) -> Result<()> {
        let (store, name) =
            (archive::open_despite_settings(&self.paths, drop)?, session.name.clone());
        match key {
            'a' => {
                let ask = StoredStatus::of(&store, &session.uuid)?.ask;
                let ask = ask.with_context(|| format!("{name} is not asking anything"))?;
                self.pager =
                    Some(Pager { lines: view::ask_rows(&ask, &self.paths, size.width), top: 0 });
                let dialog = Dialog::new(Menu::of(ask.clone())).outside_its_session();
                self.prompt = Some((dialog, PromptPurpose::Answer(session, ask)));
            }
            's' => self.ask_for_text(format!("Send to {name}"), PromptPurpose::Send(session)),
            'f' => {
                let title = format!("Name the fork of {name}, or leave that to clyde");
                self.ask_for_text(title, PromptPurpose::Fork(session));
            }
            'l' => {
                let steps = display::finishing_steps(&session).into_iter();
                let choices = steps.map(|step| (step.label.into(), step.description.into()));
                let menu = Menu::picker(
                    &format!("What is to become of {name}'s work?"),
                    choices.collect(),
                );
                self.prompt = Some((Dialog::new(menu), PromptPurpose::Finish(session)));
            }
            'x' => {
                let choices = [STOP, "Cancel"].map(|label| (label.into(), String::new()));
                let menu = Menu::picker(&format!("Stop {name}?"), choices.into());
                self.prompt = Some((Dialog::new(menu), PromptPurpose::Stop(session)));
            }
            'd' => {
                let paths = self.paths_of(&session)?;
                let diff = SessionDiff::of(
                    &paths,
                    &Config::load(&paths, false)?.base()?,
                    &store,
                    &session,
                )?;
                let patch = diff.text();
                ensure!(!patch.is_empty(), "{name} has changed no file");
                self.pager = Some(Pager { lines: of_files(&patch, size.width), top: 0 });
            }
            'p' | ' ' => {
                let lines = view::conversation(&store, &session, PAGED_MESSAGES, size.width)?;
                self.pager = Some(Pager { lines, top: 0 });
                self.scroll(&Bare(End), size);
                status::mark_seen(&self.paths, &store, &session)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn ask_for_text(&mut self, title: String, purpose: PromptPurpose) {
        let question = Question { title, accepts_text: true, ..Question::default() };
        self.prompt = Some((Dialog::new(Menu::of(Arc::new(question.into()))), purpose));
    }

    fn conclude(&mut self, reply: DialogReply) -> Result<()> {
        let Some((Dialog { menu, .. }, purpose)) = self.prompt.take() else { return Ok(()) };
        self.pager = None;
        let answer = match reply {
            DialogReply::Cancelled => return Ok(()),
            DialogReply::Chosen(chosen) => menu.ask.answer(&chosen),
            DialogReply::Words(words) => Answer::Words(words),
        };
        let text = Some(menu.in_words(&answer)).filter(|text| !text.is_empty());
        match (purpose, text) {
            (PromptPurpose::Answer(session, ask), _) => {
                self.begin(session, async move |paths, session| {
                    host::answer(&paths, &session.uuid, Some(ask.id), |_| Ok(answer.clone()))
                        .await?;
                    Ok(format!("Answered {}.", session.name))
                })?
            }
            (PromptPurpose::Send(session), Some(text)) => {
                self.begin(session, async |paths, session| {
                    let sent = host::send(&paths, &session.uuid, Op::Send(text.into())).await?;
                    let result = sent.1.filter(|result| !result.is_empty());
                    Ok(result.map_or(format!("Sent to {}.", session.name), |it| one_line(&it, 600)))
                })?
            }
            (PromptPurpose::Finish(session), label) => {
                let mut steps = display::finishing_steps(&session).into_iter();
                let Some(step) = steps.find(|step| Some(step.label) == label.as_deref()) else {
                    return Ok(());
                };
                self.begin(session, async move |paths, session| {
                    host::send(&paths, &session.uuid, Op::Queue(step.command.to_owned().into()))
                        .await?;
                    Ok(format!("Sent {} to {}.", step.command, session.name))
                })?
            }
            (PromptPurpose::Stop(session), Some(text)) if text == STOP => {
                self.begin(session, async |paths, session| {
                    host::stop(&paths, &archive::open_despite_settings(&paths, drop)?, &session)
                        .await
                })?;
            }
            (PromptPurpose::Send(_) | PromptPurpose::Stop(_), _) => {}
            (PromptPurpose::Profile, name) => {
                let profile = name.filter(|name| name != USUAL_PROFILE);
                self.ask_for_text(
                    "Name it, or leave that to clyde".into(),
                    PromptPurpose::Name { profile },
                );
            }
            (PromptPurpose::Name { profile }, name) => {
                let opening = OpenRequest::of(OpenTarget::New { name });
                let opening = OpenRequest { saved: SettingsPatch::of_profile(profile), ..opening };
                self.ask_for_first_message(opening, self.paths.clone());
            }
            (PromptPurpose::Fork(session), name) => {
                let target = OpenTarget::Fork { parent: session.uuid.clone(), name, at: None };
                self.ask_for_first_message(OpenRequest::of(target), self.paths_of(&session)?);
            }
            (PromptPurpose::FirstMessage { opening, paths }, text) => {
                let starting = async move {
                    let resolution = sessions::resolve(&paths, *opening)?;
                    resolution.check_trust(false)?;
                    let started =
                        host::start(&paths, resolution, text.map(Into::into), None).await?;
                    Ok(format!("Started {}.", started.status.name))
                };
                self.actions.push(starting.boxed_local());
            }
        }
        Ok(())
    }

    fn ask_for_first_message(&mut self, opening: OpenRequest, paths: Paths) {
        let purpose = PromptPurpose::FirstMessage { opening: opening.into(), paths: paths.into() };
        self.ask_for_text("What is it to do?".into(), purpose);
    }

    fn begin(
        &mut self,
        session: Session,
        action: impl AsyncFnOnce(Paths, Session) -> Result<String> + 'static,
    ) -> Result<()> {
        let paths = self.paths_of(&session)?;
        self.actions.push(async move { action(paths, session).await }.boxed_local());
        Ok(())
    }
}
