//! A question that the user asks beside a turn, and that stays out of the conversation.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::request::{cache_key, traced};
use super::{AgentConfig, errors_for_open_calls, prompt, repair_record};
use crate::conversation::{Block, Context, Message};
use crate::extensions::hooks::HookEvent;
use crate::provider::ModelRequest;
use crate::spec::ModelChoice;
use crate::store::Window;

const ON_THE_SIDE: &str = "The user asks this on the side, and neither it nor your answer will stay \
in the conversation. Answer briefly from what you know already. Call no tool: none would run.";

impl AgentConfig {
    /// The request starts as the conversation's own do, so that it is read from the same cache.
    pub async fn ask_on_the_side(&self, mut window: Window, question: &str) -> Result<String> {
        if let Some(limit) =
            self.session.costs.over_cost(self.settings()).and_then(|it| it.problem())
        {
            bail!(limit);
        }
        let hooked =
            self.hook(HookEvent::UserPromptSubmit { prompt: question }, &window.messages).await;
        if let Some(why) = hooked.block.or(hooked.halt) {
            bail!("a hook blocked the message: {why}");
        }
        let choice = ModelChoice::Named(self.session.control.status().model);
        let model = self.providers.choose(&choice).await?;
        if window.basis.is_empty() {
            window.prefix = prompt::prefix(self, model.name()).into();
        }
        let running = errors_for_open_calls(&window.messages, "This call has not ended yet.");
        let blocks =
            vec![Block::Context(Context::new("aside", ON_THE_SIDE)), Block::Text(question.into())];
        let mut messages = window.messages.clone();
        messages.extend(running.iter().filter_map(|entry| entry.message()).cloned());
        messages.push(Arc::new(Message::user(blocks)));
        let request = ModelRequest {
            prefix: &window.prefix,
            messages: &messages,
            effort: self.settings().effort,
            max_output_tokens: None,
            cache_key: Some(&cache_key(self, &window)),
            repairs: repair_record::load(&self.context.state, &model, &window),
            searches: false,
            follows_empty_reply: false,
        };
        let reply = traced(self, &model, request, &mut |_| {}).await?;
        self.session.costs.charge_later(model.name(), reply.usage);
        let answer = reply.message.text();
        ensure!(
            !answer.trim().is_empty(),
            "the model cannot answer that without its tools; send it as a message"
        );
        Ok(answer)
    }
}
