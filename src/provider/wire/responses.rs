//! OpenAI Responses, with nothing stored at the provider.

use std::iter::once;

use serde_json::{Value, json};

use super::{
    RequestHead, RequestOptions, Wire, WireTarget, data_url, declaration, encode_parts, level,
    pruned, string, with,
};
use crate::conversation::Image;
use crate::provider::StopReason;
use crate::provider::arguments::Arguments;
use crate::provider::attempt_error::AttemptError;
use crate::provider::draft::{ReplyDraft, tokens, within_limit};
use crate::provider::history::{ModelPart, WireResult, WireTurn};
use crate::spec::Effort;
use crate::spec::tree::items;

/// The API rejects a lower limit.
const MIN_OUTPUT: u64 = 16;

pub struct Responses;

impl Wire for Responses {
    fn path(&self, _: &WireTarget) -> String {
        "/responses".into()
    }

    fn head(&self, RequestHead { target, system, tools, .. }: RequestHead) -> Value {
        let tool =
            |tool| with(with(declaration(tool, "parameters"), "type", "function"), "strict", false);
        let tools: Value = tools.iter().map(tool).collect();
        let head = with(with(json!({"model": target.id}), "tools", tools), "instructions", system);
        with(pruned(head), "input", json!([]))
    }

    fn items(&self, _: &WireTarget, turn: &WireTurn) -> Vec<Value> {
        match turn {
            WireTurn::User { results, parts } => {
                let content = encode_parts(parts, text, image);
                let said = (!parts.is_empty()).then(|| message("user", content.into()));
                results.iter().map(result).chain(said).collect()
            }
            WireTurn::Model(outputs) => reply(outputs),
        }
    }

    fn options(&self, _: &WireTarget, options: &RequestOptions) -> Value {
        let thinks = options.effort.map_or(options.thinks, |effort| effort != Effort::Off);
        let reasoning =
            json!({"effort": options.effort.map(level), "summary": thinks.then_some("auto")});
        pruned(json!({
            "stream": true,
            "store": false,
            "max_output_tokens": options.is_limit_known.then_some(options.max_output_tokens.max(MIN_OUTPUT)),
            "reasoning": (thinks || options.effort.is_some()).then(|| pruned(reasoning)),
            "include": thinks.then_some(["reasoning.encrypted_content"]),
            "prompt_cache_key": options.cache_key,
        }))
    }

    fn read(&self, event: &Value, draft: &mut ReplyDraft) -> Result<(), AttemptError> {
        let (item, delta, index) = (&event["item"], &event["delta"], &event["output_index"]);
        match string(&event["type"]).trim_start_matches("response.") {
            "output_item.added" => {
                draft.seal();
                if item["type"] == "function_call" {
                    let (id, name) = (string(&item["call_id"]), string(&item["name"]));
                    draft.begin_call(index.clone(), id, name);
                }
            }
            "output_text.delta" => draft.text(string(delta)),
            "refusal.delta" => {
                draft.text(string(delta));
                draft.refuse("the model declined");
            }
            "reasoning_summary_part.added" if event["summary_index"] != 0 => {
                _ = draft.reasoning("\n\n")
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                _ = draft.reasoning(string(delta))
            }
            "function_call_arguments.delta" => draft.arguments(index, delta),
            "output_item.done" => finish_item(item, draft),
            "completed" | "incomplete" => finish(&event["response"], draft)?,
            "failed" => {
                let error = &event["response"]["error"];
                if !string(&error["code"]).contains("policy") {
                    return Err(AttemptError::in_stream(error));
                }
                draft.refuse(string(&error["message"]));
                finish(&event["response"], draft)?;
            }
            _ => {}
        }
        Ok(())
    }
}

fn text(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

fn image(image: &Image) -> Value {
    with(json!({"type": "input_image", "detail": "auto"}), "image_url", data_url(image))
}

fn message(role: &str, content: Value) -> Value {
    with(json!({"type": "message", "role": role}), "content", content)
}

fn result(answer: &WireResult) -> Value {
    let output = match &answer.images[..] {
        [] => json!(answer.text),
        images => once(text(&answer.text)).chain(images.iter().map(|it| image(it))).collect(),
    };
    with(json!({"type": "function_call_output", "call_id": answer.call.id}), "output", output)
}

fn reply(outputs: &[ModelPart]) -> Vec<Value> {
    let (mut items, mut phase) = (Vec::new(), None);
    for output in outputs {
        match output {
            ModelPart::Text(said) => {
                let content = json!([{"type": "output_text", "text": said}]);
                items.push(pruned(with(message("assistant", content), "phase", phase.take())));
            }
            ModelPart::Call { call, input } => items.push(json!({
                "type": "function_call", "call_id": call.id, "name": call.name, "arguments": input.to_string(),
            })),
            ModelPart::Reasoning(reasoning) => {
                phase = reasoning.replay.get("phase").cloned();
                items.extend(reasoning.replay.get("item").cloned());
            }
        }
    }
    items
}

/// A finished item is the whole truth, whatever deltas came before it.
fn finish_item(item: &Value, draft: &mut ReplyDraft) {
    match string(&item["type"]) {
        // Without its encrypted content, an item that was not stored cannot be sent back.
        "reasoning" if !string(&item["encrypted_content"]).is_empty() => {
            draft.add_size(item);
            draft.reasoning("").replay = json!({"item": {
                "type": "reasoning", "id": item["id"], "summary": items(&item["summary"]),
                "encrypted_content": item["encrypted_content"],
            }});
        }
        "message" => {
            if draft.open_text().is_none() {
                items(&item["content"]).iter().for_each(|part| draft.text(string(&part["text"])));
            }
            if item["phase"].is_string() {
                draft.mark_text(json!({"phase": item["phase"]}));
            }
        }
        "function_call" => {
            let id = string(&item["call_id"]);
            if draft.calls().all(|call| call.id != id) {
                draft.begin_call(Value::Null, id, string(&item["name"]));
            }
            let Some(whole) = item["arguments"].as_str() else { return };
            let call = draft.calls().find(|call| call.id == id && call.arguments.text() != whole);
            if let Some(call) = call {
                call.arguments = Arguments::of(whole);
                draft.add_size(&item["arguments"]);
            }
        }
        _ => {}
    }
}

fn finish(response: &Value, draft: &mut ReplyDraft) -> Result<(), AttemptError> {
    if draft.is_empty() {
        within_limit(items(&response["output"]))?.iter().for_each(|item| finish_item(item, draft));
    }
    let (usage, details) = (&response["usage"], &response["usage"]["input_tokens_details"]);
    let output = tokens(&usage["output_tokens"]);
    let (read, written) = (&details["cached_tokens"], &details["cache_write_tokens"]);
    draft.count(&usage["input_tokens"], read, written, output);
    match string(&response["incomplete_details"]["reason"]) {
        "" => _ = draft.stop.get_or_insert(StopReason::Done),
        "content_filter" => draft.refuse("the provider's content filter stopped the reply"),
        _ => draft.stop = Some(StopReason::Length),
    }
    draft.complete = true;
    Ok(())
}
