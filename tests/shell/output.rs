//! What the model is sent of a command's output.

use clyde::internals::tools::{as_displayed, report};
use proptest::prelude::*;
use serde_json::json;

use super::{bash, results, run};
use crate::support::{World, call, say, seeded};
use crate::tools::{holds, lacks};

fn saved_name(result: &str) -> &str {
    &result[result.find("output:").expect("a saved output")..][..13]
}

#[test]
fn programs_are_told_that_an_agent_runs_them() {
    let [told] = run(&World::plain(), ["echo $AI_AGENT $npm_config_update_notifier"]);
    assert_eq!(told, "clyde false");
}

#[test]
fn colours_progress_passing_tests_and_repeats_are_left_out() {
    let [progress, passing, same] = run(
        &World::plain(),
        [
            r"for i in $(seq 500); do printf '\033[1mloading %s\033[0m\r' $i; done; printf '\nend\r\n'",
            "for i in $(seq 900); do echo \"a.py::test_$i PASSED [ 1%]\"; done; echo 1 failed",
            "for i in $(seq 300); do echo retrying; done",
        ],
    );
    holds(&progress, "[… 499 lines of passes or progress]\nloading 500\nend\n[Shortened.");
    lacks(&passing, "PASSED");
    holds(&passing, "[… 900 lines of passes or progress]\n1 failed");
    holds(&same, "retrying\n[… 299 more lines, the same]");
}

#[test]
fn carriage_returns_that_end_lines_lose_none_of_them() {
    let commands =
        [r"printf 'one\rtwo\rthree\r'", r"seq 500 | tr '\n' '\r'", r"printf 'a\rb\r'; echo c"];
    let [few, many, mixed] = run(&World::plain(), commands);
    assert_eq!([few, mixed], ["one\ntwo\nthree", "a\nb\nc"]);
    assert_eq!(many.lines().count(), 500);
}

#[test]
fn a_command_that_fails_as_before_shows_what_differs() {
    let script = |changed: usize| {
        format!(
            "for i in $(seq 40); do echo \"--- FAIL: Test$i (0.00s)\"
            echo \"    a_test.go:$i: got $((i == {changed} ? 0 : i))\"; done; echo FAIL; false"
        )
    };
    let [first, second] = run(&World::plain(), [&script(0), &script(20)].map(String::as_str));
    holds(&first, "Test10\n");
    let name = saved_name(&first);
    holds(&second, &format!("Test1\n[… 37 more lines, as shown after that line for {name}]\n"));
    holds(&second, "Test20\na_test.go:20: got 0\n");
    holds(&second, "got 40\nFAIL\n");
    lacks(&second, "Test10\n");
}

/// What pytest prints for the cases of one test, which fail with these values.
fn pytest_failures(values: [u32; 6]) -> String {
    let rule = "=".repeat(30);
    let (mut failures, mut summary) = (String::new(), String::new());
    for (case, value) in values.iter().enumerate() {
        failures += &format!(
            "______ Group.test_it[{case} - a] ______\ntests/test_a.py:7: in test_it
    assert the_function(under, test) == 'x'\nE   AssertionError: assert '{value}' == 'x'
E     \nE     - x\nE     + {value}\n"
        );
        summary += &format!("FAILED tests/test_a.py::Group::test_it[{case} - a] - Asser...\n");
    }
    format!(
        "printf %s \"collected 6 items\n\ntests/test_a.py FFFFFF [100%]\n
{rule} FAILURES {rule}\n{failures}{rule} short test summary info {rule}\n{summary}{rule} 6 failed in 1s {rule}\""
    )
}

#[test]
fn a_failure_is_named_once_and_says_only_what_the_one_before_has_not() {
    let [shown] = run(&World::plain(), [&*pytest_failures([1, 2, 2, 3, 4, 5])]);
    let start = "== FAILURES ==
FAILED tests/test_a.py::Group::test_it[0 - a]
tests/test_a.py:7
    assert the_function(under, test) == 'x'
E   AssertionError: assert '1' == 'x'
FAILED ::Group::test_it[1 - a]
[first 2 lines as above]
E   AssertionError: assert '2' == 'x'
FAILED ::Group::test_it[2 - a]
[same as above]
FAILED ::Group::test_it[3 - a]\n";
    assert!(shown.starts_with(start), "{shown}");
    holds(&shown, "'5' == 'x'\n== 6 failed in 1s ==\n[Shortened.");
}

#[test]
fn a_note_that_means_a_changed_failure_is_not_called_as_shown_before() {
    let scripts = [[1, 1, 1, 1, 1, 1], [2, 2, 2, 2, 2, 2]].map(pytest_failures);
    let scripts = scripts.map(|it| it.replace("test_it", &"a_long_name".repeat(9)));
    let [_, second] = run(&World::plain(), scripts.each_ref().map(String::as_str));
    assert_eq!(second.matches("[same as above]").count(), 5, "{second}");
}

#[test]
fn a_rerun_does_not_hide_the_name_of_the_file_that_a_changed_failure_is_in() {
    let script = |last: usize| {
        format!(
            "for file in a b; do for i in $(seq 20); do echo \"FAILED tests/of/a/module/$file.py::test_$file$i\"
            echo \"E   assert $i == 0\"; done; done; echo 'FAILED tests/of/a/module/b.py::last_{last}'
            for i in $(seq 20); do echo 'test a ... ok'; done"
        )
    };
    let [_, second] = run(&World::plain(), [&script(1), &script(2)].map(String::as_str));
    holds(&second, "as shown after that line");
    holds(&second, "module/b.py::");
}

#[test]
fn of_many_excerpts_of_source_only_the_lines_that_failed_are_kept() {
    let script = |count: usize| {
        format!(
            "for i in $(seq {count}); do echo \" FAIL  a.test.ts > case $i
Error: expected '$i' to be 'x'\n\nExpected: \\\"x\\\"\nReceived: \\\"$i\\\"\n
  ${{i}}0| before($i)\n  ${{i}}1| failing($i)\n    | ^\n  ${{i}}2| after($i)\n\n{}[$i/9]⎯\"; done",
            "⎯".repeat(60)
        )
    };
    let [few, many] = run(&World::plain(), [&*script(3), &*script(9)]);
    holds(&few, "'2' to be 'x'\n\n  20| before(2)\n");
    holds(&many, "'7' to be 'x'\n\n  71| failing(7)\n FAIL  a.test.ts > case 8\n");
}

#[test]
fn a_parent_test_and_the_path_of_a_test_program_are_left_out() {
    let script = "for i in $(seq 9); do echo \"--- FAIL: T$i (0.00s)
    --- FAIL: T$i/sub (0.00s)
--- FAIL: Own$i (0.00s)
     Running tests/t$i.rs (target/debug/deps/t-03a5f65fce6af278)\"; done";
    let [shown] = run(&World::plain(), [script]);
    holds(&shown, "t4.rs\n--- FAIL: T5/sub\n--- FAIL: Own5\nRunning tests/t5.rs\n");
}

#[test]
fn frames_are_left_out_and_their_text_is_kept() {
    let line = "─".repeat(98);
    let [shown] = run(&World::plain(), [&format!("printf '╭{line}╮\n│ a │ b%70s │\n╰{line}╯'")]);
    assert!(shown.starts_with(" a │ b\n[Shortened."), "{shown}");
}

#[test]
fn a_step_that_has_something_to_say_is_not_taken_for_progress() {
    let lines = ["Checking row $i: got 4", "Downloading $i: 404", "Compiling a$i v1.0 (/a)"];
    let commands = lines.map(|line| format!("for i in $(seq 90); do echo \"{line}\"; done"));
    let [wrong, missing, built] = run(&World::plain(), commands.each_ref().map(String::as_str));
    holds(&wrong, "row 45: got 4");
    holds(&missing, "45: 404");
    holds(&built, "90 lines of passes or progress");
}

#[test]
fn one_long_line_that_fits_stays_whole() {
    let [line] = run(&World::plain(), ["seq -s, 1500"]);
    assert_eq!(line.split(',').count(), 1_500);
}

#[test]
fn hundreds_of_failures_keep_their_names_and_past_that_the_rest_is_counted() {
    let script = |count: usize| {
        format!(
            "echo '=== FAILURES ==='; for i in $(seq {count}); do echo \"___ test_$i[a - b] ___\"; seq $i $((i+9))
            echo \"E   AssertionError: assert $i == the value that was expected\"; done
            echo '=== short test summary info ==='
            for i in $(seq {count}); do echo \"FAILED tests/test_of_a_module.py::test_$i[a - b]\"; done"
        )
    };
    let [many, too_many] = run(&World::plain(), [&script(180), &script(900)].map(String::as_str));
    for number in 1..=180 {
        holds(&many, &format!("::test_{number}[a - b]"));
        holds(&many, &format!("assert {number} == "));
    }
    assert_eq!(many.matches("test_of_a_module.py").count(), 1);
    lacks(&many, "Left out");
    holds(&many, "::test_170[a - b]\nE   AssertionError: assert 170 ==");
    holds(&many, "[From here on, only the name and message of each failure.]");
    holds(&too_many, "more lines that report failures.]");
    assert!(too_many.len() < 30_000);
}

#[test]
fn a_colour_in_plain_output_is_spelled_out() {
    let [diff] = run(&World::plain(), [r"seq 9; printf -- '- \033[1mx\n+ x'"]);
    holds(&diff, "9\n- \\x1b[1mx\n+ x");
}

#[test]
fn failures_survive_a_cut_and_read_and_grep_reach_the_rest() {
    for line in ["start --yolo", "incognito --yolo"] {
        let world = World::plain();
        world.model.respond_with(|request| match &request.results()[..] {
            [] => bash("seq 50000; echo 'FAILED a.py::test_b - boom'; seq 50002 100000"),
            [cut] => {
                call("Read", json!({"file_path": saved_name(cut), "offset": 60_000, "limit": 2}))
                    .and_call("Grep", json!({"pattern": "^7{5}$", "path": saved_name(cut)}))
            }
            _ => say("done"),
        });
        world.run(&format!("{line} -p go")).ok();
        let [cut, read, found] = world.model.last_request().results().try_into().unwrap();
        assert!(cut.len() < 8_500 && cut.starts_with("1\n2\n"), "{cut}");
        holds(&cut, "-49999]\n50000\nFAILED a.py::test_b - boom\n");
        holds(&cut, "\n100000\n");
        holds(&read, "60000\t60000\n60001\t60001\n");
        assert_eq!(found, "77777:77777");
        assert_eq!(world.files_holding("\n70000\n"), Vec::<std::path::PathBuf>::new());
    }
}

#[test]
fn a_file_that_is_printed_stays_whole_and_as_it_is() {
    let world = World::new();
    let text = "the same line, again\n".repeat(1_000) + "\u{1b}[1mend";
    world.write("a.txt", &text);
    let [alone, among_others, diff] =
        run(&world, ["cat a.txt", "touch b && cat a.txt", "git add a.txt; git diff --cached"]);
    world.write("runner", "#!/bin/sh\ncat \"$1\"");
    let [reported] = run(&world, ["chmod +x runner; ./runner a.txt 2>&1 | tail -2000"]);
    holds(&reported, "999 more lines");
    assert!(alone == text && among_others == text);
    assert_eq!(diff.matches("again").count(), 1_000);
}

#[test]
fn a_search_that_finds_nothing_has_not_failed() {
    let [none, piped, broken, other] = run(
        &World::new(),
        [
            "grep -r 'a|b|zz' README.md",
            "echo a | grep b",
            "grep a missing",
            "grep Demo README.md && false",
        ],
    );
    assert_eq!([none, piped], ["(exit code 1: no matches)"; 2]);
    holds(&broken, "ended with exit code 2");
    holds(&other, "ended with exit code 1");
}

#[test]
fn a_job_is_waited_on_until_a_line_or_until_it_goes_quiet() {
    let start = |command| call("Bash", json!({"command": command, "run_in_background": true}));
    let calls = [
        start("echo starting; sleep 0.2; echo 'ready (port 1'; sleep 900"),
        call("TaskOutput", json!({"task_id": "job-1", "until": "ready (port", "timeout": 600_000})),
        start("echo watching; sleep 900"),
        call("TaskOutput", json!({"task_id": "job-2", "timeout": 600_000})),
        call("TaskOutput", json!({"task_id": "job-2", "until": "never", "timeout": 1})),
    ];
    let results = results(&World::plain(), "start --yolo", calls);
    holds(&results[1], "ready (port 1\n[job-1 is still running]");
    holds(&results[3], "watching");
    lacks(&results[3], "matches");
    holds(&results[4], "no new line matches");
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_output_fits_and_keeps_its_failures(
        noise in prop::collection::vec(prop_oneof!["[a-d é]{0,90}", "test [a-z]{5} \\.\\.\\. ok", Just("again".to_owned())], 0..900),
        places in prop::collection::vec(0..900_usize, 0..20),
    ) {
        let mut lines = noise;
        let failures: Vec<_> = places.iter().map(|at| format!("--- FAIL: Test{at}.")).collect();
        for (at, failure) in places.iter().zip(&failures) {
            lines.insert(at % (lines.len() + 1), failure.clone());
        }
        let output = lines.join("\n");
        let sent = report(&output).unwrap_or(output);
        prop_assert!(sent.len() < 8_500);
        prop_assert!(failures.iter().all(|failure| sent.contains(failure)));
    }

    #[test]
    fn dropping_escape_codes_loses_no_line(text in "[\u{1b}\r\n\u{8}\u{7}\\[\\]mG0é]{0,60}") {
        let shown = as_displayed(text.clone());
        let added = shown.matches('\n').count().checked_sub(text.matches('\n').count());
        prop_assert!(added.is_some_and(|added| added <= text.matches('\r').count()));
        let codes = ['\u{1b}', '\r'];
        prop_assert!(!shown.contains(codes));
    }
}
