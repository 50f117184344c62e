//! Giving a session a worktree, and taking it away again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::folder::history_at;
use super::merge::receiver_of;
use crate::config::Paths;
use crate::launch::child_env;
use crate::process::Command;
use crate::provider::Providers;
use crate::spec::SessionSpec;
use crate::store::checkpoints::FileHistory;
use crate::store::{Session, Store};
use crate::text;
use crate::workspace::{Item, Project, Worktree};

const SETUP_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

/// A worktree that no session has yet. Dropping it removes it, unless it is kept.
pub struct NewWorktree {
    pub root: PathBuf,
    /// The place in it that matches the folder it was made from.
    pub cwd: PathBuf,
    history: Option<FileHistory>,
}

impl NewWorktree {
    pub fn keep(mut self) {
        self.history = None;
    }
}

impl Drop for NewWorktree {
    fn drop(&mut self) {
        if let Some(history) = &self.history {
            let _ = Worktree { root: self.root.clone() }.remove();
            let _ = history.forget(true).and_then(|()| history.scrub());
        }
    }
}

/// A worktree with the files of the project around `from_folder`, as they are now.
pub async fn create_worktree(
    paths: &Paths,
    spec: &SessionSpec,
    name: &str,
    from_folder: &Path,
) -> Result<NewWorktree> {
    let source = Project::around(from_folder, &paths.home, &paths.worktrees);
    let inside = from_folder.strip_prefix(&source.root).unwrap_or("".as_ref()).to_owned();
    let main = source.main.clone();
    let create = {
        let (paths, spec, name) = (paths.clone(), spec.clone(), name.to_owned());
        move || {
            let copy = &spec.settings.worktrees.copy;
            let Worktree { root } = Worktree::create(&source, &paths.worktrees, &name, copy)?;
            let cwd = Some(root.join(inside)).filter(|cwd| cwd.is_dir()).unwrap_or(root.clone());
            let history = Some(history_at(&paths, &spec, "", &root));
            anyhow::Ok(NewWorktree { cwd: cwd.components().collect(), root, history })
        }
    };
    let worktree = run_to_its_end(create).await??;
    if let Some(script) = &spec.settings.worktrees.setup {
        let mut env = child_env(&Providers::new(&spec.settings, paths), spec);
        env.set.insert("CLYDE_MAIN_CHECKOUT".into(), main.to_string_lossy().into_owned());
        let ran =
            Command::shell(script, &worktree.root, &env).capture(b"", SETUP_TIME_LIMIT).await?;
        let how = if ran.timed_out { "ran out of time" } else { "failed" };
        let output = format!("{}{}", ran.stdout, ran.stderr);
        ensure!(ran.code == Some(0), "worktrees.setup, `{script}`, {how}:\n{}", output.trim_end());
    }
    // After the set-up, so that what that made does not count as the session's work.
    run_to_its_end(move || {
        worktree.history.as_ref().map(FileHistory::mark_start).transpose()?;
        Ok(worktree)
    })
    .await?
}

/// Removes a session's checkpoints, and its worktree with any work that is in it.
pub fn forget(paths: &Paths, store: &Store, session: &Session) -> Result<()> {
    let removed = own_worktree(paths, store, session)?;
    match &removed {
        Some(worktree) if worktree.root.exists() => worktree.remove()?,
        Some(worktree) => worktree.remove_remains(&session.project)?,
        None => {}
    }
    let root = removed.as_ref().map_or(&session.project, |worktree| &worktree.root);
    // A folder's snapshot holds copies of its files, so it goes with the folder's last session.
    history_at(paths, &SessionSpec::default(), &session.uuid, root)
        .forget(removed.is_some() || store.is_only(session)?)
}

/// Removes the copies of files that only forgotten sessions had, in every project.
pub fn scrub(paths: &Paths) -> Result<()> {
    history_at(paths, &SessionSpec::default(), "", &paths.project.root).scrub()
}

/// What would be lost with the session's worktree, if anything.
pub fn unmerged_work(paths: &Paths, store: &Store, session: &Session) -> Result<Option<String>> {
    let worktree = own_worktree(paths, store, session)?.filter(|tree| tree.root.exists());
    let Some(worktree) = worktree else { return Ok(None) };
    let inspect = || -> Result<Option<String>> {
        if worktree.has_unmerged_commits()? {
            return Ok(Some("has commits that are on no other branch".into()));
        }
        let receiver = receiver_of(store, session)?;
        let history = history_at(paths, &SessionSpec::default(), &receiver.uuid, &session.project);
        let merged = history.last_merge_of(&session.uuid)?;
        let exists_elsewhere = |path: &PathBuf| {
            let item = Item::read(&worktree.root.join(path)).0;
            item.is_known()
                && (item == Item::read(&session.project.join(path)).0
                    || merged.as_ref().is_some_and(|merged| merged.item(path) == item))
        };
        let unique = worktree.uncommitted()?.iter().filter(|path| !exists_elsewhere(path)).count();
        Ok((unique > 0).then(|| format!("has {}", text::count(unique, "uncommitted file"))))
    };
    let what = inspect().unwrap_or_else(|error| Some(format!("cannot be checked: {error:#}")));
    let (name, root) = (&session.name, worktree.root.display());
    Ok(what.map(|what| format!("the worktree of {name}, {root}, {what}")))
}

/// The session's worktree, unless a fork or parent works in it too.
fn own_worktree(paths: &Paths, store: &Store, session: &Session) -> Result<Option<Worktree>> {
    let Some(root) = session.setup.worktree.clone() else { return Ok(None) };
    let shares = |other: &Session| {
        other.uuid != session.uuid && other.setup.worktree == session.setup.worktree
    };
    let is_ours = crate::files::resolve(&root).parent() == Some(&paths.worktrees);
    if !is_ours || store.list(Some(&session.project))?.iter().any(shares) {
        return Ok(None);
    }
    let worktree = Worktree { root };
    worktree.repair(&session.project);
    Ok(Some(worktree))
}

/// Runs on another thread. Dropping the future waits for that, so that an interrupt cannot end
/// the process with half a worktree on disk.
async fn run_to_its_end<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    struct JoinOnDrop(Option<std::thread::JoinHandle<()>>);
    impl Drop for JoinOnDrop {
        fn drop(&mut self) {
            let _ = self.0.take().map(std::thread::JoinHandle::join);
        }
    }
    let (sender, result) = tokio::sync::oneshot::channel();
    let _thread = JoinOnDrop(Some(std::thread::spawn(move || drop(sender.send(work())))));
    Ok(result.await?)
}
