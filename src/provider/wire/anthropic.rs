//! Anthropic Messages.

use serde_json::{Value, json};

use super::{
    RequestHead, RequestOptions, Wire, WireTarget, declaration, encode_parts, level, pruned,
    string, with,
};
use crate::conversation::claude::{image, result_content, text};
use crate::provider::StopReason;
use crate::provider::attempt_error::{AttemptCause, AttemptError};
use crate::provider::draft::{ReplyDraft, tokens};
use crate::provider::history::{ModelPart, WireResult, WireTurn};
use crate::spec::Effort;

const MIN_BUDGET: u64 = 1024;

pub struct Anthropic;

impl Wire for Anthropic {
    fn path(&self, _: &WireTarget) -> String {
        "/v1/messages".into()
    }

    fn head(&self, RequestHead { target, system, tools, is_cached }: RequestHead) -> Value {
        // This mark covers the tools too, and serves every session that starts the same way.
        let mark = is_cached.then(|| json!({"type": "ephemeral"}));
        let system = system.map(|system| [pruned(with(text(system), "cache_control", mark))]);
        let tools: Value = tools.iter().map(|tool| declaration(tool, "input_schema")).collect();
        let head = with(with(json!({"model": target.id}), "tools", tools), "system", system);
        with(pruned(head), "messages", json!([]))
    }

    fn items(&self, _: &WireTarget, turn: &WireTurn) -> Vec<Value> {
        let (role, content): (_, Value) = match turn {
            WireTurn::User { results, parts } => (
                "user",
                results.iter().map(result).chain(encode_parts(parts, text, image)).collect(),
            ),
            WireTurn::Model(outputs) => ("assistant", outputs.iter().filter_map(output).collect()),
        };
        vec![with(json!({"role": role}), "content", content)]
    }

    fn options(&self, target: &WireTarget, options: &RequestOptions) -> Value {
        let limit = options.max_output_tokens;
        let body = json!({"max_tokens": limit, "stream": true});
        let adaptive = json!({"type": "adaptive", "display": "summarized"});
        match (options.effort, target.facts.has_budget) {
            (Some(Effort::Off), _) => with(body, "thinking", json!({"type": "disabled"})),
            (Some(effort), true) if limit >= 2 * MIN_BUDGET => {
                // Low is the least, and each level has four times the one below.
                let budget = (MIN_BUDGET << (2 * (effort as u64 - 1))).min(limit / 2);
                with(body, "thinking", json!({"type": "enabled", "budget_tokens": budget}))
            }
            (Some(effort), false) => {
                let config = json!({"effort": level(effort)});
                with(with(body, "thinking", adaptive), "output_config", config)
            }
            (None, false) if options.thinks => with(body, "thinking", adaptive),
            _ => body,
        }
    }

    fn cache_mark(&self) -> Option<(&'static str, &'static str)> {
        Some(("}]}", r#","cache_control":{"type":"ephemeral"}"#))
    }

    fn read(&self, event: &Value, draft: &mut ReplyDraft) -> Result<(), AttemptError> {
        let (index, delta) = (&event["index"], &event["delta"]);
        match string(&event["type"]) {
            "message_start" => count(&event["message"]["usage"], draft),
            "content_block_start" => start_block(index, &event["content_block"], draft),
            "content_block_delta" => match string(&delta["type"]) {
                "text_delta" => draft.text(string(&delta["text"])),
                "thinking_delta" => _ = draft.reasoning(string(&delta["thinking"])),
                "signature_delta" => sign(&delta["signature"], draft),
                "input_json_delta" => draft.arguments(index, &delta["partial_json"]),
                _ => {}
            },
            "message_delta" => {
                count(&event["usage"], draft);
                match string(&delta["stop_reason"]) {
                    "" => {}
                    "max_tokens" | "model_context_window_exceeded" => {
                        draft.stop = Some(StopReason::Length)
                    }
                    "pause_turn" => draft.stop = Some(StopReason::Paused),
                    "refusal" => {
                        let reason = delta["stop_details"]["explanation"].as_str();
                        draft.refuse(reason.unwrap_or("no reason was given"));
                    }
                    "schema_enforcement_failed" => {
                        return Err(
                            AttemptCause::Transient.error("the model wrote a malformed call")
                        );
                    }
                    _ => draft.stop = Some(StopReason::Done),
                }
            }
            "message_stop" => draft.complete = true,
            _ => {}
        }
        Ok(())
    }
}

fn result(answer: &WireResult) -> Value {
    let content = result_content(&answer.text, answer.images.iter().map(AsRef::as_ref));
    let block =
        with(json!({"type": "tool_result", "tool_use_id": answer.call.id}), "content", content);
    if answer.is_error { with(block, "is_error", true) } else { block }
}

fn output(output: &ModelPart) -> Option<Value> {
    Some(match output {
        ModelPart::Text(said) => text(said),
        ModelPart::Call { call, input } => {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
        }
        ModelPart::Reasoning(reasoning) => match reasoning.replay.get("redacted") {
            Some(data) => json!({"type": "redacted_thinking", "data": data}),
            None => {
                json!({"type": "thinking", "thinking": reasoning.text, "signature": reasoning.replay.get("signature")?})
            }
        },
    })
}

fn start_block(index: &Value, block: &Value, draft: &mut ReplyDraft) {
    draft.seal();
    match string(&block["type"]) {
        "text" => draft.text(string(&block["text"])),
        "thinking" => {
            draft.reasoning(string(&block["thinking"]));
            sign(&block["signature"], draft);
        }
        "redacted_thinking" => draft.mark(json!({"redacted": block["data"]})),
        "tool_use" => {
            draft.begin_call(index.clone(), string(&block["id"]), string(&block["name"]));
            if block["input"].as_object().is_some_and(|input| !input.is_empty()) {
                draft.arguments(index, &block["input"]);
            }
        }
        _ => {}
    }
}

fn sign(signature: &Value, draft: &mut ReplyDraft) {
    if !string(signature).is_empty() {
        draft.add_size(signature);
        draft.reasoning("").replay = json!({"signature": signature});
    }
}

/// Counts are cumulative, and an event may leave some out.
fn count(reported: &Value, draft: &mut ReplyDraft) {
    let usage = &mut draft.usage;
    for (field, total) in [
        ("input_tokens", &mut usage.input_tokens),
        ("cache_read_input_tokens", &mut usage.cache_read_tokens),
        ("cache_creation_input_tokens", &mut usage.cache_write_tokens),
        ("output_tokens", &mut usage.output_tokens),
    ] {
        if reported[field].is_u64() {
            *total = tokens(&reported[field]);
        }
    }
}
