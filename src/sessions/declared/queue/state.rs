//! A project's queue: its file, and which of its sessions can start.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Paths;
use crate::files;
use crate::process;
use crate::sessions::declared::assignment::{
    Assignment, AssignmentAction, AssignmentRecord, BudgetId, FolderUse, OVER_BUDGET,
};
use crate::sessions::declared::budgets;
use crate::sessions::declared::folders::{FolderNeed, lock_name};
use crate::sessions::declared::planning::plan_one;
use crate::sessions::{OpenRequest, resolve};
use crate::store::{Session, SessionState, Store};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Queue {
    /// This is spelled as in `list --json`.
    pub project: String,
    at_once: usize,
    /// Each stays until its session is done, so that later ones keep out of its way.
    pub entries: Vec<QueueEntry>,
    /// The sessions of each declaration that an entry is behind.
    pub members: BTreeMap<String, Vec<String>>,
}

/// Finds what an entry waits for. Each declaration is looked up once.
pub(super) struct QueueBlockers<'a> {
    members: &'a BTreeMap<String, Vec<String>>,
    store: &'a Store,
    project: &'a Path,
    known: HashMap<String, Option<String>>,
}

impl<'a> QueueBlockers<'a> {
    pub fn new(
        members: &'a BTreeMap<String, Vec<String>>,
        store: &'a Store,
        project: &'a Path,
    ) -> Self {
        Self { members, store, project, known: HashMap::new() }
    }

    /// The first session that must be done before it, and is not.
    pub fn of(&mut self, entry: &QueueEntry) -> Result<Option<String>> {
        for name in entry.after.iter().chain(&entry.behind) {
            if !self.known.contains_key(name) {
                self.known.insert(name.clone(), self.first_unfinished(name)?);
            }
            if let Some(unfinished) = &self.known[name] {
                return Ok(Some(unfinished.clone()));
            }
        }
        Ok(None)
    }

    fn first_unfinished(&self, name: &String) -> Result<Option<String>> {
        for name in self.members.get(name).map_or(std::slice::from_ref(name), Vec::as_slice) {
            let record =
                self.store.find(self.project, name)?.as_ref().and_then(AssignmentRecord::of);
            if !record.is_some_and(|record| record.is_done()) {
                return Ok(Some(name.clone()));
            }
        }
        Ok(None)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct QueueEntry {
    pub name: String,
    trust_project: bool,
    item: Option<String>,
    /// The declared session that it is a fork of, which must be done first.
    after: Option<String>,
    /// The declarations that must be done first too.
    #[serde(default)]
    behind: Vec<String>,
    has_check: bool,
    pub(super) since: Timestamp,
    pub(super) stage: QueueStage,
    budget: Option<BudgetId>,
    /// The id of its session, which may since have been renamed.
    id: Option<String>,
    /// This is known once it has been next in line.
    need: Option<FolderNeed>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum QueueStage {
    Waiting,
    Started,
    Failed(String),
}

/// A project's queue, which one process changes at a time.
pub struct LockedQueue<'a> {
    queue: Queue,
    paths: &'a Paths,
    store: &'a Store,
    _lock: File,
}

impl<'a> LockedQueue<'a> {
    pub async fn take(paths: &'a Paths, store: &'a Store) -> Result<Self> {
        let project = &paths.project.main;
        files::create_private_dir(&paths.sockets())?;
        // Its closing wakes those who watch the sessions.
        let lock = File::create(lock_file(paths, &queue_file(paths, project)))?;
        let lock = tokio::task::spawn_blocking(|| lock.lock().map(|()| lock)).await??;
        let mut queue = Queue::read(&queue_file(paths, project))?;
        queue.project = project.to_string_lossy().into();
        Ok(Self { queue, paths, store, _lock: lock })
    }

    /// Returns `None` if nothing is queued, and then makes nothing.
    pub async fn take_existing(paths: &'a Paths, store: &'a Store) -> Result<Option<Self>> {
        match queue_file(paths, &paths.project.main).exists() {
            true => Self::take(paths, store).await.map(Some),
            false => Ok(None),
        }
    }

    pub fn add(
        &mut self,
        assignments: &[Assignment],
        at_once: usize,
        max_cost: Option<f64>,
    ) -> Result<()> {
        let budget = max_cost.map(|limit| budgets::create(self.paths, limit)).transpose()?;
        let names: HashSet<_> = assignments.iter().map(|it| &it.name).collect();
        let is_assigned = |name: &String| names.contains(name);
        let mut members = BTreeMap::new();
        for name in assignments.iter().flat_map(|it| it.after.iter()) {
            members.entry(name.clone()).or_insert_with(Vec::new);
        }
        for it in assignments {
            members.entry(it.declared_as.clone()).and_modify(|all| all.push(it.name.clone()));
        }
        self.queue.members.extend(members);
        self.queue.entries.retain(|entry| !is_assigned(&entry.name));
        let entry = |it: &Assignment| QueueEntry {
            name: it.name.clone(),
            trust_project: it.opening.trust_project,
            item: it.item.clone(),
            after: it.from.clone().filter(is_assigned),
            behind: it.after.to_vec(),
            has_check: it.verify.is_some(),
            since: Timestamp::now(),
            stage: QueueStage::Waiting,
            budget,
            id: None,
            need: None,
        };
        let to_run = assignments.iter().filter(|it| it.action != AssignmentAction::Skip);
        self.queue.entries.extend(to_run.map(entry));
        self.queue.at_once = at_once;
        self.save()
    }

    /// Returns the names of those that had not been started.
    pub fn withdraw(&mut self, is_meant: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let meant =
            |entry: &mut QueueEntry| entry.stage != QueueStage::Started && is_meant(&entry.name);
        let names = self.queue.entries.extract_if(.., meant).map(|entry| entry.name).collect();
        self.save().map(|()| names)
    }

    /// The first that nothing stands in the way of, with how it will use its folder.
    pub fn next(&mut self) -> Result<Option<(QueueEntry, FolderUse)>> {
        let (project, mut in_use) = (&self.paths.project.main, Vec::new());
        for mut entry in std::mem::take(&mut self.queue.entries) {
            let session = entry.session(self.store, project)?;
            entry.id = session.as_ref().map(|session| session.uuid.clone());
            let record = session.as_ref().and_then(AssignmentRecord::of);
            if let Some((session, record)) = session.as_ref().zip(record) {
                if record.is_done() {
                    continue;
                }
                if is_at_work(session) && record.last.problem.is_none() {
                    let folder = session.setup.worktree.as_ref().unwrap_or(project);
                    in_use
                        .push((lock_name(folder), record.folder_use.unwrap_or(FolderUse::Writes)));
                    entry.stage = QueueStage::Started;
                }
            }
            if session.is_some() || entry.stage != QueueStage::Started {
                self.queue.entries.push(entry);
            }
        }
        self.fail_those_over_budget();
        let (has_room, mut ready) = (in_use.len() < self.queue.at_once, Vec::new());
        let (members, store) = (&self.queue.members, self.store);
        let mut blockers = QueueBlockers::new(members, store, project);
        let waiting = self.queue.entries.iter_mut().filter(|it| it.stage == QueueStage::Waiting);
        for entry in waiting.filter(|_| has_room) {
            if blockers.of(entry)?.is_none() {
                entry.need = entry.need.take().or_else(|| entry.folder_need(self.paths, store));
                // One that cannot be resolved is started, so that it fails with the reason.
                let clashes = |need: &FolderNeed| {
                    in_use.iter().any(|(folder, used)| need.clashes_with(folder, *used))
                };
                ready.extend((!entry.need.as_ref().is_some_and(clashes)).then_some(&*entry));
                if ready.last().is_some_and(|it| it.gets_worktree()) {
                    break;
                }
            }
        }
        // A writer may keep the folder for days at an ask, so those that only copy it go first.
        if let Some(&entry) = ready.last().filter(|it| it.gets_worktree()).or(ready.first()) {
            let folder_use = entry.need.as_ref().map_or(FolderUse::Writes, |need| need.at_work);
            return Ok(Some((entry.clone(), folder_use)));
        }
        self.save().map(|()| None)
    }

    fn fail_those_over_budget(&mut self) {
        let mut known = HashMap::new();
        let mut is_spent =
            |id| *known.entry(id).or_insert_with(|| budgets::open(self.paths, id).left() == 0.0);
        for entry in &mut self.queue.entries {
            if entry.stage == QueueStage::Waiting && entry.budget.is_some_and(&mut is_spent) {
                entry.stage =
                    QueueStage::Failed(format!("{OVER_BUDGET}; `clyde up --bg` carries on"));
            }
        }
    }

    pub fn note_start(&mut self, name: &str, problem: Option<String>) -> Result<()> {
        for entry in self.queue.entries.iter_mut().filter(|entry| entry.name == name) {
            entry.stage = problem.clone().map_or(QueueStage::Started, QueueStage::Failed);
        }
        self.save()
    }

    fn save(&self) -> Result<()> {
        let file = queue_file(self.paths, &self.paths.project.main);
        if !self.queue.entries.is_empty() {
            files::write_cache(&file, &self.queue)?;
        } else if file.exists() {
            std::fs::remove_file(&file)?;
            budgets::remove_all(self.paths);
        }
        Ok(())
    }
}

impl QueueEntry {
    /// It is planned anew, so a start that a kill has cut short is taken up where it stands.
    pub fn plan(&self, paths: &Paths, store: &Store) -> Result<Assignment> {
        let mut planned =
            plan_one(paths, store, &self.name, self.item.as_deref(), self.trust_project)?;
        planned.record.budget = self.budget;
        Ok(planned)
    }

    pub(super) fn session(&self, store: &Store, project: &Path) -> Result<Option<Session>> {
        match self.id.as_ref().filter(|_| self.stage == QueueStage::Started) {
            Some(id) => store.find_by_uuid(id),
            None => store.find(project, &self.name),
        }
    }

    fn gets_worktree(&self) -> bool {
        self.need.as_ref().is_some_and(|need| need.gets_worktree)
    }

    fn folder_need(&self, paths: &Paths, store: &Store) -> Option<FolderNeed> {
        let opening = OpenRequest { attended: true, ..self.plan(paths, store).ok()?.opening };
        Some(FolderNeed::of(&resolve(paths, opening).ok()?, self.has_check, || false))
    }
}

impl Queue {
    pub fn read(file: &Path) -> Result<Self> {
        files::read_json(file, |error| {
            anyhow!("{} is damaged ({error}); delete it", file.display())
        })
    }
}

/// Has another process start what can run now, so that it goes on even if this one is killed.
pub async fn hand_on(paths: &Paths) -> Result<()> {
    if !queue_file(paths, &paths.project.main).exists() {
        return Ok(());
    }
    let mut command = process::direct(process::own_program()?);
    command.arg0("clyde").args(["up", "--next"]).current_dir(&paths.project.main);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    tokio::process::Command::from(command).status().await.map(drop).context("cannot run clyde")
}

pub(super) fn is_at_work(session: &Session) -> bool {
    matches!(session.state, SessionState::Working | SessionState::Asking)
}

pub(super) fn queue_file(paths: &Paths, project: &Path) -> PathBuf {
    paths.clyde_home.join("queues").join(lock_name(project))
}

pub(super) fn lock_file(paths: &Paths, queue_file: &Path) -> PathBuf {
    paths.sockets().join(queue_file.file_name().unwrap_or_default())
}
