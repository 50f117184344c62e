//! Deleting sessions by name or by age.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use jiff::{SignedDuration, Timestamp};

use super::inspection::files_of;
use crate::config::{Config, Paths};
use crate::engines;
use crate::sessions::branches::operations::Operation;
use crate::sessions::branches::{self, UnmergedWork};
use crate::sessions::declared::kubernetes::PodLease;
use crate::spec::SessionSpec;
use crate::store::checkpoints::EarlierVersion;
use crate::store::{PendingDeletion, Session, Store};
use crate::text::{clip, count};
use crate::workspace::{
    LossConsent, Losses, Permit, Project, TrashEntry, Worktree, WorktreeRemains, permit,
};

#[derive(Default)]
pub struct DeleteOutcome {
    pub deleted: Vec<Session>,
    /// The sessions that were not deleted, each with the reason.
    pub kept: Vec<(Session, String)>,
    /// What else to say of the deleted sessions' worktrees.
    pub notices: Vec<String>,
}

/// With `--force`: shows the user what goes for good with a session, before it does.
pub type ShowDiscarded<'a> = &'a dyn Fn(&Session, &Losses);

/// Deletes all that it can. A session is kept if it is running or has been used since it was
/// looked up, or, unless `force`, if it has work that is nowhere else.
pub fn delete(
    paths: &Paths,
    store: &Store,
    sessions: &[Session],
    force: Option<ShowDiscarded<'_>>,
) -> Result<DeleteOutcome> {
    let mut outcome = DeleteOutcome::default();
    outcome.notices.extend(empty_expired(paths));
    for session in sessions.iter().cloned() {
        match delete_one(&paths_of(paths, &session), store, &session, force) {
            Ok(notices) => {
                outcome.notices.extend(PodLease::left_behind(&session));
                outcome.deleted.push(session);
                outcome.notices.extend(notices);
            }
            Err(error) => outcome.kept.push((session, format!("{error:#}"))),
        }
    }
    if !outcome.deleted.is_empty() {
        scrub(paths, store)?;
    }
    Ok(outcome)
}

/// Removes the trash entries whose time is up. The user was told that time at each delete.
fn empty_expired(paths: &Paths) -> impl Iterator<Item = String> {
    let all = TrashEntry::all(&paths.worktrees).into_iter();
    all.filter(|entry| entry.expires < Timestamp::now()).map(|entry| {
        match entry.remove(&Permit::for_own_leftovers()) {
            Ok(()) => format!("{} has had its time in the trash, and is removed", entry.id()),
            Err(error) => format!("{error:#}"),
        }
    })
}

pub(super) fn scrub(paths: &Paths, store: &Store) -> Result<()> {
    store.scrub().and(branches::scrub(paths, store)).context(
        "the session is deleted, but its text stays in the store until a later delete succeeds",
    )
}

/// Why the session would be kept, as far as that can be told without locking it.
pub fn obstacle(
    paths: &Paths,
    store: &Store,
    session: &Session,
    force: bool,
) -> Result<Option<String>> {
    if let Err(why) = session.require_no_pod()
        && !force
    {
        return Ok(Some(why.to_string()));
    }
    if let Some(pid) = session.running {
        let name = &session.name;
        return Ok(Some(format!(
            "the session {name} is running in process {pid}. End it with `clyde stop {name}` first"
        )));
    }
    if force {
        return Ok(None);
    }
    let paths = &paths_of(paths, session);
    let worktree = branches::own_worktree(paths, store, session)?;
    let permitted = permission(paths, store, session, worktree.as_ref(), LossConsent::Withheld);
    Ok(permitted.err().map(|refusal| refusal.to_string()))
}

/// What deleting the session by force would destroy for good.
pub fn losses(paths: &Paths, store: &Store, session: &Session) -> Result<Losses> {
    let worktree = branches::own_worktree(paths, store, session)?;
    let mut work = UnmergedWork::of(paths, store, session, worktree.as_ref());
    let mut losses = std::mem::take(&mut work.losses);
    work.add_taken_to(&mut losses);
    Ok(losses)
}

/// Checks that the session may be deleted. Also returns what goes to the trash or under a ref.
fn permission(
    paths: &Paths,
    store: &Store,
    session: &Session,
    worktree: Option<&Worktree>,
    consent: LossConsent<'_>,
) -> Result<(Permit, UnmergedWork)> {
    let mut work = UnmergedWork::of(paths, store, session, worktree);
    let (mut losses, advice) = (std::mem::take(&mut work.losses), std::mem::take(&mut work.advice));
    if matches!(consent, LossConsent::Given(_)) {
        work.add_taken_to(&mut losses);
    }
    let (name, quoted) = (&session.name, shlex::try_quote(&session.name)?);
    let place = worktree.map(|it| format!(" from {}", it.root.display())).unwrap_or_default();
    permit(losses, consent).map(|permit| (permit, work)).map_err(|losses| {
        anyhow!(
            "{name} is kept, since this would be gone for good{place}:{losses}\n{}\n\
             `clyde delete {quoted} --force` discards it",
            advice.join("\n")
        )
    })
}

/// Returns what else to say of its worktree.
fn delete_one(
    paths: &Paths,
    store: &Store,
    session: &Session,
    force: Option<ShowDiscarded<'_>>,
) -> Result<Vec<String>> {
    // By force, so that a cluster that is gone keeps no session for ever.
    if force.is_none() {
        session.require_no_pod()?;
    }
    // It may be of another project than the one that this command runs in.
    if session.setup.worktree.as_ref().is_some_and(|root| !root.exists()) {
        branches::follow_worktrees(paths, || Ok(store.clone()))?;
    }
    let condemned = store.condemn(session)?;
    let Some(now) = store.find_by_uuid(&session.uuid)? else { return Ok(Vec::new()) };
    if now.last_used != session.last_used {
        bail!("{} is kept: it has just been used", session.name);
    }
    let worktree = branches::own_worktree(paths, store, &now)?;
    // Listed first, so that as little as can be lies between the check and the removal.
    let remains = worktree.as_ref().map(|worktree| worktree.remains(&session.project));
    let show = |losses: &Losses| force.into_iter().for_each(|show| show(session, losses));
    let consent = if force.is_some() { LossConsent::Given(&show) } else { LossConsent::Withheld };
    let (permit, UnmergedWork { for_trash, merged_commit, taken, .. }) =
        permission(paths, store, &now, worktree.as_ref(), consent)?;
    let replaced = keep_replaced(paths, &now, &taken)?;
    let Some(mut remains) = remains else {
        return remove(paths, store, session, condemned, None).map(|()| Vec::from_iter(replaced));
    };
    let kept =
        worktree.zip(merged_commit).map(|(it, commit)| it.keep_commit(&commit)).transpose()?;
    let kept = kept.map(|it| format!("the commits of {} are kept under {it}", session.name));
    let mut notice = None;
    if !for_trash.is_empty() {
        let (mut entry, days) = trash_entry(paths, session);
        entry.paths = for_trash.iter().map(Into::into).collect();
        let what = format!("what is left of {}, and seems to be no work,", session.name);
        (notice, remains.trash) = (Some(trash_notice(&what, &entry, days)), Some(entry));
    }
    let deletion = Operation::Deletion { session: session.uuid.clone(), remains: remains.clone() };
    let begun = deletion.begin(Some(&paths.checkpoints()), store)?;
    if let Err(error) = remains.withdraw(&permit) {
        return begun.finish().and(Err(error));
    }
    remove(paths, store, session, condemned, Some(remains.root()))?;
    let leftover = clear_away(&remains);
    let branch = remains
        .branch_left()
        .map(|it| format!("the branch {it} stays, since it is not merged or is in use"));
    begun.finish().map(|()| {
        leftover.or(notice).into_iter().chain(replaced).chain(kept).chain(branch).collect()
    })
}

/// A new trash entry for the session, and the number of days for which it is kept.
fn trash_entry(paths: &Paths, session: &Session) -> (TrashEntry, u16) {
    let spec = Config::load(paths, false).and_then(|config| config.base()).unwrap_or_default();
    let days = spec.settings.worktrees.trash_days;
    let expires = Timestamp::now() + SignedDuration::from_hours(24 * i64::from(days));
    (TrashEntry::new(&paths.worktrees, &session.name, &session.project, expires), days)
}

fn trash_notice(what: &str, entry: &TrashEntry, days: u16) -> String {
    let named = Vec::from_iter(entry.paths.iter().map(|path| path.to_string_lossy())).join(", ");
    let (id, time) = (entry.id(), count(days.into(), "day"));
    format!(
        "{what} is in the trash for {time}: {}\n\
         `clyde trash restore {id}` brings it back, and `clyde trash empty {id}` frees the space.",
        clip(&named, 300)
    )
}

/// Copies versions from the session's checkpoints to the trash. Returns what to tell the user.
fn keep_replaced(
    paths: &Paths,
    session: &Session,
    versions: &[EarlierVersion],
) -> Result<Option<String>> {
    if versions.is_empty() {
        return Ok(None);
    }
    let history =
        branches::history_at(paths, &SessionSpec::default(), &session.uuid, &session.project);
    let ((mut entry, days), mut contents) = (trash_entry(paths, session), history.contents());
    entry.label()?;
    for (path, content) in
        versions.iter().filter_map(|(path, item)| Some((path, contents.of(*item)?)))
    {
        entry.add(path.strip_prefix(&session.project).unwrap_or(path), &content)?;
    }
    entry.label()?;
    Ok(Some(trash_notice(
        &format!("what the rewinds and merges of {} replaced", session.name),
        &entry,
        days,
    )))
}

/// Removes all of a session but its worktree.
pub(super) fn remove(
    paths: &Paths,
    store: &Store,
    session: &Session,
    condemned: PendingDeletion,
    worktree: Option<&Path>,
) -> Result<()> {
    branches::forget(paths, store, session, worktree)?;
    for (_, file) in files_of(paths, session).iter().filter(|(_, file)| file.exists()) {
        std::fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display()))?;
    }
    engines::remove_transcripts(&session.setup)?;
    store.delete(condemned)
}

pub(super) fn clear_away(remains: &WorktreeRemains) -> Option<String> {
    remains.clear_away().err().map(|error| format!("{error:#}"))
}

/// The paths as they are from inside the session's project.
pub(super) fn paths_of(paths: &Paths, session: &Session) -> Paths {
    let mut own = paths.clone();
    if session.project != paths.project.main {
        own.project = Project::around(&session.project, &paths.home, &paths.worktrees);
        own.cwd.clone_from(&session.project);
    }
    own
}

/// The sessions last used before `cutoff`. `None` covers every project.
pub fn unused_since(
    store: &Store,
    project: Option<&Path>,
    cutoff: Timestamp,
) -> Result<Vec<Session>> {
    Ok(store.list(project)?.into_iter().filter(|session| session.last_used < cutoff).collect())
}
