//! Working on a session's inputs, one at a time.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::branches::diff::net_patches;
use super::commands::{self, CommandOutcome};
use super::runner::SessionRunner;
use super::thread::{show_store_waits, spawn_session};
use super::{HostContext, ResolvedSession};
use crate::agent::{TurnStart, failure_of};
use crate::control::server::SocketServer;
use crate::control::{CloseCause, Control, NextWork};
use crate::error::Exit;
use crate::protocol::wire::ClientRole;
use crate::protocol::{Event, Op, SessionClient, TurnEnd, TurnOutcome, UserInput};
use crate::store;

/// A session that waits for its first client, so that this misses no event.
pub struct LaunchedSession {
    pub control: Arc<Control>,
    start: oneshot::Sender<()>,
    ended: oneshot::Receiver<()>,
}

impl LaunchedSession {
    /// The result ends once the session has closed.
    pub fn start(self) -> oneshot::Receiver<()> {
        let _ = self.start.send(());
        self.ended
    }
}

impl ResolvedSession {
    /// Launches the session in this process, where it runs until its last client has left.
    pub async fn open(self) -> Result<SessionClient> {
        self.open_until(ClientRole::Viewer, CancellationToken::new()).await
    }

    pub async fn open_until(
        self,
        role: ClientRole,
        stop: CancellationToken,
    ) -> Result<SessionClient> {
        let hosting = HostContext { server: SocketServer::on_this_runtime(), relocate: None };
        let session = self.launch_with(hosting, stop).await?;
        let client = session.control.attach(role);
        session.control.set_owner(client.requests.client);
        if role == ClientRole::Driver {
            // `wait` may follow `up --bg` at once, and must find the session at work.
            session.control.save_now()?;
        }
        drop(session.start());
        Ok(client)
    }

    /// A launch that is stopped has cleared up by the time that this fails.
    pub async fn launch_with(
        self,
        hosting: HostContext,
        stop: CancellationToken,
    ) -> Result<LaunchedSession> {
        let control = Arc::new(Control::new(self.opening.attended));
        let ((opened, opening), (start, started)) = (oneshot::channel(), oneshot::channel());
        let own = control.clone();
        let ended = spawn_session(control.clone(), async move {
            let stopped = stop.clone();
            store::observe_waits(move |has_just_begun| {
                if has_just_begun {
                    store::announce_wait(store::WAITING);
                }
                !stopped.is_cancelled()
            });
            let launched = stop.run_until_cancelled(Box::pin(self.launch(&own, hosting))).await;
            let launched = launched.unwrap_or(Err(Exit::INTERRUPTED.into()));
            let runner = match launched.and_then(|mut it| it.begin_serving().map(|()| it)) {
                Ok(runner) => runner,
                Err(error) => return opened.send(Err(error)).is_ok(),
            };
            runner.announce();
            if runner.opening.summarise {
                own.apply(Op::Queue(format!("/compact {}", commands::EDIT_SUMMARY).into()));
            }
            let _ = opened.send(Ok(()));
            if started.await.is_err() {
                own.apply(Op::Stop);
            }
            show_store_waits(own);
            Box::pin(runner.run()).await
        })?;
        opening.await.context("the session crashed as it opened")??;
        Ok(LaunchedSession { control, start, ended })
    }
}

impl SessionRunner {
    async fn run(mut self) -> bool {
        let opened_at = self.conversation.journal.session().head;
        let mut failed_at_once = false;
        loop {
            match self.next_work().await {
                NextWork::Turn(input, cancel) => {
                    self.cancel = cancel;
                    let has_failed = self.take_turn(input).await;
                    failed_at_once =
                        has_failed && self.conversation.journal.session().head == opened_at;
                }
                NextWork::Lend => match self.lend().await {
                    Ok(()) => self.control.end_loan(),
                    Err(error) => {
                        self.control.warn(format!("{error:#}"));
                        return true;
                    }
                },
                NextWork::Close => break,
            }
        }
        self.stop_recording();
        if let Err(error) = self.recorder.save(false) {
            self.control.warn(format!("{error:#}"));
        }
        let (control, notifying) = (self.control.clone(), self.recorder.notifying.clone());
        let reason = if control.closing() == Some(CloseCause::Park) { "other" } else { "exit" };
        let is_resumable = self.close(reason, failed_at_once).await;
        notifying.close();
        if !control.has_viewer() {
            notifying.wait().await;
        }
        is_resumable
    }

    /// While it waits, it tells the clients of jobs that end and of new prompts from MCP servers.
    async fn next_work(&mut self) -> NextWork {
        loop {
            tokio::select! {
                biased;
                work = self.control.next_work() => return work,
                () = self.config().jobs.one_ends() => self.conversation.publish_status(),
                () = self.config().mcp.changed() => self.announce_commands(),
            }
        }
    }

    /// Returns whether it failed.
    async fn take_turn(&mut self, input: UserInput) -> bool {
        let started = Instant::now();
        let worked = self.work_on(input).await;
        let TurnOutcome { mut end, answer, .. } =
            worked.unwrap_or_else(|error| TurnEnd::Failed(failure_of(&error)).into());
        if let Some(notice) = self.config().session.checkpoints.close().await {
            self.control.warn(notice);
        }
        if let Err(error) = self.save() {
            end = TurnEnd::Failed(failure_of(&error));
        }
        let is_over = self.control.attended && self.control.closing() != Some(CloseCause::Park);
        let spent = self.config().session.costs.settle(started.elapsed(), is_over);
        self.conversation.publish_status();
        let is_news = self.control.attended && !self.control.has_viewer();
        match end.problem() {
            Some(problem) if is_news => self.recorder.notify("idle_prompt", "has failed", &problem),
            None if is_news && end == TurnEnd::Done && self.control.status().waiting.is_empty() => {
                self.recorder.notify("idle_prompt", "has finished", &answer);
            }
            _ => {}
        }
        let has_failed = matches!(end, TurnEnd::Failed(_));
        self.control.finish_turn(TurnOutcome { end, answer, ..spent });
        self.count_lines();
        has_failed
    }

    async fn work_on(&mut self, input: UserInput) -> Result<TurnOutcome> {
        // An interrupt may have come first, and the turn must then still answer the open call.
        if std::mem::take(&mut self.has_parked_ask) && input == UserInput::default() {
            return self.continue_turn(TurnStart::AskAgain).await;
        }
        if let Err(error) = self.control.save_before_acting() {
            self.control.give_back(input);
            return Err(error);
        }
        Ok(match commands::run(self, input).await? {
            CommandOutcome::Prompt(input)
                if input.text.trim().is_empty() && input.images.is_empty() =>
            {
                TurnOutcome::default()
            }
            CommandOutcome::Prompt(input) => self.turn(TurnStart::Input(input)).await,
            CommandOutcome::Show(report) => {
                let answer = report.text().into();
                self.control.emit(Event::Report(report));
                TurnOutcome { answer, ..TurnOutcome::default() }
            }
            CommandOutcome::Ended(outcome) => outcome,
            CommandOutcome::Nothing => TurnOutcome::default(),
        })
    }

    /// For the board. A run with nobody to ask ends too soon to be worth the work.
    pub fn count_lines(&self) {
        let session = &self.config().session;
        if self.control.attended
            && !session.incognito
            && let Ok(patches) = net_patches(session.checkpoints.history())
        {
            // A merge into the main checkout repeats the changes of the worktree there.
            let own = patches.filter(|patch| !patch.path.starts_with('/'));
            let lines = own.fold((0, 0), |sum, it| (sum.0 + it.added, sum.1 + it.removed));
            self.recorder.set_lines(lines);
        }
    }
}
