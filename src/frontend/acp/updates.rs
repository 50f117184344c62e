//! What a session says, as `session/update` notifications.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::calls::AcpCalls;
use super::content::{image_block, text_block};
use super::rpc;
use crate::agent::{CommandInfo, Report, SessionStatus, unwrapped};
use crate::conversation::{Block, Message, Role};
use crate::spec::Mode;
use crate::text::{self, fenced};

/// An editor has its own prompt, and its own ways of copying and of closing a thread.
const TERMINAL_COMMANDS: [&str; 3] = ["multiline", "copy", "exit"];

pub struct Updates {
    pub session_id: String,
    pub calls: AcpCalls,
    /// The last update of each kind that describes a state.
    told: HashMap<&'static str, Value>,
}

impl Updates {
    pub fn new(status: &SessionStatus, calls: AcpCalls) -> Self {
        let told = HashMap::from([
            ("plan", json!({"entries": []})),
            ("current_mode_update", json!({"currentModeId": status.mode.name()})),
        ]);
        Self { session_id: status.uuid.clone(), calls, told }
    }

    pub fn send(&self, kind: &str, mut update: Value) {
        update["sessionUpdate"] = kind.into();
        rpc::notify("session/update", json!({"sessionId": self.session_id, "update": update}));
    }

    pub fn say(&self, markdown: &str) {
        self.send("agent_message_chunk", json!({"content": text_block(markdown)}));
    }

    pub fn think(&self, text: &str) {
        self.send("agent_thought_chunk", json!({"content": text_block(text)}));
    }

    /// clyde's own words, set apart from the model's.
    pub fn notice(&self, text: &str) {
        self.say(&format!("\n\n> {}\n\n", literal(text.trim_end()).replace('\n', "  \n> ")));
    }

    pub fn report(&self, report: &Report) {
        let markdown = match report {
            Report::Plain(text) => fenced("", text),
            Report::Diff(text) => fenced("diff", text),
            Report::Markdown(text) => text.clone(),
        };
        self.say(&format!("{markdown}\n"));
    }

    pub fn commands(&mut self, commands: &[CommandInfo]) {
        let describe = |command: &CommandInfo| {
            let input = (!command.arguments.is_empty()).then(|| json!({"hint": command.arguments}));
            json!({"name": command.name, "description": command.description, "input": input})
        };
        let offered = commands.iter().filter(|it| !TERMINAL_COMMANDS.contains(&it.name.as_str()));
        let offered: Vec<_> = offered.map(describe).collect();
        self.send_if_changed("available_commands_update", json!({"availableCommands": offered}));
    }

    pub fn status(&mut self, status: &SessionStatus) {
        let entries: Vec<_> = (status.todos.iter())
            .map(|todo| json!({"content": todo.content, "status": todo.status, "priority": "medium"}))
            .collect();
        self.send_if_changed("plan", json!({"entries": entries}));
        self.send_if_changed("current_mode_update", json!({"currentModeId": status.mode.name()}));
        self.send_if_changed("session_info_update", json!({"title": status.name}));
        let cost = json!({"amount": status.usage.cost, "currency": "USD"});
        let usage =
            json!({"used": status.context_tokens, "size": status.context_window, "cost": cost});
        self.send_if_changed("usage_update", usage);
    }

    fn send_if_changed(&mut self, kind: &'static str, update: Value) {
        if self.told.get(kind) != Some(&update) {
            self.told.insert(kind, update.clone());
            self.send(kind, update);
        }
    }

    pub fn replay(&mut self, messages: &[Arc<Message>]) {
        let mut open_calls = HashMap::new();
        for message in messages {
            if message.is_request() {
                self.send(
                    "user_message_chunk",
                    json!({"content": text_block(&message.shown_text())}),
                );
            }
            for block in &message.blocks {
                match block {
                    Block::Text(text) if message.role == Role::Assistant => self.say(text),
                    Block::Reasoning(thought) if !thought.text.is_empty() => {
                        self.think(&thought.text)
                    }
                    Block::Image(image) if message.role == Role::User => {
                        self.send("user_message_chunk", json!({"content": image_block(image)}));
                    }
                    Block::ToolCall(call) => {
                        let call = unwrapped(call);
                        self.send("tool_call", self.calls.describe(&call, "pending"));
                        open_calls.insert(call.id.clone(), self.calls.change_asked_for(&call));
                    }
                    Block::ToolResult(result) => {
                        let Some(change) = open_calls.remove(&result.call_id) else { continue };
                        let update =
                            self.calls.end(result, change.filter(|_| !result.is_error).as_ref());
                        self.send("tool_call_update", update);
                    }
                    _ => {}
                }
            }
        }
        // What a crash left without a result will never get one.
        for id in open_calls.keys() {
            self.send("tool_call_update", json!({"toolCallId": id, "status": "failed"}));
        }
    }
}

pub fn modes(status: &SessionStatus) -> Value {
    let describe = |mode: Mode| {
        let (name, description) = match mode {
            Mode::Plan => ("Plan", "Only reads, and then presents a plan"),
            Mode::DontAsk => ("Don't ask", "Denies whatever would need a yes"),
            Mode::Default => ("Default", "Asks before anything that changes things"),
            Mode::AcceptEdits => ("Accept edits", "Edits inside the project need no yes"),
            Mode::AllIn => ("All in", "Asks only for major moves, secrets and outside paths"),
            Mode::BypassPermissions => ("Bypass permissions", "Never asks"),
        };
        json!({"id": mode.name(), "name": name, "description": description})
    };
    let offered = Mode::ALL.into_iter().filter(|mode| is_offered(*mode, status));
    let offered: Vec<_> = offered.map(describe).collect();
    json!({"currentModeId": status.mode.name(), "availableModes": offered})
}

pub fn is_offered(mode: Mode, status: &SessionStatus) -> bool {
    mode != Mode::BypassPermissions || status.may_bypass
}

/// Markdown that shows as exactly this text.
pub fn literal(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text::printable(text).chars() {
        escaped.extend("\\`*_~[]<>&#|".contains(c).then_some('\\'));
        escaped.push(c);
    }
    escaped
}
