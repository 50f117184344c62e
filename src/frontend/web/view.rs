//! All that the page shows of one session. The server keeps it, so a page can come and go.

use anyhow::Result;
use serde_json::{Value, json};

use super::auth::secret;
use crate::agent::{Ask, CommandInfo, Event, NoticeLevel, Report, SessionStatus, TurnEnd};
use crate::conversation::Usage;
use crate::frontend::menu::Menu;
use crate::sessions::archive::html::{self, HtmlRows, RowKind};
use crate::sessions::archive::transcript;
use crate::sessions::display;
use crate::store::{Session, Store};
use crate::tools::Preview;
use crate::tools::builtin::TODOS;

const MAX_ROWS: usize = 1_000;
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct PageView {
    pub status: Box<SessionStatus>,
    /// Whether the session runs in this server.
    pub is_open: bool,
    pub is_busy: bool,
    pub card: Option<AskCard>,
    rows: HtmlRows,
    /// Changes when the rows are replaced.
    edition: u64,
    /// The process that has a stored session open.
    holder: Option<u32>,
    activity: Option<String>,
    commands: Vec<CommandInfo>,
    /// What was said before the session opened, such as warnings about its settings.
    early_notices: Vec<(NoticeLevel, String)>,
    /// A command that was shown when it was sent.
    echoed: Option<String>,
    /// Texts for the prompt, each under a key by which a page takes it only once.
    returned: Vec<(String, String)>,
}

/// An ask that waits for its answer.
pub struct AskCard {
    /// Unlike the ask's id, this is never used again, so a stale page cannot answer a later ask.
    pub key: String,
    pub ask: u64,
    pub menu: Menu,
    html: String,
}

/// What one connection has been sent.
#[derive(Default)]
pub struct SentState {
    rows: Option<(u64, u64)>,
    parts: serde_json::Map<String, Value>,
    card: Option<Option<String>>,
}

impl PageView {
    pub fn stored(store: &Store, session: &Session) -> Result<Self> {
        let mut rows = HtmlRows::of(session);
        // A row takes at most two messages. With one too many, the page says that there are more.
        for item in transcript::latest(store, session, 2 * (MAX_ROWS + 2))? {
            rows.add_content(&item.content);
        }
        rows.keep_last(MAX_ROWS, MAX_BYTES);
        let mut usage = Usage::default();
        store.usage_of(&session.uuid)?.into_values().for_each(|spent| usage += spent);
        let todos = store.window(session.head)?.state.remove(TODOS);
        let status = Box::new(SessionStatus {
            name: session.name.clone(),
            uuid: session.uuid.clone(),
            profile: session.setup.profile.clone(),
            model: session.setup.model.clone(),
            todos: todos.and_then(|todos| serde_json::from_value(todos).ok()).unwrap_or_default(),
            usage,
            ..SessionStatus::default()
        });
        Ok(Self { status, rows, holder: session.running, ..Self::default() })
    }

    pub fn apply(&mut self, event: Event) {
        if !matches!(event, Event::Status(_)) {
            self.activity = None;
        }
        match event {
            Event::Opened { status, history, commands } => {
                self.rows = HtmlRows::in_folder(&status.cwd);
                (self.status, self.commands, self.is_open) = (status, commands, true);
                self.edition += 1;
                history.iter().for_each(|message| self.rows.add_message(message));
                for (level, text) in std::mem::take(&mut self.early_notices) {
                    self.notice(level, &text);
                }
            }
            Event::Status(status) => self.status = status,
            Event::Commands(commands) => self.commands = commands,
            Event::Started => self.is_busy = true,
            // It was shown when it was sent.
            Event::Command(_) => {}
            Event::Message(message) => {
                let is_echo = |echoed: &mut String| *echoed == message.shown_text();
                if self.echoed.take_if(is_echo).is_none() {
                    self.rows.add_message(&message);
                }
            }
            Event::Text(text) => return self.rows.stream(RowKind::Reply, &text),
            Event::Reasoning(text) => {
                self.activity = Some("Thinking".into());
                return self.rows.stream(RowKind::Reasoning, &text);
            }
            Event::Retracted => self.rows.retract(),
            Event::Activity(activity) => self.activity = Some(activity),
            Event::ToolStarted { call, parent } => self.rows.start_call(&call, parent.is_some()),
            Event::ToolProgress { id, text } => return self.rows.progress(&id, &text),
            Event::ToolFinished { result, change, took } => {
                self.rows.end_call(&result, change.as_deref(), Some(took));
            }
            Event::Ask { id, ask } => {
                let html = self.preview(&ask);
                self.card = Some(AskCard { key: secret(), ask: id, menu: Menu::of(ask), html });
            }
            Event::AskClosed { id } => drop(self.card.take_if(|card| card.ask == id)),
            Event::Notice { level, text } if !self.is_open => {
                self.early_notices.push((level, text))
            }
            Event::Notice { level, text } => self.notice(level, &text),
            Event::Report(report) => self.rows.add(match report {
                Report::Plain(text) => html::output(&text),
                Report::Markdown(text) => html::markdown(&text),
                Report::Diff(text) => html::diff(&text, true),
            }),
            Event::Draft(text) => self.returned.push((secret(), text)),
            Event::Finished(outcome) => {
                (self.is_busy, self.echoed) = (false, None);
                self.rows.retract();
                match outcome.end.problem() {
                    Some(problem) => self.notice(NoticeLevel::Error, problem),
                    None if outcome.end == TurnEnd::Interrupted => {
                        self.notice(NoticeLevel::Info, "Stopped.")
                    }
                    None => {}
                }
            }
            Event::Closed { .. } => self.is_open = false,
        }
        self.rows.keep_last(MAX_ROWS, MAX_BYTES);
    }

    /// Shows a command at once, since most never become a message.
    pub fn note_sent(&mut self, command: Option<&str>) {
        self.returned.clear();
        if let Some(command) = command {
            self.rows.add_request(command);
            self.echoed = Some(command.into());
        }
    }

    /// What has changed since `seen`, which for a new connection is everything.
    pub fn news(&self, seen: &mut SentState) -> Option<Value> {
        let mut news = serde_json::Map::new();
        let now = (self.edition, self.rows.revision());
        let before = seen.rows.replace(now);
        if before != Some(now) {
            let since = before.filter(|(edition, _)| *edition == self.edition).map(|(_, at)| at);
            let changed: Vec<_> = self.rows.changed_since(since.unwrap_or(0)).collect();
            let rows =
                json!({"replace": since.is_none(), "first": self.rows.first(), "changed": changed});
            news.insert("rows".into(), rows);
        }
        let parts = [
            ("session", self.facts()),
            ("commands", json!(self.commands)),
            ("returned", json!(self.returned)),
        ];
        for (name, part) in parts {
            if seen.parts.get(name) != Some(&part) {
                seen.parts.insert(name.into(), part.clone());
                news.insert(name.into(), part);
            }
        }
        let key = self.card.as_ref().map(|card| card.key.clone());
        if seen.card.replace(key.clone()) != Some(key) {
            news.insert("card".into(), json!(self.card.as_ref().map(AskCard::json)));
        }
        (!news.is_empty()).then_some(Value::Object(news))
    }

    fn facts(&self) -> Value {
        let status = &self.status;
        json!({
            "id": status.uuid,
            "name": status.name,
            "profile": status.profile,
            "model": status.model,
            "mode": status.mode,
            "mayBypass": status.may_bypass,
            "contextTokens": status.context_tokens,
            "contextWindow": status.context_window,
            "cost": status.usage.shown_cost(),
            "todos": status.todos,
            "jobs": status.jobs.iter().filter(|job| job.running).count(),
            "waiting": status.waiting,
            "open": self.is_open,
            "holder": self.holder,
            "busy": self.is_busy,
            "activity": self.activity,
        })
    }

    fn notice(&mut self, level: NoticeLevel, text: &str) {
        let class = match level {
            NoticeLevel::Info => "notice",
            NoticeLevel::Warning => "notice warning",
            NoticeLevel::Error => "notice error",
        };
        self.rows.add(format!("<p class=\"{class}\">{}</p>", html::escape(text)));
    }

    fn preview(&self, ask: &Ask) -> String {
        let permission = match ask {
            Ask::Question(question) => return html::markdown(&question.detail),
            Ask::Permission(permission) => permission,
        };
        let action = match &permission.preview {
            Preview::Command(text) | Preview::Text(text) => {
                html::preformatted(&display::escape_command(text))
            }
            Preview::Change(change) => {
                let path = change.path.strip_prefix(&self.status.cwd).unwrap_or(&change.path);
                let path = html::escape(&display::escape_command(&path.to_string_lossy()));
                format!(
                    "<p><code>{path}</code></p>{}",
                    html::diff(&display::escape_invisible(&change.diff()), true)
                )
            }
        };
        format!(
            "{action}<p class=\"notice\">{}</p>",
            html::escape(&display::escape_invisible(&permission.reason))
        )
    }
}

impl AskCard {
    fn json(&self) -> Value {
        json!({
            "key": self.key,
            "html": self.html,
            "question": self.menu.question,
            "isPermission": self.menu.is_permission(),
            "takesText": self.menu.takes_text(),
        })
    }
}
