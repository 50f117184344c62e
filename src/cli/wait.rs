//! `clyde wait`

use std::time::Duration;

use anyhow::Result;

use super::complete;
use super::interrupt::until_interrupted;
use crate::config::Paths;
use crate::error::Exit;
use crate::frontend::output;
use crate::host::ActivityWatch;
use crate::sessions::archive;
use crate::sessions::status::{self, StoredStatus};
use crate::spec::Seconds;
use crate::store::{Session, SessionState, Store};

const ASKS: Exit = Exit(3);
/// As `timeout` has it.
const TIMED_OUT: Exit = Exit(124);

#[derive(clap::Args)]
pub struct WaitArgs {
    /// The sessions
    #[arg(required = true, value_name = "NAME", add = complete::sessions())]
    names: Vec<String>,
    /// Wait for the first of them, instead of for all
    #[arg(long)]
    any: bool,
    /// Give up after this long: seconds, or a time such as 10m
    #[arg(long, value_name = "TIME")]
    timeout: Option<Seconds>,
}

pub async fn run(WaitArgs { names, any, timeout }: WaitArgs, paths: Paths) -> Result<()> {
    let store = archive::open(&paths)?;
    let find = |name: &String| store.require(&paths.project.main, name);
    let mut working: Vec<_> = names.iter().map(find).collect::<Result<_>>()?;
    let (watch, mut states) = (ActivityWatch::new(&paths)?, Vec::new());
    let waiting = async {
        loop {
            for session in std::mem::take(&mut working) {
                let stored = StoredStatus::of(&store, &session.uuid)?;
                if stored.state == SessionState::Working || (any && !states.is_empty()) {
                    working.push(session);
                } else {
                    tell(&paths, &store, &session, &stored, names.len() > 1)?;
                    states.push(stored.state);
                }
            }
            if working.is_empty() || (any && !states.is_empty()) {
                return Ok(());
            }
            watch.changed().await;
        }
    };
    let patience = timeout.map_or(Duration::MAX, Seconds::duration);
    let Ok(waited) = tokio::time::timeout(patience, until_interrupted(waiting)).await else {
        working
            .iter()
            .for_each(|it| output::say(format_args!("clyde: {} is still working", it.name)));
        return Err(TIMED_OUT.into());
    };
    waited?;
    if states.iter().any(|state| matches!(state, SessionState::Failed | SessionState::Stopped)) {
        return Err(Exit::FAILED.into());
    }
    if states.contains(&SessionState::Asking) { Err(ASKS.into()) } else { Ok(()) }
}

fn tell(
    paths: &Paths,
    store: &Store,
    session: &Session,
    stored: &StoredStatus,
    is_one_of_many: bool,
) -> Result<()> {
    let (words, state) = (stored.in_words(store, &session.uuid)?, stored.state);
    let name = shlex::try_quote(&session.name)?;
    if is_one_of_many {
        output::show(format_args!("{}: {}", session.name, state.name()))?;
    }
    match state {
        SessionState::Failed => output::say(format_args!("clyde: {words}")),
        SessionState::Stopped => output::say(format_args!(
            "clyde: {name} was cut off: {words}. `clyde send {name} /continue` carries on"
        )),
        _ => output::show(words)?,
    }
    if let Some(ask) = &stored.ask {
        output::say(format_args!("To answer: clyde answer {name} --id {} ANSWER", ask.id));
    }
    status::mark_seen(paths, store, &Session { state, ..session.clone() })
}
