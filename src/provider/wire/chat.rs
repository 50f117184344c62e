//! OpenAI Chat Completions, and the many servers that speak something like it.

use serde_json::{Value, json};

use super::{
    IMAGES_OF_RESULTS, RequestHead, RequestOptions, Wire, WireTarget, chat_head, data_url,
    encode_parts, level, model_text, pruned, result_images, string, unfinished, user_text, with,
};
use crate::conversation::Image;
use crate::conversation::claude::text;
use crate::provider::StopReason;
use crate::provider::attempt_error::{AttemptCause, AttemptError};
use crate::provider::draft::{DraftCall, ReplyDraft, tokens, within_limit};
use crate::provider::history::{ModelPart, UserPart, WireResult, WireTurn};
use crate::provider::table::ChatDialect::{DeepSeek, Mistral, OpenAi, OpenRouter};
use crate::spec::Effort;
use crate::spec::tree::items;

const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// Mistral puts reasoning among the parts of this field.
const CONTENT: &str = "content";

pub struct Chat;

impl Wire for Chat {
    fn path(&self, _: &WireTarget) -> String {
        "/chat/completions".into()
    }

    fn head(&self, head: RequestHead) -> Value {
        chat_head(head)
    }

    fn items(&self, target: &WireTarget, turn: &WireTurn) -> Vec<Value> {
        match turn {
            WireTurn::User { results, parts } => user(results, parts),
            WireTurn::Model(outputs) => vec![assistant(target, outputs)],
        }
    }

    fn options(&self, target: &WireTarget, options: &RequestOptions) -> Value {
        let mut body = json!({"stream": true});
        if target.dialect != Mistral {
            body["stream_options"] = json!({"include_usage": true});
        }
        if options.is_limit_known {
            let is_openai = target.dialect == OpenAi;
            let field = if is_openai { "max_completion_tokens" } else { "max_tokens" };
            body[field] = options.max_output_tokens.into();
        }
        match (options.effort, target.dialect) {
            (None, _) => {}
            (Some(effort), OpenRouter) => body["reasoning"] = json!({"effort": level(effort)}),
            (Some(Effort::Off), DeepSeek) => body["thinking"] = json!({"type": "disabled"}),
            (Some(effort), _) => body["reasoning_effort"] = level(effort),
        }
        match (options.cache_key, target.dialect) {
            (Some(key), OpenAi | Mistral) => with(body, "prompt_cache_key", key),
            (Some(key), OpenRouter) => {
                let mark = target.id.contains("anthropic/").then(|| json!({"type": "ephemeral"}));
                // The id keeps requests with one of its providers, and so with one cache.
                pruned(with(with(body, "session_id", key), "cache_control", mark))
            }
            _ => body,
        }
    }

    fn read(&self, event: &Value, draft: &mut ReplyDraft) -> Result<(), AttemptError> {
        if let Some(usage) =
            [&event["usage"], &event["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object())
        {
            let details = &usage["prompt_tokens_details"];
            let read = details.get("cached_tokens").unwrap_or(&usage["prompt_cache_hit_tokens"]);
            let output = tokens(&usage["completion_tokens"]);
            draft.count(&usage["prompt_tokens"], read, &details["cache_write_tokens"], output);
            draft.charged = usage["cost"].as_f64();
        }
        if let Some(error) = event["x_groq"].get("error").filter(|error| error.is_string()) {
            return Err(AttemptError::in_stream(error));
        }
        let choice = &event["choices"][0];
        // A server that does not stream sends the whole message at once.
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        read_reasoning(delta, draft)?;
        draft.text(string(&delta[CONTENT]));
        within_limit(items(&delta[CONTENT]))?.iter().for_each(|part| read_part(part, draft));
        if !string(&delta["refusal"]).is_empty() {
            draft.text(string(&delta["refusal"]));
            draft.refuse("the model declined");
        }
        within_limit(items(&delta["tool_calls"]))?
            .iter()
            .for_each(|fragment| read_call(fragment, draft));
        match string(&choice["finish_reason"]) {
            "" => {}
            "length" | "model_length" => draft.stop = Some(StopReason::Length),
            "content_filter" => draft.refuse("the provider's content filter stopped the reply"),
            reason @ ("error" | "insufficient_system_resource") => {
                return Err(
                    AttemptCause::Transient.error(&format!("the reply ended with {reason}"))
                );
            }
            _ => _ = draft.stop.get_or_insert(StopReason::Done),
        }
        Ok(())
    }

    fn end_without_reason(
        &self,
        target: &WireTarget,
        draft: &mut ReplyDraft,
    ) -> Result<StopReason, AttemptError> {
        if draft.is_empty() && target.is_local {
            // This is how LM Studio reports a prompt that is too long.
            return Err(AttemptCause::Overflow.error("the server sent an empty reply"));
        }
        let has_whole_calls =
            draft.calls().next().is_some() && draft.calls().all(|call| call.arguments.is_whole());
        let is_done = has_whole_calls || (draft.complete && !draft.is_empty());
        if is_done { Ok(StopReason::Done) } else { Err(unfinished()) }
    }
}

fn user(results: &[WireResult], parts: &[UserPart]) -> Vec<Value> {
    let result = |answer: &WireResult| json!({"role": "tool", "tool_call_id": answer.call.id, "content": answer.text});
    let image = |image: &Image| json!({"type": "image_url", "image_url": {"url": data_url(image)}});
    let mut content: Vec<_> = result_images(results).map(image).collect();
    let content: Option<Value> =
        if content.is_empty() && parts.iter().all(|part| matches!(part, UserPart::Text(_))) {
            (!parts.is_empty()).then(|| user_text(parts).into())
        } else {
            if !content.is_empty() {
                content.insert(0, text(IMAGES_OF_RESULTS));
            }
            content.extend(encode_parts(parts, text, image));
            Some(content.into())
        };
    let message = content.map(|content| with(json!({"role": "user"}), "content", content));
    results.iter().map(result).chain(message).collect()
}

fn assistant(target: &WireTarget, outputs: &[ModelPart]) -> Value {
    let mut message = with(json!({"role": "assistant"}), "content", model_text(outputs));
    let (mut calls, mut details, mut parts) = (Vec::new(), Vec::new(), Vec::new());
    // DeepSeek wants the field on every reply, even on one that another model wrote.
    if target.dialect == DeepSeek {
        message[REASONING_FIELDS[0]] = "".into();
    }
    for output in outputs {
        match output {
            ModelPart::Text(_) => {}
            ModelPart::Call { call, input } => calls.push(json!({
                "id": call.id, "type": "function",
                "function": {"name": call.name, "arguments": input.to_string()},
            })),
            // Reasoning goes back in the field that it came in, since servers reject the other.
            ModelPart::Reasoning(reasoning) => {
                match (items(&reasoning.replay["details"]), string(&reasoning.replay["field"])) {
                    ([], field) if REASONING_FIELDS.contains(&field) => {
                        message[field] =
                            format!("{}{}", string(&message[field]), reasoning.text).into();
                    }
                    ([], CONTENT) => parts.push(pruned(json!({
                        "type": "thinking", "thinking": [text(&reasoning.text)],
                        "signature": reasoning.replay["signature"],
                    }))),
                    (more, _) => details.extend_from_slice(more),
                }
            }
        }
    }
    if !parts.is_empty() {
        parts.extend(message[CONTENT].as_str().filter(|said| !said.is_empty()).map(text));
        message[CONTENT] = parts.into();
    }
    pruned(with(with(message, "tool_calls", calls), "reasoning_details", details))
}

fn read_part(part: &Value, draft: &mut ReplyDraft) {
    if part["type"] == "thinking" {
        let thoughts = items(&part["thinking"]).iter().map(|thought| string(&thought["text"]));
        let replay = &mut draft.reasoning(&thoughts.collect::<String>()).replay;
        replay["field"] = CONTENT.into();
        if part["signature"].is_string() {
            replay["signature"] = part["signature"].clone();
            draft.add_size(&part["signature"]);
        }
    }
    draft.text(string(&part["text"]));
}

fn read_reasoning(delta: &Value, draft: &mut ReplyDraft) -> Result<(), AttemptError> {
    if let Some(field) =
        REASONING_FIELDS.into_iter().find(|field| !string(&delta[field]).is_empty())
    {
        draft.reasoning(string(&delta[field])).replay["field"] = field.into();
    }
    for detail in items(&delta["reasoning_details"]).iter().filter_map(Value::as_object) {
        // Not the labels, which come again with every few words.
        let is_label = |key: &str| ["type", "index", "format", "id"].contains(&key);
        detail
            .iter()
            .filter(|(key, _)| !is_label(key))
            .for_each(|(_, value)| draft.add_size(value));
        let kept = &mut draft.first_reasoning().replay["details"];
        let mut details = std::mem::take(kept.as_array_mut().unwrap_or(&mut Vec::new()));
        // OpenRouter streams one detail in pieces, and wants it back whole.
        let continues = |last: &&mut Value| {
            last["type"] != "reasoning.encrypted"
                && ["type", "index"].iter().all(|key| last.get(key) == detail.get(*key))
        };
        match details.last_mut().filter(continues) {
            None => details.push(detail.clone().into()),
            Some(last) => {
                for (key, value) in detail.iter().filter(|(_, value)| !value.is_null()) {
                    match (key.as_str(), &mut last[key]) {
                        ("text" | "summary", Value::String(text)) => text.push_str(string(value)),
                        (_, field) => *field = value.clone(),
                    }
                }
            }
        }
        within_limit(&details)?;
        *kept = details.into();
    }
    Ok(())
}

/// Servers leave out indexes or ids, give every call index 0, or give each fragment a new id.
fn read_call(fragment: &Value, draft: &mut ReplyDraft) {
    let (id, index, function) =
        (string(&fragment["id"]), &fragment["index"], &fragment["function"]);
    let (name, arguments) = (string(&function["name"]), &function["arguments"]);
    let by_id = draft.calls().find(|call| !id.is_empty() && call.id == id);
    let mut key = by_id.filter(|_| index.is_null()).map_or(index, |call| &call.key).clone();
    // Some number the fragments instead of the calls.
    let is_bare = name.is_empty() && id.is_empty();
    if is_bare && draft.call(&key).is_none() {
        key = Value::Null;
    }
    match draft.call(&key).filter(|call| !starts_another(fragment, call)) {
        Some(call) => {
            if call.id.is_empty() {
                call.id = id.into();
            }
            draft.name_call(&key, name);
        }
        None => {
            key = if index.is_null() { json!([draft.calls().count()]) } else { index.clone() };
            draft.begin_call(key.clone(), id, name);
        }
    }
    draft.arguments(&key, arguments);
}

fn starts_another(fragment: &Value, call: &DraftCall) -> bool {
    let (id, function) = (string(&fragment["id"]), &fragment["function"]);
    let (name, arguments) = (string(&function["name"]), &function["arguments"]);
    if name.is_empty() || call.name.is_empty() || (!id.is_empty() && id == call.id) {
        return false;
    }
    let is_told_apart = !id.is_empty() && !call.id.is_empty();
    if call.arguments.text().is_empty() {
        return is_told_apart && name != call.name;
    }
    if is_told_apart && fragment["index"].is_null() && string(arguments).starts_with('{') {
        return true;
    }
    // With no id to go by, the same call again is taken for a repeat, and runs once.
    let says_nothing_new = match arguments {
        Value::String(text) => {
            text == call.arguments.text() || (text.is_empty() && !fragment["index"].is_null())
        }
        other => other.is_null(),
    };
    let repeats = name == call.name && says_nothing_new;
    (is_told_apart || !repeats) && call.arguments.is_whole()
}
