//! One open session: the editor's orders go in as ops, and its events come out.

use std::collections::VecDeque;

use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::asks::PermissionRequest;
use super::calls::AcpCalls;
use super::opening::{OpenKind, OpenedSession};
use super::rpc::{self, RpcErrorCode};
use super::updates::{self, Updates};
use crate::agent::{Answer, Ask, Event, Op, SessionStatus, TurnEnd, TurnLimit, UserInput};
use crate::config::Paths;
use crate::frontend::check_waiting_limit;
use crate::sessions::SessionHandle;
use crate::spec::Mode;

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
    },
    /// The editor's response to a request of any thread's.
    Response {
        id: Value,
        result: Value,
    },
    Close {
        request: Option<Value>,
    },
}

pub struct AcpSession {
    ops: UnboundedSender<Op>,
    updates: Updates,
    status: Box<SessionStatus>,
    /// The request of the prompt that is being worked on.
    working: Option<Value>,
    is_cancelled: bool,
    /// Kept here and not in the engine's queue, because each is owed a response of its own.
    waiting: VecDeque<(Value, UserInput)>,
    asking: Option<PendingPermission>,
    has_streamed: bool,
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
    /// Responds to the request that opened the session, and runs until the session has closed.
    pub async fn run(
        request: &Value,
        opened: OpenedSession,
        mut orders: UnboundedReceiver<EditorRequest>,
    ) {
        let OpenedSession {
            start,
            link: SessionHandle { ops, mut events },
            paths,
            status,
            replay,
            early,
        } = opened;
        let mut updates = Updates::new(&status, AcpCalls::new(paths));
        updates.replay(&replay);
        drop(replay);
        let mut response = json!({"modes": updates::modes(&status)});
        if start == OpenKind::New {
            response["sessionId"] = status.uuid.as_str().into();
        }
        rpc::respond(request, Ok(response));
        updates.status(&status);
        let mut thread = Self {
            ops,
            updates,
            status,
            working: None,
            is_cancelled: false,
            waiting: VecDeque::new(),
            asking: None,
            has_streamed: false,
            closers: Vec::new(),
        };
        early.into_iter().for_each(|event| thread.show(event));
        let mut has_editor = true;
        loop {
            tokio::select! {
                biased;
                editor_request = orders.recv(), if has_editor => {
                    has_editor = editor_request.is_some();
                    thread.handle_request(editor_request.unwrap_or(EditorRequest::Close { request: None }));
                }
                event = events.recv() => match event {
                    Some(Event::Closed { .. }) | None => break,
                    Some(event) => thread.show(event),
                },
            }
        }
        thread.cancel();
        thread.finish(TurnEnd::Interrupted);
        thread.closers.iter().for_each(|request| rpc::respond(request, Ok(json!({}))));
    }

    fn apply(&self, op: Op) {
        // A session that has gone ends this thread through its events.
        let _ = self.ops.send(op);
    }

    fn handle_request(&mut self, editor_request: EditorRequest) {
        match editor_request {
            EditorRequest::Prompt { request, input } => {
                if let Err(error) = check_waiting_limit(self.waiting.len()) {
                    return rpc::respond(&request, Err(error.into()));
                }
                self.waiting.push_back((request, input));
                self.start_next();
            }
            EditorRequest::Cancel => self.cancel(),
            EditorRequest::SetMode { request, mode } if updates::is_offered(mode, &self.status) => {
                self.apply(Op::SetMode(mode));
                rpc::respond(&request, Ok(json!({})));
            }
            EditorRequest::SetMode { request, .. } => {
                let why = "only a launch can grant this mode: start clyde with --acp --yolo";
                rpc::respond(&request, Err(RpcErrorCode::InvalidParams.because(why)));
            }
            EditorRequest::Response { id, result } => self.take_response(&id, &result["outcome"]),
            EditorRequest::Close { request } => {
                self.closers.extend(request);
                self.cancel();
                self.apply(Op::Close);
            }
        }
    }

    fn start_next(&mut self) {
        if self.working.is_none()
            && let Some((request, input)) = self.waiting.pop_front()
        {
            (self.working, self.is_cancelled) = (Some(request), false);
            self.apply(Op::Queue(input));
        }
    }

    fn cancel(&mut self) {
        self.is_cancelled = true;
        self.apply(Op::Interrupt);
        for (request, _) in self.waiting.drain(..) {
            rpc::respond(&request, Ok(json!({"stopReason": "cancelled"})));
        }
    }

    fn show(&mut self, event: Event) {
        match event {
            Event::Opened { status, commands, .. } => {
                if status.uuid != self.status.uuid {
                    self.updates.notice(&format!("This thread now runs {}.", status.name));
                    if let Ok(paths) = Paths::find(&status.cwd) {
                        self.updates.calls.paths = paths;
                    }
                }
                self.updates.commands(&commands);
                self.show(Event::Status(status));
            }
            Event::Status(status) => {
                self.updates.status(&status);
                self.status = status;
            }
            Event::Commands(commands) => self.updates.commands(&commands),
            Event::Text(text) => {
                self.has_streamed = true;
                self.updates.say(&text);
            }
            Event::Reasoning(text) => self.updates.think(&text),
            Event::Message(_) => self.has_streamed = false,
            // The protocol cannot take text back.
            Event::Retracted if self.has_streamed => {
                self.has_streamed = false;
                self.updates.notice("The reply above broke off, and does not count.");
            }
            Event::ToolStarted { call, .. } => {
                self.updates.send("tool_call", self.updates.calls.describe(&call, "in_progress"));
            }
            Event::ToolProgress { id, text } => {
                let update = self.updates.calls.progress(&id, &text);
                self.updates.send("tool_call_update", update);
            }
            Event::ToolFinished { result, change, .. } => {
                let update = self.updates.calls.end(&result, change.as_deref());
                self.updates.send("tool_call_update", update);
            }
            Event::Ask { id, ask } => self.ask(id, &ask),
            Event::AskClosed { id } => self.close_ask(id),
            Event::Notice { text, .. } => self.updates.notice(&text),
            Event::Report(report) => self.updates.report(&report),
            Event::Finished(outcome) => self.finish(outcome.end),
            _ => {}
        }
    }

    fn ask(&mut self, id: u64, ask: &Ask) {
        let offer = match ask {
            Ask::Permission(permission) => {
                PermissionRequest::of_permission(permission, &self.updates.calls)
            }
            Ask::Question(question) => {
                let Some(offer) = PermissionRequest::of_question(question) else {
                    let title = &question.title;
                    self.updates.notice(&format!("Skipped, since it needs typed text: {title}"));
                    return self.apply(Op::Answer { id, answer: Answer::No });
                };
                self.updates.send("tool_call", offer.call.clone());
                offer
            }
        };
        let params = offer.params(&self.updates.session_id);
        let request = rpc::request("session/request_permission", params);
        let is_question = matches!(ask, Ask::Question(_));
        self.asking =
            Some(PendingPermission { ask: id, request, offer, is_question, answer: None });
    }

    fn take_response(&mut self, id: &Value, outcome: &Value) {
        let Some(asking) = self.asking.as_mut().filter(|asking| asking.request == *id) else {
            return;
        };
        let answer = asking.answer.insert(asking.offer.answer(outcome)).clone();
        let id = asking.ask;
        // This outcome may arrive before the `session/cancel` that it stands for.
        if outcome["outcome"] == "cancelled" {
            self.cancel();
        }
        self.apply(Op::Answer { id, answer });
    }

    fn close_ask(&mut self, id: u64) {
        let Some(asking) = self.asking.take_if(|asking| asking.ask == id) else { return };
        if asking.answer.is_none() {
            rpc::notify("$/cancel_request", json!({"requestId": asking.request}));
        }
        let is_yes = asking.answer.is_some_and(|answer| answer != Answer::No);
        let status = match (is_yes, asking.is_question) {
            (true, true) => "completed",
            (true, false) => "in_progress",
            (false, _) => "failed",
        };
        let update = json!({"toolCallId": asking.offer.call["toolCallId"], "status": status});
        self.updates.send("tool_call_update", update);
    }

    fn finish(&mut self, end: TurnEnd) {
        let reason = match &end {
            _ if self.is_cancelled => Ok("cancelled"),
            TurnEnd::Interrupted => Ok("cancelled"),
            TurnEnd::Done | TurnEnd::Limit(TurnLimit::Cost | TurnLimit::Time, _) => Ok("end_turn"),
            TurnEnd::Limit(TurnLimit::Turns | TurnLimit::Stuck, _) => Ok("max_turn_requests"),
            TurnEnd::Limit(TurnLimit::OutputTokens, _) => Ok("max_tokens"),
            TurnEnd::Refused(_) => Ok("refusal"),
            TurnEnd::Failed(why) => Err(RpcErrorCode::Failed.because(why)),
        };
        if let Some(problem) = end.problem().filter(|_| reason.is_ok()) {
            self.updates.notice(problem);
        }
        if let Some(request) = self.working.take() {
            rpc::respond(&request, reason.map(|reason| json!({"stopReason": reason})));
        }
        self.start_next();
    }
}
