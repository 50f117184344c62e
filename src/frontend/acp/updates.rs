//! What a session says, as `session/update` notifications.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use agent_client_protocol_schema::v1::{self as acp, ContentChunk, SessionUpdate, ToolCallStatus};

use super::{calls, options, rpc};
use crate::agent::unwrapped;
use crate::config::Paths;
use crate::conversation::{Block, Message, Role};
use crate::protocol::{
    CallOrigin, CommandInfo, NoticeLevel, SessionStatus, SlashCommandOutput, Todo, TodoStatus,
};
use crate::text::{self, fenced};
use crate::tools::describe_call;

/// An editor has its own prompt, and its own ways of copying and of closing a thread.
const TERMINAL_COMMANDS: &[&str] = &["multiline", "copy", "exit", "transcript", "vim"];

pub struct Updates {
    pub session_id: acp::SessionId,
    /// The last update of each kind that describes a state.
    sent: HashMap<Discriminant<SessionUpdate>, SessionUpdate>,
    pub models: Vec<String>,
    /// The editor has a place for notices outside the conversation.
    shows_notices: bool,
}

impl Updates {
    pub fn new(
        thread: String,
        status: &SessionStatus,
        models: Vec<String>,
        shows_notices: bool,
    ) -> Self {
        let known = [plan(&[]), current_mode(status), pickers(status, &models)]
            .map(|update| (discriminant(&update), update));
        Self { session_id: thread.into(), sent: known.into(), models, shows_notices }
    }

    pub fn send(&self, update: SessionUpdate) {
        rpc::notify(
            "session/update",
            acp::SessionNotification::new(self.session_id.clone(), update),
        );
    }

    pub fn update_call(&self, update: acp::ToolCallUpdate) {
        self.send(SessionUpdate::ToolCallUpdate(update));
    }

    pub fn say(&self, markdown: &str) {
        self.send(SessionUpdate::AgentMessageChunk(ContentChunk::new(markdown.into())));
    }

    /// Shows something as the user's.
    pub fn quote(&self, block: acp::ContentBlock) {
        self.send(SessionUpdate::UserMessageChunk(ContentChunk::new(block)));
    }

    /// Shows a message if the user wrote it.
    pub fn request(&self, message: &Message) {
        if message.is_request() {
            self.quote(message.shown_text().into());
            for block in &message.blocks {
                if let Block::Image(image) = block {
                    self.quote(calls::image(image));
                }
            }
        }
    }

    pub fn think(&self, text: &str) {
        self.send(SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into())));
    }

    /// clyde's own words, set apart from the model's.
    pub fn notice(&self, level: NoticeLevel, text: &str) {
        if !self.shows_notices {
            return self.remark(text);
        }
        let severity = match level {
            NoticeLevel::Info => acp::NoticeSeverity::Info,
            NoticeLevel::Warning => acp::NoticeSeverity::Warning,
            NoticeLevel::Error => acp::NoticeSeverity::Error,
        };
        let text = text::printable(text.trim());
        let (title, more) = text
            .split_once('\n')
            .map_or((&*text, None), |(title, more)| (title, Some(more.to_owned())));
        self.send(SessionUpdate::Notice(acp::Notice::new(severity, title).description(more)));
    }

    /// Shows clyde's own words inside the conversation, where they belong at this place.
    pub fn remark(&self, text: &str) {
        self.say(&format!("\n\n> {}\n\n", literal(text.trim_end()).replace('\n', "  \n> ")));
    }

    pub fn report(&self, report: &SlashCommandOutput) {
        let markdown = match report {
            SlashCommandOutput::Plain(text) => fenced("", text),
            SlashCommandOutput::Diff(text) => fenced("diff", text),
            SlashCommandOutput::Markdown(text) => text.clone(),
        };
        self.say(&format!("{markdown}\n"));
    }

    pub fn commands(&mut self, commands: &[CommandInfo]) {
        let describe = |CommandInfo { name, arguments, description }: &CommandInfo| {
            let hint =
                (!arguments.is_empty()).then(|| acp::UnstructuredCommandInput::new(arguments));
            acp::AvailableCommand::new(name, description)
                .input(hint.map(acp::AvailableCommandInput::Unstructured))
        };
        let offered = commands.iter().filter(|it| !TERMINAL_COMMANDS.contains(&it.name.as_str()));
        let update = acp::AvailableCommandsUpdate::new(offered.map(describe).collect());
        self.send_if_changed(SessionUpdate::AvailableCommandsUpdate(update));
    }

    pub fn status(&mut self, status: &SessionStatus) {
        self.send_if_changed(plan(&status.todos));
        self.send_if_changed(current_mode(status));
        self.send_if_changed(pickers(status, &self.models));
        let info = acp::SessionInfoUpdate::new().title(status.name.clone());
        self.send_if_changed(SessionUpdate::SessionInfoUpdate(info));
        let usage = acp::UsageUpdate::new(status.context_tokens, status.context_window);
        let cost = acp::Cost::new(status.usage.cost, "USD");
        self.send_if_changed(SessionUpdate::UsageUpdate(usage.cost(cost)));
    }

    fn send_if_changed(&mut self, update: SessionUpdate) {
        if self.sent.insert(discriminant(&update), update.clone()).as_ref() != Some(&update) {
            self.send(update);
        }
    }

    pub fn replay(&self, messages: Vec<Arc<Message>>, paths: &Paths, is_in_turn: bool) {
        let mut open_calls = HashMap::new();
        for message in messages {
            self.request(&message);
            for block in &message.blocks {
                match block {
                    Block::Text(text) if message.role == Role::Assistant => self.say(text),
                    Block::Reasoning(thought) if !thought.text.is_empty() => {
                        self.think(&thought.text)
                    }
                    Block::ToolCall(call) => {
                        let info =
                            describe_call(unwrapped(call).into_owned(), CallOrigin::Model, paths);
                        self.send(SessionUpdate::ToolCall(calls::describe(
                            &info,
                            ToolCallStatus::Pending,
                        )));
                        open_calls.insert(call.id.clone(), info.change_asked_for());
                    }
                    Block::ToolResult(result) => {
                        let Some(change) = open_calls.remove(&result.call_id) else { continue };
                        self.update_call(calls::end(
                            result,
                            change.filter(|_| !result.is_error).as_ref(),
                        ));
                    }
                    _ => {}
                }
            }
        }
        // What a crash left without a result will never get one, unless its turn goes on.
        open_calls
            .into_keys()
            .filter(|_| !is_in_turn)
            .for_each(|id| self.update_call(calls::status(id, ToolCallStatus::Failed)));
    }
}

fn plan(todos: &[Todo]) -> SessionUpdate {
    let entry = |todo: &Todo| {
        let status = match todo.status {
            TodoStatus::Pending => acp::PlanEntryStatus::Pending,
            TodoStatus::InProgress => acp::PlanEntryStatus::InProgress,
            TodoStatus::Completed => acp::PlanEntryStatus::Completed,
        };
        acp::PlanEntry::new(&todo.content, acp::PlanEntryPriority::Medium, status)
    };
    SessionUpdate::Plan(acp::Plan::new(todos.iter().map(entry).collect()))
}

fn pickers(status: &SessionStatus, models: &[String]) -> SessionUpdate {
    SessionUpdate::ConfigOptionUpdate(acp::ConfigOptionUpdate::new(options::pickers(
        status, models,
    )))
}

fn current_mode(status: &SessionStatus) -> SessionUpdate {
    SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(status.mode.name()))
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
