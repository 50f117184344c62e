//! Turns whatever a journal holds into turns that every provider accepts.
//!
//! A turn depends only on the messages up to it, so adding messages never changes an earlier one.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::think_tags;
use crate::conversation::{Block, Image, Message, Reasoning, Role, ToolResult};

const NO_RESULT: &str = "No result was recorded for this call, so its outcome is unknown.";
const CONTINUE: &str = "Continue.";
const MAX_IMAGES_IN_TURN: usize = 20;
const MAX_IMAGE_BYTES_IN_TURN: usize = 15 << 20;

/// What a model may be sent.
#[derive(Clone, Default, PartialEq)]
pub struct HistoryRules {
    /// Reasoning is replayed to the model that wrote it, from this message on.
    pub model: String,
    pub reasoning_from: usize,
    pub reads_images: bool,
    /// The messages whose images become notes, in order.
    pub without_images: Vec<usize>,
    /// In a request with no tools, calls and results are told as text.
    pub has_tools: bool,
    /// Mistral's templates: nine-character ids, and never two turns in a row that are not the model's.
    pub alternates: bool,
    /// What clyde adds after a round's results goes into the last of them.
    pub folds_notes: bool,
    pub is_cached: bool,
}

pub enum WireTurn<'a> {
    /// Results answer the turn before, in the order of its calls.
    User {
        results: Vec<WireResult<'a>>,
        parts: Vec<UserPart<'a>>,
    },
    Model(Vec<ModelPart<'a>>),
}

pub enum UserPart<'a> {
    Text(Cow<'a, str>),
    Image(Cow<'a, Image>),
}

pub enum ModelPart<'a> {
    Text(Cow<'a, str>),
    Reasoning(&'a Reasoning),
    /// `given` is null, or has the `arguments` as they were written and the call's other `fields`.
    Call {
        call: WireCall,
        input: Cow<'a, Value>,
        given: &'a Value,
    },
}

#[derive(Clone)]
pub struct WireCall {
    pub id: String,
    pub name: String,
    /// Whether the model being asked made this call.
    pub is_own: bool,
    journal_id: String,
}

pub struct WireResult<'a> {
    pub call: WireCall,
    /// The result's text, which is never blank.
    pub text: Cow<'a, str>,
    pub images: Vec<Cow<'a, Image>>,
    pub is_error: bool,
}

#[derive(Default)]
pub struct WireHistory {
    pub rules: HistoryRules,
    /// How many messages have been made into turns.
    pub taken: usize,
    last: Option<Role>,
    ends_with_results: bool,
    ids: HashSet<String>,
}

/// How many more images, and bytes of them, one turn may hold.
struct ImageBudget(usize, usize);

impl WireHistory {
    pub fn new(rules: HistoryRules) -> Self {
        Self { rules, ..Self::default() }
    }

    pub fn has_id(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    /// Whether the history can be extended. It cannot if the next message belongs inside the last
    /// turn.
    pub fn can_go_on(&self, messages: &[Arc<Message>]) -> bool {
        let is_note = messages.get(self.taken).is_some_and(|message| is_note(message));
        !(self.rules.folds_notes && self.ends_with_results && is_note)
    }

    /// Emits the turns of the messages not yet taken. It returns false if it had to make up for
    /// something that later messages may still bring, after which it must not be used again.
    pub fn advance<'a>(
        &mut self,
        messages: &'a [Arc<Message>],
        emit: &mut dyn FnMut(WireTurn<'a>),
    ) -> bool {
        let mut is_final = true;
        while let Some(message) = messages.get(self.taken) {
            let index = self.taken;
            self.taken += 1;
            self.ends_with_results = false;
            if message.role == Role::User {
                let parts = self.inputs(message, index, &[], &mut ImageBudget::new());
                self.user_turn(Vec::new(), parts, emit);
                continue;
            }
            let calls = self.model_turn(message, index, emit);
            if !calls.is_empty() {
                is_final &= self.pair_results(calls, messages, emit);
            }
        }
        is_final
    }

    /// The turn that gives the user the last word, if the messages do not.
    pub fn closing(&self) -> Option<WireTurn<'static>> {
        (self.last != Some(Role::User)).then(continue_turn)
    }

    fn user_turn<'a>(
        &mut self,
        results: Vec<WireResult<'a>>,
        parts: Vec<UserPart<'a>>,
        emit: &mut dyn FnMut(WireTurn<'a>),
    ) {
        if results.is_empty() && parts.is_empty() {
            return;
        }
        if self.rules.alternates {
            let has_more =
                !parts.is_empty() || results.iter().any(|result| !result.images.is_empty());
            if !results.is_empty() && has_more {
                let (mut results, mut parts) = (results, parts);
                let images = results.iter_mut().flat_map(|result| result.images.drain(..));
                parts.extend(images.map(UserPart::Image));
                self.user_turn(results, Vec::new(), emit);
                return self.user_turn(Vec::new(), parts, emit);
            }
            if self.last == Some(Role::User) {
                emit(WireTurn::Model(vec![ModelPart::Text("Noted.".into())]));
            }
        }
        self.last = Some(Role::User);
        emit(WireTurn::User { results, parts });
    }

    fn model_turn<'a>(
        &mut self,
        message: &'a Message,
        index: usize,
        emit: &mut dyn FnMut(WireTurn<'a>),
    ) -> Vec<WireCall> {
        let is_own = message.model.as_ref() == Some(&self.rules.model);
        let (mut outputs, mut calls) = (Vec::new(), Vec::new());
        let mut given = &Value::Null;
        // Where reasoning that came in tags stands, until it has the text or call that it led to.
        let mut tags_at = None;
        for block in &message.blocks {
            let output = match block {
                Block::Text(text) if !is_blank(text) => {
                    match tags_at.take().filter(|_| calls.is_empty()).map(|at| outputs.remove(at)) {
                        Some(ModelPart::Text(tags)) => ModelPart::Text(tags + text.as_str()),
                        _ => ModelPart::Text(text.into()),
                    }
                }
                Block::Reasoning(reasoning) if is_own && index >= self.rules.reasoning_from => {
                    if let Some(gap) = reasoning.replay["gap"].as_str() {
                        let tagged = [think_tags::OPEN, &reasoning.text, think_tags::CLOSE, gap];
                        tags_at = Some(outputs.len());
                        outputs.push(ModelPart::Text(tagged.concat().into()));
                        if reasoning.replay.as_object().is_some_and(|replay| replay.len() == 1) {
                            continue;
                        }
                    }
                    let Some(of_call) = reasoning.replay.get("call") else {
                        outputs.push(ModelPart::Reasoning(reasoning));
                        continue;
                    };
                    given = of_call;
                    continue;
                }
                Block::ToolCall(call) if !self.rules.has_tools => {
                    ModelPart::Text(format!("[Called {} with {}]", call.name, call.input).into())
                }
                Block::ToolCall(call) => {
                    let given = std::mem::replace(&mut given, &Value::Null);
                    let id = self.wire_id(given["id"].as_str().unwrap_or(&call.id), is_own);
                    let name = wire_name(&call.name).into_owned();
                    let called = WireCall { id, name, is_own, journal_id: call.id.clone() };
                    calls.push(called.clone());
                    let input = match &call.input {
                        Value::Object(_) => Cow::Borrowed(&call.input),
                        other => Cow::Owned(json!({"invalid_arguments": other})),
                    };
                    ModelPart::Call { call: called, input, given }
                }
                _ => continue,
            };
            outputs.push(output);
        }
        if let Some(at) = tags_at.filter(|_| calls.is_empty()) {
            outputs.remove(at);
        }
        // Reasoning must lead to something, which an item of a kind that clyde does not know may be.
        let is_dangling = |output: &mut ModelPart| matches!(output, ModelPart::Reasoning(it) if it.replay.get("other").is_none());
        while outputs.pop_if(is_dangling).is_some() {}
        if !outputs.is_empty() {
            self.closing().into_iter().for_each(&mut *emit);
            self.last = Some(Role::Assistant);
            emit(WireTurn::Model(outputs));
        }
        calls
    }

    /// Gathers the results of these calls from the user's messages that follow them.
    fn pair_results<'a>(
        &mut self,
        calls: Vec<WireCall>,
        messages: &'a [Arc<Message>],
        emit: &mut dyn FnMut(WireTurn<'a>),
    ) -> bool {
        let mut found: Vec<Option<(&ToolResult, usize)>> = vec![None; calls.len()];
        let (mut beside, mut after, mut budget) = (Vec::new(), Vec::new(), ImageBudget::new());
        while found.iter().any(Option::is_none)
            && let Some(message) =
                messages.get(self.taken).filter(|message| message.role == Role::User)
        {
            let mut paired = Vec::new();
            for result in message.tool_results() {
                let mut slots = found.iter_mut().zip(&calls);
                let open =
                    slots.find(|(slot, call)| slot.is_none() && call.journal_id == result.call_id);
                if let Some((slot, _)) = open {
                    *slot = Some((result, self.taken));
                    paired.push(result);
                }
            }
            if paired.is_empty() {
                after.push(self.inputs(message, self.taken, &[], &mut ImageBudget::new()));
            } else {
                beside.extend(self.inputs(message, self.taken, &paired, &mut budget));
            }
            self.taken += 1;
        }
        let is_final = self.taken < messages.len() || found.iter().all(Option::is_some);
        let to_wire = |(call, found): (WireCall, Option<(&'a ToolResult, usize)>)| {
            let Some((result, index)) = found else {
                let text = NO_RESULT.into();
                return WireResult { call, text, images: Vec::new(), is_error: true };
            };
            let mut text =
                Cow::from(if is_blank(&result.text) { "(no output)" } else { &result.text });
            let mut images = Vec::new();
            for image in &result.images {
                match self.image(image, index, &mut budget) {
                    UserPart::Image(image) => images.push(image),
                    UserPart::Text(note) => text = format!("{text}\n{note}").into(),
                }
            }
            WireResult { call, text, images, is_error: result.is_error }
        };
        let mut results: Vec<_> = calls.into_iter().zip(found).map(to_wire).collect();
        self.ends_with_results = after.is_empty();
        while self.rules.folds_notes
            && self.ends_with_results
            && let Some(notes) = messages.get(self.taken).filter(|message| is_note(message))
            && let Some(last) = results.last_mut()
        {
            for note in notes.contexts() {
                last.text.to_mut().extend(["\n\n", &note.fenced()]);
            }
            self.taken += 1;
        }
        self.user_turn(results, beside, emit);
        for parts in after {
            self.user_turn(Vec::new(), parts, emit);
        }
        is_final
    }

    /// All of a user's message but the results that are `paired` with calls.
    fn inputs<'a>(
        &self,
        message: &'a Message,
        index: usize,
        paired: &[&ToolResult],
        budget: &mut ImageBudget,
    ) -> Vec<UserPart<'a>> {
        let mut inputs = Vec::new();
        for block in &message.blocks {
            match block {
                Block::Text(text) if !is_blank(text) => inputs.push(UserPart::Text(text.into())),
                Block::Context(context) => inputs.push(UserPart::Text(context.fenced().into())),
                Block::Image(image) => inputs.push(self.image(image, index, budget)),
                Block::ToolResult(result)
                    if !paired.iter().any(|paired| std::ptr::eq(*paired, result)) =>
                {
                    // Fenced, so that a tool's output is not taken for the user's words.
                    let told = crate::conversation::Context::new("tool result", &result.text);
                    inputs.push(UserPart::Text(told.fenced().into()));
                    inputs
                        .extend(result.images.iter().map(|image| self.image(image, index, budget)));
                }
                _ => {}
            }
        }
        inputs
    }

    fn image<'a>(&self, image: &'a Image, index: usize, budget: &mut ImageBudget) -> UserPart<'a> {
        let note = |why| UserPart::Text(format!("[An image was left out: {why}.]").into());
        if !self.rules.reads_images {
            return note("this model cannot read it");
        }
        if self.rules.without_images.binary_search(&index).is_ok() {
            return note("the provider refused it");
        }
        let Some(image) = image.sendable() else { return note("it is damaged") };
        match (budget.0.checked_sub(1), budget.1.checked_sub(image.base64.len())) {
            (Some(count), Some(bytes)) => *budget = ImageBudget(count, bytes),
            _ => return note("there are too many at once"),
        }
        UserPart::Image(image)
    }

    /// The call's id where it is new, and valid or the model's own; else one derived from it.
    fn wire_id(&mut self, id: &str, is_own: bool) -> String {
        let fits = !self.rules.alternates
            || (id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let mut wire = if fits && (is_valid_id(id) || (is_own && !id.is_empty())) {
            id.to_owned()
        } else {
            digest(id)
        };
        while !self.ids.insert(wire.clone()) {
            wire = digest(&format!("{wire}{}", self.ids.len()));
        }
        wire
    }
}

impl ImageBudget {
    fn new() -> Self {
        Self(MAX_IMAGES_IN_TURN, MAX_IMAGE_BYTES_IN_TURN)
    }
}

impl WireTurn<'_> {
    pub fn image_count(&self) -> usize {
        let Self::User { results, parts } = self else { return 0 };
        results.iter().map(|result| result.images.len()).sum::<usize>()
            + parts.iter().filter(|part| matches!(part, UserPart::Image(_))).count()
    }
}

fn is_note(message: &Message) -> bool {
    message.role == Role::User
        && message.blocks.iter().all(|block| matches!(block, Block::Context(_)))
}

fn continue_turn() -> WireTurn<'static> {
    WireTurn::User { results: Vec::new(), parts: vec![UserPart::Text(CONTINUE.into())] }
}

pub fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..9].into()
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

fn is_valid_id(id: &str) -> bool {
    (1..=40).contains(&id.len()) && id.bytes().all(is_word_byte)
}

/// A name that every protocol allows. One that has to change keeps a digest, to stay distinct.
pub fn wire_name(name: &str) -> Cow<'_, str> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= 64 && name.bytes().all(is_word_byte) {
        return name.into();
    }
    let kept =
        name.bytes().take(53).map(|byte| if is_word_byte(byte) { char::from(byte) } else { '_' });
    format!("{}{}_{}", if starts_well { "" } else { "_" }, kept.collect::<String>(), digest(name))
        .into()
}
