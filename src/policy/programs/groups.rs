//! Kinds of everyday command that one rule can name, as `Bash(@checks)` does.

use super::is_flag;
use crate::policy::word::{Word, listed};

/// Programs that test, lint or format, whatever their arguments.
pub const CHECKERS: &str = "pytest jest vitest mocha rspec phpunit tsc eslint prettier biome ruff \
    mypy pyright black isort flake8 pylint rubocop rustfmt gofmt shellcheck ctest";
const MORE_CHECKERS: &str = "unittest py_compile compileall coverage tox nox golangci-lint \
    clang-format clang-tidy ninja";
const BUILD_TOOLS: &str = "cargo go npm pnpm yarn bun deno make just task gradle gradlew mvn mvnw \
    dotnet swift mix rake composer zig";
const TASKS: &str = "test tests t check build compile verify lint clippy fmt format vet typecheck \
    type-check tsc bench nextest coverage all";
/// What may stand before the checker.
const LAUNCHERS: &[&str] = &[
    "uv run",
    "poetry run",
    "pipenv run",
    "bundle exec",
    "pnpm exec",
    "npx",
    "python -m",
    "python3 -m",
];
const LOCAL_GIT: &str = "add commit switch checkout branch stash merge cherry-pick revert mv rm \
    restore reset tag apply";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandGroup {
    Checks,
    Git,
}

impl CommandGroup {
    const ALL: [Self; 2] = [Self::Checks, Self::Git];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|group| group.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Checks => "@checks",
            Self::Git => "@git",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Checks => "tests, linters and builds",
            Self::Git => "git's local commits and branches",
        }
    }

    pub fn of(words: &[Word]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        let folder = program.text.rsplit_once('/').map_or("", |(folder, _)| folder);
        let is_installed = program.is_system_program()
            || ["venv/bin", "node_modules/.bin", "vendor/bin"]
                .iter()
                .any(|it| folder.ends_with(it))
            || listed("./gradlew ./mvnw", &program.text);
        let words: Vec<_> = std::iter::once(program.program())
            .chain(arguments.iter().map(|word| word.text.as_str()))
            .collect();
        match words[..] {
            _ if !is_installed => None,
            ["git", subcommand, ..] => listed(LOCAL_GIT, subcommand).then_some(Self::Git),
            _ => is_check(&words).then_some(Self::Checks),
        }
    }
}

fn is_check(mut words: &[&str]) -> bool {
    let after = |words: &[&str], launcher: &str| {
        let launcher: Vec<_> = launcher.split(' ').collect();
        words.starts_with(&launcher).then_some(launcher.len())
    };
    while let Some(length) = LAUNCHERS.iter().find_map(|launcher| after(words, launcher)) {
        let is_plain =
            |word: &&&str| listed("-q --quiet --frozen --locked --no-sync --offline", word);
        words = &words[length + words[length..].iter().take_while(is_plain).count()..];
    }
    let is_task = |task: &str| listed(TASKS, task.split(':').next().unwrap_or_default());
    match words {
        ["source" | ".", script] => script.ends_with("venv/bin/activate"),
        ["pre-commit", "run", ..] | ["cmake", "--build", ..] | ["node", "--test", ..] => true,
        // These tools take several tasks, and run the first in their file if given none.
        [program, tasks @ ..] if listed("make gradle gradlew mvn mvnw rake", program) => {
            let is_plain =
                |word: &str| is_flag(word) && !word.starts_with("--eval") && word != "-E";
            tasks.iter().all(|word| is_task(word) || is_plain(word) || word.parse::<u8>().is_ok())
        }
        [program, "run", task, ..] if listed("npm pnpm yarn bun composer", program) => {
            is_task(task)
        }
        [program, task, ..] if listed(BUILD_TOOLS, program) => is_task(task),
        [program, ..] => listed(CHECKERS, program) || listed(MORE_CHECKERS, program),
        [] => false,
    }
}
