//! When checks run, and on what.

use serde_json::json;

use super::{edit, write};
use crate::support::{World, call, say};
use crate::tools::{holds, lacks, results, results_of};

#[test]
fn a_reply_is_checked_once_after_its_last_change() {
    let world = World::new();
    world.write("a.py", "f(1)\n");
    let step = |old, new| edit("a.py", old, new).1;
    let reply = call("Edit", step("f(1)", "g(f(1)"))
        .and_call("Write", write("b.py", "def (\n").1)
        .and_call("Edit", step("1)", "1))"))
        .and_call("Read", json!({"file_path": "a.py"}));
    world.chat("start --yolo -p go", [reply, say("done")]).ok();
    let results = world.model.last_request().results();
    holds(&results[2], "1 problem:\nb.py:1: syntax error");
    assert_eq!(results.concat().matches("syntax error").count(), 1);
}

#[test]
fn what_a_command_changes_is_checked() {
    for line in ["incognito --yolo", "incognito --yolo --sandbox off"] {
        let world = World::new();
        world.write("a.py", "def f():\n    return 1\n");
        let commands = ["echo 'def g(:' >> a.py", "echo '# fine' >> a.py"];
        let [broken, old] =
            results_of(&world, line, commands.map(|it| ("Bash", json!({"command": it}))));
        holds(&broken, "a.py:3: syntax error");
        lacks(&old, "syntax");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_projects_compiler_reports_new_problems_in_any_file_if_bash_may_run_it() {
    let world = World::new();
    // It stands in for tsc, in whose words it finds fault with each use of a name that a.ts lacks.
    let compiler = "#!/bin/sh\ntouch ~/escaped 2>&-\nn=0; while read -r name; do n=$((n+1)); grep -q $name a.ts || \
        echo \"b.ts($n,1): error TS2304: Cannot find name '$name'.\"; done < b.ts\n";
    world.write("node_modules/.bin/tsc", compiler);
    world.sh(
        "chmod +x node_modules/.bin/tsc; echo {} > tsconfig.json; printf 'old\\nused\\n' > b.ts",
    );
    world.write("a.ts", "let used;\n");
    let [unasked] = results_of(&world, "incognito --accept-edits", [edit("a.ts", "used", "other")]);
    assert_eq!(unasked, "Changed a.ts: 1 replacement.");
    let [fine, broken] =
        results(&world, [edit("a.ts", "other", "used"), edit("a.ts", "used", "other")]);
    lacks(&fine, "problem");
    holds(&broken, "1 problem:\nb.ts:2: tsc: error TS2304: Cannot find name 'used'.");
    assert!(!world.path("~/escaped").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn what_a_move_or_a_removal_breaks_is_reported_and_what_moves_along_is_not() {
    for command in ["mv lib/a.ts lib/c.ts", "git mv lib/a.ts c.ts", "mv lib other", "rm lib/a.ts"] {
        let world = World::new();
        let compiler = "#!/bin/sh\n[ -e lib/a.ts ] || echo 'b.ts(1,1): error TS2307: No module.'
            for file in $(find . -name '[ac].ts'); do echo \"$file(1,1): error TS1: Old.\"; done\n";
        world.write("node_modules/.bin/tsc", compiler);
        world.sh("chmod +x node_modules/.bin/tsc; echo {} > tsconfig.json; mkdir lib
            echo 'let a;' | tee lib/a.ts > b.ts; git add lib");
        let [result] = results(&world, [("Bash", json!({"command": command}))]);
        holds(&result, "1 problem:\nb.ts:1: tsc: error TS2307");
    }
}

#[test]
fn an_import_of_a_python_module_that_is_gone_is_reported() {
    let after = |command: &str| {
        let world = World::new();
        for file in ["src/pkg/__init__.py", "src/pkg/util.py", "src/other/util.py"] {
            world.write(file, "x = 1\n");
        }
        world.write("src/pkg/a.py", "import os\nfrom .util import x\nfrom . import util as u\n");
        world.write("src/other/a.py", "from .util import x\n'import pkg.util'\nimport util\n");
        world.write("test_a.py", "def f():\n    import os, pkg.util\n");
        world.sh("git add .");
        let [result] = results(&world, [("Bash", json!({"command": command}))]);
        result
    };
    let moved = after("git mv src/pkg/util.py src/pkg/tools.py");
    holds(&moved, "3 problems:\nsrc/pkg/a.py:2: imports src/pkg/util.py, which is gone\n");
    holds(&moved, "test_a.py:2: ");
    holds(&after("mv src/pkg src/renamed"), "1 problem:\ntest_a.py:2: ");
    lacks(&after("mv src/pkg pkg"), "problem");
    lacks(&after("cd src/pkg; mkdir util; mv util.py util/__init__.py"), "problem");
}

#[cfg(target_os = "linux")]
#[test]
fn a_compiler_that_was_slow_once_is_said_to_be_skipped_and_is_tried_again() {
    let world = with_halting_compiler();
    let warm = world.read("node_modules/.bin/tsc");
    let cold = warm.replacen('\n', "\n[ -e cache ] || { touch cache; exec sleep 900; }\n", 1);
    world.write("node_modules/.bin/tsc", cold);
    let [skipped, checked] =
        results(&world, [edit("a.ts", "let", "var"), edit("a.ts", "right", "wrong")]);
    holds(&skipped, "[Self-check skipped: tsc took more than 8 s");
    holds(&checked, "1 problem:\na.ts:1: tsc: wrong type");
}

#[test]
fn verify_is_told_that_an_agent_runs_it() {
    let world = World::new();
    world.write("~/.clyde/settings.toml", "verify = 'echo by $AI_AGENT.; false'\nattempts = 2");
    let replies = [call("Write", write("a.txt", "a").1), say("done"), say("done"), say("done")];
    world.chat("start --yolo -p go", replies);
    holds(&world.model.last_request().text(), "by clyde.");
}

/// A stand-in for tsc that, like most compilers, says nothing more once a type is wrong.
#[cfg(target_os = "linux")]
fn with_halting_compiler() -> World {
    let world = World::new();
    let compiler = "#!/bin/sh\ngrep -q wrong a.ts && echo 'a.ts(1,1): wrong type' && exit\n\
        sed 's/^/b.ts(1,1): unused /' b.ts\n";
    world.write("node_modules/.bin/tsc", compiler);
    world.sh("chmod +x node_modules/.bin/tsc; echo {} > tsconfig.json; echo old > b.ts");
    world.write("a.ts", "let right;\n");
    world
}

#[cfg(target_os = "linux")]
#[test]
fn an_old_problem_that_a_new_one_hid_is_not_new_when_it_is_back() {
    let [broken, _, mended] = results(
        &with_halting_compiler(),
        [
            edit("a.ts", "right", "wrong"),
            edit("a.ts", "let", "var"),
            edit("a.ts", "wrong", "right"),
        ],
    );
    holds(&broken, "wrong type");
    lacks(&mended, "problem");
}

#[cfg(target_os = "linux")]
#[test]
fn a_problem_that_an_old_error_hid_is_not_laid_to_the_model() {
    let world = with_halting_compiler();
    world.write("a.ts", "let wrong;\n");
    let [mended] = results(&world, [edit("a.ts", "wrong", "right")]);
    lacks(&mended, "introduced");
    holds(&mended, "may have hidden 1 problem:\nb.ts:1: tsc: unused old");
}

#[cfg(target_os = "linux")]
#[test]
fn a_hook_that_blocks_the_compiler_for_bash_blocks_it_as_a_check() {
    for (blocked, is_run) in [("tsc", false), ("cargo", true)] {
        let world = with_halting_compiler();
        let hooks =
            [json!({"type": "command", "command": format!("! grep -q bin/{blocked} || exit 2")})];
        let settings = json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": hooks}]}});
        world.write("~/.clyde/settings.json", settings.to_string());
        let [result] = results(&world, [edit("a.ts", "right", "wrong")]);
        assert_eq!(result.contains("wrong type"), is_run, "{result}");
    }
}

#[test]
fn what_git_brings_is_not_checked_however_the_command_is_written() {
    let world = World::new();
    world.sh("echo 'def (' > a.py; git add .; git commit -qm more; echo > a.py");
    let commands = ["git -C . checkout a.py", "echo git reset; echo 'def (' > b.py"];
    let [brought, own] = results(&world, commands.map(|it| ("Bash", json!({"command": it}))));
    lacks(&brought, "syntax");
    holds(&own, "b.py:1: syntax error");
}

#[cfg(target_os = "linux")]
#[test]
fn what_the_user_breaks_between_turns_is_not_laid_to_the_model() {
    let world = with_halting_compiler();
    let (step, other) = (|old, new| call("Edit", edit("a.ts", old, new).1), world.path("b.ts"));
    world.model.respond_with(move |request| match request.results().len() {
        0 => step("let", "var"),
        1 if request.text().contains("second turn") => {
            std::fs::write(&other, "old\ntheirs\n").unwrap();
            step("var", "let")
        }
        _ => say("done"),
    });
    crate::support::Run::with_stdin(&mut world.command("start --yolo"), "go\nsecond turn\n").ok();
    assert_eq!(world.model.last_request().results()[1], "Changed a.ts: 1 replacement.");
}

#[test]
fn verify_runs_when_the_model_stops_after_a_change_and_a_failure_goes_back() {
    let world = World::new();
    world.write(
        "~/.clyde/settings.toml",
        "verify = 'grep right a.txt || ! echo not-yet'\nattempts = '2'",
    );
    let looks = call("Bash", json!({"command": "touch $TMPDIR/elsewhere"}));
    world.chat("start --yolo -p look", [looks, say("seen")]).ok().prints("seen");
    let put = |text| call("Write", write("a.txt", text).1);
    world
        .chat("start --yolo -p go", [put("wrong"), say("done"), put("right"), say("mended")])
        .ok()
        .prints("mended");
    holds(&world.model.last_request().text(), "Its output:\n\nnot-yet");
}

#[test]
fn the_rest_of_what_verify_printed_can_be_read() {
    let world = World::new();
    world.write("~/.clyde/settings.toml", "verify = 'test -e b || ! seq 50000'");
    world.model.respond_with(|request| {
        let text = request.text();
        match (request.results().len(), text.find("Grep output:")) {
            (0, _) => call("Write", write("a", "").1),
            (1, Some(at)) => call("Write", write("b", "").1)
                .and_call("Grep", json!({"pattern": "^25000$", "path": text[at + 5..][..13]})),
            _ => say("done"),
        }
    });
    world.run("start --yolo -p go").ok();
    assert_eq!(world.model.last_request().last_result(), "25000:25000");
}
