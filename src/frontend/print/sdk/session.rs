//! One open session: the program's lines go in as ops, and its events come out as lines.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use anyhow::Result;
use futures::future::{BoxFuture, OptionFuture};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::asks::ToolRequest;
use super::changes::LiveChanges;
use super::link::{SdkInput, SdkLink, respond};
use super::prompt;
use super::setup::SdkChoices;
use crate::conversation::Usage;
use crate::conversation::claude::model_name;
use crate::error::{Exit, usage};
use crate::extensions::SdkCaller;
use crate::frontend::json_lines;
use crate::frontend::print::claude_json;
use crate::frontend::print::options::{PrintOptions, notice};
use crate::frontend::print::stream::JsonStream;
use crate::frontend::signals::{Signals, StopSignal};
use crate::protocol::{
    Answer, Ask, Event, FailureKind, NumberedEvent, Op, Reply, RequestId, ServerMessage,
    SessionClient, TurnEnd, TurnOutcome, UserInput,
};
use crate::spec::{Mode, tree};

/// This command reads the settings again, and all that they load.
const RELOAD: &str = "/skills scan";

pub struct SdkSession {
    client: SessionClient,
    link: Arc<SdkLink>,
    choices: SdkChoices,
    options: PrintOptions,
    replays_input: bool,
    stream: JsonStream,
    first_model: String,
    /// These turns go to the session one at a time, so that an interrupt stops one and drops none.
    waiting: VecDeque<SdkTurn>,
    running: Option<(RequestId, SdkTurn)>,
    /// The program's requests that wait for the session's reply, each with its response.
    replies: HashMap<RequestId, (Value, Value)>,
    asking: Option<(Arc<Ask>, ToolRequest)>,
    permission: Option<BoxFuture<'static, Result<Value>>>,
    /// One response answers all the questions of a call, which the session puts one by one.
    answered: Option<(String, Value)>,
    spent: BTreeMap<String, Usage>,
    changes: LiveChanges,
    end: Result<()>,
}

struct SdkTurn {
    input: Result<UserInput>,
    purpose: TurnPurpose,
}

enum TurnPurpose {
    /// A message, with the id that the program gave it.
    Prompt(Value),
    /// A slash command that stands for a request, which may be owed its response.
    Command(Option<(Value, Value)>),
}

impl SdkSession {
    pub fn new(
        client: SessionClient,
        link: Arc<SdkLink>,
        choices: SdkChoices,
        options: PrintOptions,
        replays_input: bool,
    ) -> Self {
        client.view.notices.iter().for_each(|(level, text)| notice(*level, text));
        let (waiting, running, replies, asking, permission, answered, spent) = Default::default();
        Self {
            stream: JsonStream::new(options.partial_messages, &client.view.status),
            first_model: client.view.status.model.clone(),
            end: Ok(()),
            changes: LiveChanges::default(),
            client,
            link,
            choices,
            options,
            replays_input,
            waiting,
            running,
            replies,
            asking,
            permission,
            answered,
            spent,
        }
    }

    pub async fn run(
        mut self,
        mut incoming: UnboundedReceiver<SdkInput>,
        signals: &mut Signals,
    ) -> Result<()> {
        let (mut has_input, mut is_closing) = (true, false);
        loop {
            if !is_closing {
                self.start_next();
                is_closing = !has_input && self.running.is_none() && !self.client.is_busy();
                is_closing.then(|| self.client.send(Op::Close));
            }
            tokio::select! {
                biased;
                signal = signals.next() => {
                    if matches!(&self.end, Err(error) if error.is::<Exit>()) && is_closing && signal != StopSignal::HangUp {
                        return self.end;
                    }
                    (is_closing, self.end) = (true, Err(Exit::INTERRUPTED.into()));
                    self.client.send(if signal == StopSignal::Interrupt { Op::Close } else { Op::Stop });
                }
                input = incoming.recv(), if has_input => match input {
                    Some(input) => self.take(input).await,
                    None => has_input = false,
                },
                Some(response) = OptionFuture::from(self.permission.as_mut()) => self.answer(response),
                message = self.client.next() => match message {
                    Some(ServerMessage::Event(envelope)) => self.show(&envelope),
                    Some(ServerMessage::Reply(id, reply)) => self.take_reply(id, reply),
                    None => return self.end,
                },
            }
        }
    }

    pub async fn take(&mut self, input: SdkInput) {
        match input {
            SdkInput::User(mut line) => {
                if self.replays_input && !line["uuid"].is_string() {
                    line["uuid"] = uuid::Uuid::new_v4().to_string().into();
                }
                let purpose = TurnPurpose::Prompt(line["uuid"].clone());
                let input = prompt::read(&line, &self.choices.context).await;
                self.waiting.push_back(SdkTurn { input, purpose });
                if line["priority"] == "now" && self.running.is_some() {
                    self.waiting.rotate_right(1);
                    self.client.send(Op::Interrupt);
                }
                if self.replays_input {
                    line["isReplay"] = true.into();
                    self.print(line);
                }
                self.start_next();
            }
            SdkInput::Request { id, request } => {
                if let Some(result) = self.handle(&id, &request).transpose() {
                    respond(&id, result);
                }
            }
            SdkInput::Unreadable(why) => {
                let input = Err(usage(format!("a line of input is skipped: {why}")));
                self.waiting
                    .push_back(SdkTurn { input, purpose: TurnPurpose::Prompt(Value::Null) });
            }
        }
    }

    /// `None` if the response comes later.
    fn handle(&mut self, id: &Value, request: &Value) -> Result<Option<Value>, String> {
        let status = &self.client.view.status;
        let text = |key: &str| request[key].as_str().ok_or(format!("the request has no `{key}`"));
        let response = match text("subtype")? {
            "interrupt" => {
                self.client.send(Op::Interrupt);
                json!({"still_queued": []})
            }
            "set_permission_mode" => {
                let mode: Mode = text("mode")?.parse()?;
                self.replies.insert(
                    self.client.send(Op::SetMode(mode)),
                    (id.clone(), json!({"mode": mode.claude_name()})),
                );
                return Ok(None);
            }
            "set_model" => {
                let name = text("model")
                    .ok()
                    .filter(|it| !["", "default"].contains(&it.trim()))
                    .unwrap_or(&self.first_model);
                let (line, response) =
                    (format!("/model {name}"), json!({"model": model_name(name)}));
                return Ok(self.command(line, id, response));
            }
            "set_max_thinking_tokens" => {
                let level = if request["max_thinking_tokens"] == 0 { "off" } else { "default" };
                return Ok(self.command(format!("/think {level}"), id, json!({})));
            }
            "rename_session" => {
                return Ok(self.command(format!("/rename {}", text("title")?), id, json!({})));
            }
            "mcp_reconnect" => {
                return Ok(self.command(
                    format!("/mcp reconnect {}", text("serverName")?),
                    id,
                    json!({}),
                ));
            }
            "mcp_status" => {
                json!({"mcpServers": claude_json::init(&self.client.view, "")["mcp_servers"]})
            }
            "rewind_files" if self.is_in_turn() => {
                return Err("a turn is running; interrupt it first".into());
            }
            "rewind_files" => {
                let message = text("user_message_id")?.replace(char::is_whitespace, "");
                let preview = if request["dry_run"] == true { " preview" } else { "" };
                return Ok(self.command(
                    format!("/rewind @{message} files{preview}"),
                    id,
                    json!({"canRewind": true}),
                ));
            }
            "stop_task" => {
                let task = text("task_id")?;
                if !status.jobs.iter().any(|job| job.id == task && job.running) {
                    return Err(format!("no task {task} runs in the background"));
                }
                self.client.send(Op::Send(format!("/jobs stop {task}").into()));
                json!({})
            }
            "reload_skills" | "reload_plugins" => {
                return Ok(self.command(RELOAD.into(), id, json!({"commands": []})));
            }
            "apply_flag_settings" | "mcp_set_servers" | "mcp_toggle" => {
                let mut changes = self.changes.clone();
                let response = changes.take(request);
                let table =
                    changes.table(&self.choices.context.paths).map_err(|it| format!("{it:#}"))?;
                (self.changes, *self.link.settings.lock()) = (changes, table);
                return Ok(self.command(RELOAD.into(), id, response));
            }
            "get_context_usage" => json!({
                "categories": [],
                "totalTokens": status.context_tokens,
                "maxTokens": status.context_window,
                "percentage": (status.context_tokens * 100).checked_div(status.context_window),
                "model": model_name(&status.model),
            }),
            "list_models" => json!({"models": self.choices.models()}),
            // A notification from one of the program's servers.
            "mcp_message" => json!({}),
            "initialize" => return Err("`initialize` must be the first line, and come once".into()),
            other => return Err(format!("clyde has no control request `{other}`")),
        };
        Ok(Some(response))
    }

    /// During a turn the response cannot wait, since that turn may be waiting for the program.
    fn command(&mut self, line: String, id: &Value, response: Value) -> Option<Value> {
        let is_in_turn = self.is_in_turn();
        let owed = (!is_in_turn).then(|| (id.clone(), response.clone()));
        let place = self
            .waiting
            .iter()
            .take_while(|it| matches!(it.purpose, TurnPurpose::Command(_)))
            .count();
        self.waiting
            .insert(place, SdkTurn { input: Ok(line.into()), purpose: TurnPurpose::Command(owed) });
        is_in_turn.then(|| self.with_inventory(response))
    }

    fn is_in_turn(&self) -> bool {
        matches!(self.running, Some((_, SdkTurn { purpose: TurnPurpose::Prompt(_), .. })))
    }

    /// Fills in the response to a reload.
    fn with_inventory(&self, response: Value) -> Value {
        if response.get("commands").is_none() {
            return response;
        }
        let view = &self.client.view;
        let (all, init) = (self.choices.answer(view), claude_json::init(view, ""));
        let is_skill =
            |it: &&Value| view.status.inventory.skills.iter().any(|name| it["name"] == **name);
        json!({
            "commands": all["commands"],
            "skills": tree::items(&all["commands"]).iter().filter(is_skill).collect::<Vec<_>>(),
            "agents": all["agents"],
            "plugins": init["plugins"],
            "mcpServers": init["mcp_servers"],
            "error_count": 0,
        })
    }

    fn start_next(&mut self) {
        while self.running.is_none()
            && let Some(turn) = self.waiting.pop_front()
        {
            if let TurnPurpose::Prompt(id) = &turn.purpose {
                *self.link.message_id.lock() = id.as_str().map(Into::into);
                self.print(claude_json::init(&self.client.view, self.options.key_source));
            }
            match &turn.input {
                Ok(input) => {
                    self.running = Some((self.client.send(Op::Queue(input.clone())), turn))
                }
                Err(error) => {
                    let failure = FailureKind::Usage.because(format!("{error:#}"));
                    self.finish(turn.purpose, &TurnEnd::Failed(failure).into());
                }
            }
        }
    }

    fn take_reply(&mut self, id: RequestId, reply: Result<Reply, crate::protocol::Failure>) {
        match (self.replies.remove(&id), reply) {
            (Some((request, response)), reply) => {
                respond(&request, reply.map(|_| response).map_err(|it| it.to_string()))
            }
            (None, Err(failure)) if self.running.as_ref().is_some_and(|it| it.0 == id) => {
                self.end_turn(Some(id), &TurnEnd::Failed(failure).into());
            }
            (None, _) => {}
        }
    }

    fn show(&mut self, NumberedEvent { event, turn, .. }: &NumberedEvent) {
        self.stream
            .lines(event, &self.client.view.status)
            .into_iter()
            .for_each(|line| self.print(line));
        match event {
            Event::Notice(level, text) => notice(*level, text),
            Event::Detail(detail) if let Some(files) = detail.get("filesChanged") => {
                if let Some((
                    _,
                    SdkTurn { purpose: TurnPurpose::Command(Some((_, response))), .. },
                )) = &mut self.running
                {
                    response["filesChanged"] = files.clone();
                }
            }
            Event::Ask(ask) => self.ask(ask),
            Event::AskClosed(_) => (self.asking, self.permission) = (None, None),
            Event::Returned { inputs, .. } => {
                let own = self.running.as_ref().map(|it| it.0).filter(|id| inputs.contains(id));
                own.inspect(|id| self.end_turn(Some(*id), &TurnEnd::Interrupted.into()));
            }
            Event::Finished(outcome) => self.end_turn(*turn, outcome),
            Event::Closed { crash: Some(crash), .. } => self.end = Err(crash.clone().into()),
            _ => {}
        }
    }

    fn end_turn(&mut self, id: Option<RequestId>, outcome: &TurnOutcome) {
        for (model, usage) in &outcome.usage {
            *self.spent.entry(model.clone()).or_default() += *usage;
        }
        match self.running.take_if(|(running, _)| Some(*running) == id) {
            Some((_, turn)) => self.finish(turn.purpose, outcome),
            // The session began this turn itself, as when a job in the background has ended.
            None if outcome.rounds > 0 => self.finish(TurnPurpose::Prompt(Value::Null), outcome),
            None => {}
        }
    }

    fn finish(&mut self, purpose: TurnPurpose, outcome: &TurnOutcome) {
        let problem = outcome.end.problem();
        problem.iter().for_each(|problem| notice(crate::protocol::NoticeLevel::Error, problem));
        match purpose {
            TurnPurpose::Command(owed) => {
                owed.into_iter().for_each(|(id, response)| {
                    respond(&id, problem.clone().map_or(Ok(self.with_inventory(response)), Err))
                });
            }
            TurnPurpose::Prompt(uuid) => {
                let mut result =
                    self.options.result(outcome, &self.spent, &self.client.view.status);
                result["user_message_uuids"] = Vec::from_iter(uuid.as_str()).into();
                result["queued_turn_count"] = self.waiting.len().into();
                self.print(result);
                // The last turn decides the exit code, unless a signal or a crash has done so.
                let is_of_turn = |error: &anyhow::Error| {
                    error.downcast_ref().is_some_and(|it: &Exit| it.0 == Exit::FAILED.0)
                };
                if self.end.as_ref().err().is_none_or(is_of_turn) {
                    self.end = if self.options.has_failed(outcome) {
                        Err(Exit::FAILED.into())
                    } else {
                        Ok(())
                    };
                }
            }
        }
    }

    fn ask(&mut self, ask: &Arc<Ask>) {
        let Some(request) = ToolRequest::of(ask, &self.client.view, &self.choices.context.paths)
        else {
            self.client.send(Op::Answer { id: ask.id, answer: Answer::No });
            return;
        };
        let earlier = self
            .answered
            .take()
            .filter(|(call, _)| ask.permission.is_none() && *call == request.call.id);
        let (link, asked) = (self.link.clone(), request.request.clone());
        self.permission = Some(Box::pin(async move {
            match earlier {
                Some((_, response)) => Ok(response),
                None => link.request(asked).await,
            }
        }));
        self.asking = Some((ask.clone(), request));
    }

    fn answer(&mut self, response: Result<Value>) {
        self.permission = None;
        let Some((ask, request)) = self.asking.take() else { return };
        let response = response.unwrap_or_else(
            |error| json!({"message": format!("the program's callback failed: {error:#}")}),
        );
        request.ops(&ask, &response).into_iter().for_each(|op| {
            self.client.send(op);
        });
        self.answered = ask.permission.is_none().then_some((request.call.id, response));
    }

    fn print(&self, line: Value) {
        json_lines::send(&claude_json::stamped(line, &self.client.view.status));
    }
}
