//! What `up` does about pods, besides running sessions in them.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use serde_json::json;

use super::report::word;
use crate::cli::interrupt::until_interrupted;
use crate::config::{Config, Paths};
use crate::error::Exit;
use crate::frontend::output;
use crate::frontend::signals::StopSignal;
use crate::sessions::declared::kubernetes::{self, Fleet, HeldSessions};
use crate::sessions::declared::{Assignment, AssignmentEvent};
use crate::spec::family::family_of;
use crate::store::{Session, Store};
use crate::text::count;

const CANCELS_AT_ONCE: usize = 50;

pub fn show_manifests(assignments: &[Assignment], json: bool) -> Result<()> {
    let jobs = kubernetes::manifests(assignments)?;
    if json {
        return output::json(&json!({"apiVersion": "v1", "kind": "List", "items": jobs}));
    }
    let documents = jobs.iter().map(yaml_serde::to_string).collect::<Result<Vec<_>, _>>()?;
    output::show(documents.join("---\n"))
}

/// The project's sessions that are in pods, and have one of these names or families. No name means all.
fn in_pods(paths: &Paths, store: &Store, names: &[String]) -> Result<Vec<Session>> {
    let names: HashSet<_> = names.iter().map(String::as_str).collect();
    let is_named = |it: &Session| {
        let own = [Some(it.name.as_str()), family_of(&it.name, &it.setup.layer)];
        names.is_empty() || own.iter().flatten().any(|name| names.contains(name))
    };
    let mut sessions = store.list(Some(&paths.project.main))?;
    sessions.retain(|session| session.is_in_pod() && is_named(session));
    Ok(sessions)
}

/// Tells of the pods that the run has passed over, as when their items are no longer declared.
pub fn say_unclaimed(
    paths: &Paths,
    store: &Store,
    names: &[String],
    assignments: &[Assignment],
) -> Result<()> {
    let claimed: HashSet<_> = assignments.iter().map(|it| it.name.as_str()).collect();
    for Session { name, running, .. } in in_pods(paths, store, names)? {
        if running.is_none() && !claimed.contains(name.as_str()) {
            output::say(format_args!(
                "{name} is still in a pod, and is no longer declared. `clyde up --cancel {}` brings \
                 back its work.",
                shlex::try_quote(&name)?
            ));
        }
    }
    Ok(())
}

/// With nobody to ask they are left, which loses nothing.
pub async fn leave_or_cancel(
    paths: &Paths,
    config: &Config,
    assignments: &[Assignment],
    signal: StopSignal,
) -> Result<()> {
    let names = Vec::from_iter(assignments.iter().map(|it| it.name.clone()));
    let lent = in_pods(paths, &Store::open_existing(&config.store_dir())?, &names)?;
    let left = lent.iter().filter(|session| session.pod_hold().is_none()).count();
    if left == 0 {
        return Ok(());
    }
    let question = format!("What is to become of {} in the cluster?", count(left, "pod"));
    let choices = ["Leave them to carry on", "Cancel them, and keep what they have done"];
    let asks = signal == StopSignal::Interrupt && output::can_ask();
    if asks && output::select(&question, &choices).is_ok_and(|chosen| chosen == 1) {
        return cancel(paths, config, &names, HeldSessions::Keep).await;
    }
    output::say(format_args!(
        "Left {} at work. `clyde up --cancel` stops them.",
        count(left, "pod")
    ));
    Ok(())
}

/// `--unhold` is only for those that are held, so it stops no pod.
pub async fn cancel(
    paths: &Paths,
    config: &Config,
    names: &[String],
    held: HeldSessions,
) -> Result<()> {
    let (store, spec) = (Store::open_existing(&config.store_dir())?, Arc::new(config.base()?));
    let (mut sessions, fleet) =
        (in_pods(paths, &store, names)?, Fleet::new(false, CANCELS_AT_ONCE, None));
    sessions.retain(|session| held == HeldSessions::Keep || session.pod_hold().is_some());
    if sessions.is_empty() {
        let subject = if names.is_empty() { "No session" } else { "None of those" };
        let state = if held == HeldSessions::Keep { "in a pod" } else { "held" };
        output::say(format_args!("{subject} is {state}."));
    }
    let cancel_one = async |session: &Session| {
        let say = |text: &str| output::say(format_args!("{}: {text}", session.name));
        let report = |event: AssignmentEvent<'_>| {
            if let AssignmentEvent::Notice(text) = event {
                say(&text);
            }
        };
        let ended =
            kubernetes::cancel(paths, &store, &fleet, session, spec.clone(), held, &report).await;
        say(&match (&ended, held) {
            (Ok(row), HeldSessions::Keep) => word(&row.outcome),
            (Ok(_), HeldSessions::Unhold) => {
                "no longer held; the next run carries on with it".into()
            }
            (Err(error), _) => format!("{error:#}"),
        });
        ended.is_ok()
    };
    let all = futures::stream::iter(&sessions).map(cancel_one).buffer_unordered(CANCELS_AT_ONCE);
    let ended = until_interrupted(async { Ok(all.collect::<Vec<_>>().await) }).await?;
    if ended.contains(&false) { Err(Exit::FAILED.into()) } else { Ok(()) }
}
