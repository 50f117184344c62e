//! A session on this machine while a pod works for it.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::api::ClusterApi;
use super::frames::{CheckProgress, FromPod, PodEnd, PodUpdate, ToPod};
use super::inbound::{InboundFiles, new_charges};
use super::lease::{PodLease, PodTerms, ReceivedWork};
use super::link::PodLink;
use crate::config::Paths;
use crate::conversation::Usage;
use crate::sessions::branches::diff::SessionDiff;
use crate::sessions::branches::history_of;
use crate::sessions::declared::assignment::{
    AssignmentEvent, AssignmentOutcome, AssignmentRecord, AssignmentSummary, MARK,
};
use crate::sessions::verify::{self, Verification};
use crate::spec::{SessionSpec, tree};
use crate::store::{
    Activity, ActivitySummary, EntryId, Journal, JournalPlace, POD_MARK, SessionState,
};
use crate::text::{clip, one_line};
use crate::workspace::clock;

const MAX_TEXT_CHARACTERS: usize = 4_000;

/// The fault may be this machine's, as with a full disk, so the pod must keep its work.
#[derive(Debug, thiserror::Error)]
#[error("its work cannot be stored here: {0:#}")]
pub struct NotStored(anyhow::Error);

/// Holds the session's lock, so no other process follows the same pod.
pub struct LentSession<'a> {
    pub paths: &'a Paths,
    pub api: Rc<ClusterApi>,
    pub journal: Journal,
    pub lease: PodLease,
    pub report: &'a dyn Fn(AssignmentEvent<'_>),
    /// What has come back in this run.
    pub spent: Usage,
    /// The checkpoints are made under this spec.
    pub spec: Arc<SessionSpec>,
    since: Timestamp,
}

impl<'a> LentSession<'a> {
    pub fn new(
        paths: &'a Paths,
        api: Rc<ClusterApi>,
        journal: Journal,
        lease: PodLease,
        spec: Arc<SessionSpec>,
        report: &'a dyn Fn(AssignmentEvent<'_>),
    ) -> Self {
        let (spent, since) = (Usage::default(), Timestamp::now());
        Self { paths, api, journal, lease, report, spent, spec, since }
    }

    /// Also returns whether the pod has been given its work.
    pub async fn greet(&self, pod: &str) -> Result<(PodLink, bool)> {
        let mut link = PodLink::open(&self.api, pod).await?;
        match link.receive().await? {
            (FromPod::Hello { has_started }, _) => Ok((link, has_started)),
            _ => bail!("it did not say hello"),
        }
    }

    /// Writes down that a new pod is about to be given the work, with so many entries.
    pub fn note_start(&mut self, entries: usize, terms: PodTerms) -> Result<()> {
        let journal = JournalPlace { entries, ..JournalPlace::default() };
        self.lease.received = ReceivedWork { journal, ..ReceivedWork::default() };
        self.lease.at_work = Some(terms);
        self.save_lease()
    }

    pub fn save_lease(&mut self) -> Result<()> {
        let lease = json!(self.lease);
        self.journal.change_setup(|setup| drop(setup.marks.insert(POD_MARK.into(), lease)))?;
        self.journal.sync()
    }

    pub fn notice(&self, text: impl Into<String>) {
        (self.report)(AssignmentEvent::Notice(text.into()));
    }

    pub fn show(&self, doing: &str) {
        (self.report)(AssignmentEvent::Doing(doing.into()));
        self.record(SessionState::Working, doing);
    }

    /// `ps`, the board and `log -f` read this record. The work does not depend on it.
    pub fn record(&self, state: SessionState, detail: &str) {
        let (store, session) = (self.journal.store(), self.journal.session());
        let last = AssignmentRecord::of(session).unwrap_or_default().last;
        let summary = ActivitySummary {
            detail: one_line(detail, 200),
            cost: last.usage.cost,
            lines_added: last.lines_added,
            lines_removed: last.lines_removed,
            ..ActivitySummary::default()
        };
        let is_seen = state == SessionState::Done;
        let activity = Activity { state, since: self.since, is_seen, is_resumable: false, summary };
        let stored = store.activity::<Value>(&session.uuid).ok().flatten();
        let saved = stored.map_or_else(tree::empty, |stored| stored.saved);
        let _ =
            store.record_activity(&session.uuid, &activity, &saved, state == SessionState::Working);
        self.paths.open_activity_bell();
    }

    /// Takes in what the pod sends, until its session ends. `limit` is what it may spend from now on.
    pub async fn follow(&mut self, link: &mut PodLink, limit: Option<f64>) -> Result<PodEnd> {
        let received = self.lease.received.clone();
        let limit = limit.map(|more| more + received.cost());
        // A higher limit is written down before the pod can use it.
        if let Some(terms) = self.lease.at_work.as_mut().filter(|terms| terms.limit < limit) {
            terms.limit = limit;
            self.save_lease()?;
        }
        let scans = if self.has_first_worktree() { received.scans } else { 0 };
        let (place, notices) = (received.journal, received.notices);
        link.send(&ToPod::Follow { place, notices, scans, limit }).await?;
        let mut files = InboundFiles::default();
        loop {
            let update = match link.receive().await? {
                (FromPod::Update(update), _) => Some(update),
                (FromPod::File(file), content) => files.add(file, content).map(|()| None)?,
                (FromPod::NewFile(file), content) => files.add_new(file, content).map(|()| None)?,
                (FromPod::Fault(why), _) => {
                    bail!("it cannot send its work: {}", one_line(&why, 600))
                }
                (FromPod::Hello { .. }, _) => bail!("it has said hello twice"),
            };
            if files.is_full() || (update.is_some() && !files.is_empty()) {
                self.write(std::mem::take(&mut files)).await.map_err(NotStored)?;
            }
            if let Some(end) = update.map(|update| self.take_in(*update)).transpose()?.flatten() {
                return Ok(end);
            }
        }
    }

    /// A worktree that was checked out again has a newer `.git`, and lacks the files that had come back.
    fn has_first_worktree(&self) -> bool {
        let root = self.journal.session().setup.worktree.as_ref();
        let about = root.and_then(|root| root.join(".git").symlink_metadata().ok());
        about.is_some_and(|about| clock::changed_at(&about) < self.lease.given_at)
    }

    async fn write(&self, files: InboundFiles) -> Result<()> {
        let session = self.journal.session();
        let message = self.journal.store().requests(session.head)?.pop().map(|it| it.id);
        let message = message.or(session.head).unwrap_or(EntryId(0));
        let history = history_of(self.paths, &self.spec, session)?;
        let lease = self.lease.clone();
        let remarks = spawn_blocking(move || files.write(&history, message, &lease)).await??;
        remarks.into_iter().for_each(|remark| self.notice(remark));
        Ok(())
    }

    /// Of the pod's marks only some numbers and words are kept, and of its settings nothing.
    pub fn take_in(&mut self, update: PodUpdate) -> Result<Option<PodEnd>> {
        let PodUpdate { mut journal, usage, doing, notices, scans, check, end } = update;
        let (session, mut lease) = (self.journal.session(), self.lease.clone());
        let (mut setup, mut record) =
            (session.setup.clone(), AssignmentRecord::of(session).unwrap_or_default());
        lease.received.journal.advance(&journal)?;
        lease.received.notices += notices.len();
        lease.received.scans = lease.received.scans.max(scans);
        journal.charges = new_charges(usage, &mut lease.received.usage, &setup.profile);
        let mut spent = self.spent;
        for charge in &journal.charges {
            record.last.usage += charge.usage;
            spent += charge.usage;
        }
        if let Some((CheckProgress { retries, is_owed, has_answered }, own)) =
            check.zip(Verification::of(session))
        {
            let check = Verification { retries, is_owed, has_answered, ..own };
            setup.marks.insert(verify::MARK.into(), json!(check));
        }
        if let Some(PodEnd { summary, .. }) = &end {
            let (row, text) =
                (&mut record.last, |text: &str| clip(text, MAX_TEXT_CHARACTERS).into_owned());
            row.outcome = match summary.outcome {
                outcome @ (AssignmentOutcome::Done | AssignmentOutcome::Interrupted) => outcome,
                _ => AssignmentOutcome::Failed,
            };
            (row.verify, row.attempts) = (summary.verify, summary.attempts);
            (row.answer, row.problem) =
                (text(&summary.answer), summary.problem.as_deref().map(text));
            row.seconds = summary.seconds.min(1e9).max(row.seconds);
            lease.at_work = None;
            lease.has_ended = row.outcome != AssignmentOutcome::Interrupted;
        }
        setup.marks.extend([(MARK.into(), json!(record)), (POD_MARK.into(), json!(lease))]);
        if setup != session.setup {
            self.journal.extend(journal, setup).map_err(NotStored)?;
        }
        (self.lease, self.spent) = (lease, spent);
        notices.iter().for_each(|notice| self.notice(clip(notice, MAX_TEXT_CHARACTERS)));
        self.show(&one_line(&doing, 80));
        Ok(end)
    }

    /// Makes it an ordinary session again, once its Job is gone.
    pub async fn take_back(&mut self, problem: Option<String>) -> Result<AssignmentSummary> {
        let (paths, spec) = (self.paths.clone(), self.spec.clone());
        let (store, session) = (self.journal.store().clone(), self.journal.session().clone());
        let mut record = AssignmentRecord::of(&session).unwrap_or_default();
        let row = &mut record.last;
        row.worktree.clone_from(&session.setup.worktree);
        problem.into_iter().for_each(|problem| row.end(AssignmentOutcome::Failed, problem));
        let measure =
            move || SessionDiff::of(&paths, &spec, &store, &session).map(|diff| diff.size());
        if let Ok(size) = spawn_blocking(measure).await? {
            row.files_changed = Some(size.files);
            (row.lines_added, row.lines_removed) = size.lines;
        }
        self.journal.change_setup(|setup| {
            setup.marks.remove(POD_MARK);
            setup.marks.insert(MARK.into(), json!(record));
        })?;
        self.journal.sync()?;
        let row = record.last;
        match (&row.problem, row.outcome) {
            (Some(problem), _) => self.record(SessionState::Failed, problem),
            (None, AssignmentOutcome::Done) => self.record(SessionState::Done, &row.answer),
            (None, _) => self.record(SessionState::Stopped, "its pod was cancelled"),
        }
        Ok(row)
    }
}
