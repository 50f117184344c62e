//! What the page does to sessions.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Json;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::HttpResult;
use super::registry::{BrowserTab, OpenSession, RegistryState, SessionRegistry};
use super::view::PageView;
use crate::conversation::Image;
use crate::host;
use crate::protocol::{Answer, Op, UserInput, check_waiting_limit};
use crate::sessions::{OpenRequest, OpenTarget, needs_terminal};
use crate::spec::{Mode, SettingsPatch};

/// A new session or, with `parent`, a fork.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewSessionBody {
    name: Option<String>,
    profile: Option<String>,
    parent: Option<String>,
    at: Option<usize>,
    #[serde(default)]
    worktree: bool,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "camelCase")]
pub enum PageAction {
    Resume {
        profile: Option<String>,
    },
    Send(TypedMessage),
    Queue(TypedMessage),
    Stop,
    /// As `clyde stop` does.
    End,
    Mode {
        mode: Mode,
    },
    Answer(CardAnswer),
}

/// With neither choices nor words, the ask is declined.
#[derive(Deserialize)]
pub struct CardAnswer {
    card: String,
    choices: Option<Vec<usize>>,
    words: Option<String>,
    /// The images, in base64.
    #[serde(default)]
    images: Vec<String>,
}

#[derive(Deserialize)]
pub struct TypedMessage {
    text: String,
    /// The user's own part of the text, where that also quotes code. Only it can name an `@file`.
    typed: Option<String>,
    /// The images, in base64.
    #[serde(default)]
    images: Vec<String>,
}

pub async fn open(
    State(registry): RegistryState,
    Query(tab): Query<BrowserTab>,
    Json(new): Json<NewSessionBody>,
) -> HttpResult<Json<Value>> {
    let NewSessionBody { name, profile, parent, at, worktree } = new;
    let (target, paths) = match parent {
        Some(parent) => {
            let (parent, paths) = registry.locate(&parent).await?;
            (OpenTarget::Fork { parent, name, at }, paths)
        }
        None => (OpenTarget::New { name }, registry.paths.clone()),
    };
    let opening = OpenRequest { worktree, ..with_profile(target, profile) };
    Ok(Json(json!({"id": registry.enter(&tab, paths, opening).await?.id()})))
}

pub async fn act(
    State(registry): RegistryState,
    Path(id): Path<String>,
    Query(tab): Query<BrowserTab>,
    Json(action): Json<PageAction>,
) -> HttpResult<Json<Value>> {
    let running = async || registry.attach(&tab, &id).await?.context("this session is not running");
    match action {
        PageAction::Resume { profile } => {
            let (name, paths) = registry.locate(&id).await?;
            let save_on_resume = profile.is_some();
            let opening = with_profile(OpenTarget::Resume { name }, profile);
            registry.enter(&tab, paths, OpenRequest { save_on_resume, ..opening }).await?;
        }
        PageAction::Send(typed) => submit(&registry, &tab, &id, typed, Op::Send).await?,
        PageAction::Queue(typed) => submit(&registry, &tab, &id, typed, Op::Queue).await?,
        PageAction::Stop => running().await?.request(Op::Interrupt).await?,
        PageAction::End => {
            let runtime = tokio::runtime::Handle::current();
            let ending = registry.read_session(&id, move |paths, store, session| {
                runtime.block_on(host::stop(paths, store, &session))
            });
            ending.await?;
        }
        PageAction::Mode { mode } => {
            registry.find_or_resume(&tab, &id).await?.request(Op::SetMode(mode)).await?;
        }
        PageAction::Answer(given) => answer(&running().await?, given).await?,
    }
    Ok(Json(json!({})))
}

fn with_profile(target: OpenTarget, profile: Option<String>) -> OpenRequest {
    OpenRequest { saved: SettingsPatch::of_profile(profile), ..OpenRequest::of(target) }
}

async fn decoded(TypedMessage { text, typed, images }: TypedMessage) -> Result<UserInput> {
    let decode = |image: &String| Image::from_base64(image);
    let decoding = move || images.iter().map(decode).collect::<Result<Vec<_>>>();
    let images = tokio::task::spawn_blocking(decoding).await??;
    Ok(UserInput { text, images, typed, ask: None })
}

async fn submit(
    registry: &Arc<SessionRegistry>,
    tab: &BrowserTab,
    id: &str,
    typed: TypedMessage,
    op: fn(UserInput) -> Op,
) -> Result<()> {
    let input = decoded(typed).await?;
    pass_on(&registry.find_or_resume(tab, id).await?, input, op).await
}

/// The session would answer as it does for a terminal, so `/help` is answered here.
async fn pass_on(session: &OpenSession, input: UserInput, op: fn(UserInput) -> Op) -> Result<()> {
    ensure!(!needs_terminal(&input), "That needs a terminal. /help lists what works here.");
    if let Some(("help" | "", _)) = input.slash_command() {
        session.view.send_modify(PageView::show_help);
        return Ok(());
    }
    check_waiting_limit(session.view.borrow().session.status.waiting.len())?;
    session.request(op(input)).await
}

async fn answer(session: &OpenSession, given: CardAnswer) -> Result<()> {
    let CardAnswer { card: key, choices, words, images } = given;
    let text = words.clone().unwrap_or_default();
    let typed = decoded(TypedMessage { text, typed: None, images }).await?;
    let reply = {
        let view = session.view.borrow();
        let card = view.card.as_ref().filter(|card| card.key == key);
        let menu = &card.context("that question is no longer waiting")?.menu;
        let answer = match choices.or_else(|| menu.named(words.as_deref()?)) {
            Some(choices) => menu.ask.answer(&choices),
            None => words.map_or(Answer::No, Answer::Words),
        };
        (!view.is_command_at_card(&typed)).then_some(Op::Answer { id: menu.ask.id, answer })
    };
    let Some(reply) = reply else { return pass_on(session, typed, Op::Send).await };
    // An answer is only words, so its images join the turn beside it.
    if !typed.images.is_empty() {
        let images = UserInput { images: typed.images, ..UserInput::default() };
        session.request(Op::Send(images)).await?;
    }
    session.request(reply).await
}
