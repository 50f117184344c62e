//! Calls that are not quite right, but whose meaning is plain, cost no round.

use serde_json::json;

use super::{holds, lacks, results, results_of};
use crate::support::{Reply, World, call, say};

#[test]
fn other_names_and_types_are_taken_for_every_tool() {
    let world = World::new();
    let edits = json!([{"oldText": "one", "newText": 1}]).to_string();
    let [_, _, read, ran, listed, saved] = results(
        &world,
        [
            ("write_file", json!({"path": "a.txt", "contents": "one\ntwo\n"})),
            ("MultiEdit", json!({"filePath": "a.txt", "edits": edits, "replace_all": null})),
            ("read", json!({"file_path": "a.txt", "offset": "", "limit": 1.0})),
            (
                "Bash",
                json!({"cmd": ["echo", "a  b"], "timeout": "9000", "run_in_background": "False"}),
            ),
            ("Grep", json!({"query": "TWO", "i": "true", "output_mode": "filesWithMatches"})),
            ("TodoWrite", json!({"todos": {"content": "a", "status": "In progress"}})),
        ],
    );
    holds(&read, "1\t1\n[Lines 1-1 of 2.");
    assert_eq!([ran, listed, saved], ["a  b", "a.txt", "Saved: 0 of 1 done."]);
}

#[test]
fn a_range_of_lines_and_a_glob_in_a_path_are_taken() {
    let world = World::new();
    world.sh("mkdir -p src/in; seq 9 | tee src/a.py src/b.md src/in/c.py > d.py");
    let grep = |pattern: &str, path: &str| ("Grep", json!({"pattern": pattern, "path": path}));
    let [ended, ranged, flat, deep, barred] = results(
        &world,
        [
            ("read_file", json!({"path": "d.py", "start_line": "3", "end_line": "4"})),
            ("view", json!({"path": "d.py", "view_range": [3, 4]})),
            grep("7", "src/*.py"),
            grep("7", "src/**/*.py"),
            grep(r"7\|8", "src"),
        ],
    );
    assert_eq!([ended, ranged], ["3\t3\n4\t4\n[Lines 3-4 of 9. Continue with offset 5.]"; 2]);
    assert_eq!([flat, deep], ["src/a.py", "src/a.py\nsrc/in/c.py"]);
    holds(&barred, "`|` separates alternatives");
}

#[test]
fn rules_judge_the_call_that_is_meant() {
    let line = "incognito --yolo --disallowed-tools 'Bash(touch:*)'";
    let world = World::new();
    let [denied] = results_of(&world, line, [("shell", json!({"cmd": ["touch", "a"]}))]);
    holds(&denied, "Denied");
    assert!(!world.path("a").exists());
}

#[test]
fn task_is_agent_and_explore_knows_that_it_only_reads() {
    let world = World::new();
    let replies = [
        call("Agent", json!({"prompt": "a", "subagent_type": "nobody"})),
        call("Task", json!({"prompt": "look", "subagent_type": "Explore"})),
        call("Bash", json!({"command": "rm README.md"})),
        say("seen"),
        say("done"),
    ];
    world.chat("start --yolo -p go", replies).ok();
    let [unknown, report] = world.model.last_request().results().try_into().unwrap();
    holds(&unknown, "general-purpose, Explore, Plan");
    holds(&report, "seen");
    let explorer = &world.model.requests()[3];
    holds(&explorer.system(), "You only read");
    holds(&explorer.last_result(), "Say in your report");
    assert!(!explorer.tool_names().iter().any(|name| name == "Write" || name == "Edit"));
}

#[test]
fn a_call_that_comes_twice_with_one_id_runs_once() {
    let world = World::new();
    let block = json!({"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}});
    let mut events =
        vec![json!({"type": "message_start", "message": {"usage": {"input_tokens": 1}}})];
    for (index, word) in ["one", "one", "two"].into_iter().enumerate() {
        let input = json!({"command": format!("echo {word} >> log")}).to_string();
        let delta = json!({"type": "input_json_delta", "partial_json": input});
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}));
    events.push(json!({"type": "message_stop"}));
    let body: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    world.chat("start --yolo -p go", [Reply::raw(&body), say("done")]).ok();
    assert_eq!(world.read("log"), "one\ntwo\n");
}

#[test]
fn with_nobody_to_ask_no_tool_that_asks_is_offered() {
    let world = World::new();
    world.chat("start -p go", [say("done")]).ok();
    let sent = world.model.last_request().body.to_string();
    lacks(&sent, "AskUserQuestion");
    lacks(&sent, "ExitPlanMode");
}

#[test]
fn an_edit_goes_on_after_a_command_but_a_write_does_not() {
    let world = World::new();
    world.write("a.txt", "one\ntwo\n");
    let [_, _, edited, all, written] = results(
        &world,
        [
            ("Read", json!({"file_path": "a.txt"})),
            ("Bash", json!({"command": "echo three >> a.txt"})),
            ("Edit", json!({"file_path": "a.txt", "old_string": "two", "new_string": "2"})),
            (
                "Edit",
                json!({"file_path": "a.txt", "old_string": "e", "new_string": "", "replace_all": true}),
            ),
            ("Write", json!({"file_path": "a.txt", "content": "one\n2\n"})),
        ],
    );
    holds(&edited, "Other parts have changed");
    [all, written].iter().for_each(|refused| holds(refused, "Read it again"));
    assert_eq!(world.read("a.txt"), "one\n2\nthree\n");
}

#[test]
fn what_cannot_be_seen_in_a_failed_match_is_spelled_out() {
    let world = World::new();
    world.write("a.md", "total\u{a0}cost is low\nit\u{2019}s a long way\nzero\u{200b}width here\nends here \nlast\n");
    let edit = |old| ("Edit", json!({"file_path": "a.md", "old_string": old, "new_string": "x"}));
    let sent = ["total cost is low", "it's a long way", "zerowidth here", "ends here\nlast"];
    let [space, quote, hidden, trailing] = results(&world, sent.map(edit));
    holds(&space, "Line 1 has U+00A0 (no-break space) where you sent 1 space.");
    holds(&quote, "U+2019 (curly quote) where you sent `'`");
    holds(&hidden, "U+200B (zero width) where you sent nothing");
    holds(&trailing, "Line 4 has 1 space where you sent nothing");
}

#[test]
fn searches_see_every_tracked_file_and_name_each_once() {
    let world = World::new();
    world.write(".gitignore", "gen/\n");
    for file in ["gen/kept.py", "gen/junk.py"] {
        world.write(file, "needle\nhay\nneedle\n");
    }
    world.write("crash.log", "a\0\0\nneedle\n");
    (0..11).for_each(|number| world.write(&format!("src/{number:x}.py"), ""));
    world.sh("git add -f gen/kept.py");
    let [files, lines, one, listed, shallow] = results(
        &world,
        [
            ("Grep", json!({"pattern": "needle"})),
            ("Grep", json!({"pattern": "needle", "glob": "*.py", "output_mode": "content"})),
            ("Grep", json!({"pattern": "hay", "path": "gen/kept.py"})),
            ("Glob", json!({"pattern": "**/*.py"})),
            ("Glob", json!({"pattern": "*.py"})),
        ],
    );
    assert!(files.starts_with("gen/kept.py\n[Skipped") && files.ends_with("crash.log]"), "{files}");
    assert_eq!([lines, one], ["gen/kept.py:\n1:needle\n3:needle", "2:hay"]);
    holds(&listed, "gen/kept.py\nsrc/{0,1,");
    holds(&shallow, "No files match");
}

#[test]
fn a_page_may_name_its_own_character_set() {
    let world = World::new();
    // These two bytes are one letter in UTF-8, and two in the set that the page names.
    let page = Reply::raw("<meta charset='windows-1252'><p>é</p>");
    world.model.serve("/page", page.header("content-type", "text/html"));
    let [page] = results(&world, [("WebFetch", json!({"url": world.model.url() + "/page"}))]);
    holds(&page, "Ã©");
}
