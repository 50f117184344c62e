//! What the window holds at the start, and what becomes of old results.

use serde_json::json;

use crate::support::{Reply, Request, Run, World, call, say};
use crate::tools::{holds, lacks, results};

fn bash(command: &str) -> Reply {
    call("Bash", json!({"command": command}))
}

fn hundred_lines() -> String {
    (1..=100).map(|it| format!("this is line {it}\n")).collect()
}

fn with_window(tokens: u64) -> World {
    let world = World::new();
    let settings =
        format!("model = 'anthropic:small'\nmodels.'anthropic:small'.contextWindow = {tokens}");
    world.write("~/.clyde/settings.toml", settings);
    world
}

#[test]
fn the_first_request_has_the_listing_and_the_status_within_bounds() {
    let world = World::new();
    world.sh("mkdir src; echo '*.log' > .gitignore; echo a | tee src/{same,changed,gone} > /dev/null
        git add .; git commit -qm more; touch src/same src/new a.log .env; echo b > src/changed; rm src/gone");
    world.write("src/stale/only/ignored.log", "");
    world.write("src/young/deep/file", "");
    world.chat("start -p go", [say("done")]).ok();
    let text = world.model.last_request().text();
    holds(&text, "at the start: README.md, a.log, src/, .gitignore\n");
    holds(&text, "at the start: M src/changed, D src/gone, ?? src/new, ?? src/young/\n");
    (0..300).for_each(|number| world.write(&format!("a-file-with-a-long-name-{number}"), ""));
    world.chat("start -p go", [say("done")]).ok();
    assert!(world.model.last_request().size <= 9_000, "{}", world.model.last_request().size);
}

#[test]
fn the_first_request_stays_small_where_the_tools_that_ask_are_offered() {
    let world = World::new();
    (0..300).for_each(|number| world.write(&format!("file-{number}"), ""));
    world.converse("start", &["go"], [say("done")]).ok();
    let request = world.model.last_request();
    assert!(request.tool_names().contains(&"AskUserQuestion".into()));
    assert!(request.size <= 9_000, "{}", request.size);
}

#[test]
fn in_a_large_repository_the_status_follows_from_git() {
    let world = World::new();
    world.sh("mkdir src; touch src/{1..1200}; git add .; git commit -qm more; echo a > src/7");
    world.model.respond_with(|request| match request.text().contains("M src/7") {
        true => say("done"),
        false => bash("sleep 0.05"),
    });
    world.run("start --yolo --max-turns 600 -p go").ok().prints("done");
}

#[test]
fn in_a_large_repository_git_is_asked_while_the_user_types() {
    let world = World::new();
    world.sh("mkdir d{1..200}; touch d{1..200}/a; git add .; git commit -qm more");
    let git = r#"#!/bin/sh
        case "$*" in *" status "*) touch "$TMPDIR/asked"; esac
        PATH=${PATH#*:} exec git "$@""#;
    world.write("~/bin/git", git);
    world.sh("chmod +x ~/bin/git");
    let path = format!("{}:/usr/bin:/bin", world.path("~/bin").display());
    let wait = r#"!for _ in $(seq 400); do [ -e "$TMPDIR/asked" ] || sleep 0.05; done"#;
    Run::with_stdin(world.command("start").env("PATH", path), format!("{wait}\n")).ok();
    assert!(world.tmp.join("asked").exists() && world.model.requests().is_empty());
}

/// A repository whose own settings name programs, and whose file `a` git has to compare.
fn with_programs_for_git() -> World {
    let world = World::new();
    world.sh("mkdir src; touch src/{1..1200}; echo a > a; echo '* filter=o=wn' > .gitattributes
        git add .; git commit -qm more; echo b > a; git config core.fsmonitor 'touch ran; false'
        git config filter.o=wn.clean 'touch ran; cat'; git config filter.o=wn.required true");
    world
}

#[test]
fn asking_for_the_status_runs_no_program_of_the_repository() {
    let world = with_programs_for_git();
    world.model.respond_with(|request| match request.text().contains("M a") {
        true => say("done"),
        false => bash("sleep 0.05"),
    });
    world.run("start --max-turns 200 -p go").ok().prints("done");
    assert!(!world.path("ran").exists());
}

#[test]
fn tracing_a_line_and_judging_a_removal_run_no_program_of_the_repository() {
    let world = with_programs_for_git();
    world.run("why a:1").ok();
    assert!(!world.path("ran").exists());
    world.sh("truncate -s 999M src/large; touch -d @7 src/1");
    world.chat("start --accept-edits -p go", [bash("rm -r src"), say("done")]);
    assert!(!world.path("ran").exists());
}

#[test]
fn lines_that_are_still_in_the_window_are_not_sent_again() {
    let world = World::new();
    world.write("a.txt", hundred_lines());
    let read = || ("Read", json!({"file_path": "a.txt"}));
    let part = ("Read", json!({"file_path": "a.txt", "offset": 11, "limit": 50}));
    let shorten = ("Bash", json!({"command": "head -90 a.txt > b; mv b a.txt"}));
    let [_, again, part, _, shorter] = results(&world, [read(), read(), part, shorten, read()]);
    assert_eq!(again, "[Lines 1-100 are unchanged since you read them above.]");
    holds(&part, "[Lines 11-60 are unchanged");
    holds(&shorter, "90\tthis is line 90");
}

#[test]
fn a_file_that_is_read_after_a_change_shows_the_lines_around_it() {
    let world = World::new();
    world.write("a.txt", hundred_lines());
    let read = || ("Read", json!({"file_path": "a.txt"}));
    let change = |line: &str| {
        ("Bash", json!({"command": format!("sed '50s/.*/{line}/' a.txt > b; mv b a.txt")}))
    };
    let [_, _, changed, _, back] =
        results(&world, [read(), change("new"), read(), change("this is line 50"), read()]);
    holds(&changed, "[Lines 1-46 are unchanged since you read them above.]\n47\t");
    holds(&changed, "\n50\tnew\n");
    holds(&changed, "53\n[Lines 54-100 are unchanged");
    holds(&back, "\n50\tthis is line 50\n");
}

#[test]
fn a_read_is_compared_with_the_latest_one_however_that_was_made() {
    let world = World::new();
    world.write("a.txt", hundred_lines());
    let set =
        |line: &str| json!({"command": format!("sed '50s/.*/{line}/' a.txt > b; mv b a.txt")});
    let (read, back) = (json!({"file_path": "a.txt"}), set("this is line 50"));
    let replies = [
        call("Read", read.clone()),
        call("Bash", set("new")),
        call("read_file", json!({"path": world.path("a.txt")})),
        call("Bash", back.clone()),
        call("Read", read.clone()),
        call("Bash", set("new"))
            .and_call("Read", read.clone())
            .and_call("Bash", back)
            .and_call("Read", read),
        say("done"),
    ];
    world.chat("start --yolo -p go", replies).ok();
    let results = world.model.last_request().results();
    holds(&results[4], "\n50\tthis is line 50\n");
    holds(&results[8], "\n50\tthis is line 50\n");
}

#[test]
fn a_search_leaves_out_the_context_that_was_just_read() {
    let world = World::new();
    world.write("a.txt", hundred_lines());
    world.write("b.txt", hundred_lines());
    let search = |path| ("Grep", json!({"pattern": "line 50", "path": path, "-C": 9}));
    let change = ("Bash", json!({"command": "sed '52s/.*/new/' a.txt > c; mv c a.txt"}));
    let read = ("Read", json!({"file_path": "a.txt"}));
    let [_, _, one, both] = results(&world, [read, change, search("a.txt"), search(".")]);
    assert_eq!(one, "50:this is line 50\n52-new\n[Context that you have read above is left out.]");
    holds(&both, "a.txt:\n50:this is line 50\n52-new\nb.txt:\n41-this is line 41\n");
}

#[test]
fn a_long_page_numbers_every_fifth_line_unless_its_text_could_pass_for_numbers() {
    let world = World::new();
    world.write("a.txt", hundred_lines());
    world.write("a.yml", hundred_lines() + "200: fine\n");
    let part = ("Read", json!({"file_path": "a.txt", "offset": 9, "limit": 50}));
    let [part, alike] = results(&world, [part, ("Read", json!({"file_path": "a.yml"}))]);
    assert!(part.starts_with("9:this is line 9\n10:this is line 10\nthis is line 11\n"), "{part}");
    holds(&part, "\nthis is line 57\n58:this is line 58\n[Lines 9-58 of 100.");
    holds(&alike, "\n99\tthis is line 99\n100\tthis is line 100\n101\t200: fine");
}

#[test]
fn a_line_that_is_cut_is_not_called_unchanged() {
    let world = World::new();
    world.write("a.txt", format!("{}A\n{}", "x".repeat(3_000), hundred_lines()));
    let read = || ("Read", json!({"file_path": "a.txt"}));
    let change = ("Bash", json!({"command": "tr A B < a.txt > b; mv b a.txt"}));
    let [_, _, again] = results(&world, [read(), change, read()]);
    assert!(again.starts_with("1\txxx"), "{again}");
    holds(&again, "[Lines 5-101 are unchanged");
}

/// Two replies that each read `a.txt` and run the same failing tests.
fn same_work_twice(world: &World) -> [Reply; 2] {
    world.write("a.txt", hundred_lines());
    let tests = "seq -f '--- FAIL: Test%g (0.00s)' 90";
    [(); 2].map(|()| {
        let read = bash(tests).and_call("Read", json!({"file_path": "a.txt"}));
        read.and_call("Grep", json!({"pattern": "line 50", "path": "a.txt", "-C": 9}))
    })
}

#[track_caller]
fn assert_notes_point_nowhere(text: &str) {
    holds(text, "[Lines 1-100 are left out. Read them again");
    holds(text, "Test1\n[… 88 more lines]\n");
    holds(text, "[Some context is left out.");
    lacks(text, "read them above");
    lacks(text, "have read above");
}

#[test]
fn no_note_points_at_a_result_that_was_summarised() {
    let world = World::new();
    let [first, second] = same_work_twice(&world);
    world.model.respond_to_side_with(|_| say("summary-text"));
    let replies = [first, say("a"), second, say("b")];
    world.converse("start work --yolo", &["one", "two", "/compact"], replies).ok();
    world.chat("resume work -p three", [say("c")]).ok();
    assert_notes_point_nowhere(&world.model.last_request().text());
}

#[test]
fn no_note_points_at_a_result_that_was_cleared() {
    let world = with_window(60_000);
    let rounds = (0..40).map(|it| bash(&format!("seq {it}000000 {it}000500")));
    let replies = same_work_twice(&world).into_iter().chain(rounds).chain([say("done")]);
    world.chat("start --yolo -p go", replies).ok();
    assert_notes_point_nowhere(&world.model.last_request().text());
}

#[test]
fn what_is_staged_follows_from_git_and_no_request_waits_for_it() {
    let world = World::new();
    world.sh("echo a > a; echo b >> README.md; git add .; echo c >> a");
    // This git is slow to tell of changes until the model's first command has run.
    let git = r#"#!/bin/sh
        case "$*" in *" status "* | *" --cached "*)
            for _ in $(seq 400); do [ -e "$TMPDIR/go" ] || sleep 0.05; done
        esac
        PATH=${PATH#*:} exec git "$@""#;
    world.write("~/bin/git", git);
    world.sh("chmod +x ~/bin/git");
    let (told, go) = (
        "untracked at the start: M a\nStaged at the start: M README.md, A a\n",
        world.tmp.join("go"),
    );
    world.model.respond_with(move |request| match request.text().contains(told) {
        true => say("done"),
        false => bash(&format!("touch {}; sleep 0.05", go.display())),
    });
    let path = format!("{}:/usr/bin:/bin", world.path("~/bin").display());
    Run::of(world.command("start --yolo --max-turns 600 -p go").env("PATH", path)).ok();
    holds(&world.model.requests()[0].text(), "Some changes may be staged.");
    holds(&world.model.last_request().text(), told);
}

#[test]
fn old_results_are_cleared_in_few_breaks_and_can_be_read_after_a_resume() {
    let world = with_window(60_000);
    let rounds = (0..40).map(|it| bash(&format!("seq {it}000000 {it}000500")).thinking("hm"));
    world.chat("start work --yolo -p go", rounds.chain([say("done")])).ok();
    let requests = world.model.requests();
    let breaks = requests.windows(2).filter(|pair| !pair[1].extends(&pair[0])).count();
    assert!((1..=2).contains(&breaks) && world.model.side_requests().is_empty(), "{breaks}");
    let cleared = |request: &Request| request.text().matches("[Cleared").count();
    let clearings = requests.windows(2).filter(|pair| cleared(&pair[1]) > cleared(&pair[0]));
    assert_eq!(clearings.count(), breaks);
    let (last, results) = (world.model.last_request(), world.model.last_request().results());
    holds(&results[1], "[Cleared to save room: 501 lines from Bash seq 1000000 1000500.");
    holds(&results[39], "39000250");
    let name = &results[1][results[1].find("output:").unwrap()..][..13];
    let recall = call("Grep", json!({"pattern": "0250", "path": name}));
    world.chat("resume work -p more", [recall, say("done")]).ok();
    assert!(world.model.last_request().extends(&last));
    assert_eq!(world.model.last_request().last_result(), "251:1000250");
}

#[test]
fn a_summary_knows_the_kept_turns_and_is_made_from_the_originals() {
    let world = World::new();
    world.write("a.py", format!("{0}def in_hand(): pass\n{0}", "import os\n".repeat(400)));
    let first = [
        call("TodoWrite", json!({"todos": [{"content": "todo-text", "status": "pending"}]})),
        call("Read", json!({"file_path": "a.py"})),
        call(
            "Bash",
            json!({"command": "sleep 900", "description": "job-title", "run_in_background": true}),
        ),
        say("first-answer"),
        call("Write", json!({"file_path": "kept.txt", "content": "a"})),
        say("second-answer"),
        say("third-answer"),
        say("fourth-answer"),
    ];
    world.model.respond_to_side_with(|_| say("summary-text"));
    let typed = ["one", "two", "/compact", "three", "/compact", "four"];
    world.converse("start work --yolo", &typed, first).ok();
    let [earlier, later] = world.model.side_requests().try_into().ok().unwrap();
    let earlier = earlier.text();
    let (record, kept) = earlier.split_once("<kept>").unwrap();
    holds(record, "def in_hand");
    holds(kept, "kept.txt");
    holds(&later.text(), "first-answer");
    lacks(&later.text(), "summary-text");
    let last = world.model.last_request().text();
    for restated in ["- [pending] todo-text", "- job-1: job-title", "changed:\n- kept.txt"] {
        holds(&last, restated);
    }
}
