//! The lines of `--output-format json` and `stream-json`, with Claude Code's field names.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::agent::failure_of;
use crate::conversation::Usage;
use crate::conversation::claude::model_name;
use crate::protocol::{
    FailureKind, NoticeLevel, SessionStatus, SessionView, TurnEnd, TurnLimit, TurnOutcome,
};

/// The version of Claude Code whose formats these are. The SDKs test it for what they may ask.
pub const FORMAT_VERSION: &str = "2.1.358";

pub fn init(
    SessionView { status, commands, notices, .. }: &SessionView,
    key_source: &str,
) -> Value {
    let servers =
        (status.mcp_servers.iter()).map(|(name, state)| json!({"name": name, "status": state}));
    let inventory = &status.inventory;
    json!({
        "type": "system",
        "subtype": "init",
        "cwd": status.cwd.to_string_lossy(),
        "tools": status.tools,
        "mcp_servers": servers.collect::<Vec<_>>(),
        "model": model_name(&status.model),
        "permissionMode": status.mode.claude_name(),
        "slash_commands": commands.iter().map(|command| &command.name).collect::<Vec<_>>(),
        "apiKeySource": key_source,
        "claude_code_version": FORMAT_VERSION,
        "clyde_version": env!("CARGO_PKG_VERSION"),
        "output_style": inventory.output_style.as_deref().unwrap_or("default"),
        "agents": inventory.agents.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        "skills": inventory.skills,
        "plugins": inventory.plugins.iter().map(|(name, path)| json!({"name": name, "path": path})).collect::<Value>(),
        "session_name": status.name,
        "clyde_warnings": notices.iter().filter(|it| it.0 != NoticeLevel::Info).map(|it| &*it.1).collect::<Vec<_>>(),
    })
}

pub fn tokens(usage: &Usage) -> Value {
    json!({
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
    })
}

/// Adds what every line has.
pub fn stamped(mut line: Value, status: &SessionStatus) -> Value {
    line["session_id"] = status.uuid.as_str().into();
    if line.get("uuid").is_none() {
        line["uuid"] = uuid::Uuid::new_v4().to_string().into();
    }
    line
}

/// The result line of a run whose session could not be opened.
pub fn failed_launch(error: &anyhow::Error) -> Value {
    let (outcome, status) = (TurnEnd::Failed(failure_of(error)).into(), SessionStatus::default());
    stamped(result(&outcome, &BTreeMap::new(), &status, true), &status)
}

/// The cost is that of the whole `run`, by model, and the tokens in `usage` are this turn's.
pub fn result(
    outcome: &TurnOutcome,
    run: &BTreeMap<String, Usage>,
    status: &SessionStatus,
    has_failed: bool,
) -> Value {
    let mut total = Usage::default();
    outcome.usage.values().for_each(|usage| total += *usage);
    let mut by_model = Map::new();
    for (model, usage) in run {
        let mut fields = json!({
            "inputTokens": usage.input_tokens,
            "outputTokens": usage.output_tokens,
            "cacheReadInputTokens": usage.cache_read_tokens,
            "cacheCreationInputTokens": usage.cache_write_tokens,
            "webSearchRequests": usage.web_searches,
            "costUSD": usage.cost,
        });
        if *model == status.model {
            fields["contextWindow"] = status.context_window.into();
            fields["maxOutputTokens"] = status.max_output_tokens.into();
        }
        by_model.insert(model_name(model).into(), fields);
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
        TurnEnd::Limit(TurnLimit::StructuredOutput, _) => {
            ("error_max_structured_output_retries", None)
        }
        TurnEnd::Refused(_) => ("error_during_execution", Some("refusal")),
        _ => ("error_during_execution", None),
    };
    let terminal_reason = match &outcome.end {
        TurnEnd::Done => "completed",
        TurnEnd::Interrupted => "aborted_streaming",
        TurnEnd::Limit(TurnLimit::Turns, _) => "max_turns",
        TurnEnd::Limit(TurnLimit::Cost | TurnLimit::Time, _) => "budget_exhausted",
        TurnEnd::Limit(TurnLimit::StructuredOutput, _) => "structured_output_retry_exhausted",
        TurnEnd::Limit(..) | TurnEnd::Refused(_) => "model_error",
        TurnEnd::Failed(failure) => match failure.kind {
            FailureKind::Hook => "hook_stopped",
            FailureKind::ContextOverflow => "prompt_too_long",
            FailureKind::ProviderRejected | FailureKind::ProviderUnavailable => "api_error",
            _ => "turn_setup_failed",
        },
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
        "terminal_reason": terminal_reason,
        "total_cost_usd": run.values().fold(0.0, |sum, usage| sum + usage.cost),
        "usage": tokens(&total),
        "modelUsage": by_model,
        "permission_denials": denials.collect::<Vec<_>>(),
    });
    match outcome.end {
        TurnEnd::Done => result["result"] = outcome.answer.as_str().into(),
        _ => result["errors"] = json!([outcome.end.problem().unwrap_or("interrupted".into())]),
    }
    result
}
