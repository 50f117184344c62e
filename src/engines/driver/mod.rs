//! Running Claude Code or Codex for a session: in its own interface, or over its structured protocol.
//!
//! Either way its hooks say what is about to happen, and its transcript what has been said.

mod aside;
mod calls;
mod choices;
mod dialogs;
mod hooks;
mod mirroring;
mod process;
mod state;

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
pub use state::VendorEngine;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use self::state::{AgentEvent, AgentLink, AgentWork};
use super::program::{AgentProgram, ENGINE_PREFIX};
use super::scratch::ScratchFolder;
use super::screen::{AgentScreen, AgentState, AgentStatus, PromptState, ScreenNews};
use super::vendor::{AgentReport, Vendor};
use super::{Engine, limits};
use crate::agent::{AgentConfig, Conversation, TurnStart, failure_of};
use crate::config::Paths;
use crate::protocol::{Event, NoticeLevel, Op, TurnEnd, TurnOutcome, UserInput};

/// How often the transcript is looked at while the agent works.
const TICK: Duration = Duration::from_millis(100);
const LONGEST_INTERRUPT: Duration = Duration::from_secs(5);
/// An agent that has not taken its message by now probably shows a dialog that it does not report.
const LONGEST_START: Duration = Duration::from_secs(20);
/// After this long without a report, its files are searched for the reason.
const USUAL_START: Duration = Duration::from_secs(1);

impl VendorEngine {
    pub fn new(
        vendor: &'static dyn Vendor,
        program: AgentProgram,
        paths: &Paths,
        has_screen: bool,
    ) -> Self {
        let (sender, events) = tokio::sync::mpsc::unbounded_channel();
        let told = sender.clone();
        let screen = has_screen
            .then(|| AgentScreen::new(move |news| drop(told.send(AgentEvent::Screen(news)))));
        let (model, folder) =
            (format!("{ENGINE_PREFIX}{}", program.name), ScratchFolder::place(paths));
        let (agent, mirror, station, news, work, calls, asks, permissions, dialog) =
            Default::default();
        Self {
            vendor,
            program,
            model,
            folder,
            screen,
            agent,
            mirror,
            station,
            sender,
            events,
            news,
            work,
            calls,
            asks,
            permissions,
            dialog,
            has_pressed_escape: false,
            model_choice: None,
            effort_choice: None,
        }
    }

    /// Dropping the future loses nothing.
    async fn next_event(&mut self) -> AgentEvent {
        if let Some(news) = self.news.take() {
            return news;
        }
        let of_process = async {
            match self.agent.as_mut().map(|agent| &mut agent.link) {
                Some(AgentLink::Structured(peer)) => peer
                    .next()
                    .await
                    .map_or_else(|how| AgentEvent::Exited(Some(how)), AgentEvent::Line),
                Some(AgentLink::Screen(shown)) => {
                    AgentEvent::Exited(match shown.process.wait().await {
                        Ok(status) => (!status.success()).then(|| status.to_string()),
                        Err(error) => Some(error),
                    })
                }
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            Some(event) = self.events.recv() => event,
            event = of_process => event,
        }
    }

    async fn handle(&mut self, conversation: &mut Conversation, event: AgentEvent) -> Result<()> {
        let config = conversation.config.clone();
        match event {
            AgentEvent::Hook(hook) => self.answer_hook(conversation, hook).await?,
            AgentEvent::Line(line) => {
                match self.vendor.hear(&line, &self.program, self.transcript_id()) {
                    AgentReport::Nothing => {}
                    AgentReport::Needs(reply) => self.send(reply),
                    AgentReport::Began { turn_id } => {
                        // A job of its own may have set it to work, which only an attended session waits for.
                        if config.session.control.attended {
                            self.work.get_or_insert_with(AgentWork::new);
                        }
                        self.work.iter_mut().for_each(|work| {
                            (work.has_begun, work.turn_id) = (true, turn_id.clone())
                        });
                        self.hold_unannounced_writes(&config);
                    }
                    AgentReport::Ended { end, answer, structured } => {
                        self.work.iter_mut().for_each(|it| {
                            (it.answer, it.structured) = (Some(answer.clone()), structured.clone())
                        });
                        self.end_work(end);
                    }
                }
            }
            AgentEvent::Screen(ScreenNews::Status(number, status)) => {
                if matches!(&self.agent, Some(it) if matches!(&it.link, AgentLink::Screen(it) if it.number == number))
                {
                    self.take_status(&config, status);
                }
            }
            AgentEvent::Screen(ScreenNews::Attached) if self.agent.is_none() => {
                self.start(conversation, &mut None).await?
            }
            AgentEvent::Screen(_) => {}
            AgentEvent::Exited(how) => self.take_exit(conversation, how).await,
            AgentEvent::Refused(told) => {
                self.has_pressed_escape = true;
                self.work.iter_mut().for_each(|work| work.follow_up = Some(told.clone()));
            }
            AgentEvent::Declined(question) => {
                self.stop(conversation).await;
                bail!("{question}, and you said no, so it was stopped");
            }
            AgentEvent::PromptGivenUp if self.work.is_none() => drop(self.stop(conversation).await),
            AgentEvent::PromptGivenUp => {}
            AgentEvent::HooksOverdue if self.is_held() => {
                self.stop(conversation).await;
                self.do_without_hooks(&config)?;
            }
            AgentEvent::HooksOverdue => {}
            AgentEvent::Tick => {
                // A dialog is still open after its answer, and so waits for the user.
                if self.state() == AgentState::Blocked && self.permissions.is_empty() {
                    self.ask_about_dialog(&config, "");
                }
                self.sync(conversation, false).await?
            }
        }
        config.session.control.keep_for_agent(self.has_jobs() || self.has_draft());
        self.show_next_dialog(&config);
        self.check_hooks(&config).await
    }

    fn take_status(&mut self, config: &AgentConfig, AgentStatus { state, message }: AgentStatus) {
        let Some(agent) = &mut self.agent else { return };
        let earlier = std::mem::replace(&mut agent.state, state);
        if earlier == AgentState::Blocked && state != earlier {
            self.take_closed_dialog();
        }
        if earlier == AgentState::Unknown {
            self.dialog = None;
        }
        if state == AgentState::Working && state != earlier {
            self.hold_unannounced_writes(config);
        }
        self.permissions.retain(|it| !it.withdrawn.is_cancelled());
        if state.is_at_rest() {
            self.expect_hooks();
        }
        match state {
            AgentState::Working if self.work.is_none() => {
                self.work = Some(AgentWork { has_begun: true, ..AgentWork::new() })
            }
            AgentState::Blocked if self.permissions.is_empty() => {
                self.ask_about_dialog(config, &message)
            }
            _ if state.is_at_rest() && earlier == AgentState::Unknown => {}
            _ if state.is_at_rest()
                && !earlier.is_at_rest()
                && self.work.as_ref().is_some_and(|it| it.has_begun) =>
            {
                self.end_work(match state {
                    AgentState::Error => TurnEnd::Failed(self.program.failure("", &message)),
                    _ => TurnEnd::Done,
                });
            }
            _ => {}
        }
    }

    async fn take_exit(&mut self, conversation: &mut Conversation, how: Option<String>) {
        let (last_words, control) =
            (self.stop(conversation).await, &conversation.config.session.control);
        let crash = how.map(|how| {
            // An agent that was killed has said nothing, so its screen holds only its interface.
            let last_words = if how.contains("SIGKILL") { "" } else { &last_words };
            self.program.crash(format!("{how}; {last_words}").trim_end_matches([';', ' ']))
        });
        if let Some(crash) = crash.as_ref().filter(|_| self.work.is_none() || self.is_attached()) {
            control.notify(NoticeLevel::Error, crash.to_string());
        }
        self.end_work(crash.map_or(TurnEnd::Interrupted, TurnEnd::Failed));
        // The user has left the agent, and so the session.
        if self.is_attached() {
            control.apply(Op::Close);
        }
    }

    /// A message that is in the transcript has been past the hook for it, if hooks run at all.
    async fn check_hooks(&mut self, config: &AgentConfig) -> Result<()> {
        let is_heard = self.mirror.as_ref().is_some_and(|mirror| !mirror.place.awaits_echo);
        let has_none = self.agent.as_ref().is_some_and(|agent| !agent.has_hooks);
        let is_late = |work: &&mut AgentWork| {
            !work.lacks_hooks && is_heard && (work.has_request || work.rounds > 0)
        };
        if let Some(work) = self.work.as_mut().filter(is_late).filter(|_| has_none) {
            (work.lacks_hooks, work.has_begun, work.undelivered) = (true, true, None);
            self.calls.writes.begin_command(config, <_>::default()).await?;
            self.do_without_hooks(config)?;
            self.calls.writes.release();
            self.set_prompt(PromptState::Clear);
        }
        Ok(())
    }

    /// Follows the agent until it has had the message, if there is one, and has nothing more to do.
    async fn follow_work(
        &mut self,
        conversation: &mut Conversation,
        input: &mut Option<UserInput>,
    ) -> Result<Option<TurnEnd>> {
        let (config, began, mut next_tick) =
            (conversation.config.clone(), Instant::now(), Instant::now() + TICK);
        let (mut has_said_so, mut obstacle) = (false, None);
        loop {
            if let Some(work) = self.work.as_mut().filter(|work| work.end.is_some()) {
                if let Some(told) = work.follow_up.take() {
                    let next = input.get_or_insert_default();
                    next.text = format!("{told}\n\n{}", next.text).trim_end().into();
                }
                if input.is_some() {
                    self.finish_work(conversation).await?;
                }
            }
            self.offer(conversation, input).await?;
            if input.is_none() && self.work.as_ref().is_none_or(|work| work.end.is_some()) {
                return Ok(None);
            }
            // It has its limits as flags, and keeps them more exactly.
            let keeps_own = self.screen.is_none() && self.vendor.asks_beside_hooks();
            let is_mid_round =
                !self.calls.is_empty() || self.work.as_ref().is_some_and(|it| it.answer.is_some());
            if let Some(limit) = limits::reached(&config, !keeps_own && !is_mid_round) {
                return Ok(Some(limit));
            }
            let is_untaken = self.work.as_ref().is_none_or(|work| !work.has_begun);
            let since = self.work.as_ref().map_or(began, |work| work.since);
            if input.is_some()
                && self.work.is_none()
                && self.is_attached()
                && !std::mem::replace(&mut has_said_so, true)
            {
                config.emit(Event::Activity(
                    "Waiting for the prompt in the attached terminal".into(),
                ));
            } else if input.is_some() && self.work.is_none() && self.is_prompt_in_use() {
                self.ask_about_prompt(&config);
            } else if is_untaken && self.screen.is_some() && !self.is_attached() {
                let is_silent =
                    self.state() == AgentState::Unknown && since.elapsed() > USUAL_START;
                if is_silent && obstacle.is_none() {
                    let plan = self.plan(&self.program, &config);
                    obstacle = Some(self.vendor.unreported_dialog(&plan).await);
                }
                let late =
                    (since.elapsed() > LONGEST_START).then_some("it has not taken the message");
                if let Some(cause) = obstacle.flatten().filter(|_| is_silent).or(late) {
                    self.ask_about_dialog(&config, cause);
                }
            }
            let event = tokio::time::timeout_at(next_tick, self.next_event())
                .await
                .unwrap_or(AgentEvent::Tick);
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                self.sync(conversation, false).await?;
            }
            self.handle(conversation, event).await?;
        }
    }

    async fn interrupt(&mut self, conversation: &mut Conversation) {
        let Some(turn_id) =
            self.work.as_ref().filter(|it| it.end.is_none()).map(|it| it.turn_id.clone())
        else {
            return;
        };
        let is_busy = matches!(self.state(), AgentState::Working | AgentState::Blocked);
        let can_ask = conversation.config.session.control.closing().is_none()
            && (is_busy || self.screen.is_none());
        if can_ask {
            match self.screen.clone() {
                Some(screen) => screen.press("\x1b".into()).await,
                None => self.send(self.vendor.interrupt(self.transcript_id(), &turn_id)),
            }
        }
        let winding_down = async {
            while can_ask && self.work.as_ref().is_some_and(|work| work.end.is_none()) {
                match self.next_event().await {
                    AgentEvent::Hook(hook) if hook.name() == "PreToolUse" => drop(hook),
                    event => drop(self.handle(conversation, event).await),
                }
            }
        };
        if timeout(LONGEST_INTERRUPT, winding_down).await.is_err() || !can_ask {
            self.stop(conversation).await;
        }
    }

    async fn finish_work(&mut self, conversation: &mut Conversation) -> Result<TurnOutcome> {
        self.withdraw_asks();
        self.catch_up(conversation).await?;
        let config = conversation.config.clone();
        self.check_hooks(&config).await?;
        self.calls.writes.release();
        self.calls.end_all(&config).await;
        let Some(work) = self.work.take() else { return Ok(TurnOutcome::default()) };
        if work.lacks_hooks {
            self.calls.writes.end_command(&config).await;
        }
        if work.rounds == 0
            && work.answer.as_ref().is_some_and(|answer| !answer.is_empty())
            && work.last_reply.is_empty()
        {
            self.keep_unread_answer(conversation, work.answer.as_deref().unwrap_or_default())?;
        }
        let end = match (work.end.unwrap_or(TurnEnd::Interrupted), work.error) {
            (TurnEnd::Done, _) if work.was_interrupted => TurnEnd::Interrupted,
            (TurnEnd::Done | TurnEnd::Failed(_), Some((code, said))) if self.screen.is_some() => {
                TurnEnd::Failed(self.program.failure(&code, &said))
            }
            (end, _) => end,
        };
        let answer =
            work.structured.map(|it| it.to_string()).or(work.answer.filter(|it| !it.is_empty()));
        Ok(TurnOutcome {
            answer: answer.unwrap_or(work.last_reply),
            rounds: work.rounds,
            ..end.into()
        })
    }
}

#[async_trait]
impl Engine for VendorEngine {
    fn model_name(&self) -> &str {
        &self.model
    }

    fn announce(&self, config: &AgentConfig) {
        limits::announce(config, &self.model);
        if self.screen.is_some()
            && let Err(error) = self.open_station(config)
        {
            config.warn(format!("{error:#}"));
        }
    }

    async fn turn(
        &mut self,
        conversation: &mut Conversation,
        start: TurnStart,
        cancel: &CancellationToken,
    ) -> TurnOutcome {
        let config = conversation.config.clone();
        let mut input = match limits::admit(conversation, start).await {
            Ok(input) => input,
            Err(end) => return end.into(),
        };
        let cut_short =
            match cancel.run_until_cancelled(self.follow_work(conversation, &mut input)).await {
                Some(Ok(limit)) => limit,
                None => Some(TurnEnd::Interrupted),
                Some(Err(error)) => {
                    self.stop(conversation).await;
                    Some(TurnEnd::Failed(failure_of(&error)))
                }
            };
        input.into_iter().for_each(|unsent| config.session.control.give_back(unsent));
        let has_ended = self.work.as_ref().is_some_and(|work| work.end.is_some());
        if cut_short.is_some() {
            self.interrupt(conversation).await;
        }
        let finished = self.finish_work(conversation).await;
        self.work = None;
        match (finished, cut_short) {
            (Ok(outcome), Some(TurnEnd::Interrupted)) if has_ended => outcome,
            (Ok(outcome), Some(end)) => TurnOutcome { end, ..outcome },
            (Ok(outcome), None) => outcome,
            (Err(error), _) => TurnEnd::Failed(failure_of(&error)).into(),
        }
    }

    fn screen(&self) -> Option<String> {
        self.screen.as_ref().map(|_| self.folder.to_string_lossy().into())
    }

    async fn until_news(&mut self) {
        self.news = Some(self.next_event().await);
    }

    async fn take_news(&mut self, conversation: &mut Conversation) {
        let Some(event) = self.news.take() else { return };
        if let Err(error) = self.handle(conversation, event).await {
            let control = &conversation.config.session.control;
            control.notify(NoticeLevel::Error, format!("{error:#}"));
            // A terminal would otherwise stay at an empty screen.
            if self.agent.is_none() && self.is_attached() {
                control.apply(Op::Close);
            }
        }
    }

    fn is_at_work(&self) -> bool {
        self.work.is_some()
    }

    async fn follow_journal(&mut self, conversation: &mut Conversation) {
        if self.is_out_of_step(conversation) && self.work.is_none() {
            self.stop(conversation).await;
            let _ = self
                .is_attached()
                .then(|| self.sender.send(AgentEvent::Screen(ScreenNews::Attached)));
        }
    }

    async fn close(&mut self, conversation: &mut Conversation) {
        self.stop(conversation).await;
        self.screen.iter().for_each(|screen| screen.close());
        self.mirror.take().into_iter().for_each(|mirror| mirror.discard_if_unused(conversation));
        if let Some(station) = self.station.get_mut().take() {
            station.stand_in.into_iter().for_each(|(home, _)| home.remove());
            station.folder.remove();
        }
    }
}
