//! A session that an ACP agent has open: its options, its updates and its requests.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::updates::{AcpTurn, call_of, cost_in, usage_of};
use crate::agent::{AgentConfig, Conversation};
use crate::conversation::ToolCall;
use crate::engines::asking::{self, AskPlace};
use crate::engines::foreign_calls::ForeignCall;
use crate::engines::limits;
use crate::engines::mirror::TranscriptPlace;
use crate::engines::peer::{JsonPeer, unknown_method};
use crate::engines::program::AgentProgram;
use crate::engines::summary::Summariser;
use crate::extensions::hooks::HookEvent;
use crate::policy::Verdict;
use crate::protocol::TurnEnd;
use crate::spec::{Mode, tree};

pub struct AcpAgent {
    pub peer: JsonPeer,
    pub place: TranscriptPlace,
    pub mode: Mode,
    /// The conversation so far, for a session of the agent's that has not had it.
    pub history: Option<String>,
    /// What the agent has said that its session has cost.
    pub cost: Option<f64>,
}

impl AcpAgent {
    pub async fn configure(
        &mut self,
        config: &AgentConfig,
        program: &AgentProgram,
        session: &Value,
    ) -> Result<()> {
        let (settings, id) = (config.settings(), self.place.id.clone());
        let plans = (self.mode == Mode::Plan).then(|| "plan".to_owned());
        let effort = settings.effort.and_then(|effort| json!(effort).as_str().map(String::from));
        for (category, wanted) in
            [("model", settings.model.clone()), ("thought_level", effort), ("mode", plans)]
        {
            let option =
                tree::items(&session["configOptions"]).iter().find(|it| it["category"] == category);
            let groups = option.iter().flat_map(|it| tree::items(&it["options"]));
            let values = Vec::from_iter(
                groups
                    .flat_map(|it| tree::items(&it["options"]).iter().chain([it]))
                    .filter_map(|it| it["value"].as_str()),
            );
            // A session that was resumed may still be in plan mode.
            let is_left_planning =
                category == "mode" && option.is_some_and(|it| it["currentValue"] == "plan");
            let other_mode = values
                .iter()
                .find(|it| is_left_planning && **it != "plan")
                .map(|it| it.to_string());
            let Some(wanted) = wanted.or(other_mode) else { continue };
            let is_meant = |value: &&&str| {
                **value == wanted.replace(':', "/") || value.ends_with(&format!("/{wanted}"))
            };
            if let Some((option, value)) = option.zip(values.iter().find(is_meant)) {
                let chosen = json!({"sessionId": id, "configId": option["id"], "value": value});
                self.peer.request("session/set_config_option", chosen).await?;
            } else if tree::items(&session["modes"]["availableModes"])
                .iter()
                .any(|it| category == "mode" && it["id"] == wanted)
            {
                self.peer
                    .request("session/set_mode", json!({"sessionId": id, "modeId": wanted}))
                    .await?;
            } else {
                let lack = format!(
                    "{} does not offer the {} {wanted}",
                    program.name,
                    category.replace("thought_level", "effort")
                );
                config.session.warn_once(format!("{lack}, and uses its own"));
            }
        }
        Ok(())
    }

    /// Returns the agent's result, or the limit that was reached first.
    pub async fn follow(
        &mut self,
        conversation: &mut Conversation,
        program: &AgentProgram,
        turn: &mut AcpTurn,
        request: u64,
    ) -> Result<Result<Value, TurnEnd>> {
        let config = conversation.config.clone();
        loop {
            if let Some(limit) =
                limits::reached(&config, turn.is_between_requests()).filter(|_| !turn.is_cancelled)
            {
                return Ok(Err(limit));
            }
            let left =
                config.session.costs.time_left(config.settings()).filter(|_| !turn.is_cancelled);
            let Ok(line) =
                tokio::time::timeout(left.unwrap_or(Duration::MAX), self.peer.next()).await
            else {
                continue;
            };
            let mut line = line.map_err(|how| program.crash(&how))?;
            match (line["method"].as_str(), line.get("id")) {
                (Some("session/update"), _) => {
                    turn.take(conversation, &line["params"]["update"])?
                }
                (Some("session/request_permission"), Some(id)) => {
                    turn.take(conversation, &line["params"]["toolCall"])?;
                    let mut outcome = json!({"outcome": "cancelled"});
                    if !turn.is_cancelled {
                        turn.open_ask = Some(id.clone());
                        let known =
                            turn.announce(&config, &line["params"]["toolCall"]["toolCallId"]);
                        let call = known.unwrap_or_else(|| call_of(&line["params"]["toolCall"]));
                        let call = ForeignCall {
                            id: call.id.clone(),
                            parts: vec![call],
                            cwd: config.context.paths.cwd.clone(),
                        };
                        let refusal = permit(&config, &call, &program.name).await.err();
                        refusal.iter().for_each(|why| call.count_denial(&config, why));
                        let kind = if refusal.is_none() { "allow_once" } else { "reject_once" };
                        let chosen = tree::items(&line["params"]["options"])
                            .iter()
                            .find(|it| it["kind"] == kind);
                        chosen.into_iter().for_each(|it| {
                            outcome = json!({"outcome": "selected", "optionId": it["optionId"]})
                        });
                        turn.open_ask = None;
                    }
                    self.peer
                        .send(json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": outcome}}));
                }
                (Some(_), Some(_)) => self.peer.send(unknown_method(&line)),
                (None, Some(id)) if *id == request => {
                    return Ok(match line["error"]["message"].as_str() {
                        Some(said) => Err(TurnEnd::Failed(
                            program.failure(&line["error"]["data"].to_string(), said),
                        )),
                        None => Ok(line["result"].take()),
                    });
                }
                _ => {}
            }
        }
    }
}

/// Opens a session of the agent's for each message. Its requests for a permission are refused.
pub struct AsideSession<'a> {
    pub peer: &'a mut JsonPeer,
    pub model: &'a str,
}

#[async_trait]
impl Summariser for AsideSession<'_> {
    async fn answer(&mut self, conversation: &mut Conversation, message: &str) -> Result<String> {
        let cwd = conversation.config.context.paths.cwd.to_string_lossy().into_owned();
        let session =
            self.peer.request("session/new", json!({"cwd": cwd, "mcpServers": []})).await?;
        let prompt = json!({"sessionId": session["sessionId"], "prompt": [{"type": "text", "text": message}]});
        let (mut answer, mut cost) = (String::new(), None);
        let hear = |line: &Value| {
            let update = &line["params"]["update"];
            cost = cost_in(update).or(cost);
            if update["sessionUpdate"] == "agent_message_chunk" {
                answer.extend(update["content"]["text"].as_str());
            }
        };
        let result = self.peer.request_hearing("session/prompt", prompt, hear).await?;
        let usage = usage_of(&result["usage"], cost, 1);
        conversation.commit_charged(Vec::new(), Some((self.model, usage)))?;
        Ok(answer)
    }
}

/// clyde is this agent's only front end, so the session's mode and rules answer before the user.
async fn permit(config: &AgentConfig, call: &ForeignCall, agent: &str) -> Result<(), String> {
    let ToolCall { id, name: tool, input } = &call.main();
    let hooked = config.hook(HookEvent::PreToolUse { tool, id, input }, &[]).await;
    let changed = hooked
        .updated_input
        .map(|_| "it would change the call, which this agent does not allow".into());
    if let Some(why) = hooked.block.or(hooked.halt).or(changed) {
        return Err(format!("a hook blocked it: {why}"));
    }
    let decision =
        call.decisions(config, config.mode()).into_iter().map(|(_, it)| (it.verdict, it.reason));
    let verdicts = decision.chain(call.objection(config)).chain(hooked.permission);
    match verdicts.max_by_key(|(verdict, _)| *verdict) {
        Some((Verdict::Deny, why)) => Err(why),
        Some((Verdict::Ask, why)) => {
            let outcome = match asking::settle(config, call, true).await {
                Some(outcome) => outcome,
                None => asking::ask(config, call, &why, AskPlace::OnlyHere).await,
            };
            outcome?.map_or(Ok(()), |_| Err(format!("{agent} cannot take other input for a call")))
        }
        _ => Ok(()),
    }
}
