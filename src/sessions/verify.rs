//! Running the command that says whether a session's work is good.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::launch::bare_context;
use crate::policy::Policy;
use crate::process::{Command, PendingWrite, WriteObserver};
use crate::spec::{Seconds, Settings};
use crate::store::Session;
use crate::tools::outputs::{self, OutputKind};
use crate::tools::{ToolContext, shell};

/// The check that ran last or is to run, and the one that `up` or `--try` gave the session.
pub(super) const MARK: &str = "verify";
pub(super) const ASSIGNED_MARK: &str = "assignedVerify";
pub(super) const DEFAULT_ATTEMPTS: u32 = 3;
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const SHOWN_LINES: usize = 10;

/// A session's check, and how far it has got.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub command: String,
    /// How often a failure may go back to the model, and how often one has.
    pub attempts: u32,
    pub retries: u32,
    /// It runs when the model next finishes.
    pub is_owed: bool,
    /// The model has finished, and had no turn since.
    pub has_answered: bool,
}

pub struct VerifyFailure {
    /// What happened, in a few words.
    pub summary: String,
    pub output: String,
}

impl Verification {
    pub fn new(command: String, attempts: Option<u32>) -> Self {
        let attempts = attempts.unwrap_or(DEFAULT_ATTEMPTS);
        Self { command, attempts, retries: 0, is_owed: true, has_answered: false }
    }

    /// The check that `up` or `--try` gave the session, or else that of its declaration or its
    /// settings, or else the last that the user ran. So a narrower one never stands in for those.
    pub fn in_force(
        session: &Session,
        config: Option<&Config>,
        settings: &Settings,
    ) -> Option<Self> {
        let of_settings = |command: &Option<String>, attempts: Option<u32>| {
            Some(Self::new(command.clone()?, attempts.or(settings.attempts)))
        };
        let declared = config.and_then(|it| it.declaration_of(&session.name, &session.setup.layer));
        Self::assigned(session)
            .or_else(|| declared.and_then(|it| of_settings(&it.verify, it.attempts)))
            .or_else(|| of_settings(&settings.verify, None))
            .or_else(|| Self::of(session))
    }

    pub fn assigned(session: &Session) -> Option<Self> {
        Self::deserialize(session.setup.marks.get(ASSIGNED_MARK)?).ok()
    }

    pub fn of(session: &Session) -> Option<Self> {
        Self::deserialize(session.setup.marks.get(MARK)?).ok()
    }
}

impl VerifyFailure {
    /// The message for the model.
    pub fn feedback(&self) -> String {
        format!("The check {}. Fix the cause. Its output:\n\n{}", self.summary, self.output)
    }
}

/// With the end of its output.
impl fmt::Display for VerifyFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        let output = outputs::without_pointer(&self.output);
        let earlier = output.lines().count().saturating_sub(SHOWN_LINES);
        output.lines().skip(earlier).try_for_each(|line| write!(f, "\n  {line}"))
    }
}

/// The command runs what the model wrote, so it gets the sandbox of the model's own commands.
pub async fn run(
    script: &str,
    session: &ToolContext,
    observer: Option<Arc<dyn WriteObserver>>,
) -> Result<Option<VerifyFailure>> {
    let ToolContext { paths, spec, session_uuid, .. } = session;
    let mut context = bare_context(paths, spec);
    context.session_uuid.push_str(session_uuid);
    shell::set_unattended(&mut context.env);
    let mut command = Command::shell(&format!("exec 2>&1\n{script}"), &paths.cwd, &context.env);
    command.confinement =
        shell::observed_confinement(&context, &Policy::new(spec, paths)?, observer.clone());
    if let Some(observer) =
        observer.filter(|_| command.confinement.as_ref().is_none_or(|it| it.watched.is_empty()))
    {
        // Nothing will say what it writes, so that may be anything.
        observer.before(&PendingWrite::Modify(paths.project.root.clone()));
    }
    let limit = spec.settings.time_limit.map_or(DEFAULT_TIME_LIMIT, Seconds::duration);
    let ran = command.capture(b"", limit).await?;
    let how = match ran.code {
        Some(0) => return Ok(None),
        Some(code) => format!("exited with {code}"),
        None if ran.timed_out => "ran out of time".into(),
        None => "was killed".into(),
    };
    let log = outputs::log_of((ran.stdout + &ran.stderr).trim_end());
    let output = outputs::excerpt(session, &log, OutputKind::Report);
    Ok(Some(VerifyFailure { summary: format!("`{script}` {how}"), output }))
}
