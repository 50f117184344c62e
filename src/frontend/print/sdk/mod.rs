//! `--input-format stream-json`: Claude Code's control protocol, through which the Agent SDKs
//! run a session.

mod asks;
mod changes;
mod link;
mod prompt;
mod session;
mod setup;

use std::collections::VecDeque;

use anyhow::Result;
use link::{SdkInput, SdkLink};
use serde_json::{Value, json};
use session::SdkSession;
use setup::SdkChoices;

use super::claude_json;
use super::options::PrintOptions;
use crate::config::Paths;
use crate::error::Exit;
use crate::frontend::json_lines;
use crate::frontend::signals::Signals;
use crate::sessions::{self, OpenRequest};

#[derive(Clone, Copy)]
pub struct SdkOptions {
    /// The program has a callback for permissions.
    pub answers_asks: bool,
    /// Messages may come before `initialize` does.
    pub awaits_initialize: bool,
    pub replays_input: bool,
    pub only_given_servers: bool,
}

/// Serves until stdin has ended and all that it brought is done.
pub async fn serve(
    paths: &Paths,
    opening: OpenRequest,
    prompt: Option<String>,
    options: PrintOptions,
    sdk: SdkOptions,
) -> Result<()> {
    let (mut signals, writing) = (Signals::listen()?, json_lines::start_writing());
    let served = run(paths, opening, prompt, options, sdk, &mut signals).await;
    json_lines::stop_writing();
    tokio::select! {
        _ = signals.next() => Err(Exit::INTERRUPTED.into()),
        _ = writing => served,
    }
}

async fn run(
    paths: &Paths,
    mut opening: OpenRequest,
    prompt: Option<String>,
    mut options: PrintOptions,
    sdk: SdkOptions,
    signals: &mut Signals,
) -> Result<()> {
    let (link, mut incoming) = SdkLink::open()?;
    let first = prompt.map(|text| {
        SdkInput::User(json!({"type": "user", "message": {"role": "user", "content": text}}))
    });
    let (mut early, mut initialize) = (VecDeque::from_iter(first), None);
    // `initialize` carries settings, so the session cannot open until it is known whether one comes.
    while initialize.is_none() && (early.is_empty() || sdk.awaits_initialize) {
        let input = tokio::select! {
            input = incoming.recv() => input,
            _ = signals.next() => return Err(Exit::INTERRUPTED.into()),
        };
        match input {
            Some(SdkInput::Request { id, request }) if request["subtype"] == "initialize" => {
                initialize = Some((id, request));
            }
            Some(other) => early.push_back(other),
            None => break,
        }
    }
    opening.attended = sdk.answers_asks;
    opening.caller = Some(link.clone());
    let launch = async {
        let request = initialize.as_ref().map_or(&Value::Null, |(_, request)| request);
        setup::apply(request, &mut opening, sdk.only_given_servers, paths)?;
        let resolution = sessions::resolve(paths, opening)?;
        options.take_settings(&resolution);
        Ok((SdkChoices::of(&resolution, request), resolution.open().await?))
    };
    let launched: Result<_> = tokio::select! {
        launched = launch => launched,
        _ = signals.next() => return Err(Exit::INTERRUPTED.into()),
    };
    let (choices, client) = launched.inspect_err(|error| {
        json_lines::send(&claude_json::failed_launch(error));
        initialize.iter().for_each(|(id, _)| link::respond(id, Err(format!("{error:#}"))));
    })?;
    initialize.iter().for_each(|(id, _)| link::respond(id, Ok(choices.answer(&client.view))));
    let mut session = SdkSession::new(client, link, choices, options, sdk.replays_input);
    for input in early {
        session.take(input).await;
    }
    session.run(incoming, signals).await
}
