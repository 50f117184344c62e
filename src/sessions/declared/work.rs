//! Taking one open session through its prompt and its checks.

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::job::{Job, JobEvent, JobOutcome, JobRow, Verified};
use super::verify::{VerifyFailure, verify};
use crate::agent::{self, Event, NoticeLevel, Op, TurnEnd, UserInput};
use crate::sessions::{SessionHandle, SessionResolution};
use crate::text::{clip, count, one_line};

const MAX_ANSWER_CHARACTERS: usize = 2_000;

pub(super) struct JobSession<'a> {
    pub job: &'a Job,
    pub session: &'a SessionResolution,
    pub link: SessionHandle,
    pub stop: &'a CancellationToken,
    pub row: &'a mut JobRow,
    pub report: &'a dyn Fn(JobEvent<'_>),
}

impl JobSession<'_> {
    /// Fills in the row and closes the session. Returns whether the model finished its last turn.
    pub async fn run(mut self) -> bool {
        let mut answered = self.job.message.is_none();
        if let Some(Err(error)) = self.stop.run_until_cancelled(self.pursue(&mut answered)).await {
            self.row.end(JobOutcome::Failed, format!("{error:#}"));
        }
        let _ = self.link.ops.send(Op::Close);
        while self.link.events.recv().await.is_some_and(|e| !matches!(e, Event::Closed { .. })) {}
        answered
    }

    async fn pursue(&mut self, answered: &mut bool) -> Result<()> {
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
            let failure = verify(script, self.session).await?;
            self.row.verify =
                Some(if failure.is_some() { Verified::Failed } else { Verified::Passed });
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

    fn check_denials(&self, turn: &agent::TurnOutcome) -> Result<()> {
        for denial in &turn.denied {
            let (tool, subject) = (&denial.call.name, one_line(&denial.call.subject(), 200));
            (self.report)(JobEvent::Notice(format!("denied {tool}({subject}): {}", denial.reason)));
        }
        let fails = self.session.resolved.spec.settings.fail_on_denied && !turn.denied.is_empty();
        anyhow::ensure!(
            !fails,
            "{} denied, and failOnDenied is set",
            count(turn.denied.len(), "call")
        );
        Ok(())
    }

    async fn turn(&mut self, text: String) -> Result<Box<agent::TurnOutcome>> {
        (self.report)(JobEvent::Doing("thinking".into()));
        let _ = self.link.ops.send(Op::Send(UserInput::plain(text)));
        loop {
            let event = match self.link.events.recv().await.context("the session ended early")? {
                Event::Finished(outcome) => return Ok(outcome),
                Event::ToolStarted { call, .. } => {
                    JobEvent::Doing(format!("{} {}", call.name, one_line(&call.subject(), 80)))
                }
                Event::ToolFinished { .. } => JobEvent::Doing("thinking".into()),
                Event::Activity(activity) => JobEvent::Doing(activity),
                Event::Notice { level: NoticeLevel::Warning | NoticeLevel::Error, text } => {
                    JobEvent::Notice(text)
                }
                _ => continue,
            };
            (self.report)(event);
        }
    }
}
