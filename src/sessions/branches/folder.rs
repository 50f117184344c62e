//! Where a session works, and the history of the files there.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::config::Paths;
use crate::launch::file_history;
use crate::spec::SessionSpec;
use crate::store::checkpoints::FileHistory;
use crate::store::{Session, Store};
use crate::workspace::{Worktree, WorktreeMove};

/// `None` if it is no fork, or its parent has been deleted.
pub fn parent_of(store: &Store, session: &Session) -> Result<Option<Session>> {
    session.parent.as_ref().map_or(Ok(None), |name| store.find(&session.project, name))
}

/// The session that records a merge of `fork`: its parent or, if it has none, the fork itself.
pub(super) fn receiver_of(store: &Store, fork: &Session) -> Result<Session> {
    Ok(parent_of(store, fork)?.unwrap_or_else(|| fork.clone()))
}

/// The folder that a merge of `fork` writes into.
pub(super) fn target_of(paths: &Paths, store: &Store, fork: &Session) -> Result<PathBuf> {
    parent_of(store, fork)?.map_or(Ok(paths.project.main.clone()), |it| folder_of(paths, &it))
}

/// The session's worktree, or else the main checkout.
pub fn folder_of(paths: &Paths, session: &Session) -> Result<PathBuf> {
    let (name, quoted) = (&session.name, shlex::try_quote(&session.name)?);
    ensure!(
        session.project == paths.project.main || session.project.is_dir(),
        "the folder of {name}, {}, is gone; `clyde resume {quoted}` continues it in this one",
        session.project.display()
    );
    let Some(root) = session.setup.worktree.clone() else {
        return Ok(paths.project.main.clone());
    };
    if let Some(moved) = move_of(paths, &root) {
        bail!(
            "the worktree of {name} was moved to {} while a session ran in it; end that with \
             `clyde stop` first",
            moved.display()
        );
    }
    let reviver = if session.is_in_pod() { "up".into() } else { format!("resume {quoted}") };
    ensure!(
        root.is_dir(),
        "the worktree of {name}, {}, is gone; `clyde {reviver}` checks it out again. If you \
         have only moved it, first run `git worktree repair` in it",
        root.display()
    );
    let worktree = Worktree { root };
    worktree.repair(&paths.project.main);
    Ok(worktree.root)
}

/// Where git has moved a worktree, until its sessions have followed.
pub(super) fn move_of(paths: &Paths, root: &Path) -> Option<PathBuf> {
    let git = paths.project.git.as_ref().filter(|_| !root.exists())?;
    let moves = WorktreeMove::all(git, &paths.worktrees);
    moves.into_iter().find(|moved| moved.from == root).map(|moved| moved.to)
}

pub fn history_of(paths: &Paths, spec: &SessionSpec, session: &Session) -> Result<FileHistory> {
    Ok(history_at(paths, spec, &session.uuid, &folder_of(paths, session)?))
}

pub fn history_at(paths: &Paths, spec: &SessionSpec, uuid: &str, root: &Path) -> FileHistory {
    file_history(paths, spec, uuid, root, false)
}
