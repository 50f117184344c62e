//! Rules in Claude Code's syntax: `Tool` or `Tool(specifier)`.

use std::path::Path;

use serde_json::Value;

use super::address::Address;
use super::command_pattern::CommandPattern;
use super::path_pattern::PathPattern;
use super::shell::{CommandPart, InputUse};
use super::{Action, Filesystem, wildcard};
use crate::config::Paths;
use crate::error::usage;
use crate::spec::{LayerName, Rule, Verdict};
use crate::text;

/// `Tool(Write)` means that tool alone, and not all that writes.
const ONE_TOOL: &str = "Tool(";
const MAX_RULE_BYTES: usize = 16 << 10;
const EDITING_TOOLS: &[&str] = &["edit", "write", "multiedit", "notebookedit"];
const READING_TOOLS: &[&str] = &["read", "grep", "glob", "notebookread", "ls"];
/// The tools that a rule is most often there to guard.
const GUARDED_TOOLS: [&str; 10] = [
    "Network",
    "Bash",
    "Read",
    "Write",
    "Edit",
    "NotebookEdit",
    "Glob",
    "Grep",
    "WebFetch",
    "Agent",
];
const BASH_PARAMETERS: &[&str] =
    &["run_in_background", "unconfined", "dangerouslyDisableSandbox", "description", "timeout"];
/// The fields that `Agent(type)`, `Skill(name)` and the like speak of.
const MAIN_FIELDS: &[&str] = &["subagent_type", "skill", "name", "command", "query"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RuleUse {
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub struct ParsedRule {
    pub source: Rule,
    /// Why the rule can never match.
    pub idle: Option<&'static str>,
    /// The tool's name in lower case, which may hold a `*`.
    tool: String,
    specifier: Specifier,
}

#[derive(Clone, Debug)]
enum Specifier {
    Everything,
    Command(CommandPattern),
    Paths(Vec<PathPattern>),
    Domain(String),
    Address(Address),
    Parameter { name: String, value: String },
    MainField(String),
}

impl ParsedRule {
    pub fn parse(source: Rule, paths: &Paths) -> anyhow::Result<Self> {
        let (tool, specifier) = parse_text(&source, paths).map_err(|cause| {
            usage(format!(
                "the rule {} ({}) {cause}; write Tool or Tool(pattern), as in Bash(git push:*)",
                text::one_line(&source.text, 200),
                source.origin,
            ))
        })?;
        let server_is_named = tool.split("__").nth(1).is_some_and(|server| !server.contains('*'));
        let idle = match specifier {
            _ if source.verdict != Verdict::Allow => None,
            Specifier::Parameter { .. } => Some("only deny and ask rules can name a parameter"),
            _ if tool.contains('*') && !server_is_named => {
                Some("an allow rule must name its tool or MCP server")
            }
            _ => None,
        };
        Ok(Self { source, idle, tool, specifier })
    }

    /// The built-in tool whose name is one slip of the keys from the rule's.
    pub fn meant_tool(&self) -> Option<&'static str> {
        let is_near = |tool: &&str| strsim::osa_distance(&self.tool, &canonical(tool)) == 1;
        GUARDED_TOOLS.into_iter().find(is_near).filter(|_| !self.tool.contains('*'))
    }

    fn names_tool(&self, tool: &str) -> bool {
        let tool = canonical(tool);
        let is_guard = self.source.verdict != Verdict::Allow;
        self.names_exactly(&tool)
            || (is_guard && shorter_tool_names(&tool).any(|it| self.names_exactly(&it)))
    }

    fn names_exactly(&self, tool: &str) -> bool {
        let is_server = self.tool.strip_prefix("mcp__").is_some_and(|rest| !rest.contains("__"));
        wildcard::matches(&self.tool, tool)
            || (self.edits() && EDITING_TOOLS.contains(&tool))
            || (is_server
                && tool.strip_prefix(&self.tool).is_some_and(|rest| rest.starts_with("__")))
    }

    fn edits(&self) -> bool {
        match self.specifier {
            _ if self.source.text.trim_start().starts_with(ONE_TOOL) => false,
            Specifier::Paths(_) => EDITING_TOOLS.contains(&self.tool.as_str()),
            _ => matches!(self.tool.as_str(), "edit" | "write"),
        }
    }

    pub fn covers_tool(&self, tool: &str) -> bool {
        matches!(self.specifier, Specifier::Everything) && self.names_tool(tool)
    }

    /// Whether the rule matches the call as a whole, whatever it touches.
    pub fn covers_call(&self, action: Action<'_>) -> bool {
        let fits = |pattern: &str, value: &Value| {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            wildcard::matches(&pattern.to_lowercase(), &value.trim().to_lowercase())
        };
        let main_field = |pattern: &str| {
            let value = MAIN_FIELDS.iter().find_map(|field| action.input.get(field)?.as_str());
            let value = value.or((self.tool == "agent").then_some("general-purpose"));
            let name = pattern.strip_suffix(":*").or(pattern.strip_suffix(" *"));
            value.map(|value| Value::from(value.trim_start_matches('/'))).is_some_and(|value| {
                fits(pattern, &value) || name.is_some_and(|name| fits(name, &value))
            })
        };
        match &self.specifier {
            Specifier::Everything => self.names_tool(action.tool),
            Specifier::MainField(pattern) => self.names_tool(action.tool) && main_field(pattern),
            Specifier::Parameter { name, value } => {
                self.names_tool(action.tool)
                    && match action.input.get(name) {
                        Some(given) => fits(value, given),
                        // A plugin's agent is named `plugin:agent`.
                        None => main_field(&format!("{name}:{value}")),
                    }
            }
            _ => false,
        }
    }

    /// Whether the rule speaks of this use of files at all.
    pub fn concerns(&self, usage: RuleUse) -> bool {
        let reads = match self.specifier {
            Specifier::Paths(_) => !self.edits(),
            Specifier::Everything if self.edits() => false,
            Specifier::Everything if self.tool == "read" => true,
            _ => return false,
        };
        match (usage, self.source.verdict) {
            // An edit shows what the file holds.
            (RuleUse::Write, Verdict::Deny) => true,
            (RuleUse::Write, _) => !reads,
            (RuleUse::Read, Verdict::Allow) => {
                reads || matches!(self.specifier, Specifier::Paths(_))
            }
            (RuleUse::Read, _) => reads,
        }
    }

    pub fn covers_path(&self, path: &Path, usage: RuleUse) -> bool {
        self.concerns(usage)
            && match &self.specifier {
                Specifier::Paths(patterns) => patterns.iter().any(|pattern| pattern.matches(path)),
                _ => true,
            }
    }

    pub fn paths(&self) -> &[PathPattern] {
        match &self.specifier {
            Specifier::Paths(patterns) => patterns,
            _ => &[],
        }
    }

    pub fn has_paths(&self) -> bool {
        !self.paths().is_empty()
    }

    /// Whether a sandbox that has a listener enforces the rule on scripts.
    pub fn binds_scripts(&self) -> bool {
        self.source.verdict == Verdict::Deny && self.has_paths()
    }

    /// Lets a guard follow a symlink that it names, so that it holds for the target too.
    pub fn resolve_bases(&self, disk: &dyn Filesystem) {
        self.paths().iter().for_each(|pattern| pattern.resolve_base(disk));
    }

    pub fn names_secret(&self) -> bool {
        self.paths().iter().any(|pattern| pattern.names_secret)
    }

    pub fn covers_host(&self, host: &str) -> bool {
        match &self.specifier {
            Specifier::Domain(domain) => wildcard::matches(domain, host),
            _ => self.covers_tool("WebFetch"),
        }
    }

    pub fn concerns_hosts(&self) -> bool {
        self.tool == "network"
    }

    pub fn covers_every_host(&self) -> bool {
        self.concerns_hosts() && matches!(self.specifier, Specifier::Everything)
    }

    pub fn covers_address(&self, address: &Address) -> bool {
        match &self.specifier {
            Specifier::Address(it) => it.covers(address, self.source.verdict != Verdict::Allow),
            _ => self.covers_every_host() && !address.is_loopback(),
        }
    }

    /// Whether clyde wrote the rule at a prompt, in which case it grants no more than that showed.
    pub fn is_from_prompt(&self) -> bool {
        self.source.origin.detail.as_ref().is_some_and(|detail| detail.ends_with("at a prompt"))
    }

    /// Claude Code's `Edit` rules allow redirects but no program, and so do those of a single run.
    pub fn covers_programs(&self) -> bool {
        let origin = &self.source.origin;
        !origin.is_claude_code() && origin.layer != LayerName::Flag
    }

    /// Whether the rule may allow a major move or any host. A wildcard may only if the user wrote
    /// it.
    pub fn covers_major_moves(&self) -> bool {
        self.command().is_none_or(|pattern| {
            pattern.is_exact() || !(self.is_from_prompt() || pattern.is_group())
        })
    }

    pub fn allows_part(&self, part: &CommandPart) -> bool {
        let Some(pattern) = self.command().filter(|pattern| pattern.allows(part)) else {
            return false;
        };
        let unseen = if pattern.is_exact() { InputUse::Data } else { InputUse::Code };
        (!part.is_major() || self.covers_major_moves())
            && !(self.is_from_prompt() && part.input >= unseen)
    }

    pub fn command(&self) -> Option<&CommandPattern> {
        match &self.specifier {
            Specifier::Command(pattern) => Some(pattern),
            _ => None,
        }
    }
}

/// `mcp__plugin_PLUGIN_SERVER__TOOL` without its plugin, so that a guard on a server's name holds
/// wherever the server comes from. Either name may hold a `_`, so there can be several.
pub fn shorter_tool_names(tool: &str) -> impl Iterator<Item = String> {
    let rest = tool.strip_prefix("mcp__plugin_").unwrap_or_default();
    let server = &rest[..rest.find("__").unwrap_or(0)];
    server.match_indices('_').map(move |(at, _)| format!("mcp__{}", &rest[at + 1..]))
}

fn canonical(tool: &str) -> String {
    let tool = tool.to_ascii_lowercase();
    if tool == "task" { "agent".into() } else { tool }
}

fn parse_text(rule: &Rule, paths: &Paths) -> Result<(String, Specifier), &'static str> {
    let text = rule.text.trim();
    if text.len() > MAX_RULE_BYTES {
        return Err("is longer than 16 KiB");
    }
    let (name, inner) = match text.split_once('(') {
        Some((name, rest)) => (name, rest.strip_suffix(')').ok_or("has no closing bracket")?),
        None => (text, ""),
    };
    let (name, inner) = if text.starts_with(ONE_TOOL) { (inner, "") } else { (name, inner) };
    let (tool, inner) = (canonical(name.trim()), inner.trim());
    if tool.is_empty() || !tool.chars().all(|c| c.is_alphanumeric() || "_-*.:".contains(c)) {
        return Err("does not start with a tool's name");
    }
    let guard = rule.verdict != Verdict::Allow;
    let on_paths = EDITING_TOOLS.iter().chain(READING_TOOLS).any(|known| *known == tool);
    let path_patterns = |text: &str| {
        let patterns = PathPattern::parse(text, guard, &rule.anchor, paths);
        patterns.map(Specifier::Paths).ok_or("has too many choices in braces")
    };
    let command = |text: &str| Specifier::Command(CommandPattern::parse(text, &paths.home));
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let field = inner.split_once(':').map(|(name, value)| (name.trim(), value.trim()));
    let parameter =
        |name: &str, value: &str| Specifier::Parameter { name: name.into(), value: value.into() };
    let specifier = match (tool.as_str(), field.filter(|(name, _)| is_name(name))) {
        _ if matches!(inner, "" | "*" | ":*") => Specifier::Everything,
        // `command` and `timeout` are programs too.
        ("bash", Some(("command" | "timeout", "*"))) => command(inner),
        ("bash", Some(("command", value))) => command(value),
        ("bash", Some((name, value))) if BASH_PARAMETERS.contains(&name) => parameter(name, value),
        ("bash", _) => command(inner),
        ("network", _) => {
            let address = Address::parse_pattern(inner.strip_prefix("domain:").unwrap_or(inner));
            Specifier::Address(address.ok_or("does not name a host, or a host and port")?)
        }
        ("webfetch", Some(("domain" | "url", value))) => domain(value)?,
        ("webfetch", None | Some(("http" | "https", _))) => domain(inner)?,
        (_, Some(("file_path" | "notebook_path" | "path", value))) if on_paths => {
            path_patterns(value)?
        }
        (_, None) if on_paths => path_patterns(inner)?,
        ("skill", _) | (_, None) => Specifier::MainField(inner.into()),
        (_, Some((name, value))) => parameter(name, value),
    };
    Ok((tool, specifier))
}

fn domain(text: &str) -> Result<Specifier, &'static str> {
    let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    host_of(&url).map(Specifier::Domain).ok_or("does not name a domain")
}

/// The host as a pattern or as text to match: lower case, with no final dot or IPv6 brackets.
pub fn host_of(url: &str) -> Option<String> {
    let url = url::Url::parse(url.trim()).ok()?;
    Some(url.host_str()?.trim_end_matches('.').trim_matches(['[', ']']).to_owned())
}
