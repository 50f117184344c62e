//! What the session holds another agent's turn to: the user's hook on the message, and the limits.

use crate::agent::{
    AgentConfig, CARRY_ON, Conversation, TurnStart, hook_contexts, out_of_rounds, out_of_time,
};
use crate::extensions::hooks::HookEvent;
use crate::protocol::{FailureKind, TurnEnd, UserInput};

pub fn announce(config: &AgentConfig, model: &str) {
    config.session.control.update_status(|status| {
        (status.model, status.sandbox) = (model.into(), "the agent's own".into());
        (status.reads_images, status.context_window) = (true, 0);
    });
}

pub fn warn_of_unknown_price(config: &AgentConfig, model: &str) {
    if let Some(warning) = config.session.costs.unpriced_warning(config.settings(), model) {
        config.session.warn_once(warning);
    }
}

/// The message to give the agent, if the turn starts with one.
pub async fn admit(
    conversation: &mut Conversation,
    start: TurnStart,
) -> Result<Option<UserInput>, TurnEnd> {
    let input = match start {
        TurnStart::Input(input) => input,
        TurnStart::CarryOn | TurnStart::AskAgain => UserInput::plain(CARRY_ON.into()),
        TurnStart::News => return Ok(None),
    };
    let hooked = conversation.hook(HookEvent::UserPromptSubmit { prompt: &input.text }).await;
    if let Some(why) = hooked.block.or(hooked.halt) {
        return Err(TurnEnd::Failed(
            FailureKind::Hook.because(format!("a hook blocked the message: {why}")),
        ));
    }
    conversation.queue_context(hook_contexts(hooked.context));
    reached(&conversation.config, true).map_or(Ok(Some(input)), Err)
}

/// Rounds and money count only between requests, as in clyde's own loop.
pub fn reached(config: &AgentConfig, is_between_requests: bool) -> Option<TurnEnd> {
    let (settings, costs) = (config.settings(), &config.session.costs);
    let rounds = settings.max_turns.filter(|limit| config.supervisor.rounds() >= *limit);
    let spent =
        costs.over_cost(settings).or(rounds.map(out_of_rounds)).filter(|_| is_between_requests);
    spent.or(costs.time_left(settings).filter(|left| left.is_zero()).map(|_| out_of_time()))
}
