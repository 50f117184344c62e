//! Putting one message to Claude Code or Codex, in a run that has no tools and leaves no transcript.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::agent::Conversation;
use crate::engines::screen::AgentScreen;
use crate::engines::summary::Summariser;
use crate::engines::translation::LaunchPlan;
use crate::engines::vendor::{Vendor, parse_lenient};
use crate::engines::{mirror, relay};

const LONGEST_ANSWER: Duration = Duration::from_secs(600);

pub struct AsideRun<'a> {
    pub vendor: &'static dyn Vendor,
    pub plan: &'a LaunchPlan<'a>,
    pub screen: Option<&'a AgentScreen>,
}

#[async_trait]
impl Summariser for AsideRun<'_> {
    async fn answer(&mut self, conversation: &mut Conversation, message: &str) -> Result<String> {
        let program = self.plan.program;
        self.screen.iter().for_each(|screen| screen.say("Compacting the conversation…"));
        // In the project it would load the checkout's settings.
        let mut command = program.command(Path::new("/")).args(self.vendor.aside_args(self.plan));
        command.env.withheld.push(relay::VARIABLE.into());
        let ran = command.capture(message.as_bytes(), LONGEST_ANSWER).await?;
        let lines = Vec::from_iter(ran.stdout.lines().filter_map(parse_lenient));
        let (answer, charge) = self.vendor.aside_answer(&lines);
        mirror::charge(conversation, charge)?;
        match ran.code {
            Some(0) => Ok(answer),
            _ if answer.is_empty() => Err(program.failure("", &ran.stderr).into()),
            _ => Err(program.failure("", &answer).into()),
        }
    }
}
