//! clyde's own loop, as a session's engine.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Engine;
use crate::agent::{Agent, AgentConfig, Conversation, ModelChain, TurnStart};
use crate::protocol::TurnOutcome;
use crate::provider::Model;

pub struct BuiltinEngine(ModelChain);

impl BuiltinEngine {
    pub fn new(model: Model) -> Self {
        Self(ModelChain::new(model))
    }
}

#[async_trait]
impl Engine for BuiltinEngine {
    fn model_name(&self) -> &str {
        self.0.current().name()
    }

    fn announce(&self, config: &AgentConfig) {
        self.0.publish(config);
    }

    async fn turn(
        &mut self,
        conversation: &mut Conversation,
        start: TurnStart,
        cancel: &CancellationToken,
    ) -> TurnOutcome {
        let config = conversation.config.clone();
        let prompt = if let TurnStart::Input(input) = &start { input.shown() } else { "/continue" };
        config.trace("turn", "start", json!({"prompt": prompt}));
        let outcome = Agent::new(conversation, &mut self.0).turn(start, cancel).await;
        let TurnOutcome { end, rounds, .. } = &outcome;
        let fields = json!({"rounds": rounds, "end": end.name(), "problem": end.problem()});
        config.trace("turn", "end", fields);
        outcome
    }

    fn agent<'a>(&'a mut self, conversation: &'a mut Conversation) -> Result<Agent<'a>> {
        Ok(Agent::new(conversation, &mut self.0))
    }
}
