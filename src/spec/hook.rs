//! Hooks, and the tables in which Claude Code, Gemini CLI, Cursor and Copilot declare them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{LayerName, Origin, Seconds, SettingError, tree};

const MAX_HOOKS: usize = 1_000;
/// A matcher is limited because each hook under it holds a copy.
const MAX_MATCHER_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookPoint {
    #[default]
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    PermissionRequest,
    Notification,
    Stop,
    SubagentStop,
    PreCompact,
    SessionEnd,
    UserPromptExpansion,
    PostToolBatch,
    PermissionDenied,
    StopFailure,
    Interrupt,
    SubagentStart,
    PostCompact,
    PreModelSwitch,
    PostModelSwitch,
    InstructionsLoaded,
    CwdChanged,
    DirectoryAdded,
    Elicitation,
    ElicitationResult,
    Setup,
    ConfigChange,
    FileChanged,
    PreSkillShellCommand,
    TaskCreated,
    TaskCompleted,
    TeammateIdle,
    WorktreeCreate,
}

/// What a hook's `command` holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookKind {
    #[default]
    Command,
    /// A question for the model.
    Prompt,
    /// A question for a sub-agent that can only read.
    Agent,
    /// A tool of the MCP server in `server`.
    McpTool,
    /// An address that the event is posted to.
    Http,
    /// The id of a function in the program that drives the session.
    Callback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    Continue,
    Block,
}

/// The agent that a hook was written for, which decides what it reads on stdin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HookDialect {
    #[default]
    Claude,
    Gemini,
    Cursor,
    Copilot,
}

/// A field at its default is not written, so that a new field leaves trusted hooks trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    pub event: HookPoint,
    /// Names separated by `|` or commas, or a regular expression. Empty matches everything.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub matcher: String,
    pub command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Seconds>,
    /// A permission rule that the call must match as well.
    #[serde(default, rename = "if", skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// Nothing waits for the hook, so its reply can only add context.
    #[serde(default, rename = "async", skip_serializing_if = "std::ops::Not::not")]
    pub in_background: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The agent and its name for the event, unless it is Claude Code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written_for: Option<(HookDialect, String)>,
    #[serde(default, rename = "type", skip_serializing_if = "is_default")]
    pub kind: HookKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    /// The variables that its headers may name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed_env_vars: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: Option<OnFailure>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub once: bool,
    /// The hook runs in the background, and its exit code 2 sets the model to work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub async_rewake: bool,
    /// A model's no is told to the agent, and does not end the turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub continue_on_block: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub server: Option<String>,
    /// The arguments of an MCP tool, in which `${a.b}` is that field of the event.
    #[serde(default, skip_serializing_if = "is_default")]
    pub input: Option<Value>,
    /// The hook comes with a plugin, a skill or an agent type.
    #[serde(skip)]
    pub is_bundled: bool,
    /// The hook may stop something, but neither allow it nor add context.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_guards: bool,
    #[serde(skip)]
    pub origin: Origin,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

use HookDialect::{Claude, Copilot, Cursor, Gemini};
use HookPoint::*;

/// An event's name, what it is here, whose it is, and the tools that the name itself selects.
pub(super) const EVENTS: &[(&str, HookPoint, HookDialect, &str)] = &[
    ("SessionStart", SessionStart, Claude, ""),
    ("UserPromptSubmit", UserPromptSubmit, Claude, ""),
    ("PreToolUse", PreToolUse, Claude, ""),
    ("PostToolUse", PostToolUse, Claude, ""),
    ("PostToolUseFailure", PostToolUseFailure, Claude, ""),
    ("PermissionRequest", PermissionRequest, Claude, ""),
    ("Notification", Notification, Claude, ""),
    ("Stop", Stop, Claude, ""),
    ("SubagentStop", SubagentStop, Claude, ""),
    ("PreCompact", PreCompact, Claude, ""),
    ("SessionEnd", SessionEnd, Claude, ""),
    ("UserPromptExpansion", UserPromptExpansion, Claude, ""),
    ("PostToolBatch", PostToolBatch, Claude, ""),
    ("PermissionDenied", PermissionDenied, Claude, ""),
    ("StopFailure", StopFailure, Claude, ""),
    ("Interrupt", Interrupt, Claude, ""),
    ("SubagentStart", SubagentStart, Claude, ""),
    ("PostCompact", PostCompact, Claude, ""),
    ("PreModelSwitch", PreModelSwitch, Claude, ""),
    ("PostModelSwitch", PostModelSwitch, Claude, ""),
    ("InstructionsLoaded", InstructionsLoaded, Claude, ""),
    ("CwdChanged", CwdChanged, Claude, ""),
    ("DirectoryAdded", DirectoryAdded, Claude, ""),
    ("Elicitation", Elicitation, Claude, ""),
    ("ElicitationResult", ElicitationResult, Claude, ""),
    ("Setup", Setup, Claude, ""),
    ("ConfigChange", ConfigChange, Claude, ""),
    ("FileChanged", FileChanged, Claude, ""),
    ("PreSkillShellCommand", PreSkillShellCommand, Claude, ""),
    ("TaskCreated", TaskCreated, Claude, ""),
    ("TaskCompleted", TaskCompleted, Claude, ""),
    ("TeammateIdle", TeammateIdle, Claude, ""),
    ("WorktreeCreate", WorktreeCreate, Claude, ""),
    ("BeforeTool", PreToolUse, Gemini, ""),
    ("AfterTool", PostToolUse, Gemini, ""),
    ("BeforeAgent", UserPromptSubmit, Gemini, ""),
    ("AfterAgent", Stop, Gemini, ""),
    ("PreCompress", PreCompact, Gemini, ""),
    ("beforeShellExecution", PreToolUse, Cursor, "Bash"),
    ("afterShellExecution", PostToolUse, Cursor, "Bash"),
    ("beforeMCPExecution", PreToolUse, Cursor, "^mcp__"),
    ("afterMCPExecution", PostToolUse, Cursor, "^mcp__"),
    ("beforeReadFile", PreToolUse, Cursor, "Read"),
    ("afterFileEdit", PostToolUse, Cursor, "Write|Edit|NotebookEdit"),
    ("beforeSubmitPrompt", UserPromptSubmit, Cursor, ""),
    ("stop", Stop, Cursor, ""),
    ("postToolUseFailure", PostToolUseFailure, Cursor, ""),
    ("preCompact", PreCompact, Cursor, ""),
    // Cursor has these names too. Its hooks have a `command`, where Copilot's have `bash`.
    ("preToolUse", PreToolUse, Copilot, ""),
    ("postToolUse", PostToolUse, Copilot, ""),
    ("sessionStart", SessionStart, Copilot, ""),
    ("sessionEnd", SessionEnd, Copilot, ""),
    ("subagentStop", SubagentStop, Copilot, ""),
    ("userPromptSubmitted", UserPromptSubmit, Copilot, ""),
    ("agentStop", Stop, Copilot, ""),
];

/// What one of Claude Code's events is here, if it is anything.
pub fn claude_event(name: &str) -> Option<HookPoint> {
    EVENTS.iter().find(|event| (event.0, event.2) == (name, Claude)).map(|event| event.1)
}

impl HookPoint {
    /// The events at which a hook can stop what the model or the user is about to do.
    pub const GUARDS: [Self; 8] = [
        PreToolUse,
        PermissionRequest,
        UserPromptSubmit,
        UserPromptExpansion,
        PreSkillShellCommand,
        PreModelSwitch,
        ConfigChange,
        TaskCreated,
    ];

    pub fn is_guard(self) -> bool {
        Self::GUARDS.contains(&self)
    }

    /// Whether a hook that blocks this event sends an agent back to work.
    pub fn is_stop(self) -> bool {
        matches!(self, Stop | SubagentStop | TaskCompleted | TeammateIdle)
    }

    /// Whether a hook can block this event. The others only report what has happened already.
    pub fn can_block(self) -> bool {
        let is_after_call = matches!(self, PostToolUse | PostToolUseFailure | PostToolBatch);
        let others = matches!(self, PreCompact | Elicitation | ElicitationResult | WorktreeCreate);
        self.is_guard() || self.is_stop() || is_after_call || others
    }
}

impl HookKind {
    /// Whether it needs the session's model or servers.
    pub fn needs_agent(self) -> bool {
        matches!(self, Self::Prompt | Self::Agent | Self::McpTool)
    }

    /// The key under which a file gives the hook's `command`.
    fn key(self) -> &'static str {
        match self {
            Self::Command | Self::Callback => "command",
            Self::Prompt | Self::Agent => "prompt",
            Self::McpTool => "tool",
            Self::Http => "url",
        }
    }
}

impl Hook {
    pub fn dialect(&self) -> HookDialect {
        self.written_for.as_ref().map_or(Claude, |(dialect, _)| *dialect)
    }

    /// Whether it runs where the model's commands do, as in Claude Code, and not in the root.
    pub fn follows_cd(&self) -> bool {
        let is_claudes = self.origin.is_claude_code() || self.origin.layer == LayerName::Flag;
        (is_claudes || self.is_bundled) && self.dialect() == Claude
    }

    /// The event as the hook's own agent calls it.
    pub fn event_name(&self) -> String {
        self.written_for
            .as_ref()
            .map_or_else(|| format!("{:?}", self.event), |(_, name)| name.clone())
    }

    /// The hook as an entry under its event's name, which reads back as this hook.
    pub fn to_entry(&self) -> Value {
        let mut handler = serde_json::json!(self);
        for key in ["event", "writtenFor", "matcher"] {
            tree::take(&mut handler, key);
        }
        // `bash` tells Copilot's hooks from Cursor's, and Gemini's `timeout` would be milliseconds.
        let renamed = [(Copilot, "command", "bash"), (Gemini, "timeout", "timeoutSec")];
        for (_, key, own_key) in renamed.into_iter().filter(|it| it.0 == self.dialect()) {
            if let Some(value) = tree::take(&mut handler, key) {
                handler[own_key] = value;
            }
        }
        if let Some(text) = tree::take(&mut handler, "command") {
            handler[self.kind.key()] = text;
        }
        handler["type"] = serde_json::json!(self.kind);
        serde_json::json!({"matcher": self.matcher, "hooks": [handler]})
    }

    /// The tools that the event itself is about. The matcher then applies to the command or path.
    pub fn implied_tools(&self) -> Option<&'static str> {
        let (_, name) = self.written_for.as_ref()?;
        EVENTS.iter().find(|event| event.0 == name).map(|event| event.3).filter(|t| !t.is_empty())
    }
}

/// Reads a table of events, or a whole file such as a plugin's `hooks.json` that has one under
/// `hooks`. What cannot run here is left out, with a warning where it may be a mistake.
pub fn hooks_from(
    table: &Value,
    origin: &Origin,
    warnings: &mut Vec<SettingError>,
) -> Result<Vec<Hook>, SettingError> {
    let table = table.get("hooks").unwrap_or(table);
    let mut reader = HookReader { origin, warnings, hooks: Vec::new() };
    match table {
        Value::Object(events) => {
            for (name, entries) in events {
                reader
                    .event(name, entries)
                    .map_err(|cause| SettingError::new(&["hooks", name], cause))?;
            }
        }
        // The form that a session's layer is stored in.
        Value::Array(hooks) => {
            for hook in hooks {
                let hook = Hook::deserialize(hook).map_err(|error| {
                    let cause = format!("{error}; list hooks under their event's name");
                    SettingError::new(&["hooks"], cause)
                })?;
                reader.hooks.push(Hook { origin: origin.clone(), ..hook });
            }
        }
        _ => {
            let cause = "expected a table of events, such as PreToolUse";
            return Err(SettingError::new(&["hooks"], cause));
        }
    }
    Ok(reader.hooks)
}

struct HookReader<'a> {
    origin: &'a Origin,
    warnings: &'a mut Vec<SettingError>,
    hooks: Vec<Hook>,
}

impl HookReader<'_> {
    fn event(&mut self, name: &str, entries: &Value) -> Result<(), String> {
        let exact = EVENTS.iter().find(|event| event.0 == name);
        let folded = super::spellings::folded(name);
        let respelled = || EVENTS.iter().find(|event| event.0.eq_ignore_ascii_case(&folded));
        let Some(&(name, event, dialect, _)) = exact.or_else(respelled) else {
            // Other agents have dozens of events. Only what looks like a slip is worth a word.
            let mut names = EVENTS.iter().map(|event| event.0);
            if let Some(meant) = names.find(|known| strsim::damerau_levenshtein(name, known) <= 2) {
                self.warn(name, format!("unknown event; did you mean `{meant}`?"));
            }
            return Ok(());
        };
        let pattern = Hook {
            event,
            written_for: (dialect != Claude).then(|| (dialect, name.into())),
            origin: self.origin.clone(),
            ..Hook::default()
        };
        self.entry(entries, pattern)
    }

    fn entry(&mut self, entry: &Value, mut hook: Hook) -> Result<(), String> {
        if self.hooks.len() == MAX_HOOKS {
            return Err(format!("there are over {MAX_HOOKS} hooks; remove some"));
        }
        if hook.matcher.len() > MAX_MATCHER_BYTES {
            return Err("a matcher is over 16 KiB; shorten it".into());
        }
        let has = |key| entry.get(key).is_some();
        match entry {
            Value::String(command) => self.hooks.push(Hook { command: command.clone(), ..hook }),
            Value::Array(list) => {
                list.iter().try_for_each(|each| self.entry(each, hook.clone()))?
            }
            Value::Object(fields) => {
                if let Some(matcher) = field::<String>(entry, "matcher")? {
                    hook.matcher = matcher;
                }
                if let Some(handlers) = fields.get("hooks") {
                    self.entry(handlers, hook)?;
                } else if ["command", "type", "bash", "matcher"].into_iter().any(has)
                    && !is_shorthand_for_bash(entry, &hook)
                {
                    self.handler(entry, hook)?;
                } else {
                    for (matcher, commands) in fields {
                        self.entry(commands, Hook { matcher: matcher.clone(), ..hook.clone() })?;
                    }
                }
            }
            other => return Err(format!("expected a command, a list or a table, found {other}")),
        }
        Ok(())
    }

    fn handler(&mut self, entry: &Value, mut hook: Hook) -> Result<(), String> {
        let skipped = match field::<HookKind>(entry, "type") {
            _ if entry["shell"] == "powershell" => Some("a PowerShell hook".into()),
            Err(_) => Some(format!("a hook of type `{}`", entry["type"].as_str().unwrap_or("?"))),
            Ok(kind) => {
                hook.kind = kind.unwrap_or_default();
                None
            }
        };
        if let Some(skipped) = skipped {
            self.warn(&hook.event_name(), format!("{skipped} is skipped"));
            return Ok(());
        }
        let bash = field::<String>(entry, "bash")?;
        if let (None, Some((dialect @ Copilot, _))) = (&bash, &mut hook.written_for) {
            *dialect = Cursor;
        }
        hook.command = match bash.or(field(entry, hook.kind.key())?) {
            Some(command) => command,
            None if entry.get("powershell").is_some() => return Ok(()),
            None => return Err(format!("a hook has no `{}`", hook.kind.key())),
        };
        if let Some(arguments) = field::<Vec<String>>(entry, "args")? {
            let words = std::iter::once(&hook.command).chain(&arguments);
            hook.command = words.map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
        }
        if let Some(folder) = field::<String>(entry, "cwd")?.filter(|folder| folder != ".") {
            hook.command = format!("cd {} || exit 127\n{}", quoted(&folder), hook.command);
        }
        let unit = if hook.dialect() == Gemini { 0.001 } else { 1.0 };
        let timeout = field::<Seconds>(entry, "timeout")?.map(|time| Seconds(time.0 * unit));
        hook.timeout = field(entry, "timeoutSec")?.or(timeout);
        hook.condition = field(entry, "if")?;
        hook.async_rewake = field(entry, "asyncRewake")?.unwrap_or(false);
        hook.in_background = hook.async_rewake || field(entry, "async")? == Some(true);
        hook.continue_on_block = field(entry, "continueOnBlock")?.unwrap_or(false);
        if hook.kind == HookKind::McpTool {
            hook.server = Some(field(entry, "server")?.ok_or("a hook has no `server`")?);
            hook.input = field(entry, "input")?;
        }
        hook.headers = field(entry, "headers")?.unwrap_or_default();
        hook.allowed_env_vars = field(entry, "allowedEnvVars")?.unwrap_or_default();
        hook.model = field(entry, "model")?;
        hook.on_failure = field(entry, "onFailure")?;
        hook.once = field(entry, "once")?.unwrap_or(false);
        hook.env = field(entry, "env")?.unwrap_or_default();
        self.hooks.push(hook);
        Ok(())
    }

    fn warn(&mut self, event: &str, cause: String) {
        self.warnings.push(SettingError::new(&["hooks", event], cause));
    }
}

/// `bash` is Copilot's key for the command, but under another agent's event it names the tool.
fn is_shorthand_for_bash(entry: &Value, hook: &Hook) -> bool {
    let is_handler_key = |key: &String| ["command", "type", "matcher"].contains(&key.as_str());
    hook.dialect() == Claude && !tree::entries(Some(entry)).any(|(key, _)| is_handler_key(key))
}

fn field<T: serde::de::DeserializeOwned>(entry: &Value, key: &str) -> Result<Option<T>, String> {
    let read = |value| T::deserialize(value).map_err(|error| format!("`{key}`: {error}"));
    entry.get(key).filter(|value| !value.is_null()).map(read).transpose()
}

/// One shell word, in which only the variables that name the project or the plugin expand.
fn quoted(word: &str) -> String {
    let literal = format!("'{}'", word.replace('\'', r"'\''"));
    ["CLAUDE_PROJECT_DIR", "CLYDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "CLYDE_PLUGIN_ROOT"]
        .iter()
        .fold(literal, |word, name| {
            word.replace(&format!("${{{name}}}"), &format!("'\"${name}\"'"))
        })
}
