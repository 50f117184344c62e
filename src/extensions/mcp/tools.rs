//! A server's tools, and the two that reach its resources.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use rmcp::model::{CallToolRequestParams, ReadResourceRequestParams};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};

use super::features::{self, McpTool};
use super::handler::CallMessage;
use super::server::Server;
use super::{content, form};
use crate::conversation::ToolDefinition;
use crate::policy::Touch;
use crate::spec::tree;
use crate::text::one_line;
use crate::tools::{Tool, ToolContext, ToolInvocation, ToolOutput, parse_input};

pub(super) struct ServerTool {
    pub server: Arc<Server>,
    pub tool: Arc<McpTool>,
    pub is_deferred: bool,
}

#[async_trait]
impl Tool for ServerTool {
    fn name(&self) -> &str {
        self.tool.full_name.as_str()
    }

    fn definition(&self) -> ToolDefinition {
        let McpTool { full_name, description, schema, .. } = &*self.tool;
        ToolDefinition {
            name: full_name.clone(),
            description: description.clone(),
            input_schema: schema.clone(),
        }
    }

    fn is_deferred(&self) -> bool {
        self.is_deferred
    }

    /// `readOnlyHint` is only the server's own claim, so every call counts as a change.
    fn touches(&self, _: &Value, _: &ToolContext) -> Result<Vec<Touch>> {
        Ok(vec![Touch::Effect])
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let server = &self.server;
        let client = server.client().await.context("nothing was sent")?;
        // A cached tool may have been withdrawn, or held back, by the connection just made.
        let features = server.features().unwrap_or_default();
        let is_listed = features.tools.iter().any(|it| it.name == self.tool.name);
        anyhow::ensure!(is_listed, "{} no longer offers this tool", server.name());
        let mut params = CallToolRequestParams::new(self.tool.name.clone());
        params.arguments = input.as_object().cloned();
        let mut messages = server.handler.messages();
        // rmcp tells the server when this is dropped, be it by a time-out or by the user.
        let mut answer = std::pin::pin!(client.call_tool(params));
        let mut deadline = Instant::now() + server.call_timeout();
        loop {
            tokio::select! {
                answer = &mut answer => {
                    let result = answer.map_err(|error| server.failed(error))?;
                    return Ok(content::tool_result(&json!(result)));
                }
                () = sleep_until(deadline) => return Err(server.timed_out()),
                Some(message) = messages.recv() => match message {
                    CallMessage::Progress(text) => call.host.progress(&(one_line(&text, 200) + "\n")),
                    CallMessage::Form(request, reply) => {
                        let asked = Instant::now();
                        let _ = reply.send(form::answer(server.name(), &request, call.host).await);
                        deadline += asked.elapsed();
                    }
                },
            }
        }
    }
}

/// Both tools hold the servers that have resources.
pub(super) struct ListResources(pub Vec<Arc<Server>>);
pub(super) struct ReadResource(pub Vec<Arc<Server>>);

#[derive(Deserialize)]
struct ListInput {
    server: Option<String>,
}

#[derive(Deserialize)]
struct ReadInput {
    server: String,
    uri: String,
}

#[async_trait]
impl Tool for ListResources {
    fn name(&self) -> &str {
        "ListMcpResources"
    }

    fn definition(&self) -> ToolDefinition {
        ToolDefinition {
            name: self.name().into(),
            description: "List the resources, and URI templates, of one MCP server or of all."
                .into(),
            input_schema: json!({"type": "object", "properties": {"server": {"type": "string"}}}),
        }
    }

    fn is_deferred(&self) -> bool {
        true
    }

    fn touches(&self, input: &Value, _: &ToolContext) -> Result<Vec<Touch>> {
        parse_input::<ListInput>(input).map(|_| Vec::new())
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let servers = match parse_input::<ListInput>(input)?.server.filter(|name| !name.is_empty())
        {
            Some(name) => std::slice::from_ref(named(&self.0, &name)?),
            None => self.0.as_slice(),
        };
        let mut sections = Vec::new();
        for server in servers {
            let listed = resources_of(server, input, call).await;
            let listed = listed
                .unwrap_or_else(|error| format!("cannot list them: {}", server.explain(&error)));
            sections.push(format!("Server {}:\n{listed}", server.name()));
        }
        Ok(ToolOutput::text(sections.join("\n\n")))
    }
}

async fn resources_of(server: &Server, input: &Value, call: &ToolInvocation<'_>) -> Result<String> {
    permit(server, input, call).await?;
    let client = server.client().await?;
    let both = futures::future::join(
        features::list(&client, "resources/list", "resources"),
        features::list(&client, "resources/templates/list", "resourceTemplates"),
    );
    let (resources, templates) =
        timeout(server.call_timeout(), both).await.map_err(|_| server.timed_out())?;
    let all = [resources?, templates.unwrap_or_default()].concat();
    let lines: Vec<_> = all.iter().map(content::resource_line).collect();
    Ok(if lines.is_empty() { "(none)".into() } else { lines.join("\n") })
}

#[async_trait]
impl Tool for ReadResource {
    fn name(&self) -> &str {
        "ReadMcpResource"
    }

    fn definition(&self) -> ToolDefinition {
        ToolDefinition {
            name: self.name().into(),
            description: "Read a resource of an MCP server by its URI.".into(),
            input_schema: json!({
                "type": "object",
                "properties": {"server": {"type": "string"}, "uri": {"type": "string"}},
                "required": ["server", "uri"],
            }),
        }
    }

    fn is_deferred(&self) -> bool {
        true
    }

    /// A `file:` URI is judged as a read of that file, so that no server is a way round a rule.
    fn touches(&self, input: &Value, _: &ToolContext) -> Result<Vec<Touch>> {
        let uri = url::Url::parse(&parse_input::<ReadInput>(input)?.uri).ok();
        let path = uri.filter(|uri| uri.scheme() == "file").and_then(|uri| uri.to_file_path().ok());
        Ok(path.map(Touch::Read).into_iter().collect())
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let ReadInput { server, uri } = parse_input(input)?;
        let server = named(&self.0, &server)?;
        permit(server, input, call).await?;
        let client = server.client().await?;
        let read =
            json!(server.request(client.read_resource(ReadResourceRequestParams::new(uri))).await?);
        Ok(content::output_of(tree::items(&read["contents"])))
    }
}

/// A `deny` or `ask` rule for a whole server holds for its resources too.
async fn permit(server: &Server, input: &Value, call: &ToolInvocation<'_>) -> Result<()> {
    call.host.permit_as(&format!("{}resources", server.prefix), input).await
}

fn named<'a>(servers: &'a [Arc<Server>], name: &str) -> Result<&'a Arc<Server>> {
    let prefix = features::prefix_of(name);
    servers.iter().find(|server| server.prefix == prefix || server.name() == name).ok_or_else(
        || {
            let names: Vec<_> = servers.iter().map(|server| server.name()).collect();
            anyhow!("no MCP server named {name} has resources; these do: {}", names.join(", "))
        },
    )
}
