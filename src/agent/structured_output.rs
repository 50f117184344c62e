//! An answer that must fit a JSON Schema. The model gives it as the input of a tool.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use serde_json::Value;

use super::Conversation;
use super::calls::since_last_reply;
use crate::conversation::{Context, ToolCall, ToolDefinition};
use crate::error::usage;
use crate::extensions::mcp::schema;
use crate::policy::Touch;
use crate::protocol::{TurnEnd, TurnLimit};
use crate::spec::Settings;
use crate::text;
use crate::tools::{Tool, ToolContext, ToolInvocation, ToolOutput};

pub const TOOL: &str = "StructuredOutput";
const MAX_TRIES: u32 = 5;

pub struct StructuredOutput {
    schema: Value,
    compiled: (boon::Schemas, boon::SchemaIndex),
}

impl StructuredOutput {
    /// `None` if the settings ask for no schema.
    pub fn of(settings: &Settings) -> Result<Option<Arc<dyn Tool>>> {
        let Some(written) = &settings.output_schema else { return Ok(None) };
        let invalid =
            |cause: String| usage(format!("the output's JSON Schema is not valid: {cause}"));
        let schema: Value = serde_json::from_str(written).map_err(|it| invalid(it.to_string()))?;
        if !schema.is_object() || schema.get("type").is_some_and(|kind| kind != "object") {
            return Err(invalid("it must describe an object; put the value in a property".into()));
        }
        let (mut compiler, mut schemas, url) =
            (boon::Compiler::new(), boon::Schemas::new(), "urn:output");
        // With no loader, a `$ref` cannot reach a file.
        compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
        let refused =
            |error: boon::CompileError| invalid(text::one_line(&format!("{error:#}"), 400));
        compiler.add_resource(url, schema.clone()).map_err(refused)?;
        let index = compiler.compile(url, &mut schemas).map_err(refused)?;
        Ok(Some(Arc::new(Self { schema, compiled: (schemas, index) })))
    }
}

#[async_trait]
impl Tool for StructuredOutput {
    fn name(&self) -> &str {
        TOOL
    }

    fn definition(&self) -> ToolDefinition {
        let description =
            "Give your final answer. Call it once, last, when the work is done.".into();
        ToolDefinition {
            name: TOOL.into(),
            description,
            input_schema: schema::portable(&self.schema),
        }
    }

    fn touches(&self, input: &Value, _: &ToolContext) -> Result<Vec<Touch>> {
        let (schemas, index) = &self.compiled;
        let checked = schemas.validate(input, *index).map(|()| Vec::new());
        checked.map_err(|it| {
            anyhow!("it does not fit the schema: {}", text::clip(&format!("{it:#}"), 4_000))
        })
    }

    async fn run(&self, _: &Value, _: &ToolInvocation<'_>) -> Result<ToolOutput> {
        Ok(ToolOutput::text("The answer is accepted."))
    }
}

/// How often in this turn the model has failed to give such an answer.
#[derive(Default)]
pub(super) struct OutputTries(u32);

impl OutputTries {
    /// The answer among the calls that have just run, as JSON text.
    pub fn take_answer(
        &mut self,
        calls: &[&ToolCall],
        conversation: &Conversation,
    ) -> Option<String> {
        let call = calls.iter().rfind(|call| call.name == TOOL && is_owed(conversation))?;
        let after = since_last_reply(&conversation.window().messages).1;
        let mut results = after.iter().flat_map(|message| message.tool_results());
        let is_valid = results.any(|result| result.call_id == call.id && !result.is_error);
        self.0 += u32::from(!is_valid);
        is_valid.then(|| call.input.to_string())
    }

    /// Returns whether a model that has stopped owes an answer, and tells it so.
    pub fn remind(&mut self, conversation: &mut Conversation) -> bool {
        let is_owed = is_owed(conversation);
        self.0 += u32::from(is_owed);
        if is_owed && self.exhausted().is_none() {
            conversation.queue_context([Context::new(
                "answer",
                format!("Now give your answer by calling {TOOL}."),
            )]);
        }
        is_owed
    }

    pub fn exhausted(&self) -> Option<TurnEnd> {
        let why = || {
            format!("stopped: the model gave no answer that fits the schema in {MAX_TRIES} tries")
        };
        (self.0 >= MAX_TRIES).then(|| TurnEnd::Limit(TurnLimit::StructuredOutput, why()))
    }
}

fn is_owed(conversation: &Conversation) -> bool {
    let config = &conversation.config;
    config.settings().output_schema.is_some() && config.is_main_agent()
}
