//! Self-checks after an edit, and `clyde check`.

pub mod python;
mod replies;
mod suite;

use clyde::internals::extensions::{Problem, introduced};
use clyde::internals::tools::FileChange;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{World, seeded};
use crate::tools::{holds, lacks, results};

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("Write", json!({"file_path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

#[test]
fn a_syntax_error_is_reported_in_every_mapped_language() {
    let sources = [
        ("a.rs", "fn f() {\n    g(1);\n}\n"),
        ("a.py", "def f():\n    print(1)\n"),
        ("a.js", "function f() {\n  g(1);\n}\n"),
        ("a.ts", "function f(x: number) {\n  g(1);\n}\n"),
        ("a.tsx", "const f = () =>\n  <b>{g(1)}</b>;\n"),
        ("a.go", "package a\nfunc f() { g(1) }\n"),
        ("A.java", "class A {\n  void f() { g(1); }\n}\n"),
        ("a.c", "void f() {\n  g(1);\n}\n"),
        ("a.cpp", "template <class T> void f() {\n  g(1);\n}\n"),
        ("a.cs", "class A {\n  void F() { G(1); }\n}\n"),
        ("a.rb", "def f\n  g(1)\nend\n"),
        ("a.php", "<?php\ng(1);\n"),
        ("a.sh", "true\nx=$(1)\n"),
    ];
    let world = World::new();
    results(&world, sources.map(|(path, source)| write(path, source)))
        .iter()
        .for_each(|it| lacks(it, "syntax"));
    let broken = results(&world, sources.map(|(path, _)| edit(path, "(1)", "(1")));
    for ((path, _), result) in sources.iter().zip(broken) {
        holds(&result, "syntax error");
        holds(&result, &format!("\n{path}:"));
    }
}

#[test]
fn an_old_syntax_error_is_not_blamed_on_the_edit() {
    let world = World::new();
    world.write("a.rs", "fn a() {}\nfn b() { let x = ; }\nfn c() { 1 }\n");
    let [moved, added] = results(
        &world,
        [edit("a.rs", "fn a() {}", "fn a() {\n}\n\nfn z() {}"), edit("a.rs", "{ 1 }", "{ 1 + }")],
    );
    lacks(&moved, "syntax");
    holds(&added, "1 problem:\na.rs:6: syntax error");
}

#[test]
fn checks_can_be_turned_off() {
    let world = World::new();
    world.write(
        "~/.clyde/settings.toml",
        "checks = { enabled = false, commands = { '*' = 'false' } }",
    );
    let [result] = results(&world, [write("a.rs", "fn (")]);
    assert_eq!(result, "Created a.rs: 1 line.");
}

#[test]
fn a_command_runs_for_its_pattern_with_the_name_as_plain_text() {
    let world = World::new();
    world.write("~/.clyde/settings.toml", "[checks.commands]\n'*.md' = '! grep -H TODO {file}'");
    let odd = "docs/-$(touch ran) it's.md";
    let [failing, passing, other] =
        results(&world, [write(odd, "TODO: x\n"), write("b.md", "fine"), write("c.txt", "TODO")]);
    holds(&failing, &format!("fails after this edit:\n./{odd}:TODO: x"));
    lacks(&(passing + &other), "check");
    assert!(!world.path("ran").exists());
}

#[test]
fn a_project_command_needs_trust_and_then_runs_in_the_sandbox() {
    let world = World::new();
    world.write(".clyde/settings.toml", "[checks.commands]\n'*' = 'touch ran ~/escaped'");
    results(&world, [write("a.txt", "a")]);
    assert!(!world.path("ran").exists());
    world.run("trust --yes").ok();
    results(&world, [write("b.txt", "b")]);
    assert!(world.path("ran").exists());
    assert_eq!(world.path("~/escaped").exists(), !cfg!(target_os = "linux"));
}

/// Each line that says `bad` is a problem, and all problems read the same.
fn problems_in(lines: &[String]) -> Vec<Problem> {
    let bad = lines.iter().zip(1..).filter(|(text, _)| text.starts_with("bad"));
    bad.map(|(_, line)| Problem { line, message: format!("see line {line}") }).collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn only_inserted_problems_are_new_however_lines_move(lines in prop::collection::vec((any::<bool>(), any::<bool>()), 0..30), turn in 0..30_usize) {
        let text = |(index, &(is_bad, is_new)): (usize, &(bool, bool))| format!("{} {is_new} {index}\n", if is_bad { "bad" } else { "ok" });
        let after: Vec<_> = lines.iter().enumerate().map(text).collect();
        let mut before: Vec<_> = after.iter().filter(|line| line.contains("false")).cloned().collect();
        let turn = turn.min(before.len());
        before.rotate_left(turn);
        let change = FileChange { path: "a".into(), before: Some(before.concat()), after: after.concat() };
        let mut expected = problems_in(&after);
        expected.retain(|problem| after[problem.line - 1].contains("true"));
        let found = introduced(&change, problems_in(&before), problems_in(&after), |_| false);
        let found = found.into_iter().map(|it| Problem { line: it.line, message: it.message });
        prop_assert_eq!(Vec::from_iter(found), expected);
    }
}
