//! How many prompts an everyday session needs: fix a bug, add a function and its test, lint, commit
//! and push. `cargo test --features data thirty_steps -- --nocapture` prints the figures.
#![cfg(feature = "data")]

use serde_json::{Value, json};

use crate::checks::python::checkers;
use crate::support::{Run, World, call, say};

const STEPS: &str = include_str!("thirty_steps.json");

const PROJECT: &str = r#"
    mkdir stats tests
    printf 'def mean(values):\n    return sum(values) / (len(values) + 1)\n' > stats/core.py
    printf 'from stats.core import mean\n\n__all__ = ["mean"]\n' > stats/__init__.py
    printf 'from stats import mean\n\n\ndef test_mean():\n    assert mean([1, 3]) == 2\n' > tests/test_core.py
    printf '[tool.pytest.ini_options]\npythonpath = ["."]\n' > pyproject.toml
    printf '# Changes\n' > CHANGELOG.md
    printf '%s\n' __pycache__/ '.*_cache/' .env > .gitignore
    echo STATS_TOKEN=made-up-for-this-test > .env
    git add . && git commit -qm stats
    printf '#!/bin/sh\nexec ruff check .\n' > .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit
    git init -q --bare ../origin.git && git remote add origin ../origin.git
"#;

/// Returns the number of prompts, once the work has been seen to arrive.
fn prompts(flags: &str, answer: &str) -> usize {
    let world = World::new();
    world.sh(PROJECT);
    let steps: Vec<(String, Value)> = serde_json::from_str(STEPS).unwrap();
    assert_eq!(steps.len(), 30);
    let replies = steps.iter().map(|(tool, input)| match input {
        Value::String(command) => call(tool, json!({"command": command})),
        input => call(tool, input.clone()),
    });
    // The answers that are left over become messages.
    world.model.script(replies.chain((0..=30).map(|_| say("done"))));
    let mut clyde = world.command(&format!("start s {flags}"));
    clyde.env("PATH", format!("{}:/usr/bin:/bin", checkers()));
    let run = Run::with_stdin(&mut clyde, format!("go\n{}", format!("{answer}\n").repeat(30))).ok();
    let results = world.model.last_request().results();
    let failed: Vec<_> =
        results.iter().filter(|it| it.contains("[The command") || it.contains("Denied")).collect();
    assert!(matches!(failed[..], [only] if only.contains("1 failed")), "{failed:#?}");
    assert!(world.sh("git -C ../origin.git show fix-mean:stats/core.py").contains("def median"));
    let count = run.stderr.matches("1. Yes").count();
    println!("{count} prompts with `{flags}`, answering {answer}");
    count
}

#[test]
fn all_in_asks_only_about_the_push() {
    assert_eq!(prompts("--all-in", "y"), 1);
}

#[test]
fn default_mode_asks_at_most_six_times_when_each_yes_is_for_the_session() {
    assert!(prompts("--permission-mode default", "session") <= 6);
}
