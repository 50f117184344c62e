//! Talking to `clyde-data`, the program that holds DuckDB.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};

use super::{MAX_RESULT_BYTES, QueryScope};
use crate::process::{Child, ChildEnv, Command};
use crate::{env, text};

const LIBRARY_PATH: &str =
    if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// Dropping it ends the helper, and any query that it is running.
pub struct DataHelper<'a> {
    scope: &'a QueryScope<'a>,
    child: Child,
    requests: Sender,
    answers: BufReader<Receiver>,
    pub time_budget: TimeBudget<'a>,
}

/// The time that a call has left. Time at a permission prompt does not count.
pub struct TimeBudget<'a> {
    scope: &'a QueryScope<'a>,
    left: Duration,
}

impl TimeBudget<'_> {
    pub async fn spend<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        let started = Instant::now();
        let work = self.scope.cancel.run_until_cancelled(tokio::time::timeout(self.left, work));
        let done = work.await.context("interrupted")?.map_err(|_| self.scope.too_slow());
        self.left = self.left.saturating_sub(started.elapsed());
        done
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HelperReply {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
    pub truncated: bool,
    error: Option<String>,
}

impl<'a> DataHelper<'a> {
    pub fn start(scope: &'a QueryScope<'a>) -> Result<Self> {
        let program = find().context(
            "this build has no DuckDB, so it reads only SQLite files; \
             install a release, or run `make install` in clyde's source folder, to add CSV, JSON and Parquet",
        )?;
        // It needs nothing from the environment but the place of its library, which is beside it.
        let folder = program.parent().unwrap_or(&program).to_string_lossy().into_owned();
        let names = env::all().filter_map(|(name, _)| name.into_string().ok());
        let withheld = names.filter(|name| !["TZ", "HOME"].contains(&name.as_str())).collect();
        let env = ChildEnv { set: [(LIBRARY_PATH.into(), folder)].into(), withheld };
        let mut command =
            Command::new(program, scope.cwd, &env).args([scope.memory_bytes.to_string()]);
        command.confinement = scope.confinement.clone();
        let mut child = command.spawn()?;
        let (requests, answers) =
            child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let time_budget = TimeBudget { scope, left: scope.timeout };
        Ok(Self { scope, child, requests, answers: BufReader::new(answers), time_budget })
    }

    /// Runs a statement that clyde wrote. The user's text goes only in `parameters` or in quotes.
    pub async fn run(&mut self, sql: &str, parameters: &[&str]) -> Result<HelperReply> {
        let request = json!({"sql": sql, "parameters": parameters, "max_bytes": MAX_RESULT_BYTES});
        let mut line = String::new();
        let exchange = async {
            // If the helper has gone, the read below finds that out.
            let _ = self.requests.write_all(format!("{request}\n").as_bytes()).await;
            self.answers.read_line(&mut line).await
        };
        self.time_budget.spend(exchange).await??;
        if !line.ends_with('\n') {
            let mut errors = String::new();
            if let Some(stderr) = self.child.stderr.take() {
                let _ = stderr.take(2_000).read_to_string(&mut errors).await;
            }
            bail!("clyde-data ended ({}) {}", self.child.wait().await?, errors.trim());
        }
        let answer: HelperReply =
            serde_json::from_str(&line).context("clyde-data is of another version")?;
        answer.error.as_deref().map(|error| self.explain(error)).map_or(Ok(answer), Err)
    }

    /// The first column, without nulls.
    pub async fn list(&mut self, sql: &str, parameters: &[&str]) -> Result<Vec<String>> {
        let rows = self.run(sql, parameters).await?.rows;
        Ok(rows.into_iter().filter_map(|row| row.into_iter().next()?).collect())
    }

    fn explain(&self, error: &str) -> anyhow::Error {
        if error.starts_with("Out of Memory") {
            return self.scope.too_big();
        }
        // The line that DuckDB points at is clyde's wrapping, not what the user wrote.
        let error = error.split("\n\nLINE ").next().unwrap_or(error);
        // After its advice on a CSV file it lists every option of the reader.
        let error = error.split("\n\n  file = ").next().unwrap_or(error);
        if let Some((cause, _)) = error.split_once(" - file system operations are disabled") {
            return anyhow!("{cause}: name files of the project by plain paths in quotes");
        }
        anyhow!("{}", text::clip(error.trim(), 1_500))
    }
}

/// Beside clyde, or in `lib/clyde` of the prefix that it is installed in.
pub fn find() -> Option<PathBuf> {
    let clyde = std::env::current_exe().ok()?;
    let folder = clyde.parent()?;
    let candidates = ["", "../lib/clyde"].map(|place| folder.join(place).join("clyde-data"));
    candidates.into_iter().find(|it| it.is_file())
}
