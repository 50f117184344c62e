//! The project's own compiler, which also sees what an edit breaks in other files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::CheckScope;
use super::problems::{NewProblem, is_new_line};
use crate::process::Command;
use crate::tools::{FileChange, shell};
use crate::{files, text};

/// A compiler that takes longer than this is stopped.
const QUICK: Duration = Duration::from_secs(8);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Compiler {
    name: &'static str,
    words: Vec<String>,
    /// The words as a command for Bash.
    line: String,
    folder: PathBuf,
}

#[derive(Clone)]
struct Diagnostic {
    file: PathBuf,
    line: usize,
    message: String,
    /// The model was told that its changes brought this.
    is_introduced: bool,
}

#[derive(Default)]
pub struct Compilers(tokio::sync::Mutex<HashMap<Compiler, History>>);

#[derive(Default)]
struct History {
    /// What the compiler last said, if that still holds.
    last: Option<Vec<Diagnostic>>,
    /// How many runs in a row were too slow.
    slow_runs: u32,
    /// It is left out of this many more checks.
    pause: u32,
}

impl History {
    /// `None` if it is paused or too slow, or a hook refuses it.
    async fn run(
        &mut self,
        compiler: &Compiler,
        scope: &CheckScope<'_>,
    ) -> Option<Vec<Diagnostic>> {
        if self.pause > 0 {
            return None;
        }
        if !scope.judge.hooks_allow(&compiler.line).await {
            *self = Self { pause: u32::MAX, ..Self::default() };
            return None;
        }
        let found = compiler.run(scope).await;
        match found {
            Some(_) => self.slow_runs = 0,
            // Its cache may only have been cold. If it is always slow, it is tried ever more seldom.
            None => {
                let pause = 4_u32.saturating_pow(self.slow_runs);
                *self = Self { last: None, slow_runs: self.slow_runs + 1, pause };
            }
        }
        found
    }
}

impl Compiler {
    /// The one for this file, if the model could run it without a yes.
    pub fn of(file: &Path, scope: &CheckScope<'_>) -> Option<Self> {
        let (paths, env) = (&scope.context.paths, &scope.context.env);
        let folders =
            || paths.upwards(file).skip(1).filter(|it| it.starts_with(&paths.project.root));
        let with = |name: &str| folders().find(|folder| folder.join(name).exists());
        let (name, program, arguments, folder) = match file.extension()?.to_str()? {
            // A first build is never quick, and would leave a new folder behind.
            "rs" if with("target").is_some() || env.get("CARGO_TARGET_DIR").is_some() => {
                let arguments = "check --all-targets --offline --locked -q --message-format=short";
                ("cargo", "cargo".into(), arguments, with("Cargo.lock")?)
            }
            "go" => ("go vet", "go".into(), "vet ./...", with("go.mod")?),
            "ts" | "tsx" | "mts" | "cts" => {
                let program = with("node_modules/.bin/tsc")?.join("node_modules/.bin/tsc");
                (
                    "tsc",
                    program.to_str()?.to_owned(),
                    "--noEmit --pretty false",
                    with("tsconfig.json")?,
                )
            }
            _ => return None,
        };
        let words: Vec<String> =
            [program].into_iter().chain(arguments.split(' ').map(Into::into)).collect();
        let line = shlex::try_join(words.iter().map(String::as_str)).ok()?;
        scope.may_run(&line, folder).then(|| Self { name, words, line, folder: folder.into() })
    }

    /// `None` if it is too slow.
    async fn run(&self, scope: &CheckScope<'_>) -> Option<Vec<Diagnostic>> {
        let mut command =
            Command::new(&self.words[0], &self.folder, &scope.context.env).args(&self.words[1..]);
        command.env.set.insert("GOPROXY".into(), "off".into());
        command.confinement = shell::confinement(scope.context, &scope.policy);
        // One that is not installed has nothing to say.
        let Ok(ran) = command.capture(b"", QUICK).await else { return Some(Vec::new()) };
        let lines = ran.stdout.lines().chain(ran.stderr.lines());
        (!ran.timed_out).then(|| lines.filter_map(|line| self.diagnostic(line)).collect())
    }

    /// Reads `FILE:LINE:COLUMN: MESSAGE`, and tsc's `FILE(LINE,COLUMN): MESSAGE`.
    fn diagnostic(&self, line: &str) -> Option<Diagnostic> {
        let (place, message) = line.trim_start_matches("vet: ").split_once(": ")?;
        let mut parts = place.trim_end_matches(')').rsplitn(3, [':', '(', ',']).skip(1);
        let (line, file) = (parts.next()?.parse().ok()?, parts.next()?);
        let message = format!("{}: {}", self.name, text::clip(message, 300));
        let file = files::resolve(&self.folder.join(file));
        Some(Diagnostic { file, line, message, is_introduced: false })
    }
}

impl Compilers {
    /// Learns what is wrong already, unless that is known.
    pub async fn prepare(&self, compiler: Compiler, scope: &CheckScope<'_>) {
        let mut known = self.0.lock().await;
        let history = known.entry(compiler.clone()).or_default();
        if history.last.is_none() {
            history.last = history.run(&compiler, scope).await;
        }
    }

    /// After other work has come in, what was wrong before is no longer known.
    pub async fn forget(&self) {
        self.0.lock().await.values_mut().for_each(|history| history.last = None);
    }

    /// Fails if the compiler is too slow.
    pub async fn introduced(
        &self,
        compiler: Compiler,
        changes: &[&FileChange],
        scope: &CheckScope<'_>,
    ) -> Result<Vec<NewProblem>> {
        let mut known = self.0.lock().await;
        let history = known.entry(compiler.clone()).or_default();
        let Some(mut new) = history.run(&compiler, scope).await else {
            history.pause = history.pause.saturating_sub(1);
            let (name, seconds) = (compiler.name, QUICK.as_secs());
            ensure!(
                history.slow_runs == 0,
                "{name} took more than {seconds} s, so it will check only some changes or none"
            );
            return Ok(Vec::new());
        };
        let (mut standing, mut gone) = (Vec::new(), Vec::new());
        match history.last.take() {
            Some(old) => gone = old,
            None => standing.extend(new.extract_if(.., |it| !it.is_on_new_line(changes))),
        }
        // Problems that stayed on their line are matched first, so that a new one with the same
        // message is reported at its own line.
        for needs_line in [true, false] {
            new.retain(|it| {
                let is_same = |old: &Diagnostic| {
                    // A file that is gone may have been moved, with its problems.
                    old.message == it.message
                        && (old.file == it.file || !old.file.exists())
                        && (!needs_line || old.line == it.line)
                };
                let old = gone.iter().position(is_same).map(|at| gone.swap_remove(at));
                old.map(|old| {
                    standing.push(Diagnostic { is_introduced: old.is_introduced, ..it.clone() })
                })
                .is_none()
            });
        }
        // A compiler that gets past an old error reports what lay behind it for the first time.
        let sees_further = gone.iter().any(|it| !it.is_introduced && !it.is_warning());
        for diagnostic in &mut new {
            diagnostic.is_introduced = !sees_further || diagnostic.is_on_new_line(changes);
        }
        standing.extend(new.iter().cloned());
        // A compiler that stops at a new error says nothing of old ones, which are back once it is mended.
        if standing.iter().any(|it| it.is_introduced) {
            standing.extend(gone.into_iter().filter(|it| !it.is_introduced));
        }
        history.last = Some(standing);
        new.retain(|it| !scope.policy.hides(&it.file));
        let problem = |Diagnostic { file, line, message, is_introduced }| NewProblem {
            file,
            line,
            message,
            may_be_old: !is_introduced,
        };
        Ok(new.into_iter().map(problem).collect())
    }
}

impl Diagnostic {
    fn is_on_new_line(&self, changes: &[&FileChange]) -> bool {
        changes.iter().any(|change| change.path == self.file && is_new_line(change, self.line))
    }

    fn is_warning(&self) -> bool {
        self.message.contains(": warning")
    }
}
