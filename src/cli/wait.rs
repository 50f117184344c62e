//! `clyde wait`

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;

use super::complete;
use super::interrupt::until_interrupted;
use crate::config::Paths;
use crate::error::Exit;
use crate::frontend::output;
use crate::host::ActivityWatch;
use crate::sessions::archive;
use crate::sessions::declared::{self, QueuedSession};
use crate::sessions::status::{self, StoredStatus};
use crate::spec::Seconds;
use crate::store::{Session, SessionState, Store};

const ASKS: Exit = Exit(3);
/// This is the exit code that the `timeout` program uses.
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

pub async fn run(WaitArgs { names: given, any, timeout }: WaitArgs, paths: Paths) -> Result<()> {
    let store = archive::open_despite_settings(&paths, output::say)?;
    let (watch, mut states) = (ActivityWatch::new(&paths)?, Vec::new());
    let mut names = Vec::new();
    for name in given {
        let family = declared::member_names(&paths, &store, &name)?;
        names.extend(family.is_empty().then_some(name).into_iter().chain(family));
    }
    let mut working: Vec<_> = names.iter().map(|name| (name, None)).collect();
    let waiter = Waiter {
        paths: &paths,
        store: &store,
        is_one_of_many: names.len() > 1,
        told_of: RefCell::default(),
    };
    let waiting = async {
        loop {
            let queued = declared::queued(&paths, &store, Some(&paths.project.main))?;
            let place_of = |name: &str| queued.iter().find(|it| it.row.session.name == name);
            for (name, session) in &mut working {
                if session.is_none() && place_of(name).is_none() {
                    *session = Some(store.require(&paths.project.main, name)?);
                }
            }
            for (name, session) in std::mem::take(&mut working) {
                let ended = match (place_of(name), &session) {
                    _ if any && !states.is_empty() => None,
                    (Some(queued), _) => waiter.tell_of_queued(queued)?,
                    (None, session) => session.as_ref().map_or(Ok(None), |it| waiter.tell(it))?,
                };
                match ended {
                    Some(state) => states.push(state),
                    None => working.push((name, session)),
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
            .for_each(|(name, _)| output::say(format_args!("clyde: {name} is still working")));
        return Err(TIMED_OUT.into());
    };
    waited?;
    if states.iter().any(|state| matches!(state, SessionState::Failed | SessionState::Stopped)) {
        return Err(Exit::FAILED.into());
    }
    if states.contains(&SessionState::Asking) { Err(ASKS.into()) } else { Ok(()) }
}

struct Waiter<'a> {
    paths: &'a Paths,
    store: &'a Store,
    is_one_of_many: bool,
    /// The jobs that the user has been told are waited for.
    told_of: RefCell<HashSet<String>>,
}

/// Each method returns the state that it has reported, or `None` while the session is working.
impl Waiter<'_> {
    fn tell(&self, session: &Session) -> Result<Option<SessionState>> {
        let stored = StoredStatus::of(self.store, &session.uuid)?;
        if stored.state == SessionState::Working {
            if let Some(job) =
                stored.awaited_job.filter(|it| self.told_of.borrow_mut().insert(it.clone()))
            {
                let name = shlex::try_quote(&session.name)?;
                output::say(format_args!(
                    "{name} waits for {job}. If that never ends, `clyde send {name} /jobs keep {job}`."
                ));
            }
            return Ok(None);
        }
        let (words, state) = (stored.in_words(self.store, &session.uuid)?, stored.state);
        let name = shlex::try_quote(&session.name)?;
        if self.is_one_of_many {
            output::show(format_args!("{}: {}", session.name, state.name()))?;
        }
        match state {
            SessionState::Failed => output::say(format_args!("clyde: {words}")),
            SessionState::Stopped if let Err(why) = session.require_no_pod() => {
                output::say(format_args!("clyde: {why}"));
            }
            SessionState::Stopped => output::say(format_args!(
                "clyde: {name} was cut off: {words}. `clyde send {name} /continue` carries on"
            )),
            _ => output::show(words)?,
        }
        if let Some(ask) = &stored.ask {
            if stored.is_cut_off {
                output::say(status::CUT_OFF);
            }
            output::say(format_args!("To answer: clyde answer {name} --id {} ANSWER", ask.id));
        }
        status::mark_seen(self.paths, self.store, &Session { state, ..session.clone() })?;
        Ok(Some(state))
    }

    fn tell_of_queued(
        &self,
        QueuedSession { row, asker }: &QueuedSession,
    ) -> Result<Option<SessionState>> {
        let Session { name, state, .. } = &row.session;
        match asker {
            Some(asker) if StoredStatus::of(self.store, &asker.uuid)?.ask.is_some() => {
                output::say(format_args!("{name} is queued behind {}, which asks.", asker.name));
                // Among several names, the one that asks may be told of in its own right.
                if !self.is_one_of_many {
                    self.tell(asker)?;
                }
                Ok(Some(SessionState::Asking))
            }
            _ if *state == SessionState::Working => Ok(None),
            _ => {
                output::say(format_args!("clyde: {name} has not begun: {}", row.summary.detail));
                Ok(Some(*state))
            }
        }
    }
}
