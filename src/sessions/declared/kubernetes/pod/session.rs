//! Running the one session of a pod, as `up` runs any.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::json;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::project::ProjectImport;
use crate::agent::{SharedBudget, failure_of};
use crate::config::{self, Config, Paths};
use crate::protocol::FailureKind;
use crate::sessions::branches::{history_at, set_up};
use crate::sessions::declared::assignment::{
    AssignmentEvent, AssignmentOutcome, AssignmentRecord, AssignmentSummary,
};
use crate::sessions::declared::kubernetes::frames::{PodEnd, PodStart, TALLY_FILE};
use crate::sessions::declared::kubernetes::outbound::in_json;
use crate::sessions::declared::work::follow;
use crate::sessions::{OpenRequest, OpenTarget, resolve};
use crate::store::checkpoints::FileHistory;
use crate::store::{NewSession, SessionSetup, Store};
use crate::workspace::Snapshot;

/// Some charges, such as a sub-agent's, come with no event.
const TALLY_INTERVAL: Duration = Duration::from_millis(200);

pub struct PodSession {
    pub uuid: String,
    pub stop: CancellationToken,
    pub budget: Arc<SharedBudget>,
    pub progress: watch::Sender<PodProgress>,
    /// This is set once the session is stored, before it does anything.
    pub stored: OnceCell<StoredWork>,
}

#[derive(Clone, Default)]
pub struct PodProgress {
    pub doing: String,
    pub notices: Vec<String>,
    pub end: Option<PodEnd>,
}

pub struct StoredWork {
    pub store: Store,
    pub history: Arc<FileHistory>,
    pub first_files: Arc<Snapshot>,
}

impl PodSession {
    pub fn new(start: &PodStart) -> Self {
        let (stop, progress, stored) = Default::default();
        let budget = SharedBudget::share(start.limit.unwrap_or(f64::INFINITY));
        Self { uuid: start.uuid.clone(), stop, budget, progress, stored }
    }

    pub fn report(&self, event: AssignmentEvent<'_>) {
        self.progress.send_modify(|progress| match event {
            AssignmentEvent::Doing(doing) => progress.doing = doing,
            AssignmentEvent::Notice(notice) => progress.notices.push(notice),
            AssignmentEvent::Began | AssignmentEvent::Ended(_) => {}
        });
    }

    /// Keeps [`TALLY_FILE`] up to date until the session has ended.
    pub async fn keep_tally(&self) {
        let (mut progress, mut written) = (self.progress.subscribe(), BTreeMap::new());
        loop {
            let has_ended = progress.borrow_and_update().end.is_some();
            if let Some(Ok(usage)) = self.stored.get().map(|it| it.store.usage_of(&self.uuid))
                && usage != written
                && std::fs::write(TALLY_FILE, json!(usage).to_string()).is_ok()
            {
                written = usage;
            }
            if has_ended {
                return;
            }
            let _ = tokio::time::timeout(TALLY_INTERVAL, progress.changed()).await;
        }
    }

    pub async fn run(&self, start: PodStart, import: ProjectImport) {
        let mut end = PodEnd { summary: AssignmentSummary::default(), is_misconfigured: false };
        match self.work(start, import).await {
            Ok(summary) => end.summary = summary,
            Err(_) if self.stop.is_cancelled() => {}
            Err(error) => {
                let kind = failure_of(&error).kind;
                end.is_misconfigured = matches!(kind, FailureKind::Usage | FailureKind::NoModel);
                let hint = match end.is_misconfigured {
                    true => {
                        "\nA pod has only the keys of the Secret that `kubernetes.secret` names."
                    }
                    false => "",
                };
                end.summary.end(AssignmentOutcome::Failed, format!("in its pod: {error:#}{hint}"));
            }
        }
        self.progress.send_modify(|progress| progress.end = Some(end));
    }

    async fn work(&self, start: PodStart, import: ProjectImport) -> Result<AssignmentSummary> {
        let PodStart {
            uuid,
            name,
            settings,
            roots,
            trusted,
            trust_project,
            marks,
            journal,
            input,
            ..
        } = start;
        self.report(AssignmentEvent::Doing("writing its files".into()));
        let root = spawn_blocking(|| import.finish()).await??;
        let paths = Paths::find(&root)?;
        let (mut settings, here) = (settings.to_string(), in_json(&root.to_string_lossy()));
        for (there, end) in roots.iter().flat_map(|root| ['/', '"', ')'].map(|end| (root, end))) {
            settings =
                settings.replace(&format!("{}{end}", in_json(there)), &format!("{here}{end}"));
        }
        std::fs::write(paths.clyde_home.join("settings.json"), settings)?;
        config::trust_digests(&paths, trusted)?;
        let config = Config::load(&paths, trust_project)?;
        let (spec, store) = (config.base()?, Store::open(&config.store_dir())?);
        if spec.settings.worktrees.setup.is_some() {
            self.report(AssignmentEvent::Doing("running worktrees.setup".into()));
        }
        self.stop
            .run_until_cancelled(set_up(&paths, &spec, &root))
            .await
            .ok_or(anyhow!("stopped"))??;

        let history = Arc::new(history_at(&paths, &spec, "", &root));
        let scanned = history.clone();
        let first_files = spawn_blocking(move || scanned.scan()).await??.files;
        let setup = SessionSetup { marks: marks.clone(), ..SessionSetup::default() };
        let new = NewSession { project: &root, name: &name, setup, from: None };
        drop(store.restore_as(Some(&uuid), new, journal)?);
        self.stored.get_or_init(|| StoredWork { store: store.clone(), history, first_files });

        let (budget, resume) = (Some(self.budget.clone()), OpenTarget::Resume { name });
        let opening = OpenRequest { trust_project, marks, budget, ..OpenRequest::of(resume) };
        let client = resolve(&paths, opening)?.open_until(self.stop.clone()).await?;
        let end = follow(client, input, &self.stop, &|event| self.report(event)).await;
        let record = store.find_by_uuid(&uuid)?.as_ref().and_then(AssignmentRecord::of);
        let mut summary = record.unwrap_or_default().last;
        end.problem()
            .into_iter()
            .for_each(|problem| summary.end(AssignmentOutcome::Failed, problem));
        Ok(summary)
    }
}
