//! Each failure keeps its own message, in the words of each test runner.

use clyde::internals::tools::report;

use crate::tools::{holds, lacks};

/// Enough failures that the later ones keep only their names and messages.
fn many(failure: impl Fn(usize) -> String) -> String {
    (0..90).map(failure).collect()
}

fn sent(output: &str) -> String {
    report(output).unwrap_or_else(|| output.into())
}

/// Asserts that the message stands after its own name, and before the next one.
fn assert_named(shown: &str, name: impl Fn(usize) -> String, message: impl Fn(usize) -> String) {
    for case in 0..89 {
        let after = shown.rsplit_once(&name(case)).map_or("", |it| it.1);
        let account = after.split(&name(case + 1)).next().unwrap();
        assert!(account.contains(&message(case)), "case {case} in:\n{shown}");
    }
}

fn frames(case: usize, frame: &str) -> String {
    (0..4).map(|depth| frame.replace('#', &format!("{case}{depth}"))).collect()
}

#[test]
fn what_a_failed_test_printed_is_not_taken_for_progress() {
    let printed = "Checking config\nCollecting orders\nPASS first stage\n✓ connected\n│ cell   │\n";
    let passes = "test a ... ok\n".repeat(60);
    for (heading, totals) in [
        ("=== FAILURES ===\n___ test_a ___", "1 failed in 1s"),
        ("---- a stdout ----", "failures:\ntest result: FAILED. 1 failed"),
        ("stdout | a.test.ts > a", "\n      Tests  1 failed"),
    ] {
        let shown = sent(&format!("{passes}{heading}\n{printed}{totals}\n"));
        holds(&shown, printed);
        lacks(&shown, "... ok");
    }
    let logged = "  ● Console\n\n    console.log\n      ✓ connected\n";
    holds(&sent(&format!("{passes}{logged}Tests:       1 failed\n")), logged);
    let uncaptured = "Checking config\nProcessing order-17\n✓ connected\n";
    holds(&sent(&format!("{passes}{uncaptured}1 passed in 1s\n")), uncaptured);
}

#[test]
fn unittest_keeps_an_exception_of_any_name() {
    let (thick, thin) = ("=".repeat(70), "-".repeat(70));
    let output = many(|case| {
        let frames = frames(case, "  File \"/project/tests/test_a.py\", line #, in f\n    g(#)\n");
        format!(
            "{thick}\nERROR: test_{case} (a.A)\n{thin}\nTraceback (most recent call last):
{frames}a.Refused: quota {case} used\n\n"
        )
    });
    let shown = sent(&format!("{output}{thin}\nRan 90 tests in 0.1s\n\nFAILED (errors=90)\n"));
    assert_named(&shown, |it| format!("test_{it} "), |it| format!("quota {it} used"));
    holds(&shown, "line 03, in f");
}

#[test]
fn pytest_names_the_error_of_a_fixture_once() {
    let errors = many(|case| {
        format!(
            "___ ERROR at setup of test_{case} ___\na.py:4: in db\n    connect(to=the_database)\nE   OSError: down\n"
        )
    });
    let summary = many(|case| format!("ERROR a.py::test_{case} - OSError: down\n"));
    let shown = sent(&format!(
        "=== ERRORS ===\n{errors}=== short test summary info ===\n{summary}=== 90 errors in 1s ===\n"
    ));
    holds(&shown, "ERROR at setup of a.py::test_7\n[same as above]\n");
    assert_eq!(shown.matches("OSError").count(), 1, "{shown}");
}

#[test]
fn runners_of_javascript_keep_each_name_with_its_values() {
    let stack = |case| frames(case, "      at step (/project/source/of/the/cart.js:#:1)\n");
    let said = |case| format!("Expected values to be strictly equal:\n\n      {case} !== 100\n");
    let mocha = many(|it| {
        let (said, stack) = (said(it), stack(it));
        format!("  {it}) cart\n       case {it}.:\n\n      AssertionError [X]: {said}\n{stack}\n")
    });
    let spec = many(|it| {
        let (said, stack) = (said(it), stack(it));
        format!("test at a.js:{it}:1\n✖ case {it}. (0.1ms)\n  AssertionError [X]: {said}{stack}\n")
    });
    let tap = many(|it| {
        format!(
            "# Subtest: case {it}.\nnot ok {it} - case {it}.\n  ---\n  duration_ms: 0.{it}
  error: |-\n    {}  code: 'ERR_ASSERTION'\n  stack: |-\n{}  ...\n",
            said(it),
            stack(it)
        )
    });
    let jest = many(|it| {
        format!("  ● case {it}.\n\n    {it} !== 100\n\n    > {it} | f(ERROR)\n\n{}\n", stack(it))
    });
    for output in [
        format!("  0 passing (1ms)\n  90 failing\n\n{mocha}"),
        format!("✖ failing tests:\n\n{spec}"),
        format!("TAP version 13\n{tap}1..90\n"),
        format!("{jest}Tests:       90 failed\n"),
    ] {
        assert_named(&sent(&output), |it| format!("case {it}."), |it| format!(" {it} !== 100"));
    }
    holds(&sent(&spec), "✖ case 1. (test at a.js:1:1)\n");
}

#[test]
fn vitest_leaves_no_message_without_its_name() {
    let listed = many(|it| format!("   × case {it} 1ms\n     → wrong {it}\nand more\n"));
    let given = many(|it| format!(" FAIL  a.test.ts > case {it}\nError: wrong {it}\n"));
    let shown =
        sent(&format!("{listed}\n⎯⎯⎯ Failed Tests 90 ⎯⎯⎯\n{given}      Tests  90 failed\n"));
    assert!(shown.starts_with("⎯⎯ Failed Tests"), "{shown}");
}

#[test]
fn cargo_keeps_the_values_of_an_assertion_and_the_label_of_an_error() {
    let tests = many(|it| {
        format!(
            "---- t{it} stdout ----\n{}\nthread 't{it}' panicked at a.rs:1:1:
assertion `left == right` failed\n  left: {it}.\n right: 100\n\n",
            frames(it, "the test has come to step #\n")
        )
    });
    let shown = sent(&format!("{tests}failures:\n"));
    assert_named(&shown, |it| format!("- t{it} "), |it| format!("left: {it}."));
    let errors = many(|it| {
        format!(
            "error[E0308]: mismatched types\n --> a.rs:{it}:9\n  |\n{it} | let x: u32 = make_{it}();
  |        ---   ^^^^ expected `u32`, found `T{it}`\n  |        |\n  |        expected due to this\n\n"
        )
    });
    assert_named(&sent(&errors), |it| format!("a.rs:{it}:"), |it| format!("found `T{it}`"));
}

#[test]
fn go_gives_each_message_under_the_test_that_logged_it() {
    let brief = many(|it| {
        format!(
            "--- FAIL: T{it} (0.00s)\n    --- FAIL: T{it}/sub (0.00s)
        a_test.go:1: inner {it}\n    a_test.go:2: outer {it}\n"
        )
    });
    holds(&sent(&brief), "inner 7\n--- FAIL: T7\na_test.go:2: outer 7\n");
    let verbose = many(|it| {
        format!(
            "=== RUN   Good{it}\n    a_test.go:1: all is well in {it}\n--- PASS: Good{it} (0.00s)
=== RUN   Bad{it}.\n    a_test.go:2: wrong in {it}:\n        got {it}!\n--- FAIL: Bad{it}. (0.00s)\n"
        )
    });
    assert_named(&sent(&verbose), |it| format!("Bad{it}."), |it| format!("got {it}!"));
    let few = Vec::from_iter(verbose.lines().take(70)).join("\n");
    holds(&sent(&few), "=== RUN   Good3\na_test.go:1: all is well in 3\n");
}

#[test]
fn a_race_or_a_panic_is_no_detail_of_the_failure_before() {
    let failures = many(|it| {
        format!(
            "--- FAIL: T{it} (0.00s)\n    a_test.go:1: no {it}\n{}",
            frames(it, "printed at step #\n")
        )
    });
    let race =
        "==================\nWARNING: DATA RACE\nRead by goroutine 8:\n      /p/count.go:5 +0x1\n";
    let panic = "panic: nil map\n\ngoroutine 9 [running]:\np.Get()\n\t/p/route.go:163\n";
    let shown = sent(&format!(
        "{failures}{race}--- FAIL: Last (0.00s)\n    a_test.go:1: no\n{panic}FAIL\n"
    ));
    holds(&shown, race);
    holds(&shown, panic);
}

#[test]
fn what_stopped_a_build_comes_before_its_warnings() {
    let warnings = many(|it| frames(it, "a.c:#:1: warning: unused variable [-Wunused-variable]\n"));
    let cause = "a.c:(.text+0x1): undefined reference to `g'\ncollect2: error: ld returned 1\n";
    holds(&sent(&format!("{warnings}{cause}{}", warnings.replace("a.c", "b.c"))), cause);
}

#[test]
fn pytest_keeps_a_message_that_is_not_on_its_first_marked_line() {
    for message in [
        "reason #.",
        "E   RuntimeError: \nE   reason #.",
        "  | ExceptionGroup: both\n  +-+---- 1 ----\n    | a.Refused: reason #.\n    +----",
    ] {
        let output = many(|case| {
            let (message, log) = (
                message.replace('#', &case.to_string()),
                frames(case, "ERROR at step #, which the test has logged\n"),
            );
            format!("FAILED a.py::test_{case}.\n{message}\n--- Captured log call ---\n{log}")
        });
        let shown = sent(&format!("{output}90 failed in 1s\n"));
        assert_named(&shown, |it| format!("test_{it}."), |it| format!("reason {it}."));
        lacks(&shown, "step 500");
    }
}
