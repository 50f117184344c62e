//! Taking in the agent's transcript, which lags behind its hooks.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::state::VendorEngine;
use crate::agent::{AgentConfig, Conversation};
use crate::engines::mirror::MirrorNews;

/// How far an agent's transcript may be behind its hooks.
const LONGEST_LAG: Duration = Duration::from_secs(3);
const LAG_STEP: Duration = Duration::from_millis(4);
/// How long the transcript is waited for when nothing says what it will end in.
const USUAL_LAG: Duration = Duration::from_millis(300);

impl VendorEngine {
    pub(super) async fn sync(
        &mut self,
        conversation: &mut Conversation,
        is_final: bool,
    ) -> Result<()> {
        let Some(mirror) = self.mirror.as_mut().filter(|it| it.place.is_in_step(conversation))
        else {
            return Ok(());
        };
        let news = mirror.sync(conversation, is_final)?;
        self.take_in(&conversation.config, news).await;
        Ok(())
    }

    pub(super) async fn take_in(&mut self, config: &AgentConfig, news: MirrorNews) {
        for result in news.messages.iter().flat_map(|message| message.tool_results()) {
            self.calls.end(config, result.clone()).await;
        }
        let Some(work) = &mut self.work else { return };
        work.rounds += news.rounds;
        work.has_request |= news.has_request;
        work.error = news.error.or(work.error.take());
        if let Some(reply) = news.messages.iter().rfind(|message| message.model.is_some()) {
            work.last_reply = reply.text();
        }
    }

    /// No hook tells of Claude Code's own rewind. The transcript does with the next message, whose
    /// checkpoint then moves, so a call has to wait for that.
    pub(super) async fn await_echo(&mut self, conversation: &mut Conversation) -> Result<()> {
        let began = Instant::now();
        if self.work.as_mut().is_some_and(|work| std::mem::take(&mut work.may_have_branched)) {
            self.sync(conversation, false).await?;
            while self.mirror.as_ref().is_some_and(|mirror| mirror.place.awaits_echo)
                && began.elapsed() < LONGEST_LAG
            {
                sleep(LAG_STEP).await;
                self.sync(conversation, false).await?;
            }
        }
        Ok(())
    }

    /// Waits for the transcript to show the end of the work.
    pub(super) async fn catch_up(&mut self, conversation: &mut Conversation) -> Result<()> {
        let began = Instant::now();
        loop {
            self.sync(conversation, false).await?;
            let Some(work) = &self.work else { return Ok(()) };
            let (is_whole, patience) = match work.answer.as_deref().map(str::trim) {
                Some(answer) if !answer.is_empty() && work.structured.is_none() => {
                    (work.rounds > 0 && work.last_reply.trim_end().ends_with(answer), LONGEST_LAG)
                }
                _ => (work.error.is_some() && self.screen.is_none(), USUAL_LAG),
            };
            if is_whole || began.elapsed() > patience || self.agent.is_none() {
                return self.sync(conversation, true).await;
            }
            sleep(LAG_STEP).await;
        }
    }

    /// The agent has answered, and nothing that is known here shows that in its transcript.
    pub(super) fn keep_unread_answer(
        &mut self,
        conversation: &mut Conversation,
        answer: &str,
    ) -> Result<()> {
        let Some(mirror) = &mut self.mirror else { return Ok(()) };
        conversation.config.session.warn_once(format!(
            "clyde cannot read {}, so the journal has only the messages and answers. It was tried with {} {}",
            mirror.place.file.display(), self.program.title(), self.vendor.tried_version()
        ));
        mirror.commit_answer(conversation, answer, &self.model)
    }
}
