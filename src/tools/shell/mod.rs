//! Bash, the jobs that it leaves running, and the tools that read and stop them.

mod bash;
mod caches;
mod caller;
mod confinement;
mod credentials;
mod folder;
mod git;
mod git_changes;
mod guard;
mod hiding;
mod hints;
mod jobs;
mod launcher;
mod made;
mod run;
mod settings;
mod tasks;
mod tool_state;

use std::sync::Arc;

pub use bash::run_for_user;
pub use confinement::{
    confinement, observed_confinement, read_only_confinement, reading_confinement, sandbox_status,
    sandbox_warning,
};
pub use credentials::private_files_met;
pub use folder::{KEY as FOLDER_KEY, current as shell_folder};
pub use guard::{CONNECTIONS_KEY, CommandGuard, ConnectionRecord};
pub use jobs::Jobs;
pub use launcher::{prestart, set_unattended};
pub use run::{JOB_ADVICE, TIMEOUT_ADVICE};

use super::Tool;

/// What follows the output of a command that was stopped.
pub const COMMAND_INTERRUPTED: &str = "[The command was interrupted]";

/// Bash, TaskOutput and TaskStop, for one agent.
pub fn tools(jobs: &Jobs) -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(bash::Bash::new(jobs.clone())),
        Arc::new(tasks::TaskOutput(jobs.clone())),
        Arc::new(tasks::TaskStop(jobs.clone())),
    ]
}
