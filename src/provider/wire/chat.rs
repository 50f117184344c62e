//! OpenAI Chat Completions, and the many servers that speak something like it.

use serde_json::{Value, json};

use super::chat_reply::{self, CONTENT, REASONING_FIELDS};
use super::{
    IMAGES_OF_RESULTS, RequestHead, RequestOptions, UNSIGNED, Wire, WireTarget, arguments_text,
    cache_control, chat_head, data_url, encode_parts, level, model_text, pruned, result_images,
    string, unfinished, user_text, with, with_fields,
};
use crate::conversation::Image;
use crate::conversation::claude::text;
use crate::provider::StopReason;
use crate::provider::attempt_error::{AttemptCause, AttemptError};
use crate::provider::draft::ReplyDraft;
use crate::provider::history::{ModelPart, UserPart, WireResult, WireTurn};
use crate::spec::Dialect::{
    Anthropic, DeepSeek, Mistral, Moonshot, OpenAi, OpenRouter, Together, Zai,
};
use crate::spec::Effort;
use crate::spec::tree::items;

pub struct Chat;

impl Wire for Chat {
    fn path(&self, _: &WireTarget) -> String {
        "/chat/completions".into()
    }

    fn head(&self, head: RequestHead) -> Value {
        chat_head(head)
    }

    fn sends_arguments_as_text(&self) -> bool {
        true
    }

    fn items(&self, target: &WireTarget, turn: &WireTurn) -> Vec<Value> {
        match turn {
            WireTurn::User { results, parts } => user(results, parts, takes_cache_marks(target)),
            WireTurn::Model(outputs) => vec![assistant(target, outputs)],
        }
    }

    fn after_cache_mark(&self, target: &WireTarget, turn: &WireTurn) -> Option<&'static str> {
        // Claude takes a mark on a result as a whole, and not on a part of one.
        let ends_with_result = matches!(turn, WireTurn::User { parts, .. } if parts.is_empty() && turn.image_count() == 0);
        takes_cache_marks(target).then_some(if ends_with_result { "}" } else { "}]}" })
    }

    fn options(&self, target: &WireTarget, options: &RequestOptions) -> Value {
        let mut body = json!({"stream": true});
        if target.dialect != Mistral && options.asks_for_usage {
            body["stream_options"] = json!({"include_usage": true});
        }
        if options.searches {
            body["plugins"] = json!([{"id": "web"}]);
        }
        if options.states_limit {
            let is_gpt = target.facts.name.is_at_least("gpt", 5) && target.dialect != OpenRouter;
            let is_openai = target.dialect == OpenAi || is_gpt;
            let field = if is_openai != options.renames_limit {
                "max_completion_tokens"
            } else {
                "max_tokens"
            };
            body[field] = options.max_output_tokens.into();
        }
        if target.dialect == Zai && options.thinks {
            // Z.ai otherwise throws away the reasoning that it is sent, and holds calls back.
            body["thinking"] = json!({"type": "enabled", "clear_thinking": false});
            body["tool_stream"] = true.into();
        }
        match (options.effort, target.dialect) {
            (None, _) => {}
            (Some(effort), OpenRouter) => body["reasoning"] = json!({"effort": level(effort)}),
            (Some(effort), Together) => {
                body["reasoning"] = json!({"enabled": effort != Effort::Off})
            }
            (Some(Effort::Off), DeepSeek | Zai | Moonshot) => {
                body["thinking"] = json!({"type": "disabled"})
            }
            (Some(effort), _) => body["reasoning_effort"] = level(effort),
        }
        match (options.cache_key, target.dialect) {
            (Some(key), OpenAi | Mistral) => with(body, "prompt_cache_key", key),
            (Some(key), OpenRouter) => {
                let may_be_claude = matches!(target.facts.name.family(), "claude" | "auto");
                let mark = may_be_claude.then(|| cache_control(target));
                // The id keeps requests with one of its providers, and so with one cache.
                pruned(with(with(body, "session_id", key), "cache_control", mark))
            }
            _ => body,
        }
    }

    fn read(&self, event: &Value, draft: &mut ReplyDraft) -> Result<(), AttemptError> {
        chat_reply::read(event, draft)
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

/// Claude caches only when it is asked to. OpenRouter places the marks itself.
fn takes_cache_marks(target: &WireTarget) -> bool {
    let is_claude = target.facts.name.family() == "claude" && !target.is_local;
    target.dialect == Anthropic || (is_claude && target.dialect != OpenRouter)
}

fn user(results: &[WireResult], parts: &[UserPart], needs_list: bool) -> Vec<Value> {
    let result = |answer: &WireResult| json!({"role": "tool", "tool_call_id": answer.call.id, "content": answer.text});
    let image = |image: &Image| json!({"type": "image_url", "image_url": {"url": data_url(image)}});
    let mut content: Vec<_> = result_images(results).map(image).collect();
    let content: Option<Value> = if content.is_empty()
        && parts.iter().all(|part| !needs_list && matches!(part, UserPart::Text(_)))
    {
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
    // These providers want the field on every reply, even on one that another model wrote.
    if matches!(target.dialect, DeepSeek | Moonshot) {
        message[REASONING_FIELDS[0]] = "".into();
    }
    for output in outputs {
        match output {
            ModelPart::Text(_) => {}
            ModelPart::Call { call, input, given } => {
                let function =
                    json!({"name": call.name, "arguments": arguments_text(input, given)});
                let made = with(json!({"id": call.id, "type": "function"}), "function", function);
                calls.push(with_fields(made, &given["fields"]));
            }
            // Reasoning goes back in the field that it came in, since servers reject the other.
            ModelPart::Reasoning(reasoning) => {
                message = with_fields(message, &reasoning.replay["fields"]);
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
    // Gemini refuses a call without a signature, which routers supply by themselves.
    let needs_signature =
        target.facts.name.is_at_least("gemini", 3) && target.dialect != OpenRouter;
    let has_replay = outputs.iter().any(|output| match output {
        ModelPart::Call { given, .. } => given.get("fields").or(given.get("id")).is_some(),
        _ => false,
    });
    if let Some(first) = calls.first_mut().filter(|_| needs_signature && !has_replay) {
        first["extra_content"] = json!({"google": {"thought_signature": UNSIGNED}});
    }
    if !parts.is_empty() {
        parts.extend(message[CONTENT].as_str().filter(|said| !said.is_empty()).map(text));
        message[CONTENT] = parts.into();
    }
    pruned(with(with(message, "tool_calls", calls), "reasoning_details", details))
}
