//! ruff and mypy on one edited file, before and after.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::problems::{self, NewProblem, Problem};
use super::programs::{Checker, is_trusted, unconfined_mypy};
use super::{CheckScope, EDIT_TIMEOUT, last_lines};
use crate::process::{Command, Confinement};
use crate::tools::{FileChange, shell};
use crate::{files, text};

/// ruff's and mypy's codes for one mistake.
const SAME_CODES: [(&str, &str); 3] =
    [("[F821]", "[name-defined]"), ("[F821]", "[used-before-def]"), ("[F811]", "[no-redef]")];

#[derive(Default)]
pub struct PythonChecks {
    /// Holds mypy's cache, which makes every check after the first one quick.
    scratch: OnceLock<Option<TempDir>>,
    /// Locked for each run of mypy, since sub-agents share the scratch folder.
    runs: tokio::sync::Mutex<u64>,
}

impl PythonChecks {
    /// The new problems, and why any checker did not run.
    pub async fn introduced(
        &self,
        change: &FileChange,
        scope: &CheckScope<'_>,
        trust_project: bool,
    ) -> (Vec<NewProblem>, Vec<anyhow::Error>) {
        let check = |checker| self.check(checker, change, scope, trust_project);
        let (mut found, mut errors) = (Vec::<NewProblem>::new(), Vec::new());
        for outcome in <[_; 2]>::from(tokio::join!(check(Checker::Ruff), check(Checker::Mypy))) {
            for problem in outcome.map_err(|error| errors.push(error)).unwrap_or_default() {
                let repeats = |known: &NewProblem| {
                    known.line == problem.line
                        && SAME_CODES.iter().any(|(ruff, mypy)| {
                            known.message.ends_with(ruff) && problem.message.ends_with(mypy)
                        })
                };
                if !found.iter().any(repeats) {
                    found.push(problem);
                }
            }
        }
        (found, errors)
    }

    async fn check(
        &self,
        checker: Checker,
        change: &FileChange,
        scope: &CheckScope<'_>,
        trust_project: bool,
    ) -> Result<Vec<NewProblem>> {
        let context = scope.context;
        let paths = &context.paths;
        let configured =
            paths.upwards(&change.path).skip(1).find(|it| checker.is_configured_in(it));
        if configured.is_none() && checker == Checker::Mypy {
            return Ok(Vec::new());
        }
        // An incognito session leaves no text in any file, and a cache would hold some.
        let scratch = (checker == Checker::Mypy && !context.incognito)
            .then(|| self.scratch.get_or_init(|| TempDir::with_prefix("clyde-mypy-").ok()).as_ref())
            .flatten()
            .map(|scratch| files::resolve(scratch.path()));
        // mypy's plugins are the project's code. No guard is attached, as it could open the project.
        let confinement =
            shell::reading_confinement(context, &scope.policy).map(|it| Confinement {
                secret: it.secret,
                readable: it.readable,
                read_only: scratch.is_none(),
                writable: Vec::from_iter(scratch.clone()),
                ..Confinement::default()
            });
        let folder = configured.unwrap_or(&paths.project.root);
        let command = match checker.command(folder, context, trust_project, confinement) {
            Ok(command) => command,
            Err(untrusted) => {
                Some(as_models_command(checker, folder, scope).await?.ok_or(untrusted)?)
            }
        };
        let Some(command) = command else { return Ok(Vec::new()) };
        if checker == Checker::Mypy && command.confinement.is_none() {
            ensure!(
                is_trusted(&unconfined_mypy(folder), paths, trust_project)?,
                "mypy's settings can run the project's code, and there is no sandbox; \
                 `clyde trust` in {} allows it",
                folder.display()
            );
        }
        let problems_in = async |source: &str| match checker {
            Checker::Mypy => {
                self.mypy(command.clone(), &change.path, source, scratch.as_deref()).await
            }
            _ => ruff(command.clone(), &change.path, source).await,
        };
        let new = problems_in(&change.after).await?;
        let old = match change.before.as_ref().filter(|_| !new.is_empty()) {
            // mypy trusts its cache for a stand-in of the real file's size.
            Some(before) if before.len() == change.after.len() => {
                problems_in(&format!("{before}\n")).await?
            }
            Some(before) => problems_in(before).await?,
            None => Vec::new(),
        };
        Ok(problems::introduced(change, old, new, |it| it.message.ends_with("syntax]")))
    }

    async fn mypy(
        &self,
        command: Command,
        path: &Path,
        source: &str,
        scratch: Option<&Path>,
    ) -> Result<Vec<Problem>> {
        let (mut shadow_file, mut cache) = ("/dev/stdin".into(), "/dev/null".into());
        let mut runs = self.runs.lock().await;
        if let Some(scratch) = scratch {
            *runs += 1;
            (shadow_file, cache) = (scratch.join("source"), scratch.join("cache"));
            let _ = std::fs::remove_file(&shadow_file);
            let mut file = File::create_new(&shadow_file)?;
            file.write_all(source.as_bytes())?;
            // mypy compares times to the second, and edits come faster than that.
            file.set_modified(UNIX_EPOCH + Duration::from_secs(*runs))?;
        }
        let folder = command.cwd.clone();
        let command = command
            .args(["--no-pretty", "--no-color-output", "--no-error-summary"])
            .args(["--hide-column-numbers", "--hide-error-end"])
            .args([Path::new("--cache-dir"), &cache])
            .args([Path::new("--shadow-file"), path, &shadow_file, path]);
        let captured = command.capture(source.as_bytes(), EDIT_TIMEOUT).await?;
        ensure!(!captured.timed_out, "mypy took more than {} s", EDIT_TIMEOUT.as_secs());
        let problem = |line: &str| {
            let (place, message) = line.split_once(": error: ")?;
            let (file, line) = place.rsplit_once(':')?;
            let is_here = files::resolve(&folder.join(file)) == path;
            let line = line.parse().ok().filter(|_| is_here)?;
            Some(Problem { line, message: format!("mypy: {message}") })
        };
        let found: Vec<_> = captured.stdout.lines().filter_map(problem).collect();
        let has_run = captured.code == Some(0)
            || !found.is_empty()
            || (captured.code == Some(1) && captured.stdout.contains(": error: "));
        ensure!(has_run, "mypy failed: {}", text::one_line(&last_lines(&captured), 300));
        Ok(found)
    }
}

/// A checker that is not trusted is no more than a command of the model's, and gets that sandbox.
async fn as_models_command(
    checker: Checker,
    folder: &Path,
    scope: &CheckScope<'_>,
) -> Result<Option<Command>> {
    let confinement = shell::confinement(scope.context, &scope.policy);
    let Some(command) = checker.command(folder, scope.context, true, confinement)? else {
        return Ok(None);
    };
    let words = [&command.program].into_iter().chain(&command.args).filter_map(|it| it.to_str());
    let line = shlex::try_join(words.chain((checker == Checker::Ruff).then_some("check")))?;
    let is_allowed = scope.may_run(&line, folder) && scope.judge.hooks_allow(&line).await;
    Ok(is_allowed.then_some(command))
}

async fn ruff(command: Command, path: &Path, source: &str) -> Result<Vec<Problem>> {
    // A project's `fix = true` must not turn a check into an edit.
    let command = command
        .args(["check", "--no-fix", "--no-fix-only"])
        .args(["--no-cache", "--force-exclude", "--output-format=json"])
        .args([Path::new("--stdin-filename"), path, "-".as_ref()]);
    let captured = command.capture(source.as_bytes(), EDIT_TIMEOUT).await?;
    ensure!(!captured.timed_out, "ruff took more than {} s", EDIT_TIMEOUT.as_secs());
    if captured.code == Some(0) {
        return Ok(Vec::new());
    }
    let found: Vec<Value> = serde_json::from_str(&captured.stdout)
        .ok()
        .with_context(|| format!("ruff failed: {}", text::one_line(&last_lines(&captured), 300)))?;
    let problem = |it: &Value| {
        let code = it["code"].as_str().unwrap_or("syntax");
        let message = format!("ruff: {} [{code}]", it["message"].as_str()?);
        Some(Problem { line: it["location"]["row"].as_u64()? as usize, message })
    };
    Ok(found.iter().filter_map(problem).collect())
}
