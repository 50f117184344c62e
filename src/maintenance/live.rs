//! `doctor --live`: one short conversation that tries what a session needs of a real provider.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::doctor::{CheckResult, Diagnosis, Health, note, ok};
use super::installation::VERSION;
use crate::conversation::{Block, Image, Message, Prefix, ToolDefinition, ToolResult, Usage};
use crate::provider::{Delta, Model, ModelReply, ModelRequest, Providers, Repairs};
use crate::redact::{self, Redactor, Suspicion};
use crate::spec::{Effort, ModelChoice};
use crate::text;

const SYSTEM: &str = "You are testing a connection. Do exactly what the user asks, in few words.";
/// Some providers cache no prompt of under 4,096 tokens, and this many lines pass that.
const FILLER_LINES: usize = 450;
/// The first limit has room for reasoning. A small local model may write until it reaches one.
const MAX_OUTPUT_TOKENS: (u64, u64) = (4_096, 128);
/// A cloud's error may say who was refused: by an ARN, an email address, an account or a project.
const IDENTITY: &str =
    r"arn:aws[\w:/.@+=,-]*\w|[\w.+-]+@[A-Za-z][\w-]*(\.[\w-]+)+|\b\d{12}\b|projects/[\w.:-]+";
const CODES: [(&str, &str); 3] = [("alpha", "7141"), ("beta", "2958"), ("gamma", "6303")];

struct LiveTrial {
    model: Model,
    prefix: Arc<Prefix>,
    messages: Vec<Arc<Message>>,
    cache_key: String,
    total: Usage,
    /// What clyde had to retry or leave out, or was told, since the last check.
    remarks: Vec<String>,
    /// How many requests held the model's earlier reasoning, and whether any of those lost it.
    replays: usize,
    has_lost_reasoning: bool,
    repairs: Repairs,
}

/// `on_check` hears of each check as it begins.
pub async fn examine(
    providers: &Providers,
    choice: &ModelChoice,
    on_check: &dyn Fn(&str),
) -> Result<Vec<Diagnosis>> {
    let started = Instant::now();
    let mut trial = LiveTrial::new(providers.choose(choice).await?);
    let mut findings = vec![
        ("version", ok(format!("{VERSION} on {}", std::env::consts::OS))),
        ("model", ok(trial.model.description())),
    ];
    for check in ["tool call", "parallel calls", "image", "resume"] {
        on_check(check);
        let before = trial.messages.len();
        let mut finding = match check {
            "tool call" => trial.calls(&CODES[..1]).await,
            "parallel calls" => trial.calls(&CODES[1..]).await,
            "image" => trial.image().await,
            _ => trial.resume(providers).await,
        };
        if finding.is_err() {
            trial.messages.truncate(before);
        }
        if let Ok((health, detail)) = &mut finding
            && !trial.remarks.is_empty()
        {
            (*health, *detail) = (Health::Note, format!("{detail}\n{}", trial.remarks.join("\n")));
        }
        trial.remarks.clear();
        findings.push((check, finding));
        if trial.total.requests == 0 {
            break;
        }
    }
    if trial.total.requests > 0 {
        findings.extend([("reasoning replay", trial.replay()), ("cache hit", trial.cache())]);
        let (requests, cost) =
            (text::count(trial.total.requests as usize, "request"), trial.total.shown_cost());
        let spent = format!("{cost} for {requests}, in {:.0} s", started.elapsed().as_secs_f64());
        findings.push(("cost", ok(spent)));
    }
    let mut redactor = Redactor::default();
    providers.secrets().iter().for_each(|secret| redactor.add("key", secret));
    let identity = regex::Regex::new(IDENTITY)?;
    let diagnosis = |(check, finding): (&str, CheckResult)| {
        let Diagnosis { check, status, detail } = Diagnosis::new(check, finding);
        let detail = redact::replace(&detail, &redactor.find(&detail, Suspicion::High), |_| {
            "[secret]".into()
        });
        let detail = identity.replace_all(&detail, "[account]").into_owned();
        Diagnosis { check, status, detail }
    };
    Ok(findings.into_iter().map(diagnosis).collect())
}

impl LiveTrial {
    fn new(model: Model) -> Self {
        // A local server reads slowly, and bills no cache.
        let lines = if model.is_local() { 0 } else { FILLER_LINES };
        let filler =
            (0..lines).map(|line| format!("\nLine {line} only makes this prompt long enough."));
        let tool = ToolDefinition {
            name: "get_code".into(),
            description: "Get the secret code of a word.".into(),
            input_schema: json!({"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}),
        };
        let system = std::iter::once(SYSTEM.to_owned()).chain(filler).collect();
        Self {
            model,
            prefix: Arc::new(Prefix { system, tools: vec![tool] }),
            messages: Vec::new(),
            cache_key: uuid::Uuid::new_v4().simple().to_string(),
            total: Usage::default(),
            remarks: Vec::new(),
            replays: 0,
            has_lost_reasoning: false,
            repairs: Repairs::default(),
        }
    }

    async fn send(&mut self, blocks: Vec<Block>) -> Result<ModelReply> {
        self.messages.push(Arc::new(Message::user(blocks)));
        let request = ModelRequest {
            // At a low effort a model may not reason at all, which would leave nothing to replay.
            effort: self.model.reasons().then_some(Effort::High),
            max_output_tokens: Some(if self.model.may_reason() {
                MAX_OUTPUT_TOKENS.0
            } else {
                MAX_OUTPUT_TOKENS.1
            }),
            cache_key: Some(&self.cache_key),
            repairs: self.repairs.clone(),
            ..ModelRequest::new(&self.prefix, &self.messages)
        };
        let mut listen = |delta: Delta<'_>| match delta {
            Delta::Retry { cause, .. } => self.remarks.push(format!("retried: {cause}")),
            Delta::Notice(notice) => self.remarks.push(notice.into()),
            _ => {}
        };
        let reply = self.model.stream(request, &mut listen).await?;
        self.total += reply.usage;
        let mut blocks = self.messages.iter().flat_map(|message| &message.blocks);
        if blocks.any(|block| matches!(block, Block::Reasoning(it) if it.is_thought())) {
            self.replays += 1;
            self.has_lost_reasoning |=
                reply.repairs.reasoning_from > 0 || reply.has_dropped_reasoning;
        }
        self.repairs = reply.repairs.clone();
        self.messages.push(Arc::new(reply.message.clone()));
        Ok(reply)
    }

    /// Has the model fetch these words' codes, and returns how it went.
    async fn calls(&mut self, codes: &[(&str, &str)]) -> CheckResult {
        let words: Vec<_> = codes.iter().map(|code| format!("{:?}", code.0)).collect();
        let (both, each) = (words.join(" and of "), words.join(" and with the word "));
        let together = if codes.len() > 1 { ", both in one reply" } else { "" };
        // This question is there to be reasoned about.
        let more = if self.model.may_reason() { " Is it prime?" } else { "" };
        let ask = format!(
            "What is the code of {both}?{more} Call the get_code function with the word {each}{together}."
        );
        let mut reply = self.send(vec![Block::Text(ask)]).await?;
        let at_once = reply.message.tool_calls().count();
        ensure!(at_once > 0, "the model made no call, and said {}", quoted(&reply));
        let is_known = |input: &serde_json::Value| CODES.iter().any(|code| input["word"] == code.0);
        if let Some(call) = reply.message.tool_calls().find(|call| !is_known(&call.input)) {
            bail!(
                "the call came with wrong arguments: {}",
                text::one_line(&call.input.to_string(), 80)
            );
        }
        for _ in codes {
            let results: Vec<_> = reply
                .message
                .tool_calls()
                .map(|call| {
                    let code = CODES.iter().find(|code| call.input["word"] == code.0);
                    let text = code.map_or("There is no such word.".into(), result_of);
                    Block::ToolResult(ToolResult {
                        call_id: call.id.clone(),
                        text,
                        images: Vec::new(),
                        is_error: code.is_none(),
                        diff: None,
                    })
                })
                .collect();
            if !results.is_empty() {
                reply = self.send(results).await?;
            }
        }
        let said = reply.message.text().replace(',', "");
        ensure!(
            codes.iter().all(|code| said.contains(code.1)),
            "the answer lacks a result: {}",
            quoted(&reply)
        );
        if at_once < codes.len() {
            return note("the model made its calls one after the other");
        }
        ok(format!(
            "{} in one reply, and the answer used the results",
            text::count(at_once, "call")
        ))
    }

    async fn image(&mut self) -> CheckResult {
        if !self.model.reads_images() {
            return note("not tried, since this model reads no images");
        }
        let mut png = Cursor::new(Vec::new());
        image::RgbImage::from_pixel(64, 64, image::Rgb([0, 170, 0]))
            .write_to(&mut png, image::ImageFormat::Png)?;
        let ask = Block::Text("What colour is this image? Answer with one word.".into());
        let reply = self.send(vec![Block::Image(Image::from_bytes(png.get_ref())?), ask]).await?;
        ensure!(
            reply.repairs.without_images.is_empty(),
            "it was refused: {}",
            self.remarks.join("; ")
        );
        ensure!(
            reply.message.text().to_lowercase().contains("green"),
            "a green square was called {}",
            quoted(&reply)
        );
        ok("the model named its colour")
    }

    /// Goes on as another process would: from the messages' stored form, with nothing else kept.
    async fn resume(&mut self, providers: &Providers) -> CheckResult {
        let stored = serde_json::to_string(&self.messages)?;
        let Some((word, code)) = CODES.iter().find(|code| stored.contains(&result_of(code))) else {
            return note("not tried, since no call had worked");
        };
        self.messages = serde_json::from_str(&stored)?;
        self.model = providers.choose(&ModelChoice::Named(self.model.name().into())).await?;
        let reply = self
            .send(vec![Block::Text(format!("Without a call: what was the code for {word}?"))])
            .await?;
        ensure!(
            reply.message.text().replace(',', "").contains(code),
            "the model did not recall a result: {}",
            quoted(&reply)
        );
        ok("the stored conversation was accepted, and the model recalled it")
    }

    fn replay(&self) -> CheckResult {
        match (self.replays, self.has_lost_reasoning) {
            (0, _) => note("not tried, since the model gave no reasoning"),
            (_, true) => bail!("the provider refused or dropped the reasoning that it had given"),
            (count, false) => ok(format!(
                "accepted in {}, and no drop was reported",
                text::count(count, "request")
            )),
        }
    }

    fn cache(&self) -> CheckResult {
        let (read, all) = (self.total.cache_read_tokens, self.total.prompt_tokens());
        let health = if read > 0 { Health::Ok } else { Health::Note };
        Ok((health, format!("{read} of {all} prompt tokens were reported as read from a cache")))
    }
}

fn result_of((word, code): &(&str, &str)) -> String {
    format!("The code of {word} is {code}.")
}

fn quoted(reply: &ModelReply) -> String {
    match reply.message.tool_calls().count() {
        0 => format!("{:?}", text::one_line(&reply.message.text(), 80)),
        _ => "it was another call".into(),
    }
}
