//! Gemini's generateContent.

use serde_json::{Value, json};

use super::{
    IMAGES_OF_RESULTS, RequestHead, RequestOptions, Wire, WireTarget, declaration, encode_parts,
    level, pruned, result_images, string, with,
};
use crate::conversation::Image;
use crate::provider::StopReason;
use crate::provider::attempt_error::{AttemptCause, AttemptError};
use crate::provider::draft::{OWN_ID, ReplyDraft, tokens};
use crate::provider::history::{ModelPart, WireCall, WireResult, WireTurn};
use crate::spec::Effort;
use crate::spec::tree::items;

/// What Google documents as the signature for a call that the model did not make itself.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub struct Gemini;

impl Wire for Gemini {
    fn path(&self, target: &WireTarget) -> String {
        let id = target.id.trim_start_matches("models/");
        let id: String = url::form_urlencoded::byte_serialize(id.as_bytes()).collect();
        format!("/v1beta/models/{id}:streamGenerateContent?alt=sse")
    }

    fn head(&self, RequestHead { system, tools, .. }: RequestHead) -> Value {
        let declared: Value =
            tools.iter().map(|tool| declaration(tool, "parametersJsonSchema")).collect();
        let head = json!({
            "tools": (!tools.is_empty()).then(|| json!([{"functionDeclarations": declared}])),
            "systemInstruction": system.map(|text| json!({"parts": [{"text": text}]})),
        });
        with(pruned(head), "contents", json!([]))
    }

    fn items(&self, _: &WireTarget, turn: &WireTurn) -> Vec<Value> {
        let contents = match turn {
            WireTurn::Model(outputs) => vec![("model", reply(outputs))],
            // The turn that answers calls holds nothing else.
            WireTurn::User { results, parts } => {
                let mut rest: Vec<_> = result_images(results).map(image).collect();
                if !rest.is_empty() {
                    rest.insert(0, json!({"text": IMAGES_OF_RESULTS}));
                }
                rest.extend(encode_parts(parts, |text| json!({"text": text}), image));
                vec![("user", results.iter().map(result).collect()), ("user", rest)]
            }
        };
        let contents = contents.into_iter().filter(|(_, parts)| !parts.is_empty());
        contents.map(|(role, parts)| with(json!({"role": role}), "parts", parts)).collect()
    }

    fn options(&self, _: &WireTarget, options: &RequestOptions) -> Value {
        let thinking = (options.thinks || options.effort.is_some()).then(|| {
            let level = options.effort.map(|effort| level(effort.max(Effort::Low)));
            pruned(json!({"includeThoughts": true, "thinkingLevel": level}))
        });
        let limit = options.is_limit_known.then_some(options.max_output_tokens);
        json!({"generationConfig": pruned(json!({"maxOutputTokens": limit, "thinkingConfig": thinking}))})
    }

    fn read(&self, event: &Value, draft: &mut ReplyDraft) -> Result<(), AttemptError> {
        let (candidate, usage) = (&event["candidates"][0], &event["usageMetadata"]);
        items(&candidate["content"]["parts"]).iter().for_each(|part| read_part(part, draft));
        if usage["promptTokenCount"].is_u64() {
            let output =
                tokens(&usage["candidatesTokenCount"]) + tokens(&usage["thoughtsTokenCount"]);
            let cached = &usage["cachedContentTokenCount"];
            draft.count(&usage["promptTokenCount"], cached, &Value::Null, output);
        }
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            draft.refuse(&format!("the prompt was blocked ({reason})"));
        }
        match string(&candidate["finishReason"]) {
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            "STOP" => draft.stop = Some(StopReason::Done),
            "MAX_TOKENS" | "CONTINUATION" => draft.stop = Some(StopReason::Length),
            "MISSING_THOUGHT_SIGNATURE" => {
                return Err(AttemptCause::Request.error("a thought signature is missing"));
            }
            reason
                if reason == "OTHER"
                    || reason.contains("MALFORMED")
                    || reason.contains("TOOL_CALL") =>
            {
                return Err(
                    AttemptCause::Transient.error(&format!("the reply ended with {reason}"))
                );
            }
            reason => draft.refuse(&format!("the reply was stopped ({reason})")),
        }
        Ok(())
    }
}

fn image(image: &Image) -> Value {
    json!({"inlineData": {"mimeType": image.media_type, "data": image.base64}})
}

/// Only an id that Gemini gave is echoed.
fn named(call: &WireCall) -> Value {
    let id = Some(&call.id).filter(|id| call.is_own && !id.starts_with(OWN_ID));
    pruned(json!({"id": id, "name": call.name}))
}

fn result(answer: &WireResult) -> Value {
    let response = json!({if answer.is_error { "error" } else { "output" }: answer.text});
    with(json!({}), "functionResponse", with(named(&answer.call), "response", response))
}

fn reply(outputs: &[ModelPart]) -> Vec<Value> {
    let (mut parts, mut signature, mut has_call) = (Vec::new(), None, false);
    for output in outputs {
        let part = match output {
            ModelPart::Reasoning(reasoning) => {
                signature = reasoning.replay["thoughtSignature"].as_str().or(signature);
                continue;
            }
            ModelPart::Text(said) => json!({"text": said}),
            ModelPart::Call { call, input } => {
                if !std::mem::replace(&mut has_call, true) {
                    signature.get_or_insert(UNSIGNED);
                }
                json!({"functionCall": with(named(call), "args", input.as_ref().clone())})
            }
        };
        parts.push(pruned(with(part, "thoughtSignature", signature.take())));
    }
    parts
}

/// A signature is kept in a block before the part that it came on.
fn read_part(part: &Value, draft: &mut ReplyDraft) {
    let mark =
        part["thoughtSignature"].as_str().map(|signature| json!({"thoughtSignature": signature}));
    let text = string(&part["text"]);
    if let Some(call) = part.get("functionCall") {
        mark.into_iter().for_each(|mark| draft.mark(mark));
        draft.begin_call(Value::Null, string(&call["id"]), string(&call["name"]));
        return draft.arguments(&Value::Null, call.get("args").unwrap_or(&json!({})));
    }
    if part["thought"] == true {
        draft.reasoning(text);
    } else {
        draft.text(text);
    }
    mark.into_iter().for_each(|mark| draft.mark_text(mark));
}
