//! The commands that do not wait for a turn to end.

use super::{CommandHandler, SessionRunner, built_in};
use crate::agent::{AgentConfig, Event, NoticeLevel, Op, Report, TurnEnd, UserInput};
use crate::store::{Session, Store};

/// What can be seen of a session while its agent is at work.
pub(super) struct SessionFacts {
    pub config: AgentConfig,
    pub store: Store,
    pub session: Session,
}

impl SessionRunner {
    /// Runs a turn, and answers the commands that are sent meanwhile.
    pub(in crate::sessions) async fn turn(&mut self, input: UserInput) -> (TurnEnd, String) {
        let (view, mut commands) = (SessionFacts::of(self), self.control.intercept_commands());
        let mut turn = Box::pin(self.agent.turn(input, &self.cancel));
        loop {
            tokio::select! {
                biased;
                Some(command) = commands.recv() => view.answer_or_queue(command),
                ended = &mut turn => return ended,
            }
        }
    }
}

impl SessionFacts {
    pub fn of(runner: &SessionRunner) -> Self {
        let (config, journal) = (runner.agent.config.clone(), &runner.agent.journal);
        Self { config, store: journal.store().clone(), session: journal.session().clone() }
    }

    fn answer_or_queue(&self, input: UserInput) {
        let control = &self.config.control;
        let (name, arguments) = input.slash_command().unwrap_or_default();
        match built_in(name, &self.config).map(|command| (command.name, &command.run)) {
            Some((_, CommandHandler::AtOnce(report))) => {
                control.emit(Event::Command(input.shown().into()));
                return match report(self, arguments) {
                    Ok(text) => control.emit(Event::Report(Report::Plain(text))),
                    Err(error) => control.notify(NoticeLevel::Error, format!("{error:#}")),
                };
            }
            Some(("exit", _)) if arguments.is_empty() => control.apply(Op::Interrupt),
            _ => {}
        }
        control.apply(Op::Queue(input));
    }
}
