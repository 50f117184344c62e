//! What a rewind takes back, and how it is asked for.

use serde_json::json;

use super::{bash, messages, tree, turn, write};
use crate::support::{World, call, say};

fn three_turns() -> World {
    let world = World::new();
    turn(&world, "s", "one", [write("a.txt", "1\n")]);
    turn(&world, "s", "two", [bash("echo 2 >> a.txt; echo b > b.txt")]);
    turn(&world, "s", "three", [write("a.txt", "3\n"), bash("rm README.md")]);
    world
}

#[test]
fn the_last_message_is_the_default() {
    let world = three_turns();
    world.run("rewind s --yes").ok().prints("change a.txt").prints("create README.md");
    assert_eq!([world.read("a.txt"), world.read("README.md")], ["1\n2\n", "# Demo\n"]);
    turn(&world, "s", "four", []);
    let sent = world.model.last_request().text();
    assert!(sent.contains("two"));
    assert_eq!(messages(&world, "s"), ["one", "two", "four"]);
    assert!(!sent.contains("three"), "{sent}");
}

#[test]
fn a_rewind_is_undone_and_redone() {
    let world = three_turns();
    let latest = tree(&world.project);
    world.run("rewind s --to 1 --yes").ok();
    let first = tree(&world.project);
    assert_eq!(world.sh("git status --porcelain"), "");
    assert!(messages(&world, "s").is_empty());
    world.run("rewind s --undo --yes").ok().prints("bring back 3 messages");
    assert_eq!((tree(&world.project), messages(&world, "s").len()), (latest, 3));
    world.run("rewind s --undo --yes").ok();
    assert_eq!(tree(&world.project), first);
}

#[test]
fn undo_goes_back_through_several_rewinds_and_redo_forth() {
    let world = three_turns();
    let state = || (tree(&world.project), messages(&world, "s"));
    let mut states = vec![state()];
    for _ in 0..3 {
        world.run("rewind s --yes").ok();
        states.push(state());
    }
    for earlier in states.iter().rev().skip(1) {
        world.run("rewind s --undo --yes").ok().says("--redo");
        assert_eq!(state(), *earlier);
    }
    for later in &states[1..] {
        world.run("rewind s --redo --yes").ok();
        assert_eq!(state(), *later);
    }
    world.run("rewind s --redo --yes").exits(1).says("no undo");
}

#[test]
fn files_alone_go_back_and_the_model_is_told() {
    let world = three_turns();
    world.run("rewind s --to 2 --files --yes").ok();
    assert_eq!(world.read("a.txt"), "1\n");
    turn(&world, "s", "four", []);
    assert_eq!(messages(&world, "s").len(), 4);
    let sent = world.model.last_request().text();
    assert!(sent.contains("put these files back") && sent.contains("b.txt"), "{sent}");
}

#[test]
fn the_conversation_alone_goes_back_and_its_files_can_follow_later() {
    let world = three_turns();
    world.run("rewind s --to 2 --conversation --yes").ok();
    assert_eq!((world.read("a.txt"), messages(&world, "s")), ("3\n".into(), vec!["one".into()]));
    world.run("rewind s --yes").ok();
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn nothing_changes_without_a_yes() {
    let world = three_turns();
    let before = tree(&world.project);
    world.run("rewind s").exits(2).prints("change a.txt").says("--yes");
    let plan = world.run("rewind s --to 2 --dry-run --json").ok().json();
    assert_eq!(plan["messagesRemoved"], 2);
    assert_eq!(plan["files"][2], json!({"path": "b.txt", "action": "delete"}));
    assert_eq!((tree(&world.project), messages(&world, "s").len()), (before, 3));
}

#[test]
fn bad_requests_name_the_way_out() {
    let world = three_turns();
    world.run("rewind s --to 0 --yes").exits(2).says("from 1 to 3");
    world.run("rewind s --to 4 --yes").exits(2).says("from 1 to 3");
    world.run("rewind s --undo --yes").exits(1).says("no rewind or merge to undo");
    world.run("rewind s --files --conversation").exits(2);
}

#[test]
fn the_list_names_the_files_of_each_message() {
    let points = three_turns().run("rewind s --list --json").ok().json();
    assert_eq!(points[1], json!({"number": 2, "text": "two", "files": ["a.txt", "b.txt"]}));
}

#[test]
fn it_works_across_a_compaction() {
    let world = three_turns();
    world.model.script_side([say("A digest of it all.")]);
    world.run("resume s -p /compact").ok();
    turn(&world, "s", "four", [bash("echo 4 > a.txt")]);
    assert!(world.model.last_request().text().contains("A digest"));
    world.run("rewind s --to 2 --yes").ok();
    turn(&world, "s", "five", []);
    assert_eq!(world.read("a.txt"), "1\n");
    assert!(!world.model.last_request().text().contains("A digest"));
}

#[test]
fn it_covers_what_a_sub_agent_did() {
    let world = World::new();
    let errand = call("Agent", json!({"description": "make", "prompt": "Make a file."}));
    turn(&world, "s", "one", [errand, bash("echo x > made.txt"), say("Made.")]);
    assert!(world.path("made.txt").exists());
    world.run("rewind s --yes").ok();
    assert!(!world.path("made.txt").exists());
}

#[test]
fn a_fork_rewinds_the_messages_that_it_inherited_one_by_one() {
    let world = three_turns();
    world.chat("fork s f -p four", [say("Done.")]).ok();
    for _ in 0..4 {
        let rewound = world.run("rewind f --yes").ok();
        assert!(!rewound.stdout.contains("Left alone"), "{}", rewound.stdout);
    }
    assert_eq!(world.sh("git status --porcelain"), "");
    assert_eq!(messages(&world, "s").len(), 3);
}

#[test]
fn a_change_to_what_is_ignored_neither_creates_nor_deletes_anything() {
    let world = World::new();
    world
        .sh("echo private > .gitignore; mkdir private notes; echo k > private/k; echo n > notes/n");
    let before = tree(&world.project);
    turn(&world, "s", "one", [bash("echo notes > .gitignore; echo changed > notes/n")]);
    world.run("rewind s --yes").ok();
    assert_eq!(tree(&world.project), before);
}

#[test]
fn a_file_outside_the_project_is_covered_for_editing_tools() {
    let world = World::new();
    let outside = world.root.join("elsewhere/new/file.txt");
    world.sh("mkdir ../elsewhere");
    let calls = [write(outside.to_str().unwrap(), "x"), say("Done.")];
    world.chat("start s --accept-edits --add-dir ../elsewhere -p one", calls).ok();
    assert!(outside.exists(), "{}", world.model.last_request().last_result());
    world.run("rewind s --yes").ok();
    assert!(!world.root.join("elsewhere/new").exists());
}

#[test]
fn git_is_left_as_it_was_and_none_of_its_programs_run() {
    let world = World::new();
    world.sh(
        "echo s >> README.md; git stash -q; echo staged > a.txt; git add a.txt; echo more >> a.txt",
    );
    world.sh("git config core.fsmonitor 'touch ../ran; false'; git config filter.f.clean 'touch ../ran; cat'");
    world.write(".gitattributes", "* filter=f\n");
    let git = tree(&world.path(".git/"));
    turn(&world, "s", "one", [bash("rm a.txt README.md")]);
    world.run("diff s").ok().prints("-# Demo");
    world.run("rewind s --yes").ok();
    assert_eq!(world.read("a.txt"), "staged\nmore\n");
    assert!(git.contains_key(std::path::Path::new("index")));
    assert_eq!(tree(&world.path(".git/")), git);
    assert!(!world.root.join("ran").exists());
}
