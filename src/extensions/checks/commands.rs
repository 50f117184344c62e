//! The commands that `checks.commands` sets for files that match a pattern.

use std::path::Path;

use anyhow::Result;
use globset::GlobBuilder;

use super::{EDIT_TIMEOUT, last_lines};
use crate::policy::Policy;
use crate::process::Command;
use crate::tools::{ToolContext, shell};

/// A report on each command for this file that fails.
pub async fn failures(path: &Path, context: &ToolContext, policy: &Policy) -> Vec<String> {
    let mut reports = Vec::new();
    for (pattern, script) in &context.spec.settings.checks.commands {
        match run(pattern, script, path, context, policy).await {
            Ok(None) => {}
            Ok(Some(failure)) => reports.push(format!("The check `{script}` {failure}")),
            Err(error) => reports.push(format!("The check `{script}` could not run: {error:#}")),
        }
    }
    reports
}

async fn run(
    pattern: &str,
    script: &str,
    path: &Path,
    context: &ToolContext,
    policy: &Policy,
) -> Result<Option<String>> {
    let root = &context.paths.project.root;
    let Ok(inside) = path.strip_prefix(root) else { return Ok(None) };
    // As in .gitignore, a pattern without a slash matches at any depth.
    let glob = if pattern.contains('/') {
        pattern.trim_start_matches("./").trim_start_matches('/').into()
    } else {
        format!("**/{pattern}")
    };
    if !GlobBuilder::new(&glob).literal_separator(true).build()?.compile_matcher().is_match(inside)
    {
        return Ok(None);
    }
    // The name travels as an argument, so that the shell never reads it as code.
    let script = ["\"{file}\"", "'{file}'", "{file}"]
        .iter()
        .fold(script.to_owned(), |script, spelling| script.replace(spelling, "\"$1\""));
    let mut command = Command::shell(&script, root, &context.env)
        .args([Path::new("check"), &Path::new(".").join(inside)]);
    command.confinement = shell::confinement(context, policy);
    let captured = command.capture(b"", EDIT_TIMEOUT).await?;
    Ok(match captured.code {
        Some(0) => None,
        _ if captured.timed_out => Some(format!("was stopped after {} s.", EDIT_TIMEOUT.as_secs())),
        _ => Some(format!("fails after this edit:\n{}", last_lines(&captured))),
    })
}
