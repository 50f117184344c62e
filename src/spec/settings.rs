//! The one schema of every layer. A field's comment is its description in the JSON Schema.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    /// The profile to apply.
    pub profile: Option<String>,
    /// What runs the turns: `clyde`, `claude`, `codex`, or a name under `engines`.
    pub engine: Option<String>,
    /// How other agents are started. Any name but `claude` and `codex` is an ACP agent.
    pub engines: BTreeMap<String, EngineSettings>,
    /// More arguments for the engine's program, as those after `--` are.
    pub engine_args: Vec<String>,
    /// Engines that take over, in order, when a plan's limit is reached or the provider stays down.
    pub fallback_engines: Vec<String>,
    /// `provider:model`, or `haiku`, `sonnet` or `opus`.
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// Use the provider's small model.
    pub fast: bool,
    /// Models that take over, in order, when the provider stays down.
    pub fallback_models: Vec<String>,
    pub providers: BTreeMap<String, ProviderSettings>,
    /// Facts about models, by `provider:model`, over those of the built-in catalogue.
    pub models: BTreeMap<String, ModelSettings>,
    /// Variables that providers read before those of the environment. Commands do not get them.
    pub provider_env: BTreeMap<String, String>,
    /// The address or file from which `models refresh` takes newer facts, or `off`.
    pub catalogue_url: Option<String>,
    pub web_search: WebSearchSettings,

    pub permission_mode: Mode,
    pub permissions: Permissions,
    pub sandbox: Sandbox,
    /// Variables for commands, hooks and servers.
    pub env: BTreeMap<String, String>,
    /// Provider keys that commands, hooks and servers may see, by variable name.
    pub pass_env: Vec<String>,

    /// A style's name, or its text.
    pub output_style: Option<String>,
    pub append_system_prompt: Option<String>,
    pub replace_system_prompt: Option<String>,
    /// Background that the model has throughout the session.
    pub context: Vec<String>,
    /// A JSON Schema, as text, that each turn's answer must fit.
    pub output_schema: Option<String>,

    pub tools: Selection,
    pub skills: Selection,
    pub agents: Selection,
    pub plugins: Selection,
    /// Which of the MCP servers to start.
    pub mcp: Selection,
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// Types of sub-agent by name, each with the keys of an agent file and its `prompt`.
    pub agent_types: BTreeMap<String, serde_json::Value>,
    /// The agent type whose instructions, tools and model the session itself has.
    pub agent: Option<String>,
    /// Folders of plugins to load without installing them.
    pub plugin_dirs: Vec<PathBuf>,
    /// Load no memory files, and only the hooks, servers and plugins of the command line.
    pub bare: bool,
    pub claude_code: ClaudeCodeSettings,

    /// The most model requests in one run.
    pub max_turns: Option<u32>,
    /// The most US dollars that one run may spend.
    pub max_cost: Option<f64>,
    /// The longest that one run may work: seconds, or a time such as `10m`.
    pub time_limit: Option<Seconds>,
    /// With nobody to ask, exit with 1 if anything was denied.
    pub fail_on_denied: bool,
    /// Keep a session running when its terminal closes.
    pub background: bool,
    /// The command that checks a session's work: after a turn that changes files, and at `land`.
    pub verify: Option<String>,
    /// How often a failed check goes back to the model. The default is 3.
    pub attempts: Option<u32>,

    /// The folder of the session database.
    pub store_dir: Option<PathBuf>,
    pub session: SessionSettings,
    pub checkpoints: CheckpointSettings,
    pub worktrees: WorktreeSettings,
    pub kubernetes: KubernetesSettings,
    pub checks: CheckSettings,
    pub data: DataSettings,
    pub map: MapSettings,
    pub auto_refine: AutoRefine,
    pub terminal: TerminalSettings,
    pub bonnie: BonnieSettings,
    /// A command whose output is shown under the prompt. It reads the session's state as JSON.
    pub status_line: Option<String>,
    #[serde(rename = "update_channel")]
    pub update_channel: UpdateChannel,
    /// Turns off the daily check for a newer version.
    pub no_update_check: bool,
}

/// The engines that need no entry in `engines`, with the built-in loop first.
pub const KNOWN_ENGINES: [&str; 3] = ["clyde", "claude", "codex"];

impl Settings {
    /// `None` for the built-in loop.
    pub fn other_engine(&self) -> Option<&str> {
        self.engine.as_deref().filter(|name| *name != KNOWN_ENGINES[0])
    }

    pub fn engine_names(&self) -> impl Iterator<Item = &str> {
        let declared = self.engines.keys().map(String::as_str);
        KNOWN_ENGINES.into_iter().chain(declared.filter(|name| !KNOWN_ENGINES.contains(name)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct EngineSettings {
    /// The program. The default is the engine's name.
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// This ACP agent is set up to ask before every call, so clyde can keep rules for it.
    pub asks_first: bool,
    /// False lets the agent's commands use `sudo`, and leaves a rewind unsure of what they wrote.
    pub watch_writes: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    #[serde(alias = "hold", alias = "manual")]
    Default,
    AcceptEdits,
    Plan,
    AllIn,
    DontAsk,
    BypassPermissions,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::AcceptEdits => "acceptEdits",
            Self::Plan => "plan",
            Self::AllIn => "allIn",
            Self::DontAsk => "dontAsk",
            Self::BypassPermissions => "bypassPermissions",
        }
    }

    /// The mode that Shift+Tab moves to.
    pub fn next(self) -> Self {
        match self {
            Self::Default => Self::AcceptEdits,
            Self::AcceptEdits => Self::Plan,
            Self::Plan => Self::AllIn,
            Self::AllIn | Self::DontAsk | Self::BypassPermissions => Self::Default,
        }
    }
}

/// How hard the model thinks. A model that lacks a level gets the nearest that it has.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Off,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Seconds(pub f64);

/// The names to keep, in any case, where `*` matches any run of characters. Unset keeps all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Selection(pub Option<Vec<String>>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Permissions {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub additional_directories: Vec<PathBuf>,
    pub disable_bypass_permissions_mode: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Sandbox {
    pub enabled: bool,
    pub network: bool,
    /// More folders that commands may write to.
    pub writable: Vec<PathBuf>,
    /// Commands that may run outside the sandbox without a yes, as `Bash(…)` rules.
    pub unconfined: Vec<String>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self { enabled: true, network: true, writable: Vec::new(), unconfined: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Anthropic,
    Responses,
    Chat,
    Gemini,
    Ollama,
}

/// Whose departures from a protocol's common ground a server shares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    Common,
    Anthropic,
    OpenAi,
    OpenRouter,
    DeepSeek,
    Mistral,
    Groq,
    Zai,
    Moonshot,
    Together,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CacheTtl {
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    OneHour,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ProviderSettings {
    pub protocol: Option<Protocol>,
    pub dialect: Option<Dialect>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    /// Prints a key. It runs again when the key is refused.
    pub api_key_command: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// The model of `--fast`.
    pub small_model: Option<String>,
    pub max_retries: Option<u32>,
    /// How long a reply may stay silent.
    pub idle_timeout: Option<Seconds>,
    /// How long Claude's prompts stay in the cache.
    pub cache_ttl: Option<CacheTtl>,
    /// The region of Bedrock or Vertex.
    pub region: Option<String>,
    /// The AWS profile of Bedrock.
    pub profile: Option<String>,
    /// The Google Cloud project of Vertex.
    pub project: Option<String>,
    /// The name of the Azure resource.
    pub resource: Option<String>,
    /// Where to sign in with ChatGPT, if OpenAI is reached through a relay.
    pub sign_in_url: Option<String>,
}

/// The service that WebSearch uses where the model's provider has no search of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WebSearchSettings {
    pub service: Option<SearchService>,
    pub url: Option<String>,
    pub api_key_env: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchService {
    Brave,
    Tavily,
    Searxng,
}

impl WebSearchSettings {
    pub fn key_variable(&self) -> Option<&str> {
        self.api_key_env.as_deref().or(match self.service? {
            SearchService::Brave => Some("BRAVE_API_KEY"),
            SearchService::Tavily => Some("TAVILY_API_KEY"),
            SearchService::Searxng => None,
        })
    }
}

/// Prices are US dollars for a million tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ModelSettings {
    /// The model that this name stands for, as a deployment's or a gateway's name does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_as: Option<String>,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub cache_read_price: Option<f64>,
    pub cache_write_price: Option<f64>,
    pub vision: Option<bool>,
    pub reasoning: Option<bool>,
}

/// A server in Claude Code's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct McpServer {
    /// `stdio`, `http` or `sse`.
    #[serde(rename = "type")]
    pub transport: Option<String>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    pub http_url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// The longest that one call may take, in milliseconds.
    pub timeout: Option<u64>,
    /// A client registered beforehand: `clientId`, `clientSecret`, `callbackPort`, `scopes`.
    pub oauth: Option<serde_json::Value>,
    pub disabled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SessionSettings {
    pub trace: bool,
    pub auto_compact: bool,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self { trace: true, auto_compact: true }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CheckpointSettings {
    /// Past this size the oldest checkpoints are dropped.
    pub max_megabytes: u64,
}

impl Default for CheckpointSettings {
    fn default() -> Self {
        Self { max_megabytes: 2048 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WorktreeSettings {
    /// The commit or branch that a new worktree starts clean from, in place of the parent's files.
    pub base: Option<String>,
    /// The name of its branch, in which `{name}` stands for the session's. The default is `clyde/{name}`.
    pub branch: Option<String>,
    /// Ignored files to copy into a new worktree, as gitignore patterns.
    pub copy: Vec<String>,
    /// A command to run in a new worktree.
    pub setup: Option<String>,
    /// How many days the trash keeps the ignored files of a deleted worktree.
    pub trash_days: u16,
}

impl Default for WorktreeSettings {
    fn default() -> Self {
        Self { base: None, branch: None, copy: Vec::new(), setup: None, trash_days: 14 }
    }
}

/// Where and how `up --on kubernetes` runs a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct KubernetesSettings {
    /// The default is kubectl's current one.
    pub context: Option<String>,
    /// The default is the context's.
    pub namespace: Option<String>,
    /// An image with this version of clyde, git, bash and the project's tools.
    pub image: Option<String>,
    /// The Secret whose entries become the pod's variables, such as `ANTHROPIC_API_KEY`.
    pub secret: Option<String>,
    /// The container's `requests` and `limits`.
    pub resources: Option<BTreeMap<String, serde_json::Value>>,
    /// How long a pod may work and then hold its results. The default is `24h`.
    pub deadline: Option<Seconds>,
    /// The `metadata` and `spec` that each pod starts from. Its container is named `clyde`.
    pub pod_template: Option<BTreeMap<String, serde_json::Value>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CheckSettings {
    pub enabled: bool,
    /// A command to run after an edit, by file pattern.
    pub commands: BTreeMap<String, String>,
}

impl Default for CheckSettings {
    fn default() -> Self {
        Self { enabled: true, commands: BTreeMap::new() }
    }
}

/// What is read of Claude Code's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaudeCodeSettings {
    /// Off, only the guards in its settings hold.
    pub enabled: bool,
    /// Whose files to read: `user`, `project` and `local`.
    pub sources: Selection,
    /// Off, the hooks of its settings and plugins do not run, nor does its status line.
    pub hooks: bool,
    /// Which of the plugins that it has installed to load, by `NAME@MARKETPLACE`.
    pub plugins: BTreeMap<String, bool>,
    /// Memory files to leave out, as globs of their whole paths.
    pub memory_excludes: Vec<String>,
    /// Read the notes that it has kept on this project.
    pub auto_memory: bool,
    /// Off, `allIn` asks as `default` does.
    pub auto_mode: bool,
    /// Off, the commands that a skill marks with `!` are not run.
    pub skill_commands: bool,
    /// Skills that do not load.
    pub disabled_skills: Vec<String>,
    /// Skills that only you can start.
    pub user_only_skills: Vec<String>,
    /// MCP servers that do not start, by command line or address, where `*` matches anything.
    pub denied_servers: Vec<String>,
}

impl Default for ClaudeCodeSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            sources: Selection::default(),
            hooks: true,
            plugins: BTreeMap::new(),
            memory_excludes: Vec::new(),
            auto_memory: true,
            auto_mode: true,
            skill_commands: true,
            disabled_skills: Vec::new(),
            user_only_skills: Vec::new(),
            denied_servers: Vec::new(),
        }
    }
}

/// Limits on one data query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DataSettings {
    pub timeout_seconds: u64,
    /// The most memory that it may use.
    pub max_megabytes: u64,
}

impl Default for DataSettings {
    fn default() -> Self {
        Self { timeout_seconds: 60, max_megabytes: 2_048 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MapSettings {
    pub enabled: bool,
}

impl Default for MapSettings {
    fn default() -> Self {
        Self { enabled: true }
    }
}

/// When the notes are reviewed without being asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AutoRefine {
    #[default]
    Off,
    BeforeCompaction,
    Every10Turns,
    Every25Turns,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BonnieSettings {
    /// The host, with any port, under which your own HTTPS proxy serves `clyde bonnie`.
    pub proxy_host: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TerminalSettings {
    pub hide_reasoning: bool,
    /// No bell or notification when a long turn ends or needs a yes.
    pub quiet: bool,
    /// Plain lines with no redrawing, for screen readers.
    pub plain: bool,
    /// Vim's keys in the prompt.
    pub vim: bool,
    /// Keys of your own for the prompt, as in `"ctrl+e" = "editor"` or `f2 = "/diff"`.
    pub keys: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UpdateChannel {
    #[default]
    Latest,
    Stable,
}

/// The keys that `sessions.NAME` has besides those of every layer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Declaration {
    /// The session that this one is a fork of.
    pub from: Option<String>,
    pub prompt: Option<String>,
    pub worktree: bool,
    /// A command that must succeed. Its output goes back to the model when it fails.
    pub verify: Option<String>,
    pub attempts: Option<u32>,
    /// Makes one session for every item, which is `{item}` in the prompt and `CLYDE_ITEM` to commands.
    pub each: Option<Each>,
    /// The declarations that must be done before this one starts.
    pub after: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of strings, { glob = … } or { command = … }")]
pub enum Each {
    List(Vec<String>),
    Found {
        /// The files and folders that match, from the top of the project.
        glob: Option<String>,
        /// The lines that it prints.
        command: Option<String>,
    },
}
