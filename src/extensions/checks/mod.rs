//! Self-checks: what an edit broke, at once, and the project's whole suite on request.

mod commands;
pub mod problems;
mod programs;
mod python;
mod suite;
mod syntax;

use std::sync::Arc;
use std::time::Duration;

use problems::Problem;
pub use programs::trust_items;
pub use suite::CheckReport;

use crate::map::Language;
use crate::policy::Policy;
use crate::text;
use crate::tools::{FileChange, ToolContext};

/// How long one checker may hold up an edit.
const EDIT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PROBLEMS: usize = 20;

/// One agent's checks. Making it costs nothing.
#[derive(Default)]
pub struct Checks {
    /// The checkout is trusted for this run.
    trust_project: bool,
    python: python::PythonChecks,
    reported: parking_lot::Mutex<std::collections::BTreeSet<String>>,
}

impl Checks {
    pub fn new(trust_project: bool) -> Self {
        Self { trust_project, ..Self::default() }
    }

    /// What to tell the model about an edit that is on disk. Dropping the future stops the checkers.
    pub async fn after_edit(
        &self,
        change: &Arc<FileChange>,
        context: &ToolContext,
        policy: &Policy,
    ) -> Option<String> {
        if !context.spec.settings.checks.enabled || change.before.as_ref() == Some(&change.after) {
            return None;
        }
        let language = Language::of(&change.path);
        let (mut found, mut notices) = (Vec::new(), Vec::new());
        if let Some(language) = language {
            let change = change.clone();
            let parse = tokio::task::spawn_blocking(move || syntax::introduced(language, &change));
            found = parse.await.unwrap_or_default();
        }
        // Other checkers would only repeat a syntax error, at greater length.
        if found.is_empty() && language == Some(Language::Python) {
            for outcome in self.python.introduced(change, context, self.trust_project).await {
                match outcome {
                    Ok(problems) => found.extend(problems),
                    Err(error) => notices
                        .extend(self.unless_reported(format!("[Self-check skipped: {error:#}]"))),
                }
            }
        }
        let shown = context.paths.shown(&change.path);
        let mut lines = Vec::new();
        if !found.is_empty() {
            lines.push(format!("This edit introduced {}:", text::count(found.len(), "problem")));
        }
        for Problem { line, message } in found.iter().take(MAX_PROBLEMS) {
            lines.push(format!("{shown}:{line}: {message}"));
        }
        if found.len() > MAX_PROBLEMS {
            lines.push(format!("…and {} more", found.len() - MAX_PROBLEMS));
        }
        lines.extend(commands::failures(&change.path, context, policy).await);
        lines.extend(notices);
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// Runs every checker and test runner that the project is set up for. `starting` is given
    /// the name of each.
    pub async fn whole_project(
        &self,
        context: &ToolContext,
        policy: &Policy,
        starting: &(dyn Fn(&str) + Sync),
    ) -> CheckReport {
        suite::run(context, policy, self.trust_project, starting).await
    }

    fn unless_reported(&self, notice: String) -> Option<String> {
        self.reported.lock().insert(notice.clone()).then_some(notice)
    }
}

/// The end of a command's output, where runners put their verdict.
fn last_lines(captured: &crate::process::Captured) -> String {
    const MAX_LINES: usize = 30;
    let tail = |stream: &str| {
        let lines: Vec<_> = stream.lines().filter(|line| !line.trim().is_empty()).collect();
        let tail = lines[lines.len().saturating_sub(MAX_LINES)..].iter();
        tail.map(|line| text::clip(line, 300).into_owned()).collect::<Vec<_>>()
    };
    [tail(&captured.stdout), tail(&captured.stderr)].concat().join("\n")
}
