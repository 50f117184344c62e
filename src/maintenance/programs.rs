//! Running git and the installers.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::process::{ChildEnv, Command};
use crate::text;
use crate::workspace::REPOSITORY_VARIABLES;

pub const QUERY_TIME_LIMIT: Duration = Duration::from_secs(300);
pub const INSTALL_TIME_LIMIT: Duration = Duration::from_secs(2 * 3_600);

pub async fn git(folder: &Path, args: &[&str]) -> Result<String> {
    run("git", folder, args, QUERY_TIME_LIMIT).await
}

/// Returns what the program printed, or an error with the end of its stderr.
pub async fn run(program: &str, folder: &Path, args: &[&str], limit: Duration) -> Result<String> {
    let env = ChildEnv {
        set: [("GIT_TERMINAL_PROMPT".into(), "0".into())].into(),
        withheld: REPOSITORY_VARIABLES.map(Into::into).into(),
    };
    let ran = Command::new(program, folder, &env).args(args).capture(b"", limit).await?;
    ensure!(!ran.timed_out, "{program} did not finish in time");
    ensure!(
        ran.code == Some(0),
        "{program} failed: {}",
        text::head_and_tail(ran.stderr.trim(), 3_000)
    );
    Ok(ran.stdout.trim().into())
}
