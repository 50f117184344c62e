//! The bash that runs a command.
//!
//! Starting bash takes longer than most commands do. So every bash gets the same arguments, and
//! reads its folder and command from its input: the next one can then start while the model thinks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::confinement;
use crate::policy::{Filesystem, Policy};
use crate::process::{self, Child, ChildEnv, Command, Confinement, NOTE_FD, PipeOptions, Standby};
use crate::spec::{HookPoint, Mode};
use crate::tools::{RealFilesystem, ToolContext};

/// `read` takes a byte at a time, so a longer command is quicker through a substitution.
const MAX_READ_BYTES: usize = 1_000;
/// By then a request is on its way, and no model has answered it.
const WARM_UP_DELAY: Duration = Duration::from_millis(100);

/// Nothing may wait for a person, or print what only a person wants. The `env` setting overrides these.
const UNATTENDED: [(&str, &str); 17] = [
    ("AI_AGENT", "clyde"),
    ("NO_UPDATE_NOTIFIER", "1"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_fund", "false"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// Tells the programs of a command that a model reads their output.
pub fn set_unattended(env: &mut ChildEnv) {
    for (name, value) in UNATTENDED {
        env.set.entry(name.into()).or_insert_with(|| value.into());
    }
    // By itself pytest prints the whole source of each function on the way to a failure.
    if env.get("PYTEST_ADDOPTS").is_none() {
        env.set.insert("PYTEST_ADDOPTS".into(), "--tb=short".into());
    }
}

pub struct BashLauncher {
    pub env: ChildEnv,
    pub confinement: Option<Confinement>,
    /// One pipe keeps the two streams in order. Only hooks need them apart.
    pub streams_apart: bool,
}

impl BashLauncher {
    pub fn new(context: &ToolContext) -> Self {
        let mut env = context.env.clone();
        env.set.extend(context.state.exports());
        set_unattended(&mut env);
        // Otherwise a commit leaves a process behind to look after the repository, as a needless job.
        let given = env.get("GIT_CONFIG_PARAMETERS").unwrap_or_default();
        let all =
            format!("{} 'maintenance.autoDetach=false' 'gc.autoDetach=false'", given.display());
        env.set.insert("GIT_CONFIG_PARAMETERS".into(), all.trim_start().into());
        // The policy takes `$TMPDIR/*` for temporary files. Unset, it would be the root folder's.
        if !env.get("TMPDIR").is_some_and(|folder| Path::new(&folder).is_absolute()) {
            let folder = RealFilesystem.temp_folders()[0].display().to_string();
            env.set.entry("TMPDIR".into()).or_insert(folder);
        }
        // With these, `cd` would go somewhere other than where the policy saw it go.
        env.withheld.extend(["CDPATH", "OLDPWD", "PWD"].map(String::from));
        let hooks = &context.spec.hooks;
        let streams_apart = hooks.iter().any(|hook| hook.event == HookPoint::PostToolUse);
        Self { env, confinement: None, streams_apart }
    }

    pub fn start(&self, command: &str, folder: &Path) -> Result<Child> {
        let start_in = if self.has_start_up_file() { folder } else { Path::new("/") };
        let mut child = Child::start(self.bash(start_in), self.wiring())?;
        let (read, rest) =
            if command.len() > MAX_READ_BYTES { ("", command) } else { (command, "") };
        // After half a character, `read` would take the nul for the other half.
        let folder = [folder.as_os_str().as_bytes(), b"/."].concat();
        child.feed([&folder, read.as_bytes(), rest.as_bytes()].join(&0));
        Ok(child)
    }

    /// Has a bash ready for the next command.
    pub fn start_ahead(&self) {
        if !self.has_start_up_file() {
            process::start_ahead(self.bash(Path::new("/")), self.wiring());
        }
    }

    /// Such a file may depend on where and when it runs.
    fn has_start_up_file(&self) -> bool {
        self.env.get("BASH_ENV").is_some_and(|file| !file.is_empty())
    }

    /// It is one line, so that a command's line numbers are its own.
    fn bash(&self, start_in: &Path) -> Command {
        const TEXT: &str = "BASH_EXECUTION_STRING";
        const READ: &str = "IFS= TMOUT= builtin read -rd ''";
        // The trap covers `exit`. The last step covers a command that sets a trap of its own.
        // Only a change of folder sets `OLDPWD`.
        let note = format!("set +x; [[ ! ${{OLDPWD-}} ]] || builtin pwd -P >&{NOTE_FD}");
        let line = format!(
            "trap '{{ {note}; }} 2>&-' EXIT; \
            {READ} OLDPWD && {READ} {TEXT} && builtin cd -P \"$OLDPWD\" || exit; \
            : \"${{{TEXT}:=$(</dev/stdin)}}\"; exec </dev/null; \
            unset OLDPWD; export OLDPWD; SECONDS=0; \
            eval -- \"${TEXT}\"; {{ set -- $?; {note}; }} 2>&-; builtin exit $1"
        );
        let confinement = self.confinement.clone();
        Command { confinement, ..Command::shell(&line, start_in, &self.env) }
    }

    fn wiring(&self) -> PipeOptions {
        PipeOptions { stdin: true, stderr: self.streams_apart, note: true }
    }
}

/// Keeps shells ready until it is dropped at the end of a turn. The first ones, with their
/// sandboxes, are started while the model thinks.
pub fn prestart(context: &ToolContext, policy: Arc<Policy>, mode: Mode) -> Standby {
    let standby = Standby::begin();
    if standby.is_first() && context.spec.settings.tools.keeps("Bash") {
        let context = context.clone();
        tokio::spawn(async move {
            tokio::time::sleep(WARM_UP_DELAY).await;
            for confinement in confinement::likely(&context, &policy, mode) {
                BashLauncher { confinement, ..BashLauncher::new(&context) }.start_ahead();
            }
        });
    }
    standby
}

/// Where the shell was when it exited, if it had moved.
pub fn last_folder(child: &mut Child) -> Option<PathBuf> {
    let note = child.take_note();
    let line = note.strip_suffix(b"\n")?.rsplit(|&byte| byte == b'\n').next()?;
    Some(PathBuf::from(OsStr::from_bytes(line))).filter(|path| path.is_absolute() && path.is_dir())
}
