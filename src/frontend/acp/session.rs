//! One open session: the editor's requests go in as ops, and its events come out as updates.

use std::collections::HashMap;

use agent_client_protocol_schema::v1::{self as acp, SessionUpdate, StopReason, ToolCallStatus};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::asks::{self, PermissionRequest};
use super::opening::{OpenKind, OpenParams, OpenedSession, SessionOpener};
use super::updates::Updates;
use super::{calls, options, rpc, threads};
use crate::config::Paths;
use crate::protocol::{
    Answer, Ask, Event, NoticeLevel, NumberedEvent, Op, RequestId, ServerMessage, SessionClient,
    TurnEnd, TurnLimit, TurnView, UserInput, check_waiting_limit,
};
use crate::spec::Mode;
use crate::store;

/// `request` is the id to respond to.
pub enum EditorRequest {
    Prompt {
        request: Value,
        input: UserInput,
    },
    Cancel,
    SetMode {
        request: Value,
        mode: Mode,
        response: OwedResponse,
    },
    /// Runs a slash command whose report is not shown.
    Command {
        request: Value,
        line: String,
        response: OwedResponse,
    },
    /// The editor's response to a request of any session's.
    Response {
        id: Value,
        result: Value,
    },
    Close {
        request: Option<Value>,
    },
}

/// What the response to a change holds, once that is made.
#[derive(Clone, Copy)]
pub enum OwedResponse {
    Nothing,
    Pickers,
    Title,
}

/// What the editor has said that it can show.
#[derive(Clone, Copy, Default)]
pub struct EditorAbilities {
    pub notices: bool,
    pub forms: bool,
}

pub struct AcpSession {
    client: SessionClient,
    updates: Updates,
    paths: Paths,
    /// The session that the thread runs now, which `/resume` and `/fork` change.
    uuid: String,
    /// The editor's prompts that are owed a response, and whether it has cancelled each.
    prompts: HashMap<RequestId, (Value, bool)>,
    mode_changes: HashMap<RequestId, (Value, OwedResponse)>,
    commands: HashMap<RequestId, (Value, OwedResponse)>,
    /// The input that the session works on came from this editor, which has shown it already.
    is_own_input: bool,
    shows_forms: bool,
    /// The ask that the editor shows as a form, and that request's id.
    form: Option<(u64, Value)>,
    asking: Option<PendingPermission>,
    closers: Vec<Value>,
}

struct PendingPermission {
    ask: u64,
    request: Value,
    offer: PermissionRequest,
    is_question: bool,
    answer: Option<Answer>,
}

impl AcpSession {
    /// Responds to the request that opened the session, and runs until the editor has closed it.
    pub async fn run(
        opener: &SessionOpener,
        request: &Value,
        opened: OpenedSession,
        abilities: EditorAbilities,
        mut requests: UnboundedReceiver<EditorRequest>,
    ) {
        let thread = opened.thread().to_owned();
        let OpenedSession { start, mut params, client, paths, replay, models } = opened;
        params.session_id = Some(thread.clone());
        let status = &client.view.status;
        let updates = Updates::new(thread, status, models, abilities.notices);
        updates.replay(replay, &paths, client.view.turn.is_some());
        if let Some(TurnView { text, reasoning, .. }) = &client.view.turn {
            (!reasoning.is_empty()).then(|| updates.think(reasoning));
            (!text.is_empty()).then(|| updates.say(text));
        }
        let (uuid, modes) = (status.uuid.clone(), options::modes(status));
        let pickers = options::pickers(status, &updates.models);
        match start {
            OpenKind::New => rpc::respond(
                request,
                acp::NewSessionResponse::new(uuid.clone()).modes(modes).config_options(pickers),
            ),
            _ => rpc::respond(
                request,
                acp::LoadSessionResponse::new().modes(modes).config_options(pickers),
            ),
        }
        let (prompts, mode_changes, commands, form, asking, closers) = Default::default();
        let mut session = Self {
            client,
            updates,
            paths,
            uuid,
            prompts,
            mode_changes,
            commands,
            is_own_input: false,
            shows_forms: abilities.forms,
            form,
            asking,
            closers,
        };
        session.show_view();
        while session.follow(&mut requests).await {
            let notice = "This session's process has ended. Your next message wakes it.";
            session.updates.notice(NoticeLevel::Warning, notice);
            if !session.wake_on_request(opener, &params, &mut requests).await {
                break;
            }
        }
        session.closers.iter().for_each(|request| rpc::respond(request, json!({})));
    }

    /// Runs until the session has gone, and returns whether the editor still has it open.
    async fn follow(&mut self, requests: &mut UnboundedReceiver<EditorRequest>) -> bool {
        let (mut has_editor, mut is_open) = (true, true);
        loop {
            tokio::select! {
                biased;
                request = requests.recv(), if has_editor => {
                    has_editor = request.is_some();
                    let request = request.unwrap_or(EditorRequest::Close { request: None });
                    is_open &= !matches!(request, EditorRequest::Close { .. });
                    self.handle(request);
                }
                message = self.client.next() => match message {
                    Some(message) => self.on_message(message),
                    None => break,
                },
            }
        }
        let asked = self.asking.take().map(|asking| asking.request);
        for request in asked.into_iter().chain(self.form.take().map(|(_, request)| request)) {
            rpc::cancel(&request);
        }
        let cancelled = acp::PromptResponse::new(StopReason::Cancelled);
        self.prompts.drain().for_each(|(_, (request, _))| rpc::respond(&request, &cancelled));
        for (_, (request, _)) in self.commands.drain().chain(self.mode_changes.drain()) {
            rpc::fail(&request, anyhow::anyhow!("the session closed first"));
        }
        is_open
    }

    /// Opens the session again for the first request that needs it. False if the editor closes it.
    async fn wake_on_request(
        &mut self,
        opener: &SessionOpener,
        params: &OpenParams,
        requests: &mut UnboundedReceiver<EditorRequest>,
    ) -> bool {
        while let Some(request) = requests.recv().await {
            let id = match &request {
                EditorRequest::Prompt { request, .. }
                | EditorRequest::SetMode { request, .. }
                | EditorRequest::Command { request, .. } => request,
                EditorRequest::Cancel | EditorRequest::Response { .. } => continue,
                EditorRequest::Close { request } => {
                    self.closers.extend(request.clone());
                    break;
                }
            };
            match opener.open(params.clone(), OpenKind::Resume).await {
                Ok(opened) => {
                    self.client = opened.client;
                    self.show_view();
                    self.handle(request);
                    return true;
                }
                Err(error) => rpc::fail(id, error),
            }
        }
        false
    }

    fn handle(&mut self, request: EditorRequest) {
        match request {
            EditorRequest::Prompt { request, input } => {
                match check_waiting_limit(self.prompts.len().saturating_sub(1)) {
                    Ok(()) => drop(
                        self.prompts.insert(self.client.send(Op::Queue(input)), (request, false)),
                    ),
                    Err(error) => rpc::fail(&request, error),
                }
            }
            EditorRequest::Cancel => self.cancel(),
            EditorRequest::SetMode { request, mode, response } => {
                self.mode_changes.insert(self.client.send(Op::SetMode(mode)), (request, response));
            }
            EditorRequest::Command { request, line, response } => {
                match check_waiting_limit(self.commands.len()) {
                    Ok(()) => drop(
                        self.commands
                            .insert(self.client.send(Op::Queue(line.into())), (request, response)),
                    ),
                    Err(error) => rpc::fail(&request, error),
                }
            }
            EditorRequest::Response { id, result } => self.take_response(&id, &result),
            EditorRequest::Close { request } => {
                // An editor that goes without a word has not meant to interrupt anything.
                let how = if request.is_some() { Op::Detach } else { Op::HangUp };
                self.closers.extend(request);
                // The session stops if it is the editor's own, and otherwise runs on.
                self.prompts.values_mut().for_each(|(_, is_cancelled)| *is_cancelled = true);
                self.client.send(how);
            }
        }
    }

    fn cancel(&mut self) {
        self.prompts.values_mut().for_each(|(_, is_cancelled)| *is_cancelled = true);
        self.client.send(Op::Interrupt);
    }

    fn on_message(&mut self, message: ServerMessage) {
        match message {
            ServerMessage::Event(envelope) => self.show(&envelope),
            ServerMessage::Reply(id, reply) => match (self.mode_changes.remove(&id), reply) {
                (Some((request, response)), Ok(_)) => self.respond(&request, response),
                (Some((request, _)), Err(refusal)) => rpc::fail(&request, refusal),
                (None, Err(refusal)) => self.finish(id, &TurnEnd::Failed(refusal)),
                (None, Ok(_)) => {}
            },
        }
    }

    fn respond(&self, request: &Value, response: OwedResponse) {
        let status = &self.client.view.status;
        let result = match response {
            OwedResponse::Nothing => json!({}),
            OwedResponse::Pickers => {
                json!({"configOptions": options::pickers(status, &self.updates.models)})
            }
            OwedResponse::Title => json!({"title": status.name}),
        };
        rpc::respond(request, result);
    }

    fn show_view(&mut self) {
        let view = &self.client.view;
        if std::mem::replace(&mut self.uuid, view.status.uuid.clone()) != view.status.uuid {
            self.updates.remark(&format!("This thread now runs {}.", view.status.name));
            let thread = &self.updates.session_id.0;
            if !view.status.incognito
                && let Err(error) = threads::note_move(&self.paths, thread, &self.uuid)
            {
                let warning = format!("Reopening it will load the earlier session: {error:#}");
                self.updates.notice(NoticeLevel::Warning, &warning);
            }
        }
        self.updates.status(&view.status);
        view.notices_on_arrival()
            .iter()
            .for_each(|(level, text)| self.updates.notice(*level, text));
        self.updates.commands(&view.commands);
        view.ask.clone().inspect(|ask| self.ask(ask));
    }

    fn show(&mut self, NumberedEvent { event, turn, .. }: &NumberedEvent) {
        let own = self.client.requests.client;
        match event {
            Event::Replaced(_) => self.show_view(),
            Event::Status(status) => self.updates.status(status),
            Event::Commands(commands) => self.updates.commands(commands),
            Event::Started => self.is_own_input = turn.is_some_and(|id| id.client == own),
            Event::Joined(id) => self.is_own_input = id.client == own,
            Event::Command(typed) if !self.is_own_input => self.updates.quote(typed.clone().into()),
            Event::Message { message, is_echo: false } if !self.is_own_input => {
                self.updates.request(message);
            }
            Event::Text(text) => self.updates.say(text),
            Event::Reasoning(text) => self.updates.think(text),
            // The protocol cannot take text back.
            Event::Retracted { had_text: true } => {
                self.updates.remark("The reply above broke off, and does not count.");
            }
            Event::ToolStarted(info) => {
                self.updates.send(SessionUpdate::ToolCall(calls::describe(
                    info,
                    ToolCallStatus::InProgress,
                )));
            }
            Event::ToolProgress { id, .. } if let Some(running) = self.client.view.running(id) => {
                self.updates.update_call(calls::progress(running));
            }
            Event::ToolFinished { result, change, .. } => {
                self.updates.update_call(calls::end(result, change.as_deref()));
            }
            Event::Ask(ask) => self.ask(ask),
            Event::AskClosed(_) => self.close_ask(),
            Event::Notice(level, text) => self.updates.notice(*level, text),
            Event::Activity(waiting) if waiting == store::WAITING => {
                self.updates.notice(NoticeLevel::Warning, waiting)
            }
            Event::Report(_) if turn.is_some_and(|id| self.commands.contains_key(&id)) => {}
            Event::Report(report) => self.updates.report(report),
            Event::Returned { inputs, .. } => {
                inputs.iter().for_each(|id| self.finish(*id, &TurnEnd::Interrupted));
            }
            Event::Finished(outcome) => turn.iter().for_each(|id| self.finish(*id, &outcome.end)),
            _ => {}
        }
    }

    fn ask(&mut self, ask: &Ask) {
        if let Some(form) = asks::form(ask, &self.updates.session_id).filter(|_| self.shows_forms) {
            self.form = Some((ask.id, rpc::request("elicitation/create", form)));
            return;
        }
        let Some(offer) = PermissionRequest::of(ask) else {
            let title = &ask.question.title;
            let is_own = |turn: &TurnView| turn.id.client == self.client.requests.client;
            if !self.client.view.turn.as_ref().is_some_and(is_own) {
                return self.updates.remark(&format!("Answer this with `clyde answer`: {title}"));
            }
            self.updates.remark(&format!("Skipped, since it needs typed text: {title}"));
            self.client.send(Op::Answer { id: ask.id, answer: Answer::No });
            return;
        };
        let is_question = ask.permission.is_none();
        if is_question {
            self.updates.send(SessionUpdate::ToolCall(offer.call.clone()));
        }
        let request =
            rpc::request("session/request_permission", offer.params(&self.updates.session_id));
        self.asking =
            Some(PendingPermission { ask: ask.id, request, offer, is_question, answer: None });
    }

    fn take_response(&mut self, id: &Value, result: &Value) {
        if let Some((id, _)) = self.form.take_if(|(_, request)| request == id) {
            self.client.send(Op::Answer { id, answer: asks::answer_in_form(result) });
            return;
        }
        let Some(asking) = self.asking.as_mut().filter(|asking| asking.request == *id) else {
            return;
        };
        let outcome = rpc::parse(result).ok().map(|it: acp::RequestPermissionResponse| it.outcome);
        let (id, answer) =
            (asking.ask, asking.answer.insert(asking.offer.answer(outcome.as_ref())).clone());
        // This outcome may arrive before the `session/cancel` that it stands for.
        if outcome == Some(acp::RequestPermissionOutcome::Cancelled) {
            self.cancel();
        }
        self.client.send(Op::Answer { id, answer });
    }

    fn close_ask(&mut self) {
        if let Some((_, request)) = self.form.take() {
            rpc::cancel(&request);
        }
        let Some(asking) = self.asking.take() else { return };
        if asking.answer.is_none() {
            rpc::cancel(&asking.request);
        }
        // An answer from another client is unknown here, so it counts as a yes until the call ends.
        let is_yes = asking.answer.is_none_or(|answer| answer != Answer::No);
        let status = match (is_yes, asking.is_question) {
            (true, true) => ToolCallStatus::Completed,
            (true, false) => ToolCallStatus::InProgress,
            (false, _) => ToolCallStatus::Failed,
        };
        self.updates.update_call(calls::status(asking.offer.call.tool_call_id, status));
    }

    fn finish(&mut self, prompt: RequestId, end: &TurnEnd) {
        if let Some((request, response)) = self.commands.remove(&prompt) {
            return match end {
                TurnEnd::Done => self.respond(&request, response),
                TurnEnd::Failed(failure) => rpc::fail(&request, failure.clone()),
                _ => rpc::fail(&request, anyhow::anyhow!("it was cancelled, so nothing changed")),
            };
        }
        let Some((request, is_cancelled)) = self.prompts.remove(&prompt) else { return };
        let reason = match end {
            _ if is_cancelled => StopReason::Cancelled,
            TurnEnd::Interrupted => StopReason::Cancelled,
            TurnEnd::Done | TurnEnd::Limit(TurnLimit::Cost | TurnLimit::Time, _) => {
                StopReason::EndTurn
            }
            TurnEnd::Limit(
                TurnLimit::Turns | TurnLimit::Stuck | TurnLimit::StructuredOutput,
                _,
            ) => StopReason::MaxTurnRequests,
            TurnEnd::Limit(TurnLimit::OutputTokens, _) => StopReason::MaxTokens,
            TurnEnd::Refused(_) => StopReason::Refusal,
            TurnEnd::Failed(failure) => return rpc::fail(&request, failure.clone()),
        };
        end.problem().inspect(|problem| self.updates.remark(problem));
        rpc::respond(&request, acp::PromptResponse::new(reason));
    }
}
