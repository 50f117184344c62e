//! The lines of `--output-format json` and `stream-json`, with Claude Code's field names.

use serde_json::{Map, Value, json};

use crate::conversation::{Message, Role, Usage};
use crate::protocol::{SessionStatus, SessionView, TurnEnd, TurnLimit, TurnOutcome};

pub fn init(SessionView { status, commands, .. }: &SessionView) -> Value {
    let servers =
        (status.mcp_servers.iter()).map(|(name, state)| json!({"name": name, "status": state}));
    json!({
        "type": "system",
        "subtype": "init",
        "cwd": status.cwd.to_string_lossy(),
        "tools": status.tools,
        "mcp_servers": servers.collect::<Vec<_>>(),
        "model": status.model,
        "permissionMode": status.mode,
        "slash_commands": commands.iter().map(|command| &command.name).collect::<Vec<_>>(),
        "session_name": status.name,
    })
}

/// Replies and tool results. The caller knows its own prompt.
pub fn is_output(message: &Message) -> bool {
    message.role == Role::Assistant || message.tool_results().next().is_some()
}

pub fn message(message: &Message) -> Value {
    json!({"type": message.role, "message": message.to_claude_json(), "parent_tool_use_id": null})
}

/// A new message begins, so a reader drops the deltas of the one that broke off.
pub fn restart() -> Value {
    let message = json!({"type": "message", "role": "assistant", "content": []});
    stream_event(json!({"type": "message_start", "message": message}))
}

fn stream_event(event: Value) -> Value {
    json!({"type": "stream_event", "event": event, "parent_tool_use_id": null})
}

pub fn delta(kind: &str, text: &str) -> Value {
    let delta = json!({"type": format!("{kind}_delta"), kind: text});
    stream_event(json!({"type": "content_block_delta", "index": 0, "delta": delta}))
}

pub fn result(outcome: &TurnOutcome, status: &SessionStatus, has_failed: bool) -> Value {
    let mut total = Usage::default();
    let mut by_model = Map::new();
    for (model, usage) in &outcome.usage {
        total += *usage;
        let fields = json!({
            "inputTokens": usage.input_tokens,
            "outputTokens": usage.output_tokens,
            "cacheReadInputTokens": usage.cache_read_tokens,
            "cacheCreationInputTokens": usage.cache_write_tokens,
            "costUSD": usage.cost,
        });
        by_model.insert(model.clone(), fields);
    }
    let denials = outcome.denied.iter().map(|denial| {
        let call = &denial.call;
        json!({"tool_name": call.name, "tool_use_id": call.id, "tool_input": call.input, "reason": denial.reason})
    });
    let (subtype, stop_reason) = match outcome.end {
        TurnEnd::Done => ("success", Some("end_turn")),
        TurnEnd::Limit(TurnLimit::Turns, _) => ("error_max_turns", Some("tool_use")),
        TurnEnd::Limit(TurnLimit::Cost, _) => ("error_max_budget_usd", None),
        TurnEnd::Limit(TurnLimit::OutputTokens, _) => {
            ("error_during_execution", Some("max_tokens"))
        }
        TurnEnd::Refused(_) => ("error_during_execution", Some("refusal")),
        _ => ("error_during_execution", None),
    };
    let mut result = json!({
        "type": "result",
        "subtype": subtype,
        "is_error": has_failed,
        "session_name": status.name,
        "num_turns": outcome.rounds,
        "duration_ms": outcome.took.as_millis(),
        "duration_api_ms": outcome.model_time.as_millis(),
        "stop_reason": stop_reason,
        "total_cost_usd": total.cost,
        "usage": {
            "input_tokens": total.input_tokens,
            "output_tokens": total.output_tokens,
            "cache_read_input_tokens": total.cache_read_tokens,
            "cache_creation_input_tokens": total.cache_write_tokens,
        },
        "modelUsage": by_model,
        "permission_denials": denials.collect::<Vec<_>>(),
    });
    match outcome.end {
        TurnEnd::Done => result["result"] = outcome.answer.as_str().into(),
        _ => result["errors"] = json!([outcome.end.problem().unwrap_or("interrupted".into())]),
    }
    result
}
