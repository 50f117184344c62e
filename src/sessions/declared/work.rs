//! Taking one open session through its prompt and its checks.

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::job::{Job, JobEvent, JobOutcome, JobRow, VerifyStatus};
use super::verify::{VerifyFailure, verify};
use crate::protocol::{
    Event, NoticeLevel, Op, ServerMessage, SessionClient, TurnEnd, TurnOutcome, UserInput,
};
use crate::sessions::ResolvedSession;
use crate::text::{clip, count, one_line};

const MAX_ANSWER_CHARACTERS: usize = 2_000;

pub(super) struct JobSession<'a> {
    pub job: &'a Job,
    pub session: &'a ResolvedSession,
    pub client: SessionClient,
    pub stop: &'a CancellationToken,
    pub row: &'a mut JobRow,
    pub report: &'a dyn Fn(JobEvent<'_>),
}

impl JobSession<'_> {
    /// Fills in the row and closes the session. Returns whether the model finished its last turn.
    pub async fn run(mut self) -> bool {
        (self.report)(JobEvent::Opened);
        let warnings = self.client.view.notices.iter().filter(|it| it.0 != NoticeLevel::Info);
        warnings.for_each(|(_, text)| (self.report)(JobEvent::Notice(text.clone())));
        let mut answered = self.job.message.is_none();
        if let Some(Err(error)) =
            self.stop.run_until_cancelled(self.prompt_and_verify(&mut answered)).await
        {
            self.row.end(JobOutcome::Failed, format!("{error:#}"));
        }
        self.client.send(match (self.row.outcome, &self.row.problem) {
            (JobOutcome::Failed, Some(problem)) => Op::CloseAsFailed(problem.clone()),
            _ => Op::Close,
        });
        while self.client.next().await.is_some() {}
        answered
    }

    async fn prompt_and_verify(&mut self, answered: &mut bool) -> Result<()> {
        let mut message = self.job.message.clone();
        self.row.verify = None;
        loop {
            if let Some(message) = message {
                *answered = false;
                let turn = self.turn(message).await?;
                self.row.answer = clip(&turn.answer, MAX_ANSWER_CHARACTERS).into_owned();
                if turn.end == TurnEnd::Interrupted {
                    return Ok(());
                }
                if let Some(problem) = turn.end.problem() {
                    anyhow::bail!("{problem}");
                }
                self.check_denials(&turn)?;
                *answered = true;
            }
            let Some(script) = &self.job.verify else { break };
            (self.report)(JobEvent::Doing(format!("verifying: {}", one_line(script, 80))));
            let failure = tokio::select! {
                failure = verify(script, self.session) => failure?,
                () = async { while self.client.next().await.is_some() {} } => return Ok(()),
            };
            self.row.verify =
                Some(if failure.is_some() { VerifyStatus::Failed } else { VerifyStatus::Passed });
            let Some(VerifyFailure { summary, output }) = failure else { break };
            if self.row.attempts == self.job.attempts {
                let last_lines: Vec<_> = output.lines().rev().take(10).collect();
                let last_lines: String =
                    last_lines.iter().rev().map(|line| format!("\n  {line}")).collect();
                anyhow::bail!("{summary}{last_lines}");
            }
            self.row.attempts += 1;
            message = Some(format!("The check {summary}. Fix the cause. Its output:\n\n{output}"));
        }
        self.row.outcome = JobOutcome::Done;
        Ok(())
    }

    fn check_denials(&self, turn: &TurnOutcome) -> Result<()> {
        turn.denied.iter().for_each(|denial| (self.report)(JobEvent::Notice(denial.to_string())));
        let fails = self.session.resolved.spec.settings.fail_on_denied && !turn.denied.is_empty();
        let calls = count(turn.denied.len(), "call");
        anyhow::ensure!(!fails, "{calls} denied, and failOnDenied is set");
        Ok(())
    }

    async fn turn(&mut self, text: String) -> Result<Box<TurnOutcome>> {
        (self.report)(JobEvent::Doing("thinking".into()));
        let turn = self.client.send(Op::Queue(UserInput::plain(text)));
        loop {
            let message = self.client.next().await.context("the session ended early")?;
            let ServerMessage::Event(envelope) = message else { continue };
            (self.report)(match &envelope.event {
                Event::Finished(outcome) if envelope.turn == Some(turn) => {
                    return Ok(outcome.clone());
                }
                Event::ToolStarted(info) => JobEvent::Doing(one_line(&info.title(), 80)),
                Event::ToolFinished { .. } => JobEvent::Doing("thinking".into()),
                Event::Activity(activity) => JobEvent::Doing(activity.clone()),
                Event::Notice(level, text) if *level != NoticeLevel::Info => {
                    JobEvent::Notice(text.clone())
                }
                _ => continue,
            });
        }
    }
}
