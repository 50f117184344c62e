//! Where a session works, and the history of the files there.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::config::Paths;
use crate::launch::file_history;
use crate::spec::SessionSpec;
use crate::store::checkpoints::FileHistory;
use crate::store::{Session, Store};
use crate::workspace::Worktree;

/// `None` if it is no fork, or its parent has been deleted.
pub fn parent_of(store: &Store, session: &Session) -> Result<Option<Session>> {
    session.parent.as_ref().map_or(Ok(None), |name| store.find(&session.project, name))
}

/// The session's worktree, or else the main checkout.
pub fn folder_of(paths: &Paths, session: &Session) -> Result<PathBuf> {
    let Some(root) = session.setup.worktree.clone() else {
        return Ok(paths.project.main.clone());
    };
    let (name, shown) = (&session.name, root.display());
    let quoted = shlex::try_quote(name)?;
    ensure!(
        root.is_dir(),
        "the worktree of {name}, {shown}, is gone; `clyde log {quoted}` still shows its conversation"
    );
    let worktree = Worktree { root };
    worktree.repair(&paths.project.main);
    Ok(worktree.root)
}

pub fn history_of(paths: &Paths, spec: &SessionSpec, session: &Session) -> Result<FileHistory> {
    Ok(history_at(paths, spec, &session.uuid, &folder_of(paths, session)?))
}

pub(super) fn history_at(
    paths: &Paths,
    spec: &SessionSpec,
    uuid: &str,
    root: &Path,
) -> FileHistory {
    file_history(paths, spec, uuid, root, false)
}
