//! Self-checks: what an edit broke, at once, and the project's whole suite on request.

mod commands;
mod compilers;
mod importers;
pub mod problems;
mod programs;
mod python;
mod suite;
mod syntax;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use compilers::{Compiler, Compilers};
use problems::NewProblem;
pub use programs::trust_items;
pub use suite::CheckReport;

use crate::map::Language;
use crate::policy::Policy;
use crate::text;
use crate::tools::{FileChange, ToolContext};

/// How long one checker may hold up an edit.
const EDIT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PROBLEMS: usize = 20;

/// Says whether the model could run a command without a yes.
#[async_trait]
pub trait CommandJudge: Sync {
    fn policy_allows(&self, command: &str, cwd: &Path) -> bool;

    /// Runs the PreToolUse hooks for Bash, so it is asked only of a command that is about to run.
    async fn hooks_allow(&self, command: &str) -> bool;
}

/// The agent whose changes are checked.
pub struct CheckScope<'a> {
    pub context: &'a ToolContext,
    pub policy: Arc<Policy>,
    pub judge: &'a dyn CommandJudge,
}

impl CheckScope<'_> {
    /// A program of the project's is run unasked only in a sandbox, and if the model could run it.
    fn may_run(&self, command: &str, folder: &Path) -> bool {
        crate::tools::shell::read_only_confinement(&self.context.spec.settings.sandbox).is_some()
            && self.judge.policy_allows(command, folder)
    }
}

/// One agent's checks. Making it costs nothing.
#[derive(Default)]
pub struct Checks {
    /// The checkout is trusted for this run.
    trust_project: bool,
    python: python::PythonChecks,
    compilers: Compilers,
    reported: parking_lot::Mutex<std::collections::BTreeSet<String>>,
}

impl Checks {
    pub fn new(trust_project: bool) -> Self {
        Self { trust_project, ..Self::default() }
    }

    /// Lets the compiler say what is wrong with these files' project before they change.
    pub async fn before_edit(&self, files: &[PathBuf], scope: &CheckScope<'_>) {
        for file in files.iter().filter(|_| scope.context.spec.settings.checks.enabled) {
            if let Some(compiler) = Compiler::of(file, scope) {
                self.compilers.prepare(compiler, scope).await;
            }
        }
    }

    pub async fn forget_problems(&self) {
        self.compilers.forget().await;
    }

    /// What to tell the model about changes that are on disk. Dropping the future stops the checkers.
    pub async fn after_changes(
        &self,
        changes: &[Arc<FileChange>],
        scope: &CheckScope<'_>,
    ) -> Option<String> {
        let CheckScope { context, policy, .. } = scope;
        if !context.spec.settings.checks.enabled {
            return None;
        }
        let (mut found, mut notices, mut gone) = (Vec::new(), Vec::new(), Vec::new());
        let (mut compilers, mut has_syntax_error) = (Vec::new(), false);
        for change in changes.iter().filter(|change| !policy.hides(&change.path)) {
            compilers
                .extend(Compiler::of(&change.path, scope).filter(|it| !compilers.contains(it)));
            if !change.path.exists() {
                gone.extend(importers::is_python(&change.path).then(|| change.path.clone()));
                continue;
            }
            let (language, shared) = (Language::of(&change.path), change.clone());
            let mut problems = match language {
                Some(language) => {
                    tokio::task::spawn_blocking(move || syntax::introduced(language, &shared))
                        .await
                        .unwrap_or_default()
                }
                None => Vec::new(),
            };
            // Other checkers would only repeat a syntax error, at greater length.
            has_syntax_error |= !problems.is_empty();
            if problems.is_empty() && language == Some(Language::Python) {
                let (more, errors) =
                    self.python.introduced(change, scope, self.trust_project).await;
                problems = more;
                notices.extend(errors.iter().filter_map(|error| self.skipped(error)));
            }
            found.extend(problems);
            notices.extend(commands::failures(&change.path, context, policy).await);
        }
        if !gone.is_empty() {
            let paths = context.paths.clone();
            let broken = tokio::task::spawn_blocking(move || importers::broken(&gone, &paths));
            let broken = broken.await.unwrap_or_default();
            found.extend(broken.into_iter().filter(|it| !policy.hides(&it.file)));
        }
        let all: Vec<_> = changes.iter().map(|change| &**change).collect();
        for compiler in compilers.into_iter().filter(|_| !has_syntax_error) {
            match self.compilers.introduced(compiler, &all, scope).await {
                Ok(problems) => found.extend(problems),
                Err(error) => notices.extend(self.skipped(&error)),
            }
        }
        found.dedup();
        let (older, own): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| it.may_be_old);
        let lines = [
            listed("Your changes introduced", &own, context),
            listed("An error that is now gone may have hidden", &older, context),
            notices,
        ]
        .concat();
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

    /// The notice of why a checker did not run, unless it has been given.
    fn skipped(&self, error: &anyhow::Error) -> Option<String> {
        let notice = format!("[Self-check skipped: {error:#}]");
        self.reported.lock().insert(notice.clone()).then_some(notice)
    }
}

fn listed(lead: &str, problems: &[NewProblem], context: &ToolContext) -> Vec<String> {
    if problems.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!("{lead} {}:", text::count(problems.len(), "problem"))];
    for NewProblem { file, line, message, .. } in problems.iter().take(MAX_PROBLEMS) {
        lines.push(format!("{}:{line}: {message}", context.paths.shown(file)));
    }
    if problems.len() > MAX_PROBLEMS {
        lines.push(format!("…and {} more", problems.len() - MAX_PROBLEMS));
    }
    lines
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
