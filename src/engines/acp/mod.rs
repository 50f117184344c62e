//! Any agent that speaks the Agent Client Protocol, behind clyde's own front ends.

mod session;
mod updates;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::session::{AcpAgent, AsideSession};
use self::updates::AcpTurn;
use super::mirror::TranscriptPlace;
use super::peer::{JsonPeer, client_info};
use super::program::{AgentProgram, ENGINE_PREFIX};
use super::summary;
use super::translation::{AgentLaunch, LaunchPlan};
use super::writes::AgentWrites;
use super::{Engine, handover, limits};
use crate::agent::{AgentConfig, Conversation, TurnStart, failure_of};
use crate::config::Paths;
use crate::conversation::{Block, Context as Told, Message, Role};
use crate::process::Command;
use crate::protocol::{TurnEnd, TurnLimit, TurnOutcome, UserInput};
use crate::spec::HookPoint;
use crate::store::Entry;

const LONGEST_CANCEL: Duration = Duration::from_secs(5);

pub struct AcpEngine {
    program: AgentProgram,
    model: String,
    agent: Option<AcpAgent>,
    writes: Arc<AgentWrites>,
}

pub fn translate(plan: &LaunchPlan<'_>) -> AgentLaunch {
    let mut launch = AgentLaunch::new(plan, &[HookPoint::PreToolUse]);
    launch.args.extend(plan.extra_args().cloned());
    let lacking = [
        "replaceSystemPrompt",
        "permissions.additionalDirectories",
        "outputSchema",
        "pluginDirs",
        "fallbackModels",
    ];
    launch.go_without(plan, &lacking);
    if !plan.program.asks_first {
        let advice = format!(
            "unless it asks before every call and `engines.{}.asksFirst` says so",
            plan.program.name
        );
        launch
            .unkept_guards
            .extend(plan.call_guards().iter().map(|guard| format!("{guard}, {advice}")));
    }
    launch.untrusted_file = plan.spec.untrusted_agent_file.as_ref().map(|it| plan.paths.shown(it));
    launch.unkept_guards.extend((plan.chosen_sandbox() == Some(true)).then(|| "a sandbox".into()));
    launch.unkept_guards.extend(
        plan.settings().max_cost.map(|_| "maxCost, since it tells the cost only afterwards".into()),
    );
    launch
}

async fn greet(
    program: &AgentProgram,
    command: Command,
    writes: Arc<AgentWrites>,
) -> Result<(JsonPeer, Value)> {
    let mut peer = JsonPeer::start(program, command, writes)?;
    let hello =
        json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client_info()});
    let about = peer.request("initialize", hello).await?;
    let (name, version) = (&program.name, &about["protocolVersion"]);
    ensure!(version == 1, "{name} speaks version {version} of ACP, and clyde speaks 1");
    Ok((peer, about))
}

/// Its name and version, in its own words.
pub async fn identify(program: &AgentProgram, paths: &Paths) -> Result<String> {
    // In a checkout, it might load files that the user has not trusted.
    let command = program.command(&paths.home).args(&program.args);
    let (peer, about) = greet(program, command, Arc::default()).await?;
    peer.end().await;
    let words = ["name", "version"].iter().filter_map(|key| about["agentInfo"][key].as_str());
    Ok(Vec::from_iter(words.chain(["over ACP"])).join(" "))
}

impl AcpEngine {
    pub fn new(program: AgentProgram) -> Self {
        Self {
            model: format!("{ENGINE_PREFIX}{}", program.name),
            program,
            agent: None,
            writes: Arc::default(),
        }
    }

    async fn start(&self, conversation: &mut Conversation) -> Result<AcpAgent> {
        let (config, name) = (conversation.config.clone(), &self.program.name);
        ensure!(
            !config.session.incognito,
            "clyde cannot keep {name} from storing a conversation, so it cannot be incognito"
        );
        let (spec, paths) = (&config.context.spec, &config.context.paths);
        let plan =
            LaunchPlan { mode: config.mode(), ..LaunchPlan::preview(&self.program, spec, paths) };
        let mut launch = translate(&plan);
        launch.check(&self.program)?;
        let pairs = |map: std::collections::BTreeMap<String, String>| {
            Value::from_iter(
                map.into_iter().map(|(name, value)| json!({"name": name, "value": value})),
            )
        };
        let servers = launch.servers(&plan).into_iter().map(|(name, it)| match it.command {
            Some(command) => json!({"name": name, "command": command, "args": it.args, "env": pairs(it.env)}),
            None => json!({"name": name, "type": it.transport, "url": it.url, "headers": pairs(it.headers)}),
        });
        let mut params =
            json!({"cwd": paths.cwd.to_string_lossy(), "mcpServers": Value::from_iter(servers)});
        let mut command = self.program.command(&paths.cwd).args(launch.args);
        command.confinement = self.writes.watch(&self.program, &config);
        let (mut peer, about) = greet(&self.program, command, self.writes.clone()).await?;

        let (can, mut opened) = (&about["agentCapabilities"], None);
        let method = can["sessionCapabilities"].get("resume").map(|_| "session/resume");
        let method = method.or((can["loadSession"] == true).then_some("session/load"));
        let earlier = TranscriptPlace::of(&conversation.journal.session().setup);
        let earlier = earlier
            .filter(|it| it.engine == *name && it.file == paths.cwd && it.is_in_step(conversation));
        if let Some((method, place)) = method.zip(earlier) {
            let mut params = params.clone();
            params["sessionId"] = place.id.as_str().into();
            opened = peer.request(method, params).await.ok().map(|session| (session, place, None));
        }
        let (session, place, history) = match opened {
            Some(opened) => opened,
            None => {
                handover::close_open_calls(conversation)?;
                let mut aside = AsideSession { peer: &mut peer, model: &self.model };
                summary::compact_if_too_long(conversation, &mut aside).await?;
                let session = peer.request("session/new", params.take()).await?;
                let id =
                    session["sessionId"].as_str().context("the agent named no session")?.into();
                let place = TranscriptPlace {
                    engine: name.clone(),
                    id,
                    file: paths.cwd.clone(),
                    ..<_>::default()
                };
                (session, place, Some(retold(&conversation.window().messages)))
            }
        };
        let mut agent = AcpAgent {
            peer,
            cost: history.is_some().then_some(0.0),
            place,
            mode: plan.mode,
            history,
        };
        agent.configure(&config, &self.program, &session).await?;
        Ok(agent)
    }

    async fn send(&mut self, conversation: &mut Conversation, input: UserInput) -> Result<u64> {
        if self.agent.as_ref().is_some_and(|it| {
            !it.place.is_in_step(conversation) || it.mode != conversation.config.mode()
        }) {
            self.close(conversation).await;
        }
        if self.agent.is_none() {
            self.agent = Some(self.start(conversation).await?);
        }
        let (config, agent) =
            (conversation.config.clone(), self.agent.as_mut().context("the agent has ended")?);
        let instructions =
            LaunchPlan::preview(&self.program, &config.context.spec, &config.context.paths)
                .instructions();
        let standing = vec![Told::new("how to work", instructions.unwrap_or_default())];
        conversation.queue_context(crate::agent::context::unsent(
            standing,
            &conversation.window().messages,
        ));
        let mut blocks = handover::take_context(conversation);
        let told = agent
            .history
            .take()
            .into_iter()
            .chain([handover::context_text(&blocks), input.text.clone()]);
        let texts =
            told.filter(|text| !text.is_empty()).map(|text| json!({"type": "text", "text": text}));
        let images = input
            .images
            .iter()
            .map(|it| json!({"type": "image", "mimeType": it.media_type, "data": it.base64}));
        let prompt =
            json!({"sessionId": agent.place.id, "prompt": Value::from_iter(texts.chain(images))});
        blocks.extend(input.images.into_iter().map(Block::Image).chain([Block::Text(input.text)]));
        conversation.commit_request(vec![Entry::Message(
            Message { typed: input.typed, ..Message::user(blocks) }.into(),
        )])?;
        // It need not say when it changes a file, so the whole turn counts as one command.
        self.writes.begin_command(&config, <_>::default()).await?;
        Ok(agent.peer.begin("session/prompt", prompt))
    }
}

/// The protocol has no way to give an agent a history but as text.
fn retold(messages: &[Arc<Message>]) -> String {
    let lines = messages.iter().flat_map(|message| {
        let speaker = if message.role == Role::User { "User" } else { "Assistant" };
        message.blocks.iter().filter_map(move |block| match block {
            Block::Text(text) => Some(format!("{speaker}: {text}")),
            Block::Context(told) => Some(format!("Context ({}): {}", told.topic, told.text)),
            Block::ToolCall(call) => {
                Some(format!("The assistant called {} with {}", call.name, call.input))
            }
            Block::ToolResult(result) => Some(format!("Result: {}", result.text)),
            Block::Image(_) | Block::Reasoning(_) => None,
        })
    });
    let text = Vec::from_iter(lines).join("\n\n");
    if text.is_empty() { text } else { Told::new("the conversation so far", text).fenced() }
}

#[async_trait]
impl Engine for AcpEngine {
    fn model_name(&self) -> &str {
        &self.model
    }

    fn announce(&self, config: &AgentConfig) {
        limits::announce(config, &self.model);
    }

    async fn turn(
        &mut self,
        conversation: &mut Conversation,
        start: TurnStart,
        cancel: &CancellationToken,
    ) -> TurnOutcome {
        let (config, head) =
            (conversation.config.clone(), conversation.window().ids.last().copied());
        let input = match limits::admit(conversation, start).await {
            Ok(Some(input)) => input,
            Ok(None) => return TurnOutcome::default(),
            Err(end) => return end.into(),
        };
        let failed = |error: anyhow::Error| TurnEnd::Failed(failure_of(&error));
        let sent = cancel.run_until_cancelled(self.send(conversation, input.clone())).await;
        let (request, agent) = match (sent, &mut self.agent) {
            (Some(Ok(request)), Some(agent)) => (request, agent),
            (sent, _) => {
                if conversation.window().ids.last().copied() == head {
                    config.session.control.give_back(input);
                }
                return sent.and_then(Result::err).map_or(TurnEnd::Interrupted, failed).into();
            }
        };
        let mut turn = AcpTurn::new(&self.model);
        let followed = cancel
            .run_until_cancelled(agent.follow(conversation, &self.program, &mut turn, request))
            .await;
        let (mut is_lost, mut result) = (false, Value::Null);
        let mut end = match followed.unwrap_or(Ok(Err(TurnEnd::Interrupted))) {
            Ok(Ok(reply)) => {
                result = reply;
                match result["stopReason"].as_str().unwrap_or_default() {
                    "cancelled" => TurnEnd::Interrupted,
                    "refusal" => TurnEnd::Refused("the agent refused to go on".into()),
                    "max_tokens" => TurnEnd::Limit(
                        TurnLimit::OutputTokens,
                        "stopped: the agent's reply reached its token limit".into(),
                    ),
                    "max_turn_requests" => TurnEnd::Limit(
                        TurnLimit::Turns,
                        "stopped: the agent reached its limit of requests".into(),
                    ),
                    _ => TurnEnd::Done,
                }
            }
            Ok(Err(end @ TurnEnd::Failed(_))) => end,
            Ok(Err(end)) => {
                turn.is_cancelled = true;
                agent.peer.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": agent.place.id}}));
                let withdrawn = |id| json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": {"outcome": "cancelled"}}});
                turn.open_ask.take().into_iter().for_each(|id| agent.peer.send(withdrawn(id)));
                let winding_down = agent.follow(conversation, &self.program, &mut turn, request);
                is_lost =
                    !matches!(tokio::time::timeout(LONGEST_CANCEL, winding_down).await, Ok(Ok(_)));
                end
            }
            Err(error) => {
                is_lost = true;
                failed(error)
            }
        };
        self.writes.end_command(&config).await;
        let cost = turn.cost.zip(agent.cost).map(|(total, earlier)| total - earlier);
        agent.cost = turn.cost.or(agent.cost);
        let saved = turn.finish(conversation, &result["usage"], cost);
        if let Err(error) =
            saved.and_then(|()| if is_lost { Ok(()) } else { agent.place.save(conversation) })
        {
            end = failed(error);
        }
        if is_lost {
            self.close(conversation).await;
        }
        TurnOutcome { answer: turn.answer, rounds: turn.rounds, ..end.into() }
    }

    async fn close(&mut self, _: &mut Conversation) {
        if let Some(agent) = self.agent.take() {
            agent.peer.end().await;
        }
    }
}
