//! Seeing a session's work through: its check, more attempts, and the record that `up` reads.
//!
//! All of it is in the session's marks, so whichever process has the session finishes the work.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::declared::{
    self, AssignmentOutcome, AssignmentRecord, FolderUse, VerifyStatus, lock_folder,
};
use super::runner::SessionRunner;
use super::verify::{self, Verification, VerifyFailure};
use crate::agent::{TurnStart, failure_of};
use crate::config::Config;
use crate::control::CloseCause;
use crate::conversation::Context;
use crate::process::WriteObserver;
use crate::protocol::{Event, NoticeLevel, TurnEnd, TurnOutcome, UserInput};
use crate::text::{clip, count, one_line};
use crate::tools::redaction::CallSecrets;

const MAX_ANSWER_CHARACTERS: usize = 2_000;
/// How long a check that fails waits for jobs in all. One of them may be a server.
const JOB_PATIENCE: Duration = Duration::from_secs(10 * 60);

impl SessionRunner {
    pub fn verification(&self) -> Option<Verification> {
        let session = self.conversation.journal.session();
        let config = Config::load(self.paths(), self.opening.trust_project);
        Verification::in_force(session, config.as_ref().ok(), self.config().settings())
    }

    pub fn keep_verification(&mut self, verification: &Verification) -> Result<()> {
        self.set_mark(verify::MARK, verification)
    }

    /// `None` if it is interrupted.
    pub async fn run_check(
        &self,
        command: &str,
        observer: Option<Arc<dyn WriteObserver>>,
    ) -> Result<Option<Option<VerifyFailure>>> {
        let (context, session) = (&self.config().context, &self.config().session);
        self.control.emit(Event::Activity(format!("Verifying: {}", one_line(command, 80))));
        session.costs.count_time(false);
        let checking = verify::run(command, context, observer);
        let checked = self.attend_to(checking).await;
        session.costs.count_time(true);
        checked.transpose()
    }

    /// Whatever the model does now is unfinished until it says otherwise.
    pub fn note_turn(&mut self) {
        // A later `up --bg` may have given it another budget.
        self.draw_on_budget();
        if self.effects.is_side_work {
            return;
        }
        self.effects.has_worked = true;
        let check = self.owed_check().map(|check| Verification { has_answered: false, ..check });
        let record = self.open_assignment().filter(|record| record.last.problem.is_some());
        // A store that cannot be written is reported when the turn commits.
        let _ = check.map(|check| self.keep_verification(&check));
        if let Some(mut record) = record {
            (record.last.outcome, record.last.problem) = (AssignmentOutcome::Interrupted, None);
            let _ = self.set_mark(declared::MARK, &record);
        }
    }

    fn draw_on_budget(&self) {
        let session = self.conversation.journal.session();
        let budget = declared::budget_of(self.paths(), &self.opening, session);
        self.config().session.costs.draw_on(budget);
    }

    pub fn has_only_its_check_left(&self) -> bool {
        self.owed_check().is_some_and(|owed| owed.has_answered)
    }

    /// A run of `-p` is a message of its own, and does not take up what `up` began.
    fn finishes_work(&self) -> bool {
        self.control.attended
            || self.effects.wants_check
            || self.opening.marks.contains_key(declared::MARK)
    }

    fn owed_check(&self) -> Option<Verification> {
        let session = self.conversation.journal.session();
        let last = Verification::of(session);
        if self.open_assignment().is_none() {
            return last.filter(|it| it.is_owed && self.finishes_work());
        }
        let assigned = Verification::assigned(session)?;
        last.filter(|it| it.command == assigned.command).or(Some(assigned))
    }

    /// The unfinished assignment from `up`, unless the user has another check under way, whose
    /// result would not settle it.
    fn open_assignment(&self) -> Option<AssignmentRecord> {
        let session = self.conversation.journal.session();
        let assigned = Verification::assigned(session).map(|it| it.command);
        let is_aside =
            Verification::of(session).is_some_and(|it| it.is_owed && Some(it.command) != assigned);
        let record = AssignmentRecord::of(session).filter(|_| !is_aside && self.finishes_work());
        record.filter(|it| it.folder_use.is_some() && !it.is_done())
    }

    /// Keeps a declared session in the background out of another's way. A plain `up` does that for
    /// its own sessions, and one that the user has before them never waits.
    pub(super) async fn enter_folder(&mut self) -> Option<File> {
        let is_alone = self.control.attended && !self.control.has_viewer();
        let writes = self.open_assignment().filter(|_| is_alone)?.folder_use? == FolderUse::Writes;
        let paths = self.paths();
        let mut locking = Box::pin(lock_folder(&paths.clyde_home, &paths.project.root, writes));
        if let Some(locked) = futures::FutureExt::now_or_never(&mut locking) {
            return locked.ok();
        }
        self.control.emit(Event::Activity("Waiting for its folder".into()));
        self.attend_to(locking).await?.ok()
    }

    /// Runs the check that is owed after the work on an input, and records how it all ended.
    pub(super) async fn conclude(
        &mut self,
        mut outcome: TurnOutcome,
        began: Instant,
    ) -> TurnOutcome {
        if !(self.effects.has_worked || self.effects.wants_check) {
            return outcome;
        }
        if outcome.end == TurnEnd::Done
            && let Err(error) = self.owe_usual_check()
        {
            outcome.end = TurnEnd::Failed(failure_of(&error));
        }
        let (mut record, mut status) = (self.open_assignment(), None);
        let mut concluded = self.check_and_retry(&mut outcome, record.is_some(), &mut status).await;
        if let Err(error) = &concluded {
            outcome.end = TurnEnd::Failed(failure_of(error));
        }
        let check = self.owed_check().filter(|_| record.is_none());
        // A check that the user asked for is owed only until it has ended one way or another.
        concluded = match check
            .filter(|_| self.control.closing().is_none_or(|it| it == CloseCause::Exit))
        {
            Some(check) => self.keep_verification(&Verification { is_owed: false, ..check }),
            None => Ok(()),
        };
        if let Some(record) = &mut record {
            self.fill_in(record, &outcome, status, began);
            // A message that it has accepted is part of its work, and the check must cover that.
            if record.is_done() && self.control.has_waiting_message() {
                record.last.outcome = AssignmentOutcome::Interrupted;
            }
            // `up` skips a session that is done, so that must never be left to show as stopped.
            if record.is_done() {
                self.control.note_final_answer(&outcome.answer);
                concluded = concluded.and(self.save()).and_then(|()| self.recorder.save(true));
            }
            record.budget.take_if(|_| record.last.outcome != AssignmentOutcome::Interrupted);
            concluded = concluded.and_then(|()| self.set_mark(declared::MARK, record));
            self.draw_on_budget();
        }
        if let Err(error) = concluded {
            outcome.end = TurnEnd::Failed(failure_of(&error));
        }
        outcome
    }

    /// The `verify` setting checks each piece of work that changes files. `up` has its own way.
    fn owe_usual_check(&mut self) -> Result<()> {
        let (settings, session) = (self.config().settings(), self.conversation.journal.session());
        let is_own_work = self.effects.may_have_changed_files && !self.effects.is_side_work;
        let Some(command) = settings.verify.clone().filter(|_| is_own_work) else { return Ok(()) };
        if AssignmentRecord::of(session).is_some() || self.owed_check().is_some() {
            return Ok(());
        }
        let history = self.config().session.checkpoints.history();
        let latest = history.records_of(&session.uuid)?.into_iter().max_by_key(|it| it.id);
        let steps = latest.map(|record| history.steps(&record)).transpose()?.unwrap_or_default();
        if steps
            .iter()
            .any(|step| step.change.is_of_file() && !step.is_ignored && step.cause.may_be_own())
        {
            self.keep_verification(&Verification::new(command, settings.attempts))?;
            self.effects.wants_check = true;
        }
        Ok(())
    }

    async fn check_and_retry(
        &mut self,
        outcome: &mut TurnOutcome,
        is_assigned: bool,
        status: &mut Option<VerifyStatus>,
    ) -> Result<()> {
        let mut patience = JOB_PATIENCE;
        while outcome.end == TurnEnd::Done {
            let denials = self.config().session.costs.denials();
            let fails = is_assigned && self.config().settings().fail_on_denied && denials > 0;
            ensure!(!fails, "{} denied, and failOnDenied is set", count(denials, "call"));
            let Some(mut check) = self.owed_check() else { break };
            self.keep_verification(&Verification { has_answered: true, ..check.clone() })?;
            let Some(failure) = self.run_check(&check.command, None).await? else {
                outcome.end = TurnEnd::Interrupted;
                break;
            };
            if failure.is_some() && self.control.attended && self.wait_for_job(&mut patience).await
            {
                *outcome = self.continue_turn(TurnStart::News).await?;
                self.close_checkpoint().await;
                continue;
            }
            if self.cancel.is_cancelled() && failure.is_some() {
                outcome.end = TurnEnd::Interrupted;
                break;
            }
            *status =
                Some(if failure.is_some() { VerifyStatus::Failed } else { VerifyStatus::Passed });
            let retries = failure.is_some() && check.retries < check.attempts;
            (check.is_owed, check.has_answered) = (failure.is_some(), !retries);
            check.retries += u32::from(retries);
            self.keep_verification(&check)?;
            let Some(failure) = failure else {
                let passed = format!("`{}` passed.", check.command);
                if !self.effects.has_worked {
                    outcome.answer.clone_from(&passed);
                }
                self.control.notify(NoticeLevel::Info, passed);
                break;
            };
            if !retries {
                bail!("{failure}");
            }
            let messages = &self.conversation.window().messages;
            let told =
                self.config().redact(failure.feedback(), messages, &CallSecrets::UNSEEN).await;
            self.conversation.queue_context([Context::new("verify", "clyde ran this check.")]);
            *outcome = self.turn(TurnStart::Input(UserInput::plain(told))).await;
            self.close_checkpoint().await;
        }
        Ok(())
    }

    /// A check may fail only because one of the model's jobs has yet to end. Returns whether one has.
    async fn wait_for_job(&self, patience: &mut Duration) -> bool {
        let (jobs, began) = (&self.config().jobs, Instant::now());
        let waiting = async {
            loop {
                let (ending, mut awaited) = (jobs.one_ends(), jobs.list());
                awaited.retain(|job| job.is_awaited);
                match awaited.first().filter(|_| awaited.iter().all(|job| job.running)) {
                    Some(job) => self
                        .control
                        .emit(Event::Activity(format!("Waiting for its job: {}", job.title))),
                    None => return !awaited.is_empty(),
                }
                ending.await;
            }
        };
        let has_ended = self.attend_to(tokio::time::timeout(*patience, waiting)).await;
        *patience = patience.saturating_sub(began.elapsed());
        matches!(has_ended, Some(Ok(true)))
    }

    fn fill_in(
        &self,
        record: &mut AssignmentRecord,
        outcome: &TurnOutcome,
        status: Option<VerifyStatus>,
        began: Instant,
    ) {
        let (session, row) = (self.conversation.journal.session(), &mut record.last);
        let check = Verification::of(session);
        row.outcome = match outcome.end {
            TurnEnd::Done => AssignmentOutcome::Done,
            TurnEnd::Interrupted => AssignmentOutcome::Interrupted,
            _ => AssignmentOutcome::Failed,
        };
        (row.problem, row.verify) = (outcome.end.problem(), status);
        row.attempts = check.map_or(0, |check| check.retries);
        if self.effects.has_worked {
            row.answer = clip(&outcome.answer, MAX_ANSWER_CHARACTERS).into_owned();
        }
        row.worktree.clone_from(&session.setup.worktree);
        row.usage = self.config().session.costs.session_total();
        row.seconds += began.elapsed().as_secs_f64();
        let size = self.diff_size();
        row.files_changed = size.as_ref().map(|size| size.files);
        (row.lines_added, row.lines_removed) = size.map_or((0, 0), |size| size.lines);
    }

    /// Starts the sessions that `up --bg` has queued behind this one. This one still shows as
    /// working meanwhile, so there is no moment at which they seem to have been forgotten.
    pub(super) async fn start_queued(&self) {
        let record = AssignmentRecord::of(self.conversation.journal.session());
        if record.is_some_and(|it| it.last.outcome != AssignmentOutcome::Interrupted)
            && let Some(Err(error)) = self.attend_to(declared::hand_on(self.paths())).await
        {
            self.control.warn(format!("cannot start the sessions that are queued: {error:#}"));
        }
    }

    fn set_mark(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        let set = |setup: &mut crate::store::SessionSetup| {
            setup.marks.insert(key.into(), json!(value));
        };
        self.conversation.journal.change_setup(set)
    }
}
