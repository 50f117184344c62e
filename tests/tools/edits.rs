use std::fs;
use std::os::unix::fs::MetadataExt;

use clyde::internals::tools::Document;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{holds, results, results_of};
use crate::support::{CLYDE, Run, World, call, say, seeded};

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("Write", json!({"file_path": path, "content": content}))
}

fn read(path: &str) -> (&'static str, Value) {
    ("Read", json!({"file_path": path}))
}

fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({"command": command}))
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn an_edit_keeps_every_byte_that_it_was_not_asked_to_change() {
    let wide = [
        ("\u{feff}😀\r\nb\r\n", u16::to_le_bytes as fn(_) -> _),
        ("\u{feff}😀\r\né\r\nc\r\n", u16::to_le_bytes),
    ];
    let [wide_before, wide_after] = wide.map(|(text, order)| utf16(text, order));
    let cases: [(&[u8], &str, &str, &[u8]); 9] = [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nnew\nB", b"a\r\nnew\r\nB\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nB\nc\nD", b"A\r\nB\nc\r\nD\n"),
        (b"a\nb\r\nc\r\n", "c", "c\nd", b"a\nb\r\nc\r\nd\r\n"),
        (b"\xEF\xBB\xBFa\nb", "a", "x", b"\xEF\xBB\xBFx\nb"),
        (b"caf\xE9 = 1\n\xFF\n", "1", "2", b"caf\xE9 = 2\n\xFF\n"),
        (b"a caf\xE9 b\n", "a caf\u{fffd} b", "x caf\u{fffd} y", b"x caf\xE9 y\n"),
        (b"a\rb \t\n\x0c\n", "b", "$0\\1", b"a\r$0\\1 \t\n\x0c\n"),
        (&wide_before, "b\n", "é\nc\n", &wide_after),
    ];
    let world = World::new();
    let mut index = 0..;
    results(
        &world,
        cases.map(|(before, old, new, _)| {
            let path = index.next().unwrap().to_string();
            world.write(&path, before);
            edit(&path, old, new)
        }),
    );
    for (index, (.., after)) in cases.iter().enumerate() {
        let found = fs::read(world.path(&index.to_string())).unwrap();
        assert_eq!(found.escape_ascii().to_string(), after.escape_ascii().to_string());
    }
}

#[test]
fn two_encodings_are_never_mixed() {
    let world = World::new();
    world.write("old.txt", b"caf\xE9\nx\n");
    let [refused] = results(&world, [edit("old.txt", "x", "naïve")]);
    holds(&refused, "not UTF-8");
    assert_eq!(fs::read(world.path("old.txt")).unwrap(), b"caf\xE9\nx\n");
}

#[test]
fn a_failed_match_shows_the_real_text_and_changes_nothing() {
    let world = World::new();
    let source = "all:\n\techo one\n\techo two\nx = 1\nx = 1\naaa\n";
    world.write("Makefile", source);
    let [tabs, typo, twice, overlapping, same, empty] = results(
        &world,
        [
            edit("Makefile", "    echo one\n    echo two", "    echo three"),
            edit("Makefile", "echo onr", "echo"),
            edit("Makefile", "x = 1", "x = 2"),
            edit("Makefile", "aa", "b"),
            edit("Makefile", "all", "all"),
            edit("Makefile", "", "new"),
        ],
    );
    holds(&tabs, "Line 3 has 1 tab where you sent 4 spaces. Exactly:\n\techo one\n\techo two");
    holds(&typo, "\techo one");
    holds(&twice, "2 places, from line 4, line 5");
    holds(&overlapping, "2 places");
    holds(&same, "the same");
    holds(&empty, "old_string is empty");
    assert_eq!(world.read("Makefile"), source);
}

#[test]
fn several_edits_apply_in_order_and_all_or_none() {
    let world = World::new();
    world.write("a.txt", "x x y\n");
    let edits = |last: &str| {
        let first = json!({"old_string": "x", "new_string": "z", "replace_all": true});
        (
            "Edit",
            json!({"file_path": "a.txt", "edits": [first, {"old_string": last, "new_string": "!"}]}),
        )
    };
    let [failed] = results(&world, [edits("missing")]);
    holds(&failed, "edit 2 of 2");
    assert_eq!(world.read("a.txt"), "x x y\n");
    let [done] = results(&world, [edits("z y")]);
    holds(&done, "3 replacements");
    assert_eq!(world.read("a.txt"), "z !\n");
}

#[test]
fn mode_owner_attributes_and_links_survive() {
    let world = World::new();
    world.sh("echo old > run; chmod 751 run; echo old > real; ln -s real soft; echo old > one; ln one two");
    // Only root may give a file away, and not every file system has attributes.
    let _ = std::os::unix::fs::chown(world.path("run"), Some(12), Some(34));
    let _ = rustix::fs::setxattr(
        world.path("run"),
        "user.tag",
        b"kept",
        rustix::fs::XattrFlags::empty(),
    );
    let traits = || {
        let (metadata, mut tag) = (fs::metadata(world.path("run")).unwrap(), [0; 4]);
        let _ = rustix::fs::getxattr(world.path("run"), "user.tag", &mut tag[..]);
        (metadata.mode(), metadata.uid(), metadata.gid(), tag)
    };
    let before = traits();
    results(&world, ["run", "soft", "one"].map(|path| edit(path, "old", "newer")));
    assert_eq!(traits(), before);
    assert!(world.path("soft").is_symlink());
    assert_eq!(["run", "real", "two"].map(|path| world.read(path)), ["newer\n"; 3]);
    assert_eq!(world.sh("git status --porcelain | wc -l").trim(), "5");
}

#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_content() {
    let world = World::new();
    let old = "x\n".repeat(1_000);
    world.write("alone", &old);
    world.write("linked", &old);
    world.sh("ln linked twin");
    let grow = |path| {
        let new = "y".repeat(5_000);
        call(
            "Edit",
            json!({"file_path": path, "old_string": "x", "new_string": new, "replace_all": true}),
        )
    };
    world.model.script([grow("alone"), grow("linked"), say("done")]);
    let limited = "trap '' XFSZ; ulimit -f 1024; exec \"$0\" incognito --yolo -p go";
    Run::of(world.program("bash").args(["-c", limited, CLYDE])).ok();
    let results = world.model.last_request().results();
    assert_eq!(
        results.iter().filter(|it| it.contains("the file is unchanged")).count(),
        2,
        "{results:?}"
    );
    assert!(["alone", "linked", "twin"].iter().all(|path| world.read(path) == old));
    assert_eq!(world.sh("git status --porcelain | wc -l").trim(), "3");
}

#[test]
fn write_creates_folders_but_does_not_replace_what_the_model_has_not_seen() {
    let world = World::new();
    world.write("dos.txt", "\u{feff}a\r\nb\r\n");
    let [created, _, unseen, _, seen] = results(
        &world,
        [
            write("deep/er/new.txt", "one\n"),
            write("deep/er/new.txt", "two\r\n"),
            write("README.md", "gone"),
            read("dos.txt"),
            write("dos.txt", "a\nc\nd\n"),
        ],
    );
    holds(&created, "Created deep/er/new.txt");
    holds(&unseen, "you have not read it");
    holds(&seen, "Changed dos.txt");
    assert_eq!(world.read("deep/er/new.txt"), "two\r\n");
    assert_eq!(world.read("README.md"), "# Demo\n");
    assert_eq!(world.read("dos.txt"), "\u{feff}a\r\nc\r\nd\r\n");
}

#[test]
fn changed_since_read_goes_by_content_and_not_by_time() {
    let world = World::new();
    world.write("a.txt", "one\n");
    let [.., touched, _, stale_write, stale_edit, _, again] = results(
        &world,
        [
            read("a.txt"),
            bash("touch -d 2001-01-01 a.txt"),
            edit("a.txt", "one", "two"),
            bash("cp -p a.txt stamp; echo twi > a.txt; touch -r stamp a.txt"),
            write("a.txt", "lost"),
            edit("a.txt", "two", "lost"),
            read("a.txt"),
            edit("a.txt", "twi", "three"),
        ],
    );
    holds(&touched, "Changed");
    holds(&stale_write, "has changed since");
    holds(&stale_edit, "differs from what you last read");
    holds(&again, "Changed");
    assert_eq!(world.read("a.txt"), "three\n");
}

#[test]
fn an_edit_that_matches_needs_no_read_and_does_not_count_as_one() {
    let world = World::new();
    let [_, overwrite] =
        results(&world, [edit("README.md", "Demo", "Real"), write("README.md", "gone")]);
    holds(&overwrite, "you have not read it");
    assert_eq!(world.read("README.md"), "# Real\n");
}

#[test]
fn what_the_model_has_read_lasts_across_resume_and_fork_but_not_past_a_rewind() {
    let world = World::new();
    world.write("changed.txt", "one");
    results_of(&world, "start work --accept-edits", [read("README.md"), read("changed.txt")]);
    world.write("changed.txt", "by hand");
    for line in ["fork work apart --worktree", "resume work"] {
        let calls = [write("README.md", "new"), write("changed.txt", "lost")];
        let [unchanged, changed] = results_of(&world, line, calls);
        holds(&unchanged, "Changed README.md");
        holds(&changed, "has changed since");
    }
    world.run("rewind work --to 1 --conversation --yes").ok();
    let [forgotten] = results_of(&world, "resume work", [write("README.md", "lost")]);
    holds(&forgotten, "you have not read it");
}

fn files() -> impl Strategy<Value = Vec<u8>> {
    let pieces: &[&[u8]] = &[
        b"a",
        b"bc",
        b" ",
        b"\n",
        b"\r\n",
        b"\xFF",
        b"\xE2\x82",
        "é😀".as_bytes(),
        "\u{fffd}".as_bytes(),
    ];
    let narrow = prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..30)
        .prop_map(|it| it.concat());
    (narrow, 0..4).prop_map(|(bytes, kind)| {
        let marked = format!("\u{feff}{}", String::from_utf8_lossy(&bytes));
        match kind {
            0 => bytes,
            1 => [b"\xEF\xBB\xBF", &bytes[..]].concat(),
            2 => utf16(&marked, u16::to_le_bytes),
            _ => utf16(&marked, u16::to_be_bytes),
        }
    })
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn a_splice_gives_the_text_that_was_asked_for(bytes in files(), a in 0..80_usize, b in 0..80_usize, new in "[ab \n]{0,8}") {
        let old = Document::new(bytes);
        let range = old.text.floor_char_boundary(a.min(b))..old.text.floor_char_boundary(a.max(b));
        let new = format!("<{new}>");
        let mut expected = old.text.clone();
        expected.replace_range(range.clone(), &new);
        prop_assert_eq!(old.splice([(range, new.as_str())]).unwrap().text, expected);
    }

    #[test]
    fn rewriting_a_file_and_undoing_that_restores_its_bytes(bytes in files(), at in 0..80_usize) {
        let old = Document::new(bytes);
        prop_assert_eq!(&old.with_text(&old.text).unwrap().bytes, &old.bytes);
        let at = old.text.floor_char_boundary(at);
        let marked = old.splice([(at..at, "#")]).unwrap();
        prop_assert_eq!(marked.splice([(at..at + 1, "")]).unwrap().bytes, old.bytes);
    }
}

#[test]
fn too_many_edits_in_one_call_are_refused() {
    let world = World::new();
    let edits = vec![json!({"old_string": "Demo", "new_string": "Demo!"}); 501];
    let [refused] = results(&world, [("Edit", json!({"file_path": "README.md", "edits": edits}))]);
    holds(&refused, "at most 500");
    assert_eq!(world.read("README.md"), "# Demo\n");
}

#[test]
fn a_line_number_that_was_copied_with_the_text_is_named_as_the_cause() {
    let world = World::new();
    world.write("a.txt", "first\nend of it\nsecond\nend of it\n");
    let copied = ["3:second\nend of it", "3\tsecond\n4\tend of it"];
    for result in results(&world, copied.map(|old| edit("a.txt", old, "x"))) {
        holds(&result, "Leave out Read's line numbers");
    }
}
