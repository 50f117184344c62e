//! The Bash tool, and the user's own `!command`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::guard::CommandGuard;
use super::run::BashScript;
use super::{Jobs, caches, confinement, folder, hiding, hints};
use crate::conversation::ToolDefinition;
use crate::policy::{Decision, Filesystem, Touch};
use crate::tools::outputs::OutputKind;
use crate::tools::{
    AskPreview, RealFilesystem, Tool, ToolContext, ToolInvocation, ToolOutput, parse_input,
};
use crate::{process, text};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_COMMAND_BYTES: usize = 4 << 20;
const SOCKET_LISTERS: [&str; 3] = ["lsof", "ss", "netstat"];

pub struct Bash {
    jobs: Jobs,
    /// The folder in which each pending command was judged. It runs there even if a concurrent
    /// call has changed the working folder since.
    judged_in: Mutex<HashMap<blake3::Hash, PathBuf>>,
    /// The temporary folder of read-only commands, and of the commands' own tmux.
    scratch: OnceLock<Option<TempDir>>,
}

#[derive(Deserialize)]
struct BashInput {
    command: String,
    timeout: Option<f64>,
    description: Option<String>,
    run_in_background: Option<bool>,
    cwd: Option<String>,
    #[serde(rename = "dangerouslyDisableSandbox")]
    unconfined: Option<bool>,
}

impl BashInput {
    fn parse(input: &Value) -> Result<Self> {
        let mut input: Self = parse_input(input)?;
        ensure!(!input.command.trim().is_empty(), "`command` is empty");
        ensure!(!input.command.contains('\0'), "`command` holds a NUL character; escape it");
        ensure!(
            input.command.len() <= MAX_COMMAND_BYTES,
            "`command` is longer than the limit of {}; put its text in a file",
            text::size(MAX_COMMAND_BYTES as u64)
        );
        ensure!(input.timeout.is_none_or(|ms| ms >= 0.0), "`timeout` must not be negative");
        input.cwd.take_if(|cwd| cwd.is_empty());
        Ok(input)
    }

    fn folder(&self, context: &ToolContext) -> PathBuf {
        let current = folder::current(context);
        match &self.cwd {
            Some(cwd) => context.paths.absolute(cwd.as_ref(), &current),
            None => current,
        }
    }

    /// A word that only looks like such a command costs no more than a wait.
    fn may_change_folder(&self) -> bool {
        let mut words = self.command.split(|c: char| !c.is_alphanumeric());
        self.cwd.is_none() && words.any(|word| matches!(word, "cd" | "pushd" | "popd"))
    }

    fn key(&self) -> blake3::Hash {
        blake3::hash(format!("{:?}{}", self.cwd, self.command).as_bytes())
    }

    fn timeout(&self, context: &ToolContext) -> Duration {
        let asked = self.timeout.filter(|&ms| ms > 0.0).map(|ms| Duration::from_millis(ms as u64));
        let set = |name| context.number_in(name).map(Duration::from_millis);
        let usual = set("BASH_DEFAULT_TIMEOUT_MS").unwrap_or(DEFAULT_TIMEOUT);
        asked.unwrap_or(usual).min(set("BASH_MAX_TIMEOUT_MS").unwrap_or(MAX_TIMEOUT))
    }
}

impl Bash {
    pub fn new(jobs: Jobs) -> Self {
        Self { jobs, judged_in: Mutex::default(), scratch: OnceLock::new() }
    }

    fn scratch(&self) -> Option<&Path> {
        let make = || TempDir::with_prefix_in("clyde-", &RealFilesystem.temp_folders()[0]).ok();
        let scratch = self.scratch.get_or_init(make).as_ref().map(TempDir::path);
        scratch.filter(|path| !path.is_symlink() && path.is_dir())
    }

    fn confine(&self, script: &mut BashScript, call: &ToolInvocation<'_>) {
        let Some(mut confinement) = confinement::of_call(call, script.command) else { return };
        // Only these need a temporary file, and a command that names `TMPDIR` means the real one.
        let spills = ["<<", "sort", "tac", "diff"].iter().any(|word| script.command.contains(word));
        let env = &mut script.launcher.env;
        if confinement.read_only
            && spills
            && !script.command.contains("TMPDIR")
            && let Some(scratch) = self.scratch()
        {
            env.set.insert("TMPDIR".into(), scratch.display().to_string());
            confinement.writable.push(scratch.into());
        }
        // The user's tmux is out of reach, so the command starts one in the sandbox.
        if !confinement.read_only
            && script.command.contains("tmux")
            && let Some(scratch) = self.scratch()
        {
            env.set.insert("TMUX_TMPDIR".into(), scratch.display().to_string());
            env.withheld.push("TMUX".into());
        }
        let mut words = script.command.split(|c: char| !c.is_alphanumeric());
        if words.any(|word| SOCKET_LISTERS.contains(&word)) && process::listener_lack().is_none() {
            (confinement.supervised, confinement.inspects_sockets) = (true, true);
        }
        // pipx trusts no interpreter that is neither the user's nor root's.
        confinement.keeps_owners = confinement.supervised && script.command.contains("pipx");
        if call.decision.project_read_only {
            env.set.extend(caches::variables_for_read_only_project(call.context));
        }
        script.launcher.confinement = Some(confinement);
    }
}

#[async_trait]
impl Tool for Bash {
    fn name(&self) -> &str {
        "Bash"
    }

    fn definition(&self) -> ToolDefinition {
        ToolDefinition {
            name: self.name().into(),
            description: "Run a bash command, with no stdin or terminal. `cd` lasts between \
                calls; variables do not. A sandbox keeps writes in the project and temp folders."
                .into(),
            input_schema: json!({
                "type": "object",
                "properties": {
                    "command": {"type": "string"},
                    "description": {"type": "string", "description": "What it does, in a few words"},
                    "timeout": {"type": "number", "description": "In ms; default 120000"},
                    "cwd": {"type": "string", "description": "Folder for this call only"},
                    "run_in_background": {"type": "boolean", "description": "For servers and long jobs"},
                    "dangerouslyDisableSandbox": {
                        "type": "boolean",
                        "description": "Only after the sandbox blocked it; asks the user"
                    }
                },
                "required": ["command"]
            }),
        }
    }

    fn runs_alone(&self, input: &Value) -> bool {
        BashInput::parse(input).is_ok_and(|input| input.may_change_folder())
    }

    fn handles_cancel(&self) -> bool {
        true
    }

    fn touches(&self, input: &Value, context: &ToolContext) -> Result<Vec<Touch>> {
        let input = BashInput::parse(input)?;
        let cwd = input.folder(context);
        self.judged_in.lock().insert(input.key(), cwd.clone());
        let unconfined = input.unconfined == Some(true);
        Ok(vec![Touch::Shell { command: input.command, cwd, unconfined }])
    }

    fn preview(&self, input: &Value, context: &ToolContext) -> Result<AskPreview> {
        let input = BashInput::parse(input)?;
        let mut shown = String::new();
        let folder = input.folder(context);
        if folder != context.paths.cwd {
            shown += &format!("# in {}\n", context.paths.shown(&folder));
        }
        if input.unconfined == Some(true) {
            shown += "# outside the sandbox\n";
        }
        Ok(AskPreview::Command(shown + &input.command))
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let (input, context) = (BashInput::parse(input)?, call.context);
        let judged_in = self.judged_in.lock().remove(&input.key());
        let cwd = judged_in.unwrap_or_else(|| input.folder(context));
        let mut notes = Vec::from_iter(folder::forget_if_gone(context));
        let cwd = cwd.canonicalize().ok().filter(|cwd| cwd.is_dir()).with_context(|| {
            format!("cannot work in {}: no such folder", context.paths.shown(&cwd))
        })?;
        let mut script = BashScript::new(&input.command, cwd.clone(), context);
        if let Some(description) = input.description.as_ref().filter(|text| !text.is_empty()) {
            script.title = description;
        }
        script.output_kind = output_kind(&input.command, call.decision);
        if input.unconfined != Some(true) {
            self.confine(&mut script, call);
        }
        let hidden =
            hiding::hide_or_ask(script.launcher.confinement.as_mut(), call, &input.command).await?;
        let is_explained = hidden.is_some();
        notes.extend(hidden);
        let supervised = script.launcher.confinement.as_mut().filter(|it| it.supervised);
        (script.guard, script.asker) = supervised.map(|it| CommandGuard::attach(it, call)).unzip();
        let limits = script.launcher.confinement.as_ref().map(|it| (it.read_only, it.network));
        let limits = limits.filter(|_| !is_explained);
        if !call.decision.read_only {
            call.host.before_command(&input.command, &cwd, &mut script.launcher.confinement).await;
        }

        if input.run_in_background == Some(true) {
            notes.insert(0, script.run_in_background(context, &self.jobs)?);
            return Ok(ToolOutput::text(notes.join("\n")));
        }
        let progress = |text: &str| call.host.progress(text);
        let mut finished = script
            .run(context, &self.jobs, input.timeout(context), &progress, &call.cancel)
            .await?;
        if let Some(end) = finished.folder.take().filter(|end| *end != cwd && input.cwd.is_none()) {
            notes.extend(folder::follow(end, context, &call.policy));
        }
        notes.extend(
            limits.and_then(|(read_only, network)| hints::blocked(&finished, read_only, network)),
        );
        Ok(finished.into_output(notes))
    }
}

/// A command that shows files, or what git has of them, is run for its every line.
fn output_kind(command: &str, decision: &Decision) -> OutputKind {
    const PRINTERS: [&str; 13] = [
        "cat", "sed", "head", "tail", "nl", "awk", "bat", "tac", "jq", "diff", "grep", "rg", "xxd",
    ];
    // What follows a pipe only filters.
    let prints = |pipeline: &str| {
        let first = pipeline.split('|').next().unwrap_or_default();
        let is_lead_in =
            |word: &&str| ["do", "then", "else", "{"].contains(word) || word.contains('=');
        let mut words = first.split_whitespace().skip_while(is_lead_in);
        match words.next().unwrap_or_default() {
            "git" | "gh" => {
                words.any(|it| ["diff", "show", "blame", "log", "grep", "view"].contains(&it))
            }
            name => {
                PRINTERS.contains(&name)
                    && !words.any(|it| it.starts_with('>') || name == "sed" && it.starts_with("-i"))
            }
        }
    };
    let shows_files = command.split([';', '&', '\n', '(']).any(prints)
        || decision.read_only && (decision.reads_unknown_files || !decision.files_read.is_empty());
    if shows_files { OutputKind::Document } else { OutputKind::Report }
}

/// Runs what the user typed after `!`: unconfined, with no time limit, in the working folder.
pub async fn run_for_user(
    command: &str,
    keeps_cd: bool,
    watching: Option<process::Confinement>,
    context: &ToolContext,
    jobs: &Jobs,
    progress: &(dyn Fn(&str) + Sync),
    cancel: &CancellationToken,
) -> ToolOutput {
    let notes = Vec::from_iter(folder::forget_if_gone(context));
    let cwd = folder::current(context);
    let mut script = BashScript::new(command, cwd.clone(), context);
    script.launcher.confinement = watching;
    match script.run(context, jobs, Duration::MAX, progress, cancel).await {
        Ok(mut finished) => {
            if let Some(end) = finished.folder.take().filter(|end| *end != cwd && keeps_cd) {
                folder::set(end, context);
            }
            finished.into_output(notes)
        }
        Err(error) => ToolOutput::error(format!("{error:#}")),
    }
}
