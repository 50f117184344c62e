//! Finding a session's worktree again, and taking it away.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::folder::{folder_of, history_at, move_of};
use super::operations::Operation;
use crate::config::Paths;
use crate::spec::SessionSpec;
use crate::store::{Session, Store};
use crate::workspace::{Permit, Project, Worktree, WorktreeMove, WorktreeRemains};

/// Removes a worktree that nobody has worked in.
pub fn discard_worktree(paths: &Paths, remains: &WorktreeRemains) -> Result<()> {
    remains.withdraw(&Permit::for_own_leftovers())?;
    remains.clear_away()?;
    let history = history_at(paths, &SessionSpec::default(), "", remains.root());
    history.forget("", true)?;
    history.scrub("", &|_| Ok(false))
}

/// Tells the project's sessions and checkpoints where git has moved their worktrees. A session that
/// is running keeps its move waiting. The store is opened only if there is one.
pub fn follow_worktrees(paths: &Paths, open: impl Fn() -> Result<Store>) -> Result<()> {
    for moved in paths.project.git.iter().flat_map(|git| WorktreeMove::all(git, &paths.worktrees)) {
        let store = open()?;
        let all = store.list(Some(&paths.project.main))?;
        let own = all.iter().filter(|it| it.setup.worktree.as_ref() == Some(&moved.from));
        let Ok(journals) = own.map(|it| store.resume(it)).collect::<Result<Vec<_>>>() else {
            continue;
        };
        let sessions = Vec::from_iter(all.into_iter().map(|it| it.uuid).chain([store.heirs()]));
        history_at(paths, &SessionSpec::default(), "", &moved.to).follow(&sessions, &moved.from)?;
        for mut journal in journals {
            journal.change_setup(|setup| setup.worktree = Some(moved.to.clone()))?;
        }
        moved.finish()?;
    }
    Ok(())
}

/// For a session whose folder is gone: the one in which it carries on, and what to tell the user. A
/// worktree is checked out again, so that its session never starts to change the main checkout.
pub fn reopen(
    paths: &Paths,
    store: &Store,
    session: &mut Session,
) -> Result<Option<(PathBuf, String)>> {
    let (main, mut notices) = (&paths.project.main, Vec::new());
    if session.project != *main && !session.project.is_dir() {
        let gone = session.project.clone();
        *session = store.take_in(session, main)?;
        let name = &session.name;
        notices.push(format!("{} is gone, so {name} now belongs to this project", gone.display()));
    }
    if let Some(moved) = session.setup.worktree.as_ref().and_then(|root| move_of(paths, root)) {
        // A program that stays open, such as Bonnie, has not looked since it started.
        follow_worktrees(paths, || Ok(store.clone()))?;
        *session = store.require(&session.project, &session.uuid)?;
        folder_of(paths, session)?;
        notices.push(format!("the worktree of {} is now {}", session.name, moved.display()));
    }
    if let Some(root) = session.setup.worktree.clone().filter(|root| !root.is_dir()) {
        let worktree = Worktree { root: root.clone() };
        let revival = Operation::Revival { root: root.clone().into(), main: main.into() };
        let checkout = Project::around(main, &paths.home, &paths.worktrees);
        let how = if checkout.git.is_some() && worktree.is_made_by_clyde(main, &paths.worktrees) {
            let _nobody_else = store.resume_lent(session)?;
            let begun = revival.begin(Some(&paths.checkpoints()), store)?;
            history_at(paths, &SessionSpec::default(), "", &root).forget("", true)?;
            let branch = worktree.revive(&checkout, &paths.worktrees, &session.name)?;
            begun.finish()?;
            let from =
                branch.map_or("this checkout's commit".into(), |it| format!("its branch {it}"));
            format!("it was checked out again from {from}, without what was uncommitted")
        } else {
            let mut journal = store.resume(session)?;
            journal.change_setup(|setup| setup.worktree = None)?;
            session.setup.worktree = None;
            format!("it now works in {}", main.display())
        };
        notices.push(format!("the worktree of {} was gone, so {how}", session.name));
    }
    (!notices.is_empty()).then(|| Ok((folder_of(paths, session)?, notices.join("; ")))).transpose()
}

/// Gives up a session's checkpoints, and the snapshots of the worktree that has gone with it.
pub fn forget(
    paths: &Paths,
    store: &Store,
    session: &Session,
    worktree: Option<&Path>,
) -> Result<()> {
    // A folder's snapshot holds copies of its files, so it goes with the folder's last session.
    let is_last = store.is_only(session)?;
    for root in worktree.into_iter().chain([session.project.as_path()]) {
        let history = history_at(paths, &SessionSpec::default(), &session.uuid, root);
        history.forget(&store.heirs(), is_last || Some(root) == worktree)?;
    }
    Ok(())
}

/// Removes the copies of files that only forgotten sessions had, in every project.
pub fn scrub(paths: &Paths, store: &Store) -> Result<()> {
    let history = history_at(paths, &SessionSpec::default(), "", &paths.project.root);
    history.scrub(&store.heirs(), &|message| store.has_entry(message))
}

/// The session's worktree, unless a fork or parent works in it too.
pub fn own_worktree(paths: &Paths, store: &Store, session: &Session) -> Result<Option<Worktree>> {
    let Some(root) = session.setup.worktree.clone() else { return Ok(None) };
    let shares = |other: &Session| {
        other.uuid != session.uuid && other.setup.worktree == session.setup.worktree
    };
    let worktree = Worktree { root };
    if !worktree.is_made_by_clyde(&session.project, &paths.worktrees)
        || store.list(Some(&session.project))?.iter().any(shares)
    {
        return Ok(None);
    }
    worktree.repair(&session.project);
    Ok(Some(worktree))
}
