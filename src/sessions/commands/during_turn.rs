//! The commands that do not wait for a turn to end.

use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use super::{
    CommandHandler, CommandOutcome, SessionRunner, built_in, models, plain, session, work,
};
use crate::agent::{AgentConfig, TurnStart};
use crate::control::CloseCause;
use crate::protocol::{ClientId, Event, NoticeLevel, Op, TurnEnd, TurnOutcome, UserInput};
use crate::sessions::OpenRequest;
use crate::sessions::hosting::Relocate;
use crate::sessions::thread::show_store_waits;
use crate::spec::Mode;
use crate::store::{Session, Store, Window};
use crate::tools::redaction::CallSecrets;

/// What can be seen of a session while its engine is at work.
pub(super) struct BusySession {
    pub config: Arc<AgentConfig>,
    pub run: RunFacts,
}

#[derive(Clone)]
pub(super) struct RunFacts {
    pub store: Store,
    pub session: Session,
    pub opening: OpenRequest,
    pub usual_mode: Mode,
    /// Set if a client can leave for a fork while this work goes on.
    pub relocate: Option<Relocate>,
    pub cancel: CancellationToken,
}

impl SessionRunner {
    /// Runs a turn, and answers the commands that are sent meanwhile.
    pub(in crate::sessions) async fn turn(&mut self, mut start: TurnStart) -> TurnOutcome {
        self.note_turn();
        let mut tried = Vec::new();
        loop {
            // A review or a landing has bound the configuration that it began with.
            let is_own_loop = self.config().settings().other_engine().is_none();
            self.control.allow_pause(is_own_loop && !self.effects.is_side_work);
            let facts = BusySession::of(self);
            let turn = self.engine.turn(&mut self.conversation, start, &self.cancel);
            let outcome = facts.attend_to(turn).await.unwrap_or(TurnEnd::Interrupted.into());
            start = if self.control.take_pause() {
                Box::pin(self.change_model()).await;
                TurnStart::News
            } else if Box::pin(self.fall_back(&outcome.end, &mut tried)).await {
                TurnStart::CarryOn
            } else {
                return outcome;
            };
        }
    }

    async fn change_model(&mut self) {
        while let Some((_, input)) = self.control.take_command(UserInput::changes_model) {
            self.control.emit(Event::Command(input.shown().into()));
            let done = match input.slash_command().unwrap_or_default() {
                ("model", name) => models::model(self, name).await,
                (_, level) => models::think(self, level).await,
            };
            show(self.config(), done);
        }
        self.answer_during_store_waits();
    }

    /// Awaits work other than a turn, and answers commands meanwhile. `None` if it is interrupted,
    /// or the session parks.
    pub(in crate::sessions) async fn attend_to<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        BusySession::of(self).attend_to(self.cancel.run_until_cancelled(work)).await?
    }

    /// Journals the output of the user's commands that no round has taken. A message would void
    /// the ask at which the session parks.
    pub(in crate::sessions) fn commit_shared_output(&mut self) -> Result<()> {
        let is_parking = self.control.closing() == Some(CloseCause::Park);
        let mut shared = self.control.take_shared().into_iter().filter(|_| !is_parking);
        shared.try_for_each(|output| self.conversation.add_context(output))
    }

    /// A wait for the store blocks the session's thread, so the wait itself has to answer.
    pub(in crate::sessions) fn answer_during_store_waits(&self) {
        let (config, run) = (Arc::downgrade(self.config()), BusySession::of(self).run);
        show_store_waits(self.control.clone(), move || {
            let Some(config) = config.upgrade() else { return false };
            let facts = BusySession { config, run: run.clone() };
            let wanted = |input: &UserInput| match facts.command(input) {
                Some(("cost", ..)) | None => false,
                Some((name, _, handler)) => {
                    matches!(handler, CommandHandler::AtOnce(_))
                        || (name == "exit" && facts.runs_at_once(input))
                }
            };
            let taken = facts.config.session.control.take_command(wanted);
            taken.map(|(client, input)| facts.run(client, input).now_or_never()).is_some()
        });
    }

    /// Goes on with the turn of the user's last message, under that message's checkpoint.
    pub(in crate::sessions) async fn continue_turn(
        &mut self,
        start: TurnStart,
    ) -> Result<TurnOutcome> {
        let journal = &self.conversation.journal;
        let request = journal.store().requests(journal.session().head)?.pop();
        let request = request.filter(|_| !journal.window().messages.is_empty());
        self.config().session.checkpoints.open(request.context("there is no turn to carry on")?.id);
        Ok(self.turn(start).await)
    }
}

impl BusySession {
    pub fn of(runner: &SessionRunner) -> Self {
        let journal = &runner.conversation.journal;
        let run = RunFacts {
            store: journal.store().clone(),
            session: journal.session().clone(),
            opening: runner.opening.clone(),
            usual_mode: runner.usual_mode,
            relocate: runner.hosting.relocate.filter(|_| !runner.effects.is_side_work),
            cancel: runner.cancel.clone(),
        };
        Self { config: runner.config().clone(), run }
    }

    /// The session with all that its turn has committed so far.
    pub fn session_now(&self) -> Result<Session> {
        self.run.store.find_by_uuid(&self.run.session.uuid)?.context("the session was deleted")
    }

    pub fn window(&self) -> Result<Window> {
        self.run.store.window(self.session_now()?.head)
    }

    /// `None` if the session parks. The work is then dropped where it waits, so that its call stays
    /// open in the journal. Otherwise the commands that began beside it are seen to their end.
    pub async fn attend_to<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let control = &self.config.session.control;
        let (mut work, mut following) = (pin!(work), pin!(self.follow_jobs()));
        let (mut commands, mut done) = (FuturesUnordered::new(), None);
        while done.is_none() || !commands.is_empty() {
            tokio::select! {
                biased;
                () = control.until_parked() => return None,
                Some(()) = commands.next() => {}
                (client, input) = control.next_command(|it| self.runs_at_once(it)) => {
                    commands.push(self.run(client, input).boxed());
                }
                result = &mut work, if done.is_none() => done = Some(result),
                () = &mut following => {}
            }
        }
        done
    }

    /// Runs until it is dropped. The turn may wait at an ask for longer than its process lives.
    async fn follow_jobs(&self) {
        let (control, jobs) = (&self.config.session.control, &self.config.jobs);
        loop {
            let ending = jobs.one_ends();
            for job in jobs.list().into_iter().filter(|job| job.is_awaited && !job.running) {
                if !control.has_job_notice(&job.id)
                    && let Ok(notice) = jobs.notice_of(&job.id)
                {
                    let notice = self.config.redact(notice, &[], &CallSecrets::UNSEEN).await;
                    control.keep_job_notice(job.id, notice);
                }
            }
            control.update_status(|status| status.jobs = jobs.list());
            ending.await;
        }
    }

    /// A built-in command's own name, its arguments and what runs it.
    fn command<'a>(&self, input: &'a UserInput) -> Option<(&'static str, &'a str, CommandHandler)> {
        let (name, arguments) = input.slash_command()?;
        let command = built_in(name, &self.config)?;
        Some((command.name, arguments, command.handler(arguments)))
    }

    fn runs_at_once(&self, input: &UserInput) -> bool {
        match self.command(input) {
            Some((.., CommandHandler::AtOnce(_) | CommandHandler::Aside(_))) => true,
            Some(("exit" | "model", "", _)) => true,
            Some(("fork", ..)) => self.run.relocate.is_some(),
            _ => input.shell_command().is_some(),
        }
    }

    async fn run(&self, client: ClientId, input: UserInput) {
        let (control, command) = (&self.config.session.control, self.command(&input));
        if let Some(("exit", ..)) = command {
            // `/exit` may have a question to ask, so it takes the next turn.
            control.apply(Op::Interrupt);
            return control.apply(Op::Queue(input));
        }
        control.emit(Event::Command(input.shown().into()));
        let done = match command {
            Some((_, arguments, CommandHandler::AtOnce(report))) => {
                report(self, arguments).and_then(plain)
            }
            Some((_, arguments, CommandHandler::Aside(run))) => {
                self.unless_stopped(run(self, arguments)).await
            }
            Some(("fork", arguments, _)) => {
                session::fork_during_turn(self, client, arguments).await
            }
            Some(_) => self.unless_stopped(models::pick_during_turn(self)).await,
            None => work::shell_during_turn(self, input.shell_command().unwrap_or_default()).await,
        };
        show(&self.config, done);
    }

    async fn unless_stopped(
        &self,
        work: impl Future<Output = Result<CommandOutcome>>,
    ) -> Result<CommandOutcome> {
        self.run.cancel.run_until_cancelled(work).await.unwrap_or(Ok(CommandOutcome::Nothing))
    }
}

fn show(config: &AgentConfig, done: Result<CommandOutcome>) {
    match done {
        Ok(CommandOutcome::Show(report)) => config.emit(Event::Report(report)),
        Ok(_) => {}
        Err(error) => config.session.control.notify(NoticeLevel::Error, format!("{error:#}")),
    }
}
