//! These run the real ruff, mypy and pytest, which `make test` installs. It also turns on the
//! `data` feature, and a plain `cargo test` has neither.
#![cfg(feature = "data")]

use std::path::Path;

use serde_json::json;

use super::{edit, write};
use crate::support::{CLYDE, World, call, say};
use crate::tools::{holds, lacks, results, results_of};

const SOURCE: &str =
    "import os\n\n\ndef old() -> int:\n    return 'old'\n\n\ndef new() -> int:\n    return 111\n";

pub fn checkers() -> String {
    let folder = Path::new(CLYDE).ancestors().nth(2).unwrap().join("checkers/bin");
    assert!(folder.exists(), "run `make test`, which installs the checkers");
    folder.display().to_string()
}

fn project(settings: &str) -> World {
    let world = World::new();
    world.write("~/.clyde/settings.toml", format!("env.PATH = '{}:/usr/bin:/bin'", checkers()));
    world.write(
        "pyproject.toml",
        format!("[tool.ruff]\nfix = true\nlint.select = ['F']\n{settings}"),
    );
    world.write("app.py", SOURCE);
    world
}

#[test]
fn what_a_syntax_error_hid_from_ruff_is_not_laid_to_the_edit() {
    let world = project("");
    world.write("app.py", SOURCE.replace("111", "(111"));
    let [mended] = results(&world, [edit("app.py", "(111", "missing")]);
    holds(&mended, "introduced 1 problem:\napp.py:9: ruff: Undefined name");
    holds(&mended, "may have hidden 1 problem:\napp.py:1: ruff: `os` imported");
}

#[test]
fn ruff_reports_only_what_the_edit_introduced_and_changes_nothing() {
    let world = project("");
    let [moved, added, created] = results(
        &world,
        [
            edit("app.py", "import os", "# one\n# two\nimport os"),
            edit("app.py", "111", "missing"),
            write("b.py", "import sys\n"),
        ],
    );
    assert_eq!(moved, "Changed app.py: 1 replacement.");
    assert!(
        added.ends_with("1 problem:\napp.py:11: ruff: Undefined name `missing` [F821]"),
        "{added}"
    );
    holds(&created, "F401");
    assert_eq!(world.read("b.py"), "import sys\n");
    assert_eq!(
        world.sh("git status --porcelain --ignored"),
        "?? app.py\n?? b.py\n?? pyproject.toml\n"
    );
}

#[test]
fn mypy_runs_where_it_is_configured_and_sees_quick_edits_of_equal_size() {
    for line in ["start work --accept-edits", "incognito --accept-edits"] {
        let world = project("[tool.mypy]\npretty = true\n");
        if !cfg!(target_os = "linux") {
            world.run("trust --yes").ok();
        }
        let calls = [
            edit("app.py", "111", "222"),
            edit("app.py", "222", "'2'"),
            edit("app.py", "'2'", "333"),
        ];
        let [fine, broken, mended] = results_of(&world, line, calls);
        assert_eq!([fine, mended], ["Changed app.py: 1 replacement."; 2]);
        holds(&broken, "1 problem:\napp.py:9: mypy: Incompatible return value");
    }
}

#[test]
fn sub_agents_that_edit_at_once_each_hear_of_their_own_file() {
    let world = project("[tool.mypy]\n");
    world.model.respond_with(|request| {
        let create = |file, text| call("Write", json!({"file_path": file, "content": text}));
        match (&request.results()[..], request.text()) {
            ([], text) if text.contains("task-a") => create("a.py", "a: int = ''\n"),
            ([], text) if text.contains("task-b") => create("b.py", "\nb: str = 1\n"),
            ([], _) => call("Agent", json!({"prompt": "task-a"}))
                .and_call("Agent", json!({"prompt": "task-b"})),
            (results, _) => say(&results.concat()),
        }
    });
    let run = world.run("start work --accept-edits --trust-project -p go").ok();
    run.prints("a.py:1: mypy: Incompatible").prints("b.py:2: mypy: Incompatible");
}

#[test]
fn without_a_sandbox_mypy_and_its_plugins_wait_for_trust() {
    let world = project("[tool.mypy]\nplugins = ['plug.py']\n");
    let plugin = "from mypy.plugin import Plugin\nopen('ran', 'w')\ndef plugin(_): return Plugin\n";
    world.write("plug.py", plugin);
    let create = |file| {
        results_of(&world, "incognito --accept-edits --sandbox off", [write(file, "a: int = ''\n")])
    };
    holds(&create("a.py")[0], "`clyde trust`");
    assert!(!world.path("ran").exists());
    world.run("trust --yes").ok().prints("no sandbox");
    holds(&create("b.py")[0], "b.py:1: mypy: Incompatible");
    assert!(world.path("ran").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_plugin_of_mypy_cannot_read_the_users_secrets() {
    let world = project("[tool.mypy]\nplugins = ['plug.py']\n");
    world.write("~/.ssh/id_ed25519", "private-words");
    let key = world.path("~/.ssh/id_ed25519");
    world.write("plug.py", format!("raise SystemExit(open({key:?}).read()[::-1])\n"));
    let [result] = results(&world, [write("a.py", "a = 1\n")]);
    lacks(&result, "sdrow-etavirp");
    holds(&result, "Self-check skipped");
}

#[test]
fn a_checker_in_the_project_needs_trust_for_its_exact_content() {
    let world = project("");
    let install = |comment| {
        world.write(
            ".venv/bin/ruff",
            format!("#!/bin/sh\n# {comment}\nexec '{}/ruff' \"$@\"\n", checkers()),
        );
        world.sh("chmod +x .venv/bin/ruff");
    };
    const ASKS: &str = "incognito --accept-edits";
    install("one");
    let [first, second] =
        results_of(&world, ASKS, [write("a.py", "import a\n"), write("b.py", "import b\n")]);
    holds(&first, "`clyde trust`");
    assert_eq!(second, "Created b.py: 1 line.");
    holds(
        &results_of(
            &world,
            "incognito --accept-edits --trust-project",
            [write("c.py", "import c\n")],
        )[0],
        "F401",
    );
    let trust = world.run("trust --yes").ok();
    holds(&(trust.stdout + &trust.stderr), ".venv/bin/ruff");
    holds(&results_of(&world, ASKS, [write("d.py", "import d\n")])[0], "F401");
    install("two");
    lacks(&results_of(&world, ASKS, [write("e.py", "import e\n")])[0], "F401");
}

#[test]
fn check_runs_ruff_mypy_and_pytest() {
    let world = project("[tool.mypy]\nfiles = ['app.py']\n");
    world.write("app.py", "x: int = 1\n");
    world.write("test_app.py", "def test_sum() -> None:\n    y: str = 3\n    assert y == 2\n");
    let report = world.run("check --json").exits(1).json();
    let outcomes: Vec<_> = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| [&it["name"], &it["status"]])
        .collect();
    assert_eq!(
        json!(outcomes),
        json!([["ruff", "passed"], ["mypy", "passed"], ["pytest", "failed"]])
    );
    holds(report["checks"][2]["output"].as_str().unwrap(), "assert 3 == 2");
}

#[cfg(target_os = "linux")]
#[test]
fn untrusted_checkers_that_bash_may_run_check_edits_and_name_a_mistake_once() {
    let world = project("[tool.mypy]\n");
    for name in ["ruff", "mypy"] {
        let script =
            format!("#!/bin/sh\ntouch ~/escaped 2>&-\nexec '{}/{name}' \"$@\"\n", checkers());
        world.write(&format!(".venv/bin/{name}"), script);
    }
    world.sh("chmod +x .venv/bin/*");
    let [result] =
        results_of(&world, "start --all-in", [write("a.py", "a: int = ''\nprint(missing)\n")]);
    holds(
        &result,
        "2 problems:\na.py:2: ruff: Undefined name `missing` [F821]\na.py:1: mypy: Incompatible",
    );
    assert!(!world.path("~/escaped").exists());
}
