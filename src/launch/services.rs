//! What a session keeps for as long as it runs, whatever happens to its spec.

use std::path::Path;
use std::sync::Arc;

use super::{CheckedSpec, RunOptions};
use crate::agent::{Agent, Control, CostTracker, NoticeLevel};
use crate::config::Paths;
use crate::extensions::mcp::{McpContext, McpServers};
use crate::spec::SessionSpec;
use crate::store::checkpoints::{CheckpointOptions, Checkpoints, FileHistory};
use crate::store::{Journal, SubagentJournals};
use crate::tools::ToolState;
use crate::tools::shell::Jobs;
use crate::trace::{Trace, TraceOptions};
use crate::workspace::Project;

pub(super) struct SessionServices {
    pub session_uuid: String,
    pub incognito: bool,
    pub trust_project: bool,
    pub subagent_journals: Option<SubagentJournals>,
    pub control: Arc<Control>,
    pub costs: Arc<CostTracker>,
    pub state: ToolState,
    pub jobs: Jobs,
    pub mcp: McpServers,
    pub checkpoints: Checkpoints,
    pub trace: Trace,
}

impl SessionServices {
    pub fn new(checked: &CheckedSpec, journal: Option<&Journal>, run: RunOptions) -> Self {
        let session_uuid = journal.map_or("", |journal| &journal.session().uuid);
        let CheckedSpec { paths, spec, providers, .. } = checked;
        let RunOptions { control, incognito, trust_project, debug, spent } = run;

        let trace = Trace::new(TraceOptions {
            folder: (spec.settings.session.trace && !incognito).then(|| paths.traces()),
            session_uuid: session_uuid.into(),
            debug,
            secrets: providers.secrets(),
        });
        if control.attended {
            let control = control.clone();
            trace.echo_to(Box::new(move |line| control.notify(NoticeLevel::Info, line)));
        }
        let notified = control.clone();
        let mcp_context = McpContext {
            paths: paths.clone(),
            trace: trace.clone(),
            incognito,
            attended: control.attended,
            warn: Box::new(move |warning| notified.notify(NoticeLevel::Warning, warning)),
        };
        let checkpoints =
            file_history(paths, spec, session_uuid, &paths.project.root, incognito).into();
        Self {
            session_uuid: session_uuid.into(),
            incognito,
            trust_project,
            subagent_journals: journal.map(Journal::subagent_journals),
            control,
            costs: Arc::new(CostTracker::new(&spent)),
            state: ToolState::default(),
            jobs: Jobs::default(),
            mcp: McpServers::new(mcp_context, journal.is_some()),
            checkpoints,
            trace,
        }
    }

    pub fn of(agent: &Agent) -> Self {
        let config = agent.config.clone();
        Self {
            session_uuid: config.context.session_uuid,
            incognito: config.context.incognito,
            state: config.context.state,
            trust_project: config.trust_project,
            subagent_journals: Some(agent.journal.subagent_journals()),
            control: config.control,
            costs: config.costs,
            jobs: config.jobs,
            mcp: config.mcp,
            checkpoints: config.checkpoints,
            trace: config.trace,
        }
    }
}

/// The checkpoints of a session that works in `root`.
pub fn file_history(
    paths: &Paths,
    spec: &SessionSpec,
    session_uuid: &str,
    root: &Path,
    incognito: bool,
) -> FileHistory {
    let mut our_own = vec![paths.clyde_home.clone(), paths.worktrees.clone()];
    our_own.extend(spec.settings.store_dir.as_deref().map(crate::files::resolve));
    let options = CheckpointOptions {
        folder: (!incognito).then(|| paths.checkpoints()),
        project: &Project { root: root.to_owned(), ..paths.project.clone() },
        home: &paths.home,
        session_uuid,
        max_bytes: spec.settings.checkpoints.max_megabytes.saturating_mul(1 << 20),
    };
    FileHistory::new(options, our_own)
}
