//! TodoWrite: the model's list of steps, kept in the session's state.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::input::{define, object};
use crate::conversation::ToolDefinition;
use crate::policy::Touch;
use crate::protocol::{Todo, TodoStatus};
use crate::tools::{Tool, ToolContext, ToolInvocation, ToolOutput, parse_input};

/// The state key of the to-do list.
pub const TODOS: &str = "todos";

const MAX_TODOS: usize = 100;

pub struct TodoWrite;

#[derive(Deserialize)]
struct TodoInput {
    todos: Vec<Todo>,
}

#[async_trait]
impl Tool for TodoWrite {
    fn name(&self) -> &str {
        "TodoWrite"
    }

    fn definition(&self) -> ToolDefinition {
        let todo = json!({
            "content": {"type": "string"},
            "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]},
        });
        let todos = json!({"type": "array", "items": object(&["content", "status"], todo)});
        define(
            self.name(),
            "Replace the to-do list that the user sees. Use it for work of three or more steps: \
             keep one in_progress, and mark each completed as soon as it is really done.",
            object(&["todos"], json!({"todos": todos})),
        )
    }

    fn touches(&self, input: &Value, _: &ToolContext) -> Result<Vec<Touch>> {
        let TodoInput { todos } = parse_input(input)?;
        ensure!(todos.len() <= MAX_TODOS, "The list holds at most {MAX_TODOS} items.");
        ensure!(
            todos.iter().all(|todo| !todo.content.trim().is_empty()),
            "An item has no content."
        );
        Ok(Vec::new())
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let TodoInput { todos } = parse_input(input)?;
        let old: Vec<Todo> = call.context.state.get(TODOS).unwrap_or_default();
        call.context.state.set(TODOS, (!todos.is_empty()).then_some(&todos));
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        Ok(ToolOutput {
            hook_response: Some(json!({"oldTodos": old, "newTodos": todos})),
            ..ToolOutput::text(format!("Saved: {done} of {} done.", todos.len()))
        })
    }
}
