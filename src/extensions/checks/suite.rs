//! `/check` and `clyde check`: the checkers and tests that the project is set up for.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use CheckStatus::{Failed, Passed, Skipped};
use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use super::last_lines;
use super::programs::Checker;
use crate::policy::Policy;
use crate::process::{Command, Confinement};
use crate::text;
use crate::tools::{ToolContext, shell};

const TIMEOUT: Duration = Duration::from_secs(30 * 60);
const PYTHON_FILES: [&str; 5] =
    ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "uv.lock"];
/// pytest's exit code when it finds no tests.
const NO_TESTS: i32 = 5;

#[derive(Debug, Serialize)]
pub struct CheckReport {
    pub checks: Vec<CheckOutcome>,
}

#[derive(Debug, Serialize)]
pub struct CheckOutcome {
    pub name: String,
    pub status: CheckStatus,
    pub seconds: f64,
    /// The end of its output, or why it did not run.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Passed,
    Failed,
    /// The checker is not installed, or not trusted.
    Skipped,
}

#[derive(Debug, thiserror::Error)]
#[error("package.json is not valid")]
struct BrokenManifest;

impl CheckReport {
    /// Something ran, and nothing failed.
    pub fn passed(&self) -> bool {
        let any = |status| self.checks.iter().any(|check| check.status == status);
        any(Passed) && !any(Failed)
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.checks.is_empty() {
            return f
                .write_str("Nothing to check: this is not a Python, Cargo, npm or Go project.\n");
        }
        for failed in self.checks.iter().filter(|check| check.status == Failed) {
            writeln!(f, "{}:\n{}\n", failed.name, failed.output)?;
        }
        let row = |check: &CheckOutcome| {
            let (status, detail) = match check.status {
                Passed => ("passed", format!("{:.1} s", check.seconds)),
                Failed => ("FAILED", format!("{:.1} s", check.seconds)),
                Skipped => ("skipped", check.output.clone()),
            };
            vec![check.name.clone(), status.into(), detail]
        };
        f.write_str(&text::table(&[], self.checks.iter().map(row)))
    }
}

pub async fn run(
    context: &ToolContext,
    policy: &Policy,
    trust_project: bool,
    starting: &(dyn Fn(&str) + Sync),
) -> CheckReport {
    let confinement = shell::confinement(context, policy);
    let plan = |folder| steps(folder, context, trust_project, &confinement);
    // In a repository of several packages, the nearest one is meant.
    let steps = context.paths.upwards(&context.paths.cwd).map(plan).find(|steps| !steps.is_empty());
    let mut checks = Vec::new();
    for (name, command) in steps.unwrap_or_default() {
        let started = Instant::now();
        let ran = async {
            let command = command?;
            starting(&name);
            command.capture(b"", TIMEOUT).await
        };
        let (status, output) = match ran.await {
            Ok(ran) if ran.code == Some(0) => (Passed, last_lines(&ran)),
            Ok(ran) if ran.code == Some(NO_TESTS) && name == "pytest" => {
                (Skipped, "there are no tests".into())
            }
            Ok(ran) if ran.timed_out => (
                Failed,
                format!("{}\n[stopped after {} minutes]", last_lines(&ran), TIMEOUT.as_secs() / 60),
            ),
            Ok(ran) => (Failed, last_lines(&ran)),
            // A broken manifest is a fault of the project, unlike a missing program.
            Err(error) if error.is::<BrokenManifest>() => (Failed, format!("{error:#}")),
            Err(error) => (Skipped, format!("{error:#}")),
        };
        let seconds = started.elapsed().as_millis() as f64 / 1e3;
        checks.push(CheckOutcome { name, status, seconds, output });
    }
    CheckReport { checks }
}

fn steps(
    folder: &Path,
    context: &ToolContext,
    trust_project: bool,
    confinement: &Option<Confinement>,
) -> Vec<(String, Result<Command>)> {
    let has = |file: &str| folder.join(file).exists();
    let mut steps = Vec::new();
    let is_python = PYTHON_FILES.into_iter().any(has);
    for checker in Checker::ALL {
        let is_configured = checker.is_configured_in(folder);
        if !is_configured && (!is_python || checker == Checker::Mypy) {
            continue;
        }
        let args: &[&str] = match checker {
            Checker::Ruff => &["check", "--no-fix", "--no-fix-only", "--output-format=concise"],
            Checker::Mypy if names_its_files(folder) => &[],
            Checker::Mypy => &["."],
            Checker::Pytest => &["-q", "--tb=short"],
        };
        let command = checker.command(folder, context, trust_project, confinement.clone());
        let command = command.and_then(|it| Ok(it.context("it is not installed")?.args(args)));
        steps.push((checker.name().into(), command));
    }
    let mut lines: Vec<String> = Vec::new();
    if has("Cargo.toml") {
        lines.push("cargo check --all-targets -q --message-format=short".into());
        lines.push("cargo test -q".into());
    }
    if has("go.mod") {
        lines.extend(["go vet ./...", "go test ./..."].map(String::from));
    }
    let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun")];
    let manager =
        locks.into_iter().find(|(lock, _)| has(lock)).map_or("npm", |(_, manager)| manager);
    match package_scripts(folder) {
        Ok(scripts) => lines.extend(scripts.iter().map(|script| format!("{manager} run {script}"))),
        Err(error) => steps.push((manager.into(), Err(error))),
    }
    for line in lines {
        let mut words = line.split(' ');
        let mut command =
            Command::new(words.next().unwrap_or_default(), folder, &context.env).args(words);
        // Test runners then run once, instead of watching for changes.
        command.env.set.entry("CI".into()).or_insert("1".into());
        command.confinement = confinement.clone();
        let name = line.split(" -").next().unwrap_or_default().trim_end_matches(" ./...");
        steps.push((name.into(), Ok(command)));
    }
    steps
}

/// Whether mypy's settings say what to check, which a path on its command line would override.
fn names_its_files(folder: &Path) -> bool {
    let names_them = |text: String| {
        let mut in_mypy = false;
        text.lines().map(str::trim).any(|line| {
            if line.starts_with('[') {
                in_mypy = line.starts_with("[mypy]") || line.starts_with("[tool.mypy]");
            }
            let key = line.split('=').next().unwrap_or_default().trim();
            in_mypy && ["files", "packages", "modules"].contains(&key)
        })
    };
    let files = ["mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg"].into_iter();
    files.filter_map(|file| text::read(&folder.join(file)).ok()).any(names_them)
}

fn package_scripts(folder: &Path) -> Result<Vec<&'static str>> {
    let Some(package) = text::read_optional(&folder.join("package.json"))? else {
        return Ok(Vec::new());
    };
    let package: Value = serde_json::from_str(&package).context(BrokenManifest)?;
    // `npm init` writes a test script that only fails.
    let is_set = |name: &&str| {
        package["scripts"][name].as_str().is_some_and(|it| !it.contains("no test specified"))
    };
    Ok(["lint", "typecheck", "type-check", "test"].into_iter().filter(is_set).collect())
}
