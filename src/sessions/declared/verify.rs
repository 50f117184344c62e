//! Running the command that says whether a session's work is good.

use std::time::Duration;

use anyhow::Result;

use crate::launch::bare_context;
use crate::policy::Policy;
use crate::process::Command;
use crate::sessions::ResolvedSession;
use crate::spec::Seconds;
use crate::text;
use crate::tools::shell;

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const MAX_OUTPUT_BYTES: usize = 12_000;

pub(super) struct VerifyFailure {
    /// What happened, in a few words.
    pub summary: String,
    pub output: String,
}

/// The command runs what the model wrote, so it gets the sandbox of the model's own commands.
pub(super) async fn verify(
    script: &str,
    session: &ResolvedSession,
) -> Result<Option<VerifyFailure>> {
    let (paths, spec) = (&session.paths, &session.resolved.spec);
    let mut context = bare_context(paths, spec);
    context.session_uuid.extend(session.source.as_ref().map(|source| source.uuid.as_str()));
    let mut command = Command::shell(&format!("exec 2>&1\n{script}"), &paths.cwd, &context.env);
    command.confinement = shell::confinement(&context, &Policy::new(spec, paths)?);
    let limit = spec.settings.time_limit.map_or(DEFAULT_TIME_LIMIT, Seconds::duration);
    let ran = command.capture(b"", limit).await?;
    let how = match ran.code {
        Some(0) => return Ok(None),
        Some(code) => format!("exited with {code}"),
        None if ran.timed_out => "ran out of time".into(),
        None => "was killed".into(),
    };
    let output =
        text::head_and_tail((ran.stdout + &ran.stderr).trim_end(), MAX_OUTPUT_BYTES).into_owned();
    Ok(Some(VerifyFailure { summary: format!("`{script}` {how}"), output }))
}
