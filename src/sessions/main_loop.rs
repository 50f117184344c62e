//! Working on a session's inputs, one at a time.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::SessionResolution;
use super::commands::{self, CommandOutcome};
use super::runner::SessionRunner;
use super::thread::{show_store_waits, spawn_session};
use crate::agent::failure_of;
use crate::control::Control;
use crate::error::Exit;
use crate::protocol::{Event, Op, SessionClient, TurnEnd, TurnOutcome, UserInput};

impl SessionResolution {
    /// Launches the session, which runs until it is closed or its last client has left.
    pub async fn open(self) -> Result<SessionClient> {
        self.open_until(CancellationToken::new()).await
    }

    /// A launch that is stopped has cleared up by the time that this fails.
    pub async fn open_until(self, stop: CancellationToken) -> Result<SessionClient> {
        let control = Arc::new(Control::new(self.opening.attended));
        let (opened, client) = oneshot::channel();
        spawn_session(control.clone(), async move {
            let launched = stop.run_until_cancelled(Box::pin(self.launch(&control))).await;
            let runner = match launched.unwrap_or(Err(Exit::INTERRUPTED.into())) {
                Ok(runner) => runner,
                Err(error) => return opened.send(Err(error)).is_ok(),
            };
            runner.announce();
            if runner.opening.summarise {
                control.apply(Op::Queue(format!("/compact {}", commands::EDIT_SUMMARY).into()));
            }
            // The first client may be a script, which must miss no event.
            let _ = opened.send(Ok(control.attach(usize::MAX)));
            show_store_waits(control);
            Box::pin(runner.run()).await
        })?;
        client.await.context("the session crashed as it opened")?
    }
}

impl SessionRunner {
    async fn run(mut self) -> bool {
        let opened_at = self.conversation.journal.session().head;
        let mut failed_at_once = false;
        while let Some((input, cancel)) = self.next_input().await {
            let started = Instant::now();
            self.cancel = cancel;
            let worked = self.work_on(input).await;
            let TurnOutcome { mut end, answer, .. } =
                worked.unwrap_or_else(|error| TurnEnd::Failed(failure_of(&error)).into());
            if let Some(notice) = self.config().session.checkpoints.close().await {
                self.control.warn(notice);
            }
            if let Err(error) = self.save() {
                end = TurnEnd::Failed(failure_of(&error));
            }
            let head = self.conversation.journal.session().head;
            failed_at_once = matches!(end, TurnEnd::Failed(_)) && head == opened_at;
            let spent =
                self.config().session.costs.settle(started.elapsed(), self.control.attended);
            self.conversation.publish_status();
            self.control.finish_turn(TurnOutcome { end, answer, ..spent });
        }
        self.close("exit", failed_at_once).await
    }

    /// While it waits, it tells the clients of jobs that end and of new prompts from MCP servers.
    async fn next_input(&mut self) -> Option<(UserInput, CancellationToken)> {
        loop {
            tokio::select! {
                biased;
                input = self.control.next_input() => return input,
                () = self.config().jobs.one_ends() => self.conversation.publish_status(),
                () = self.config().mcp.changed() => self.announce_commands(),
            }
        }
    }

    async fn work_on(&mut self, input: UserInput) -> Result<TurnOutcome> {
        Ok(match commands::run(self, input).await? {
            CommandOutcome::Prompt(input)
                if input.text.trim().is_empty() && input.images.is_empty() =>
            {
                TurnOutcome::default()
            }
            CommandOutcome::Prompt(input) => self.turn(input).await,
            CommandOutcome::Show(report) => {
                let answer = report.text().into();
                self.control.emit(Event::Report(report));
                TurnOutcome { answer, ..TurnOutcome::default() }
            }
            CommandOutcome::Ended(outcome) => outcome,
            CommandOutcome::Nothing => TurnOutcome::default(),
        })
    }
}
