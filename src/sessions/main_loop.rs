//! Working on a session's inputs, one at a time.
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use super::commands::CommandOutcome;
use super::runner::SessionRunner;
use super::{SessionResolution, commands};
use crate::agent::{Control, Event, NoticeLevel, Op, TurnEnd, TurnOutcome, UserInput};

/// A front end's two ends of a running session.
pub struct SessionHandle {
    pub ops: UnboundedSender<Op>,
    pub events: UnboundedReceiver<Event>,
}

impl SessionResolution {
    /// Launches the session on the current runtime. It runs until the link is closed or dropped.
    pub async fn open(self) -> Result<SessionHandle> {
        let (event_sender, events) = unbounded_channel();
        let (ops, mut op_receiver) = unbounded_channel();
        let control = Arc::new(Control::new(event_sender, self.opening.attended));
        let (agent, opening) = self.launch(&control).await?;
        let runner = SessionRunner {
            agent,
            control: control.clone(),
            opening,
            cancel: CancellationToken::new(),
        };
        runner.announce();
        if runner.opening.summarise {
            control.apply(Op::Queue(format!("/compact {}", commands::EDIT_SUMMARY).into()));
        }
        tokio::spawn(async move {
            let main_loop = runner.drive();
            let ops = async {
                while let Some(op) = op_receiver.recv().await {
                    control.apply(op);
                }
                control.apply(Op::Close);
                std::future::pending().await
            };
            tokio::select! { biased; () = ops => {}, () = main_loop => {} }
        });
        Ok(SessionHandle { ops, events })
    }
}

impl SessionRunner {
    /// Meanwhile the status follows the jobs, and the list of commands the prompts of MCP servers.
    async fn next_input(&mut self) -> Option<(UserInput, CancellationToken)> {
        loop {
            tokio::select! {
                biased;
                input = self.control.next_input() => return input,
                () = self.agent.config.jobs.one_ends() => self.agent.publish_status(),
                () = self.agent.config.mcp.changed() => self.announce_commands(),
            }
        }
    }

    async fn work_on(&mut self, input: UserInput) -> (TurnEnd, String) {
        let done = if input.is_command() {
            commands::run(self, input).await
        } else {
            Ok(CommandOutcome::Prompt(input))
        };
        match done {
            Ok(CommandOutcome::Prompt(input))
                if input.text.trim().is_empty() && input.images.is_empty() =>
            {
                (TurnEnd::Done, String::new())
            }
            Ok(CommandOutcome::Prompt(input)) => self.turn(input).await,
            Ok(CommandOutcome::Show(report)) => {
                let text = report.text().into();
                self.control.emit(Event::Report(report));
                (TurnEnd::Done, text)
            }
            Ok(CommandOutcome::Ended(end, answer)) => (end, answer),
            Ok(CommandOutcome::Nothing) => (TurnEnd::Done, String::new()),
            Err(error) => (TurnEnd::Failed(format!("{error:#}")), String::new()),
        }
    }
}

impl SessionRunner {
    async fn drive(mut self) {
        let opened_at = self.agent.journal.session().head;
        let mut failed_at_once = false;
        while let Some((input, cancel)) = self.next_input().await {
            self.control.emit(Event::Started);
            let started = Instant::now();
            self.cancel = cancel;
            let (mut end, answer) = self.work_on(input).await;
            if let Some(notice) = self.agent.config.checkpoints.close().await {
                self.control.notify(NoticeLevel::Warning, notice);
            }
            if let Err(error) = self.save() {
                end = TurnEnd::Failed(format!("{error:#}"));
            }
            failed_at_once =
                matches!(end, TurnEnd::Failed(_)) && self.agent.journal.session().head == opened_at;
            let spent = self.agent.config.costs.settle(started.elapsed(), self.control.attended);
            self.agent.publish_status();
            self.control.emit(Event::Finished(Box::new(TurnOutcome { end, answer, ..spent })));
            self.control.finish_input();
        }
        let control = self.control.clone();
        let resumable = self.close("exit", failed_at_once).await;
        control.emit(Event::Closed { resumable });
    }
}
