//! The commands that do not wait for a turn to end.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{CommandHandler, SessionRunner, built_in};
use crate::agent::{AgentConfig, TurnStart};
use crate::protocol::{Event, NoticeLevel, Op, Report, TurnEnd, TurnOutcome, UserInput};
use crate::store::{Session, Store};

/// What can be seen of a session while its engine is at work.
pub(super) struct SessionFacts {
    pub config: Arc<AgentConfig>,
    pub store: Store,
    pub session: Session,
}

impl SessionRunner {
    /// Runs a turn, and answers the commands that are sent meanwhile.
    pub(in crate::sessions) async fn turn(&mut self, start: TurnStart) -> TurnOutcome {
        let facts = SessionFacts::of(self);
        let mut turn = self.engine.turn(&mut self.conversation, start, &self.cancel);
        loop {
            tokio::select! {
                biased;
                // The turn is dropped where it waits, so that its call stays open in the journal.
                () = self.control.until_parked() => return TurnEnd::Interrupted.into(),
                input = self.control.next_command(|it| facts.runs_at_once(it)) => facts.run(input),
                outcome = &mut turn => return outcome,
                () = facts.config.jobs.one_ends() => {
                    self.control.update_status(|status| status.jobs = facts.config.jobs.list());
                }
            }
        }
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

impl SessionFacts {
    pub fn of(runner: &SessionRunner) -> Self {
        let (config, journal) = (runner.config().clone(), &runner.conversation.journal);
        Self { config, store: journal.store().clone(), session: journal.session().clone() }
    }

    fn runs_at_once(&self, input: &UserInput) -> bool {
        input.slash_command().is_some_and(|(name, arguments)| {
            built_in(name, &self.config).is_some_and(|command| match command.run {
                CommandHandler::AtOnce(_) => true,
                _ => command.name == "exit" && arguments.is_empty(),
            })
        })
    }

    fn run(&self, input: UserInput) {
        let control = &self.config.session.control;
        let (name, arguments) = input.slash_command().unwrap_or_default();
        let Some(CommandHandler::AtOnce(report)) = built_in(name, &self.config).map(|it| &it.run)
        else {
            // `/exit` may have a question to ask, so it takes the next turn.
            control.apply(Op::Interrupt);
            return control.apply(Op::Queue(input));
        };
        control.emit(Event::Command(input.shown().into()));
        match report(self, arguments) {
            Ok(text) => control.emit(Event::Report(Report::Plain(text))),
            Err(error) => control.notify(NoticeLevel::Error, format!("{error:#}")),
        }
    }
}
