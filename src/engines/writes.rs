//! Telling an agent's writes from anyone else's, so that a rewind takes back only the agent's.
//!
//! clyde does not start the agent's commands, so it watches the agent and all its descendants.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::program::AgentProgram;
use crate::agent::AgentConfig;
use crate::conversation::ToolCall;
use crate::process::{self, Confinement, PendingWrite, WriteObserver};
use crate::store::checkpoints::{CommandRecorder, ForeseenChanges};

const LONGEST_HOLD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct AgentWrites {
    state: Mutex<WriteState>,
    released: Condvar,
    /// A command begins, whose writes count even where those of an earlier one did not.
    pub command_begins: Notify,
}

#[derive(Default)]
struct WriteState {
    /// The project, if the agent is watched.
    root: Option<PathBuf>,
    /// Commands that overlap share it. It stays for what they leave running.
    recorder: Option<CommandRecorder>,
    commands: usize,
    /// The files that editing calls are writing, which their checkpoint has already.
    edited: Vec<PathBuf>,
    /// While there is one, each write outside this folder waits.
    held_outside: Option<PathBuf>,
}

impl AgentWrites {
    /// Returns what to start the agent in, unless it cannot or must not be watched.
    pub fn watch(
        self: &Arc<Self>,
        program: &AgentProgram,
        config: &AgentConfig,
    ) -> Option<Confinement> {
        let can_watch = || process::can_watch(&[program.file.to_string_lossy().into()]);
        let root =
            (program.watch_writes && can_watch()).then(|| &config.context.paths.project.root);
        self.state.lock().root = root.cloned();
        let extra = &config.settings().permissions.additional_directories;
        let watched = [root?].into_iter().chain(extra).cloned().collect();
        Some(Confinement { watched, ..Confinement::only_watching(self.clone()) })
    }

    pub fn is_watched(&self) -> bool {
        self.state.lock().root.is_some()
    }

    /// The agent goes on writing in its `home`, which may be within the project.
    pub fn hold(&self, home: PathBuf) {
        self.state.lock().held_outside = Some(home);
    }

    pub fn release(&self) {
        self.state.lock().held_outside = None;
        self.released.notify_all();
    }

    pub fn sees_writes_to(&self, files: &[PathBuf]) -> bool {
        let root = &self.state.lock().root;
        root.as_ref().is_some_and(|root| files.iter().all(|file| file.starts_with(root)))
    }

    pub async fn begin_edit(&self, config: &AgentConfig, files: &[PathBuf]) -> Result<()> {
        // The agent's own hooks may format the file afterwards, which only a command's recorder sees.
        let is_watched = self.is_watched();
        if is_watched {
            self.begin_command(config, <_>::default()).await?;
        }
        config.session.checkpoints.before_change(files).await?;
        self.state.lock().edited.extend_from_slice(files);
        if is_watched {
            self.end_command(config).await;
        }
        Ok(())
    }

    pub async fn end_edit(&self, config: &AgentConfig, files: &[PathBuf]) {
        self.state.lock().edited.retain(|file| !files.contains(file));
        config.session.checkpoints.after_change(files).await;
    }

    /// For anything that may change files which it does not name.
    pub async fn begin_command(
        &self,
        config: &AgentConfig,
        foreseen: ForeseenChanges,
    ) -> Result<()> {
        let checkpoints = &config.session.checkpoints;
        checkpoints.before_change(&[]).await?;
        self.settle().await;
        let recorder = {
            let state = &mut *self.state.lock();
            state.commands += 1;
            state.recorder.take_if(|recorder| !recorder.is_open());
            state.recorder.get_or_insert_with(|| checkpoints.command()).clone()
        };
        let observer = self.is_watched().then(|| recorder.observer()).flatten();
        let foreseen = ForeseenChanges { plain_programs: None, ..foreseen };
        recorder.begin(foreseen, &mut observer.map(Confinement::only_watching)).await;
        self.command_begins.notify_one();
        Ok(())
    }

    pub async fn end_command(&self, config: &AgentConfig) {
        self.state.lock().commands -= 1;
        self.settle().await;
        config.session.checkpoints.after_change(&[]).await;
    }

    /// Notes what the commands have left, unless one of them may still be writing.
    async fn settle(&self) {
        let idle = {
            let state = self.state.lock();
            state.recorder.clone().filter(|_| state.commands == 0)
        };
        if let Some(recorder) = idle {
            recorder.finish().await;
        }
    }
}

impl WriteObserver for AgentWrites {
    fn before(&self, write: &PendingWrite) -> Option<PathBuf> {
        use PendingWrite::{Create, Modify, Open, Remove, Rename};
        let (Open(path) | Modify(path) | Create(path) | Remove(path) | Rename { to: path, .. }) =
            write;
        let is_held = |it: &mut WriteState| {
            it.held_outside.as_ref().is_some_and(|home| !path.starts_with(home))
        };
        let mut state = self.state.lock();
        if self.released.wait_while_for(&mut state, is_held, LONGEST_HOLD).timed_out() {
            state.held_outside = None;
        }
        let (root, recorder) = state.root.clone().zip(state.recorder.clone())?;
        let is_edited = |path: &PathBuf| state.edited.iter().any(|file| file.starts_with(path));
        let write = match write {
            Open(path) | Modify(path) | Create(path) | Remove(path) if is_edited(path) => {
                return None;
            }
            // An editing tool puts its draft in the file's place.
            Rename { from, to } if is_edited(to) => Remove(from.clone()),
            write => write.clone(),
        };
        drop(state);
        // The agent outlives the turn, so the project as a whole is never given up.
        recorder.before(&write).filter(|muted| !root.starts_with(muted))
    }
}

/// Warns if the watcher has kept a command from gaining privileges, and returns that warning.
pub fn explain_privileges(config: &AgentConfig, call: &ToolCall, output: &str) -> Option<String> {
    let command = call.input["command"].as_str()?;
    let mut programs =
        command.split([';', '&', '|', '(', '\n']).map(|it| it.split_whitespace().next());
    let needs_them = programs.any(|it| matches!(it, Some("sudo" | "doas" | "su" | "pkexec")))
        && !rustix::process::geteuid().is_root();
    // A script or a snap does not show in the command.
    let is_complaint = |line: &str| {
        line.starts_with("snap-confine")
            || (line.starts_with("sudo") && line.contains("no new privileges"))
    };
    let settings = config.settings();
    let name =
        settings.other_engine().filter(|_| needs_them || output.lines().any(is_complaint))?;
    let is_off = settings.engines.get(name).is_some_and(|it| it.watch_writes == Some(false));
    let warning = format!(
        "sudo and snaps cannot gain privileges while clyde watches the agent's writes. To allow \
         that, run `clyde config set engines.{name}.watchWrites false` and resume the session"
    );
    (!is_off && process::can_watch(&[])).then_some(warning).inspect(|it| {
        config.session.warn_once(it.clone());
    })
}
