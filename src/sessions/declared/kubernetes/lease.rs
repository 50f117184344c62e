//! The mark of a session that is lent to a pod. It is committed with all that comes back, so
//! nothing is taken in or charged twice.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::api::ClusterPlace;
use crate::conversation::Usage;
use crate::store::{JournalPlace, POD_MARK, Session};

#[derive(Clone, Serialize, Deserialize)]
pub struct PodLease {
    pub place: ClusterPlace,
    pub job: String,
    /// What has come back from its present pod.
    pub received: ReceivedWork,
    /// The worktree's files that its present pod was not given, and so may not replace.
    #[serde(default)]
    pub withheld_files: Vec<OsString>,
    /// When that pod was given the worktree's files, by the clock of `workspace`.
    #[serde(default)]
    pub given_at: i64,
    pub node: Option<String>,
    /// This is set from when a pod is given its work until all that it has spent is known.
    pub at_work: Option<PodTerms>,
    /// Why the session may not run again until the user says so. [`Session::pod_hold`] reads it too.
    pub hold: Option<String>,
    /// Only the Job is left to remove.
    pub has_ended: bool,
}

/// What bounds a pod that nobody hears from.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PodTerms {
    /// What it may spend in all.
    pub limit: Option<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReceivedWork {
    pub journal: JournalPlace,
    pub notices: usize,
    #[serde(default)]
    pub scans: usize,
    pub usage: BTreeMap<String, Usage>,
}

impl ReceivedWork {
    pub fn cost(&self) -> f64 {
        self.usage.values().map(|usage| usage.cost).sum()
    }
}

impl PodLease {
    pub fn of(session: &Session) -> Option<Self> {
        Self::deserialize(session.setup.marks.get(POD_MARK)?).ok()
    }

    /// Whether its pod has yet to be accounted for.
    pub(super) fn is_unsettled(&self) -> bool {
        self.at_work.is_some() && self.hold.is_none()
    }

    /// The command with which the user stops the pod and gives up its work.
    pub fn removal_command(&self) -> String {
        let job = shlex::try_quote(&self.job).unwrap_or_default();
        format!("{} delete job {job}", self.place.kubectl())
    }

    /// Deleting a session by force asks nothing of its cluster, so the user is told this.
    pub fn left_behind(session: &Session) -> Option<String> {
        Some(format!(
            "the pod of {} may still be at work, and spending; `{}` stops it",
            session.name,
            Self::of(session).filter(|lease| lease.hold.is_none())?.removal_command()
        ))
    }
}
