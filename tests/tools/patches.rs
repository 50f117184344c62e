//! `apply_patch`, which stands for ordinary calls.

use serde_json::{Value, json};

use super::{holds, results, results_of};
use crate::support::{World, call, say};

const UNAPPLIED: &str = "No part of the patch was applied.";

fn patch(body: &str) -> (&'static str, Value) {
    ("apply_patch", json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch\n")}))
}

#[test]
fn gpt_models_get_it_in_place_of_edit() {
    let world = World::new();
    for (model, editor, other) in
        [("gpt-5.2", "apply_patch", "Edit"), ("small", "Edit", "apply_patch")]
    {
        world.chat(&format!("start --model anthropic:{model} -p go"), [say("done")]).ok();
        let request = world.model.last_request();
        let has = |name: &str| request.tool_names().contains(&name.into());
        assert!(has(editor) && !has(other) && request.size <= 9_000, "{}", request.size);
        holds(&request.system(), &format!("Read, {editor}, Glob"));
    }
}

#[test]
fn it_adds_changes_moves_and_deletes_and_a_rewind_takes_all_back() {
    let world = World::new();
    let twins = "def a():\r\n    x = 1\r\n\r\ndef b():\r\n    x = 1 \r\n    return x";
    world.write("a.py", twins);
    world.write("old name.txt", "one\n");
    let body = "*** Update File: a.py\n@@ def b():\n-    x = 1\n+    x = 2\n@@\n-    return x\n+    return -x\n\
        *** End of File\n*** Add File: new/b.txt\n+b\n+\n*** Delete File: README.md\n\
        *** Update File: old name.txt\n*** Move to: moved/c.txt\n@@\n+two";
    let [result] = results_of(&world, "start work --yolo", [patch(body)]);
    holds(&result, "Deleted README.md.");
    assert_eq!(
        world.read("a.py"),
        "def a():\r\n    x = 1\r\n\r\ndef b():\r\n    x = 2\r\n    return -x"
    );
    assert_eq!([world.read("new/b.txt"), world.read("moved/c.txt")], ["b\n\n", "one\ntwo\n"]);
    assert!(!world.path("README.md").exists() && !world.path("old name.txt").exists());
    world.run("rewind work --yes").ok();
    assert_eq!(world.read("a.py"), twins);
    assert_eq!(world.sh("git status --porcelain"), "?? a.py\n?? \"old name.txt\"\n");
}

#[test]
fn a_patch_that_is_given_as_a_command_is_applied_under_the_same_rules() {
    let world = World::new();
    let command = |file: &str, after: &str| {
        let patch = format!("*** Begin Patch\n*** Add File: {file}\n+$a\n*** End Patch");
        ("Bash", json!({"command": format!("apply_patch <<'EOF'\n{patch}\nEOF\n{after}")}))
    };
    let calls = [command("a", ""), command("locked", ""), command("b", "echo more")];
    let [_, denied, longer] =
        results_of(&world, "incognito --yolo --disallowed-tools 'Edit(locked)'", calls);
    assert_eq!(world.read("a"), "$a\n");
    holds(&denied, "Denied");
    holds(&longer, "not found\nmore");
    assert!(!world.path("locked").exists() && !world.path("b").exists());
}

#[test]
fn a_hunk_that_fits_twice_says_where_it_went() {
    let world = World::new();
    world.write("a.txt", "one\nsame\ntwo\nsame\n");
    let hunk = |body: &str| patch(&format!("*** Update File: a.txt\n{body}"));
    let [unsure, sure] = results(&world, [hunk("@@\n-same\n+first"), hunk("@@\n-same\n+last")]);
    holds(&unsure, "1 replacement. A hunk went to line 2, though it also fits further down.");
    assert_eq!(sure, "Changed a.txt: 1 replacement.");
}

#[test]
fn rules_and_hooks_for_edit_hold_and_a_denial_stops_all_of_it() {
    let world = World::new();
    let hook = json!({"matcher": "Edit", "hooks": [{"type": "command", "command": "! grep -q forbidden || exit 2"}]});
    let settings =
        json!({"permissions": {"deny": ["Edit(locked.txt)"]}, "hooks": {"PreToolUse": [hook]}});
    world.write("~/.clyde/settings.json", settings.to_string());
    world.write("locked.txt", "a\n");
    let [ruled, removed, hooked, missed, broken] = results(
        &world,
        [
            patch("*** Add File: 1\n+1\n*** Update File: locked.txt\n-a\n+b\n*** Add File: 2\n+2"),
            patch("*** Delete File: locked.txt"),
            patch("*** Add File: 4\n+4\n*** Update File: README.md\n-# Demo\n+forbidden"),
            patch("*** Update File: README.md\n-#  Demo\n+b"),
            patch("*** Add File: 3\n+3\n*** Update File: README.md\nno mark"),
        ],
    );
    assert!(ruled.starts_with("Denied") && ruled.ends_with(UNAPPLIED), "{ruled}");
    holds(&removed, "Denied");
    holds(&hooked, "a hook blocked it");
    holds(&missed, "Exactly:\n# Demo");
    holds(&broken, "Nothing was changed");
    assert_eq!(world.sh("git status --porcelain; cat locked.txt"), "?? locked.txt\na\n");
}

#[test]
fn a_part_that_cannot_apply_leaves_every_file_as_it_was() {
    let world = World::new();
    world.sh("echo a > a; echo b > b; git add .; git commit -qm more");
    let after_a = |rest: &str| patch(&format!("*** Update File: a\n-a\n+new\n{rest}"));
    let [missed, gone, taken] = results(
        &world,
        [
            after_a("*** Update File: b\n-other\n+new"),
            after_a("*** Delete File: c"),
            after_a("*** Update File: README.md\n*** Move to: b"),
        ],
    );
    holds(&missed, UNAPPLIED);
    holds(&gone, "c does not exist");
    holds(&taken, "b exists");
    assert_eq!(world.sh("git status --porcelain"), "");
    let chain =
        "*** Delete File: b\n*** Update File: a\n*** Move to: b\n*** Update File: b\n-a\n+c";
    results(&world, [patch(chain)]);
    assert_eq!(world.read("b"), "c\n");
}

#[test]
fn every_file_that_does_not_fit_is_named() {
    let world = World::new();
    world.sh("echo a > a; echo b > b; echo c > c");
    let parts = "*** Update File: a\n-x\n+new\n*** Update File: b\n-b\n+new
*** Update File: c\n-y\n+new\n*** Delete File: d";
    let [refused] = results(&world, [patch(parts)]);
    for words in ["a was not changed", "c was not changed", "d does not exist", UNAPPLIED] {
        holds(&refused, words);
    }
    assert_eq!(world.read("b"), "b\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_is_changed_and_moved_is_checked_at_its_new_place() {
    let world = World::new();
    world.write("a.py", "f(1)\n");
    let [moved] = results(&world, [patch("*** Update File: a.py\n*** Move to: b.py\n-f(1)\n+f(1")]);
    holds(&moved, "b.py:1: syntax error");
}

#[test]
fn a_part_that_depends_on_an_earlier_one_is_tried_before_anything_changes() {
    let world = World::new();
    world.sh("echo a > a; mkdir d; touch d/e; ln -s d link; git add .; git commit -qm more");
    let after_a = |rest: &str| patch(&format!("*** Update File: a\n-a\n+new\n{rest}"));
    let calls = [
        after_a("*** Update File: a\n-a\n+newer"),
        after_a("*** Update File: a\n*** Move to: b\n*** Update File: b\n-other\n+newer"),
        after_a("*** Update File: README.md\n*** Move to: d/e/f"),
        after_a("*** Delete File: d"),
        after_a("*** Update File: link\n*** Move to: b\n*** Add File: b/new\n+new"),
    ];
    results(&world, calls).iter().for_each(|result| holds(result, UNAPPLIED));
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn every_file_is_put_to_the_user_before_any_changes() {
    let world = World::new();
    let body =
        "*** Add File: a\n+a\n*** Update File: a\n-a\n+b\n*** Update File: README.md\n-# Demo\n+b";
    let apply = || call("apply_patch", patch(body).1);
    world.converse("start", &["go", "y", "y", "n"], [apply(), say("done")]).ok();
    assert_eq!(world.sh("git status --porcelain"), "");
    world.converse("start", &["go", "y", "y", "y"], [apply(), say("done")]).ok();
    assert_eq!([world.read("a"), world.read("README.md")], ["b\n"; 2]);
}
