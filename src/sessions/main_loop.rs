//! Working on a session's inputs, one at a time.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::commands::{self, CommandOutcome};
use super::runner::{InputEffects, SessionRunner};
use super::thread::{show_store_waits, spawn_session};
use super::{HostContext, ResolvedSession};
use crate::agent::{TurnStart, failure_of};
use crate::control::server::SocketServer;
use crate::control::{CloseCause, NextWork, SessionControl};
use crate::error::Exit;
use crate::protocol::wire::ClientRole;
use crate::protocol::{
    Event, FailureKind, JobSummary, Op, SessionClient, TurnEnd, TurnOutcome, UserInput,
};
use crate::store;
use crate::workspace::landing::HeldWorktree;

/// A session that waits for its first client, so that this misses no event.
pub struct LaunchedSession {
    pub control: Arc<SessionControl>,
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
        self.open_until(CancellationToken::new()).await
    }

    pub async fn open_until(self, stop: CancellationToken) -> Result<SessionClient> {
        let hosting =
            HostContext { server: SocketServer::on_this_runtime(), relocate: None, end: None };
        let session = self.launch_with(hosting, stop).await?;
        let client = session.control.attach(ClientRole::Viewer);
        session.control.set_owner(client.requests.client);
        drop(session.start());
        Ok(client)
    }

    /// A launch that is stopped has cleared up by the time that this fails.
    pub async fn launch_with(
        self,
        hosting: HostContext,
        stop: CancellationToken,
    ) -> Result<LaunchedSession> {
        let control = Arc::new(SessionControl::new(self.opening.attended));
        let ((opened, mut opening), (start, started)) = (oneshot::channel(), oneshot::channel());
        let (own, (waits, mut waiting)) = (control.clone(), mpsc::unbounded_channel());
        let ended = spawn_session(control.clone(), async move {
            let stopped = stop.clone();
            store::observe_waits(move |has_just_begun| {
                if has_just_begun {
                    let _ = waits.send(());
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
            if let Some(text) = &runner.first_message {
                own.apply(Op::Queue(UserInput::plain(text.clone())));
            }
            let _ = opened.send(Ok(()));
            if started.await.is_err() {
                own.apply(Op::Stop);
            }
            show_store_waits(own, || false);
            Box::pin(runner.run()).await
        })?;
        loop {
            tokio::select! {
                opened = &mut opening => break opened.context("the session crashed as it opened")??,
                Some(()) = waiting.recv() => drop(store::report_wait(true)),
            }
        }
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
                    Ok(()) => {
                        self.engine.follow_journal(&mut self.conversation).await;
                        self.control.end_loan();
                    }
                    Err(error) => {
                        self.control.warn(format!("{error:#}"));
                        return true;
                    }
                },
                NextWork::Close => break,
            }
        }
        // An agent tells of a mode that was chosen in it only as it ends, and that must be saved.
        if self.control.closing() == Some(CloseCause::Park) && self.engine.screen().is_some() {
            self.engine.close(&mut self.conversation).await;
        }
        self.stop_recording();
        self.save_last();
        let (control, notifying) = (self.control.clone(), self.recorder.notifying.clone());
        let reason = match control.closing() {
            Some(CloseCause::Exit) if self.opening.is_interactive() => "prompt_input_exit",
            _ => "other",
        };
        let is_resumable = self.close(reason, failed_at_once).await;
        notifying.close();
        if !control.has_viewer() {
            notifying.wait().await;
        }
        is_resumable
    }

    /// A session that is told to end waits for the store only if something would be lost.
    fn save_last(&mut self) {
        let is_host = self.hosting.relocate.is_some();
        let has_input = self.control.attended && self.control.report().0.unsent != <_>::default();
        let (control, would_lose) =
            (self.control.clone(), self.conversation.has_unsaved() || has_input);
        if would_lose {
            let fate = if is_host { "saved later" } else { "lost" };
            store::observe_waits(move |has_just_begun| {
                if has_just_begun {
                    control.warn(format!(
                        "{}. Not all is saved yet. If you leave with Ctrl+C, it is {fate}.",
                        store::WAITING
                    ));
                }
                true
            });
        }
        if let Err(error) = self.conversation.commit(Vec::new()).and(self.recorder.save(false))
            && (would_lose || !error.is::<store::StoreBusy>())
        {
            self.control.warn(format!("the end of this session is not saved: {error:#}"));
        }
        show_store_waits(self.control.clone(), || false);
    }

    /// While it waits, it tells the clients of jobs that end and of new prompts from MCP servers.
    async fn next_work(&mut self) -> NextWork {
        loop {
            self.conversation.publish_status();
            let config = self.config().clone();
            tokio::select! {
                biased;
                work = self.control.next_work() => return work,
                () = config.jobs.one_ends() => {}
                () = config.mcp.changed() => self.announce_commands(),
                () = self.engine.until_news() => {
                    self.engine.take_news(&mut self.conversation).await;
                    if self.engine.is_at_work() {
                        self.control.apply(Op::Queue(UserInput::default()));
                    }
                }
            }
        }
    }

    /// Returns whether it failed.
    async fn take_turn(&mut self, input: UserInput) -> bool {
        let started = Instant::now();
        self.effects = InputEffects::default();
        let is_answered = self.control.attended || self.opening.caller.is_some();
        if is_answered && input != UserInput::default() {
            self.config().session.costs.restart_limits();
        }
        self.answer_during_store_waits();
        let folder = self.enter_folder().await;
        self.config().session.costs.count_time(true);
        let failed = |error| TurnEnd::Failed(failure_of(&error)).into();
        let worked = self.work_on(input).await.unwrap_or_else(failed);
        self.engine.follow_journal(&mut self.conversation).await;
        self.close_checkpoint().await;
        let TurnOutcome { mut end, answer, .. } = self.conclude(worked, started).await;
        let noted = if self.effects.has_worked { self.note_branch() } else { Ok(()) };
        if let Err(error) =
            noted.and_then(|()| self.commit_shared_output()).and_then(|()| self.save())
        {
            end = TurnEnd::Failed(failure_of(&error));
        }
        let is_busy = matches!(&end, TurnEnd::Failed(it) if it.kind == FailureKind::StoreBusy);
        if is_busy && self.control.is_stopping() {
            end = TurnEnd::Interrupted;
        }
        drop(folder);
        self.start_queued().await;
        show_store_waits(self.control.clone(), || false);
        let spent = self.config().session.costs.settle(started.elapsed());
        self.conversation.publish_status();
        let is_news = self.control.attended && !self.control.has_viewer();
        match end.problem() {
            Some(problem) if is_news => {
                let can_carry_on = self.effects.has_worked && self.is_unanswered();
                self.control.update_status(|status| status.was_cut_off = can_carry_on);
                self.recorder.notify("idle_prompt", "has failed", &problem);
            }
            None if is_news && end == TurnEnd::Done && self.control.status().waiting.is_empty() => {
                let has_jobs = self.control.status().jobs.iter().any(|job| job.is_awaited);
                let what =
                    if has_jobs { "has answered, and waits for a job" } else { "has finished" };
                self.recorder.notify("idle_prompt", what, &answer);
            }
            _ => {}
        }
        let has_failed = matches!(end, TurnEnd::Failed(_));
        self.control.finish_turn(TurnOutcome { end, answer, ..spent });
        if self.effects.may_have_changed_files {
            self.count_lines();
        }
        self.refresh_status_line();
        has_failed
    }

    fn shares_a_landing_worktree(&self) -> bool {
        self.conversation
            .journal
            .session()
            .setup
            .worktree
            .as_deref()
            .is_some_and(HeldWorktree::is_in_use)
    }

    async fn work_on(&mut self, input: UserInput) -> Result<TurnOutcome> {
        // An interrupt may have come first, and the turn must then still answer the open call.
        if let Some(ask) = self.parked_ask.take().filter(|_| input == UserInput::default()) {
            return self.take_up_ask(ask).await;
        }
        if input == UserInput::default() && self.engine.is_at_work() {
            return Ok(self.turn(TurnStart::News).await);
        }
        let has_ended = |job: &JobSummary| job.is_awaited && !job.running;
        if input == UserInput::default() && self.config().jobs.list().iter().any(has_ended) {
            return self.continue_turn(TurnStart::News).await;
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
            CommandOutcome::Prompt(input) if self.shares_a_landing_worktree() => {
                self.control.give_back(input);
                anyhow::bail!(
                    "another session is syncing or landing this worktree; send this after that"
                );
            }
            CommandOutcome::Prompt(input) => {
                self.note_message_id()?;
                self.turn(TurnStart::Input(input)).await
            }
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
