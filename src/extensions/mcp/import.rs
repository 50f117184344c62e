//! Finding the servers that the user has set up in other agents.

use std::collections::BTreeMap;
use std::path::PathBuf;

use McpImportSource::{Claude, Codex, Copilot, Cursor, Gemini};
use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::endpoint::Transport;
use crate::config::{Paths, SettingsDocument, SettingsScope};
use crate::spec::{McpServer, tree};

#[derive(Clone, Copy, PartialEq)]
enum McpImportSource {
    Claude,
    Cursor,
    Gemini,
    Codex,
    Copilot,
}

/// Each agent's file in the home folder. If two define the same server, the first wins.
const FILES: [(McpImportSource, &str); 5] = [
    (Claude, ".claude.json"),
    (Cursor, ".cursor/mcp.json"),
    (Gemini, ".gemini/settings.json"),
    (Codex, ".codex/config.toml"),
    (Copilot, ".copilot/mcp-config.json"),
];
const SHARED_KEYS: [&str; 10] =
    ["type", "command", "args", "env", "cwd", "url", "httpUrl", "headers", "oauth", "disabled"];
const TOOL_FILTERS: [&str; 5] =
    ["includeTools", "excludeTools", "enabled_tools", "disabled_tools", "tools"];

pub struct ForeignServer {
    pub name: String,
    pub file: PathBuf,
    /// `Local` for a server that Claude Code has for this project alone.
    pub scope: SettingsScope,
    pub entry: McpServer,
}

/// The servers under names that `have` lacks, and a line for each thing that cannot come along.
pub fn find(
    paths: &Paths,
    have: &BTreeMap<String, McpServer>,
) -> (Vec<ForeignServer>, Vec<String>) {
    let (mut found, mut warnings) = (Vec::<ForeignServer>::new(), Vec::new());
    for (agent, name) in FILES {
        let file = paths.home.join(name);
        let document = SettingsDocument::read(&file)
            .inspect_err(|error| warnings.push(format!("Left out: {error:#}")));
        let Ok(Some(SettingsDocument { value, .. })) = document else { continue };
        let for_project = &value["projects"][&*paths.project.main.to_string_lossy()]["mcpServers"];
        let for_user = &value[if agent == Codex { "mcp_servers" } else { "mcpServers" }];
        for (scope, table) in [(SettingsScope::Local, for_project), (SettingsScope::User, for_user)]
        {
            for (name, written) in table.as_object().into_iter().flatten() {
                if have.contains_key(name) || found.iter().any(|known| known.name == *name) {
                    continue;
                }
                match translate(agent, written) {
                    Ok(entry) => {
                        let (name, file) = (name.clone(), file.clone());
                        found.push(ForeignServer { name, file, scope, entry });
                    }
                    Err(error) => warnings
                        .push(format!("Left out: {name} in {}: {error}", paths.shown(&file))),
                }
                let mut filters = TOOL_FILTERS.iter().filter_map(|key| written.get(key));
                if filters.any(|filter| *filter != json!(["*"])) {
                    warnings.push(format!(
                        "{name} has a filter of tools, which is not copied; use `deny` rules."
                    ));
                }
            }
        }
    }
    (found, warnings)
}

fn translate(agent: McpImportSource, written: &Value) -> Result<McpServer> {
    let shared =
        SHARED_KEYS.iter().filter_map(|key| Some((key.to_string(), written.get(key)?.clone())));
    let mut entry: Map<_, _> = shared.collect();
    if let Some(Value::Object(env)) = entry.get_mut("env") {
        env.values_mut()
            .filter(|value| !value.is_string())
            .for_each(|value| *value = value.to_string().into());
    }
    // serde's own message would quote the value, which may be a secret.
    let mut entry: McpServer =
        serde_json::from_value(entry.into()).ok().context("a key has the wrong type")?;
    entry.disabled |= written["enabled"] == false;
    entry.timeout = written["timeout"].as_u64();
    if agent == Codex {
        add_codex_keys(&mut entry, written);
    }
    let McpServer { command, args, env, url, http_url, headers, .. } = &mut entry;
    let texts = [command, url, http_url].into_iter().flatten().chain(args);
    for text in texts.chain(env.values_mut()).chain(headers.values_mut()) {
        match agent {
            Cursor => {
                *text = text
                    .replace("${env:", "${")
                    .replace("${userHome}", "${HOME}")
                    .replace("${workspaceFolder}", ".");
            }
            Gemini => *text = with_braces(text),
            _ => {}
        }
    }
    if Transport::of(&entry)? == Transport::Stdio {
        entry.transport = None;
    }
    Ok(entry)
}

fn add_codex_keys(entry: &mut McpServer, written: &Value) {
    let pairs = |key| {
        let pairs = written.get(key).and_then(Value::as_object).into_iter().flatten();
        pairs.filter_map(|(name, value)| Some((name.clone(), value.as_str()?)))
    };
    entry.headers.extend(pairs("http_headers").map(|(name, value)| (name, value.into())));
    let from_env = pairs("env_http_headers").map(|(name, value)| (name, format!("${{{value}}}")));
    entry.headers.extend(from_env);
    if let Some(variable) = written["bearer_token_env_var"].as_str() {
        entry.headers.insert("Authorization".into(), format!("Bearer ${{{variable}}}"));
    }
    // Codex passes these variables on even if one holds a provider's key.
    for name in tree::items(&written["env_vars"]).iter().filter_map(Value::as_str) {
        entry.env.entry(name.into()).or_insert_with(|| format!("${{{name}:-}}"));
    }
    entry.timeout = written["tool_timeout_sec"].as_f64().map(|seconds| (seconds * 1000.0) as u64);
}

/// Gemini CLI also expands `$NAME`.
fn with_braces(text: &str) -> String {
    let mut parts = text.split('$');
    let mut braced = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len());
        braced += &match part.split_at(end) {
            ("", rest) => format!("${rest}"),
            (name, rest) => format!("${{{name}}}{rest}"),
        };
    }
    braced
}
