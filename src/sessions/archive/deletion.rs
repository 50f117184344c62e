//! Deleting sessions by name or by age.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;

use super::inspection::files_of;
use crate::config::Paths;
use crate::sessions::branches::operations::Operation;
use crate::sessions::branches::{self, UnmergedWork};
use crate::store::{PendingDeletion, Session, Store};
use crate::text::clip;
use crate::workspace::{LossConsent, Losses, Permit, Project, Worktree, WorktreeRemains, permit};

#[derive(Default)]
pub struct DeleteOutcome {
    pub deleted: Vec<Session>,
    /// Each with the reason.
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
    for session in sessions.iter().cloned() {
        match delete_one(&paths_of(paths, &session), store, &session, force) {
            Ok(notices) => {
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
    if let Some(pid) = session.running {
        let name = &session.name;
        return Ok(Some(format!(
            "the session {name} is running in process {pid}. End it with `clyde stop` first"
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

/// Comes with a line that names the caches and build output which go too, if there are any.
fn permission(
    paths: &Paths,
    store: &Store,
    session: &Session,
    worktree: Option<&Worktree>,
    consent: LossConsent<'_>,
) -> Result<(Permit, Option<String>)> {
    let UnmergedWork { losses, advice, generated } =
        UnmergedWork::of(paths, store, session, worktree);
    let (name, quoted) = (&session.name, shlex::try_quote(&session.name)?);
    let place = worktree.map(|it| format!(" from {}", it.root.display())).unwrap_or_default();
    let named = Vec::from_iter(generated.iter().map(|path| path.to_string_lossy())).join(", ");
    let notice = (!named.is_empty())
        .then(|| format!("caches and build output went with {name}: {}", clip(&named, 300)));
    permit(losses, consent).map(|permit| (permit, notice)).map_err(|losses| {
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
    let (permit, generated) = permission(paths, store, &now, worktree.as_ref(), consent)?;
    let Some(remains) = remains else {
        return remove(paths, store, session, condemned, None).map(|()| Vec::new());
    };
    let deletion = Operation::Deletion { session: session.uuid.clone(), remains: remains.clone() };
    let begun = deletion.begin(Some(&paths.checkpoints()), store)?;
    if let Err(error) = remains.withdraw(&permit) {
        return begun.finish().and(Err(error));
    }
    remove(paths, store, session, condemned, Some(remains.root()))?;
    let leftover = clear_away(&remains);
    begun.finish().map(|()| generated.into_iter().chain(leftover).collect())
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
    store.delete(condemned)
}

pub(super) fn clear_away(remains: &WorktreeRemains) -> Option<String> {
    remains.clear_away().err().map(|error| format!("{error:#}; nothing needs it any more"))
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
