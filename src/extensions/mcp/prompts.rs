//! A server's prompts, as the slash commands `/mcp__SERVER__PROMPT`.

use anyhow::{Context, Result, ensure};
use rmcp::model::GetPromptRequestParams;
use serde_json::{Map, Value, json};

use super::features::{McpPrompt, PromptArgument, plain};
use super::server::Server;
use super::{McpServers, content};
use crate::spec::tree;
use crate::text::one_line;
use crate::tools::ToolOutput;

pub struct PromptCommand {
    pub name: String,
    pub arguments: String,
    pub description: String,
}

impl McpServers {
    pub fn prompt_commands(&self) -> Vec<PromptCommand> {
        let mut commands = Vec::new();
        for (server, features) in self.features_by_server() {
            commands.extend(features.prompts.iter().map(|prompt| command(&server, prompt)));
        }
        commands
    }

    /// The text and images of a prompt, or `None` if the command is no server's.
    pub async fn prompt(&self, name: &str, typed: &str) -> Result<Option<ToolOutput>> {
        let Some(server) = self.running().into_iter().find(|it| name.starts_with(&it.prefix))
        else {
            return Ok(None);
        };
        let client = server.client().await?;
        let features = server.features().unwrap_or_default();
        let Some(prompt) = features.prompts.iter().find(|it| command(&server, it).name == name)
        else {
            return Ok(None);
        };
        let usage = || format!("use /{name} {}", command(&server, prompt).arguments);
        let mut params = GetPromptRequestParams::new(&prompt.name);
        let wanted = prompt.arguments.as_deref().unwrap_or_default();
        params.arguments =
            Some(bind(wanted, typed).map_err(|error| anyhow::anyhow!("{error}; {}", usage()))?);
        let result = json!(server.request(client.get_prompt(params)).await?);
        let messages = tree::items(&result["messages"]).iter();
        Ok(Some(content::output_of(messages.map(|message| &message["content"]))))
    }
}

fn command(server: &Server, prompt: &McpPrompt) -> PromptCommand {
    let shown = |argument: &PromptArgument| match argument.required {
        Some(true) => argument.name.to_uppercase(),
        _ => format!("[{}]", argument.name),
    };
    let arguments: Vec<_> = prompt.arguments.iter().flatten().map(shown).collect();
    PromptCommand {
        name: format!("{}{}", server.prefix, plain(&prompt.name)),
        arguments: one_line(&arguments.join(" "), 100),
        description: one_line(prompt.description.as_deref().unwrap_or_default(), 200),
    }
}

/// Words go by `name=value` or in order, and the last free argument takes all that are left.
fn bind(wanted: &[PromptArgument], typed: &str) -> Result<Map<String, Value>> {
    // An apostrophe in plain prose is no quote.
    let words = shlex::split(typed).filter(|_| wanted.len() > 1 && !typed.contains('#'));
    let words = words.unwrap_or_else(|| {
        typed.split(' ').filter(|word| !word.is_empty()).map(String::from).collect()
    });
    let (mut bound, mut positional) = (Map::new(), Vec::new());
    for word in words {
        match word.split_once('=').filter(|(name, _)| wanted.iter().any(|it| it.name == *name)) {
            Some((name, value)) => drop(bound.insert(name.into(), value.into())),
            None => positional.push(word),
        }
    }
    let free: Vec<_> =
        wanted.iter().filter(|argument| !bound.contains_key(&argument.name)).collect();
    if positional.len() > free.len() {
        let last = free.len().checked_sub(1).context("there are too many arguments")?;
        let rest = positional.split_off(last).join(" ");
        positional.push(rest);
    }
    bound.extend(free.iter().zip(positional).map(|(free, word)| (free.name.clone(), word.into())));
    for PromptArgument { name, required } in wanted {
        ensure!(*required != Some(true) || bound.contains_key(name), "{name} is missing");
    }
    Ok(bound)
}
