//! Giving a session a worktree.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::folder::{history_at, parent_of};
use super::listing;
use super::operations::{BegunOperation, Operation};
use super::rewind::inherited_records;
use super::worktrees::discard_worktree;
use crate::config::Paths;
use crate::launch::child_env;
use crate::process::Command;
use crate::provider::Providers;
use crate::spec::SessionSpec;
use crate::store::checkpoints::{EarlierFiles, FileHistory};
use crate::store::{Session, Store};
use crate::text::count;
use crate::workspace::landing::HeldWorktree;
use crate::workspace::{
    Project, Snapshot, Worktree, WorktreeChoices, WorktreePlan, lock_worktrees,
};

const SETUP_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

/// What a session asks of its worktree. The settings fill in the rest.
pub struct WorktreeRequest {
    pub name: String,
    /// The revision to start from. An empty one overrides `worktrees.base`, and copies the current
    /// files.
    pub base: Option<String>,
    pub branch: Option<String>,
    /// What the user could give to start without uncommitted files, if there is anything.
    pub way_to_start_clean: Option<&'static str>,
    /// For the files from before a message: its session, and its number, which must be valid.
    pub at: Option<(Session, usize)>,
}

/// A worktree that no session has yet. Dropping it removes it, unless it is kept.
pub struct NewWorktree {
    pub root: PathBuf,
    /// The place in it that matches the folder it was made from.
    pub cwd: PathBuf,
    /// A sentence on where it is and what it starts from.
    pub summary: String,
    /// Whether it starts clean from a commit, and not from the files that its parent knew.
    pub is_from_commit: bool,
    /// Sentences on what it has or lacks that the user may not expect.
    pub remarks: Vec<String>,
    paths: Paths,
    begun: Option<BegunOperation>,
}

impl NewWorktree {
    pub fn keep(mut self) {
        // Otherwise the next command finds that a session has it.
        let _ = self.begun.take().map(BegunOperation::finish);
    }
}

impl Drop for NewWorktree {
    fn drop(&mut self) {
        if let Some(begun) = self.begun.take() {
            let remains = Worktree { root: self.root.clone() }.remains(&self.paths.project.main);
            let _ = discard_worktree(&self.paths, &remains.unused()).and_then(|()| begun.finish());
        }
    }
}

/// A worktree of the project in which `paths` works.
pub async fn create_worktree(
    paths: &Paths,
    spec: &SessionSpec,
    store: &Store,
    request: WorktreeRequest,
) -> Result<NewWorktree> {
    ensure!(
        !HeldWorktree::is_in_use(&paths.project.root),
        "its files are being synced or landed; try again after that"
    );
    let owned = (paths.clone(), spec.clone(), store.clone());
    let filled = run_to_its_end(move || fill(&owned.0, &owned.1, &owned.2, request));
    let (mut worktree, known, ignored) = filled.await??;
    let made = Worktree { root: worktree.root.clone() };
    set_up(paths, spec, &made.root).await?;
    worktree.remarks.extend(made.missing_dependencies(&paths.project.root, &ignored));
    // After the set-up, so that what that made does not count as the session's work.
    let history = history_at(paths, spec, "", &worktree.root);
    run_to_its_end(move || history.mark_start(known).map(|()| worktree)).await?
}

/// Makes the worktree. Also returns what is already known of its files, and what git ignores in its
/// source.
fn fill(
    paths: &Paths,
    spec: &SessionSpec,
    store: &Store,
    WorktreeRequest { name, base, branch, way_to_start_clean, at }: WorktreeRequest,
) -> Result<(NewWorktree, Snapshot, Vec<PathBuf>)> {
    let (settings, source) = (&spec.settings.worktrees, &paths.project);
    let history = |root: &Path| history_at(paths, spec, "", root);
    let earlier = at.as_ref().filter(|_| source.git.is_some());
    let earlier = earlier.map(|(parent, number)| files_before(paths, spec, store, parent, *number));
    let earlier = earlier.transpose()?;
    let base = match &earlier {
        // Git may have dropped that commit, and then the files differ more from the one there is.
        Some(files) => {
            let is_there =
                |head: &String| Worktree { root: source.root.clone() }.contains(head, head);
            Some(files.head.clone().filter(is_there).unwrap_or_else(|| "HEAD".into()))
        }
        None => base.or(settings.base.clone()).filter(|base| !base.is_empty()),
    };
    let needs_that_branch = branch.is_some();
    let choices = WorktreeChoices {
        base,
        is_earlier_state: earlier.is_some(),
        branch: branch.or(settings.branch.clone()),
        needs_that_branch,
    };
    let known = choices.base.is_none().then(|| history(&source.root).latest()).transpose()?;

    let alone = lock_worktrees(&paths.worktrees)?;
    let is_claimed = |root: &Path| history(root).start().is_ok_and(|start| start.is_some());
    let plan = WorktreePlan::new(source, &paths.worktrees, &name, &choices, is_claimed)?;
    let root = plan.root.clone();
    let creation =
        Operation::Creation { root: root.clone().into(), main: source.main.clone().into() };
    let mut worktree = NewWorktree {
        begun: Some(creation.begin(Some(&paths.checkpoints()), store)?),
        summary: format!("{name} works in {}, on the branch {}", paths.shown(&root), plan.branch),
        is_from_commit: !plan.is_copy() && earlier.is_none(),
        remarks: Vec::new(),
        cwd: root.clone(),
        root,
        paths: paths.clone(),
    };
    plan.reserve().context("cannot make the worktree")?;
    drop(alone);

    let start = plan.fill(&known.unwrap_or_default()).context("cannot make the worktree")?;
    if let Some((files, (_, number))) = earlier.zip(at) {
        write!(worktree.summary, ", with the files from before message {number}")?;
        worktree.remarks = write_earlier(&files, &history(&plan.root), number)?;
    } else if let Some(base) = &choices.base {
        write!(worktree.summary, ", clean from {base} ({})", &plan.start[..7])?;
    } else {
        match (Worktree { root: plan.root.clone() }).uncommitted_count()? {
            0 => worktree.summary += ", with no uncommitted file",
            files => worktree.remarks.push(format!(
                "{} came along{}.",
                count(files, "uncommitted file"),
                String::from_iter(
                    way_to_start_clean.map(|way| format!("; `{way}` starts without them"))
                )
            )),
        }
    }
    worktree.summary.push('.');
    for path in &start.empty_submodules {
        worktree.remarks.push(format!(
            "The submodule {} is empty, since its commit has not been fetched; `git submodule \
             update --init` there brings it.",
            path.display()
        ));
    }
    plan.bring_ignored(&start.ignored, &settings.copy).context("cannot make the worktree")?;
    let inside = paths.cwd.strip_prefix(&source.root).unwrap_or("".as_ref());
    if plan.root.join(inside).is_dir() {
        worktree.cwd.extend(inside.components());
    }
    Ok((worktree, start.known, start.ignored))
}

fn files_before(
    paths: &Paths,
    spec: &SessionSpec,
    store: &Store,
    session: &Session,
    number: usize,
) -> Result<EarlierFiles> {
    let history = history_at(paths, spec, &session.uuid, &paths.project.root);
    let requests = store.requests(session.head)?;
    let messages = Vec::from_iter(requests.iter().skip(number - 1).map(|request| request.id));
    let mut records = inherited_records(store, session, &history, &requests)?;
    records.extend(history.records_of(&session.uuid)?);
    let (mut line, mut next) = (Vec::new(), Some(session.clone()));
    while let Some(session) = next.filter(|session| !line.contains(&session.uuid)) {
        next = parent_of(store, &session)?;
        line.push(session.uuid);
    }
    // The oldest that has a message had it first.
    line.reverse();
    history.files_before(&messages, &line, &records)
}

/// Returns remarks on where the result falls short.
fn write_earlier(
    files: &EarlierFiles,
    checkout: &FileHistory,
    number: usize,
) -> Result<Vec<String>> {
    let failed = files.write_into(checkout)?;
    let mut remarks = Vec::from_iter((!files.is_exact).then(|| {
        format!(
            "No snapshot was kept at message {number}, so the session's changes since then are taken \
             back, and later edits by hand may be there."
        )
    }));
    if !failed.is_empty() {
        let mut remark = "These are not as they were then:".to_owned();
        listing::lines(&mut remark, listing::reasons(&failed))?;
        remarks.push(remark);
    }
    Ok(remarks)
}

/// Runs `worktrees.setup`, if there is one.
pub async fn set_up(paths: &Paths, spec: &SessionSpec, root: &Path) -> Result<()> {
    let Some(script) = &spec.settings.worktrees.setup else { return Ok(()) };
    let made = Worktree { root: root.into() };
    let inside = Paths {
        project: Project::around(&made.root, &paths.home, &paths.worktrees),
        ..paths.clone()
    };
    let mut env = child_env(&Providers::new(&spec.settings, paths), spec, &inside);
    env.set.insert("CLYDE_MAIN_CHECKOUT".into(), paths.project.main.to_string_lossy().into_owned());
    let given = made.changed_paths()?;
    let ran = Command::shell(script, &made.root, &env).capture(b"", SETUP_TIME_LIMIT).await?;
    let how = if ran.timed_out { "ran out of time" } else { "failed" };
    let output = format!("{}{}", ran.stdout, ran.stderr);
    ensure!(ran.code == Some(0), "worktrees.setup, `{script}`, {how}:\n{}", output.trim_end());
    made.note_setup(&given)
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
