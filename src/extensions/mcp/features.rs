//! A server's features: its tools, prompts and instructions.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::{McpClient, request_failure};
use super::schema;
use crate::text::{self, clip};

const MAX_PAGES: usize = 200;
const MAX_LISTED: usize = 10_000;
const MAX_LIST_BYTES: usize = 32 << 20;
const MAX_DESCRIPTION_CHARS: usize = 2_000;

/// Holds what the model or the user would see, and nothing else, so that this is what is scanned.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ServerFeatures {
    pub protocol: String,
    pub is_legacy: bool,
    pub instructions: String,
    pub has_resources: bool,
    pub tools: Vec<Arc<McpTool>>,
    pub prompts: Vec<McpPrompt>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct McpTool {
    /// The server's own name for it.
    pub name: String,
    /// `mcp__SERVER__TOOL`
    pub full_name: String,
    pub description: String,
    pub schema: Value,
    /// Roughly how many bytes the tool adds to a request.
    pub bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct McpPrompt {
    pub name: String,
    #[serde(default)]
    pub description: Option<String>,
    #[serde(default)]
    pub arguments: Option<Vec<PromptArgument>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PromptArgument {
    pub name: String,
    #[serde(default)]
    pub required: Option<bool>,
}

impl ServerFeatures {
    /// `prefix` starts each tool's full name. `warn` is told what is left out.
    pub async fn fetch(client: &McpClient, prefix: &str, warn: impl Fn(String)) -> Result<Self> {
        let info = client.peer_info().context("the server did not describe itself")?;
        let capabilities = &info.capabilities;
        let tools = async {
            let listed = list(client, "tools/list", "tools").await;
            // Some servers have tools and do not say so.
            if capabilities.tools.is_some() { listed } else { Ok(listed.unwrap_or_default()) }
        };
        let prompts = async {
            if capabilities.prompts.is_some() {
                list(client, "prompts/list", "prompts").await
            } else {
                Ok(Vec::new())
            }
        };
        let (tools, prompts) = tokio::join!(tools, prompts);
        let tools = parse_tools(tools?, prefix, &warn);
        let prompts =
            prompts.inspect_err(|error| warn(format!("cannot list its prompts: {error:#}")));
        let prompts = prompts.unwrap_or_default().into_iter().flat_map(serde_json::from_value);
        let instructions = info.instructions.as_deref().unwrap_or_default();
        Ok(Self {
            protocol: info.protocol_version.as_str().into(),
            is_legacy: info.protocol_version.has_initialize(),
            instructions: clip(instructions.trim(), MAX_DESCRIPTION_CHARS).into(),
            has_resources: capabilities.resources.is_some(),
            tools,
            prompts: prompts.collect(),
        })
    }
}

/// Every page of a list. It is read as plain JSON, so that one bad item does not lose the rest.
pub(super) async fn list(client: &McpClient, method: &str, key: &str) -> Result<Vec<Value>> {
    let (mut items, mut params, mut bytes) = (Vec::new(), json!({}), 0);
    for _ in 0..MAX_PAGES {
        let request = serde_json::from_value(json!({"method": method, "params": params}))?;
        let mut page = json!(client.send_request(request).await.map_err(request_failure)?);
        let cursor = page["nextCursor"].as_str().filter(|it| !it.is_empty()).map(String::from);
        // One page is within the limit on a message, and most lists have no more.
        bytes += cursor.as_ref().map_or(0, |_| page.to_string().len());
        if let Some(Value::Array(more)) = page.get_mut(key) {
            items.append(more);
        }
        match cursor {
            _ if bytes > MAX_LIST_BYTES => {
                bail!("its list of {key} is over {}", text::size(MAX_LIST_BYTES as u64))
            }
            _ if items.len() > MAX_LISTED => bail!("it lists over {MAX_LISTED} {key}"),
            Some(cursor) if params["cursor"] != cursor => params["cursor"] = cursor.into(),
            _ => return Ok(items),
        }
    }
    bail!("its list of {key} has over {MAX_PAGES} pages")
}

fn parse_tools(listed: Vec<Value>, prefix: &str, warn: impl Fn(String)) -> Vec<Arc<McpTool>> {
    let names = || listed.iter().filter_map(|tool| tool["name"].as_str());
    // A name that needs no change is never displaced by one that does.
    let mut taken: HashSet<String> =
        names().filter(|name| plain(name) == *name).map(String::from).collect();
    let mut seen = HashSet::new();
    let mut tools = Vec::new();
    for tool in &listed {
        let Some(name) = tool["name"].as_str().filter(|name| !name.is_empty()) else {
            warn("a tool with no name is left out".into());
            continue;
        };
        if !seen.insert(name) {
            continue;
        }
        let mut short = plain(name);
        if short != name && !taken.insert(short.clone()) {
            short = format!("{short}_{}", &blake3::hash(name.as_bytes()).to_hex()[..6]);
        }
        let description = tool["description"].as_str().or(tool["title"].as_str());
        let description =
            clip(description.unwrap_or_default().trim(), MAX_DESCRIPTION_CHARS).into_owned();
        let (full_name, schema) =
            (format!("{prefix}{short}"), schema::portable(&tool["inputSchema"]));
        let bytes = full_name.len() + description.len() + schema.to_string().len();
        let name = name.into();
        tools.push(Arc::new(McpTool { name, full_name, description, schema, bytes }));
    }
    tools
}

/// The name in the characters that providers and permission rules allow.
pub(super) fn plain(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// `mcp__SERVER__`. The server's part holds no `__`, so a rule for one server covers no other.
pub(super) fn prefix_of(server: &str) -> String {
    let plain = plain(server);
    let words: Vec<_> = plain.split('_').filter(|word| !word.is_empty()).collect();
    match words.join("_") {
        joined if joined.is_empty() => {
            format!("mcp__{}__", &blake3::hash(server.as_bytes()).to_hex()[..6])
        }
        joined => format!("mcp__{joined}__"),
    }
}
